"""Effects on the scale of the response, all by one mechanism: predict on a grid, average with weights, compare."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from auglm.formula import Groups, Rows
from auglm.formula.columns import InputFrame, to_frame
from auglm.formula.factors import level_text
from auglm.formula.roles import differentiated, factor_values, is_fixed_factor, trial_columns
from auglm.messages import listing, unknown
from auglm.posterior.estimability import marked, prior_decides
from auglm.posterior.predict import Prediction, Target, checked_trials, with_classes
from auglm.posterior.slopes import Slopes
from auglm.posterior.tables import Table, tails
from auglm.specification.specification import Posterior, Specification

type Estimates = dict[str, np.ndarray]
"""Draws by label, each shaped (class, draw), with one class if the response has none."""


def predictor_columns(specification: Specification) -> list[str]:
    """Every data column on the right side of a formula."""
    uses = specification.design.uses
    return list(dict.fromkeys(uses.fixed + uses.slopes + uses.offsets + uses.groups))


def check_settings(specification: Specification, settings: object) -> dict[str, Any]:
    """One value for each of some predictors."""
    if not isinstance(settings, Mapping):
        raise ValueError(f"Give the predictors' values as a dict, as in {{'x': 1}}, not {settings!r}.")
    for name, value in settings.items():
        if name not in predictor_columns(specification):
            raise unknown("predictor", name, predictor_columns(specification))
        if np.ndim(value) or pd.isna(value):
            raise ValueError(f"{name!r} needs one value, not {value!r}.")
    return dict(settings)


class Grid(NamedTuple):
    """The rows to average over, each with a positive weight."""

    frame: pd.DataFrame
    weights: np.ndarray

    @classmethod
    def of(cls, specification: Specification, data: Any) -> Grid:
        """The training rows, or those of `data`. A row counts once for each of its trials, where those are given."""
        design = specification.design
        frame, weights = design.frame, specification.outcome.trials
        if data is not None:
            table, counts = InputFrame(data), trial_columns(design)
            has_trials = bool(counts) and all(name in table.keys for name in counts)
            wanted = dict.fromkeys([*predictor_columns(specification), *counts * has_trials])
            names = [name for name in wanted if name in table.keys]
            rows = table.complete_rows(names)
            frame = to_frame({name: table.own(name, rows) for name in names}, table.index_at(rows))
            trials = checked_trials(design.new_trials(frame), frame.index) if has_trials else None
            weights = np.ones(len(frame)) if trials is None else trials
        if not (counted := weights > 0).any():
            raise ValueError("Every row has zero trials, so there is nothing to average over.")
        return cls(frame, weights) if counted.all() else cls(frame[counted], weights[counted])

    def with_values(self, settings: Mapping[str, Any]) -> pd.DataFrame:
        changed = self.frame.copy(deep=False)
        for name, value in settings.items():
            changed[name] = value
        return changed

    def average(self, prediction: Prediction) -> np.ndarray:
        """Shaped (class, draw)."""
        shares = self.weights / self.weights.sum()
        return sum(shares[at] @ np.atleast_3d(values).T for at, values in prediction)  # type: ignore[return-value]


class Averages:
    """The mean response, averaged over the same rows and new groups while some columns are changed."""

    def __init__(
        self, specification: Specification, posterior: Posterior, data: Any, groups: Groups, rng: np.random.Generator
    ) -> None:
        self.specification, self.posterior, self.groups = specification, posterior, groups
        self.design, self.seed, self.grid = specification.design, rng.integers(2**63), Grid.of(specification, data)

    def mean(self, draws: Posterior, settings: Mapping[str, Any]) -> np.ndarray:
        where, rng = Target(self._rows(settings)), np.random.default_rng(self.seed)
        return self.grid.average(Prediction(self.specification, draws, where, "mean", rng))

    def slope(self, draws: Posterior, rows: Rows, name: str) -> np.ndarray | None:
        """None if the column acts only in steps."""
        try:
            derivative = differentiated(self.design, self.grid.frame, self.groups, rows, name)
        except ValueError as error:
            raise ValueError(f"{name!r} has no slope in some rows. {error} {_use_contrast(name)}") from None
        if derivative is None:
            # With the groups left out, a column that has only group slopes has no effect at all.
            uses = self.design.uses
            if self.groups != "none" or name in uses.fixed + uses.offsets:
                return None
            return 0 * self.mean(draws, {})
        return self.grid.average(Slopes(self.specification, draws, rows, derivative, np.random.default_rng(self.seed)))

    def table(self, estimate: Callable[[Posterior], Estimates], prob: float) -> Table:
        """Describe what `estimate` makes of the draws, and mark what only the prior decides."""
        tails(prob)
        found = estimate(self.posterior)
        index = with_classes(pd.Index(list(found)), self.specification.classes)
        undecided = prior_decides(self.specification, self.posterior, lambda d: np.vstack(list(estimate(d).values())))
        return marked(Table.describing(np.vstack(list(found.values())), index, prob), undecided)

    def contrast(self, first: Mapping[str, Any], second: Mapping[str, Any], prob: float) -> Table:
        def estimate(draws: Posterior) -> Estimates:
            a, b = (self.mean(draws, check_settings(self.specification, settings)) for settings in (first, second))
            with np.errstate(all="ignore"):
                return {"first": a, "second": b, "difference": a - b, "ratio": a / b}

        return self.table(estimate, prob)

    def marginal_effects(self, columns: str | Sequence[str] | None, prob: float) -> Table:
        uses, known = self.design.uses, predictor_columns(self.specification)
        asked = [columns] if isinstance(columns, str) else uses.fixed + uses.slopes if columns is None else columns
        if not (names := list(dict.fromkeys(asked))):
            raise ValueError("There is no predictor to take a marginal effect of.")
        for name in names:
            if name not in known:
                raise unknown("predictor", name, known)
        rows = cache(lambda: self._rows({}))

        def estimate(draws: Posterior) -> Estimates:
            found, in_steps = {}, []
            for name in names:
                levels, is_number = self._levels(name)
                if is_number and (slope := self.slope(draws, rows(), name)) is not None:
                    found[name] = slope
                elif levels:
                    reference = self.mean(draws, {name: levels[0]})
                    for level in levels[1:]:
                        label = f"{name}: {level_text(level)} - {level_text(levels[0])}"
                        found[label] = self.mean(draws, {name: level}) - reference
                else:
                    in_steps.append(name)
            if in_steps:
                message = f"The model changes only in steps with {listing(map(repr, in_steps))}, so there is no slope. "
                if columns is not None or not found:
                    raise ValueError(message + _use_contrast(in_steps[0]))
                warnings.warn(message + _use_contrast(in_steps[0]), stacklevel=5)
            return found

        return self.table(estimate, prob)

    def _levels(self, name: str) -> tuple[list[Any], bool]:
        """The values to compare, with the formula's reference first, and whether a slope is to be tried instead."""
        column, ordered = self.design.frame[name], factor_values(self.design, name)
        if isinstance(column.dtype, pd.CategoricalDtype):
            return ordered or list(column.cat.categories), False
        if column.dtype == bool or column.isin([0, 1]).all():
            return ordered or ([False, True] if column.dtype == bool else [0, 1]), False
        return ordered, not is_fixed_factor(self.design, name)

    def _rows(self, settings: Mapping[str, Any]) -> Rows:
        return self.design.new_rows(self.grid.with_values(settings), self.groups)


def _use_contrast(name: str) -> str:
    return f"Compare two of its values with contrast({{{name!r}: a}}, {{{name!r}: b}})."
