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
_RATES = {"ess_per_second": "ESS per second", "ess_per_transition": "ESS per sweep or trajectory"}


def plot_samplers(sources: Mapping[str, Parameters], names: Names, table: pd.DataFrame, verdict: str) -> Figure:
    blocks = [chosen(source, names, _ROWS) for source in sources.values()]
    labels = blocks[0].labels
    correlations = [autocorrelation(block.draws) for block in blocks]
    # Lags count transitions, so that thinning does not flatter a sampler, and reach to where the slowest forgets.
    strides = (table["transitions"] // [np.prod(source.shape) for source in sources.values()]).to_numpy()
    memories = [np.append(rho.max(axis=0) < 0.05, True).argmax() for rho in correlations]
    lags = max(20, int(1.2 * (strides * memories).max()))
    heights = [1.0] * len(labels) + [0.15 + 0.17 * len(sources)] * len(_RATES)
    figure, axes = grid(len(heights), 3, (12, 1.75 * sum(heights) + 1.3), height_ratios=heights)
    for j, label in enumerate(labels):
        left, middle, right = axes[j]
        for s, (block, rho) in enumerate(zip(blocks, correlations, strict=True)):
            left.plot(*density(block.draws[j].ravel()), color=colour(s), linewidth=2)
            middle.plot(
                block.draws[j, 0, :_TRACE_LENGTH], color=colour(s), linewidth=0.7, alpha=0.8, zorder=3 + rho[j, 1]
            )
            shown = rho[j, : lags // strides[s] + 1]
            right.plot(strides[s] * np.arange(len(shown)), shown, color=colour(s), linewidth=2)
        right.axhline(0, color=GREY, linewidth=0.8)
        top, bottom = j == 0, j == len(labels) - 1
        density_axis(finish(left, y=label, title="density" * top), most_ticks=5)
        finish(middle, "draw" * bottom, title="trace of the first chain" * top).margins(x=0)
        finish(right, "lag, in transitions" * bottom, title="autocorrelation" * top).margins(x=0)
        if len(label) > 14:
            left.yaxis.label.set_fontsize(max(7, SIZE * 16 / (len(label) + 2)))
    for row, (column, title) in enumerate(_RATES.items(), len(labels)):
        for ax in axes[row]:
            ax.remove()
        bars, rates = figure.add_subplot(axes[0, 0].get_gridspec()[row, :]), table[column]
        drawn = bars.barh(list(rates.index), rates, color=[colour(s) for s in range(len(rates))])
        bars.bar_label(drawn, [f"{x:,.0f}" if x >= 100 else f"{x:.3g}" for x in rates], padding=4, fontsize=SIZE)
        finish(bars, f"{title}, for the slowest parameter").invert_yaxis()
        bars.tick_params(axis="y", labelsize=SIZE + 1, length=0)
        bars.margins(x=0.08)
    figure.suptitle(literal(verdict), fontsize=SIZE + 1, wrap=True)
    return figure
