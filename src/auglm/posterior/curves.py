"""The fitted response along one predictor, with the others held at typical values."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from auglm.formula import FormulaArrays, GroupArrays, Rows
from auglm.formula.roles import needs_seen_values, related_columns
from auglm.formula.tree import Call
from auglm.posterior.averages import check_settings, predictor_columns, require_predictor
from auglm.posterior.estimability import warn_of_prior
from auglm.posterior.predict import Prediction, Target, outside_bounds, thinned
from auglm.posterior.predictors import LinearPredictors
from auglm.posterior.residuals import response_quantiles
from auglm.posterior.tables import tails
from auglm.specification.specification import Posterior, Specification

_POINTS = 100
_MOST_CURVES, _MOST_PANELS = 60, 24
_DRAWS_FOR_BANDS = 500


class Curve(NamedTuple):
    label: str
    panel: str
    x: np.ndarray
    """Numbers, or for a factor, positions among its levels."""
    estimates: np.ndarray
    """Shaped (x, class, 3): the median and the interval's ends."""
    prior_decides: np.ndarray
    """Where along x the training design cannot tell the curve."""
    rows: np.ndarray
    """Which training rows belong with it."""
    to_exposure: np.ndarray
    """For each training row, the factor that brings its response to the exposure that the curve is drawn at."""
    cumulative: np.ndarray | None
    """For ordered classes' probabilities, the `estimates` of being in each class or a lower one."""


class Curves(NamedTuple):
    x: str
    levels: list[Any] | None
    """Those of x, if it is a factor."""
    positions: np.ndarray
    """Each training row's place along x."""
    curves: list[Curve]
    held: dict[str, Any]
    """The other columns' values."""
    limits: tuple[float, float]
    """The part of x that is shown."""


class View(NamedTuple):
    """What to draw curves along, and for."""

    x: str | None
    by: str | None
    facet: str | None
    at: Mapping[str, Any] | None
    x_range: Any
    log_x: bool


def value_text(value: object) -> str:
    return f"{float(f'{value:.4g}'):g}" if isinstance(value, float) else str(value)


def _levels(column: pd.Series) -> tuple[list[Any] | None, np.ndarray]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return list(column.cat.categories), column.cat.codes.to_numpy(float)
    return [False, True] if column.dtype == bool else None, column.to_numpy(float)


def _typical(specification: Specification, name: str) -> Any:
    """The commonest level or the mean, where a row counts once for each of its trials."""
    (levels, positions), weights = _levels(specification.design.frame[name]), specification.outcome.counts
    if levels:
        return levels[np.bincount(positions.astype(int), weights).argmax()]
    mean = np.average(positions[weights > 0], weights=weights[weights > 0])
    return positions[np.abs(positions - mean).argmin()] if needs_seen_values(specification.design, name) else mean


