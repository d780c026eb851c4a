"""What there is to say about a model, before it is put in any markup."""

import re
from typing import NamedTuple

from auglm.messages import listing
from auglm.notation import Formula, Indexed, Line, by_row, joined, with_symbols
from auglm.specification.specification import Predictor, Specification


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
    for predictor in specification.predictors:
        summands = [term.summand for term in predictor.terms if term.summand]
        summands += [[Indexed("offset")]] * bool(predictor.design(specification.rows).offset.any())
        if not predictor.is_constant:
            left = linked(specification, predictor)
            equations.append(Line(left, "=", joined(summands, " + ") or ["0"]))
        for term in predictor.terms:
            among_equations, among_priors = term.laws
            equations += among_equations
            priors += among_priors
    return Description(title(specification), specification.design.formulas, equations, priors, [*specification.notes])


def _varying(specification: Specification) -> list[str]:
    """The names in the family's law whose values differ between rows."""
    return ["trials", "se", *(c.parameter.name for c in specification.predictors if not c.is_constant)]


def linked(specification: Specification, predictor: Predictor) -> Formula:
    """The left side of a predictor's equation."""
    return by_row(specification.family.linked(predictor.parameter, specification.outcome), _varying(specification))


def likelihood(specification: Specification) -> Line:
    family, classes, remark = specification.family, specification.outcome.classes, ""
    if classes and specification.classes:
        remark = f"the classes are {listing(map(repr, classes))}"
    elif classes:
        remark = f"the success is {classes[1]!r}, against {classes[0]!r}"
    # A normal is written with its variance, as it is in the priors and the conditionals.
    law = re.sub(r"Normal\(mu, (?:√\((.*?)\)|(\w+))", lambda m: f"Normal(mu, {m[1] or m[2] + '²'}", family.law)
    return Line(
        [Indexed(specification.design.response.name)],
        "~",
        by_row(with_symbols(law), _varying(specification)),
        "; ".join(filter(None, [remark, *specification.outcome.additions.remarks])),
    )
