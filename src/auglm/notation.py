"""Equations as plain data, before they are put in any markup."""

import re
from collections.abc import Sequence
from typing import NamedTuple

MOST_TERMS = 12


class Symbol(NamedTuple):
    """A letter or a Greek letter's name, with a label as its subscript."""

    letter: str
    subscript: str = ""


type Formula = list[str | Symbol]
"""A string is shown as it is."""


class Line(NamedTuple):
    left: Formula
    relation: str
    right: Formula
    remark: str = ""


def with_symbols(text: str) -> Formula:
    """Only for this package's own text, where `mu` is never a user's column."""
    pieces = re.split(r"\b(mu|sigma|phi|nu|p)\b", text)
    return [Symbol(piece) if i % 2 else piece for i, piece in enumerate(pieces) if piece]


def joined(parts: Sequence[Formula], joint: str) -> Formula:
    """Cut short when there are many."""
    if len(parts) > MOST_TERMS:
        parts = [*parts[: MOST_TERMS - 2], [f"({len(parts) - MOST_TERMS + 1:,} more)"], parts[-1]]
    return [piece for part in parts for piece in (joint, *part)][1:]
