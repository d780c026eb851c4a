"""What a design does with each data column: where it is a factor, where it gives trials, and its slope."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from auglm.formula.arrays import FormulaArrays, Rows
from auglm.formula.build import Design, Groups, _rows
from auglm.formula.columns import ColumnValues, InputFrame
from auglm.formula.derivatives import Derivative
from auglm.formula.factors import FACTOR_FUNCTIONS, level_text
from auglm.formula.response import trial_summands
from auglm.formula.terms import term_label
from auglm.formula.tree import Call, Name, Node, children, names, unwrapped


def trial_columns(design: Design) -> tuple[str, ...]:
    return design._names(trial_summands(design._left.response) or ())


def columns_by_term(design: Design) -> dict[str, tuple[str, ...]]:
    """The data columns of each fixed term of the main formula."""
    return {term_label(term): design._names(term) for term in design._formulas[None].fixed.terms.terms}


def training_column(design: Design, name: str) -> ColumnValues:
    """Unlike `design.frame`, a factor here still knows if its labels were numbers."""
    return design._columns[name]


def columns_by_factor(design: Design) -> dict[str, tuple[str, ...]]:
    """The data columns that label the levels of each group term."""
    layouts = (layout for formula in design._formulas.values() for layout in formula.groups)
    return {layout.name: design._names(layout.grouping.factor) for layout in layouts}


def acts_alone(design: Design, name: str) -> bool:
    """Whether the column is only in fixed terms that have no other, so that changing it moves all rows alike."""
    sides, uses = [formula.right for formula in design._formulas.values()], design.uses
    terms = [term for side in sides for term in (*side.fixed.terms, *zip(side.penalised, strict=True))]
    alone = all(columns == (name,) for columns in map(design._names, terms) if name in columns)
    return alone and name not in uses.offsets + uses.slopes + uses.groups + uses.response


def _factors_of(design: Design, name: str) -> list[Node]:
    sides = [formula.right for formula in design._formulas.values()]
    nodes = [node for side in sides for node in (*side.predictors(), *side.slopes())]
    return [node for node in nodes if node in design._memory.factors and name in names(node)]


def _is_relabelled(node: Node) -> bool:
    """Whether the node is a column, or a column within calls such as `C` and `relevel`."""
    if isinstance(node := unwrapped(node), Call) and node.function in FACTOR_FUNCTIONS:
        return _is_relabelled(dict(node.keywords).get("x") or children(node)[0])
    return isinstance(node, Name)


def is_fixed_factor(design: Design, name: str) -> bool:
    """Whether each of the column's values has a coefficient, as in `C(time) + (time | id)`."""
    fixed = design._formulas[None].right.predictors()
    return any(_is_relabelled(node) for node in set(fixed).intersection(_factors_of(design, name)))


def needs_seen_values(design: Design, name: str) -> bool:
    """Whether a value that the training rows lack could make a level that the fit has not seen, as in `C(time)`."""
    return any(design._memory.factors[node].levels != ("False", "True") for node in _factors_of(design, name))


def related_columns(design: Design) -> dict[Call, tuple[str, ...]]:
    """The columns that give the levels of each call such as `ar1(t, by=id)`."""
    bars = [bar for formula in design._formulas.values() for bar in formula.right.bars]
    return {bar.relation.call: design._names(bar.factor) for bar in bars if bar.relation}


def factor_values(design: Design, name: str) -> list[Any]:
    """The column's values in the order of the first factor that is made of it, the reference first; or none."""
    if (node := next(filter(_is_relabelled, _factors_of(design, name)), None)) is None:
        return []
    by_label = {level_text(value): value for value in design.frame[name].unique().tolist()}
    return [by_label[level] for level in design._memory.factors[node].levels]


def differentiated(design: Design, frame: pd.DataFrame, groups: Groups, rows: Rows, name: str) -> Rows | None:
    """The derivative in a column of `rows`, which code `frame`; None if the column acts only in steps.

    Each row stays in its groups, even if the column also labels them.
    """
    derivative = Derivative(design._variables(InputFrame(frame), design._needed(groups), None), name)
    found: dict[str | None, FormulaArrays] = {}
    for parameter, formula in design._formulas.items():
        coded = rows.others[parameter] if parameter else rows.mean
        offsets = (slope for call in formula.right.offsets if (slope := derivative.of_variable(call)) is not None)
        slopes = [
            np.hstack([derivative.of_columns(block) for block in layout.blocks])
            for layout in formula.groups[: len(coded.groups)]
        ]
        terms = tuple(replace(term, Z=Z) for term, Z in zip(coded.groups, slopes, strict=True))
        X = derivative.of_columns(formula.fixed)
        fixed = formula.fixed.columns, formula.fixed.positions
        found[parameter] = FormulaArrays(*fixed, X, sum(offsets, np.zeros(len(rows))), terms)
        for own in formula.bases:
            found[parameter] = own.added_to(found[parameter], derivative.of_basis(own.basis))
    return _rows(rows.index, found) if derivative.exists else None
