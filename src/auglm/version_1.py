"""Files of format version 1 do not hold their default priors. These are the rules that such fits were made under.

They must never change, and nothing but `load` may use them.
"""

from typing import Any

import numpy as np

from auglm.families.base import Parameter
from auglm.formula.arrays import INTERCEPT
from auglm.priors.prior import Prior
from auglm.specification.specification import Specification
from auglm.terms.base import Term
from auglm.terms.constant import ConstantParameter
from auglm.terms.fixed import FixedEffects
from auglm.terms.group import GroupEffects
from auglm.terms.span import null_space


def defaults_of_version_1(specification: Specification) -> list[dict[str, Any]]:
    """For each term, as `Term.defaults` would have given them."""
    family, seen = specification.family, specification.take(np.flatnonzero(specification.outcome.trials > 0))
    offset, fixed = seen.rows.mean.offset, seen.terms[0]
    assert isinstance(fixed, FixedEffects)
    main, size = family.main_parameters(seen.outcome, offset), family.link.size(family.typical(seen.outcome), offset)
    if INTERCEPT not in fixed.fitted.columns:
        size = max(size, max(abs(parameter.centre) for parameter in main) * fixed.span.nearest_constant[1])
    parameters = [parameter._replace(width=2.5 * size) for parameter in main]
    for parameter in family.other_parameters(seen.outcome, size):
        own = seen.rows.others.get(parameter.name)
        parameters.append(parameter._replace(centre=parameter.centre - own.offset.mean()) if own else parameter)
    return [
        _defaults(term, parameter, size if parameter.is_main else 1.0)
        for predictor, parameter in zip(specification.predictors, parameters, strict=True)
        for term in predictor.terms
    ]


def _defaults(term: Term, parameter: Parameter, size: float) -> dict[str, Any]:
    match term:
        case FixedEffects():
            return {"rows": _coefficients(term, parameter, 2.5 * size)}
        case GroupEffects():
            return _group(term, size)
    assert isinstance(term, ConstantParameter)
    return {"prior": parameter.prior if term.prior is term.parameter.prior else term.prior}


def _coefficients(term: FixedEffects, parameter: Parameter, slope_sd: float) -> np.ndarray:
    """Independent normals on orthogonal columns of unit sd, given any coefficients that were named."""
    span, p = term.span, len(term.fitted.columns)
    is_slope = np.array([label != INTERCEPT for label in term.fitted.columns], bool)
    is_default = np.isin(np.arange(p), term.prior.unnamed)
    free, spread = is_default & is_slope, span.centred * is_slope
    told_by = np.vstack([spread, span.means]) if is_slope.all() else spread
    undetermined = null_space(told_by[:, free], span.scales[free])
    extra = np.zeros((len(undetermined), p))
    extra[:, free] = undetermined * span.scales[free]
    rows = np.column_stack([np.vstack([spread, extra]) / slope_sd, np.zeros(len(spread) + len(extra))])
    if is_default[~is_slope].all():
        rows = np.vstack([np.append(span.means, parameter.centre) / parameter.width, rows])
    order = np.append(np.argsort(~is_default, kind="stable"), p)
    return np.linalg.qr(rows[:, order], mode="r")[: is_default.sum(), np.argsort(order)]


def _group(term: GroupEffects, size: float) -> dict[str, Any]:
    """Exponential sds and LKJ(2), on columns made orthogonal if they are nearly collinear and no prior was named."""
    Z, prior, basis = term.fitted.Z, term.prior, np.eye(len(term.fitted.columns))
    for block in np.split(np.arange(len(basis)), np.cumsum(term.fitted.blocks)[:-1]):
        if 1 < len(block) <= len(Z) and not (prior.named or prior.known):
            R = np.linalg.qr(Z[:, block], mode="r")
            if 1e-14 < np.min(np.diag(R) ** 2 / (np.sum(R**2, axis=0) + 1e-300)) < 0.1:
                basis[np.ix_(block, block)] = np.linalg.inv(R / np.diag(R)[:, None])
    root_mean_squares = np.sqrt(np.mean((Z @ basis) ** 2, axis=0))
    units = size / (root_mean_squares + (root_mean_squares == 0))
    sds = tuple(sd if j in prior.named else Prior("Exponential", lam=1 / units[j]) for j, sd in enumerate(prior.sds))
    eta = prior.eta if "cor" in prior.named else 2.0
    return {"units": units, "sds": sds, "eta": eta, "basis": basis if np.triu(basis, 1).any() else None}
