"""What there is to say about a model, before it is put in any markup."""

from typing import NamedTuple

from auglm.messages import listing
from auglm.notation import Line, joined, with_symbols
from auglm.specification.specification import Specification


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
        summands += [["offset"]] * bool(predictor.design(specification.rows).offset.any())
        if not predictor.is_constant:
            left = specification.family.linked(predictor.parameter, specification.outcome)
            equations.append(Line(left, "=", joined(summands, " + ") or ["0"]))
        for term in predictor.terms:
            among_equations, among_priors = term.laws
            equations += among_equations
            priors += among_priors
    return Description(title(specification), specification.design.formulas, equations, priors, [*specification.notes])


def likelihood(specification: Specification) -> Line:
    family, classes, remark = specification.family, specification.outcome.classes, ""
    if classes and specification.classes:
        remark = f"the classes are {listing(map(repr, classes))}"
    elif classes:
        remark = f"the success is {classes[1]!r}, against {classes[0]!r}"
    return Line(
        [specification.design.response.name],
        "~",
        with_symbols(family.law),
        "; ".join(filter(None, [remark, *specification.outcome.additions.remarks])),
    )
