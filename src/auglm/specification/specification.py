"""A model in full: design, family and resolved priors. It owns the names, dims and labels of the parameters."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from auglm.families.base import Family, Outcome
from auglm.formula import Design
from auglm.formula.arrays import INTERCEPT, GroupTerm, Predictor, Rows
from auglm.messages import unknown
from auglm.priors.keys import PriorKeys
from auglm.priors.prior import Prior
from auglm.specification.identification import identification_notes
from auglm.terms.coefficient_priors import WIDTH, CoefficientPrior, resolve_coefficients
from auglm.terms.group_priors import GroupPrior, correlated_pairs, resolve_group
from auglm.terms.span import Span

ROW, CLASS = "row", "class"

type Posterior = dict[str, np.ndarray]
"""Draws by variable name, each shaped (chain, draw, *variable.shape)."""


def _storable(name: str) -> str:
    """PyMC and netCDF both refuse "/" in a name, so it becomes the division slash."""
    return name.replace("/", "∕")


class Variable(NamedTuple):
    """One array of parameters, as it appears in PyMC and in `idata`."""

    name: str
    role: str
    """One of "coefficients", "auxiliary", "sd", "cor" and "effects"."""
    coords: dict[str, tuple[str, ...]]
    template: str
    """Formatted with one coordinate per dim, it gives a scalar's label."""

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(self.coords)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(values) for values in self.coords.values())

    @property
    def labels(self) -> list[str]:
        """In the order of the flattened array."""
        if len(self.coords) == 2:
            levels, columns = self.coords.values()
            return [self.template.format(level, column) for level in levels for column in columns]
        return [self.template.format(value) for value in next(iter(self.coords.values()), ("",))]


@dataclass(frozen=True, eq=False)
class Component:
    """One linear predictor with its priors: the mean's, a class's, or that of a parameter with a formula."""

    prefix: str
    parameter: str | None
    """The auxiliary parameter that it models, or None for the main formula."""
    span: Span
    size: float
    prior: CoefficientPrior
    group_priors: tuple[GroupPrior, ...]

    def predictor(self, rows: Rows) -> Predictor:
        return rows.others[self.parameter] if self.parameter else rows.mean

    def name(self, role: str, term: GroupTerm | None = None) -> str:
        """The name of its "coefficients", or of a term's "sd", "cor" or "effects"."""
        return _storable(self.prefix + role + (f"({term.name})" if term else ""))

    def variables(self, rows: Rows) -> list[Variable]:
        def literal(text: str) -> str:
            return text.replace("{", "{{").replace("}", "}}")

        design, prefix = self.predictor(rows), literal(self.prefix)
        coords = {self.name("coefficient"): design.columns}
        found = [Variable(self.name("coefficients"), "coefficients", coords, prefix + "{}")] if design.columns else []
        for term, prior in zip(design.groups, self.group_priors, strict=True):
            factor, columns = literal(term.name), {self.name("column", term): term.columns}
            pairs = tuple(f"{term.columns[a]},{term.columns[c]}" for a, c in correlated_pairs(term))
            if not prior.known:
                found.append(Variable(self.name("sd", term), "sd", columns, f"{prefix}sd({{}}|{factor})"))
            if not prior.known and pairs:
                coords = {self.name("pair", term): pairs}
                found.append(Variable(self.name("cor", term), "cor", coords, f"{prefix}cor({{}}|{factor})"))
            coords = {_storable(f"level({term.name})"): term.levels} | columns
            found.append(Variable(self.name("effects", term), "effects", coords, f"{prefix}{{1}}|{factor}[{{0}}]"))
        return found


@dataclass(frozen=True, eq=False)
class Specification:
    """The family's linear predictors are the `components`, then the scalar auxiliary parameter if there is one."""

    design: Design
    family: Family
    priors: dict[str, Prior]
    """As the user gave them."""
    rows: Rows
    outcome: Outcome
    components: tuple[Component, ...]
    auxiliary_prior: Prior | None
    """None if the family has no auxiliary parameter, or that has a formula."""
    prior_is_on_square: bool
    notes: tuple[str, ...]

    def take(self, rows: np.ndarray) -> Specification:
        """The same parameters and priors, given only some of the rows."""
        return replace(self, rows=self.rows.take(rows), outcome=self.outcome.take(rows))

    @property
    def is_conjugate(self) -> bool:
        """Whether the response is Gaussian in its predictor, with one sigma."""
        return bool(self.family.scheme and not self.family.scheme.latent and self.auxiliary_name)

    @property
    def auxiliary_name(self) -> str | None:
        """The name of the scalar auxiliary parameter, if there is one."""
        return self.family.auxiliary.name if self.family.auxiliary and self.auxiliary_prior else None

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        """Coefficients first and group effects last."""
        found = [variable for component in self.components for variable in component.variables(self.rows)]
        if self.auxiliary_name:
            found.append(Variable(self.auxiliary_name, "auxiliary", {}, self.auxiliary_name))
        rank = {"coefficients": 0, "auxiliary": 1, "sd": 2, "cor": 2, "effects": 3}
        return tuple(sorted(found, key=lambda variable: rank[variable.role]))

    @cached_property
    def response_name(self) -> str:
        """The name of the observed variable. One that matched a dim or a parameter would vanish from `idata`."""
        name = _storable(self.design.response.name).rstrip("_") or "response"
        taken = {"chain", "draw", ROW, CLASS, *(text for v in self.variables for text in (v.name, *v.dims))}
        return f"{name}_observed" if name in taken else name


