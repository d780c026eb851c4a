"""Tables of estimates and intervals, and how they are printed."""

from numbers import Real

import numpy as np
import pandas as pd

NO_MATHJAX = "tex2jax_ignore mathjax_ignore"
"""The HTML classes that keep a notebook from reading the text between two dollar signs as mathematics."""

_MOST_ROWS = 60
_FORMATS = {"ess_bulk": ".0f", "ess_tail": ".0f", "ess_per_second": ",.0f", "r_hat": ".3f", "probability": ".4f"}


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


class Table(pd.DataFrame):
    """A DataFrame that prints each estimate to the digits that its interval warrants. The values are not rounded."""

    @classmethod
    def describing(cls, draws: np.ndarray, index: object, prob: float) -> Table:
        return cls(describe(draws, prob), index, described_columns(prob))

    def _texts(self) -> pd.DataFrame:
        """Only the rows that are shown, and one more for pandas to put its dots in."""
        shown = self if len(self) <= _MOST_ROWS else self.iloc[np.r_[: _MOST_ROWS // 2 + 1, -_MOST_ROWS // 2 : 0]]
        columns = [(str(name), values.to_numpy()) for name, values in shown.items()]
        ends = {name: x for name, x in columns if name[:1] == "q" and name[1:2].isdigit() and x.dtype.kind == "f"}
        with np.errstate(all="ignore"):
            widths = np.ptp(list(ends.values()), axis=0) if ends else np.zeros(len(shown))
        texts = np.empty(shown.shape, object)
        for j, (name, values) in enumerate(columns):
            if values.dtype.kind != "f":
                texts[:, j] = list(map(str, values))
            elif name in ("mean", "sd", "median", "estimate", *ends):
                texts[:, j] = list(map(rounded, values, widths, strict=True))
            elif name == "edf":  # only the sd of a smooth has one
                texts[:, j] = ["" if np.isnan(value) else f"{value:.1f}" for value in values]
            else:
                texts[:, j] = [format(value, _FORMATS.get(name, ".4g")) for value in values]
        return pd.DataFrame(texts, shown.index, shown.columns)

    def __repr__(self) -> str:
        more = f"\n\n[{len(self):,} rows]" if len(self) > _MOST_ROWS else ""
        return self._texts().to_string(max_rows=_MOST_ROWS) + more

    def _repr_html_(self) -> str:
        more = f"<p>{len(self):,} rows</p>" if len(self) > _MOST_ROWS else ""
        return self._texts().to_html(max_rows=_MOST_ROWS, classes=NO_MATHJAX, border=0) + more


def rounded(value: float, width: float) -> str:
    if np.isnan(value):
        return "NaN"
    if not (0 < width < np.inf and np.isfinite(value)):
        return f"{value:.4g}"
    place = int(np.floor(np.log10(width / 4)))
    if -6 <= place <= 6 and abs(value) < 1e15:
        return f"{value:.{max(0, 1 - place, 3 if place < 0 else 2 - place)}f}"
    return f"{value:.{np.clip(int(np.log10(abs(value) or width)) - place + 1, 1, 15)}e}"
