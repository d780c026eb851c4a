"""What the data cannot tell: collinear columns, and directions in which the fit improves without end."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import expit

from auglm.families.base import Outcome
from auglm.formula.arrays import FormulaArrays
from auglm.messages import listing
from auglm.terms.coefficient_priors import CoefficientPrior, left_to_data
from auglm.terms.span import Span
from auglm.terms.thresholds import Thresholds

_COLLINEAR = "the columns of {} are collinear, so the data cannot tell these coefficients apart"
_SEPARATED = "the data do not bound {} (separation, or a cell with no events): the fit improves without end"
_STEPS, _MOST_EVENINGS = 16, 4


class IdentificationWarning(UserWarning):
    """The data leave some coefficients open, so their posterior rests on the prior."""


def identification_notes(
    design: FormulaArrays, span: Span, prior: CoefficientPrior, escapes: list[np.ndarray], prefix: str
) -> list[str]:
    """Say where the prior alone keeps the posterior proper, and refuse a flat prior there."""
    flat = [j for columns, other in prior.others if other.name == "Flat" for j in columns]
    labels = np.array([prefix + label for label in design.columns])
    if flat and (improper := _unidentified(design.X[:, flat], Span.of(design.X[:, flat]), escapes, labels[flat])):
        raise ValueError(f"Flat priors make the posterior improper: {improper[0]}. Give them a proper prior.")
    kept = left_to_data(design.X.shape, prior.others)
    X = design.X if len(kept) == len(labels) else design.X[:, kept]
    found = _unidentified(X, span.take(kept), escapes, labels[kept]) if len(kept) else []
    return [f"{text[0].upper()}{text[1:]}. The prior decides what the data leave open." for text in found]


def notes_with_thresholds(thresholds: Thresholds, outcome: Outcome) -> list[str]:
    """A row fits ever better only if it moves away from the thresholds on both sides of its class. So the classes
    separate just when a binary regression does, with a row for each such side and an intercept for each threshold."""
    design, prior, labels = thresholds.slopes.fitted, thresholds.slopes.prior, thresholds.variables[0].labels
    used, y = np.unique(outcome.y.astype(int), return_inverse=True)

    def notes_for(y: np.ndarray, names: list[str]) -> list[str]:
        below, above = np.flatnonzero(y < len(names)), np.flatnonzero(y > 0)
        intercepts = np.append(y[below], y[above] - 1)[:, None] == np.arange(len(names))
        X = np.column_stack([design.X[np.append(below, above)], intercepts])
        own = ((len(design.columns) + np.arange(len(names)), thresholds.prior),) * thresholds.prior.is_flat
        sides = replace(design, columns=(*design.columns, *names), X=X)
        signs = np.repeat([-1.0, 1.0], [len(below), len(above)])
        return identification_notes(sides, Span.of(X), replace(prior, others=prior.others + own), [signs], "")

    if len(used) < 2:
        return []
    # Whatever separates all the classes separates any two halves, which is much quicker to rule out.
    middle = min(int(np.median(y)), len(used) - 2)
    with suppress(ValueError):
        if not notes_for(1 * (y > middle), [labels[used[middle]]]):
            return []
    return notes_for(y, [labels[k] for k in used[:-1]])


def notes_on_empty_classes(outcome: Outcome) -> list[str]:
    used = np.unique(outcome.y[outcome.weights > 0])
    empty = [repr(label) for k, label in enumerate(outcome.classes or ()) if k not in used]
    return [f"No row is in the class {listing(empty)}. The prior decides what the data leave open."] * bool(empty)


def _unidentified(X: np.ndarray, span: Span, escapes: list[np.ndarray], labels: np.ndarray) -> list[str]:
    found = []
    null = span.null
    if len(null):
        found.append(_COLLINEAR.format(listing(labels[np.abs(null).max(axis=0) > 1e-6])))
    if escapes:
        _, singular, directions = np.linalg.svd(span.root / span.scales, full_matrices=False)
        rank = len(labels) - len(null)
        basis = (directions[:rank] / singular[:rank, None] / span.scales).T
        unbounded = np.any([np.abs(_escape(X, basis, signs) * span.scales) > 1e-3 for signs in escapes], axis=0)
        if unbounded.any():
            found.append(_SEPARATED.format(listing(labels[unbounded])))
    return found


def _escape(X: np.ndarray, basis: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """A direction that moves no row against its sign, or zero.

    One exists exactly when a logistic regression on the signs has no maximum, and Newton's steps then keep their
    length. A sample of rows that bounds every direction settles the matter for all rows.
    """
    stride = len(X) // (200 + 10 * X.shape[1])
    while True:
        rows = slice(None, None, max(stride, 1))
        step, _, is_bounded = _newton(U := X[rows] @ basis, signs[rows], _STEPS)
        if is_bounded:
            return np.zeros(len(basis))
        if stride <= 1:
            return basis @ step * _newton(_evened(U), signs, 3 * _STEPS)[1]
        stride //= 8


def _newton(U: np.ndarray, signs: np.ndarray, most: int) -> tuple[np.ndarray, bool, bool]:
    """The last step of a logistic regression on the signs; whether it escapes, and whether it proves that none can."""
    eta, ridge = np.zeros(len(U)), 1e-12 * np.eye(U.shape[1])
    for count in range(1, most + 1):
        p = expit(eta)
        curvature = (U.T * (p * (1 - p))) @ U + ridge
        step = np.linalg.solve(curvature, U.T @ ((signs + 1) / 2 - p))
        # Weights that balance the rows and stay positive after this step prove that no direction escapes.
        if np.abs(change := U @ step).max(initial=0) < 0.5:
            return step, False, np.linalg.eigvalsh(curvature).min(initial=1) > 1e-8
        if count >= _STEPS and (change * signs > -1e-5).all() and (np.abs(change[signs == 0]) < 1e-5).all():
            return step, True, False
        eta += change
    return step, False, False


def _evened(U: np.ndarray) -> np.ndarray:
    """In another basis, and each rescaled, so that the rows have one length and point every way.

    That changes no sign. Beside a few far rows, the rest would otherwise look as if they did not move.
    """
    for _ in range(_MOST_EVENINGS):
        U = U / (np.sqrt(np.vecdot(U, U))[:, None] + 1e-300)
        values, vectors = np.linalg.eigh(U.T @ U)
        if values[0] > 0.02 * values[-1]:
            break
        U = U @ (vectors / np.sqrt(np.maximum(values / values[-1], 1e-12)))
    return U / (np.sqrt(np.vecdot(U, U))[:, None] + 1e-300)
