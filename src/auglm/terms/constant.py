"""The intercept that is the whole predictor of a parameter with no formula. Its prior is on the parameter itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from auglm.families.base import Parameter
from auglm.families.links import Tensor
from auglm.formula.arrays import FormulaArrays
from auglm.notation import Formula, Line, Symbol, equation
from auglm.priors.keys import PriorKeys
from auglm.priors.prior import Prior
from auglm.priors.textbook import textbook
from auglm.terms.base import Contribution, Posterior, PymcBuilder, Term, Variable
from auglm.terms.conditionals import Given, proportional
from auglm.terms.gaussian import DenseGaussian
from auglm.terms.log_priors import log_prior_of


@dataclass(frozen=True, eq=False)
class ConstantParameter(Term):
    parameter: Parameter
    prior: Prior
    power: int
    """2 if the prior is on the parameter's square."""

    @classmethod
    def resolve(cls, parameter: Parameter, keys: PriorKeys) -> ConstantParameter:
        plain = keys.find([parameter.name], parameter.link.support)
        square = keys.find([parameter.square], "positive") if parameter.square else None
        if plain and square:
            raise ValueError(f"Give a prior for {parameter.name!r} or for {parameter.square!r}, not for both.")
        assert parameter.prior
        key, prior = plain or square or (parameter.name, parameter.prior)
        return cls(parameter, prior.select(key, 1, 0), 2 if square else 1)

    @property
    def variables(self) -> list[Variable]:
        return [Variable(self.parameter.name, "constant", {}, self.parameter.name)]

    @property
    def defaults(self) -> dict[str, Any]:
        return {"prior": self.prior}

    def gaussian(self, design: FormulaArrays) -> DenseGaussian:
        density = self.prior.density(self.parameter.link.support).transformed(factor=1 / self.power)
        return DenseGaussian(self.parameter.name, design.X, np.eye(1), np.ones(1), np.empty((0, 2)), (density,))

    def report(self, b: np.ndarray, theta: np.ndarray) -> Posterior:
        return {self.parameter.name: self.parameter.link.inverse(b[..., 0])}

    @property
    def priors_for_nuts(self) -> list[Prior]:
        return [] if self.prior.has_density(self.parameter.link.support) else [self.prior]

    def add_to_pymc(self, design: FormulaArrays, builder: PymcBuilder) -> Tensor:
        name, square = self.parameter.name, self.parameter.square
        free = builder.constant(name, square if square and self.power == 2 else name, self.prior, self.power)
        return self.parameter.link.tensor_forward(builder.record({name: np.sqrt(free)})[name])

    def contribution(self, design: FormulaArrays, draws: Posterior, size: int, key: int) -> Contribution:
        with np.errstate(divide="ignore"):
            eta = self.parameter.link.forward(draws[self.parameter.name])[None]
        return lambda rows: eta

    def log_prior(self, draws: Posterior) -> np.ndarray:
        return log_prior_of(self.prior, draws[self.parameter.name] ** self.power)

    def draw_prior(self, size: int, rng: np.random.Generator) -> Posterior:
        return {self.parameter.name: self.prior.draw(rng, (size,)) ** (1 / self.power)}

    @property
    def summand(self) -> Formula:
        return []

    @property
    def laws(self) -> tuple[list[Line], list[Line]]:
        return [], [Line([Symbol(self.parameter.name), *["²"] * (self.power == 2)], "~", [textbook(self.prior)])]

    def conditional(self, given: Given) -> list[Line]:
        if not given.wording.over:
            return [proportional([self.parameter.name], "∏_i p(y_i | ·)")]
        squares = f"‖{given.residual}‖²"
        if self.power == 2 and self.prior.name == "InverseGamma":
            shape, scale = self.prior.parameters["alpha"], self.prior.parameters["beta"]
            return [equation(f"σ² | · ~ InverseGamma({shape:g} + n/2, {scale:g} + {squares}/2)")]
        return [equation(f"p(σ | ·) ∝ p(σ) (1/σ)^{{n}} exp(−{squares}/(2σ²))")]
