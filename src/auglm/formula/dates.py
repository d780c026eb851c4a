"""Dates as numbers, for the terms that follow a curve through time."""

import re

import pandas as pd

from auglm.formula.columns import ColumnValues
from auglm.formula.factors import Factor

_YEAR_FIRST = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d.*)?)?")


def is_dates(values: ColumnValues) -> bool:
    """Whether every label is written year first, as those of real dates are. No other order is beyond doubt."""
    return isinstance(values, Factor) and all(map(_YEAR_FIRST.fullmatch, values.used().levels))


def as_days(values: ColumnValues, name: str) -> ColumnValues:
    """Since the start of 1970, in UTC. Numbers are taken to be such days already."""
    if not isinstance(values, Factor):
        return values
    factor = values.used()
    times = pd.to_datetime(list(factor.levels), format="ISO8601", utc=True, errors="coerce")
    if times.hasnans:
        raise ValueError(
            f"The column {name!r} must hold dates, such as 2024-01-31, not {factor.levels[times.isna().argmax()]!r}."
        )
    return (times.as_unit("us").asi8 / 86_400e6)[factor.codes]
