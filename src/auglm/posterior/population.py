"""Expectations over the population of groups, by quadrature.

A new group adds an independent normal to each predictor, so there is one dimension for each, however many terms it has.
"""

from collections.abc import Callable, Mapping
from functools import cache
from itertools import product

import numpy as np
from scipy.special import ndtri

type Integrand = Callable[[list[np.ndarray], dict[int, float]], np.ndarray]
"""From the predictors at a node, and the node's standard normal for each that varies, to (draw, row, ...)."""

_MOST_GRID_DIMENSIONS = 2
_SOBOL_POINTS = 2**11


@cache
def _nodes(dimensions: int, sd: float) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal nodes and their weights, for predictors whose sds are at most `sd`.

    The trapezoid rule converges geometrically once its step resolves the link, which Gauss-Hermite nodes do not when
    the sd is large. It reaches further for a larger sd, since exp(sd z) moves the mass out to z = sd.
    """
    if dimensions > _MOST_GRID_DIMENSIONS:
        from scipy.stats import qmc

        z = ndtri(qmc.Sobol(dimensions, rng=0).random(_SOBOL_POINTS // 2))
        z = np.vstack([z, -z])
        return z / z.std(axis=0), np.full(len(z), 1 / len(z))
    step, reach = 0.9 / np.sqrt(1 + 1.6 * sd**2), min(5.5 + sd, 26)
    line = step * np.arange(-(count := round(reach / step)), count + 1)
    z = np.array(list(product(line, repeat=dimensions)))
    weights = np.exp(-(z**2).sum(axis=1) / 2)
    kept = np.hypot.reduce(np.abs(z), axis=1) <= reach + step
    return z[kept], weights[kept] / weights[kept].sum()


def expectation(integrand: Integrand, eta: list[np.ndarray], sds: Mapping[int, np.ndarray]) -> np.ndarray:
    """`sds` has, for each predictor that varies between groups, its sd shaped (draw, row)."""
    if not sds:
        return integrand(eta, {})
    # Draws with like sds share a rule, so that a few large ones do not slow the rest.
    largest = np.max([sd.max(axis=1) for sd in sds.values()], axis=0)
    bounds, out = 2 ** np.ceil(np.log2(np.clip(largest, 0.5, 64))), None
    for bound in np.unique(bounds):
        chosen = np.flatnonzero(bounds == bound)
        centres, scales = (
            [values[chosen] if len(values) > 1 else values for values in eta],
            {m: sd[chosen] for m, sd in sds.items()},
        )
        total: np.ndarray = np.zeros(())
        for node, weight in zip(*_nodes(len(sds), bound), strict=True):
            z = dict(zip(sds, node, strict=True))
            moved = [centre + scales[m] * z[m] if m in z else centre for m, centre in enumerate(centres)]
            total = total + weight * integrand(moved, z)
        out = np.empty((len(largest), *total.shape[1:])) if out is None else out
        out[chosen] = total
    assert out is not None
    return out
