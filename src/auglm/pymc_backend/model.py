"""From a specification to a PyMC model with the same posterior."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from auglm.families.links import Tensor
from auglm.pymc_backend.builder import Builder, FreeVariables
from auglm.pymc_backend.graphs import double_precision
from auglm.pymc_backend.pilot import guess_posterior
from auglm.specification.specification import ROW, Specification


class Origin(NamedTuple):
    """What a model from `build_pymc_model` was built from, kept as its attribute `auglm_origin`."""

    specification: Specification
    free: list[Tensor]
    observed: Tensor
    of_terms: dict[str, FreeVariables]
    parts: list[Any]

    @property
    def is_convertible(self) -> bool:
        """Whether a position of the compiled samplers maps simply to the free variables. With structured effects or
        global scales it does not."""
        if any(free.has_global_scales for free in self.of_terms.values()):
            return False
        return all(v.name in self.of_terms for v in self.specification.variables if v.role == "effects")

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
    with double_precision(), pm.Model(coords=coords, model=None) as model:
        guesses = zip(specification.predictors, guess_posterior(specification), strict=True)
        builders = [Builder(specification, predictor, guess) for predictor, guess in guesses]
        eta: list[Tensor] = []
        for builder in builders:
            part, size = builder.add_predictor(), len(builder.predictor.parameter.thresholds)
            eta += [part[k] for k in range(size)] if size else [part]
        if not (counted := outcome.counts > 0).all():  # such rows add nothing, even outside a bounded link's range
            eta[0] = pt.switch(counted, eta[0], 0.5)
        name = specification.response_name
        observed = specification.family.pymc_likelihood(name, eta, outcome, dims=ROW, shape=len(index))
    free, of_terms = list(model.free_RVs), {name: own for builder in builders for name, own in builder.free.items()}
    model.auglm_origin = Origin(specification, free, observed, of_terms, _parts(model, [*free, observed]))
    return model
