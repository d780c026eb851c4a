"""Running chains on threads, with a progress bar and Ctrl-C."""

import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, Self

import numpy as np

_QUIET_SECONDS = 1.0
_WORTH_A_THREAD = 1e7  # multiplications: about a millisecond


class Bar:
    """A progress bar that appears only once a fit has run for a while. It is plain text, so notebooks show it too."""

    def __init__(self, enabled: bool) -> None:
        self.due = time.perf_counter() + _QUIET_SECONDS if enabled else np.inf
        self.shown: Any = None
        self.begin("Warming up", None)

    def begin(self, stage: str, total: int | None) -> None:
        self.stage, self.total, self.count = stage, total, 0
        if self.shown is not None:
            self.shown.total, self.shown.initial = total, 0
            self.shown.set_description_str(stage, refresh=False)
            self.shown.reset()

    def update(self, draws: int) -> None:
        self.count += draws
        if self.shown is None and time.perf_counter() > self.due:
            from tqdm import tqdm

            self.shown = tqdm(desc=self.stage, total=self.total, initial=self.count, unit=" draws", miniters=0)
        if self.shown is not None:
            self.shown.update(self.count - self.shown.n)

    def close(self) -> None:
        if self.shown is not None:
            self.shown.close()


class Threads:
    def __init__(self, cores: int | None, progressbar: bool) -> None:
        self.pool = ThreadPoolExecutor(cores or os.cpu_count(), thread_name_prefix="auglm")
        self.bar = Bar(progressbar)
        self.stop = np.zeros(1, bool)
        """Compiled chains look at this between transitions."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop[0] = True
        self.pool.shutdown(cancel_futures=True)
        self.bar.close()

    def map[T, R](self, function: Callable[[T], R], items: Iterable[T], cost: float) -> list[R]:
        """This thread only waits, so that it is free to redraw the bar and to receive Ctrl-C.

        `cost` is that of one item. Waking a thread takes longer than the smallest jobs do, so those are done here.
        """
        if cost < _WORTH_A_THREAD:
            return [function(item) for item in items]
        futures = [self.pool.submit(function, item) for item in items]
        while wait(futures, timeout=0.1).not_done:
            self.bar.update(0)
        return [future.result() for future in futures]
