"""When a default prior conflicts with the data, and how far it then gives way.

A Gaussian default is given as rows [r | shift], which turn the coefficients into independent standard normals
w = r·beta - shift. Distances here are in w, and so in prior sds.
"""

from typing import NamedTuple

import numpy as np

from auglm.priors.prior import Prior

_NEGLIGIBLE_SD = 0.16
"""A prior that is this much wider than the posterior cannot be what bounds it, even against a one-sided likelihood."""
_NEGLIGIBLE_PULL, _CLEAR = 0.12, 2.0
"""In standard errors: how far a default may move an estimate that is so far from zero."""
_ROOM_FOR_ESTIMATE, _ROOM_FOR_ERROR = 3.0, 10.0
"""A widened prior's sd, as a multiple of the estimate's distance from its mean, and of the standard error."""
_LARGE_SD = 2.0
"""A group sd above this multiple of its default's mean is in conflict with it."""


class Estimate(NamedTuple):
    """A term's b and theta at the posterior's mode."""

    b: np.ndarray
    root: np.ndarray
    """For coefficients, `root @ root.T` is their covariance there."""
    theta: np.ndarray


def _whitened(rows: np.ndarray, estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
    return rows[:, :-1] @ estimate.b - rows[:, -1], rows[:, :-1] @ estimate.root


def may_conflict(rows: np.ndarray, estimate: Estimate) -> bool:
    """False only if the prior adds next to nothing to the precision, and moves no combination of the coefficients."""
    w, root = _whitened(rows, estimate)
    is_wide = np.linalg.norm(root) > _NEGLIGIBLE_SD and np.linalg.norm(root, 2) > _NEGLIGIBLE_SD  # the first is cheap
    return bool(is_wide or np.linalg.norm(w @ root) > 0.8 * _NEGLIGIBLE_PULL)


def flattening(rows: np.ndarray, estimate: Estimate) -> float:
    """How many times wider the prior can be made before rounding spoils the posterior precision."""
    return float(np.clip(3e6 * np.linalg.svd(_whitened(rows, estimate)[1], compute_uv=False).min(), 1e3, 1e7))


def widened_rows(rows: np.ndarray, free: np.ndarray, scales: np.ndarray, flat: Estimate, times: float) -> np.ndarray:
    """`rows` itself if there is no conflict. `flat` is the estimate under a prior that was so many `times` wider.

    With d that estimate less the prior mean and V its covariance, both without the directions that the data do not
    bound, the prior covariance gains multiples of dd' and V. `free` are the default's columns, with their `scales`.
    """
    w, root = _whitened(rows, flat)
    axes, sds, turn = np.linalg.svd(root, full_matrices=False)
    bounded = sds < times / 100
    pull = flat.root @ turn.T @ (bounded * (w @ axes) * sds / (1 + sds**2))
    errors = np.linalg.norm(flat.root, axis=1)
    is_moved = (np.abs(pull) > _NEGLIGIBLE_PULL * errors) & (np.abs(flat.b) > _CLEAR * errors)
    if not (is_moved.any() or (sds[bounded] > 1).any()):
        return rows

    extra = np.column_stack([_ROOM_FOR_ESTIMATE * w, _ROOM_FOR_ERROR * (axes * sds)[:, bounded]])
    if not bounded.all():  # of the points that fit equally well, the one with the smallest coefficients
        scaled, unbounded = np.linalg.inv(rows[:, free]) * scales[:, None], axes[:, ~bounded]
        extra -= unbounded @ np.linalg.lstsq(scaled @ unbounded, scaled @ extra)[0]
    factor = np.linalg.qr(np.vstack([np.eye(len(w)), extra.T]), mode="r")
    return np.linalg.solve(factor.T, rows)


def is_large(sd: float, unit: float) -> bool:
    """Whether an estimated sd conflicts with an exponential default whose mean is `unit`."""
    return sd > _LARGE_SD * unit


def vague_sd(unit: float) -> Prior:
    """Leaves an sd to the data, and near `unit` where they say nothing."""
    return Prior("LogNormal", mu=np.log(unit), sigma=3)
