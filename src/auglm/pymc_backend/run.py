"""Running NUTS on the PyMC model from start to finish, on this machine or on an executor."""

import os
import time
import warnings
from collections.abc import Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from auglm.numerics.blas import single_threaded_blas
from auglm.progress import Bar
from auglm.pymc_backend.chains import STATS, Engine, Nutpie, NutsChain, PymcNuts, using_pytensor
from auglm.pymc_backend.graphs import constrain, initial_point, unravel
from auglm.pymc_backend.model import build_pymc_model
from auglm.pymc_backend.worker import Worker
from auglm.settings import Settings
from auglm.specification.run import Run
from auglm.specification.specification import Specification

_ENGINES: dict[str, type[Engine]] = {"nuts": PymcNuts, "nutpie": Nutpie}
_WORTH_A_PROCESS = 10.0  # seconds of sampling to come; a process takes several to start


@single_threaded_blas()
def run_nuts(specification: Specification, sampler: str, settings: Settings) -> Run:
    if sampler == "nutpie" and not find_spec("nutpie"):
        raise ValueError("sampler='nutpie' needs nutpie: pip install 'auglm[nutpie]'. Or use sampler='nuts'.")
    started, kind = time.time(), _ENGINES[sampler]
    chains, tune = [NutsChain(seed) for seed in settings.seed.spawn(settings.chains)], kind.warm_up_length(settings)
    for chain, values in zip(chains, settings.starts, strict=False):
        chain.init = values
    engine = None if settings.executor else kind(specification, settings)
    try:
        with Bar(settings.progressbar) as bar:
            bar.begin("Sampling", len(chains) * (tune + settings.draws * settings.thin))
            if engine:
                _run_here(engine, specification, settings, chains, bar)
            elif settings.executor:
                _run_on(settings.executor, kind, specification, settings, chains, bar)
    except KeyboardInterrupt:
        if not any(chain.positions for chain in chains):
            raise
        chains = _most_draws(chains)
    kept = min(len(chain.positions) for chain in chains)
    if (len(chains), kept) != (settings.chains, settings.draws):
        warnings.warn(f"Interrupted: {len(chains)} of {settings.chains} chains keep {kept} draws each.", stacklevel=5)

    with using_pytensor():
        model = engine.model if engine else build_pymc_model(specification)
        positions = np.concatenate([chain.positions[:kept] for chain in chains])
        points = unravel(positions, engine.start if engine else initial_point(model))
        found = constrain(model, [variable.name for variable in specification.variables], points)
    rows = np.array([chain.stats[: tune + kept * settings.thin] for chain in chains], float)
    stats = dict(zip(STATS, np.moveaxis(rows, 2, 0), strict=True))
    running, warming = _seconds_running(chains), stats["n_steps"][:, :tune].sum() / stats["n_steps"].sum()
    return Run(
        {name: values.reshape(len(chains), kept, *values.shape[1:]) for name, values in found.items()},
        sampler=sampler,
        method=kind.method,
        seconds={
            "compile": max(time.time() - started - running, 0.0),
            "warmup": float(running * warming),
            "sampling": float(running * (1 - warming)),
        },
        transitions_per_draw=int(settings.thin),
        stats=_thinned({name: values[:, tune:].reshape(len(chains), kept, -1) for name, values in stats.items()}),
    )


def _thinned(stats: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """From (chain, draw, transition). A kept draw answers for the faults and gradients since the last one."""
    return {name: values[:, :, -1].copy() for name, values in stats.items()} | {
        "diverging": stats["diverging"].any(axis=2),
        "reached_max_treedepth": stats["reached_max_treedepth"].any(axis=2),
        "n_steps": stats["n_steps"].sum(axis=2).astype(int),
        "tree_depth": stats["tree_depth"][:, :, -1].astype(int),
    }


def _seconds_running(chains: list[NutsChain]) -> float:
    """The wall time during which any chain ran, which leaves out start-up and compiling wherever they happened."""
    seconds = latest = 0.0
    for chain in sorted(chains, key=lambda chain: chain.began):
        seconds += max(chain.ended - max(chain.began, latest), 0)
        latest = max(latest, chain.ended)
    return seconds


def _most_draws(chains: list[NutsChain]) -> list[NutsChain]:
    """The chains that give the most draws when all are cut to the shortest. Some may not have begun."""
    lengths = np.array([len(chain.positions) for chain in chains])
    least = max(sorted(lengths), key=lambda length: length * (lengths >= length).sum())
    return [chain for chain in chains if len(chain.positions) >= least]


def _run_here(
    engine: Engine, specification: Specification, settings: Settings, chains: list[NutsChain], bar: Bar
) -> None:
    """This process starts on the chains at once, and workers take those that still wait when they are ready.

    So no chain waits for a process to start. The calling thread only watches, and is free to receive Ctrl-C.
    """
    cores = min(settings.cores or os.process_cpu_count() or 1, len(chains))
    threads, waiting, stopping = cores if engine.releases_gil else 1, iter(chains), False
    workers: dict[Future, Worker] = {}

    def run(some: Iterable[NutsChain]) -> None:
        for chain in some:
            if not stopping and len(chain.positions) < settings.draws:
                engine.run(chain, lambda: stopping)

    def watch(tasks: Iterable[Future]) -> None:
        while wait(tasks, timeout=0.1).not_done and any(len(chain.positions) < settings.draws for chain in chains):
            bar.update(sum(chain.transitions for chain in chains) - bar.count)
            while threads + len(workers) < cores and (settings.cores or (bar.seconds_left or 0) > _WORTH_A_PROCESS):
                worker = Worker()
                workers[pool.submit(worker.run, specification, settings, waiting)] = worker

    def run_on_threads(some: Iterable[NutsChain]) -> None:
        watch(tasks := [pool.submit(run, some) for _ in range(threads)])
        for task in tasks:
            task.result()

    with ThreadPoolExecutor(cores, thread_name_prefix="auglm") as pool:
        try:
            run_on_threads(waiting)
            watch(list(workers))
            run_on_threads(iter(chains))  # any whose worker failed
        finally:
            stopping = True
            for worker in workers.values():
                worker.process.kill()


def _run_on(
    executor: Executor,
    kind: type[Engine],
    specification: Specification,
    settings: Settings,
    chains: list[NutsChain],
    bar: Bar,
) -> None:
    """Replace each of `chains` as its task ends. Tasks on threads share the chains and `stop`; others get copies."""
    remote, stop = replace(settings, executor=None), np.zeros(1, bool)
    tasks = {executor.submit(_run_apart, kind, specification, remote, c, stop): j for j, c in enumerate(chains)}
    try:
        while tasks:
            for task in wait(tasks, timeout=0.1).done:
                chains[tasks.pop(task)] = task.result()
            bar.update(sum(chain.transitions for chain in chains) - bar.count)
    finally:
        stop[0] = True
        for task in tasks:
            task.cancel()


@single_threaded_blas()
def _run_apart(
    kind: type[Engine], specification: Specification, settings: Settings, chain: NutsChain, stop: np.ndarray
) -> NutsChain:
    kind(specification, settings).run(chain, lambda: stop[0])
    return chain
