"""The update of one regression in any PyMC model, given the model's other variables."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile.sharedvalue import SharedVariable

from auglm.families.links import Tensor
from auglm.pymc_backend.graphs import REWRITTEN, Point
from auglm.pymc_backend.step.graphs import Expression, Refusal, Values
from auglm.pymc_backend.step.linear_system import LinearSystem
from auglm.pymc_backend.step.selection import Regression
from auglm.sampling.core.block import BlockTuning
from auglm.sampling.core.columns import predict
from auglm.sampling.core.layout import columns_of, lay_out, partition
from auglm.sampling.core.trace import Trace
from auglm.sampling.gibbs.block import GibbsBlock
from auglm.sampling.tuning.proposals import random_walk


class RegressionUpdate:
    """Each step draws the latent variables from the current point, and then all of its variables from one Gaussian."""

    def __init__(self, model: pm.Model, regression: Regression, point: Point) -> None:
        observed, priors = regression.likelihood.rv, regression.priors
        self.name, self.accurate_within = observed.name, regression.likelihood.accurate_within
        self.vars = [prior.value for prior in priors]
        self.linear = LinearSystem(regression, model.value_vars)
        self.own_density = Expression(model.logp([observed, *(p.rv for p in priors)], sum=False), set(), REWRITTEN)
        inputs = {x for expression in (self.own_density, *self.linear.expressions) for x in expression.inputs}
        self.data = [x for x in inputs if isinstance(x, SharedVariable)]
        self.inputs = [x for x in model.value_vars if x in inputs]
        self.watched = [x for x in self.inputs if x not in self.vars]

        # At the usual start, where means are 0 and scales are 1, a misreading could pass unseen.
        rng, moved = np.random.default_rng(0), dict(point)
        for x in model.continuous_value_vars:
            moved[x.name] = np.asarray(
                point[x.name] + (x in self.watched) * rng.uniform(-0.3, 0.3, point[x.name].shape)
            )
        with np.errstate(all="ignore"):
            inside = not any(np.isnan(x).any() or np.isneginf(x).all() for x in self.own_density(self._values(moved)))
        self.begin_chain(rng, tune=0)
        self.step(moved if inside else point)  # compiles before any process is forked

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"sweeps": []}

    def begin_chain(self, rng: np.random.Generator, tune: int) -> None:
        self.rng = np.random.SFC64(rng.integers(2**63, size=4))
        self.sweeps: list[Callable[[], int]] = []
        self.last: Values = {}

    def state(self) -> dict[str, Any]:
        return dict(self.rng.state)

    def restore(self, state: Any) -> None:
        self.rng.state = state

    def step(self, point: Point) -> Point:
        values = self._values(point)
        if not self.sweeps or any(values[x] is not self.last[x] for x in self.data):
            self._build(values)
            self._verify(values)
        elif not self.linear.update(values, {x for x in self.watched if (values[x] != self.last[x]).any()}):
            self._build(values)
        self.last = values

        self.position[:] = self.linear.position(values)
        self._require_finite(self.position)
        for sweep in self.sweeps:
            sweep()
        self._require_finite(self.position)
        return {x.name: value for x, value in self.linear.values_at(self.position).items()}

    def _values(self, point: Point) -> dict[Tensor, np.ndarray]:
        """The point's arrays are copied, as PyMC's worker processes overwrite them."""
        values = {x: np.array(point[x.name], x.dtype) for x in self.inputs}
        return values | {x: x.get_value(borrow=True) for x in self.data}

    def _require_finite(self, *arrays: np.ndarray) -> None:
        if not all(np.isfinite(array).all() for array in arrays):
            raise Refusal(f"the predictor of {self.name}, or a prior under it, is not finite at this point")

    def _build(self, values: Values) -> None:
        self.linear.build(values)
        system = self.linear.system
        self._require_finite(system.values, system.offset, system.y)
        self.position, self.sweeps = system.start.copy(), []
        for factors in partition(system, [0]):
            block = GibbsBlock(system, lay_out(system, [0], factors), 0, self.linear.gram_varies)
            trace = Trace(self.position, block.layout.index, self.position[None], 1, np.zeros(1, bool))
            self.sweeps.append(block.open(self.rng, trace, BlockTuning(random_walk(0)), 0.0).run)

    def _verify(self, values: Values) -> None:
        """The arrays that the sweep will see must give the model's own density, row by row, near this point."""
        linear, system, rng = self.linear, self.linear.system, np.random.default_rng(0)
        W = columns_of(system, system.effects, system.coefficients)

        def predictors(position: np.ndarray) -> np.ndarray:
            eta = np.empty_like(system.offset)
            predict(W, position, system.offset, 0, eta.shape[1], eta)
            return eta

        centre, gaps = linear.position(values), []
        for _ in range(3):
            move = rng.standard_normal(len(centre))
            position = centre + move / max(1, np.abs(predictors(move) - system.offset).max())
            eta = predictors(position)
            with np.errstate(all="ignore"):
                of_rows, *of_priors = self.own_density({**values, **linear.values_at(position)})
                expected = system.family.log_likelihood(linear.outcome, list(eta))
                close = np.isclose(linear.per_row(of_rows), expected, rtol=1e-5, atol=1e-5)
            gaps.append(sum(log_p.sum() for log_p in of_priors) + position @ position / 2)
            rows_agree = np.isfinite(expected).all() and close[np.abs(eta[0]) < self.accurate_within].all()
            if not (rows_agree and abs(gaps[-1] - gaps[0]) < 1e-6 + 1e-9 * position @ position):
                self.sweeps = []
                raise Refusal(
                    f"what was read from the graph of {self.name} does not match the model's own logp "
                    f"{'of its priors' if rows_agree else 'of its rows; check that the observed values are possible'}"
                )
