"""The fitted curve over the data."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from auglm.messages import listing, unknown
from auglm.plots.points import cut_outliers, draw_rows, in_bins, observed
from auglm.plots.predictions import quantity
from auglm.plots.stacked import draw_stacks
from auglm.plots.style import (
    COLOURS,
    GREY,
    SIZE,
    colour,
    finish,
    ink,
    label_levels,
    legend,
    literal,
    log_axis,
    panels,
    single,
)
from auglm.posterior.curves import Curve, Curves, View, fitted_curves, value_text
from auglm.posterior.predict import class_index
from auglm.specification.specification import Posterior, Specification

_DASHES: tuple[Any, ...] = ("-", "--", ":", "-.")
_POINTS = ("auto", "raw", "binned", "none")


def log_axes(log: bool | str) -> str:
    if log not in (False, True, "x", "y", "xy"):
        raise unknown("value of log,", log, ["x", "y", "xy"])
    return log if isinstance(log, str) else "y" * log


def plot_curve(
    specification: Specification,
    posterior: Posterior,
    view: View,
    kind: str,
    logs: str,
    points: str | bool,
    prob: float,
    rng: np.random.Generator,
    ax: Axes | None,
) -> Axes | Figure:
    if (points := {True: "raw", False: "none"}[points] if isinstance(points, bool) else points) not in _POINTS:
        raise unknown("value of points,", points, _POINTS)
    if view.facet and ax:
        raise ValueError("facet makes a figure of its own, so it takes no ax.")
    kind = "mean" if kind == "response" and specification.classes else kind  # a new response's class has this chance
    are_events = specification.family.mean_is_probability and specification.outcome.trials.max() == 1
    points = "none" if kind not in ("mean", "response") else points
    fitted = fitted_curves(specification, posterior, view, kind, prob, rng)
    bands = np.concatenate([curve.estimates.ravel() for curve in fitted.curves])
    if "y" in logs and not (bands > 0).any():
        raise ValueError("A log scale needs a curve that lies above zero.")

    names, labels = (list(dict.fromkeys(getattr(c, part) for c in fitted.curves)) for part in ("panel", "label"))
    figure, axes = panels(len(names), 3.4, 2.9, sharex=True, sharey=True) if view.facet else (None, [single(ax)])
    classes = class_index(specification, kind)
    painter = _Painter(specification, fitted, labels, [""] if classes is None else list(classes), bool(view.by))
    # Stacks would hide one another along a number, so several curves there are drawn as lines.
    is_stacked = fitted.curves[0].cumulative is not None and (fitted.levels or len(labels) == 1)
    if is_stacked := is_stacked and points != "binned" and "y" not in logs:
        for one, name in zip(axes, names, strict=True):
            own = fitted._replace(curves=[curve for curve in fitted.curves if curve.panel == name])
            entries = draw_stacks(one, own, tuple(painter.classes), None if points == "none" else specification.outcome)
    else:
        points = ("binned" if are_events else "raw") if points == "auto" else points
        for curve in fitted.curves:
            painter.draw(axes[names.index(curve.panel)], curve, points, are_events, "y" in logs)
        entries = [] if painter.many else [(handle, label) for label, handle in painter.entries.items()]
    beyond = cut_outliers(axes, bands) if "y" not in logs else 0
    for one in axes:
        _scale(one, fitted, logs, fitted.x in specification.design.dates)
    if 1 < len(entries) <= 12:
        place = {"loc": "outside right center"} if figure else {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
        legend(figure or axes[0], entries, specification.design.response.name if is_stacked else view.by, **place)

    band = f"{100 * prob:g}% {'prediction interval' if kind == 'response' else 'interval'}"
    title = (
        f"posterior medians for {len(labels)} levels of {view.by}" if painter.many else f"posterior median and {band}"
    )
    title += "; dots are binned means" * (points == "binned")
    if fitted.held:
        title += "\nat " + listing((f"{name} = {value_text(value)}" for name, value in fitted.held.items()), 3)
    if points != "none" and (fitted.curves[0].to_exposure != 1).any():
        title += "; dots are scaled to that exposure"
    title += f"\ntriangles mark {beyond} row{'s' * (beyond > 1)} off the scale" * bool(beyond)
    title += "\ncrosses mark what only the prior decides" * any(curve.prior_decides.any() for curve in fitted.curves)
    if not figure:
        return finish(axes[0], fitted.x, quantity(specification, kind), title)
    for one, name in zip(axes, names, strict=True):
        finish(one, title=f"{view.facet} = {name}")
    figure.suptitle(literal(title), fontsize=SIZE + 1)
    figure.supxlabel(literal(fitted.x), fontsize=SIZE)
    figure.supylabel(literal(quantity(specification, kind)), fontsize=SIZE)
    return figure


def _scale(ax: Axes, fitted: Curves, logs: str, is_date: bool) -> None:
    for which in logs:
        log_axis(ax, which)
    if fitted.levels:
        label_levels(ax.xaxis, fitted.levels)
    elif is_date:  # matplotlib too counts days since 1970
        ax.xaxis.set(major_locator=(locator := AutoDateLocator()), major_formatter=ConciseDateFormatter(locator))


class _Painter:
    """A class has a colour, and a level of `by` has one too, or dashes if there are classes."""

    def __init__(
        self, specification: Specification, fitted: Curves, labels: list[str], classes: list[str], is_split: bool
    ) -> None:
        self.specification, self.fitted, self.labels, self.classes = specification, fitted, labels, classes
        self.is_split, self.many = is_split, len(labels) > len(COLOURS)
        self.shift = 0.6 / (len(labels) * len(classes)) if fitted.levels else 0.0
        self.entries: dict[str, Line2D] = {}

    def draw(self, ax: Axes, curve: Curve, points: str, are_events: bool, only_positive: bool) -> None:
        j, width, is_factor = self.labels.index(curve.label), len(self.classes), bool(self.fitted.levels)
        for k, name in enumerate(self.classes):
            shade = colour(k if width > 1 else 0 if self.many else j)
            dashes = _DASHES[j % len(_DASHES) if width > 1 else 0]
            dodge = self.shift * (j * width + k - (len(self.labels) * width - 1) / 2)
            self._estimate(ax, curve, k, dodge, shade, dashes)
            label = ", ".join(filter(None, [name, curve.label * self.is_split]))
            self.entries[label] = Line2D([], [], color=shade, linestyle=dashes, linewidth=2.2)
            x, y, counts = observed(self.specification, self.fitted, curve, k)
            if points == "none" or not len(x):
                continue
            shade = shade if width > 1 or (self.is_split and not self.many) else GREY
            if points == "binned":
                x, y = in_bins(x, y, counts, is_factor, self.specification.family.mean_is_probability)
            shown = y > 0 if only_positive or (width > 1 and points == "raw") else slice(None)
            x, y = x[shown] + dodge, y[shown]
            if points == "binned":
                size, beside = 3 if self.many else 5.5, 0.2 * min(self.shift, 0.3)
                ax.plot(
                    x + beside, y, "o", color=shade, markersize=size, fillstyle="none", markeredgewidth=1.4, zorder=4
                )
            else:
                x = x + 0.3 * self.shift * np.random.default_rng(k).uniform(-1, 1, len(x))
                y = y - 0.03 * k  # each class has a rug of its own
                draw_rows(ax, x, y, len(self.fitted.positions), shade, "|" if are_events else "o")

    def _estimate(self, ax: Axes, curve: Curve, k: int, dodge: float, shade: str, dashes: Any) -> None:
        x, (median, low, high), is_factor = curve.x + dodge, curve.estimates[:, k].T, bool(self.fitted.levels)
        if is_factor:
            ax.vlines(x, low, high, color=shade, linewidth=2.5, linestyle=dashes, zorder=3)
            ax.plot(x, median, "o", color=shade, markersize=8, markeredgecolor=plt.rcParams["axes.facecolor"], zorder=4)
        else:
            ax.plot(x, median, dashes, color=shade, linewidth=1 if self.many else 2.2, zorder=3)
            if not self.many:
                ax.fill_between(x, low, high, color=shade, alpha=0.25, linewidth=0)
        if (undecided := curve.prior_decides).any():
            ax.plot(x[undecided], median[undecided], "x", color=ink(), markersize=9 if is_factor else 4, zorder=5)
