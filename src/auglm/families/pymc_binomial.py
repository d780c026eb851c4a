"""Logit and probit likelihoods for PyMC, whose densities are cheap and stay finite in both tails.

With `p=invprobit(eta)` a row has no density beyond eta = 8.3, and the stable forms of `logit_p=` would handicap NUTS.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import pytensor.tensor as pt
from pymc.distributions.dist_math import binomln, check_parameters
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.graph.basic import Constant
from pytensor.tensor.random.utils import normalize_size_param

from auglm.families.links import Link, Logit, Probit

_TAIL = 35.0  # erfc underflows soon after


def log_logistic_cdf(z: Any) -> Any:
    """With no branch and one exp. The halves keep PyTensor from rewriting it as a softplus, which costs double."""
    return (z - abs(z)) / 2 - pt.log(0.5 + 0.5 * pt.exp(-abs(z))) - math.log(2)


def log_normal_cdf(z: Any) -> Any:
    """From erfc, continued into the lower tail by Laplace's continued fraction for the Mills ratio."""

    def inverse_mills(x: Any) -> Any:
        return x + 1 / (x + 2 / (x + 3 / x))

    near, far = pt.switch(z > -_TAIL, z, -_TAIL), pt.switch(z > -_TAIL, _TAIL, -z)
    beyond = (far * far - _TAIL**2) / 2 + pt.log(inverse_mills(far) / inverse_mills(_TAIL))
    return pt.log(pt.erfc(-near / math.sqrt(2)) / 2) - beyond


class LinkedBinomialRV(SymbolicRandomVariable):
    extended_signature = "[rng],[size],(),()->[rng],()"
    link: ClassVar[Link]

    @classmethod
    def rv_op(cls, n: Any, eta: Any, *, size: Any = None, rng: Any = None) -> Any:
        inputs = [normalize_rng_param(rng), normalize_size_param(size), pt.as_tensor(n), pt.as_tensor(eta)]
        rng, size, n, eta = inputs
        outputs = pt.random.binomial(n, cls.link.tensor_inverse(eta), size=size, rng=rng, return_next_rng=True)
        return cls(inputs=inputs, outputs=list(outputs))(*inputs)


class LogitBinomialRV(LinkedBinomialRV):
    name, link = "logit_binomial", Logit()
    _print_name = ("LogitBinomial", r"\operatorname{LogitBinomial}")


class ProbitBinomialRV(LinkedBinomialRV):
    name, link = "probit_binomial", Probit()
    _print_name = ("ProbitBinomial", r"\operatorname{ProbitBinomial}")


class LinkedBinomial(Discrete):
    """Binomial(n, F(eta)), for a distribution function with F(-eta) = 1 - F(eta)."""

    @classmethod
    def dist(cls, n: Any, eta: Any, **options: Any) -> Any:
        return super().dist([n, eta], **options)


def _support_point(rv: Any, size: Any, n: Any, eta: Any) -> Any:
    point = n * (eta > 0)
    return point if rv_size_is_none(size) else pt.full(size, point)


def _log_density(log_cdf: Callable[[Any], Any], value: Any, n: Any, eta: Any) -> Any:
    if isinstance(n, Constant) and (n.data == 1).all():
        log_p = log_cdf((2 * value - 1) * eta)
    else:
        log_p = binomln(n, value) + value * log_cdf(eta) + (n - value) * log_cdf(-eta)
    return check_parameters(pt.switch((value < 0) | (value > n), -math.inf, log_p), n >= 0, msg="n >= 0")


class LogitBinomial(LinkedBinomial):
    rv_type, rv_op = LogitBinomialRV, LogitBinomialRV.rv_op
    support_point, logp = _support_point, partial(_log_density, log_logistic_cdf)


class ProbitBinomial(LinkedBinomial):
    rv_type, rv_op = ProbitBinomialRV, ProbitBinomialRV.rv_op
    support_point, logp = _support_point, partial(_log_density, log_normal_cdf)
