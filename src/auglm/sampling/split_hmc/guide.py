"""Letting split HMC's approximation follow the group sds.

With few binary rows in a group, the best Gaussian for those rows widens with the sd. A fixed one would tie u to theta,
and each would then hold the other back. So A and h are interpolated towards approximations made at a low and at a
high value of each sd.
"""

import math
from typing import NamedTuple

import numpy as np

from auglm.numerics.jit import entry, inline, section
from auglm.numerics.vectors import add_scaled, set_scaled
from auglm.sampling.core.gaussian import Core, condition

ANCHOR = np.dtype([("entry", np.int64), ("centre", float), ("sd", float)])
"""The approximation was made where exp(theta[entry]) is `sd`. The central one has `centre` there."""


class Guide(NamedTuple):
    A: np.ndarray
    h: np.ndarray
    """The first row of each is the central approximation's. Each anchor adds a row: its difference from that."""
    anchors: np.ndarray


@inline
def _share(anchor: np.record, theta: np.ndarray) -> float:
    return min(max((math.exp(theta[anchor.entry]) - anchor.centre) / (anchor.sd - anchor.centre), 0.0), 1.0)


@entry
def follow(guide: Guide, theta: np.ndarray, A: np.ndarray, h: np.ndarray) -> None:
    """Set A and h for this theta. The shares sum to at most one, which keeps Q positive definite."""
    set_scaled(1.0, guide.A[0], A, len(A))
    set_scaled(1.0, guide.h[0], h, len(h))
    total = 0.0
    for k in range(len(guide.anchors)):
        total += _share(guide.anchors[k], theta)
    for k in range(len(guide.anchors)):
        share = _share(guide.anchors[k], theta) / max(total, 1.0)
        if share > 0:
            add_scaled(share, guide.A[k + 1], A, len(A))
            add_scaled(share, guide.h[k + 1], h, len(h))


@section
def condition_guided(guide: Guide, core: Core, theta: np.ndarray) -> float:
    follow(guide, theta, core.A, core.h)
    return condition(core, theta, 1.0)
