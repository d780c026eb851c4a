"""Moving a block's parameters between its own arrays and the chain's position."""

from typing import NamedTuple

import numpy as np

from auglm.numerics.jit import kernel


class Trace(NamedTuple):
    position: np.ndarray
    """Every parameter of the model."""
    places: np.ndarray
    """Where this block's b and theta lie in it."""
    draws: np.ndarray
    """One row is filled with the position after every so many `transitions`."""
    transitions: int
    stop: np.ndarray
    """Another thread sets its one entry to end the run early."""


@kernel
def load(trace: Trace, b: np.ndarray, theta: np.ndarray) -> None:
    for j in range(len(b)):
        b[j] = trace.position[trace.places[j]]
    for j in range(len(theta)):
        theta[j] = trace.position[trace.places[len(b) + j]]


@kernel
def store(trace: Trace, b: np.ndarray, theta: np.ndarray, draw: int) -> None:
    for j in range(len(trace.places)):
        value = b[j] if j < len(b) else theta[j - len(b)]
        trace.position[trace.places[j]] = trace.draws[draw, trace.places[j]] = value
