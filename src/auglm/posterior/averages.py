"""Effects on the scale of the response, all by one mechanism: predict on a grid, average with weights, compare."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from auglm.formula import Rows
from auglm.formula.factors import level_text
from auglm.formula.roles import acts_alone, differentiated, factor_values, is_fixed_factor, training_column
from auglm.messages import listing, unknown, warn_caller
from auglm.posterior.estimability import marked, prior_decides
from auglm.posterior.grid import Grid, labels_of
from auglm.posterior.groups import GroupChoice, Treatments, with_values
from auglm.posterior.limits import with_progress
from auglm.posterior.predict import Prediction, Target, class_index, new_target
from auglm.posterior.predictors import LinearPredictors
from auglm.posterior.slopes import Slopes
from auglm.posterior.tables import Table, crossed, tails
from auglm.specification.specification import Posterior, Specification

type Estimates = tuple[pd.Index | None, np.ndarray]
"""The labels of some quantities, or None for just one, and their draws shaped (quantity, cell, class, draw)."""

_MOST_VALUES = 50


def predictor_columns(specification: Specification) -> list[str]:
    """Every data column on the right side of a formula."""
    uses = specification.design.uses
    return list(dict.fromkeys(uses.fixed + uses.slopes + uses.offsets + uses.groups))


def require_predictor(specification: Specification, name: object) -> None:
    if not isinstance(name, str) or name not in predictor_columns(specification):
        raise unknown("predictor", name, predictor_columns(specification))


def check_settings(specification: Specification, settings: object) -> dict[str, Any]:
    """One value for each of some predictors."""
    if not isinstance(settings, Mapping):
        raise ValueError(f"Give the predictors' values as a dict, as in {{'x': 1}}, not {settings!r}.")
    for name, value in settings.items():
        require_predictor(specification, name)
        if np.ndim(value) or pd.isna(value):
            raise ValueError(f"{name!r} needs one value, not {value!r}.")
    return dict(settings)


class Averages:
    """A prediction, averaged over the same rows and new groups while some columns are changed."""

    def __init__(
        self,
        specification: Specification,
        posterior: Posterior,
        rng: np.random.Generator,
        data: Any = None,
        by: object = None,
        weights: object = None,
        kind: str = "mean",
        groups: GroupChoice = "known",
    ) -> None:
        self.specification, self.posterior, self.kind, self.seed = specification, posterior, kind, rng.integers(2**63)
        self.design, self.treatments = specification.design, Treatments(specification.design, groups)
        self.grid = Grid.of(specification, data, self.treatments.needed, by, weights)
        self._merged: tuple[list[str], Grid] | None = None

    # Predict and average

    def _grid_for(self, settings: Mapping[str, Any]) -> Grid:
        """Rows that differ only in columns that are set become one. New responses are drawn for every row."""
        free = [name for name in self.treatments.needed if name not in settings or callable(settings[name])]
        if self._merged is None or self._merged[0] != free:
            self._merged = (
                free,
                self.grid.merged(self.design, None if self.kind == "response" else [*free, *self.design.uses.known]),
            )
        return self._merged[1]

    def _target(self, frame: pd.DataFrame) -> Target:
        return new_target(self.treatments, frame, with_trials=self.kind == "response")

    def _prediction(self, draws: Posterior, where: Target) -> Prediction:
        return Prediction(self.specification, draws, where, self.kind, np.random.default_rng(self.seed))

    def mean(self, draws: Posterior, settings: Mapping[str, Any]) -> np.ndarray:
        """Shaped (cell, class, draw)."""
        grid = self._grid_for(settings)
        prediction = self._prediction(draws, self._target(with_values(grid.frame, settings)))
        (totals,) = grid.zeros(1, prediction.width, prediction.predictors.size)
        for rows, values in prediction:
            grid.add(totals, rows, prediction.as_shares(rows, values))
        return totals

    def each_level(self, draws: Posterior, name: str, levels: Sequence[Any]) -> np.ndarray:
        """The `mean` with a column set to each value, shaped (level, cell, class, draw)."""
        grid = self._grid_for({name: None})
        prediction = self._prediction(draws, self._target(with_values(grid.frame, {name: levels[0]})))
        size = prediction.predictors.size
        totals = grid.zeros(len(levels), prediction.width, size)
        if (shifts := self._shifts(prediction, grid, name, levels)) is None:
            for j in with_progress(range(len(levels)), size):
                totals[j] = self.mean(draws, {name: levels[j]})
        elif prediction.is_linear:
            totals[:] = self.mean(draws, {name: levels[0]})
            totals += np.atleast_3d(prediction.pointwise(slice(1), shifts)).transpose(1, 2, 0)[:, None]
        else:
            for rows, eta in prediction.predictors:
                sds = prediction.sds(rows)
                for j, total in enumerate(totals):
                    moved = [
                        values + shift[:, j % shift.shape[1], None] for values, shift in zip(eta, shifts, strict=True)
                    ]
                    grid.add(total, rows, prediction.values(rows, moved, sds))
            prediction.warn_of_bounds()
        return totals

    def _shifts(self, first: Prediction, grid: Grid, name: str, levels: Sequence[Any]) -> list[np.ndarray] | None:
        """How far each level moves each predictor from the first level, if that is the same in all rows.

        Then the design is built once and not for each level, which would take time in the square of their number.
        """
        if self.kind == "response" or name in self.design.uses.known or not acts_alone(self.design, name):
            return None
        one_row = with_values(grid.frame.iloc[[0] * len(levels)], {name: list(levels)})
        where = self._target(one_row)
        eta = LinearPredictors(self.specification, first.posterior, where.rows, first.key, where.averaged).at(
            slice(None)
        )
        modelled = [m for m, predictor in enumerate(self.specification.predictors) if not predictor.is_constant]
        return [np.asfortranarray(x - x[:, :1]) if m in modelled else np.zeros((1, 1)) for m, x in enumerate(eta)]

    def slopes(self, draws: Posterior, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Shaped like `mean`, for each of the columns that does not act only in steps."""
        if not names:
            return {}
        if self.kind == "response":
            raise ValueError("New responses have no slope. Use kind='mean', or contrast().")
        grid, treatments = self._grid_for({}), self.treatments
        prediction, frame = self._prediction(draws, self._target(grid.frame)), treatments.filled(grid.frame)
        found = {}

        def derivatives() -> Iterator[tuple[str, Rows]]:
            for name in names:
                try:
                    derivative = differentiated(self.design, frame, treatments.coding, prediction.rows, name)
                except ValueError as error:
                    raise ValueError(f"{name!r} has no slope in some rows. {error} {_use_contrast(name)}") from None
                if derivative is not None:
                    yield name, derivative
                elif treatments.factors("none") and name not in self.design.uses.fixed + self.design.uses.offsets:
                    # With the groups left out, a column that has only group slopes has no effect at all.
                    (found[name],) = grid.zeros(1, prediction.width, prediction.predictors.size)

        return Slopes(prediction, grid).of(derivatives()) | found

    # Compare

    def _table(self, estimate: Callable[[Posterior], Estimates], prob: float, differences: bool = False) -> Table:
        """Describe what `estimate` makes of the draws, and mark what only the prior decides."""
        tails(prob)
        labels, found = estimate(self.posterior)
        if labels is None and self.grid.index is None:
            labels = pd.Index(["average"])
        index = crossed(labels, self.grid.index, class_index(self.specification, self.kind))
        chains = len(next(iter(self.posterior.values())))
        table = Table.describing(found.reshape(len(index), chains, -1), index, prob, differences)
        undecided = prior_decides(self.specification, self.posterior, lambda d: estimate(d)[1].reshape(len(index), -1))
        return marked(table, undecided)

    def average(self, prob: float) -> Table:
        return self._table(lambda draws: (None, self.mean(draws, {})), prob)

    def means(self, name: str, prob: float) -> Table:
        levels, labels = self._levels_to_set(name)
        return self._table(lambda draws: (labels.rename(name), self.each_level(draws, name, levels)), prob)

    def pairs(self, name: str, prob: float) -> Table:
        levels, _ = self._levels_to_set(name)

        def estimate(draws: Posterior) -> Estimates:
            means = self.each_level(draws, name, levels)
            found = self.grid.zeros(len(levels) * (len(levels) - 1) // 2, *means.shape[2:])
            pairs = list(combinations(range(len(levels)), 2))
            for difference, (a, b) in zip(found, pairs, strict=True):
                difference[:] = means[b] - means[a]
            return pd.Index([f"{level_text(levels[b])} - {level_text(levels[a])}" for a, b in pairs], name=name), found

        return self._table(estimate, prob, differences=True)

    def contrast(self, first: Mapping[str, Any], second: Mapping[str, Any], prob: float) -> Table:
        def estimate(draws: Posterior) -> Estimates:
            a, b = (self.mean(draws, check_settings(self.specification, settings)) for settings in (first, second))
            with np.errstate(all="ignore"):
                return pd.Index(["first", "second", "difference", "ratio"]), np.array([a, b, a - b, a / b])

        table = self._table(estimate, prob, differences=True)
        table.loc[table.index.get_level_values(0) != "difference", "probability"] = np.nan
        return table

    def marginal_effects(self, columns: str | Sequence[str] | None, prob: float) -> Table:
        uses = self.design.uses
        asked = [columns] if isinstance(columns, str) else uses.fixed + uses.slopes if columns is None else columns
        if not (names := list(dict.fromkeys(asked))):
            raise ValueError("There is no predictor to take a marginal effect of.")
        for name in names:
            require_predictor(self.specification, name)
        levels = {name: self._levels(name) for name in names}

        def estimate(draws: Posterior) -> Estimates:
            slopes, found, in_steps = self.slopes(draws, [name for name in names if levels[name][1]]), {}, []
            for name in names:
                if name in slopes:
                    found[name] = slopes[name]
                elif values := levels[name][0]:
                    reference, *others = self.each_level(draws, name, values)
                    for level, mean in zip(values[1:], others, strict=True):
                        found[f"{name}: {level_text(level)} - {level_text(values[0])}"] = mean - reference
                else:
                    in_steps.append(name)
            if in_steps:
                message = f"The model changes only in steps with {listing(map(repr, in_steps))}, so there is no slope. "
                if columns is not None or not found:
                    raise ValueError(message + _use_contrast(in_steps[0]))
                warn_caller(message + _use_contrast(in_steps[0]))
            return pd.Index(list(found)), np.array(list(found.values()))

        return self._table(estimate, prob, differences=True)

    def _levels(self, name: str) -> tuple[list[Any], bool]:
        """The values to compare, with the formula's reference first, and whether a slope is to be tried instead."""
        column, ordered = self.design.frame[name], factor_values(self.design, name)
        if isinstance(column.dtype, pd.CategoricalDtype):
            return ordered or list(column.cat.categories), False
        if column.dtype == bool or column.isin([0, 1]).all():
            return ordered or ([False, True] if column.dtype == bool else [0, 1]), False
        return ordered, not is_fixed_factor(self.design, name)

    def _levels_to_set(self, name: str) -> tuple[list[Any], pd.Index]:
        """A factor's levels or a number's few values, and their labels as the data had them."""
        require_predictor(self.specification, name)
        if name not in self.treatments.needed:
            raise ValueError(
                f"With these groups=, the prediction does not read {name!r}. Use groups={{{name!r}: 'known'}}."
            )
        seen, levels = labels_of(training_column(self.design, name))[1], self._levels(name)[0]
        if not levels and len(seen) > _MOST_VALUES:
            raise ValueError(f"{name!r} is a number with {len(seen):,} values, not a factor. {_use_contrast(name)}")
        by_text = {level_text(label): label for label in seen}
        levels = levels or seen.tolist()
        return levels, pd.Index([by_text.get(level_text(level), level) for level in levels])


def _use_contrast(name: str) -> str:
    return f"Compare two of its values with contrast({{{name!r}: a}}, {{{name!r}: b}})."
