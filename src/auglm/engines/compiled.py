"""Running a compiled sampler from start to finish, on this machine's threads or on an executor."""

import copy
import time
import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from auglm.engines.pack import pack
from auglm.engines.sampler import Chain, Sampler
from auglm.engines.settings import Settings
from auglm.engines.threads import Threads
from auglm.engines.warm_up import warm_up
from auglm.kernels.augment import Scheme
from auglm.numerics.blas import single_threaded_blas
from auglm.numerics.jit import Kernel
from auglm.spec.run import Run
from auglm.spec.specification import Specification

_BATCH_COST = 1e9  # about a tenth of a second
MOST_BYTES = 16 * 2**30


class _Draws(NamedTuple):
    positions: np.ndarray
    latents: np.ndarray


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


def is_conjugate(specification: Specification, scheme: Scheme | None) -> bool:
    return bool(scheme and not scheme.latent and specification.auxiliary_name)


@single_threaded_blas()
def run_compiled(specification: Specification, scheme: Scheme | None, settings: Settings) -> Run:
    """Gibbs sweeps with `scheme`, or split HMC without one."""
    watch = _Stopwatch()
    packed = pack(specification, is_conjugate(specification, scheme))
    sampler = Sampler(packed.system, scheme)
    _refuse_too_much(sampler, settings)
    if executor := settings.executor:
        remote = replace(settings, executor=None, progressbar=False, cores=1)
        sampler, chains = executor.submit(_warm_up_remotely, sampler, remote).result()
        watch.lap("warmup")
        parts = [executor.submit(_sample_remotely, sampler, chain, remote) for chain in chains]
        draws = _Draws(*map(np.concatenate, zip(*(part.result() for part in parts), strict=True)))
    else:
        with Threads(settings.cores, settings.progressbar) as threads:
            chains = _warm_up(sampler, settings, threads)
            watch.lap("warmup")
            draws = _sample(sampler, chains, settings, threads)
    posterior = packed.unpack(draws.positions)
    for chain in draws.latents:
        chain[..., packed.row_order] = chain.copy()
    watch.lap("sampling")

    prefixes = [component.prefix for component in specification.components[: draws.latents.shape[2]]]
    return Run(
        posterior,
        sampler="gibbs" if scheme else "split_hmc",
        method=f"Gibbs ({scheme.name})" if scheme else "split HMC",
        seconds=watch.seconds,
        transitions_per_draw=sampler.repeats,
        latent={f"{prefix}{scheme.latent}": draws.latents[:, :, m] for m, prefix in enumerate(prefixes) if scheme},
    )


def _shapes(sampler: Sampler, settings: Settings) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Of one chain's positions and latent variables."""
    latent_predictors = len(sampler.main) * settings.keep_latent
    return (settings.draws, len(sampler.system.start)), (settings.draws, latent_predictors, sampler.system.y.shape[1])


def _refuse_too_much(sampler: Sampler, settings: Settings) -> None:
    needed = 8 * settings.chains * sum(np.prod(shape, dtype=float) for shape in _shapes(sampler, settings))
    if needed > MOST_BYTES:
        raise ValueError(
            f"These draws would take {needed / 2**30:,.0f} GiB, and the limit is {MOST_BYTES // 2**30} GiB. "
            f"Keep fewer draws, with thin= if need be{', or leave out keep_latent' * settings.keep_latent}."
        )


def _warm_up(sampler: Sampler, settings: Settings, threads: Threads) -> list[Chain]:
    chains = sampler.start(settings.seed.spawn(settings.chains))
    warm_up(sampler, chains, settings.tune, threads)
    sampler.repeats *= int(settings.thin)
    return chains


def _sample(sampler: Sampler, chains: list[Chain], settings: Settings, threads: Threads) -> _Draws:
    """The chains advance together in short batches, so that Ctrl-C finds them level.

    Batches are sized by counting operations, not by the clock, so that the draws depend on the seed alone.
    """
    positions, latents = (np.empty((len(chains), *shape)) for shape in _shapes(sampler, settings))
    finished = [0] * len(chains)
    cost = sampler.cost * sampler.repeats
    batch = max(4, int(_BATCH_COST / cost))

    def advance(c: int) -> None:
        rows = slice(finished[c], finished[c] + batch)
        kept = latents[c, rows] if settings.keep_latent else None
        finished[c] += sampler.advance(chains[c], positions[c, rows], threads.stop, latents=kept).finished

    threads.bar.begin("Sampling", len(chains) * settings.draws)
    try:
        while min(finished) < settings.draws:
            threads.map(advance, range(len(chains)), min(batch, settings.draws) * cost)
            threads.bar.update(sum(finished) - threads.bar.count)
    except KeyboardInterrupt:
        if not min(finished):
            raise
        warnings.warn(f"Interrupted: each chain keeps its first {min(finished)} draws.", stacklevel=6)
    return _Draws(positions[:, : (kept := min(finished))], latents[:, :kept])


# A task works on copies, so that it gives the same result if its worker is lost and it runs again.


@single_threaded_blas()
def _warm_up_remotely(sampler: Sampler, settings: Settings) -> tuple[Sampler, list[Chain]]:
    sampler, settings = copy.deepcopy((sampler, settings), {id(sampler.system): sampler.system})
    with Threads(settings.cores, settings.progressbar) as threads:
        return sampler, _warm_up(sampler, settings, threads)


@single_threaded_blas()
def _sample_remotely(sampler: Sampler, chain: Chain, settings: Settings) -> _Draws:
    with Threads(settings.cores, settings.progressbar) as threads:
        return _sample(sampler, [copy.deepcopy(chain)], settings, threads)
