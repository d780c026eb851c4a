"""Estimates with their intervals, one to a line: from one fit or several, or from any table of estimates."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from auglm.formula import INTERCEPT
from auglm.plots.style import COLOURS, GREY, SIZE, colour, finish, ink, legend, literal, log_axis, single
from auglm.posterior.parameters import Names, Parameters
from auglm.posterior.summary import summarise
from auglm.posterior.tables import is_quantile, rounded

MOST_LINES = 300


def summaries(fits: Mapping[str, Parameters], names: Names, prob: float) -> dict[str, pd.DataFrame]:
    """A name need only be known to one of the fits."""
    if names is None:
        return {key: summarise(fit, _slopes(fit) or None, False, prob) for key, fit in fits.items()}
    parts: dict[str, list[pd.DataFrame]] = {}
    for name in [names] if isinstance(names, str | Mapping) else names:
        refusals = []
        for key, fit in fits.items():
            try:
                table = summarise(fit, name, False, prob)
                parts.setdefault(key, []).append(table)
            except ValueError as refusal:
                refusals.append(refusal)
        if fits and len(refusals) == len(fits):
            raise refusals[0]
    return {key: pd.concat(tables) for key, tables in parts.items()}


def _slopes(fit: Parameters) -> list[str]:
    coefficients = (variable for variable in fit.specification.variables if variable.role == "coefficients")
    return [label for variable in coefficients for label in variable.labels if not label.endswith(INTERCEPT)]


def plot_forest(tables: Mapping[str, pd.DataFrame], reference: float | None, log: bool, ax: Axes | None) -> Axes:
    """Rows with the same label share a line. A single table has its numbers at the right."""
    estimates = {name: _estimates(name, table) for name, table in tables.items()}
    labels = list(dict.fromkeys(label for one in estimates.values() for label in one.index))
    if len(labels) > MOST_LINES or len(tables) > len(COLOURS):
        raise ValueError(f"A forest plot holds at most {MOST_LINES} estimates, from {len(COLOURS)} fits. Choose fewer.")
    if len(shown := {tuple(one.columns[1:]) for one in estimates.values()}) > 1:
        raise ValueError("The tables have different intervals. Give them all the same prob.")
    if log and not all((one > 0).all(axis=None) for one in estimates.values()):
        raise ValueError("A log scale needs estimates and intervals above zero, such as those of ratios().")
    # Tables that share no label, such as studies and their pooled effect, need no room beside each other.
    shift = 0.7 / len(tables) * (sum(map(len, estimates.values())) > len(labels))
    ax, entries = single(ax, (8.5, 1.4 + len(labels) * (0.12 + 0.16 * (len(tables) if shift else 1)))), []
    line = {label: j for j, label in enumerate(labels)}
    for k, (name, one) in enumerate(estimates.items()):
        y, (median, low, high) = np.array([line[label] for label in one.index], float), one.to_numpy().T
        y += shift * (k - (len(tables) - 1) / 2)
        ax.hlines(y, low, high, color=colour(k), linewidth=2.5)
        ax.plot(median, y, "o", color=colour(k) if len(tables) > 1 else ink(), markersize=6)
        entries.append((Line2D([], [], color=colour(k), marker="o", linewidth=2.5), name))
    if reference is not None:
        ax.axvline(reference, color=GREY, linewidth=1, linestyle="--", zorder=0)
    ax.set_yticks(range(len(labels)), list(map(literal, labels)))
    ax.set_ylim(len(labels) - 0.4, -0.6)
    if shift:
        legend(ax, entries, loc="center left", bbox_to_anchor=(1, 0.5))
    else:
        rows = np.vstack(list(estimates.values()))
        texts = ["{} [{}, {}]".format(*(rounded(x, row[2] - row[1]) for x in row)).replace("-", "−") for row in rows]
        numbers = ax.secondary_yaxis("right")
        numbers.set_yticks(range(len(labels)), texts, fontsize=SIZE - 2)
        numbers.tick_params(length=0)
        numbers.spines["right"].set_visible(False)
    if log:
        log_axis(ax, "x")
    lowest, highest = (float(name[1:]) for name in shown.pop())
    what = next(iter(tables.values())).columns.name
    return finish(ax, f"{what + ': ' if what else ''}median and {highest - lowest:.6g}% interval")


def _estimates(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """The median and the interval's ends, under distinct labels of text."""
    columns = list(map(str, getattr(table, "columns", ())))
    middle, ends = [c for c in columns if c in ("median", "estimate")], list(filter(is_quantile, columns))
    if not isinstance(table, pd.DataFrame) or not middle or len(ends) != 2 or not len(table):
        raise ValueError(f"{name!r} must be a Fit, or a table with the columns median, q2.5 and q97.5 or the like.")
    labels = pd.Index([", ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in table.index])
    if labels.has_duplicates:
        raise ValueError(f"Two rows are labelled {labels[labels.duplicated()][0]!r}. Give the table a distinct index.")
    return pd.DataFrame(table[[middle[0], *ends]], dtype=float).set_axis(labels)
