"""A model as the compiled samplers see it: arrays, and one vector `position` that holds every parameter."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from auglm.families.augmentations import Augment, Scheme
from auglm.families.base import Family
from auglm.families.likelihood import Likelihood
from auglm.priors.density import Density
from auglm.sampling.core.local_scales import SHRUNK
from auglm.sampling.core.order import Order
from auglm.terms.precision import Precision

NO_FACTOR = -1


class Coefficients(NamedTuple):
    """Adjacent entries of the position that multiply adjacent rows of `System.values`."""

    predictor: int
    values: int
    first: int
    gaussian: np.ndarray
    """Their prior's [precision | linear term]."""
    densities: tuple[Density, ...] = ()
    """If given, the prior of each."""
    basis: np.ndarray | None = None
    """Turns these entries into the model's own coefficients, less a constant, if they differ."""
    shrunk: np.ndarray = np.empty(0, SHRUNK)
    """The priors of the last few, counted from `first` and `values`."""
    local: int = 0
    """Where the logs of their local scales begin in the position."""
    factor: int | None = None
    """Set for thresholds, which a row looks up: one by this factor, and one for the next predictor by the next."""
    is_wide: bool = False
    """Whether these are all shrunk, and too many for the core. They follow their formula's other coefficients."""

    @property
    def size(self) -> int:
        return len(self.gaussian)

    @property
    def places(self) -> slice:
        return slice(self.first, self.first + self.size)


class Effects(NamedTuple):
    """k correlated effects for each level of a factor, at position[first + stride * level + (0..k)], with mean zero."""

    predictor: int
    values: int
    factor: int
    first: int
    stride: int
    k: int
    theta: int
    """Where its log sds, and then atanh of its partial correlations, lie in theta."""
    precision: np.ndarray | None = None
    """If the covariance is known, in which case it has no entries in theta."""
    columns: int = 0
    """If not zero there is no factor: these are penalised effects, and each of so many has a column of its own."""
    structure: Precision | None = None
    """If the levels are related, in which case k is one."""

    @property
    def theta_size(self) -> int:
        if self.structure and self.structure.rho_range:
            return 2
        return 0 if self.precision is not None else self.k * (self.k + 1) // 2


@dataclass(frozen=True, eq=False)
class System:
    family: Family
    scheme: Scheme | None
    """The augmentation for Gibbs sweeps, or None for split HMC."""
    y: np.ndarray
    """The family's statistics, shaped (statistic, row)."""
    offset: np.ndarray
    """(predictor, row)."""
    values: np.ndarray
    """(column, row): every column that multiplies a parameter."""
    codes: np.ndarray
    """(factor, row), as uint32."""
    levels: tuple[int, ...]
    coefficients: tuple[Coefficients, ...]
    effects: tuple[Effects, ...]
    theta_priors: np.ndarray
    """A `Density` in each row. The position holds every b, and then theta."""
    start: np.ndarray
    """A position inside the support."""
    sizes: tuple[float, ...]
    """The natural size of each predictor."""
    constant: tuple[bool, ...]
    """Whether each predictor is the same in every row."""
    main: tuple[int, ...] = (0,)
    """The predictors of the first formula, which a scheme serves."""
    sigma: int | None = None
    """In a conjugate model log sigma is no predictor but this entry of theta, and moves with b integrated out."""
    has_known_noise: bool = False
    """Whether the model is conjugate with no sigma."""
    total_weight: float | None = None
    """In a conjugate model with weights or known errors, each row has been multiplied by √weight/se."""
    order: Order | None = None
    """With thresholds, the predictors are the main one and each row's lower and upper threshold."""

    @property
    def others(self) -> list[int]:
        """The predictors of the family's other parameters, such as a dispersion. Thresholds go with the main one."""
        return [] if self.order else [m for m in range(len(self.offset)) if m not in self.main]

    @property
    def is_wide(self) -> bool:
        return any(c.is_wide for c in self.coefficients)

    @property
    def conjugate(self) -> bool:
        return self.sigma is not None or self.has_known_noise

    @property
    def observations(self) -> float:
        return float(self.y.shape[1] if self.total_weight is None else self.total_weight)

    @property
    def first_theta(self) -> int:
        return len(self.start) - len(self.theta_priors)

    def levels_of(self, effects: Effects) -> int:
        return effects.columns or self.levels[effects.factor]

    @cached_property
    def likelihood(self) -> Likelihood:
        return self.family.likelihood(len(self.y), self.constant)

    @cached_property
    def augment(self) -> Augment | None:
        return self.scheme.compiled if self.scheme and not self.conjugate else None

    def __getstate__(self) -> dict[str, Any]:
        """Without the compiled functions, which belong to one process."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
