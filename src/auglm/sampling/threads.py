"""Running chains on threads, with a progress bar and Ctrl-C."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Self

import numpy as np

from auglm.progress import Bar

_WORTH_A_THREAD = 1e7  # multiplications: about a millisecond


class Threads:
    def __init__(self, cores: int | None, progressbar: bool) -> None:
        self.pool = ThreadPoolExecutor(cores or os.process_cpu_count(), thread_name_prefix="auglm")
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
