"""The linear predictors in every draw, a few rows at a time, so that no array has a place for each draw and row."""

from collections.abc import Collection, Iterator

import numpy as np

from auglm.formula import Rows
from auglm.posterior.limits import with_progress
from auglm.specification.specification import Posterior, Specification
from auglm.terms.base import Contribution

_CHUNK_CELLS = 2**15  # stays in the processor's cache


def _times(Z: np.ndarray, coefficients: np.ndarray) -> Contribution:
    coefficients = np.ascontiguousarray(coefficients)
    return lambda rows: Z[rows] @ coefficients


class LinearPredictors:
    """The family's predictors on some rows. Any group that the fit has not seen is drawn from its population."""

    def __init__(
        self,
        specification: Specification,
        posterior: Posterior,
        rows: Rows,
        key: int = 0,
        averaged: Collection[str] = (),
    ) -> None:
        """`key` settles the effects of unseen groups: a label gets the same ones wherever it occurs.

        The `averaged` factors add their population's mean, and `loadings` has its spread.
        """
        self.rows = rows
        self.shape = next(iter(posterior.values())).shape[:2]
        self.size = self.shape[0] * self.shape[1]
        draws = {name: values.reshape(self.size, *values.shape[2:]) for name, values in posterior.items()}
        self._sums = []
        self._loadings: dict[int, list[Contribution]] = {}
        for m, predictor in enumerate(specification.predictors):
            design, parts = predictor.design(rows), []
            for term in predictor.terms:
                if term.factor not in averaged:
                    parts.append(term.contribution(design, draws, self.size, key))
                    continue
                Z = next(columns.Z for columns in design.groups if columns.name == term.factor)
                mean, root = term.population(draws, self.size)
                parts += [_times(Z, mean[:, None])] * bool(mean.any())
                self._loadings.setdefault(m, []).extend(_times(Z, column) for column in root.T)
            self._sums.append((design.offset if design.offset.any() else None, [part for part in parts if part]))

    def at(self, rows: slice) -> list[np.ndarray]:
        """As the family takes them: each shaped (draw, row), or (draw, 1) for a parameter with no formula."""
        found = []
        for offset, (first, *others) in self._sums:
            eta = first(rows)
            for part in others:
                eta += part(rows)
            if offset is not None:
                eta += offset[rows, None]
            found += [eta.T] if eta.ndim == 2 else list(eta.mT)
        return found + [known[None, rows] for known in self.rows.known]

    def loadings(self, rows: slice) -> dict[int, list[np.ndarray]]:
        """A new group adds to predictor m each of its loadings, shaped (draw, row), times a standard normal."""
        return {m: [part(rows).T for part in parts] for m, parts in self._loadings.items()}

    def sds(self, rows: slice) -> dict[int, np.ndarray]:
        """The sd between new groups of each predictor that has averaged factors, shaped (draw, row)."""
        return {m: np.sqrt(sum(part**2 for part in parts)) for m, parts in self.loadings(rows).items()}

    def __iter__(self) -> Iterator[tuple[slice, list[np.ndarray]]]:
        np.empty(
            2**19
        )  # once it has freed a block this large, malloc reuses the chunks' memory instead of unmapping it
        step = max(1, _CHUNK_CELLS // self.size)
        for first in with_progress(range(0, len(self.rows), step), self.size):
            yield (rows := slice(first, first + step)), self.at(rows)
