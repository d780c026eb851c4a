"""The columns of `s(x)`, `s(x, y)`, `s(x, period=12)` and `s(x, by=f)`."""

from typing import Any, NamedTuple

import numpy as np

from auglm.formula.bases import _number, _whole
from auglm.formula.columns import ColumnValues
from auglm.formula.expressions import bind
from auglm.formula.factors import Factor
from auglm.formula.penalised import Basis, SlopeOf, check_width
from auglm.formula.splines import MOST_KNOTS, Cyclic, ThinPlateCurve, ThinPlateSurface, generic
from auglm.formula.tree import Call, Constant, Node, label
from auglm.formula.variables import Variables, naming
from auglm.messages import warn_caller

MOST_K = 500
_DEFAULT_K = {1: 10, 2: 30}
_RESOLUTION = 2.0**40
"""Values that are closer than their range over this differ only by rounding."""
_LOPSIDED = 20
_OTHER_BASES = {
    "cc": 'bs="cc" would join the least value to the greatest, and so take December for January. Give the length of '
    "the cycle instead, as in s(month, period=12).",
    "re": "write (1 | g) for an effect of each group.",
    "fs": "write s(x, by=g) + (1 | g) for a curve in each group.",
    "mrf": "write (1 | icar(g, W)) for effects on a map.",
}


class Axis(NamedTuple):
    name: str
    period: float | None = None
    is_date: bool = False
    """Whether its numbers are days since 1970."""


def _signature(
    x: Node, y: Any = None, *, k: Any = None, by: Any = None, period: Any = None, bs: Any = None
) -> None: ...  # fmt: skip


