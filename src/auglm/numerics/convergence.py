"""R-hat and effective sample sizes of many parameters (Vehtari, Gelman, Simpson, Carpenter and Bürkner, 2021).

They agree with ArviZ's, which takes longer to import than a small model takes to fit. Arrays are shaped
(parameter, chain, draw).
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

LEAST_DRAWS = 4


class Convergence(NamedTuple):
    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    r_hat: np.ndarray


def convergence(x: np.ndarray) -> Convergence:
    """Tail ESS is for the 5% and 95% quantiles."""
    if x.shape[2] < LEAST_DRAWS or not len(x):
        return Convergence(*np.full((3, len(x)), np.nan))
    step = max(1, 2**16 // x[0].size)  # a few parameters at a time stay in the processor's cache
    return Convergence(*np.hstack([_convergence(x[first : first + step]) for first in range(0, len(x), step)]))


def _convergence(x: np.ndarray) -> np.ndarray:
    halves = split(x)
    scores, ordered = _normal_scores(halves)
    ordered_all = ordered if halves.size == x.size else np.sort(x.reshape(len(x), -1))
    low, high = (_quantile(ordered_all, q)[:, None, None] for q in (0.05, 0.95))
    folded = _normal_scores(np.abs(halves - _quantile(ordered, 0.5)[:, None, None]))[0]
    sizes = effective_size(np.concatenate([scores, halves <= low, halves <= high])).reshape(3, -1)
    return np.array([sizes[0], sizes[1:].min(axis=0), np.maximum(_r_hat(scores), _r_hat(folded))])


def split(x: np.ndarray) -> np.ndarray:
    """Each chain as two, so that a drift within it counts as disagreement."""
    half = x.shape[2] // 2
    return np.concatenate([x[:, :, :half], x[:, :, -half:]], axis=1)


def _quantile(ordered: np.ndarray, q: float) -> np.ndarray:
    below, part = divmod(q * (ordered.shape[1] - 1), 1)
    return ordered[:, int(below)] + part * (ordered[:, int(below) + 1] - ordered[:, int(below)])


@lru_cache(maxsize=4)
def _scores_by_double_rank(n: int) -> np.ndarray:
    return ndtri((np.arange(2 * n - 1) / 2 + 5 / 8) / (n + 1 / 4))


def _normal_scores(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normal quantiles in place of each parameter's ranks, ties sharing their mean rank; and the sorted draws."""
    n = x[0].size
    order = (x.reshape(-1, n).argsort() + n * np.arange(len(x))[:, None]).ravel()
    ordered = x.ravel()[order]
    begins = np.ones(len(order) + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=begins[1:-1])
    begins[::n] = True
    edges = np.flatnonzero(begins)
    ties = np.diff(edges)
    scores = np.empty(len(order))
    scores[order] = _scores_by_double_rank(n)[2 * (edges[:-1] - edges[:-1] // n * n) + ties - 1].repeat(ties)
    return scores.reshape(x.shape), ordered.reshape(-1, n)


@np.errstate(divide="ignore", invalid="ignore")
def _r_hat(x: np.ndarray) -> np.ndarray:
    n, means = x.shape[2], x.mean(axis=2)
    within = (np.einsum("pcd,pcd->pc", x, x) - n * means**2).mean(axis=1) / (n - 1)
    return np.sqrt((n - 1) / n + means.var(axis=1, ddof=1) / within)


@np.errstate(divide="ignore", invalid="ignore")
def effective_size(x: np.ndarray) -> np.ndarray:
    """For the mean, by Geyer's initial monotone sequence."""
    _, chains, n = x.shape
    means = x.mean(axis=2)
    centred = x - means[:, :, None]
    between = means.var(axis=1, ddof=1) if chains > 1 else np.zeros(len(x))
    # Well-mixed chains need only the first few lags, which are cheaper directly than by a Fourier transform.
    flat = np.concatenate([centred, np.zeros((len(x), chains, lags := min(n, 16)))], axis=2).reshape(len(x), -1)
    sums = np.array([np.vecdot(flat[:, lag:], flat[:, : flat.shape[1] - lag]) for lag in range(lags)]).T
    time, ended = _autocorrelation_time(sums / (chains * n), between, n)
    if not ended.all():
        sums = _lagged_products(centred[~ended])
        time[~ended] = _autocorrelation_time(sums / (chains * n), between[~ended], n)[0]
    constant = (flat == 0).all(axis=1) & (between == 0)
    return np.where(constant, chains * n, chains * n / np.maximum(time, 1 / np.log10(chains * n)))


def _lagged_products(centred: np.ndarray) -> np.ndarray:
    """Summed over the chains, for every lag."""
    n = centred.shape[2]
    spectrum = np.fft.rfft(centred, 1 << (2 * n - 1).bit_length())
    return np.fft.irfft((spectrum.real**2 + spectrum.imag**2).sum(axis=1))[:, :n]


@np.errstate(invalid="ignore")
def autocorrelation(x: np.ndarray) -> np.ndarray:
    """Within the chains, shaped (parameter, lag)."""
    sums = _lagged_products(x - x.mean(axis=2, keepdims=True))
    return sums / sums[:, :1]


def _autocorrelation_time(covariances: np.ndarray, between: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Sum autocorrelations in pairs while the pairs are positive; also says whether a pair that is not was found."""
    within = covariances[:, :1] * n / (n - 1)
    rho = 1 - (within - covariances) / (covariances[:, :1] + between[:, None])
    rho[:, 0] = 1
    count = max(1, min(rho.shape[1] // 2, (n - 1) // 2))
    pairs = rho[:, 0 : 2 * count : 2] + rho[:, 1 : 2 * count : 2]
    ended = (pairs <= 0).any(axis=1)
    last, each = np.where(ended, (pairs <= 0).argmax(axis=1), count - 1), np.arange(len(rho))
    total = (np.minimum.accumulate(pairs, axis=1) * (np.arange(count) < last[:, None])).sum(axis=1)
    even = rho[each, 2 * last]
    return 2 * total - 1 + np.where((even > 0) | (pairs[each, last] >= 0), even, 0), ended
