"""The calls after a bar that relate a factor's levels to each other, as in `(1 | ar1(t))` and `(1 | icar(g, W))`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from auglm.formula.expressions import bind
from auglm.formula.tree import Call, Constant, Name, Node, walk

SIGNATURES: dict[str, Callable[..., Any]] = {
    "gr": lambda group, *, cov=None, prec=None: None,
    "rw1": lambda time: None,
    "ar1": lambda time, by=None: None,
    "icar": lambda group, W: None,
    "bym2": lambda group, W: None,
}
_MATRICES = ("cov", "prec", "W")


class Relation(NamedTuple):
    call: Call
    kind: str
    """The function's name, or for `gr`, "cov" or "prec"."""
    variable: Node
    by: Node | None
    matrix: str | None
    """Its name among the model's matrices."""

    @property
    def is_in_time(self) -> bool:
        """Whether the variable's values relate the levels, and no matrix does."""
        return self.matrix is None


def read_relation(factor: tuple[Node, ...]) -> tuple[tuple[Node, ...], Relation | None]:
    """The variables whose combinations are the levels, and how these are related, if they are."""
    call = next((node for node in factor if isinstance(node, Call) and node.function in SIGNATURES), None)
    if call is None:
        return factor, None
    if len(factor) > 1:
        raise ValueError(f"{call} must stand alone after its bar. For a series in each group, write ar1(t, by=g).")
    arguments = bind(call, SIGNATURES[call.function])
    variable, by = next(iter(arguments.values())), arguments.get("by")
    keys = [key for key in _MATRICES if key in arguments]
    if len(keys) > 1:
        raise ValueError(f"In {call}: give cov= or prec=, not both.")
    if by == variable:
        raise ValueError(f"In {call}: by= must name the column that tells the series apart.")
    if call.function == "gr" and not keys:  # as in brms, an ordinary grouping factor
        return (variable,), None
    matrix = _matrix_name(arguments[keys[0]], call) if keys else None
    kind = keys[0] if call.function == "gr" else call.function
    return (variable,) if by is None else (by, variable), Relation(call, kind, variable, by, matrix)


def _matrix_name(node: Node, call: Call) -> str:
    match node:
        case Name(name) | Constant(str(name)):
            return name
    raise ValueError(f"In {call}: {node} must be the name of a matrix, as in Model(..., matrices={{'A': frame}}).")


def matrix_names(right: Node) -> set[str]:
    """The names in a right side that stand for matrices, and not for columns."""
    calls = [node for node in walk(right) if isinstance(node, Call) and node.function in SIGNATURES]
    return {relation.matrix for call in calls if (relation := read_relation((call,))[1]) and relation.matrix}
