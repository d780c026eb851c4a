"""Laying out coefficients with shrinkage priors. Each is a coordinate of its own, so that its prior is diagonal."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import null_space

from auglm.priors.density import NORMAL, Density
from auglm.sampling.core.local_scales import SHRUNK
from auglm.sampling.core.prior import KNOWN
from auglm.terms.gaussian import DenseGaussian

_LOGISTIC_WIDTH = 0.64
"""For each sd: a little wider than the 0.55 that would match it, since a chain sticks where a proposal is too thin."""
_MOST_IN_CORE = 200
"""Up to so many shrunk coefficients, the core's O(p³) costs no more than the fixed costs of a wide block."""


def is_wide(gaussian: DenseGaussian) -> bool:
    return len(gaussian.shrunk) > max(len(gaussian.X), _MOST_IN_CORE)


def basis(gaussian: DenseGaussian, size: float, wide: bool) -> np.ndarray:
    """T, for coefficients = origin + T b. The first entries of b are the coefficients that are not shrunk, made
    orthogonal. The rest are the shrunk ones. The first follow them so as to keep the fit or, if `wide`, so that the
    two priors are independent."""
    plain, shrunk, whitening = gaussian.plain, gaussian.shrunk, np.linalg.inv(gaussian.conditioning)
    if not len(shrunk):
        return whitening
    X, normal, p = gaussian.X, gaussian.normal, gaussian.X.shape[1]
    overlap = ((X[:, plain] @ whitening).T @ X)[:, shrunk] / size**2
    overlap += (normal[:, plain] @ whitening).T @ normal[:, shrunk]
    if wide and len(plain):
        root = normal[:, plain] @ whitening
        flat = null_space(root) if len(root) else np.eye(len(plain))
        overlap = np.linalg.pinv(root) @ normal[:, shrunk] + flat @ (flat.T @ overlap)
    T = np.zeros((p, p))
    T[plain] = np.hstack([whitening, -whitening @ overlap])
    T[shrunk, np.arange(len(plain), p)] = 1
    return T


def shrunk_origin(gaussian: DenseGaussian, start: np.ndarray) -> np.ndarray:
    """Where each is measured from: its prior's centre, as centre²/v would swamp the density when v nears zero.

    An intercept whose prior has a fixed scale keeps its `start`, which may lie far out in that prior's tail.
    """
    origins = [
        np.where(bool(mixture.shared) | (start[columns] == 0), mixture.mean, start[columns])
        for columns, mixture in gaussian.mixtures
    ]
    return np.concatenate([np.empty(0), *origins])


def shrunk_records(gaussian: DenseGaussian, origin: np.ndarray, add_global: Callable[[Density], int]) -> np.ndarray:
    """A `SHRUNK` for each, counting from the term's own first entry. `add_global` gives a log τ its entry in theta."""
    records, first = np.zeros(len(gaussian.shrunk), SHRUNK), 0
    records["at"] = records["values"] = len(gaussian.plain) + np.arange(len(records))
    records["column"] = gaussian.shrunk
    for columns, mixture in gaussian.mixtures:
        own, first = records[first : first + len(columns)], first + len(columns)
        own["centre"], own["log_scale"] = mixture.mean - origin[columns], np.log(mixture.scale)
        own["slab_precision"] = 1 / np.square(mixture.slab)
        own["theta"] = add_global(mixture.shared) if mixture.shared else KNOWN
        for field, value in (mixture.local or Density(NORMAL))._asdict().items():
            own[field] = value
        if mixture.local:
            own["typical"], own["width"] = mixture.local.mean, _LOGISTIC_WIDTH * mixture.local.sd
    return records
