"""Tables of estimates and intervals, and how they are printed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from auglm.numerics.order_statistics import moments_and_ranks

NO_MATHJAX = "tex2jax_ignore mathjax_ignore"
"""The HTML classes that keep a notebook from reading the text between two dollar signs as mathematics."""

_MOST_ROWS = 60
_FORMATS = {"ess_bulk": ".0f", "ess_tail": ".0f", "ess_per_second": ",.0f", "r_hat": ".3f", "probability": ".4f"}
_FORMATS |= dict.fromkeys(["elpd", "se", "elpd_diff", "dse", "p"], ".2f") | {"weight": ".3f", "p_worse": ".3f"}
_FORMATS |= {"prior": ".3f", "likelihood": ".3f", "edf": ".1f"}
_ESTIMATES = ("mean", "sd", "median", "estimate")
_CELLS_AT_ONCE = 2**18
_IN_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "[": "{[}", "]": "{]}"}
    | {"|": r"\textbar{}", "<": r"\textless{}", ">": r"\textgreater{}"}
)


def tails(prob: float) -> tuple[float, float]:
    """The two quantiles that bound the equal-tailed interval."""
    if not isinstance(prob, Real) or not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, as in prob=0.95, not {prob!r}.")
    return (1 - prob) / 2, (1 + prob) / 2


def interval_columns(prob: float) -> list[str]:
    return [f"q{100 * q:.10g}" for q in tails(prob)]


def described_columns(prob: float) -> list[str]:
    return ["mean", "sd", "median", *interval_columns(prob)]


@np.errstate(all="ignore")
def describe(draws: np.ndarray, prob: float) -> np.ndarray:
    """Mean, sd, median and the interval's ends for each of draws shaped (quantity, ...), leaving out NaN."""
    ordered = np.array(draws, dtype=float, order="C").reshape(len(draws), -1)
    ordered.sort()
    count = np.full(len(ordered), ordered.shape[1])
    missing = np.isnan(ordered) if np.isnan(ordered[:, -1]).any() else None  # NaN sorts last
    if missing is not None:
        count -= missing.sum(axis=1)
    position = np.maximum(count - 1, 0)[:, None] * np.array([0.5, *tails(prob)])
    below, above = (np.take_along_axis(ordered, side(position).astype(int), 1) for side in (np.floor, np.ceil))
    quantiles = np.where(below == above, below, below + position % 1 * (above - below))
    if missing is not None:
        ordered[missing] = 0
    mean = ordered.sum(axis=1) / count
    ordered -= mean[:, None]
    if missing is not None:
        ordered[missing] = 0
    sd = np.sqrt(np.vecdot(ordered, ordered) / np.maximum(count - 1, 0))
    return np.column_stack([mean, sd, quantiles])


