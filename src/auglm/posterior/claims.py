"""Expressions and claims about parameters: `-z / (2 * I(z**2))`, `0 < z < 1 & sigma > 2`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from auglm.formula.expressions import CONSTANTS, FUNCTIONS, Evaluator, Live, Value
from auglm.formula.labels import LEVEL, canonical
from auglm.formula.limits import MAX_CLAIM_LENGTH, MAX_NESTING
from auglm.formula.syntax import NUMBER, R_PACKAGE, function_name, parse
from auglm.formula.tree import COMPARISONS, Node, Operation, names, unwrapped
from auglm.messages import listing, unknown

_WORD = re.compile(rf"(?:{R_PACKAGE.pattern})?(?:\w|\.[^\W\d])[\w.]*|`[^`]*`")
_LEVEL = re.compile(LEVEL)
_JOINT = re.compile(r"\s*[:|]\s*|\s+")
_BRACKETS = re.compile(rf"""{LEVEL}|'[^']*'|"[^"]*"|`[^`]*`|[()]""")
_GREEK = {"σ": "sigma", "φ": "phi", "ν": "nu"}
_PRINTED = re.compile(r"(?:b|u|β|beta)\[|β_|[σφν](?![^\W²])")
_KEYWORDS = ("and", "or", "not", "True", "False", "TRUE", "FALSE")
_MAX_PARTS = 20
_NO_EQUALITY = (
    "A continuous parameter equals any one value with probability zero. "
    "Ask about a direction, as in 'z > 0', or a range, as in 'abs(z) < 0.1'."
)


def evaluate(text: str, values: Mapping[str, np.ndarray]) -> np.ndarray:
    """The value of an expression in each draw. Only the parameters that it names are fetched from `values`."""
    draws = _Draws(values)
    tree = draws.parse(text, "expression")
    return np.array(draws.as_number(draws.evaluate(tree), tree))


def evaluate_claim(text: str, values: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray | None]:
    """Whether a claim holds in each draw and, if it is a single comparison, its left side minus its right side."""
    draws = _Draws(values)
    tree = unwrapped(draws.parse(text, "hypothesis"))
    holds = _as_claim(draws.evaluate(tree), tree)
    match tree:
        case Operation((operator,), (left, right)) if operator in COMPARISONS:
            with np.errstate(all="ignore"):
                return holds, draws.number(left, True) - draws.number(right, True)
    return holds, None


def _as_claim(value: Value, node: Node) -> np.ndarray:
    if getattr(value, "dtype", None) != np.bool_:
        raise ValueError(f"{node} is a quantity, not a claim. Compare it with something, as in '{node} > 0'.")
    return value


class _UnknownLabel(Exception):
    """Cheap to raise: the search for the nearest label is left to whoever reports it."""


