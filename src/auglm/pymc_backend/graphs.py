"""Evaluating parts of a PyMC model once, without the seconds that compiling them would take."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pytensor.compile.mode import get_mode
from pytensor.graph.replace import vectorize_graph

from auglm.pymc_backend.priors import ONCE

REWRITTEN = get_mode(ONCE).including("ShapeOpt", "canonicalize", "stabilize")
"""Like `ONCE`, with the rewrites that keep a density's tails stable and find a variable's shape without drawing it."""

type Point = dict[str, np.ndarray]
"""The model's unconstrained values, by the names of its value variables."""


def double_precision() -> Any:
    """A context in which PyTensor ignores the user's `floatX`: the transforms and the tails need all the digits."""
    return pytensor.config.change_flags(floatX="float64")


def unravel(positions: np.ndarray, like: Point) -> Point:
    """Many points, from rows that each hold one point's values in order."""
    parts = np.split(positions, np.cumsum([x.size for x in like.values()])[:-1], axis=1)
    return {name: part.reshape(len(part), *x.shape) for (name, x), part in zip(like.items(), parts, strict=True)}


def initial_point(model: pm.Model) -> Point:
    """As `model.initial_point()`."""
    values = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values,
        return_transformed=True,
    )
    found = pm.pytensorf.compile([], values, mode=REWRITTEN, random_seed=0)()
    return {model.rvs_to_values[rv].name: np.array(value) for rv, value in zip(model.free_RVs, found, strict=True)}


def constrain(model: pm.Model, names: Sequence[str], points: Point) -> dict[str, np.ndarray]:
    """The named variables at many points, which lie along the first axis."""
    many = {value: pt.tensor(dtype=value.dtype, shape=points[value.name].shape) for value in model.value_vars}
    outputs = vectorize_graph(model.replace_rvs_by_values([model[name] for name in names]), many)
    function = pytensor.function(list(many.values()), outputs, mode=ONCE, on_unused_input="ignore")
    return dict(zip(names, function(*(points[value.name] for value in many)), strict=True))
