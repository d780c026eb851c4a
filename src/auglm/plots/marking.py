"""Somebody's own draws beside the posterior."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from auglm.plots.style import COLOURS, GREY, SIZE, density, density_axis, finish, grid, legend, literal

_TRACE_POINTS = 2000


def plot_marking(shown: Mapping[str, tuple[np.ndarray, np.ndarray]], agrees: pd.Series, verdict: str) -> Figure:
    """`shown` has each parameter's checked draws and the posterior's, both shaped (chain, draw)."""
    figure, axes = grid(len(shown), 2, (11, 1.9 * len(shown) + 1.5), width_ratios=[2, 3])
    for (left, right), (label, (own, posterior)) in zip(axes, shown.items(), strict=True):
        colour, stride = COLOURS[0 if agrees[label] else 1], -(-own.shape[1] // _TRACE_POINTS)
        truth = left.fill_between(*density(posterior.ravel()), color=GREY, alpha=0.35, linewidth=0)
        (line,) = left.plot(*density(own.ravel()), color=colour, linewidth=2)
        density_axis(finish(left, y=label), most_ticks=6)
        right.axhspan(*np.quantile(posterior, [0.025, 0.975]), color=GREY, alpha=0.35, linewidth=0)
        right.plot(np.arange(own.shape[1])[::stride], own[0, ::stride], color=colour, linewidth=0.7)
        finish(right).margins(x=0)
        if left is axes[0, 0]:
            legend(
                left, [(line, "your draws"), (truth, "posterior")], loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2
            )
            finish(right, title="your first chain, over the posterior's 95% interval")
    axes[-1, 1].set_xlabel("draw", fontsize=SIZE)
    figure.suptitle(literal(verdict), fontsize=SIZE + 1, wrap=True)
    return figure
