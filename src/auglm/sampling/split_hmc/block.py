"""A block of one or several predictors, updated by split HMC: this makes the arrays that `transition.py` works on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from auglm.numerics.variates import Rng
from auglm.priors.density import log_density
from auglm.sampling.core.block import Block, BlockTuning, Whitened, Workspace
from auglm.sampling.core.columns import TILE
from auglm.sampling.core.gaussian import Core, Data, condition, linear_term
from auglm.sampling.core.trace import Trace
from auglm.sampling.split_hmc.density import B, Tile, U, log_joint
from auglm.sampling.split_hmc.expansion import Expansion
from auglm.sampling.split_hmc.independence import Queue
from auglm.sampling.split_hmc.interpolation import KNOT, Interpolant, interpolate
from auglm.sampling.split_hmc.transition import MOST_STEPS, HmcState, run_split_hmc


class Approximation(NamedTuple):
    """The Gaussian that stands in for the likelihood, as a function of one block's b."""

    interpolant: Interpolant
    omega: np.ndarray
    kappa: np.ndarray
    h_beyond_rows: np.ndarray
    """The last three give h anew when other blocks move."""


@dataclass(frozen=True, eq=False)
class HmcTuning(BlockTuning):
    approximation: Approximation
    step: float
    angle: float
    target: float
    queue_length: int = 0
    """How many independent proposals are weighed at once, if they take the place of trajectories."""


class HmcBlock(Block):
    def cost(self, tuning: HmcTuning) -> float:
        layout, moves, (predictors, n) = self.layout, tuning.proposal.moves, self.system.offset.shape
        if tuning.queue_length:
            return n * (40 * predictors + layout.size)
        gradient = n * (40 * predictors + 4 * len(layout.W.table)) + 8 * tuning.approximation.interpolant.A.shape[1]
        steps = min(1.3 * tuning.angle / tuning.step + 1, MOST_STEPS)
        return gradient * (steps + moves) + (moves + bool(tuning.tails)) * layout.factorising_cost

    def approximation(self, expansion: Expansion, position: np.ndarray) -> Approximation:
        """From the expansion, or from its concave part if the precision might fail to be positive definite."""
        found, layout = self._approximation(expansion, position), self.layout
        if expansion.is_concave:
            return found
        weakest = layout.new_conditional()
        weakest.theta[:] = position[layout.theta_index]
        weakest.theta[layout.sds] += 7
        condition(layout.new_core(found.interpolant.A[0], student_weight=1e-6), 1.0, weakest)
        return found if np.isfinite(weakest.log_weight[0]) else self._approximation(expansion.concave(), position)

    def _approximation(self, expansion: Expansion, position: np.ndarray) -> Approximation:
        layout, pattern, h = self.layout, self.layout.pattern, np.zeros(self.layout.size)
        A = self.gram(expansion.omega)
        for j, density in zip(layout.priors.constants, layout.priors.of_constants, strict=True):
            x = position[layout.index[j]]
            slope = log_density(density, x)[1]
            curvature = (slope - log_density(density, x + 1e-5)[1]) / 1e-5
            A[pattern.origin[j] + pattern.tier[j]] += curvature
            h[j] = slope + curvature * x
        interpolant = Interpolant(A[None], np.zeros((1, layout.size)), np.empty(0, KNOT))
        self._follow(found := Approximation(interpolant, expansion.omega, expansion.kappa, h), position)[1]()
        return found

    def _follow(self, approximation: Approximation, position: np.ndarray) -> tuple[Data, Callable[[], None]]:
        """The data, and a call that brings them and the approximation's h up to date with the other blocks."""
        (data, update_offset), work = self.data_given(position), np.empty((len(self.system.offset), TILE))
        h = approximation.interpolant.h[0]

        def update() -> None:
            update_offset()
            linear_term(data.W, data.offset, approximation.omega, approximation.kappa, work, h)
            h[:] += approximation.h_beyond_rows

        return data, update

    def _given(self, approximation: Approximation, position: np.ndarray) -> tuple[Data, Core, Interpolant, Callable]:
        """One chain's own arrays, and the call to make whenever the other blocks have moved."""
        interpolant = approximation.interpolant
        core = self.layout.new_core(np.empty(interpolant.A.shape[1]))
        if self.layout.is_alone:
            return self.data_given(position)[0], core, interpolant, lambda: None
        interpolant = interpolant._replace(h=interpolant.h.copy())
        data, update = self._follow(approximation._replace(interpolant=interpolant), position)
        return data, core, interpolant, update

    def open(self, rng: Rng, trace: Trace, tuning: HmcTuning, rate: float) -> Workspace:
        data, core, interpolant, update = self._given(tuning.approximation, trace.position)
        proposal, tails = tuning.proposal.for_chain(rate), tuning.tails and tuning.tails.for_chain()
        size = self.layout.size
        state = HmcState(
            interpolant=interpolant,
            current=self.layout.new_conditional(),
            proposed=self.layout.new_conditional(),
            point=np.zeros((3, size)),
            trial=np.zeros((3, size)),
            momentum=np.zeros(size),
            normal=np.zeros(size) if self.system.family.is_bounded else None,
            tile=Tile.for_predictors(len(data.offset)),
            step=np.array([tuning.step]),
            angle=tuning.angle,
            target=tuning.target,
            queue=Queue(np.empty((tuning.queue_length, 3, size)), np.empty(tuning.queue_length)),
        )
        transitions = partial(run_split_hmc, rng, self.system.likelihood, data, core, proposal, tails, state, trace)

        def run() -> int:
            update()
            return transitions()

        return Workspace(run, core, proposal, tails, state)

    def whitened(self, approximation: Approximation, position: np.ndarray) -> Whitened:
        return _Approximate(self, approximation, position)


class _Approximate(Whitened):
    def __init__(self, block: HmcBlock, approximation: Approximation, position: np.ndarray) -> None:
        self.data, core, self.interpolant, update = block._given(approximation, position)
        self.point, self.tile = np.zeros((3, block.layout.size)), Tile.for_predictors(len(self.data.offset))
        self.likelihood = block.system.likelihood
        update()
        super().__init__(block.layout, core, position)

    def log_marginal(self, theta: np.ndarray) -> float:
        self.given.theta[:] = theta
        interpolate(self.interpolant, self.given.theta, self.core.A, self.core.h)
        condition(self.core, 1.0, self.given)
        return self.given.log_weight[0] + self.given.c @ self.given.c / 2

    def log_density(self, u: np.ndarray) -> float:
        self.point[U], self.b = u, self.point[B]
        return log_joint(self.likelihood, self.data, self.core, self.given, self.tile, self.point)
