"""Formulas and a data frame become a `Design`, which can code new rows in the same way."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from auglm.formula.additions import are_whole, repeats
from auglm.formula.arrays import FormulaArrays, GroupArrays, Response, Rows
from auglm.formula.columns import ColumnValues, InputFrame, conform, to_frame, training_columns
from auglm.formula.dates import as_days, is_dates
from auglm.formula.expressions import CONSTANTS, bind
from auglm.formula.groups import GroupLayout, lay_out_groups
from auglm.formula.labelled_matrices import LabelledMatrix, read_matrices
from auglm.formula.left_side import LeftSide, read_bounds, read_se, read_weights, split_left_side
from auglm.formula.limits import MAX_FORMULA_LENGTH, check_size
from auglm.formula.matrices import MatrixCoding, lay_out
from auglm.formula.penalised import BasisLayout, lay_out_bases
from auglm.formula.relations import matrix_names
from auglm.formula.remedies import NAME_REMEDIES
from auglm.formula.response import read_response, sum_trials, trial_summands
from auglm.formula.syntax import parse_formula
from auglm.formula.terms import BASES, RightSide, expand
from auglm.formula.tree import Level, Name, Node, label, names
from auglm.formula.variables import Memory, Variables, numeric_names
from auglm.messages import listing, nearest, unknown

Groups = Literal["known", "new", "none"]


@dataclass(frozen=True)
class ColumnUse:
    """The data columns that each part of a model reads, in the order of their first mention."""

    response: tuple[str, ...]
    fixed: tuple[str, ...]
    offsets: tuple[str, ...]
    slopes: tuple[str, ...]
    """The columns before the bars."""
    groups: tuple[str, ...]
    """The columns after the bars."""
    known: tuple[str, ...]
    """Those of `se` and `trunc`, which shape the law of a new response."""
    weights: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class _Formula:
    """One right side, as settled on the training rows."""

    right: RightSide
    fixed: MatrixCoding
    groups: tuple[GroupLayout, ...]
    bases: tuple[BasisLayout, ...] = ()

    def predictor(self, variables: Variables, groups: Iterable[GroupArrays]) -> FormulaArrays:
        X, offset = _matrix(self.fixed, variables), np.zeros(len(variables.index))
        for call in self.right.offsets:
            offset += variables.vector(bind(call, _offset)["x"])
            variables.check(offset, call, True)
        arrays = FormulaArrays(self.fixed.columns, dict(self.fixed.positions), X, offset, tuple(groups))
        for layout in self.bases:
            arrays = layout.added_to(arrays, layout.basis.columns(variables))
        return arrays

    def on_new_rows(self, variables: Variables, groups: Groups) -> FormulaArrays:
        layouts = () if groups == "none" else self.groups
        return self.predictor(variables, [layout.on_new_rows(variables, groups == "new") for layout in layouts])


def _offset(x: Node) -> None:
    """The signature of `offset`."""


@dataclass(frozen=True, eq=False)
class Design:
    """A model's formulas, evaluated on its training rows. It shares no memory with the user's data."""

    formulas: tuple[str, ...]
    """As given, except that one which names a column only to remove it (`y ~ . - id`) is written out."""
    response: Response = field(repr=False)
    rows: Rows = field(repr=False)
    _left: LeftSide = field(repr=False)
    _formulas: dict[str | None, _Formula] = field(repr=False)
    _columns: dict[str, ColumnValues] = field(repr=False)
    _memory: Memory = field(repr=False)
    matrices: dict[str, LabelledMatrix] = field(repr=False)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The used columns in the kept rows; `build_design(design.formulas, design.frame)` gives this design again.

        Columns are float64, bool, or Categorical with text categories; a column that only gives labels is Categorical.
        Integers beyond 2**53 that are used as numbers stay int64 or uint64.
        """
        return to_frame(self._columns, self.rows.index)

    @property
    def dates(self) -> list[str]:
        """The columns of dates that a smooth runs along. `frame` has them as days since 1970."""
        return self._memory.dates

    @cached_property
    def uses(self) -> ColumnUse:
        """The columns that the model reads, over all its formulas."""
        return self._uses(self._formulas.values())

    def uses_of(self, parameter: str | None = None) -> ColumnUse:
        """The columns that one formula reads: the main one, or the later one for `parameter`."""
        return self._uses([self._formulas[parameter]])

    def new_rows(self, data: Any, groups: Groups = "known") -> Rows:
        """Every formula on new data, without the rows that have missing values.

        With `groups="known"` the group columns are read, and unseen labels follow the training levels.
        With "new" all rows are in one unseen group, and with "none" there are no group terms.
        """
        table = self.table(data)
        needed = self._needed(groups)
        self._require(table, self._needed("new") if groups == "known" else needed)
        if absent := [name for name in needed if name not in table.keys]:
            raise ValueError(
                f"The new data lack the group column {listing(map(repr, absent))}. Add it, or pass "
                'groups="new" to predict for a new group, or groups="none" to leave the group effects out.'
            )
        variables = self._variables(table, needed, table.complete_rows(needed))
        predictors = {name: formula.on_new_rows(variables, groups) for name, formula in self._formulas.items()}
        return replace(_rows(variables.index, predictors), known=self._new_known(table, groups, len(variables.index)))

    def table(self, data: Any) -> InputFrame:
        return _open_ended(InputFrame(data), self._left)

    def _new_known(self, table: InputFrame, groups: Groups, n: int) -> tuple[np.ndarray, ...]:
        """Many answers need neither the known errors nor the bounds, so the data may lack them."""
        found: list[np.ndarray] = []
        for addition, nodes in self._left.known.items():
            needed, kept = self._names(nodes), self._kept(table, groups)
            if all(name in table.keys and table.is_complete(name, kept) for name in needed):
                variables = self._variables(table, needed, kept)
                found += [read_se(self._left, variables)] if addition == "se" else read_bounds(self._left, variables)
            else:
                found += [np.full(n, np.nan)] * (1 if addition == "se" else 2)
        return tuple(found)

    def new_weights(self, data: Any) -> np.ndarray | None:
        """The weights of all the rows of `data`; None if the model or the data have none."""
        table, needed = InputFrame(data), self.uses.weights
        if not all(name in table.keys for name in needed):
            return None
        return read_weights(self._left, self._variables(table, needed, None))

    def new_matrix(self, data: Any) -> pd.DataFrame:
        """The main formula's fixed-effects matrix on new data, which need only the columns that it is made from."""
        table, needed, formula = InputFrame(data), self.uses_of().fixed, self._formulas[None]
        self._require(table, needed)
        variables = self._variables(table, needed, table.complete_rows(needed))
        arrays = replace(formula, right=replace(formula.right, offsets=())).predictor(variables, ())
        return pd.DataFrame(arrays.X, variables.index, list(arrays.columns), copy=False)

    def new_response(self, data: Any, groups: Groups = "known") -> Response:
        """The response in the rows that `new_rows(data, groups)` keeps, with the training levels."""
        table = self.table(data)
        self._require(table, self.uses.response)
        return read_response(self._left, self._variables(table, self.uses.response, self._kept(table, groups)))

    def new_trials(self, data: Any, groups: Groups = "known") -> np.ndarray | None:
        """The binomial trials in the rows that `new_rows(data, groups)` keeps; None if the response has no trials."""
        if (summands := trial_summands(self._left.response)) is None:
            return None
        table, needed = InputFrame(data), self._names(summands)
        if absent := [name for name in needed if name not in table.keys]:
            raise ValueError(
                f"The number of trials of {self._left.response} cannot be known, because the new data lack the column "
                f"{listing(map(repr, absent))}. Add it, or write the response as p(successes, trials)."
            )
        return sum_trials(summands, self._variables(table, needed, self._kept(table, groups)))

    def _names(self, nodes: Iterable[Node]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for node in nodes for name in names(node) if name in self._columns))

    def _uses(self, formulas: Iterable[_Formula]) -> ColumnUse:
        sides = [formula.right for formula in formulas]
        return ColumnUse(
            response=self._names(self._left.nodes),
            fixed=self._names(node for side in sides for node in side.predictors()),
            offsets=self._names(node for side in sides for node in side.offsets),
            slopes=self._names(node for side in sides for node in side.slopes()),
            groups=self._names(node for side in sides for node in side.factors()),
            known=self._names(node for nodes in self._left.known.values() for node in nodes),
            weights=self._names(self._left.weights),
        )

    def _needed(self, groups: Groups) -> dict[str, None]:
        if groups not in get_args(Groups):
            raise unknown("value of groups,", groups, get_args(Groups))
        uses = self.uses
        return dict.fromkeys(
            uses.fixed + uses.offsets + uses.slopes * (groups != "none") + uses.groups * (groups == "known")
        )

    def _kept(self, table: InputFrame, groups: Groups) -> np.ndarray | None:
        return table.complete_rows([name for name in self._needed(groups) if name in table.keys], warn=False)

    def _require(self, table: InputFrame, needed: Iterable[str]) -> None:
        if absent := [name for name in needed if name not in table.keys]:
            raise ValueError(
                f"The new data lack the column {listing(map(repr, absent))}, which the model uses. "
                f"They have: {listing(table.keys, 16) or 'no columns'}."
            )

    def _variables(self, table: InputFrame, needed: Iterable[str], rows: np.ndarray | None) -> Variables:
        columns = {name: table.own(name, rows) for name in needed}
        columns |= {name: as_days(columns[name], name) for name in self.dates if name in columns}
        columns = {name: conform(values, self._columns[name], name) for name, values in columns.items()}
        return Variables(columns, table.index_at(rows), self._memory)


