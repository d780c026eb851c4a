"""The linear predictors in every draw, a few rows at a time, so that no array has a place for each draw and row."""

from collections.abc import Iterator

import numpy as np

from auglm.formula import Rows
from auglm.specification.specification import Posterior, Specification

_CHUNK_CELLS = 2**16  # stays in the processor's cache


class LinearPredictors:
    """The family's predictors on some rows. Any group that the fit has not seen is drawn from its population."""

    def __init__(self, specification: Specification, posterior: Posterior, rows: Rows, key: int = 0) -> None:
        """`key` settles the effects of unseen groups: a label gets the same ones wherever it occurs."""
        self.rows = rows
        self.shape = next(iter(posterior.values())).shape[:2]
        self.size = self.shape[0] * self.shape[1]
        draws = {name: values.reshape(self.size, *values.shape[2:]) for name, values in posterior.items()}
        self._sums = []
        for predictor in specification.predictors:
            design = predictor.design(rows)
            parts = [term.contribution(design, draws, self.size, key) for term in predictor.terms]
            self._sums.append((design.offset, [part for part in parts if part]))

    def at(self, rows: slice) -> list[np.ndarray]:
        """As the family takes them: each shaped (draw, row), or (draw, 1) for a parameter with no formula."""
        found = []
        for offset, (first, *others) in self._sums:
            eta = first(rows)
            for part in others:
                eta += part(rows)
            if offset[rows].any():
                eta += offset[rows, None]
            found.append(eta.T)
        return found

    def __iter__(self) -> Iterator[tuple[slice, list[np.ndarray]]]:
        step = max(1, _CHUNK_CELLS // self.size)
        for first in range(0, len(self.rows), step):
            yield (rows := slice(first, first + step)), self.at(rows)
