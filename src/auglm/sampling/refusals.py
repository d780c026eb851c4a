"""Models that the compiled samplers find they cannot serve."""

import math
from collections.abc import Sequence

import numpy as np

from auglm.sampling.core.columns import predict
from auglm.sampling.core.layout import columns_of
from auglm.sampling.core.pack import Packed
from auglm.sampling.core.system import System
from auglm.sampling.gibbs.sweep import MOST_SQUARES
from auglm.specification.exact_fits import no_noise

MOST_BYTES = 16 * 2**30
_FURTHEST, _FURTHEST_APART = 27, 22
"""How far a dispersion's log may lie from its centre, and in some rows from the rest, before rounding decides it."""


def refuse_too_many_draws(shapes: Sequence[tuple[int, ...]], keep_latent: bool = False) -> None:
    if (needed := 8 * sum(math.prod(map(float, shape)) for shape in shapes)) > MOST_BYTES:
        raise ValueError(
            f"These draws would take {needed / 2**30:,.0f} GiB, and the limit is {MOST_BYTES // 2**30} GiB. "
            f"Keep fewer draws, with thin= if need be{', or leave out keep_latent' * keep_latent}."
        )


def _bytes_of_curvatures(system: System) -> int:
    return 32 * len(system.offset) * system.offset.size


def has_room_for_curvatures(system: System) -> bool:
    return _bytes_of_curvatures(system) <= MOST_BYTES


def refuse_too_many_curvatures(system: System) -> None:
    (predictors, n), needed = system.offset.shape, _bytes_of_curvatures(system)
    if needed > MOST_BYTES:
        raise ValueError(
            f"Split HMC on {predictors} predictors and {n:,} rows would take {needed / 2**30:,.0f} GiB, and the limit "
            f"is {MOST_BYTES // 2**30} GiB. Merge some classes, or use sampler='gibbs'."
        )


def refuse_vanishing_noise(packed: Packed, position: np.ndarray) -> None:
    """When the predictors reproduce the response, the dispersion runs off until rounding stops it."""
    system = packed.system
    for m, predictor in enumerate(packed.specification.predictors):
        if predictor.parameter.is_main or predictor.parameter.has_limit:
            continue
        if not predictor.is_constant:
            W, eta = columns_of(system, system.effects, system.coefficients), np.empty_like(system.offset)
            predict(W, position, system.offset, 0, eta.shape[1], eta)
            distance = np.abs(eta[m] - np.median(eta[m]))
            if distance.max() > _FURTHEST_APART:
                rows = np.arange(len(distance))[packed.row_order][distance > 0.9 * distance.max()]
                raise ValueError(no_noise(packed.specification, predictor, np.sort(rows)))
            continue
        eta = next(place for place in packed.places if place.term in predictor.terms).read(position)[0][0]
        vanished = abs(eta - predictor.parameter.centre) > _FURTHEST
        if system.conjugate:
            squares = np.sum((system.y[0] - system.offset[0]) ** 2) + (1e-6 * system.sizes[0]) ** 2
            vanished = 2 * eta < np.log(30 * squares / MOST_SQUARES)
        if vanished:
            raise ValueError(
                f"The noise sinks to the level of rounding error, so {predictor.parameter.name} has no usable "
                "posterior. If the predictors reproduce the response exactly, remove the column that gives it away."
                + " If the noise is really this small, use sampler='split_hmc'."
                * system.conjugate
            )