@lru_cache(8)
def _ranks(n: int, prob: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ranks that the quantiles lie between, which of those is below and above each, and their positions."""
    low, high = tails(prob)
    position = (n - 1) * np.array([0.5, low, high])
    ranks, places = np.unique([np.floor(position), np.ceil(position)], return_inverse=True)
    return ranks.astype(int), places, position


def describe_many(draws: np.ndarray, prob: float) -> np.ndarray:
    """`describe` for draws shaped (quantity, draw), by compiled code that a small table need not wait for."""
    draws, n = np.ascontiguousarray(draws, float if draws.dtype.kind == "f" else np.int64), draws.shape[1]
    if n < 100:
        return describe(draws, prob)
    ranks, places, position = _ranks(n, prob)
    found = moments_and_ranks(draws, ranks)
    below, above = found[:, 2 + places[0]], found[:, 2 + places[1]]
    quantiles = below + position % 1 * (above - below)
    out = np.column_stack([found[:, 0], np.sqrt(found[:, 1] / (n - 1)), quantiles])
    if (failed := np.isnan(found[:, 0])).any():
        out[failed] = describe(draws[failed], prob)
    return out


def crossed(*indexes: pd.Index | None) -> pd.Index:
    """Every combination of the labels of those that are given, the last varying fastest."""
    given = [index for index in indexes if index is not None]
    if len(given) == 1:
        return given[0].copy()
    places = np.indices([len(index) for index in given]).reshape(len(given), -1)
    levels = [
        index.get_level_values(j)[at] for index, at in zip(given, places, strict=True) for j in range(index.nlevels)
    ]
    return pd.MultiIndex.from_arrays(levels)


def draws_frame(values: np.ndarray, columns: Any) -> pd.DataFrame:
    """From values shaped (chain, draw, column), which it does not copy."""
    shape = values.shape[:2]
    levels, codes = list(map(pd.RangeIndex, shape)), np.indices(shape).reshape(2, -1)
    index = pd.MultiIndex(levels, codes, names=["chain", "draw"], verify_integrity=False)
    return pd.DataFrame(values.reshape(len(index), -1), index, columns, copy=False)


@dataclass(frozen=True, eq=False)
class _Source:
    estimates: pd.DataFrame
    """As they were first given."""
    draws: Callable[[np.ndarray], np.ndarray]
    """From the positions of some rows to a new array of their draws, shaped (row, chain, draw)."""

    def __reduce__(self) -> tuple:
        """A pickled table holds only what it shows."""
        return type(None), ()


class Table(pd.DataFrame):
    """A DataFrame that prints each estimate to the digits that its interval warrants. The values are not rounded."""

    _metadata = ["_source"]
    _source: _Source | None = None

    @property
    def _constructor(self) -> type[Table]:
        return Table

    @classmethod
    def describing(cls, draws: np.ndarray, index: Any, prob: float, differences: bool = False) -> Table:
        """From draws shaped (row, chain, draw). A table of `differences` has the probability that each is above 0."""
        parts = np.array_split(draws, min(len(draws), 1 + draws.size // _CELLS_AT_ONCE))
        table = cls(np.vstack([describe(part, prob) for part in parts]), index, described_columns(prob))
        if differences:
            with np.errstate(invalid="ignore"):
                table["probability"] = (draws > 0).sum(axis=(1, 2)) / (~np.isnan(draws)).sum(axis=(1, 2))
        return table.drawn_from(draws.__getitem__)

    def drawn_from(self, draws: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Say where the draws of any of its rows are to be had."""
        self._source = _Source(pd.DataFrame(self).filter(_ESTIMATES), draws)
        return self

    @property
    def draws(self) -> pd.DataFrame:
        """The draws behind the table, indexed by (chain, draw), with a column for each of its rows."""
        if (source := self._source) is not None:
            first, shared = source.estimates, source.estimates.columns.intersection(self.columns)
            if (at := _positions(first, self, shared)) is not None:
                return draws_frame(np.moveaxis(source.draws(at), 0, 2), self.index)
        raise AttributeError("This table has no draws. Take .draws from a table of estimates before changing it.")

    def round(self, *arguments: Any, **options: Any) -> pd.DataFrame:
        """A plain DataFrame, which shows the digits that were asked for."""
        return pd.DataFrame(self).round(*arguments, **options)

    def to_latex(self, *arguments: Any, **options: Any) -> Any:
        """Rounded as it prints and with its labels escaped, unless `float_format` or `formatters` is given."""
        if "float_format" in options or "formatters" in options or not self._has_formats:
            return pd.DataFrame(self).to_latex(*arguments, **options)
        texts = self._texts(self)
        if options.pop("escape", True):
            texts = texts.map(_in_latex).rename(index=_in_latex, columns=_in_latex)
            texts = texts.rename_axis(index=_in_latex, columns=_in_latex)
        columns = "l" * self.index.nlevels * options.get("index", True) + "r" * len(
            options.get("columns") or list(self)
        )
        if "columns" in options:
            options["columns"] = list(map(_in_latex, options["columns"]))
        return texts.to_latex(*arguments, **{"column_format": columns, "multirow": False, "escape": False} | options)

    @property
    def _has_formats(self) -> bool:
        """False once it has been reshaped into something else."""
        return any(name in _FORMATS or name == "sd" or is_quantile(name) for name in map(str, self.columns))

    def _ends(self) -> pd.DataFrame:
        """Only the rows that are shown, and one more for pandas to put its dots in."""
        return self if len(self) <= _MOST_ROWS else self.iloc[np.r_[: _MOST_ROWS // 2 + 1, -_MOST_ROWS // 2 : 0]]

    @staticmethod
    def _texts(shown: pd.DataFrame) -> pd.DataFrame:
        columns = [(str(name), values.to_numpy()) for name, values in shown.items()]
        ends = {name: x for name, x in columns if is_quantile(name) and x.dtype.kind == "f"}
        with np.errstate(all="ignore"):
            sds = next((x for name, x in columns if name == "sd" and x.dtype.kind == "f"), np.zeros(len(shown)))
            widths = np.ptp(list(ends.values()), axis=0) if len(ends) > 1 else 4 * sds
        texts = np.empty(shown.shape, object)
        for j, (name, values) in enumerate(columns):
            if values.dtype.kind != "f":
                texts[:, j] = list(map(str, values))
            elif name in (*_ESTIMATES, *ends):
                texts[:, j] = list(map(rounded, values, widths, strict=True))
            elif name in ("probability", "edf", "p_worse"):  # only some rows have one
                texts[:, j] = ["" if np.isnan(value) else format(value, _FORMATS[name]) for value in values]
            else:
                texts[:, j] = [format(value, _FORMATS.get(name, ".4g")) for value in values]
        return pd.DataFrame(texts, shown.index, shown.columns)

    def __repr__(self) -> str:
        if not self._has_formats:
            return repr(pd.DataFrame(self))
        more = f"\n\n[{len(self):,} rows]" if len(self) > _MOST_ROWS else ""
        return self._texts(self._ends()).to_string(max_rows=_MOST_ROWS) + more

    def _repr_html_(self) -> str:
        if not self._has_formats:
            return pd.DataFrame(self)._repr_html_()
        more = f"<p>{len(self):,} rows</p>" if len(self) > _MOST_ROWS else ""
        return self._texts(self._ends()).to_html(max_rows=_MOST_ROWS, classes=NO_MATHJAX, border=0) + more


def is_quantile(name: str) -> bool:
    return name[:1] == "q" and name[1:2].isdigit()


def _in_latex(label: object) -> str | None:
    return None if label is None else str(label).translate(_IN_LATEX)


def _positions(first: pd.DataFrame, now: pd.DataFrame, columns: pd.Index) -> np.ndarray | None:
    """Where each row of `now` was in `first`; None unless it has kept its estimates and what is left of its label."""
    levels = [list(range(first.index.nlevels))]
    if first.index.nlevels > now.index.nlevels:  # as after .loc["difference"]
        levels = [list(kept) for kept in combinations(levels[0], now.index.nlevels)]
    for kept in levels:
        before, after = (
            pd.MultiIndex.from_arrays([*map(table.index.get_level_values, own), *(table[name] for name in columns)])
            for table, own in ((first, kept), (now, range(now.index.nlevels)))
        )
        if before.equals(after):
            return np.arange(len(after))
        if before.nlevels == after.nlevels and (before.is_unique or len(columns)):
            once = np.flatnonzero(~before.duplicated())
            if ((at := before[once].get_indexer(after)) >= 0).all():
                return once[at]
    return None


def rounded(value: float, width: float) -> str:
    if np.isnan(value):
        return "NaN"
    if not (0 < width < np.inf and np.isfinite(value)):
        return f"{value:.4g}"
    place = int(np.floor(np.log10(width / 4)))
    if -6 <= place <= 6 and abs(value) < 1e15:
        return f"{value:.{max(0, 1 - place, 3 if place < 0 else 2 - place)}f}"
    return f"{value:.{np.clip(int(np.log10(abs(value) or width)) - place + 1, 1, 15)}e}"
