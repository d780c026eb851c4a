"""Formulas and responses that have a meaning, but hardly the one that was meant.

These checks judge what a user passes. A saved fit is rebuilt without them, since it must open as it was fitted.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from auglm.formula.build import Design, build_design, formula_texts
from auglm.formula.factors import DECIMAL
from auglm.formula.remedies import FUNCTION_REMEDIES, unknown_function
from auglm.formula.spellings import caseless, find_twins
from auglm.formula.syntax import parse_formula
from auglm.formula.terms import TERM_OPERATORS, expand
from auglm.formula.tree import Call, Constant, Dot, Level, Name, Node, Operation, Prefix, children, unwrapped, walk
from auglm.messages import listing, warn_caller

_YES, _NO = {"yes", "y", "true", "t"}, {"no", "n", "false", "f"}


def checked_design(formula: str | Sequence[str], data: Any, matrices: Mapping[str, Any] | None = None) -> Design:
    """`build_design`, refusing what would silently give another model than the one meant."""
    sides = [parse_formula(text) for text in formula_texts(formula)]
    nodes = [node for side in sides for part in side for node in walk(part)]
    for node in nodes:
        if isinstance(node, Call) and node.function in FUNCTION_REMEDIES:
            raise unknown_function(node.function, ())
    for left, right in sides:
        _refuse_bare_bar(left, right)
    design = build_design(formula, data, matrices=matrices)
    _check_matrices(design)
    for _, right in sides:
        for operation in _term_operations(right):
            _refuse_arithmetic(operation)
            _refuse_ratio(operation, design)
            _refuse_measured_groups(operation, design.frame)
    for node in nodes:
        for column, level in _tested_levels(node):
            spellings = [text for text in _levels(design.frame, column) if caseless(text) == caseless(level)]
            if twins := find_twins(spellings, caseless):
                raise ValueError(f"In {node}: {_twins_remedy(twins)}")
    _check_response(design)
    return design


def _check_matrices(design: Design) -> None:
    """One that no term uses, and a level that a list of neighbours leaves out, perhaps by a slip in its spelling."""
    terms = [term for own in (design.rows.mean, *design.rows.others.values()) for term in own.groups]
    for name, matrix in design.matrices.items():
        users = [term for term in terms if term.related and term.related.relation.matrix == name]
        if not users:
            raise ValueError(
                f"No term uses the matrix {name!r}. Name it in the formula, as in (1 | gr(g, cov={name})) or "
                f"(1 | bym2(g, {name}))."
            )
        if len((term := users[0]).levels) > len(matrix.labels):
            absent = listing(map(repr, sorted({*term.levels} - {*matrix.labels})), 3)
            warn_caller(
                f"The neighbours in {name!r} do not mention {absent}, which are taken to be islands. "
                "To say so, list each as its own neighbour."
            )


def _refuse_bare_bar(left: Node, right: Node) -> None:
    """pscl, betareg, fixest and ivreg each give `y ~ x | w` a meaning, and none means a group term."""
    match right:
        case Operation(["|" | "||" as bar, *_], [first, second, *_]):
            raise ValueError(
                f"The bar in '{left} ~ {right}' is outside parentheses. For a model of the zeros, as in pscl, write "
                f"['{left} ~ {first}', 'zi ~ {second}'], with 'phi' in place of 'zi' for a precision, as in betareg. "
                f"For group effects, write (1 | {second}) or ({first} {bar} {second}) as a term. "
                "For fixed effects, as in fixest, add C(g)."
            )


def _term_operations(node: Node) -> Iterator[Operation]:
    """The operations on terms, as opposed to the arithmetic inside a call or a comparison."""
    match node:
        case Operation(operators) if operators[0] in TERM_OPERATORS | {"|", "||"}:
            yield node
        case Operation() | Call() | Prefix("!"):
            return
    for child in children(node):
        yield from _term_operations(child)


def _refuse_arithmetic(node: Operation) -> None:
    """Powers, products and differences that the algebra of terms reduces to nothing."""
    match node:
        case Operation(("**",), (base, order)) if unwrapped(order) != Constant(1.0, "1"):
            if not _has_dot(base) and len(expand(base, ()).fixed.terms) == 1:
                raise ValueError(
                    f"In a formula, a power gives the interactions of several terms, so {node} is only {base}. "
                    f"For the power itself, write I({node})."
                )
        case Operation(operators, operands) if set(operators) in ({"*"}, {":"}):
            variables = [each for each in map(unwrapped, operands) if isinstance(each, Name | Call)]
            if len(set(variables)) < len(variables):
                twice = next(each for each in variables if variables.count(each) > 1)
                raise ValueError(
                    f"In a formula, the interaction of {twice} with itself is only {twice}, so {node} has no square. "
                    f"For the square, write I({twice}**2)."
                )
        case Operation(operators, operands) if "-" in operators and not _has_dot(node):
            mentioned = set(walk(operands[0]))
            for (operator, operand), before in zip(node.steps(), operands, strict=False):
                if operator == "-" and isinstance(operand, Name | Call) and operand not in mentioned:
                    raise ValueError(
                        f"In a formula, '-' removes a term, and there is no term {operand} to remove. "
                        f"For a difference, write I({before} - {operand}); otherwise leave it out."
                    )
                mentioned.update(walk(operand))


def _refuse_ratio(node: Operation, design: Design) -> None:
    """Nothing is nested in a measurement, so `weight / height` was meant as a ratio."""
    match node:
        case Operation(("/",), (Name(outer), Name(inner))) if {outer, inner} <= set(design.uses.fixed):
            pair = design.frame[[outer, inner]]
            if all(dtype.kind == "f" for dtype in pair.dtypes) and design.frame[outer].nunique() > 2:
                first, second = node.operands
                if outer not in design.uses.groups:
                    raise ValueError(
                        f"In a formula, '/' nests one factor in another, but both sides of {node} are numbers. Write "
                        f"I({node}) for the ratio, C({first})/{second} to nest, or {first} + {first}:{second}."
                    )


def _has_dot(node: Node) -> bool:
    return any(isinstance(each, Dot) for each in walk(node))


def _refuse_measured_groups(node: Operation, frame: pd.DataFrame) -> None:
    """A measurement after a bar, as when the sides of `(x | g)` are swapped, makes a group of each row."""
    match node:
        case Operation(("|" | "||",), (_, Name(name) as factor)) if name in frame:
            if frame[name].nunique() > max(10, 0.9 * len(frame)):
                labels = list(map(str, frame[name].iloc[:100]))
                if all(map(DECIMAL.fullmatch, labels)) and not all(float(text).is_integer() for text in labels):
                    raise ValueError(
                        f"In ({node}): {name!r} holds measurements, so nearly every row would be its own group. The "
                        f"grouping column goes after the bar, as in ({factor} | g). If they are labels, "
                        f"write C({factor})."
                    )


def _tested_levels(node: Node) -> list[tuple[str, str]]:
    """The column and the level in `r['yes']`, `r == 'yes'` and `r %in% c('yes', 'maybe')`."""
    match node:
        case Level(Name(name), Constant(str(level))):
            return [(name, level)]
        case Operation(("==" | "!=" | "%in%",), (Name(name), other) | (other, Name(name))):
            choices = other.arguments if isinstance(other, Call) and other.function == "c" else [other]
            levels = [each.value for each in choices if isinstance(each, Constant) and isinstance(each.value, str)]
            # Whoever lists several spellings knows of them.
            return [] if find_twins(levels, caseless) else [(name, level) for level in levels]
    return []


def _levels(frame: pd.DataFrame, name: str) -> list[str]:
    is_factor = name in frame and isinstance(frame[name].dtype, pd.CategoricalDtype)
    return frame[name].cat.categories.tolist() if is_factor else []


def _twins_remedy(twins: tuple[str, str]) -> str:
    return (
        f"The levels {twins[0]!r} and {twins[1]!r} differ only in case or spaces, but would count as different "
        "outcomes. Merge them with .str.strip().str.lower(), or give them distinct names."
    )


def _check_response(design: Design) -> None:
    name, levels = design.response.name, design.response.levels or ()
    if twins := find_twins(levels, caseless):
        distinct = len(set(map(caseless, levels)))
        meant = {1: "one level", 2: "two levels"}.get(distinct, f"{distinct} levels")
        raise ValueError(f"The response should have {meant}, but {name} has {len(levels)}. {_twins_remedy(twins)}")
    # Sorting put capitals first. Any other order was chosen.
    if len(levels) == 2 and levels[0] < levels[1] and caseless(levels[0]) in _YES and caseless(levels[1]) in _NO:
        raise ValueError(
            f"The levels of {name} are in the order {levels}, which makes {levels[1]!r} the success. "
            f"Name the success, as in y[{levels[0]!r}], or write both labels in the same case."
        )
