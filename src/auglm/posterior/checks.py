"""How well a model describes its own rows: Bayesian R², and a predictive check of dispersion."""

from dataclasses import dataclass, field

import numpy as np

from auglm.families.base import Family, Predictors
from auglm.posterior.predict import classes_of
from auglm.posterior.predictors import LinearPredictors
from auglm.specification.specification import Posterior, Specification

_RARE = 0.025


def _moments(family: Family, eta: Predictors, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The response's mean and variance, shaped (draw, row, class), with one class if it has none."""
    mean, variance = np.atleast_3d(family.mean(eta), family.variance(eta))
    return (mean * trials[:, None], variance * trials[:, None]) if family.has_trials else (mean, variance)


def r2(specification: Specification, posterior: Posterior) -> np.ndarray:
    """In each draw, the variance of the rows' means, over that plus the mean of their variances.

    Gelman, Goodrich, Gabry and Vehtari (2019).
    """
    specification = specification.take(np.flatnonzero(specification.outcome.trials > 0))
    n, origin = len(specification.rows), None
    sums = squares = noise = np.zeros(1)
    for rows, eta in LinearPredictors(specification, posterior, specification.rows):
        mean, variance = _moments(specification.family, eta, specification.outcome.trials[rows])
        origin = mean[:, :1].copy() if origin is None else origin  # measured from here, the squares cannot cancel
        mean = mean - origin
        sums, squares, noise = sums + mean.sum(axis=1), squares + (mean**2).sum(axis=1), noise + variance.sum(axis=1)
    explained = (squares - sums**2 / n).sum(axis=1) / max(n - 1, 1)
    return explained / (explained + noise.sum(axis=1) / n)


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
    specification = specification.take(np.flatnonzero(specification.outcome.trials > 0))
    family, classes = specification.family, classes_of(specification)
    predictors = LinearPredictors(specification, posterior, specification.rows)
    totals = np.zeros((2, predictors.size))
    for rows, eta in predictors:
        outcome = specification.outcome.take(rows)
        mean, variance = _moments(family, eta, outcome.trials)
        variance = np.maximum(variance, np.finfo(float).tiny)  # a probability can round to 0 or 1
        for total, y in zip(totals, (outcome.y, family.simulate(rng, eta, outcome.trials)), strict=True):
            values = y[..., None] == np.arange(len(classes)) if classes else y[..., None]
            total += ((values - mean) ** 2 / variance).mean(axis=2).sum(axis=1)
    return Dispersion(*totals / len(specification.rows))
