"""Predictions: whole, as a table of intervals, or a few rows at a time."""

import warnings
from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from auglm.families.base import Family
from auglm.families.links import Identity
from auglm.formula import Rows
from auglm.formula.columns import to_frame
from auglm.formula.roles import trial_columns
from auglm.messages import offending_rows, require_count, unknown
from auglm.posterior.distinct import Distinct
from auglm.posterior.estimability import differs, equally_likely, marked
from auglm.posterior.groups import GroupChoice, Treatments
from auglm.posterior.limits import room_for
from auglm.posterior.population import expectation
from auglm.posterior.predictors import LinearPredictors
from auglm.posterior.tables import Table, crossed, describe, describe_many, described_columns
from auglm.specification.specification import CLASS, Posterior, Specification

_MANY_ROWS = 2000


class OutOfRangeWarning(UserWarning):
    """Under an identity or inverse link, some draws put a row where the response has no distribution."""


class Target(NamedTuple):
    """The rows to predict. `trials` is None if nothing asked for them."""

    rows: Rows
    trials: np.ndarray | None = None
    averaged: frozenset[str] = frozenset()
    """The grouping factors to integrate over."""

    def take(self, rows: np.ndarray | slice) -> Target:
        return self._replace(rows=self.rows.take(rows), trials=None if self.trials is None else self.trials[rows])


def read_rows(treatments: Treatments, data: Any, also: tuple[str, ...] = ()) -> pd.DataFrame:
    """The training rows, or those of `data` that have every column that a prediction reads. `also` may be absent."""
    if data is None:
        return treatments.design.frame
    table = treatments.design.table(data)
    rows = table.complete_rows([name for name in treatments.needed if name in table.keys])
    if not table.keys.keys() >= set(treatments.needed):
        treatments.design.new_rows(data, treatments.coding)  # its refusal names the columns that the data do have
    known = [name for name in treatments.design.uses.known if name in table.keys and table.is_complete(name, rows)]
    names = [name for name in dict.fromkeys([*treatments.needed, *also, *known]) if name in table.keys]
    return to_frame({name: table.own(name, rows) for name in names}, table.index_at(rows))


def new_target(treatments: Treatments, frame: pd.DataFrame, with_trials: bool = False) -> Target:
    rows, design = treatments.rows(frame), treatments.design
    trials = checked_trials(design.new_trials(frame), rows.index) if with_trials else None
    return Target(rows, trials, treatments.factors("average"))


def target(specification: Specification, data: Any, groups: GroupChoice, with_trials: bool = False) -> Target:
    """New rows, or the training rows if `data` is None."""
    treatments = Treatments(specification.design, groups)
    if data is None and not treatments.factors("new", "none", "average"):
        return Target(specification.rows, specification.outcome.trials)
    frame = read_rows(treatments, data, trial_columns(specification.design) * with_trials)
    return new_target(treatments, frame, with_trials or data is None)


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


def _mean_is_the_predictor(family: Family) -> bool:
    is_plain = getattr(family.mean, "__func__", None) is Family.mean
    return is_plain and isinstance(family.link, Identity) and not family.is_bounded


def simulate(family: Family, rng: np.random.Generator, eta: list[np.ndarray], trials: np.ndarray) -> np.ndarray:
    """New responses shaped (draw, row), drawn row by row, as the predictors lie in memory."""
    return family.simulate(rng, [values.T for values in eta], trials[:, None]).T


def class_index(specification: Specification, kind: str) -> pd.Index | None:
    """The classes, if this kind of prediction is described for each."""
    classes = specification.classes
    is_one_line = (
        kind == "linear" and specification.family.linear([np.zeros(1)] * len(specification.predictors)).ndim == 1
    )
    return (
        pd.Index(classes, name=CLASS)
        if classes and kind in ("linear", "mean", "response") and not is_one_line
        else None
    )


