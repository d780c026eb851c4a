"""Newton's method for the mode of b given theta, and starts scattered around it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from auglm.sampling.core.block import Block, Whitened
from auglm.sampling.jumps import Mode
from auglm.sampling.sampler import Chain, Sampler
from auglm.sampling.split_hmc.block import Approximation, HmcBlock
from auglm.sampling.split_hmc.expansion import expand
from auglm.sampling.tuning import thresholds


def move(space: Whitened, position: np.ndarray, aim: np.ndarray | float, slack: float, bounded: bool) -> float:
    """Move u towards `aim`, halving the step until the log-density falls by at most `slack`. Returns the rise."""
    u = space.u_of(position)
    before = space.log_density(u)
    for halvings in range(bounded, 50):
        # Go no more than halfway to a bound: on it the curvature is infinite, and the chain would stick.
        if bounded and not space.log_density(u + 2 * (aim - u) / 2**halvings) > -np.inf:
            continue
        after = space.log_density(u + (aim - u) / 2**halvings)
        if before - slack <= after < np.inf:
            space.write(position)
            return after - before
    return 0.0


def climb_block(block: HmcBlock, position: np.ndarray) -> Approximation:
    """Each step goes to the mode of the Taylor expansion, which is at u = 0. Returns the last approximation."""
    family = block.system.family
    for _ in range(thresholds.MOST_NEWTON_STEPS):
        expansion = expand(block.system, position[None])
        if family.is_bounded:  # a barrier, worth one observation in all, keeps the mode off the bounds
            eta, counted = expansion.eta[0], expansion.omega[0, 0] != 0
            expansion.score[0, counted] += sum(1 / (eta[counted] - bound) for bound in family.bounds) / len(eta)
        approximation = block.approximation(expansion, position)
        if (
            move(block.whitened(approximation, position), position, 0.0, 0.0, family.is_bounded)
            < thresholds.NEWTON_GAIN
        ):
            break
    return approximation


def climb(sampler: Sampler, start: np.ndarray) -> Mode:
    """The nearest mode of b, with theta held as it is in `start`."""
    system, position = sampler.system, start.copy()
    blocks: Sequence[Any] = sampler.exact_blocks
    if system.conjugate:
        for block in [*blocks] * len(blocks[:2]):
            space = block.whitened(None, position)
            space.log_density(np.zeros(block.layout.size))
            space.write(position)
        return Mode(position, (None,) * len(blocks))
    others = system.others
    if others and (system.effects or 4 * system.first_theta > system.y.shape[1]):
        # Their joint mode can be a spike, where the main predictor fits every row and the dispersion vanishes.
        blocks = sampler.hmc_blocks([*system.main]) + sampler.hmc_blocks(others)
    if len(blocks) == 1:
        return Mode(position, (climb_block(blocks[0], position),))
    for block in [*blocks] * (1 + (blocks is not sampler.exact_blocks) + (len(sampler.exact_blocks) > 1)):
        climb_block(block, position)
    return Mode(position, approximations(sampler.exact_blocks, position[None]))


def settle(sampler: Sampler, mode: Mode) -> Mode:
    """Climb on until no row's predictor changes; the same mode, if that is so already.

    Where a few far rows hold all the curvature, many steps gain almost nothing before the other rows are heard.
    """
    system = sampler.system
    varying = [c for c in system.coefficients if c.basis is not None and not system.constant[c.predictor]]
    if system.effects:
        varying = [c for c in varying if c.predictor in system.main]  # the dispersion's joint mode can be a spike
    for _ in range(0 if system.conjugate else thresholds.MOST_CLIMBS):
        further = climb(sampler, mode.position)
        step = further.position - mode.position
        changes = (step[c.places] @ system.values[c.values :][: c.size] / system.sizes[c.predictor] for c in varying)
        if all(np.abs(change).max() < thresholds.SETTLED for change in changes):
            break
        mode = mode._replace(position=further.position, approximations=further.approximations)
    return mode


def approximations(blocks: Sequence[Block], positions: np.ndarray) -> tuple[Any, ...]:
    """Each block's Gaussian for the likelihood, averaged over these positions. A Gibbs block needs none."""
    system = blocks[0].system
    if system.conjugate:
        return (None,) * len(blocks)
    expansion, centre = expand(system, positions), positions.mean(axis=0)
    return tuple(block.approximation(expansion, centre) if isinstance(block, HmcBlock) else None for block in blocks)


def scatter(sampler: Sampler, mode: Mode, chains: list[Chain]) -> None:
    """Put each chain at a random start inside the support, a little wider than the approximation at the mode."""
    system, rngs = sampler.system, [np.random.Generator(chain.rng) for chain in chains]
    for chain in chains:
        chain.position[:] = mode.position
    for block, approximation in zip(sampler.exact_blocks, mode.approximations, strict=True):
        size, space = block.layout.size, None
        for chain, rng in zip(chains, rngs, strict=True):
            if not (space and block.layout.is_alone):
                space = block.whitened(approximation, chain.position)
            aim = rng.standard_normal(size) * math.sqrt(1 + 2 / math.sqrt(size + 1))
            move(space, chain.position, aim, 20 + 2 * size, system.family.is_bounded)
    theta = slice(system.first_theta, None)
    reach = np.minimum(thresholds.THETA_SCATTER, np.inf if mode.sds is None else mode.sds[theta])
    for chain, rng in zip(chains, rngs, strict=True):
        chain.position[theta] += reach * rng.uniform(-1, 1, len(system.theta_priors))
