"""Predictions: whole, as a table of intervals, or a few rows at a time."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from auglm.families.base import Family
from auglm.formula import Groups, Rows
from auglm.messages import offending_rows, require_count, unknown
from auglm.posterior.estimability import differs, equally_likely, marked
from auglm.posterior.predictors import LinearPredictors
from auglm.posterior.tables import Table, describe, described_columns
from auglm.specification.specification import CLASS, Posterior, Specification

MOST_BYTES = 8 * 2**30


class OutOfRangeWarning(UserWarning):
    """Under an identity or inverse link, some draws put a row where the response has no distribution."""


class Target(NamedTuple):
    """The rows to predict. `trials` is None if nothing asked for them."""

    rows: Rows
    trials: np.ndarray | None = None


def target(specification: Specification, data: Any, groups: Groups, with_trials: bool = False) -> Target:
    """New rows, or the training rows if `data` is None."""
    design = specification.design
    if data is None:
        rows = specification.rows if groups == "known" else design.new_rows(design.frame, groups)
        return Target(rows, specification.outcome.trials)
    rows = design.new_rows(data, groups)
    return Target(rows, checked_trials(design.new_trials(data, groups), rows.index) if with_trials else None)


def checked_trials(trials: np.ndarray | None, index: pd.Index) -> np.ndarray | None:
    if trials is not None and (bad := (trials < 0) | (trials != np.floor(trials)) | (trials >= 2**63)).any():
        raise ValueError(f"The trials must be whole numbers from 0 up: see {offending_rows(bad, index, trials)}.")
    return trials


def thinned(posterior: Posterior, draws: int | None) -> Posterior:
    """At most `draws` from each chain, evenly spaced."""
    if draws is None:
        return posterior
    require_count("draws", draws)
    length = next(iter(posterior.values())).shape[1]
    step = max(1, length // draws)
    return {name: values[:, : step * draws : step] for name, values in posterior.items()}


def outside_bounds(family: Family, eta: np.ndarray) -> np.ndarray | None:
    """Where the main predictor leaves the link's range, if anywhere."""
    low, high = family.bounds
    if np.isinf(low) and np.isinf(high):
        return None
    outside = (eta <= low) | (eta >= high)
    return outside if outside.any() else None


def room_for(predictors: LinearPredictors, *trailing: int, dtype: Any = float) -> np.ndarray:
    """An empty array shaped (draw, row, ...), unless that would be too large."""
    shape = (predictors.size, len(predictors.rows), *trailing)
    if (needed := 8 * np.prod(shape, dtype=float)) > MOST_BYTES:
        raise ValueError(
            f"{shape[0]:,} draws for {shape[1]:,} rows would take {needed / 2**30:,.0f} GiB, and the limit is "
            f"{MOST_BYTES // 2**30} GiB. Pass fewer rows or fewer draws=. predict_intervals() and loo() have no limit."
        )
    return np.empty(shape, dtype)


