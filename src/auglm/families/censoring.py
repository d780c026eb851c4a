"""`y | cens(c)`: a censored row says only that the response lies in a range, and counts with its probability."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from auglm.families.augmentations import Scheme
from auglm.families.base import Family, Outcome, Predictors
from auglm.families.likelihood import Numbers, Row
from auglm.families.links import Tensor, spread
from auglm.families.normal_schemes import censored_normal
from auglm.families.ranges import Range, continuous_range, pymc_log_range
from auglm.families.scores import minus, only_if, scaled
from auglm.families.tails import log_between
from auglm.families.wording import CENSORED
from auglm.families.wrapper import Wrapper
from auglm.formula.additions import LEFT, RIGHT
from auglm.numerics.jit import inline
from auglm.numerics.special import select

_GOLDEN = (5**0.5 - 1) / 2


@cache
def _censored(plain: Row, log_range: Range) -> Row:
    @inline
    def row(statistics: Numbers, mean: Any, others: Numbers) -> tuple[float, Numbers]:
        """The range of a row that is not censored is the whole line, whose term is zero."""
        is_exact, low, high = statistics[-3] == 0, statistics[-2], statistics[-1]
        log_p, scores = plain(statistics[:-3], mean, others)
        log_tail, of_tail = log_range(low, high, statistics, mean, others)
        return select(is_exact, log_p, log_tail), minus(of_tail, scaled(-1.0, only_if(is_exact, scores)))

    return row


class Censored(Wrapper):
    """A row's last three statistics are whether it is censored, and the ends of its range."""

    def __init__(self, plain: Family, outcome: Outcome) -> None:
        super().__init__(plain)
        self.first, (low, high) = len(plain.statistics(outcome.take(slice(1)))), self._ends(outcome)
        self.has_ends = bool(np.isfinite(low).any()), bool(np.isfinite(high).any())
        self.is_compiled = bool(plain.cut) and any(self.has_ends)
        self.is_survival = outcome.additions.is_survival

    def _ends(self, outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
        low, high = outcome.interval(self.discrete)
        has_low = outcome.is_censored & (low + self.discrete > self.lowest)
        return np.where(has_low, low, -np.inf), np.where(outcome.is_censored, high, np.inf)

    @property
    def only_for_nuts(self) -> str | None:
        return f"censoring in the {self.name} family" if any(self.has_ends) and not self.is_compiled else None

    @property
    def row(self) -> Row:  # type: ignore[override]
        if not self.is_compiled:
            return self.plain.row
        return _censored(self.plain.row, continuous_range(self.plain.cut, *self.has_ends))

    def statistics(self, outcome: Outcome) -> np.ndarray:
        if not self.is_compiled:
            return self.plain.statistics(outcome)
        return np.vstack([self.plain.statistics(outcome), outcome.is_censored, *map(self.cut_at, self._ends(outcome))])

    @property
    def scheme(self) -> Scheme | None:
        if not self.is_compiled or not self.plain.scheme:
            return None if self.only_for_nuts else self.plain.scheme
        return Scheme(
            "censored normal", partial(censored_normal, self.plain.log_scale, self.first), "v", wording=CENSORED
        )

    @property
    def without_scheme(self) -> str:
        return f"Censoring in the {self.name} family" if self.plain.scheme else self.plain.without_scheme

    @property
    def ratio(self) -> str | None:
        return "time" if self.is_survival and self.plain.ratio == "mean" else self.plain.ratio

    def escapes(self, outcome: Outcome) -> list[np.ndarray]:
        codes = outcome.additions.censoring
        own = self.plain.escapes(outcome) or [np.zeros(len(outcome.y))]
        return [np.select([codes == RIGHT, codes == LEFT], [1.0, -1.0], signs) for signs in own]

    def notes(self, outcome: Outcome) -> list[str]:
        is_open = np.isin(outcome.additions.censoring, (LEFT, RIGHT))  # type: ignore[arg-type]
        one_way = is_open.all() and np.ptp(outcome.additions.censoring) == 0  # type: ignore[arg-type]
        note = "Every row is censored on the same side, so the prior decides how far beyond them the response lies."
        return self.plain.notes(outcome) + [note] * bool(one_way)

    def completed(self, outcome: Outcome) -> Outcome:
        """Where most rows are censored, their limits say little of the response's level and spread. So each gets a
        quantile of its range, under the normal or lognormal law that fits all the rows best."""
        on_logs, censored = self.lowest == 0, outcome.is_censored
        if self.discrete or self.highest < np.inf or not censored.any() or (on_logs and not outcome.y.all()):
            return outcome
        with np.errstate(divide="ignore"):
            y, low, high = (np.log(np.maximum(x, 0)) if on_logs else x for x in (outcome.y, *outcome.interval(False)))
        centre, unit, filled = np.mean(y), spread(y), outcome.y.copy()
        found = _fill_in(*((x - centre) / unit for x in (y[~censored], low[censored], high[censored]))) * unit + centre
        filled[censored] = np.exp(found) if on_logs else found
        return replace(outcome, y=filled)

    def log_likelihood(self, outcome: Outcome, eta: Predictors) -> np.ndarray:
        log_p, rows = self.plain.log_likelihood(outcome, eta), np.flatnonzero(outcome.is_censored)
        own = [x if np.shape(x)[-1] == 1 else x[..., rows] for x in eta]
        ends = (self.plain.log_tails(end[rows], own, outcome.trials[rows]) for end in self._ends(outcome))
        log_p[..., rows] = log_between(*ends)
        return log_p

    def pymc_log_density(self, value: Tensor, eta: Sequence[Tensor], outcome: Outcome) -> Tensor:
        import pytensor.tensor as pt

        of_range = pymc_log_range(self.plain, *self._ends(outcome), eta)
        return pt.switch(outcome.is_censored, of_range, self.plain.pymc_log_density(value, eta, outcome))


def _fill_in(exact: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Values for the ranges (low, high], from standardised data. A weak penalty keeps the fit finite."""
    from scipy.optimize import minimize
    from scipy.special import log_ndtr, ndtri_exp

    def tails(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return log_ndtr(z), log_ndtr(-z)

    order = np.lexsort((high, low))  # so that the rows' own order plays no part
    sample = order[:: -(-len(order) // 2000)]

    def loss(x: np.ndarray) -> float:
        mean, sd = x[0] * np.exp(x[1]), np.exp(x[1])
        of_ranges = log_between(tails((low[sample] - mean) / sd), tails((high[sample] - mean) / sd)).mean() * len(low)
        of_exact = -len(exact) * x[1] - (squares - 2 * mean * total + len(exact) * mean**2) / (2 * sd**2)
        return (x @ x / 8 - of_ranges - of_exact) / (len(exact) + len(low))

    total, squares = exact.sum(), exact @ exact
    z, log_sd = minimize(loss, np.zeros(2), method="Nelder-Mead", options={"initial_simplex": np.eye(3, 2)}).x
    a, b, u = low / np.exp(log_sd) - z, high / np.exp(log_sd) - z, np.empty(len(low))
    u[order] = (0.5 + _GOLDEN * np.arange(len(low))) % 1
    side = np.where(a > -b, -1.0, 1.0)  # each range is mirrored into the lower tail
    quantiles = side * ndtri_exp(np.logaddexp(np.log(u) + log_ndtr(side * a), np.log1p(-u) + log_ndtr(side * b)))
    return (quantiles + z) * np.exp(log_sd)
