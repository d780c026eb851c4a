"""R-hat and effective sample sizes of many parameters (Vehtari, Gelman, Simpson, Carpenter and Bürkner, 2021).

They agree with ArviZ's, which takes longer to import than a small model takes to fit. Arrays are shaped
(parameter, chain, draw).
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri

LEAST_DRAWS = 4
_DIRECT_LAGS = 24
_BATCHES = 10  # in each half of a chain


class Convergence(NamedTuple):
    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    r_hat: np.ndarray


def convergence(x: np.ndarray) -> Convergence:
    """Tail ESS is for the 5% and 95% quantiles."""
    if x.shape[2] < LEAST_DRAWS or not len(x):
        return Convergence(*np.full((3, len(x)), np.nan))
    step = max(1, 2**14 // x[0].size)  # a few parameters at a time stay in the processor's cache
    return Convergence(*np.hstack([_convergence(x[first : first + step]) for first in range(0, len(x), step)]))


def _convergence(x: np.ndarray) -> np.ndarray:
    halves = split(x)
    count, n = len(x), halves[0].size
    starts = n * np.arange(count)[:, None]
    order = halves.reshape(count, n).argsort() + starts
    ordered = halves.take(order)
    distances = np.abs(ordered - (ordered[:, [n // 2 - 1]] + ordered[:, [n // 2]]) / 2)
    outwards = distances.argsort(kind="stable") + starts  # two sorted runs, which a stable sort only has to merge

    series = np.empty((4, *halves.shape))  # normal scores of the distances and of the draws, and the two tails
    series[0].ravel()[order.take(outwards)] = _normal_scores(distances.take(outwards))
    series[1].ravel()[order] = _normal_scores(ordered)
    ordered_all = ordered if halves.size == x.size else np.sort(x.reshape(count, -1))
    for tail, q in zip(series[2:], (0.05, 0.95), strict=True):
        tail[:] = halves <= _quantile(ordered_all, q)[:, None, None]
    series = series.reshape(4 * count, *halves.shape[1:])
    sizes, r_hat = effective_size(series[count:]).reshape(3, -1), _r_hat(series[: 2 * count]).reshape(2, -1)
    return np.array([sizes[0], sizes[1:].min(axis=0), r_hat.max(axis=0)])


@np.errstate(all="ignore")
def rough_convergence(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ESS and R-hat from batch means, with no sorting: the worse of those of the draws and of their squares.

    Both are NaN if the chains are too short to tell.
    """
    count, chains, n = x.shape
    ess, r_hat = np.full((2, count), np.nan)
    batch, step = n // (2 * _BATCHES), max(1, 2**16 // (chains * n))
    for first in range(0, count, step) if batch >= 10 else ():
        some = x[first : first + step, :, : 2 * _BATCHES * batch]
        series = np.empty((2, len(some), some[0].size))
        draws, squares = series
        draws.reshape(some.shape)[:] = some
        draws -= draws.mean(axis=1, keepdims=True)
        np.square(draws, out=squares)
        means = series.reshape(2 * len(some), -1, batch) @ np.full(batch, 1 / batch)
        variances = np.vecdot(series, series).ravel() / series.shape[2] - means.mean(axis=1) ** 2
        halves = _between(means.reshape(len(means), -1, _BATCHES).mean(axis=2))
        within = variances - halves * (1 - 1 / (2 * chains))
        ess[first : first + step] = (means.shape[1] * variances / _between(means)).reshape(2, -1).min(axis=0)
        r_hat[first : first + step] = np.sqrt(1 - 2 / n + halves / within).reshape(2, -1).max(axis=0)
    return ess, r_hat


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


def _normal_scores(ordered: np.ndarray) -> np.ndarray:
    """Normal quantiles in place of the ranks of sorted rows, ties sharing their mean rank."""
    n = ordered.shape[1]
    table = _scores_by_double_rank(n)
    scores = np.tile(table[::2], (len(ordered), 1))
    repeats = np.zeros(scores.shape, bool)
    np.equal(ordered[:, 1:], ordered[:, :-1], out=repeats[:, :-1])
    if len(tied := np.flatnonzero(repeats)):  # each of these equals the next
        ends = np.append(np.flatnonzero(tied[1:] - tied[:-1] > 1), len(tied) - 1)
        lengths = ends - np.append(-1, ends[:-1])
        shared = table[2 * (tied[ends] % n + 1) - lengths].repeat(lengths)
        scores.ravel()[tied] = scores.ravel()[tied + 1] = shared
    return scores


def _between(means: np.ndarray) -> np.ndarray:
    """The variance of the chains' means."""
    deviations = means - means.sum(axis=1, keepdims=True) / means.shape[1]
    return np.vecdot(deviations, deviations) / max(means.shape[1] - 1, 1)


@np.errstate(divide="ignore", invalid="ignore")
def _r_hat(x: np.ndarray) -> np.ndarray:
    _, chains, n = x.shape
    means = x @ np.full(n, 1 / n)
    within = (np.vecdot(x, x) - n * means**2).sum(axis=1) / (chains * (n - 1))
    return np.sqrt((n - 1) / n + _between(means) / np.maximum(within, 0))


@np.errstate(divide="ignore", invalid="ignore")
def effective_size(x: np.ndarray) -> np.ndarray:
    """For the mean, by Geyer's initial monotone sequence."""
    count, chains, n = x.shape
    means = x.sum(axis=2) / n
    between = _between(means)
    # Well-mixed chains need only the first few lags, which are cheaper directly than by a Fourier transform.
    lags = min(n, _DIRECT_LAGS)
    padded = np.zeros((count, chains + 1, n + lags))
    centred = np.subtract(x, means[:, :, None], out=padded[:, :chains, :n])
    shifted = sliding_window_view(padded.reshape(count, -1), chains * (n + lags), axis=1)
    sums = np.vecdot(shifted[:, :lags], shifted[:, :1])
    time, ended = _autocorrelation_time(sums / (chains * n), between, n)
    constant = (sums[:, 0] == 0) & (between == 0)
    if (slow := ~(ended | constant)).any():
        time[slow] = _autocorrelation_time(_lagged_products(centred[slow]) / (chains * n), between[slow], n)[0]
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
