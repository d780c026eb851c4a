"""The grammar of additions, as in brms: `time | cens(c) + weights(w) ~ x`, and R's `Surv(time, event)`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from auglm.formula.additions import EXACT, INTERVAL, LEFT, RIGHT, Additions
from auglm.formula.expressions import bind
from auglm.formula.factors import Factor
from auglm.formula.tree import Call, Name, Node, Operation, unwrapped
from auglm.formula.variables import Variables
from auglm.messages import offending_rows, unknown

_SIGNATURES: dict[str, Any] = {
    "weights": lambda x, scale=None: None,
    "se": lambda x, sigma=None: None,
    "cens": lambda x, upper=None: None,
    "trunc": lambda lb=None, ub=None: None,
    "trials": lambda x: None,
}
_CENSORING = {"left": LEFT, "none": EXACT, "right": RIGHT, "interval": INTERVAL, "false": EXACT, "true": RIGHT}
_MOST_FOR_FRACTIONS = 2
"""Fractional weights that average more than this are likely to be a survey's, which add up to its population."""


@dataclass(frozen=True, eq=False)
class LeftSide:
    response: Node
    additions: dict[str, dict[str, Node]] = field(default_factory=dict)
    """The arguments of each addition. `Surv` is one too, and `trials` has become part of the response."""

    @property
    def nodes(self) -> list[Node]:
        """The response, and then every argument."""
        return [self.response, *(node for arguments in self.additions.values() for node in arguments.values())]

    @property
    def known(self) -> dict[str, list[Node]]:
        """The arguments of the additions that shape the law of a new response."""
        return {name: list(self.additions[name].values()) for name in ("se", "trunc") if name in self.additions}

    @property
    def weights(self) -> list[Node]:
        return [self.additions["weights"]["x"]] if "weights" in self.additions else []

    @property
    def bounds(self) -> set[str]:
        """The columns that bound the response, and so may be infinite."""
        return {node.name for node in self.additions.get("trunc", {}).values() if isinstance(node, Name)}

    @property
    def upper_ends(self) -> set[str]:
        """The column that only rows censored to an interval need."""
        upper = self.additions.get("cens", {}).get("upper")
        return {upper.name} if isinstance(upper, Name) and upper != self.response else set()


def split_left_side(left: Node) -> LeftSide:
    response, given = unwrapped(left), []
    if isinstance(response, Operation) and response.operators[0] == "|":
        given = [call for part in response.operands[1:] for call in _summands(part)]
        response = unwrapped(response.operands[0])
    found: dict[str, dict[str, Node]] = {}
    for call in given:
        name = call.function.removeprefix("resp_") if isinstance(call, Call) else str(call)
        if not isinstance(call, Call) or name not in _SIGNATURES:
            remedy = "" if isinstance(call, Call) else f"Write it inside one, as in weights({call}) or trials({call})."
            raise unknown("addition to the response,", name, _SIGNATURES, remedy)
        if name in found:
            raise ValueError(f"{left} gives {name}() twice.")
        found[name] = bind(call, _SIGNATURES[name])
    for bound, absent in (("lb", "-inf"), ("ub", "inf")):
        if str(found.get("trunc", {}).get(bound)).lower().replace("np.", "") == absent:
            del found["trunc"][bound]
    if found.get("trunc") == {}:
        raise ValueError("trunc() needs a lower bound lb, an upper bound ub, or both.")
    if isinstance(response, Call) and response.function == "Surv":
        response = _add_survival(response, found)
    if "trials" in found:
        response = Call("p", (response, found.pop("trials")["x"]), (), "p")
    return LeftSide(response, found)


def _summands(node: Node) -> list[Node]:
    if isinstance(node := unwrapped(node), Operation) and set(node.operators) == {"+"}:
        return [part for operand in node.operands for part in _summands(operand)]
    return [node]


def _add_survival(call: Call, found: dict[str, dict[str, Node]]) -> Node:
    """Returns the time. As in R, `Surv(start, stop, event)` is delayed entry."""
    if "type" in dict(call.keywords):
        raise ValueError(f"{call} is for right censoring and takes no type. Write time | cens(c, upper) for the rest.")
    given = bind(call, lambda time, time2=None, event=None: None)
    delayed = len(given) == 3
    if "cens" in found or (delayed and "lb" in found.get("trunc", {})):
        raise ValueError(f"{call} already gives {'censoring' if 'cens' in found else 'the lower bound'}.")
    if delayed:
        found.setdefault("trunc", {})["lb"] = given["time"]
    event = given.get("event") or given.get("time2")
    found["Surv"] = {"event": event} if event else {}
    return given["time2" if delayed else "time"]


def read_additions(left: LeftSide, variables: Variables) -> Additions:
    given, found = left.additions, dict[str, Any]()
    if "se" in given:
        found |= {"se": read_se(left, variables), "keeps_sigma": _flag(given["se"], "sigma", variables) or False}
    if "trunc" in given:
        found["lb"], found["ub"] = read_bounds(left, variables)
    if "cens" in given:
        found["censoring"], found["upper"] = _censoring(left, variables)
    if "Surv" in given:
        found |= {"censoring": _events(given["Surv"].get("event"), variables), "is_survival": True}
    return Additions(read_weights(left, variables), **found)


