"""The probability of a range of responses, and draws within one. Each works in logs, from the nearer tail."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from auglm.families.base import Family, Predictors

type Tails = tuple[np.ndarray, np.ndarray]
"""log P(Y ≤ y) and log P(Y > y)."""

_REJECTIONS, _HALVINGS, _MOST_DOUBLINGS = 4, 40, 1100


@np.errstate(divide="ignore")
def logs(lower: np.ndarray, upper: np.ndarray, log_factor: np.ndarray | float = 0.0) -> Tails:
    return np.log(lower) + log_factor, np.log(upper) + log_factor


def count_logs(y: np.ndarray, lower: np.ndarray, upper: np.ndarray, log_factor: np.ndarray | float = 0.0) -> Tails:
    """For counts, whose tails were computed only where y is finite and not negative."""
    inside = (y >= 0) & (y < np.inf)
    return logs(np.where(inside, lower, y > 0), np.where(inside, upper, y < 0), log_factor)


@np.errstate(divide="ignore", invalid="ignore")
def log_difference(larger: np.ndarray, smaller: np.ndarray) -> np.ndarray:
    """log(exp(larger) - exp(smaller))."""
    return np.where(larger > smaller, larger + np.log(-np.expm1(smaller - larger)), -np.inf)


def log_between(at_low: Tails, at_high: Tails) -> np.ndarray:
    """log P(low < Y ≤ high)."""
    (below_low, above_low), (below_high, above_high) = at_low, at_high
    return log_difference(np.minimum(above_low, below_high), np.where(above_low < below_high, above_high, below_low))


def draw_between(
    family: Family, rng: np.random.Generator, eta: Predictors, trials: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Responses given low < y ≤ high: by rejection at first, and for those that are left, by inversion."""
    y = np.array(family.simulate(rng, eta, trials))
    left = np.nonzero((y <= low) | (y > high))
    given = [np.broadcast_to(x, y.shape)[left] for x in (*eta, trials, low, high)]
    for _ in range(_REJECTIONS):
        *eta, trials, low, high = given
        y[left] = again = family.simulate(rng, eta, trials)
        rejected = (again <= low) | (again > high)
        left, given = tuple(index[rejected] for index in left), [x[rejected] for x in given]
    *eta, trials, low, high = given
    y[left] = _invert(family, rng.random(len(low)), eta, trials, low, high, y[left])
    return y


def _invert(
    family: Family, u: np.ndarray, eta: Predictors, trials: np.ndarray, low: np.ndarray, high: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """The u quantile of (low, high]. The search starts at the end nearer to the rejected draw `y`, with a step as
    long as the way to that draw. The step doubles until it passes the quantile, and then the bracket is halved."""
    at_low, at_high = family.log_tails(low, eta, trials), family.log_tails(high, eta, trials)
    upward, log_range = y <= low, log_between(at_low, at_high)
    below, above = np.logaddexp(at_low[0], np.log(u) + log_range), np.logaddexp(at_high[1], np.log1p(-u) + log_range)

    def is_reached(x: np.ndarray, at: np.ndarray) -> np.ndarray:
        lower, upper = family.log_tails(x, [predictor[at] for predictor in eta], trials[at])
        return np.where(below[at] < above[at], lower >= below[at], upper <= above[at])

    step = np.ones(len(y)) if family.discrete else np.abs(np.where(upward, low, high) - y) + np.finfo(float).tiny
    low, high, at = low.astype(float), high.astype(float), np.flatnonzero(log_range > -np.inf)
    for _ in range(_MOST_DOUBLINGS):
        x = np.where(upward[at], low[at] + step[at], high[at] - step[at])
        at, x = at[inside := (low[at] < x) & (x < high[at])], x[inside]
        if not len(at):
            break
        reached = is_reached(x, at)
        low[at[~reached]], high[at[reached]] = x[~reached], x[reached]
        step[at := at[reached != upward[at]]] *= 2
    at = np.flatnonzero(np.isfinite(high - low))
    for _ in range(_HALVINGS):
        if family.discrete and not len(at := at[high[at] - low[at] > 1]):
            break
        x = (low[at] + high[at]) / 2
        reached = is_reached(x := np.floor(x) if family.discrete else x, at)
        low[at[~reached]], high[at[reached]] = x[~reached], x[reached]
    # Where the whole range underflows, its mass lies against the nearer end.
    return np.where(upward & ~(np.isfinite(high) & (log_range > -np.inf)), low + family.discrete, high)
