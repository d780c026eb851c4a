"""Between the compiled samplers' position and the point of a model from `to_pymc()`."""

import numpy as np
import pymc as pm

from auglm.pymc_backend.graphs import Point
from auglm.pymc_backend.step.raw import Conversion
from auglm.sampling.core.pack import Packed, covariance_factor
from auglm.sampling.core.system import Effects


class Coordinates:
    """The two differ in the coefficients' basis, and in that PyMC's group effects are raw and then standardised."""

    def __init__(self, model: pm.Model, packed: Packed) -> None:
        origin, self.system = model.auglm_origin, packed.system
        name = {rv: model.rvs_to_values[rv].name for rv in origin.free}
        self.to_raw, self.from_raw = (Conversion(model, origin.free, to_raw, many=True) for to_raw in (True, False))

        self.affine: list[tuple[str, np.ndarray, np.ndarray, np.ndarray]] = []
        """(name, index, shift, A), for value = shift + A @ position[index]."""
        for basis in packed.bases:
            if p := len(basis.T):
                transform = model.rvs_to_transforms[model[basis.name]]
                shift, A = (np.linalg.solve(transform.T, x) for x in (basis.origin - transform.origin, basis.T))
                self.affine.append((name[model[basis.name]], basis.first + np.arange(p), shift, A))

        self.scaled: list[tuple[str, np.ndarray, int]] = []
        """(name, index, factor), for value = factor * position[index]."""
        if origin.auxiliary is not None:
            factor = 1 + packed.specification.prior_is_on_square
            self.scaled.append((name[origin.auxiliary], np.array(packed.auxiliary), factor))

        self.effects: list[tuple[str, np.ndarray, list[Effects], np.ndarray | None]] = []
        for component, term, blocks, _ in packed.terms:
            raw, sd, correlations, known = origin.effects[component.name("effects", term)]
            index = blocks[0].first + np.arange(len(term.levels) * len(term.columns)).reshape(len(term.levels), -1)
            self.effects.append((name[raw], index, blocks, known))
            if sd is not None:
                own = [np.split(self._theta_index(block), [block.k]) for block in blocks]
                self.scaled.append((name[sd], np.concatenate([sds for sds, _ in own]), 1))
                self.scaled += [(name[L], at, 1) for L, (_, at) in zip(correlations, own, strict=True) if len(at)]

    def _theta_index(self, block: Effects) -> np.ndarray:
        return self.system.first_theta + block.theta + np.arange(block.theta_size)

    def _factor(self, positions: np.ndarray, blocks: list[Effects], known: np.ndarray | None) -> np.ndarray:
        """F, for effects = raw @ F.T."""
        if known is not None:
            return known
        F, first = np.zeros((*positions.shape[:-1], blocks[0].stride, blocks[0].stride)), 0
        for block in blocks:
            own, first = slice(first, first + block.k), first + block.k
            F[..., own, own] = covariance_factor(positions[..., self._theta_index(block)], block.k)
        return F

    def points(self, positions: np.ndarray) -> Point:
        """From positions shaped (draw, parameter)."""
        found = {name: shift + positions[..., index] @ A.T for name, index, shift, A in self.affine}
        found |= {name: factor * positions[..., index] for name, index, factor in self.scaled}
        for name, index, blocks, known in self.effects:
            found[name] = positions[..., index] @ np.linalg.inv(self._factor(positions, blocks, known)).mT
        return self.from_raw(found)

    def position(self, point: Point) -> np.ndarray:
        position = np.empty_like(self.system.start)
        point = {name: x[0] for name, x in self.to_raw({name: x[None] for name, x in point.items()}).items()}
        for name, index, shift, A in self.affine:
            position[index] = np.linalg.solve(A, point[name] - shift)
        for name, index, factor in self.scaled:
            position[index] = point[name] / factor
        for name, index, blocks, known in self.effects:
            position[index] = point[name] @ self._factor(position, blocks, known).T
        return position
