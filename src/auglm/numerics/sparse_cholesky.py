"""The Cholesky factor of any sparse precision Q, for a normal vector b in which some sets of unknowns sum to zero.

Without such sums, b = L⁻ᵀ u for standard normal u. Each sum adds two corrections of the form I + γ v v' to L⁻ᵀ:

1. In terms of u, the sum is g'u. A reflection turns g into one axis, whose entry of u is then ignored. This conditions
   on the sum exactly (Rue and Held, 2005, section 2.3.3).
2. An intrinsic prior leaves Q singular without the sum, so one member's diagonal entry κ is doubled before
   factorising. In terms of u that adds (a'u)² to u'u, and a stretch along a takes it out again.

The functions of `cholesky.py` take a `SparsePattern` as they take a tree's, and their L includes these corrections.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from auglm.numerics import cholesky
from auglm.numerics.elimination import Elimination
from auglm.numerics.jit import inline, kernel, record, version_of
from auglm.numerics.vectors import add_scaled, dot, set_scaled

UPDATE = record(first=np.uint32, end=np.uint32, size=np.uint32)
"""The columns from `first` to `end` share their last `size` rows, and change the column of the first of those."""


class SparsePattern(NamedTuple):
    """L holds room for two vectors, then each correction's v and γ, and then the factor's columns."""

    order: np.ndarray
    start: np.ndarray
    rows: np.ndarray
    """Column j eliminates the unknown order[j]. It lies in L from start[j] on, and L[t] is in the unknown rows[t]."""
    updates: np.ndarray
    first_update: np.ndarray
    """Where each column's `UPDATE`s begin."""
    members: np.ndarray
    first_member: np.ndarray
    """Where each set that sums to zero begins among `members`."""
    branches: np.ndarray
    trunk: np.ndarray
    tier: np.ndarray
    origin: np.ndarray
    """As in a tree with no branches, so that ties to the dense last unknowns are found in the same way. Each unknown's
    tier is its column."""

    @classmethod
    def of(cls, elimination: Elimination, dense: int, sums: Sequence[np.ndarray]) -> SparsePattern:
        order, n = elimination.order, len(elimination.order)
        head, column = 2 * n + 2 * len(sums) * (n + 1), np.argsort(order)
        start, last = head + elimination.start, np.arange(n - dense, n)
        trunk = np.zeros(dense, cholesky.TIER)
        trunk["first"], trunk["size"], trunk["start"], trunk["depth"] = last, 1, start[last], n - last
        updates, first_update = _updates(elimination)
        indices = {
            "order": order,
            "start": start,
            "rows": np.pad(order[elimination.rows], (head, 0)),
            "first_update": first_update,
            "members": np.concatenate([[], *sums]),
            "first_member": np.cumsum([0, *map(len, sums)]),
            "tier": column,
            "origin": start[column + 1] - n,
        }
        unsigned = {name: values.astype(np.uint32) for name, values in indices.items()}
        return cls(updates=updates, branches=np.empty(0, cholesky.TIER), trunk=trunk, **unsigned)

    @property
    def entries(self) -> int:
        return len(self.rows)

    @property
    def multiplications(self) -> float:
        return float(np.sum((np.diff(self.start) + 4.0) ** 2) / 2 + self.entries * 2.0 * (len(self.first_member) - 1))

    def places(self, j: np.ndarray, k: np.ndarray) -> np.ndarray:
        """Where the ties of the unknowns j to the unknowns k are stored."""
        column, n, head = self.tier.astype(int), len(self.order), int(self.start[0])
        keys = n * np.arange(n).repeat(np.diff(self.start)) + column[self.rows[head:]]
        return head + keys.searchsorted(n * np.minimum(column[j], column[k]) + np.maximum(column[j], column[k]))

    def corrected_corner(self, L: np.ndarray, corner: np.ndarray) -> np.ndarray:
        """From the last unknowns' corner of Lᵀ, an upper triangular root of their precision given the sums."""
        n, sums = len(self.order), len(self.first_member) - 1
        if not (sums and corner.size and np.isfinite(L).all()):
            return corner
        spread = np.pad(np.linalg.inv(corner).T, [(n - len(corner), 0), (0, 0)])
        for s, (*v, gamma) in enumerate(L[2 * n : self.start[0]].reshape(-1, n + 1)):
            spread += gamma * np.outer(v, v @ spread)
            if s < sums:
                spread[self.members[self.first_member[s]]] = 0
        return np.linalg.qr(np.linalg.inv(np.linalg.qr(spread, mode="r")).T, mode="r")


