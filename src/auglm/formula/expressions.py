"""Arithmetic, comparisons and elementwise functions on arrays, shared by formulas and claims."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cache, reduce
from inspect import Signature, signature
from itertools import pairwise
from typing import Any

import numpy as np

from auglm.formula.factors import Factor, level_text
from auglm.formula.remedies import unknown_function
from auglm.formula.spellings import DATE_TEXT
from auglm.formula.tree import COMPARISONS, Call, Constant, Name, Node, Operation, Parentheses, Prefix
from auglm.messages import listing

type Value = Any
"""A float or boolean array or scalar, a text, a `Factor`, or the tuple that `c(...)` makes."""

type Live = np.ndarray | bool
"""Where a value matters: in `ifelse(x > 0, log(x), 0)`, the logarithm need only exist where x > 0."""


def _unary(ufunc: Callable[..., Any]) -> Callable[..., Any]:
    # The wrapper hides the ufunc's second argument, which is an array to overwrite.
    return lambda x: ufunc(x)


def _special(name: str) -> Callable[..., Any]:
    def function(x: np.ndarray) -> np.ndarray:
        from scipy import special

        return getattr(special, name)(x)

    return function


def _round(x: np.ndarray, digits: Any = 0.0) -> np.ndarray:
    if np.ndim(digits) or not float(digits).is_integer() or abs(digits) > 300:
        raise ValueError("The digits of round() must be a whole number from -300 to 300.")
    return np.round(x, int(digits))


_NUMPY_NAMES = (
    "log2 log10 log1p exp expm1 sqrt cbrt square abs absolute fabs sign floor ceil trunc sin cos tan sinh cosh tanh"
)
_TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: _unary(getattr(np, name)) for name in _NUMPY_NAMES.split()},
    **{f"{arc}{name}": _unary(getattr(np, f"arc{name}")) for name in _TRIGONOMETRIC for arc in ("a", "arc")},
    "log": lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
    "ceiling": _unary(np.ceil),
    "round": _round,
    **dict.fromkeys(["power", "pow"], lambda x, exponent: x**exponent),
    "clip": lambda x, low, high: np.clip(x, low, high),
    **dict.fromkeys(["as.numeric", "as.double", "float"], lambda x: x),
    **dict.fromkeys(["as.integer", "int"], _unary(np.trunc)),
    **dict.fromkeys(["pmin", "minimum"], lambda x, *others: reduce(np.minimum, others, x)),
    **dict.fromkeys(["pmax", "maximum"], lambda x, *others: reduce(np.maximum, others, x)),
    **dict.fromkeys(["logit", "qlogis"], _special("logit")),
    **dict.fromkeys(["expit", "plogis", "inv_logit", "inv.logit", "invlogit"], _special("expit")),
    "pnorm": _special("ndtr"),
    "qnorm": _special("ndtri"),
}
_CHOICES = ("ifelse", "if_else", "where")
FUNCTIONS = (*ELEMENTWISE, *_CHOICES)
CONSTANTS = {"pi": np.float64(np.pi), "np.pi": np.float64(np.pi), "math.pi": np.float64(np.pi)}

_ARITHMETIC: dict[str, np.ufunc] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power}
_ARITHMETIC |= {"%": np.mod, "//": np.floor_divide}
_ORDER: dict[str, np.ufunc] = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
_ORDER |= {"==": np.equal, "!=": np.not_equal}


@cache
def _signature(function: Callable[..., Any]) -> Signature:
    return signature(function)


def bind(call: Call, function: Callable[..., Any]) -> dict[str, Any]:
    """The call's nodes by the function's parameter names, or an error that lists those."""
    parameters = _signature(function).parameters
    keywords = {key.replace(".", "_"): value for key, value in call.keywords}
    try:
        return _signature(function).bind(*call.arguments, **keywords).arguments
    except TypeError as error:
        takes = listing(name.replace("_", ".") for name in parameters)
        hint = f" For the row-by-row value, use p{call.function}()." if call.function in ("min", "max") else ""
        raise ValueError(f"In {call}: {error}. The arguments of {call.function}() are: {takes}.{hint}") from None


def _branches(test: Node, yes: Node, no: Node) -> None:
    """The signature of `ifelse`."""


def _conversion(value: Value) -> str:
    """How to make numbers of something that is not."""
    if not isinstance(value, Factor):
        return "A column's name goes in backticks, not in quotes."
    if value.source == "dates" or DATE_TEXT.fullmatch(value.levels[0]):
        return (
            "It holds dates or times. Make a column of days first: (t - t.min()).dt.days for dates, after "
            "pandas.to_datetime if they are text, or t / pandas.Timedelta(days=1) for durations."
        )
    return (
        f"It holds the labels {listing(map(repr, value.levels), 3)}. Make a column of numbers first: "
        "pandas.to_numeric(f) if the labels are numbers, or pandas.Categorical(f, categories=order).codes + 1 for the "
        "positions of the levels, which R's as.numeric gives. I(f == 'level') is 1 for one level and 0 for the rest."
    )


class Evaluator(ABC):
    """Computes a tree. Subclasses say what a name means and where a value is undefined."""

    @abstractmethod
    def lookup(self, name: str) -> Value:
        """The value of a name."""

    @abstractmethod
    def check(self, values: np.ndarray, node: Node, live: Live) -> None:
        """Refuse undefined values."""

    def functions(self) -> Iterable[str]:
        return FUNCTIONS

    def evaluate(self, node: Node) -> Value:
        with np.errstate(all="ignore"):
            return self.value(node, True)

    def value(self, node: Node, live: Live) -> Value:
        match node:
            case Name(name):
                return self.lookup(name)
            case Constant(str(text)):
                return text
            case Constant(bool(truth)):
                return np.bool_(truth)
            case Constant(number):
                self.check(np.asarray(number), node, live)
                return np.float64(number)
            case Parentheses(inner):
                return self.value(inner, live)
            case Prefix("!", operand):
                return ~self.truth(operand, live)
            case Prefix(sign, operand):
                return -self.number(operand, live) if sign == "-" else self.number(operand, live)
            case Call():
                return self.call(node, live)
            case Operation(["&" | "|" | "||" | "or" as logic, *_], [first, *others]):
                result = self.truth(first, live)
                for operand in others:
                    if logic == "&":
                        result = result & self.truth(operand, live & result)
                    else:
                        result = result | self.truth(operand, live & ~result)
                return result
            case Operation(operators, operands) if operators[0] in COMPARISONS:
                sides = pairwise(self.value(operand, live) for operand in operands)
                return reduce(
                    np.logical_and, (self.compare(o, *s, node) for o, s in zip(operators, sides, strict=True))
                )
            case Operation(("%in%",), (left, right)):
                values, choices = self.value(left, live), self.value(right, live)
                if isinstance(choices, np.ndarray | Factor):
                    raise ValueError(f"In {node}: the right side must be a list of values, as in c('a', 'b').")
                choices = choices if isinstance(choices, tuple) else (choices,)
                return reduce(np.logical_or, (self.compare("==", values, c, node) for c in choices), np.False_)
            case Operation(operators, [first, *_]) if all(operator in _ARITHMETIC for operator in operators):
                result = self.number(first, live)
                for operator, operand in node.steps():
                    result = _ARITHMETIC[operator](result, self.number(operand, live))
                self.check(result, node, live)
                return result
        raise ValueError(f"{node} has no value here: it is not arithmetic, a comparison or a function call.")

    def number(self, node: Node, live: Live) -> Any:
        return self.as_number(self.value(node, live), node)

    def as_number(self, value: Value, node: Node) -> Any:
        if not isinstance(value, np.ndarray | np.generic):
            raise ValueError(f"Numbers are needed, but {node} is not numeric. {_conversion(value)}")
        return value.astype(float, copy=False)

    def truth(self, node: Node, live: Live) -> Any:
        value = self.value(node, live)
        return value if getattr(value, "dtype", None) == np.bool_ else self.as_number(value, node) != 0

    def compare(self, operator: str, left: Value, right: Value, node: Node) -> Any:
        if not isinstance(left, Factor) and not isinstance(right, Factor):
            if isinstance(left, str) or isinstance(right, str):
                raise ValueError(f"{node} compares numbers with text. Leave out the quotes.")
            return _ORDER[operator](self.as_number(left, node), self.as_number(right, node))
        factor, other = (left, right) if isinstance(left, Factor) else (right, left)
        if operator not in ("==", "!=") or not isinstance(other, Factor | str | np.generic):
            raise ValueError(f"In {node}: text and factors can only be tested for a level, with ==, != or %in%.")
        if isinstance(other, Factor):
            return _ORDER[operator](factor.codes, other.recoded(factor.levels).codes)
        text = level_text(other)
        return _ORDER[operator](factor.codes, factor.levels.index(text) if text in factor.levels else -1)

    def call(self, call: Call, live: Live) -> Value:
        if call.function in _CHOICES:
            nodes = bind(call, _branches)
            test = self.truth(nodes["test"], live)
            return self.choose(test, self.value(nodes["yes"], live & test), self.value(nodes["no"], live & ~test), call)
        if call.function not in ELEMENTWISE:
            raise unknown_function(call.function, self.functions())
        bind(call, function := ELEMENTWISE[call.function])
        arguments = [self.number(node, live) for node in call.arguments]
        result = function(*arguments, **{key: self.number(node, live) for key, node in call.keywords})
        self.check(result, call, live)
        return result

    def choose(self, test: np.ndarray, yes: Value, no: Value, call: Call) -> Value:
        if all(getattr(branch, "dtype", None) == np.bool_ for branch in (yes, no)):
            return np.where(test, yes, no)[()]
        return np.where(test, self.as_number(yes, call), self.as_number(no, call))[()]
