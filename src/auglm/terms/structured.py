"""The effects of a factor whose levels are related: in time, on a map or by descent. `structures/` says how."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
from scipy.special import expit, xlogy

from auglm.families.links import Tensor
from auglm.formula.arrays import FormulaArrays, GroupArrays
from auglm.formula.variables import naming
from auglm.notation import Line
from auglm.priors.density import LOGIT_BETA, Density
from auglm.priors.keys import PriorKeys
from auglm.priors.prior import Prior
from auglm.priors.textbook import textbook
from auglm.terms.base import Posterior, PymcBuilder, Variable, in_template
from auglm.terms.gaussian import GroupedGaussian
from auglm.terms.group import GroupEffects
from auglm.terms.group_priors import resolve_group
from auglm.terms.log_priors import log_prior_of
from auglm.terms.structures import STRUCTURES
from auglm.terms.structures.base import Fitted, Root, Structure

type RhoPrior = tuple[float, float, float, float]
"""(low, high, a, b): rho's place between low and high is Beta(a, b)."""

_CACHED_NOISES = 256


@dataclass(frozen=True, eq=False)
class StructuredEffects(GroupEffects):
    structure: Structure
    rho: RhoPrior | None

    @classmethod
    def resolve(cls, prefix: str, term: GroupArrays, keys: PriorKeys, prefixes: tuple[str, ...], size: float) -> Self:
        assert term.related
        relation, names = term.related.relation, list(dict.fromkeys([term.related.label, term.name]))
        with naming(relation.call):
            structure = STRUCTURES[relation.kind](term.levels, term.related)
        prior = resolve_group(replace(term, name=names[0]), names, keys, prefixes, size / np.sqrt(structure.variance))
        if prior.known:
            raise ValueError(f"{relation.call} gives the effects their prior. Put yours on 'sd({names[0]})'.")
        rho = None
        if bounds := structure.rho_range:
            found = keys.find([f"{prefix}rho({name})" for name in names for prefix in prefixes], "real")
            rho = _rho_prior(found[0], found[1].select(found[0], 1, 0), *bounds) if found else (*bounds, 1.0, 1.0)
        return cls(prefix, term, prior, structure, rho)

    @property
    def variables(self) -> list[Variable]:
        (sd, effects), prefix, factor = super().variables, in_template(self.prefix), self.structure.related.label
        return [
            sd._replace(template=f"{prefix}sd({{}}|{in_template(factor)})"),
            *[Variable(self.name("rho"), "cor", {}, in_template(self._rho_label(self.prefix)))] * bool(self.rho),
            effects._replace(template=f"{prefix}{{1}}|{in_template(factor)}[{{0}}]"),
        ]

    def _rho_label(self, prefix: str) -> str:
        return f"{prefix}rho({self.fitted.name})"

    @property
    def defaults(self) -> dict[str, Any]:
        return super().defaults | {"rho": self.rho}

    def with_defaults(self, defaults: dict[str, Any]) -> Self:
        of_sd = {key: value for key, value in defaults.items() if key != "rho"}
        return replace(super().with_defaults(of_sd), rho=defaults.get("rho", self.rho))

    # Sampling

    def gaussian(self, design: FormulaArrays) -> GroupedGaussian:
        plain, precision = super().gaussian(design), self.structure.precision
        if self.rho:
            precision = precision._replace(rho_range=self.rho[:2])
            density = Density(LOGIT_BETA, a=self.rho[2], b=self.rho[3])
            plain = plain._replace(densities=(*plain.densities, density), start=(*plain.start, 0.0))
        return plain._replace(codes=self.structure.unknowns[plain.codes], levels=precision.size, structure=precision)

    def report(self, b: np.ndarray, theta: np.ndarray) -> Posterior:
        unknowns = self.structure.unknowns
        is_in_order = np.array_equal(unknowns, np.arange(b.shape[-2]))
        effects = b if is_in_order else b.take(unknowns, axis=-2)
        found = {self.name("sd"): np.exp(theta[..., :1]), self.name("effects"): effects}
        if self.rho:
            found[self.name("rho")] = self.rho[0] + (self.rho[1] - self.rho[0]) * expit(theta[..., 1])
        return found

    def add_to_pymc(self, design: FormulaArrays, builder: PymcBuilder) -> Tensor:
        gaussian = self.gaussian(design)
        effects = builder.structured(gaussian, self.name, self.prior.sds[0], self.structure)
        return self._in_rows(design, builder.record({gaussian.name: effects})[gaussian.name])

    # Prediction

    def _unseen(self, term: GroupArrays, draws: Posterior, size: int, key: int) -> Callable[[int], np.ndarray]:
        """A level with a label is drawn given its relatives, and one without from the population."""
        related, unrelated = term.related, super()._unseen(term, draws, size, key)
        assert related
        fitted = Fitted(draws[self.name("effects")][..., 0], draws[self.name("sd")][:, 0], draws.get(self.name("rho")))

        @lru_cache(_CACHED_NOISES)
        def noise(series: str, time: float) -> np.ndarray:
            return self._generator(key, series, float(time) + 0.0).standard_normal(size)

        def effects(code: int) -> np.ndarray:
            if not related.values[code]:
                return unrelated(code)
            with naming(related.relation.call):
                return self.structure.unseen(related.values[code], related.series[code], fitted, noise)[None]

        return effects

    def population(self, draws: Posterior, size: int) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(1), draws[self.name("sd")][:, :, None] * np.sqrt(self.structure.variance)

    def log_prior(self, draws: Posterior) -> np.ndarray:
        total = log_prior_of(self.prior.sds[0], draws[self.name("sd")])
        if self.rho:
            (low, high, a, b), rho = self.rho, draws[self.name("rho")]
            total += xlogy(a - 1, rho - low) + xlogy(b - 1, high - rho)
        return total

    def draw_prior(self, size: int, rng: np.random.Generator) -> Posterior:
        found, rho = {self.name("sd"): self.prior.sds[0].draw(rng, (size, 1))}, None
        if self.rho:
            rho = self.rho[0] + (self.rho[1] - self.rho[0]) * rng.beta(*self.rho[2:], (size, 1))
            found[self.name("rho")] = rho[:, 0]
        unit = self.structure.from_normals(rng.standard_normal((size, self.structure.normals)), rho, Root.times)
        return found | {self.name("effects"): (found[self.name("sd")] * unit)[..., None]}

    # Display

    def _hyperparameters(self, prefix: str) -> list[str]:
        sd = f"{prefix}sd({self.fitted.columns[0]}|{self.structure.related.label})"
        return [sd, *[self._rho_label(prefix)] * bool(self.rho)]

    @property
    def laws(self) -> tuple[list[Line], list[Line]]:
        (sd, *rho), relation = self._hyperparameters(self.prefix), self.structure.related.relation
        law = self.structure.law.format(sd=sd, rho="".join(rho), matrix=relation.matrix)
        over = f"over the levels of {relation.variable}" + f", for each {relation.by}" * bool(relation.by)
        priors = [Line([sd], "~", [textbook(self.prior.sds[0])])]
        if self.rho:
            low, high, a, b = self.rho
            shown = f"Uniform({low:g}, {high:g})" if a == b == 1 else f"Beta({a:g}, {b:g})"
            priors.append(Line([*rho], "~", [shown]))
        return [Line([self._symbol(self.fitted.columns[0])], "~", [law], over)], priors


def _rho_prior(key: str, prior: Prior, low: float, high: float) -> RhoPrior:
    given = {name: float(value) for name, value in prior.parameters.items()}
    if prior.name == "Beta":
        return 0.0, 1.0, given["alpha"], given["beta"]
    lower, upper = given.get("lower", 0.0), given.get("upper", 1.0)
    if prior.name != "Uniform" or not low <= lower < upper <= high:
        raise ValueError(
            f"The prior for {key!r} must be a Beta, or a Uniform between {low:g} and {high:g}, not {prior}."
        )
    return lower, upper, 1.0, 1.0
