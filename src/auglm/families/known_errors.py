"""`y | se(s)`: a known sd for each row, in place of sigma or on top of it."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from auglm.families.augmentations import Array, Scheme
from auglm.families.base import Family, Outcome, Parameter, Predictors
from auglm.families.likelihood import Cut, Numbers, Row
from auglm.families.links import Identity, Tensor
from auglm.families.normal_schemes import LogScale, true_values
from auglm.families.tails import Tails
from auglm.families.wording import TRUE_VALUES
from auglm.families.wrapper import Wrapper, require_known
from auglm.formula.arrays import Rows
from auglm.numerics.jit import inline
from auglm.numerics.special import exp, log1p_of_fraction


@inline
def _in_place_of_sigma(log_se: float, others: Numbers) -> tuple[Numbers, float]:
    return (log_se,) + others, 0.0  # noqa: RUF005


@inline
def _with_sigma(log_se: float, others: Numbers) -> tuple[Numbers, float]:
    """The predictors with log √(sigma² + se²) first, and the derivative of that in log sigma."""
    log_scale = max(others[0], log_se) + 0.5 * log1p_of_fraction(exp(-2 * abs(others[0] - log_se)))
    return (log_scale,) + others[1:], exp(2 * (others[0] - log_scale))  # noqa: RUF005


@inline
def _drop_scale(scores: Numbers, slope: float) -> Numbers:
    return scores[:1] + scores[2:]


@inline
def _chain_scale(scores: Numbers, slope: float) -> Numbers:
    return (scores[0], slope * scores[1]) + scores[2:]  # noqa: RUF005


@inline
def _log_se(y: Array, eta: Array, i: int) -> float:
    return y[1, i]


@inline
def _log_total(y: Array, eta: Array, i: int) -> float:
    return _with_sigma(y[1, i], (eta[1, i],))[0][0]


@cache
def _compiled(plain_row: Row, plain_cut: Cut, keeps_sigma: bool) -> tuple[Row, Cut]:
    widen, narrow = (_with_sigma, _chain_scale) if keeps_sigma else (_in_place_of_sigma, _drop_scale)

    @inline
    def row(statistics: Numbers, mean: Any, others: Numbers) -> tuple[float, Numbers]:
        wide, slope = widen(statistics[1], others)
        log_p, scores = plain_row(statistics[:1], mean, wide)
        return log_p, narrow(scores, slope)

    @inline
    def cut(value: float, statistics: Numbers, mean: Any, others: Numbers) -> tuple[Any, Numbers]:
        wide, slope = widen(statistics[1], others)
        at, dz = plain_cut(value, statistics, mean, wide)
        return at, narrow(dz, slope)

    return row, cut


class KnownErrors(Wrapper):
    """log se is a row's second statistic, and se is the last of its predictors."""

    def __init__(self, plain: Family, keeps_sigma: bool) -> None:
        super().__init__(plain)
        self.keeps_sigma = keeps_sigma

    @property
    def law(self) -> str:  # type: ignore[override]
        return self.plain.law.replace("sigma", "√(sigma² + se²)" if self.keeps_sigma else "se")

    @property
    def row(self) -> Row:  # type: ignore[override]
        return _compiled(self.plain.row, self.plain.cut, self.keeps_sigma)[0]

    @property
    def cut(self) -> Cut | None:
        return self.plain.cut and _compiled(self.plain.row, self.plain.cut, self.keeps_sigma)[1]

    @property
    def log_scale(self) -> LogScale:  # type: ignore[override]
        return _log_total if self.keeps_sigma else _log_se

    @property
    def scheme(self) -> Scheme | None:
        """A normal with no sigma stays conjugate, with each row's precision known."""
        scheme = self.plain.scheme
        if scheme and isinstance(scheme.draw, partial):
            return scheme._replace(draw=partial(scheme.draw.func, self.log_scale))
        return Scheme("known errors", true_values, "v", wording=TRUE_VALUES) if scheme and self.keeps_sigma else scheme

    def least_size(self, rows: Rows) -> float:
        """A few estimates can agree by chance far better than their errors allow."""
        return float(np.sqrt(2 * np.mean(rows.known[0] ** 2))) if isinstance(self.link, Identity) else 0.0

    def other_parameters(self, outcome: Outcome, size: float) -> list[Parameter]:
        sigma, *others = self.plain.other_parameters(outcome, size)
        return [sigma._replace(has_limit=True)] * self.keeps_sigma + others

    def given_outliers(self, sd: float) -> tuple[float, ...] | None:
        others = self.plain.given_outliers(sd)
        return others and others[not self.keeps_sigma :]

    def statistics(self, outcome: Outcome) -> np.ndarray:
        assert outcome.additions.se is not None
        return np.vstack([self.plain.statistics(outcome), np.log(outcome.additions.se)])

    def _widened(self, eta: Sequence[Any]) -> list[Any]:
        """The plain family's predictors, as arrays or tensors."""
        mean, *others, se = eta
        log_se = np.log(require_known(se, "se"))
        return (
            [mean, np.log(np.exp(2 * others[0]) + se**2) / 2, *others[1:]]
            if self.keeps_sigma
            else [mean, log_se, *others]
        )

    def log_likelihood(self, outcome: Outcome, eta: Predictors) -> np.ndarray:
        return self.plain.log_likelihood(outcome, self._widened(eta))

    def log_tails(self, y: np.ndarray, eta: Predictors, trials: np.ndarray) -> Tails:
        return self.plain.log_tails(y, self._widened(eta), trials)

    def moments_between(self, low: np.ndarray, high: np.ndarray, eta: Predictors) -> tuple[np.ndarray, np.ndarray]:
        return self.plain.moments_between(low, high, self._widened(eta))

    def variance(self, eta: Predictors) -> np.ndarray:
        return self.plain.variance(self._widened(eta))

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return self.plain.simulate(rng, self._widened(eta), trials)

    def pymc_log_density(self, value: Tensor, eta: Sequence[Tensor], outcome: Outcome) -> Tensor:
        return self.plain.pymc_log_density(value, self._widened(eta), outcome)

    def pymc_log_tails(self, y: np.ndarray, eta: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        return self.plain.pymc_log_tails(y, self._widened(eta))
