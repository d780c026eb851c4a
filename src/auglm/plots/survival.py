"""Survival curves, over the estimate that the data give alone."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from auglm.families.base import Outcome
from auglm.formula.factors import level_text
from auglm.plots.style import COLOURS, GREY, colour, finish, ink, legend, single
from auglm.posterior.grid import Columns, column_names
from auglm.posterior.groups import GroupChoice
from auglm.posterior.predict import Prediction, thinned
from auglm.posterior.survival import observed_survival, survival_at, survival_prediction
from auglm.posterior.tables import describe
from auglm.specification.specification import Posterior, Specification

_POINTS, _DRAWS, _MOST_AVERAGED = 60, 250, 500


def _times(outcome: Outcome, lowest: float) -> np.ndarray:
    seen = np.append(outcome.y, [] if outcome.additions.upper is None else outcome.additions.upper)
    return np.linspace(lowest if lowest > -np.inf else seen.min(), seen[np.isfinite(seen)].max(), _POINTS)


def _steps(ax: Axes, outcome: Outcome, discrete: bool, start: float, with_entry: bool = True, **style: Any) -> Line2D:
    times, above = observed_survival(outcome, discrete, with_entry)
    return ax.step(np.append(start, times), np.append(1.0, above), where="post", **style)[0]


def _estimate_name(outcome: Outcome, discrete: bool) -> str:
    return "Kaplan-Meier" if np.isinf(outcome.interval(discrete)[1][outcome.is_censored]).all() else "Turnbull"


def _finish(ax: Axes, specification: Specification, title: str = "") -> Axes:
    ax.set_ylim(0, 1.02)
    return finish(ax, name := specification.design.response.name, f"share with a larger {name}", title)


def _averages(prediction: Prediction, times: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Shaped (curve, time, draw), from each row's share in each curve."""
    totals = np.zeros((len(shares), len(times), prediction.predictors.size))
    for rows, eta in prediction.predictors:
        for j, time in enumerate(times):
            totals[:, j] += shares[:, rows] @ survival_at(prediction, time, rows, eta).T
    return totals


def plot_survival(
    specification: Specification,
    posterior: Posterior,
    data: Any,
    by: str | None,
    groups: GroupChoice,
    prob: float,
    rng: np.random.Generator,
    ax: Axes | None,
) -> Axes:
    """With `data`, a curve for each of its rows. Otherwise the training rows' average, for each value of `by`."""
    family, outcome, frame = specification.family, specification.outcome, specification.design.frame
    if data is not None and by is not None:
        raise ValueError("Give data, for a curve for each of its rows, or by, for averages of the training rows.")
    counted = np.flatnonzero(outcome.weights)
    cells, values = Columns(specification, None, names := column_names("by", by)).cells(names, counted)
    parts = [counted[cells == cell] for cell in range(min(cells.max(), len(COLOURS)) + 1)]
    prediction = survival_prediction(specification, thinned(posterior, _DRAWS), data, groups, rng)
    if (count := len(parts) if data is None else len(prediction.rows)) > len(COLOURS):
        raise ValueError(f"A picture holds {len(COLOURS)} curves at most. Give fewer rows, or a by with fewer values.")
    if data is None:
        chosen = [rng.permutation(part)[:_MOST_AVERAGED] for part in parts]
        rows = np.concatenate(chosen)
        shares = (np.repeat(np.arange(count), list(map(len, chosen))) == np.c_[:count]) * outcome.weights[rows]
        prediction = Prediction(specification, prediction.posterior, prediction.where.take(rows), "response", rng)
        labels = ["average of the rows"] if values is None else [f"{', '.join(names)} = {v}" for v in values]
    else:
        shares, (labels, parts) = np.eye(count), _like_rows(specification, data, prediction, counted)

    ax, times, entries = single(ax), _times(outcome, family.lowest), []
    for j, draws in enumerate(_averages(prediction, times, shares / shares.sum(axis=1, keepdims=True))):
        median, low, high = describe(draws, prob)[:, 2:].T
        ax.fill_between(times, low, high, color=colour(j), alpha=0.2, linewidth=0)
        entries.append((ax.plot(times, median, color=colour(j), linewidth=2)[0], labels[j]))
    for j, part in enumerate(parts):
        shade = colour(j) if len(parts) > 1 else ink()
        _steps(ax, outcome.take(part), family.discrete, times[0], color=shade, linewidth=1)
    name = _estimate_name(outcome, family.discrete) + ", all rows" * (data is not None and len(parts[0]) == len(frame))
    legend(ax, [*entries, (Line2D([], [], color=GREY if len(parts) > 1 else ink(), linewidth=1), name)])
    return _finish(ax, specification, f"median and {100 * prob:g}% interval")


def _like_rows(
    specification: Specification, data: Any, prediction: Prediction, counted: np.ndarray
) -> tuple[list[str], list[np.ndarray]]:
    """A label for each new row, and the training rows that are like it in the columns that tell the new rows apart.
    If some new row has none, all the training rows go together."""
    design = specification.design
    new = Columns(specification, data, [], design.uses.fixed + design.uses.groups).frame
    varying = [name for name in new if new[name].nunique() > 1] if len(new) == len(prediction.rows) else []
    if not varying:
        return [f"row {label}" for label in prediction.rows.index], [counted]
    texts, fitted = (frame[varying].astype(object).map(level_text).to_numpy() for frame in (new, design.frame))
    parts = [counted[(fitted[counted] == row).all(axis=1)] for row in texts]
    labels = [", ".join(f"{name} = {text}" for name, text in zip(varying, row, strict=True)) for row in texts]
    return labels, parts if min(map(len, parts)) >= 10 else [counted]


def plot_censored_check(simulated: Prediction, source: str, ax: Axes | None) -> Axes:
    """The data's own estimate uses every row, and stands beside that of each simulated data set."""
    specification, family = simulated.specification, simulated.family
    ax, outcome = single(ax), specification.outcome
    times, sets = _times(outcome, family.lowest), simulated.whole().reshape(-1, len(outcome.y))[:40]
    with_entry = (name := _estimate_name(outcome, family.discrete)) == "Kaplan-Meier"
    exact = replace(outcome, additions=replace(outcome.additions, censoring=None))
    for y in sets[~np.isnan(sets).any(axis=1)]:
        _steps(ax, replace(exact, y=y), family.discrete, times[0], with_entry, color=COLOURS[0], alpha=0.25, lw=0.8)
    observed = _steps(ax, outcome, family.discrete, times[0], color=ink(), linewidth=2.5)
    sample = Line2D([], [], color=COLOURS[0])
    legend(ax, [(observed, f"observed data ({name})"), (sample, f"{len(sets)} simulated data sets")])
    ax.set_xlim(times[0], times[-1])
    return _finish(ax, specification, f"{source} predictive check")
