"""What a formula and a data frame turn into: plain arrays with labels."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from auglm.formula.additions import Additions
from auglm.formula.relations import Relation

INTERCEPT = "Intercept"


class RelatedLevels(NamedTuple):
    """How the levels of a term such as `(1 | ar1(t, by=id))` are related."""

    relation: Relation
    label: str
    """The factor, as parameters' labels show it."""
    values: tuple[str, ...]
    series: tuple[str, ...]
    """For each level, the labels of the call's first argument and of its `by`. Both are empty for `groups="new"`."""
    matrix: Any
    """If the call names one: a sparse matrix, in the order of the training levels."""


@dataclass(frozen=True, eq=False)
class GroupArrays:
    """The effects of one grouping factor: row i adds `Z[i] @ effects[codes[i]]` to the predictor.

    Bars on the same factor share a term unless a column would repeat; the later term is then named `g.1`.
    """

    name: str
    columns: tuple[str, ...]
    blocks: tuple[int, ...]
    """Sizes of the runs of columns that are correlated: (2,) for `(x | g)`, (1, 1) for `(x || g)`."""
    levels: tuple[str, ...]
    """The training levels first; on new rows, any unseen labels follow them."""
    codes: np.ndarray
    Z: np.ndarray
    related: RelatedLevels | None = None

    def take(self, rows: np.ndarray | slice) -> GroupArrays:
        return replace(self, codes=self.codes[rows], Z=self.Z[rows])


@dataclass(frozen=True, eq=False)
class PenalisedArrays:
    """One part of a call such as `s(x, by=f)`: it adds `X @ effects` to the predictor, and its effects share an sd."""

    name: str
    suffix: str
    X: np.ndarray
    free: dict[int, str]
    """For each of the basis's columns with no penalty, its label among the fixed effects, if it needs one."""
    basis: Any
    """The `Basis` that makes its columns."""

    @property
    def label(self) -> str:
        return self.name + self.suffix


@dataclass(frozen=True, eq=False)
class FormulaArrays:
    """The right side of one formula: `offset + X @ coefficients`, plus the group terms and the penalised ones."""

    columns: tuple[str, ...]
    terms: dict[str, tuple[int, ...]]
    """Each fixed term's label, with the positions of its columns."""
    X: np.ndarray
    offset: np.ndarray
    groups: tuple[GroupArrays, ...]
    penalised: tuple[PenalisedArrays, ...] = ()

    def take(self, rows: np.ndarray | slice) -> FormulaArrays:
        groups = tuple(term.take(rows) for term in self.groups)
        penalised = tuple(replace(part, X=part.X[rows]) for part in self.penalised)
        return replace(self, X=self.X[rows], offset=self.offset[rows], groups=groups, penalised=penalised)


@dataclass(frozen=True, eq=False)
class Response:
    """The left side of the main formula, before a family has judged it."""

    name: str
    values: np.ndarray
    """Floats: the numbers, the successes of `cbind` or `p`, or positions in `levels`."""
    trials: np.ndarray | None = None
    levels: tuple[str, ...] | None = None
    """For a text, categorical or logical response, the reference first. `y['a']` has ("not a", "a")."""
    additions: Additions = Additions()
    order: tuple[str, ...] | None = None
    """For an ordered factor, all its declared levels from the lowest up."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Every formula of a model, evaluated on the same rows."""

    index: pd.Index
    mean: FormulaArrays
    others: dict[str, FormulaArrays]
    """The later formulas, by the parameter on their left side."""
    known: tuple[np.ndarray, ...] = ()
    """`Additions.known_parameters`. On new rows, one that the data do not give is NaN."""

    def __len__(self) -> int:
        return len(self.index)

    @property
    def width(self) -> int:
        """About how many numbers each row holds."""
        formulas = (self.mean, *self.others.values())
        return sum(formula.X.shape[1] + sum(part.X.shape[1] for part in formula.penalised) for formula in formulas)

    def take(self, rows: np.ndarray | slice) -> Rows:
        others = {name: predictor.take(rows) for name, predictor in self.others.items()}
        return Rows(self.index[rows], self.mean.take(rows), others, tuple(x[rows] for x in self.known))
