"""Recognising an observed variable as a family with an augmentation, and finding the predictor under its link."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor import scalar
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors, graph_inputs, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random import basic as laws
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from auglm.families import get_family
from auglm.families.base import Family
from auglm.families.links import Logit, Probit, Tensor
from auglm.families.pymc_binomial import LinkedBinomialRV
from auglm.pymc_backend.priors import ONCE
from auglm.pymc_backend.step.graphs import Refusal, in_values, scalar_op, used_by

MOVES = (ViewOp, CheckAndRaise, DimShuffle, Reshape, SpecifyShape, Subtensor, AdvancedSubtensor, Alloc)
"""Operations that only copy entries of their first input."""

_SMOOTH = {"Identity", "Switch", "Add", "Sub", "Mul", "TrueDiv", "Neg", "Reciprocal", "Sqr", "Pow", "Exp", "Expm1"}
_SMOOTH |= {"Log", "Log1p", "Sigmoid", "Softplus", "Tanh", "Erf", "Erfc", "Erfcx"}
_COMPARISONS = {"LT", "GT", "LE", "GE"}
_GRID = np.multiply.outer([-1, 1], np.geomspace(0.01, 30, 60)).ravel()
_SCALES = [sign * size for size in (1, math.sqrt(2), 2) for sign in (1, -1)]


class Observed(NamedTuple):
    """An observed variable in the compiled samplers' terms. Each part is a function of the value variables."""

    rv: Tensor
    family: Family
    predictor: Tensor
    y: Tensor
    trials: Tensor
    dispersion: Tensor | None
    """log sigma or log phi."""
    accurate_within: float = np.inf
    """Beyond this predictor, the way in which models usually write this link loses its digits."""


def read_likelihood(model: pm.Model, rv: Tensor) -> Observed:
    op, one = rv.owner.op, pt.constant(1.0)
    known = (laws.NormalRV, laws.LogNormalRV, laws.BernoulliRV, laws.BinomialRV, laws.NegBinomialRV, LinkedBinomialRV)
    if not isinstance(op, known):
        raise Refusal(
            f"{rv.name} is {distribution_name(rv)}, but only Bernoulli, Binomial, NegativeBinomial, Normal and "
            "LogNormal likelihoods have an augmentation here"
        )
    *parameters, y = in_values(model, [*op.dist_params(rv.owner), model.rvs_to_values[rv]])
    if any(isinstance(variable.type, RandomType) for variable in graph_inputs([*parameters, y])):
        raise Refusal(f"the likelihood of {rv.name} is itself random, as with a minibatch")
    if isinstance(op, laws.NormalRV | laws.LogNormalRV):
        family = get_family("lognormal" if isinstance(op, laws.LogNormalRV) else "gaussian")
        return Observed(rv, family, parameters[0], y, one, pt.log(parameters[1]))
    if isinstance(op, LinkedBinomialRV):
        return Observed(rv, get_family("binomial", op.link.name), parameters[1], y, parameters[0], None)

    link, predictor = _under_link(parameters[-1])
    if isinstance(op, laws.NegBinomialRV):
        if link != "logit":
            raise Refusal(f"the mean of {rv.name} is not exp of a predictor, nor is its p the inverse logit of one")
        log_phi = pt.log(parameters[0])
        return Observed(rv, get_family("negative_binomial"), log_phi - _undo_logs(predictor), y, one, log_phi, 25)
    if not link:
        raise Refusal(f"the link of {rv.name} is neither logit nor probit")
    trials = parameters[0] if isinstance(op, laws.BinomialRV) else one
    return Observed(rv, get_family("binomial", link), predictor, y, trials, None, 5 if link == "probit" else 15)


def distribution_name(rv: Tensor) -> str:
    return getattr(rv.owner.op, "_print_name", [type(rv.owner.op).__name__])[0]


def _only_moves(node: Apply | None) -> bool:
    return bool(node and (isinstance(node.op, MOVES) or isinstance(scalar_op(node), scalar.Identity)))


