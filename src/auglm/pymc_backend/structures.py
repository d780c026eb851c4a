"""Structured effects in PyMC: a sparse map of independent normals, so that an sd near zero makes no funnel."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numba import njit
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch import numba_funcify

from auglm.families.links import Tensor
from auglm.terms.gaussian import GroupedGaussian
from auglm.terms.structures.base import Root, Structure


@njit
def _solve(start: np.ndarray, columns: np.ndarray, values: np.ndarray, transposed: np.ndarray, z: np.ndarray) -> Any:
    """T⁻¹ z or T⁻ᵀ z, for a lower triangular T whose rows each end with their diagonal entry."""
    x = z.copy()
    if transposed.item():
        for i in range(len(x) - 1, -1, -1):
            x[i] /= values[start[i + 1] - 1]
            for t in range(start[i], start[i + 1] - 1):
                x[columns[t]] -= values[t] * x[i]
    else:
        for i in range(len(x)):
            for t in range(start[i], start[i + 1] - 1):
                x[i] -= values[t] * x[columns[t]]
            x[i] /= values[start[i + 1] - 1]
    return x


class SparseTriangularSolve(Op):
    """`_solve`, with a gradient in z. PyTensor has no sparse solver."""

    __props__ = ()
    gufunc_signature = "(r),(e),(e),(),(n)->(n)"

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(x) for x in inputs]
        return Apply(self, tensors, [tensors[-1].type()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = _solve(*inputs)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Tensor]:
        *matrix, transposed, _ = inputs
        return [*(pt.zeros_like(x, dtype="float64") for x in inputs[:-1]), self(*matrix, ~transposed, cotangents[0])]


@numba_funcify.register(SparseTriangularSolve)
def _compiled(op: SparseTriangularSolve, **_: Any) -> Any:
    return _solve


def _times(root: Root, z: Tensor) -> Tensor:
    T = root.T.sorted_indices()
    padded = pt.zeros(T.shape[0])[: root.normals].set(z)
    solved: Tensor = SparseTriangularSolve()(T.indptr, T.indices, T.data, np.False_, padded)
    return solved[root.chosen]


def add_unit_effects(gaussian: GroupedGaussian, name: Callable[[str], str], structure: Structure) -> Tensor:
    """Add any rho and the raw effects to the model in context, and return the levels' effects for an sd of one."""
    assert gaussian.structure
    rho = None
    if bounds := gaussian.structure.rho_range:
        a, b = gaussian.densities[1].a, gaussian.densities[1].b
        rho = pm.Uniform(name("rho"), *bounds) if a == b == 1 else pm.Beta(name("rho"), a, b)
    return structure.from_normals(pm.Normal(name("raw_effects"), shape=structure.normals), rho, _times)
