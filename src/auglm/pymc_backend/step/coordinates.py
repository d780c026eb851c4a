"""Between the compiled samplers' position and the point of a model from `to_pymc()`."""

import numpy as np
import pymc as pm

from auglm.pymc_backend.graphs import Point
from auglm.pymc_backend.priors import Conditioned
from auglm.pymc_backend.step.raw import Conversion
from auglm.pymc_backend.thresholds import LogGaps
from auglm.sampling.core.order import Order
from auglm.sampling.core.pack import Packed, Place
from auglm.terms.gaussian import GroupedGaussian, PenalisedGaussian, scales_of, theta_by_block


class Coordinates:
    """The two differ in the coefficients' basis, and in that PyMC's group effects are raw and then standardised."""

    def __init__(self, model: pm.Model, packed: Packed) -> None:
        origin, self.system = model.auglm_origin, packed.system
        name, entries = {rv: model.rvs_to_values[rv].name for rv in origin.free}, np.arange(len(self.system.start))
        self.to_raw, self.from_raw = (Conversion(model, origin.free, to_raw, many=True) for to_raw in (True, False))
        self.affine: list[tuple[str, np.ndarray, np.ndarray, np.ndarray]] = []
        """(name, index, shift, A), for value = shift + A @ position[index]."""
        self.effects: list[tuple[str, Place, np.ndarray | None]] = []
        self.thresholds: list[tuple[str, Order, LogGaps]] = []
        for place in packed.places:
            if not (free := origin.of_terms.get(place.gaussian.name)):
                continue
            if isinstance(place.gaussian, GroupedGaussian | PenalisedGaussian):
                self.effects.append((name[free.b], place, free.known_factor))
                if free.sd is not None:
                    sds, partials = zip(*theta_by_block(entries[place.theta], place.gaussian.blocks), strict=True)
                    same = zip([free.sd, *free.correlations], [np.concatenate(sds), *partials], strict=True)
                    for rv, at in same:
                        if len(at):
                            A = np.eye(len(at)) if rv.ndim else np.ones(1)
                            self.affine.append((name[rv], at, np.zeros(A.shape[1:]), A))
            elif isinstance(transform := model.rvs_to_transforms[free.b], Conditioned):
                shift, A = (np.linalg.solve(transform.T, x) for x in (place.origin - transform.origin, place.T))
                self.affine.append((name[free.b], entries[place.b], shift, A))
            elif isinstance(transform, LogGaps) and self.system.order:
                self.thresholds.append((name[free.b], self.system.order, transform))
            else:  # a constant, whose value in PyMC is a number
                self.affine.append(
                    (name[free.b], entries[place.b], free.power * place.origin[0], free.power * place.T[0])
                )

    def factor(self, positions: np.ndarray, place: Place, known: np.ndarray | None) -> np.ndarray:
        """F, for effects = raw @ F.T."""
        if known is not None:
            return known
        assert isinstance(place.gaussian, GroupedGaussian | PenalisedGaussian)
        sd, R = scales_of(positions[..., place.theta], place.gaussian.blocks)
        return sd[..., None] * R

    def points(self, positions: np.ndarray) -> Point:
        """From positions shaped (draw, parameter)."""
        found = {name: shift + positions[..., index] @ A.T for name, index, shift, A in self.affine}
        for name, place, known in self.effects:
            found[name] = place.read(positions)[0] @ np.linalg.inv(self.factor(positions, place, known)).mT
        found |= {name: gaps.standardised(order.centred(positions)) for name, order, gaps in self.thresholds}
        return self.from_raw(found)

    def position(self, point: Point) -> np.ndarray:
        position = self.system.start.copy()  # with the local scales, which PyMC has integrated out
        point = {name: x[0] for name, x in self.to_raw({name: x[None] for name, x in point.items()}).items()}
        for name, index, shift, A in self.affine:
            position[index] = np.linalg.solve(np.atleast_2d(A), np.atleast_1d(point[name] - shift))
        for name, place, known in self.effects:
            position[place.b] = (point[name] @ self.factor(position, place, known).T).ravel()
        for name, order, gaps in self.thresholds:
            order.set_centred(position, gaps.centred(point[name]))
        return position
