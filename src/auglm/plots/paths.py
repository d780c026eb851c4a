"""Chains as paths through the posterior of two parameters."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from auglm.plots.style import GREY, bulk, colour, finish, grid, ink
from auglm.posterior.parameters import Names, Parameters
from auglm.specification.run import Run

_MASSES = [0.95, 0.8, 0.5]
_CELLS = 80


def pair(posterior: Parameters, names: Names) -> tuple[list[str], np.ndarray]:
    """Two labels, and their draws shaped (parameter, chain, draw). By default, the last two coefficients."""
    if names is None:
        variables = posterior.specification.variables
        labels = [label for variable in variables for label in variable.labels[-2:]]
        names = labels[:2]
    blocks = list(posterior.blocks(names))
    if len(labels := [label for block in blocks for label in block.labels]) != 2:
        raise ValueError(f"This picture shows exactly two parameters, but has {len(labels)}: {labels[:8]}.")
    return labels, np.concatenate([block.draws for block in blocks])


def shade_posterior(ax: Axes, draws: np.ndarray) -> None:
    """The smallest regions that hold 50%, 80% and 95% of the draws, smoothed along their own principal axes."""
    points = draws.reshape(2, -1)
    centre, root = np.median(points, axis=1, keepdims=True), np.linalg.cholesky(np.cov(points))
    white = np.linalg.solve(root, points - centre)
    limits = [(low - (high - low) / 4, high + (high - low) / 4) for low, high in map(bulk, white)]
    counts, *edges = np.histogram2d(white[0], white[1], _CELLS, limits)
    height = gaussian_filter(counts, 2.5)
    ordered = np.sort(height, axis=None)[::-1]
    levels = ordered[np.searchsorted(ordered.cumsum() / ordered.sum(), _MASSES)]
    cells = np.array(np.meshgrid(*((e[1:] + e[:-1]) / 2 for e in edges), indexing="ij"))
    x, y = (root @ cells.reshape(2, -1) + centre).reshape(cells.shape)
    ax.contourf(x, y, height, [*levels, np.inf], colors=[to_rgba(GREY, alpha) for alpha in (0.15, 0.3, 0.45)])
    ax.use_sticky_edges = False
    inside = height >= levels[0]
    ax.dataLim.set_points(np.array([[x[inside].min(), y[inside].min()], [x[inside].max(), y[inside].max()]]))
    ax.autoscale_view()


def plot_paths(posterior: Parameters, runs: Mapping[str, Run], names: Names, steps: int) -> Figure:
    labels, draws = pair(posterior, names)
    figure, axes = grid(1, len(runs), (1 + 4.2 * len(runs), 4.6), sharex=True, sharey=True)
    for ax in axes[0]:
        shade_posterior(ax, draws)
    for s, (ax, (name, run)) in enumerate(zip(axes[0], runs.items(), strict=True)):
        x, y = pair(Parameters(posterior.specification, run.posterior), labels)[1][:, 0, : steps + 1]
        ax.plot(x, y, "o-", color=colour(s), linewidth=1, markersize=4)
        ax.plot(x[0], y[0], "s", color=ink(), markersize=7)
        each = f" of {run.transitions_per_draw} transitions" * (run.transitions_per_draw > 1)
        finish(ax, labels[0], labels[1] * (s == 0), f"{name}: {len(x) - 1} steps{each}")
    return figure
