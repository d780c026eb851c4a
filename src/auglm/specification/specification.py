"""A model in full: a family whose parameters each have a linear predictor, which is a sum of terms."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from auglm.families.base import Family, Outcome, Parameter
from auglm.formula import Design
from auglm.formula.additions import are_whole, repeats
from auglm.formula.arrays import INTERCEPT, FormulaArrays, Rows
from auglm.priors.prior import Prior
from auglm.terms.base import Posterior, Term, Variable, storable

__all__ = ["CLASS", "ROW", "Predictor", "Posterior", "Specification"]

ROW, CLASS = "row", "class"
_ORDER = {"coefficients": 0, "constant": 1, "sd": 2, "cor": 2, "effects": 3}


@dataclass(frozen=True, eq=False)
class Predictor:
    """link(parameter) = offset + the sum of the terms."""

    parameter: Parameter
    terms: tuple[Term, ...]
    size: float = 1.0
    """How much the predictor may be expected to vary."""
    is_constant: bool = False
    """Whether the parameter has no formula."""

    def design(self, rows: Rows) -> FormulaArrays:
        """Its formula on these rows. Without one, that is an intercept alone."""
        if self.is_constant:
            ones, zeros = np.broadcast_to(1.0, (len(rows), 1)), np.broadcast_to(0.0, len(rows))
            return FormulaArrays((INTERCEPT,), {}, ones, zeros, ())
        design = rows.mean if self.parameter.is_main else rows.others[self.parameter.name]
        return design if self.parameter.has_intercept else without_intercept(design)


def without_intercept(design: FormulaArrays) -> FormulaArrays:
    """The other columns keep the coding that they have beside an intercept."""
    if design.columns[:1] != (INTERCEPT,):
        return design
    terms = {label: tuple(j - 1 for j in own) for label, own in design.terms.items() if label != INTERCEPT}
    return replace(design, columns=design.columns[1:], terms=terms, X=design.X[:, 1:])


@dataclass(frozen=True, eq=False)
class Specification:
    design: Design
    family: Family
    priors: dict[str, Prior]
    """As the user gave them."""
    rows: Rows
    outcome: Outcome
    predictors: tuple[Predictor, ...]
    """One for each of the family's parameters, in its order."""
    notes: tuple[str, ...]

    def with_terms(self, terms: Iterable[Term]) -> Specification:
        """With these in place of `terms`, one for one."""
        terms = iter(terms)
        predictors = tuple(replace(c, terms=tuple(islice(terms, len(c.terms)))) for c in self.predictors)
        return replace(self, predictors=predictors)

    def take(self, rows: np.ndarray | slice) -> Specification:
        """The same parameters and priors, given only some of the rows."""
        return replace(self, rows=self.rows.take(rows), outcome=self.outcome.take(rows))

    def repeated(self) -> Specification:
        """The rows as they were observed, with no weights: a whole-number weight repeats its row, and a row with any
        other weight above zero appears once."""
        if (weights := self.outcome.additions.weights) is None:
            return self
        once = self.take(repeats(weights, self.rows.width) if are_whole(weights) else np.flatnonzero(weights))
        return replace(once, outcome=once.outcome.with_weights(None))

    @property
    def terms(self) -> list[Term]:
        return [term for predictor in self.predictors for term in predictor.terms]

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The response's classes, if a prediction has a value for each."""
        return self.family.classes(self.outcome)

    @property
    def classes_are_ordered(self) -> bool:
        return any(predictor.parameter.thresholds for predictor in self.predictors)

    @property
    def priors_for_nuts(self) -> list[Prior]:
        """Those that the compiled samplers do not take."""
        return [prior for term in self.terms for prior in term.priors_for_nuts]

    @property
    def is_conjugate(self) -> bool:
        """Whether the response is Gaussian in its predictor, with one sigma or with known errors."""
        scheme = self.family.scheme
        return bool(scheme and not scheme.latent and all(c.is_constant for c in self.predictors[1:]))

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        """Coefficients first and group effects last."""
        return tuple(sorted((v for term in self.terms for v in term.variables), key=lambda v: _ORDER[v.role]))

    @cached_property
    def response_name(self) -> str:
        """The name of the observed variable. One that matched a dim or a parameter would vanish from `idata`."""
        name = storable(self.design.response.name).rstrip("_") or "response"
        taken = {"chain", "draw", ROW, CLASS, *(text for v in self.variables for text in (v.name, *v.dims))}
        return f"{name}_observed" if name in taken else name
