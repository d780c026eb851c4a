"""Randomised quantile residuals (Dunn and Smyth, 1996), and the calibration of probabilities.

Both take all the parameters, group effects included, from one posterior draw. If the model is right, that draw and the
data have the joint law of the true parameters and the data, so the checks are exactly calibrated (Yuan and Johnson,
2012). An average over draws would not do: a group's effect follows its own responses, and so hides their noise.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri_exp

from auglm.families.base import Family, Predictors
from auglm.posterior.predictors import LinearPredictors
from auglm.specification.specification import Posterior, Specification

_BISECTIONS = 24


def one_draw(specification: Specification, posterior: Posterior, rng: np.random.Generator) -> list[np.ndarray]:
    """The predictors of the training rows in a draw chosen at random, each shaped (1, row) or (1, 1)."""
    chain, draw = rng.integers(next(iter(posterior.values())).shape[:2])
    chosen = {name: values[chain, draw][None, None] for name, values in posterior.items()}
    return LinearPredictors(specification, chosen, specification.rows).at(slice(None))


@np.errstate(divide="ignore")
def _log_tails(specification: Specification, y: np.ndarray, eta: Predictors) -> np.ndarray:
    """log P(Y ≤ y) and log P(Y > y). Classes are taken in their order."""
    family, classes = specification.family, specification.classes
    if not classes:
        return np.array(family.log_tails(y, eta, specification.outcome.trials))[:, 0]
    p, up_to = family.mean(eta)[0], np.arange(len(classes)) <= y[:, None]
    return np.log([np.vecdot(p, up_to), np.vecdot(p, ~up_to)])


def quantile_residuals(specification: Specification, eta: Predictors, rng: np.random.Generator) -> np.ndarray:
    """Each row's place in its own distribution, as a normal quantile.

    A count or a censored value covers a range of places, from which one is drawn. Each tail is worked out from its own
    side, so that an outlier keeps its size.
    """
    start, end = specification.outcome.interval(specification.family.discrete)
    start = np.minimum(start, np.nextafter(end, -np.inf))  # a continuous law may have an atom, as a hurdle's is at 0
    low, high = (_log_tails(specification, y, eta) for y in (start, end))
    u = rng.random(len(specification.rows))
    below, above = np.logaddexp(low + np.log1p(-u), high + np.log(u))
    return np.where(below < above, 1, -1) * ndtri_exp(np.minimum(below, above))


def response_quantiles(
    family: Family, eta: Predictors, trials: np.ndarray, q: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """For each row, the least y between `low` and `high` at which P(Y ≤ y), averaged over the draws, reaches q."""
    low, high = (np.floor(low) - 1.0, np.ceil(high)) if family.discrete else (low, high)
    for _ in range(_BISECTIONS):
        middle = np.ceil((low + high) / 2) if family.discrete else (low + high) / 2
        if (middle == high).all():
            break
        is_reached = np.nanmean(np.exp(family.log_tails(middle, eta, trials)[0]), axis=0) >= q
        low, high = np.where(is_reached, low, middle), np.where(is_reached, middle, high)
    return high


class Calibration(NamedTuple):
    """For trials in bins of their fitted probability: its mean, the share of successes, and what chance allows that."""

    expected: np.ndarray
    observed: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def of(cls, specification: Specification, eta: Predictors, quantiles: tuple[float, float]) -> Calibration:
        """The bands are those of a binomial with the share's mean and variance."""
        from scipy.stats import binom

        family, outcome = specification.family, specification.outcome
        p, counts = np.atleast_3d(family.mean(eta))[0, :, -1], outcome.counts
        variances = p * (1 - p) if specification.classes else family.response_variance(eta, outcome.trials)[0]
        count = int(np.clip(counts.sum() // 15, 2, 10))
        edges = np.quantile(p, np.arange(1, count) / count, weights=counts, method="inverted_cdf")
        bins = np.searchsorted(edges * (1 + 1e-12), p)  # rows that are alike stay together, whatever their rounding
        parts = counts, counts * p, outcome.weights * outcome.y, outcome.weights * variances
        sums = np.array([np.bincount(bins, part) for part in parts])
        n, expected, observed, variance = sums[:, sums[0] > 0]
        expected = expected / n
        size = np.maximum(np.round(expected * (1 - expected) * n**2 / np.maximum(variance, 1e-300)), 1)
        lower, upper = (binom.ppf(q, size, expected) / size for q in quantiles)
        return cls(expected, observed / n, lower, upper)
