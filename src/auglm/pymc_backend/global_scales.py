"""Coefficients that share an unknown scale, as PyMC variables in coordinates that have no funnel."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform

from auglm.families.links import Tensor
from auglm.pymc_backend.priors import Conditioned, add_scales
from auglm.terms.global_scales import GlobalScale

_FIRST_LAW = 5
"""Among the inputs of a `JointPriorRV`."""


def add_law(name: str, scale: GlobalScale, wanted: float) -> Tensor:
    """Add τ, and a horseshoe's local scales, to the model in context. Returns the coefficients' law given those."""
    given, shape, tau = scale.given, scale.columns.shape, add_scales(name, [scale.prior], np.array(wanted), ())
    if given.name == "Horseshoe":
        return pm.Normal.dist(0, scale.mixture.sd(tau, pm.HalfCauchy(f"{name}_local", 1, shape=shape)), shape=shape)
    parameters = {key: tau if value is given.scale_prior else value for key, value in given.parameters.items()}
    return getattr(pm, given.name).dist(**parameters, shape=shape)


class PartlyCentred(Transform):
    """`inner`, but NUTS moves each coefficient of the first few laws in units of its posterior given its scale.

    Where the prior is the narrower, that is the non-centred form; where the data are, it is the centred one.
    """

    name, ndim_supp = "partly_centred", 1

    def __init__(self, inner: Conditioned, scales: tuple[GlobalScale, ...], R: np.ndarray) -> None:
        columns, self.inner, self.laws = np.concatenate([one.columns for one in scales]), inner, len(scales)
        self.slots = slice(inner.free - len(columns), inner.free)
        self.units, self.estimate = inner.T[columns, self.slots].diagonal(), inner.origin[columns]
        self.information = np.sum((R @ inner.T[:, self.slots] / self.units) ** 2, axis=0)
        self.mean = np.concatenate([np.broadcast_to(one.mixture.mean, one.columns.shape) for one in scales])

    def _conditional(self, inputs: tuple[Any, ...]) -> tuple[Tensor, Tensor]:
        """The mean and sd of those entries of the inner transform's value."""
        laws = inputs[_FIRST_LAW:][: self.laws]
        scale = pt.concatenate(
            [pt.broadcast_to(law.owner.op.dist_params(law.owner)[-1], law.type.shape) for law in laws]
        )
        held = 1 / (1 + self.information * scale**2)
        return held * (self.mean - self.estimate) / self.units, scale * pt.sqrt(held) / self.units

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        (mean, sd), x = self._conditional(inputs), self.inner.forward(value)
        return x[self.slots].set((x[self.slots] - mean) / sd)

    def _inner_value(self, value: Tensor, inputs: tuple[Any, ...]) -> Tensor:
        mean, sd = self._conditional(inputs)
        return value[self.slots].set(mean + sd * value[self.slots])

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self.inner.backward(self._inner_value(value, inputs))

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self.inner.log_jac_det(value) + pt.log(self._conditional(inputs)[1]).sum()
