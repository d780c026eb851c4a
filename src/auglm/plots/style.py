"""What all pictures share. It changes none of matplotlib's global settings."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8F6BC2", "#A5694F", "#999933", "#777777")
"""The first six are Okabe and Ito's, which readers with any common colour blindness can tell apart."""
INK, GREY = "#222222", "#888888"
SIZE = 12
_MOST_LABELS = 60


def literal(text: object) -> str:
    """matplotlib reads what stands between two dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def ink() -> Any:
    """The colour of text, which stands out in a light style and in a dark one. `INK` is for marks on a light fill."""
    return plt.rcParams["text.color"]


def single(ax: Axes | None, size: tuple[float, float] = (7.5, 4.5)) -> Axes:
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def grid(rows: int, columns: int, size: tuple[float, float], **options: Any) -> tuple[Figure, np.ndarray]:
    figure, axes = plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False, **options)
    return shown_once(figure), axes


def panels(count: int, width: float, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    """In rows of up to four, each of about this size."""
    columns = 2 if count == 4 else min(count, 3 if count < 13 else 4)
    rows = -(-count // columns)
    figure, axes = grid(rows, columns, (max(width * columns + 1, 6), height * rows + 1), **options)
    for j in range(count, axes.size):
        axes.flat[j].remove()
        axes.flat[j - columns].tick_params(labelbottom=True)
    return figure, list(axes.flat[:count])


def shown_once(figure: Figure) -> Figure:
    """A notebook shows a cell's result, and then every open figure. So a figure closes when it is shown."""
    figure._repr_mimebundle_ = partial(_close_if_inline, figure)  # type: ignore[attr-defined]
    return figure


def _close_if_inline(figure: Figure, **_: object) -> None:
    if "inline" in plt.get_backend():
        plt.close(figure)


def label_levels(axis: Axis, labels: Sequence[object]) -> None:
    """At 0, 1, 2 and so on along x. Of very many, it names some."""
    places = range(0, len(labels), -(-len(labels) // _MOST_LABELS))
    texts = [literal(labels[j]) for j in places]
    crowded = sum(len(text) + 2 for text in texts) > 70 * axis.axes.bbox.width / (6 * axis.axes.figure.dpi)
    axis.set_ticks(places, texts, rotation=90 * crowded)


def log_axis(ax: Axes, which: str) -> None:
    """With plain numbers at its ticks. Call it once the data are drawn."""
    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    decades = np.ptp(np.log10(axis.get_view_interval()))
    locator = (
        MaxNLocator(6, steps=[1, 2, 5, 10]) if decades < 0.8 else LogLocator(subs=(1, 2, 5) if decades < 3 else (1,))
    )
    axis.set(major_locator=locator, major_formatter=FuncFormatter(lambda x, _: f"{x:g}"), minor_formatter="")


def finish(ax: Axes, x: str = "", y: str = "", title: str = "") -> Axes:
    ax.set_xlabel(literal(x), fontsize=SIZE)
    ax.set_ylabel(literal(y), fontsize=SIZE)
    ax.set_title(literal(title), fontsize=SIZE + 1)
    ax.tick_params(labelsize=SIZE - 1)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def density_axis(ax: Axes, most_ticks: int = 9) -> None:
    """A density's height says nothing that its shape does not."""
    ax.set_yticks([])
    ax.set_ylim(bottom=0)
    ax.spines["left"].set_visible(False)
    ax.xaxis.set_major_locator(MaxNLocator(most_ticks, steps=[1, 2, 5, 10]))


def legend(ax: Axes | Figure, entries: Sequence[tuple[Any, str]], title: str | None = None, **options: Any) -> None:
    drawn = ax.legend(
        [handle for handle, _ in entries],
        ["?"] * len(entries),
        title=title and literal(title),
        **{"frameon": False, "fontsize": SIZE - 1, "title_fontsize": SIZE - 1} | options,
    )
    for text, (_, label) in zip(drawn.get_texts(), entries, strict=True):
        text.set_text(literal(label))  # afterwards, because matplotlib drops a label that starts with an underscore


def bulk(draws: np.ndarray) -> tuple[float, float]:
    """The range worth drawing: a heavy tail must not squeeze the rest into a spike."""
    low, q05, q95, high = np.quantile(draws[np.isfinite(draws)], [0.0005, 0.05, 0.95, 0.9995])
    reach = q95 - q05
    low, high = (max(low, q05 - reach), min(high, q95 + reach)) if reach else (low, high)
    return (low, high) if high > low else (low - 0.5, high + 0.5)


def density(draws: np.ndarray, limits: tuple[float, float] | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A kernel estimate over the bulk of the draws, as (x, height). Edges are mirrored, so a bound keeps its mass."""
    from scipy.ndimage import gaussian_filter1d

    draws = draws[np.isfinite(draws)]
    counts, edges = np.histogram(draws, 512, limits or bulk(draws))
    spread = min(draws.std(), np.ptp(np.quantile(draws, [0.25, 0.75])) / 1.34)
    step = edges[1] - edges[0]
    smooth = gaussian_filter1d(counts / (len(draws) * step), max(1.1 * spread * len(draws) ** -0.2 / step, 1))
    return edges[:-1] + step / 2, smooth
