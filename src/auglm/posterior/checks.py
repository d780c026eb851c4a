"""How well a model describes its own rows: Bayesian R², and a predictive check of dispersion."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from auglm.families.base import Family, Outcome, Predictors
from auglm.families.tails import draw_between
from auglm.posterior.predict import Prediction
from auglm.posterior.predictors import LinearPredictors
from auglm.specification.specification import Posterior, Specification

type Statistic = str | Callable[[np.ndarray], float]

_RARE = 0.025
_SAMPLED_TRIALS = 1000


def _moments(family: Family, eta: Predictors, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The response's mean and variance, shaped (draw, row, class), with one class if it has none."""
    mean, variance = np.atleast_3d(family.mean(eta), family.response_variance(eta, trials))
    return mean * trials[:, None] if family.has_trials else mean, variance


def completed(family: Family, rng: np.random.Generator, eta: Predictors, outcome: Outcome) -> np.ndarray:
    """The responses, with each censored one drawn from its range in each draw (Gelman and others, 2005)."""
    if not len(rows := np.flatnonzero(outcome.is_censored)):
        return outcome.y
    y, (low, high) = np.tile(outcome.y, (len(eta[0]), 1)), outcome.interval(family.discrete)
    own = [x if x.shape[-1] == 1 else x[:, rows] for x in eta]
    y[:, rows] = draw_between(family, rng, own, outcome.trials[rows], low[rows], high[rows])
    return y


def r2(specification: Specification, posterior: Posterior) -> np.ndarray:
    """In each draw, the variance of the rows' means, over that plus the mean of their variances.

    Gelman, Goodrich, Gabry and Vehtari (2019). A binomial row counts once for each of its trials.
    """
    family, weights, origin = specification.family, specification.outcome.counts, None
    sums = squares = noise = np.zeros(1)
    counted = np.flatnonzero(weights > 0)
    for rows, eta in LinearPredictors(specification, posterior, specification.rows.take(counted)):
        (mean, variance), w = np.atleast_3d(family.mean(eta), family.variance(eta)), weights[counted[rows]]
        origin = mean[:, :1].copy() if origin is None else origin  # measured from here, the squares cannot cancel
        mean = mean - origin
        sums, squares, noise = sums + w @ mean, squares + w @ mean**2, noise + w @ variance
    n = weights.sum()
    explained = (squares - sums**2 / n).sum(axis=1) / max(n - min(1, n / len(counted)), 1e-300)
    return explained / (explained + noise.sum(axis=1) / n)


def calibration(simulated: Prediction, successes: np.ndarray) -> np.ndarray:
    """The expected, observed and simulated shares of successes, shaped (3, bin, draw); NaN where a bin is empty.

    Each draw bins the trials by its own probabilities. Given those, the data of a right model are like simulated data.
    The posterior mean would not do: a group's effect follows its responses, so successes would gather in the top bins.
    """
    family, trials, predictors = simulated.family, simulated.trials, simulated.predictors

    def probabilities(eta: Predictors) -> np.ndarray:
        return np.atleast_3d(family.mean(eta))[..., -1]

    count = int(np.clip(trials.sum() // 15, 2, 10))
    evenly = (np.arange(_SAMPLED_TRIALS) + 0.5) / _SAMPLED_TRIALS * trials.sum()
    sample = simulated.rows.take(np.searchsorted(trials.cumsum(), evenly))
    sampled = LinearPredictors(simulated.specification, simulated.posterior, sample).at(slice(None))
    edges = np.quantile(probabilities(sampled), np.arange(1, count) / count, axis=1, method="lower")
    edges *= 1 + 1e-12  # rows that are alike stay together, whatever their rounding
    totals, starts = np.zeros((4, predictors.size * count)), count * np.arange(predictors.size)[:, None]
    for rows, eta in predictors:
        p, n = probabilities(eta), trials[rows]
        bins = (starts + (p > edges[..., None]).sum(axis=0)).ravel()
        for total, values in zip(
            totals, (n, n * p, successes[rows], family.simulate(simulated.rng, eta, n)), strict=True
        ):
            total += np.bincount(bins, np.broadcast_to(values, p.shape).ravel(), len(total))
    sizes, *sums = totals.reshape(4, -1, count).mT
    with np.errstate(invalid="ignore"):
        return (np.array(sums) / sizes)[:, (sizes > 0).mean(axis=1) >= 0.25]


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
    specification = specification.take(np.flatnonzero(specification.outcome.trials > 0))
    family, classes = specification.family, specification.classes
    predictors = LinearPredictors(specification, posterior, specification.rows)
    totals = np.zeros((2, predictors.size))
    for rows, eta in predictors:
        outcome = specification.outcome.take(rows)
        mean, variance = _moments(family, eta, outcome.trials)
        variance = np.maximum(variance, np.finfo(float).tiny)  # a probability can round to 0 or 1
        for total, y in zip(
            totals, (completed(family, rng, eta, outcome), family.simulate(rng, eta, outcome.trials)), strict=True
        ):
            values = y[..., None] == np.arange(len(classes)) if classes else y[..., None]
            total += ((values - mean) ** 2 / variance).mean(axis=2).sum(axis=1)
    return Dispersion(*totals / len(specification.rows))