def _moved_alike(node: Apply, entries: Tensor) -> Tensor:
    return node.op(entries, *node.inputs[1:])


def _under_link(p: Tensor) -> tuple[str | None, Tensor]:
    """The link and the predictor, however the inverse link is spelt: it is known by the values that it takes."""
    if _only_moves(p.owner):
        name, predictor = _under_link(p.owner.inputs[0])
        return name, _moved_alike(p.owner, predictor)
    found: tuple[str | None, Tensor] = None, p
    for x, values in _smooth_functions(p):  # the innermost wins, since a stable probit is a logit of something
        for link, scale in ((link, scale) for link in (Logit(), Probit()) for scale in _SCALES):
            smaller = link.inverse(-np.abs(scale * _GRID))
            if (np.abs(values - link.inverse(scale * _GRID)) <= 1e-15 + 1e-6 * smaller * (1 + _GRID**2)).all():
                found = link.name, scale * x
    return found


def _smooth_functions(p: Tensor) -> Iterator[tuple[Tensor, np.ndarray]]:
    """Each x that p is an elementwise function of, with that function on the grid.

    The functions are analytic on each side of zero, so one that matches a link on the grid matches it everywhere.
    """
    frontier, passed = {p}, []
    for node in reversed(list(toposort([p]))):
        if node.outputs[0] not in frontier:
            continue
        kind, passes_on = type(scalar_op(node)).__name__, isinstance(node.op, ViewOp | CheckAndRaise)
        if not (passes_on or kind in _SMOOTH or kind in _COMPARISONS):
            return
        inputs = node.inputs[:1] if passes_on else node.inputs
        numbers = {x: _number(x) for x in inputs if not used_by([x])}
        if None in numbers.values() or (kind in _COMPARISONS and 0 not in numbers.values()):
            return
        passed.append((node, inputs, numbers))
        frontier = frontier - {node.outputs[0]} | {x for x in inputs if x not in numbers}
        if len(frontier) == 1:
            (x,) = frontier
            on_grid = {x: pt.constant(_GRID)}
            for step, arguments, constants in reversed(passed):
                apply: Callable = step.op if scalar_op(step) else pt.identity
                on_grid[step.outputs[0]] = apply(*(on_grid.get(a, constants.get(a)) for a in arguments))
            with np.errstate(all="ignore"):
                yield x, on_grid[p].eval(mode=ONCE)


def _number(constant: Tensor) -> np.float64 | None:
    """The value of a constant part of the graph, if it is a single number."""
    if not all(constant.type.broadcastable) or not all(isinstance(x, Constant) for x in graph_inputs([constant])):
        return None
    return np.float64(np.ravel(constant.eval(mode=ONCE))[0])


def _undo_logs(predictor: Tensor) -> Tensor:
    """PyMC takes the log of a negative binomial's mean, which is usually `exposure * exp(eta)`."""
    logs = [x for x in ancestors([predictor]) if isinstance(scalar_op(x.owner), scalar.Log)]
    undone = {x: found for x in logs if (found := _log_of_exp(x.owner.inputs[0])) is not None}
    return graph_replace(predictor, undone, strict=False) if undone else predictor


def _log_of_exp(x: Tensor) -> Tensor | None:
    node, op = x.owner, scalar_op(x.owner)
    if isinstance(op, scalar.Exp):
        return node.inputs[0]
    if _only_moves(node):
        inner = _log_of_exp(node.inputs[0])
        return None if inner is None else _moved_alike(node, inner)
    if isinstance(op, scalar.Mul | scalar.TrueDiv):
        logs: list[Tensor] = [_log_of_exp(factor) for factor in node.inputs]
        if any(log is not None for log in logs):
            logs = [
                pt.log(factor.astype("float64")) if log is None else log
                for factor, log in zip(node.inputs, logs, strict=True)
            ]
            return pt.add(*logs) if isinstance(op, scalar.Mul) else logs[0] - logs[1]
    return None
