"""From a design, a family and the user's priors to a specification."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from auglm.families.base import Family, Parameter
from auglm.families.observation import observe, with_additions
from auglm.formula import Design
from auglm.formula.additions import repeats
from auglm.formula.arrays import INTERCEPT, FormulaArrays, GroupArrays
from auglm.messages import unknown
from auglm.priors.keys import PriorKeys
from auglm.priors.prior import Prior
from auglm.specification.identification import identification_notes, notes_on_empty_classes, notes_with_thresholds
from auglm.specification.specification import Predictor, Specification, without_intercept
from auglm.terms import register_all
from auglm.terms.base import Term
from auglm.terms.coefficient_priors import resolve_coefficients
from auglm.terms.constant import ConstantParameter
from auglm.terms.fixed import FixedEffects
from auglm.terms.group import GroupEffects
from auglm.terms.group_priors import resolve_group
from auglm.terms.penalised import TERM_OF
from auglm.terms.span import Span
from auglm.terms.structured import StructuredEffects
from auglm.terms.thresholds import Slopes, Thresholds

register_all()


def specify(design: Design, family: Family, priors: Mapping[str, Prior]) -> Specification:
    outcome = observe(family, design.response, design.rows.index)
    family, rows, seen = with_additions(family, outcome), design.rows, outcome
    if not outcome.counts.any():
        raise ValueError(f"Every row of {design.response.name} has zero trials.")
    # For the default priors, a row counts as often as its weight says, and one with no trials not at all.
    if not ((times := outcome.weights * (outcome.trials > 0)) == 1).all():
        rows, seen = rows.take(repeated := repeats(times, rows.width)), seen.take(repeated)
    seen = family.completed(seen)
    keys, span, size = PriorKeys(priors), Span.of(rows.mean.X), family.size(seen, rows.mean.offset)
    main = family.main_parameters(seen, rows.mean.offset)
    if main[0].has_intercept and INTERCEPT not in rows.mean.columns:  # noise or groups may have to make up the level
        size = max(size, max(abs(parameter.centre) for parameter in main) * span.nearest_constant[1])
    size = max(size, family.least_size(rows))
    if not 0 < size < np.inf:  # its squares have left the range of a float
        raise ValueError(f"{design.response.name} is too large or too small to compute with. Change its units.")
    others = family.other_parameters(seen, size)
    for name in rows.others.keys() - (names := [parameter.name for parameter in others]):
        raise unknown(f"parameter of the {family.name} family", name, names)

    predictors, notes = [], family.notes(seen)
    for parameter in main:
        fixed, groups = _terms(
            parameter := parameter._replace(width=parameter.width * size), rows.mean, span, size, keys
        )
        predictors.append(Predictor(parameter, (fixed, *groups), size))
        if parameter.has_intercept and (len(predictors) == 1 or fixed.prior.others):
            notes += identification_notes(rows.mean, span, fixed.prior, family.escapes(seen), "")
    for parameter in others:
        if parameter.thresholds:
            if parameter.name in rows.others:
                raise ValueError(f"{parameter.name!r} cannot have a formula. Put those terms in the main one.")
            assert isinstance(fixed, Slopes)
            term = Thresholds.resolve(parameter, fixed, outcome, keys)
            left_open = notes_with_thresholds(term, seen)
            predictors.append(Predictor(parameter, (replace(term, is_identified=not left_open),), is_constant=True))
            notes += notes_on_empty_classes(outcome) + left_open
            continue
        if not (own := rows.others.get(parameter.name)):
            keys.refuse_ambiguous([parameter.square or ""], rows.mean.columns)
            predictors.append(Predictor(parameter, (ConstantParameter.resolve(parameter, keys),), is_constant=True))
            continue
        parameter = parameter._replace(centre=parameter.centre - own.offset.mean())
        fixed, groups = _terms(parameter, own, Span.of(own.X), 1.0, keys)
        predictors.append(Predictor(parameter, (fixed, *groups)))
        if parameter.has_limit and any(prior.name == "Flat" for _, prior in fixed.prior.others):
            raise ValueError(
                f"Flat priors make the posterior improper: the likelihood levels off as {parameter.name} goes to its "
                f"limit. Give {parameter.prefix}coefficients a proper prior."
            )
        notes += identification_notes(own, fixed.span, fixed.prior, [], parameter.prefix)
    keys.refuse_unused()

    specification = Specification(
        design, family, dict(priors), design.rows, outcome, tuple(predictors), tuple(dict.fromkeys(notes))
    )
    _check_labels(specification)
    return specification


def _terms(
    parameter: Parameter, design: FormulaArrays, span: Span, size: float, keys: PriorKeys
) -> tuple[FixedEffects, list[Term]]:
    """The terms of one formula. In the first formula, a key with no prefix reaches every parameter."""

    def names(term: GroupArrays) -> list[str]:
        """A key on the factor `g` also reaches its later term `g.1`."""
        first = re.sub(r"\.\d+$", "", term.name)
        shared = any(t.name == first != term.name and np.array_equal(t.codes, term.codes) for t in design.groups)
        return [first, term.name] if shared else [term.name]

    prefix, kind = parameter.prefix, FixedEffects
    if not parameter.has_intercept:
        design, kind = without_intercept(design), Slopes
        span = replace(Span.of(design.X), means=np.zeros(len(design.columns)))
    prefixes = ("", prefix) if parameter.is_main else (prefix,)
    prior = resolve_coefficients(design, span, keys, prefixes, (parameter.centre, parameter.width), size)
    groups = [
        StructuredEffects.resolve(prefix, term, keys, prefixes, size)
        if term.related
        else GroupEffects(prefix, term, resolve_group(term, names(term), keys, prefixes, size))
        for term in design.groups
    ]
    penalised = [TERM_OF[type(part.basis)].resolve(prefix, part, keys, prefixes, size) for part in design.penalised]
    return kind(prefix, design, span, size, prior), [*penalised, *groups]


def _check_labels(specification: Specification) -> None:
    if not specification.variables:
        raise ValueError("The model has no parameters. Add an intercept or a term to the formula.")
    labels = Counter(label for v in specification.variables if v.role != "effects" for label in v.labels)
    label, count = labels.most_common(1)[0] if labels else ("", 0)
    if count > 1:
        raise ValueError(f"Two parameters would both be labelled {label!r}. Rename the column that clashes.")
