"""The exact derivative of a design in one data column, by the chain rule. Between its jumps, a step has slope 0."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from auglm.formula import bases
from auglm.formula.columns import ColumnValues
from auglm.formula.expressions import _ARITHMETIC, _CHOICES, ELEMENTWISE, _branches, bind
from auglm.formula.matrices import MatrixCoding
from auglm.formula.penalised import Basis
from auglm.formula.tree import Call, Name, Node, Operation, Parentheses, Prefix, children, names
from auglm.formula.variables import Variables
from auglm.messages import offending_rows

type Slope = Any
"""An array or a number, or None for what is constant or changes only in steps."""


def _normal_density(x: np.ndarray) -> np.ndarray:
    return np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)


def _of_extreme(f: np.ndarray, *arguments: np.ndarray) -> list[np.ndarray]:
    """At a kink, the mean of the slopes on either side."""
    ties = sum(1.0 * (x == f) for x in arguments)
    return [(x == f) / ties for x in arguments]


def _of_log(f: np.ndarray, x: np.ndarray, base: Any = math.e) -> list[np.ndarray]:
    return [1 / (x * np.log(base)), -f / (base * np.log(base))]


def _of_power(f: np.ndarray, x: np.ndarray, exponent: np.ndarray) -> list[np.ndarray]:
    return [np.where(exponent == 0, 0, exponent * x ** (exponent - 1)), np.where(f == 0, 0, f * np.log(x))]


# From a function's value f and its arguments, to its derivative in each argument.
PARTIALS: dict[str, Callable[..., list[Any]]] = {
    "+": lambda f, a, b: [1.0, 1.0],
    "-": lambda f, a, b: [1.0, -1.0],
    "*": lambda f, a, b: [b, a],
    "/": lambda f, a, b: [1 / b, -f / b],
    "%": lambda f, a, b: [1.0, -(a // b)],
    **dict.fromkeys(["**", "power", "pow"], _of_power),
    "log": _of_log,
    "log2": lambda f, x: _of_log(f, x, 2),
    "log10": lambda f, x: _of_log(f, x, 10),
    "log1p": lambda f, x: [1 / (1 + x)],
    **dict.fromkeys(["exp", "expm1"], lambda f, x: [np.exp(x)]),
    "sqrt": lambda f, x: [0.5 / f],
    "square": lambda f, x: [2 * x],
    "cbrt": lambda f, x: [1 / (3 * f**2)],
    **dict.fromkeys(["abs", "absolute", "fabs"], lambda f, x: [np.sign(x)]),
    **dict.fromkeys(["asinh", "arcsinh"], lambda f, x: [1 / np.hypot(1, x)]),
    **dict.fromkeys(["acosh", "arccosh"], lambda f, x: [(x**2 - 1) ** -0.5]),
    **dict.fromkeys(["atanh", "arctanh"], lambda f, x: [1 / (1 - x**2)]),
    "sin": lambda f, x: [np.cos(x)],
    "cos": lambda f, x: [-np.sin(x)],
    "tan": lambda f, x: [1 + f**2],
    "sinh": lambda f, x: [np.cosh(x)],
    "cosh": lambda f, x: [np.sinh(x)],
    "tanh": lambda f, x: [np.cosh(x) ** -2],
    **dict.fromkeys(["asin", "arcsin"], lambda f, x: [(1 - x**2) ** -0.5]),
    **dict.fromkeys(["acos", "arccos"], lambda f, x: [-((1 - x**2) ** -0.5)]),
    **dict.fromkeys(["atan", "arctan"], lambda f, x: [1 / (1 + x**2)]),
    **dict.fromkeys(["clip", "pmin", "pmax", "minimum", "maximum"], _of_extreme),
    **dict.fromkeys(["logit", "qlogis"], lambda f, x: [1 / (x * (1 - x))]),
    **dict.fromkeys(["expit", "plogis", "inv_logit", "inv.logit", "invlogit"], lambda f, x: [f * (1 - f)]),
    "pnorm": lambda f, x: [_normal_density(x)],
    "qnorm": lambda f, x: [1 / _normal_density(f)],
}
STEPS = frozenset({"//", "sign", "floor", "ceil", "ceiling", "trunc", "round", "as.integer", "int"})
UNCHANGED = frozenset({"I", "offset", "as.numeric", "as.double", "float"})


def _chain_rule(function: str, value: Any, arguments: list[Any], slopes: list[Slope]) -> Slope:
    if function in STEPS or all(slope is None for slope in slopes):
        return None
    pairs = zip(PARTIALS[function](value, *arguments), slopes, strict=False)
    return reduce(np.add, (np.where(slope == 0, 0, partial * slope) for partial, slope in pairs if slope is not None))


def _of_basis(basis: Any, x: np.ndarray) -> np.ndarray:
    """Shaped (row, column)."""
    match basis:
        case bases.Scaling():
            return np.full((len(x), 1), 1 / basis.divisor)
        case bases.Powers():
            return np.arange(1, basis.degree + 1) * x[:, None] ** np.arange(basis.degree)
        case bases.Spline():
            return basis.curve()(np.clip(x, basis.knots[0], basis.knots[-1]) if basis.natural else x, nu=1)
    # Orthogonal polynomials: differentiate their three-term recurrence.
    values = [np.full(len(x), 1 / basis.norms[0]), *basis(x).T]
    z, slopes = basis.standardize(x), [np.zeros(len(x))] * 2
    for j, shift in enumerate(basis.shifts):
        slopes.append((values[j] + (z - shift) * slopes[-1] - basis.norms[j] * slopes[-2]) / basis.norms[j + 1])
    return np.column_stack(slopes[2:]) / basis.standardize.divisor


class _Replacing(Variables):
    """The same rows, with other values for one variable of the terms."""

    def __init__(self, variables: Variables, node: Node, values: np.ndarray) -> None:
        super().__init__(variables.columns, variables.index, variables.memory)
        self._others, self._node, self._values = variables, node, values

    def predictor(self, node: Node) -> ColumnValues:
        return self._values if node == self._node else self._others.predictor(node)


class Derivative:
    """Differentiates in the column `name`, on the rows of `variables`."""

    def __init__(self, variables: Variables, name: str) -> None:
        self.variables, self.name = variables, name
        self.exists = False
        """Whether anything so far has had a slope."""

    def of_columns(self, layout: MatrixCoding) -> np.ndarray:
        """A column is linear in each of its variables, so the product rule puts each one's slope in its place."""
        total = np.zeros((len(self.variables.index), len(layout.columns)), order="F")
        part = np.empty_like(total)
        for node in dict.fromkeys(layout.terms.variables()):
            if node not in self.variables.memory.factors and (slope := self.of_variable(node)) is not None:
                layout.fill(part, _Replacing(self.variables, node, slope))
                for term, columns in zip(layout.terms.terms[::-1], reversed(layout.positions.values()), strict=False):
                    if node in term:
                        total[:, columns] += part[:, columns]
        return total

    def of_basis(self, basis: Basis) -> list[np.ndarray]:
        factors = self.variables.memory.factors
        return basis.slopes(self.variables, lambda node: None if node in factors else self.of_variable(node))

    def of_variable(self, node: Node) -> np.ndarray | None:
        with np.errstate(all="ignore"):
            if (slope := self._slope(node)) is None:
                return None
        index, self.exists = self.variables.index, True
        slope = np.full(len(index), slope) if np.ndim(slope) == 0 else slope
        if (bad := ~np.isfinite(slope.reshape(len(index), -1)).all(axis=1)).any():
            raise ValueError(f"The slope of {node} is infinite in {offending_rows(bad, index)}.")
        return slope

    def _number(self, node: Node) -> Any:
        return self.variables.number(node, False)  # unchecked, since `ifelse` may not use it in every row

    def _slope(self, node: Node) -> Slope:
        if self.name not in names(node):
            return None
        match node:
            case Name():
                return 1.0
            case Parentheses(inner) | Prefix("+", inner):
                return self._slope(inner)
            case Prefix("-", inner):
                return None if (slope := self._slope(inner)) is None else -slope
            case Operation(operators, [first, *_]) if operators[0] in _ARITHMETIC:
                value, slope = self._number(first), self._slope(first)
                for operator, operand in node.steps():
                    arguments = [value, self._number(operand)]
                    value = _ARITHMETIC[operator](*arguments)
                    slope = _chain_rule(operator, value, arguments, [slope, self._slope(operand)])
                return slope
            case Call():
                return self._slope_of_call(node)
        return None  # comparisons and logic

    def _slope_of_call(self, call: Call) -> Slope:
        if call.function in UNCHANGED:
            return self._slope(children(call)[0])
        if call.function in _CHOICES:
            nodes = bind(call, _branches)
            yes, no = self._slope(nodes["yes"]), self._slope(nodes["no"])
            if yes is None and no is None:
                return None
            return np.where(self.variables.truth(nodes["test"], False), *(0.0 if s is None else s for s in (yes, no)))
        if call.function in ELEMENTWISE:
            bound = bind(call, ELEMENTWISE[call.function]).values()
            operands = [node for given in bound for node in (given if isinstance(given, tuple) else [given])]
            values, slopes = list(map(self._number, operands)), list(map(self._slope, operands))
            return _chain_rule(call.function, self._number(call), values, slopes)
        # What remains is a basis, a factor, or a summary such as mean(x), which keeps its training value.
        if not callable(basis := self.variables.memory.transforms.get(call)):
            return None
        x = dict(call.keywords).get("x") or call.arguments[0]
        if (slope := self._slope(x)) is None:
            return None
        slopes_of_columns = _of_basis(basis, self.variables.vector(x)) * np.reshape(slope, (-1, 1))
        return slopes_of_columns[:, 0] if slopes_of_columns.shape[1] == 1 else slopes_of_columns
