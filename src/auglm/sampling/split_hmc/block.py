"""A block of one or several predictors, updated by split HMC: this makes the arrays that `transition.py` works on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from auglm.numerics.variates import Rng
from auglm.priors.density import log_density
from auglm.sampling.core.block import Block, BlockTuning, Whitened, Workspace
from auglm.sampling.core.columns import TILE
from auglm.sampling.core.gaps import expand_jacobian
from auglm.sampling.core.gaussian import NO_PRECISION, Core, Data, condition, linear_term
from auglm.sampling.core.trace import Trace
from auglm.sampling.split_hmc.density import B, Tile, U, log_joint
from auglm.sampling.split_hmc.expansion import Expansion
from auglm.sampling.split_hmc.independence import Queue
from auglm.sampling.split_hmc.interpolation import KNOT, Interpolant, interpolate
from auglm.sampling.split_hmc.local_scales import LocalScales, Rows
from auglm.sampling.split_hmc.surrogate import run_surrogate
from auglm.sampling.split_hmc.transition import MOST_STEPS, HmcState, run_split_hmc


class Approximation(NamedTuple):
    """The Gaussian that stands in for the likelihood, as a function of one block's b."""

    interpolant: Interpolant
    omega: np.ndarray
    kappa: np.ndarray
    h_beyond_rows: np.ndarray
    """The last three give h anew when other blocks move."""
    gaps: np.ndarray
    """Those between thresholds, each with the width at which this approximation was made."""


@dataclass(frozen=True, eq=False)
class HmcTuning(BlockTuning):
    approximation: Approximation
    step: float
    angle: float
    target: float
    queue_length: int = 0
    """How many independent proposals are weighed at once, if they take the place of trajectories."""
    unbounded: tuple[int, ...] = ()
    """The shrunk coefficients that roam the tails of their priors."""


class HmcBlock(Block):
    def cost(self, tuning: HmcTuning) -> float:
        layout, moves, (predictors, n) = self.layout, tuning.proposal.moves, self.system.offset.shape
        if tuning.queue_length:
            return n * (40 * predictors + layout.size) + moves * layout.factorising_cost
        gradient = n * (40 * predictors + 4 * len(layout.W.table)) + 8 * tuning.approximation.interpolant.A.shape[1]
        steps = min(1.3 * tuning.angle / tuning.step + 1, MOST_STEPS)
        local = len(layout.local_index) * (40 * n * predictors + 2000) + layout.factorising_cost
        return gradient * (steps + moves) + moves * layout.factorising_cost + local * layout.has_local_scales

    def approximation(self, expansion: Expansion, position: np.ndarray) -> Approximation:
        """From the expansion, or from its concave part if the precision might fail to be positive definite."""
        found, layout = self._approximation(expansion, position), self.layout
        if expansion.is_concave:
            return found
        weakest = layout.new_conditional()
        weakest.theta[:] = position[layout.theta_index]
        weakest.theta[layout.sds] += 7
        core = layout.new_core(found.interpolant.A[0], position)
        core.local[:] += 7
        condition(core, 1.0, weakest)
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
        gaps = expand_jacobian(layout.gaps, position[layout.b_index], pattern, A, h)
        interpolant = Interpolant(A[None], np.zeros((1, layout.size)), np.empty(0, KNOT))
        self._follow(found := Approximation(interpolant, expansion.omega, expansion.kappa, h, gaps), position)[1]()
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
        core = self.layout.new_core(np.empty(interpolant.A.shape[1]), position)._replace(gaps=approximation.gaps)
        if self.layout.is_alone:
            return self.data_given(position)[0], core, interpolant, lambda: None
        interpolant = interpolant._replace(h=interpolant.h.copy())
        data, update = self._follow(approximation._replace(interpolant=interpolant), position)
        return data, core, interpolant, update

    def _local_scales(self, tuning: HmcTuning) -> LocalScales:
        layout, P, unbounded = self.layout, self.layout.priors.gaussian, np.array(tuning.unbounded, np.int64)
        at, A = layout.priors.shrunk["at"], tuning.approximation.interpolant.A[0]
        of_rows = A[layout.pattern.origin[at] + layout.pattern.tier[at]]
        curvature = np.abs(of_rows) + P.diagonal()[at - layout.size] + NO_PRECISION
        return LocalScales(Rows.like(self.system.offset), curvature, unbounded, self._directions[unbounded])

    @cached_property
    def _directions(self) -> np.ndarray:
        """For each shrunk coefficient, the change in b that raises it by one and leaves the model's others alone."""
        own = [c for c in self.system.coefficients if c.predictor in self.layout.W.table["predictor"] and not c.is_wide]
        inverses = (np.eye(c.size) if c.basis is None else np.linalg.inv(c.basis) for c in own)
        return block_diag(*(inverse.T[c.shrunk["column"]] for c, inverse in zip(own, inverses, strict=True)))

    def open(self, rng: Rng, trace: Trace, tuning: HmcTuning, rate: float) -> Workspace:
        data, core, interpolant, update = self._given(tuning.approximation, trace.position)
        proposal = tuning.proposal.for_chain(rate)
        scales = self._local_scales(tuning) if self.layout.has_local_scales else None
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
            queue=Queue(np.empty((tuning.queue_length, 3, size)), np.empty(tuning.queue_length), np.zeros(2)),
        )
        shared = rng, self.system.likelihood, data, core, proposal
        if tuning.queue_length and len(self.layout.theta_index):
            transitions = partial(run_surrogate, *shared, self.layout.new_conditional(), state, trace)
        else:
            transitions = partial(run_split_hmc, *shared, scales, state, trace)

        def run() -> int:
            update()
            return transitions()

        return Workspace(run, core, proposal, state)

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
