"""The data under a fitted curve: every row, or means in bins."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from auglm.posterior.curves import Curve, Curves
from auglm.posterior.statistics import Split
from auglm.specification.specification import Specification

_MOST_POINTS = 5000
_ROWS_IN_A_BIN, _EVENTS_IN_A_BIN, _MOST_BINS = 15, 8, 20


def observed(specification: Specification, fitted: Curves, curve: Curve, k: int) -> tuple[np.ndarray, ...]:
    """The places, responses and counts of a curve's rows. For class k, the response is whether a row is in it."""
    outcome, (low, high) = specification.outcome, fitted.limits
    rows = np.flatnonzero(curve.rows & (outcome.counts > 0) & (fitted.positions >= low) & (fitted.positions <= high))
    y = outcome.y[rows] == k if specification.classes else (outcome.y * curve.to_exposure)[rows] / outcome.trials[rows]
    return fitted.positions[rows], y.astype(float), outcome.counts[rows]


def in_bins(
    x: np.ndarray, y: np.ndarray, counts: np.ndarray, is_factor: bool, is_share: bool
) -> tuple[np.ndarray, ...]:
    """The means of x and y. Rare events get wider bins, so that each has a few."""
    bins = counts.sum() / _ROWS_IN_A_BIN
    if is_share:
        bins = min(bins, min(counts @ y, counts @ (1 - y)) / _EVENTS_IN_A_BIN)
    values, codes = np.unique(x, return_inverse=True)
    if not is_factor and len(values) > (bins := int(np.clip(bins, 4, _MOST_BINS))):
        codes = Split.binned("", x, bins).codes
    return tuple(np.bincount(codes, counts * z) / np.bincount(codes, counts) for z in (x, y))


def draw_rows(ax: Axes, x: np.ndarray, y: np.ndarray, total: int, shade: str, marker: str) -> None:
    """Some of them, if the picture has very many in `total`."""
    step = -(-total // _MOST_POINTS)
    alpha = float(np.clip(8 / np.sqrt(total / step), 0.2, 0.6))
    size: dict[str, Any] = {"markersize": 8} if marker == "|" else {"markersize": 4, "markeredgewidth": 0}
    ax.plot(x[::step], y[::step], marker, color=shade, alpha=alpha, **size)


def cut_outliers(axes: list[Axes], bands: np.ndarray) -> int:
    """Keep a few far points from flattening the rest: they become triangles at the edge. Returns their number."""
    dots = [line for ax in axes for line in ax.lines if line.get_alpha() and line.get_marker() == "o"]
    if not dots or not len(y := np.concatenate([line.get_ydata() for line in dots])):
        return 0
    low, high = np.quantile(y, 0.05, method="higher"), np.quantile(y, 0.95, method="lower")
    low, high = min(low, np.nanmin(bands)), max(high, np.nanmax(bands))
    kept = y[(y >= low - (high - low)) & (y <= high + (high - low))]
    if len(kept) == len(y):
        return 0
    low, high = min(low, kept.min()), max(high, kept.max())
    margin = 0.05 * (high - low)
    for line in dots:
        x, own = map(np.asarray, line.get_data())
        for beyond, edge, marker in ((own > high, high + margin, "^"), (own < low, low - margin, "v")):
            line.axes.plot(x[beyond], np.full(beyond.sum(), edge), marker, color=line.get_color(), markersize=7)  # type: ignore[union-attr]
        line.set_data(x[inside := (own >= low) & (own <= high)], own[inside])
    axes[0].set_ylim(low - 1.6 * margin, high + 1.6 * margin)
    return len(y) - len(kept)
