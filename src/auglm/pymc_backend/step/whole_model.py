"""The update of every variable that `to_pymc()` made, by the sampler that `fit(sampler="gibbs")` runs."""

from typing import Any

import numpy as np
import pymc as pm

from auglm.families.links import Tensor
from auglm.numerics.blas import single_threaded_blas
from auglm.pymc_backend.graphs import Point
from auglm.pymc_backend.step.coordinates import Coordinates
from auglm.sampling.core.pack import pack
from auglm.sampling.sampler import Chain, Sampler
from auglm.sampling.threads import Threads
from auglm.sampling.tuning.modes import find_modes
from auglm.sampling.tuning.warm_up import start_chains, warm_up

_BATCH_COST = 1e8
_LONGEST_BATCH = 250
_STATE = ("entropy", "tune", "ahead", "used", "length")


def stands_alone(model: pm.Model, wanted: list[Tensor], users: dict[Tensor, list[Tensor]]) -> bool:
    """Whether all that `to_pymc()` made is wanted, is as it was built, and is used by no density added since."""
    origin = getattr(model, "auglm_origin", None)
    if not origin or not origin.specification.family.scheme or origin.specification.priors_for_nuts:
        return False
    if not origin.is_convertible:
        return False
    own = {*origin.free, origin.observed}
    return origin.is_intact(model) and all(
        value in wanted and own.issuperset(users[value]) for value in map(model.rvs_to_values.get, origin.free)
    )


class WholeModel:
    """The sds and correlations move with the effects integrated out, which no step on them alone can do.

    Nothing else in the model touches these variables, so their draws are made ahead, a batch at a time. All
    adaptation happens in a chain's first step.
    """

    def __init__(self, model: pm.Model, point: Point) -> None:
        specification = model.auglm_origin.specification
        self.vars = [model.rvs_to_values[rv] for rv in model.auglm_origin.free]
        self.coordinates = Coordinates(model, pack(specification, specification.family.scheme))
        self.sampler = Sampler(self.coordinates.system)
        self.modes = find_modes(self.sampler)
        self.begin_chain(np.random.default_rng(0), tune=0)
        self._start(point)
        self._draw_ahead(1)  # compiles before any process is forked

    def begin_chain(self, rng: np.random.Generator, tune: int) -> None:
        self.entropy, self.tune = rng.integers(2**63, size=4).tolist(), tune
        self.chain: Chain | None = None
        self.ahead: Point = {}
        self.used = self.length = 0

    def state(self) -> dict[str, Any]:
        """The tuning is left out, as it is as large as the data. The same warm-up gives it back."""
        state = {name: getattr(self, name) for name in _STATE}
        if self.chain:
            state |= {"first_point": self.first_point, "rng": self.chain.rng.state, "position": self.chain.position}
        return state

    def restore(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in _STATE}, chain=None)
        if "first_point" in state:
            self._start(state["first_point"])
            assert self.chain
            self.chain.rng.state, self.chain.position[:] = state["rng"], state["position"]

    def step(self, point: Point) -> Point:
        if not self.chain:
            self._start(point)
        elif any((point[name] != draws[self.used - 1]).any() for name, draws in self.ahead.items()):
            self.chain.position[:], self.length = self.coordinates.position(point), 0
        if self.used >= self.length:
            cost = self.sampler.cost(self.tuning)
            self._draw_ahead(min(_LONGEST_BATCH, 2 * self.length + 1, int(_BATCH_COST / cost) + 1))
        self.used += 1
        return {name: np.array(draws[self.used - 1]) for name, draws in self.ahead.items()}

    @single_threaded_blas()
    def _start(self, point: Point) -> None:
        (self.chain,) = start_chains(self.sampler, self.modes[0], [np.random.SeedSequence(self.entropy)])
        self.first_point = {name: np.array(value) for name, value in point.items()}
        self.chain.position[:] = self.coordinates.position(point)
        with Threads(cores=1, progressbar=False) as threads:
            self.tuning = warm_up(self.sampler, self.modes, [self.chain], self.tune, threads)

    @single_threaded_blas()
    def _draw_ahead(self, length: int) -> None:
        assert self.chain
        positions = np.empty((length, len(self.chain.position)))
        self.sampler.advance(self.chain, self.tuning, positions, stop=np.zeros(1, bool))
        self.ahead, self.used, self.length = self.coordinates.points(positions), 0, length
