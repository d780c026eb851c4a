"""`y | trunc(lb, ub)`: only values in [lb, ub] could be seen, so each row's density is divided by their probability."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from auglm.families.base import Family, Outcome, Predictors
from auglm.families.likelihood import Numbers, Row
from auglm.families.links import Tensor
from auglm.families.ranges import Range, above_count, above_zero, continuous_range, pymc_log_range
from auglm.families.scores import minus
from auglm.families.tails import Tails, draw_between, log_between
from auglm.families.wrapper import Wrapper, require_known
from auglm.formula.additions import half_open
from auglm.numerics.jit import inline


@cache
def truncated(plain: Row, log_range: Range) -> Row:
    @inline
    def row(statistics: Numbers, mean: Any, others: Numbers) -> tuple[float, Numbers]:
        log_p, scores = plain(statistics[:-2], mean, others)
        log_seen, of_seen = log_range(statistics[-2], statistics[-1], statistics, mean, others)
        return log_p - log_seen, minus(scores, of_seen)

    return row


class Truncated(Wrapper):
    """The ends of the range are a row's last two statistics, and lb and ub are the last two of its predictors."""

    scheme = None
    without_scheme = "Truncation"

    def __init__(self, plain: Family, outcome: Outcome) -> None:
        super().__init__(plain)
        low, high = self._ends(outcome.additions.known_parameters)
        self.has_ends = bool((low > -np.inf).any()), bool((high < self.highest).any())
        self.only_zeros = bool(low.max() <= 0)
        self.is_compiled = bool(plain.cut or (plain.at_zero and not self.has_ends[1])) and not plain.only_for_nuts

    def _ends(self, eta: Predictors) -> tuple[np.ndarray, np.ndarray]:
        """A bound at the response's least value is none, so a hurdle keeps its zeros."""
        lb, ub = (require_known(bound, "trunc") for bound in eta[-2:])
        return half_open(np.where(lb > self.lowest, lb, -np.inf), ub, self.discrete)

    @property
    def law(self) -> str:  # type: ignore[override]
        return f"{self.plain.law}, truncated"

    @property
    def ratio(self) -> str | None:
        """The truncated mean moves by less than exp(coefficient)."""
        ratio = self.plain.ratio
        return f"untruncated {ratio}" if ratio in ("rate", "mean") else ratio

    @property
    def only_for_nuts(self) -> str | None:
        return self.plain.only_for_nuts or (None if self.is_compiled else f"this truncation of the {self.name} family")

    @property
    def row(self) -> Row:  # type: ignore[override]
        plain = self.plain
        if not self.is_compiled:
            return plain.row
        if plain.cut:
            return truncated(plain.row, continuous_range(plain.cut, *self.has_ends))
        return truncated(plain.row, above_zero(plain.at_zero) if self.only_zeros else above_count(plain.row))

    def statistics(self, outcome: Outcome) -> np.ndarray:
        ends = map(self.cut_at, self._ends(outcome.additions.known_parameters)) if self.is_compiled else ()
        return np.vstack([self.plain.statistics(outcome), *ends])

    def escapes(self, outcome: Outcome) -> list[np.ndarray]:
        """The least count that could be seen is like a zero."""
        low, high = self._ends(outcome.additions.known_parameters)
        at_ends = 1.0 * (outcome.y == high) - (outcome.y == np.maximum(low + 1, 0))
        return [np.where(signs, signs, at_ends * self.discrete) for signs in self.plain.escapes(outcome)]

    def _log_between(self, low: np.ndarray, high: np.ndarray, eta: Predictors) -> np.ndarray:
        return log_between(*(self.plain.log_tails(end, eta[:-2], np.ones(1)) for end in (low, high)))

    def log_likelihood(self, outcome: Outcome, eta: Predictors) -> np.ndarray:
        return self.plain.log_likelihood(outcome, eta[:-2]) - self._log_between(*self._ends(eta), eta)

    def log_tails(self, y: np.ndarray, eta: Predictors, trials: np.ndarray) -> Tails:
        low, high = self._ends(eta)
        at_low, at, at_high = (self.plain.log_tails(x, eta[:-2], trials) for x in (low, np.clip(y, low, high), high))
        log_seen = log_between(at_low, at_high)
        return log_between(at_low, at) - log_seen, log_between(at, at_high) - log_seen

    def survival(self, time: np.ndarray, eta: Predictors) -> np.ndarray:
        return self.plain.survival(time, eta[:-2])

    def mean(self, eta: Predictors) -> np.ndarray:
        """Where the whole range underflows, its mass lies against the nearer end."""
        mean = self.plain.moments_between(*self._ends(eta), eta[:-2])[0]
        return np.clip(np.where(np.isnan(mean), self.plain.mean(eta[:-2]), mean), eta[-2], eta[-1])

    def variance(self, eta: Predictors) -> np.ndarray:
        return np.fmax(self.plain.moments_between(*self._ends(eta), eta[:-2])[1], 0)

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return draw_between(self.plain, rng, eta[:-2], trials, *self._ends(eta))

    def pymc_log_density(self, value: Tensor, eta: Sequence[Tensor], outcome: Outcome) -> Tensor:
        log_seen = pymc_log_range(self.plain, *self._ends(outcome.additions.known_parameters), eta[:-2])
        return self.plain.pymc_log_density(value, eta[:-2], outcome) - log_seen
