"""Labels that are written differently and may mean the same, and how new rows find the levels of the fit."""

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from unicodedata import combining, normalize

import numpy as np

from auglm.formula.factors import DECIMAL, Factor

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x7f\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d.*)?")
_MONTH = r"(\d{1,2}|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
DATE_TEXT = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|(\d\d?[-/. ]{_MONTH}|{_MONTH}[-/. ]\d\d?,?)[-/. ]\d\d(\d\d)?)([T ]\d\d?:\d.*)?",
    re.I,
)
_GENOTYPE = re.compile(r"(([a-z])/?\2)+")


def as_printed(text: str) -> str:
    """The label without what a reader cannot see: extra spaces, invisible marks and its Unicode form."""
    return " ".join(_INVISIBLE.sub("", normalize("NFKC", text)).split())


def caseless(text: str) -> str:
    """The printed label in lower case, with no final full stop. A genotype such as Aa keeps its case."""
    printed = re.sub(r"(?<=\w)\.$", "", as_printed(text))
    return printed if _GENOTYPE.fullmatch(printed.casefold()) else printed.casefold()


def find_twins(labels: Iterable[str], key: Callable[[str], Hashable]) -> tuple[str, str] | None:
    """The first two labels with one key."""
    seen: dict[Hashable, str] = {}
    return next(((twin, text) for text in labels if (twin := seen.setdefault(key(text), text)) != text), None)


def match_levels(factor: Factor, known: tuple[str, ...], name: str) -> Factor:
    """New rows coded by the `known` levels, with unseen labels after them.

    A label that surely means a known level becomes that level. One that only may is refused.
    """
    try:
        factor = factor.recoded(known)
        if not (unseen := factor.levels[len(known) :]):
            return factor
        same, similar = _by_key(known, _value), _by_key(known, _loosely)
        forms = set(map(_date_form, known))
        meant = []
        for text in unseen:
            matches = same.get(_value(text), [])
            if len(matches) != 1 and (candidates := matches or similar.get(_loosely(text))):
                raise ValueError(
                    f"{text!r} is not a level of the fit, but looks like {' or '.join(map(repr, candidates[:2]))}. "
                    "Spell it as in the fit or, if it is a new group, give it a label unlike the others."
                )
            if not matches and None not in forms and _date_form(text) not in forms and re.search(r"\d{4}|\d/", text):
                raise ValueError(
                    f"The fit has dates such as {known[0]!r}, but {text!r} is written in another way. "
                    "Write both alike, as with pandas.to_datetime."
                )
            meant.append(matches[0] if matches else text)
    except ValueError as error:
        raise ValueError(f"In the column {name!r}: {error}") from None
    levels = (*known, *sorted(set(meant).difference(known)))
    position = {text: i for i, text in enumerate(levels)}
    codes = np.array([position[text] for text in (*known, *meant)], dtype=np.intp)[factor.codes]
    return replace(factor, codes=codes, levels=levels)


def _date_form(text: str) -> str | None:
    """How a date is written, as `9/9/9` or `a 9, 9`; None for any other label."""
    if _ISO_DATE.fullmatch(text):
        return "ISO"
    return re.sub(r"[A-Za-z]+", "a", re.sub(r"\d+", "9", text)) if DATE_TEXT.fullmatch(text) else None


def _by_key(labels: Iterable[str], key: Callable[[str], Hashable]) -> dict[Hashable, list[str]]:
    index: dict[Hashable, list[str]] = {}
    for text in labels:
        index.setdefault(key(text), []).append(text)
    return index


def _value(text: str) -> str | datetime:
    """What a label stands for, whatever its type: 0.1 in single or double precision, a date or its text."""
    text = as_printed(text)
    if _ISO_DATE.fullmatch(text):
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            return text
    if DECIMAL.fullmatch(text) and repr(number := float(text)) == text and not number.is_integer():
        single = np.float32(number)
        return f"{float(str(single)) if float(single) == number else number:.14g}"
    return text


def _loosely(text: str) -> Hashable:
    """What is left of a label without its case, accents, padding zeros and time zone."""
    value = _value(text)
    if isinstance(value, datetime):
        return value.replace(tzinfo=None)
    if DECIMAL.fullmatch(number := value.replace(",", ".")):
        return Decimal(number)
    plain = "".join(char for char in normalize("NFD", caseless(value).casefold()) if not combining(char))
    return re.sub(r"(?<![\d.])0+(?=\d)", "", plain)
