"""The fixed effects of one formula: X β."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from auglm.families.links import Tensor
from auglm.formula.arrays import INTERCEPT, FormulaArrays
from auglm.notation import Formula, Line, Symbol, equation, joined, product
from auglm.priors.prior import Prior
from auglm.priors.textbook import textbook, written
from auglm.terms import conflict
from auglm.terms.base import Contribution, Posterior, PymcBuilder, Term, Variable, in_template, storable
from auglm.terms.coefficient_priors import CoefficientPrior, left_to_data
from auglm.terms.conditionals import Given, normal_lines
from auglm.terms.conflict import Estimate
from auglm.terms.gaussian import DenseGaussian
from auglm.terms.log_priors import log_prior_of
from auglm.terms.span import Span

_MOST_NODES, _MOST_LAWS = 4, 8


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
        coefficients = [Variable(self.name, "coefficients", coords, in_template(self.prefix) + "{}")]
        scales = [Variable(storable(label), "sd", {}, in_template(label)) for label in self._scale_labels]
        return coefficients * bool(self.fitted.columns) + scales

    @property
    def _scale_labels(self) -> list[str]:
        return [self.prefix + scale.label for scale in self.prior.scales]

    @cached_property
    def _left_to_data(self) -> tuple[np.ndarray, Span]:
        return (columns := left_to_data(self.fitted.X.shape, self.prior.others)), self.span.take(columns)

    @property
    def defaults(self) -> dict[str, Any]:
        return {"rows": self.prior.default_rows} | {scale.label: scale.defaults for scale in self.prior.scales}

    def with_defaults(self, defaults: dict[str, Any]) -> Self:
        scales = tuple(scale._replace(**defaults.get(scale.label, {})) for scale in self.prior.scales)
        return replace(self, prior=replace(self.prior.with_default_rows(defaults["rows"]), scales=scales))

    @property
    def may_give_way(self) -> bool:
        return bool(len(self.prior.unnamed))

    def may_conflict(self, estimate: Estimate) -> bool:
        return self.may_give_way and conflict.may_conflict(self.prior.default_rows, estimate)

    def flattened(self, estimate: Estimate) -> Self:
        rows = self.prior.default_rows
        return self.with_defaults({"rows": rows / conflict.flattening(rows, estimate)}) if len(rows) else self

    def widened(self, estimate: Estimate, flat: Estimate) -> Self:
        if not len(rows := self.prior.default_rows):
            return self
        # The intercept says only where zero is, so its size hardly counts.
        free, times = self.prior.unnamed, conflict.flattening(rows, estimate)
        scales = self.span.scales * [1e-3 if label == INTERCEPT else 1 for label in self.fitted.columns]
        return self.with_defaults({"rows": conflict.widened_rows(rows, free, scales[free], flat, times)})

    def gaussian(self, design: FormulaArrays) -> DenseGaussian:
        prior, span, p = self.prior, self.span, len(design.columns)
        normal, is_plain = [np.column_stack([prior.root, prior.shift])], np.ones(p, bool)
        mixtures = [(columns, other.mixture) for columns, other in prior.independent if other.mixture]
        mixtures += [(scale.columns, scale.mixture) for scale in prior.scales]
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
        (columns, own), level = self._left_to_data, np.zeros(p)
        level[columns] = own.nearest_constant[0]
        return DenseGaussian(self.name, design.X, R, level, rows, mixtures=tuple(mixtures))

    def report(self, b: np.ndarray, theta: np.ndarray) -> Posterior:
        return {self.name: b} | {storable(label): np.exp(theta[..., j]) for j, label in enumerate(self._scale_labels)}

    @property
    def priors_for_nuts(self) -> list[Prior]:
        of_scales = [scale.prior for scale in self.prior.scales if not scale.prior.has_density("positive")]
        return [prior for _, prior in self.prior.others if not (prior.mixture or prior.name == "Flat")] + of_scales

    def add_to_pymc(self, design: FormulaArrays, builder: PymcBuilder) -> Tensor | None:
        return design.X @ builder.coefficients(self.name, self.prior) if design.columns else None

    def contribution(self, design: FormulaArrays, draws: Posterior, size: int, key: int) -> Contribution:
        beta = np.ascontiguousarray(draws.get(self.name, np.empty((size, 0))).T)
        X, varies = design.X, np.ptp(design.X, axis=0) > 0
        if 2 * varies.sum() < len(varies) - 1:  # as in a derivative, or with a factor set to one level
            beta = np.vstack([beta[varies], X[0, ~varies] @ beta[~varies]])
            X = np.column_stack([X[:, varies], np.ones(len(X))])
        return lambda rows: X[rows] @ beta

    def log_prior(self, draws: Posterior) -> np.ndarray | float:
        if not self.fitted.columns:
            return 0.0
        beta, prior = draws[self.name], self.prior
        gaussian = -((beta @ prior.root.T - prior.shift) ** 2).sum(axis=1) / 2
        of_scales = sum(log_prior_of(one.prior, draws[storable(self.prefix + one.label)]) for one in prior.scales)
        return gaussian + of_scales + sum(log_prior_of(other, beta[:, columns]) for columns, other in prior.independent)

    def draw_prior(self, size: int, rng: np.random.Generator) -> Posterior:
        """The others first, and then the Gaussian ones given those."""
        prior, beta = self.prior, np.zeros((size, len(self.fitted.columns)))
        taus = {storable(self.prefix + scale.label): scale.prior.draw(rng, (size,)) for scale in prior.scales}
        for scale, tau in zip(prior.scales, taus.values(), strict=True):
            beta[:, scale.columns] = scale.mixture.draw(rng, (size, len(scale.columns)), tau[:, None])
        for columns, other in prior.independent:
            beta[:, columns] = other.draw(rng, (size, len(columns)))
        right = prior.shift + rng.standard_normal((size, len(prior.gaussian))) - beta @ prior.root.T
        beta[:, prior.gaussian] = np.linalg.solve(prior.root[:, prior.gaussian], right.T).T
        return {self.name: beta} | taus

    def draw_proper_prior(self, size: int, rng: np.random.Generator) -> Posterior:
        """A default that is given the coefficients with flat priors is improper too."""
        prior, flat = self.prior, [j for columns, other in self.prior.others if other.is_flat for j in columns]
        proper = replace(prior, others=tuple((columns, other) for columns, other in prior.others if not other.is_flat))
        found = replace(self, prior=proper).draw_prior(size, rng)
        ties = np.linalg.solve(prior.root[:, prior.gaussian], prior.root[:, flat])
        found[self.name][:, [*flat, *prior.gaussian[(np.abs(ties) > 1e-9).any(axis=1)]]] = np.nan
        return found

    def equally_likely(self, draws: Posterior) -> Posterior:
        columns, span = self._left_to_data
        if not (len(columns) and len(null := span.null)):
            return {}
        beta = draws[self.name].copy()
        beta[..., columns] -= 3 * (beta[..., columns] * span.scales) @ null.T @ null / span.scales
        return {self.name: beta}

    def _symbols(self, columns: Iterable[int]) -> Formula:
        return joined([[Symbol("beta", self.prefix + self.fitted.columns[j])] for j in columns], ", ")

    @property
    def summand(self) -> Formula:
        products = [
            product(Symbol("beta", self.prefix + c), None if c == INTERCEPT else c) for c in self.fitted.columns
        ]
        return joined(products, " + ")

    @property
    def laws(self) -> tuple[list[Line], list[Line]]:
        named = [
            Line(self._symbols(own), "~", [textbook(prior)])
            for own, prior in self.prior.named
            if prior.support != "coefficients"
        ]
        named += [line for scale in self.prior.scales for line in scale.laws(self.prefix, self._symbols(scale.columns))]
        return [], named + self._default_laws() if len(self.prior.unnamed) else named

    def _default_laws(self) -> list[Line]:
        """Each slope's marginal law. The intercept's would hide that it cancels the slopes at the columns' means."""

        def normal(mean: float, sd: float) -> str:
            return written("Normal", mu=mean if abs(mean) > 1e-9 * sd else 0, sigma=sd)

        columns, free, rows = self.fitted.columns, self.prior.unnamed, self.prior.default_rows
        factor, named = np.linalg.inv(rows[:, free]), np.setdiff1d(np.arange(len(columns)), free)
        means, sds, lines = factor @ rows[:, -1], np.linalg.norm(factor, axis=1), []
        slopes = [k for k, j in enumerate(free) if columns[j] != INTERCEPT]
        # In a fit saved by an early version, the default slopes depend on the named ones.
        is_tied = (
            np.abs(factor[slopes] @ rows[:, named] / self.span.scales[named]) > 1e-6 * sds[slopes, None] / self.size
        )
        default = "default, where the named coefficients are zero" if is_tied.any() else "default"
        if len(slopes) < len(free):
            at_means, remark = self.span.means[free], default + ", without the offset" * bool(self.fitted.offset.any())
            subject: Formula = (
                self._symbols([0]) if len(columns) == 1 else [f"the {self.prefix}predictor at the columns' means"]
            )
            law = normal(at_means @ means, np.linalg.norm(at_means @ factor))
            node = self._symbols([columns.index(INTERCEPT)]) if len(columns) > 1 else None
            lines.append(Line(subject, "~", [law], remark, node))
        directions, alike = factor[slopes] / sds[slopes, None], defaultdict(list)
        for k, partners in zip(slopes, (np.abs(directions @ directions.T) > 0.005).sum(axis=1) - 1, strict=True):
            alike[normal(means[k], sds[k]), default + ", correlated with other slopes" * bool(partners)].append(k)
        laws = list(alike.items())
        lines += [Line(self._symbols(free[own]), "~", [law], remark) for (law, remark), own in laws[:_MOST_LAWS]]
        if rest := [k for _, own in laws[_MOST_LAWS:] for k in own]:
            remark = f"{default}, with sds from {sds[rest].min():.3g} to {sds[rest].max():.3g}"
            lines.append(Line(self._symbols(free[rest]), "~", ["MvNormal"], remark))
        return lines

    @property
    def letters(self) -> tuple[str, str]:
        return "X", "β"

    def conditional(self, given: Given) -> list[Line]:
        prior, data = ("P_0", "P_0 b_0"), (given.precision("X"), given.pull("X"))
        lines = normal_lines("β", "V", prior, data, "where P0 is the prior's precision, and b0 its mean")
        if mixtures := [mixture for _, mixture in self.gaussian(self.fitted).mixtures]:
            lines.append(equation("(P_0)_{jj} = 1/d_j", "for a shrunk coefficient, whose variance d its scales set"))
        if any(mixture.local for mixture in mixtures):
            lines.append(equation("p(ℓ_j | ·) ∝ p(ℓ_j) N(β_j; b_{0j}, d_j)", "each local scale, moved by Metropolis"))
        return lines + self._scales_conditional("∏_j N(β_j; b_{0j}, d_j)")
