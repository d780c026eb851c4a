"""A compiled sampler: its blocks, and how a chain advances through them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, pairwise
from typing import NamedTuple

import numpy as np

from auglm.numerics.variates import Rng
from auglm.sampling.core.block import Block, BlockTuning, Workspace
from auglm.sampling.core.layout import lay_out, partition
from auglm.sampling.core.system import System
from auglm.sampling.core.trace import Trace
from auglm.sampling.gibbs.block import GibbsBlock
from auglm.sampling.gibbs.ordered_block import OrderedGibbsBlock
from auglm.sampling.jumps import Mode, jump
from auglm.sampling.split_hmc.block import HmcBlock
from auglm.sampling.wide.block import WideBlock, WideTuning, WideUpdate

_PYTHON_CALL, _COMPILED_CALL = 2e5, 2e3
"""The fixed cost of visiting a block, in multiplications."""


@dataclass(eq=False)
class Chain:
    rng: Rng
    position: np.ndarray


class Tuning(NamedTuple):
    """All that warm-up has learnt. It does not change while draws are kept."""

    blocks: tuple[BlockTuning, ...]
    """One for each block. With several modes, a set for each mode, and a transition uses them all in turn."""
    transitions_per_draw: int = 1
    modes: tuple[Mode, ...] = ()
    """If there are several, a transition starts with an attempt to jump between them."""
    wide: tuple[WideTuning, ...] = ()


class Progress(NamedTuple):
    finished: int
    workspaces: list[Workspace]


class Sampler:
    """With a scheme, the main predictors get Gibbs sweeps, one after another. The rest get split HMC, together."""

    def __init__(self, system: System) -> None:
        self.system, swept = system, system.main if system.scheme else ()
        kind = OrderedGibbsBlock if system.order else GibbsBlock
        self.gibbs = [kind(system, lay_out(system, [m], f), m) for m in swept for f in partition(system, [m])]
        self.hmc = self.hmc_blocks(system.others if swept else [*range(len(system.offset))])
        self.blocks: list[Block] = [*self.gibbs, *self.hmc]
        self.wide = [WideBlock(system, plain, c) for plain, c in pairwise(system.coefficients) if c.is_wide]
        self.has_latents = bool(system.scheme and system.scheme.latent)

    def hmc_blocks(self, predictors: list[int]) -> list[HmcBlock]:
        parts = partition(self.system, predictors) if predictors else []
        return [HmcBlock(self.system, lay_out(self.system, predictors, factors)) for factors in parts]

    @cached_property
    def exact_blocks(self) -> list[Block]:
        """Blocks that give the posterior density with no latent variables, for finding modes and jumping."""
        if self.system.conjugate or not self.gibbs:
            return self.blocks
        return [*self.hmc_blocks(list(range(len(self.system.offset))))]

    def cost(self, tuning: Tuning) -> float:
        """Of one draw, roughly in multiplications."""
        calls = _PYTHON_CALL * len(tuning.blocks) if len(tuning.blocks) > 1 else _COMPILED_CALL
        costs = (block.cost(own) for block, own in zip(cycle(self.blocks), tuning.blocks))
        return (calls + sum(costs) + sum(block.cost for block in self.wide)) * tuning.transitions_per_draw

    def advance(
        self,
        chain: Chain,
        tuning: Tuning,
        draws: np.ndarray,
        stop: np.ndarray,
        rate: float = 0.0,
        latents: np.ndarray | None = None,
    ) -> Progress:
        """Fill `draws`, and `latents` shaped (draw, predictor, row) if given. Step sizes adapt at `rate`."""

        def open_blocks(out: np.ndarray, transitions: int) -> list[Workspace]:
            return [
                block.open(chain.rng, Trace(chain.position, block.layout.index, out, transitions, stop), own, rate)
                for block, own in zip(cycle(self.blocks), tuning.blocks)
            ]

        transitions, is_alone = tuning.transitions_per_draw, len(tuning.blocks) == 1 and not self.wide
        if is_alone and latents is None:
            workspaces = open_blocks(draws, transitions)
            return Progress(workspaces[0].run(), workspaces)
        # Several blocks take turns from Python, transition by transition. One returns only to have its latents kept.
        workspaces, rng = (
            open_blocks(chain.position[None], transitions if is_alone else 1),
            np.random.Generator(chain.rng),
        )
        wide = [WideUpdate(*pair, chain.rng, chain.position) for pair in zip(self.wide, tuning.wide, strict=True)]
        for draw in range(len(draws)):
            for _ in range(1 if is_alone else transitions):
                if tuning.modes:
                    jump(rng, self.exact_blocks, tuning.modes, chain.position)
                for update in wide:
                    update.run()
                if not all(workspace.run() for workspace in workspaces):
                    return Progress(draw, workspaces)
            draws[draw] = chain.position
            if latents is not None:
                for block, workspace in zip(self.gibbs, workspaces[-len(self.blocks) :], strict=False):
                    latents[draw, block.m] = workspace.state.latent
        return Progress(len(draws), workspaces)
