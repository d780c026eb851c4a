"""A block of one predictor, updated by the Gibbs sweep: this makes the arrays that `sweep.py` works on."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from auglm.numerics.variates import Rng
from auglm.sampling.core.block import Block, BlockTuning, Whitened, Workspace
from auglm.sampling.core.columns import TILE
from auglm.sampling.core.gaussian import Core, Data, linear_term, unwhiten
from auglm.sampling.core.layout import Layout
from auglm.sampling.core.system import System
from auglm.sampling.core.trace import Trace
from auglm.sampling.gibbs.sweep import NO_SIGMA, GibbsState, Noise, move_to, run_gibbs


class GibbsBlock(Block):
    def __init__(self, system: System, layout: Layout, m: int, columns_vary: bool = False) -> None:
        """For the m-th predictor. `columns_vary` says that the system's arrays may change between sweeps."""
        table = layout.W.table.copy()
        table["predictor"] = 0  # omega and kappa are for this predictor alone
        super().__init__(system, replace(layout, W=layout.W._replace(table=table)))
        assert system.scheme
        self.m, fixed = m, system.scheme.fixed_omega
        self.omega_varies = columns_vary or not (system.conjugate or fixed)
        self.omega = np.array(fixed(system.y) if fixed else np.ones(system.y.shape[1]), ndmin=3)
        self.A = np.empty(layout.pattern.entries) if self.omega_varies else self.gram(self.omega)

    def cost(self, tuning: BlockTuning) -> float:
        n, columns = self.system.y.shape[1], len(self.layout.W.table)
        rows = n * (4 * columns + 200 + columns**2 * self.omega_varies) + 50 * self.omega.sum()
        if self.system.conjugate:
            rows = 0 if self.layout.is_alone else n * 8 * columns
        return rows + (tuning.proposal.moves + 1) * self.layout.factorising_cost

    def _given(self, position: np.ndarray) -> tuple[Data, Core, Noise, Callable[[], None]]:
        """One chain's own arrays, and the call to make whenever the other blocks have moved."""
        system, (data, update_offset), work = self.system, self.data_given(position), np.empty((1, TILE))
        core, sigma = self.layout.new_core(self.A.copy(), position), self.layout.sigma
        noise = Noise(NO_SIGMA if sigma is None else sigma, system.observations, np.zeros(1))

        def update() -> None:
            update_offset()
            if system.conjugate:
                noise.squares[0] = linear_term(data.W, data.offset, self.omega, system.y[:1], work, core.h)

        return data, core, noise, update

    def open(self, rng: Rng, trace: Trace, tuning: BlockTuning, rate: float) -> Workspace:
        layout, (data, core, noise, update), n = self.layout, self._given(trace.position), self.system.y.shape[1]
        proposal = tuning.proposal.for_chain(rate)
        shrunk = layout.priors.shrunk if layout.has_local_scales else None
        expansion = np.empty((2, layout.size)) if self.system.scheme and self.system.scheme.is_expanded else None
        state = GibbsState(
            b=np.zeros(layout.size),
            current=layout.new_conditional(),
            proposed=layout.new_conditional(),
            u=np.zeros(layout.size),
            m=self.m,
            eta=np.empty_like(data.offset),
            latent=np.empty(n),
            omega=np.empty((1, 1, n)),
            kappa=np.empty((1, n)),
            omega_varies=self.omega_varies,
            noise=noise,
            work=np.empty((1, TILE)),
        )
        sweeps = partial(run_gibbs, rng, self.system.augment, data, core, proposal, shrunk, expansion, state, trace)

        def run() -> int:
            update()
            if len(state.eta) > 1:  # the other predictors are all offset
                state.eta[:] = data.offset
            return sweeps()

        return Workspace(run, core, proposal, state)

    def whitened(self, approximation: None, position: np.ndarray) -> Whitened:
        """Only for a conjugate model, whose Gaussian core is exact."""
        _, core, noise, update = self._given(position)
        update()
        return _Conjugate(self.layout, core, noise, position)


class _Conjugate(Whitened):
    def __init__(self, layout: Layout, core: Core, noise: Noise, position: np.ndarray) -> None:
        self.noise = noise
        super().__init__(layout, core, position)

    def log_marginal(self, theta: np.ndarray) -> float:
        self.given.theta[:] = theta
        self.of_theta = move_to(self.core, self.noise, self.given)
        return self.of_theta

    def log_density(self, u: np.ndarray) -> float:
        unwhiten(self.core.pattern, self.given.L, self.given.c, u, self.b)
        return self.of_theta - u @ u / 2
