"""The increasing thresholds between ordered classes, and the slopes beside which they stand in for an intercept."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from auglm.families.base import Outcome, Parameter
from auglm.families.links import Tensor
from auglm.formula.arrays import FormulaArrays
from auglm.notation import Formula, Line, Symbol
from auglm.priors.keys import PriorKeys
from auglm.priors.prior import Prior
from auglm.priors.textbook import textbook
from auglm.terms.base import Contribution, Posterior, PymcBuilder, Term, Variable
from auglm.terms.coefficient_priors import gaussian_root, is_gaussian
from auglm.terms.conflict import Estimate
from auglm.terms.fixed import FixedEffects
from auglm.terms.gaussian import DenseGaussian, OrderedGaussian
from auglm.terms.log_priors import log_prior_of

_BATCH, _MOST_TRIES = 2**15, 200
_FLAT, _ROOM = 1e3, 3.0
"""The default's sd when flattened, as a multiple of itself; and when widened, as one of the thresholds' reach."""


class Slopes(FixedEffects):
    """Fixed effects whose level the thresholds set. Its `span` and its Gaussian are those of the centred columns."""

    @cached_property
    def means(self) -> np.ndarray:
        return self.fitted.X.mean(axis=0)

    def gaussian(self, design: FormulaArrays) -> DenseGaussian:
        return super().gaussian(replace(design, X=design.X - self.means))


@dataclass(frozen=True, eq=False)
class Thresholds(Term):
    parameter: Parameter
    prior: Prior
    """Of each threshold, restricted to their order."""
    is_centred: bool
    """Whether the prior is on their distances from x̄·β, the predictor at the columns' means. The default is."""
    slopes: Slopes
    counts: np.ndarray
    """The rows in each class."""
    start: np.ndarray
    """With the columns centred."""
    is_identified: bool = True
    """False if the classes separate, when the default is all that bounds the thresholds and must not give way."""

    @classmethod
    def resolve(cls, parameter: Parameter, slopes: Slopes, outcome: Outcome, keys: PriorKeys) -> Thresholds:
        name, size, offset = parameter.name, len(parameter.thresholds), slopes.fitted.offset.mean()
        counts = np.bincount(outcome.y.astype(int), outcome.weights, size + 1)
        start = offset + parameter.link.forward(np.cumsum(counts + 0.5)[:-1] / np.sum(counts + 0.5))
        keys.refuse_ambiguous([name], slopes.fitted.columns)
        if not (found := keys.find([name], "real")):
            assert parameter.prior
            return cls(
                parameter, Prior("Normal", **parameter.prior.given | {"mu": offset}), True, slopes, counts, start
            )
        prior = found[1].select(name, size, np.arange(size))
        if prior.support not in ("real", "vector"):
            raise ValueError(f"The prior for {name!r} must take negative values too, as a Normal does, not {prior}.")
        if prior.is_flat and not (counts[0] and counts[-1]):
            raise ValueError(
                "Flat priors make the posterior improper: the lowest or the highest class has no rows, so nothing "
                f"bounds its threshold. Give {name!r} a proper prior."
            )
        return cls(parameter, prior, False, slopes, counts, start)

    @property
    def name(self) -> str:
        return self.parameter.name

    @property
    def variables(self) -> list[Variable]:
        return [Variable(self.name, "constant", {f"{self.name}_class": self.parameter.thresholds}, self.name + "[{}]")]

    @property
    def defaults(self) -> dict[str, Any]:
        return {"prior": self.prior}

    @property
    def may_give_way(self) -> bool:
        return self.is_centred and self.is_identified

    def may_conflict(self, estimate: Estimate) -> bool:
        return self.may_give_way and self._reach(estimate) > self.prior.parameters["sigma"]

    def flattened(self, estimate: Estimate) -> Thresholds:
        return self._with_sd(_FLAT * self.prior.parameters["sigma"])

    def widened(self, estimate: Estimate, flat: Estimate) -> Thresholds:
        return self._with_sd(_ROOM * self._reach(flat)) if self.may_conflict(flat) else self

    def _reach(self, estimate: Estimate) -> float:
        """How far from the default's mean lies the furthest threshold that has rows on both sides."""
        below, distances = np.cumsum(self.counts), estimate.b[:-1] - estimate.b[-1] - self.prior.parameters["mu"]
        return float(np.abs(distances[(below[:-1] > 0) & (below[:-1] < below[-1])]).max(initial=0))

    def _with_sd(self, sd: float) -> Thresholds:
        return replace(self, prior=Prior("Normal", **self.prior.given | {"sigma": sd})) if self.may_give_way else self

    def gaussian(self, design: FormulaArrays) -> OrderedGaussian:
        prior, size = self.prior, len(self.start)
        subject = np.column_stack([np.eye(size), np.full(size, -float(self.is_centred))])
        normal = np.empty((0, size + 2))
        if is_gaussian(prior):
            mean, root = gaussian_root(prior, size)
            normal = root @ np.column_stack([subject, mean])
        elif not prior.is_flat:
            mean, sd = prior.roughly_normal("real", (size,))
            normal = np.column_stack([subject, mean]) / sd[:, None]
        slopes = self.slopes
        return OrderedGaussian(self.name, slopes.name, slopes.means, self.counts, self.start, normal)

    def report(self, b: np.ndarray, theta: np.ndarray) -> Posterior:
        return {self.name: b[..., :-1]}

    @property
    def priors_for_nuts(self) -> list[Prior]:
        return [] if is_gaussian(self.prior) or self.prior.is_flat else [self.prior]

    def add_to_pymc(self, design: FormulaArrays, builder: PymcBuilder) -> Tensor:
        return builder.thresholds(self.gaussian(design), self.prior, self.is_centred)

    def contribution(self, design: FormulaArrays, draws: Posterior, size: int, key: int) -> Contribution:
        thresholds = draws[self.name].T[:, None]
        return lambda rows: thresholds

    def log_prior(self, draws: Posterior) -> np.ndarray:
        values = draws[self.name] - self.is_centred * self._level(draws)
        if not is_gaussian(self.prior):
            return log_prior_of(self.prior, values)
        mean, root = gaussian_root(self.prior, len(self.start))
        return -np.sum(((values - mean) @ root.T) ** 2, axis=1) / 2

    def draw_prior(self, size: int, rng: np.random.Generator) -> Posterior:
        return {self.name: draw_in_order(self.prior, (size, len(self.start)), rng)}

    def complete_prior(self, draws: Posterior) -> Posterior:
        return {self.name: draws[self.name] + self._level(draws)} if self.is_centred else {}

    def equally_likely(self, draws: Posterior) -> Posterior:
        """A combination of columns that is constant moves every row, and the thresholds can follow it."""
        moved = self.slopes.equally_likely(draws)
        return {self.name: draws[self.name] + self._level(moved) - self._level(draws)} if moved else {}

    def _level(self, draws: Posterior) -> np.ndarray | float:
        """x̄·β."""
        return draws[self.slopes.name] @ self.slopes.means[:, None] if len(self.slopes.means) else 0.0

    @property
    def summand(self) -> Formula:
        return []

    @property
    def laws(self) -> tuple[list[Line], list[Line]]:
        threshold, remark = Symbol(self.name, "k"), "restricted to their order"
        if self.is_centred:
            remark = f"default, {'with the columns centred, ' * bool(len(self.slopes.means))}{remark}"
        equation = Line([self.parameter.link.template.format("P(class ≤ k)")], "=", [threshold, " - ", Symbol("mu")])
        return [equation], [Line([threshold], "~", [textbook(self.prior)], remark)]


def draw_in_order(prior: Prior, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Vectors from the prior, given that each increases. If their entries share one law, sorting gives that."""

    def draw(count: int) -> np.ndarray:
        if not is_gaussian(prior):
            return prior.draw(rng, (count, shape[1]))
        mean, root = gaussian_root(prior, shape[1])
        return mean + np.linalg.solve(root, rng.standard_normal((shape[1], count))).T

    if not any(np.ptp(value) for value in prior.parameters.values()):
        return np.sort(draw(shape[0]))
    kept = np.empty((0, shape[1]))
    for _ in range(_MOST_TRIES):
        candidates = draw(max(_BATCH // shape[1], shape[0]))
        kept = np.vstack([kept, candidates[(np.diff(candidates) > 0).all(axis=1)]])
        if len(kept) >= shape[0]:
            return kept[: shape[0]]
    raise ValueError(
        f"Thresholds drawn from {prior} are too seldom in order. Set their means further apart, or give all one law."
    )