def build_design(
    formula: str | Sequence[str], data: Any, dates: Sequence[str] = (), matrices: Mapping[str, Any] | None = None
) -> Design:
    """Evaluate a formula, or a list whose later entries have a parameter on the left, on the complete rows.

    `dates` are the `Design.dates` of the design whose `frame` the data are.
    """
    table, labelled = InputFrame(data), read_matrices(matrices)
    texts, whole_left, sides = _read_formulas(formula, table)
    left, additions = whole_left.response, whole_left.nodes[1:]
    _open_ended(table, whole_left)
    factors = [node for side in sides.values() for node in side.factors()]
    others = [node for side in sides.values() for node in (*side.predictors(), *side.offsets, *side.slopes())]
    used = {name for node in (left, *additions, *factors, *others) for name in names(node)}
    outcome = left.column if isinstance(left, Level) else left
    valued = [
        *additions,
        *others,
        *(node for node in factors if not isinstance(node, Name)),
        *[left] * (outcome is left),
    ]
    valued += [
        bar.relation.variable
        for side in sides.values()
        for bar in side.bars
        if bar.relation and bar.relation.is_in_time
    ]
    numeric = {name for node in valued for name in numeric_names(node)}
    ordered = [name for name in table.keys if name in used]  # the data's order, on which `.` depends
    rows = table.complete_rows(ordered)
    columns = training_columns(table, ordered, rows, numeric, names(left)[0])
    variables = Variables(columns, table.index_at(rows))
    del table
    along = {node for side in sides.values() for call in side.penalised for node in call.arguments}
    for name in ordered:
        if name in dates or (Name(name) in along and is_dates(columns[name])):
            columns[name] = as_days(columns[name], name)
            variables.memory.dates.append(name)

    response = read_response(whole_left, variables)
    if (weights := response.additions.weights) is not None and are_whole(weights):
        variables.repeats = repeats(weights)
    formulas, codes, taken = {}, {}, 0
    for parameter, side in sides.items():
        fixed = lay_out(side.fixed, variables, taken)
        groups = lay_out_groups(side.bars, variables, taken := taken + len(fixed.columns), labelled)
        taken += sum(len(layout.columns()) for layout, _ in groups)
        formulas[parameter], codes[parameter] = _Formula(side, fixed, tuple(layout for layout, _ in groups)), groups
    predictors = {
        name: formulas[name].predictor(variables, [g.term(variables, c, g.grouping.levels) for g, c in codes[name]])
        for name in formulas
    }
    for parameter, plain in formulas.items():
        calls = [(call, BASES[call.function]) for call in plain.right.penalised]
        bases, predictors[parameter] = lay_out_bases(calls, variables, predictors[parameter])
        formulas[parameter] = replace(plain, bases=bases)
    coded = replace(_rows(variables.index, predictors), known=response.additions.known_parameters)
    return Design(texts, response, coded, whole_left, formulas, columns, variables.memory, labelled)