class Prediction:
    """One kind of prediction for some rows. Iterating gives chunks shaped (draw, row) or (draw, row, class)."""

    def __init__(
        self, specification: Specification, posterior: Posterior, where: Target, kind: str, rng: np.random.Generator
    ) -> None:
        self.family, self.kind, self.rng, self.rows = specification.family, kind, rng, where.rows
        self.others = {
            c.parameter.name: (m, c.parameter.link)
            for m, c in enumerate(specification.predictors)
            if not (c.parameter.is_main or c.parameter.thresholds)
        }
        kinds = ["linear", "mean", "response", *self.others]
        if kind not in kinds:
            raise unknown("kind of prediction", kind, kinds)
        self.classes = None if class_index(specification, kind) is None else specification.classes
        self.width = len(self.classes or [None])
        self.trials = np.ones(len(where.rows)) if where.trials is None else where.trials
        self.specification, self.posterior, self.where = specification, posterior, where
        self.key = int(rng.integers(2**63))
        self.predictors = LinearPredictors(specification, posterior, where.rows, self.key, where.averaged)
        self.undefined = np.zeros(len(where.rows))
        """The share of each row's draws that lie outside the link's range."""
        self.is_linear = kind == "linear" or (kind == "mean" and _mean_is_the_predictor(self.family))
        if kind == "mean" and where.averaged and self.family.is_bounded and not isinstance(self.family.link, Identity):
            raise ValueError(
                f"Under the {self.family.link.name} link, the mean has no finite average over a normal population of "
                f"groups. Use groups='known', or the {self.family.links[0].name} link."
            )

    def __iter__(self) -> Iterator[tuple[slice, np.ndarray]]:
        for rows, eta in self.predictors:
            yield rows, self.values(rows, eta, self.sds(rows))
        self.warn_of_bounds()

    def warn_of_bounds(self) -> None:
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

    def sds(self, rows: slice) -> dict[int, np.ndarray]:
        """Those between groups that the prediction depends on."""
        sds = {} if self.is_linear else self.predictors.sds(rows)
        return {m: sd for m, sd in sds.items() if self.kind not in self.others or m == self.others[self.kind][0]}

    def values(self, rows: slice, eta: list[np.ndarray], sds: dict[int, np.ndarray]) -> np.ndarray:
        """Averaged over groups that add normals with these sds. Each new response has a group of its own."""
        if self.kind == "response":
            eta = [e + sds[m] * self.rng.standard_normal(e.shape) if m in sds else e for m, e in enumerate(eta)]
            sds = {}
        return self.within_bounds(rows, eta, lambda eta: expectation(lambda e, _: self.pointwise(rows, e), eta, sds))

    def within_bounds(
        self, rows: slice, eta: list[np.ndarray], function: Callable[[list[np.ndarray]], np.ndarray]
    ) -> np.ndarray:
        """The function of the predictors, but NaN where the response has no distribution."""
        if self.kind not in ("mean", "response") or (outside := outside_bounds(self.family, eta[0])) is None:
            return function(eta)
        self.undefined[rows] = np.maximum(self.undefined[rows], outside.mean(axis=0))
        values = function([np.where(outside, 0.5, eta[0]), *eta[1:]])  # a stand-in that every bounded link accepts
        return np.where(outside.T, np.nan, values.T).T

    @np.errstate(over="ignore")
    def pointwise(self, rows: slice, eta: list[np.ndarray]) -> np.ndarray:
        """The prediction given the predictors."""
        if self.kind == "linear":
            return self.family.linear(eta)
        if self.kind in self.others:
            m, link = self.others[self.kind]
            return np.broadcast_to(link.inverse(eta[m]), eta[0].shape)
        return self.family.mean(eta) if self.kind == "mean" else simulate(self.family, self.rng, eta, self.trials[rows])

    def by_class(self, values: np.ndarray) -> np.ndarray:
        """With each class's indicator in place of new responses that are classes."""
        return values[..., None] == np.arange(self.width) if self.classes and self.kind == "response" else values

    def as_shares(self, rows: slice, values: np.ndarray) -> np.ndarray:
        """On the scale of the mean: by class, and for each trial."""
        per_trial = self.kind == "response" and self.family.has_trials
        return values / np.maximum(self.trials[rows], 1) if per_trial else self.by_class(values)

    def prior_decides(self) -> np.ndarray:
        """Whether each row's prediction is one that the training design cannot tell."""
        found = np.zeros(len(self.rows), bool)
        if pair := equally_likely(self.specification, self.posterior):
            before, after = (
                Prediction(self.specification, draws, self.where, self.kind, np.random.default_rng(0)) for draws in pair
            )
            for rows, eta in before.predictors:
                for a, b in zip(before._law(rows, eta), after._law(rows, after.predictors.at(rows)), strict=True):
                    found[rows] |= differs(a.T, b.T)
        return found

    def _law(self, rows: slice, eta: list[np.ndarray]) -> list[np.ndarray]:
        """What settles the prediction, as arrays shaped (draw, row)."""
        return (
            eta[: len(eta) - len(self.rows.known)]
            if self.kind == "response" or self.classes
            else [self.values(rows, eta, self.sds(rows))]
        )

    def whole(self) -> np.ndarray:
        """Shaped (chain, draw, row) or (chain, draw, row, class). Counts are integers, unless some are NaN."""
        is_response = self.kind == "response"
        trailing = [len(self.classes)] if self.classes and not is_response else []
        dtype = np.int64 if is_response and self.family.discrete else float
        out = room_for(self.predictors.size, len(self.rows), *trailing, dtype=dtype)
        for rows, values in self:
            out = out.astype(np.result_type(out, values), copy=False)
            out[:, rows] = values
        return out.reshape(*self.predictors.shape, *out.shape[1:])

    def described(self, prob: float) -> np.ndarray:
        """Shaped (row, class, statistic), with one class if the response has none."""
        columns, width = described_columns(prob), self.width
        summarise = describe_many if len(self.rows) > _MANY_ROWS else describe
        out = np.empty((len(self.rows), width, len(columns)))
        for rows, values in self:
            draws_last = np.atleast_3d(self.by_class(values)).transpose(1, 2, 0).reshape(-1, len(values))
            out[rows] = summarise(draws_last, prob).reshape(-1, width, len(columns))
        return out


