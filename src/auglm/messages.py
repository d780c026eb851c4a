"""Pieces of error messages, so that every refusal reads alike."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral

import numpy as np
import pandas as pd


def listing(names: Iterable[object], most: int = 8) -> str:
    """`a, b, c`, cut short when there are many."""
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def unknown(what: str, name: object, valid: Iterable[str]) -> ValueError:
    """The error for a misspelt name, with the nearest valid one."""
    choices = list(valid)
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.5)
    hint = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    return ValueError(f"Unknown {what} {name!r}.{hint} The choices are: {listing(choices, 16) or 'none'}.")


def require_count(name: str, value: object, least: int = 1) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}.")


def offending_rows(bad: np.ndarray, index: pd.Index, values: np.ndarray | None = None) -> str:
    """`rows 3 (-1), 7 (2.5) and 12 more`: the first rows where `bad` holds, by the frame's own labels."""
    at = np.flatnonzero(bad)
    shown = [f"{index[i]}" + ("" if values is None else f" ({values[i]})") for i in at[:3]]
    return f"row{'s' * (len(at) > 1)} {', '.join(shown)}" + (f" and {len(at) - 3} more" if len(at) > 3 else "")
