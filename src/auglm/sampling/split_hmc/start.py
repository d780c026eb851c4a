"""Where split HMC's chains start: scattered around the mode."""

import math

import numpy as np

from auglm.sampling.split_hmc.approximation import approximate
from auglm.sampling.split_hmc.block import HmcBlock, Whitened


def _move(space: Whitened, position: np.ndarray, aim: np.ndarray | float, slack: float) -> float:
    """Move u towards `aim`, halving the step until the log-density falls by at most `slack`. Returns the rise."""
    u = space.u_of(position)
    before, bounded = space.log_density(u), space.block.system.family.is_bounded
    for halvings in range(bounded, 50):
        # Go no more than halfway to a bound: on it the curvature is infinite, and the chain would stick.
        if bounded and not space.log_density(u + 2 * (aim - u) / 2**halvings) > -np.inf:
            continue
        after = space.log_density(u + (aim - u) / 2**halvings)
        if before - slack <= after < np.inf:
            space.write(position)
            return after - before
    return 0.0


def climb(block: HmcBlock, position: np.ndarray) -> None:
    """Newton's method for the mode of b given theta. The approximation's own mode is at u = 0."""
    lower, upper = block.system.family.bounds
    for _ in range(100):
        approximation = approximate(block.system, position[None])
        if block.system.family.is_bounded:  # a barrier, worth one observation in all, keeps the mode off the bounds
            eta, counted = approximation.eta[0], approximation.omega[0, 0] != 0
            approximation.score[0, counted] += (1 / (eta[counted] - lower) + 1 / (eta[counted] - upper)) / len(eta)
        block.guide_by(approximation, position)
        if _move(Whitened(block, position), position, 0.0, slack=0.0) < 0.05:
            return


def scatter(block: HmcBlock, positions: list[np.ndarray], rngs: list[np.random.Generator]) -> None:
    """Move each to a random start, a little wider than the approximation, that lies inside the support."""
    size, space = block.layout.size, None
    for position, rng in zip(positions, rngs, strict=True):
        if not space or len(block.layout.rest.table):
            space = Whitened(block, position)
        _move(space, position, rng.standard_normal(size) * math.sqrt(1 + 2 / math.sqrt(size + 1)), slack=20 + 2 * size)
