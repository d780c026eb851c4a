"""Where a PyMC model's coefficients start, and the coordinates in which NUTS moves them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from auglm.priors.prior import Prior
from auglm.pymc_backend.pilot import Guess
from auglm.pymc_backend.priors import Conditioned, nearest_inside, transform_of
from auglm.specification.specification import Predictor, Specification
from auglm.specification.start import inside_bounds, known_offset


class Start(NamedTuple):
    transform: Conditioned
    room: float
    """How far the jitter of each group column may move the predictor before it could leave the link's range."""


def find_start(
    specification: Specification,
    predictor: Predictor,
    guess: Guess,
    priors: Sequence[tuple[np.ndarray, Prior]],
    apart: Sequence[int] = (),
) -> Start:
    """PyMC jitters every unconstrained value by up to 1, so that must be a small move that stays in the support.

    `priors` are those that are not Gaussian, with their columns. Each column in `apart` keeps a coordinate to itself.
    """
    R, origin, p = guess.root, guess.coefficients, len(guess.root)
    laws = [(columns, prior.in_pymc(columns.shape)) for columns, prior in priors]
    laws = [(columns, law) for columns, law in laws if transform_of(law)]
    last = np.concatenate([np.empty(0, int), *(columns for columns, _ in laws)])

    # The guess takes these priors for normals, so it may lie outside their support.
    T, room, free = _basis(R, np.append(np.array(apart, int), last)), np.inf, p - len(last)
    at, sds = origin.copy(), np.zeros(p)
    sds[last] = 1 / np.linalg.norm(R @ T[:, free:], axis=0)
    for columns, law in laws:
        at[columns] = nearest_inside(law, origin[columns], sds[columns])
    origin = origin + T[:, free:] @ (at - origin)[last]
    origin[last] = at[last]

    if specification.family.is_bounded and predictor.parameter.is_main:
        offset = known_offset(specification.rows.mean.offset, [place.gaussian for place in guess.places])
        origin, margin = inside_bounds(specification, guess.dense.X, offset, origin, np.setdiff1d(np.arange(p), last))
        room = margin / (1 + len(guess.columns))
        reach = np.abs(guess.dense.X @ T) @ np.append(np.ones(free), 2 * sds[last])
        shrink = room / max(room, 2 * reach.max())
        T[:, :free] *= shrink
        sds *= shrink
    return Start(Conditioned(origin, T, last, [law for _, law in laws], sds[last]), room)


def _basis(R: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Columns that whiten the other coefficients given the `last`, then one for each of those, the others following."""
    p, free = len(R), len(R) - len(last)
    order = np.append(np.setdiff1d(np.arange(p), last), last)
    triangle = np.linalg.qr(R[:, order], mode="r")
    triangle[free:] = np.eye(p)[free:]
    return np.linalg.inv(triangle)[np.argsort(order)]
