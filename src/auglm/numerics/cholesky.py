"""The Cholesky factor of a matrix whose unknowns form a tree, each tied only to its ancestors.

Nested group effects with the coefficients at the root are such a tree, and a dense matrix is one with no branches.
Eliminating from the leaves upward fills no new entry, so Q and its factor L share one `Pattern`.
"""

import math
from typing import NamedTuple

import numpy as np

from auglm.numerics.jit import entry, kernel


class Pattern(NamedTuple):
    """Column j is stored at `start[j]:start[j + 1]`: its diagonal, then its parent, and so on up to the root."""

    start: np.ndarray
    row: np.ndarray

    @classmethod
    def of_tree(cls, parent: np.ndarray, depth: np.ndarray) -> "Pattern":
        """`parent[j] > j`, and `depth[j]` counts j with its ancestors. The root's parent is ignored."""
        start = np.concatenate([[0], np.cumsum(depth)])
        row = np.empty(start[-1], np.uint32)
        at, node, left = start[:-1], np.arange(len(parent)), depth
        while len(node):
            row[at] = node
            more = left > 1
            at, node, left = at[more] + 1, parent[node[more]], left[more] - 1
        return cls(start.astype(np.uint32), row)


@kernel
def factorise(pattern: Pattern, L: np.ndarray) -> float:
    """Overwrite Q with L, where Q = L L', and return log det L: NaN unless Q is positive definite.

    The diagonal is stored as its reciprocal, so that solving needs no division.
    """
    start, row = pattern
    log_det, product = 0.0, 1.0
    for j in range(len(start) - 1):
        diagonal, end = start[j], start[j + 1]
        reciprocal = 1 / L[diagonal]
        for t in range(diagonal + 1, end):
            # An ancestor's own column has the pattern of the rest of this one.
            source, target, weight = np.uint64(t), start[row[np.uint64(t)]], L[np.uint64(t)] * reciprocal
            for s in range(np.uint64(end) - source):
                L[target + s] -= weight * L[source + s]
        scale = math.sqrt(reciprocal)
        for t in range(diagonal, end):
            L[t] *= scale
        L[diagonal] = scale
        product *= scale
        if not 1e-100 < product < 1e100:
            log_det, product = log_det - math.log(product), 1.0
    return log_det - math.log(product)


@kernel
def solve(pattern: Pattern, L: np.ndarray, x: np.ndarray) -> None:
    """Overwrite x with L⁻¹ x."""
    start, row = pattern
    for j in range(len(x)):
        x[j] = value = x[j] * L[start[j]]
        for t in range(np.uint32(start[j] + 1), start[j + 1]):
            x[row[t]] -= L[t] * value


@kernel
def solve_transposed(pattern: Pattern, L: np.ndarray, x: np.ndarray) -> None:
    """Overwrite x with L⁻ᵀ x."""
    start, row = pattern
    for back in range(len(x)):
        j = np.uint64(len(x) - 1 - back)
        total = x[j]
        for t in range(np.uint32(start[j] + 1), start[np.uint32(j + 1)]):
            total -= L[t] * x[row[t]]
        x[j] = total * L[start[j]]


@entry
def multiply_transposed(pattern: Pattern, L: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """out = Lᵀ x."""
    start, row = pattern
    for j in range(len(x)):
        total = x[j] / L[start[j]]
        for t in range(np.uint32(start[j] + 1), start[j + 1]):
            total += L[t] * x[row[t]]
        out[j] = total
