"""Thresholds as the compiled samplers hold them.

One threshold, the anchor, is held at zero, and the predictor gets an intercept in its place. A position starts with
that intercept, and then has the other thresholds and the slopes. The rows of `Order` act on those entries.
"""

from typing import NamedTuple

import numpy as np

from auglm.sampling.core.gaps import FIXED, GAP


class Order(NamedTuple):
    anchor: int
    counts: np.ndarray
    """The rows in each class."""
    classes: np.ndarray
    """Each row's."""
    level: np.ndarray
    """[r | shift], where r·b - shift is the anchor's value as the model reports it."""
    normal: np.ndarray
    """The thresholds' prior: a row [r | shift] for each r·b - shift ~ N(0, 1)."""

    @property
    def free(self) -> slice:
        """Where the free thresholds lie in the position."""
        return slice(1, len(self.counts) - 1)

    def look_ups(self) -> tuple[np.ndarray, np.ndarray]:
        """Whether each row's lower and upper thresholds are free ones, and which they are; both shaped (2, row)."""
        bounds, size = np.array([self.classes - 1, self.classes]), len(self.counts) - 1
        codes = np.clip(bounds - (bounds > self.anchor), 0, max(size - 2, 0))
        return (bounds >= 0) & (bounds < size) & (bounds != self.anchor), codes.astype(np.uint32)

    def centred(self, positions: np.ndarray) -> np.ndarray:
        """Every threshold, as it would be with the columns centred and no intercept."""
        return np.insert(positions[..., self.free], self.anchor, 0.0, axis=-1) - positions[..., :1]

    def set_centred(self, position: np.ndarray, thresholds: np.ndarray) -> None:
        position[0] = -thresholds[self.anchor]
        position[self.free] = np.delete(thresholds, self.anchor) + position[0]

    def with_mean_gaps(self, positions: np.ndarray) -> np.ndarray:
        """A rare class's curvature grows without bound as its gap closes, so its mean over draws is no guide."""
        positions = positions.copy()
        positions[:, self.free] = positions[:, self.free].mean(axis=0)
        return positions

    def gaps(self, index: np.ndarray) -> np.ndarray:
        """For a b made of these entries of the position."""
        entries = np.flatnonzero((index >= self.free.start) & (index < self.free.stop))
        sides = entries[: self.anchor][::-1], entries[self.anchor :]
        return np.array([(*pair, 0.0) for side in sides for pair in zip(side, [FIXED, *side], strict=False)], GAP)

    def rows_on(self, entries: np.ndarray) -> np.ndarray:
        """The prior's r for these entries of the position."""
        return self.normal[:, :-1] @ (np.arange(len(self.level) - 1)[:, None] == entries)

    def prior_on(self, entries: np.ndarray) -> np.ndarray:
        """[P0 | P0 b0] for these entries of the position, with any others at zero."""
        r = self.rows_on(entries)
        return r.T @ np.column_stack([r, self.normal[:, -1]])
