"""Letting split HMC's approximation follow the group sds.

With few binary rows in a group, the best Gaussian for those rows widens with the sd. A fixed one would tie u to theta,
and each would then hold the other back. So A and h are interpolated linearly, towards approximations made at a low and
at a high value of each sd.
"""

import math
from typing import NamedTuple

import numpy as np

from auglm.numerics.jit import entry, inline, record, section
from auglm.numerics.vectors import add_scaled, set_scaled
from auglm.sampling.core.gaussian import Conditional, Core, condition

KNOT = record(entry=np.int64, centre=float, sd=float)
"""An approximation was made where exp(theta[entry]) is `sd`. The central one has `centre` there."""


class Interpolant(NamedTuple):
    A: np.ndarray
    h: np.ndarray
    """The first row of each is the central approximation's. Each knot adds a row: its difference from that."""
    knots: np.ndarray


@inline
def _share(knot: np.record, theta: np.ndarray) -> float:
    return min(max((math.exp(theta[knot.entry]) - knot.centre) / (knot.sd - knot.centre), 0.0), 1.0)


@entry
def interpolate(interpolant: Interpolant, theta: np.ndarray, A: np.ndarray, h: np.ndarray) -> None:
    """Set A and h for this theta. The shares sum to at most one, which keeps the precision positive definite."""
    knots = interpolant.knots
    set_scaled(1.0, interpolant.A[0], A, len(A))
    set_scaled(1.0, interpolant.h[0], h, len(h))
    total = 0.0
    for k in range(len(knots)):
        total += _share(knots[k], theta)
    for k in range(len(knots)):
        share = _share(knots[k], theta) / max(total, 1.0)
        if share > 0:
            add_scaled(share, interpolant.A[k + 1], A, len(A))
            add_scaled(share, interpolant.h[k + 1], h, len(h))


@section
def approximate_conditional(interpolant: Interpolant, core: Core, given: Conditional) -> None:
    """Complete a conditional whose theta is set."""
    interpolate(interpolant, given.theta, core.A, core.h)
    condition(core, 1.0, given)