def specify(design: Design, family: Family, priors: Mapping[str, Prior]) -> Specification:
    outcome = family.observe(design.response, design.rows.index)
    auxiliary = family.auxiliary
    for parameter in design.rows.others:
        if not auxiliary or parameter != auxiliary.name:
            raise unknown(f"parameter of the {family.name} family", parameter, [auxiliary.name] if auxiliary else [])
    # Rows with no trials add nothing to the likelihood, so they must not move the default priors either.
    if not (informative := outcome.trials > 0).any():
        raise ValueError(f"Every row of {design.response.name} has zero trials.")
    rows, seen = (
        (design.rows, outcome) if informative.all() else (design.rows.take(informative), outcome.take(informative))
    )

    keys = PriorKeys(priors)
    components, notes = [], []
    span, size = Span.of(rows.mean.X), family.size(seen, rows.mean.offset)
    centres = family.centres(seen, rows.mean.offset)
    if INTERCEPT not in rows.mean.columns:  # the noise or the group effects may have to make up the level
        size = max(size, max(map(abs, centres)) * span.nearest_constant()[1])
    for prefix, centre in zip(family.prefixes(seen), centres, strict=True):
        components.append(_component(rows.mean, span, keys, ("", prefix), None, (centre, WIDTH * size), size))
    for component in components:
        if component is components[0] or component.prior.others:
            notes += identification_notes(rows.mean, span, component.prior, family.escapes(seen), "")

    auxiliary_prior, on_square = None, False
    if auxiliary and (other := rows.others.get(auxiliary.name)):
        prefix, (centre, sd), span = f"{auxiliary.name}_", family.auxiliary_centre(seen), Span.of(other.X)
        components.append(
            _component(other, span, keys, (prefix,), auxiliary.name, (centre - other.offset.mean(), sd), 1.0)
        )
        if auxiliary.has_limit and any(prior.name == "Flat" for _, prior in components[-1].prior.others):
            raise ValueError(
                f"Flat priors make the posterior improper: the likelihood levels off as {auxiliary.name} goes to its "
                f"limit. Give {prefix}coefficients a proper prior."
            )
        notes += identification_notes(other, span, components[-1].prior, [], prefix)
    elif auxiliary:
        plain = keys.find([auxiliary.name], "positive" if auxiliary.link.name == "log" else "unit")
        square = keys.find([auxiliary.square], "positive") if auxiliary.square else None
        keys.refuse_ambiguous([auxiliary.square or ""], rows.mean.columns)
        if plain and square:
            raise ValueError(f"Give a prior for {auxiliary.name!r} or for {auxiliary.square!r}, not for both.")
        key, auxiliary_prior = plain or square or (auxiliary.name, family.auxiliary_prior(seen, size))
        auxiliary_prior, on_square = auxiliary_prior.select(key, 1, 0), square is not None
    keys.refuse_unused()

    specification = Specification(
        design, family, dict(priors), design.rows, outcome, tuple(components), auxiliary_prior, on_square,
        tuple(dict.fromkeys(notes)),
    )  # fmt: skip
    _check_parameters(specification)
    return specification


def _component(
    design: Predictor,
    span: Span,
    keys: PriorKeys,
    prefixes: tuple[str, ...],
    parameter: str | None,
    centre: tuple[float, float],
    size: float,
) -> Component:
    def names(term: GroupTerm) -> list[str]:
        """A key on the factor `g` also reaches its later term `g.1`."""
        first = re.sub(r"\.\d+$", "", term.name)
        shared = any(t.name == first != term.name and np.array_equal(t.codes, term.codes) for t in design.groups)
        return [first, term.name] if shared else [term.name]

    prior = resolve_coefficients(design, span, keys, prefixes, centre, size)
    group_priors = tuple(resolve_group(term, names(term), keys, prefixes, size) for term in design.groups)
    return Component(prefixes[-1], parameter, span, size, prior, group_priors)


def _check_parameters(specification: Specification) -> None:
    if not specification.variables:
        raise ValueError("The model has no parameters. Add an intercept or a term to the formula.")
    labels = Counter(label for v in specification.variables if v.role != "effects" for label in v.labels)
    label, count = labels.most_common(1)[0] if labels else ("", 0)
    if count > 1:
        raise ValueError(f"Two parameters would both be labelled {label!r}. Rename the column that clashes.")
