"""The specification's priors as PyMC variables, each with a start and a transform that suit NUTS.

The starts are support points rather than `initval`s, because `pm.do` and `pm.observe` refuse a model with those.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.multivariate import LKJCorrRV
from pymc.distributions.transforms import Transform, _default_transform, logodds
from pymc.logprob.abstract import _logprob

from auglm.families.links import Tensor
from auglm.numerics.special import LOG_2PI
from auglm.priors.correlations import set_correlation_factor
from auglm.priors.prior import Prior

ONCE = "FAST_COMPILE"
"""The PyTensor mode for a graph that runs too few times to repay compiling."""


def _runs(value: Tensor, laws: Sequence[Tensor]) -> list[Tensor]:
    """The last entries of `value`, cut into one run for each law."""
    ends = np.cumsum([law.type.shape[0] for law in laws])
    ends += value.type.shape[0] - ends[-1:]
    return [value[end - law.type.shape[0] : end] for law, end in zip(laws, ends, strict=True)]


class JointPriorRV(SymbolicRandomVariable):
    """x[order] joins a Gaussian part and some independent `laws`. Given these, `root @ x - shift ~ N(0, I)`.

    The Gaussian part is held as a root of its precision, since raw-scale columns make its covariance singular to
    rounding.
    """

    name = "joint_prior"

    @classmethod
    def of(
        cls, title: str, start: np.ndarray, order: np.ndarray, root: np.ndarray, shift: np.ndarray, laws: list[Tensor]
    ) -> Tensor:
        constants = [pt.constant(array) for array in (start, order, root, shift)]
        inputs = [*constants, pm.Normal.dist(shape=(len(shift),)), *laws]
        inner = [variable.type() for variable in inputs]
        parts, g = inner[5:], len(shift)
        if g:
            ordered = inner[2][:, inner[1]]
            rest = ordered[:, g:] @ pt.concatenate(parts) if parts else 0
            parts = [pt.linalg.solve(ordered[:, :g], inner[4] + inner[3] - rest), *parts]
        draw = pt.concatenate(parts)[pt.argsort(inner[1])].reshape(start.shape)
        op = cls(inputs=inner, outputs=[pt.specify_shape(draw, start.shape)], ndim_supp=start.ndim)
        op._print_name = (title, rf"\operatorname{{{title}}}")
        return op(*inputs)

    def dist_params(self, node: Any) -> tuple:
        """What PyMC prints."""
        return tuple(node.inputs[5:])


@_support_point.register(JointPriorRV)
def _start(op: JointPriorRV, rv: Tensor, start: Tensor, *_: Tensor) -> Tensor:
    return start


@_logprob.register(JointPriorRV)
def _log_density(op: JointPriorRV, values: Sequence[Tensor], *inputs: Tensor, **_: Any) -> Tensor:
    _start, order, root, shift, _noise, *laws = inputs
    x, g = values[0].ravel(), len(shift.data)
    runs = _runs(pt.specify_shape(x[order], order.type.shape), laws)
    terms = [pm.logp(law, run).sum() for law, run in zip(laws, runs, strict=True)]
    if g:
        constant = np.linalg.slogdet(root.data[:, order.data[:g]])[1] - g * LOG_2PI / 2
        terms.append(constant - 0.5 * pt.sqr(root @ x - shift).sum())
    return sum(terms)


def transform_of(law: Tensor) -> Transform | None:
    """PyMC gives each constrained law its transform, but for this one."""
    return logodds if "LogitNormal" in type(law.owner.op).__name__ else _default_transform(law.owner.op, law)


class Piecewise(Transform):
    """PyMC's own transform for each of several constrained laws, side by side."""

    def __init__(self, laws: list[Tensor]) -> None:
        self.laws, self.size = laws, sum(law.type.shape[0] for law in laws)
        names = {transform_of(law).name for law in laws}  # type: ignore[union-attr]
        self.name = names.pop() if len(names) == 1 else "unconstrained"

    def _apply(self, method: str, value: Tensor) -> Tensor:
        runs = zip(self.laws, _runs(pt.specify_shape(value.ravel(), self.size), self.laws), strict=True)
        parts = [getattr(transform_of(law), method)(run, *law.owner.inputs) for law, run in runs]
        return pt.concatenate(parts).reshape((self.size,) * value.ndim)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self._apply("forward", value)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self._apply("backward", value)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self._apply("log_jac_det", value).sum()


