"""What every term provides. A new term subclasses `Term` in a file of its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from auglm.families.links import Tensor
from auglm.formula.arrays import FormulaArrays
from auglm.formula.smooths import Axis
from auglm.notation import Formula, Line, Maths
from auglm.priors.prior import Prior
from auglm.terms.coefficient_priors import CoefficientPrior
from auglm.terms.conditionals import Given, normal_lines, proportional
from auglm.terms.conflict import Estimate
from auglm.terms.gaussian import AnyGaussian, GroupedGaussian, OrderedGaussian, PenalisedGaussian
from auglm.terms.structures.base import Structure

type Posterior = dict[str, np.ndarray]
"""Draws by variable name, each shaped (chain, draw, *variable.shape)."""

type Contribution = Callable[[slice], np.ndarray]
"""What a term adds to some rows in each draw, shaped (row, draw), or (1, draw) if that is the same for all.
Thresholds give (threshold, 1, draw)."""


def storable(name: str) -> str:
    """PyMC and netCDF both refuse "/" in a name, so it becomes the division slash."""
    return name.replace("/", "∕")


def in_template(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


class Variable(NamedTuple):
    """One array of parameters, as it appears in PyMC and in `idata`."""

    name: str
    role: str
    """One of "coefficients", "constant", "sd", "cor" and "effects". Summaries hide effects."""
    coords: dict[str, tuple[str, ...]]
    template: str
    """Formatted with one coordinate per dim, it gives a scalar's label."""

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(self.coords)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(values) for values in self.coords.values())

    @property
    def labels(self) -> list[str]:
        """In the order of the flattened array."""
        if len(self.coords) == 2:
            levels, columns = self.coords.values()
            return [self.template.format(level, column) for level in levels for column in columns]
        return [self.template.format(value) for value in next(iter(self.coords.values()), ("",))]


class Surface(NamedTuple):
    """A term that is an unknown function of one or two variables."""

    label: str
    axes: tuple[Axis, ...]
    points: np.ndarray
    """The training rows, shaped (row, axis)."""
    multipliers: np.ndarray
    """What multiplies the function in each of them."""
    at: Callable[[np.ndarray], np.ndarray]
    """From points to its values, shaped (point, draw)."""
    k: int
    can_grow: bool
    """Whether the rows would allow a larger k."""


