"""Families with extra zeros: any plain family's positive part, scaled down to leave room for more mass at zero."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit

from auglm.families.base import Family, Outcome, Parameter, Predictors
from auglm.families.likelihood import Numbers, Row
from auglm.families.links import Logit, Tensor
from auglm.families.ranges import above_zero
from auglm.families.scores import only_if, scaled
from auglm.families.tails import Tails, draw_between, log_between, log_difference
from auglm.families.truncation import truncated
from auglm.families.wrapper import Wrapper
from auglm.formula.arrays import Response
from auglm.numerics.jit import inline
from auglm.numerics.special import select
from auglm.priors.prior import Prior

_logistic = Logit.compiled


def probability_parameter(name: str) -> Parameter:
    return Parameter(name, Logit(), 0.0, prior=Prior("Beta", alpha=1, beta=1), has_limit=True)


def tensor_log_expit(x: Tensor) -> Tensor:
    import pytensor.tensor as pt

    return -pt.softplus(-x)


class ExtraZeros(Wrapper):
    """The last predictor is the log-odds of the parameter `extra`."""

    plain_family: ClassVar[type[Family]]
    extra: ClassVar[str]
    has_extra_zeros = True
    scheme = cut = at_zero = None

    def __init__(self, link: str | None = None) -> None:
        super().__init__(self.plain_family(link))
        self.plain.name = self.name  # for its messages

    def other_parameters(self, outcome: Outcome, size: float) -> list[Parameter]:
        return [*self.plain.other_parameters(outcome, size), probability_parameter(self.extra)]

    def notes(self, outcome: Outcome) -> list[str]:
        if outcome.y.all():
            return [f"The response has no zeros, so the data say only that {self.extra} is small."]
        return ["The response is all zeros, so the prior decides the law of its other values."] * (not outcome.y.any())

    def log_factor(self, eta: Predictors) -> np.ndarray:
        """The log of what multiplies the plain family's density above zero."""
        return log_expit(-eta[-1])

    def tensor_log_factor(self, eta: Sequence[Tensor]) -> Tensor:
        return tensor_log_expit(-eta[-1])

    def log_tails(self, y: np.ndarray, eta: Predictors, trials: np.ndarray) -> Tails:
        above = self.log_factor(eta) + self.plain.log_tails(y, eta[:-1], trials)[1]
        return log_difference(np.zeros(1), above := np.where(y < 0, 0.0, above)), above

    def pymc_log_tails(self, y: np.ndarray, eta: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        import pytensor.tensor as pt

        at = y if self.discrete else np.where(y > 0, y, 1.0)
        above = self.tensor_log_factor(eta) + self.plain.pymc_log_tails(at, eta[:-1])[1] * (at == y)
        return pt.log1mexp(above), above

    def moments_between(self, low: np.ndarray, high: np.ndarray, eta: Predictors) -> tuple[np.ndarray, np.ndarray]:
        positive, one = np.maximum(low, 0), np.ones(1)
        mean, variance = self.plain.moments_between(positive, high, eta[:-1])
        at_high = self.log_tails(high, eta, one)
        log_positive, log_range = (log_between(self.log_tails(end, eta, one), at_high) for end in (positive, low))
        return _mixed(np.exp(log_positive - log_range), mean, variance)

    def mean(self, eta: Predictors) -> np.ndarray:
        return np.exp(self.log_factor(eta)) * self.plain.mean(eta[:-1])

    def variance(self, eta: Predictors) -> np.ndarray:
        return _mixed(np.exp(self.log_factor(eta)), self.plain.mean(eta[:-1]), self.plain.variance(eta[:-1]))[1]

    def response_variance(self, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        mean, variance = trials * self.plain.mean(eta[:-1]), self.plain.response_variance(eta[:-1], trials)
        return _mixed(np.exp(self.log_factor(eta)), mean, variance)[1]


def _mixed(factor: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance, once the density away from zero is multiplied by `factor`."""
    return factor * mean, np.maximum(factor * (variance + (1 - factor) * mean**2), 0)


@cache
def _inflated(plain: Row) -> Row:
    @inline
    def row(statistics: Numbers, mean: Any, others: Numbers) -> tuple[float, Numbers]:
        is_zero, zi = statistics[0] == 0, _logistic(others[-1])
        log_p, scores = plain(statistics, mean, others[:-1])  # at zero, no count leaves out a constant
        extra = _logistic(others[-1] - log_p)  # the chance that a zero is an extra one
        own = (select(is_zero, extra.p, 0.0) - zi.p,)
        return select(is_zero, zi.log_p - extra.log_p, zi.log_q + log_p), scaled(
            select(is_zero, extra.q, 1.0), scores
        ) + own

    return row


class ZeroInflated(ExtraZeros):
    """y is 0 with probability zi, and otherwise a count from the plain family, which may be 0 too."""

    extra = "zi"

    @property
    def row(self) -> Row:  # type: ignore[override]
        return _inflated(self.plain.row)

    def pymc_log_density(self, value: Tensor, eta: Sequence[Tensor], outcome: Outcome) -> Tensor:
        import pytensor.tensor as pt

        log_p = tensor_log_expit(-eta[-1]) + self.plain.pymc_log_density(value, eta[:-1], outcome)
        return pt.switch(pt.eq(value, 0), pt.logaddexp(tensor_log_expit(eta[-1]), log_p), log_p)

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return self.plain.simulate(rng, eta[:-1], trials) * (rng.random(eta[0].shape) >= expit(eta[-1]))


@cache
def hurdled(plain: Row) -> Row:
    @inline
    def row(statistics: Numbers, mean: Any, others: Numbers) -> tuple[float, Numbers]:
        """A row at the hurdle adds 0 × the plain density, so it too has none outside a bounded link's range."""
        is_past, hu = statistics[-1] == 0, _logistic(others[-1])
        log_p, scores = plain(statistics[:-1], mean, others[:-1])
        own = (select(is_past, -hu.p, hu.q),)
        return select(is_past, hu.log_q + log_p, hu.log_p + 0 * log_p), only_if(is_past, scores) + own

    return row


class Hurdle(ExtraZeros):
    """y is 0 with probability hu, and otherwise from the plain family given y > 0.

    The plain family sees `stand_in` in place of each zero. A row's last statistic says whether it is one.
    """

    extra, stand_in = "hu", 1.0

    def __init__(self, link: str | None = None) -> None:
        super().__init__(link)
        self.plain.support = self.support

    def is_held(self, y: Any) -> Any:
        return y == 0

    def _replaced(self, outcome: Outcome) -> Outcome:
        return replace(outcome, y=np.where(self.is_held(outcome.y), self.stand_in, outcome.y))

    def _past(self, outcome: Outcome) -> np.ndarray | slice:
        """The rows that set the plain family's default priors."""
        return slice(None) if (held := self.is_held(outcome.y)).all() else ~held

    def observe(self, response: Response, index: pd.Index) -> Outcome:
        y = self.plain.numbers(response)
        self.plain.observe(replace(response, values=np.where(self.is_held(y), self.stand_in, y)), index)
        return Outcome(y, np.ones(len(y)))

    @property
    def ratio(self) -> str | None:
        """A count's mean given y > 0 moves by less than exp(coefficient)."""
        return f"untruncated {self.plain.ratio}" if self.discrete and self.plain.ratio else self.plain.ratio

    def escapes(self, outcome: Outcome) -> list[np.ndarray]:
        """Zeros do not resist a fall, and nor does a count of one, which is the least that is left."""
        return [] if self.is_bounded else [-1.0 * (self.is_held(outcome.y) | (self.discrete & (outcome.y == 1)))]

    def size(self, outcome: Outcome, offset: np.ndarray) -> float:
        return self.plain.size(self._replaced(outcome).take(rows := self._past(outcome)), offset[rows])

    def main_parameters(self, outcome: Outcome, offset: np.ndarray) -> list[Parameter]:
        return self.plain.main_parameters(self._replaced(outcome).take(rows := self._past(outcome)), offset[rows])

    def other_parameters(self, outcome: Outcome, size: float) -> list[Parameter]:
        return super().other_parameters(self._replaced(outcome).take(self._past(outcome)), size)

    @property
    def row(self) -> Row:  # type: ignore[override]
        plain = self.plain
        return hurdled(truncated(plain.row, above_zero(plain.at_zero)) if self.discrete else plain.row)

    def statistics(self, outcome: Outcome) -> np.ndarray:
        ends = np.full((len(outcome.y), 2), [0, np.inf]).T if self.discrete else ()
        return np.vstack([self.plain.statistics(self._replaced(outcome)), *ends, self.is_held(outcome.y)])

    def log_constant(self, outcome: Outcome) -> np.ndarray:
        return np.where(self.is_held(outcome.y), 0.0, self.plain.log_constant(self._replaced(outcome)))

    def log_factor(self, eta: Predictors) -> np.ndarray:
        above = self.plain.log_tails(np.zeros(1), eta[:-1], np.ones(1))[1] if self.discrete else 0.0
        return super().log_factor(eta) - above

    def tensor_log_factor(self, eta: Sequence[Tensor]) -> Tensor:
        import pytensor.tensor as pt

        if not self.discrete:
            return super().tensor_log_factor(eta)
        return super().tensor_log_factor(eta) - pt.log1mexp(self.plain.pymc_log_zero(eta[:-1]))

    def pymc_log_density(self, value: Tensor, eta: Sequence[Tensor], outcome: Outcome) -> Tensor:
        import pytensor.tensor as pt

        inner = pt.switch(held := pt.eq(value, 0), pt.ones_like(value), value)
        log_p = self.tensor_log_factor(eta) + self.plain.pymc_log_density(inner, eta[:-1], outcome)
        return pt.switch(held, tensor_log_expit(eta[-1]), log_p)

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        if self.discrete:
            y = draw_between(self.plain, rng, eta[:-1], trials, np.zeros(1), np.full(1, np.inf))
        else:
            y = np.maximum(self.plain.simulate(rng, eta[:-1], trials), np.finfo(float).tiny)
        return np.where(rng.random(y.shape) < expit(eta[-1]), 0, y)
