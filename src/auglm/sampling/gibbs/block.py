"""A block of one predictor, updated by the Gibbs sweep."""

from functools import partial

import numpy as np

from auglm.families.augmentations import Scheme
from auglm.numerics.variates import Rng
from auglm.sampling.core.block import Block, Visit
from auglm.sampling.core.columns import TILE
from auglm.sampling.core.gaussian import linear_term
from auglm.sampling.core.layout import Factors, lay_out
from auglm.sampling.core.system import System
from auglm.sampling.core.trace import Trace
from auglm.sampling.gibbs.sweep import GibbsState, run_gibbs


class GibbsBlock(Block):
    def __init__(self, system: System, scheme: Scheme, predictor: int, factors: Factors) -> None:
        order = list(range(len(system.offset)))
        order[0], order[predictor] = predictor, 0  # a scheme expects its own predictor first
        offset = system.offset[order] if predictor else system.offset
        super().__init__(system, lay_out(system, [predictor], factors, order), offset)
        self.scheme, self.predictor = scheme, predictor
        # Albert-Chib's omega is the number of trials, and the conjugate model's is one, times 1/sigma².
        self.omega_varies = not (system.conjugate or scheme.fixed_omega)
        self.A = self.gram(system.y[None, 1:])

    @property
    def cost(self) -> float:
        n, columns = self.offset.shape[1], len(self.layout.W.table)
        rows = n * (4 * columns + 200 + columns**2 * self.omega_varies) + 50 * self.system.y[1].sum()
        if self.system.conjugate:
            rows = n * 8 * columns * bool(len(self.layout.rest.table))
        return rows + (self.proposal.moves + 1) * self.layout.factorising_cost

    def open(self, rng: Rng, trace: Trace, rate: float) -> Visit:
        layout, system = self.layout, self.system
        rows, update_offset = self.rows_given(trace.position)
        core, proposal, tails = (
            layout.new_core(self.A.copy()),
            self.proposal.open(rate, trace.repeats),
            self.new_tails(),
        )
        state = GibbsState(
            b=np.zeros(layout.size),
            theta=np.zeros(len(layout.theta_index)),
            eta=np.empty_like(self.offset),
            omega=system.y[None, 1:].copy(),
            kappa=system.y[:1].copy(),
            squares=np.zeros(1),
            log_marginal=np.zeros(1),
            tile=np.empty((1, TILE)),
            tally=np.zeros(2),
            predictor=self.predictor,
            omega_varies=self.omega_varies,
            conjugate=system.conjugate,
        )
        sweeps = partial(run_gibbs, rng, self.scheme.compiled, rows, core, proposal, tails, state, trace)
        update_h = partial(linear_term, rows, state.omega, state.kappa, state.tile, core.h)

        def run() -> int:
            update_offset()
            if system.conjugate:
                state.squares[0] = update_h()
            return sweeps()

        return Visit(run, core, proposal, tails, state)

    def latent(self, visit: Visit) -> np.ndarray:
        """The truncated normals or Pólya-gamma weights of the last sweep."""
        return visit.state.omega[0, 0] if self.omega_varies else visit.state.kappa[0]
