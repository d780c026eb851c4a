"""Adding the terms' variables to a PyMC model, each with a start and a transform that suit NUTS."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from auglm.families.links import Tensor
from auglm.priors.prior import Prior
from auglm.pymc_backend.effects import add_raw_effects
from auglm.pymc_backend.global_scales import PartlyCentred, add_law
from auglm.pymc_backend.pilot import Guess
from auglm.pymc_backend.priors import JointPriorRV, add_correlation_factor, add_scales
from auglm.pymc_backend.start import find_start
from auglm.pymc_backend.structures import add_unit_effects
from auglm.pymc_backend.thresholds import add_thresholds
from auglm.specification.specification import Predictor, Specification
from auglm.terms.base import storable
from auglm.terms.coefficient_priors import CoefficientPrior
from auglm.terms.gaussian import GroupedGaussian, OrderedGaussian, PenalisedGaussian
from auglm.terms.structures.base import Structure


class FreeVariables(NamedTuple):
    """Those of one term."""

    b: Tensor
    """Its coefficients, its constant to this `power`, or its raw effects."""
    power: int = 1
    sd: Tensor | None = None
    correlations: Sequence[Tensor | None] = ()
    """The Cholesky factor of each block that has several columns."""
    known_factor: np.ndarray | None = None
    """With a known covariance, the effects are `b @ known_factor.T`."""
    has_global_scales: bool = False


class Builder:
    """The `PymcBuilder` for one predictor of the model in context."""

    def __init__(self, specification: Specification, predictor: Predictor, guess: Guess) -> None:
        self.specification, self.predictor, self.guess = specification, predictor, guess
        self.dims = {variable.name: variable.dims for variable in specification.variables}
        self.model = pm.modelcontext(None)
        self.free: dict[str, FreeVariables] = {}
        self._effects: dict[str, Tensor] = {}
        self._coefficients: Tensor | None = None

    def add_predictor(self) -> Tensor:
        design = self.predictor.design(self.specification.rows)
        self._room = find_start(self.specification, self.predictor, self.guess, ()).room
        parts = [place.term.add_to_pymc(design, self) for place in self.guess.places]
        parts = [part for part in parts if part is not None]
        if design.offset.any() or not design.columns:
            parts.append(pt.constant(design.offset))
        return pt.add(*parts) if len(parts) > 1 else parts[0]

    def record(self, values: dict[str, Tensor]) -> dict[str, Tensor]:
        for name in values:
            if name not in self.model.named_vars:
                pm.Deterministic(name, values[name], dims=self.dims[name])
        return {name: self.model[name] for name in values}

    def constant(self, name: str, free_name: str, prior: Prior, power: int) -> Tensor:
        free_name += "_parameter" * (free_name == self.specification.response_name)
        wanted = self.predictor.parameter.link.inverse(self.guess.coefficients[0]) ** power
        self.free[name] = FreeVariables(add_scales(free_name, [prior], np.array(wanted), ()), power)
        return self.free[name].b

    def coefficients(self, name: str, prior: CoefficientPrior) -> Tensor:
        shared, prefix = [j for scale in prior.scales for j in scale.columns], self.predictor.parameter.prefix
        inner, self._room = find_start(self.specification, self.predictor, self.guess, prior.independent, shared)
        order = np.concatenate([prior.gaussian, np.array(shared, int), *(columns for columns, _ in prior.independent)])
        scales = zip(prior.scales, self.guess.global_scales, strict=True)
        laws = [add_law(storable(prefix + scale.label), scale, wanted) for scale, wanted in scales]
        laws += [other.in_pymc(columns.shape) for columns, other in prior.independent]
        rv = JointPriorRV.of("Prior" if laws else "Gaussian", inner.origin, order, prior.root, prior.shift, laws)
        transform = PartlyCentred(inner, prior.scales, self.guess.root) if shared else inner
        self._coefficients = self.model.register_rv(rv, name, dims=self.dims[name], default_transform=transform)
        self.free[name] = FreeVariables(rv, has_global_scales=bool(shared))
        return rv

    def thresholds(self, gaussian: OrderedGaussian, prior: Prior, is_centred: bool) -> Tensor:
        guess = self.guess.coefficients[:-1] - self.guess.coefficients[-1]
        rv = add_thresholds(gaussian, prior, is_centred, guess, self.dims[gaussian.name])
        self.free[gaussian.name] = FreeVariables(rv)
        return rv

    def penalised(self, gaussian: PenalisedGaussian, name: Callable[[str], str], sd: Prior) -> Tensor:
        (column,) = columns = [c for c in self.guess.columns if c.term == gaussian.name]
        reach = 3 * np.abs(gaussian.Z).sum(axis=1).max() + 1e-300
        scale = add_scales(name("sd"), [sd], np.array(min(column.sd, self._room / reach)), ())
        raw = add_raw_effects(
            name("raw_effects"), None, np.ones(1), scale[None, None], self.guess, columns, self._coefficients, {}
        )
        self.free[gaussian.name] = FreeVariables(raw, sd=scale, correlations=[None])
        return raw[:, 0] * scale

    def structured(
        self, gaussian: GroupedGaussian, name: Callable[[str], str], sd: Prior, structure: Structure
    ) -> Tensor:
        theta, reach = self.guess.theta[gaussian.name], 6 * np.sqrt(structure.variance) * np.abs(gaussian.Z).max()
        scale = add_scales(name("sd"), [sd], np.minimum(np.exp(theta[:1]), self._room / reach), self.dims[name("sd")])
        return scale * add_unit_effects(gaussian, name, structure)[:, None]

    def effects(
        self, gaussian: GroupedGaussian, name: Callable[[str], str], sds: Sequence[Prior], eta: float
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """A level's effects are `factor @ raw`, for independent normal raw effects."""
        columns, dims = [c for c in self.guess.columns if c.term == gaussian.name], self.dims[gaussian.name]
        sd = cor = known = None
        widths = np.ones(len(columns))
        correlations: list[Tensor | None] = []
        if gaussian.precision is None:
            reach = 3 * np.sqrt(max(gaussian.blocks)) * np.abs(gaussian.Z).max(axis=0) + 1e-300
            sd = add_scales(name("sd"), sds, np.minimum([c.sd for c in columns], self._room / reach), dims[1:])
            correlations, R, cor = _add_correlations(gaussian.blocks, name, eta)
            factor = sd[:, None] * R
        else:
            # Under a wide prior the raw effects are wide instead, so that a jitter of 1 moves the predictor little.
            root = np.linalg.cholesky(np.linalg.inv(gaussian.precision))
            widths = np.maximum(1, np.abs(gaussian.Z @ root).max(axis=0) / min(self.predictor.size, self._room / 2))
            factor = known = root / widths
        raw = add_raw_effects(
            name("raw_effects"), dims, widths, factor, self.guess, columns, self._coefficients, self._effects
        )
        self.free[gaussian.name] = FreeVariables(raw, 1, sd, correlations, known)
        self._effects[gaussian.name] = raw * sd if sd is not None and cor is None else raw @ factor.T
        return self._effects[gaussian.name], sd, cor


def _add_correlations(
    blocks: tuple[int, ...], name: Callable[[str], str], eta: float
) -> tuple[list[Tensor | None], Tensor, Tensor | None]:
    """Each block's Cholesky factor, that of all the columns, and the correlations below the diagonals."""
    R = pt.constant(np.eye(sum(blocks)))
    pairs: list[Tensor] = []
    factors: list[Tensor | None] = [None] * len(blocks)
    for block, (k, end) in enumerate(zip(blocks, accumulate(blocks), strict=True)):
        if k > 1:
            factors[block] = L = add_correlation_factor(name("cor_factor" + f"_{block}" * bool(pairs)), k, eta)
            R = R[end - k : end, end - k : end].set(L)
            pairs.append((L @ L.T)[np.tril_indices(k, -1)])
    return factors, R, pt.concatenate(pairs) if pairs else None
