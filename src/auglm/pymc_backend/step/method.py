"""The step method that PyMC sees."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import get_value_vars_from_user_vars

from auglm.families.links import Tensor
from auglm.pymc_backend.graphs import Point
from auglm.pymc_backend.step.graphs import Refusal, density_users
from auglm.pymc_backend.step.raw import Conversion, raw_view
from auglm.pymc_backend.step.regression_update import RegressionUpdate
from auglm.pymc_backend.step.selection import select
from auglm.pymc_backend.step.whole_model import WholeModel, stands_alone


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Refusal as reason:
        raise ValueError(f"AugmentedGibbs cannot go on: {reason}.") from None


@dataclass_state
class AugmentedGibbsState(StepMethodState):
    part_states: list[dict[str, Any]]


class AugmentedGibbs(BlockedStep):
    """Gibbs sweeps by data augmentation, as a PyMC step: `pm.sample(step=auglm.AugmentedGibbs())`.

    In a model from `Model.to_pymc()` it updates every parameter, as `fit(sampler="gibbs")` does. In any other model
    it updates the variables with Normal or MvNormal priors in which the predictor of a Bernoulli, Binomial,
    NegativeBinomial, Normal or LogNormal likelihood is linear, and PyMC gives the rest to its own steps.

    Parameters
    ----------
    vars
        The variables to update; a ValueError gives the reason if one does not qualify. By default, all that do.
    model
        By default, the model in context.
    rng
        A seed or generator for calling `step` directly. `pm.sample` replaces it.

    Attributes
    ----------
    left_out
        With no `vars`, the reason why each other variable was not taken.
    """

    name = "augmented_gibbs"
    _state_class = AugmentedGibbsState

    def __new__(cls, vars: Any = None, model: pm.Model | None = None, **_: Any) -> Self:
        return super().__new__(cls, vars, model=model)

    def __init__(
        self, vars: Tensor | Sequence[Tensor] | None = None, model: pm.Model | None = None, *, rng: Any = None
    ) -> None:
        self._model = model = pm.modelcontext(model)
        self._terms = [*model.basic_RVs, *model.potentials]
        wanted = model.value_vars if vars is None else list(dict.fromkeys(get_value_vars_from_user_vars(vars, model)))
        view, point = raw_view(model), model.initial_point(random_seed=0)
        users = density_users(view)

        self._parts: list[WholeModel | RegressionUpdate] = []
        if stands_alone(model, wanted, users):
            self._parts.append(WholeModel(model, point))
            wanted = [value for value in wanted if value not in self._parts[0].vars]
        regressions, self.left_out = select(view, wanted, users, point)
        if self.left_out and (vars is not None or not (regressions or self._parts)):
            raise ValueError(self._refusal())
        read = [] if self._parts else model.free_RVs  # the whole model's update converts its own draws
        self._to_raw, self._from_raw = (Conversion(model, read, to_raw, many=False) for to_raw in (True, False))
        with _explained():
            self._parts += [RegressionUpdate(view, regression, self._to_raw(point)) for regression in regressions]
        self.vars = [value for part in self._parts for value in part.vars]
        self.var_names = [value.name for value in self.vars]
        self.setup_chain(np.random.default_rng(rng), tune=1000, draws=0)

    @property
    def part_states(self) -> list[dict[str, Any]]:
        """What `sampling_state` holds beside `rng`: each update's own generator, and any draws made ahead."""
        return [part.state() for part in self._parts]

    @part_states.setter
    def part_states(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self._parts, states, strict=True):
            part.restore(state)

    def _refusal(self) -> str:
        origin = getattr(self._model, "auglm_origin", None)
        if origin and not (family := origin.specification.family).scheme:
            return (
                f"{family.without_scheme} has no Gibbs augmentation. Use pm.sample() without this step, or Model.fit()."
            )
        reasons = (f"{name}: {reason}." for name, reason in self.left_out.items())
        return "\n  ".join(["AugmentedGibbs cannot update these variables.", *reasons])

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        """Forget the last chain. PyMC calls this before each one."""
        if self._terms != [*self._model.basic_RVs, *self._model.potentials]:
            raise ValueError("The model has changed since this AugmentedGibbs was made. Make a new one.")
        super().setup_chain(rng, tune, draws)
        for part in self._parts:
            part.begin_chain(self.rng, tune)

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """One sweep from this point. The latent variables are drawn afresh, so they never enter it."""
        point = self._to_raw(point)
        with _explained():
            for part in self._parts:
                point = point | part.step(point)
        return self._from_raw(point), [{}]
