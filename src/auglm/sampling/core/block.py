"""What the two kinds of block have in common. A sampler updates its blocks in turn; most models have just one."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from auglm.numerics.variates import Rng
from auglm.sampling.core.columns import TILE, gram, predict
from auglm.sampling.core.gaussian import Core, Rows
from auglm.sampling.core.heavy_tails import find_leaps
from auglm.sampling.core.layout import Layout
from auglm.sampling.core.metropolis import Proposal
from auglm.sampling.core.proposal import ProposalTuning
from auglm.sampling.core.student import LEAP, Tails
from auglm.sampling.core.system import System
from auglm.sampling.core.trace import Trace


class Visit(NamedTuple):
    """One chain's working arrays for one block."""

    run: Callable[[], int]
    """Update the block given the rest of the position; returns the number of draws finished."""
    core: Core
    proposal: Proposal
    tails: Tails | None
    state: Any


class Block:
    def __init__(self, system: System, layout: Layout, offset: np.ndarray) -> None:
        self.system, self.layout, self.offset = system, layout, offset
        self.proposal = ProposalTuning.random_walk(len(layout.theta_index))
        self.leaps, self.stretches = np.empty(0, LEAP), np.empty((0, 2, len(layout.priors.gaussian) + 1))

    def open(self, rng: Rng, trace: Trace, rate: float) -> Visit:
        raise NotImplementedError

    @property
    def cost(self) -> float:
        """Of one transition, roughly in multiplications."""
        raise NotImplementedError

    @property
    def is_cheap(self) -> bool:
        """Whether updating b costs about as little as a move in theta."""
        return self.system.conjugate

    def learn(self, visits: list[Visit]) -> None:
        """Pool what the chains learnt about step sizes in a window of warm-up."""
        if len(self.layout.theta_index):
            jumps, tried = np.sum([visit.state.tally for visit in visits], axis=0)
            rest_is_cheap = self.is_cheap and not len(self.layout.rest.table)
            self.proposal = self.proposal.learn([visit.proposal for visit in visits], jumps, tried, rest_is_cheap)
        if tails := (last := visits[-1]).tails:
            self.leaps = find_leaps(self.system, self.layout, last.core, last.state.theta, tails.weights)

    def new_tails(self) -> Tails | None:
        count = len(self.layout.priors.student)
        return Tails(np.ones(count), np.ones(count), self.leaps, self.stretches) if count else None

    def rows_given(self, position: np.ndarray) -> tuple[Rows, Callable[[], None]]:
        """The rows, and a call that puts the other blocks' current terms into their offset."""
        rest, n = self.layout.rest, self.offset.shape[1]
        if not len(rest.table):
            return Rows(self.system.y, self.offset, self.layout.W), lambda: None
        offset = np.empty_like(self.offset)
        return Rows(self.system.y, offset, self.layout.W), partial(predict, rest, position, self.offset, 0, n, offset)

    def gram(self, omega: np.ndarray) -> np.ndarray:
        A = np.empty(self.layout.pattern.entries)
        gram(self.layout.W, omega, self.layout.pattern, np.empty(TILE), A)
        return A
