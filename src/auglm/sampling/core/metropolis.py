"""Metropolis moves for theta: the group sds and correlations, and a Gaussian model's sigma.

Most moves propose independently of the current value, from a law fitted in warm-up: w = expm1(power (theta - centre))
/ power takes the skew out of each entry, and w = mean + root z with independent logistic z. The rest are random
walks in one entry, which need no such fit and escape wherever it is poor.
"""

import math
from typing import NamedTuple

import numpy as np

from auglm.numerics.jit import inline, kernel, record
from auglm.numerics.variates import Rng, normal, uniform
from auglm.numerics.vectors import set_scaled

ENTRY = record(centre=float, power=float, mean=float, step=float, z=float)
INDEPENDENT = -1
_WALK_ACCEPTANCE = 0.4
"""What a random walk's step adapts towards: near the best for one dimension."""


class Proposal(NamedTuple):
    entries: np.ndarray
    root: np.ndarray
    moves: int
    """How many to make in each transition."""
    walk: float
    """The chance that a move is a random walk."""
    share: float
    """The chance that an independent move redraws each z. Less than 1 keeps acceptance up when theta is long."""
    tally: np.ndarray
    """Of the independent moves: how many were accepted, in expectation, and how many were tried."""
    rate: float = 0.0
    """How fast step sizes adapt: zero once warm-up is over."""

    def for_chain(self, rate: float) -> Proposal:
        return self._replace(entries=self.entries.copy(), tally=np.zeros(2), rate=rate)


@kernel
def propose(rng: Rng, proposal: Proposal, theta: np.ndarray, candidate: np.ndarray) -> tuple[float, int]:
    """Set `candidate`. Returns log q(back)/q(forth), and the entry that walked or `INDEPENDENT`."""
    entries, root = proposal.entries, proposal.root
    chosen = int(uniform(rng) * len(theta))
    if uniform(rng) < proposal.walk:
        set_scaled(1.0, theta, candidate, len(theta))
        candidate[chosen] += entries[chosen].step * normal(rng)
        return 0.0, chosen

    log_ratio = 0.0
    for j in range(len(theta)):
        entry = entries[j]
        w = math.expm1(entry.power * (theta[j] - entry.centre)) / entry.power - entry.mean
        for k in range(j):
            w -= root[j, k] * entries[k].z
        entry.z = w / root[j, j]
    for j in range(len(theta)):
        entry = entries[j]
        if j == chosen or uniform(rng) < proposal.share:
            u = uniform(rng)
            odds = math.exp(-abs(entry.z))  # the logistic density is odds/(1 + odds)², and at the new z, u (1 - u)
            log_ratio += math.log(odds / ((1 + odds) ** 2 * u * (1 - u)))
            entry.z = math.log(u / (1 - u))
        w = entry.mean
        for k in range(j + 1):
            w += root[j, k] * entries[k].z
        candidate[j] = entry.centre + math.log1p(entry.power * w) / entry.power  # NaN out of range, and so rejected
        log_ratio += entry.power * (theta[j] - candidate[j])
    return log_ratio, INDEPENDENT


@inline
def acceptance(log_ratio: float) -> float:
    """min(1, ratio), and zero if either density failed to be a finite number."""
    return math.exp(min(log_ratio, 0.0)) if log_ratio < np.inf else 0.0


@kernel
def accepts(rng: Rng, proposal: Proposal, move: int, log_ratio: float) -> bool:
    """The Metropolis-Hastings test. The proposal keeps count for warm-up, in which it also adapts a walk's step."""
    chance = acceptance(log_ratio)
    if move == INDEPENDENT:
        proposal.tally[0] += chance
        proposal.tally[1] += 1
    else:
        proposal.entries[move].step *= math.exp(2 * proposal.rate * (chance - _WALK_ACCEPTANCE))
    return uniform(rng) < chance
