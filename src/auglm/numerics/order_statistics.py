"""A few order statistics of each of many rows, without sorting them.

A histogram of a row tells which bin holds each wanted rank, and only the values in those bins are put in order.
"""

import numpy as np

from auglm.numerics.jit import entry, section

_BINS = 1024
_MOST_GATHERED = 256


def moments_and_ranks(x: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """For each row: the mean, the sum of squares about it, and the values at these rising ranks.

    A row is NaN if it is not finite, or if so many values crowd a wanted bin that sorting is quicker.
    """
    out, keys = np.full((len(x), 2 + len(ranks)), np.nan), np.empty(x.shape[1])
    scratch = np.empty(x.shape[1], np.uint16), np.empty(_BINS, np.int32), np.empty(_MOST_GATHERED + 1)
    _fill(x, x.min(axis=1), x.max(axis=1), x.dtype.kind == "i", ranks, out, keys, keys.view(np.int64), *scratch)
    return out


@section
def _bin_by_bits(x: np.ndarray, low: float, high: float, keys: np.ndarray, bits: np.ndarray, bins: np.ndarray) -> None:
    """The bits of a positive float rise with it, and about as its log does, which spreads out a skewed row."""
    origin, lift = (0.0, 0.0) if low > 0 else (float(low), float(high) - float(low))
    keys[0], keys[1] = low - origin + lift, high - origin + lift
    least, shift = bits[0], 0
    while (bits[1] - least) >> shift >= _BINS:
        shift += 1
    for i in range(len(x)):
        keys[i] = x[i] - origin + lift
    for i in range(len(x)):
        bins[i] = min(max((bits[i] - least) >> shift, 0), _BINS - 1)


@entry
def _fill(
    rows: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    are_whole: bool,
    ranks: np.ndarray,
    out: np.ndarray,
    keys: np.ndarray,
    bits: np.ndarray,
    bins: np.ndarray,
    counts: np.ndarray,
    gathered: np.ndarray,
) -> None:
    for r in range(len(rows)):
        x, low, high, found = rows[r], lows[r], highs[r], out[r, 2:]
        if not -1e150 < low <= high < 1e150:
            continue
        total = squares = 0.0
        for i in range(len(x)):
            total += x[i]
        mean = total / len(x)
        for i in range(len(x)):
            squares += (x[i] - mean) ** 2

        bin_for_each_value = are_whole and high - low < _BINS and abs(low) < 2**31
        used = int(high - low) + 1 if bin_for_each_value else _BINS
        for b in range(used):
            counts[b] = 0
        if used == 2:  # adding to one count again and again is slow
            counts[1] = round(total - low * len(x))
            counts[0] = len(x) - counts[1]
        elif bin_for_each_value:
            for i in range(len(x)):
                counts[np.uint64(x[i] - low)] += 1
        else:
            _bin_by_bits(x, low, high, keys, bits, bins)
            for i in range(len(x)):
                counts[bins[i]] += 1

        # Each rank becomes a place among the gathered values, and each count says whether to gather its bin.
        below = size = j = 0
        for b in range(used):
            count, counts[b] = counts[b], 0
            while j < len(ranks) and ranks[j] < below + count:
                found[j] = low + b if bin_for_each_value else size + ranks[j] - below
                counts[b], j = 1, j + 1
            below, size = below + count, size + count * counts[b]
        if not bin_for_each_value:
            if size > _MOST_GATHERED:
                continue
            size = 0
            for i in range(len(x)):
                if counts[bins[i]]:
                    place, size = size, size + 1
                    while place and gathered[place - 1] > x[i]:
                        gathered[place], place = gathered[place - 1], place - 1
                    gathered[place] = x[i]
            for j in range(len(ranks)):
                found[j] = gathered[int(found[j])]
        out[r, 0], out[r, 1] = mean, squares
