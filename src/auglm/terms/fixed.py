"""The fixed effects of one formula: X β."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from auglm.families.links import Tensor
from auglm.formula.arrays import INTERCEPT, FormulaArrays
from auglm.messages import listing
from auglm.notation import MOST_TERMS, Formula, Line, Symbol, joined
from auglm.priors.prior import Prior
from auglm.terms.base import Contribution, Posterior, PymcBuilder, Term, Variable, in_template, storable
from auglm.terms.coefficient_priors import CoefficientPrior
from auglm.terms.gaussian import DenseGaussian
from auglm.terms.span import Span

_MOST_IMPLIED = 500
_MOST_NODES = 4


@dataclass(frozen=True, eq=False)
class FixedEffects(Term):
    prefix: str
    fitted: FormulaArrays
    """The formula on the training rows."""
    span: Span
    size: float
    prior: CoefficientPrior

    @property
    def name(self) -> str:
        return storable(f"{self.prefix}coefficients")

    @property
    def variables(self) -> list[Variable]:
        coords = {storable(f"{self.prefix}coefficient"): self.fitted.columns}
        return [Variable(self.name, "coefficients", coords, in_template(self.prefix) + "{}")] * bool(
            self.fitted.columns
        )

    @property
    def defaults(self) -> dict[str, Any]:
        return {"rows": self.prior.default_rows}

    def with_defaults(self, defaults: dict[str, Any]) -> Self:
        return replace(self, prior=self.prior.with_default_rows(defaults["rows"]))

    def gaussian(self, design: FormulaArrays) -> DenseGaussian:
        prior, span, p = self.prior, self.span, len(design.columns)
        normal, is_plain = [np.column_stack([prior.root, prior.shift])], np.ones(p, bool)
        mixtures = tuple((columns, other.mixture) for columns, other in prior.others if other.mixture)
        for columns, other in prior.others:
            if other.mixture:
                is_plain[columns] = False
            elif not other.is_flat:
                mean, sd = other.roughly_normal("real", columns.shape)
                normal.append(np.column_stack([np.eye(p)[columns], mean]) / sd[:, None])
        # A flat prior bounds nothing that collinear columns leave open, but for conditioning any width will do.
        floor = np.diag(1e-6 * span.scales[is_plain] / self.size)[~np.isin(np.flatnonzero(is_plain), prior.gaussian)]
        of_rows, rows = span.root[:, is_plain] * np.sqrt(len(design.X)) / self.size, np.vstack(normal)
        R = np.linalg.qr(np.vstack([of_rows, floor, rows[:, :p][:, is_plain]]), mode="r")
        return DenseGaussian(self.name, design.X, R, span.nearest_constant[0], rows, mixtures=mixtures)

    def report(self, b: np.ndarray, theta: np.ndarray) -> Posterior:
        return {self.name: b}

    @property
    def priors_for_nuts(self) -> list[Prior]:
        return [prior for _, prior in self.prior.others if not (prior.mixture or prior.name == "Flat")]

    def add_to_pymc(self, design: FormulaArrays, builder: PymcBuilder) -> Tensor | None:
        return design.X @ builder.coefficients(self.name, self.prior) if design.columns else None

    def contribution(self, design: FormulaArrays, draws: Posterior, size: int, key: int) -> Contribution:
        beta = np.ascontiguousarray(draws.get(self.name, np.empty((size, 0))).T)
        return lambda rows: design.X[rows] @ beta

    def draw_prior(self, size: int, rng: np.random.Generator) -> Posterior:
        """The others first, and then the Gaussian ones given those."""
        prior, beta = self.prior, np.zeros((size, len(self.fitted.columns)))
        for columns, other in prior.others:
            beta[:, columns] = other.draw(rng, (size, len(columns)))
        right = prior.shift + rng.standard_normal((size, len(prior.gaussian))) - beta @ prior.root.T
        beta[:, prior.gaussian] = np.linalg.solve(prior.root[:, prior.gaussian], right.T).T
        return {self.name: beta}

    def equally_likely(self, draws: Posterior) -> Posterior:
        if not (self.fitted.columns and len(null := self.span.null)):
            return {}
        beta, scales = draws[self.name], self.span.scales
        return {self.name: beta - 3 * (beta * scales) @ null.T @ null / scales}

    def _symbols(self, columns: Iterable[int]) -> Formula:
        return joined([[Symbol("beta", self.prefix + self.fitted.columns[j])] for j in columns], ", ")

    @property
    def summand(self) -> Formula:
        products = [[*self._symbols([j]), *["·", c] * (c != INTERCEPT)] for j, c in enumerate(self.fitted.columns)]
        return joined(products, " + ")

    @property
    def laws(self) -> tuple[list[Line], list[Line]]:
        def normal(mean: float, sd: float) -> Formula:
            return [str(Prior("Normal", mu=mean, sigma=sd))]

        prior, columns = self.prior, self.fitted.columns
        lines = [Line(self._symbols(own), "~", [str(named)]) for own, named in prior.named]
        default = np.setdiff1d(np.arange(len(columns)), [j for own, _ in prior.named for j in own])
        slopes = [j for j in default if columns[j] != INTERCEPT]
        if len(default) and (INTERCEPT not in columns or len(slopes) < len(default)):
            subject: Formula = ["the predictor at the columns' means"]
            remark = "default, without the offset" if self.fitted.offset.any() else "default"
            if INTERCEPT in columns:
                subject = [Symbol("beta", self.prefix + INTERCEPT)]
                remark = "default, with the other columns centred" if len(columns) > 1 else "default"
            lines.append(Line(subject, "~", normal(prior.centre, prior.centre_sd), remark))
        if slopes:
            remark = "default, with the columns centred, orthogonal and of unit sd"
            if len(slopes) < len(columns) - (INTERCEPT in columns):
                remark += ", and given the other slopes"
            if not prior.others and len(columns) <= _MOST_IMPLIED:
                sds = np.linalg.norm(np.linalg.inv(prior.root), axis=1)
                remark += f"; as they are, the sd is {listing((f'{sds[j]:.3g}' for j in slopes), MOST_TERMS)}"
            lines.append(Line(self._symbols(slopes), "~", normal(0, prior.slope_sd), remark))
        return [], lines

    def nodes(self, prefix: str) -> dict[Symbol, list[str]]:
        terms = list(self.fitted.terms)
        if len(terms) > _MOST_NODES:
            terms = [*[INTERCEPT] * (INTERCEPT in terms), "slopes"]
        return {Symbol("beta", prefix + term): [] for term in terms}