def intervals(
    specification: Specification,
    posterior: Posterior,
    data: Any,
    kind: str,
    groups: GroupChoice,
    prob: float,
    rng: np.random.Generator,
) -> Table:
    """A row for each row, or for each row and class. Rows that are alike share one prediction."""
    treatments, with_trials = Treatments(specification.design, groups), kind == "response"
    read = [*treatments.needed, *trial_columns(specification.design) * with_trials]
    frame = read_rows(treatments, data, tuple(read))
    distinct = Distinct.of(len(frame), frame[frame.columns.intersection([*read, *specification.design.uses.known])])
    distinct = distinct.by_group(specification.design, frame)
    where, unused = new_target(treatments, frame.iloc[distinct.rows], with_trials), deepcopy(rng)
    prediction, columns = Prediction(specification, posterior, where, kind, rng), described_columns(prob)
    out, width = prediction.described(prob)[distinct.kinds], prediction.width
    table = Table(out.reshape(-1, len(columns)), crossed(frame.index, class_index(specification, kind)), columns)
    if prediction.undefined.any():
        table["undefined"] = prediction.undefined[distinct.kinds]

    def draws(at: np.ndarray) -> np.ndarray:
        # New responses are the same again only if all the rows are drawn again.
        kinds = distinct.kinds[at // width]
        rows = np.arange(len(where.rows)) if with_trials else np.unique(kinds)
        again = Prediction(specification, posterior, where.take(rows), kind, deepcopy(unused))
        values = again.by_class(again.whole()).reshape(again.predictors.size, -1)
        chosen = room_for(len(values), len(at), dtype=values.dtype)
        values.take(np.searchsorted(rows, kinds) * width + at % width, axis=1, out=chosen)
        return chosen.T.reshape(len(at), *again.predictors.shape)

    return marked(table.drawn_from(draws), prediction.prior_decides()[distinct.kinds].repeat(width))
