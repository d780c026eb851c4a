"""A block of one or several predictors, updated by split HMC."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from auglm.families.likelihood import Tile
from auglm.numerics.variates import Rng
from auglm.sampling.core.block import Block, Visit
from auglm.sampling.core.columns import TILE
from auglm.sampling.core.gaussian import Core, Rows, condition, linear_term
from auglm.sampling.core.layout import Factors, lay_out
from auglm.sampling.core.system import System
from auglm.sampling.core.trace import Trace
from auglm.sampling.split_hmc.approximation import Approximation
from auglm.sampling.split_hmc.density import B, U, log_joint, whiten
from auglm.sampling.split_hmc.guide import ANCHOR, Guide, follow
from auglm.sampling.split_hmc.independence import Queue
from auglm.sampling.split_hmc.transition import MOST_STEPS, HmcState, run_split_hmc

USUAL_ANGLE = 1.2 * math.pi / 2
"""A little over a quarter turn: the overshoot makes up for the draws that a rejection repeats."""
_QUEUE = 32


class HmcBlock(Block):
    def __init__(self, system: System, predictors: list[int], factors: Factors) -> None:
        super().__init__(system, lay_out(system, predictors, factors), system.offset)
        self.step, self.angle = 1.0, USUAL_ANGLE
        # Rejections fall mostly in the tails. With groups, u mixes faster than theta anyway, so steps may be bolder.
        # Against a bound, a trajectory may also end outside, which only very short steps would prevent.
        self.target = 0.85 if system.family.is_bounded else 0.9 if len(self.layout.theta_index) else 0.93
        self.coefficients = [c for c in system.coefficients if c.predictor in predictors]
        self.queued = 0
        """How many independent proposals are weighed at once, if they take the place of trajectories."""

    def try_independence(self) -> None:
        """`learn` ends the trial if too many are rejected. With few columns, a gradient costs little more."""
        layout, priors = self.layout, self.layout.priors
        plain = not (len(priors.effects) or len(priors.student) or len(layout.rest.table))
        if plain and not self.system.family.is_bounded and 8 <= layout.size <= self.offset.shape[1] / 100:
            self.queued = _QUEUE

    @property
    def is_nearly_gaussian(self) -> bool:
        return bool(self.queued) or self.step >= 1.25 * USUAL_ANGLE

    @property
    def is_cheap(self) -> bool:
        return self.step > 0.75 * self.angle

    @property
    def cost(self) -> float:
        layout, moves = self.layout, self.proposal.moves
        if self.queued:
            return self.offset.size * 40 + self.offset.shape[1] * layout.size
        gradient = self.offset.size * 40 + self.offset.shape[1] * 4 * len(layout.W.table) + 8 * self.guide.A.shape[1]
        steps = min(1.3 * self.angle / self.step + 1, MOST_STEPS)
        return (
            gradient * (steps + moves) + (moves + bool(moves or len(layout.priors.student))) * layout.factorising_cost
        )

    def guide_by(self, approximation: Approximation, position: np.ndarray) -> None:
        """Take A and h from the approximation, or from its concave part if Q might fail to be positive definite."""
        self._set(approximation, position)
        if approximation.omega.min() < 0:
            wide = position[self.layout.theta_index]
            wide[self.layout.sds] += 7
            if not math.isfinite(condition(self.layout.new_core(self.guide.A[0], student_weight=1e-6), wide, 1.0)):
                self._set(approximation.concave(), position)

    def _set(self, approximation: Approximation, position: np.ndarray) -> None:
        self.omega, self.kappa = approximation.omega, approximation.kappa
        self.guide = Guide(self.gram(self.omega)[None], np.zeros((1, self.layout.size)), np.empty(0, ANCHOR))
        self.h_beyond_rows = np.zeros(self.layout.size)
        if len(self.layout.priors.auxiliary):
            self.guide.A[0, -1] += approximation.auxiliary[0]
            self.h_beyond_rows[-1] = approximation.auxiliary[1]
        self._follow(position, self.guide)[1]()

    def _follow(self, position: np.ndarray, guide: Guide) -> tuple[Rows, Callable[[], None]]:
        """The rows, and a call that brings them and the guide's h up to date with the other blocks."""
        (rows, update_offset), residual = self.rows_given(position), np.empty((len(self.offset), TILE))

        def update() -> None:
            update_offset()
            linear_term(rows, self.omega, self.kappa, residual, guide.h[0])
            guide.h[0] += self.h_beyond_rows

        return rows, update

    def given(self, position: np.ndarray) -> tuple[Rows, Guide, Core, Callable[[], None]]:
        """One chain's rows, guide and core, and the call to make whenever the other blocks have moved."""
        core = self.layout.new_core(np.empty(self.guide.A.shape[1]))
        if not len(self.layout.rest.table):
            return self.rows_given(position)[0], self.guide, core, lambda: None
        guide = self.guide._replace(h=self.guide.h.copy())
        rows, update = self._follow(position, guide)
        return rows, guide, core, update

    def open(self, rng: Rng, trace: Trace, rate: float) -> Visit:
        rows, guide, core, update = self.given(trace.position)
        proposal, tails, size = self.proposal.open(rate, trace.repeats), self.new_tails(), self.layout.size
        state = HmcState(
            guide=guide,
            point=np.zeros((3, size)),
            trial=np.zeros((3, size)),
            momentum=np.zeros(size),
            theta=np.zeros(len(self.layout.theta_index)),
            tile=Tile.for_predictors(len(self.offset)),
            tally=np.zeros(2),
            step=np.array([self.step]),
            angle=self.angle,
            target=self.target,
            bounded=self.system.family.is_bounded,
            queue=Queue(np.empty((self.queued, 3, size)), np.empty(self.queued)),
        )
        transitions = partial(run_split_hmc, rng, self.system.likelihood, rows, core, proposal, tails, state, trace)

        def run() -> int:
            update()
            return transitions()

        return Visit(run, core, proposal, tails, state)

    def learn(self, visits: list[Visit]) -> None:
        super().learn(visits)
        if self.queued and np.divide(*np.sum([visit.state.tally for visit in visits], axis=0)) < 0.88:
            self.queued = 0
        self.step = max(math.exp(sum(math.log(visit.state.step[0]) for visit in visits) / len(visits)), 1e-8)


class Whitened:
    """A block's coordinates u, for Python to move in. The other blocks stay as they are in `position`."""

    def __init__(self, block: HmcBlock, position: np.ndarray) -> None:
        self.block, self.b_index = block, block.layout.index[: block.layout.size]
        self.rows, self.guide, self.core, update = block.given(position)
        self.point, self.tile = np.zeros((3, block.layout.size)), Tile.for_predictors(len(block.offset))
        update()
        self.take_theta(position)

    def take_theta(self, position: np.ndarray) -> None:
        follow(self.guide, theta := position[self.block.layout.theta_index], self.core.A, self.core.h)
        condition(self.core, theta, 1.0)

    def u_of(self, position: np.ndarray) -> np.ndarray:
        self.point[B] = position[self.b_index]
        whiten(self.core.pattern, self.core.L, self.core.c, self.point)
        return self.point[U].copy()

    def log_density(self, u: np.ndarray) -> float:
        self.point[U] = u
        return log_joint(self.block.system.likelihood, self.rows, self.core, self.tile, self.point)

    def write(self, position: np.ndarray) -> None:
        """Put into `position` the b whose density was last taken."""
        position[self.b_index] = self.point[B]
