"""P(y > time): as the model gives it, and as the data alone do."""

from typing import Any

import numpy as np
import pandas as pd

from auglm.families.base import Outcome
from auglm.posterior.estimability import marked
from auglm.posterior.groups import GroupChoice
from auglm.posterior.limits import room_for
from auglm.posterior.population import expectation
from auglm.posterior.predict import Prediction, target
from auglm.posterior.tables import Table, crossed
from auglm.specification.specification import Posterior, Specification

_MOST_STEPS, _SETTLED = 2000, 1e-6


def checked_times(times: Any) -> np.ndarray:
    values = np.atleast_1d(times)
    if values.dtype.kind not in "iuf" or values.ndim > 1 or not len(values) or np.isnan(values).any():
        raise ValueError(f"times must be a number or a list of numbers, as in [30, 365], not {times!r}.")
    return values


def survival_prediction(
    specification: Specification, posterior: Posterior, data: Any, groups: GroupChoice, rng: np.random.Generator
) -> Prediction:
    if reason := specification.family.without_ranges:
        raise ValueError(f"The {specification.family.name} family has no survival curve: {reason}.")
    return Prediction(specification, posterior, target(specification, data, groups), "response", rng)


def survival_at(prediction: Prediction, time: float, rows: slice, eta: list[np.ndarray]) -> np.ndarray:
    """Shaped (draw, row)."""

    def averaged(eta: list[np.ndarray]) -> np.ndarray:
        return expectation(lambda at, _: prediction.family.survival(np.full(1, time), at), eta, prediction.sds(rows))

    return prediction.within_bounds(rows, eta, averaged)


def survival(prediction: Prediction, times: Any, prob: float) -> Table:
    """A row for each row and time."""
    times, predictors = checked_times(times), prediction.predictors
    values = room_for(predictors.size, len(prediction.rows), len(times), remedy="Ask for fewer rows or times.")
    for rows, eta in predictors:
        for j, time in enumerate(times.astype(float)):
            values[:, rows, j] = survival_at(prediction, time, rows, eta)
    prediction.warn_of_bounds()
    index = crossed(prediction.rows.index, pd.Index(times))
    index.names = [*(name or "row" for name in prediction.rows.index.names), "time"]
    table = Table.describing(values.reshape(predictors.size, -1).T.reshape(-1, *predictors.shape), index, prob)
    return marked(table, prediction.prior_decides().repeat(len(times)))


def observed_survival(outcome: Outcome, discrete: bool, with_entry: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """The times at which the estimate steps down, and its value after each; the last is the end of observation."""
    (low, high), censored, lb = outcome.interval(discrete), outcome.is_censored, outcome.additions.lb
    if np.isinf(high[censored]).all():
        entry = lb - discrete if with_entry and lb is not None else np.full(len(low), -np.inf)
        return kaplan_meier(np.where(censored, low, high), ~censored, entry, outcome.weights)
    return turnbull(np.where(low < high, low, np.nextafter(high, -np.inf)), high, outcome.weights)


def kaplan_meier(
    time: np.ndarray, is_event: np.ndarray, entry: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A row is at risk at t if entry < t ≤ time, or if its event is at the very time of its entry."""
    times, at = np.unique(time, return_inverse=True)
    first = np.minimum(np.searchsorted(times, entry, side="right"), np.where(is_event, at, len(times)))
    entered, left = np.bincount(first, weights, len(times) + 1)[:-1], np.bincount(at, weights)
    at_risk, events = np.cumsum(entered - left) + left, np.bincount(at, weights * is_event)
    hazard = np.divide(events, at_risk, out=np.zeros(len(times)), where=events > 0)
    return times, np.cumprod(np.maximum(1 - hazard, 0))


def turnbull(low: np.ndarray, high: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for any ranges (low, high]: each row shares its weight among the cells in its range in proportion to
    their masses, until those settle (Turnbull, 1976). A cell's step is put at its upper end."""
    low, high, weights = (x[weights > 0] for x in (low, high, weights / weights.sum()))
    ends, (a, b) = np.unique([low, high], return_inverse=True)
    # Only a cell that runs from some row's lower end to some row's upper end can have mass.
    mass = np.append(0.0, np.bincount(a, minlength=len(ends))[:-1] * np.bincount(b, minlength=len(ends))[1:] > 0)
    below = np.cumsum(mass := mass / mass.sum())
    for _ in range(_MOST_STEPS):
        shares = weights / (below[b] - below[a])
        mass[1:] *= np.cumsum(np.bincount(a, shares, len(ends)) - np.bincount(b, shares, len(ends)))[:-1]
        before, below = below, np.cumsum(mass)
        if np.abs(below - before).max() < _SETTLED:
            break
    return ends[np.isfinite(ends)], np.maximum(1 - below, 0)[np.isfinite(ends)]
