"""The probabilities of ordered classes, stacked from the lowest up, so that each boundary is a P(y ≤ class)."""

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from auglm.families.base import Outcome
from auglm.plots.style import INK, literal
from auglm.posterior.curves import Curve, Curves

_MOST_NAMED = 12
_MOST_INTERVALS = 12
_MOST_MARKS = 5000


def draw_stacks(
    ax: Axes, fitted: Curves, classes: tuple[str, ...], outcome: Outcome | None
) -> list[tuple[Artist, str]]:
    """Areas along a number, with a rug above for each class's rows; bars along a factor. Returns the legend."""
    shades = colormaps["viridis"](np.linspace(0.25, 1, len(classes)))
    width = 0.8 / len(fitted.curves)
    for j, curve in enumerate(fitted.curves):
        if fitted.levels:
            x = curve.x + width * (j - (len(fitted.curves) - 1) / 2)
            _bars(ax, curve, x, 0.92 * width, shades, curve.label if len(fitted.curves) > 1 else "")
        else:
            _areas(ax, x := curve.x, curve, shades)
        if outcome and not fitted.levels:
            shown = curve.rows & (outcome.counts > 0) & (fitted.positions >= x[0]) & (fitted.positions <= x[-1])
            rows = np.flatnonzero(shown)[:: -(-len(outcome.y) // _MOST_MARKS)]
            y = outcome.y[rows].astype(int)
            ax.scatter(fitted.positions[rows], 1.02 + 0.12 * y / (len(classes) - 1), 16, shades[y], marker="|")
        ax.plot(x[curve.prior_decides], np.full(curve.prior_decides.sum(), 0.5), "x", color=INK)
    ax.set_ylim(0, 1.16 if len(fitted.curves) > 1 or (outcome and not fitted.levels) else 1)
    ax.set_yticks(np.linspace(0, 1, 6))
    named = np.unique(np.linspace(0, len(classes) - 1, _MOST_NAMED).round().astype(int))
    return [(Patch(color=shades[k]), classes[k]) for k in named[::-1]]


def _boundaries(curve: Curve) -> np.ndarray:
    """Shaped (statistic, class, x)."""
    assert curve.cumulative is not None
    return curve.cumulative.T


def _areas(ax: Axes, x: np.ndarray, curve: Curve, shades: np.ndarray) -> None:
    medians, lows, highs = _boundaries(curve)
    ax.stackplot(x, np.diff(medians, axis=0, prepend=0), colors=shades)
    for median, low, high in zip(medians[:-1], lows, highs, strict=False) if len(shades) <= _MOST_INTERVALS else ():
        ax.fill_between(x, low, high, color="white", alpha=0.3, linewidth=0)
        ax.plot(x, median, color=INK, linewidth=1)
    ax.margins(x=0)


def _bars(ax: Axes, curve: Curve, x: np.ndarray, width: float, shades: np.ndarray, label: str) -> None:
    medians, lows, highs = _boundaries(curve)
    for k, (top, height) in enumerate(zip(medians, np.diff(medians, axis=0, prepend=0), strict=True)):
        ax.bar(x, height, width, top - height, color=shades[k])
        if k < len(shades) - 1 < _MOST_INTERVALS:  # staggered, since neighbours' intervals can overlap
            ax.vlines(x + width * ((k + 1) / len(shades) - 0.5), lows[k], highs[k], color=INK, linewidth=1.5)
    for place in x if label else ():
        ax.text(place, 1.02, literal(label), ha="center", rotation=90 * (len(label) * 0.05 > width))
