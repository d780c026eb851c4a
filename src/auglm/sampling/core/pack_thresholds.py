"""Adding thresholds to a system. Each row gains two predictors: the thresholds below and above its class.

They are looked up by the row's class, like group effects, so a pass through the rows costs the same for any number.
"""

from dataclasses import replace

import numpy as np

from auglm.sampling.core.order import Order
from auglm.sampling.core.system import Coefficients, System
from auglm.terms.gaussian import OrderedGaussian


def with_thresholds(
    system: System, gaussian: OrderedGaussian, classes: np.ndarray, origin: np.ndarray, T: np.ndarray
) -> tuple[System, np.ndarray, np.ndarray]:
    """The system's position must have room for them at its start. The next entries x give the slopes, as origin + T x.

    Also returns the origin and T that give the Gaussian's b from all those entries.
    """
    size, anchor, n = len(gaussian.start), gaussian.anchor, len(classes)
    to_b, b_at_zero = np.zeros((size + 1, size + len(T))), np.full(size + 1, gaussian.means @ origin)
    to_b[:size, 0], to_b[:size, 1:size], to_b[:, size:] = -1, np.delete(np.eye(size), anchor, 1), gaussian.means @ T

    r, shift = gaussian.normal[:, :-1], gaussian.normal[:, -1]
    level, normal = np.append(to_b[anchor], -b_at_zero[anchor]), np.column_stack([r @ to_b, shift - r @ b_at_zero])
    order = Order(anchor, gaussian.counts, classes, level, normal)
    order.set_centred(start := system.start.copy(), gaussian.start)

    is_free, codes = order.look_ups()
    column, m = len(system.values), len(system.offset)
    intercept = Coefficients(0, column, 0, np.zeros((1, 2)))
    free = Coefficients(m, column + 1, 1, np.zeros((size - 1, size)), factor=len(system.codes))
    extended = replace(
        system,
        offset=np.vstack([system.offset, np.zeros((2, n))]),
        values=np.vstack([system.values, np.ones(n), is_free]),
        codes=np.vstack([system.codes, codes]),
        levels=(*system.levels, size - 1, size - 1),
        coefficients=(intercept, *[free] * (size > 1), *system.coefficients),
        start=start,
        sizes=(*system.sizes, 1.0, 1.0),
        constant=(*system.constant, False, False),
        order=order,
    )
    return extended, b_at_zero, to_b
