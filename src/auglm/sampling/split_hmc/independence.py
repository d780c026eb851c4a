"""Independent proposals u ~ N(0, I), for data so tall that the Gaussian approximation is all but exact.

They need no gradient and do not depend on the chain, so one pass through the rows can weigh a whole queue of them.
"""

from typing import NamedTuple

import numpy as np

from auglm.families.likelihood import Likelihood
from auglm.numerics.jit import section
from auglm.numerics.variates import Rng, normal, uniform
from auglm.numerics.vectors import dot
from auglm.sampling.core.gaps import impose_order
from auglm.sampling.core.gaussian import Conditional, Core, Data, unwhiten
from auglm.sampling.core.metropolis import acceptance
from auglm.sampling.core.prior import log_prior
from auglm.sampling.split_hmc.density import FORCE, B, Tile, U, copy_point, log_likelihood

_ROWS = 512  # few enough that a wide design stays in the processor's cache while the queue is weighed


class Queue(NamedTuple):
    points: np.ndarray
    densities: np.ndarray
    """The `log_joint` of each."""
    tally: np.ndarray
    """How many were accepted, in expectation, and how many were offered."""


@section
def fill_queue(
    rng: Rng, likelihood: Likelihood, data: Data, core: Core, given: Conditional, tile: Tile, queue: Queue, length: int
) -> None:
    for k in range(length):
        point = queue.points[k]
        for j in range(point.shape[1]):
            point[U, j] = normal(rng)
        unwhiten(core.pattern, given.L, given.c, point[U], point[B])
        queue.densities[k] = given.log_weight[0] + impose_order(core.gaps, point[B])
        queue.densities[k] += log_prior(core.priors, core.P, given.Lambda, point[B], point[FORCE])
    for first in range(0, data.y.shape[1], _ROWS):
        size = min(_ROWS, data.y.shape[1] - first)
        for k in range(length):
            queue.densities[k] += log_likelihood(likelihood, data, queue.points[k, B], first, size, tile)


@section
def offer(rng: Rng, queue: Queue, k: int, point: np.ndarray, current: float) -> bool:
    """The Metropolis-Hastings test of the k-th proposal. `current` is the point's `log_joint`."""
    new, old = queue.points[k, U], point[U]
    chance = acceptance(queue.densities[k] - current + 0.5 * (dot(new, new, len(new)) - dot(old, old, len(old))))
    queue.tally[0] += chance
    queue.tally[1] += 1
    is_accepted = uniform(rng) < chance
    if is_accepted:
        copy_point(queue.points[k], point)
    return is_accepted
