"""A model as a directed graph, in layers from the hyperparameters down to the response."""

from typing import NamedTuple

from auglm.display.equations import Formula, Symbol
from auglm.formula import INTERCEPT
from auglm.specification.specification import Component, Specification

_MOST_APART = 4
"""More terms or columns than this share one node."""


class Node(NamedTuple):
    label: Formula
    known: bool
    stochastic: bool
    layer: int
    """0 for the response, counting up."""
    child: int | None
    """The position of the node that it points to."""


def model_graph(specification: Specification) -> list[Node]:
    """Every node has one child, so the graph is a tree. A column that two formulas use appears in each."""
    nodes = [Node([specification.design.response.name], True, True, 0, None)]
    main, *others = [c for c in specification.components if c.parameter or c is specification.components[0]]
    _add_predictor(nodes, specification, main)
    if specification.design.response.trials is not None:
        nodes.append(Node(["trials"], True, False, 1, 0))
    if specification.auxiliary_name:
        nodes.append(Node([Symbol(specification.auxiliary_name)], False, True, 1, 0))
    for component in others:
        _add_predictor(nodes, specification, component)
    return nodes


def _add_predictor(nodes: list[Node], specification: Specification, component: Component) -> None:
    """The classes of a categorical response share their nodes."""
    design, uses = component.predictor(specification.rows), specification.design.uses_of(component.parameter)
    prefix = component.prefix if component.parameter else ""
    here = len(nodes)
    nodes.append(Node([Symbol(component.parameter or specification.family.symbol)], False, False, 1, 0))

    terms = list(design.terms)
    if len(terms) > _MOST_APART:
        terms = [*[INTERCEPT] * (INTERCEPT in terms), "slopes"]
    nodes += [Node([Symbol("beta", prefix + term)], False, True, 2, here) for term in terms]
    for term, prior in zip(design.groups, component.group_priors, strict=True):
        nodes.append(Node([Symbol("u", prefix + term.name)], False, True, 2, here))
        effects = len(nodes) - 1
        for kind in [] if prior.known else ["sd", "cor"][: 1 + (max(term.blocks) > 1)]:
            nodes.append(Node([f"{prefix}{kind}({term.name})"], False, True, 3, effects))
    columns = list(dict.fromkeys(uses.fixed + uses.slopes + uses.offsets + uses.groups))
    if len(columns) > _MOST_APART + 1:
        columns = [*columns[: _MOST_APART - 1], f"{len(columns) - _MOST_APART + 1} more"]
    nodes += [Node([column], True, False, 2, here) for column in columns]
