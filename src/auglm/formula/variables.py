"""The variables of a formula on one set of rows: columns, and the functions of them that a formula may call."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from auglm.formula import bases
from auglm.formula.columns import ColumnValues
from auglm.formula.disguises import refuse_disguised, refuse_lookalikes
from auglm.formula.expressions import CONSTANTS, FUNCTIONS, Evaluator, Live, Value, bind
from auglm.formula.factors import FACTOR_FUNCTIONS, Contrast, Factor, arrange, as_factor
from auglm.formula.limits import check_size
from auglm.formula.spellings import match_levels
from auglm.formula.terms import BASES, misplaced
from auglm.formula.tree import Call, Name, Node, children, label, names
from auglm.messages import listing, offending_rows

_TRANSFORMS: dict[str, Callable[..., Any]] = {
    "scale": bases.scale,
    "standardize": bases.scale,
    "center": bases.center,
    "poly": bases.poly,
    "bs": bases.bs,
    "ns": bases.ns,
}
_SUMMARIES: dict[str, Callable[..., Any]] = {
    "mean": lambda x: x.mean(),
    "median": lambda x: np.median(x),
    "sd": lambda x: x.std(ddof=1) if len(x) > 1 else np.float64("nan"),
    "var": lambda x: x.var(ddof=1) if len(x) > 1 else np.float64("nan"),
    "std": lambda x: x.std(),
    "min": lambda x: x.min(),
    "max": lambda x: x.max(),
    "sum": lambda x: x.sum(),
}
_FACTORS: dict[str, Callable[..., Any]] = {
    "C": lambda x, contrast="Treatment", levels=None: arrange(x, contrast, levels),
    "factor": lambda x, levels=None: arrange(x, levels=levels),
    **dict.fromkeys(["as.factor", "droplevels"], lambda x: arrange(x)),
    "T": lambda x, ref=None: arrange(x, Contrast("Treatment", ref)),
    "S": lambda x, omit=None: arrange(x, Contrast("Sum", omit)),
    "relevel": lambda x, ref: arrange(x, Contrast("Treatment", ref)),
}
_SETTINGS: dict[str, Callable[..., Any]] = {
    "c": lambda *values: values,
    "Treatment": lambda reference=None: Contrast("Treatment", reference),
    "Sum": lambda omit=None: Contrast("Sum", omit),
    "Helmert": lambda: Contrast("Helmert"),
    "Poly": lambda: Contrast("Poly"),
}
_MISPLACED = {"offset": "as a term of its own", **dict.fromkeys(["cbind", "p", "Surv"], "as the whole response")}


@dataclass(frozen=True)
class Memory:
    """What the training rows settled, so that new rows are coded in the same way."""

    transforms: dict[Call, Any] = field(default_factory=dict)
    factors: dict[Node, Factor] = field(default_factory=dict)
    dates: list[str] = field(default_factory=list)
    """The columns of dates that are held as days since 1970."""


def numeric_names(node: Node) -> list[str]:
    """The columns whose values the node uses, as opposed to those that it only takes labels from."""
    if isinstance(node, Call) and node.function in FACTOR_FUNCTIONS and node.arguments:
        return [
            name for child in children(node)[isinstance(node.arguments[0], Name) :] for name in numeric_names(child)
        ]
    return names(node) if isinstance(node, Name) else [name for c in children(node) for name in numeric_names(c)]


def _summary(x: Node, *, na_rm: Node | None = None) -> None:
    """The signature of `mean` and its kin. Rows with missing values are gone by then, whatever `na.rm` says."""


@contextmanager
def naming(node: Node | str) -> Iterator[None]:
    """Say in which variable a refusal arose."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In {node}: {error}") from None


