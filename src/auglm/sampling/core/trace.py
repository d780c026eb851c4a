"""Moving a block's parameters between its own arrays and the chain's position."""

from typing import NamedTuple

import numpy as np

from auglm.numerics.jit import kernel


class Trace(NamedTuple):
    position: np.ndarray
    """Every parameter of the model."""
    places: np.ndarray
    """Where this block's b, theta and log local scales lie in it."""
    draws: np.ndarray
    """One row is filled with the position after every so many `transitions`."""
    transitions: int
    stop: np.ndarray
    """Another thread sets its one entry to end the run early."""


@kernel
def load(trace: Trace, b: np.ndarray, theta: np.ndarray, local: np.ndarray) -> None:
    at = 0
    for part in (b, theta, local):
        for j in range(len(part)):
            part[j] = trace.position[trace.places[at + j]]
        at += len(part)


@kernel
def store(trace: Trace, b: np.ndarray, theta: np.ndarray, local: np.ndarray, draw: int) -> None:
    at = 0
    for part in (b, theta, local):
        for j in range(len(part)):
            trace.position[trace.places[at + j]] = trace.draws[draw, trace.places[at + j]] = part[j]
        at += len(part)
