"""The cumulative family for PyMC, whose own ordered laws subtract probabilities and so lose the upper tail."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import pytensor.tensor as pt
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.utils import normalize_size_param

from auglm.families.links import Tensor
from auglm.families.pymc_binomial import log_logistic_cdf, log_normal_cdf

type LogTail = Callable[[Tensor, Tensor], Tensor]
"""From z and a condition to log(1 - F(z)) where that holds, and to log F(z) elsewhere."""


def _logistic_tail(z: Tensor, above: Tensor) -> Tensor:
    return log_logistic_cdf(pt.switch(above, -z, z))


def _normal_tail(z: Tensor, above: Tensor) -> Tensor:
    return log_normal_cdf(pt.switch(above, -z, z))


def _extreme_value_tail(z: Tensor, above: Tensor) -> Tensor:
    return pt.switch(above, -pt.exp(z), pt.log1mexp(-pt.exp(z)))


class CumulativeRV(SymbolicRandomVariable):
    extended_signature = "[rng],[size],(),(k)->[rng],()"
    log_tail: ClassVar[LogTail]

    @classmethod
    def rv_op(cls, eta: Any, thresholds: Any, *, size: Any = None, rng: Any = None) -> Any:
        inputs = [normalize_rng_param(rng), normalize_size_param(size), pt.as_tensor(eta), pt.as_tensor(thresholds)]
        rng, size, eta, thresholds = inputs
        next_rng, u = pt.random.uniform(pt.zeros_like(eta), 1, size=size, rng=rng, return_next_rng=True)
        y = (pt.log(u)[..., None] > cls.log_tail(thresholds - eta[..., None], pt.constant(0))).sum(axis=-1)
        return cls(inputs=inputs, outputs=[next_rng, y])(*inputs)


class CumulativeLogitRV(CumulativeRV):
    name, log_tail = "cumulative_logit", _logistic_tail
    _print_name = ("CumulativeLogit", r"\operatorname{CumulativeLogit}")


class CumulativeProbitRV(CumulativeRV):
    name, log_tail = "cumulative_probit", _normal_tail
    _print_name = ("CumulativeProbit", r"\operatorname{CumulativeProbit}")


class CumulativeCloglogRV(CumulativeRV):
    name, log_tail = "cumulative_cloglog", _extreme_value_tail
    _print_name = ("CumulativeCloglog", r"\operatorname{CumulativeCloglog}")


class CumulativeLaw(Discrete):
    """The position of a class, with P(y ≤ k) = F(thresholds[k] - eta)."""

    @classmethod
    def dist(cls, eta: Any, thresholds: Any, **options: Any) -> Any:
        return super().dist([eta, thresholds], **options)


def _support_point(rv: Any, size: Any, eta: Any, thresholds: Any) -> Any:
    point = (eta[..., None] > thresholds).sum(axis=-1)
    return point if rv_size_is_none(size) else pt.full(size, point)


def _log_density(log_tail: LogTail, value: Any, eta: Any, thresholds: Any) -> Any:
    """A larger tail less a smaller one, as in the compiled row. The outer classes' missing thresholds get finite
    stand-ins, since a branch that is not taken must still have a gradient."""
    thresholds, last = thresholds.flatten(), thresholds.size
    padded, k = pt.concatenate([thresholds[:1] - 1, thresholds, thresholds[-1:] + 1]), pt.clip(value, 0, last)
    lower, upper = padded[k] - eta, padded[k + 1] - eta
    above = pt.eq(k, last) | ((k > 0) & (lower > 0))
    larger, smaller = (log_tail(pt.switch(above, a, b), above) for a, b in ((lower, upper), (upper, lower)))
    is_inner = (k > 0) & (k < last)
    log_p = larger + is_inner * pt.log(-pt.expm1(pt.switch(is_inner, smaller - larger, -1.0)))
    return pt.switch(pt.eq(k, value), log_p, -math.inf)


class CumulativeLogit(CumulativeLaw):
    rv_type, rv_op = CumulativeLogitRV, CumulativeLogitRV.rv_op
    support_point, logp = _support_point, partial(_log_density, _logistic_tail)


class CumulativeProbit(CumulativeLaw):
    rv_type, rv_op = CumulativeProbitRV, CumulativeProbitRV.rv_op
    support_point, logp = _support_point, partial(_log_density, _normal_tail)


class CumulativeCloglog(CumulativeLaw):
    rv_type, rv_op = CumulativeCloglogRV, CumulativeCloglogRV.rv_op
    support_point, logp = _support_point, partial(_log_density, _extreme_value_tail)


LAWS = {"logit": CumulativeLogit, "probit": CumulativeProbit, "cloglog": CumulativeCloglog}
