"""`convergence`, compiled for thousands of group effects. It stands apart so that no fit has to compile it."""

import numpy as np

from auglm.numerics.convergence import LEAST_DRAWS, Convergence, _scores_by_double_rank, convergence
from auglm.numerics.jit import entry, kernel


def convergence_of_many(x: np.ndarray) -> Convergence:
    """From draws shaped (parameter, chain, draw)."""
    count, chains, n = x.shape
    if n % 2 or n < LEAST_DRAWS or not np.isfinite(x).all():
        return convergence(x)
    x, size = x.reshape(count, -1), chains * n
    # Sorting is thrice as quick as argsort, so each draw's place rides in its last bits. The kernel mends near ties.
    mask = (1 << (size - 1).bit_length()) - 1
    order = x.view(np.int64) & ~mask | np.arange(size)
    order.view(float).sort()
    order &= mask
    out, floats = np.empty((3, count)), np.empty((3, size))
    _fill(
        x,
        order.view(np.uint64),
        _scores_by_double_rank(size),
        out,
        *floats,
        np.empty(size, np.uint64),
        np.empty(2 * chains),
    )
    return Convergence(*out)


@entry
def _fill(
    draws: np.ndarray,
    orders: np.ndarray,
    scores: np.ndarray,
    out: np.ndarray,
    ordered: np.ndarray,
    distances: np.ndarray,
    series: np.ndarray,
    outwards: np.ndarray,
    means: np.ndarray,
) -> None:
    size = draws.shape[1]
    for j in range(len(draws)):
        x, order = draws[j], orders[j]
        for i in range(size):
            own, place = order[i], i
            while place and ordered[place - 1] > x[own]:
                ordered[place], order[place], place = ordered[place - 1], order[place - 1], place - 1
            ordered[place], order[place] = x[own], own
        _normal_scores(ordered, order, scores, series)
        out[0, j], r_hat = _mixing(series, means, True)

        median, left, right = (ordered[size // 2 - 1] + ordered[size // 2]) / 2, 0, size - 1
        for i in range(size - 1, -1, -1):  # merge the two halves, from the furthest draw inwards
            below, above = median - ordered[np.uint64(left)], ordered[np.uint64(right)] - median
            is_left = int(below > above)
            distances[i], outwards[i] = max(below, above), order[np.uint64(right + is_left * (left - right))]
            left, right = left + is_left, right - 1 + is_left
        _normal_scores(distances, outwards, scores, series)
        out[2, j] = np.maximum(r_hat, _mixing(series, means, False)[1])

        out[1, j] = np.inf
        for q in (0.05, 0.95):
            at = int(q * (size - 1))
            quantile = ordered[at] + (q * (size - 1) - at) * (ordered[at + 1] - ordered[at])
            for i in range(size):
                series[i] = x[i] <= quantile
            out[1, j] = min(out[1, j], _mixing(series, means, True)[0])


@kernel
def _normal_scores(ordered: np.ndarray, order: np.ndarray, scores: np.ndarray, series: np.ndarray) -> None:
    first = 0
    for last in range(len(ordered)):
        if last + 1 == len(ordered) or ordered[last + 1] != ordered[last]:
            series[order[last]] = scores[np.uint64(first + last)]
            while first < last:
                series[order[first]], first = series[order[last]], first + 1
            first = last + 1


@kernel
def _covariance(centred: np.ndarray, n: int, lag: int) -> float:
    total = 0.0
    for start in range(0, len(centred), n):
        early, late = centred[start : start + n - lag], centred[start + lag : start + n]
        for i in range(n - lag):
            total += early[i] * late[i]
    return total / len(centred)


@kernel
def _mixing(series: np.ndarray, means: np.ndarray, with_size: bool) -> tuple[float, float]:
    """The effective size, by Geyer's initial monotone sequence, and R-hat. It centres each half of a chain."""
    size, n, grand, between = len(series), len(series) // len(means), 0.0, 0.0
    for c in range(len(means)):
        half, total = series[c * n : (c + 1) * n], 0.0
        for i in range(n):
            total += half[i]
        means[c], grand = total / n, grand + total / size
        for i in range(n):
            half[i] -= total / n
    for mean in means:
        between += (mean - grand) ** 2 / (len(means) - 1)
    variance = _covariance(series, n, 0)
    within = variance * n / (n - 1)
    r_hat = np.sqrt((n - 1) / n + between / within)
    if not with_size or variance + between == 0:
        return float(size), r_hat
    count, total, least, even, pair = max(1, (n - 1) // 2), 0.0, np.inf, 1.0, 0.0
    for k in range(count):
        even = 1 - (within - _covariance(series, n, 2 * k)) / (variance + between) if k else 1.0
        pair = even + 1 - (within - _covariance(series, n, 2 * k + 1)) / (variance + between)
        if pair <= 0 or k == count - 1:
            break
        least = min(least, pair)
        total += least
    return size / max(2 * total - 1 + (even if even > 0 or pair >= 0 else 0.0), 1 / np.log10(size)), r_hat
