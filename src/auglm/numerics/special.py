"""Special functions without branches or library calls, so that LLVM vectorises the loops that use them.

Each is accurate to about 1e-14, tails included. They can be called from compiled code only.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numpy.polynomial.polynomial import polydiv, polyfromroots, polyval

from auglm.numerics.jit import inline, instructions

LOG_2 = math.log(2)
LOG_2PI = math.log(2 * math.pi)
_ROUNDER = 1.5 * 2.0**52  # adding it leaves an integer in the low bits of a double


@instructions(polyval)
def _polynomial(_: Any, x: Any, coefficients: Any) -> Any:
    """c[0] + c[1] x + ..., by Estrin's scheme, whose short chains of operations overlap in the processor."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        power, fused = args[0], ["contract"]
        terms = [builder.extract_value(args[1], i) for i in range(len(coefficients))]
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            odd_one_out = terms[len(terms) // 2 * 2 :]
            terms = [builder.fadd(a, builder.fmul(b, power, flags=fused), flags=fused) for a, b in pairs] + odd_one_out
            power = builder.fmul(power, power)
        return terms[0]

    return types.float64(types.float64, coefficients), generate


@instructions(lambda x: np.float64(x).view(np.int64) if isinstance(x, float) else np.int64(x).view(np.float64))
def _reinterpret(_: Any, x: Any) -> Any:
    """The bits of a double as an integer, or the reverse."""
    other = types.int64 if x == types.float64 else types.float64
    return other(x), lambda context, builder, signature, args: builder.bitcast(args[0], context.get_value_type(other))


@instructions(lambda condition, if_true, if_false: np.float64(if_true if condition else if_false))
def select(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """`if_true if condition else if_false`, with no jump."""
    signature = types.float64(types.boolean, types.float64, types.float64)
    return signature, lambda context, builder, signature, args: builder.select(*args)


def _economised(series: list[float], low: float, high: float, terms: int) -> tuple[float, ...]:
    """A shorter series that is as good on [low, high]: the same first term, and the rest through Chebyshev's nodes."""
    nodes = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(terms - 1) + 0.5) / (terms - 1))
    return series[0], *polydiv(series[1:], polyfromroots(nodes))[1].tolist()


_EXP_SERIES = _economised([1 / math.factorial(k) for k in range(16)], -LOG_2 / 2, LOG_2 / 2, 11)
_TWICE_ATANH = [2 / (2 * k + 1) for k in range(20)]  # over s, in powers of s²
_ATANH_SERIES = _economised(_TWICE_ATANH, 0, (3 - math.sqrt(8)) ** 2, 7)
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))


@inline
def exp(x: float) -> float:
    """exp(x) = 2^k exp(r) with |r| ≤ log(2)/2. Stays positive and finite: x is held to [-708, 709]."""
    x = select(x < -708.0, -708.0, select(x > 709.0, 709.0, x))
    k = np.floor(x * (1 / LOG_2) + 0.5)
    two_to_k = _reinterpret((_reinterpret(k + _ROUNDER) + 1023) << 52)
    return two_to_k * _polynomial(x - k * LOG_2, _EXP_SERIES)


@inline
def log(x: float) -> float:
    """log(2^k m) = k log 2 + 2 atanh((m - 1)/(m + 1)) with m near 1. NaN unless 0 < x < inf."""
    bits = _reinterpret(x)
    k = (bits - _SQRT_HALF_BITS) >> 52
    m = _reinterpret(bits - (k << 52))
    s = (m - 1) / (m + 1)
    value = (_reinterpret(k + _ROUNDER_BITS) - _ROUNDER) * LOG_2 + s * _polynomial(s * s, _ATANH_SERIES)
    return select((x > 0.0) & (x < np.inf), value, np.nan)


@inline
def log1p(x: float) -> float:
    """log(1 + x), with the part of x that the sum rounds away added back."""
    total = 1 + x
    return log(total) + (x - (total - 1)) * (1 / total)


_LOG1P_SERIES = _economised(_TWICE_ATANH, 0, 1 / 9, 9)


@inline
def log1p_of_fraction(x: float) -> float:
    """log(1 + x) for x in [-1/2, 1], where the series needs no reduction of range."""
    s = x / (2 + x)
    return s * _polynomial(s * s, _LOG1P_SERIES)


_EXPM1_SERIES = _EXP_SERIES[1:]


@inline
def expm1(x: float) -> float:
    """exp(x) - 1."""
    return select(abs(x) < 0.3, x * _polynomial(x, _EXPM1_SERIES), exp(x) - 1)


# The Chebyshev interpolant of (x + 5) Φ(-x)/φ(x) in t = (x - 5)/(x + 5), as a power series.
_MILLS_SERIES = (
    1.928081047153132, -1.6678665951889629, 1.2415470615789994, -0.7859110755459684,
    0.413644715562569, -0.17325473410635983, 0.05212550460742409, -0.00750328257196217,
    -0.001999976427470707, 0.0013658575171905446, -0.00014877804374425365, -0.00012472937184281066,
    4.168586352905171e-05, 9.959981685827277e-06, -6.755485103651344e-06, -8.141217989868119e-07,
    9.19524359704162e-07, 7.637977846326943e-08, -8.104496593199832e-08, -6.260512634736184e-09,
)  # fmt: skip


@inline
def mills_ratio(x: float) -> float:
    """Φ(-x)/φ(x) for x ≥ 0."""
    reciprocal = 1 / (x + 5)
    return _polynomial((x - 5) * reciprocal, _MILLS_SERIES) * reciprocal


_STIRLING_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_STIRLING_SLOPE = tuple(-(2 * k + 1) * c for k, c in enumerate(_STIRLING_SERIES))
_RISING = tuple(float(c) for c in np.poly(-np.arange(1, 8)))  # (1 + r)(1 + 2r)...(1 + 7r)
_RISING_SLOPE = tuple(k * c for k, c in enumerate(_RISING))[1:]


@inline
def stirling_error(x: float) -> tuple[float, float]:
    """δ(x) = log Γ(x) - (x - ½) log x + x - ½ log 2π, and its derivative.

    Densities written with δ keep their digits at shapes where differences of log Γ would cancel. The series is
    taken at z = x + 8 and brought back by Γ(x + 1) = x Γ(x).
    """
    z = x + 8
    r, w = 1 / x, 1 / z
    log_z_over_x, rising = log1p(8 * r), _polynomial(r, _RISING)
    value = w * _polynomial(w * w, _STIRLING_SERIES) + (z - 0.5) * log_z_over_x - 8 - log(rising)
    slope = w * w * _polynomial(w * w, _STIRLING_SLOPE) + log_z_over_x - (z - 0.5) * 8 * r * w
    return value, slope + r * r * _polynomial(r, _RISING_SLOPE) / rising
