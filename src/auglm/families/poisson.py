"""y ~ Poisson(mu)."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from scipy.special import gammainc, gammaincc, gammaln

from auglm.families.base import Family, Outcome, Predictors
from auglm.families.likelihood import Numbers
from auglm.families.links import Identity, Link, Log, Mean, PymcLaw, Tensor
from auglm.families.tails import Tails, count_logs
from auglm.numerics.jit import inline

_LARGEST_RATE = 1e18  # NumPy draws counts as 64-bit integers


def draw_counts(rng: np.random.Generator, rate: np.ndarray) -> np.ndarray:
    return rng.poisson(np.minimum(rate, _LARGEST_RATE))


class Poisson(Family):
    name = "poisson"
    links: ClassVar[tuple[Link, ...]] = (Log(), Identity())
    law = "Poisson(mu)"
    discrete, lowest = True, 0.0
    support = "whole numbers from 0 up; for a rate, model the count and add offset(log(exposure))"

    @staticmethod
    @inline
    def row(statistics: Numbers, mean: Mean, others: Numbers) -> tuple[float, Numbers]:
        y, log_y = statistics
        # Measured from the best possible fit, so that sums over large counts keep their digits.
        return y * (mean.log_mu - log_y) + (y - mean.mu), ((y - mean.mu) * mean.d_log_mu,)

    @staticmethod
    @inline
    def at_zero(mean: Mean, others: Numbers) -> tuple[float, Numbers]:
        return -mean.mu, (-mean.d_mu,)

    def supports(self, y: np.ndarray) -> np.ndarray:
        return (y >= 0) & (y == np.floor(y))

    def escapes(self, outcome: Outcome) -> list[np.ndarray]:
        return [] if self.link.bounded else [-1.0 * (outcome.y == 0)]

    def typical_mean(self, outcome: Outcome) -> float:
        return max(outcome.y.sum(), 0.5) / len(outcome.y)  # its link is finite even with no events

    def statistics(self, outcome: Outcome) -> np.ndarray:
        return np.stack([outcome.y, np.log(np.maximum(outcome.y, 1))])

    def edge_curvature(self, statistics: np.ndarray, eta: np.ndarray) -> np.ndarray | None:
        return 1 / eta if self.link.bounded else None

    def log_constant(self, outcome: Outcome) -> np.ndarray:
        y, log_y = self.statistics(outcome)
        return y * log_y - y - gammaln(y + 1)

    def pymc_law(self, eta: Sequence[Tensor], trials: np.ndarray) -> PymcLaw:
        return "Poisson", {"mu": self.link.tensor_inverse(eta[0])}

    def pymc_log_zero(self, eta: Sequence[Tensor]) -> Tensor:
        return -self.link.tensor_inverse(eta[0])

    def pymc_log_tails(self, y: np.ndarray, eta: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        import pytensor.tensor as pt

        mu = self.link.tensor_inverse(eta[0])
        return pt.log(pt.gammaincc(y + 1, mu)), pt.log(pt.gammainc(y + 1, mu))

    def log_partial_moments(self, k: int, y: np.ndarray, eta: Predictors) -> Tails:
        mu, y = self.mean(eta), np.floor(y) - k
        return count_logs(y, gammaincc(y + 1, mu), gammainc(y + 1, mu), k * np.log(mu) if k else 0.0)

    def variance(self, eta: Predictors) -> np.ndarray:
        return self.mean(eta)

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return draw_counts(rng, self.mean(eta))
