"""From a specification to a PyMC model with the same posterior."""

from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from auglm.families.links import Tensor
from auglm.formula.arrays import GroupTerm
from auglm.pymc_backend.effects import add_raw_effects
from auglm.pymc_backend.graphs import double_precision
from auglm.pymc_backend.mode import Mode, find_modes
from auglm.pymc_backend.priors import JointPriorRV, add_correlation_factor, add_scales, distribution
from auglm.pymc_backend.start import find_start
from auglm.specification.specification import ROW, Component, Specification
from auglm.terms.coefficient_priors import gaussian_root
from auglm.terms.group_priors import GroupPrior

_LINKS = {"log": pt.log, "logit": pm.math.logit}


class Effects(NamedTuple):
    """One group term's free variables. Its effects are `mean + raw @ factor.T`."""

    raw: Tensor
    sd: Tensor | None
    correlations: list[Tensor | None]
    """The Cholesky factor of each block that has several columns."""
    known_factor: np.ndarray | None


class Origin(NamedTuple):
    """What a model from `build_pymc_model` was built from, kept as its attribute `auglm_origin`."""

    specification: Specification
    free: list[Tensor]
    observed: Tensor
    auxiliary: Tensor | None
    effects: dict[str, Effects]
    parts: list[Any]

    def is_intact(self, model: pm.Model) -> bool:
        """Whether these variables still have the laws, transforms and data that they were built with."""
        if not (set(self.free) <= set(model.free_RVs) and self.observed in model.observed_RVs):
            return False
        now = _parts(model, [*self.free, self.observed])
        return len(now) == len(self.parts) and all(a is b for a, b in zip(now, self.parts, strict=True))


def _parts(model: pm.Model, rvs: list[Tensor]) -> list[Any]:
    """Every object that the density of these variables is made from."""
    tables = (model.rvs_to_values, model.rvs_to_transforms)
    nodes = [variable.owner for variable in ancestors(rvs) if variable.owner]
    return [table.get(rv) for table in tables for rv in rvs] + [x for node in nodes for x in (node.op, *node.inputs)]


def _row_labels(index: pd.Index) -> pd.Index:
    """nutpie, which `pm.sample` runs by default, fails on labels such as periods and dates, so those become text."""
    if isinstance(index, pd.MultiIndex):
        return pd.RangeIndex(len(index))
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "ifM":
        return index
    return pd.Index(list(map(str, index)))


def build_pymc_model(specification: Specification) -> pm.Model:
    """Each of `specification.variables` is a variable or a Deterministic, and no Deterministic has a value per row."""
    index, outcome = specification.rows.index, specification.outcome
    coords: dict[str, Any] = {ROW: _row_labels(index)}
    for variable in specification.variables:
        coords |= variable.coords
    effects: dict[str, Effects] = {}
    with double_precision():
        modes, auxiliary_start = find_modes(specification)
    with double_precision(), pm.Model(coords=coords, model=None) as model:
        eta = [_add_predictor(specification, mode, effects) for mode in modes]
        auxiliary = None
        if specification.auxiliary_name:
            auxiliary, linear = _add_auxiliary(specification, auxiliary_start)
            eta.append(linear)
        if not (counted := outcome.trials > 0).all():  # such rows add nothing, even outside a bounded link's range
            eta[0] = pt.switch(counted, eta[0], 0.5)
        name = specification.response_name
        observed = specification.family.pymc_likelihood(name, eta, outcome, dims=ROW, shape=len(index))
    free = list(model.free_RVs)
    model.auglm_origin = Origin(specification, free, observed, auxiliary, effects, _parts(model, [*free, observed]))
    return model


def _dims(specification: Specification, name: str) -> tuple[str, ...]:
    return next(variable.dims for variable in specification.variables if variable.name == name)


