"""Which parameters are updated together, and in what order their joint precision is factorised."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from auglm.engines.system import Coefficients, Effects, System
from auglm.kernels.columns import COLUMN, Columns
from auglm.kernels.core import Core
from auglm.kernels.prior import EFFECTS, Priors
from auglm.numerics.cholesky import Pattern

_CHEAP = 2e5  # multiplications that any factorisation may take, however few the rows


class Factors(NamedTuple):
    """The grouping factors of one block."""

    nested: list[int]
    """Each lies within the next, so their levels form the branches of a tree."""
    crossed: list[int]
    """Small factors, whose effects join the coefficients in the dense trunk."""


@dataclass(frozen=True, eq=False)
class Layout:
    """One block: the coefficients of some predictors, with the effects of some factors."""

    W: Columns
    rest: Columns
    """Every other column, indexing the whole position. To this block they are part of the offset."""
    index: np.ndarray
    """Where its b, and then its theta, lie in the position."""
    pattern: Pattern
    priors: Priors
    Lambda: np.ndarray

    @property
    def size(self) -> int:
        return len(self.pattern.start) - 1

    @property
    def theta_index(self) -> np.ndarray:
        return self.index[self.size :]

    @property
    def factorising_cost(self) -> float:
        """In multiplications, like the other costs."""
        return float(np.sum((np.diff(self.pattern.start) + 8.0) ** 2) / 2)

    def new_core(self, A: np.ndarray, student_weight: float = 1.0) -> Core:
        student, p = self.priors.student, len(self.priors.gaussian)
        P = self.priors.gaussian.copy()
        if len(student):
            P += student_weight * student[:, :p].T @ student[:, : p + 1]
        h, c = np.zeros(self.size), np.zeros(self.size)
        return Core(self.pattern, self.priors, A, h, P, self.Lambda.copy(), np.empty_like(A), c)


def _parents(system: System, inner: int, outer: int) -> np.ndarray | None:
    """The level of `outer` that holds each level of `inner`, or None if they are not nested."""
    parents = np.zeros(system.levels[inner], np.uint32)
    parents[system.codes[inner]] = system.codes[outer]
    return parents if np.array_equal(parents[system.codes[inner]], system.codes[outer]) else None


def partition(system: System, predictors: list[int]) -> list[Factors]:
    """One block if its factorisation costs no more than a few passes over the rows. Otherwise each large crossed
    factor gets a block of its own with the coefficients (Papaspiliopoulos, Roberts and Zanella, 2020)."""
    unknowns: dict[int, int] = {}
    for effects in system.effects:
        if effects.predictor in predictors:
            unknowns[effects.factor] = unknowns.get(effects.factor, 0) + effects.k * system.levels[effects.factor]
    chains: list[list[int]] = []
    for factor in sorted(unknowns, key=lambda f: -system.levels[f]):
        home = next((chain for chain in chains if _parents(system, chain[-1], factor) is not None), None)
        if home is None:
            chains.append(home := [])
        home.append(factor)
    chains.sort(key=lambda chain: sum(map(unknowns.__getitem__, chain)))
    if not chains:
        return [Factors([], [])]

    def cost(trunk: int) -> float:
        return branches * trunk**2 / 2 + trunk**3 / 6

    first = Factors(chains.pop(), [])
    branches = sum(unknowns[factor] for factor in first.nested)
    trunk = sum(c.size for c in system.coefficients if c.predictor in predictors)
    budget = 2 * cost(trunk) + 20 * system.y.shape[1] + _CHEAP
    while chains and cost(trunk := trunk + sum(unknowns[factor] for factor in chains[0])) <= budget:
        first.crossed.extend(chains.pop(0))
    return [first, *(Factors(chain, []) for chain in chains)]


def columns_of(
    system: System, effects: list[Effects], coefficients: list[Coefficients], order: list[int] | None = None
) -> Columns:
    """`order[m]` renumbers predictor m."""
    order = order or list(range(len(system.offset)))
    table = [(e.values + a, order[e.predictor], e.factor, e.first + a, e.stride) for e in effects for a in range(e.k)]
    table += [(c.values + j, order[c.predictor], 0, c.first + j, 0) for c in coefficients for j in range(c.size)]
    return Columns(system.values, system.codes, np.array(table, COLUMN))


def lay_out(system: System, predictors: list[int], factors: Factors, order: list[int] | None = None) -> Layout:
    """b holds the nested factors' effects, level by level, then the crossed factors', then the coefficients."""
    index, theta_index, spans = [np.empty(0, int)], [np.empty(0, int)], []
    effects, other_effects, size = [], list(system.effects), 0
    for factor in factors.nested + factors.crossed:
        own = [e for e in system.effects if e.factor == factor and e.predictor in predictors]
        other_effects = [e for e in other_effects if not (e.factor == factor and e.predictor in predictors)]
        width, levels, first = sum(e.k for e in own), np.arange(system.levels[factor])[:, None], size
        for e in own:
            theta = -1 if e.precision is not None else sum(map(len, theta_index))
            effects.append(e._replace(first=first, stride=width, theta=theta))
            theta_index.append(e.theta + np.arange(e.theta_size))
            first += e.k
        index.append(np.hstack([e.first + e.stride * levels + np.arange(e.k) for e in own]).ravel())
        spans.append((size, width))
        size += width * len(levels)
    coefficients = []
    for c in system.coefficients:
        if c.predictor in predictors:
            coefficients.append(c._replace(first=size))
            index.append(c.first + np.arange(c.size))
            size += c.size
    if system.conjugate:
        theta_index.append(np.array([len(system.theta_priors) - 1]))
    theta_at = np.concatenate(theta_index)

    k = max((e.k for e in effects), default=1)
    Lambda = np.zeros((len(effects) + 1, k, k))
    for j, e in enumerate(effects):
        Lambda[j, : e.k, : e.k] = 0 if e.precision is None else e.precision
    priors = Priors(
        *_joined(coefficients),
        effects=np.array([(e.first, e.stride, system.levels[e.factor], e.k, e.theta) for e in effects], EFFECTS),
        theta=system.theta_priors[theta_at],
        auxiliary=system.auxiliary_prior[: len(system.offset) - 1 in predictors],
    )
    return Layout(
        W=columns_of(system, effects, coefficients, order),
        rest=columns_of(
            system, other_effects, [c for c in system.coefficients if c.predictor not in predictors], order
        ),
        index=np.concatenate([*index, system.first_theta + theta_at]).astype(np.uint32),
        pattern=_tree(system, factors.nested, spans[: len(factors.nested)], size),
        priors=priors,
        Lambda=Lambda,
    )


def _joined(coefficients: list[Coefficients]) -> tuple[np.ndarray, np.ndarray]:
    """The independent priors of several runs of coefficients, as one."""
    p = sum(c.size for c in coefficients)
    gaussian, student = np.zeros((p, p + 1)), [np.empty((0, p + 2))]
    for c in coefficients:
        own = c.first - coefficients[0].first + np.arange(c.size)
        gaussian[own[:, None], np.append(own, p)] = c.gaussian
        student.append(np.zeros((len(c.student), p + 2)))
        student[-1][:, np.append(own, [p, p + 1])] = c.student
    return gaussian, np.vstack(student)


def _tree(system: System, nested: list[int], spans: list[tuple[int, int]], size: int) -> Pattern:
    """Each unknown's parent is the next one, except that a level's last effect hangs from the level that holds it."""
    parent, depth = np.arange(1, size + 1), np.ones(size, int) if system.diagonal else np.arange(size, 0, -1)
    trunk = spans[-1][0] + spans[-1][1] * system.levels[nested[-1]] if nested else 0
    above = size - trunk
    for i in reversed(range(len(nested))):
        (first, width), levels = spans[i], system.levels[nested[i]]
        end = first + width * levels
        depth[first:end] = np.tile(above + np.arange(width, 0, -1), levels)
        holders = _parents(system, nested[i], nested[i + 1]) if i + 1 < len(nested) else None
        parent[first + width - 1 : end : width] = trunk if holders is None else end + spans[i + 1][1] * holders
        above += width
    return Pattern.of_tree(parent, depth)
