"""Which of a model's variables augmentation can update, and why the others are left out."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor.random.basic import MvNormalRV, NormalRV

from auglm.families.links import Tensor
from auglm.messages import listing
from auglm.pymc_backend.effects import RawEffectsRV
from auglm.pymc_backend.graphs import Point
from auglm.pymc_backend.priors import Conditioned, JointPriorRV
from auglm.pymc_backend.step.graphs import Refusal, in_values, used_by
from auglm.pymc_backend.step.likelihoods import Observed, distribution_name, read_likelihood
from auglm.pymc_backend.step.linearity import slopes_of


class GaussianPrior(NamedTuple):
    """value = mean + factor @ standard normals, along the last axis."""

    rv: Tensor
    value: Tensor
    mean: Tensor
    factor: Tensor
    entrywise: bool = False
    """Whether the factor is instead each entry's sd."""


class Regression(NamedTuple):
    """A likelihood whose predictor is linear in these variables, which nothing else in the model uses."""

    likelihood: Observed
    priors: list[GaussianPrior]


def select(
    model: pm.Model, wanted: list[Tensor], users: dict[Tensor, list[Tensor]], point: Point
) -> tuple[list[Regression], dict[str, str]]:
    """The regressions that take in as many of the value variables `wanted` as they can, and the rest with reasons.

    Of two that multiply each other, as effects and their scale do, the one with more entries is taken.
    """
    found: dict[Tensor, Regression] = {}
    left_out = {}
    for value in sorted(wanted, key=lambda value: -point[value.name].size):
        rv = model.values_to_rvs[value]
        try:
            prior = _read_prior(model, rv)
            observed = _only_user(model, [user for user in users[value] if user is not rv])
            if observed not in found:
                found[observed] = Regression(read_likelihood(model, observed), [])
            likelihood, priors = found[observed]
            if value in used_by(x for x in (likelihood.trials, likelihood.dispersion) if x is not None):
                raise Refusal(f"it enters the scale, dispersion or trials of {observed.name}")
            slopes_of(likelihood.predictor, [value, *(other.value for other in priors)])
            priors.append(prior)
        except Refusal as reason:
            left_out[rv.name] = str(reason)
    return [regression for regression in found.values() if regression.priors], left_out


def _only_user(model: pm.Model, users: list[Tensor]) -> Tensor:
    if potentials := [user.name for user in users if user in model.potentials]:
        raise Refusal(f"the potential {listing(potentials)} uses it")
    if children := [user.name for user in users if user in model.free_RVs]:
        raise Refusal(f"the distribution of the free variable {listing(children)} uses it")
    if len(users) > 1:
        raise Refusal(f"more than one likelihood uses it: {listing(user.name for user in users)}")
    if not users:
        raise Refusal("no likelihood uses it")
    return users[0]


def _read_prior(model: pm.Model, rv: Tensor) -> GaussianPrior:
    op, value, transform = rv.owner.op, model.rvs_to_values[rv], model.rvs_to_transforms.get(rv)
    if isinstance(op, JointPriorRV) and isinstance(transform, Conditioned) and not op.dist_params(rv.owner):
        root, shift = (constant.data for constant in rv.owner.inputs[2:4])
        factor = np.linalg.solve(transform.T, np.linalg.inv(root))
        return GaussianPrior(rv, value, pt.constant(factor @ (shift - root @ transform.origin)), pt.constant(factor))
    if not isinstance(op, NormalRV | RawEffectsRV | MvNormalRV):
        named = op.dist_params(rv.owner) if isinstance(op, JointPriorRV) else [rv]
        raise Refusal(f"its prior is not Gaussian (Normal or MvNormal) but {listing(map(distribution_name, named))}")
    if transform is not None:
        raise Refusal(f"its prior is not Gaussian under the transform {transform.name!r}")
    if value.dtype != "float64":
        raise Refusal(f"it is {value.dtype}, and the compiled sweep works in float64")
    mean, spread = in_values(model, op.dist_params(rv.owner))
    if not isinstance(op, MvNormalRV):
        return GaussianPrior(rv, value, mean, spread, entrywise=True)
    return GaussianPrior(rv, value, mean, pt.linalg.cholesky(spread))
