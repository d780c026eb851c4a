"""Proving that a predictor is linear in some variables, from the operations that it is made of.

Derivatives cannot prove it: those of `floor` or of a comparison are constant too.
"""

from collections.abc import Mapping

from pytensor import scalar
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply
from pytensor.graph.traversal import toposort
from pytensor.sparse import math as sparse
from pytensor.tensor import basic, extra_ops, math, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.reshape import JoinDims, SplitDims

from auglm.families.links import Tensor
from auglm.pymc_backend.step.graphs import Refusal, scalar_op, used_by, value_inputs
from auglm.pymc_backend.step.likelihoods import MOVES

type Dependencies = dict[Tensor, set[Tensor]]
"""For each variable that a quantity is linear in, the inputs on which its columns of the design depend."""

_SUMS = (scalar.Add, scalar.Sub, scalar.Neg, scalar.Identity, basic.Join, basic.MakeVector)
_PRODUCTS = (scalar.Mul, math.Dot, sparse.Dot, sparse.StructuredDot)
_IN_FIRST = (*MOVES, scalar.TrueDiv, math.Sum, basic.Split, basic.ExtractDiag, extra_ops.Repeat, JoinDims, SplitDims)
_INCREMENTS = (subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor)


def slopes_of(predictor: Tensor, variables: list[Tensor]) -> Dependencies:
    """Raises a `Refusal` unless the predictor is linear in all of `variables` together."""
    return _follow([predictor], {variable: {variable: set()} for variable in variables}, {})[0]


def _summands(node: Apply, varying: list[Tensor]) -> list[Tensor]:
    """The inputs in which this node is linear, when the rest are held fixed."""
    op = scalar_op(node) or (node.op.core_op if isinstance(node.op, Blockwise) else node.op)
    if isinstance(op, _SUMS):
        return node.inputs
    if isinstance(op, _PRODUCTS):
        return varying * (len(varying) == 1)
    if isinstance(op, scalar.Switch | scalar.Second):
        return node.inputs[1:]
    if isinstance(op, _INCREMENTS):
        return node.inputs[:2]
    running_sum = isinstance(op, extra_ops.CumOp) and op.mode == "add"
    widening = isinstance(op, scalar.Cast) and node.outputs[0].type.dtype == "float64"
    return node.inputs[:1] * (running_sum or widening or isinstance(op, _IN_FIRST))


def _follow(
    outputs: list[Tensor], found: dict[Tensor, Dependencies], outer: Mapping[Tensor, set]
) -> list[Dependencies]:
    """`outer` says what the inputs of an inner graph stand for."""

    def inputs_behind(variables: list[Tensor]) -> set[Tensor]:
        return set().union(*(outer.get(variable, {variable}) for variable in used_by(variables)))

    for node in toposort(outputs):
        if not (varying := [x for x in value_inputs(node) if found.get(x)]):
            continue
        if isinstance(node.op, OpFromGraph):
            pairs = list(zip(node.op.inner_inputs, node.inputs, strict=True))
            inside = {inner: found.get(x, {}) for inner, x in pairs}
            behind = {inner: inputs_behind([x]) for inner, x in pairs}
            found |= zip(node.outputs, _follow(list(node.op.inner_outputs), inside, behind), strict=True)
            continue
        fixed = list(value_inputs(node))
        for x in _summands(node, varying):
            if x in fixed:
                fixed.remove(x)
        if any(found.get(x) for x in fixed):
            raise Refusal(f"the predictor is not linear in it, because of {scalar_op(node) or node.op}")
        scaling = inputs_behind(fixed)
        slopes: Dependencies = {}
        for x in varying:
            for variable, inputs in found[x].items():
                slopes[variable] = slopes.get(variable, scaling) | inputs
        found |= dict.fromkeys(node.outputs, slopes)
    return [found.get(output, {}) for output in outputs]
