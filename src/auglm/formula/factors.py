"""Factors: integer codes with text labels, and the ways in which they turn into columns."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from auglm.formula.bases import Polynomial
from auglm.formula.limits import MAX_DEGREE
from auglm.messages import unknown

FACTOR_FUNCTIONS = frozenset({"C", "factor", "as.factor", "droplevels", "relevel", "T", "S"})
_CONTRASTS = {name: name for name in ("Treatment", "Sum", "Helmert", "Poly")}
_CONTRASTS |= {f"{prefix}{name.lower()}": name for prefix in ("contr.", "") for name in _CONTRASTS}
_TRUTH = {"true": Decimal(1), "false": Decimal(0)}
DECIMAL = re.compile(r"[+-]?[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]{1,3})?")
_RESPELT = re.compile(r"-?[0-9]+\.0+|true|false", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Factor:
    """Row i has the label `levels[codes[i]]`."""

    codes: np.ndarray
    levels: tuple[str, ...]
    source: str = "declared"
    """What the labels were made from: "text", "dates", "integers", "floats", or a "declared" factor."""
    contrast: str = "Treatment"
    order: tuple[str, ...] | None = None
    """If it was declared as ordered, all its levels from the lowest up, with or without rows."""

    def take(self, rows: np.ndarray) -> Factor:
        return replace(self, codes=self.codes[rows])

    def labels(self) -> np.ndarray:
        """Each row's label."""
        return np.array(self.levels, dtype=object)[self.codes]

    def used(self) -> Factor:
        """Without the levels that no row has."""
        seen = np.bincount(self.codes, minlength=len(self.levels)) > 0
        if seen.all():
            return self
        levels = tuple(self.levels[i] for i in np.flatnonzero(seen).tolist())
        return replace(self, codes=(np.cumsum(seen) - 1)[self.codes], levels=levels)

    def recoded(self, known: tuple[str, ...]) -> Factor:
        """With the `known` levels first, and after them any other labels, sorted."""
        if self.levels == known:
            return self
        own = self.used()
        position = dict(zip(known, range(len(known)), strict=True))
        labels = _respelt(own, position)
        unseen = sorted({text for text in labels if text not in position})
        position.update(zip(unseen, range(len(known), len(known) + len(unseen)), strict=True))
        codes = np.array([position[text] for text in labels], dtype=np.intp)[own.codes]
        return Factor(codes, (*known, *unseen), contrast=self.contrast)


def level_text(value: Any) -> str:
    """A value as a label, the same for 308 and 308.0."""
    if isinstance(value, str | bool | np.bool_):
        return str(value)
    if isinstance(value, int | np.integer):
        return str(value)
    if isinstance(value, float | np.floating | Decimal):
        return str(int(value)) if float(value).is_integer() and int(value) == value else str(value)
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def as_factor(values: np.ndarray | Factor) -> Factor:
    """Numbers or truth values as a factor with its levels in their natural order."""
    if isinstance(values, Factor):
        return values
    if values.dtype == bool:
        return Factor(values.astype(np.intp), ("False", "True"), "integers")
    codes, distinct = pd.factorize(values, sort=True)
    if values.dtype.kind in "iu":
        return Factor(codes, tuple(map(str, distinct.tolist())), "integers")
    return Factor(codes, tuple(map(level_text, distinct)), "floats")


def _as_number(text: str) -> Decimal | None:
    return Decimal(text) if DECIMAL.fullmatch(text) else _TRUTH.get(text.lower())


def _respelt(factor: Factor, known: dict[str, int]) -> Sequence[str]:
    """The labels, each spelt as the known level for the same number: 7 finds "007", and "308.0" finds "308"."""
    numeric, rounded = factor.source in ("integers", "floats"), factor.source == "floats"
    doubtful = [
        text
        for text in factor.levels
        if (rounded and len(text) > 15) or (text not in known and (numeric or _RESPELT.fullmatch(text)))
    ]
    if not doubtful:
        return factor.levels

    def key(text: str) -> Decimal | float | None:
        number = _as_number(text)
        return float(number) if rounded and number is not None else number

    by_number: dict[Decimal | float | None, list[str]] = {}
    for text in known:
        by_number.setdefault(key(text), []).append(text)
    by_number.pop(None, None)
    spelling = {}
    for text in doubtful:
        first, *others = by_number.get(key(text), [text])
        if others:
            raise ValueError(f"The value {text} could be the level {first!r} or {others[0]!r}. Give it as exact text.")
        spelling[text] = first
    return [spelling.get(text, text) for text in factor.levels]


@dataclass(frozen=True)
class Contrast:
    """`Treatment('mid')` or `Sum('lo')`: a coding, and the level that gets no column."""

    name: str
    omitted: object = None


def arrange(factor: Factor, contrast: object = "Treatment", levels: object = None) -> Factor:
    """The training factor with its levels in the order asked for, and with its coding."""
    chosen = contrast if isinstance(contrast, Contrast) else Contrast(str(contrast))
    if chosen.name not in _CONTRASTS:
        raise unknown("contrast", chosen.name, _CONTRASTS)
    name, order = _CONTRASTS[chosen.name], list(factor.levels)
    if levels is not None:
        order = list(dict.fromkeys(map(level_text, levels if isinstance(levels, tuple) else [levels])))
        if absent := sorted(set(factor.used().levels) - set(order)):
            raise ValueError(f"The data have the level {absent[0]!r}, which `levels` leaves out.")
    if chosen.omitted is not None:
        if (omitted := level_text(chosen.omitted)) not in (present := factor.used().levels):
            raise unknown("level", omitted, present)
        order.remove(omitted)
        order.insert(0 if name == "Treatment" else len(order), omitted)
    ranks = factor.order if levels is None else tuple(order)
    return replace(factor.recoded(tuple(order)), source="declared", contrast=name, order=ranks)


def column_names(factor: Factor, full: bool) -> Sequence[str]:
    """What goes in the square brackets of each of the factor's columns."""
    if full:
        return factor.levels
    if factor.contrast == "Poly":
        return [str(degree) for degree in range(1, len(factor.levels))]
    return factor.levels[:-1] if factor.contrast == "Sum" else factor.levels[1:]


def coded_column(factor: Factor, full: bool, j: int) -> np.ndarray:
    """Column j of the factor: one of its indicators if `full`, and otherwise one of its contrasts."""
    codes, count = factor.codes, len(factor.levels)
    if full or factor.contrast == "Treatment":
        return codes == j + (not full)
    if factor.contrast == "Sum":
        return (codes == j).astype(float) - (codes == count - 1)
    if factor.contrast == "Helmert":
        return (j + 1.0) * (codes == j + 1) - (codes <= j)
    if count > MAX_DEGREE + 1:
        raise ValueError(f"Polynomial contrasts take at most {MAX_DEGREE + 1} levels, not {count}.")
    scores = np.arange(float(count))
    return Polynomial.learn(scores, j + 1)(scores)[codes, j]
