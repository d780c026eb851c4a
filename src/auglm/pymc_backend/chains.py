"""Chains of PyMC's NUTS and of nutpie. Each chain's draws depend on its own seed alone."""

import math
import multiprocessing
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import DictToArrayBijection
from pymc.sampling.parallel import ParallelSampler
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiagAdapt

from auglm.progress import Bar
from auglm.pymc_backend.graphs import Point, initial_point
from auglm.pymc_backend.model import build_pymc_model
from auglm.pymc_backend.priors import Piecewise
from auglm.settings import Settings
from auglm.specification.specification import Specification

COMPILING = threading.Lock()
"""PyTensor keeps global state while it builds and compiles graphs, and an executor may run chains on threads."""

_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "logp",
    "n_steps": "n_steps",
    "tree_depth": "depth",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
}
"""ArviZ's names, each with nutpie's."""
_PYMC_STATS = _STATS | {"lp": "model_logp", "n_steps": "tree_size"}


@dataclass(eq=False)
class Chain:
    """Unconstrained draws and their statistics, of which the first `finished` are filled."""

    seed: np.random.SeedSequence
    points: Point = field(default_factory=dict)
    stats: dict[str, np.ndarray] = field(default_factory=dict)
    finished: int = 0
    warmup_work: float = 0.0
    sampling_work: float = 0.0
    """Gradients, by which the wall time of chains that overlap is shared between the two stages."""


class Engine:
    """A compiled model, ready to run chains."""

    method: str
    default_tune: int

    def __init__(self, specification: Specification, settings: Settings) -> None:
        self.settings = settings
        self.tune = self.default_tune if settings.tune is None else int(settings.tune)
        self.draws = int(settings.draws * settings.thin)
        self.options = {} if settings.target_accept is None else {"target_accept": settings.target_accept}
        started = time.perf_counter()
        with COMPILING:
            self.model = build_pymc_model(specification)
            self.start = initial_point(self.model)
            self.compile()
        self.seconds_compiling = time.perf_counter() - started

    def compile(self) -> None:
        raise NotImplementedError

    def run(self, chains: Sequence[Chain], cores: int, bar: Bar) -> None:
        """Fill `chains`. On KeyboardInterrupt they hold what was finished."""
        raise NotImplementedError


class PymcNuts(Engine):
    """PyMC's step method, set up as `pm.sample` does, but with no trace: thinned draws are never stored."""

    method, default_tune = "NUTS (PyMC)", 1000

    def compile(self) -> None:
        self.density = self.model.logp_dlogp_function(ravel_inputs=True, initial_point=self.start)
        self.density.trust_input = True
        mean = DictToArrayBijection.map(self.start).data
        if not self._is_valid(self.start):
            raise ValueError("The model has no density at its start. Check that the priors allow plausible values.")
        self.step = pm.NUTS(
            model=self.model,
            potential=QuadPotentialDiagAdapt(len(mean), mean, self._variances(mean), 10),
            logp_dlogp_func=self.density,
            initial_point=self.start,
            **self.options,
        )

    def _variances(self, start: np.ndarray) -> np.ndarray:
        """A first guess. The transforms scale every value to about 1, but the log of a scale can be far narrower."""
        transforms = {self.model.rvs_to_values[rv].name: t for rv, t in self.model.rvs_to_transforms.items()}
        is_scale = [np.full(x.size, isinstance(transforms[name], Piecewise)) for name, x in self.start.items()]
        curvatures = np.ones(len(start))
        for j in np.flatnonzero(np.concatenate(is_scale)):
            nudge = 0.01 * (np.arange(len(start)) == j)
            below, above = (self.density([q], extra_vars={})[1][j] for q in (start - nudge, start + nudge))
            curvatures[j] = (below - above) / 0.02
        return 1 / np.clip(np.nan_to_num(curvatures), 1, 1e6)

    def _is_valid(self, point: Point) -> bool:
        log_p, gradient = self.density([DictToArrayBijection.map(point).data], extra_vars={})
        return bool(np.isfinite(log_p) and np.isfinite(gradient).all())

    def _jittered(self, rng: np.random.Generator) -> Point:
        for width in 0.5 ** np.arange(40):
            point = {name: np.array(x + rng.uniform(-width, width, x.shape)) for name, x in self.start.items()}
            if self._is_valid(point):
                return point
        return self.start

    def run(self, chains: Sequence[Chain], cores: int, bar: Bar) -> None:
        # Spawning changes a sequence, and a task must give the same draws if it runs again.
        rngs = [np.random.default_rng(chain.seed.generate_state(4)) for chain in chains]
        starts, thin = [self._jittered(rng) for rng in rngs], self.settings.thin
        parallel = cores > 1 and not multiprocessing.current_process().daemon
        draws = self._in_processes(rngs, starts, cores) if parallel else self._in_turn(rngs, starts)
        try:
            for c, draw, point, stats in draws:
                chain = chains[c]
                bar.update(1)
                if draw < self.tune:
                    chain.warmup_work += stats["tree_size"]
                    continue
                chain.sampling_work += stats["tree_size"]
                row, left = divmod(draw - self.tune, thin)
                diverging = stats["diverging"] or (left > 0 and chain.stats["diverging"][row])
                kept = {name: stats[own] for name, own in _PYMC_STATS.items()} | {"diverging": diverging}
                for store, values in ((chain.points, point), (chain.stats, kept)):
                    for name, value in values.items():
                        if name not in store:
                            store[name] = np.empty((self.settings.draws, *np.shape(value)), np.asarray(value).dtype)
                        store[name][row] = value
                chain.finished = row + (left == thin - 1)
        finally:
            draws.close()  # type: ignore[attr-defined]

    def _in_turn(self, rngs: list[np.random.Generator], starts: list[Point]) -> Iterator[tuple[int, int, Point, dict]]:
        for c, (rng, point) in enumerate(zip(rngs, starts, strict=True)):
            self.step.setup_chain(rng, self.tune, self.draws)
            self.step.reset_tuning()
            for draw in range(self.tune + self.draws):
                if draw == self.tune:
                    self.step.stop_tuning()
                point, (stats,) = self.step.step(point)
                yield c, draw, point, stats

    def _in_processes(
        self, rngs: list[np.random.Generator], starts: list[Point], cores: int
    ) -> Iterator[tuple[int, int, Point, dict]]:
        sizes = {"draws": self.draws, "tune": self.tune, "chains": len(rngs), "cores": cores, "blas_cores": 1}
        with ParallelSampler(rngs=rngs, start_points=starts, step_method=self.step, progressbar=False, **sizes) as pool:
            for draw in pool:
                yield draw.chain, draw.draw_idx, draw.point, draw.stats[0]


