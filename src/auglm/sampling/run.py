"""Running a compiled sampler from start to finish, on this machine's threads or on an executor."""

import copy
import time
import warnings
from dataclasses import replace

import numpy as np

from auglm.families.augmentations import Scheme
from auglm.numerics.blas import single_threaded_blas
from auglm.numerics.jit import Kernel
from auglm.sampling.core.pack import Packed, pack
from auglm.sampling.draws import Draws
from auglm.sampling.gibbs.linear_regression import can_draw_directly, draw_directly
from auglm.sampling.refusals import refuse_too_many_draws, refuse_vanishing_noise
from auglm.sampling.sampler import Chain, Sampler
from auglm.sampling.threads import Threads
from auglm.sampling.tuning.mixing import AMPLE_ESS, measure_mixing
from auglm.sampling.tuning.warm_up import MOST_REPEATS, warm_up
from auglm.settings import Settings
from auglm.specification.run import Run
from auglm.specification.specification import Specification

_SLOW = 3.0
"""Kept draws per effective draw, beyond which the chains are extended."""
_MOST_DOUBLINGS = 3


class _Stopwatch:
    """Wall time by stage, with the time spent compiling set apart."""

    def __init__(self) -> None:
        self.seconds = {"compile": 0.0, "warmup": 0.0, "sampling": 0.0}
        self.mark = time.perf_counter(), Kernel.seconds_compiling

    def lap(self, stage: str) -> None:
        now = time.perf_counter(), Kernel.seconds_compiling
        compiling = now[1] - self.mark[1]
        self.seconds["compile"] += compiling
        self.seconds[stage] += max(now[0] - self.mark[0] - compiling, 0.0)
        self.mark = now


@single_threaded_blas()
def run_compiled(specification: Specification, scheme: Scheme | None, settings: Settings) -> Run:
    """Gibbs sweeps with `scheme`, or split HMC without one."""
    watch = _Stopwatch()
    packed = pack(specification, scheme)
    run = _run_directly if can_draw_directly(packed.system) else _run_chains
    return run(packed, scheme, settings, watch)


def _run_directly(packed: Packed, scheme: Scheme | None, settings: Settings, watch: _Stopwatch) -> Run:
    refuse_too_many_draws([shape := (settings.chains, settings.draws, len(packed.system.start))])
    draw_directly(packed.system, np.random.default_rng(settings.seed), positions := np.empty(shape))
    refuse_vanishing_noise(packed.system, positions[0].mean(axis=0))
    posterior, enough = packed.unpack(positions), settings.chains * settings.draws >= AMPLE_ESS
    watch.lap("sampling")
    return Run(posterior, *_names(scheme), watch.seconds, transitions_per_draw=int(settings.thin), converged=enough)


def _names(scheme: Scheme | None) -> tuple[str, str]:
    return ("gibbs", f"Gibbs ({scheme.name})") if scheme else ("split_hmc", "split HMC")


def _run_chains(packed: Packed, scheme: Scheme | None, settings: Settings, watch: _Stopwatch) -> Run:
    sampler = Sampler(packed.system, scheme)
    draws = Draws(sampler, settings.chains, settings.draws, settings.keep_latent)
    converged = False
    try:
        with Threads(settings.cores, settings.progressbar) as threads:
            if settings.executor:
                apart = replace(settings, executor=None)
                sampler, chains = settings.executor.submit(_warm_up_apart, sampler, apart).result()
            else:
                chains = _warm_up(sampler, settings, threads)
            watch.lap("warmup")
            converged = _sample(sampler, chains, draws, settings, threads)
    except KeyboardInterrupt:
        if not min(draws.finished):
            raise
        warnings.warn(f"Interrupted: each chain keeps its first {min(draws.finished)} draws.", stacklevel=6)
    kept = min(draws.finished)
    posterior, latents = packed.unpack(draws.positions[:, :kept]), draws.latents[:, :kept]
    for chain in latents:
        chain[..., packed.row_order] = chain.copy()
    watch.lap("sampling")

    prefixes = [component.prefix for component in packed.specification.components[: latents.shape[2]]]
    return Run(
        posterior,
        *_names(scheme),
        seconds=watch.seconds,
        transitions_per_draw=sampler.repeats,
        converged=converged,
        latent={f"{prefix}{scheme.latent}": latents[:, :, m] for m, prefix in enumerate(prefixes) if scheme},
    )


def _warm_up(sampler: Sampler, settings: Settings, threads: Threads) -> list[Chain]:
    chains = sampler.start(settings.seed.spawn(settings.chains))
    warm_up(sampler, chains, settings.tune, threads)
    refuse_vanishing_noise(sampler.system, np.median([chain.position for chain in chains], axis=0))
    return chains


@single_threaded_blas()
def _warm_up_apart(sampler: Sampler, settings: Settings) -> tuple[Sampler, list[Chain]]:
    """Warm-up as a task. It works on copies, so that it gives the same result if it has to run again."""
    sampler, settings = copy.deepcopy((sampler, settings), {id(sampler.system): sampler.system})
    with Threads(cores=1, progressbar=False) as threads:
        return sampler, _warm_up(sampler, settings, threads)


def _sample(sampler: Sampler, chains: list[Chain], draws: Draws, settings: Settings, threads: Threads) -> bool:
    """Fill `draws`, and say whether they have plainly converged.

    Warm-up can miss a rare slow spell. The same chains then go on for as long again, and keep every other draw.
    """
    most = settings.thin * min(sampler.repeats << _MOST_DOUBLINGS, MOST_REPEATS)
    sampler.repeats *= int(settings.thin)
    while True:
        if settings.executor:
            draws.fill_apart(sampler, chains, settings.executor)
        else:
            draws.fill(sampler, chains, threads)
        if sampler.has_latents or settings.draws < 200:
            return False
        mixing = measure_mixing(sampler.system, draws.positions, _SLOW)
        if mixing.time <= _SLOW or sampler.repeats >= most:
            return mixing.ample
        draws.thin_by_half()
        sampler.repeats *= 2
