"""Independent proposals u ~ N(0, I), for data so tall that the Gaussian approximation is all but exact.

They need no gradient and do not depend on the chain, so one pass through the rows can weigh a whole queue of them.
"""

from typing import NamedTuple

import numpy as np

from auglm.families.likelihood import Likelihood, Tile
from auglm.numerics.jit import section
from auglm.numerics.variates import Rng, normal, uniform
from auglm.numerics.vectors import dot
from auglm.sampling.core.gaussian import Core, Rows, colour
from auglm.sampling.core.metropolis import acceptance
from auglm.sampling.core.prior import log_prior
from auglm.sampling.split_hmc.density import FORCE, B, U, copy_point, log_likelihood

_ROWS = 512  # few enough that a wide design stays in the processor's cache while the queue is weighed


class Queue(NamedTuple):
    points: np.ndarray
    densities: np.ndarray
    """The `log_joint` of each."""


@section
def fill_queue(rng: Rng, likelihood: Likelihood, rows: Rows, core: Core, tile: Tile, queue: Queue, length: int) -> None:
    for k in range(length):
        point = queue.points[k]
        for j in range(point.shape[1]):
            point[U, j] = normal(rng)
        colour(core, point[U], point[B])
        queue.densities[k] = core.of_theta[0] + log_prior(core.priors, core.P, core.Lambda, point[B], point[FORCE])
    for first in range(0, rows.y.shape[1], _ROWS):
        size = min(_ROWS, rows.y.shape[1] - first)
        for k in range(length):
            queue.densities[k] += log_likelihood(likelihood, rows, queue.points[k, B], first, size, tile)


@section
def offer(rng: Rng, queue: Queue, k: int, point: np.ndarray, current: float, tally: np.ndarray) -> float:
    """The Metropolis-Hastings test of the k-th proposal. Returns the new `log_joint`."""
    new, old = queue.points[k, U], point[U]
    chance = acceptance(queue.densities[k] - current + 0.5 * (dot(new, new, len(new)) - dot(old, old, len(old))))
    tally[0] += chance
    tally[1] += 1
    if uniform(rng) < chance:
        copy_point(queue.points[k], point)
        current = queue.densities[k]
    return current