def _updates(elimination: Elimination) -> tuple[np.ndarray, np.ndarray]:
    """Adjacent columns with the same rows, a supernode, change each later column at once (Ng and Peyton, 1993)."""
    (_, start, rows), counts = elimination, elimination.counts
    continues = (counts[:-1] == counts[1:] + 1) & (rows[start[:-2] + 1] == np.arange(1, len(counts)))
    first = np.flatnonzero(np.append(True, ~continues))
    targets = counts[first] - 1
    first, end = first.repeat(targets), np.append(first[1:], len(counts)).repeat(targets)
    size = targets.cumsum().repeat(targets) - np.arange(len(first))
    target = rows[start[first + 1] - size]
    updates = np.empty(len(first), UPDATE)
    updates["first"], updates["end"], updates["size"] = first, np.minimum(end, target), size
    return updates[np.argsort(target, kind="stable")], np.append(0, np.bincount(target, minlength=len(counts)).cumsum())


@inline
def place(pattern: SparsePattern, j: int, k: int) -> np.int64:
    """Like `SparsePattern.places`, for one tie."""
    column, row = min(pattern.tier[j], pattern.tier[k]), max(pattern.tier[j], pattern.tier[k])
    low, high = np.int64(pattern.start[column]), np.int64(pattern.start[column + 1])
    while pattern.tier[pattern.rows[low]] != row:
        middle = (low + high) // 2
        low, high = (middle, high) if pattern.tier[pattern.rows[middle]] <= row else (low, middle)
    return low


@version_of(cholesky.add_to_ties, SparsePattern)
def add_to_ties(pattern: SparsePattern, j: int, k: int, count: int, value: float, L: np.ndarray) -> None:
    for i in range(count):
        L[place(pattern, j + i, k + i)] += value


# The factor


@kernel
def _subtract_update(start: np.ndarray, L: np.ndarray, first: int, end: int, size: int, out: np.ndarray) -> None:
    """out -= Σ x[0] x, where x is the last `size` entries of each column from `first` to `end`, four at a time."""
    while first + 4 <= end:
        w, x = L[start[first + 1] - size :], L[start[first + 2] - size :]
        y, z = L[start[first + 3] - size :], L[start[first + 4] - size :]
        w0, x0, y0, z0 = w[0], x[0], y[0], z[0]
        for i in range(size):
            out[i] -= w0 * w[i] + x0 * x[i] + y0 * y[i] + z0 * z[i]
        first += 4
    for k in range(first, end):
        x = L[start[k + 1] - size :]
        add_scaled(-x[0], x, out, size)


@kernel
def _factorise_columns(pattern: SparsePattern, L: np.ndarray) -> float:
    """Each column in turn takes its updates from the earlier ones, which gather in `pending` by unknown."""
    n, start, rows = len(pattern.order), pattern.start, pattern.rows
    pending, packed, log_det, product = L[:n], L[n:], 0.0, 1.0
    for j in range(n):
        for at in range(pattern.first_update[j], pattern.first_update[j + 1]):
            update = pattern.updates[at]
            first, end, size = np.int64(update.first), np.int64(update.end), np.int64(update.size)
            stop = start[end]
            begin = np.uint32(stop - size)
            if size * (end - first) < 12 or end - first == 1:  # too small to repay packing
                for k in range(first, end):
                    begin = np.uint32(start[k + 1] - size)
                    weight = L[begin]
                    for t in range(begin, start[k + 1]):
                        pending[rows[t]] -= weight * L[t]
            elif size == start[j + 1] - start[j]:
                _subtract_update(start, L, first, end, size, L[start[j] :])
            else:
                _subtract_update(start, L, first, end, size, packed)
                for t in range(begin, stop):
                    pending[rows[t]] += packed[t - begin]
                    packed[t - begin] = 0.0
        scale = 1 / math.sqrt(L[start[j]] + pending[pattern.order[j]])
        for t in range(start[j], start[j + 1]):
            L[t] = (L[t] + pending[rows[t]]) * scale
            pending[rows[t]] = 0.0
        L[start[j]] = scale
        product *= scale
        if not 1e-100 < product < 1e100:
            log_det, product = log_det - math.log(product), 1.0
    return log_det - math.log(product)


# The sums to zero


