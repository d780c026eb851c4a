"""The average slope of a prediction in each of some data columns.

The predictors are linear in the design, so its derivative gives theirs exactly. Only the family's function of them is
differenced, on the scale of the link, where a column's units play no part. That is done once for many columns.
"""

from collections.abc import Iterable, Iterator
from itertools import batched

import numpy as np

from auglm.formula import Rows
from auglm.posterior.grid import Grid
from auglm.posterior.population import expectation
from auglm.posterior.predict import Prediction, thinned
from auglm.posterior.predictors import LinearPredictors

_STEP = 1e-5
_COLUMNS_AT_ONCE = 8


class Slopes:
    """Averages are shaped (cell, class, draw)."""

    def __init__(self, prediction: Prediction, grid: Grid) -> None:
        self.prediction, self.grid, self.specification = prediction, grid, prediction.specification
        self.modelled = [m for m, predictor in enumerate(self.specification.predictors) if not predictor.is_constant]
        self.average_gradient: np.ndarray | None = None

    def of(self, derivatives: Iterable[tuple[str, Rows]]) -> dict[str, np.ndarray]:
        """From the design's derivative in each column."""
        found: dict[str, np.ndarray] = {}
        even: dict[str, list[np.ndarray]] = {}

        def uneven() -> Iterator[tuple[str, LinearPredictors]]:
            for name, derivative in derivatives:
                if self._is_the_same_in_all_rows(derivative):
                    even[name] = self._changes(derivative.take(slice(1))).at(slice(1))
                else:
                    yield name, self._changes(derivative)

        for batch in batched(uneven(), _COLUMNS_AT_ONCE, strict=False):
            found |= self._go_through_rows(dict(batch))
        if even and self.average_gradient is None:
            self._go_through_rows({})
        for name, change in even.items():
            assert self.average_gradient is not None
            parts = [part * change[m][:, 0] for m, part in zip(self.modelled, self.average_gradient, strict=True)]
            found[name] = np.sum(parts, axis=0)
        return found

    def _changes(self, derivative: Rows, draws: int | None = None) -> LinearPredictors:
        one = self.prediction
        return LinearPredictors(
            self.specification, thinned(one.posterior, draws), derivative, one.key, one.where.averaged
        )

    def _is_the_same_in_all_rows(self, derivative: Rows) -> bool:
        changes = self._changes(derivative, draws=1)
        moves_sd = any(sd.any() for sd in changes.sds(slice(None)).values())
        return not moves_sd and all((change == change[:, :1]).all() for change in changes.at(slice(None)))

    def _go_through_rows(self, changes: dict[str, LinearPredictors]) -> dict[str, np.ndarray]:
        prediction, grid, count = self.prediction, self.grid, len(self.modelled)
        totals = grid.zeros(count + len(changes), prediction.width, prediction.predictors.size)
        for rows, eta in prediction.predictors:
            sds, loadings = prediction.sds(rows), prediction.predictors.loadings(rows)
            gradient = prediction.within_bounds(rows, eta, lambda eta: self._gradient(rows, eta, sds))  # noqa: B023
            for j in range(count):
                grid.add(totals[j], rows, gradient[..., j])
            for total, change in zip(totals[count:], changes.values(), strict=True):
                of_eta, of_loadings = change.at(rows), change.loadings(rows)
                moves = [of_eta[m] for m in self.modelled]
                for m, sd in sds.items():
                    product = sum(a * b for a, b in zip(loadings[m], of_loadings[m], strict=True))
                    moves.append(product / np.maximum(sd, 1e-300))
                for j, move in enumerate(moves):
                    grid.add(total, rows, gradient[..., j] * move[..., None])
        self.average_gradient = totals[:count]
        prediction.warn_of_bounds()
        return dict(zip(changes, totals[count:], strict=True))

    def _gradient(self, rows: slice, eta: list[np.ndarray], sds: dict[int, np.ndarray]) -> np.ndarray:
        """In each modelled predictor and then in each of `sds`, shaped (draw, row, class, that)."""

        def at_node(eta: list[np.ndarray], z: dict[int, float]) -> np.ndarray:
            partials = {m: self._partial(rows, eta, m) for m in self.modelled}
            parts = [*partials.values(), *(partials[m] * z[m] for m in z)]
            return np.stack(parts, axis=-1) if parts[1:] else parts[0][..., None]

        return expectation(at_node, eta, sds)

    def _partial(self, rows: slice, eta: list[np.ndarray], m: int) -> np.ndarray:
        if m == 0 and self.specification.family.is_bounded:
            step = _STEP * np.abs(eta[0])  # it must not cross a bound at 0
        else:
            step = np.full((1, 1), _STEP * max(eta[m].max(), -eta[m].min(), self.specification.predictors[m].size))
        above, below = (
            np.atleast_3d(self.prediction.pointwise(rows, [*eta[:m], moved, *eta[m + 1 :]]))
            for moved in (eta[m] + step, eta[m] - step)
        )
        return (above - below) * (0.5 / step[..., None])
