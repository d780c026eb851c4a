"""Proportions with 0s and 1s: a hurdle at both ends, passed with probability 1 - zoi, and coi = P(1 | either end)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from auglm.families.base import Outcome, Parameter, Predictors
from auglm.families.beta import Beta
from auglm.families.likelihood import Numbers
from auglm.families.links import Logit, Probability, Tensor
from auglm.families.tails import Tails, logs
from auglm.families.zeros import Hurdle, hurdled, probability_parameter, tensor_log_expit
from auglm.numerics.jit import inline

_logistic, _hurdle = Logit.compiled, hurdled(Beta.row)


class ZeroOneInflatedBeta(Hurdle):
    name, law = "zero_one_inflated_beta", "ZeroOneInflatedBeta(mu, phi, zoi, coi)"
    plain_family, links = Beta, Beta.links
    extra, stand_in = "zoi", 0.5
    support = "values from 0 to 1; divide percentages by 100"
    without_ranges = "its 0s and 1s already stand for all that lies at its limits"

    @staticmethod
    @inline
    def row(statistics: Numbers, mean: Probability, others: Numbers) -> tuple[float, Numbers]:
        is_one, coi = statistics[-1], _logistic(others[-1])
        is_zero = statistics[-2] - is_one
        log_p, scores = _hurdle(statistics[:-1], mean, others[:-1])
        own = (is_one * coi.q - is_zero * coi.p,)
        return log_p + is_one * coi.log_p + is_zero * coi.log_q, scores + own

    def is_held(self, y: Any) -> Any:
        return (y == 0) | (y == 1)

    def other_parameters(self, outcome: Outcome, size: float) -> list[Parameter]:
        return [*super().other_parameters(outcome, size), probability_parameter("coi")]

    def notes(self, outcome: Outcome) -> list[str]:
        if not (held := self.is_held(outcome.y)).any():
            return ["The response has no 0s or 1s, so the data say only that zoi is small, and the prior decides coi."]
        return ["The response is all 0s and 1s, so the prior decides the law between them."] * bool(held.all())

    def statistics(self, outcome: Outcome) -> np.ndarray:
        return np.vstack([super().statistics(outcome), outcome.y == 1])

    def pymc_log_density(self, value: Tensor, eta: Sequence[Tensor], outcome: Outcome) -> Tensor:
        import pytensor.tensor as pt

        held = pt.eq(value, 0) | pt.eq(value, 1)
        between = self.plain.pymc_log_density(pt.switch(held, self.stand_in, value), eta[:2], outcome)
        at_end = tensor_log_expit(eta[2]) + tensor_log_expit((2 * value - 1) * eta[3])
        return pt.switch(held, at_end, tensor_log_expit(-eta[2]) + between)

    def _shares(self, eta: Predictors) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of zeros, of values between, and of ones."""
        return expit(eta[2]) * expit(-eta[3]), expit(-eta[2]), expit(eta[2]) * expit(eta[3])

    def log_tails(self, y: np.ndarray, eta: Predictors, trials: np.ndarray) -> Tails:
        (zeros, between, ones), (lower, upper) = self._shares(eta), np.exp(self.plain.log_tails(y, eta[:2], trials))
        return logs(
            zeros * (y >= 0) + between * lower + ones * (y >= 1), zeros * (y < 0) + between * upper + ones * (y < 1)
        )

    def mean(self, eta: Predictors) -> np.ndarray:
        _, between, ones = self._shares(eta)
        return between * self.plain.mean(eta) + ones

    def variance(self, eta: Predictors) -> np.ndarray:
        _, between, ones = self._shares(eta)
        return between * (self.plain.variance(eta) + self.plain.mean(eta) ** 2) + ones - self.mean(eta) ** 2

    def response_variance(self, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return self.variance(eta)

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        (zeros, _, ones), u = self._shares(eta), rng.random(eta[0].shape)
        between = np.clip(self.plain.simulate(rng, eta, trials), np.finfo(float).tiny, np.nextafter(1, 0))
        return np.select([u < zeros, u < zeros + ones], [0.0, 1.0], between)
