"""Products with the design W in eta = offset + W b, where b holds group effects and coefficients alike.

A group column is held as its values and the level of each row, never as a matrix of indicators.
"""

from typing import NamedTuple

import numpy as np

from auglm.numerics.cholesky import Pattern, spacing
from auglm.numerics.jit import by_type, entry, kernel, record, version_of
from auglm.numerics.sparse_cholesky import SparsePattern, place
from auglm.numerics.vectors import add_scaled, dot, set_scaled

TILE = 2048
"""Rows are handled this many at a time, so that they stay in the processor's cache between passes."""
_GRAM_TILE = 512  # every pair of columns is a pass

COLUMN = record(values=np.uint32, predictor=np.uint32, factor=np.uint32, first=np.uint32, stride=np.uint32)
"""In row i, a column multiplies b[first + stride * codes[factor, i]]. A coefficient's column has stride 0."""


class Columns(NamedTuple):
    values: np.ndarray
    codes: np.ndarray
    table: np.ndarray
    """One `COLUMN` each, in the order of b. A term's coefficients are adjacent, here, in `values` and in b."""


@entry
def predict(W: Columns, b: np.ndarray, offset: np.ndarray, first: int, size: int, eta: np.ndarray) -> None:
    """eta[:, :size] = offset + W b, for the rows from `first` on."""
    for m in range(len(eta)):
        set_scaled(1.0, offset[m, first:], eta[m], size)
    j = 0
    while j < len(W.table):
        column = W.table[j]
        x, out, at, stride = W.values[column.values, first:], eta[column.predictor], column.first, column.stride
        if stride:
            level = W.codes[column.factor, first:]
            for i in range(size):
                out[i] += x[i] * b[at + stride * level[i]]
        elif (
            j + 3 < len(W.table)
            and W.table[j + 3].predictor == column.predictor
            and W.table[j + 3].values == column.values + 3
        ):
            # Four adjacent columns at once keep four reads from memory under way.
            v, b0, b1, b2, b3 = column.values, b[at], b[at + 1], b[at + 2], b[at + 3]
            x1, x2, x3 = W.values[v + 1, first:], W.values[v + 2, first:], W.values[v + 3, first:]
            for i in range(size):
                out[i] += x[i] * b0 + x1[i] * b1 + x2[i] * b2 + x3[i] * b3
            j += 3
        else:
            add_scaled(b[at], x, out, size)
        j += 1


@kernel
def add_transposed(W: Columns, r: np.ndarray, first: int, size: int, out: np.ndarray) -> None:
    """out += W' r[:, :size], for the rows from `first` on."""
    for j in range(len(W.table)):
        column = W.table[j]
        x, weight, at, stride = W.values[column.values, first:], r[column.predictor], column.first, column.stride
        if stride:
            level = W.codes[column.factor, first:]
            for i in range(size):
                out[at + stride * level[i]] += x[i] * weight[i]
        else:
            out[at] += dot(x, weight, size)


@entry
def gram(W: Columns, omega: np.ndarray, pattern: Pattern, weighted: np.ndarray, A: np.ndarray) -> None:
    """A = W' Ω W, where omega[m, k, i] ties predictors m and k in row i. `weighted` is room for one tile."""
    n = omega.shape[2]
    for t in range(len(A)):
        A[t] = 0.0
    for first in range(0, n, _GRAM_TILE):
        size = min(_GRAM_TILE, n - first)
        for j in range(len(W.table)):
            left, weighted_for = W.table[j], -1
            for k in range(j, len(W.table)):
                right = W.table[k]
                if right.predictor != weighted_for:
                    weighted_for = right.predictor
                    x, w = W.values[left.values, first:], omega[left.predictor, right.predictor, first:]
                    for i in range(size):
                        weighted[i] = w[i] * x[i]
                x = W.values[right.values, first:]
                if left.stride:
                    _add_by_level(pattern, left, right, W.codes, first, size, weighted, x, A)
                elif right.stride:  # thresholds are looked up, though they lie among the coefficients
                    level, ties = W.codes[right.factor, first:], A[pattern.origin[left.first] :]
                    for i in range(size):
                        ties[pattern.tier[right.first + level[i]]] += weighted[i] * x[i]
                else:
                    A[pattern.origin[left.first] + pattern.tier[right.first]] += dot(weighted, x, size)


@by_type
def _add_by_level(
    pattern: Pattern, left: np.record, right: np.record, codes: np.ndarray, first: int, size: int,
    weighted: np.ndarray, x: np.ndarray, A: np.ndarray,
) -> None:  # fmt: skip
    """Add each row's weighted[i] x[i] to the tie between its unknowns in the group column `left` and in `right`."""
    origin, tier, gap = pattern.origin[left.first :], pattern.tier[right.first :], spacing(pattern, left.first)
    level = codes[left.factor, first:]
    if tier[0] < len(pattern.branches) or not right.stride:
        ties = A[gap * tier[0] :]
        for i in range(size):
            ties[origin[level[i]]] += weighted[i] * x[i]
    else:  # a factor in the trunk has a tier for each level
        other = codes[right.factor, first:]
        for i in range(size):
            A[origin[level[i]] + gap * tier[other[i]]] += weighted[i] * x[i]


@version_of(_add_by_level, SparsePattern)
def _add_by_sparse_level(
    pattern: SparsePattern, left: np.record, right: np.record, codes: np.ndarray, first: int, size: int,
    weighted: np.ndarray, x: np.ndarray, A: np.ndarray,
) -> None:  # fmt: skip
    level, other = codes[left.factor, first:], codes[right.factor, first:]
    if right.stride:
        for i in range(size):
            A[place(pattern, left.first + level[i], right.first + other[i])] += weighted[i] * x[i]
    else:
        origin, ties = pattern.origin[left.first :], A[pattern.tier[right.first] :]
        for i in range(size):
            ties[origin[level[i]]] += weighted[i] * x[i]
