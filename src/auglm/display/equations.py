"""What there is to say about a model, before it is put in any markup."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from auglm.formula import INTERCEPT, GroupTerm, Predictor
from auglm.messages import listing
from auglm.priors.prior import Prior
from auglm.specification.specification import Component, Specification
from auglm.terms.group_priors import GroupPrior

_MOST_TERMS = 12
_MOST_IMPLIED = 500


class Symbol(NamedTuple):
    """A letter or a Greek letter's name, with a label as its subscript."""

    letter: str
    subscript: str = ""


type Formula = list[str | Symbol]
"""A string is shown as it is."""


class Line(NamedTuple):
    left: Formula
    relation: str
    right: Formula
    remark: str = ""


class Description(NamedTuple):
    title: str
    formulas: tuple[str, ...]
    equations: list[Line]
    priors: list[Line]
    notes: list[str]


def title(specification: Specification) -> str:
    family, rows = specification.family, specification.rows
    terms = {term.name: len(term.levels) for design in (rows.mean, *rows.others.values()) for term in design.groups}
    groups = "".join(f", {count:,} levels of {name}" for name, count in terms.items())
    return f"{family.name} family, {family.link.name} link, {len(rows):,} rows{groups}"


def describe_model(specification: Specification) -> Description:
    equations, priors = [likelihood(specification)], []
    for component in specification.components:
        design = component.predictor(specification.rows)
        equations.append(Line(linked(specification, component), "=", _sum(component, design)))
        priors += _coefficient_priors(component, design)
        for term, prior in zip(design.groups, component.group_priors, strict=True):
            population, *hyperpriors = _group_lines(component, term, prior)
            (priors if prior.known else equations).append(population)
            priors += hyperpriors
    if (name := specification.auxiliary_name) and specification.auxiliary_prior:
        left: Formula = [Symbol(name), "²"] if specification.prior_is_on_square else [Symbol(name)]
        priors.append(Line(left, "~", _law(specification.auxiliary_prior)))
    return Description(title(specification), specification.design.formulas, equations, priors, [*specification.notes])


def likelihood(specification: Specification) -> Line:
    family, classes, remark = specification.family, specification.outcome.classes, ""
    if classes and specification.components[0].prefix:
        remark = f"the classes are {listing(map(repr, classes))}"
    elif classes:
        remark = f"the success is {classes[1]!r}, against {classes[0]!r}"
    return Line([specification.design.response.name], "~", _with_symbols(family.law), remark)


def _with_symbols(text: str) -> Formula:
    """Only for this package's own text, where `mu` is never a user's column."""
    pieces = re.split(r"\b(mu|sigma|phi|p)\b", text)
    return [Symbol(piece) if i % 2 else piece for i, piece in enumerate(pieces) if piece]


def linked(specification: Specification, component: Component) -> Formula:
    """The left side of a linear predictor."""
    family, classes = specification.family, specification.outcome.classes
    if component.parameter and family.auxiliary:
        return _with_symbols(family.auxiliary.link.template.format(component.parameter))
    if component.prefix and classes:
        return ["log(", Symbol(family.symbol, component.prefix[:-1]), "/", Symbol(family.symbol, classes[0]), ")"]
    return _with_symbols(family.link.template.format(family.symbol))


def _joined(parts: Sequence[Formula], joint: str) -> Formula:
    if len(parts) > _MOST_TERMS:
        parts = [*parts[: _MOST_TERMS - 2], [f"({len(parts) - _MOST_TERMS + 1:,} more)"], parts[-1]]
    return [piece for part in parts for piece in (joint, *part)][1:]


def _sum(component: Component, design: Predictor) -> Formula:
    def product(symbol: Symbol, column: str) -> Formula:
        return [symbol] if column == INTERCEPT else [symbol, "·", column]

    sums = [_joined([product(Symbol("beta", component.prefix + c), c) for c in design.columns], " + ")]
    for term in design.groups:
        sums.append(_joined([product(_effect(component, term, c), c) for c in term.columns], " + "))
    if design.offset.any():
        sums.append(["offset"])
    return _joined([part for part in sums if part], " + ") or ["0"]


def _effect(component: Component, term: GroupTerm, column: str) -> Symbol:
    return Symbol("u", f"{component.prefix}{column}|{term.name}")


def _law(prior: Prior) -> Formula:
    return [str(prior)]


def _normal(mean: float, sd: float) -> Formula:
    return _law(Prior("Normal", mu=mean, sigma=sd))


def _coefficient_priors(component: Component, design: Predictor) -> list[Line]:
    def symbols(columns: Iterable[int]) -> Formula:
        return _joined([[Symbol("beta", component.prefix + design.columns[j])] for j in columns], ", ")

    prior = component.prior
    lines = [Line(symbols(columns), "~", _law(named)) for columns, named in prior.named]
    default = np.setdiff1d(np.arange(len(design.columns)), [j for columns, _ in prior.named for j in columns])
    slopes = [j for j in default if design.columns[j] != INTERCEPT]
    if len(default) and (INTERCEPT not in design.columns or len(slopes) < len(default)):
        subject: Formula = ["the predictor at the columns' means"]
        remark = "default, without the offset" if design.offset.any() else "default"
        if INTERCEPT in design.columns:
            subject = [Symbol("beta", component.prefix + INTERCEPT)]
            remark = "default, with the other columns centred" if len(design.columns) > 1 else "default"
        lines.append(Line(subject, "~", _normal(prior.centre, prior.centre_sd), remark))
    if slopes:
        remark = "default, with the columns centred, orthogonal and of unit sd"
        if len(slopes) < len(design.columns) - (INTERCEPT in design.columns):
            remark += ", and given the other slopes"
        if not prior.others and len(design.columns) <= _MOST_IMPLIED:
            sds = np.linalg.norm(np.linalg.inv(prior.root), axis=1)
            remark += f"; as they are, the sd is {listing((f'{sds[j]:.3g}' for j in slopes), _MOST_TERMS)}"
        lines.append(Line(symbols(slopes), "~", _normal(0, prior.slope_sd), remark))
    return lines


def _group_lines(component: Component, term: GroupTerm, prior: GroupPrior) -> list[Line]:
    """The population of the effects, and then the priors on its parameters."""
    effects = _joined([[_effect(component, term, column)] for column in term.columns], ", ")
    each = f"for each level of {term.name}"
    if prior.known:
        return [Line(effects, "~", _law(prior.known), each)]
    sd, cor = (f"{component.prefix}{kind}({term.name})" for kind in ("sd", "cor"))
    correlated = max(term.blocks) > 1
    law = f"MvNormal(0, {sd}, {cor})" if correlated else f"Normal(0, {sd})"
    lines = [Line(effects, "~", [law], each)]
    for column, one in zip(term.columns, prior.sds, strict=True):
        lines.append(Line([f"{component.prefix}sd({column}|{term.name})"], "~", _law(one)))
    if correlated:
        blocks = np.split(np.array(term.columns), np.cumsum(term.blocks)[:-1])
        remark = "; ".join(f"among {listing(block)}" for block in blocks if len(block) > 1) * (len(blocks) > 1)
        lines.append(Line([cor], "~", _law(Prior("LKJ", eta=prior.eta)), remark))
    if prior.basis is not None:
        lines[1:] = [line._replace(remark="default, with the columns made orthogonal") for line in lines[1:]]
    return lines
