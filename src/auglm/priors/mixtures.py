"""Priors on coefficients that are normal given a local scale λ for each and, for some, a global scale τ for all."""

from typing import Any, NamedTuple

import numpy as np

from auglm.priors.density import LOG_GAMMA, LOGIT_BETA, Density

HALF_CAUCHY = Density(LOGIT_BETA, 0.0, 0.5, 0.5, 0.5)


class ScaleMixture(NamedTuple):
    """Each value is N(mean, v), where 1/v = 1/(scale τ λ)² + 1/slab². Any number may be an array, one for each."""

    mean: Any
    scale: Any
    local: Density | None
    """The law of each log λ. Without one, λ = 1."""
    shared: Density | None = None
    """The law of log τ. Without one, τ = 1."""
    slab: Any = np.inf

    def sd(self, tau: Any, lam: Any) -> Any:
        """√v, for numbers or PyTensor variables."""
        sd = self.scale * tau * lam
        return sd if np.isinf(self.slab).all() else sd / np.sqrt(1 + (sd / self.slab) ** 2)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...], tau: Any = 1.0) -> np.ndarray:
        lam = np.exp(self.local.draw(rng, size).clip(-300, 300)) if self.local else 1.0
        return self.mean + self.sd(tau, lam) * rng.standard_normal(size)


def normal(mu: Any, sigma: Any) -> ScaleMixture:
    return ScaleMixture(mu, sigma, None)


def horseshoe(scale: Any = None, slab: Any = None) -> ScaleMixture:
    """Its numbers may depend on the columns, so `terms/global_scales.py` fills them in."""
    return ScaleMixture(0.0, 1.0, HALF_CAUCHY)


def student_t(nu: Any, mu: Any, sigma: Any) -> ScaleMixture:
    """1/λ² is Gamma(shape nu/2, rate nu/2)."""
    return ScaleMixture(mu, sigma, Density(LOG_GAMMA, np.log(nu / 2) / 2, -0.5, nu / 2))


def laplace(mu: Any, b: Any) -> ScaleMixture:
    """λ² is exponential with mean 2 (Andrews and Mallows, 1974)."""
    return ScaleMixture(mu, b, Density(LOG_GAMMA, np.log(2) / 2, 0.5, 1.0))
