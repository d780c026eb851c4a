"""What is known about each response besides its value: its weight, its standard error, censoring and truncation."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

LEFT, EXACT, RIGHT, INTERVAL = -1, 0, 1, 2
_MOST_REPEATS, _MOST_CELLS = 2**17, 2**23


@dataclass(frozen=True, eq=False)
class Additions:
    """Each array has a value for each row, and is None if the formula does not give it."""

    weights: np.ndarray | None = None
    se: np.ndarray | None = None
    keeps_sigma: bool = False
    """Whether a residual sd is estimated on top of `se`."""
    censoring: np.ndarray | None = None
    """`LEFT`, `EXACT`, `RIGHT` or `INTERVAL`."""
    upper: np.ndarray | None = None
    """Where a row is censored to an interval, its upper end."""
    lb: np.ndarray | None = None
    ub: np.ndarray | None = None
    """Only values in [lb, ub] could be seen. The two come together, and may be infinite."""
    is_survival: bool = False
    """Whether the response was written as `Surv`."""

    def take(self, rows: np.ndarray | slice) -> Additions:
        values: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(self)}
        values |= {name: x[rows] for name, x in values.items() if isinstance(x, np.ndarray)}
        return Additions(**values)

    @property
    def known_parameters(self) -> tuple[np.ndarray, ...]:
        """Those that shape the law of a new response: `se`, and then the bounds."""
        return tuple(x for x in (self.se, self.lb, self.ub) if x is not None)

    @property
    def remarks(self) -> list[str]:
        """In words, for the printed model."""
        found = []
        if self.censoring is not None:
            left, exact, right, interval = np.bincount(self.censoring - LEFT, minlength=4).tolist()
            kinds = {"exact": exact, "left-censored": left, "right-censored": right, "in an interval": interval}
            in_general = "rows: " + ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
            found.append(
                f"{exact:,} event{'s' * (exact != 1)} and {right:,} censored" if self.is_survival else in_general
            )
        if self.lb is not None and self.ub is not None:
            fixed = (self.lb == self.lb[0]).all() and (self.ub == self.ub[0]).all()
            found.append(f"seen only from {self.lb[0]:g} to {self.ub[0]:g}" if fixed else "each row has its own bounds")
        if self.weights is not None:
            total = self.weights.sum()
            found.append(
                f"the weights count {total:,.0f} rows"
                if are_whole(self.weights)
                else f"the weights add up to {total:,.1f}"
            )
        return found


def half_open(low: np.ndarray, high: np.ndarray, discrete: bool) -> tuple[np.ndarray, np.ndarray]:
    """The closed range [low, high] as (low, high]. Only for counts is there a difference."""
    return (np.ceil(low) - 1, np.floor(high)) if discrete else (low, high)


def are_whole(weights: np.ndarray) -> bool:
    """Whole-number weights count repeated rows."""
    return bool((weights == np.floor(weights)).all())


def repeats(weights: np.ndarray, columns: int = 1) -> np.ndarray:
    """Each row's position, as many times as its weight.

    If that would make too many rows of this many columns, or the weights are fractions, they are repeated about in
    proportion. A row with any weight appears at least once.
    """
    most = max(2 * len(weights), min(_MOST_REPEATS, _MOST_CELLS // max(columns, 1)))
    if not are_whole(weights) or weights.sum() > most:
        total = most if are_whole(weights) else min(most, 8 * len(weights))
        weights = np.maximum(np.round(weights * (total / weights.sum())), weights > 0)
    return np.repeat(np.arange(len(weights)), weights.astype(int))
