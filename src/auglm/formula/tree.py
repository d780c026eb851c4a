"""The parsed form of a formula or a claim. Nodes are equal when they mean the same, however they are spelt."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

COMPARISONS = frozenset({"<", "<=", ">", ">=", "==", "!="})
_PLAIN_NAME = re.compile(r"(?!(?:True|False|TRUE|FALSE|not)\Z)[^\W\d][\w.]*")


@dataclass(frozen=True)
class Name:
    """A column or a parameter."""

    name: str

    def __str__(self) -> str:
        if _PLAIN_NAME.fullmatch(self.name) and self.name.replace(".", "_").isidentifier():
            return self.name
        return "`" + re.sub(r"([`\\])", r"\\\1", self.name) + "`"


@dataclass(frozen=True)
class Dot:
    """`.`: every column but the response's."""

    def __str__(self) -> str:
        return "."


@dataclass(frozen=True)
class Constant:
    """A number, a quoted text, or true or false."""

    value: float | str | bool
    spelling: str = field(compare=False)
    is_truth: bool = False
    """Keeps `center=True` apart from `center=1`, which Python holds equal."""

    def __str__(self) -> str:
        return self.spelling


@dataclass(frozen=True)
class Level:
    """`y['yes']`."""

    column: Name
    level: Constant

    def __str__(self) -> str:
        return f"{self.column}[{self.level}]"


@dataclass(frozen=True)
class Parentheses:
    """`(inner)`."""

    inner: Node

    def __str__(self) -> str:
        return f"({self.inner})"


@dataclass(frozen=True)
class Prefix:
    """`-x`, `+x` or `!x`."""

    operator: str
    operand: Node

    def __str__(self) -> str:
        return f"{self.operator}{self.operand}"


@dataclass(frozen=True)
class Operation:
    """Operands joined by operators of one precedence. It is flat, so that a long sum needs no deep recursion."""

    operators: tuple[str, ...]
    operands: tuple[Node, ...]
    spellings: tuple[str, ...] = field(compare=False)

    def steps(self) -> Iterator[tuple[str, Node]]:
        """Each operator with the operand on its right."""
        return zip(self.operators, self.operands[1:], strict=True)

    def __str__(self) -> str:
        spaced = (text if text in ("**", "^", "/", ":") else f" {text} " for text in self.spellings)
        return str(self.operands[0]) + "".join(f"{a}{b}" for a, b in zip(spaced, self.operands[1:], strict=True))


@dataclass(frozen=True)
class Call:
    """`function(arguments, keyword=value)`; the function's name has lost any package."""

    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[tuple[str, Node], ...]
    spelling: str = field(compare=False)

    def __str__(self) -> str:
        inside = ", ".join([*map(str, self.arguments), *(f"{key}={value}" for key, value in self.keywords)])
        return f"[{inside}]" if self.spelling == "[" else f"{self.spelling}({inside})"


type Node = Name | Dot | Constant | Level | Parentheses | Prefix | Operation | Call


def children(node: Node) -> tuple[Node, ...]:
    """The nodes directly inside this one."""
    match node:
        case Level(inner, _) | Parentheses(inner) | Prefix(_, inner):
            return (inner,)
        case Operation():
            return node.operands
        case Call():
            return (*node.arguments, *(value for _, value in node.keywords))
    return ()


def walk(node: Node) -> Iterator[Node]:
    """The node and every node inside it."""
    yield node
    for child in children(node):
        yield from walk(child)


def names(node: Node) -> list[str]:
    """Every column or parameter that the node mentions, in order, with repeats."""
    return [node.name] if isinstance(node, Name) else [name for child in children(node) for name in names(child)]


def unwrapped(node: Node) -> Node:
    """The node without the parentheses around it."""
    while isinstance(node, Parentheses):
        node = node.inner
    return node


def label(node: Node) -> str:
    """How a variable is shown: as it is written, but a lone column without its backticks."""
    return node.name if isinstance(node, Name) else str(node)
