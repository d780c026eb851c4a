"""The default prior on a formula's coefficients, as rows [r | shift] with each r·beta - shift an independent N(0, 1).

It is made of laws for the predictor itself, so that it does not depend on units, origins or contrasts.
"""

import numpy as np

from auglm.formula.arrays import INTERCEPT, FormulaArrays
from auglm.terms.span import Span, null_space

WIDTH = 2.5
"""The sd of the effect of one sd of a column, in units of the size of the linear predictor."""
_STEP = 2.0
"""Two levels of a factor count as this many sds apart, as they are if they share the rows equally."""
_RARE = 0.1
"""A column that is zero in all but this share of the rows is like a rare level."""


def default_rows(
    design: FormulaArrays, span: Span, is_default: np.ndarray, centre: tuple[float, float], size: float
) -> np.ndarray:
    """One for each default column. `centre` is the mean and sd of the predictor at the columns' means.

    Whichever coefficients are named, the other slopes keep their joint law, and so does the predictor at the means.
    """
    p = len(is_default)
    if not is_default.any():
        return np.empty((0, p + 1))
    is_slope = np.array([label != INTERCEPT for label in design.columns], bool)
    spread, scales = _spread(design, span, is_slope)
    # With no intercept to set the level, the level helps to tell the slopes apart.
    told_by = np.vstack([spread, span.means]) if is_slope.all() else spread
    undetermined = null_space(told_by[:, is_slope], scales[is_slope])
    rows = np.zeros((1 + len(spread) + len(undetermined), p + 1))
    rows[0] = np.append(span.means, centre[0]) / centre[1]
    rows[1 : 1 + len(spread), :p] = spread / (WIDTH * size)
    rows[1 + len(spread) :, :p][:, is_slope] = undetermined * scales[is_slope] / (WIDTH * size)
    # In a triangular form, each row is the law of one coefficient given the later ones.
    order = np.lexsort([is_default, is_slope])
    triangle = np.linalg.qr(rows[:, np.append(order, p)], mode="r")[:p][is_default[order]]
    return triangle[:, np.append(np.argsort(order), p)]


def _spread(design: FormulaArrays, span: Span, is_slope: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A matrix whose product with beta has entries of about the predictor's size, and the scale of each column."""
    X, factors = design.X, _factors(design, span.scales)
    is_step = np.zeros(len(is_slope), bool)
    for columns in factors.values():
        is_step[columns] = True
    is_number = is_slope & ~is_step
    numbers = [set(label.split(":")) for label, columns in design.terms.items() if is_number[list(columns)].any()]
    with_own_slopes = [j for names, columns in factors.items() if any(names & own for own in numbers) for j in columns]
    if with_own_slopes:  # a rare level's slope must count as much as a common one's
        _, cell, counts = np.unique(_keys(X, with_own_slopes, span.scales), return_inverse=True, return_counts=True)
        span = Span.of(X, weights=1 / counts[cell])

    within, scales = span.centred * is_number, span.scales.copy()
    rows = [] if with_own_slopes else _rarely_nonzero(X, span, np.flatnonzero(is_number))
    if not factors:
        return np.vstack([within, *rows]), scales
    # The numbers are measured within the factors' levels.
    steps = span.centred[:, is_step] / scales[is_step]
    between = np.linalg.lstsq(steps, within, rcond=1e-10)[0]
    within -= steps @ between
    # With slopes of their own, levels are compared at their own means, since zero may be far from the data.
    at_level = np.eye(len(is_slope))
    if with_own_slopes:
        at_level[is_step] += between / scales[is_step, None]
    for columns in factors.values():
        cells = X[np.ix_(np.unique(_keys(X, columns, span.scales), return_index=True)[1], columns)]
        scales[columns] = np.where(np.ptp(cells, axis=0) > 0, np.ptp(cells, axis=0) / _STEP, scales[columns])
        # Each cell's value is an independent normal. Without a full interaction, there are more cells than values.
        share = min(len(columns) / max(len(cells) - 1, 1), 1.0)
        rows.append((cells - cells.mean(axis=0)) @ at_level[columns] * np.sqrt(2 * share) / _STEP)
    return np.vstack([within, *rows]), scales


def _factors(design: FormulaArrays, scales: np.ndarray) -> dict[frozenset[str], list[int]]:
    """The columns of each factor, or of several that interact. A number with two values counts as a factor."""
    found: dict[frozenset[str], list[int]] = {}
    for label, columns in design.terms.items():
        if label == INTERCEPT or not columns:
            continue
        names, most = frozenset(label.split(":")), len(columns) + 1
        if names <= frozenset().union(*found) or all(
            len(np.unique(_keys(X, list(columns), scales))) <= most for X in (design.X[: 20 * most], design.X)
        ):
            joined = {other: found.pop(other) for other in [*found] if other & names}
            found[names.union(*joined)] = [*(j for own in joined.values() for j in own), *columns]
    return found


def _keys(X: np.ndarray, columns: list[int], scales: np.ndarray) -> np.ndarray:
    """A number for each row, equal just where the rows are equal in these columns."""
    keys = np.zeros(len(X))
    for j in columns:
        keys += (X[:, j] - X[0, j]) * ((2 + np.sin(1 + j)) / scales[j])
    return keys


def _rarely_nonzero(X: np.ndarray, span: Span, columns: np.ndarray) -> list[np.ndarray]:
    """For each such column, a row that counts its usual nonzero value as one step."""
    rows = []
    for j in columns:
        if 0 < (share := np.count_nonzero(X[:, j]) / len(X)) < _RARE:
            rows.append(np.eye(1, X.shape[1], j) * np.hypot(span.means[j], span.scales[j]) / np.sqrt(share) / _STEP)
    return rows
