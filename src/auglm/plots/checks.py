"""Pictures that set the data beside data simulated from the model."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator

from auglm.plots.style import COLOURS, GREY, INK, bulk, density, density_axis, finish, legend, literal, single
from auglm.posterior.checks import Dispersion, calibration
from auglm.posterior.predict import Prediction, target, thinned
from auglm.posterior.prior import draw_prior
from auglm.posterior.tables import describe, tails
from auglm.specification.specification import Posterior, Specification

_MOST_BARS = 40
_SETS, _CURVES = 1000, 40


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
        ax.set_xscale("log")
        ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter="")
    return ax


def plot_check(
    specification: Specification, posterior: Posterior | None, prob: float, rng: np.random.Generator, ax: Axes | None
) -> Axes:
    """Frequencies for counts and classes, calibration for two outcomes or unequal trials, and densities for the rest.

    With no `posterior`, it simulates from the prior.
    """
    tails(prob)
    sets, source = _SETS if specification.family.discrete else _CURVES, "posterior" if posterior else "prior"
    if posterior:
        draws = thinned(posterior, -(-sets // len(next(iter(posterior.values())))))
    else:
        draws = draw_prior(specification, sets, rng)
    simulated = Prediction(specification, draws, target(specification, None, "known"), "response", rng)
    ax, outcome, name = single(ax), specification.outcome, specification.design.response.name
    if not specification.family.discrete:
        _densities(ax, outcome.y, simulated)
        density_axis(finish(ax, name, title=f"{source} predictive check"))
        return ax
    # With unequal trials, the frequencies of successes would mostly show those of the trials.
    binary, unequal = outcome.y.max() <= 1 == outcome.trials.max(), np.ptp(outcome.trials[outcome.trials > 0]) > 0
    if (binary or unequal) and specification.family.mean_is_probability and source == "posterior":
        _calibration(ax, outcome.y, simulated, prob)
        success = f"{name} = {outcome.classes[1] if outcome.classes else 1}" if binary else f"success in {name}"
        share = f"share of {'rows' if binary else 'trials'} with {success}"
        return finish(ax, f"fitted P({success})", share, f"{source} predictive check")
    width = _frequencies(ax, outcome.y, outcome.classes, simulated, prob)
    name = f"successes in {name}" if specification.design.response.trials is not None else name
    return finish(
        ax,
        name if width == 1 else f"{name}, rounded up in steps of {width:.0f}",
        "number of rows",
        f"{source} predictive check",
    )


def _densities(ax: Axes, y: np.ndarray, simulated: Prediction) -> None:
    sets = simulated.whole().reshape(-1, len(y))
    sets = sets[np.isfinite(sets).sum(axis=1) > 1]
    low, high = bulk(np.append(sets, y))
    limits = min(low, bulk(y)[0]), max(high, bulk(y)[1])
    tops = []
    for values in sets:
        x, height = density(values, limits)
        ax.plot(x, height, color=COLOURS[0], alpha=0.25, linewidth=0.8)
        tops.append(height.max())
    x, height = density(y, limits)
    ax.set_ylim(top=1.15 * max(height.max(), np.quantile(tops or [0], 0.9)))
    observed = ax.plot(x, height, color=INK, linewidth=2.5)[0]
    legend(ax, [(observed, "observed data"), (Line2D([], [], color=COLOURS[0]), f"{len(sets)} simulated data sets")])


def _frequencies(ax: Axes, y: np.ndarray, classes: tuple[str, ...] | None, simulated: Prediction, prob: float) -> float:
    """Returns the bars' width. Zero keeps a bar of its own, and the first and last take all that lies beyond them."""
    low, common = y.min(), np.quantile(y, 0.9)
    low = 0 if classes or low < common / 4 else low
    high = len(classes) - 1 if classes else max(min(y.max(), max(2 * common - low, low + 15)), low + 1)
    width = 1 if classes else max(np.ceil((common - low) / (0.8 * _MOST_BARS)), 1)
    bins = len(classes) if classes else int(min(np.ceil((high - low) / width), _MOST_BARS)) + 2

    def counts(values: np.ndarray) -> np.ndarray:
        places = np.nan_to_num(np.clip(np.ceil((values - low) / width), 0, bins - 1), nan=bins).astype(int)
        places += (bins + 1) * np.arange(len(values))[:, None]
        return np.bincount(places.ravel(), minlength=(bins + 1) * len(values)).reshape(len(values), -1)[:, :bins]

    median, lower, upper = describe(np.transpose(sum(counts(values) for _, values in simulated)), prob)[:, 2:].T
    x = low + width * np.arange(bins)
    ax.bar(x, counts(y[None])[0], 0.85 * width, color="#CCCCCC")
    bars = ax.errorbar(x, median, [median - lower, upper - median], fmt="o", color=COLOURS[0], markersize=5)
    legend(ax, [(Patch(color="#CCCCCC"), "observed"), (bars, f"simulated: median and {100 * prob:g}% interval")])
    ax.set_ylim(0, 1.15 * ax.get_ylim()[1])
    if classes:
        ax.set_xticks(x, list(map(literal, classes)))
    else:
        ticks = [t for t in MaxNLocator(integer=True).tick_values(low, x[-1]) if low <= t <= 0.92 * x[-1] + 0.08 * low]
        ax.set_xticks([*ticks, x[-1]], [*(f"{tick:.0f}" for tick in ticks), f">{x[-2]:.0f}"])
    return width


def _calibration(ax: Axes, y: np.ndarray, simulated: Prediction, prob: float) -> None:
    """Any model with an intercept gets the number of successes right, so rows are grouped by fitted probability."""
    expected, observed, replicated = calibration(simulated, y)
    x, shares = np.nanmedian(expected, axis=1), np.nanmedian(observed, axis=1)
    lower, upper = np.clip(x + describe(replicated - expected, prob)[:, 3:].T, 0, 1)
    ax.axline((x[0], x[0]), slope=1, color=GREY, linestyle="--", linewidth=1)
    bars = ax.vlines(x, lower, upper, color=COLOURS[0], linewidth=7, alpha=0.4)
    dots = ax.plot(x, shares, "o", color=INK)[0]
    legend(ax, [(dots, "observed"), (bars, f"simulated: {100 * prob:g}% interval")], loc="upper left")