class _Draws(Evaluator):
    def __init__(self, values: Mapping[str, np.ndarray]) -> None:
        self.values = values
        self.labels = dict.fromkeys(values)
        self.fetched: dict[str, np.ndarray] = {}
        self.found: dict[str, str | None] = {}

    def parse(self, text: str, what: str) -> Node:
        if not isinstance(text, str):
            raise ValueError(f"The {what} must be a string, not {type(text).__name__}.")
        if len(text) > MAX_CLAIM_LENGTH:
            raise ValueError(f"The {what} is too long: the limit is {MAX_CLAIM_LENGTH:,} characters.")
        if "²" in text and not any("²" in label for label in self.labels):
            text = text.replace("²", "**2")
        try:
            tree = parse(text, what, self.read_label)
        except _UnknownLabel as error:
            functions = [f"{name}()" for name in FUNCTIONS if "(" in str(error)]
            whole = [label for label in self.labels if str(error) in label and label in text]
            remedy = f"Write `{max(whole, key=len)}` in backticks." if whole else ""
            raise unknown("parameter", str(error), [*self.labels, *functions], remedy) from None
        if not any(name in self.labels for name in names(tree)):
            raise ValueError(f"The {what} {text!r} names no parameter. They are: {listing(self.labels, 16)}.")
        return tree

    @cached_property
    def _without_levels(self) -> dict[str, list[str]]:
        return _by_canonical(label for label in self.labels if "[" not in label)

    def find(self, text: str) -> str | None:
        """The label that the text spells, if any."""
        if text in self.labels:
            return text
        if text not in self.found:
            form = canonical(text)
            # A level is spelt in one way only, which spares most of the labels the work of `canonical`.
            level = _LEVEL.findall(form)[-1:]
            wanted = level[0] if level and form.endswith("]") else "[" if "[" in form else None
            pool = _by_canonical(k for k in self.labels if wanted in k) if wanted else self._without_levels
            matches = pool.get(form, [])
            if len(matches) > 1:
                raise ValueError(f"{text!r} could be {listing(map(repr, matches))}. Spell it exactly, in backticks.")
            self.found[text] = matches[0] if matches else None
        return self.found[text]

    def read_label(self, text: str, start: int) -> tuple[str, int] | None:
        """The longest label that starts here, with or without backticks, and where it ends."""
        if text[start] == "=" and text[start + 1] != "=" and text.count("(", 0, start) == text.count(")", 0, start):
            raise ValueError(_NO_EQUALITY)
        if not (word := _WORD.match(text, start)):
            return None
        if printed := self.read_printed(text, start):
            return printed
        ends, function = list(_label_ends(text, start)), function_name(word[0].rpartition(":")[2])
        number = NUMBER.match(text, start)
        if number and number.end() >= word.end():
            ends = [end for end in ends if end > number.end()]
        for end in reversed(ends):
            span = text[start:end]
            if (label := self.find(span[1:-1] if span == word[0] and span[0] == "`" else span)) is None:
                continue
            effect = _group_effect(text, start, ends) if text.startswith("|", end) else None
            if effect and self.find(effect.rpartition("|")[2]) is None:
                raise _UnknownLabel(effect)
            if function in FUNCTIONS and span.endswith(")") and self.is_expression(span, word[0]):
                if "`" in span and span != label:
                    return None
                raise ValueError(
                    f"{span} could be the coefficient of that name, or a function of other parameters. Write "
                    f"`{label.replace('`', '')}` in backticks for the first, or {word[0]}({span[len(word[0]) :]}) "
                    "for the second."
                )
            return label, end
        if number and number.end() >= word.end():
            if number[0] in self.labels and "`" not in text:
                raise ValueError(
                    f"{number[0]} could be a number or the parameter of that name. Write `{number[0]}` in backticks "
                    f"for the parameter, or {number[0]}e0 for the number."
                )
            return None
        is_function = text[word.end() :].lstrip().startswith("(") and function in FUNCTIONS
        is_keyword_argument = re.match(r"\s*=[^=]", text[word.end() :])
        if is_function or is_keyword_argument or word[0] in _KEYWORDS or word[0] in CONSTANTS:
            return None
        end = next((end for end in ends if not text.startswith(":", end)), word.end())
        span = _group_effect(text, start, ends) or text[start:end]
        raise _UnknownLabel(span.strip("`"))

    def read_printed(self, text: str, start: int) -> tuple[str, int] | None:
        """A label as a model prints it: `b[z]`, `β_z`, `u[Intercept|g[a]]` or `σ`. Labels themselves go first."""
        if not (symbol := _PRINTED.match(text, start)) or any(
            self.find(text[start:end]) for end in _label_ends(text, start)
        ):
            return None
        if symbol[0] in _GREEK:
            return (label, symbol.end()) if (label := self.find(_GREEK[symbol[0]])) else None
        closing = "]" * symbol[0].endswith("[")
        ends = [end - bool(closing and text[end - 1] == "]") for end in _label_ends(text, symbol.end())]
        for end in sorted({*ends, *_label_ends(text, symbol.end())}, reverse=True):
            if text.startswith(closing, end) and (label := self.find(text[symbol.end() : end])):
                return label, end + len(closing)
        return None

    def is_expression(self, call: str, function: str) -> bool:
        try:
            parse(f"[{call[len(function) + 1 : -1]}]", "expression", self.read_label)
        except _UnknownLabel:
            return False
        return True

    def lookup(self, name: str) -> Value:
        if name not in self.labels:
            if name not in CONSTANTS:
                raise unknown("parameter", name, self.labels)
            return CONSTANTS[name]
        if name not in self.fetched:
            self.fetched[name] = np.asarray(self.values[name], dtype=float)
        return self.fetched[name]

    def check(self, values: np.ndarray, node: Node, live: Live) -> None:
        if (undefined := np.isnan(values) & live).any():
            raise ValueError(
                f"{node} is undefined in {undefined.sum():,} of {undefined.size:,} draws, as the logarithm or root "
                "of a negative number is. Rewrite it so that it has a value in every draw."
            )

    def truth(self, node: Node, live: Live) -> Any:
        return _as_claim(self.value(node, live), node)

    def compare(self, operator: str, left: Value, right: Value, node: Node) -> Any:
        result = super().compare(operator, left, right, node)
        if operator in ("==", "!=") and any(np.ndim(side) and np.any(side % 1) for side in (left, right)):
            raise ValueError(f"In {node}: {_NO_EQUALITY}")
        return result


def _by_canonical(labels: Iterable[str]) -> dict[str, list[str]]:
    index: dict[str, list[str]] = {}
    for label in labels:
        index.setdefault(canonical(label), []).append(label)
    return index


def _label_ends(text: str, position: int) -> Iterator[int]:
    """Where a label could end: after each `name(...)[...]` of a run that `:`, `|` or spaces join."""
    for _ in range(_MAX_PARTS):
        if not (word := _WORD.match(text, position)):
            return
        position = word.end()
        if text.startswith("(", position):
            if (closed := _closing(text, position)) is None:
                return
            position = closed
        if level := _LEVEL.match(text, position):
            position = level.end()
        yield position
        if not (joint := _JOINT.match(text, position)):
            return
        position = joint.end()


def _closing(text: str, position: int) -> int | None:
    depth = 0
    for found in _BRACKETS.finditer(text, position):
        depth += (found[0] == "(") - (found[0] == ")")
        if depth == 0:
            return found.end()
        if depth > MAX_NESTING:
            break
    return None


def _group_effect(text: str, start: int, ends: list[int]) -> str | None:
    """The `z|group[level]` that starts here, if the text has that form."""
    spans = (text[start:end] for end in ends)
    return next((span for span in spans if re.fullmatch(r"[^\s|]+\|[^\s|\[]+\[[^|]*\]", span)), None)
