"""In what order to eliminate the unknowns of a sparse symmetric matrix, and where its Cholesky factor then has entries.

All of this is done once, before sampling (Davis, 2006, chapters 4 and 7).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import spilu, splu

MOST_MULTIPLICATIONS = 1.5e9
"""For one factorisation: a little over that of a dense matrix of 2,000 levels. A map of 100,000 areas takes 2e8."""
_ORDERED_QUICKLY = 4_000


class Elimination(NamedTuple):
    order: np.ndarray
    """The unknown that each step eliminates. The other fields count in steps."""
    start: np.ndarray
    rows: np.ndarray
    """Column j of the factor has the rows `rows[start[j] : start[j + 1]]`, in increasing order from j itself."""

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.start)

    @property
    def multiplications(self) -> float:
        return float(np.sum(self.counts**2.0) / 2)


class TooMuchFillError(ValueError):
    """A factorisation would take more multiplications than allowed."""


def eliminate(ties: sparse.sparray, dense: int = 0, most: float = MOST_MULTIPLICATIONS) -> Elimination:
    """For a matrix with entries where `ties` or its transpose has them, and `dense` last unknowns that are tied to all.

    A column has the rows of the matrix, and those of each earlier column whose first row below the diagonal is its own.
    """
    graph = sparse.csr_array((ties != 0) + (ties.T != 0))
    if (n := graph.shape[0]) > _ORDERED_QUICKLY:  # far too much fill is slow to order, but shows in a connected half
        half = reverse_cuthill_mckee(graph, symmetric_mode=True)[n // 2 :]
        eliminate(graph[half][:, half], most=most)
    order = _minimum_degree_order(graph)
    upper = sparse.triu(graph[order][:, order], 1, format="csr")
    inherited: dict[int, set[int]] = {}
    columns, multiplications, last = [], dense**3 / 6, np.arange(n, n + dense, dtype=np.int32)
    for j in range(n):
        below = inherited.pop(j, set())
        below.update(upper.indices[upper.indptr[j] : upper.indptr[j + 1]].tolist())
        multiplications += (len(below) + dense + 1) ** 2 / 2
        if multiplications > most:
            raise TooMuchFillError(
                f"its Cholesky factor would take over {most:,.0f} multiplications, which is the limit"
            )
        rows = sorted(below)
        columns += [np.array([j, *rows], np.int32), last]
        if rows:
            below.remove(rows[0])
            siblings = inherited.setdefault(rows[0], below)
            siblings |= below
    rows_of_all = np.concatenate([*columns, *(last[a:] for a in range(dense))])
    counts = [*(len(column) + dense for column in columns[::2]), *range(dense, 0, -1)]
    return Elimination(np.append(order, last), np.cumsum([0, *counts]), rows_of_all)


def _minimum_degree_order(graph: sparse.csr_array) -> np.ndarray:
    """SuperLU's, from a factorisation that drops every entry. Unknowns with very many ties slow it, and go last."""
    degree = np.diff(graph.indptr)
    is_crowded = degree > 10 * np.sqrt(len(degree))
    rest, crowded = np.flatnonzero(~is_crowded), np.flatnonzero(is_crowded)
    if len(rest):
        dominant = sparse.csc_array(graph[rest][:, rest] + sparse.diags_array(1e6 * (degree[rest] + 1)))
        found = spilu(dominant, 1.0, 1.0, permc_spec="MMD_AT_PLUS_A", options={"SymmetricMode": True})
        rest = rest[np.argsort(found.perm_c)]
    return np.append(rest, crowded[np.argsort(degree[crowded], kind="stable")])


def cholesky(Q: sparse.sparray, elimination: Elimination) -> sparse.csc_array:
    """The factor of Q in the order of elimination. Raises LinAlgError, with an unknown to blame, if there is none."""
    order = elimination.order
    ordered = sparse.csc_array(sparse.csr_array(Q)[order][:, order])
    # SuperLU stops at an exact zero without saying where, so rounding error is added.
    ordered += sparse.diags_array(2e-16 * np.abs(ordered.diagonal()))
    try:
        found = splu(ordered, permc_spec="NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:
        raise np.linalg.LinAlgError(order[-1]) from None
    pivots = found.U.diagonal()
    if (failed := ~(pivots > 1e-13 * np.abs(ordered.diagonal())) | (found.perm_r != found.perm_c)).any():
        raise np.linalg.LinAlgError(order[failed.argmax()])
    return sparse.csc_array(found.L @ sparse.diags_array(np.sqrt(pivots)))


def inverse_diagonal(L: sparse.csc_array, elimination: Elimination) -> np.ndarray:
    """The diagonal of (L L')⁻¹, at the cost of one factorisation, by Takahashi's recursion (Rue and Held, 2005).

    From the last column back, the covariance of a column's rows extends a part of that of the column that it feeds.
    """
    _, start, rows = elimination
    n, counts = L.shape[0], elimination.counts
    values = L[rows, np.arange(n).repeat(counts)]
    children: list[list[int]] = [[] for _ in range(n)]
    for j in np.flatnonzero(counts > 1).tolist():
        children[rows[start[j] + 1]].append(j)
    variances = np.empty(n)
    waiting: list[tuple[int, np.ndarray]] = [(int(j), np.empty((0, 0))) for j in np.flatnonzero(counts == 1)]
    while waiting:
        j, below = waiting.pop()
        own, column = rows[start[j] : start[j + 1]], values[start[j] : start[j + 1]]
        covariance, slopes = np.empty((len(own), len(own))), -column[1:] / column[0]
        covariance[1:, 1:] = below
        covariance[0, 1:] = covariance[1:, 0] = below @ slopes
        covariance[0, 0] = variances[j] = column[0] ** -2 + covariance[0, 1:] @ slopes
        for child in children[j]:
            shared = own.searchsorted(rows[start[child] + 1 : start[child + 1]])
            waiting.append((child, covariance if len(shared) == len(own) else covariance[shared][:, shared]))
    return variances
