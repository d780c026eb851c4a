"""The rows that an answer averages over, with their weights and the cells that `by` puts them in."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from auglm.formula import Design
from auglm.formula.columns import ColumnValues, to_frame
from auglm.formula.factors import Factor
from auglm.formula.roles import training_column, trial_columns
from auglm.messages import listing, offending_rows, unknown
from auglm.posterior.distinct import Distinct
from auglm.posterior.limits import room_for
from auglm.posterior.predict import checked_trials
from auglm.specification.specification import Specification

FEWER_CELLS = "Ask for fewer levels, or fewer values of by."


def column_names(argument: str, given: object) -> list[str]:
    names = [] if given is None else [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"{argument} must be a column's name or a list of names, not {type(given).__name__}.")
    return list(dict.fromkeys(names))


def labels_of(values: ColumnValues) -> tuple[np.ndarray, pd.Index]:
    """Each row's position among the values in sorted order, and those values. A declared order is kept."""
    if not isinstance(values, Factor):
        codes, found = pd.factorize(values, sort=True)
        is_whole = found.dtype.kind == "f" and (found % 1 == 0).all() and np.abs(found).max() < 2**53
        return codes, pd.Index(found.astype(np.int64) if is_whole else found)
    levels = pd.Index(values.levels)
    if values.source in ("integers", "floats"):
        levels = pd.to_numeric(levels)
    return values.codes, levels


class Columns:
    """Complete rows of some columns: the training rows, or those of `data`."""

    def __init__(self, specification: Specification, data: Any, named: Sequence[str], used: Iterable[str] = ()) -> None:
        """The `named` columns must be there, and the `used` ones are read if they are."""
        design, self.values = specification.design, {}
        table = None if data is None else design.table(data)
        present = design.frame.columns if table is None else table.keys
        for name in named:
            if name not in present:
                raise unknown(
                    "column", name, present, "A fit keeps only the model's columns: pass data=." * (not table)
                )
        names = [name for name in dict.fromkeys([*used, *named]) if name in present]
        if table is None:
            self.values, index = {name: training_column(design, name) for name in names}, design.frame.index
        else:
            rows = table.complete_rows(names)
            self.values, index = {name: table.own(name, rows) for name in names}, table.index_at(rows)
        self.frame = to_frame(self.values, index)

    def cells(self, by: Sequence[str], rows: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, pd.Index | None]:
        """For these rows, each one's position among the combinations of `by` that they have, and those in order."""
        cells = np.zeros(len(self.frame), np.int64)[rows]
        if not by:
            return cells, None
        labelled = [labels_of(self.values[name]) for name in by]
        for codes, labels in labelled:
            cells = pd.factorize(cells * len(labels) + codes[rows], sort=True)[0]
        example = np.empty(cells.max() + 1, np.intp)
        example[cells] = np.arange(len(cells))
        levels = [labels[codes[rows][example]] for codes, labels in labelled]
        return cells, pd.MultiIndex.from_arrays(levels, names=by) if by[1:] else levels[0].rename(by[0])

    def weights(self, name: str) -> np.ndarray:
        if isinstance(values := self.values[name], Factor):
            raise ValueError(f"The weights {name!r} must be numbers, not labels such as {listing(values.levels, 3)}.")
        if (negative := values < 0).any():
            raise ValueError(
                f"The weights {name!r} are negative in {offending_rows(negative, self.frame.index, values)}."
            )
        return values.astype(float)


@dataclass(frozen=True, eq=False)
class Grid:
    frame: pd.DataFrame
    shares: np.ndarray
    """Each row's positive weight. Those of a cell add up to one."""
    cells: np.ndarray
    """Each row's position in `index`."""
    index: pd.Index | None
    """The values of `by`."""

    @classmethod
    def of(cls, specification: Specification, data: Any, needed: Iterable[str], by: object, weights: object) -> Grid:
        """Without `weights`, a row counts once for each of its trials and times its weight, where those are given."""
        if not isinstance(weights, str | None):
            raise ValueError(f"weights must be a column's name, not {type(weights).__name__}. Add them to the data.")
        design, names = specification.design, column_names("by", by)
        used = [*needed, *trial_columns(design), *design.uses.known, *design.uses.weights]
        columns = Columns(specification, data, [*names, *filter(None, [weights])], used)
        frame = columns.frame
        if weights:
            counts = columns.weights(weights)
        elif data is None:
            counts = specification.outcome.counts
        else:
            has_trials = all(name in frame for name in trial_columns(design))
            trials = checked_trials(design.new_trials(frame), frame.index) if has_trials else None
            counts = np.ones(len(frame)) if trials is None else trials
            counts = counts if (own := design.new_weights(frame)) is None else counts * own
        if not (counted := counts > 0).any():
            raise ValueError(f"Every row has zero {'weight' if weights else 'trials'}, so there is nothing to average.")
        rows = slice(None) if counted.all() else counted
        cells, index = columns.cells(names, rows)
        return cls(frame[rows], counts[rows] / np.bincount(cells, counts[rows])[cells], cells, index)

    def merged(self, design: Design, columns: Collection[str] | None) -> Grid:
        """Cell by cell, with one row for all that agree in these columns; with None, with every row."""
        first, shares = np.arange(len(self.cells)), self.shares
        if columns is not None:
            distinct = Distinct.of(len(self.cells), [self.cells], self.frame[self.frame.columns.intersection(columns)])
            distinct = distinct.by_group(design, self.frame)
            first, shares = distinct.first, distinct.totals(shares)
        order = np.argsort(self.cells[first], kind="stable")
        return Grid(self.frame.iloc[first[order]], shares[order], self.cells[first[order]], self.index)

    def zeros(self, quantities: int, classes: int, draws: int) -> np.ndarray:
        """Room for averages, shaped (quantity, cell, class, draw)."""
        cells = 1 if self.index is None else len(self.index)
        totals = room_for(draws, quantities * cells * classes, remedy=FEWER_CELLS).reshape(-1, cells, classes, draws)
        totals[:] = 0
        return totals

    def add(self, totals: np.ndarray, rows: slice, values: np.ndarray) -> None:
        """Add to (cell, class, draw) the part of some rows of a merged grid, shaped (draw, row) or with classes."""
        cells, shares, values = self.cells[rows], self.shares[rows], np.atleast_3d(values)
        if cells[0] == cells[-1]:
            totals[cells[0]] += shares @ values.T if values.shape[2] > 1 else shares @ values[..., 0].T
        else:
            starts = np.flatnonzero(np.diff(cells, prepend=-1))
            totals[cells[starts]] += np.add.reduceat(shares[:, None, None] * values.transpose(1, 2, 0), starts)
