"""A model's full conditionals, in the notation of the lectures."""

from auglm.display.equations import Description, title
from auglm.display.markup import as_latex, text_lines, wrapped
from auglm.families.wording import NORMAL, Wording
from auglm.notation import Line, equation
from auglm.specification.specification import Predictor, Specification
from auglm.terms.conditionals import Given, proportional

_NOTATION = "N takes a variance. The dot after a bar stands for the data and every other unknown."


def wording_of(specification: Specification) -> Wording:
    scheme, outcome = specification.family.scheme, specification.outcome
    assert scheme
    if specification.is_conjugate and specification.predictors[1:]:
        return NORMAL
    return scheme.wording.with_trials if scheme.wording.with_trials and (outcome.trials != 1).any() else scheme.wording


class Conditionals:
    """The result of `Model.conditionals()`: typeset in a notebook, and plain text elsewhere."""

    def __init__(self, specification: Specification, is_direct: bool) -> None:
        """`is_direct` says that `fit()` draws independently, with no chain."""
        wording, (main, *others) = wording_of(specification), specification.predictors
        letters = _letters(specification, main)
        products = [f"{X} {b}".strip() for X, b in letters.values()]
        self._lines = [equation(f"η = {' + '.join(products) or '0'}", "o is the offset" * (None in letters))]
        self._lines += wording.lines
        for k, term in enumerate(main.terms):
            if k in letters:
                rest = [pair for j, pair in letters.items() if j != k]
                self._lines += term.conditional(Given(wording, rest, letters[k][0][1:]))
        for predictor in others:
            if not predictor.parameter.is_main:
                self._lines += _of_other(predictor, Given(wording, [*letters.values()]))
        self._title, self._notes = title(specification), [_NOTATION, *_how_it_is_sampled(specification, is_direct)]
        if (specification.outcome.weights != 1).any():
            self._notes.insert(1, "A row of weight w counts as w rows, in every sum and product over the rows.")

    def to_latex(self) -> str:
        """As an `aligned` environment."""
        return as_latex(Description(self._title, (), self._lines, [], []), self._notes)

    def __repr__(self) -> str:
        notes = [line for note in self._notes for line in wrapped(note, "", "  ")]
        return "\n".join([f"Full conditionals: {self._title}", "", *text_lines(self._lines), "", *notes])

    def _repr_latex_(self) -> str:
        return f"$${self.to_latex()}$$"


def _letters(specification: Specification, main: Predictor) -> dict[int | None, tuple[str, str]]:
    """Each term's columns and coefficients, by its position, and under None the offset's."""
    plain = {k: term.letters for k, term in enumerate(main.terms) if term.variables}
    found: dict[int | None, tuple[str, str]] = {}
    for k, pair in plain.items():
        alike = [j for j in plain if plain[j] == pair]
        mark = f"^{{({alike.index(k) + 1})}}" * (len(alike) > 1)
        found[k] = pair[0] + mark, pair[1] + mark
    return found | ({None: ("o", "")} if main.design(specification.rows).offset.any() else {})


def _of_other(predictor: Predictor, given: Given) -> list[Line]:
    if predictor.is_constant:
        return predictor.terms[0].conditional(given)
    return [proportional([f"the terms of {predictor.parameter.name}"], "∏_i p(y_i | ·)")]


def _how_it_is_sampled(specification: Specification, is_direct: bool) -> list[str]:
    if is_direct and not specification.predictors[1:]:
        return ["This is the posterior itself, so fit() makes independent draws."]
    if is_direct:
        return [
            "fit() does not alternate between these. It draws sigma from its marginal posterior, and then the "
            "coefficients given sigma, so its draws are independent."
        ]
    (main, *others), notes = specification.predictors, []
    variables = [variable for term in main.terms for variable in term.variables]
    if any(variable.role == "effects" for variable in variables):
        notes.append(
            "A sweep draws the coefficients and the effects together, as one normal, which mixes far better than one "
            "after the other. Large crossed factors take turns, each together with the coefficients."
        )
    scales = ["the sds and correlations"] * any(v.role not in ("coefficients", "effects") for v in variables)
    if scales := scales + ["sigma"] * (specification.is_conjugate and bool(others)):
        who = "It" if notes else "A sweep"
        notes.append(
            f"{who} moves {', and '.join(scales)} by Metropolis, with coefficients and effects integrated out."
        )
    rest = [c.parameter.name for c in others if not c.parameter.is_main and not specification.is_conjugate]
    if rest:
        notes.append(
            f"A sweep moves {' and '.join(rest)} by a Metropolis or Hamiltonian step under the likelihood of y, with "
            "any latent variables integrated out."
        )
    return notes
