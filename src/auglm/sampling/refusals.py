"""Models that the compiled samplers find they cannot serve."""

import math
from collections.abc import Sequence

import numpy as np

from auglm.sampling.core.system import System
from auglm.sampling.gibbs.sweep import MOST_SQUARES

MOST_BYTES = 16 * 2**30


def refuse_too_many_draws(shapes: Sequence[tuple[int, ...]], keep_latent: bool = False) -> None:
    if (needed := 8 * sum(math.prod(map(float, shape)) for shape in shapes)) > MOST_BYTES:
        raise ValueError(
            f"These draws would take {needed / 2**30:,.0f} GiB, and the limit is {MOST_BYTES // 2**30} GiB. "
            f"Keep fewer draws, with thin= if need be{', or leave out keep_latent' * keep_latent}."
        )


def refuse_too_many_curvatures(system: System) -> None:
    predictors, n = system.offset.shape
    if (needed := 32 * predictors**2 * n) > MOST_BYTES:
        raise ValueError(
            f"Split HMC on {predictors} predictors and {n:,} rows would take {needed / 2**30:,.0f} GiB, and the limit "
            f"is {MOST_BYTES // 2**30} GiB. Merge some classes, or use sampler='gibbs'."
        )


def refuse_vanishing_noise(system: System, position: np.ndarray) -> None:
    """When the predictors reproduce the response, the dispersion runs off until rounding stops it."""
    auxiliary = system.family.auxiliary
    if system.conjugate:
        squares = np.sum((system.y[0] - system.offset[0]) ** 2) + (1e-6 * system.sizes[0]) ** 2
        vanished = 2 * position[-1] < np.log(30 * squares / MOST_SQUARES)
    else:
        at = system.coefficients[-1].first
        vanished = len(system.auxiliary_prior) and abs(position[at] - system.start[at]) > 27
    if auxiliary and vanished and not auxiliary.has_limit:
        raise ValueError(
            f"The noise sinks to the level of rounding error, so {auxiliary.name} has no usable posterior. If the "
            "predictors reproduce the response exactly, remove the column that gives it away."
            + " If the noise is really this small, use sampler='split_hmc'."
            * system.conjugate
        )
