"""Equations as plain data, before they are put in any markup."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

MOST_TERMS = 12


class Symbol(NamedTuple):
    """A letter or a Greek letter's name, with a label as its subscript."""

    letter: str
    subscript: str = ""


class Indexed(NamedTuple):
    """Its value in row i."""

    base: str | Symbol


class Maths(NamedTuple):
    """This package's own mathematics, in Unicode. `_i` or `_{it}` is a subscript, and `^{(1)}` a superscript."""

    text: str


type Formula = list[str | Symbol | Indexed | Maths]
"""A string is shown as it is."""


class Line(NamedTuple):
    left: Formula
    relation: str
    right: Formula
    remark: str = ""
    node: Formula | None = None
    """Its label in the model's graph, if `left` is a phrase about the columns' means."""


def equation(text: str, remark: str = "") -> Line:
    """From this package's own mathematics, split at its first relation."""
    left, relation, right = re.split(" ([~=∝]) ", text, maxsplit=1)
    return Line([Maths(left)], relation, [Maths(right)], remark)


def with_symbols(text: str) -> Formula:
    """Only for this package's own text, where `mu` is never a user's column."""
    pieces = re.split(r"\b(mu|sigma|phi|nu|p)(?![A-Za-z_])", text)
    return [Symbol(piece) if i % 2 else piece for i, piece in enumerate(pieces) if piece]


def by_row(formula: Formula, names: Collection[str]) -> Formula:
    """This package's own text again, with a row index on each of `names`. A name before "=" is an argument's."""
    pattern = rf"\b({'|'.join(map(re.escape, names))})(?![A-Za-z_]| =)"
    found: Formula = []
    for piece in formula:
        if isinstance(piece, str):
            found += [Indexed(part) if i % 2 else part for i, part in enumerate(re.split(pattern, piece)) if part]
        else:
            found.append(Indexed(piece) if isinstance(piece, Symbol) and piece.letter in names else piece)
    return found


def product(coefficient: Symbol, column: str | None) -> Formula:
    """One product in a predictor's equation. An intercept has no column."""
    return [coefficient] if column is None else [coefficient, "·", Indexed(column)]


def joined(parts: Sequence[Formula], joint: str) -> Formula:
    """Cut short when there are many."""
    if len(parts) > MOST_TERMS:
        parts = [*parts[: MOST_TERMS - 2], [f"({len(parts) - MOST_TERMS + 1:,} more)"], parts[-1]]
    return [piece for part in parts for piece in (joint, *part)][1:]
