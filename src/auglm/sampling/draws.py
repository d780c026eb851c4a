"""The kept draws of a compiled sampler, as they fill up."""

import copy
from concurrent.futures import Executor

import numpy as np

from auglm.numerics.blas import single_threaded_blas
from auglm.sampling.refusals import refuse_too_many_draws
from auglm.sampling.sampler import Chain, Sampler, Tuning
from auglm.sampling.threads import Threads

_BATCH_COST = 1e9  # about a tenth of a second


class Draws:
    def __init__(self, sampler: Sampler, chains: int, length: int, keep_latent: bool) -> None:
        system = sampler.system
        shapes = (
            (chains, length, len(system.start)),
            (chains, length, len(system.main) * keep_latent, system.y.shape[1]),
        )
        refuse_too_many_draws(shapes, keep_latent)
        self.positions, self.latents = map(np.empty, shapes)
        self.length, self.finished = length, [0] * chains
        self.transitions = 1
        """For each draw."""

    def fill(self, sampler: Sampler, tuning: Tuning, chains: list[Chain], threads: Threads) -> None:
        """The chains advance together in short batches, so that Ctrl-C finds them level.

        Batches are sized by counting operations, not by the clock, so that the draws depend on the seed alone.
        """
        cost = sampler.cost(tuning)
        batch = min(max(8, int(_BATCH_COST / cost)), self.length)

        def advance(c: int) -> None:
            rows = slice(self.finished[c], self.finished[c] + batch)
            latents = self.latents[c, rows] if self.latents.size else None
            progress = sampler.advance(chains[c], tuning, self.positions[c, rows], threads.stop, latents=latents)
            self.finished[c] += progress.finished

        earlier = sum(self.finished)
        threads.bar.begin("Sampling further" if earlier else "Sampling", len(chains) * self.length - earlier)
        while min(self.finished) < self.length:
            threads.map(advance, range(len(chains)), batch * cost)
            threads.bar.update(sum(self.finished) - earlier - threads.bar.count)

    def fill_apart(self, sampler: Sampler, tuning: Tuning, chains: list[Chain], executor: Executor) -> None:
        """The same draws, with each chain as a task."""
        first = self.finished[0]
        tasks = [
            executor.submit(_draw, sampler, tuning, chain, self.length - first, self.latents.size > 0)
            for chain in chains
        ]
        try:
            for c, task in enumerate(tasks):
                chains[c], part = task.result()
                self.positions[c, first:], self.latents[c, first:] = part.positions[0], part.latents[0]
                self.finished[c] = self.length
        finally:
            for task in tasks:
                task.cancel()

    def thin_by_half(self) -> None:
        """Make room to go on for as long again, keeping every other draw."""
        kept = self.length // 2
        for chain in self.positions:
            chain[:kept] = chain[self.length % 2 + 1 :: 2]
        self.finished = [kept] * len(self.finished)


@single_threaded_blas()
def _draw(sampler: Sampler, tuning: Tuning, chain: Chain, length: int, keep_latent: bool) -> tuple[Chain, Draws]:
    """One chain as a task. It works on a copy, so that it gives the same result if it has to run again."""
    chain, part = copy.deepcopy(chain), Draws(sampler, 1, length, keep_latent)
    with Threads(cores=1, progressbar=False) as threads:
        part.fill(sampler, tuning, [chain], threads)
    return chain, part