class PymcBuilder(Protocol):
    """Adds variables to the PyMC model in context, each with a start and a transform that suit NUTS."""

    def coefficients(self, name: str, prior: CoefficientPrior) -> Tensor:
        """The b of the `DenseGaussian` of this name."""

    def constant(self, name: str, free_name: str, prior: Prior, power: int) -> Tensor:
        """The parameter of this name, raised to `power`."""

    def effects(
        self, gaussian: GroupedGaussian, name: Callable[[str], str], sds: Sequence[Prior], eta: float
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """Its b, sds and correlations. `name` turns "sd", "cor_factor" and "raw_effects" into variables' names."""

    def penalised(self, gaussian: PenalisedGaussian, name: Callable[[str], str], sd: Prior) -> Tensor:
        """Its b, as a vector. `name` turns "sd" and "raw_effects" into variables' names."""

    def structured(
        self, gaussian: GroupedGaussian, name: Callable[[str], str], sd: Prior, structure: Structure
    ) -> Tensor:
        """The levels' effects, as a column. `name` turns "sd", "rho" and "raw_effects" into variables' names."""

    def thresholds(self, gaussian: OrderedGaussian, prior: Prior, is_centred: bool) -> Tensor:
        """Its thresholds. With `is_centred`, the prior is on their distances from x̄·β."""

    def record(self, values: dict[str, Tensor]) -> dict[str, Tensor]:
        """Make a Deterministic of each that is not yet a variable of the model."""


class Term(ABC):
    """One summand of a linear predictor, with its prior. `design` is always its formula, evaluated on some rows."""

    @property
    @abstractmethod
    def variables(self) -> list[Variable]:
        """Its parameters, as a fit reports them."""

    # Default priors

    @property
    def defaults(self) -> dict[str, Any]:
        """Whatever in its prior the user did not choose, in types that `plain_data` takes. A saved fit keeps this."""
        return {}

    def with_defaults(self, defaults: dict[str, Any]) -> Self:
        """With these in place of its own `defaults`. Unless this is overridden, their keys are its fields."""
        return replace(self, **defaults)  # type: ignore[type-var]

    @property
    def may_give_way(self) -> bool:
        """Whether it has a default that is widened where it conflicts with the data, by the next three methods."""
        return False

    def may_conflict(self, estimate: Estimate) -> bool:
        """False if its `estimate` under the default priors shows that its own default does not matter."""
        return False

    def flattened(self, estimate: Estimate) -> Self:
        """With a nearly flat prior in place of its default."""
        return self

    def widened(self, estimate: Estimate, flat: Estimate) -> Self:
        """With room for `flat`, its estimate once `flattened`, if that conflicts with its default."""
        return self

    # Sampling

    @abstractmethod
    def gaussian(self, design: FormulaArrays) -> AnyGaussian | OrderedGaussian:
        """Its columns and its prior. A prior that is only for NUTS is replaced by a normal that resembles it."""

    @abstractmethod
    def report(self, b: np.ndarray, theta: np.ndarray) -> Posterior:
        """Its variables, from draws of the Gaussian's b and theta."""

    @property
    @abstractmethod
    def priors_for_nuts(self) -> list[Prior]:
        """Those of its priors that the compiled samplers do not take."""

    @abstractmethod
    def add_to_pymc(self, design: FormulaArrays, builder: PymcBuilder) -> Tensor | None:
        """Add its variables to the model, and return its part of the predictor."""

    # Prediction

    @abstractmethod
    def contribution(self, design: FormulaArrays, draws: Posterior, size: int, key: int) -> Contribution | None:
        """Each of `draws` has `size` of them on its first axis. `key` seeds whatever new rows need drawn."""

    @property
    def factor(self) -> str | None:
        """The name of its grouping factor among `design.groups`, if it has one."""
        return None

    def population(self, draws: Posterior, size: int) -> tuple[np.ndarray, np.ndarray]:
        """With a `factor`: the mean of a new level's effects, and a square root of their covariance in each draw."""
        raise ValueError(f"The effects of {self.factor} have no population to average over.")

    def log_prior(self, draws: Posterior) -> np.ndarray | float:
        """In each draw, the log-density less its constant of its top-level priors, which rest on no other parameter."""
        raise ValueError(f"The density of the prior on {self.variables[0].name} is not known.")

    @abstractmethod
    def draw_prior(self, size: int, rng: np.random.Generator) -> Posterior:
        """Its variables, with `size` independent draws on the first axis."""

    def complete_prior(self, draws: Posterior) -> Posterior:
        """From every term's `draw_prior`, those of its variables whose prior depends on another term's."""
        return {}

    def draw_proper_prior(self, size: int, rng: np.random.Generator) -> Posterior:
        """As `draw_prior`, but with NaN for whatever has an improper prior."""
        try:
            return self.draw_prior(size, rng)
        except ValueError:
            return {variable.name: np.full((size, *variable.shape), np.nan) for variable in self.variables}

    def equally_likely(self, draws: Posterior) -> Posterior:
        """Its variables with their part that the training rows cannot see times -2; empty if there is no such part."""
        return {}

    def degrees_of_freedom(self, draws: Posterior) -> dict[str, float]:
        """Its effective number, by the label of its sd, if it is a penalised term."""
        return {}

    def surface(self, design: FormulaArrays, draws: Posterior) -> Surface | None:
        """The function that it fits, if it is a smooth."""
        return None

    # Display

    @property
    @abstractmethod
    def summand(self) -> Formula:
        """Its part of the predictor's equation; empty if it needs none."""

    @property
    @abstractmethod
    def laws(self) -> tuple[list[Line], list[Line]]:
        """Its lines among the model's equations, and among the priors."""

    @property
    def letters(self) -> tuple[str, str]:
        """The symbols for its columns and for their coefficients, in the full conditionals."""
        return "Z", "γ"

    def conditional(self, given: Given) -> list[Line]:
        """Its parameters' full conditionals. Any effects are taken to be normal with mean zero."""
        if all(variable.role != "effects" for variable in self.variables):
            return self._scales_conditional("∏_i p(y_i | ·)")
        Z, gamma, Q, V = (letter + given.mark for letter in (*self.letters, "Q", "Ψ"))
        law = self.laws[0][0]
        return [
            *normal_lines(gamma, V, (Q, ""), (given.precision(Z), given.pull(Z)), ""),
            Line([Maths(Q)], "=", ["the precision of ", *law.left, " ~ ", *law.right]),
            *self._scales_conditional(f"N({gamma}; 0, ({Q})⁻¹)" if given.mark else "N(γ; 0, Q⁻¹)"),
        ]

    def _scales_conditional(self, density: str) -> list[Line]:
        labels = [label for v in self.variables if v.role not in ("coefficients", "effects") for label in v.labels]
        return [proportional(labels, density)] if labels else []
