"""One chain of PyMC's NUTS or of nutpie. Its draws depend on its own seed alone."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pymc as pm
from pymc.backends import NDArray
from pymc.blocking import DictToArrayBijection
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiagAdapt

from auglm.pymc_backend.given_start import point_with
from auglm.pymc_backend.graphs import Point, constrain, double_precision, initial_point
from auglm.pymc_backend.model import build_pymc_model
from auglm.pymc_backend.priors import Piecewise
from auglm.settings import Settings
from auglm.specification.specification import Specification

STATS = {
    "diverging": ("diverging", "diverging"),
    "reached_max_treedepth": ("reached_max_treedepth", "maxdepth_reached"),
    "n_steps": ("tree_size", "n_steps"),
    "tree_depth": ("depth", "depth"),
    "energy": ("energy", "energy"),
    "lp": ("model_logp", "logp"),
    "step_size": ("step_size", "step_size"),
    "acceptance_rate": ("mean_tree_accept", "mean_tree_accept"),
}
"""ArviZ's names, each with PyMC's and nutpie's."""

_PYTENSOR = threading.RLock()


@contextmanager
def using_pytensor() -> Iterator[None]:
    """PyTensor keeps global state while it builds and compiles graphs, so threads take turns."""
    with _PYTENSOR, double_precision():
        yield


@dataclass(eq=False)
class NutsChain:
    seed: np.random.SeedSequence
    positions: list[np.ndarray] = field(default_factory=list)
    """Each kept draw's unconstrained values, as one vector."""
    stats: list[Any] = field(default_factory=list)
    """A row of `STATS` for each transition, warm-up included."""
    transitions: int = 0
    began: float = 0.0
    ended: float = 0.0
    init: dict[str, float] = field(default_factory=dict)
    """Any starting values that the user gave, by label."""


class Engine:
    """A compiled model, ready to run chains."""

    method: str
    default_tune: int
    least_tune = 0
    releases_gil: bool

    def __init__(self, specification: Specification, settings: Settings) -> None:
        self.tune, self.thin = self.warm_up_length(settings), int(settings.thin)
        self.draws = int(settings.draws * settings.thin)
        self.options = {} if settings.target_accept is None else {"target_accept": settings.target_accept}
        self.specification = specification
        with using_pytensor():
            self.model = build_pymc_model(specification)
            self.start = initial_point(self.model)
            self.compile()

    @classmethod
    def warm_up_length(cls, settings: Settings) -> int:
        return cls.default_tune if settings.tune is None else max(int(settings.tune), cls.least_tune)

    def compile(self) -> None:
        raise NotImplementedError

    def run(self, chain: NutsChain, should_stop: Callable[[], bool]) -> None:
        """Fill `chain` from its beginning, until it is whole or `should_stop`, which is asked often."""
        raise NotImplementedError


class _Enough(Exception):
    """Leaves `pm.sample` before it imports ArviZ to package a trace that holds no draws."""


class PymcNuts(Engine):
    method, default_tune, releases_gil = "NUTS (PyMC)", 1000, False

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
        """`pm.sample` jitters no start for a step that it is given."""
        for width in 0.5 ** np.arange(40):
            point = {name: np.array(x + rng.uniform(-width, width, x.shape)) for name, x in self.start.items()}
            if self._is_valid(point):
                return point
        return self.start

    def run(self, chain: NutsChain, should_stop: Callable[[], bool]) -> None:
        def record(trace: NDArray, draw: Any) -> None:
            (stats,), chain.transitions, chain.ended = draw.stats, draw.draw_idx + 1, time.time()
            if chain.transitions == 1:
                chain.began = chain.ended - stats["perf_counter_diff"]
            chain.stats.append([stats[name] for name, _ in STATS.values()])
            if not draw.tuning and (chain.transitions - self.tune) % self.thin == 0:
                chain.positions.append(np.concatenate([draw.point[name].ravel() for name in self.start]))
            if chain.transitions == self.tune + self.draws or should_stop():
                raise _Enough

        chain.positions, chain.stats = [], []
        rng = np.random.default_rng(chain.seed.generate_state(4))
        with using_pytensor(), suppress(_Enough):
            start = point_with(self.model, self.specification, chain.init, self._jittered(rng))
            if chain.init and not self._is_valid(start):
                raise ValueError("The posterior has no density at init. Start nearer to plausible values.")
            # `initvals` takes no unconstrained value whose transform reads another variable.
            point = {name: x[None] for name, x in start.items()}
            values = constrain(self.model, [rv.name for rv in self.model.free_RVs], point)
            pm.sample(
                self.draws,
                tune=self.tune,
                chains=1,
                cores=1,
                blas_cores=None,
                model=self.model,
                step=self.step,
                nuts_sampler="pymc",
                initvals={name: x[0] for name, x in values.items()},
                random_seed=rng,
                # PyMC's own trace would hold the warm-up and the thinned draws too.
                trace=NDArray(model=self.model, vars=[], fn=lambda *_: (), var_shapes={}, var_dtypes={}),
                callback=record,
                quiet=True,
            )
        if chain.transitions < self.tune + self.draws and not should_stop():
            raise KeyboardInterrupt  # `pm.sample` swallowed it


class Nutpie(Engine):
    """One nutpie sampler for each chain, since nutpie seeds a chain by its place among the others."""

    method, default_tune, releases_gil = "NUTS (nutpie)", 400, True
    least_tune = 1  # it panics with none

    def compile(self) -> None:
        import nutpie

        self.compiled = nutpie.compile_pymc_model(self.model, var_names=[])

    def run(self, chain: NutsChain, should_stop: Callable[[], bool]) -> None:
        import nutpie

        compiled = self.compiled
        if chain.init:
            with using_pytensor():
                start = DictToArrayBijection.map(point_with(self.model, self.specification, chain.init, self.start))
            compiled = replace(compiled, initial_point_func=lambda seed: start.data.copy())
        chain.began = chain.ended = time.time()
        sampler = nutpie.sample(
            compiled,
            draws=self.draws,
            tune=self.tune,
            chains=1,
            cores=1,
            seed=int(chain.seed.generate_state(1, np.uint64)[0]),
            blocking=False,
            return_raw_trace=True,
            progress_bar=False,
            progress_callback=lambda progress: setattr(chain, "transitions", progress[0].finished_draws),
            **self.options,
        )
        while not should_stop():
            with suppress(TimeoutError):
                return self._read(chain, sampler.wait(timeout=0.05))
        with suppress(IndexError):  # it had not begun
            self._read(chain, sampler.abort())
        return None

    def _read(self, chain: NutsChain, trace: Any) -> None:
        import pyarrow

        chain.ended = time.time()
        draws, stats = (pyarrow.record_batch(batches[0]) for batches in trace.get_arrow_trace())
        columns = [stats[name].to_numpy(zero_copy_only=False) for _, name in STATS.values()]
        chain.stats, chain.transitions = list(np.column_stack(columns)), len(stats)
        values = [
            (draws[name].flatten() if x.ndim else draws[name]).to_numpy().reshape(len(stats), x.size)
            for name, x in self.start.items()
        ]
        chain.positions = list(np.hstack([x[self.tune + self.thin - 1 :: self.thin] for x in values]))