class Variables(Evaluator):
    """Evaluates variables on clean columns. On the training rows it fills `memory`; on new rows it follows it."""

    def __init__(self, columns: dict[str, ColumnValues], index: pd.Index, memory: Memory | None = None) -> None:
        self.columns, self.index = columns, index
        self.training = memory is None
        self.memory = memory or Memory()
        self._predictors: dict[Node, ColumnValues] = {}
        self._computed_columns = 0
        self.repeats: np.ndarray | slice = slice(None)
        """The rows that a transform learns from: each as many times as its whole-number weight."""

    def predictor(self, node: Node) -> ColumnValues:
        """A variable of a term: a factor with the training levels, a vector, or the matrix of a basis."""
        if node not in self._predictors:
            value = self.basis(node) if isinstance(node, Call) and node.function in _TRANSFORMS else self.column(node)
            if isinstance(value, Factor) or value.dtype == bool:
                value = self.known_levels(as_factor(value), node) if not self.training else self._learn(value, node)
            else:
                value = value.astype(float, copy=False)
                self.check(value, node, True)  # a column that also gives bounds may have gaps or infinities
                if self.training and value.ndim == 1 and bases.is_constant(value):
                    raise ValueError(
                        f"The predictor {label(node)!r} is constant ({value[0]:g} in every row used), so the data say "
                        "nothing about its effect. Remove it from the formula."
                    )
            self._computed_columns += value.shape[1] if isinstance(value, np.ndarray) and value.ndim == 2 else 1
            check_size(len(self.index), self._computed_columns, label(node))
            self._predictors[node] = value
        return self._predictors[node]

    def _learn(self, value: ColumnValues, node: Node) -> Factor:
        factor = as_factor(value).used()
        refuse_disguised(factor, node)
        refuse_lookalikes(factor, node)
        if len(factor.levels) < 2:
            raise ValueError(
                f"The factor {label(node)!r} has only one level ({factor.levels[0]!r}) in the rows used, so there is "
                "nothing to compare. Remove it from the formula."
            )
        self.memory.factors[node] = replace(factor, codes=factor.codes[:0].copy())
        return factor

    def known_levels(self, factor: Factor, node: Node) -> Factor:
        """A factor on new rows, coded as in training; a level that training lacked is an error."""
        known = self.memory.factors[node]
        factor = match_levels(factor, known.levels, label(node))
        if (unseen := factor.codes >= len(known.levels)).any():
            raise ValueError(
                f"{label(node)!r} has a level that the model was not fitted on, in "
                f"{offending_rows(unseen, self.index, factor.labels())}. Use one of: {listing(known.levels)}."
            )
        return replace(known, codes=factor.codes)

    def column(self, node: Node) -> ColumnValues:
        """The node's value in every row."""
        return self.as_column(self.evaluate(node), node)

    def vector(self, node: Node) -> np.ndarray:
        """The node's number in every row."""
        return self.as_number(self.column(node), node)

    def as_column(self, value: Value, node: Node) -> ColumnValues:
        if isinstance(value, np.generic):
            return np.full(len(self.index), value)
        if not isinstance(value, np.ndarray | Factor):
            raise ValueError(f"{node} is not a column of values. A column's name goes in backticks, not in quotes.")
        return value

    def lookup(self, name: str) -> Value:
        return self.columns[name] if name in self.columns else CONSTANTS[name]

    def functions(self) -> Iterable[str]:
        return ("I", *_FACTORS, *_TRANSFORMS, "log", *FUNCTIONS, *_SUMMARIES, *_SETTINGS, *_MISPLACED, *BASES)

    def check(self, values: np.ndarray, node: Node, live: Live) -> None:
        if np.isfinite(values).all():
            return
        bad = ~np.isfinite(values) if values.ndim < 2 else ~np.isfinite(values).all(axis=1)
        if (bad := np.broadcast_to(bad & live, len(self.index))).any():
            inputs = [self.columns[name] for name in dict.fromkeys(names(node)) if name in self.columns]
            shown = inputs[0] if len(inputs) == 1 and isinstance(inputs[0], np.ndarray) else None
            raise ValueError(
                f"{node} is infinite or undefined in {offending_rows(bad, self.index, shown)}. "
                "Correct or remove those rows, or use a transformation that is defined for them."
            )

    def call(self, call: Call, live: Live) -> Value:
        name = call.function
        if name == "I":
            return self.value(bind(call, _FACTORS["as.factor"])["x"], live)
        if name in _TRANSFORMS:
            values = self.basis(call)
            if values.ndim > 1:
                raise ValueError(f"{call} gives several columns, so it can only be a term or part of an interaction.")
            return values
        if name in _SUMMARIES:
            if self.training:
                x = self.vector(bind(call, _summary)["x"])[self.repeats]
                summary = x.var() if call.spelling in ("np.var", "numpy.var") else _SUMMARIES[name](x)
                self.check(summary, call, True)
                self.memory.transforms[call] = summary
            return self.memory.transforms[call]
        if name in _FACTORS:
            nodes = bind(call, _FACTORS[name])
            factor = as_factor(self.column(nodes.pop("x")))
            if not self.training:
                return factor
            settings = self.settings(nodes, call)
            with naming(call):
                return _FACTORS[name](factor, **settings)
        if name in _SETTINGS:
            bind(call, _SETTINGS[name])
            given = self.settings(dict(enumerate(children(call))), call).values()
            return _SETTINGS[name](*(item for v in given for item in (v if name == "c" and type(v) is tuple else [v])))
        if name in _MISPLACED:
            raise ValueError(f"{call} can only stand {_MISPLACED[name]}.")
        if name in BASES:
            raise ValueError(misplaced(call))
        return super().call(call, live)

    def settings[Key](self, nodes: dict[Key, Node], call: Call) -> dict[Key, Value]:
        """The arguments that are the same for every row."""
        values = {key: self.value(node, True) for key, node in nodes.items()}
        for key, value in values.items():
            if isinstance(value, np.ndarray | Factor):
                raise ValueError(f"In {call}: {nodes[key]} varies from row to row, but a fixed value is needed.")
        return values

    def basis(self, call: Call) -> np.ndarray:
        nodes = bind(call, learn := _TRANSFORMS[call.function])
        x = self.vector(argument := nodes.pop("x"))
        self.check(x, argument, True)
        with np.errstate(all="ignore"):
            if self.training and call not in self.memory.transforms:
                settings = self.settings(nodes, call)
                with naming(call):
                    self.memory.transforms[call] = learn(x[self.repeats], **settings)
            values = self.memory.transforms[call](x)
        self.check(values, call, True)
        return values[:, 0] if values.shape[1:] == (1,) else values

    def choose(self, test: np.ndarray, yes: Value, no: Value, call: Call) -> Value:
        if not isinstance(yes, str | Factor) or not isinstance(no, str | Factor):
            return super().choose(test, yes, no, call)
        branches = [Factor(np.zeros(len(self.index), np.intp), (b,)) if isinstance(b, str) else b for b in (yes, no)]
        levels = tuple(sorted({*branches[0].levels, *branches[1].levels}))
        return Factor(np.where(test, branches[0].recoded(levels).codes, branches[1].recoded(levels).codes), levels)
