"""Running NUTS on the PyMC model from start to finish, on this machine or on an executor."""

import os
import time
import warnings
from concurrent.futures import Executor, wait
from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from auglm.numerics.blas import single_threaded_blas
from auglm.progress import Bar
from auglm.pymc_backend.chains import COMPILING, Chain, Engine, Nutpie, PymcNuts
from auglm.pymc_backend.graphs import constrain
from auglm.pymc_backend.model import build_pymc_model
from auglm.settings import Settings
from auglm.specification.run import Run
from auglm.specification.specification import Specification

_ENGINES: dict[str, type[Engine]] = {"nuts": PymcNuts, "nutpie": Nutpie}


@single_threaded_blas()
def run_nuts(specification: Specification, sampler: str, settings: Settings) -> Run:
    """With `thin`, a kept draw counts as diverging if any transition since the last one did."""
    if sampler == "nutpie" and not find_spec("nutpie"):
        raise ValueError("sampler='nutpie' needs nutpie: pip install 'auglm[nutpie]'. Or use sampler='nuts'.")
    chains, bar = [Chain(seed) for seed in settings.seed.spawn(settings.chains)], Bar(settings.progressbar)
    started, compiling = time.perf_counter(), [0.0]
    try:
        if settings.executor:
            _run_on(settings.executor, specification, sampler, settings, chains, compiling, bar)
        else:
            engine = _ENGINES[sampler](specification, settings)
            compiling.append(engine.seconds_compiling)
            bar.begin("Sampling", len(chains) * (engine.tune + engine.draws))
            engine.run(chains, min(settings.cores or os.cpu_count() or 1, len(chains)), bar)
    except KeyboardInterrupt:
        if not any(chain.finished for chain in chains):
            raise
        chains = _most_draws(chains)
        kept = min(chain.finished for chain in chains)
        warnings.warn(f"Interrupted: {len(chains)} of {settings.chains} chains keep {kept} draws each.", stacklevel=5)
    finally:
        bar.close()
    running = time.perf_counter() - started - max(compiling)
    warmup, sampling = np.sum([(chain.warmup_work, chain.sampling_work) for chain in chains], axis=0)

    shape = len(chains), min(chain.finished for chain in chains)
    points = {name: np.concatenate([chain.points[name][: shape[1]] for chain in chains]) for name in chains[0].points}
    with COMPILING:
        model = build_pymc_model(specification) if settings.executor else engine.model
        found = constrain(model, [variable.name for variable in specification.variables], points)
    return Run(
        {name: values.reshape(*shape, *values.shape[1:]) for name, values in found.items()},
        sampler=sampler,
        method=_ENGINES[sampler].method,
        seconds={
            "compile": max(compiling),
            "warmup": float(running * warmup / (warmup + sampling)),
            "sampling": float(running * sampling / (warmup + sampling)),
        },
        transitions_per_draw=int(settings.thin),
        stats={name: np.stack([chain.stats[name][: shape[1]] for chain in chains]) for name in chains[0].stats},
    )


def _most_draws(chains: list[Chain]) -> list[Chain]:
    """The chains that give the most draws when all are cut to the shortest. Some may not have begun."""
    lengths = np.array([chain.finished for chain in chains])
    least = max(sorted(lengths), key=lambda length: length * (lengths >= length).sum())
    return [chain for chain in chains if chain.finished >= least]


def _run_on(
    executor: Executor,
    specification: Specification,
    sampler: str,
    settings: Settings,
    chains: list[Chain],
    compiling: list[float],
    bar: Bar,
) -> None:
    """Replace each of `chains` as its task ends, and add the task's compile time to `compiling`."""
    remote = replace(settings, executor=None, progressbar=False)
    tasks = {executor.submit(_run_remotely, specification, sampler, remote, c.seed): j for j, c in enumerate(chains)}
    bar.begin("Sampling", len(chains) * settings.draws)
    try:
        while tasks:
            done = wait(tasks, timeout=0.1).done
            for task in done:
                chains[tasks.pop(task)], seconds = task.result()
                compiling.append(seconds)
            bar.update(len(done) * settings.draws)
    finally:
        for task in tasks:
            task.cancel()


@single_threaded_blas()
def _run_remotely(
    specification: Specification, sampler: str, settings: Settings, seed: np.random.SeedSequence
) -> tuple[Chain, float]:
    engine, chain = _ENGINES[sampler](specification, settings), Chain(seed)
    engine.run([chain], 1, Bar(False))
    return chain, engine.seconds_compiling
