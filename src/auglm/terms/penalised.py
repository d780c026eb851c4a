"""Terms that are written as a call, such as `s(x)`: columns whose coefficients are N(0, sd²), with one unknown sd.

A new one needs one file in this folder, with a `Basis` for its columns and a subclass of `PenalisedEffects` that is
marked with `@called`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from auglm.families.links import Tensor
from auglm.formula.arrays import FormulaArrays, PenalisedArrays
from auglm.formula.penalised import Basis
from auglm.formula.terms import BASES
from auglm.notation import Formula, Indexed, Line, Symbol
from auglm.priors.keys import PriorKeys
from auglm.priors.prior import Prior
from auglm.priors.textbook import textbook
from auglm.terms.base import Contribution, Posterior, PymcBuilder, Term, Variable, in_template, storable
from auglm.terms.conflict import Estimate, is_large, vague_sd
from auglm.terms.gaussian import PenalisedGaussian
from auglm.terms.group_priors import exponential
from auglm.terms.log_priors import log_prior_of

TERM_OF: dict[type[Basis], type[PenalisedEffects]] = {}


def called[T: PenalisedEffects](function: str, basis: type[Basis]) -> Callable[[type[T]], type[T]]:
    """Let formulas call `function(...)`, for a term of the decorated class on the columns of `basis`."""

    def register(term: type[T]) -> type[T]:
        BASES[function], TERM_OF[basis] = basis, term
        return term

    return register


@dataclass(frozen=True, eq=False)
class PenalisedEffects(Term):
    """One part of a call. Its free columns belong to the fixed effects."""

    prefix: str
    fitted: PenalisedArrays
    """Its columns in the training rows."""
    unit: float
    """The sd that moves the predictor by its natural size."""
    prior: Prior
    """Of the sd."""
    may_give_way: bool = False
    """Whether that is the default."""

    @classmethod
    def resolve(
        cls, prefix: str, fitted: PenalisedArrays, keys: PriorKeys, prefixes: tuple[str, ...], size: float
    ) -> Self:
        """`sd(s(x):f[a])` has the prior of that key, or else of `sd(s(x):f)`, `sd(s(x))` or `sd`."""
        names = dict.fromkeys([fitted.basis.name, fitted.name, fitted.name + fitted.suffix.split("[")[0], fitted.label])
        found = keys.find([*keys.every_sd(prefixes), *(f"{p}sd({n})" for n in names for p in prefixes)], "positive")
        unit = size / cls.reach(fitted)
        if found:
            return cls(prefix, fitted, unit, found[1].select(found[0], 1, 0))
        return cls(prefix, fitted, unit, exponential(unit), may_give_way=True)

    @staticmethod
    def reach(fitted: PenalisedArrays) -> float:
        """How far the term typically moves a row when the sd is one."""
        return float(np.linalg.norm(fitted.X) / np.sqrt(len(fitted.X))) or 1.0

    def name(self, role: str) -> str:
        return storable(f"{self.prefix}{role}({self.fitted.label})")

    def _columns(self, design: FormulaArrays) -> np.ndarray:
        return next(part.X for part in design.penalised if part.label == self.fitted.label)

    @property
    def variables(self) -> list[Variable]:
        prefix, label = in_template(self.prefix), in_template(self.fitted.label)
        coords = {self.name("column"): tuple(str(j + 1) for j in range(self.fitted.X.shape[1]))}
        return [
            Variable(self.name("sd"), "sd", {}, f"{prefix}sd({label})"),
            Variable(self.name("effects"), "effects", coords, f"{prefix}{label}[{{}}]"),
        ]

    # Default priors

    @property
    def defaults(self) -> dict[str, Any]:
        return {"unit": self.unit, "prior": self.prior}

    def may_conflict(self, estimate: Estimate) -> bool:
        return self.may_give_way and is_large(np.exp(estimate.theta[0]), self.unit)

    def flattened(self, estimate: Estimate) -> Self:
        return replace(self, prior=vague_sd(self.unit)) if self.may_give_way else self

    def widened(self, estimate: Estimate, flat: Estimate) -> Self:
        sd = float(np.exp(flat.theta[0]))
        return replace(self, unit=sd, prior=exponential(sd)) if self.may_conflict(flat) else self

    # Sampling

    def gaussian(self, design: FormulaArrays) -> PenalisedGaussian:
        density = self.prior.density("positive")
        return PenalisedGaussian(self.name("effects"), self._columns(design), (density,), (np.log(self.unit / 2),))

    def report(self, b: np.ndarray, theta: np.ndarray) -> Posterior:
        return {self.name("sd"): np.exp(theta[..., 0]), self.name("effects"): b[..., 0]}

    @property
    def priors_for_nuts(self) -> list[Prior]:
        return [] if self.prior.has_density("positive") else [self.prior]

    def add_to_pymc(self, design: FormulaArrays, builder: PymcBuilder) -> Tensor:
        gaussian = self.gaussian(design)
        return (
            gaussian.Z
            @ builder.record({gaussian.name: builder.penalised(gaussian, self.name, self.prior)})[gaussian.name]
        )

    # Prediction

    def contribution(self, design: FormulaArrays, draws: Posterior, size: int, key: int) -> Contribution:
        X, b = self._columns(design), np.ascontiguousarray(draws[self.name("effects")].T)
        return lambda rows: X[rows] @ b

    def log_prior(self, draws: Posterior) -> np.ndarray:
        return log_prior_of(self.prior, draws[self.name("sd")])

    def draw_prior(self, size: int, rng: np.random.Generator) -> Posterior:
        sd, noise = self.prior.draw(rng, (size,)), rng.standard_normal((size, self.fitted.X.shape[1]))
        return {self.name("sd"): sd, self.name("effects"): sd[:, None] * noise}

    def degrees_of_freedom(self, draws: Posterior) -> dict[str, float]:
        """The trace of the smoother matrix, which is Σ 1 - Var(b_j | sd, y)/sd², and one for each free column.

        The variances are those left by a regression of the draws on the sd, so no family needs a formula for them.
        """
        sd, width = draws[self.name("sd")], self.fitted.X.shape[1]
        degree, scaled = min(5, len(sd) // 50), draws[self.name("effects")] / sd[:, None]
        trend = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(sd))[sd.argsort().argsort()], degree)
        left = np.sum((scaled - trend @ np.linalg.lstsq(trend, scaled)[0]) ** 2) / max(len(sd) - degree - 1, 1)
        return {self.variables[0].labels[0]: len(self.fitted.free) + max(width - left, 0.0)}

    # Display

    @property
    def meaning(self) -> str:
        """What the printed model says of the columns."""
        return f"for each of {self.fitted.X.shape[1]} columns"

    @property
    def summand(self) -> Formula:
        return [Symbol("u", self.prefix + self.fitted.label), "·", Indexed(self.fitted.label)]

    @property
    def laws(self) -> tuple[list[Line], list[Line]]:
        sd = f"{self.prefix}sd({self.fitted.label})"
        return [Line(self.summand[:1], "~", [f"Normal(0, {sd}²)"], self.meaning)], [
            Line([sd], "~", [textbook(self.prior)])
        ]
