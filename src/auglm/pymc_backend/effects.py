"""Raw group effects as a PyMC variable: independent normals, which NUTS moves in units of their conditional posterior.

Where the data say little of a level, its coordinate is the raw effect itself. Where they say much, it is the effect's
distance from where the data put it. So the sds make no funnel, and the coefficients move with the effects following.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.transforms import Transform
from pymc.logprob.abstract import _logprob

from auglm.families.links import Tensor
from auglm.pymc_backend.pilot import GroupColumn, Guess


class RawEffectsRV(SymbolicRandomVariable):
    """The normal law that is its first input. A transform sees only its variable's inputs, so the rest are for that."""

    name, _print_name = "raw_effects", ("Normal", r"\operatorname{Normal}")

    def dist_params(self, node: Any) -> tuple:
        law = node.inputs[0].owner
        return law.op.dist_params(law)


@_support_point.register(RawEffectsRV)
def _start(op: RawEffectsRV, rv: Tensor, law: Tensor, factor: Tensor, pull: Tensor) -> Tensor:
    return op.transform.backward(pt.zeros(law.type.shape), law, factor, pull)


@_logprob.register(RawEffectsRV)
def _log_density(op: RawEffectsRV, values: Sequence[Tensor], law: Tensor, *_: Tensor, **__: Any) -> Tensor:
    return pm.logp(law, values[0])


class Standardised(Transform):
    """Each raw effect less its conditional mean, over its conditional sd, given those in the columns before it.

    A level's effects are u = factor @ raw. Given the earlier columns, the log-likelihood's slope in column c is taken
    to be pull[c] - information[c] @ u, where `information` is a lower triangle for each level.
    """

    name = "standardised"

    def __init__(self, information: np.ndarray, widths: np.ndarray) -> None:
        self.information, self.widths, self.k = information, widths, information.shape[-1]

    def _conditional(self, law: Tensor, factor: Tensor, pull: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """(mean, precision, slopes), where the mean falls by `slopes[c]` times the raw effect in column c."""
        own = pt.diagonal(factor)
        precision = self.widths**-2.0 + own**2 * self.information.diagonal(0, 1, 2).copy()
        gain, later = own / precision, np.tri(self.k, k=-1)
        rows = [(self.information * later[:, [c]]).reshape(-1, self.k) for c in range(self.k - 1)]
        return gain * pull, precision, [gain * (A @ factor[:, c]).reshape((-1, self.k)) for c, A in enumerate(rows)]

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        mean, precision, slopes = self._conditional(*inputs)
        return (value - mean + sum(slope * value[:, c, None] for c, slope in enumerate(slopes))) * pt.sqrt(precision)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        mean, precision, slopes = self._conditional(*inputs)
        raw = mean + value / pt.sqrt(precision)
        for c, slope in enumerate(slopes):
            raw = raw - slope * raw[:, c, None]
        return raw

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return -pt.log(self._conditional(*inputs)[1]) / 2


class Rotated(Standardised):
    """The same for `rotation.T` times the raw effects, which have the same prior."""

    def __init__(self, information: np.ndarray, widths: np.ndarray, rotation: np.ndarray) -> None:
        super().__init__(information, widths)
        self.rotation = rotation

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return super().forward(self.rotation.T @ value, *inputs)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self.rotation @ super().backward(value, *inputs)


def add_raw_effects(
    name: str, dims: tuple[str, ...] | None, widths: np.ndarray, factor: Tensor, guess: Guess,
    columns: list[GroupColumn], coefficients: Tensor | None, earlier: dict[str, Tensor],
) -> Tensor:  # fmt: skip
    """Add one term's raw effects to the model in context. `earlier` has the effects of the terms before it."""
    levels, k = shape = len(columns[0].effects), len(columns)
    if not guess.evidence:
        return pm.Normal(name, 0, widths, dims=dims, shape=shape)
    evidence, information = [guess.evidence[column] for column in columns], np.zeros((levels, k, k))
    pull = pt.constant(np.column_stack([each.pull for each in evidence]))
    if coefficients is not None:
        slopes = np.stack([each.by_coefficients for each in evidence], axis=1).reshape(levels * k, -1)
        pull -= (slopes @ (coefficients - guess.coefficients)).reshape(shape)
    for parent, holder in columns[0].parents.items():
        couplings = np.column_stack([each.by_columns[parent] for each in evidence])
        pull -= couplings * earlier[parent.term][:, parent.position][holder][:, None]
    for c, each in enumerate(evidence):
        information[:, c, : c + 1] = np.column_stack([*(each.by_columns[b] for b in columns[:c]), each.information])

    inputs = [pm.Normal.dist(0, widths, shape=shape), pt.as_tensor(factor), pull]
    inner = [variable.type() for variable in inputs]
    op = RawEffectsRV(inputs=inner, outputs=[inner[0].copy()], ndim_supp=0)
    rotation = columns[0].rotation
    op.transform = Standardised(information, widths) if rotation is None else Rotated(information, widths, rotation)
    return pm.modelcontext(None).register_rv(op(*inputs), name, dims=dims, default_transform=op.transform)
