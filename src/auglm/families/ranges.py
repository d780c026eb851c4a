"""The log-probability of a range (low, high] in the forms that samplers need: compiled with its scores, and in PyMC."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from auglm.families.base import Family
from auglm.families.likelihood import Cut, Numbers, Row
from auglm.families.links import Tensor
from auglm.families.scores import minus, only_if, scaled
from auglm.numerics.jit import inline
from auglm.numerics.special import LOG_2PI, exp, expm1, log, select, stirling_error

type Range = Callable[[float, float, Numbers, Any, Numbers], tuple[float, Numbers]]
"""Compiled: `(low, high, statistics, mean, others)` to the log-probability and its scores. An end may be infinite."""

_NEGLIGIBLE, _MOST_TERMS = 1e-17, 1_000_000
_NEARLY_ALL = 0.999
"""Subtracting a larger probability from one would lose too many digits."""


@cache
def continuous_range(cut: Cut, has_low: bool, has_high: bool) -> Range:
    """`has_low` and `has_high` say whether any row has that end. Most data need only one, which is quicker."""

    @inline
    def above(low: float, high: float, statistics: Numbers, mean: Any, others: Numbers) -> tuple[float, Numbers]:
        at, dz = cut(low, statistics, mean, others)
        return select(low > -np.inf, at.log_q, 0.0), only_if(low > -np.inf, scaled(at.d_log_q, dz))

    @inline
    def below(low: float, high: float, statistics: Numbers, mean: Any, others: Numbers) -> tuple[float, Numbers]:
        at, dz = cut(high, statistics, mean, others)
        return select(high < np.inf, at.log_p, 0.0), only_if(high < np.inf, scaled(at.d_log_p, dz))

    @inline
    def between(low: float, high: float, statistics: Numbers, mean: Any, others: Numbers) -> tuple[float, Numbers]:
        """S(low) - S(high) or F(high) - F(low), whichever has the smaller terms."""
        (a, dz_a), (b, dz_b) = cut(low, statistics, mean, others), cut(high, statistics, mean, others)
        has_a, has_b = low > -np.inf, high < np.inf
        above_a, below_b = select(has_a, a.log_q, 0.0), select(has_b, b.log_p, 0.0)
        upper = (above_a < below_b) | (not has_b)
        larger = select(upper, above_a, below_b)
        log_ratio = select(has_a & has_b, select(upper, b.log_q, a.log_p) - larger, -np.inf)
        rest, ratio = -expm1(log_ratio), select(log_ratio > -700, exp(log_ratio), 0.0)
        d_a = select(upper, a.d_log_q, -ratio * a.d_log_p) / rest
        minus_d_b = select(upper, ratio * b.d_log_q, -b.d_log_p) / rest
        return larger + log(rest), minus(only_if(has_a, scaled(d_a, dz_a)), only_if(has_b, scaled(minus_d_b, dz_b)))

    return between if has_low and has_high else above if has_low else below


@cache
def above_zero(at_zero: Callable[[Any, Numbers], tuple[float, Numbers]]) -> Range:
    """For counts whose lower bound, if they have one, is 1."""

    @inline
    def log_range(low: float, high: float, statistics: Numbers, mean: Any, others: Numbers) -> tuple[float, Numbers]:
        log_zero, scores = at_zero(mean, others)
        rest = -expm1(log_zero)
        return select(low >= 0, log(rest), 0.0), only_if(low >= 0, scaled(-exp(log_zero) / rest, scores))

    return log_range


@cache
def above_count(row: Row) -> Range:
    """For counts with any lower bound: one less the sum up to `low` or, if that leaves little, the sum beyond it."""

    @inline
    def term(y: float, mean: Any, others: Numbers) -> tuple[float, Numbers]:
        log_y = log(max(y, 1.0))
        log_p, scores = row((y, log_y), mean, others)
        return log_p - select(y > 0, 0.5 * (log_y + LOG_2PI) + stirling_error(y)[0], 0.0), scores

    @inline
    def total(y: float, step: float, mean: Any, others: Numbers) -> tuple[float, Numbers]:
        """The log of the sum from y onwards, and its scores. Terms are measured from the largest so far."""
        top, scores = term(y, mean, others)
        mass = 1.0
        for _ in range(_MOST_TERMS):
            y += step
            if y < 0:
                return top + log(mass), scaled(1 / mass, scores)
            log_p, own = term(y, mean, others)
            kept, share = exp(min(top - log_p, 0.0)), exp(min(log_p - top, 0.0))
            top, mass, scores = max(top, log_p), kept * mass + share, minus(scaled(kept, scores), scaled(-share, own))
            if not share > _NEGLIGIBLE * mass:
                return top + log(mass), scaled(1 / mass, scores)
        return np.nan, scores

    @inline
    def log_range(low: float, high: float, statistics: Numbers, mean: Any, others: Numbers) -> tuple[float, Numbers]:
        log_below, scores = total(max(low, 0.0), -1.0, mean, others)
        below = exp(log_below)
        if low >= 0 and below > _NEARLY_ALL:
            return total(low + 1, 1.0, mean, others)
        return select(low >= 0, log(1 - below), 0.0), only_if(low >= 0, scaled(below / (below - 1), scores))

    return log_range


def pymc_log_range(family: Family, low: np.ndarray, high: np.ndarray, eta: Sequence[Tensor]) -> Tensor:
    """Each kind of range is computed on its own rows, since an infinite end would make the gradient NaN."""
    import pytensor.tensor as pt

    def tails(end: np.ndarray, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        return family.pymc_log_tails(
            end[rows], [x if x.ndim == 0 else pt.broadcast_to(x, end.shape)[rows] for x in eta]
        )

    has_low, has_high, log_p = low > -np.inf, high < family.highest, pt.zeros(len(low), "float64")
    if len(rows := np.flatnonzero(has_low & ~has_high)):
        log_p = log_p[rows].set(tails(low, rows)[1])
    if len(rows := np.flatnonzero(has_high & ~has_low)):
        log_p = log_p[rows].set(tails(high, rows)[0])
    if len(rows := np.flatnonzero(has_low & has_high)):
        (below_low, above_low), (below_high, above_high) = tails(low, rows), tails(high, rows)
        upper = above_low < below_high
        larger, smaller = pt.switch(upper, above_low, below_high), pt.switch(upper, above_high, below_low)
        log_p = log_p[rows].set(larger + pt.log1mexp(smaller - larger))
    return log_p