@inline
def _correction(pattern: SparsePattern, s: int) -> int:
    """Where a unit vector v and then γ lie in L. The reflections come first, and then the stretches."""
    n = len(pattern.order)
    return 2 * n + s * (n + 1)


@inline
def _sums(pattern: SparsePattern) -> int:
    return len(pattern.first_member) - 1


@inline
def _leader(pattern: SparsePattern, s: int) -> int:
    """The member whose diagonal entry is doubled, and whose entry of u is ignored."""
    return pattern.members[pattern.first_member[s]]


@kernel
def _correct(pattern: SparsePattern, L: np.ndarray, count: int, invert: bool, x: np.ndarray) -> None:
    """Apply the first `count` corrections in turn, or the inverse of each."""
    n = len(pattern.order)
    for s in range(count):
        v = L[_correction(pattern, s) :]
        add_scaled((-v[n] / (1 + v[n]) if invert else v[n]) * dot(v, x, n), v, x, n)
        if s < _sums(pattern):
            x[_leader(pattern, s)] = 0.0


@kernel
def _forward(pattern: SparsePattern, L: np.ndarray, x: np.ndarray) -> None:
    for j in range(len(pattern.order)):
        if x[pattern.order[j]] != 0:
            x[pattern.order[j]] = value = x[pattern.order[j]] * L[pattern.start[j]]
            for t in range(np.uint32(pattern.start[j] + 1), pattern.start[j + 1]):
                x[pattern.rows[t]] -= L[t] * value


@inline
def _below(pattern: SparsePattern, L: np.ndarray, j: int, x: np.ndarray) -> float:
    """The product of x with column j, less its diagonal."""
    total = 0.0
    for t in range(np.uint32(pattern.start[j] + 1), pattern.start[j + 1]):
        total += L[t] * x[pattern.rows[t]]
    return total


@version_of(cholesky.factorise, SparsePattern)
def factorise(pattern: SparsePattern, L: np.ndarray) -> float:
    """All of L before the factor's columns must be zero. The log-determinant is that of Q within the sums' subspace."""
    n, sums = len(pattern.order), _sums(pattern)
    for s in range(sums):
        leader = _leader(pattern, s)
        diagonal = pattern.start[pattern.tier[leader]]
        L[_correction(pattern, sums + s) + leader] = math.sqrt(L[diagonal])
        L[diagonal] *= 2
        for t in range(pattern.first_member[s], pattern.first_member[s + 1]):
            L[_correction(pattern, s) + pattern.members[t]] = 1.0
    log_det = _factorise_columns(pattern, L)
    for s in range(2 * sums):
        v = L[_correction(pattern, s) :]
        _forward(pattern, L, v)
        _correct(pattern, L, s, False, v)
        squares = dot(v, v, n)
        if s < sums:
            log_det += 0.5 * math.log(squares)
            v[_leader(pattern, s)] += math.copysign(math.sqrt(squares), v[_leader(pattern, s)])
            v[n], squares = -2.0, dot(v, v, n)
        else:
            log_det += 0.5 * math.log1p(-squares)
            v[n] = 1 / math.sqrt(1 - squares) - 1
        set_scaled(1 / math.sqrt(squares), v, v, n)
    return log_det


@version_of(cholesky.solve, SparsePattern)
def solve(pattern: SparsePattern, L: np.ndarray, x: np.ndarray) -> None:
    _forward(pattern, L, x)
    _correct(pattern, L, 2 * _sums(pattern), False, x)


@version_of(cholesky.solve_transposed, SparsePattern)
def solve_transposed(pattern: SparsePattern, L: np.ndarray, x: np.ndarray) -> None:
    n = len(pattern.order)
    for s in range(2 * _sums(pattern) - 1, -1, -1):
        if s < _sums(pattern):
            x[_leader(pattern, s)] = 0.0
        v = L[_correction(pattern, s) :]
        add_scaled(v[n] * dot(v, x, n), v, x, n)
    for j in range(n - 1, -1, -1):
        x[pattern.order[j]] = (x[pattern.order[j]] - _below(pattern, L, j, x)) * L[pattern.start[j]]


@version_of(cholesky.multiply_transposed, SparsePattern)
def multiply_transposed(pattern: SparsePattern, L: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(pattern.order)):
        out[pattern.order[j]] = x[pattern.order[j]] / L[pattern.start[j]] + _below(pattern, L, j, x)
    _correct(pattern, L, 2 * _sums(pattern), True, out)
