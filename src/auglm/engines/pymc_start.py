"""Where a PyMC model's coefficients start, and the coordinates in which NUTS moves them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pymc as pm

from auglm.engines.pymc_priors import ONCE, Conditioned, distribution, nearest_inside, transform_of
from auglm.spec.coefficient_priors import STUDENT_FORMS
from auglm.spec.links import Tensor
from auglm.spec.specification import Component, Specification
from auglm.spec.start import conditioning_root, furthest_inside, known_offset, starting_coefficients


class Start(NamedTuple):
    transform: Conditioned
    room: float
    """How far the jitter of each group column may move the predictor before it could leave the link's range."""


def find_start(specification: Specification, component: Component) -> Start:
    """PyMC jitters every unconstrained value by up to 1, so that must be a small move that stays in the support."""
    origin, R = starting_coefficients(specification, component), conditioning_root(specification, component)
    R = _at_the_mode(specification, component, origin, R)
    p, named = len(origin), [np.empty(0, int)]
    constrained, laws = [np.empty(0, int)], []
    for columns, prior in component.prior.others:
        if prior.name in ("Flat", *STUDENT_FORMS):
            continue
        law = distribution(prior, len(columns))
        if prior.name != "HalfFlat":
            R = np.linalg.qr(np.vstack([R, np.eye(p)[columns] / _width(law)[:, None]]), mode="r")
        named.append(columns)
        if transform_of(law):
            constrained.append(columns)
            laws.append(law)

    pinned, at = np.concatenate(named), origin.copy()
    following, sds = _basis(R, pinned)[:, p - len(pinned) :], np.zeros(p)
    sds[pinned] = 1 / np.linalg.norm(R @ following, axis=0)
    for columns, prior in component.prior.others:
        if columns[0] in pinned:
            at[columns] = nearest_inside(distribution(prior, len(columns)), origin[columns], sds[columns])
    origin = origin + following @ (at - origin)[pinned]
    origin[pinned] = at[pinned]

    last = np.concatenate(constrained)
    T, room, free = _basis(R, last), np.inf, p - len(last)
    if specification.family.is_bounded and not component.parameter:
        design = specification.rows.mean
        origin, margin = _within_bounds(specification, component, origin, pinned)
        room = margin / (1 + sum(len(term.columns) for term in design.groups))
        reach = np.abs(design.X @ T) @ np.append(np.ones(free), 2 * sds[last])
        shrink = room / max(room, 2 * reach.max())
        T[:, :free] *= shrink
        sds *= shrink
    return Start(Conditioned(origin, T, last, laws, sds[last]), room)


def _at_the_mode(specification: Specification, component: Component, origin: np.ndarray, R: np.ndarray) -> np.ndarray:
    """`R` with the rows weighted as they are near the mode, found by Fisher scoring, if the model is a plain GLM."""
    family, design, prior, p = specification.family, specification.rows.mean, component.prior, len(R)
    if family.auxiliary or family.is_bounded or design.groups or len(specification.components) > 1 or not p:
        return R
    outcome, T, eta = specification.outcome, np.linalg.inv(R), design.offset + design.X @ origin
    if family.mean([eta[:1]]).ndim > 1:
        return R
    U, root = design.X @ T, np.vstack([prior.root, prior.student_rows[:, :p]])
    pull = np.append(prior.shift, prior.student_rows[:, p]) - root @ origin
    root, z = root @ T, np.zeros(p)
    for _ in range(12):
        with np.errstate(all="ignore"):
            slope = (family.mean([eta + 1e-4]) - family.mean([eta - 1e-4])) / 2e-4
            ratio = np.nan_to_num(slope / family.variance([eta]), posinf=0)
            # The ridge keeps a jitter of 1 moderate in a direction that the data leave open.
            precision = (U.T * (outcome.trials * slope * ratio)) @ U + root.T @ root + 0.01 * np.eye(p)
            score = U.T @ (ratio * (outcome.y - outcome.trials * family.mean([eta]))) + root.T @ (pull - root @ z)
        if not (np.isfinite(precision).all() and np.isfinite(score).all() and np.linalg.cond(precision) < 1e12):
            return R
        step = np.linalg.solve(precision, score)
        if step @ score < 0.1:
            break
        step /= max(1, np.abs(U @ step).max() / 4)
        z, eta = z + step, eta + U @ step
    return np.linalg.cholesky(precision).T @ R


def _width(law: Tensor) -> np.ndarray:
    """Roughly the sd of each entry, also where there is none."""
    draws = pm.draw(law, draws=64, random_seed=0, mode=ONCE)
    return np.maximum(np.subtract(*np.quantile(draws, [0.84, 0.16], axis=0)) / 2, 1e-100)


def _basis(R: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Columns that whiten the other coefficients given the `last`, then one for each of those, the others following."""
    p, free = len(R), len(R) - len(last)
    order = np.append(np.setdiff1d(np.arange(p), last), last)
    triangle = np.linalg.qr(R[:, order], mode="r")
    triangle[free:] = np.eye(p)[free:]
    return np.linalg.inv(triangle)[np.argsort(order)]


def _within_bounds(
    specification: Specification, component: Component, origin: np.ndarray, pinned: np.ndarray
) -> tuple[np.ndarray, float]:
    """A start that allows for the pinned coefficients and the means of known effects, and its margin."""
    design = replace(specification.rows.mean, offset=known_offset(specification.rows.mean, component))
    design, (lower, upper) = design.take(specification.outcome.trials > 0), specification.family.bounds
    eta = design.offset + design.X @ origin
    if eta.min() <= lower or eta.max() >= upper:
        free = np.setdiff1d(np.arange(len(origin)), pinned)
        scales, ceiling = component.span.scales[free], min(upper, 2 * np.abs(eta).max() + component.size)
        origin[free] += furthest_inside(design.X[:, free] / scales, eta, lower, ceiling) / scales
        eta = design.offset + design.X @ origin
    return origin, float(min(eta.min() - lower, upper - eta.max()))
