"""The fitted response along one predictor, with the others held at typical values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from auglm.formula import FormulaArrays, GroupArrays, Rows
from auglm.formula.roles import needs_seen_values, related_columns
from auglm.formula.tree import Call
from auglm.messages import unknown
from auglm.posterior.averages import check_settings, predictor_columns
from auglm.posterior.estimability import warn_of_prior
from auglm.posterior.predict import Prediction, Target
from auglm.posterior.tables import tails
from auglm.specification.specification import Posterior, Specification

_POINTS = 100
_MOST_CURVES = 60


class Curve(NamedTuple):
    label: str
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


def fitted_curves(
    specification: Specification,
    posterior: Posterior,
    x: str | None,
    by: str | None,
    at: Mapping[str, Any] | None,
    kind: str,
    prob: float,
    rng: np.random.Generator,
) -> Curves:
    """Other numbers are at their means and other factors at their commonest level, unless `at` sets them.

    A group term counts only if `x`, `by` or `at` gives its columns.
    """
    frame, uses, names = specification.design.frame, specification.design.uses, predictor_columns(specification)
    if x is None:
        others = [name for name in names if name != by]
        if not (x := next((name for name in others if frame[name].dtype.kind == "f"), next(iter(others), None))):
            raise ValueError("The model has no predictor to draw a curve along.")
    for name in (x, by or x):
        if name not in names:
            raise unknown("predictor", name, names)
    if x == by:
        raise ValueError(f"x and by are both {x!r}. Leave out by.")
    held, unseen = {name: _typical(specification, name) for name in uses.known}, {}
    for name in names:
        levels, positions = _levels(frame[name])
        if levels and frame[name].dtype != bool and name not in uses.fixed + uses.slopes + uses.offsets:
            unseen[name] = max(levels, key=len) + "?"  # its terms are dropped below
        else:
            held[name] = _typical(specification, name)
    held |= check_settings(specification, at or {})

    levels, positions = _levels(frame[x])
    weights, only_seen = specification.outcome.counts, needs_seen_values(specification.design, x)
    related = related_columns(specification.design)
    given = {call for call, columns in related.items() if {x, by, *(at or {})}.issuperset(columns)}
    only_seen |= any(x in related[call] for call in given)
    values, belongs = _split(frame[by], weights) if by else ([None], np.zeros(len(frame)))
    curves = []
    for j in range(0, len(values), -(-len(values) // _MOST_CURVES)):
        rows = belongs == j
        seen = positions[rows] if by and _levels(frame[by])[0] and np.ptp(positions[rows]) else positions
        if levels or only_seen:
            places = np.unique(positions[rows] if levels else seen)
        else:
            places = np.linspace(seen.min(), seen.max(), _POINTS)
        settings = (
            unseen
            | held
            | {x: [levels[int(i)] for i in places] if levels else places}
            | ({by: values[j]} if by else {})
        )
        grid = _without_unseen(specification, specification.design.new_rows(pd.DataFrame(settings)), given)
        trials = np.full(len(grid), np.round(np.median(specification.outcome.trials[weights > 0])))
        prediction = Prediction(specification, posterior, Target(grid, trials), kind, rng)
        estimates = prediction.described(prob)[..., 2:] / (trials[0] if kind == "response" else 1)
        gap = np.interp(positions, places, grid.mean.offset) - specification.rows.mean.offset
        to_exposure = np.exp(gap * (specification.family.link.name == "log"))
        cumulative = _cumulative(prediction, prob) if kind == "mean" and specification.classes_are_ordered else None
        undecided_at = prediction.prior_decides()
        curves.append(Curve(value_text(values[j]), places, estimates, undecided_at, rows, to_exposure, cumulative))
    if undecided := [curve.label for curve in curves if curve.prior_decides.any()]:
        warn_of_prior([f"all of the curve for {by} = {label}" for label in undecided] if by else ["all of the curve"])
    return Curves(x, levels, positions, curves, {name: held[name] for name in held if name not in (x, by)})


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
