"""A Metropolis move between well separated modes, which gives each its right weight (Tjelmeland and Hegstad, 2001)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from auglm.sampling.core.block import Block


class Mode(NamedTuple):
    position: np.ndarray
    approximations: tuple[Any, ...]
    """The Gaussian that stands in for the likelihood there, for each of the sampler's exact blocks."""
    sds: np.ndarray | None = None
    """Of the position. Only those of theta are used."""
    log_mass: float = 0.0
    """By Laplace's approximation, less that of the main mode."""


def jump(rng: np.random.Generator, blocks: Sequence[Block], modes: Sequence[Mode], position: np.ndarray) -> None:
    """Propose the point that lies about one mode as `position` lies about another: the same u and standardised theta,
    and log local scales as far from the mode's.

    The pair is chosen without looking at the position, so the reverse move is as likely.
    """
    source, target = (modes[k] for k in rng.permutation(len(modes))[:2])
    assert source.sds is not None and target.sds is not None
    for j, block in enumerate(blocks):
        at, proposed = block.layout.theta_index, position.copy()
        ratio = target.sds[at] / source.sds[at]
        proposed[at] = target.position[at] + ratio * (position[at] - source.position[at])
        local = block.layout.local_index
        proposed[local] += target.position[local] - source.position[local]
        here, there = (
            block.whitened(source.approximations[j], position),
            block.whitened(target.approximations[j], proposed),
        )
        u = here.u_of(position)
        log_ratio = there.log_density(u) - here.log_density(u) + np.log(ratio).sum()
        if -rng.standard_exponential() < log_ratio < np.inf:
            there.write(position)
