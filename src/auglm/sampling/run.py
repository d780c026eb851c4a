"""Running a compiled sampler from start to finish, on this machine's threads or on an executor."""

import copy
import time
import warnings
from dataclasses import replace

import numpy as np

from auglm.families.augmentations import Scheme
from auglm.numerics.blas import single_threaded_blas
from auglm.numerics.jit import Kernel
from auglm.sampling.core.pack import Packed
from auglm.sampling.draws import Draws
from auglm.sampling.gibbs.linear_regression import can_draw_directly, draw_directly
from auglm.sampling.refusals import refuse_too_many_draws, refuse_vanishing_noise
from auglm.sampling.sampler import Chain, Sampler, Tuning
from auglm.sampling.search import Search
from auglm.sampling.starts import require_density, start_at
from auglm.sampling.threads import Threads
from auglm.sampling.tuning import thresholds
from auglm.sampling.tuning.mixing import autocorrelation_time
from auglm.sampling.tuning.warm_up import start_chains, warm_up
from auglm.settings import Settings
from auglm.specification.run import Run
from auglm.specification.specification import Specification


class _Stopwatch:
    """Wall time by stage, with the time spent compiling set apart."""

    def __init__(self, mark: tuple[float, float]) -> None:
        self.seconds = {"compile": 0.0, "warmup": 0.0, "sampling": 0.0}
        self.mark = mark

    def lap(self, stage: str) -> None:
        now = time.perf_counter(), Kernel.seconds_compiling
        compiling = now[1] - self.mark[1]
        self.seconds["compile"] += compiling
        self.seconds[stage] += max(now[0] - self.mark[0] - compiling, 0.0)
        self.mark = now


@single_threaded_blas()
def run_compiled(
    specification: Specification, scheme: Scheme | None, settings: Settings, search: Search | None = None
) -> Run:
    """Gibbs sweeps with `scheme`, or split HMC without one. A `search` that was begun for this fit goes on."""
    search = search or Search(specification, scheme)
    watch = _Stopwatch(search.begun)
    if search.specification is not specification or search.scheme != scheme:
        search = Search(specification, scheme)
    if can_draw_directly(search.packed.system):
        return _run_directly(search.packed, scheme, settings, watch)
    return _run_chains(search, settings, watch)


def _run_directly(packed: Packed, scheme: Scheme | None, settings: Settings, watch: _Stopwatch) -> Run:
    refuse_too_many_draws([shape := (settings.chains, settings.draws, len(packed.system.start))])
    for values in settings.starts:  # independent draws have no use for a start, but an impossible one is a mistake
        start_at(packed, values, packed.system.start.copy())
    draw_directly(packed.system, np.random.default_rng(settings.seed), positions := np.empty(shape))
    refuse_vanishing_noise(packed, positions[0].mean(axis=0))
    posterior = packed.unpack(positions)
    watch.lap("sampling")
    return Run(posterior, *_names(scheme), watch.seconds)


def _names(scheme: Scheme | None) -> tuple[str, str]:
    return ("gibbs", f"Gibbs ({scheme.name})") if scheme else ("split_hmc", "split HMC")


def _run_chains(search: Search, settings: Settings, watch: _Stopwatch) -> Run:
    packed, sampler, scheme = search.packed, search.sampler, search.scheme
    draws = Draws(sampler, settings.chains, settings.draws, settings.keep_latent)
    try:
        with Threads(settings.cores, settings.progressbar) as threads:
            if settings.executor:
                apart = replace(settings, executor=None)
                tuning, chains = settings.executor.submit(_warm_up_apart, search, apart).result()
            else:
                tuning, chains = _warm_up(search, settings, threads)
            watch.lap("warmup")
            _sample(sampler, tuning, chains, draws, settings, threads)
    except KeyboardInterrupt:
        if not min(draws.finished):
            raise
        warnings.warn(f"Interrupted: each chain keeps its first {min(draws.finished)} draws.", stacklevel=6)
    kept = min(draws.finished)
    posterior, latents = packed.unpack(draws.positions[:, :kept]), draws.latents[:, :kept]
    for chain in latents:
        chain[..., packed.row_order] = chain.copy()
    watch.lap("sampling")

    prefixes = [predictor.parameter.prefix for predictor in packed.specification.predictors[: latents.shape[2]]]
    return Run(
        posterior,
        *_names(scheme),
        seconds=watch.seconds,
        transitions_per_draw=draws.transitions,
        latent={f"{prefix}{scheme.latent}": latents[:, :, m] for m, prefix in enumerate(prefixes) if scheme},
    )


def begin(search: Search, settings: Settings) -> list[Chain]:
    """Each chain at its start: near the first mode, but for the values in `init`."""
    packed, sampler, modes = search.packed, search.sampler, search.modes
    refuse_vanishing_noise(packed, modes[0].position)
    chains = start_chains(sampler, modes[0], settings.seed.spawn(settings.chains))
    for chain, values in zip(chains, settings.starts, strict=False):
        start_at(packed, values, chain.position)
        require_density(sampler, modes[0], chain.position)
    return chains


def _warm_up(search: Search, settings: Settings, threads: Threads) -> tuple[Tuning, list[Chain]]:
    packed, chains = search.packed, begin(search, settings)
    starts = [chain.position.copy() for chain in chains]
    tuning = warm_up(search.sampler, search.modes, chains, settings.tune, threads)
    if settings.starts and settings.tune == 0:  # warm-up has shared the chains out among any other modes
        for chain, start in zip(chains, starts, strict=True):
            chain.position[:] = start
        return tuning, chains
    refuse_vanishing_noise(packed, np.median([chain.position for chain in chains], axis=0))
    return tuning, chains


@single_threaded_blas()
def _warm_up_apart(search: Search, settings: Settings) -> tuple[Tuning, list[Chain]]:
    """Warm-up as a task. It spawns from a copy of the seed, so that it gives the same result if it has to run again."""
    with Threads(cores=1, progressbar=False) as threads:
        return _warm_up(search, copy.deepcopy(settings), threads)


def _sample(
    sampler: Sampler, tuning: Tuning, chains: list[Chain], draws: Draws, settings: Settings, threads: Threads
) -> None:
    """Warm-up can miss a rare slow spell. The same chains then go on for as long again, and keep every other draw."""
    most = min(tuning.transitions_per_draw << thresholds.MOST_DOUBLINGS, thresholds.MOST_TRANSITIONS)
    transitions = tuning.transitions_per_draw
    while True:
        tuning = tuning._replace(transitions_per_draw=transitions * int(settings.thin))
        draws.transitions = tuning.transitions_per_draw
        if settings.executor:
            draws.fill_apart(sampler, tuning, chains, settings.executor)
        else:
            draws.fill(sampler, tuning, chains, threads)
        if sampler.has_latents or settings.draws < thresholds.LEAST_TO_JUDGE or transitions >= most:
            return
        if autocorrelation_time(sampler.system, draws.positions, thresholds.SLOW_TIME) <= thresholds.SLOW_TIME:
            return
        draws.thin_by_half()
        transitions *= 2
