"""The draws of group effects, laid out so that a row reads one stretch of memory."""

import numpy as np

_BLOCK = 64


class LevelTable:
    """`table[places]` is shaped (place, column, draw), where a place is a position in `used`.

    If the places are asked for `in_order`, it holds only a few levels at a time, which stay in the processor's cache.
    """

    def __init__(self, effects: np.ndarray, used: np.ndarray, in_order: bool) -> None:
        """`effects` are shaped (draw, level, column)."""
        self.effects, self.used = effects, used
        self._load(0, 0 if in_order else len(used))

    def _load(self, start: int, stop: int) -> None:
        levels = self.used[start:stop]
        self.start, self.held = start, np.empty((len(levels), self.effects.shape[2], len(self.effects)))
        for first in range(0, len(levels), _BLOCK):
            self.held[first : first + _BLOCK] = self.effects[:, levels[first : first + _BLOCK]].transpose(1, 2, 0)

    def __getitem__(self, places: np.ndarray) -> np.ndarray:
        if places[0] < self.start or places[-1] >= self.start + len(self.held):
            self._load(places[0], max(places[-1] + 1, places[0] + _BLOCK))
        return self.held[places - self.start]