def _split(column: pd.Series, weights: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The values to draw a curve for, and each row's nearest. A number with many values gets three quantiles."""
    levels, positions = _levels(column)
    if levels:
        return levels, positions
    if len(values := np.unique(positions[weights > 0])) > 5:
        values = np.unique(np.quantile(positions, [0.1, 0.5, 0.9], weights=weights, method="inverted_cdf"))
    return list(values), np.abs(positions[:, None] - values).argmin(axis=1)


def _limits(view: View, levels: list[Any] | None, is_date: bool) -> tuple[float, float]:
    if levels and (view.x_range is not None or view.log_x):
        raise ValueError(f"{view.x!r} is a factor, so it takes no x_range and no log scale.")
    if view.x_range is None:
        return -np.inf, np.inf
    try:
        ends = (
            (pd.to_datetime(list(view.x_range)) - pd.Timestamp(0)) / pd.Timedelta(days=1) if is_date else view.x_range
        )
        low, high = map(float, ends)
    except TypeError, ValueError:
        low = high = np.nan
    if not -np.inf < low < high < np.inf:
        raise ValueError(f"x_range must be two rising values, as in x_range=(0, 10), not {view.x_range!r}.")
    return low, high


def _estimates(prediction: Prediction, prob: float) -> np.ndarray:
    """Simulation would leave the band of new responses jagged, so it only brackets their quantiles."""
    if prediction.kind != "response":
        return prediction.described(prob)[..., 2:]
    family, trials, simulated = prediction.family, prediction.trials, prediction.whole()
    few = thinned(prediction.posterior, _DRAWS_FOR_BANDS // prediction.predictors.shape[0] + 1)
    eta = LinearPredictors(prediction.specification, few, prediction.rows).at(slice(None))
    if (outside := outside_bounds(family, eta[0])) is not None:
        eta[0][outside] = np.nan
    ends = np.fmin.reduce(simulated, axis=(0, 1)), np.fmax.reduce(simulated, axis=(0, 1))
    quantiles = [response_quantiles(family, eta, trials, np.array(q), *ends) for q in (0.5, *tails(prob))]
    return np.transpose(quantiles)[:, None] / trials[0]


def fitted_curves(
    specification: Specification, posterior: Posterior, view: View, kind: str, prob: float, rng: np.random.Generator
) -> Curves:
    """Other numbers are at their means and other factors at their commonest level, unless `at` sets them.

    A group term counts only if `x`, `by`, `facet` or `at` gives its columns.
    """
    frame, uses, names = specification.design.frame, specification.design.uses, predictor_columns(specification)
    x, by, facet, at = view[:4]
    if x is None:
        others = [name for name in names if name not in (by, facet)]
        if not (x := next((name for name in others if frame[name].dtype.kind == "f"), next(iter(others), None))):
            raise ValueError("The model has no predictor to draw a curve along.")
    for name in (varied := [name for name in (x, by, facet) if name is not None]):
        require_predictor(specification, name)
        if varied.count(name) > 1:
            raise ValueError(f"Two of x, by and facet are both {name!r}. Leave one out.")
    held, unseen = {name: _typical(specification, name) for name in uses.known}, {}
    for name in names:
        levels, positions = _levels(frame[name])
        if levels and frame[name].dtype != bool and name not in uses.fixed + uses.slopes + uses.offsets:
            unseen[name] = max(levels, key=len) + "?"  # its terms are dropped below
        else:
            held[name] = _typical(specification, name)
    held |= check_settings(specification, at or {})

    (levels, positions), weights = _levels(frame[x]), specification.outcome.counts
    limits = _limits(view._replace(x=x), levels, x in specification.design.dates)
    only_seen, trials = needs_seen_values(specification.design, x), specification.outcome.trials
    related = related_columns(specification.design)
    given = {call for call, columns in related.items() if {*varied, *(at or {})}.issuperset(columns)}
    only_seen |= any(x in related[call] for call in given)
    (values, belongs), (panels, in_panel) = (
        _split(frame[name], weights) if name else ([None], np.zeros(len(frame))) for name in (by, facet)
    )
    if len(panels) > _MOST_PANELS:
        raise ValueError(
            f"facet={facet!r} would make {len(panels):,} panels, and the limit is {_MOST_PANELS}. Use by=."
        )
    is_split_by_factor, curves = any(_levels(frame[name])[0] for name in varied[1:]), []
    for p, j in product(range(len(panels)), range(0, len(values), -(-len(values) // _MOST_CURVES))):
        if not (rows := (belongs == j) & (in_panel == p)).any():
            continue
        seen = positions[rows] if is_split_by_factor and np.ptp(positions[rows]) else positions
        if levels or only_seen:
            places = np.unique(positions[rows] if levels else seen)
            if not len(places := places[(places >= limits[0]) & (places <= limits[1])]):
                raise ValueError(f"The model knows {x!r} only at the data's values, and none lies in x_range.")
        else:
            low, high = (seen.min(), seen.max()) if view.x_range is None else limits
            if view.log_x and low <= 0:
                raise ValueError(f"A log scale needs {x!r} above zero, but it starts at {low:g}. Give an x_range.")
            places = (np.geomspace if view.log_x else np.linspace)(low, high, _POINTS)
        settings = unseen | held | {x: [levels[int(i)] for i in places] if levels else places}
        settings |= {name: value for name, value in ((by, values[j]), (facet, panels[p])) if name}
        grid = _without_unseen(specification, specification.design.new_rows(pd.DataFrame(settings)), given)
        where = Target(grid, np.full(len(grid), np.round(np.median(trials[weights > 0]))))
        prediction = Prediction(specification, posterior, where, kind, rng)
        gap = np.interp(positions, places, grid.mean.offset) - specification.rows.mean.offset
        to_exposure = np.exp(gap * (specification.family.link.name == "log"))
        labels, estimates = (value_text(values[j]), value_text(panels[p])), _estimates(prediction, prob)
        cumulative = _cumulative(prediction, prob) if kind == "mean" and specification.classes_are_ordered else None
        curves.append(Curve(*labels, places, estimates, prediction.prior_decides(), rows, to_exposure, cumulative))
    if undecided := [curve.label for curve in curves if curve.prior_decides.any()]:
        warn_of_prior([f"all of the curve for {by} = {label}" for label in undecided] if by else ["all of the curve"])
    return Curves(x, levels, positions, curves, {name: held[name] for name in held if name not in varied}, limits)


def _cumulative(prediction: Prediction, prob: float) -> np.ndarray:
    chunks = [np.quantile(values.cumsum(axis=-1), [0.5, *tails(prob)], axis=0) for _, values in prediction]
    return np.moveaxis(np.concatenate(chunks, axis=1), 0, -1)


def _without_unseen(specification: Specification, rows: Rows, given: set[Call]) -> Rows:
    """A term whose levels are related stays if it is among the calls `given`, since it can predict a new level."""

    def stays(new: GroupArrays, old: GroupArrays) -> bool:
        return new.related.relation.call in given if new.related else len(new.levels) == len(old.levels)

    def known(new: FormulaArrays, old: FormulaArrays) -> FormulaArrays:
        pairs = zip(new.groups, old.groups, strict=True)
        return replace(new, groups=tuple(a for a, b in pairs if stays(a, b)))

    others = {name: known(design, specification.rows.others[name]) for name, design in rows.others.items()}
    return replace(rows, mean=known(rows.mean, specification.rows.mean), others=others)
