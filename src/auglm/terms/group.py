"""The effects of one grouping factor, as in `(x | g)`: each level's are a draw from one normal population."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any, Self

import numpy as np

from auglm.families.links import Tensor
from auglm.formula.arrays import INTERCEPT, FormulaArrays, GroupArrays
from auglm.messages import listing
from auglm.notation import Formula, Line, Symbol, joined, product
from auglm.priors.correlations import lkj_densities
from auglm.priors.prior import Prior
from auglm.priors.textbook import textbook
from auglm.terms.base import Contribution, Posterior, PymcBuilder, Term, Variable, in_template, storable
from auglm.terms.coefficient_priors import gaussian_root
from auglm.terms.conditionals import Given, normal_lines
from auglm.terms.conflict import Estimate, is_large, vague_sd
from auglm.terms.gaussian import GroupedGaussian, scales_of, theta_by_block
from auglm.terms.group_priors import GroupPrior, correlated_pairs, exponential
from auglm.terms.level_table import LevelTable
from auglm.terms.log_priors import log_prior_of

_CACHED_CELLS = 2**23


@dataclass(frozen=True, eq=False)
class GroupEffects(Term):
    prefix: str
    fitted: GroupArrays
    """Its columns and levels in the training rows."""
    prior: GroupPrior

    def name(self, role: str) -> str:
        return storable(f"{self.prefix}{role}({self.fitted.name})")

    def _within(self, design: FormulaArrays) -> GroupArrays | None:
        return next((columns for columns in design.groups if columns.name == self.fitted.name), None)

    @property
    def variables(self) -> list[Variable]:
        term, prefix, factor = self.fitted, in_template(self.prefix), in_template(self.fitted.name)
        columns, found = {self.name("column"): term.columns}, []
        pairs = tuple(f"{term.columns[a]},{term.columns[c]}" for a, c in correlated_pairs(term))
        if not self.prior.known:
            found.append(Variable(self.name("sd"), "sd", columns, f"{prefix}sd({{}}|{factor})"))
        if not self.prior.known and pairs:
            found.append(Variable(self.name("cor"), "cor", {self.name("pair"): pairs}, f"{prefix}cor({{}}|{factor})"))
        coords = {storable(f"level({term.name})"): term.levels} | columns
        return [*found, Variable(self.name("effects"), "effects", coords, f"{prefix}{{1}}|{factor}[{{0}}]")]

    # Default priors

    @property
    def defaults(self) -> dict[str, Any]:
        return {"units": self.prior.units, "sds": self.prior.sds, "eta": self.prior.eta, "basis": self.prior.basis}

    def with_defaults(self, defaults: dict[str, Any]) -> Self:
        return replace(self, prior=replace(self.prior, **defaults))

    @property
    def may_give_way(self) -> bool:
        return bool(self.prior.unnamed)

    def _large_sds(self, estimate: Estimate) -> dict[int, float]:
        """Those that conflict with their defaults, by column."""
        if not self.may_give_way:
            return {}
        sds = scales_of(estimate.theta, self.fitted.blocks)[0]
        return {j: sds[j] for j in self.prior.unnamed if is_large(sds[j], self.prior.units[j])}

    def may_conflict(self, estimate: Estimate) -> bool:
        return bool(self._large_sds(estimate))

    def flattened(self, estimate: Estimate) -> Self:
        prior = self.prior
        sds = (sd if j in prior.named else vague_sd(prior.units[j]) for j, sd in enumerate(prior.sds))
        return self.with_defaults({"sds": tuple(sds)})

    def widened(self, estimate: Estimate, flat: Estimate) -> Self:
        units, sds = self.prior.units.copy(), list(self.prior.sds)
        for j, sd in self._large_sds(flat).items():
            units[j], sds[j] = sd, exponential(sd)
        return self.with_defaults({"units": units, "sds": tuple(sds)})

    # Sampling

    def gaussian(self, design: FormulaArrays) -> GroupedGaussian:
        term, prior, k = self._within(design), self.prior, len(self.fitted.columns)
        assert term
        columns = self.name("effects"), prior.columns(term), term.codes, len(term.levels)
        if prior.known:
            mean, root = gaussian_root(prior.known, k)
            return GroupedGaussian(*columns, (k,), mean=mean, precision=root.T @ root)
        densities, start = [], []
        for size, end in zip(term.blocks, accumulate(term.blocks), strict=True):
            partials = lkj_densities(size, prior.eta)
            densities += [*(sd.density("positive") for sd in prior.sds[end - size : end]), *partials]
            start += [*np.log(prior.units[end - size : end] / 2), *[0.0] * len(partials)]
        return GroupedGaussian(*columns, term.blocks, tuple(densities), tuple(start))

    def report(self, b: np.ndarray, theta: np.ndarray) -> Posterior:
        if self.prior.known:
            return self._reported(b, None, None)
        sd, R = scales_of(theta, self.fitted.blocks)
        a, c = np.array(correlated_pairs(self.fitted), int).reshape(-1, 2).T
        return self._reported(b, sd, np.vecdot(R[..., a, :], R[..., c, :]) if len(a) else None)

    def _reported(self, b: Any, sd: Any, cor: Any) -> dict[str, Any]:
        """The model's own variables, from arrays or tensors of those that have the priors."""
        prior = self.prior
        if prior.known:
            return {self.name("effects"): b + gaussian_root(prior.known, len(self.fitted.columns))[0]}
        sd, cor = prior.own_scales(self.fitted, sd, cor)
        found = {self.name("effects"): b if prior.basis is None else b @ prior.basis.T, self.name("sd"): sd}
        return found if cor is None else found | {self.name("cor"): cor}

    @property
    def priors_for_nuts(self) -> list[Prior]:
        return [sd for sd in self.prior.sds if not sd.has_density("positive")]

    def add_to_pymc(self, design: FormulaArrays, builder: PymcBuilder) -> Tensor:
        def name(role: str) -> str:
            return self.name("orthogonal_sd" if role == "sd" and self.prior.basis is not None else role)

        free = builder.effects(self.gaussian(design), name, self.prior.sds, self.prior.eta)
        return self._in_rows(design, builder.record(self._reported(*free))[self.name("effects")])

    def _in_rows(self, design: FormulaArrays, effects: Tensor) -> Tensor:
        term = self._within(design)
        assert term
        first, *others = (
            effects[:, j][term.codes] * (1 if (z == 1).all() else z.copy()) for j, z in enumerate(term.Z.T)
        )
        return sum(others, first)

    # Prediction

    @property
    def factor(self) -> str:
        return self.fitted.name

    def contribution(self, design: FormulaArrays, draws: Posterior, size: int, key: int) -> Contribution | None:
        """A label that the fit has not seen gets effects from the population, the same wherever it occurs."""
        if not (term := self._within(design)) or not term.Z.any():
            return None
        fitted = draws[self.name("effects")]
        unseen = lru_cache(_CACHED_CELLS // fitted[:, 0].size + 1)(self._unseen(term, draws, size, key))
        used, places = np.unique(term.codes, return_inverse=True)
        used = used[used < fitted.shape[1]]
        table = LevelTable(fitted, used, in_order=bool((np.diff(places) >= 0).all()))
        is_intercept = term.Z.shape[1] == 1 and (term.Z == 1).all()

        def at(rows: slice) -> np.ndarray:
            if places[rows].max() < len(used):
                own = table[places[rows]]
                return own[:, 0] if is_intercept else np.einsum("rk,rks->rs", term.Z[rows], own)
            pairs = zip(places[rows], term.codes[rows], strict=True)
            return np.einsum(
                "rk,rks->rs", term.Z[rows], [table[np.array([j])][0] if j < len(used) else unseen(c) for j, c in pairs]
            )

        return at

    def _unseen(self, term: GroupArrays, draws: Posterior, size: int, key: int) -> Callable[[int], np.ndarray]:
        """From the code of a level that the fit has not seen to its effects, shaped (column, draw)."""
        population = cache(lambda: self.population(draws, size))

        def effects(code: int) -> np.ndarray:
            (mean, root), rng = population(), self._generator(key, term.levels[code])
            return (mean + np.einsum("sij,sj->si", root, rng.standard_normal(root.shape[:2]))).T

        return effects

    def _generator(self, key: int, *labels: object) -> np.random.Generator:
        text = ascii((self.name("effects"), *labels))
        return np.random.default_rng([key, int.from_bytes(hashlib.sha256(text.encode()).digest())])

    def population(self, draws: Posterior, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean of a level's effects, and a square root of their covariance in each draw."""
        k = len(self.fitted.columns)
        if self.prior.known:
            mean, inverse_root = gaussian_root(self.prior.known, k)
            return mean, np.broadcast_to(np.linalg.inv(inverse_root), (size, k, k))
        root = np.tile(np.eye(k), (size, 1, 1))
        if pairs := correlated_pairs(self.fitted):
            above, below = np.transpose(pairs)
            root[:, below, above] = draws[self.name("cor")]
            values, vectors = np.linalg.eigh(root)  # unlike Cholesky, it takes correlations that have rounded to ±1
            root = vectors * np.sqrt(np.maximum(values, 0))[:, None] @ vectors.mT
        return np.zeros(k), draws[self.name("sd")][:, :, None] * root

    def log_prior(self, draws: Posterior) -> np.ndarray:
        effects, prior = draws[self.name("effects")], self.prior
        if prior.known:
            mean, root = gaussian_root(prior.known, len(self.fitted.columns))
            return -(((effects - mean) @ root.T) ** 2).sum(axis=(1, 2)) / 2
        root = self.population(draws, len(effects))[1]
        root = root if prior.basis is None else np.linalg.solve(prior.basis, root)
        sds = np.linalg.norm(root, axis=2)
        log_determinant = 2 * np.linalg.slogdet(root / sds[..., None])[1]  # of the correlations
        return (prior.eta - 1) * log_determinant + sum(map(log_prior_of, prior.sds, sds.T, strict=True))

    def draw_prior(self, size: int, rng: np.random.Generator) -> Posterior:
        term, prior, found = self.fitted, self.prior, {}
        noise = rng.standard_normal((size, len(term.levels), len(term.columns)))
        if not prior.known:
            theta, sds = np.empty((size, sum(k * (k + 1) // 2 for k in term.blocks))), iter(prior.sds)
            for log_sds, partials in theta_by_block(theta, term.blocks):
                log_sds.T[:] = [np.log(next(sds).draw(rng, (size,))) for _ in log_sds.T]
                for z, density in zip(partials.T, lkj_densities(len(log_sds.T), prior.eta), strict=True):
                    z[:] = density.draw(rng, (size,))
            found = self.report(noise, theta)
        mean, root = self.population(found, size)
        return found | {self.name("effects"): mean + noise @ root.mT}

    # Display

    def _symbol(self, column: str) -> Symbol:
        return Symbol("u", f"{self.prefix}{column}|{self.fitted.name}")

    @property
    def summand(self) -> Formula:
        of_row = {c: Symbol("u", f"{self._symbol(c).subscript}[i]") for c in self.fitted.columns}
        return joined([product(u, None if c == INTERCEPT else c) for c, u in of_row.items()], " + ")

    def _hyperparameters(self, prefix: str) -> list[str]:
        kinds = [] if self.prior.known else ["sd", "cor"][: 1 + (max(self.fitted.blocks) > 1)]
        return [f"{prefix}{kind}({self.fitted.name})" for kind in kinds]

    @property
    def laws(self) -> tuple[list[Line], list[Line]]:
        term, prior = self.fitted, self.prior
        effects, each = joined([[self._symbol(c)] for c in term.columns], ", "), f"for each level of {term.name}"
        if prior.known:
            return [], [Line(effects, "~", [textbook(prior.known)], each)]
        sd, *cor = self._hyperparameters(self.prefix)
        changed = np.zeros(len(term.columns), bool) if prior.basis is None else np.triu(prior.basis, 1).any(axis=1)
        orthogonal = ", once the columns are made orthogonal"
        lines = [
            Line([f"{self.prefix}{'orthogonal_' * bool(other)}sd({column}|{term.name})"], "~", [textbook(one)])
            for column, one, other in zip(term.columns, prior.sds, changed, strict=True)
        ]
        for j in np.flatnonzero(changed):
            lines[j] = lines[j]._replace(remark=f"the sd of this effect{orthogonal}")
        if cor:
            blocks = np.split(np.array(term.columns), np.cumsum(term.blocks)[:-1])
            remark = "; ".join(f"among {listing(block)}" for block in blocks if len(block) > 1) * (len(blocks) > 1)
            name = f"{self.prefix}orthogonal_cor({term.name})" if changed.any() else cor[0]
            remark = (remark or "the correlations") + orthogonal if changed.any() else remark
            lines.append(Line([name], "~", [textbook(Prior("LKJ", eta=prior.eta))], remark))
        sd = f"{self.prefix}sd({term.columns[0]}|{term.name})" if len(term.columns) == 1 else sd
        law = f"MvNormal(0, covariance from {sd} and {cor[0]})" if cor else f"Normal(0, {sd}²)"
        return [Line(effects, "~", [law], each)], lines

    def conditional(self, given: Given) -> list[Line]:
        if self.fitted.related:  # the levels depend on each other, so they are drawn as one vector
            return super().conditional(given)
        gamma, U, V, V0 = (f"{letter}{given.mark}" for letter in ("γ_j", "U_j", "Ψ_j", "Ψ_0"))
        precision = f"({V0})⁻¹" if given.mark else f"{V0}⁻¹"
        prior = precision, f"{precision} τ_0" * bool(self.prior.known)
        remark = f"for each level j of {self.fitted.name}, whose rows of Z are U. "
        remark += (
            "Their prior sets its mean and covariance, marked 0"
            if self.prior.known
            else "The sds and correlations set their prior covariance, marked 0"
        )
        lines = normal_lines(gamma, V, prior, (given.precision(U, "_j"), given.pull(U, "_j")), remark)
        return lines + self._scales_conditional(f"∏_j N({gamma}; 0, {V0})")
