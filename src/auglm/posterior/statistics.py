"""A statistic of the response, in the data and in data sets simulated from the model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from auglm.formula.columns import ColumnValues, InputFrame
from auglm.formula.factors import Factor
from auglm.formula.roles import training_column
from auglm.messages import unknown
from auglm.posterior.grid import labels_of
from auglm.posterior.limits import with_progress
from auglm.posterior.predict import Prediction, Target
from auglm.specification.specification import Posterior, Specification

type Statistic = str | Callable[[np.ndarray], Any]

STATISTICS: dict[str, Callable[[np.ndarray], Any]] = {
    "zeros": lambda y: np.mean(y == 0),
    "mean": np.mean,
    "median": np.median,
    "sd": lambda y: np.std(y, ddof=1) if len(y) > 1 else 0.0,
    "min": np.min,
    "max": np.max,
}
_MOST_VALUES, _BINS = 24, 10
_CELLS_AT_ONCE = 2**21


class Split(NamedTuple):
    """The training rows, by the values of one column."""

    name: str
    codes: np.ndarray
    """Each row's position in `labels`."""
    labels: pd.Index
    numbers: np.ndarray | None
    """Each row's own value, if the column is a number with so many that it was cut into bins."""

    @classmethod
    def of(cls, specification: Specification, by: Any) -> Split:
        """`by` is a column of the model, or has a value for each row."""
        name, values = _column(specification, by)
        codes, labels = labels_of(values.used() if isinstance(values, Factor) else values)
        if isinstance(values, Factor) or len(labels) <= _MOST_VALUES:
            return cls(name, codes, labels, None)
        return cls.binned(name, values)

    @classmethod
    def binned(cls, name: str, x: np.ndarray, bins: int = _BINS) -> Split:
        """Into bins of about equal counts, labelled with their means."""
        edges = np.quantile(x, np.arange(1, bins) / bins, method="lower")
        codes = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
        return cls(name, codes, pd.Index(np.bincount(codes, x) / np.bincount(codes)), x)

    def take(self, rows: np.ndarray) -> Split:
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Split(self.name, codes, self.labels[used], None if self.numbers is None else self.numbers[rows])

    def members(self) -> list[np.ndarray]:
        return np.split(np.argsort(self.codes, kind="stable"), np.bincount(self.codes).cumsum()[:-1])


def _column(specification: Specification, by: Any) -> tuple[str, ColumnValues]:
    frame, index = specification.design.frame, specification.rows.index
    if isinstance(by, str):
        if by not in frame:
            raise unknown("column", by, frame, f"For one that the model does not use, pass by=data[{by!r}].")
        return by, training_column(specification.design, by)
    name = str(getattr(by, "name", None) or "by")
    if isinstance(by, pd.Series) and not by.index.equals(index):
        if not by.index.is_unique:
            raise ValueError("The index of by has duplicates, so it cannot be matched to the model's rows.")
        by = by.reindex(index)
    if np.shape(by) != (len(index),):
        raise ValueError(f"by must be a column's name, or a value for each of the model's {len(index):,} rows.")
    return name, InputFrame({name: by}).own(name, None)


def repeated_rows(specification: Specification) -> np.ndarray:
    """The position of each row of `specification.repeated()`."""
    numbered = replace(specification.rows, index=pd.RangeIndex(len(specification.rows)))
    return replace(specification, rows=numbered).repeated().rows.index.to_numpy()


def statistic_named(stat: Statistic) -> tuple[str, Callable[[np.ndarray], Any]]:
    if callable(stat):
        name = getattr(stat, "__name__", "<lambda>")
        return "statistic" if name == "<lambda>" else name, stat
    if not isinstance(stat, str) or stat not in STATISTICS:
        raise unknown("statistic", stat, STATISTICS, "Any function of an array will do too.")
    return "share of zeros" if stat == "zeros" else stat, STATISTICS[stat]


def statistic_of(y: np.ndarray, function: Callable[[np.ndarray], Any], members: list[np.ndarray]) -> list[float]:
    found = [function(y[rows]) for rows in members]
    if np.ndim(found[0]) or found[0] is None:
        raise ValueError(f"stat must give one number for an array of responses, not {type(found[0]).__name__}.")
    return list(map(float, found))


def simulated_statistics(
    specification: Specification,
    draws: Posterior,
    function: Callable[[np.ndarray], Any],
    members: list[np.ndarray],
    rng: np.random.Generator,
) -> np.ndarray:
    """For each set of rows in `members`, in each draw. A few whole data sets are held at a time."""
    pooled = {name: values.reshape(1, -1, *values.shape[2:]) for name, values in draws.items()}
    size, step = next(iter(pooled.values())).shape[1], max(1, _CELLS_AT_ONCE // len(specification.rows))
    where, found = Target(specification.rows, specification.outcome.trials), []
    for first in with_progress(range(0, size, step), size):
        some = {name: values[:, first : first + step] for name, values in pooled.items()}
        (sets,) = Prediction(specification, some, where, "response", rng).whole()
        found += [statistic_of(y, function, members) for y in sets]
    return np.transpose(found)
