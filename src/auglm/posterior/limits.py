"""Large answers: a bar for those that take long, and a refusal of those that would not fit in memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import psutil

from auglm.progress import Bar

MOST_BYTES = 8 * 2**30


def with_progress[T](steps: Sequence[T], draws: int) -> Iterator[T]:
    """The bar counts the share of the work that is done, in draws."""
    with Bar(len(steps) > 1) as bar:
        bar.begin("Computing", draws)
        for done, step in enumerate(steps, 1):
            yield step
            bar.update(done * draws // len(steps) - bar.count)


def room_for(draws: int, rows: int, *trailing: int, dtype: Any = float, remedy: str = "") -> np.ndarray:
    """An empty array of this shape, unless that would be too large."""
    needed = 8 * np.prod([draws, rows, *trailing], dtype=float)
    remedy = remedy or "Pass fewer rows or fewer draws=. predict_intervals() and loo() have no limit."
    start = f"{draws:,} draws for {rows:,} rows would take {needed / 2**30:,.1f} GiB"
    if needed > MOST_BYTES:
        raise ValueError(f"{start}, and the limit is {MOST_BYTES // 2**30} GiB. {remedy}")
    if needed > (available := psutil.virtual_memory().available):
        raise ValueError(f"{start}, and only {available / 2**30:,.1f} GiB of memory is available. {remedy}")
    try:
        return np.empty((draws, rows, *trailing), dtype)
    except MemoryError:
        raise ValueError(f"{start}, which is more memory than this process may have. {remedy}") from None
