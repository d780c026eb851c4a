"""Starts for a heavy-tailed response, whose mean can follow one cluster of rows and give the rest up as outliers."""

from collections.abc import Iterator

import numpy as np

from auglm.sampling.core.system import System
from auglm.sampling.split_hmc.expansion import expand
from auglm.sampling.tuning import thresholds


def trimmed_starts(system: System, position: np.ndarray) -> Iterator[np.ndarray]:
    """Each close fit to a share of the rows that differs from the fit at `position`, with tails to suit it."""
    main = next((c for c in system.coefficients if c.predictor == 0 and c.size), None)
    if main is None or system.family.given_outliers(1.0) is None:
        return
    rng, eta = np.random.default_rng(0), expand(system, position[None]).eta
    with np.errstate(all="ignore"):
        residuals = system.family.link.forward(system.y[0]) - eta[0]
    rows = rng.permutation(np.flatnonzero(np.isfinite(residuals)))[: thresholds.TRIMMED_ROWS]
    if not 2 * main.size <= len(rows) or main.size > thresholds.MOST_TRIMMED_COLUMNS:
        return
    X, r = system.values[main.values :][: main.size, rows].T, residuals[rows]
    steps = _least_trimmed_squares(X, r, rng)
    scales = np.maximum(_scale(r - steps @ X.T), 1e-3 * np.std(r))
    tried = [(np.zeros(len(r)), _scale(r))]
    for step, scale in zip(steps[order := np.argsort(scales)], scales[order], strict=True):
        fit = X @ step
        if scale > thresholds.RIVAL_SCALE * tried[0][1] or len(tried) > thresholds.MOST_TRIMMED_STARTS:
            return
        if any(np.std(fit - other, mean=0) < thresholds.RIVAL_SCALE * scale > own / 2 for other, own in tried):
            continue
        tried.append((fit, scale))
        start = position.copy()
        start[main.places] += step
        slope = np.median(np.abs(np.subtract(*system.family.link.inverse(eta[0, rows] + np.array([[0.5], [-0.5]])))))
        for m, value in enumerate(system.family.given_outliers(scale * slope) or (), 1):
            for c in (c for c in system.coefficients if c.predictor == m):
                columns = system.values[c.values :][: c.size, rows].T
                start[c.places] += np.linalg.lstsq(columns, value - eta[m, rows])[0]
        yield start


def _scale(residuals: np.ndarray) -> np.ndarray:
    """The sd of normal residuals, judged from the smallest of them alone."""
    return np.quantile(np.abs(residuals), thresholds.TRIMMED_SHARE, axis=-1) / thresholds.TRIMMED_QUANTILE


def _least_trimmed_squares(X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Coefficients shaped (fit, column). Each begins through a few random rows, and is then fitted again and again to
    the rows that it fits best (Rousseeuw and Van Driessen, 2006)."""
    (n, p), ridge = X.shape, 1e-9 * np.trace(X.T @ X) / len(X) * np.eye(X.shape[1])
    distances, kept = rng.random((thresholds.TRIMMED_FITS, n)), p
    for _ in range(4):
        rows = np.argpartition(distances, kept - 1)[:, :kept]
        own = X[rows]
        beta = np.linalg.solve(own.mT @ own + ridge, own.mT @ y[rows, None])[..., 0]
        distances, kept = np.abs(y - beta @ X.T), p + int(thresholds.TRIMMED_SHARE * (n - p))
    return beta
