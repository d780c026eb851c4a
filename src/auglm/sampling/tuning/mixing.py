"""How fast chains mix, measured quickly enough to choose the transitions per draw. It says nothing of convergence."""

import math

import numpy as np
from scipy.linalg import qr

from auglm.numerics.convergence import effective_size
from auglm.sampling.core.system import Effects, System

_MOST_EFFECTS = 16
_MOST_SHRUNK = 100
_LEAST_DRAWS = 10
_BATCH = 50
_OUTERMOST, _MOST_ROWS = 4, 1000


def autocorrelation_time(system: System, draws: np.ndarray, harmless: float) -> float:
    """Draws per effective draw for the slowest parameter, or `harmless` if none stands out.

    `draws` are positions shaped (chain, draw, parameter).
    """
    chains, length, _ = draws.shape
    if length < _LEAST_DRAWS:
        return harmless
    x = _series(_watched(system, draws.reshape(chains * length, -1)))
    n, squares = x.shape[1], np.vecdot(x, x)
    if not squares.any():
        return length  # nothing moved
    squares += 1e-30
    # Among many parameters, some look slow by chance. The first autocorrelation is the steadier guide to that.
    lag_one = np.vecdot(x[:, 1:], x[:, :-1]) / squares
    slow = lag_one - math.sqrt(2 * math.log(len(x)) / n) > 0.8 * (harmless - 1) / (harmless + 1)
    if length >= 4 * _BATCH:  # long enough to show a slow drift under fast noise
        slow |= _BATCH * _share_between(x, squares, _BATCH) > 0.7 * harmless
    return n / effective_size(x[slow].reshape(-1, chains, length).astype(float)).min() if slow.any() else harmless


def _share_between(x: np.ndarray, squares: np.ndarray, batch: int) -> np.ndarray:
    """The share of each series' variance that lies between its batches."""
    sums = x[:, : x.shape[1] // batch * batch].reshape(-1, batch) @ np.ones(batch, x.dtype)
    return np.vecdot(*[sums.reshape(len(x), -1)] * 2) / (batch * squares)


def _series(x: np.ndarray) -> np.ndarray:
    """Four centred series for each parameter, which stand in for its ranks, its folded ranks and its two tails."""
    series = np.empty((4, *x.shape), np.float32)
    body, spread, low, high = series
    np.subtract(x, x[:, :1], out=body, casting="same_kind")
    # A short run has too few draws beyond the 5% quantiles to judge them.
    ordered, tail = np.sort(body), max(x.shape[1] // 20, min(x.shape[1] // 6, 80))
    bottom, top = ordered[:, tail, None], ordered[:, -tail - 1, None]
    low[:], high[:] = body <= bottom, body >= top
    np.clip(body, bottom, top, out=body)
    body -= ordered[:, x.shape[1] // 2, None]
    body /= top - bottom + 1e-37
    np.abs(body, out=spread)
    series = series.reshape(-1, x.shape[1])
    series -= series.mean(axis=1, keepdims=True)
    return series


def _watched(system: System, positions: np.ndarray) -> np.ndarray:
    """theta, the coefficients, a spread of the effects and a few fitted values, shaped (parameter, draw)."""
    found = [positions[:, system.first_theta :].T]
    for c in system.coefficients:
        own = positions[:, c.places].T
        if c.is_wide:  # the rest follow their priors
            own = own[np.argsort(np.vecdot(own, own))[-_MOST_SHRUNK:]]
        found.append(own if c.basis is None else (c.basis / np.abs(c.basis).max(axis=1, initial=0)[:, None]) @ own)
    for effects in system.effects:
        levels = system.levels_of(effects)
        some = np.arange(0, levels, -(-levels * effects.k // _MOST_EFFECTS))
        found.append(positions[:, (effects.first + effects.stride * some[:, None] + np.arange(effects.k)).ravel()].T)
        if effects.columns:
            found.append(_at_outermost_rows(system, effects, positions))
    return np.concatenate(found)


def _at_outermost_rows(system: System, term: Effects, positions: np.ndarray) -> np.ndarray:
    """The fitted values where a penalised term is least certain, as at a curve's ends. No one effect shows those."""
    some = system.values[:, :: -(-system.values.shape[1] // _MOST_ROWS)]
    rows = qr(some[term.values :][: term.columns], mode="r", pivoting=True)[1][:_OUTERMOST]
    runs = [(e.first, e.values, e.columns) for e in system.effects if e.predictor == term.predictor]
    runs += [(c.first, c.values, c.size) for c in system.coefficients if c.predictor == term.predictor]
    parts = [positions[:, first : first + size] @ some[values : values + size, rows] for first, values, size in runs]
    return np.sum(parts, axis=0).T
