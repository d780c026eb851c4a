"""Which parameters are updated together, and in what order their joint precision is factorised."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

import numpy as np

from auglm.numerics.cholesky import Pattern
from auglm.numerics.elimination import MOST_MULTIPLICATIONS, TooMuchFillError
from auglm.numerics.sparse_cholesky import SparsePattern
from auglm.priors.density import as_rows
from auglm.sampling.core.columns import COLUMN, Columns
from auglm.sampling.core.gaps import NO_GAPS
from auglm.sampling.core.gaussian import Conditional, Core
from auglm.sampling.core.local_scales import SHRUNK
from auglm.sampling.core.prior import EFFECTS, KNOWN, Priors
from auglm.sampling.core.sparse_layout import sparse_pattern, structures_of
from auglm.sampling.core.system import NO_FACTOR, Coefficients, Effects, System
from auglm.terms.gaussian import holders

_CHEAP = 2e5  # multiplications that any factorisation may take, however few the rows
_WORTH_JOINING = 10  # how many times dearer one sparse block may be than several, which mix more slowly


class Factors(NamedTuple):
    """The grouping factors of one block."""

    nested: list[int]
    """Each lies within the next, so their levels form the branches of a tree."""
    crossed: list[int]
    """Small factors, whose effects join the coefficients in the dense trunk. With structured effects, all factors."""
    penalised: bool = True
    """Whether any penalised effects join them too."""


@dataclass(frozen=True, eq=False)
class Layout:
    """One block: the coefficients of some predictors, with the effects of some factors."""

    W: Columns
    rest: Columns
    """Every other column, indexing the whole position. To this block they are part of the offset."""
    index: np.ndarray
    """Where its b, its theta and the logs of its local scales lie in the position."""
    pattern: Pattern | SparsePattern
    priors: Priors
    Lambda: np.ndarray
    """Filled in for the effects whose covariance is known."""
    sigma: int | None
    """The entry of its theta that is a conjugate model's log sigma."""
    gaps: np.ndarray
    """Between its thresholds, if it has any."""

    @property
    def is_alone(self) -> bool:
        return not len(self.rest.table)

    @property
    def b_index(self) -> np.ndarray:
        return self.index[: self.size]

    @property
    def size(self) -> int:
        return len(self.pattern.tier)

    @property
    def theta_index(self) -> np.ndarray:
        return self.index[self.size : self.size + len(self.priors.theta)]

    @property
    def local_index(self) -> np.ndarray:
        return self.index[self.size + len(self.priors.theta) :]

    @cached_property
    def has_local_scales(self) -> bool:
        return bool(self.priors.shrunk["width"].any())

    @cached_property
    def global_scales(self) -> list[int]:
        """The entries of its theta that are the logs of shrinkage priors' global scales."""
        return sorted(set(self.priors.shrunk["theta"].tolist()) - {KNOWN})

    @cached_property
    def sds(self) -> list[int]:
        """The entries of its theta that are the logs of group sds."""
        plain = [e["theta"] + a for e in self.priors.effects if e["theta"] != KNOWN for a in range(e["k"])]
        return plain + self._of_structures("sd")

    @cached_property
    def rhos(self) -> list[int]:
        """The entries of its theta that are structures' other parameters."""
        return [entry for entry in self._of_structures("rho") if entry not in self.sds]

    def _of_structures(self, field: str) -> list[int]:
        return np.unique(self.priors.structures.weights[field]).tolist() if self.priors.structures else []

    @property
    def has_effects(self) -> bool:
        return self.size > len(self.priors.gaussian)

    @cached_property
    def factorising_cost(self) -> float:
        """In multiplications, like the other costs."""
        return self.pattern.multiplications

    def new_core(self, A: np.ndarray, position: np.ndarray) -> Core:
        work, local = np.empty((2, *self.Lambda.shape[1:])), position[self.local_index]
        return Core(self.pattern, self.priors, A, np.zeros(self.size), self.priors.gaussian, local, work, NO_GAPS)

    def new_conditional(self) -> Conditional:
        theta, L = np.zeros(len(self.priors.theta)), np.empty(self._entries)
        return Conditional(theta, self.Lambda.copy(), L, np.zeros(self.size), np.zeros(1))

    @cached_property
    def _entries(self) -> int:
        return self.pattern.entries

    def coefficient_root(self, given: Conditional) -> np.ndarray:
        """The coefficients' corner of Lᵀ, which is a root of their precision with the effects integrated out."""
        p = len(self.priors.gaussian)
        root = np.zeros((p, p))
        root[np.tri(p, dtype=bool).T] = given.L[len(given.L) - p * (p + 1) // 2 :]
        root.flat[:: p + 1] = 1 / root.diagonal()
        return self.pattern.corrected_corner(given.L, root) if isinstance(self.pattern, SparsePattern) else root


def _holders(system: System, inner: int, outer: int) -> np.ndarray | None:
    if inner == outer:
        return np.arange(system.levels[inner], dtype=np.uint32)
    return holders(system.codes[inner], system.levels[inner], system.codes[outer])


def partition(system: System, predictors: list[int]) -> list[Factors]:
    """One sparse block for a model with structured effects, unless the fill from crossed factors makes that too dear.

    Each structured factor then has a block with the factors that it is nested with, and the others form trees.
    """
    own = [e for e in system.effects if e.predictor in predictors and not e.columns]
    left, related = dict.fromkeys(e.factor for e in own), dict.fromkeys(e.factor for e in own if e.structure)
    if not related:
        return _trees(system, predictors, own)
    together, apart = Factors([], list(left)), list[Factors]()
    for factor in related:
        if factor in left:
            nest = [f for f in left if any(_holders(system, *pair) is not None for pair in permutations([f, factor]))]
            apart.append(Factors([], nest, penalised=not apart))
            left = {f: None for f in left if f not in nest}
    if left:
        apart += [
            tree._replace(penalised=False) for tree in _trees(system, predictors, [e for e in own if e.factor in left])
        ]
    if len(apart) == 1:
        return apart
    cost = sum(lay_out(system, predictors, factors).factorising_cost for factors in apart)
    try:
        lay_out(system, predictors, together, min(_WORTH_JOINING * (cost + _CHEAP), MOST_MULTIPLICATIONS))
    except TooMuchFillError:
        return apart
    return [together]


def _trees(system: System, predictors: list[int], grouped: list[Effects]) -> list[Factors]:
    """One block if its factorisation costs no more than a few passes over the rows. Otherwise each large crossed
    factor gets a block of its own with the coefficients (Papaspiliopoulos, Roberts and Zanella, 2020)."""
    unknowns: dict[int, int] = {}
    for effects in grouped:
        unknowns[effects.factor] = unknowns.get(effects.factor, 0) + effects.k * system.levels[effects.factor]
    nests: list[list[int]] = []
    for factor in sorted(unknowns, key=lambda f: -system.levels[f]):
        home = next((nest for nest in nests if _holders(system, nest[-1], factor) is not None), None)
        if home is None:
            nests.append(home := [])
        home.append(factor)
    nests.sort(key=lambda nest: sum(map(unknowns.__getitem__, nest)))
    if not nests:
        return [Factors([], [])]

    def cost(trunk: int) -> float:
        return branches * trunk**2 / 2 + trunk**3 / 6

    first = Factors(nests.pop(), [])
    branches = sum(unknowns[factor] for factor in first.nested)
    trunk = sum(c.size for c in system.coefficients if c.predictor in predictors and not c.is_wide)
    trunk += sum(e.columns for e in system.effects if e.predictor in predictors)
    budget = 2 * cost(trunk) + 20 * system.y.shape[1] + _CHEAP
    while nests and cost(trunk := trunk + sum(unknowns[factor] for factor in nests[0])) <= budget:
        first.crossed.extend(nests.pop(0))
    return [first, *(Factors(nest, [], penalised=False) for nest in nests)]


def columns_of(
    system: System, effects: Sequence[Effects], coefficients: Sequence[Coefficients], in_tiers: bool = False
) -> Columns:
    """The position holds effects level by level, and a block's b `in_tiers`."""
    table = []
    for e in effects:
        if e.columns:
            table += [(e.values + j, e.predictor, 0, e.first + j, 0) for j in range(e.columns)]
            continue
        apart, stride = (system.levels[e.factor], 1) if in_tiers else (1, e.stride)
        table += [(e.values + a, e.predictor, e.factor, e.first + a * apart, stride) for a in range(e.k)]
    for c in coefficients:
        if c.factor is None:
            table += [(c.values + j, c.predictor, 0, c.first + j, 0) for j in range(c.size)]
        else:
            table += [(c.values + side, c.predictor + side, c.factor + side, c.first, 1) for side in range(2)]
    return Columns(system.values, system.codes, np.array(table, COLUMN))


def lay_out(system: System, predictors: list[int], factors: Factors, most: float = MOST_MULTIPLICATIONS) -> Layout:
    """b holds the nested factors' effects, column by column, the crossed factors', any penalised, and coefficients.

    A sparse factor that would take more than `most` multiplications is refused.
    """
    index, theta_index, widths = [np.empty(0, int)], [np.empty(0, int)], []
    effects, other_effects, size = [], list(system.effects), 0
    for factor in factors.nested + factors.crossed + [NO_FACTOR] * factors.penalised:
        own = [e for e in system.effects if e.factor == factor and e.predictor in predictors]
        other_effects = [e for e in other_effects if not (e.factor == factor and e.predictor in predictors)]
        for e in own:
            levels = np.arange(system.levels_of(e))
            theta = KNOWN if e.precision is not None else sum(map(len, theta_index))
            effects.append(e._replace(first=size, theta=theta))
            theta_index.append(e.theta + np.arange(e.theta_size))
            index += [e.first + a + e.stride * levels for a in range(e.k)]
            size += e.k * len(levels)
        widths.append(sum(e.k for e in own))
    coefficients, shrunk, local_index = [], [np.empty(0, SHRUNK)], []
    for c in system.coefficients:
        if c.predictor in predictors and not c.is_wide:
            coefficients.append(c._replace(first=size))
            index.append(c.first + np.arange(c.size))
            shrunk.append(records := c.shrunk.copy())
            records["at"], records["values"], records["predictor"] = (
                records["at"] + size,
                records["values"] + c.values,
                c.predictor,
            )
            shared = records["theta"] != KNOWN
            entries, which = np.unique(records["theta"][shared], return_inverse=True)
            records["theta"][shared] = sum(map(len, theta_index)) + which
            theta_index.append(entries)
            local_index.append(c.local + np.arange(len(records)))
            size += c.size
    sigma = None
    if system.sigma is not None:
        sigma = sum(map(len, theta_index))
        theta_index.append(np.array([system.sigma]))
    theta_at = np.concatenate(theta_index)

    independent, k = [e for e in effects if not e.structure], max((e.k for e in effects), default=1)
    pattern: Pattern | SparsePattern
    if len(independent) == len(effects):
        pattern, structures = _tree(system, factors.nested, widths[: len(factors.nested)], size), None
    else:
        pattern = sparse_pattern(system, [e for e in effects if not e.columns], size, most)
        structures = structures_of(effects, pattern)
    Lambda = np.zeros((len(independent) + (len(structures.weights) if structures else 0), k, k))
    for j, e in enumerate(independent):
        Lambda[j, : e.k, : e.k] = 0 if e.precision is None else e.precision
    gaussian = _joined(coefficients)
    if system.order:
        gaussian += system.order.prior_on(np.concatenate(index)[size - len(gaussian) :])
    priors = Priors(
        gaussian=gaussian,
        shrunk=np.concatenate(shrunk),
        effects=np.array([(e.first, system.levels_of(e), e.k, e.theta) for e in independent], EFFECTS),
        structures=structures,
        theta=system.theta_priors[theta_at],
        constants=np.array([c.first + j for c in coefficients for j in range(len(c.densities))], np.int64),
        of_constants=as_rows([density for c in coefficients for density in c.densities]),
    )
    return Layout(
        W=columns_of(system, effects, coefficients, in_tiers=True),
        rest=columns_of(
            system, other_effects, [c for c in system.coefficients if c.is_wide or c.predictor not in predictors]
        ),
        index=np.concatenate([*index, system.first_theta + theta_at, *local_index]).astype(np.uint32),
        pattern=pattern,
        priors=priors,
        Lambda=Lambda,
        sigma=sigma,
        gaps=system.order.gaps(np.concatenate(index)) if system.order else NO_GAPS,
    )


def _joined(coefficients: list[Coefficients]) -> np.ndarray:
    """The independent priors of several runs of coefficients, as one."""
    p = sum(c.size for c in coefficients)
    gaussian = np.zeros((p, p + 1))
    for c in coefficients:
        own = c.first - coefficients[0].first + np.arange(c.size)
        gaussian[own[:, None], np.append(own, p)] = c.gaussian
    return gaussian


def _tree(system: System, nested: list[int], widths: list[int], size: int) -> Pattern:
    above: list = [[_holders(system, inner, outer) for outer in nested[i:]] for i, inner in enumerate(nested)]
    trunk = size - sum(width * system.levels[factor] for factor, width in zip(nested, widths, strict=True))
    return Pattern.of_tree(widths, above, trunk)
