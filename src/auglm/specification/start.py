"""Coefficients to start from."""

from collections.abc import Sequence

import numpy as np

from auglm.specification.specification import Predictor, Specification
from auglm.terms.gaussian import AnyGaussian, DenseGaussian, GroupedGaussian, OrderedGaussian


def known_offset(offset: np.ndarray, gaussians: Sequence[AnyGaussian | OrderedGaussian]) -> np.ndarray:
    """A formula's offset, plus what the means of any known group effects add."""
    return offset + sum(g.Z @ g.mean for g in gaussians if isinstance(g, GroupedGaussian) and g.mean is not None)


def starting_coefficients(
    specification: Specification, predictor: Predictor, gaussian: DenseGaussian, offset: np.ndarray
) -> np.ndarray:
    """Those that come nearest to a constant predictor at the parameter's centre. `offset` is the known offset."""
    known = np.mean(offset - predictor.design(specification.rows).offset)
    beta = gaussian.level * (predictor.parameter.centre - known)
    if predictor.parameter.is_main and specification.family.is_bounded:
        return inside_bounds(specification, gaussian.X, offset, beta, np.arange(len(beta)))[0]
    return beta


def inside_bounds(
    specification: Specification, X: np.ndarray, offset: np.ndarray, beta: np.ndarray, free: np.ndarray
) -> tuple[np.ndarray, float]:
    """beta, with its `free` entries moved if need be so that every row is within the link's range; and the margin."""
    counted, (lower, upper) = specification.outcome.counts > 0, specification.family.bounds
    X, offset, beta = X[counted], offset[counted], beta.copy()
    eta = offset + X @ beta
    if eta.min() <= lower or eta.max() >= upper:
        scales = np.linalg.norm(X[:, free], axis=0) + 1e-300
        ceiling = min(upper, 2 * np.abs(eta).max() + specification.predictors[0].size)
        beta[free] += _furthest_inside(X[:, free] / scales, eta, lower, ceiling) / scales
        eta = offset + X @ beta
    return beta, float(min(eta.min() - lower, upper - eta.max()))


def _furthest_inside(X: np.ndarray, offset: np.ndarray, lower: float, upper: float) -> np.ndarray:
    """Maximise the margin by which offset + X beta stays between the bounds."""
    from scipy.optimize import linprog

    rows = np.unique(np.column_stack([X, offset]), axis=0)
    X, offset, margin = rows[:, :-1], rows[:, -1], np.ones((len(rows), 1))
    limits = np.block([[-X, margin], [X, margin]])
    best = linprog(-np.eye(limits.shape[1])[-1], limits, np.append(offset - lower, upper - offset), bounds=(None, None))
    if not (best.success and best.x[-1] > 0):
        raise ValueError(
            "No coefficients keep the mean of every row within the range that this link allows. "
            "Add an intercept, or use the family's default link."
        )
    return best.x[:-1]
