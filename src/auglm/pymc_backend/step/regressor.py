"""One variable's columns of the design, found by probing a predictor that is known to be linear in it."""

from collections.abc import Callable, Iterator

import numpy as np

from auglm.families.links import Tensor
from auglm.pymc_backend.step.graphs import Expression, Refusal, Values
from auglm.pymc_backend.step.selection import GaussianPrior

type Probe = Callable[[np.ndarray], np.ndarray]
"""The design times the variable's flattened entries."""

MOST_EFFECTS_PER_LEVEL = 32
MOST_DENSE_COLUMNS = 4096
MOST_DENSE_ENTRIES = 2**28


class Regressor:
    """If each row uses one level of the variable, that is held as `codes` and a few columns; otherwise it is dense.

    The sweep sees standard normals w, where the flattened value is `mean + factor @ w`, block by block.
    """

    def __init__(self, prior: GaussianPrior, slope_inputs: set[Tensor], changing: set[Tensor]) -> None:
        self.name, self.value, self.watched = prior.rv.name, prior.value, slope_inputs & changing
        self.entrywise = prior.entrywise
        self.read_mean, self.read_factor = Expression([prior.mean], changing), Expression([prior.factor], changing)

    def update_mean(self, values: Values) -> None:
        self.shape = values[self.value].shape
        self.mean = np.broadcast_to(self.read_mean(values)[0], self.shape).ravel()

    def update_factor(self, values: Values) -> None:
        (factor,) = self.read_factor(values)
        m = 1 if self.entrywise else self.shape[-1]
        self.factor = np.broadcast_to(factor, self.shape if self.entrywise else (*self.shape, m)).reshape(-1, m, m)

    def discover(self, probe: Probe, rows: int) -> None:
        """Set `index`, the entries arranged as (level, column), and `codes`, with -1 where a row uses no level."""
        self.witness = np.random.default_rng(0).standard_normal(len(self.mean))
        for index in self._arrangements():
            self.index = index
            columns, numbered = self._columns(probe, 1.0), self._columns(probe, np.arange(len(self.index)))
            largest = np.abs(columns).argmax(axis=0), np.arange(rows)
            used = columns[largest] != 0
            levels = np.divide(numbered[largest], columns[largest], out=np.zeros(rows), where=used)
            self.codes = np.where(used, levels.clip(0, len(self.index) - 1).round(), -1).astype(np.int64)
            if self.update_columns(probe):
                return
        if len(self.mean) > MOST_DENSE_COLUMNS or len(self.mean) * rows > MOST_DENSE_ENTRIES:
            raise Refusal(
                f"{self.name} would need a dense design of {rows:,} by {len(self.mean):,}, as rows or its prior "
                f"tie its levels together; the limits are {MOST_DENSE_COLUMNS:,} columns and "
                f"{MOST_DENSE_ENTRIES:,} entries"
            )
        self.index = np.arange(len(self.mean))[None]
        self.update_columns(probe)

    @property
    def is_dense(self) -> bool:
        return len(self.index) == 1

    def _arrangements(self) -> Iterator[np.ndarray]:
        """A correlated prior fixes the arrangement. Otherwise any one axis may count the levels, or all together."""
        entries, m = np.arange(len(self.mean)), self.factor.shape[-1]
        found = [entries.reshape(-1, m)]
        if m == 1 and len(self.shape) > 1:
            found += [np.moveaxis(entries.reshape(self.shape), a, 0).reshape(n, -1) for a, n in enumerate(self.shape)]
        found.sort(key=len, reverse=True)
        return (index for index in found if len(index) > 1 and index.shape[1] <= MOST_EFFECTS_PER_LEVEL)

    def _columns(self, probe: Probe, weights: np.ndarray | float) -> np.ndarray:
        found = []
        for column in self.index.T:
            entries = np.zeros(len(self.mean))
            entries[column] = weights
            found.append(probe(entries))
        return np.array(found)

    def update_columns(self, probe: Probe) -> bool:
        """False if the rows no longer use the levels in `codes`, as when another variable picks them."""
        self.columns = self._columns(probe, 1.0)
        if self.is_dense:
            return True
        parts = self.columns * self.witness[self.index][self.codes].T * (self.codes >= 0)
        sizes = np.abs(parts).sum(axis=0)
        return bool((np.abs(probe(self.witness) - parts.sum(axis=0)) <= 1e-10 * sizes + 1e-14 * sizes.max()).all())

    def prior_offset(self) -> np.ndarray:
        """The design times the prior mean."""
        if self.is_dense:
            return self.mean @ self.columns
        return np.einsum("kn,nk->n", self.columns, self.mean[self.index][self.codes])

    def whitened_columns(self) -> np.ndarray:
        blocks, m, _ = self.factor.shape
        if m == 1:
            sds = self.factor.ravel()[self.index]
            return self.columns * (sds if self.is_dense else sds[self.codes]).T
        if self.is_dense:
            return (self.factor.mT @ self.columns.reshape(blocks, m, -1)).reshape(self.columns.shape)
        return np.einsum("an,nac->cn", self.columns, self.factor[self.codes])

    def whiten(self, value: np.ndarray) -> np.ndarray:
        """w, level by level."""
        centred = (value.ravel() - self.mean).reshape(len(self.factor), -1, 1)
        w = centred / self.factor if self.factor.shape[-1] == 1 else np.linalg.solve(self.factor, centred)
        return w.ravel()[self.index.ravel()]

    def unwhiten(self, w: np.ndarray) -> np.ndarray:
        flat = np.empty_like(self.mean)
        flat[self.index.ravel()] = w
        centred = np.einsum("bij,bj->bi", self.factor, flat.reshape(len(self.factor), -1))
        return (self.mean + centred.ravel()).reshape(self.shape)