def _add_predictor(specification: Specification, mode: Mode, found: dict[str, Effects]) -> Tensor:
    component, design, prior = mode.component, mode.design, mode.component.prior
    transform, room = find_start(specification, mode)
    parts, rv = [pt.constant(design.offset)] if design.offset.any() or not design.columns else [], None
    if design.columns:
        order = np.concatenate([prior.gaussian, *(columns for columns, _ in prior.others)])
        laws = [distribution(other, len(columns)) for columns, other in prior.others]
        title, name = "Prior" if laws else "Gaussian", component.name("coefficients")
        rv = JointPriorRV.of(title, transform.origin, order, prior.root, prior.shift, laws)
        pm.modelcontext(None).register_rv(rv, name, dims=_dims(specification, name), default_transform=transform)
        parts.append(pt.dot(design.X, rv))
    centred: dict[str, Tensor] = {}
    for term, group_prior in mode.terms:
        name, columns = component.name("effects", term), mode.columns_of(term.name)
        if group_prior.known:
            law = _known_law(component, term, group_prior, room)
        else:
            law = _add_law(specification, component, term, group_prior, room, np.array([c.sd for c in columns]))
        dims, raw_name = _dims(specification, name), component.name("raw_effects", term)
        raw = add_raw_effects(raw_name, dims, law.widths, law.factor, mode, columns, rv, centred)
        found[name] = Effects(raw, law.sd, law.correlations, law.factor if group_prior.known else None)
        effects = centred[term.name] = (
            raw * law.sd if max(term.blocks) == 1 and law.sd is not None else raw @ law.factor.T
        )
        effects = effects + law.mean if group_prior.basis is None else effects @ group_prior.basis.T
        effects = pm.Deterministic(name, effects, dims=dims)
        for j, z in enumerate(term.Z.T):
            chosen = effects[:, j][term.codes]
            parts.append(chosen if (z == 1).all() else chosen * z.copy())
    return pt.add(*parts) if len(parts) > 1 else parts[0]


class _Law(NamedTuple):
    """A level's effects are `mean + factor @ raw`, for independent normal raw effects with these widths."""

    mean: np.ndarray | float
    factor: Tensor
    widths: np.ndarray
    sd: Tensor | None
    correlations: list[Tensor | None]


def _known_law(component: Component, term: GroupTerm, prior: GroupPrior, room: float) -> _Law:
    """Under a wide prior the raw effects are wide instead, so that a jitter of 1 moves the predictor only a little."""
    assert prior.known
    mean, root = gaussian_root(prior.known, len(term.columns))
    factor = np.linalg.inv(root)
    widths = np.maximum(1, np.abs(term.Z @ factor).max(axis=0) / min(component.size, room / 2))
    return _Law(mean, factor / widths, widths, None, [])


def _add_law(
    specification: Specification, component: Component, term: GroupTerm, prior: GroupPrior, room: float, sds: np.ndarray
) -> _Law:
    """Standard normals, turned by each block's correlations and scaled by the sds, which start near `sds`."""
    reach = 3 * np.sqrt(max(term.blocks)) * np.abs(prior.columns(term)).max(axis=0)
    start, dims = np.minimum(sds, room / (reach + 1e-300)), _dims(specification, component.name("sd", term))
    sd = add_scales(component.name("sd" if prior.basis is None else "orthogonal_sd", term), prior.sds, start, dims)
    turn, pairs = pt.constant(np.eye(len(sds))), []
    factors: list[Tensor | None] = []
    for block, (k, end) in enumerate(zip(term.blocks, accumulate(term.blocks), strict=True)):
        L = None
        if k > 1:
            name = component.name("cor_factor" + f"_{block}" * any(other is not None for other in factors), term)
            L = add_correlation_factor(name, k, prior.eta)
            turn = turn[end - k : end, end - k : end].set(L)
            pairs.append((L @ L.T)[np.tril_indices(k, -1)])
        factors.append(L)
    if pairs:
        name, (own_sd, cor) = component.name("cor", term), prior.own_scales(term, sd, pt.concatenate(pairs))
        pm.Deterministic(name, cor, dims=_dims(specification, name))
    if prior.basis is not None:
        pm.Deterministic(component.name("sd", term), own_sd, dims=dims)
    return _Law(0.0, sd[:, None] * turn, np.ones(len(sds)), sd, factors)


def _add_auxiliary(specification: Specification, start: float) -> tuple[Tensor, Tensor]:
    """The free variable, and the parameter on its link's scale."""
    auxiliary, prior = specification.family.auxiliary, specification.auxiliary_prior
    assert auxiliary and prior
    wanted = auxiliary.link.inverse(np.array(start))
    if specification.prior_is_on_square:
        name = f"{auxiliary.square}{'_parameter' * (auxiliary.square == specification.response_name)}"
        free = add_scales(name, [prior], np.array(wanted**2), ())
        value = pm.Deterministic(auxiliary.name, pt.sqrt(free))
    else:
        free = value = add_scales(auxiliary.name, [prior], np.array(wanted), ())
    return free, _LINKS[auxiliary.link.name](value)
