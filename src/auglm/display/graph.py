"""A model as a directed graph: for each predictor, its parameters and its columns, and then the response."""

from typing import NamedTuple

from auglm.display.conditionals import wording_of
from auglm.display.equations import likelihood, linked
from auglm.notation import Formula, Indexed, Line, Maths, Symbol
from auglm.specification.specification import Predictor, Specification
from auglm.terms.base import Term

_MOST_APART = 4
"""More columns than this, or more lines of one term's prior, share a node."""


class Node(NamedTuple):
    label: Formula
    caption: Formula = []
    """Its distribution, or how it follows from its parents."""
    known: bool = False
    stochastic: bool = True
    parents: tuple[Node, ...] = ()
    """A parameter's hyperparameters."""
    plate: str = ""
    """What it is repeated over, if not the rows."""


class Branch(NamedTuple):
    """Parameters and columns point to a linear predictor, and that to the quantity under its link."""

    parameters: list[Node]
    columns: list[Node]
    predictor: Node
    linked: Node


class Graph(NamedTuple):
    branches: list[Branch]
    constants: list[Node]
    """The family's parameters that have no formula."""
    response: Node
    beside: list[Node]
    """The response's other parents in the same row."""
    weight: Node | None
    """A latent variable that hangs from the first predictor."""
    latent: Node | None
    """Wherever it stands."""
    of_latent: list[Node]
    """Those of the constants, and of the branches' ends, that point to the latent variable and not to the response."""
    rows: int


def model_graph(specification: Specification, augmented: bool = False) -> Graph:
    """The classes of a categorical response share a branch. A column that two formulas use appears in each."""
    (main, *others), law = specification.predictors, likelihood(specification)
    modelled = [main, *(c for c in others if not c.is_constant and not c.parameter.is_main)]
    trials = ["trials"] * (specification.design.response.trials is not None)
    graph = Graph(
        branches=[_branch(specification, predictor) for predictor in modelled],
        constants=[_node(line) for c in others if c.is_constant for term in c.terms for line in term.laws[1]],
        response=Node(law.left, ["~ ", *law.right], known=True),
        beside=[
            _column(name) for name in (*trials, *specification.design.uses.known, *specification.design.uses.weights)
        ],
        weight=None,
        latent=None,
        of_latent=[],
        rows=len(specification.rows),
    )
    return _with_latent(graph, specification) if augmented else graph


def _with_latent(graph: Graph, specification: Specification) -> Graph:
    scheme, (first, *rest) = specification.family.scheme, graph.branches
    if not scheme or not scheme.latent:
        raise ValueError("This model has no latent variables to draw. Leave out augmented=True.")
    wording = wording_of(specification)
    latent, response = Node([Indexed(Symbol(scheme.latent))], [Maths(f"~ {wording.law}")]), graph.response
    others = [*graph.constants, *(branch.linked for branch in rest)]
    graph = graph._replace(latent=latent, of_latent=[node for node in others if _letter(node) in wording.parents])
    if wording.response:
        is_drawn = wording.response.startswith("~")
        response = response._replace(caption=[Maths("= " * (not is_drawn) + wording.response)], stochastic=is_drawn)
    if wording.place == "score":
        return graph._replace(branches=[first._replace(linked=latent), *rest], response=response)
    if wording.place == "scale":
        return graph._replace(beside=[*graph.beside, latent], response=response)
    return graph._replace(weight=latent)


def _letter(node: Node) -> str:
    piece = node.label[0].base if isinstance(node.label[0], Indexed) else node.label[0]
    return piece.letter if isinstance(piece, Symbol) else ""


def _column(name: str) -> Node:
    return Node([Indexed(name)], known=True, stochastic=False)


def _node(line: Line) -> Node:
    return Node(line.node or line.left, ["~ ", *line.right, *[", at the columns' means"] * bool(line.node)])


def _nodes(term: Term) -> list[Node]:
    """A term's effects are one node, which its priors point to. Otherwise each line of its prior is a node."""
    equations, priors = ([_node(line) for line in lines if line.relation == "~"] for lines in term.laws)
    if effects := next((variable for variable in term.variables if variable.role == "effects"), None):
        own, *parents = equations + priors
        plate = f"{effects.shape[0]:,} {f'levels of {term.factor}' if term.factor else 'columns'}"
        return [own._replace(parents=tuple(parents), plate=plate)]
    scales = {label for variable in term.variables if variable.role != "coefficients" for label in variable.labels}
    parents = [node for node in priors if node.label[0] in scales]
    nodes = [
        node._replace(parents=tuple(p for p in parents if str(p.label[0]) in "".join(map(str, node.caption))))
        for node in priors
        if node not in parents
    ]
    if len(nodes) > _MOST_APART:
        rest = nodes[_MOST_APART - 1 :]
        above = tuple(p for p in parents if any(p in node.parents for node in rest))
        nodes[_MOST_APART - 1 :] = [Node([Symbol("beta", "others")], ["~ as print(model) shows"], parents=above)]
    return nodes


def _branch(specification: Specification, predictor: Predictor) -> Branch:
    parameter = predictor.parameter
    uses = specification.design.uses_of(None if parameter.is_main else parameter.name)
    names = list(dict.fromkeys(uses.fixed + uses.slopes + uses.offsets + uses.groups))
    columns = [_column(name) for name in names]
    if len(columns) > _MOST_APART + 1:
        columns[_MOST_APART - 1 :] = [Node([f"{len(names) - _MOST_APART + 1} more"], known=True, stochastic=False)]
    eta = Indexed(Symbol("eta", "" if parameter.is_main else parameter.name))
    return Branch(
        [node for term in predictor.terms for node in _nodes(term)],
        columns,
        Node([eta], stochastic=False),
        Node([Indexed(Symbol(parameter.name))], [*linked(specification, predictor), " = ", eta], stochastic=False),
    )
