"""How slowly chains mix, measured quickly enough to steer the sampler."""

import math

import numpy as np

from auglm.engines.system import System
from auglm.numerics.convergence import effective_size

_MOST_EFFECTS = 16
_LEAST_DRAWS = 10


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
    x = np.concatenate([x, x <= ordered[:, [tail]], x >= ordered[:, [-tail - 1]]])
    x -= x.mean(axis=1, keepdims=True)
    # Among many parameters, some look slow by chance. The first autocorrelation is the steadier guide to that.
    lag_one = np.vecdot(x[:, 1:], x[:, :-1]) / (np.vecdot(x, x) + 1e-300)
    slow = lag_one - math.sqrt(2 * math.log(len(x)) / x.shape[1]) > 0.8 * (harmless - 1) / (harmless + 1)
    return x.shape[1] / effective_size(x[slow].reshape(-1, chains, length)).min() if slow.any() else harmless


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
