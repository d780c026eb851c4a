"""The progress bar."""

import sys
import time
from typing import Any, Self, TextIO

_QUIET_SECONDS = 1.0


def _screen() -> TextIO | None:
    """Where a line can be redrawn: not in a log or a pipe, and in a notebook not on stderr, which it paints red."""
    if type(sys.stderr).__module__.startswith("ipykernel"):
        return sys.stdout
    return sys.stderr if sys.stderr and sys.stderr.isatty() else None


class Bar:
    """A line of plain text that appears once a fit has run for a while, and is erased at the end."""

    def __init__(self, enabled: bool) -> None:
        self.screen = _screen() if enabled else None
        self.due = time.perf_counter() + _QUIET_SECONDS
        self.shown: Any = None
        self.begin("Warming up", None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def begin(self, stage: str, total: int | None) -> None:
        """`total` counts only the draws that are still to be made."""
        self.stage, self.total, self.count = stage, total, 0
        self.began = self.advanced = time.perf_counter()

    @property
    def seconds_left(self) -> float | None:
        """At the stage's mean pace so far; None until there is enough to go by."""
        if not (self.total and self.count) or self.advanced - self.began < _QUIET_SECONDS:
            return None
        # Work that is overdue slows the pace, so a stalled count does not promise an early end.
        return (time.perf_counter() - self.began) * (self.total - self.count) / self.count

    def update(self, draws: int) -> None:
        self.count, now = self.count + draws, time.perf_counter()
        if draws:
            self.advanced = now
        if not self.screen or now < self.due:
            return
        from tqdm import tqdm

        self.due, left = now + _QUIET_SECONDS / 5, self.seconds_left
        # tqdm's own estimate goes by the latest updates, and draws arrive in bursts.
        times = tqdm.format_interval(now - self.began) + (
            f", about {tqdm.format_interval(left + 1)} left" if left else ""
        )
        layout = ("{l_bar}{bar}| {n}/{total} draws" if self.total else "{desc}: {n} draws") + f" [{times}]"
        if self.shown is None:
            self.shown = tqdm(
                desc=self.stage, total=self.total, initial=self.count, file=self.screen, leave=False, bar_format=layout
            )
        self.shown.desc, self.shown.bar_format = self.stage, layout
        self.shown.n, self.shown.total = self.count, self.total
        self.shown.refresh()

    def close(self) -> None:
        if self.shown is not None:
            self.shown.close()
