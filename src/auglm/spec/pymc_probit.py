"""A probit likelihood for PyMC. With `p=invprobit(eta)` a row has no density beyond eta = 8.3, and the stable form
of `logit_p=` costs five times as much, which would handicap NUTS."""

import math
from typing import Any

import pytensor.tensor as pt
from pymc.distributions.dist_math import binomln, check_parameters
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.graph.basic import Constant
from pytensor.tensor.random.utils import normalize_size_param

_TAIL = 35.0  # erfc underflows soon after


def log_normal_cdf(z: Any) -> Any:
    """From erfc, continued into the lower tail by Laplace's continued fraction for the Mills ratio."""

    def inverse_mills(x: Any) -> Any:
        return x + 1 / (x + 2 / (x + 3 / x))

    near, far = pt.switch(z > -_TAIL, z, -_TAIL), pt.switch(z > -_TAIL, _TAIL, -z)
    beyond = (far * far - _TAIL**2) / 2 + pt.log(inverse_mills(far) / inverse_mills(_TAIL))
    return pt.log(pt.erfc(-near / math.sqrt(2)) / 2) - beyond


class ProbitBinomialRV(SymbolicRandomVariable):
    name = "probit_binomial"
    extended_signature = "[rng],[size],(),()->[rng],()"
    _print_name = ("ProbitBinomial", r"\operatorname{ProbitBinomial}")

    @classmethod
    def rv_op(cls, n: Any, eta: Any, *, size: Any = None, rng: Any = None) -> Any:
        inputs = [normalize_rng_param(rng), normalize_size_param(size), pt.as_tensor(n), pt.as_tensor(eta)]
        rng, size, n, eta = inputs
        outputs = pt.random.binomial(n, pt.erfc(-eta / math.sqrt(2)) / 2, size=size, rng=rng, return_next_rng=True)
        return cls(inputs=inputs, outputs=list(outputs))(*inputs)


class ProbitBinomial(Discrete):
    """Binomial(n, Φ(eta))."""

    rv_type = ProbitBinomialRV
    rv_op = ProbitBinomialRV.rv_op

    @classmethod
    def dist(cls, n: Any, eta: Any, **options: Any) -> Any:
        return super().dist([n, eta], **options)

    def support_point(rv: Any, size: Any, n: Any, eta: Any) -> Any:
        point = n * (eta > 0)
        return point if rv_size_is_none(size) else pt.full(size, point)

    def logp(value: Any, n: Any, eta: Any) -> Any:
        if isinstance(n, Constant) and (n.data == 1).all():
            log_p = log_normal_cdf((2 * value - 1) * eta)
        else:
            log_p = binomln(n, value) + value * log_normal_cdf(eta) + (n - value) * log_normal_cdf(-eta)
        return check_parameters(pt.switch((value < 0) | (value > n), -math.inf, log_p), n >= 0, msg="n >= 0")
