"""Pictures of predictions: the fitted curve over the data, and the predictive distribution of a few rows."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from auglm.display.markup import plain
from auglm.messages import listing
from auglm.plots.stacked import draw_stacks
from auglm.plots.style import COLOURS, GREY, INK, bulk, colour, density, density_axis, finish, legend, literal, single
from auglm.posterior.curves import Curve, Curves, value_text
from auglm.posterior.predict import Prediction, class_index
from auglm.specification.specification import Specification

_MOST_POINTS = 5000
_MOST_BARS = 60
_ID = "auglm-predictive"
_DASHES: tuple[Any, ...] = ("-", "--", ":", "-.")


def _quantity(specification: Specification, kind: str) -> str:
    """What a kind of prediction is called on an axis."""
    name, classes = specification.design.response.name, specification.outcome.classes
    if kind == "linear":
        return (
            "linear predictor"
            if specification.classes
            else plain(specification.family.linked(specification.predictors[0].parameter, specification.outcome))
        )
    if kind not in ("mean", "response"):
        return kind
    if specification.classes:
        return f"probability of each class of {name}"
    if specification.family.has_trials and specification.design.response.trials is not None:
        return f"share of successes in {name}"
    is_probability = kind == "mean" and specification.family.mean_is_probability
    return f"P({name} = {classes[1] if classes else 1})" if is_probability else name


def plot_curve(
    specification: Specification, fitted: Curves, by: str | None, kind: str, prob: float, ax: Axes | None
) -> Axes:
    ax, curves, entries = single(ax), fitted.curves, []
    classes = None if class_index(specification, kind) is None else specification.classes
    many = len(curves) > len(COLOURS)
    series = len(curves) * len(classes or [None])
    shift = 0.6 / series if fitted.levels else 0.0
    # Stacks would hide one another along a number, so several curves there are drawn as lines.
    if classes and curves[0].cumulative is not None and (fitted.levels or len(curves) == 1):
        stacks, name = draw_stacks(ax, fitted, classes, specification.outcome), specification.design.response.name
        legend(ax, stacks, name, loc="center left", bbox_to_anchor=(1, 0.5))
        return _finish_curves(ax, specification, fitted, by, kind, prob, many=False)
    for j, curve in enumerate(curves):
        for k, name in enumerate(classes or [""]):
            shade = colour(k if classes else 0 if many else j)
            dodge = shift * (j * len(classes or [None]) + k - (series - 1) / 2)
            median, low, high = curve.estimates[:, k].T
            dashes = _DASHES[j % len(_DASHES) if classes else 0]
            if fitted.levels:
                ax.vlines(curve.x + dodge, low, high, color=shade, linewidth=2.5, linestyle=dashes, zorder=3)
                ax.plot(curve.x + dodge, median, "o", color=shade, markersize=8, markeredgecolor="white", zorder=4)
            else:
                ax.plot(curve.x, median, dashes, color=shade, linewidth=1 if many else 2.2, zorder=3)
                if not many:
                    ax.fill_between(curve.x, low, high, color=shade, alpha=0.2, linewidth=0)
            if (undecided := curve.prior_decides).any():
                ax.plot(
                    curve.x[undecided] + dodge,
                    median[undecided],
                    "x",
                    color=INK,
                    markersize=9 if fitted.levels else 4,
                    zorder=5,
                )
            if kind in ("mean", "response"):
                dots = shade if classes or (by and not many) else GREY
                _scatter(ax, specification, fitted, curve, k, dodge, 0.3 * shift, dots)
            label = ", ".join(filter(None, [name, curve.label if by else ""]))
            entries.append((Line2D([], [], color=shade, linestyle=dashes, linewidth=2.2), label))
    if 1 < len(entries) <= 12 and not many:
        legend(ax, entries, by, loc="center left", bbox_to_anchor=(1, 0.5))
    return _finish_curves(ax, specification, fitted, by, kind, prob, many)


def _finish_curves(
    ax: Axes, specification: Specification, fitted: Curves, by: str | None, kind: str, prob: float, many: bool
) -> Axes:
    curves = fitted.curves
    if fitted.levels and len(fitted.levels) <= _MOST_BARS:
        crowded = sum(len(str(level)) + 2 for level in fitted.levels) > 70
        ax.set_xticks(range(len(fitted.levels)), list(map(literal, fitted.levels)), rotation=90 * crowded)
    band = f"{100 * prob:g}% {'prediction interval' if kind == 'response' else 'interval'}"
    title = f"posterior medians for {len(curves)} levels of {by}" if many else f"posterior median and {band}"
    if fitted.held:
        title += "\nat " + listing((f"{name} = {value_text(value)}" for name, value in fitted.held.items()), 3)
    if kind in ("mean", "response") and (curves[0].to_exposure != 1).any():
        title += "; dots are scaled to that exposure"
    if any(curve.prior_decides.any() for curve in curves):
        title += "\ncrosses mark what only the prior decides"
    return finish(ax, fitted.x, _quantity(specification, kind), title)


def _scatter(
    ax: Axes,
    specification: Specification,
    fitted: Curves,
    curve: Curve,
    k: int,
    dodge: float,
    jitter: float,
    shade: str,
) -> None:
    """The training rows of one curve. Each class's rows stand in a rug of their own, above the curves."""
    outcome, classes = specification.outcome, specification.classes
    step = -(-len(outcome.y) // _MOST_POINTS)
    rows = np.flatnonzero(curve.rows & (outcome.trials > 0) & (outcome.y == k if classes else True))[::step]
    x = fitted.positions[rows] + dodge + jitter * np.random.default_rng(k).uniform(-1, 1, len(rows))
    y = np.full(len(rows), 1.05 + 0.04 * k) if classes else (outcome.y * curve.to_exposure)[rows] / outcome.trials[rows]
    alpha = float(np.clip(8 / np.sqrt(len(outcome.y) / step), 0.15, 0.6))
    if classes or (specification.family.mean_is_probability and outcome.trials.max() == 1):
        ax.plot(x, y, "|", color=shade, alpha=alpha, markersize=8)
    else:
        ax.plot(x, y, "o", color=shade, alpha=alpha, markersize=4, markeredgewidth=0)


def plot_predictive(specification: Specification, prediction: Prediction, label: str | None, ax: Axes | None) -> Axes:
    index, kind, classes = prediction.rows.index, prediction.kind, specification.outcome.classes
    if len(index) > len(COLOURS):
        raise ValueError(f"One picture holds at most {len(COLOURS)} rows, not {len(index):,}. Use predict_intervals().")
    values = prediction.whole()
    values = values.reshape(-1, *values.shape[2:]).astype(float)
    if not np.isfinite(values).any(axis=0).all():
        raise ValueError("A row has no prediction in any draw, so there is nothing to draw.")
    names = [label if label and len(index) == 1 else f"{label or 'row'} {name}" for name in index]
    undecided = prediction.prior_decides()
    names = [name + " (the prior decides)" * bool(mark) for name, mark in zip(names, undecided, strict=True)]
    if values.ndim == 3:
        names = [f"{name}: {one}" for name in names for one in classes or ()]
    values, ax = values.reshape(len(values), -1).T, single(ax)
    low, high = bulk(values)
    bars = kind == "response" and specification.family.discrete and bool(high - low <= _MOST_BARS)
    # Earlier calls on the same axes keep their colours and their places in the legend.
    entries: list[tuple[Artist, str]] = [
        (one, str(one.get_label())) for one in ax.findobj(lambda a: a.get_gid() == _ID)
    ]
    for j, (name, draws) in enumerate(zip(names, values, strict=True)):
        shade = colour(len(entries))
        if bars:
            x, width = np.arange(np.floor(max(low, 0)), np.ceil(high) + 1), 0.8 / len(values)
            shares = (draws[np.isfinite(draws), None] == x).mean(axis=0)
            handle: Artist = ax.bar(x + width * (j - (len(values) - 1) / 2), shares, width, color=shade, alpha=0.8)[0]
        else:
            x, height = density(draws)
            handle = ax.plot(x, height, color=shade, linewidth=2)[0]
            ax.fill_between(x, height, color=shade, alpha=0.15, linewidth=0)
        handle.set(gid=_ID, label=name)
        entries.append((handle, name))
    quantity = specification.design.response.name if kind == "response" else _quantity(specification, kind)
    finish(ax, quantity, "probability" * bars, "predictive distribution" if kind == "response" else "posterior")
    if not bars:
        ax.autoscale(axis="y")
        density_axis(ax)
    elif classes:
        ax.set_xticks(range(len(classes)), list(map(literal, classes)))
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if len(entries) > 1 or label or undecided.any():
        legend(ax, entries)
    return ax
