"""A compiled sampler: its blocks, and how a chain advances through them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from auglm.families.augmentations import Scheme
from auglm.numerics.variates import Rng
from auglm.sampling.core.block import Block, Visit
from auglm.sampling.core.heavy_tails import find_stretches
from auglm.sampling.core.layout import partition
from auglm.sampling.core.system import System
from auglm.sampling.core.trace import Trace
from auglm.sampling.gibbs.block import GibbsBlock
from auglm.sampling.refusals import refuse_too_many_curvatures, refuse_vanishing_noise
from auglm.sampling.split_hmc.approximation import approximate
from auglm.sampling.split_hmc.block import HmcBlock
from auglm.sampling.split_hmc.start import climb, scatter
from auglm.sampling.tuning.spread import anchor, match_spread

_MOST_EXPANSIONS = 32


@dataclass(eq=False)
class Chain:
    rng: Rng
    position: np.ndarray


class Progress(NamedTuple):
    finished: int
    visits: list[Visit]


class Sampler:
    """With a scheme, the main predictors get Gibbs sweeps, one after another. The rest get split HMC, together."""

    def __init__(self, system: System, scheme: Scheme | None) -> None:
        self.system = system
        predictors = list(range(len(system.offset) - system.conjugate))
        self.main = predictors[:1] if system.family.auxiliary else predictors
        swept = self.main if scheme else []
        others = [m for m in predictors if m not in swept]
        self.gibbs = [GibbsBlock(system, scheme, m, f) for m in swept for f in partition(system, [m]) if scheme]
        self.hmc = self._hmc_blocks(others)
        self.blocks: list[Block] = [*self.gibbs, *self.hmc]
        self.has_latents = bool(scheme and scheme.latent)
        self.repeats = 1
        """Transitions per kept draw."""
        self.anchored = False
        """Whether a refit makes the approximation follow the group sds."""

    def _hmc_blocks(self, predictors: list[int]) -> list[HmcBlock]:
        return [HmcBlock(self.system, predictors, f) for f in partition(self.system, predictors) if predictors]

    @property
    def cost(self) -> float:
        """Of one transition, roughly in multiplications. Python's share is counted when it visits each block."""
        return sum(block.cost for block in self.blocks) + (2e5 * len(self.blocks) if len(self.blocks) > 1 else 2e3)

    def start(self, seeds: list[np.random.SeedSequence]) -> list[Chain]:
        """Chains scattered around the mode, or for Gibbs sweeps alone, around the system's own start."""
        centre = self.system.start.copy()
        if self.hmc:
            refuse_too_many_curvatures(self.system)
            self._find_mode(centre)
            refuse_vanishing_noise(self.system, centre)
        chains = [Chain(np.random.SFC64(seed), centre.copy()) for seed in seeds]
        rngs = [np.random.Generator(chain.rng) for chain in chains]
        for block in self.hmc:
            scatter(block, [chain.position for chain in chains], rngs)
        for chain, rng in zip(chains, rngs, strict=True):
            for c in () if self.hmc else self.system.coefficients:  # in a basis where posterior sds are near one
                chain.position[c.first : c.first + c.size] += rng.normal(0, 2, c.size)
            chain.position[self.system.first_theta :] += rng.uniform(-0.5, 0.5, len(self.system.theta_priors))
        return chains

    def _find_mode(self, position: np.ndarray) -> None:
        rounds, climbers = 1, self.hmc
        flexible = self.system.effects or 4 * self.system.first_theta > self.system.y.shape[1]
        if self.system.family.auxiliary and (flexible or self.gibbs):
            # Their joint mode can be a spike, where the effects fit every row and the dispersion vanishes.
            rounds, climbers = 2, self._hmc_blocks(self.main) + self._hmc_blocks([1])
        for _ in range(rounds + (len(self.hmc) > 1)):
            for block in climbers:
                climb(block, position)
        if len(climbers) > 1:
            self._guide(position[None])

    def _guide(self, positions: np.ndarray) -> None:
        approximation = approximate(self.system, positions)
        for block in self.hmc:
            block.guide_by(approximation, positions.mean(axis=0))

    def needs_anchors(self, slow: bool) -> bool:
        """Short steps show that the effects are far from Gaussian, and do so more surely than a short trial can."""
        return not self.anchored and any(
            b.layout.sds and (slow or (b.step < 1.25 and len(b.layout.sds) <= 3)) for b in self.hmc
        )

    def refit_proposals(self, positions: np.ndarray) -> None:
        for block in self.blocks:
            block.proposal = block.proposal.fit(positions[:, block.layout.theta_index])

    def refit(self, positions: np.ndarray) -> None:
        """Fit the proposals and the approximation to warm-up draws, shaped (draw, parameter)."""
        self.refit_proposals(positions)
        for block in self.hmc:
            if len(block.layout.priors.student):
                block.stretches = find_stretches(block.layout, block.coefficients, positions)
        if any(self.system.effects or not block.is_nearly_gaussian for block in self.hmc):
            self._guide(sample := np.ascontiguousarray(positions[:: -(-len(positions) // _MOST_EXPANSIONS)]))
            for block in self.hmc:
                match_spread(block, positions)
                if self.anchored and block.layout.sds:
                    anchor(block, positions, sample)

    def open(self, chain: Chain, draws: np.ndarray, repeats: int, stop: np.ndarray, rate: float) -> list[Visit]:
        return [
            block.open(chain.rng, Trace(chain.position, block.layout.index, draws, repeats, stop), rate)
            for block in self.blocks
        ]

    def advance(
        self, chain: Chain, draws: np.ndarray, stop: np.ndarray, rate: float = 0.0, latents: np.ndarray | None = None
    ) -> Progress:
        """Fill `draws`, and `latents` shaped (draw, predictor, row) if given. Steps adapt at `rate`."""
        if len(self.blocks) == 1 and latents is None:
            visits = self.open(chain, draws, self.repeats, stop, rate)
            return Progress(visits[0].run(), visits)
        # Several blocks take turns from Python, transition by transition. One returns only to have its latents kept.
        inner, turns = (self.repeats, 1) if len(self.blocks) == 1 else (1, self.repeats)
        visits = self.open(chain, chain.position[None], inner, stop, rate)
        for draw in range(len(draws)):
            for visit in visits * turns:
                if not visit.run():
                    return Progress(draw, visits)
            draws[draw] = chain.position
            if latents is not None:
                for block, visit in zip(self.gibbs, visits, strict=False):
                    latents[draw, block.predictor] = block.latent(visit)
        return Progress(len(draws), visits)
