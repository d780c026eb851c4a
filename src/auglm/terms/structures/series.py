"""Effects of times, each like those just before and after it. Both laws are Markov, and the same in reverse."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from auglm.formula.dates import as_days, is_dates
from auglm.formula.factors import DECIMAL, Factor
from auglm.terms.precision import Precision
from auglm.terms.structures.base import Fitted, Noise, Root, ScaledStructure, Structure
from auglm.terms.structures.intrinsic import Intrinsic

_LEAST_GAP = 1e-10  # relative to the range of the times: nearer ones would leave the precision to rounding
_HALVINGS = 16


class Series(Structure):
    takes_dates = False
    unit: float = 1.0
    """The first step of a forecast."""

    @abstractmethod
    def transition(self, gap: float, fitted: Fitted) -> tuple[Any, np.ndarray]:
        """(phi, v) in each draw, where the effect this much later is normal with mean phi x and variance v."""

    def middle(self, a: float, b: float) -> float:
        return (a + b) / 2

    def time_of(self, label: str) -> float:
        """A date counts in days."""
        if DECIMAL.fullmatch(label.strip()) and math.isfinite(float(label)):
            return float(label)
        if self.takes_dates and is_dates(date := Factor(np.zeros(1, int), (label,))):
            return np.asarray(as_days(date, str(self.related.relation.variable))).item()
        raise ValueError(
            f"The times must be {'numbers or dates' if self.takes_dates else 'whole numbers'}, not {label!r}. Count "
            "them in the steps of the series, as with (t - t.min()).dt.days or 12 * t.dt.year + t.dt.month."
        )

    @cached_property
    def times(self) -> np.ndarray:
        by_label = {label: self.time_of(label) for label in dict.fromkeys(self.related.values)}
        return np.array([by_label[label] for label in self.related.values])

    @cached_property
    def runs(self) -> dict[str, np.ndarray]:
        """The levels of each series, in the order of time."""
        order = np.argsort(self.times, kind="stable")
        places = pd.Series(order).groupby(np.array(self.related.series)[order]).indices
        return {series: order[at] for series, at in places.items()}

    def unseen(self, label: str, series: str, fitted: Fitted, noise: Noise) -> np.ndarray:
        """Given the fitted effects on each side, as a point of one path that is the same whichever times are asked for.

        The path is filled in by halving, each point given the two around it, as in Lévy's Brownian motion. Beyond the
        fitted times it is first carried past the wanted one, in steps that double.
        """
        t, run = self.time_of(label), self.runs.get(series, np.empty(0, int))
        after = self.times[run].searchsorted(t)
        known = [(self.times[j], fitted.effects[:, j]) for j in run[max(after - 1, 0) : after + 1]]
        (a, x_a), (b, x_b) = (known := known or [(0.0, fitted.sd * noise(series, 0.0))])[0], known[-1]
        step = math.copysign(self.unit, t - a)
        while not min(a, b) <= t <= max(a, b):
            (phi, v), a, x_a, b = self.transition(abs(step), fitted), b, x_b, b + step
            x_b, step = phi * x_a + np.sqrt(v) * noise(series, b), 2 * step
        shortest = abs(b - a) / 2**_HALVINGS
        while t not in (a, b):
            m = self.middle(a, b) if abs(b - a) > shortest else t
            (phi_a, v_a), (phi_b, v_b) = self.transition(abs(m - a), fitted), self.transition(abs(b - m), fitted)
            total = phi_b**2 * v_a + v_b
            x = (phi_a * v_b * x_a + phi_b * v_a * x_b) / total + np.sqrt(v_a * v_b / total) * noise(series, m)
            (a, x_a), (b, x_b) = (m, x), (a, x_a) if min(a, m) <= t <= max(a, m) else (b, x_b)
        return x_a if t == a else x_b


class RandomWalk(Series, ScaledStructure):
    """Independent steps, with variances in proportion to the gaps."""

    law = "RandomWalk({sd})"
    takes_dates = True

    def build(self) -> None:
        (order,), n, span = self.runs.values(), len(self.levels), np.ptp(self.times)
        if not span:
            raise ValueError(f"All the times are the same ({self.levels[0]!r}). Remove the term.")
        gaps = np.maximum(np.diff(self.times[order]) / span, _LEAST_GAP)
        steps = sparse.csr_array((1 / gaps, (order[:-1], order[1:])), (n, n))
        field = Intrinsic.of(steps + steps.T)
        self.precision, self.root = Precision.of([(field.Q, 0, 0, field.rank)], field.sums), field.root
        self.normals, self.unit, self.rate = n, float(span * gaps.max()), 1 / (span * field.scales[0])

    def transition(self, gap: float, fitted: Fitted) -> tuple[float, np.ndarray]:
        return 1.0, fitted.sd**2 * self.rate * gap


class Autoregression(Series):
    """Stationary, with correlation rho^gap. Times that no row has need no unknowns."""

    rho_range = (-1.0, 1.0)
    law = "AR1({sd}, {rho})"

    def time_of(self, label: str) -> float:
        if not (t := super().time_of(label)).is_integer() or abs(t) >= 2**51:
            raise ValueError(
                f"The times must be whole numbers of at most 15 digits, not {label}. Count them in the steps of the "
                "series, or write rw1(t), which takes any times."
            )
        return t

    def middle(self, a: float, b: float) -> float:
        return (a + b) // 2

    def build(self) -> None:
        """x - rho^gap (the effect before) has variance 1 - rho^(2 gap), so each distinct gap has three weights."""
        runs, n = list(self.runs.values()), len(self.levels)
        first = np.array([run[0] for run in runs])
        earlier, later = np.concatenate([run[:-1] for run in runs]), np.concatenate([run[1:] for run in runs])
        gaps, kind, counts = np.unique(self.times[later] - self.times[earlier], return_inverse=True, return_counts=True)
        if not len(gaps):
            raise ValueError("No series has two times, so the data say nothing of rho. Write (1 | g).")
        if not gaps[0]:
            raise ValueError(f"The time {self.levels[later[kind.argmin()]]!r} is spelt in two ways. Make it a number.")
        self.before, self.gap, self.normals, self.longest = np.arange(n), np.zeros(n), n, max(map(len, runs))
        self.before[later], self.gap[later] = earlier, gaps[kind]
        self.precision = Precision(
            n,
            row=np.concatenate([first, later, earlier, earlier]),
            column=np.concatenate([first, later, later, earlier]),
            value=np.repeat([1.0, 1.0, -1.0, 1.0], [len(first), *[len(later)] * 3]),
            weight=np.concatenate([0 * first, *(1 + kind + j * len(gaps) for j in range(3))]),
            a=np.concatenate([[0], 0 * gaps, gaps, 2 * gaps]),
            b=np.concatenate([[0], np.tile(2 * gaps, 3)]),
            rank=np.concatenate([[len(first)], counts, np.zeros(2 * len(gaps))]),
        )

    def from_normals(self, z: Any, rho: Any, times: Callable[[Root, Any], Any]) -> Any:
        """x = phi x[before] + innovation, unrolled twice as far back in each round."""
        phi, before = rho ** np.maximum(self.gap, 1).astype(int) * (self.gap > 0), self.before
        x = (1 - phi**2) ** 0.5 * z
        for _ in range((self.longest - 1).bit_length()):
            x, phi, before = x + phi * x[..., before], phi * phi[..., before], before[before]
        return x

    def transition(self, gap: float, fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
        assert fitted.rho is not None
        return (phi := fitted.rho**gap), fitted.sd**2 * (1 - phi**2)
