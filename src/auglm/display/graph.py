"""A model as a directed graph, in layers from the hyperparameters down to the response."""

from typing import NamedTuple

from auglm.notation import Formula, Symbol
from auglm.specification.specification import Predictor, Specification

_MOST_APART = 4
"""More columns than this share one node."""


class GraphNode(NamedTuple):
    label: Formula
    known: bool
    stochastic: bool
    layer: int
    """0 for the response, counting up."""
    child: int | None
    """The position of the node that it points to."""


def model_graph(specification: Specification) -> list[GraphNode]:
    """Every node has one child, so the graph is a tree. A column that two formulas use appears in each."""
    nodes = [GraphNode([specification.design.response.name], True, True, 0, None)]
    main, *others = specification.predictors
    _add_predictor(nodes, specification, main)
    if specification.design.response.trials is not None:
        nodes.append(GraphNode(["trials"], True, False, 1, 0))
    for predictor in others:
        if predictor.is_constant:
            nodes.append(GraphNode([Symbol(predictor.parameter.name)], False, True, 1, 0))
        elif not predictor.parameter.is_main:
            _add_predictor(nodes, specification, predictor)
    return nodes


def _add_predictor(nodes: list[GraphNode], specification: Specification, predictor: Predictor) -> None:
    """The classes of a categorical response share their nodes."""
    parameter, here = predictor.parameter, len(nodes)
    uses, prefix = (
        specification.design.uses_of(None if parameter.is_main else parameter.name),
        parameter.prefix * (not parameter.is_main),
    )
    nodes.append(GraphNode([Symbol(parameter.name)], False, False, 1, 0))
    for term in predictor.terms:
        for symbol, hyperparameters in term.nodes(prefix).items():
            nodes.append(GraphNode([symbol], False, True, 2, here))
            nodes += [GraphNode([name], False, True, 3, len(nodes) - 1) for name in hyperparameters]
    columns = list(dict.fromkeys(uses.fixed + uses.slopes + uses.offsets + uses.groups))
    if len(columns) > _MOST_APART + 1:
        columns = [*columns[: _MOST_APART - 1], f"{len(columns) - _MOST_APART + 1} more"]
    nodes += [GraphNode([column], True, False, 2, here) for column in columns]
