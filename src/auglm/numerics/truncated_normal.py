"""Truncated normal variates, by rejection (Robert, 1995): exact however far out the cut lies."""

import math

import numpy as np

from auglm.numerics.jit import entry, inline, kernel
from auglm.numerics.variates import Rng, exponential, normal, uniform


@inline
def draw_positive_normal(rng: Rng, mean: float) -> float:
    """v ~ N(mean, 1) given v > 0. NaN gives NaN."""
    if mean > 0:
        while True:
            v = mean + normal(rng)
            if v > 0:
                return v
    if mean > -0.6:
        while True:
            v = mean + abs(normal(rng))
            if v > 0:
                return v
    # Propose v ~ Exponential(rate). The best rate solves rate (rate + mean) = 1.
    rate = 0.5 * (math.sqrt(mean * mean + 4) - mean) if mean > -1e100 else -mean
    while True:
        e = exponential(rng)
        if not (e - 1) ** 2 > 2 * rate * rate * exponential(rng):
            return e / rate


@kernel
def _draw_above(rng: Rng, a: float, width: float) -> float:
    """x - a, for x ~ N(0, 1) given a < x < a + width, where a is the end nearer to zero."""
    nearest = max(a, 0.0)
    if width * (1 + nearest) < 1:  # so narrow that the density is nearly flat
        while True:
            excess = width * uniform(rng)
            if (a + excess - nearest) * (a + excess + nearest) < 2 * exponential(rng):
                return excess
    while True:
        excess = draw_positive_normal(rng, -a)
        if not excess > width:
            return excess


@entry
def fill_truncated_normal(
    rng: Rng, mean: np.ndarray, sd: np.ndarray, lower: np.ndarray, upper: np.ndarray, out: np.ndarray
) -> None:
    """out[i] ~ N(mean[i], sd[i]²) given lower[i] < out[i] < upper[i]."""
    for i in range(len(out)):
        a, b = (lower[i] - mean[i]) / sd[i], (upper[i] - mean[i]) / sd[i]
        width = (upper[i] - lower[i]) / sd[i]
        if a < -40 and b > 40:  # no double is small enough to tell this from the whole line
            out[i] = mean[i] + sd[i] * normal(rng)
        elif abs(a) <= abs(b):
            out[i] = lower[i] + sd[i] * _draw_above(rng, a, width)
        else:
            out[i] = upper[i] - sd[i] * _draw_above(rng, -b, width)