class Conditioned(Transform):
    """coefficients = origin + T @ x. The last entries of x are what `constraints` makes of `centre + scale * value`,
    less `origin` there; the others are the value itself."""

    name, ndim_supp = "conditioned", 1

    def __init__(self, origin: np.ndarray, T: np.ndarray, constrained: np.ndarray, laws: list[Tensor], sds: np.ndarray):
        self.origin, self.T, self.free = origin, T, len(origin) - len(constrained)
        self.constraints = Piecewise(laws) if laws else None
        if self.constraints:
            self.at = origin[constrained]
            self.centre = self.constraints.forward(pt.constant(self.at)).eval(mode=ONCE)
            slopes = np.exp(self.constraints._apply("log_jac_det", pt.constant(self.centre)).eval(mode=ONCE))
            self.scale = np.minimum(1, sds / slopes)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        x = np.linalg.inv(self.T) @ (value - self.origin)
        if not self.constraints:
            return x
        unconstrained = self.constraints.forward(x[self.free :] + self.at)
        return pt.concatenate([x[: self.free], (unconstrained - self.centre) / self.scale])

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        if self.constraints:
            constrained = self.constraints.backward(self.centre + self.scale * value[self.free :])
            value = pt.concatenate([value[: self.free], constrained - self.at])
        return self.origin + self.T @ value

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        total = pt.constant(np.linalg.slogdet(self.T)[1], dtype="float64")
        if self.constraints:
            total += self.constraints.log_jac_det(self.centre + self.scale * value[self.free :])
            total += np.log(self.scale).sum()
        return total


class PartialCorrelations(Transform):
    """A correlation matrix's Cholesky factor from atanh of its partial correlations, as in the compiled samplers.

    Under LKJ these have exponential tails, where PyMC's default coordinates have polynomial ones.
    """

    name, ndim_supp = "partial", 1

    def __init__(self, k: int) -> None:
        self.k, self.below = k, np.tril_indices(k, -1)
        row, column = (index[:, None] for index in self.below)
        rows, columns = np.divmod(np.arange(k * k), k)
        self.own = 1.0 * ((rows == row) & (columns == column))
        self.later = 1.0 * ((rows == row) & (columns > column))
        """For each partial correlation, the entries of the factor that share the length that it leaves."""

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        entries = self.own @ value.ravel()
        return pt.arctanh(entries / pt.sqrt(1 - self.own @ self.later.T @ entries**2))

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        R = np.zeros((self.k, self.k), object)
        set_correlation_factor(value, self.k, R)
        return pt.stack([pt.as_tensor(entry, dtype="float64") for entry in R.flat]).reshape((self.k, self.k))

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return -pt.log(pt.cosh(value)) @ (2 + self.later @ self.own.sum(axis=0))


class CorrelationFactorRV(LKJCorrRV):
    """PyMC's own support point for LKJCorr compiles its whole random generator, only to find the shape."""


@_support_point.register(CorrelationFactorRV)
def _identity(op: CorrelationFactorRV, rv: Tensor, rng: Tensor, size: Tensor, k: Tensor, eta: Tensor) -> Tensor:
    return pt.eye(k)


def add_correlation_factor(name: str, k: int, eta: float) -> Tensor:
    """Add the Cholesky factor of an LKJ correlation matrix to the model in context."""
    rv = CorrelationFactorRV.rv_op(n=k, eta=np.float64(eta))
    return pm.modelcontext(None).register_rv(rv, name, default_transform=PartialCorrelations(k))


def nearest_inside(law: Tensor, wanted: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """Values near `wanted` that lie well inside the law's support: about `margin` towards its middle, or more."""
    middle = np.broadcast_to(_support_point(law.owner.op, law, *law.owner.inputs).eval(mode=ONCE), wanted.shape)
    middle = np.where(np.isfinite(middle), middle, wanted + margin)
    steps = np.minimum(margin * 2.0 ** np.arange(-1, 200)[:, None], np.abs(middle - wanted))
    candidates = wanted + np.sign(middle - wanted) * steps
    with np.errstate(all="ignore"):
        inside = np.isfinite(pm.logp(law, candidates).eval(mode=ONCE))
    return candidates[1 + (inside[:-1] & inside[1:]).argmax(axis=0), np.arange(len(wanted))]


def add_scales(name: str, priors: Sequence[Prior], wanted: np.ndarray, dims: tuple[str, ...]) -> Tensor:
    """Add independent positive parameters to the model in context, starting near `wanted`."""
    laws, values = [prior.in_pymc((1,)) for prior in priors], wanted.reshape(-1, 1)
    start = [nearest_inside(law, value, 1e-2 * value) for law, value in zip(laws, values, strict=True)]
    k = len(laws)
    rv = JointPriorRV.of("Prior", np.reshape(start, wanted.shape), np.arange(k), np.empty((0, k)), np.empty(0), laws)
    return pm.modelcontext(None).register_rv(rv, name, dims=dims, default_transform=Piecewise(laws))
