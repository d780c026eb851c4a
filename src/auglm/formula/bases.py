"""Transforms that learn from the training rows and then apply unchanged to any rows: scale, poly, bs and ns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from auglm.formula.limits import MAX_COLUMNS, MAX_DEGREE, check_size


def _number(value: Any, name: str) -> float:
    if isinstance(value, str | tuple) or np.ndim(value) or not isinstance(value, int | float | np.number | np.bool_):
        raise ValueError(f"`{name}` must be a single number.")
    return float(value)


def _whole(value: Any, name: str, least: int, most: int) -> int:
    number = _number(value, name)
    if not (number.is_integer() and least <= number <= most):
        raise ValueError(f"`{name}` must be a whole number from {least} to {most:,}, not {number:g}.")
    return int(number)


def _sorted_numbers(values: Any, name: str) -> np.ndarray:
    return np.sort([_number(value, name) for value in (values if isinstance(values, tuple) else [values])])


def is_constant(x: np.ndarray) -> bool:
    """Whether the values differ by no more than rounding."""
    low, high = float(x.min()), float(x.max())
    return high - low <= 4e-16 * max(abs(low), abs(high))


@dataclass(frozen=True)
class Scaling:
    """`(x - shift) / divisor`."""

    shift: float
    divisor: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (x - self.shift) / self.divisor


def scale(x: np.ndarray, center: Any = True, scale: Any = True) -> Scaling:
    """R's `scale`, which divides by the standard deviation with n - 1."""
    shift = float(x.mean()) * bool(center) if isinstance(center, bool | np.bool_) else _number(center, "center")
    if not isinstance(scale, bool | np.bool_):
        return Scaling(shift, _number(scale, "scale"))
    if not scale:
        return Scaling(shift, 1.0)
    if is_constant(x):
        raise ValueError("The values are constant, so they cannot be scaled.")
    deviations = x - shift
    unit = float(np.abs(deviations).max())
    return Scaling(shift, unit * float(np.sqrt(np.sum((deviations / unit) ** 2) / (len(x) - 1))))


def center(x: np.ndarray) -> Scaling:
    """Subtract the training mean."""
    return scale(x, scale=False)


@dataclass(frozen=True)
class Powers:
    """x, x², ..."""

    degree: int

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x[:, None] ** np.arange(1.0, self.degree + 1)


@dataclass(frozen=True)
class Polynomial:
    """Polynomials that are orthonormal on the training rows, held as their three-term recurrence."""

    standardize: Scaling
    shifts: tuple[float, ...]
    norms: tuple[float, ...]

    @classmethod
    def learn(cls, x: np.ndarray, degree: int) -> Polynomial:
        if degree >= (distinct := len(np.unique(x))):
            raise ValueError(f"The degree must be less than the number of distinct values, which is {distinct}.")
        standardize = scale(x)
        x = standardize(x)
        shifts, norms = [], [float(np.sqrt(len(x)))]
        previous, current = np.zeros_like(x), np.full_like(x, 1 / norms[0])
        for _ in range(degree):
            shifts.append(float(np.sum(x * current**2)))
            following = (x - shifts[-1]) * current - norms[-1] * previous
            norms.append(float(np.sqrt(np.sum(following**2))))
            previous, current = current, following / norms[-1]
        return cls(standardize, tuple(shifts), tuple(norms))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x = self.standardize(x)
        basis = np.empty((len(x), len(self.shifts)), order="F")
        previous, current = np.zeros_like(x), np.full_like(x, 1 / self.norms[0])
        for j, shift in enumerate(self.shifts):
            basis[:, j] = ((x - shift) * current - self.norms[j] * previous) / self.norms[j + 1]
            previous, current = current, basis[:, j]
        return basis


def poly(x: np.ndarray, degree: Any = 1, *, raw: Any = False) -> Powers | Polynomial:
    """R's `poly`."""
    order = _whole(degree, "degree", 1, MAX_DEGREE)
    check_size(len(x), order, "poly")
    return Powers(order) if _number(raw, "raw") else Polynomial.learn(x, order)


@dataclass(frozen=True, eq=False)
class Spline:
    """Combinations of B-splines. Beyond the boundary they go on as polynomials, or as lines if `natural`."""

    knots: np.ndarray
    weights: np.ndarray
    degree: int
    natural: bool = False

    def curve(self) -> Any:
        from scipy.interpolate import BSpline

        return BSpline(self.knots, self.weights, self.degree)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        curve = self.curve()
        if not self.natural:
            return curve(x)
        inside = np.clip(x, self.knots[0], self.knots[-1])
        basis, beyond = curve(inside), x != inside
        basis[beyond] += (x - inside)[beyond, None] * curve(inside[beyond], nu=1)
        return basis


def _b_splines(x: np.ndarray, df: Any, knots: Any, boundary: Any, degree: int, intercept: Any, least: int) -> Spline:
    """`least` is the number of columns that the caller has with no interior knots and no intercept."""
    ends = np.array([x.min(), x.max()]) if boundary is None else _sorted_numbers(boundary, "Boundary.knots")
    if len(ends) != 2 or ends[0] == ends[1]:
        raise ValueError("The values are constant." if boundary is None else "`Boundary.knots` must be two numbers.")
    first = 0 if _number(intercept, "intercept") else 1
    if knots is not None:
        interior = _sorted_numbers(knots, "knots")
    else:
        count = 0 if df is None else _whole(df, "df", least + 1 - first, MAX_COLUMNS // 5) - (least + 1 - first)
        inside = x[(ends[0] <= x) & (x <= ends[1])]
        interior = np.quantile(inside if len(inside) else ends, np.linspace(0, 1, count + 2)[1:-1])
        # With many ties a quantile falls on the boundary, where it would add an empty column. R moves it inside too.
        stops = np.unique([*ends, *interior])
        interior[interior == ends[0]] += (stops[1] - stops[0]) / 8
        interior[interior == ends[1]] -= (stops[-1] - stops[-2]) / 8
    if np.any((interior <= ends[0]) | (interior >= ends[1])):
        raise ValueError(f"The knots must lie between {ends[0]:g} and {ends[1]:g}.")
    size = len(interior) + degree + 1
    check_size(len(x), size, "a spline")
    sequence = np.concatenate([[ends[0]] * (degree + 1), interior, [ends[1]] * (degree + 1)])
    return Spline(sequence, np.eye(size)[:, first:], degree)


def bs(
    x: np.ndarray,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    intercept: Any = False,
    Boundary_knots: Any = None,
) -> Spline:
    """R's `splines::bs`."""
    order = _whole(degree, "degree", 1, MAX_DEGREE)
    return _b_splines(x, df, knots, Boundary_knots, order, intercept, least=order)


def ns(x: np.ndarray, df: Any = None, knots: Any = None, intercept: Any = False, Boundary_knots: Any = None) -> Spline:
    """R's `splines::ns`: the cubic splines with no curvature at the boundary."""
    cubic = _b_splines(x, df, knots, Boundary_knots, 3, intercept, least=1)
    curvature = cubic.curve()(cubic.knots[[0, -1]], nu=2)
    straight = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
    return Spline(cubic.knots, cubic.weights @ straight, 3, natural=True)