class Prediction:
    """One kind of prediction for some rows. Iterating gives chunks shaped (draw, row) or (draw, row, class)."""

    def __init__(
        self, specification: Specification, posterior: Posterior, where: Target, kind: str, rng: np.random.Generator
    ) -> None:
        self.family, self.kind, self.rng, self.rows = specification.family, kind, rng, where.rows
        self.others = {
            c.parameter.name: (m, c.parameter.link)
            for m, c in enumerate(specification.predictors)
            if not c.parameter.is_main
        }
        kinds = ["linear", "mean", "response", *self.others]
        if kind not in kinds:
            raise unknown("kind of prediction", kind, kinds)
        self.classes = specification.classes
        self.trials = np.ones(len(where.rows)) if where.trials is None else where.trials
        self.specification, self.posterior, self.key = specification, posterior, int(rng.integers(2**63))
        self.predictors = LinearPredictors(specification, posterior, where.rows, self.key)
        self.undefined = np.zeros(len(where.rows))
        """The share of each row's draws that lie outside the link's range."""

    def __iter__(self) -> Iterator[tuple[slice, np.ndarray]]:
        for rows, eta in self.predictors:
            yield rows, self._values(rows, eta)
        if self.undefined.any():
            low, high = self.family.bounds
            shares = np.array([f"{share:.2%} of draws" if share else "" for share in self.undefined])
            warnings.warn(
                f"The {self.family.link.name} link needs a linear predictor between {low:g} and {high:g}, but it lies "
                f"outside in {offending_rows(self.undefined > 0, self.rows.index, shares)}. Those draws are NaN, and "
                f"tables leave them out. The {self.family.links[0].name} link has no such limit.",
                OutOfRangeWarning,
                skip_file_prefixes=(str(Path(__file__).parents[1]),),
                stacklevel=2,
            )

    @np.errstate(over="ignore")
    def _values(self, rows: slice, eta: list[np.ndarray]) -> np.ndarray:
        family = self.family
        if self.kind == "linear":
            return family.linear(eta)
        if self.kind in self.others:
            m, link = self.others[self.kind]
            return np.broadcast_to(link.inverse(eta[m]), eta[0].shape)
        if (outside := outside_bounds(family, eta[0])) is not None:
            self.undefined[rows] = outside.mean(axis=0)
            eta[0][outside] = 0.5  # a stand-in that every bounded link accepts; its results are discarded
        values = self._mean(rows, eta) if self.kind == "mean" else family.simulate(self.rng, eta, self.trials[rows])
        return values if outside is None else np.where(outside, np.nan, values)

    def _mean(self, rows: slice, eta: list[np.ndarray]) -> np.ndarray:
        return self.family.mean(eta)

    def prior_decides(self) -> np.ndarray:
        """Whether each row's prediction is one that the training design cannot tell."""
        found = np.zeros(len(self.rows), bool)
        if pair := equally_likely(self.specification, self.posterior):
            before, after = (
                Prediction(self.specification, draws, Target(self.rows), self.kind, np.random.default_rng(0))
                for draws in pair
            )
            for rows, eta in before.predictors:
                for a, b in zip(before._law(rows, eta), after._law(rows, after.predictors.at(rows)), strict=True):
                    found[rows] |= differs(a.T, b.T)
        return found

    def _law(self, rows: slice, eta: list[np.ndarray]) -> list[np.ndarray]:
        """What settles the prediction, as arrays shaped (draw, row)."""
        return eta if self.kind == "response" or self.classes else [self._values(rows, eta)]

    def whole(self) -> np.ndarray:
        """Shaped (chain, draw, row) or (chain, draw, row, class). Counts are integers, unless some are NaN."""
        is_response = self.kind == "response"
        trailing = [len(self.classes)] if self.classes and not is_response else []
        out = room_for(self.predictors, *trailing, dtype=np.int64 if is_response and self.family.discrete else float)
        for rows, values in self:
            out = out.astype(np.result_type(out, values), copy=False)
            out[:, rows] = values
        return out.reshape(*self.predictors.shape, *out.shape[1:])

    def described(self, prob: float) -> np.ndarray:
        """Shaped (row, class, statistic), with one class if the response has none."""
        columns, width = described_columns(prob), len(self.classes or [None])
        out = np.empty((len(self.rows), width, len(columns)))
        for rows, values in self:
            if self.classes and self.kind == "response":
                values = values[..., None] == np.arange(width)
            draws_last = np.moveaxis(values, 0, -1).reshape(-1, len(values))
            out[rows] = describe(draws_last, prob).reshape(-1, width, len(columns))
        return out

    def intervals(self, prob: float) -> Table:
        """A row for each row, or for each row and class."""
        out, columns = self.described(prob), described_columns(prob)
        table = Table(out.reshape(-1, len(columns)), with_classes(self.rows.index, self.classes), columns)
        if self.undefined.any():
            table["undefined"] = self.undefined
        return marked(table, self.prior_decides().repeat(out.shape[1]))


def with_classes(index: pd.Index, classes: tuple[str, ...] | None) -> pd.Index:
    """Each label once for each class, which is a new last level."""
    if not classes:
        return index.copy()
    levels = [index.get_level_values(level).repeat(len(classes)) for level in range(index.nlevels)]
    return pd.MultiIndex.from_arrays([*levels, classes * len(index)], names=[*index.names, CLASS])
