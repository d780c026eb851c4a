"""How slowly chains mix, measured quickly enough to steer the sampler."""

import math

import numpy as np

from auglm.engines.system import System
from auglm.numerics.convergence import effective_size

_MOST_EFFECTS = 16
_LEAST_DRAWS = 10
_BATCH = 50


def autocorrelation_time(system: System, draws: np.ndarray, harmless: float) -> float:
    """Draws per effective draw for the slowest parameter, in its mean or its tails, or `harmless` if none is slow.

    `draws` are positions shaped (chain, draw, parameter).
    """
    chains, length, _ = draws.shape
    if length < _LEAST_DRAWS:
        return harmless
    x = _watched(system, draws.reshape(chains * length, -1))
    if not (x[:, ::length] != x[:, length - 1 :: length]).any():
        return length  # nothing moved
    # A short run has too few draws beyond the 5% quantiles to judge them.
    ordered, tail = np.sort(x), max(x.shape[1] // 20, min(x.shape[1] // 6, 80))
    series = np.empty((3, *x.shape), np.float32)
    series[0] = (x - ordered[:, [tail]]) / (ordered[:, [-tail - 1]] - ordered[:, [tail]] + 1e-300)
    series[1], series[2] = series[0] <= 0, series[0] >= 1
    x = series.reshape(-1, x.shape[1])
    x -= x.mean(axis=1, keepdims=True)
    squares = np.vecdot(x, x) + 1e-30
    # Among many parameters, some look slow by chance. The first autocorrelation is the steadier guide to that.
    lag_one = np.vecdot(x[:, 1:], x[:, :-1]) / squares
    slow = lag_one - math.sqrt(2 * math.log(len(x)) / x.shape[1]) > 0.8 * (harmless - 1) / (harmless + 1)
    if length >= 4 * _BATCH:  # long enough to show a slow drift under fast noise
        means = x[:, : x.shape[1] // _BATCH * _BATCH].reshape(len(x), -1, _BATCH) @ np.full(
            _BATCH, 1 / _BATCH, np.float32
        )
        slow |= _BATCH * means.var(axis=1) > 0.7 * harmless * squares / x.shape[1]
    return (
        x.shape[1] / effective_size(x[slow].reshape(-1, chains, length).astype(float)).min() if slow.any() else harmless
    )


def _watched(system: System, positions: np.ndarray) -> np.ndarray:
    """theta, the coefficients and a spread of group effects, shaped (parameter, draw)."""
    found = [positions[:, system.first_theta :].T]
    for c in system.coefficients:
        own = positions[:, c.first : c.first + c.size].T
        found.append(own if c.basis is None else c.basis @ own)
    for effects in system.effects:
        levels = system.levels[effects.factor]
        some = np.arange(0, levels, -(-levels * effects.k // _MOST_EFFECTS))
        found.append(positions[:, (effects.first + effects.stride * some[:, None] + np.arange(effects.k)).ravel()].T)
    return np.ascontiguousarray(np.concatenate(found))