class SmoothBasis(Basis):
    """Over the training rows, the free columns are centred with unit sd, the penalised ones are orthogonal to those
    and to a constant, and a row's sum of their squares has a geometric mean of one (Sørbye and Rue, 2014)."""

    def __init__(self, call: Call, variables: Variables) -> None:
        nodes = bind(call, _signature)
        self.nodes, self.by = [nodes.pop(key) for key in "xy" if key in nodes], nodes.pop("by", None)
        self.name, settings = f"s({','.join(map(label, self.nodes))})", variables.settings(nodes, call)
        with naming(call), np.errstate(all="ignore"):
            self.period = _period(settings, len(self.nodes))
            self.points, self.fitted_by = self._points(variables), self._by(variables)
            self.axes = tuple(
                Axis(label(node), self.period, label(node) in variables.memory.dates) for node in self.nodes
            )
            rows = np.arange(len(self.points))[variables.repeats]
            self.means, self.sds = self._moments(points := self.points[rows])
            distinct = _distinct(points % self.period if self.period else points)
            self.k = self._k(settings.get("k"), len(distinct))
            self.can_grow = self.k < min(len(distinct), MOST_K)
            self._label_parts(rows)
        check_width(call, len(points), len(self.parts) * (self.k - 1 - len(self.nodes)))
        with naming(call), np.errstate(all="ignore"):
            thin_plate = ThinPlateCurve if len(self.axes) == 1 else ThinPlateSurface
            self.spline = Cyclic(self.period, self.k) if self.period else thin_plate(distinct, self.k)
            self._standardise(wiggles := self.spline(self.points), rows, distinct)
            self._training = [self._joined(self._lines(self.points), wiggles)]  # costly, so kept for `columns`

    def _points(self, variables: Variables) -> np.ndarray:
        for node in self.nodes:
            if isinstance(node, Constant):
                raise ValueError(f"{node} is not a column. Give the size of the basis by name, as in s(x, k=20).")
            if isinstance(variables.column(node), Factor):
                raise ValueError(
                    f"a smooth needs numbers or dates, but {label(node)!r} holds labels. Write (1 | {node}) for an "
                    f"effect of each, or s(x, by={node}) for a curve in each. If they stand for numbers or dates, "
                    "convert them with pandas.to_numeric or pandas.to_datetime."
                )
        return np.column_stack([variables.vector(node) for node in self.nodes])

    def _by(self, variables: Variables) -> ColumnValues | None:
        by = None if self.by is None else variables.predictor(self.by)
        if isinstance(by, np.ndarray) and by.ndim > 1:
            raise ValueError(f"`by` must be one factor or one column of numbers, not {self.by}.")
        return by

    def _moments(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        for axis, x in zip(self.axes, points.T, strict=True):
            if not (spread := np.ptp(x)) > 1e-13 * np.abs(x).max():
                raise ValueError(f"{axis.name!r} is constant in the rows used, so there is no curve to find.")
            if not 1e-50 < spread < 1e50:
                raise ValueError(f"{axis.name!r} is too large or too small to compute with. Change its units.")
        sds = points.std(axis=0, ddof=1)
        if len(sds) == 2 and abs(np.corrcoef(points.T)[0, 1]) > 1 - 1e-12:
            raise ValueError("the points lie on one straight line. Use one of the two columns.")
        if sds.max() > _LOPSIDED * sds.min():
            warn_caller(
                f"{self.name} measures distance alike in both directions, but one column's sd is "
                f"{sds.max() / sds.min():.3g} times the other's, so it can hardly bend along the other. If their units "
                f"differ, write s({', '.join(f'scale({node})' for node in self.nodes)})."
            )
        return points.mean(axis=0), sds

    def _k(self, given: Any, distinct: int) -> int:
        """A cycle's last knot is its first, so it needs one value fewer."""
        least, most = (4, distinct + 1) if self.period else (len(self.nodes) + 2, distinct)
        if most < least:
            raise ValueError(f"there are only {distinct} distinct values, too few for a curve. Use a line or a factor.")
        if given is None:
            return min(_DEFAULT_K[len(self.nodes)], most)
        if (k := _whole(given, "k", least, MOST_K)) > most:
            raise ValueError(f"there are only {distinct} distinct values, so k can be at most {most}.")
        return k

    def _label_parts(self, rows: np.ndarray) -> None:
        lines = ["[linear]"] if len(self.axes) == 1 else [f"[{axis.name}]" for axis in self.axes]
        self.free, self.reach = tuple([] if self.period else lines), 1.0
        if isinstance(by := self.fitted_by, Factor):
            self.parts = tuple(f":{label(self.by)}[{level}]" for level in by.levels)
            low, high = (np.full((len(by.levels), len(self.axes)), end) for end in (np.inf, -np.inf))
            np.minimum.at(low, by.codes[rows], self.points[rows])
            np.maximum.at(high, by.codes[rows], self.points[rows])
            for level, axis in np.argwhere(low >= high)[:1]:
                raise ValueError(
                    f"{self.axes[axis].name!r} does not vary in the level {by.levels[level]!r}, which therefore has no "
                    "curve. Merge that level with another, or leave it out."
                )
        elif by is not None:  # a varying coefficient has a level of its own, which no intercept can supply
            self.parts, self.free = (f":{label(self.by)}",), ("[constant]", *self.free)
            self.reach = float(np.sqrt(np.mean(by[rows] ** 2)))
            if not 1e-50 < self.reach < 1e50:
                raise ValueError(f"{label(self.by)!r} is too large or too small to compute with. Change its units.")

    def _standardise(self, wiggles: np.ndarray, rows: np.ndarray, distinct: np.ndarray) -> None:
        wiggles, lines = wiggles[rows], self._lines(self.points[rows])
        self.along_lines = np.linalg.solve(lines.T @ lines, lines.T @ wiggles)
        wiggles -= lines @ self.along_lines
        variances = np.vecdot(wiggles, wiggles)
        sd = np.exp(np.log(np.maximum(variances, 1e-12 * variances.mean())).mean() / 2)
        # Any rotation has the same prior. This one is free of the signs and ties of eigenvectors, so that a saved
        # fit's coefficients mean the same on every machine.
        probes = distinct[:: -(-len(distinct) // MOST_KNOTS)]
        at_probes = self.spline(probes) - self._lines(probes) @ self.along_lines
        Q, R = np.linalg.qr(at_probes.T @ generic(*at_probes.shape))
        self.rotation = Q * np.copysign(1, R.diagonal()) / sd

    def _lines(self, points: np.ndarray) -> np.ndarray:
        """What has no penalty: a constant, and but for a cycle each standardised variable."""
        ones = np.ones((len(points), 1))
        return ones if self.period else np.hstack([ones, (points - self.means) / self.sds])

    def _joined(self, lines: np.ndarray, wiggles: np.ndarray) -> np.ndarray:
        wiggles -= lines @ self.along_lines
        return np.hstack([lines[:, lines.shape[1] - len(self.free) :], wiggles @ self.rotation])

    def at(self, points: np.ndarray) -> np.ndarray:
        """The free and then the penalised columns, before `by` multiplies them."""
        return self._joined(self._lines(points), self.spline(points))

    def multipliers(self, by: ColumnValues | None) -> list[np.ndarray]:
        """For each part, what multiplies it in each row."""
        if isinstance(by, Factor):
            return [by.codes == level for level in range(len(self.parts))]
        return [np.ones(1) if by is None else by]

    def _by_part(self, columns: np.ndarray, variables: Variables) -> list[np.ndarray]:
        if self.by is None:
            return [columns]
        return [columns * multiplier[:, None] for multiplier in self.multipliers(self._by(variables))]

    def columns(self, variables: Variables) -> list[np.ndarray]:
        with naming(self.name), np.errstate(all="ignore"):
            is_kept = variables.training and self._training
            parts = self._by_part(self._training.pop() if is_kept else self.at(self._points(variables)), variables)
            if not all(np.abs(part).max() < 1e100 for part in parts):
                raise ValueError("some values are too large to compute with. Correct them, or change their units.")
        return parts

    def slopes(self, variables: Variables, slope_of: SlopeOf) -> list[np.ndarray]:
        points = self._points(variables)
        velocity = np.column_stack([np.zeros(len(points)) if (v := slope_of(n)) is None else v for n in self.nodes])
        lines = np.hstack([np.zeros((len(points), 1)), velocity / self.sds])[:, : len(self.along_lines)]
        parts = self._by_part(self._joined(lines, self.spline.slopes(points, velocity)), variables)
        if self.by is not None and (of_by := slope_of(self.by)) is not None:
            parts[0] += of_by[:, None] * self.at(points)
        return parts


def _period(settings: dict[str, Any], dimensions: int) -> float | None:
    basis, period = settings.get("bs"), settings.get("period")
    if basis is not None and (not isinstance(basis, str) or basis != ("tp" if period is None else "cc")):
        remedy = "leave out `bs`: a smooth is a thin-plate spline, or with period= a cyclic cubic one."
        raise ValueError(_OTHER_BASES.get(str(basis), remedy))
    if period is None:
        return None
    if dimensions > 1:
        raise ValueError("only a smooth of one variable can have a period.")
    if not 1e-50 < (period := _number(period, "period")) < 1e50:
        raise ValueError(f"`period` must be above zero, and is the length of the cycle, not {period:g}.")
    return period


def _distinct(points: np.ndarray) -> np.ndarray:
    """In sorted order, so that the order of the rows plays no part."""
    cells = np.round((points - points.min(axis=0)) / (np.ptp(points, axis=0) + 1e-300) * _RESOLUTION)
    return points[np.unique(cells @ [1, 1j] if points.shape[1] > 1 else cells[:, 0], return_index=True)[1]]
