"""successes ~ Binomial(trials, q), where each row has its own q ~ Beta(p phi, (1 - p) phi)."""

from collections.abc import Sequence

import numpy as np
from scipy.special import betaln

from auglm.families.base import Outcome, Parameter, Predictors, shape_parameter
from auglm.families.binomial import Binomial
from auglm.families.likelihood import Numbers
from auglm.families.links import Cloglog, Logit, Probability, Probit, PymcLaw, Tensor
from auglm.families.tails import Tails, logs
from auglm.numerics.jit import inline
from auglm.numerics.special import exp, log, log1p, select, stirling_error


@inline
def _log_rising(x: float, log_x: float, k: float) -> tuple[float, float]:
    """log x(x + 1)...(x + k - 1), and its derivative in log x. The first factor is set apart, as x may underflow."""
    start, rest = x + 1, max(k - 1, 0.0)
    (error_end, d_error_end), (error, d_error) = stirling_error(start + rest), stirling_error(start)
    growth = log1p(rest / start)
    value = log_x + (start - 0.5) * growth + rest * (log(start + rest) - 1) + (error_end - error)
    slope = 1 + x * (growth + 0.5 * rest / (start * (start + rest)) + (d_error_end - d_error))
    return select(k > 0, value, 0.0), select(k > 0, slope, 0.0)


class BetaBinomial(Binomial):
    name = "beta_binomial"
    links = (Logit(), Probit(), Cloglog())
    schemes = {}
    law = "BetaBinomial(trials, p·phi, (1 − p)·phi)"

    @staticmethod
    @inline
    def row(statistics: Numbers, mean: Probability, others: Numbers) -> tuple[float, Numbers]:
        (successes, trials), (log_phi,) = statistics, others
        phi = exp(log_phi)
        of_a, d_log_a = _log_rising(mean.p * phi, mean.log_p + log_phi, successes)
        of_b, d_log_b = _log_rising(mean.q * phi, mean.log_q + log_phi, trials - successes)
        of_phi, d_log_phi = _log_rising(phi, log_phi, trials)
        return of_a + of_b - of_phi, (d_log_a * mean.d_log_p + d_log_b * mean.d_log_q, d_log_a + d_log_b - d_log_phi)

    def other_parameters(self, outcome: Outcome, size: float) -> list[Parameter]:
        return [shape_parameter("phi", has_limit=True)]

    def notes(self, outcome: Outcome) -> list[str]:
        note = "No row has more than one trial, so the data say nothing of phi. The prior decides it."
        return [note] * bool(outcome.trials.max() <= 1)

    def pymc_law(self, eta: Sequence[Tensor], trials: np.ndarray) -> PymcLaw:
        p, q, phi = self.link.tensor_inverse(eta[0]), self.link.tensor_complement(eta[0]), np.exp(eta[1])
        return "BetaBinomial", {"n": trials.astype(np.int64), "alpha": p * phi, "beta": q * phi}

    def _shapes(self, eta: Predictors) -> list[np.ndarray]:
        return [
            np.maximum(x * np.exp(eta[1]), 1e-300) for x in (self.link.inverse(eta[0]), self.link.complement(eta[0]))
        ]

    @np.errstate(all="ignore")
    def log_tails(self, y: np.ndarray, eta: Predictors, trials: np.ndarray) -> Tails:
        """By summing the probabilities, each from the one before."""
        a, b = self._shapes(eta)
        log_p, lower, upper = betaln(a, b + trials) - betaln(a, b), np.zeros(1), np.zeros(1)
        for k in range(int(np.max(trials, initial=0)) + 1):
            p = np.where(k <= trials, np.exp(log_p), 0.0)
            lower, upper = lower + p * (k <= y), upper + p * (k > y)
            log_p = log_p + np.log((trials - k) / (k + 1) * (k + a) / (trials - k - 1 + b))
        return logs(lower / (lower + upper), upper / (lower + upper))

    def response_variance(self, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return super().response_variance(eta, trials) * (1 + (trials - 1) / (1 + np.exp(eta[1])))

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return rng.binomial(trials.astype(np.int64), rng.beta(*self._shapes(eta)))
