"""A block of one or several predictors, updated by split HMC."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import block_diag

from auglm.engines.approximation import Approximation, approximate
from auglm.engines.block import Block, Visit
from auglm.engines.layout import Factors, lay_out
from auglm.engines.system import System
from auglm.kernels.columns import TILE
from auglm.kernels.core import Core, Rows, condition, linear_term
from auglm.kernels.split_hmc import MOST_STEPS, B, HmcState, Tile, U, log_joint, run_split_hmc
from auglm.kernels.trace import Trace
from auglm.numerics.cholesky import multiply_transposed
from auglm.numerics.variates import Rng

QUARTER_TURN = math.pi / 2


class HmcBlock(Block):
    def __init__(self, system: System, predictors: list[int], factors: Factors) -> None:
        super().__init__(system, lay_out(system, predictors, factors), system.offset)
        self.step, self.angle = 1.0, QUARTER_TURN
        # Rejections fall mostly in the tails. With groups, u mixes faster than theta anyway, so steps may be bolder.
        # Against a bound, a trajectory may also end outside, which only very short steps would prevent.
        self.target = 0.85 if len(self.layout.theta_index) or system.family.is_bounded else 0.93
        self.predictors, self.stretches = predictors, np.empty((0, 2, len(self.layout.priors.gaussian) + 1))

    @property
    def cost(self) -> float:
        layout, moves = self.layout, self.proposal.moves
        gradient = self.offset.size * 40 + self.offset.shape[1] * 4 * len(layout.W.table) + 8 * len(self.A)
        steps = min(1.3 * self.angle / self.step + 1, MOST_STEPS)
        return (
            gradient * (steps + moves) + (moves + bool(moves or len(layout.priors.student))) * layout.factorising_cost
        )

    def guide_by(self, approximation: Approximation, position: np.ndarray) -> None:
        """Take A and h from the approximation, or from its concave part if Q might fail to be positive definite."""
        self._set(approximation)
        if approximation.omega.min() < 0:
            wide = position[self.layout.theta_index]
            for effects in self.layout.priors.effects[self.layout.priors.effects["theta"] >= 0]:
                wide[effects["theta"] : effects["theta"] + effects["k"]] += 7
            if not math.isfinite(condition(self.layout.new_core(self.A, student_weight=1e-6), wide, 1.0)):
                self._set(approximation.concave())

    def _set(self, approximation: Approximation) -> None:
        self.omega, self.kappa = approximation.omega, approximation.kappa
        self.A, self.extra_h = self.gram(self.omega), np.zeros(self.layout.size)
        if len(self.layout.priors.auxiliary):
            self.A[-1] += approximation.auxiliary[0]
            self.extra_h[-1] = approximation.auxiliary[1]

    def _core_given(self, position: np.ndarray) -> tuple[Rows, Core, Callable[[], None]]:
        """The rows and the core, and a call that brings both up to date with the other blocks."""
        rows, update_offset = self.rows_given(position)
        core = self.layout.new_core(self.A)
        update_h = linear_term.bind(rows, self.omega, self.kappa, np.empty((len(self.offset), TILE)), core.h)

        def update() -> None:
            update_offset()
            update_h()
            core.h[:] += self.extra_h

        return rows, core, update

    def _new_tile(self) -> Tile:
        return Tile(np.empty((len(self.offset), TILE)), np.empty(TILE), np.empty((len(self.offset), TILE)))

    def open(self, rng: Rng, trace: Trace, rate: float) -> Visit:
        rows, core, update = self._core_given(trace.position)
        proposal, size = self.proposal.open(rate), self.layout.size
        state = HmcState(
            point=np.zeros((3, size)),
            trial=np.zeros((3, size)),
            momentum=np.zeros(size),
            theta=np.zeros(len(self.layout.theta_index)),
            tile=self._new_tile(),
            tally=np.zeros(2),
            step=np.array([self.step]),
            angle=self.angle,
            target=self.target,
            bounded=self.system.family.is_bounded,
            stretches=self.stretches,
        )
        transitions = run_split_hmc.bind(rng, self.system.likelihood, rows, core, proposal, state, trace)

        def run() -> int:
            update()
            return transitions()

        return Visit(run, proposal, state)

    def learn(self, visits: list[Visit]) -> None:
        super().learn(visits)
        self.step = max(math.exp(np.mean([math.log(visit.state.step[0]) for visit in visits])), 1e-8)

    def _around(self, position: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], tuple[float, np.ndarray]]]:
        """u at this position, and the function from any u to the log-density and b there."""
        rows, core, update = self._core_given(position)
        update()
        condition(core, position[self.layout.theta_index], 1.0)
        point, u = np.zeros((3, self.layout.size)), np.empty(self.layout.size)
        multiply_transposed(core.pattern, core.L, position[self.layout.index[: len(u)]], u)
        evaluate = log_joint.bind(self.system.likelihood, rows, core, self._new_tile(), point, False)

        def at(u: np.ndarray) -> tuple[float, np.ndarray]:
            point[U] = u
            return evaluate(), point[B]

        return u - core.c, at

    def _move(self, position: np.ndarray, aim: np.ndarray | float, slack: float) -> float:
        """Move u towards `aim`, halving the step until the log-density falls by at most `slack`. Returns the rise."""
        u, at = self._around(position)
        before = at(u)[0]
        for halvings in range(self.system.family.is_bounded, 50):  # a whole step could land on a bound, and stick
            after, b = at(u + (aim - u) / 2**halvings)
            if before - slack <= after < np.inf:
                position[self.layout.index[: len(b)]] = b
                return after - before
        return 0.0

    def climb(self, position: np.ndarray) -> None:
        """Newton's method for the mode of b given theta. The approximation's own mode is at u = 0."""
        for _ in range(100):
            self.guide_by(approximate(self.system, position[None]), position)
            if self._move(position, 0.0, slack=0.0) < 0.05:
                return

    def scatter(self, position: np.ndarray, rng: np.random.Generator) -> None:
        """Move to a random start, a little wider than the approximation, that lies inside the support."""
        size = self.layout.size
        self._move(position, rng.standard_normal(size) * math.sqrt(1 + 2 / math.sqrt(size + 1)), slack=20 + 2 * size)

    def find_heavy_tails(self, positions: np.ndarray) -> None:
        """Stretch each Student-t coefficient whose draws spread about as widely as its prior, or more."""
        student, p = self.layout.priors.student, len(self.layout.priors.gaussian)
        if not len(student):
            return
        own = [c for c in self.system.coefficients if c.predictor in self.predictors]
        inverse = np.linalg.inv(block_diag(*(np.eye(c.size) if c.basis is None else c.basis for c in own)))
        directions = np.pad((inverse @ np.linalg.pinv(student[:, :p] @ inverse)).T, [(0, 0), (0, 1)])
        z = positions[:, self.layout.index[self.layout.size - p : self.layout.size]] @ student[:, :p].T
        self.stretches = np.stack([student[:, : p + 1], directions], axis=1)[z.std(axis=0) > 0.7].copy()

    def match_spread(self, positions: np.ndarray) -> None:
        """Where draws of a model without groups spread far more than the curvature suggests, as under separation,
        lengthen the trajectories. Where they spread far less, as against a bound, add the missing precision."""
        n, p = len(positions), self.layout.size
        if len(self.layout.priors.effects) or n < 12 * p:
            return
        b, upper = positions[:, self.layout.index[:p]], np.triu_indices(p)
        core = self.layout.new_core(self.A)
        condition(core, np.empty(0), 1.0)
        Lt = np.zeros((p, p))
        Lt[upper] = core.L
        np.fill_diagonal(Lt, 1 / Lt.diagonal())
        variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(Lt @ b.T)))
        noise = math.sqrt(3 * p / n)  # how far the extreme sds of a sample stray by chance
        narrow = (variances > 1e-12) & (variances < 0.6 * (1 - noise) ** 2)
        missing = directions[:, narrow].T @ Lt * np.sqrt(1 / variances[narrow] - 1)[:, None]
        self.A += (missing.T @ missing)[upper]
        self.extra_h += missing.T @ (missing @ b.mean(axis=0))
        self.angle = QUARTER_TURN * float(
            np.clip(math.sqrt(variances[-1]) / (1 + noise / 2), 1, 2 if len(self.stretches) else 6)
        )
