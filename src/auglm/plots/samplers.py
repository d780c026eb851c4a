"""Samplers side by side: the same posterior, reached at different speeds."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from auglm.numerics.convergence import autocorrelation
from auglm.plots.parameters import chosen
from auglm.plots.style import GREY, SIZE, colour, density, density_axis, finish, grid, literal
from auglm.posterior.parameters import Names, Parameters

_ROWS = 4
_TRACE_LENGTH = 500


def plot_samplers(sources: Mapping[str, Parameters], names: Names, speeds: pd.Series, verdict: str) -> Figure:
    blocks = [chosen(source, names, _ROWS) for source in sources.values()]
    labels = blocks[0].labels
    correlations = [autocorrelation(block.draws) for block in blocks]
    # Far enough for the slowest sampler to forget where it was.
    lags = max(20, *(int(1.2 * np.append(rho.max(axis=0) < 0.05, True).argmax()) for rho in correlations))
    heights = [1.0] * len(labels) + [0.15 + 0.17 * len(sources)]
    figure, axes = grid(len(heights), 3, (12, 1.75 * sum(heights) + 1.3), height_ratios=heights)
    for j, label in enumerate(labels):
        left, middle, right = axes[j]
        for s, (block, rho) in enumerate(zip(blocks, correlations, strict=True)):
            left.plot(*density(block.draws[j].ravel()), color=colour(s), linewidth=2)
            middle.plot(
                block.draws[j, 0, :_TRACE_LENGTH], color=colour(s), linewidth=0.7, alpha=0.8, zorder=3 + rho[j, 1]
            )
            right.plot(rho[j, : lags + 1], color=colour(s), linewidth=2)
        right.axhline(0, color=GREY, linewidth=0.8)
        top, bottom = j == 0, j == len(labels) - 1
        density_axis(finish(left, y=label, title="density" * top), most_ticks=5)
        finish(middle, "draw" * bottom, title="trace of the first chain" * top).margins(x=0)
        finish(right, "lag" * bottom, title="autocorrelation" * top).margins(x=0)
        if len(label) > 14:
            left.yaxis.label.set_fontsize(max(7, SIZE * 16 / (len(label) + 2)))
    for ax in axes[-1]:
        ax.remove()
    bars = figure.add_subplot(axes[-1, 0].get_gridspec()[-1, :])
    drawn = bars.barh(list(speeds.index), speeds, color=[colour(s) for s in range(len(speeds))])
    bars.bar_label(drawn, [f"{speed:,.0f}" for speed in speeds], padding=4, fontsize=SIZE)
    finish(bars, "effective draws per second, for the slowest parameter").invert_yaxis()
    bars.tick_params(axis="y", labelsize=SIZE + 1, length=0)
    bars.margins(x=0.08)
    figure.suptitle(literal(verdict), fontsize=SIZE + 1, wrap=True)
    return figure
