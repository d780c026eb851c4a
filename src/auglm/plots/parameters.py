"""Pictures of parameters: marginals, traces, a derived quantity, group effects and latent variables."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from auglm.messages import unknown
from auglm.plots.style import (
    COLOURS,
    GREY,
    INK,
    SIZE,
    colour,
    density,
    density_axis,
    finish,
    grid,
    legend,
    literal,
    single,
)
from auglm.posterior.claims import evaluate
from auglm.posterior.parameters import LabelledDraws, Names, Parameters
from auglm.posterior.predictors import LinearPredictors
from auglm.posterior.tables import describe, rounded
from auglm.specification.run import Run
from auglm.terms.base import storable

MOST_PANELS = 36
_MOST_LABELS = 40
_MOST_POINTS = 2000


def chosen(parameters: Parameters, names: Names, most: int = MOST_PANELS) -> LabelledDraws:
    """The named parameters, or with no names, the first `most`."""
    labels: list[str] = []
    draws = []
    for block in parameters.blocks(names):
        labels += block.labels
        draws.append(block.draws)
        if len(labels) > MOST_PANELS and names is not None:
            raise ValueError(f"One picture holds at most {MOST_PANELS} parameters. Name fewer, or use plot_effects().")
        if len(labels) >= most and names is None:
            return LabelledDraws(labels[:most], np.concatenate(draws)[:most])
    return LabelledDraws(labels, np.concatenate(draws))


def _through_arviz(plot: Any, block: LabelledDraws, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    """One panel for each parameter, under numbers in place of labels, which ArviZ would not print literally."""
    count = len(block.labels)
    columns = 2 if count == 4 else min(count, 3 if count < 13 else 4)
    size = (max(3.7 * columns, 6), height * -(-count // columns) + 0.6)
    data = xr.Dataset({f"p{j}": (("chain", "draw"), draws) for j, draws in enumerate(block.draws)})
    data = data.assign_coords({dim: np.arange(length) for dim, length in data.sizes.items()})
    collection = plot(
        xr.DataTree.from_dict({"posterior": data}),
        backend="matplotlib",
        col_wrap=columns,
        figure_kwargs={"figsize": size, "layout": "constrained"},
        **options,
    )
    figure = collection.viz["figure"].item()
    figure.get_layout_engine().set(hspace=0.08, wspace=0.05)
    return figure, [collection.get_target(name, {}) for name in data]


def _estimate(draws: np.ndarray, prob: float) -> str:
    median, low, high = describe(draws[None], prob)[0, 2:]
    median, low, high = (rounded(value, high - low).replace("-", "−") for value in (median, low, high))
    return f"median {median}, {100 * prob:g}% in [{low}, {high}]"


def plot_marginals(parameters: Parameters, names: Names, prob: float) -> Figure:
    from arviz_plots import plot_dist

    block = chosen(parameters, names)
    captions = [_estimate(draws, prob) for draws in block.draws]
    visuals = {
        "dist": {"color": COLOURS[0], "width": 2},
        "face": {"color": COLOURS[0], "alpha": 0.15},
        "credible_interval": {"color": INK, "width": 3},
        "point_estimate": {"color": INK, "size": 60},
        "point_estimate_text": False,
    }
    figure, axes = _through_arviz(
        plot_dist, block, 2.6, kind="kde", point_estimate="median", ci_kind="eti", ci_prob=prob, visuals=visuals
    )
    for ax, label, caption in zip(axes, block.labels, captions, strict=True):
        bottom = ax.get_ylim()[0]
        density_axis(finish(ax, title=label), most_ticks=5)
        ax.set_ylim(bottom=bottom)
        ax.set_xlabel(caption, fontsize=SIZE - 2)
    return figure


def plot_trace(parameters: Parameters, names: Names) -> Figure:
    from arviz_plots import plot_trace as draw

    block, chains = chosen(parameters, names), parameters.shape[0]
    visuals = {"trace": {"width": 0.5, "alpha": 0.75}, "divergence": False}
    figure, axes = _through_arviz(draw, block, 2.3, visuals=visuals, color=[colour(c) for c in range(chains)])
    for ax, label in zip(axes, block.labels, strict=True):
        finish(ax, "draw", title=label).margins(x=0)
    if 1 < chains <= len(COLOURS):
        handles = [Line2D([], [], color=colour(chain), label=f"chain {chain}") for chain in range(chains)]
        figure.legend(handles=handles, loc="outside lower center", ncols=5, frameon=False, fontsize=SIZE - 1)
    return figure


def plot_derived(parameters: Parameters, expression: str, prob: float, ax: Axes | None) -> Axes:
    draws = evaluate(expression, parameters).ravel()
    median, low, high = describe(draws[None], prob)[0, 2:]
    x, height = density(draws)
    ax = single(ax)
    ax.plot(x, height, color=COLOURS[0], linewidth=2)
    ax.fill_between(x, height, where=(x >= low) & (x <= high), color=COLOURS[0], alpha=0.25, linewidth=0)
    ax.vlines(median, 0, np.interp(median, x, height), color=INK)
    density_axis(finish(ax, expression, title=_estimate(draws, prob)))
    return ax


def plot_effects(parameters: Parameters, group: str | None, prob: float) -> Figure:
    specification = parameters.specification
    terms = [
        (c.parameter.prefix, term) for c in specification.predictors for term in c.design(specification.rows).groups
    ]
    if not terms:
        raise ValueError("The model has no group terms, such as (1 | group).")
    group = terms[0][1].name if group is None else group
    if not (shown := [(prefix, term) for prefix, term in terms if term.name == group]):
        raise unknown("group", group, dict.fromkeys(term.name for _, term in terms))
    levels, panels = shown[0][1].levels, {}
    for prefix, term in shown:
        effects = parameters.posterior[storable(f"{prefix}effects({term.name})")]
        for j, column in enumerate(term.columns):
            panels[prefix + column] = describe(np.moveaxis(effects[..., j], 2, 0), prob)[:, 2:]

    few = len(levels) <= _MOST_LABELS
    order = np.argsort(next(iter(panels.values()))[:, 0]) if len(levels) > 8 else np.arange(len(levels))[::-1]
    size = (2.5 + 3.2 * len(panels), 1.9 + 0.24 * len(levels) if few else 5)
    figure, axes = grid(1, len(panels), size, sharey=True)
    for ax, (column, values) in zip(axes[0], panels.items(), strict=True):
        (median, low, high), y = values[order].T, np.arange(len(levels))
        ax.axvline(0, color=GREY, linewidth=1, linestyle="--")
        ax.hlines(y, low, high, color=COLOURS[0], linewidth=2.5 if few else 0.6, alpha=1 if few else 0.5)
        ax.plot(median, y, "o", color=INK, markersize=5 if few else 1)
        finish(ax, title=column).set_ylim(-0.7, len(levels) - 0.3)
    labels = [literal(levels[j]) for j in order] if few else []
    axes[0, 0].set_yticks(range(len(labels)), labels)
    axes[0, 0].set_ylabel(literal(group if few else f"{group}: {len(levels):,} levels, sorted"), fontsize=SIZE)
    figure.supxlabel(f"group effect: median and {100 * prob:g}% interval", fontsize=SIZE)
    return figure


def plot_latent(parameters: Parameters, run: Run, name: str | None, prob: float, ax: Axes | None) -> Axes:
    if not run.latent:
        raise ValueError("This fit kept no latent variables. Use fit(sampler='gibbs', keep_latent=True).")
    names, specification = list(run.latent), parameters.specification
    if (name := name or names[0]) not in names:
        raise unknown("latent variable", name, names)
    kept = slice(None, None, -(-len(specification.rows) // _MOST_POINTS))
    predictors = LinearPredictors(specification, run.posterior, specification.rows.take(kept))
    x = np.concatenate([eta[names.index(name)].mean(axis=0) for _, eta in predictors])
    median, low, high = describe(np.moveaxis(run.latent[name][:, :, kept], 2, 0), prob)[:, 2:].T
    y, classes, response = specification.outcome.y[kept], specification.outcome.classes, specification.design.response
    values = np.unique(y)
    ax, entries = single(ax), []
    for j, value in enumerate(values if len(values) <= 6 else [None]):
        at = slice(None) if value is None else y == value
        ax.vlines(x[at], low[at], high[at], color=colour(j), alpha=0.35, linewidth=1)
        (dots,) = ax.plot(x[at], median[at], "o", color=colour(j), markersize=4)
        entries += [] if value is None else [(dots, classes[int(value)] if classes else f"{value:g}")]
    ax.axhline(0, color=GREY, linewidth=1, linestyle="--")
    if entries:
        legend(ax, entries, response.name, loc="center left", bbox_to_anchor=(1, 0.5))
    return finish(ax, "linear predictor, posterior mean", f"{name}: median and {100 * prob:g}% interval")
