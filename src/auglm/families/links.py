"""Link functions, each in the three forms that the package needs: NumPy, compiled, and PyTensor.

No form clips: both tails are computed directly, and a predictor outside a bounded link's range has no density.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from auglm.numerics.jit import inline
from auglm.numerics.special import LOG_2PI, exp, expm1, log, log1p_of_fraction, mills_ratio, select

type Tensor = Any  # a PyTensor variable; PyTensor itself is imported only when a PyMC model is built
type PymcLaw = tuple[str | type, dict[str, Any]]
"""A PyMC distribution or its name, and its parameters."""


class Mean(NamedTuple):
    """mu and log mu, with their derivatives in eta. The compiler drops whichever a family leaves unused."""

    mu: float
    log_mu: float
    d_mu: float
    d_log_mu: float


class Probability(NamedTuple):
    """p and q = 1 - p, their logs, and the logs' derivatives in eta."""

    p: float
    q: float
    log_p: float
    log_q: float
    d_log_p: float
    d_log_q: float


class Link:
    """eta = forward(mean). `compiled(eta)` gives a `Mean` or a `Probability`."""

    name: str
    compiled: Callable[[float], Any]
    template: str
    """How the link is written around the mean's symbol."""
    ratio: str | None = None
    """What exp(coefficient) multiplies, if that has a plain meaning."""
    ratio_sign = 1
    """-1 if it is exp(-coefficient) that does so."""
    support = "real"
    """The values that `inverse` gives: "real", "positive" or "unit"."""
    bounded = False
    """Whether some eta give a mean that a positive or unit-interval family cannot have."""

    def forward(self, mean: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def tensor_forward(self, mean: Tensor) -> Tensor:
        return self.forward(mean)

    def tensor_inverse(self, eta: Tensor) -> Tensor:
        """NumPy's own functions take tensors too, so only a link that needs SciPy has to give this."""
        return self.inverse(eta)

    def complement(self, eta: np.ndarray) -> np.ndarray:
        """1 - p, with its own digits. This serves a link that is symmetric."""
        return self.inverse(-eta)

    def tensor_complement(self, eta: Tensor) -> Tensor:
        return self.tensor_inverse(-eta)

    def tensor_log_odds(self, eta: Tensor) -> Tensor:
        """log(p/q), the form in which PyMC's binary likelihoods stay finite in both tails."""
        raise NotImplementedError

    def pymc_binomial(self, eta: Tensor, trials: np.ndarray | None) -> PymcLaw:
        """The law of successes under this link; with no trials, of a single one."""
        odds = {"logit_p": self.tensor_log_odds(eta)}
        return ("Bernoulli", odds) if trials is None else ("Binomial", {"n": trials, **odds})

    def net_of(self, mean: Any, offset: np.ndarray) -> float:
        """The constant that, added to the offset, gives about this mean."""
        return float(self.forward(mean) - offset.mean())

    def size(self, y: np.ndarray, offset: np.ndarray) -> float:
        """The size of the linear predictor, which scales the default priors."""
        return 1.0


def spread(y: np.ndarray) -> float:
    """sd(y), or for a response that never varies, its size."""
    return float(np.std(y, ddof=1)) if np.ptp(y) > 0 else abs(float(y[0])) or 1.0


class Identity(Link):
    name, template, bounded = "identity", "{}", True

    @staticmethod
    @inline
    def compiled(eta: float) -> Mean:
        return Mean(eta, log(eta), 1.0, 1 / eta)

    def forward(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return self.forward(eta)

    def size(self, y: np.ndarray, offset: np.ndarray) -> float:
        return max(spread(y), float(np.std(y - offset)))


class IdentityProbability(Identity):
    @staticmethod
    @inline
    def compiled(eta: float) -> Probability:  # type: ignore[override]
        return Probability(eta, 1 - eta, log(eta), log(1 - eta), 1 / eta, 1 / (eta - 1))

    def complement(self, eta: np.ndarray) -> np.ndarray:
        return 1 - eta

    def tensor_log_odds(self, eta: Tensor) -> Tensor:
        return np.log(eta) - np.log1p(-eta)


class Log(Link):
    name, template, ratio, support = "log", "log({})", "rate", "positive"

    @staticmethod
    @inline
    def compiled(eta: float) -> Mean:
        mu = exp(eta)
        return Mean(mu, select(eta < 709, eta, np.nan), mu, 1.0)  # no density where mu overflows

    def forward(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean)

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta)

    def net_of(self, mean: Any, offset: np.ndarray) -> float:
        if not mean > 0:
            raise ValueError(f"A log link needs a response whose mean is above zero, but the mean is {mean:.3g}.")
        top = offset.max()
        return float(np.log(mean / np.exp(offset - top).mean()) - top)


class Inverse(Link):
    name, template, bounded = "inverse", "1/{}", True

    @staticmethod
    @inline
    def compiled(eta: float) -> Mean:
        mu = 1 / eta
        return Mean(mu, -log(eta), -mu * mu, -mu)

    def forward(self, mean: np.ndarray) -> np.ndarray:
        return 1 / mean

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return self.forward(eta)

    def size(self, y: np.ndarray, offset: np.ndarray) -> float:
        # Where the mean spans decades, the predictor's spread is far above its value at the mean response.
        return max(1 / float(np.mean(y)), float(np.std(1 / np.maximum(y, np.quantile(y, 0.05)))))


class Logit(Link):
    name, template, ratio, support = "logit", "logit({})", "odds", "unit"

    @staticmethod
    @inline
    def compiled(eta: float) -> Probability:
        odds_against = exp(-abs(eta))
        large, log_large = 1 / (1 + odds_against), -log1p_of_fraction(odds_against)
        small = odds_against * large
        p, q = select(eta > 0, large, small), select(eta > 0, small, large)
        return Probability(p, q, log_large + select(eta > 0, 0.0, eta), log_large - select(eta > 0, eta, 0.0), q, -p)

    def forward(self, mean: np.ndarray) -> np.ndarray:
        return special.logit(mean)

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return special.expit(eta)

    def tensor_forward(self, mean: Tensor) -> Tensor:
        return np.log(mean / (1 - mean))

    def tensor_inverse(self, eta: Tensor) -> Tensor:
        import pytensor.tensor as pt

        return pt.sigmoid(eta)

    def pymc_binomial(self, eta: Tensor, trials: np.ndarray | None) -> PymcLaw:
        from auglm.families.pymc_binomial import LogitBinomial

        return LogitBinomial, {"n": 1 if trials is None else trials, "eta": eta}


class Probit(Link):
    name, template = "probit", "probit({})"

    @staticmethod
    @inline
    def compiled(eta: float) -> Probability:
        log_density = -0.5 * (eta * eta + LOG_2PI)
        density, mills = exp(log_density), mills_ratio(abs(eta))
        small, log_small, d_small = density * mills, log_density + log(mills), 1 / mills
        large, log_large, d_large = 1 - small, log1p_of_fraction(-small), density / (1 - small)
        up = eta > 0
        return Probability(
            select(up, large, small),
            select(up, small, large),
            select(up, log_large, log_small),
            select(up, log_small, log_large),
            select(up, d_large, d_small),
            -select(up, d_small, d_large),
        )

    def forward(self, mean: np.ndarray) -> np.ndarray:
        return special.ndtri(mean)

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return special.ndtr(eta)

    def tensor_inverse(self, eta: Tensor) -> Tensor:
        import pytensor.tensor as pt

        return 0.5 * pt.erfc(-eta / math.sqrt(2))

    def pymc_binomial(self, eta: Tensor, trials: np.ndarray | None) -> PymcLaw:
        from auglm.families.pymc_binomial import ProbitBinomial

        return ProbitBinomial, {"n": 1 if trials is None else trials, "eta": eta}


class Cloglog(Link):
    name, template, ratio = "cloglog", "cloglog({})", "hazard"

    @staticmethod
    @inline
    def compiled(eta: float) -> Probability:
        hazard = exp(eta)
        p, q = -expm1(-hazard), exp(-hazard)
        log_p = select(eta < -700, eta, log(p))
        return Probability(p, q, log_p, -hazard, select(hazard > 700, 0.0, hazard * q / p), -hazard)

    def forward(self, mean: np.ndarray) -> np.ndarray:
        return np.log(-np.log1p(-mean))

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return -np.expm1(-np.exp(eta))

    def complement(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(-np.exp(eta))

    tensor_complement = complement

    def tensor_log_odds(self, eta: Tensor) -> Tensor:
        import pytensor.tensor as pt

        return pt.exp(eta) + pt.log1mexp(-pt.exp(eta))
