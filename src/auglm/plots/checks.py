"""Pictures that set the data beside data simulated from the model."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from auglm.plots.style import (
    COLOURS,
    GREY,
    bulk,
    density,
    density_axis,
    finish,
    ink,
    label_levels,
    legend,
    literal,
    log_axis,
    single,
)
from auglm.plots.survival import plot_censored_check
from auglm.posterior.checks import Dispersion, completed
from auglm.posterior.predict import Prediction, Target, thinned
from auglm.posterior.prior import draw_prior
from auglm.posterior.residuals import Calibration, one_draw
from auglm.posterior.statistics import (
    Split,
    Statistic,
    repeated_rows,
    simulated_statistics,
    statistic_named,
    statistic_of,
)
from auglm.posterior.tables import describe, tails
from auglm.specification.specification import Posterior, Specification

_MOST_BARS = 40
_SETS, _FEWEST_SETS, _CURVES = 1000, 100, 40
_MOST_CELLS = 10**8


def plot_dispersion(check: Dispersion, ax: Axes | None) -> Axes:
    ax, entries = single(ax), []
    for draws, shade, label in (
        (check.replicated, COLOURS[0], "simulated data"),
        (check.observed, COLOURS[1], "observed data"),
    ):
        x, height = density(np.log(draws[draws > 0]))
        x, height = np.exp(x), height / height.max()  # one can be far narrower than the other
        entries.append((ax.plot(x, height, color=shade, linewidth=2)[0], label))
        ax.fill_between(x, height, color=shade, alpha=0.15, linewidth=0)
    ax.set_ylim(top=1.25)
    legend(ax, entries, loc="upper center", ncols=2)
    density_axis(finish(ax, "mean squared Pearson residual", title=f"check of dispersion: {check.verdict}"))
    if ax.dataLim.x1 > 8 * ax.dataLim.x0:
        log_axis(ax, "x")
    return ax


def plot_check(
    specification: Specification,
    posterior: Posterior | None,
    stat: Statistic | None,
    by: Any,
    prob: float,
    rng: np.random.Generator,
    ax: Axes | None,
) -> Axes:
    """Frequencies for counts and classes, calibration for two outcomes or unequal trials, and densities for the rest.

    With no `posterior`, it simulates from the prior. With `stat` or `by`, it compares a statistic.
    """
    quantiles, title = tails(prob), f"{'posterior' if posterior else 'prior'} predictive check"
    family, outcome, response = specification.family, specification.outcome, specification.design.response
    statistic = None if stat is None and by is None else statistic_named("mean" if stat is None else stat)
    split, name = None if by is None else Split.of(specification, by).take(repeated_rows(specification)), response.name
    # With unequal trials, the frequencies of successes would mostly show those of the trials.
    binary = len(specification.classes or ()) <= 2 and outcome.trials.max() == 1
    unequal = np.ptp(outcome.trials[outcome.trials > 0]) > 0
    if (binary or unequal) and family.mean_is_probability and posterior and not statistic:
        _calibration(
            ax := single(ax), Calibration.of(specification, one_draw(specification, posterior, rng), quantiles), prob
        )
        success = f"{name} = {outcome.classes[1] if outcome.classes else 1}" if binary else f"success in {name}"
        return finish(ax, f"fitted P({success})", f"share of {'rows' if binary else 'trials'} with {success}", title)

    specification = specification.repeated()
    sets = int(np.clip(_MOST_CELLS // len(specification.rows), _FEWEST_SETS, _SETS))
    sets = sets if statistic or (family.discrete and not outcome.is_censored.any()) else _CURVES
    if posterior:
        draws = thinned(posterior, -(-sets // len(next(iter(posterior.values())))))
        y = completed(family, rng, one_draw(specification, posterior, rng), specification.outcome).ravel()
    else:
        draws, y = draw_prior(specification, sets, rng), specification.outcome.y
    if outcome.is_censored.any():
        title += "\ncensored rows are " + ("completed from the model" if posterior else "shown as recorded")
    name = f"successes in {name}" if response.trials is not None else name
    if statistic:
        members = split.members() if split else [np.arange(len(y))]
        observed = statistic_of(y, statistic[1], members)
        replicated, ax = simulated_statistics(specification, draws, statistic[1], members, rng), single(ax)
        if split:
            _statistic_by(ax, split, observed, replicated, prob)
            return finish(ax, split.name, f"{statistic[0]} of {name}".replace("zeros of", "zeros in"), title)
        _statistic(ax, observed[0], replicated[0])
        density_axis(finish(ax, f"{statistic[0]} of {name}".replace("zeros of", "zeros in"), title=title))
        return ax
    trials, ax = specification.outcome.trials, single(ax)
    simulated = Prediction(specification, draws, Target(specification.rows, trials), "response", rng)
    if outcome.is_censored.any():
        return plot_censored_check(simulated, "posterior" if posterior else "prior", ax)
    if not family.discrete:
        _densities(ax, y, simulated)
        density_axis(finish(ax, name, title=title))
        return ax
    width = _frequencies(
        ax, y, outcome.classes, trials.max() if family.mean_is_probability else np.inf, simulated, prob
    )
    return finish(ax, name if width == 1 else f"{name}, rounded up in steps of {width:.0f}", "number of rows", title)


def _statistic(ax: Axes, observed: float, replicated: np.ndarray) -> None:
    if not len(replicated := replicated[np.isfinite(replicated)]):
        raise ValueError("The statistic is undefined in every simulated data set.")
    values = np.unique(replicated.clip(*bulk(replicated)))
    # A statistic of counts lies on a lattice, which each bar must hold equally many points of.
    gap = np.diff(np.unique(replicated)).min(initial=np.ptp(replicated) or 0.05 * abs(observed) or 0.05)
    width = gap * max(1, np.ceil(np.ptp(values) / 30 / gap))
    first = replicated[replicated >= values[0]].min()
    ax.hist(replicated, first - gap / 2 + width * np.arange(np.ptp(values) // width + 2), color=COLOURS[0], alpha=0.6)
    above = (np.mean(replicated > observed) + np.mean(replicated >= observed)) / 2
    line = ax.axvline(observed, ymax=0.8, color=ink(), linewidth=2.5)
    ax.set_ylim(top=1.25 * ax.get_ylim()[1])
    simulated = Patch(color=COLOURS[0], alpha=0.6), f"simulated: {above:.1%} are greater"
    legend(ax, [(line, f"observed: {observed:.4g}"), simulated], loc="upper center", ncols=2)


def _statistic_by(ax: Axes, split: Split, observed: list[float], replicated: np.ndarray, prob: float) -> None:
    lower, upper = describe(replicated, prob)[:, 3:].T
    x, few = np.arange(len(observed)) if split.numbers is None else split.labels, len(observed) <= 40
    bars = ax.vlines(x, lower, upper, color=COLOURS[0], linewidth=8 if few else 2, alpha=0.6)
    (dots,) = ax.plot(x, observed, "o", color=ink(), markersize=6 if few else 2.5)
    if split.numbers is None:
        label_levels(ax.xaxis, split.labels)
        ax.set_xlim(-0.6, len(x) - 0.4)
    ax.margins(y=0.15)
    legend(ax, [(dots, "observed"), (bars, f"simulated: {100 * prob:g}% interval")], loc="upper center", ncols=2)


def _densities(ax: Axes, y: np.ndarray, simulated: Prediction) -> None:
    sets = simulated.whole().reshape(-1, len(y))
    sets = sets[np.isfinite(sets).sum(axis=1) > 1]
    low, high = bulk(np.append(sets, y))
    limits = min(low, bulk(y)[0]), max(high, bulk(y)[1])
    tops = []
    for values in sets:
        x, height = density(values, limits)
        ax.plot(x, height, color=COLOURS[0], alpha=0.35, linewidth=0.8)
        tops.append(height.max())
    x, height = density(y, limits)
    ax.set_ylim(top=1.15 * max(height.max(), np.quantile(tops or [0], 0.9)))
    observed = ax.plot(x, height, color=ink(), linewidth=2.5)[0]
    legend(ax, [(observed, "observed data"), (Line2D([], [], color=COLOURS[0]), f"{len(sets)} simulated data sets")])


def _frequencies(
    ax: Axes, y: np.ndarray, classes: tuple[str, ...] | None, most: float, simulated: Prediction, prob: float
) -> float:
    """Returns the bars' width. Zero keeps a bar of its own, and the first and last take all that lies beyond them."""
    low, common = y.min(), np.quantile(y, 0.9)
    low = 0 if classes or low < common / 4 else low
    high = len(classes) - 1 if classes else max(min(y.max(), max(2 * common - low, low + 15)), low + 1)
    width = 1 if classes else max(np.ceil((common - low) / (0.8 * _MOST_BARS)), 1)
    bins = len(classes) if classes else int(min(np.ceil((high - low) / width), _MOST_BARS)) + 2
    bins = bins if classes else int(min(bins, np.ceil((most - low) / width) + 1))

    def counts(values: np.ndarray) -> np.ndarray:
        places = np.nan_to_num(np.clip(np.ceil((values - low) / width), 0, bins - 1), nan=bins).astype(int)
        places += (bins + 1) * np.arange(len(values))[:, None]
        return np.bincount(places.ravel(), minlength=(bins + 1) * len(values)).reshape(len(values), -1)[:, :bins]

    median, lower, upper = describe(np.transpose(sum(counts(values) for _, values in simulated)), prob)[:, 2:].T
    x = low + width * np.arange(bins)
    ax.bar(x, counts(y[None])[0], 0.85 * width, color=GREY, alpha=0.45)
    bars = ax.errorbar(x, median, [median - lower, upper - median], fmt="o", color=COLOURS[0], markersize=5)
    legend(ax, [(Patch(color=GREY, alpha=0.45), "observed"), (bars, f"simulated: median and {100 * prob:g}% interval")])
    ax.set_ylim(0, 1.15 * ax.get_ylim()[1])
    if classes:
        ax.set_xticks(x, list(map(literal, classes)))
    elif x[-1] >= most:
        ax.set_xticks([t for t in MaxNLocator(integer=True).tick_values(low, most) if low <= t <= most])
    else:
        ticks = [t for t in MaxNLocator(integer=True).tick_values(low, x[-1]) if low <= t <= 0.92 * x[-1] + 0.08 * low]
        ax.set_xticks([*ticks, x[-1]], [*(f"{tick:.0f}" for tick in ticks), f">{x[-2]:.0f}"])
    return width


def _calibration(ax: Axes, calibration: Calibration, prob: float) -> None:
    """Any model with an intercept gets the number of successes right, so rows are grouped by fitted probability."""
    x, shares, lower, upper = calibration
    ax.axline((x[0], x[0]), slope=1, color=GREY, linestyle="--", linewidth=1)
    bars = ax.vlines(x, lower, upper, color=COLOURS[0], linewidth=7, alpha=0.6)
    dots = ax.plot(x, shares, "o", color=ink())[0]
    legend(ax, [(dots, "observed"), (bars, f"{100 * prob:g}% range, if the model is right")], loc="upper left")
