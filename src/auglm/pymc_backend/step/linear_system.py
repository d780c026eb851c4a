"""A regression read from a PyMC model, as a `System` whose arrays follow the model's other variables."""

import numpy as np

from auglm.families.base import Outcome
from auglm.families.links import Tensor
from auglm.priors.density import as_rows
from auglm.pymc_backend.step.graphs import Expression, Values
from auglm.pymc_backend.step.linearity import slopes_of
from auglm.pymc_backend.step.regressor import Probe, Regressor
from auglm.pymc_backend.step.selection import Regression
from auglm.sampling.core.system import Coefficients, Effects, System

_PROBE = 2.0**100  # a column this large leaves the offset below its last digit, so their difference is exact
_LARGEST_PRECISION = 1e9


class LinearSystem:
    """Its position is standard normal a priori: the priors' means are in the offset, and their scales in the design."""

    def __init__(self, regression: Regression, value_variables: list[Tensor]) -> None:
        likelihood, priors = regression
        own = [prior.value for prior in priors]
        changing, slopes = set(value_variables) - set(own), slopes_of(likelihood.predictor, own)
        self.family, self.predictors = likelihood.family, 1 + (likelihood.dispersion is not None)
        self.terms = [Regressor(prior, slopes.get(prior.value, set()), changing) for prior in priors]
        self.predictor = Expression([likelihood.predictor], changing)
        self.response = Expression([likelihood.y, likelihood.trials], changing)
        self.dispersion = Expression([likelihood.dispersion] * (self.predictors - 1), changing)
        self.expressions = [self.predictor, self.response, self.dispersion]
        self.expressions += [expression for term in self.terms for expression in (term.read_mean, term.read_factor)]
        self.gram_varies = any([self.response.watched, *(t.watched | t.read_factor.watched for t in self.terms)])

    def build(self, values: Values) -> None:
        """Read everything afresh, and set `system`."""
        shapes = [x.shape for expression in self.expressions[:3] for x in expression(values)]
        self.shape = np.broadcast_shapes(*shapes)
        self._read_response(values)
        self._read_offset(values)
        for term in self.terms:
            term.update_mean(values)
            term.update_factor(values)
            term.discover(self._probe(term, values), len(self.offset))
        self.terms.sort(key=lambda term: (not term.is_dense, term.name))
        self.system = self._lay_out()
        self._read_dispersion(values)
        self._fill(columns=True)

    def update(self, values: Values, changed: set[Tensor]) -> bool:
        """Read again what depends on the `changed` variables. False if the structure no longer fits."""
        if changed & self.response.watched:
            self._read_response(values)
            self.system.y[:] = self.family.statistics(self.outcome)
        if changed & self.dispersion.watched:
            self._read_dispersion(values)
        if stale_offset := bool(changed & self.predictor.watched):
            self._read_offset(values)
        stale_columns = False
        for term in self.terms:
            if changed & term.read_mean.watched:
                term.update_mean(values)
                stale_offset = True
            if changed & term.read_factor.watched:
                term.update_factor(values)
                stale_columns = True
            if changed & term.watched:
                if not term.update_columns(self._probe(term, values)):
                    return False
                stale_columns = True
        if stale_offset or stale_columns:
            self._fill(stale_columns)
        return True

    def position(self, values: Values) -> np.ndarray:
        position = np.concatenate([term.whiten(values[term.value]) for term in self.terms])
        if self.rotation is not None:
            position[: self.dense] = self.rotation @ position[: self.dense]
        return position

    def values_at(self, position: np.ndarray) -> dict[Tensor, np.ndarray]:
        if self.rotation is not None:
            position = np.append(position[: self.dense] @ self.rotation, position[self.dense :])
        return {term.value: term.unwhiten(position[own]) for term, own in zip(self.terms, self.spans, strict=True)}

    def per_row(self, array: np.ndarray) -> np.ndarray:
        return (array if array.shape == self.shape else np.broadcast_to(array, self.shape)).ravel()

    def _read_response(self, values: Values) -> None:
        y, trials = map(self.per_row, self.response(values))
        self.outcome = Outcome(y, trials)

    def _read_dispersion(self, values: Values) -> None:
        for dispersion in self.dispersion(values):
            self.system.offset[1] = self.per_row(dispersion)

    def _at_zero(self, values: Values) -> dict[Tensor, np.ndarray]:
        return {**values, **{term.value: np.zeros_like(values[term.value]) for term in self.terms}}

    def _read_offset(self, values: Values) -> None:
        self.offset = self.per_row(self.predictor(self._at_zero(values))[0])

    def _probe(self, term: Regressor, values: Values) -> Probe:
        at = self._at_zero(values)

        def probe(entries: np.ndarray) -> np.ndarray:
            at[term.value] = np.asarray(_PROBE * entries.reshape(term.shape))
            return (self.per_row(self.predictor(at)[0]) - self.offset) / _PROBE

        return probe

    def _lay_out(self) -> System:
        """The dense terms come first, as one run of coefficients. Terms that use the same levels share a factor."""
        ends = np.cumsum([term.index.size for term in self.terms])
        self.spans = [slice(end - term.index.size, end) for term, end in zip(self.terms, ends, strict=True)]
        self.dense = row = sum(term.index.size for term in self.terms if term.is_dense)
        factors: list[tuple[int, np.ndarray]] = []
        effects = []
        for term, span in zip(self.terms, self.spans, strict=True):
            if not term.is_dense:
                k = term.index.shape[1]
                effects.append(Effects(0, row, _factor_of(term, factors), span.start, k, k, -1, np.eye(k)))
                row += k
        p, n = self.dense, len(self.offset)
        return System(
            family=self.family,
            y=np.ascontiguousarray(self.family.statistics(self.outcome)),
            offset=np.zeros((self.predictors, n)),
            values=np.empty((row, n)),
            codes=np.array([np.maximum(codes, 0) for _, codes in factors], np.uint32).reshape(len(factors), n),
            levels=tuple(levels for levels, _ in factors),
            coefficients=(Coefficients(0, 0, 0, np.eye(p, p + 1)),),
            effects=tuple(effects),
            scheme=self.family.scheme,
            theta_priors=as_rows([]),
            constant=(False,) * self.predictors,
            start=np.zeros(ends[-1]),
            sizes=(1.0,) * self.predictors,
        )

    def _fill(self, columns: bool) -> None:
        self.system.offset[0] = self.offset + sum(term.prior_offset() for term in self.terms if term.mean.any())
        if not columns:
            return
        np.concatenate([term.whitened_columns() for term in self.terms], out=self.system.values)
        dense, self.rotation = self.system.values[: self.dense], None
        # Raw-scale columns under a wide prior would cost the Cholesky factor its digits. Orthogonal ones never do.
        if _LARGEST_PRECISION < np.einsum("pn,pn->", dense, dense) * self._weight() < np.inf:
            self.rotation = np.linalg.svd(np.linalg.qr(dense.T, mode="r"))[2]
            dense[:] = self.rotation @ dense

    def _weight(self) -> float:
        """A bound on omega, roughly."""
        return max(self.outcome.trials.max(), np.exp(2 * np.abs(self.system.offset[1:]).max(initial=0)))


def _factor_of(term: Regressor, factors: list[tuple[int, np.ndarray]]) -> int:
    """A factor whose codes agree with the term's wherever both use a level. The term then shares those codes."""
    for factor, (levels, codes) in enumerate(factors):
        if levels == len(term.index) and ((codes == term.codes) | (codes < 0) | (term.codes < 0)).all():
            term.codes = np.maximum(codes, term.codes, out=codes)
            return factor
    factors.append((len(term.index), term.codes))
    return len(factors) - 1
