"""The basic variates, drawn in compiled code straight from one of NumPy's bit generators.

A `Generator` would need reference counting, which the kernels do without.
"""

import math

import numpy as np
from numba import typeof
from numba.np.random.distributions import random_standard_exponential as exponential
from numba.np.random.distributions import random_standard_gamma as gamma
from numba.np.random.generator_core import next_double as uniform
from numba.np.random.generator_core import next_uint64
from numpy.random import BitGenerator as Rng

from auglm.numerics.jit import inline, kernel

__all__ = ["RNG_TYPE", "Rng", "exponential", "gamma", "normal", "uniform"]

RNG_TYPE = typeof(np.random.SFC64(0))

_TAIL = 3.654152885361009  # where 256 layers of equal area just reach the top of the density


def _layer_widths() -> np.ndarray:
    """The bottom layer is widened to hold the tail's area too."""
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    widths = [area / height, _TAIL]
    for _ in range(254):
        height += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    return np.array([*widths, 0.0])


_WIDTHS = _layer_widths()
_HEIGHTS = np.exp(-(_WIDTHS**2) / 2)


@inline
def normal(rng: Rng) -> float:
    """N(0, 1) by the ziggurat (Marsaglia and Tsang, 2000). numba's own branches on the sign, which doubles its cost."""
    while True:
        bits = np.int64(np.uint64(next_uint64(rng)))
        layer = bits & 255
        x = (bits >> 11) * 2.0**-52 * _WIDTHS[layer]
        if abs(x) < _WIDTHS[layer + 1]:
            return x
        x = _normal_at_edge(rng, layer, x)
        if x != 0:
            return x


@kernel
def _normal_at_edge(rng: Rng, layer: int, x: float) -> float:
    """The one draw in seventy that may lie outside the density. Zero means that it does."""
    if layer:
        height = _HEIGHTS[layer] + uniform(rng) * (_HEIGHTS[layer + 1] - _HEIGHTS[layer])
        return x if height < math.exp(-x * x / 2) else 0.0
    while True:
        tail = math.sqrt(_TAIL**2 - 2 * math.log(1 - uniform(rng)))
        if uniform(rng) * tail < _TAIL:
            return math.copysign(tail, x)
