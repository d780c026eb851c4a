"""The progress bar."""

import time
from typing import Any

import numpy as np

_QUIET_SECONDS = 1.0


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
