"""Each smooth's part of its predictor: a curve with its band, or a map."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from auglm.formula.smooths import Axis
from auglm.plots.style import COLOURS, GREY, SIZE, finish, grid, ink
from auglm.posterior.smooths import surfaces
from auglm.posterior.tables import describe, tails
from auglm.specification.specification import Posterior, Specification
from auglm.terms.base import Surface

_ALONG_A_CURVE, _ALONG_A_MAP, _MOST_MARKS = 200, 50, 1000
_TOO_FAR = 0.15
"""A map is blank where no row lies within this share of its width."""


def plot_smooths(specification: Specification, posterior: Posterior, prob: float) -> Figure:
    tails(prob)
    if not (found := [surface for _, surface in surfaces(specification, posterior)]):
        raise ValueError("The model has no smooths, such as s(x).")
    count = sum(len(surface.axes) for surface in found)  # a map has a second panel, for its uncertainty
    columns = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    rows = -(-count // columns)
    figure, axes = grid(rows, columns, (1 + 4.2 * columns, 0.4 + 3.4 * rows))
    free = iter(axes.flat)
    for surface in found:
        seen = surface.points[np.broadcast_to(surface.multipliers != 0, len(surface.points))]
        if len(surface.axes) == 1:
            _curve(next(free), surface, seen, prob)
        else:
            _maps(next(free), next(free), surface, seen, prob)
    for unused in list(free):
        unused.remove()
    return figure


def _shown(axis: Axis, x: np.ndarray) -> np.ndarray:
    return (x * 86_400e6).astype("datetime64[us]") if axis.is_date else x


def _label(ax: Axes, surface: Surface, y: str, title: str) -> None:
    finish(ax, surface.axes[0].name, y, title)
    for axis, drawn in zip(surface.axes, (ax.xaxis, ax.yaxis), strict=False):
        if axis.is_date:
            drawn.set_major_locator(ticks := AutoDateLocator(minticks=2, maxticks=5))
            drawn.set_major_formatter(ConciseDateFormatter(ticks))


def _some(seen: np.ndarray) -> np.ndarray:
    return seen[:: -(-len(seen) // _MOST_MARKS)]


def _curve(ax: Axes, surface: Surface, seen: np.ndarray, prob: float) -> None:
    (axis,) = surface.axes
    low, high = (0, axis.period) if axis.period else (seen.min(), seen.max())
    x = np.linspace(low, high, max(_ALONG_A_CURVE, 4 * surface.k))
    median, low, high = describe(surface.at(x[:, None]), prob)[:, 2:].T
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.fill_between(_shown(axis, x), low, high, color=COLOURS[0], alpha=0.25, linewidth=0)
    ax.plot(_shown(axis, x), median, color=COLOURS[0], linewidth=2)
    marks = _some(seen % axis.period if axis.period else seen)[:, 0]
    ax.plot(_shown(axis, marks), 0 * marks + 0.02, "|", color=ink(), alpha=0.4, transform=ax.get_xaxis_transform())
    _label(ax, surface, f"median and {100 * prob:g}% band", surface.label)


def _maps(of_median: Axes, of_width: Axes, surface: Surface, seen: np.ndarray, prob: float) -> None:
    low, span = seen.min(axis=0), np.ptp(seen, axis=0)
    square = np.stack(np.meshgrid(*[np.linspace(0, 1, _ALONG_A_MAP)] * 2), axis=-1)
    points, is_far = low + span * square, KDTree((seen - low) / span).query(square)[0] > _TOO_FAR
    estimates = np.array([describe(surface.at(line), prob)[:, 2:] for line in points])
    median, width = (np.ma.array(z, mask=is_far) for z in (estimates[..., 0], np.ptp(estimates, axis=2)))
    reach = np.abs(median).max()
    for ax, z, title, colours in (
        (of_median, median, "median", {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}),
        (of_width, width, f"width of the {100 * prob:g}% interval", {"cmap": "Purples"}),
    ):
        filled = ax.contourf(*map(_shown, surface.axes, points.transpose(2, 0, 1), strict=True), z, 14, **colours)
        ax.figure.colorbar(filled, ax=ax).ax.tick_params(labelsize=SIZE - 1)
        across, up = map(_shown, surface.axes, _some(seen).T, strict=True)
        ax.scatter(across, up, s=4, color=GREY, alpha=0.5, linewidths=0)
        _label(ax, surface, surface.axes[1].name, f"{surface.label}: {title}")
