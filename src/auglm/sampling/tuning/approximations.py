"""What split HMC learns about its approximation from warm-up draws, shaped (draw, parameter)."""

import math
from dataclasses import replace

import numpy as np

from auglm.sampling.split_hmc.block import Approximation, HmcBlock, HmcTuning
from auglm.sampling.split_hmc.expansion import expand
from auglm.sampling.split_hmc.interpolation import KNOT, Interpolant
from auglm.sampling.tuning import thresholds


def match_spread(block: HmcBlock, tuning: HmcTuning, positions: np.ndarray) -> HmcTuning:
    """Without groups, give the approximation the draws' spread where that is far from the curvature's, as under
    separation or against a bound. With shrinkage priors, the spread is that of a mixture, and no guide."""
    layout, approximation, (n, p) = block.layout, tuning.approximation, (len(positions), block.layout.size)
    if layout.has_effects or len(layout.priors.shrunk) or n < thresholds.DRAWS_PER_COEFFICIENT * p:
        return tuning
    b, Lt = positions[:, layout.b_index], layout.coefficient_root(block.whitened(approximation, positions[0]).given)
    u = (b - (mean := b.mean(axis=0))) @ Lt.T
    variances, directions = np.linalg.eigh(u.T @ u / (n - 1))
    noise = math.sqrt(3 * p / n)  # how far the extreme sds of a sample stray by chance
    off = (variances > 1e-12) & (variances < 0.6 * (1 - noise) ** 2)
    off |= variances > (1 + noise) ** 2
    along = directions[:, off].T @ Lt
    missing = along.T * (1 / variances[off] - 1) @ along
    (A, h, knots), pull = approximation.interpolant, missing @ mean
    interpolant = Interpolant(A + missing[np.triu_indices(p)], h + pull, knots)
    return replace(
        tuning,
        approximation=approximation._replace(interpolant=interpolant, h_beyond_rows=approximation.h_beyond_rows + pull),
    )


def add_knots(block: HmcBlock, central: Approximation, positions: np.ndarray, sample: np.ndarray) -> Approximation:
    """Add approximations at a low and a high value of each sd. The central one was made from `sample`.

    Each is made from the same sample, carried to that sd with u held fixed, so that they differ by little noise.
    """
    layout, centre = block.layout, positions.mean(axis=0)
    space, u = block.whitened(central, centre), []
    for position in sample:
        space.log_marginal(position[layout.theta_index])
        u.append(space.u_of(position))
    lowest = space.log_density(u[-1]) - thresholds.KNOT_FALL - layout.size
    knots, found = [], [central.interpolant]
    for entry in layout.sds:
        at = layout.theta_index[entry]
        sds = np.exp(positions[:, at])
        middle, reach = sds.mean(), thresholds.KNOT_SDS * sds.std()
        for sd in (middle**2 / (middle + reach), middle + reach) if reach > 1e-3 * middle else ():
            moved, carried, there = centre.copy(), sample.copy(), central
            moved[at] = math.log(sd)
            for _ in range(thresholds.KNOT_ROUNDS):
                space = block.whitened(there, moved)
                for position, own in zip(carried, u, strict=True):
                    if space.log_density(own) > lowest:
                        space.write(position)
                there = block.approximation(expand(block.system, carried), centre)
            knots.append((entry, middle, sd))
            found.append(there.interpolant)
    A, h = np.concatenate([one.A for one in found]), np.concatenate([one.h for one in found])
    A[1:], h[1:] = A[1:] - A[0], h[1:] - h[0]
    return central._replace(interpolant=Interpolant(A, h, np.array(knots, KNOT)))
