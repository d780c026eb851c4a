"""Leave-one-out densities by Pareto smoothed importance sampling, for many rows at once.

Vehtari, Simpson, Gelman, Yao and Gabry (2024), with the generalised Pareto fit of Zhang and Stephens (2009). The
densities agree with ArviZ's, which takes the rows one by one and keeps a weight for each draw and row. Arrays are
shaped (row, draw).
"""

from collections.abc import Iterable
from itertools import batched

import numpy as np

from auglm.numerics.jit import entry
from auglm.numerics.special import exp, log

_EVEN = 0.99
_BATCH = 16


def largest_reliable_k(draws: int) -> float:
    return float(min(1 - 1 / np.log10(draws), 0.7))


@np.errstate(divide="ignore")
def log_mean_exp(x: np.ndarray) -> np.ndarray:
    top = np.nan_to_num(x.max(axis=1), neginf=0)
    return top + np.log(np.exp(x - top[:, None]).mean(axis=1))


def smoothed_loo(log_likelihoods: Iterable[np.ndarray], efficiency: float) -> np.ndarray:
    """Each row's log predictive density without it and with it, and its Pareto k, stacked.

    The rows come a few at a time, and are overwritten. `efficiency` is the effective sample size per draw.

    Pareto k measures the tail's shape and not its size, so it can be large or undefined where the weights are all but
    equal, as in a row that is fitted at p = 0.999. Where they keep 99% of the effective sample, such a k is given as 0.
    """
    reduced = (_tail_and_sums(np.ascontiguousarray(log_p), efficiency) for log_p in log_likelihoods)
    batches = (zip(*batch, strict=True) for batch in batched(reduced, _BATCH, strict=False))
    return np.hstack([_smoothed(np.vstack(tails), np.vstack(sums), n[0]) for tails, sums, n in batches])


def _tail_and_sums(log_p: np.ndarray, efficiency: float) -> tuple[np.ndarray, np.ndarray, int]:
    """The log-densities of the draws with the largest weights and of the next one, what `_sums` gives, and n."""
    n = log_p.shape[1]
    m = int(3 * (n / efficiency) ** 0.5 if n * efficiency > 225 else n / 5)
    log_p.partition(m)
    tail, sums = np.sort(log_p[:, : m + 1]), np.empty((len(log_p), 3))
    _sums(log_p, m, tail[:, 0].copy(), log_p.max(axis=1), sums)
    return tail, sums, n


@entry
def _sums(log_p: np.ndarray, m: int, least: np.ndarray, most: np.ndarray, out: np.ndarray) -> None:
    """The sum of the weights outside the tail and of their squares, where the largest is 1, and log mean density."""
    for row in range(len(log_p)):
        x, body, low, high = log_p[row], log_p[row, m:], least[row], most[row]
        weights = squares = densities = 0.0
        for i in range(len(body)):
            weight = exp(low - body[i])
            weights, squares, densities = weights + weight, squares + weight * weight, densities + 1 / weight
        if high - low < 690:  # the weights' reciprocals have not overflowed, and save most of the exponentials
            densities, x = densities * exp(low - high), x[:m]
        else:
            densities = 0.0
        for i in range(len(x)):
            densities += exp(x[i] - high)
        out[row, 0], out[row, 1], out[row, 2] = weights, squares, high + log(densities / log_p.shape[1])


@np.errstate(all="ignore")
def _smoothed(lowest: np.ndarray, sums: np.ndarray, n: int) -> np.ndarray:
    (body, squares, within), least, m = sums.T, lowest[:, :1], lowest.shape[1] - 1
    tail_log_p = lowest[:, m - 1 :: -1]
    tail, cutoff = np.exp(least - tail_log_p), np.exp(least - lowest[:, m:])
    k, sigma = _fit_pareto(tail - cutoff)
    quantiles = cutoff + sigma * np.expm1(-k * np.log1p(-np.arange(0.5, m) / m)) / k
    smoothed = np.where(np.isfinite(k), np.minimum(quantiles, 1), tail)
    # Outside the tail, weight times likelihood is the same in every draw.
    products = np.where(np.isfinite(k), np.log(smoothed) + tail_log_p - least, 0)
    total = np.logaddexp(np.log(n - m), log_mean_exp(products) + np.log(m))
    without = least[:, 0] + total - np.log(body + smoothed.sum(axis=1))
    even = (body + tail.sum(axis=1)) ** 2 > _EVEN * n * (squares + np.vecdot(tail, tail))
    k = np.where(np.isnan(k), np.inf, k)[:, 0]
    return np.array([without, within, np.where(even & (k > largest_reliable_k(n)), 0, k)])


@entry
def _shapes(grid: np.ndarray, excess: np.ndarray, out: np.ndarray) -> None:
    """For each row and each theta of its grid, the mean of log(1 - theta·excess), which is the likeliest shape.

    It takes the logs of products, of as many terms as cannot overflow. The last term is the furthest from 1.
    """
    m = excess.shape[1]
    for row in range(len(grid)):
        for j in range(grid.shape[1]):
            theta, total = grid[row, j], 0.0
            reach = abs(log(1 - theta * excess[row, m - 1]))
            step = m if not reach * m > 600 else max(1, int(600 / reach))
            for first in range(0, m, step):
                some, product = excess[row, first : first + step], 1.0
                for i in range(len(some)):
                    product *= 1 - theta * some[i]
                total += log(product)
            out[row, j] = total / m


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shape and scale, as columns, from sorted rows. The shape is drawn a little towards 0.5."""
    m = excess.shape[1]
    points = 30 + int(m**0.5)
    quartile = excess[:, [int(m / 4 - 0.5)]]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / np.arange(0.5, points))) / (3 * quartile)
    _shapes(grid, np.ascontiguousarray(excess), shapes := np.empty_like(grid))
    profile = m * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    theta = (grid * weights).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    shape = np.log1p(-theta * excess).mean(axis=1, keepdims=True)
    shape[quartile <= excess[:, :1]] = np.nan
    return (m * shape + 5) / (m + 10), -shape / theta
