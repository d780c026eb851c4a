"""Effects on the scale of the response, averaged over rows: marginal effects and contrasts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from auglm.formula import Groups, Predictor, Rows
from auglm.formula.columns import InputFrame, to_frame
from auglm.messages import unknown
from auglm.posterior.predict import Prediction, Target, classes_of, with_classes
from auglm.posterior.tables import Table, tails
from auglm.specification.specification import Posterior, Specification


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


def with_values(frame: pd.DataFrame, settings: Mapping[str, Any]) -> pd.DataFrame:
    changed = frame.copy(deep=False)
    for name, value in settings.items():
        changed[name] = value
    return changed


class Averages:
    """The mean response, averaged over the same rows and new groups while some columns are changed."""

    def __init__(
        self, specification: Specification, posterior: Posterior, data: Any, groups: Groups, rng: np.random.Generator
    ) -> None:
        self.specification, self.posterior, self.groups = specification, posterior, groups
        self.design, self.seed = specification.design, rng.integers(2**63)
        self.frame = self.design.frame
        if data is not None:
            table = InputFrame(data)
            names = [name for name in predictor_columns(specification) if name in table.keys]
            rows = table.complete_rows(names)
            self.frame = to_frame({name: table.own(name, rows) for name in names}, table.index_at(rows))

    def contrast(self, first: Mapping[str, Any], second: Mapping[str, Any], prob: float) -> Table:
        a, b = (self._mean_at(check_settings(self.specification, settings)) for settings in (first, second))
        with np.errstate(all="ignore"):
            return self._table({"first": a, "second": b, "difference": a - b, "ratio": a / b}, prob)

    def marginal_effects(self, columns: str | Sequence[str] | None, prob: float) -> Table:
        tails(prob)
        uses, known = self.design.uses, predictor_columns(self.specification)
        names = (
            [columns] if isinstance(columns, str) else list(uses.fixed + uses.slopes if columns is None else columns)
        )
        if not names:
            raise ValueError("There is no predictor to take a marginal effect of.")
        found = {}
        for name in dict.fromkeys(names):
            if name not in known:
                raise unknown("predictor", name, known)
            if levels := self._levels(self.design.frame[name]):
                reference = self._mean_at({name: levels[0]})
                for level in levels[1:]:
                    found[f"{name}: {level} - {levels[0]}"] = self._mean_at({name: level}) - reference
            else:
                found[name] = self._slope(name)
        return self._table(found, prob)

    @staticmethod
    def _levels(column: pd.Series) -> list[Any]:
        """The values of a factor, or of a column that is only ever 0 or 1."""
        if isinstance(column.dtype, pd.CategoricalDtype):
            return list(column.cat.categories)
        return [False, True] if column.dtype == bool else [0, 1] if column.isin([0, 1]).all() else []

    def _rows(self, settings: Mapping[str, Any], groups: Groups) -> Rows:
        return self.design.new_rows(with_values(self.frame, settings), groups)

    def _mean_at(self, settings: Mapping[str, Any]) -> np.ndarray:
        return self._mean(self._rows(settings, self.groups))

    def _mean(self, rows: Rows, weights: np.ndarray | None = None) -> np.ndarray:
        """Shaped (class, draw), with one class if the response has none."""
        rng, weights = np.random.default_rng(self.seed), np.ones(len(rows)) if weights is None else weights
        chunks = Prediction(self.specification, self.posterior, Target(rows), "mean", rng)
        return sum((np.atleast_3d(values).T * weights[at, None]).sum(axis=1) for at, values in chunks) / len(rows)  # type: ignore[return-value]

    def _slope(self, name: str) -> np.ndarray:
        """By central differences. Each row stays in its groups, even if the column also labels them."""
        base, x = self._rows({}, self.groups), self.frame[name].to_numpy(float)
        scale = float(self.design.frame[name].std()) or 1.0
        step = np.clip(x / 1000, 1e-11 * scale, 1e-5 * scale) if (x > 0).all() else np.full(len(x), 1e-5 * scale)
        remedy = f"Compare two of its values with contrast({{{name!r}: a}}, {{{name!r}: b}})."
        try:
            moved = [
                self._rows({name: x + t * step}, "none" if self.groups == "none" else "new") for t in (-1, 1, -2, 2)
            ]
        except ValueError as error:
            raise ValueError(f"{name!r} has no slope in some rows. {error} {remedy}") from None
        near, far = _distance(*moved[:2]), _distance(*moved[2:])
        if not far > 1.9 * near:
            raise ValueError(f"The model changes in steps with {name!r}, so it has no slope. {remedy}")
        below, above = (_in_groups_of(base, rows) for rows in moved[:2])
        weights = 1 / ((x + step) - (x - step))
        return self._mean(above, weights) - self._mean(below, weights)

    def _table(self, draws: dict[str, np.ndarray], prob: float) -> Table:
        index = with_classes(pd.Index(list(draws)), classes_of(self.specification))
        return Table.describing(np.vstack(list(draws.values())), index, prob)


def _predictors(rows: Rows) -> list[Predictor]:
    return [rows.mean, *rows.others.values()]


def _distance(first: Rows, second: Rows) -> float:
    """How far apart two codings of the same rows are."""
    a, b = (
        [array for p in _predictors(rows) for array in (p.X, p.offset, *(term.Z for term in p.groups))]
        for rows in (first, second)
    )
    return sum(np.abs(one - other).sum() for one, other in zip(a, b, strict=True))


def _in_groups_of(base: Rows, rows: Rows) -> Rows:
    mean, *others = (
        replace(moved, groups=tuple(replace(a, Z=b.Z) for a, b in zip(still.groups, moved.groups, strict=True)))
        for still, moved in zip(_predictors(base), _predictors(rows), strict=True)
    )
    return Rows(rows.index, mean, dict(zip(rows.others, others, strict=True)))
