"""The left side of the main formula."""

from collections import Counter
from dataclasses import replace

import numpy as np

from auglm.formula.arrays import Response
from auglm.formula.disguises import warn_of_placeholders
from auglm.formula.expressions import bind
from auglm.formula.factors import Factor, as_factor, level_text
from auglm.formula.left_side import LeftSide, read_additions
from auglm.formula.spellings import match_levels
from auglm.formula.tree import Call, Level, Node, Operation, Parentheses, Prefix, label
from auglm.formula.variables import Variables
from auglm.messages import unknown


def _cbind(successes: Node, failures: Node) -> None:
    """The signature of `cbind`."""


def _proportion(successes: Node, trials: Node) -> None:
    """The signature of `p`."""


def _counts(node: Node) -> dict[str, Node] | None:
    match node:
        case Call("cbind", arguments, keywords):
            # In R the names in `cbind(dead = d, alive = a)` only label the columns.
            if arguments and keywords:
                raise ValueError(f"In {node}: name both arguments or neither. The successes come first.")
            return bind(replace(node, arguments=(*arguments, *(value for _, value in keywords)), keywords=()), _cbind)
        case Call("p" | "prop" | "proportion"):
            return bind(node, _proportion)
    return None


def read_response(left: LeftSide, variables: Variables) -> Response:
    """The response on these rows; new rows get the training levels."""
    return replace(_values(left.response, variables), additions=read_additions(left, variables))


def _values(node: Node, variables: Variables) -> Response:
    if counts := _counts(node):
        successes = variables.vector(counts["successes"]).copy()
        if "trials" in counts:
            return Response(label(node), successes, variables.vector(counts["trials"]).copy())
        return Response(label(node), successes, successes + variables.vector(counts["failures"]))
    if isinstance(node, Level):
        factor, level = as_factor(variables.column(node.column)), level_text(node.level.value)
        if variables.training and level not in factor.levels:
            raise unknown(f"level of {node.column.name!r},", level, factor.levels)
        if variables.training:
            warn_of_placeholders(factor, node.column)
        chosen = factor.codes == (factor.levels.index(level) if level in factor.levels else -1)
        return Response(node.column.name, chosen.astype(float), levels=(f"not {level}", level))
    values = variables.column(node)
    if not isinstance(values, Factor) and values.dtype != bool:
        return Response(label(node), values.astype(float))
    factor = as_factor(values)
    if not variables.training:
        factor = _on_new_rows(factor, node, variables)
    elif factor.source == "dates":
        raise ValueError(f"The response {label(node)!r} holds dates or times. Convert it to a number, such as days.")
    else:
        warn_of_placeholders(factor, node)
        factor = factor if len(factor.levels) == 2 else factor.used()
        variables.memory.factors[node] = replace(factor, codes=factor.codes[:0].copy())
    return Response(label(node), factor.codes.astype(float), levels=factor.levels, order=factor.order)


def _on_new_rows(factor: Factor, node: Node, variables: Variables) -> Factor:
    """With the training levels, and after them any classes of an ordered factor that only new rows have."""
    known = variables.memory.factors[node]
    factor = match_levels(factor, known.levels, label(node))
    if known.order and set(factor.levels) <= set(known.order):
        return replace(factor, order=known.order)
    return variables.known_levels(factor, node)


def trial_summands(node: Node) -> dict[Node, int] | None:
    """The trials of a binomial response as a signed sum, simplified: `cbind(s, n - s)` gives n alone."""
    if not (counts := _counts(node)):
        return None
    total: Counter[Node] = Counter()
    for part in [counts["trials"]] if "trials" in counts else counts.values():
        _add(total, part, 1)
    return {summand: times for summand, times in total.items() if times}


def sum_trials(summands: dict[Node, int], variables: Variables) -> np.ndarray:
    """The trials in each row."""
    return sum((times * variables.vector(node) for node, times in summands.items()), np.zeros(len(variables.index)))


def _add(total: Counter[Node], node: Node, sign: int) -> None:
    match node:
        case Parentheses(inner) | Call("I", (inner,), ()) | Prefix("+", inner):
            _add(total, inner, sign)
        case Prefix("-", inner):
            _add(total, inner, -sign)
        case Operation(["+" | "-", *_], [first, *_]):
            _add(total, first, sign)
            for operator, operand in node.steps():
                _add(total, operand, sign if operator == "+" else -sign)
        case _:
            total[node] += sign