def _open_ended(table: InputFrame, left: LeftSide) -> InputFrame:
    table.may_be_infinite, table.may_be_missing = left.bounds | left.upper_ends, left.upper_ends
    return table


def _rows(index: pd.Index, predictors: dict[str | None, FormulaArrays]) -> Rows:
    return Rows(index, predictors[None], {name: value for name, value in predictors.items() if name is not None})


def _matrix(layout: MatrixCoding, variables: Variables) -> np.ndarray:
    widest = max(layout.positions, key=lambda term: len(layout.positions[term]), default="")
    check_size(len(variables.index), len(layout.columns), widest, "Use fewer rows at a time.")
    X = np.empty((len(variables.index), len(layout.columns)), order="F")
    layout.fill(X, variables)
    return X


def formula_texts(formula: str | Sequence[str]) -> list[str]:
    """One formula or several, as a list."""
    texts = list(formula) if isinstance(formula, Sequence) and not isinstance(formula, str) else [formula]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise ValueError("The formula must be a string such as 'y ~ x', or a list such as ['y ~ x', 'phi ~ w'].")
    _check_length(texts)
    return texts


def _read_formulas(
    formula: str | Sequence[str], table: InputFrame
) -> tuple[tuple[str, ...], LeftSide, dict[str | None, RightSide]]:
    """The texts to keep, the response, and each right side by its parameter (None for the main one)."""
    texts = formula_texts(formula)
    whole_left = split_left_side(parse_formula(texts[0])[0])
    response, outcomes = whole_left.response, _columns_of(whole_left.nodes, table)
    if not _columns_of([response], table):
        raise ValueError(f"The response {response} uses no column of the data.")
    dot = [name for name in table.keys if name not in outcomes]
    sides: dict[str | None, RightSide] = {}
    for i, text in enumerate(texts):
        left, right = parse_formula(text)
        if i and not isinstance(left, Name):
            raise ValueError(f"A later formula needs a parameter's name on its left, as in 'phi ~ w', not {left}.")
        if (parameter := label(left) if i else None) in sides:
            raise ValueError(f"There is more than one formula for {parameter!r}.")
        mentioned = _columns_of([right], table, matrix_names(right))
        side = expand(right, dot)
        if not mentioned <= _columns_of(side.variables(), table) | outcomes:
            # The saved frame will lack the removed columns, so the saved formula must not name them.
            texts[i] = f"{left} ~ {side}"
            _check_length(texts)
        if response in side.variables():
            raise ValueError(f"The response {label(response)!r} is also on the right side. Remove it there.")
        sides[parameter] = side
    return tuple(texts), whole_left, sides


def _check_length(texts: Iterable[str]) -> None:
    if sum(map(len, texts)) > MAX_FORMULA_LENGTH:
        raise ValueError(f"The formula is too long: the limit is {MAX_FORMULA_LENGTH:,} characters.")


def _columns_of(nodes: Iterable[Node], table: InputFrame, matrices: Collection[str] = ()) -> set[str]:
    found = dict.fromkeys(name for node in nodes for name in names(node) if name not in matrices)
    for name in found:
        if name not in table.keys and name not in CONSTANTS:
            if name in table.index.names:
                raise ValueError(f"{name!r} is the data's index, not a column. Use data.reset_index().")
            if any(name in re.split(r"[;,\t|]", key) for key in table.keys):
                raise unknown("column", name, table.keys, "The file was read with the wrong separator: pass sep=.")
            raise unknown("column", name, table.keys, "" if nearest(name, table.keys) else NAME_REMEDIES.get(name, ""))
    return {name for name in found if name in table.keys}
