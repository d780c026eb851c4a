"""Pólya-gamma variates (Polson, Scott and Windle, 2013).

PG(b, z) is the law of Σ_k g_k / d_k, with g_k ~ Gamma(b, 1) and d_k = 2π²(k - ½)² + z²/2.
"""

import math

import numpy as np

from auglm.numerics.jit import entry, inline, kernel
from auglm.numerics.special import exp, select
from auglm.numerics.variates import Rng, exponential, gamma, normal, uniform

_JOIN = 0.64  # where the two series for the density meet
_CUT = 1 / math.sqrt(_JOIN)
_RATE = (_CUT + math.sqrt(_CUT**2 + 4)) / 2
_LEVY_MASS = 4 / math.sqrt(2 * math.pi) * math.exp(_RATE**2 / 2 - _RATE * _CUT) / _RATE
_SQUEEZE = 1 - 3 * math.exp(-4 / _JOIN)
_MOST_EXACT_SUMMANDS = 4
_HUGE_TILT = 40.0


@inline
def _draw_inverse_gaussian(rng: Rng, mean: float, shape: float) -> float:
    """Michael, Schucany and Haas (1976), with the root written so that it does not cancel."""
    w = 0.5 * mean / shape * normal(rng) ** 2
    ratio = 1 + w + math.sqrt(w * (2 + w))
    return mean * select(uniform(rng) * (1 + ratio) < ratio, 1 / ratio, ratio)


@kernel
def _is_below_series(u: float, decay: float) -> bool:
    """Whether u < Σ_n (-1)^n (2n + 1) exp(-n (n + 1) decay). The partial sums bound it from both sides in turn."""
    total, n = 1.0, 1
    while True:
        total -= (2 * n + 1) * math.exp(-n * (n + 1) * decay)
        if u < total:
            return True
        total += (2 * n + 3) * math.exp(-(n + 1) * (n + 2) * decay)
        if u >= total:
            return False
        n += 2


@inline
def _draw_unit(rng: Rng, z: float) -> float:
    """PG(1, z) exactly, by Devroye's alternating series, as x/4.

    The envelope is an exponential right of the join. Left of it, it is an inverse Gaussian for a large tilt and
    1/(shifted exponential)² for a small one. Neither is cut to fit, so their masses need no normal distribution
    function; what falls outside is rejected with the rest.
    """
    c = 0.5 * z
    rate = math.pi**2 / 8 + 0.5 * c * c
    right_mass = 0.5 * math.pi * exp(-rate * _JOIN) / rate
    left_mass = _LEVY_MASS if c < 1.44 else 2 * exp(-c)
    while True:
        # One uniform picks the side; what is left of it serves as the uniform of the acceptance test.
        u = uniform(rng) * (right_mass + left_mass)
        if u < right_mass:
            x, height = _JOIN + exponential(rng) / rate, right_mass
        elif c < 1.44:
            root = _CUT + exponential(rng) * (1 / _RATE)
            x = 1 / (root * root)
            u, height = u - right_mass, left_mass * exp(-0.5 * ((root - _RATE) ** 2 + c * c * x))
        else:
            x = _draw_inverse_gaussian(rng, 1 / c, 1.0)
            u, height = u - right_mass, select(x < _JOIN, left_mass, 0.0)
        if u < _SQUEEZE * height:
            return 0.25 * x
        if u < height and _is_below_series(u / height, 2 / x if x < _JOIN else 0.5 * math.pi**2 * x):
            return 0.25 * x


@inline
def _reciprocal_sums(z: float) -> tuple[float, float, float]:
    """Σ_k d_k^-r for r = 1, 2, 3. The r-th cumulant of PG(b, z) is b (r - 1)! times the r-th of these."""
    x = 0.5 * z
    v = x * x
    if x < 0.03:  # the closed forms cancel here
        return (
            1 / 4 - v * (1 / 12 - v * (1 / 30 - v * 17 / 1260)),
            1 / 24 - v * (1 / 30 - v * (17 / 840 - v * 31 / 2835)),
            1 / 120 - v * (17 / 1680 - v * 31 / 3780),
        )
    e = exp(-z)
    tanh, sech2 = (1 - e) / (1 + e), 4 * e / (1 + e) ** 2
    excess = tanh - x * sech2
    return tanh / (4 * x), excess / (16 * x * v), (3 * excess - 2 * v * sech2 * tanh) / (128 * x * v * v)


@kernel
def _draw_by_series(rng: Rng, b: float, z: float) -> float:
    """PG(b, z) at a cost that does not depend on b: the first terms of the sum exactly, then one shifted gamma
    with the mean, variance and skewness of all the others."""
    first, second, third = _reciprocal_sums(z)
    total = 0.0
    for k in range(2 + int(z / 4) + (2 if b < 10 else 0)):
        weight = 1 / (2 * math.pi**2 * (k + 0.5) ** 2 + 0.5 * z * z)
        total += weight * gamma(rng, b)
        first, second, third = first - weight, second - weight**2, third - weight**3
    scale = third / second
    shape = b * second / scale**2
    return total + (b * first - shape * scale) + scale * gamma(rng, shape)


@inline
def draw_polya_gamma(rng: Rng, b: float, z: float) -> float:
    """PG(b, z) for any b ≥ 0 and z: exactly for whole b up to 4, else with three exact moments. NaN gives NaN."""
    z = abs(z)
    if not (0 < b < np.inf and z < np.inf):
        return 0 * (b + z)
    if z > _HUGE_TILT:  # the density is an inverse Gaussian's, but for a relative b exp(-z)
        return _draw_inverse_gaussian(rng, 0.5 * b / z, 0.25 * b * b)
    if b > _MOST_EXACT_SUMMANDS or b != int(b):
        return _draw_by_series(rng, b, z)
    total = 0.0
    for _ in range(int(b)):
        total += _draw_unit(rng, z)
    return total


@entry
def fill_polya_gamma(rng: Rng, b: np.ndarray, z: np.ndarray, out: np.ndarray) -> None:
    """out[i] ~ PG(b[i], z[i]). `out` may be `b` or `z`."""
    for i in range(len(out)):
        out[i] = draw_polya_gamma(rng, b[i], z[i])
