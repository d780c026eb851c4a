"""The linear predictors in every draw, a few rows at a time, so that no array has a place for each draw and row."""

import hashlib
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from auglm.formula import GroupTerm, Rows
from auglm.specification.specification import Component, Posterior, Specification
from auglm.terms.coefficient_priors import gaussian_root
from auglm.terms.group_priors import GroupPrior, correlated_pairs

_CHUNK_CELLS = 2**16  # stays in the processor's cache
_CACHED_CELLS = 2**23


class LinearPredictors:
    """The family's predictors on some rows. Any group that the fit has not seen is drawn from its population."""

    def __init__(self, specification: Specification, posterior: Posterior, rows: Rows, key: int = 0) -> None:
        """`key` settles the effects of unseen groups: a label gets the same ones wherever it occurs."""
        self.rows = rows
        self.shape = next(iter(posterior.values())).shape[:2]
        self.size = self.shape[0] * self.shape[1]
        self._parts = [_Part(specification, c, posterior, rows, key, self.size) for c in specification.components]
        self._scalar = []
        if (name := specification.auxiliary_name) and (auxiliary := specification.family.auxiliary):
            with np.errstate(divide="ignore"):
                self._scalar.append(auxiliary.link.forward(posterior[name]).reshape(-1, 1))

    def at(self, rows: slice) -> list[np.ndarray]:
        """As the family takes them: each shaped (draw, row), or (draw, 1) for a scalar auxiliary parameter."""
        return [*(part.at(rows).T for part in self._parts), *self._scalar]

    def __iter__(self) -> Iterator[tuple[slice, list[np.ndarray]]]:
        step = max(1, _CHUNK_CELLS // self.size)
        for first in range(0, len(self.rows), step):
            yield (rows := slice(first, first + step)), self.at(rows)


class _Part:
    def __init__(
        self, specification: Specification, component: Component, posterior: Posterior, rows: Rows, key: int, size: int
    ) -> None:
        self.design = component.predictor(rows)
        coefficients = posterior.get(component.name("coefficients"), np.empty(0))
        self.coefficients = np.ascontiguousarray(coefficients.reshape(size, len(self.design.columns)).T)
        trained = [term.name for term in component.predictor(specification.rows).groups]
        priors = dict(zip(trained, component.group_priors, strict=True))
        self.effects = [_Effects(component, term, priors[term.name], posterior, key) for term in self.design.groups]

    def at(self, rows: slice) -> np.ndarray:
        eta = self.design.X[rows] @ self.coefficients
        if (offset := self.design.offset[rows]).any():
            eta += offset[:, None]
        for effects in self.effects:
            eta += np.einsum("rk,rks->rs", effects.term.Z[rows], effects.at(rows))
        return eta


class _Effects:
    """One term's effects, arranged as (level, column, draw) so that a row reads one stretch of memory."""

    def __init__(
        self, component: Component, term: GroupTerm, prior: GroupPrior, posterior: Posterior, key: int
    ) -> None:
        self.component, self.term, self.prior, self.posterior, self.key = component, term, prior, posterior, key
        fitted = posterior[component.name("effects", term)]
        self.fitted = fitted.reshape(-1, *fitted.shape[2:])
        self.drawn: dict[int, np.ndarray] = {}

    @cached_property
    def _used(self) -> tuple[np.ndarray, np.ndarray]:
        """The fitted effects of the levels that the rows have, and each row's place among them."""
        size, known, k = self.fitted.shape
        levels, places = np.unique(self.term.codes, return_inverse=True)
        levels = levels[levels < known]
        table = np.empty((len(levels), k, size))
        for first in range(0, len(levels), 64):
            table[first : first + 64] = self.fitted[:, levels[first : first + 64]].transpose(1, 2, 0)
        return table, places

    def at(self, rows: slice) -> np.ndarray:
        table, places = self._used
        if places[rows].max() < len(table):
            return table[places[rows]]
        pairs = zip(places[rows], self.term.codes[rows], strict=True)
        return np.array([table[place] if place < len(table) else self._unseen(code) for place, code in pairs])

    def _unseen(self, code: int) -> np.ndarray:
        if code not in self.drawn:
            if len(self.drawn) * self.fitted[:, 0].size > _CACHED_CELLS:
                self.drawn.clear()
            name = ascii((self.component.name("effects", self.term), self.term.levels[code]))
            rng = np.random.default_rng([self.key, int.from_bytes(hashlib.sha256(name.encode()).digest())])
            mean, root = self._population
            self.drawn[code] = (mean + np.einsum("sij,sj->si", root, rng.standard_normal(root.shape[:2]))).T
        return self.drawn[code]

    @cached_property
    def _population(self) -> tuple[np.ndarray, np.ndarray]:
        return population(self.component, self.term, self.prior, self.posterior, len(self.fitted))


def population(
    component: Component, term: GroupTerm, prior: GroupPrior, posterior: Posterior, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of a level's effects, and a square root of their covariance in each of `size` draws."""
    k = len(term.columns)
    if prior.known:
        mean, inverse_root = gaussian_root(prior.known, k)
        return mean, np.broadcast_to(np.linalg.inv(inverse_root), (size, k, k))
    root = np.tile(np.eye(k), (size, 1, 1))
    if pairs := correlated_pairs(term):
        above, below = np.transpose(pairs)
        root[:, below, above] = posterior[component.name("cor", term)].reshape(size, -1)
        values, vectors = np.linalg.eigh(root)  # unlike Cholesky, it takes correlations that have rounded to ±1
        root = vectors * np.sqrt(np.maximum(values, 0))[:, None] @ vectors.mT
    return np.zeros(k), posterior[component.name("sd", term)].reshape(size, k, 1) * root
