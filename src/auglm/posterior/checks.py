"""A predictive check of dispersion."""

from dataclasses import dataclass, field

import numpy as np

from auglm.families.base import Family, Outcome, Predictors
from auglm.families.tails import draw_between
from auglm.numerics.jit import entry
from auglm.posterior.predict import simulate
from auglm.posterior.predictors import LinearPredictors
from auglm.specification.specification import Posterior, Specification

_RARE = 0.025


def completed(family: Family, rng: np.random.Generator, eta: Predictors, outcome: Outcome) -> np.ndarray:
    """The responses, with each censored one drawn from its range in each draw (Gelman and others, 2005)."""
    if not len(rows := np.flatnonzero(outcome.is_censored)):
        return outcome.y
    y, (low, high) = np.tile(outcome.y, (len(eta[0]), 1)), outcome.interval(family.discrete)
    own = [x if x.shape[-1] == 1 else x[:, rows] for x in eta]
    y[:, rows] = draw_between(family, rng, own, outcome.trials[rows], low[rows], high[rows])
    return y


@dataclass(frozen=True, eq=False)
class Dispersion:
    """The mean squared Pearson residual in each draw, of the data and of data simulated from that draw."""

    observed: np.ndarray = field(repr=False)
    replicated: np.ndarray = field(repr=False)

    @property
    def ratio(self) -> float:
        """The data's variance over the model's: near 1 if the model is right."""
        return float(np.median(self.observed))

    @property
    def probability(self) -> float:
        """That simulated data are more dispersed than the real ones, with ties counted half."""
        return float((np.mean(self.replicated > self.observed) + np.mean(self.replicated >= self.observed)) / 2)

    @property
    def verdict(self) -> str:
        """Either "overdispersed" or "underdispersed" if `probability` is within 0.025 of 0 or 1, or "consistent"."""
        p = self.probability
        return "overdispersed" if p < _RARE else "underdispersed" if p > 1 - _RARE else "consistent"

    def __repr__(self) -> str:
        remedy = " Try an effect for each row, as in (1 | id), or for Poisson counts, family='negative_binomial'."
        return (
            f"The data vary {self.ratio:.2f} times as much as the model expects, and {self.probability:.1%} of "
            f"simulated data sets vary more: {self.verdict}.{remedy * (self.verdict == 'overdispersed')}"
        )


def dispersion(specification: Specification, posterior: Posterior, rng: np.random.Generator) -> Dispersion:
    specification = specification.repeated()
    if not (counted := specification.outcome.trials > 0).all():
        specification = specification.take(np.flatnonzero(counted))
    family, classes, trials = specification.family, specification.classes, specification.outcome.trials
    predictors = LinearPredictors(specification, posterior, specification.rows)
    totals = np.zeros((2, predictors.size))
    for rows, eta in predictors:
        mean, simulated = family.mean(eta), simulate(family, rng, eta, trials[rows])
        y = np.atleast_2d(completed(family, rng, eta, specification.outcome.take(rows)))
        if classes:
            variance = family.variance(eta)
            parts = [(y == k, simulated == k, mean[..., k], variance[..., k]) for k in range(len(classes))]
        else:
            parts = [(y, simulated, mean, family.response_variance(eta, trials[rows]))]
        for part in parts:
            _add_squares(*(np.ascontiguousarray(values.T, float) for values in part), trials[rows], totals)
    return Dispersion(*totals / (len(trials) * len(classes or [None])))


@entry
def _add_squares(
    y: np.ndarray, simulated: np.ndarray, mean: np.ndarray, variance: np.ndarray, trials: np.ndarray, totals: np.ndarray
) -> None:
    """Those of the Pearson residuals, observed and simulated. Matrices are shaped (row, draw), or y (row, 1)."""
    for i in range(len(y)):
        is_fixed, fixed = y.shape[1] == 1, y[i, 0]
        for s in range(mean.shape[1]):
            expected, precision = trials[i] * mean[i, s], 1 / (variance[i, s] + 1e-300)  # p can round to 0 or 1
            totals[0, s] += ((fixed if is_fixed else y[i, s]) - expected) ** 2 * precision
            totals[1, s] += (simulated[i, s] - expected) ** 2 * precision
