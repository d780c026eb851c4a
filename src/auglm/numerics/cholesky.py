"""The Cholesky factor of a matrix whose unknowns form a tree, each tied only to its ancestors.

This is the matrix's elimination tree. Two unknowns are "tied" if their entry of the matrix is not zero.
Nested group effects are the branches (sparse blocks), and the coefficients are the trunk (the dense block).
Eliminating from the leaves inward fills no new entry, so Q and its factor L share one `Pattern`.

A tier is one effect of one factor, in all its levels, or one unknown of the trunk. Each unknown has one ancestor in
every later tier, so the algorithm is the dense one, with a vector over the levels in place of each number.

`sparse_cholesky.py` has a version of each `by_type` function for any other sparse matrix.
"""

import math
from typing import NamedTuple

import numpy as np

from auglm.numerics.jit import by_type, inline, inline_sum, kernel, record
from auglm.numerics.special import log

TIER = record(first=np.uint32, size=np.uint32, start=np.uint32, depth=np.uint32, factor=np.uint32)
"""`size` unknowns from `first` on. From `start` on lie `depth` vectors: their diagonal, their ties to the next tier,
and so on."""


class Pattern(NamedTuple):
    branches: np.ndarray
    trunk: np.ndarray
    holder: np.ndarray
    """[f, j] is the level of factor f that holds unknown j."""
    tier: np.ndarray
    """The number of each unknown's tier."""
    origin: np.ndarray
    """The tie of unknown j to its ancestor k is stored at origin[j] + tier[k] * (the size of j's tier)."""

    @classmethod
    def of_tree(cls, widths: list[int], holders: list[list[np.ndarray]], trunk: int) -> Pattern:
        """Factor f has `widths[f]` effects a level, and `holders[f][g]` is the level of factor f + g that holds each of
        its levels."""
        factor = [f for f, width in enumerate(widths) for _ in range(width)]
        size = np.array([len(holders[f][0]) for f in factor] + [1] * trunk, int)
        depth = np.arange(len(size), 0, -1)
        first, start = size.cumsum() - size, (size * depth).cumsum() - size * depth
        tiers = np.array([first, size, start, depth, factor + [0] * trunk], np.uint32).T.copy().view(TIER)[:, 0]
        holder = np.zeros((len(widths), size.sum() - trunk), np.uint32)
        for t, f in enumerate(factor):
            holder[f:, first[t] : first[t] + size[t]] = holders[f]
        tier = np.arange(len(size)).repeat(size)
        origin = (start - first - np.arange(len(size)) * size)[tier] + np.arange(len(tier))
        return cls(tiers[: len(factor)], tiers[len(factor) :], holder, tier.astype(np.uint32), origin.astype(np.uint32))

    @property
    def entries(self) -> int:
        return int(self.branches["size"] @ self.branches["depth"] + self.trunk["depth"].sum())

    @property
    def multiplications(self) -> float:
        """Roughly, for one factorisation."""
        tiers = np.concatenate([self.branches, self.trunk])
        return float(tiers["size"] @ (tiers["depth"] + 4.0) ** 2 / 2)


@inline
def spacing(pattern: Pattern, j: int) -> np.uint32:
    """The size of unknown j's tier."""
    return pattern.branches[pattern.tier[j]].size if pattern.tier[j] < len(pattern.branches) else np.uint32(1)


@inline
def tie(pattern: Pattern, j: int, k: int) -> np.uint32:
    """Where the entry for unknown j and its ancestor k is stored. Every later unknown of the trunk is an ancestor."""
    return np.uint32(pattern.origin[j] + pattern.tier[k] * spacing(pattern, j))


@inline
def _tier(pattern: Pattern, t: int) -> np.record:
    return pattern.branches[t] if t < len(pattern.branches) else pattern.trunk[t - len(pattern.branches)]


@inline
def _ties(tier: np.record, gap: int) -> int:
    """Where a tier's ties to the one that is `gap` later begin."""
    return tier.start + gap * tier.size


@inline
def _scale(x: np.ndarray, by: np.ndarray, size: int) -> None:
    for i in range(size):
        x[i] *= by[i]


