"""Pictures of parameters: marginals, traces, a derived quantity, group effects and latent variables."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from auglm.display.conditionals import wording_of
from auglm.messages import unknown
from auglm.plots.style import (
    COLOURS,
    GREY,
    SIZE,
    bulk,
    colour,
    density,
    density_axis,
    finish,
    grid,
    ink,
    legend,
    literal,
    panels,
    shown_once,
    single,
)
from auglm.posterior.claims import evaluate
from auglm.posterior.coefficients import Effects
from auglm.posterior.parameters import LabelledDraws, Names, Parameters
from auglm.posterior.predictors import LinearPredictors
from auglm.posterior.prior import draw_proper_priors
from auglm.posterior.tables import describe, rounded
from auglm.specification.run import Run

MOST_PANELS = 36
_MOST_LABELS = 120
_MOST_POINTS = 2000
_PRIOR_DRAWS = 10_000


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
    figure = shown_once(collection.viz["figure"].item())
    figure.set_layout_engine("constrained", hspace=0.08, wspace=0.05)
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
        "credible_interval": {"color": ink(), "width": 3},
        "point_estimate": {"color": ink(), "size": 60},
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


def plot_priors(parameters: Parameters, names: Names, rng: np.random.Generator) -> Figure:
    """A prior far wider than its posterior is shown only near that, and drawn up to a height that can be seen."""
    block, specification = chosen(parameters, names), parameters.specification
    priors = chosen(Parameters(specification, draw_proper_priors(specification, _PRIOR_DRAWS, rng)), names)
    figure, axes = panels(len(block.labels), 3.5, 2.3)
    for ax, label, draws, prior in zip(axes, block.labels, block.draws, priors.draws, strict=True):
        x, height = density(draws.ravel())
        ax.plot(x, height, color=COLOURS[0], linewidth=2, zorder=3)
        ax.fill_between(x, height, color=COLOURS[0], alpha=0.25, linewidth=0, zorder=3)
        note = "the prior is improper"
        if np.isfinite(prior).any():
            (low, high), reach, top = bulk(prior.ravel()), 2 * np.ptp(x), height.max()
            view = max(min(low, x[0]), x[0] - reach), min(max(high, x[-1]), x[-1] + reach)
            x, height = density(prior.ravel(), (low, high))
            near = np.linspace(max(view[0], low), min(view[1], high), 200)
            near = near if near[0] < near[-1] else np.array(view)
            height = np.interp(near, x, height, 0, 0)
            times = 10 ** np.floor(np.log10(max(0.7 * top / height.max(), 1))) if height.any() else 1
            ax.fill_between(near, times * height, color=COLOURS[4], alpha=0.3, linewidth=0)
            ax.plot(near, times * height, color=COLOURS[4], linewidth=2)
            ax.set_xlim(view)
            note = (
                f"prior drawn {times:,.0f} times as high" * bool(times > 1)
                if height.any()
                else "the prior lies elsewhere"
            )
        density_axis(finish(ax, title=label), most_ticks=5)
        ax.set_xlabel(note, fontsize=SIZE - 2)
    handles = [
        Line2D([], [], color=COLOURS[j], linewidth=2, label=text) for j, text in ((4, "prior"), (0, "posterior"))
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=2, frameon=False, fontsize=SIZE - 1)
    return figure


def plot_derived(parameters: Parameters, expression: str, prob: float, ax: Axes | None) -> Axes:
    draws = evaluate(expression, parameters).ravel()
    median, low, high = describe(draws[None], prob)[0, 2:]
    x, height = density(draws)
    ax = single(ax)
    ax.plot(x, height, color=COLOURS[0], linewidth=2)
    ax.fill_between(x, height, where=(x >= low) & (x <= high), color=COLOURS[0], alpha=0.25, linewidth=0)
    ax.vlines(median, 0, np.interp(median, x, height), color=ink())
    density_axis(finish(ax, expression, title=_estimate(draws, prob)))
    return ax


def plot_effects(parameters: Parameters, group: str | None, prob: float) -> Figure:
    group, levels, columns = Effects.of(parameters.specification, parameters.posterior, group)
    estimates = {column: describe(draws, prob)[:, 2:] for column, draws in columns.items()}
    few, height = len(levels) <= _MOST_LABELS, 0.24 if len(levels) <= 40 else 0.16
    order = np.argsort(next(iter(estimates.values()))[:, 0]) if len(levels) > 8 else np.arange(len(levels))[::-1]
    size = (2.5 + 3.2 * len(estimates), 1.9 + height * len(levels) if few else 6)
    figure, axes = grid(1, len(estimates), size, sharey=True)
    for ax, (column, values) in zip(axes[0], estimates.items(), strict=True):
        (median, low, high), y = values[order].T, np.arange(len(levels))
        ax.axvline(0, color=GREY, linewidth=1, linestyle="--")
        ax.hlines(y, low, high, color=COLOURS[0], linewidth=2.5 if few else 0.6, alpha=1 if few else 0.6)
        ax.plot(median, y, "o", color=ink(), markersize=20 * height if few else 1)
        finish(ax, title=column).set_ylim(-0.7, len(levels) - 0.3)
    named = np.arange(len(levels)) if few else np.linspace(0, len(levels) - 1, 25).round().astype(int)
    axes[0, 0].set_yticks(
        named, [literal(levels[j]) for j in order[named]], fontsize=SIZE - (1 if len(levels) <= 40 else 3)
    )
    axes[0, 0].set_ylabel(
        literal(group if few else f"{group}: {len(levels):,} levels, sorted, of which 25 are named"), fontsize=SIZE
    )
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
    parts = [np.broadcast_arrays(*(one.mean(axis=0) for one in eta)) for _, eta in predictors]
    eta, m, outcome = np.hstack(parts), names.index(name), specification.outcome.take(kept)
    x, (mean, _, _, low, high) = eta[m], describe(np.moveaxis(run.latent[name][:, :, kept], 2, 0), prob).T
    y, classes, response = specification.outcome.y[kept], specification.outcome.classes, specification.design.response
    values = np.unique(y)
    ax, entries = single(ax), []
    for j, value in enumerate(values if len(values) <= 6 else [None]):
        at = slice(None) if value is None else y == value
        ax.vlines(x[at], low[at], high[at], color=colour(j), alpha=0.35, linewidth=1)
        (dots,) = ax.plot(x[at], mean[at], "o", color=colour(j), markersize=4)
        entries += [] if value is None else [(dots, classes[int(value)] if classes else f"{value:g}")]
    if expectation := wording_of(specification).expectation:
        expected = outcome.weights * expectation(y, outcome.trials, list(eta), m)
        # Rows that differ only in this predictor lie on one curve. With many kinds of row, each gets a mark.
        rest = np.vstack([y, outcome.trials, outcome.weights, np.delete(eta, m, axis=0).round(9)])
        kinds = np.unique(rest, axis=1, return_inverse=True)[1]
        style, kinds = ("-", kinds) if kinds.max() < 12 else ("_", np.zeros_like(kinds))
        for kind in range(kinds.max() + 1):
            rows = np.flatnonzero(kinds == kind)[np.argsort(x[kinds == kind])]
            (curve,) = ax.plot(x[rows], expected[rows], style, color=ink(), linewidth=1.3)
        entries.append((curve, "conditional mean\nat this predictor"))
    for height in wording_of(specification).landmarks(list(eta)):
        ax.axhline(height, color=GREY, linewidth=1, linestyle="--")
    if entries:
        legend(ax, entries, response.name if len(values) <= 6 else None, loc="center left", bbox_to_anchor=(1, 0.5))
    return finish(ax, "linear predictor, posterior mean", f"{name}: mean and {100 * prob:g}% interval")
