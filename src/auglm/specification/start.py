"""Coefficients to start from, and a basis in which they are well conditioned."""

import numpy as np

from auglm.formula.arrays import Predictor
from auglm.specification.specification import Component, Specification
from auglm.terms.coefficient_priors import gaussian_root


def known_offset(design: Predictor, component: Component) -> np.ndarray:
    """The offset, plus what the means of any known group effects add."""
    terms = zip(design.groups, component.group_priors, strict=True)
    return design.offset + sum(t.Z @ gaussian_root(prior.known, len(t.columns))[0] for t, prior in terms if prior.known)


def starting_coefficients(specification: Specification, component: Component) -> np.ndarray:
    """Those that come nearest to a constant predictor at the default prior's centre, inside the link's bounds."""
    design, span = component.predictor(specification.rows), component.span
    offset = known_offset(design, component)
    beta = span.nearest_constant()[0] * (component.prior.centre - np.mean(offset - design.offset))
    if component.parameter or not specification.family.is_bounded:
        return beta
    counted, (lower, upper) = specification.outcome.trials > 0, specification.family.bounds
    X, offset = design.X[counted], offset[counted]
    eta = offset + X @ beta
    if lower < eta.min() and eta.max() < upper:
        return beta
    ceiling = min(upper, 2 * np.abs(eta).max() + component.size)
    return furthest_inside(X / span.scales, offset, lower, ceiling) / span.scales


def furthest_inside(X: np.ndarray, offset: np.ndarray, lower: float, upper: float) -> np.ndarray:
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


def conditioning_root(specification: Specification, component: Component) -> np.ndarray:
    """An upper triangular R with R'R roughly the coefficients' posterior precision, however the columns are scaled."""
    prior, span = component.prior, component.span
    p = len(span.scales)
    # Other priors also bound what collinear columns leave open. For those of no known width, any width will do.
    floor = np.diag(1e-6 * span.scales / component.size)[[j for columns, _ in prior.others for j in columns]]
    data = span.root * np.sqrt(len(specification.rows)) / component.size
    return np.linalg.qr(np.vstack([data, prior.root, prior.student_rows[:, :p], floor]), mode="r")
