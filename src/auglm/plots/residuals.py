"""Quantile residuals against the normal, and against the fitted mean or a column."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import betaincinv, ndtri

from auglm.plots.style import COLOURS, GREY, SIZE, finish, grid, ink, label_levels, legend
from auglm.posterior.residuals import one_draw, quantile_residuals
from auglm.posterior.statistics import Split, repeated_rows
from auglm.posterior.tables import tails
from auglm.specification.specification import Posterior, Specification

_MOST_POINTS = 3000
_FURTHEST = 6


def plot_residuals(
    specification: Specification, posterior: Posterior, by: Any, prob: float, rng: np.random.Generator
) -> Figure:
    quantiles, split = tails(prob), None if by is None else Split.of(specification, by)
    rows = repeated_rows(specification)
    rows = rows[specification.outcome.trials[rows] > 0]
    specification = specification.take(rows)
    eta = one_draw(specification, posterior, rng)
    residuals = np.clip(quantile_residuals(specification, eta, rng), -_FURTHEST, _FURTHEST)
    if split is None:
        # The mean of the same draw: one that had seen the responses would be correlated with the residuals.
        fitted = eta[0][0] if specification.classes else specification.family.mean(eta)[0]
        ranks = (
            100
            * (np.sort(fitted).searchsorted(fitted) + np.sort(fitted).searchsorted(fitted, "right"))
            / (2 * len(rows))
        )
        split = Split.binned("fitted mean, as a percentile", ranks, int(np.clip(len(rows) // 15, 2, 10)))
    else:
        split = split.take(rows)
    figure, ((left, right),) = grid(1, 2, (11, 4.5), width_ratios=(2, 3))
    _against_the_normal(left, residuals, quantiles)
    _against_a_column(right, residuals, split, prob, rng)
    if far := (np.abs(residuals) == _FURTHEST).sum():
        left.set_title(f"against the normal\n{far} beyond ±{_FURTHEST}, drawn there", fontsize=SIZE + 1)
    return figure


def _against_the_normal(ax: Axes, residuals: np.ndarray, quantiles: tuple[float, float]) -> None:
    """The k-th of n uniforms is Beta(k, n + 1 - k). Of many rows, it shows all the extremes and some of the rest."""
    n = len(residuals)
    ends = np.geomspace(1, (n + 1) / 2, _MOST_POINTS // 4).round()
    k = np.arange(1, n + 1) if n <= _MOST_POINTS else np.unique([ends, n + 1 - ends]).astype(int)
    expected, lower, upper = (ndtri(betaincinv(k, n + 1 - k, q)) for q in (0.5, *quantiles))
    band = ax.fill_between(expected, lower, upper, color=COLOURS[0], alpha=0.3, linewidth=0)
    ax.plot(expected, np.sort(residuals)[k - 1], "o", color=ink(), markersize=3, markeredgewidth=0)
    legend(ax, [(band, f"{100 * np.ptp(quantiles):.4g}% band for each point")], loc="upper left")
    finish(ax, "standard normal quantile", "quantile residual", "against the normal")


def _against_a_column(ax: Axes, residuals: np.ndarray, split: Split, prob: float, rng: np.random.Generator) -> None:
    sizes = np.bincount(split.codes)
    means, reach = np.bincount(split.codes, residuals) / sizes, ndtri((1 + prob) / 2) / np.sqrt(sizes)
    if (x := split.numbers) is None:
        x, centres = split.codes + rng.uniform(-0.25, 0.25, len(residuals)), np.arange(len(sizes))
        label_levels(ax.xaxis, split.labels)
    else:
        centres = split.labels.to_numpy()
    shown = (rng.random(len(x)) < _MOST_POINTS / len(x)) | (np.abs(residuals) > 4)
    alpha, few = float(np.clip(10 / np.sqrt(shown.sum()), 0.25, 0.7)), len(sizes) <= 40
    ax.axhline(0, color=GREY, linewidth=1, linestyle="--")
    ax.plot(x[shown], residuals[shown], "o", color=GREY, alpha=alpha, markersize=3.5, markeredgewidth=0)
    bars = ax.vlines(centres, -reach, reach, color=COLOURS[0], linewidth=8 if few else 2, alpha=0.6, zorder=3)
    (dots,) = ax.plot(centres, means, "o", color=ink(), markersize=5 if few else 2.5, zorder=4)
    ax.margins(y=0.15)
    legend(
        ax, [(dots, "mean"), (bars, f"its {100 * prob:g}% range, if the model is right")], loc="upper center", ncols=2
    )
    finish(ax, split.name, "quantile residual", f"{(np.abs(means) <= reach).sum()} of {len(sizes)} means in range")
