"""Small tools for reading and evaluating a PyTensor graph."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor
from pytensor import scalar
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import graph_inputs, walk
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.shape import Shape, Shape_i

from auglm.families.links import Tensor
from auglm.pymc_backend.priors import ONCE

type Values = Mapping[Tensor, np.ndarray]
"""Of the model's value variables and of its data."""


class Refusal(ValueError):
    """Why a variable cannot be updated by augmentation."""


def scalar_op(node: Apply | None) -> scalar.ScalarOp | None:
    return node.op.scalar_op if node and isinstance(node.op, Elemwise) else None


def value_inputs(node: Apply) -> list[Tensor]:
    """The inputs of which more than the shape matters."""
    if isinstance(node.op, Shape | Shape_i):
        return []
    return node.inputs[isinstance(scalar_op(node), scalar.Second) :]


def used_by(outputs: Iterable[Tensor]) -> set[Tensor]:
    """The inputs and data whose values reach these outputs."""
    reached = walk(outputs, lambda variable: value_inputs(variable.owner) if variable.owner else None)
    return {variable for variable in reached if not variable.owner and not isinstance(variable, Constant)}


def in_values(model: pm.Model, parameters: Sequence[Tensor]) -> list[Tensor]:
    """As functions of the value variables. PyMC keeps a parameter such as `sigma=2` as a small integer."""
    return [parameter.astype("float64") for parameter in model.replace_rvs_by_values(list(parameters))]


def density_users(model: pm.Model) -> dict[Tensor, list[Tensor]]:
    """For each value variable, the random variables and potentials whose density it enters, its own included."""
    terms = [*model.basic_RVs, *model.potentials]
    uses = [used_by([log_p]) for log_p in model.logp(terms, sum=False)]
    return {
        value: [term for term, used in zip(terms, uses, strict=True) if value in used] for value in model.value_vars
    }


class Expression:
    """Part of a model as a function of `Values`. It is compiled only if it changes from one step to the next."""

    def __init__(self, outputs: Sequence[Tensor], changing: set[Tensor], mode: Mode | str = ONCE) -> None:
        self.watched = used_by(outputs) & changing
        self.inputs = [variable for variable in graph_inputs(outputs) if not isinstance(variable, Constant)]
        plain = {variable: variable.type() for variable in self.inputs}
        outputs = clone_replace(list(outputs), plain)
        self.function = pytensor.function(
            list(plain.values()), outputs, mode=None if self.watched else mode, on_unused_input="ignore"
        )

    def __call__(self, values: Values) -> list[np.ndarray]:
        return self.function(*(values[variable] for variable in self.inputs))
