"""Pieces of error messages, so that every refusal reads alike."""

import warnings
from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches
from numbers import Integral
from pathlib import Path

import numpy as np
import pandas as pd


def listing(names: Iterable[object], most: int = 8) -> str:
    """`a, b, c`, cut short when there are many."""
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def nearest(name: str, choices: Iterable[str]) -> str | None:
    """The choice that `name` abbreviates, or misspells by about one letter in five, whatever the case."""
    by_lower_case, typed = {choice.strip().lower(): choice for choice in reversed(list(choices))}, name.lower()
    for guess in get_close_matches(typed, by_lower_case, n=5, cutoff=0.5):
        edits = SequenceMatcher(None, typed, guess).get_opcodes()
        wrong = sum(max(b - a, d - c) for kind, a, b, c, d in edits if kind != "equal")
        if wrong and sorted(typed) == sorted(guess):  # two swapped letters are one slip
            wrong -= 1
        if wrong <= min(3, (min(len(typed), len(guess)) + 2) // 5):
            return by_lower_case[guess]
    start = typed.replace("_", "")
    longer = [choice for key, choice in by_lower_case.items() if key.replace("_", "").startswith(start)]
    return longer[0] if len(start) >= 4 and len(longer) == 1 else None


def unknown(what: str, name: object, valid: Iterable[str], remedy: str = "") -> ValueError:
    """The error for a name that does not exist, with the remedy or else the name that it is a misspelling of."""
    choices = list(valid)
    if not remedy and (guess := nearest(str(name), choices)):
        remedy = f"Did you mean {guess!r}?"
    return ValueError(
        f"Unknown {what} {name!r}. {remedy}".rstrip() + f" The choices are: {listing(choices, 16) or 'none'}."
    )


def warn_caller(message: str) -> None:
    """Warn at the user's own line."""
    warnings.warn(message, skip_file_prefixes=(str(Path(__file__).parent),), stacklevel=2)


def require_count(name: str, value: object, least: int = 1) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}.")


def offending_rows(bad: np.ndarray, index: pd.Index, values: np.ndarray | None = None) -> str:
    """`rows 3 (-1), 7 (2.5) and 12 more`: the first rows where `bad` holds, by the frame's own labels."""
    at = np.flatnonzero(bad)
    shown = [f"{index[i]}" + ("" if values is None else f" ({values[i]})") for i in at[:3]]
    return f"row{'s' * (len(at) > 1)} {', '.join(shown)}" + (f" and {len(at) - 3} more" if len(at) > 3 else "")
