"""Starting NUTS at values that the user gives by label."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy.optimize import minimize

from auglm.pymc_backend.graphs import REWRITTEN, Point, unravel
from auglm.sampling.starts import unreachable
from auglm.specification.specification import Specification

_PRECISION = 1e-4


@np.errstate(all="ignore")
def point_with(model: pm.Model, specification: Specification, values: Mapping[str, float], point: Point) -> Point:
    """A point near `point` at which these parameters have these values. It is found by search, since the model's
    free variables are transforms of the parameters, several at a time."""
    if not values:
        return point
    labels: list[str] = []
    parts = []
    for variable in specification.variables:
        if named := {j: label for j, label in enumerate(variable.labels) if label in values}:
            labels += named.values()
            parts.append(model[variable.name].ravel()[list(named)])
    aims = np.array([values[label] for label in labels])
    units = np.where(aims, np.abs(aims), 1.0)
    (reached,) = model.replace_rvs_by_values([pt.concatenate(parts)])
    misses = pt.arcsinh(reached / units) - np.arcsinh(aims / units)
    loss, inputs = pt.sum(misses**2), model.value_vars
    slopes: Any = pytensor.grad(loss, inputs, disconnected_inputs="ignore")
    evaluate = pytensor.function(inputs, [misses, *slopes], mode=REWRITTEN, on_unused_input="ignore")

    def as_point(x: np.ndarray) -> Point:
        return {name: np.array(part[0]) for name, part in unravel(x[None], point).items()}

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        missed, *gradient = evaluate(*as_point(x).values())
        return missed @ missed, np.concatenate([np.ravel(part) for part in gradient])

    start = np.concatenate([np.ravel(part) for part in point.values()])
    found = as_point(minimize(objective, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-16, "gtol": 1e-12}).x)
    is_reached = np.abs(evaluate(*found.values())[0]) < _PRECISION
    if not is_reached.all():
        raise unreachable({label: values[label] for label in np.array(labels)[~is_reached]})
    return found
