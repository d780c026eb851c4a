"""What split HMC learns from warm-up draws, shaped (draw, parameter), beyond its approximation and its step."""

import copy
import math

import numpy as np

from auglm.sampling.split_hmc.approximation import approximate
from auglm.sampling.split_hmc.block import USUAL_ANGLE, HmcBlock, Whitened
from auglm.sampling.split_hmc.guide import ANCHOR, Guide

_ANCHOR_ROUNDS = 3


def match_spread(block: HmcBlock, positions: np.ndarray) -> None:
    """Where draws of a model without groups spread far more than the curvature suggests, as under separation,
    lengthen the trajectories. Where they spread far less, as against a bound, add the missing precision."""
    n, p = len(positions), block.layout.size
    if len(block.layout.priors.effects) or n < 12 * p:
        return
    b, Lt = positions[:, block.layout.index[:p]], block.layout.coefficient_root(Whitened(block, positions[0]).core)
    u = (b - (mean := b.mean(axis=0))) @ Lt.T
    variances, directions = np.linalg.eigh(u.T @ u / (n - 1))
    noise = math.sqrt(3 * p / n)  # how far the extreme sds of a sample stray by chance
    narrow = (variances > 1e-12) & (variances < 0.6 * (1 - noise) ** 2)
    wide = variances > (1 + noise) ** 2
    if len(block.layout.priors.student):  # as the weights vary, less precision might leave none
        block.angle = USUAL_ANGLE * min(
            max(math.sqrt(variances[-1]) / (1 + noise / 2), 1), 2 if len(block.stretches) else 6
        )
        wide[:] = False
    if (off := narrow | wide).any():
        along = directions[:, off].T @ Lt
        missing = along.T * (1 / variances[off] - 1) @ along
        block.guide.A[0] += missing[np.triu_indices(p)]
        for h in (block.guide.h[0], block.h_beyond_rows):
            h += missing @ mean


def anchor(block: HmcBlock, positions: np.ndarray, sample: np.ndarray) -> None:
    """Add approximations at a low and a high value of each sd. The central one was made from `sample`.

    Each is made from the same sample, carried to that sd with u held fixed, so that they differ by little noise.
    """
    layout, centre = block.layout, positions.mean(axis=0)
    space, u = Whitened(block, centre), []
    for position in sample:
        space.take_theta(position)
        u.append(space.u_of(position))
    anchors, guides = [], [block.guide]
    for entry in layout.sds:
        at = layout.theta_index[entry]
        sds = np.exp(positions[:, at])
        middle, reach = sds.mean(), 3 * sds.std()
        for sd in (middle**2 / (middle + reach), middle + reach) if reach > 1e-3 * middle else ():
            moved, carried, there = centre.copy(), sample.copy(), copy.copy(block)
            moved[at] = math.log(sd)
            for _ in range(_ANCHOR_ROUNDS):
                space = Whitened(there, moved)
                for position, own in zip(carried, u, strict=True):
                    if space.log_density(own) > -np.inf:
                        space.write(position)
                there.guide_by(approximate(block.system, carried), centre)
            anchors.append((entry, middle, sd))
            guides.append(there.guide)
    A, h = (np.concatenate(parts) for parts in zip(*(guide[:2] for guide in guides), strict=True))
    A[1:], h[1:] = A[1:] - A[0], h[1:] - h[0]
    block.guide = Guide(A, h, np.array(anchors, ANCHOR))
