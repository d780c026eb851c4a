"""Rows that are alike have the same answers, so each is worked out once."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Distinct(NamedTuple):
    first: np.ndarray
    """The first row of each kind, in the rows' order."""
    kinds: np.ndarray
    """For each row, its kind's position in `first`."""

    @classmethod
    def of(cls, rows: int, *tables: Iterable[Any]) -> Distinct:
        """Each table is a frame or some columns."""
        kinds = np.zeros(rows, np.int64)
        for table in tables:
            for column in (table[name] for name in table) if isinstance(table, pd.DataFrame) else table:
                if kinds[-1] < rows - 1:  # or else all rows differ already
                    codes, values = pd.factorize(column, use_na_sentinel=False)
                    kinds = pd.factorize(kinds * len(values) + codes)[0]
        return cls(np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1)), kinds)

    @property
    def rows(self) -> np.ndarray | slice:
        """`first`, as an index that copies nothing if all rows differ."""
        return self.first if len(self.first) < len(self.kinds) else slice(None)

    def totals(self, weights: np.ndarray) -> np.ndarray:
        return np.bincount(self.kinds, weights)