@inline_sum
def _push_up(pattern: Pattern, low: np.record, high: np.record, x: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
    """out[the ancestor of i in `high`] -= x[i] y[i], for each i in `low`."""
    if high.size == 1:
        total = 0.0
        for i in range(low.size):
            total += x[i] * y[i]
        out[0] -= total
    elif high.factor == low.factor:
        for i in range(low.size):
            out[i] -= x[i] * y[i]
    else:
        ancestor = pattern.holder[high.factor, low.first :]
        for i in range(low.size):
            out[ancestor[i]] -= x[i] * y[i]


@kernel
def _pull_down(pattern: Pattern, t: int, L: np.ndarray, sign: float, x: np.ndarray, out: np.ndarray) -> None:
    """out[i] += sign Σ L[k, i] x[k] over the ancestors k, for each i in branch tier t."""
    low = pattern.branches[t]
    for gap in range(1, low.depth):
        high, ties = _tier(pattern, t + gap), L[_ties(low, gap) :]
        above = x[high.first :]
        if high.size == 1:
            shared = sign * above[0]
            for i in range(low.size):
                out[i] += ties[i] * shared
        else:
            ancestor = pattern.holder[high.factor, low.first :]
            for i in range(low.size):
                out[i] += sign * ties[i] * above[ancestor[i]]


@by_type
def add_to_ties(pattern: Pattern, j: int, k: int, count: int, value: float, L: np.ndarray) -> None:
    """Q[j + i, k + i] += value, for each i below `count`."""
    origin, tier, gap = pattern.origin[j:], pattern.tier[k:], spacing(pattern, j)
    for i in range(count):
        L[origin[i] + gap * tier[i]] += value


@by_type
def factorise(pattern: Pattern, L: np.ndarray) -> float:
    """Overwrite Q with L, where Q = L L', and return log det L: NaN unless Q is positive definite.

    The diagonal is stored as its reciprocal, so that solving needs no division.
    """
    log_det, product = 0.0, 1.0
    for t in range(len(pattern.branches)):
        low = pattern.branches[t]
        diagonal = L[low.start :]
        for i in range(low.size):
            log_det += 0.5 * log(diagonal[i])
            diagonal[i] = 1 / math.sqrt(diagonal[i])
        for gap in range(low.depth - 1, 0, -1):
            high, ties = _tier(pattern, t + gap), L[_ties(low, gap) :]
            _scale(ties, diagonal, low.size)
            for further in range(low.depth - gap):
                _push_up(pattern, low, high, ties, L[_ties(low, gap + further) :], L[_ties(high, further) :])
    for t in range(len(pattern.trunk)):
        diagonal, depth = pattern.trunk[t].start, pattern.trunk[t].depth
        reciprocal = 1 / L[diagonal]
        for gap in range(np.uint32(1), depth):
            source, target = diagonal + gap, pattern.trunk[t + gap].start
            weight = L[source] * reciprocal
            for s in range(np.uint64(depth - gap)):
                L[target + s] -= weight * L[source + s]
        scale = math.sqrt(reciprocal)
        for gap in range(np.uint32(1), depth):
            L[diagonal + gap] *= scale
        L[diagonal] = scale
        product *= scale
        if not 1e-100 < product < 1e100:
            log_det, product = log_det - math.log(product), 1.0
    return log_det - math.log(product)


@by_type
def solve(pattern: Pattern, L: np.ndarray, x: np.ndarray) -> None:
    """Overwrite x with L⁻¹ x."""
    for t in range(len(pattern.branches)):
        low = pattern.branches[t]
        own = x[low.first :]
        _scale(own, L[low.start :], low.size)
        for gap in range(1, low.depth):
            high = _tier(pattern, t + gap)
            _push_up(pattern, low, high, L[_ties(low, gap) :], own, x[high.first :])
    for t in range(len(pattern.trunk)):
        tier = pattern.trunk[t]
        x[tier.first] = value = x[tier.first] * L[tier.start]
        for gap in range(np.uint32(1), tier.depth):
            x[tier.first + gap] -= L[tier.start + gap] * value


@inline_sum
def _trunk_sum(tier: np.record, L: np.ndarray, x: np.ndarray) -> float:
    """Σ L[k, j] x[k] over the ancestors k of one unknown j of the trunk."""
    total = 0.0
    for gap in range(np.uint32(1), tier.depth):
        total += L[tier.start + gap] * x[tier.first + gap]
    return total


@by_type
def solve_transposed(pattern: Pattern, L: np.ndarray, x: np.ndarray) -> None:
    """Overwrite x with L⁻ᵀ x."""
    for t in range(len(pattern.trunk) - 1, -1, -1):
        tier = pattern.trunk[t]
        x[tier.first] = (x[tier.first] - _trunk_sum(tier, L, x)) * L[tier.start]
    for t in range(len(pattern.branches) - 1, -1, -1):
        tier = pattern.branches[t]
        _pull_down(pattern, t, L, -1.0, x, x[tier.first :])
        _scale(x[tier.first :], L[tier.start :], tier.size)


@by_type
def multiply_transposed(pattern: Pattern, L: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """out = Lᵀ x."""
    for j in range(len(x)):
        out[j] = x[j] / L[pattern.origin[j] + pattern.tier[j] * spacing(pattern, j)]
    for t in range(len(pattern.branches)):
        _pull_down(pattern, t, L, 1.0, x, out[pattern.branches[t].first :])
    for t in range(len(pattern.trunk)):
        out[pattern.trunk[t].first] += _trunk_sum(pattern.trunk[t], L, x)