class Nutpie(Engine):
    """One nutpie sampler for each chain, since nutpie seeds a chain by its place among the others."""

    method, default_tune = "NUTS (nutpie)", 400

    def compile(self) -> None:
        import nutpie

        self.compiled = nutpie.compile_pymc_model(self.model, var_names=[])

    def run(self, chains: Sequence[Chain], cores: int, bar: Bar) -> None:
        waiting, counts = list(chains), dict.fromkeys(chains, 0)
        running: dict[Chain, Any] = {}
        try:
            while waiting or running:
                while waiting and len(running) < cores:
                    chain = waiting.pop(0)
                    running[chain] = self._launch(chain, counts.__setitem__)
                for chain, sampler in list(running.items()):
                    with suppress(TimeoutError):
                        trace = sampler.wait(timeout=0.005)
                        del running[chain]
                        self._read(chain, trace)
                        counts[chain] = self.tune + self.draws
                bar.update(sum(counts.values()) - bar.count)
        finally:
            for chain, sampler in running.items():
                with suppress(IndexError):  # it had not begun
                    self._read(chain, sampler.abort())

    def _launch(self, chain: Chain, report: Callable[[Chain, int], None]) -> Any:
        import nutpie

        return nutpie.sample(
            self.compiled,
            draws=self.draws,
            tune=self.tune,
            chains=1,
            cores=1,
            seed=int(chain.seed.generate_state(1, np.uint64)[0]),
            blocking=False,
            return_raw_trace=True,
            progress_bar=False,
            progress_callback=lambda progress: report(chain, progress[0].finished_draws),
            **self.options,
        )

    def _read(self, chain: Chain, trace: Any) -> None:
        import pyarrow

        draws, stats = (pyarrow.record_batch(batches[0]) for batches in trace.get_arrow_trace())
        columns = {name: stats[own].to_numpy(zero_copy_only=False) for name, own in _STATS.items()}
        work, thin = columns["n_steps"], self.settings.thin
        chain.warmup_work, chain.sampling_work = float(work[: self.tune].sum()), float(work[self.tune :].sum())
        kept = np.arange(self.tune + thin - 1, len(work), thin)
        chain.stats = {name: values[kept] for name, values in columns.items()}
        chain.stats["diverging"] = columns["diverging"][kept[:, None] - np.arange(thin)].any(axis=1)
        for name, start in self.start.items():
            values = (draws[name].flatten() if start.ndim else draws[name]).to_numpy()
            chain.points[name] = values.reshape(len(work), math.prod(start.shape))[kept].reshape(-1, *start.shape)
        chain.finished = len(kept)
