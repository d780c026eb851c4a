"""Leave-one-out densities by Pareto smoothed importance sampling, for many rows at once.

Vehtari, Simpson, Gelman, Yao and Gabry (2024), with the generalised Pareto fit of Zhang and Stephens (2009). The
densities agree with ArviZ's, which takes the rows one by one and keeps a weight for each draw and row. Arrays are
shaped (row, draw).
"""

import numpy as np

from auglm.numerics.jit import entry
from auglm.numerics.special import log1p

_EVEN = 0.99


def largest_reliable_k(draws: int) -> float:
    return float(min(1 - 1 / np.log10(draws), 0.7))


@np.errstate(divide="ignore")
def log_mean_exp(x: np.ndarray) -> np.ndarray:
    top = np.nan_to_num(x.max(axis=1), neginf=0)
    return top + np.log(np.exp(x - top[:, None]).mean(axis=1))


@np.errstate(all="ignore")
def smoothed_loo(log_likelihood: np.ndarray, efficiency: float) -> np.ndarray:
    """Each row's log predictive density without it and with it, and its Pareto k, stacked.

    `efficiency` is the effective sample size per draw.

    Pareto k measures the tail's shape and not its size, so it can be large or undefined where the weights are all but
    equal, as in a row that is fitted at p = 0.999. Where they keep 99% of the effective sample, such a k is given as 0.
    """
    log_p = np.array(log_likelihood, order="C")
    n = log_p.shape[1]
    m = int(3 * (n / efficiency) ** 0.5 if n * efficiency > 225 else n / 5)
    log_p.partition(m)
    least, most = log_p[:, :m].min(axis=1, keepdims=True), log_p.max(axis=1, keepdims=True)
    weights = np.exp(least - log_p)  # the largest is 1
    cutoff, body = weights[:, m : m + 1], weights[:, m:].sum(axis=1)
    tail_log_p = -np.sort(-log_p[:, :m])
    tail = np.exp(least - tail_log_p)

    k, sigma = _fit_pareto(tail - cutoff)
    quantiles = cutoff + sigma * np.expm1(-k * np.log1p(-np.arange(0.5, m) / m)) / k
    smoothed = np.where(np.isfinite(k), np.minimum(quantiles, 1), tail)
    # Outside the tail, weight times likelihood is the same in every draw.
    products = np.where(np.isfinite(k), np.log(smoothed) + tail_log_p - least, 0)
    total = np.logaddexp(np.log(n - m), log_mean_exp(products) + np.log(m))
    without = least[:, 0] + total - np.log(body + smoothed.sum(axis=1))
    within = most[:, 0] + np.log(np.exp(log_p - most).mean(axis=1))
    even = weights.sum(axis=1) ** 2 > _EVEN * n * np.vecdot(weights, weights)
    k = np.where(np.isnan(k), np.inf, k)[:, 0]
    return np.array([without, within, np.where(even & (k > largest_reliable_k(n)), 0, k)])


@entry
def _shapes(grid: np.ndarray, excess: np.ndarray, out: np.ndarray) -> None:
    """For each row and each theta of its grid, the shape that maximises the likelihood."""
    for row in range(len(grid)):
        for j in range(grid.shape[1]):
            total = 0.0
            for i in range(excess.shape[1]):
                total += log1p(-grid[row, j] * excess[row, i])
            out[row, j] = total / excess.shape[1]


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shape and scale, as columns, from sorted rows. The shape is drawn a little towards 0.5."""
    m = excess.shape[1]
    points = 30 + int(m**0.5)
    quartile = excess[:, [int(m / 4 - 0.5)]]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / np.arange(0.5, points))) / (3 * quartile)
    _shapes(grid, excess, shapes := np.empty_like(grid))
    profile = m * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    theta = (grid * weights).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    shape = np.log1p(-theta * excess).mean(axis=1, keepdims=True)
    shape[quartile <= excess[:, :1]] = np.nan
    return (m * shape + 5) / (m + 10), -shape / theta
