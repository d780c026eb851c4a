"""What the two kinds of block have in common. A sampler updates its blocks in turn; most models have just one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from auglm.numerics.variates import Rng
from auglm.sampling.core.columns import TILE, gram, predict
from auglm.sampling.core.gaps import lift_order
from auglm.sampling.core.gaussian import Core, Data, whiten
from auglm.sampling.core.layout import Layout
from auglm.sampling.core.metropolis import Proposal
from auglm.sampling.core.system import System
from auglm.sampling.core.trace import Trace


@dataclass(frozen=True, eq=False)
class BlockTuning:
    """What warm-up has learnt for one block. Chains work on copies."""

    proposal: Proposal


class Workspace(NamedTuple):
    """One chain's working arrays for one block."""

    run: Callable[[], int]
    """Update the block given the rest of the position; returns the number of draws finished."""
    core: Core
    proposal: Proposal
    state: Any


class Block(ABC):
    def __init__(self, system: System, layout: Layout) -> None:
        self.system, self.layout = system, layout

    @abstractmethod
    def open(self, rng: Rng, trace: Trace, tuning: Any, rate: float) -> Workspace:
        """Step sizes adapt at `rate`."""

    @abstractmethod
    def cost(self, tuning: Any) -> float:
        """Of one transition, roughly in multiplications."""

    @abstractmethod
    def whitened(self, approximation: Any, position: np.ndarray) -> Whitened:
        """With the other blocks as they are in `position`."""

    def data_given(self, position: np.ndarray) -> tuple[Data, Callable[[], None]]:
        """The data, and a call that puts the other blocks' current terms into their offset."""
        system, layout = self.system, self.layout
        if layout.is_alone:
            return Data(system.y, system.offset, layout.W), lambda: None
        offset, n = np.empty_like(system.offset), system.y.shape[1]
        return Data(system.y, offset, layout.W), partial(predict, layout.rest, position, system.offset, 0, n, offset)

    def gram(self, omega: np.ndarray) -> np.ndarray:
        A = np.empty(self.layout.pattern.entries)
        gram(self.layout.W, omega, self.layout.pattern, np.empty(TILE), A)
        return A


class Whitened(ABC):
    """A block's coordinates (theta, u), where b = L⁻ᵀ(c + u), for Python to move in."""

    def __init__(self, layout: Layout, core: Core, position: np.ndarray) -> None:
        self.layout, self.core, self.given = layout, core, layout.new_conditional()
        self.b = position[layout.b_index]
        self.log_marginal(position[layout.theta_index])

    @abstractmethod
    def log_marginal(self, theta: np.ndarray) -> float:
        """Move to this theta, and return its log-density with b integrated out of the Gaussian core."""

    @abstractmethod
    def log_density(self, u: np.ndarray) -> float:
        """Move to this u, and return the true log-density of (theta, u)."""

    def u_of(self, position: np.ndarray) -> np.ndarray:
        b = position[self.layout.b_index]
        if len(self.core.gaps):
            lift_order(self.core.gaps, b)
        whiten(self.core.pattern, self.given.L, self.given.c, b, u := np.empty_like(self.b))
        return u

    def write(self, position: np.ndarray) -> None:
        position[self.layout.b_index], position[self.layout.theta_index] = self.b, self.given.theta
        position[self.layout.local_index] = self.core.local
