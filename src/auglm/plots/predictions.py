"""The predictive distribution of a few rows."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from auglm.display.markup import plain
from auglm.plots.style import COLOURS, bulk, colour, density, density_axis, finish, legend, literal, single
from auglm.posterior.predict import Prediction, class_index
from auglm.specification.specification import Specification

_MOST_BARS = 60
_ID = "auglm-predictive"


def quantity(specification: Specification, kind: str) -> str:
    """What a kind of prediction is called on an axis."""
    name, classes = specification.design.response.name, specification.outcome.classes
    if kind == "linear":
        return (
            "linear predictor"
            if class_index(specification, kind) is not None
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
    axis = specification.design.response.name if kind == "response" else quantity(specification, kind)
    finish(ax, axis, "probability" * bars, "predictive distribution" if kind == "response" else "posterior")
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
