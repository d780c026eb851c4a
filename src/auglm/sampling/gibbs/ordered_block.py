"""A Gibbs block whose every sweep starts with the thresholds: this makes the arrays that `cowles.py` works on."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from auglm.numerics.variates import Rng
from auglm.sampling.core.block import BlockTuning, Workspace
from auglm.sampling.core.gaussian import Core, Data
from auglm.sampling.core.layout import columns_of
from auglm.sampling.core.order import Order
from auglm.sampling.core.trace import Trace
from auglm.sampling.gibbs.block import GibbsBlock
from auglm.sampling.gibbs.cowles import CowlesState, draw_thresholds
from auglm.sampling.gibbs.sweep import Noise

_PYTHON_CALLS = 4e5


class OrderedGibbsBlock(GibbsBlock):
    @property
    def order(self) -> Order:
        assert self.system.order
        return self.system.order

    def cost(self, tuning: BlockTuning) -> float:
        return super().cost(tuning) + 300 * len(self.order.classes) + _PYTHON_CALLS

    def _given(self, position: np.ndarray) -> tuple[Data, Core, Noise, Callable[[], None]]:
        """The thresholds' prior ties them to the intercept, whose prior mean must therefore follow them."""
        (data, core, noise, update_offset), order = super()._given(position), self.order
        coefficients, P = self.layout.b_index[self.layout.size - len(core.P) :], core.P.copy()
        pull = order.rows_on(coefficients).T @ order.normal[:, order.free]

        def update() -> None:
            update_offset()
            P[:, -1] = core.P[:, -1] - pull @ position[order.free]

        return data, core._replace(P=P), noise, update

    def open(self, rng: Rng, trace: Trace, tuning: BlockTuning, rate: float) -> Workspace:
        system, order, position = self.system, self.order, trace.position
        rest = super().open(rng, trace._replace(draws=position[None], transitions=1), tuning, rate)
        data = Data(system.y, system.offset, columns_of(system, system.effects, system.coefficients))
        state, likelihood = _new_state(order, position), system.likelihood

        def run() -> int:
            for draw in range(len(trace.draws)):
                for _ in range(trace.transitions):
                    draw_thresholds(rng, likelihood, data, state)
                    if not rest.run():
                        return draw
                trace.draws[draw] = position
            # The sweep measures latents from the anchor. Users see them on the scale of the reported thresholds.
            rest.state.latent[:] += self.omega[0, 0] * (
                order.level[:-1] @ position[: len(order.level) - 1] - order.level[-1]
            )
            return len(trace.draws)

        return rest._replace(run=run)


def _typical_steps(counts: np.ndarray) -> np.ndarray:
    """Each threshold's conditional sd if there were no predictors, which tend to widen it."""
    counts = counts + 1
    density = np.exp(-(ndtri(np.cumsum(counts)[:-1] / counts.sum()) ** 2) / 2) / np.sqrt(2 * np.pi)
    return 1.5 / (counts.sum() * density * np.sqrt(1 / counts[:-1] + 1 / counts[1:]))


def _new_state(order: Order, position: np.ndarray) -> CowlesState:
    size, n = len(order.counts) - 1, len(order.classes)
    t = np.concatenate([[-np.inf], np.zeros(size), [np.inf]])
    return CowlesState(
        position=position,
        anchor=order.anchor,
        classes=order.classes,
        t=t,
        proposed=t.copy(),
        typical_steps=_typical_steps(order.counts),
        steps=np.empty(size),
        by_class=np.empty((2, size + 1)),
        prior=order.normal,
        eta=np.empty((3, n)),
        log_p=np.empty(n),
        score=np.empty((3, n)),
    )
