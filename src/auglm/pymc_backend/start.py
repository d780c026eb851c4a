"""Where a PyMC model's coefficients start, and the coordinates in which NUTS moves them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pymc as pm

from auglm.families.links import Tensor
from auglm.pymc_backend.mode import Mode
from auglm.pymc_backend.priors import ONCE, Conditioned, distribution, nearest_inside, transform_of
from auglm.specification.specification import Component, Specification
from auglm.specification.start import furthest_inside, known_offset, starting_coefficients
from auglm.terms.coefficient_priors import STUDENT_FORMS


class Start(NamedTuple):
    transform: Conditioned
    room: float
    """How far the jitter of each group column may move the predictor before it could leave the link's range."""


def find_start(specification: Specification, mode: Mode) -> Start:
    """PyMC jitters every unconstrained value by up to 1, so that must be a small move that stays in the support."""
    component, R = mode.component, mode.root
    p, named = len(R), [np.empty(0, int)]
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

    # The mode takes no account of these priors, so it may lie far outside their support.
    pinned = np.concatenate(named)
    origin = starting_coefficients(specification, component) if len(pinned) else mode.coefficients
    at, following, sds = origin.copy(), _basis(R, pinned)[:, p - len(pinned) :], np.zeros(p)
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
