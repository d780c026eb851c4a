"""A family made from another: weights, known errors, censoring, truncation and extra zeros each wrap a plain one."""

from annotationlib import get_annotations
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from auglm.families.base import Family, Outcome
from auglm.families.links import Tensor


def require_known(values: Any, addition: str) -> Any:
    """New rows have NaN for a known parameter that their data do not give."""
    if isinstance(values, np.ndarray) and np.isnan(values).any():
        raise ValueError(f"This answer needs the column that {addition}() reads, in every row of the new data.")
    return values


class Wrapper(Family):
    """Whatever a subclass does not define is the plain family's."""

    def __init__(self, plain: Family) -> None:
        self.plain, self.link = plain, plain.link

    def pymc_likelihood(self, name: str, eta: Sequence[Tensor], outcome: Outcome, **options: Any) -> Tensor:
        """One variable whose density is `pymc_log_density`, and whose draws are `simulate`'s."""
        import pymc as pm
        import pytensor.tensor as pt

        known = outcome.additions.known_parameters

        def log_density(value: Tensor, *eta: Tensor) -> Tensor:
            return self.pymc_log_density(value, [*eta, *map(pt.constant, known)], outcome)

        def draw(*eta: np.ndarray, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
            predictors = [np.broadcast_to(x, size) for x in (*eta, *known)]
            return self.simulate(rng, predictors, outcome.trials)

        dtype = "int64" if self.discrete else "float64"
        observed, options = outcome.y.astype(dtype), options | {"class_name": type(self).__name__}
        return pm.CustomDist(name, *eta, logp=log_density, random=draw, dtype=dtype, observed=observed, **options)


# These few are made from a family's other members, so they must see the wrapper's and not the plain family's.
_DERIVED = {"likelihood", "over_rows", "log_likelihood", "pymc_likelihood", "survival", "response_variance"}
for _name in {*vars(Family), *get_annotations(Family)} - _DERIVED:
    if not _name.startswith("_"):
        setattr(Wrapper, _name, property(attrgetter(f"plain.{_name}")))
