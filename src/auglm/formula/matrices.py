"""From terms to labelled columns, by the rules of R's `model.matrix`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from auglm.formula.arrays import INTERCEPT
from auglm.formula.columns import ColumnValues
from auglm.formula.factors import Factor, coded_column, column_names
from auglm.formula.limits import check_size
from auglm.formula.terms import Interaction, TermList, term_label
from auglm.formula.tree import Node, label
from auglm.formula.variables import Variables
from auglm.messages import offending_rows


@dataclass(frozen=True)
class MatrixCoding:
    """The columns that some terms make, as settled on the training rows."""

    terms: TermList
    full: tuple[tuple[bool, ...], ...]
    """For each variable of each term, whether a factor gets a column for every level."""
    columns: tuple[str, ...]
    positions: dict[str, tuple[int, ...]]

    def fill(self, out: np.ndarray, variables: Variables) -> None:
        """Write the columns into `out`, with no temporary of its size."""
        start = int(self.terms.intercept)
        out[:, :start] = 1.0
        for term, fulls in zip(self.terms.terms, self.full, strict=True):
            start += _fill_term(out[:, start:], term, fulls, variables)


def lay_out(terms: TermList, variables: Variables, taken: int = 0) -> MatrixCoding:
    """Choose each factor's coding and label the columns; `taken` columns of the design's limit are already used."""
    fulls = _full_codings(terms, variables)
    widths = [
        prod(_width(variables.predictor(node), full) for node, full in zip(term, flags, strict=True))
        for term, flags in zip(terms.terms, fulls, strict=True)
    ]
    if widths:
        widest = term_label(terms.terms[widths.index(max(widths))])
        remedy = "A factor with many levels, such as an id, belongs in a group term: (1 | id)."
        check_size(len(variables.index), taken + terms.intercept + min(sum(widths), 10**18), widest, remedy)
    columns = [INTERCEPT] * terms.intercept
    positions: list[tuple[str, tuple[int, ...]]] = [(INTERCEPT, (0,))] * terms.intercept
    for term, flags in zip(terms.terms, fulls, strict=True):
        labels = [""]
        for i, (node, full) in enumerate(zip(term, flags, strict=True)):
            parts = _labels(node, variables.predictor(node), full)
            labels = [f"{earlier}:{part}" if i else part for part in parts for earlier in labels]
        positions.append((term_label(term), tuple(range(len(columns), len(columns) + len(labels)))))
        columns += labels
    if any(name == INTERCEPT for name, _ in positions[terms.intercept :]):
        raise ValueError(f"The column {INTERCEPT!r} clashes with the label of the model's intercept. Rename it.")
    for texts in (columns, [name for name, _ in positions]):
        if len(set(texts)) < len(texts):
            repeated = Counter(texts).most_common(1)[0][0]
            raise ValueError(f"Two parts of the model would both be labelled {repeated!r}. Rename a column or level.")
    return MatrixCoding(terms, tuple(map(tuple, fulls)), tuple(columns), dict(positions))


def _full_codings(terms: TermList, variables: Variables) -> list[list[bool]]:
    """R's rule: a factor gets contrasts if an earlier term contains the rest of its term, and else indicators."""
    containing: dict[Node, int] = {}  # a bit for each earlier term with that variable
    fulls = []
    needs_intercept = not terms.intercept
    for position, term in enumerate(terms.terms):
        masks = [containing.get(node, 0) for node in term]
        flags = []
        for i, node in enumerate(term):
            full = False
            if isinstance(variables.predictor(node), Factor):
                shared = -1
                for mask in masks[:i] + masks[i + 1 :]:
                    if not (shared := shared & mask):
                        break
                # Without an intercept, the first factor stands in for it.
                full, needs_intercept = not shared or needs_intercept, False
            flags.append(full)
            containing[node] = masks[i] | 1 << position
        fulls.append(flags)
    return fulls


def _width(value: ColumnValues, full: bool) -> int:
    if isinstance(value, Factor):
        return len(value.levels) - (not full)
    return 1 if value.ndim == 1 else value.shape[1]


def _labels(node: Node, value: ColumnValues, full: bool) -> list[str]:
    name = label(node)
    if isinstance(value, np.ndarray) and value.ndim == 1:
        return [name]
    parts: Sequence[object] = column_names(value, full) if isinstance(value, Factor) else range(1, value.shape[1] + 1)
    return [f"{name}[{part}]" for part in parts]


def _column(value: ColumnValues, full: bool, j: int) -> np.ndarray:
    if isinstance(value, Factor):
        return coded_column(value, full, j)
    return value if value.ndim == 1 else value[:, j]


def _fill_term(out: np.ndarray, term: Interaction, fulls: tuple[bool, ...], variables: Variables) -> int:
    """Write the products of the variables' columns, the first varying fastest, and return how many there are."""
    first = variables.predictor(term[0])
    width = _width(first, fulls[0])
    for j in range(width):
        out[:, j] = _column(first, fulls[0], j)
    if len(term) == 1:
        return width
    with np.errstate(all="ignore"):
        for node, full in zip(term[1:], fulls[1:], strict=True):
            value = variables.predictor(node)
            count = _width(value, full)
            for j in reversed(range(count)):
                np.multiply(out[:, :width], _column(value, full, j)[:, None], out=out[:, j * width : (j + 1) * width])
            width *= count
        overflowed = ~np.isfinite(out[:, :width].sum(axis=1))
    if overflowed.any():
        where = offending_rows(overflowed, variables.index)
        raise ValueError(f"The term {term_label(term)!r} is infinite in {where}. Rescale its variables.")
    return width
