"""Rows that are alike have the same answers, so each is worked out once."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from auglm.formula import Design

_MANY_ROWS = 2000


class Distinct(NamedTuple):
    first: np.ndarray
    """The first row of each kind."""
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
        """`first`, as an index that copies nothing if it takes every row in order."""
        return slice(None) if np.array_equal(self.first, np.arange(len(self.kinds))) else self.first

    def by_group(self, design: Design, frame: pd.DataFrame) -> Distinct:
        """Many rows go in the order of the largest grouping column, so that its effects are read a few at a time."""
        names = [name for name in design.uses.groups if name in frame]
        if len(self.first) < _MANY_ROWS or not names:
            return self
        codes = max((pd.factorize(frame[name], sort=True)[0] for name in names), key=np.max)
        order = np.argsort(codes[self.first], kind="stable")
        return Distinct(self.first[order], np.argsort(order)[self.kinds])

    def totals(self, weights: np.ndarray) -> np.ndarray:
        return np.bincount(self.kinds, weights)
