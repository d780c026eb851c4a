"""Ordered classes: P(y ≤ k) = F(threshold_k - eta). The class says between which thresholds eta plus noise fell.

The compiled samplers give each row three predictors: eta, and the thresholds below and above its class. Everywhere
else the predictors are eta and then every threshold.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from auglm.families.augmentations import Array, Scheme
from auglm.families.base import Family, Outcome, Parameter, Predictors
from auglm.families.likelihood import Likelihood
from auglm.families.links import Cloglog, Logit, Probit, PymcLaw, Tensor
from auglm.families.probabilities import inverse_link
from auglm.families.wording import ORDINAL
from auglm.formula.arrays import Response
from auglm.messages import listing
from auglm.notation import Formula, Symbol
from auglm.numerics.special import expm1, log, select
from auglm.numerics.truncated_normal import fill_truncated_normal
from auglm.numerics.variates import Rng
from auglm.priors.prior import Prior

MOST_CLASSES = 200
_WIDTH = 5.0
"""The default sd of a threshold. It is twice an intercept's, since the thresholds spread out with the predictor."""
_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]+")


class OrderedLogit(Logit):
    ratio = "cumulative odds"

    def above(self, z: np.ndarray) -> np.ndarray:
        """1 - F(z), with all its digits."""
        return special.expit(-z)

    def log_tails(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return special.log_expit(z), special.log_expit(-z)


class OrderedProbit(Probit):
    def above(self, z: np.ndarray) -> np.ndarray:
        return special.ndtr(-z)

    def log_tails(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return special.log_ndtr(z), special.log_ndtr(-z)


class OrderedCloglog(Cloglog):
    ratio_sign = -1  # the cumulative hazard is exp(threshold - eta)

    @np.errstate(over="ignore")
    def above(self, z: np.ndarray) -> np.ndarray:
        return np.exp(-np.exp(z))

    @np.errstate(over="ignore", divide="ignore")
    def log_tails(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.where(z < -700, z, np.log(self.inverse(z))), -np.exp(z)


@cache
def _likelihood(link: Callable[[float], Any]) -> Likelihood:
    def likelihood(y: Array, first: int, size: int, eta: Array, log_p: Array, score: Array) -> None:
        """p = F(upper - eta) - F(lower - eta), as a larger tail less a smaller one on the side where both are small."""
        is_lowest, is_highest = y[0, first:], y[1, first:]
        for i in range(size):
            lower, upper = link(eta[1, i] - eta[0, i]), link(eta[2, i] - eta[0, i])
            from_above = (is_highest[i] > 0) | ((is_lowest[i] == 0) & (lower.p > 0.5))
            log_larger = select(from_above, lower.log_q, upper.log_p)
            log_smaller = select(from_above, upper.log_q, lower.log_p)
            share = select(is_lowest[i] + is_highest[i] > 0, 1.0, -expm1(log_smaller - log_larger))
            log_p[i] = log_larger + log(share)
            larger, smaller = 1 / share, 1 - 1 / share
            d_lower = select(from_above, larger * lower.d_log_q, smaller * lower.d_log_p)
            d_upper = select(from_above, smaller * upper.d_log_q, larger * upper.d_log_p)
            score[0, i], score[1, i], score[2, i] = -d_lower - d_upper, d_lower, d_upper

    return likelihood


def ordinal_albert_chib(rng: Rng, y: Array, eta: Array, m: int, v: Array, omega: Array, kappa: Array) -> None:
    """v_i | β, thresholds, y ~ N(eta_i, 1), cut to between the thresholds of its class (Albert and Chib, 1993)."""
    is_lowest, is_highest, lower, upper = y[0], y[1], v, kappa
    for i in range(len(v)):
        lower[i] = -np.inf if is_lowest[i] else eta[1, i]
        upper[i] = np.inf if is_highest[i] else eta[2, i]
        omega[i] = 1.0
    fill_truncated_normal(rng, eta[0], omega, lower, upper, v)
    for i in range(len(v)):
        kappa[i] = v[i]


def _unit_precision(y: Array) -> Array:
    return np.ones(y.shape[1])


class Cumulative(Family):
    name = "cumulative"
    links = (OrderedLogit(), OrderedProbit(), OrderedCloglog())
    link: OrderedLogit | OrderedProbit | OrderedCloglog
    schemes = {
        "probit": Scheme("Albert-Chib, Cowles", ordinal_albert_chib, "v", fixed_omega=_unit_precision, wording=ORDINAL)
    }
    law = "Cumulative(threshold, mu)"
    discrete = True
    support = "whole numbers, or an ordered factor"
    without_ranges = "its classes are labels, not amounts"

    def observe(self, response: Response, index: pd.Index) -> Outcome:
        self.refuse_trials(response)
        if response.levels is None:
            self.require(response.values == np.floor(response.values), response, index, response.values)
            numbers, y = np.unique(response.values, return_inverse=True)
            classes = tuple(f"{number + 0:.0f}" for number in numbers)
        else:
            classes = _order(response, response.levels)
            y = pd.Index(classes).get_indexer(response.levels)[response.values.astype(int)]
        if not 2 <= len(classes) <= MOST_CLASSES:
            remedy = " Merge some, or use a family for numbers." * (len(classes) > 2)
            raise ValueError(
                f"The cumulative family takes 2 to {MOST_CLASSES} classes, but {response.name} has {len(classes):,}."
                + remedy
            )
        return Outcome(y.astype(float), np.ones(len(y)), classes)

    def classes(self, outcome: Outcome) -> tuple[str, ...]:
        return outcome.classes or ()

    def escapes(self, outcome: Outcome) -> list[np.ndarray]:
        """Given the thresholds, only the rows of the two outer classes can fit ever better."""
        is_lowest, is_highest = self.statistics(outcome)
        return [is_highest - is_lowest]

    def main_parameters(self, outcome: Outcome, offset: np.ndarray) -> list[Parameter]:
        return [Parameter(self.symbol, self.link, -offset.mean(), has_intercept=False)]

    def other_parameters(self, outcome: Outcome, size: float) -> list[Parameter]:
        prior, labels = Prior("Normal", mu=0, sigma=_WIDTH), self.classes(outcome)[:-1]
        return [Parameter("threshold", self.link, 0.0, prior=prior, has_limit=True, thresholds=labels)]

    def linked(self, parameter: Parameter, outcome: Outcome) -> Formula:
        return [Symbol(parameter.name)]

    def statistics(self, outcome: Outcome) -> np.ndarray:
        return np.array([outcome.y == 0, outcome.y == len(self.classes(outcome)) - 1], float)

    def over_rows(self, statistics: int, constant: tuple[bool, ...]) -> Likelihood:
        return _likelihood(self.link.compiled)

    def log_likelihood(self, outcome: Outcome, eta: Predictors) -> np.ndarray:
        return super().log_likelihood(outcome, [eta[0], _threshold(eta, outcome.y - 1), _threshold(eta, outcome.y)])

    def log_tails(self, y: np.ndarray, eta: Predictors, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z = np.where(y < 0, -np.inf, np.where(y >= len(eta) - 1, np.inf, _threshold(eta, y) - eta[0]))
        return self.link.log_tails(z)

    def pymc_law(self, eta: Sequence[Tensor], trials: np.ndarray) -> PymcLaw:
        import pytensor.tensor as pt

        from auglm.families.pymc_cumulative import LAWS

        return LAWS[self.link.name], {"eta": eta[0], "thresholds": pt.stack([t.flatten()[0] for t in eta[1:]])}

    def mean(self, eta: Predictors) -> np.ndarray:
        p = np.empty((len(eta), *np.broadcast_shapes(*map(np.shape, eta))))
        below, above = np.zeros(1), np.ones(1)
        for k, threshold in enumerate(eta[1:]):
            z = threshold - eta[0]
            next_below, next_above = inverse_link(self.link, z), self.link.above(z)
            p[k] = np.where(below < 0.5, next_below - below, above - next_above)
            below, above = next_below, next_above
        p[-1] = above
        return np.moveaxis(p, 0, -1)

    def variance(self, eta: Predictors) -> np.ndarray:
        p = self.mean(eta)
        return p * (1 - p)

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        latent = eta[0] + self.link.forward(rng.random(eta[0].shape))
        return sum((latent > threshold for threshold in eta[1:]), np.zeros(latent.shape, np.int64))


def _order(response: Response, levels: tuple[str, ...]) -> tuple[str, ...]:
    """A factor's classes from the lowest up. Alphabetical order is never taken for one."""
    if response.order:
        return response.order
    if all(map(_WHOLE_NUMBER.fullmatch, levels)):
        return tuple(sorted(levels, key=int))
    if levels in (("False", "True"), (f"not {levels[-1]}", levels[-1])) or len(levels) < 2:
        return levels
    name = response.name
    raise ValueError(
        f"The cumulative family needs to know the order of the classes of {name}. List them from the lowest up, as in "
        f"data[{name!r}] = pandas.Categorical(data[{name!r}], [{listing(map(repr, levels))}], ordered=True)."
    )


def _threshold(eta: Predictors, k: np.ndarray) -> np.ndarray:
    """The k-th threshold of each row, or the nearest that exists."""
    thresholds = np.stack(np.broadcast_arrays(*eta[1:]), axis=-1)
    k = np.clip(k, 0, len(eta) - 2).astype(int)[..., None]
    thresholds, k = (np.array(x, ndmin=max(thresholds.ndim, k.ndim), copy=None) for x in (thresholds, k))
    return np.take_along_axis(thresholds, k, axis=-1)[..., 0]