def _require(valid: np.ndarray, node: Node, variables: Variables, shown: np.ndarray, need: str) -> None:
    if not valid.all():
        raise ValueError(f"{node} is not valid in {offending_rows(~valid, variables.index, shown)}: {need}.")


def _flag(arguments: dict[str, Node], name: str, variables: Variables) -> bool | None:
    if name not in arguments:
        return None
    if not isinstance(value := variables.evaluate(arguments[name]), np.bool_):
        raise ValueError(f"{name} must be TRUE or FALSE, not {arguments[name]}.")
    return bool(value)


def read_weights(left: LeftSide, variables: Variables) -> np.ndarray | None:
    """New rows are rescaled as the training rows were."""
    if not (given := left.additions.get("weights")):
        return None
    w = np.array(variables.vector(node := given["x"]), float)
    _require(w >= 0, node, variables, w, "a weight cannot be negative")
    key, scale = Call("weights", (node,), (), "weights"), _flag(given, "scale", variables)
    if variables.training:
        if not w.any():
            raise ValueError(f"Every weight in {node} is zero, so no row is left.")
        if scale is None and w.mean() > _MOST_FOR_FRACTIONS and (w != np.floor(w)).any():
            raise ValueError(
                f"The weights in {node} are fractions that average {w.mean():.3g}, so they would count as "
                f"{w.sum():,.0f} rows. For a survey, write weights({node}, scale=TRUE) to rescale them to mean 1. "
                f"To use them as they are, write weights({node}, scale=FALSE)."
            )
        variables.memory.transforms[key] = w.mean() if scale else 1.0
    return w / variables.memory.transforms[key]


def read_se(left: LeftSide, variables: Variables) -> np.ndarray:
    se = np.array(variables.vector(node := left.additions["se"]["x"]), float)
    _require(se > 0, node, variables, se, "a standard error must be above zero")
    return se


def read_bounds(left: LeftSide, variables: Variables) -> tuple[np.ndarray, np.ndarray]:
    given = left.additions["trunc"]
    lb, ub = (
        np.array(variables.vector(given[name]), float) if name in given else np.full(len(variables.index), absent)
        for name, absent in (("lb", -np.inf), ("ub", np.inf))
    )
    _require(lb < ub, given.get("lb") or given["ub"], variables, lb, "trunc() needs lb below ub")
    return lb, ub


def _codes(node: Node, variables: Variables, words: dict[str, int]) -> tuple[np.ndarray, np.ndarray]:
    """Numbers, from numbers or from their text or from these words, and what to show of each. Other text is NaN."""
    if isinstance(value := variables.evaluate(node), str):
        value = Factor(np.zeros(len(variables.index), np.intp), (value,))
    if not isinstance(value := variables.as_column(value, node), Factor):
        return value.astype(float), value
    meanings = words | {text: code for code in (-1, 0, 1, 2) for text in (str(code), f"{code}.0")}
    codes = np.array([meanings.get(level.strip().lower(), np.nan) for level in value.levels], float)
    return codes[value.codes], value.labels()


def _censoring(left: LeftSide, variables: Variables) -> tuple[np.ndarray, np.ndarray | None]:
    given = left.additions["cens"]
    codes, shown = _codes(node := given["x"], variables, _CENSORING)
    need = "a censoring code is 'left', 'none', 'right' or 'interval', or -1, 0, 1 or 2"
    _require(np.isin(codes, list(_CENSORING.values())), node, variables, shown, need)
    if "upper" not in given:
        need = f"an interval needs its upper end, as in cens({node}, upper). For events coded 1 and 2, write Surv()"
        _require(codes != INTERVAL, node, variables, shown, need)
    if not (codes == INTERVAL).any():
        return codes.astype(np.int8), None
    upper = np.where(codes == INTERVAL, variables.vector(given["upper"]), np.inf)
    need = f"an interval's upper end must be above {left.response}"
    _require(upper > variables.vector(left.response), given["upper"], variables, upper, need)
    return codes.astype(np.int8), upper


def _events(node: Node | None, variables: Variables) -> np.ndarray:
    """The censoring codes. Whether the column is 0/1 or 1/2 is settled by the training rows."""
    if node is None:
        return np.full(len(variables.index), EXACT, np.int8)
    codes, shown = _codes(node, variables, {"false": 0, "true": 1})
    key = Call("Surv", (node,), (), "Surv")
    if variables.training:
        variables.memory.transforms[key] = 2 if (codes == 2).any() and not (codes == 0).any() else 1
    event = variables.memory.transforms[key]
    need = f"the event is 1 of 0/1, 2 of 1/2, or True. Say which value it is, as in Surv(time, {node} == value)"
    _require(np.isin(codes, (event - 1, event)), node, variables, shown, need)
    return np.where(codes == event, EXACT, RIGHT).astype(np.int8)
