"""`y | weights(w)`: each row's log-likelihood times w."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from auglm.families.augmentations import Array, Augment, Scheme
from auglm.families.base import Family, Outcome, Predictors
from auglm.families.likelihood import Likelihood, as_callee
from auglm.families.links import Tensor
from auglm.families.wrapper import Wrapper
from auglm.numerics.special import select
from auglm.numerics.variates import Rng


@cache
def _weighted(unweighted: Likelihood) -> Likelihood:
    plain = as_callee(unweighted)

    def likelihood(y: Array, first: int, size: int, eta: Array, log_p: Array, score: Array) -> None:
        """A row of weight zero adds nothing, even where it has no density."""
        plain(y, first, size, eta, log_p, score)
        w = y[-1, first:]
        for i in range(size):
            log_p[i] = select(w[i] > 0, w[i] * log_p[i], 0.0)
        for m in range(len(score)):
            for i in range(size):
                score[m, i] = select(w[i] > 0, w[i] * score[m, i], 0.0)

    return likelihood


@cache
def _repeated(once: Augment) -> Augment:
    draw_once = as_callee(once)

    def draw(rng: Rng, y: Array, eta: Array, m: int, latent: Array, omega: Array, kappa: Array) -> None:
        """A row of weight w is w rows. Each has a latent variable of its own, and their terms add up."""
        for i in range(len(omega)):
            row, sum_latent, sum_omega, sum_kappa = slice(i, i + 1), 0.0, 0.0, 0.0
            for _ in range(int(y[-1, i])):
                draw_once(rng, y[:, row], eta[:, row], m, latent[row], omega[row], kappa[row])
                sum_latent, sum_omega, sum_kappa = sum_latent + latent[i], sum_omega + omega[i], sum_kappa + kappa[i]
            latent[i], omega[i], kappa[i] = sum_latent, sum_omega, sum_kappa

    return draw


@cache
def _scaled(unweighted: Augment) -> Augment:
    plain = as_callee(unweighted)

    def draw(rng: Rng, y: Array, eta: Array, m: int, latent: Array, omega: Array, kappa: Array) -> None:
        """With no latent variable, any weight simply multiplies omega and kappa."""
        plain(rng, y, eta, m, latent, omega, kappa)
        for i in range(len(omega)):
            omega[i] *= y[-1, i]
            kappa[i] *= y[-1, i]

    return draw


def _weighted_omega(scheme: Scheme, y: Array) -> Array:
    assert scheme.fixed_omega
    return scheme.fixed_omega(y) * y[-1]


class Weighted(Wrapper):
    """The weight is the last of a row's statistics."""

    def __init__(self, plain: Family, are_whole: bool) -> None:
        super().__init__(plain)
        self.are_whole = are_whole

    @property
    def scheme(self) -> Scheme | None:
        if not (scheme := self.plain.scheme) or (scheme.latent and not self.are_whole):
            return None
        fixed_omega = partial(_weighted_omega, scheme) if scheme.fixed_omega else None
        return scheme._replace(
            draw=partial(_repeated if scheme.latent else _scaled, scheme.draw), fixed_omega=fixed_omega
        )

    @property
    def without_scheme(self) -> str:
        return "A weight that is not a whole number" if self.plain.scheme else self.plain.without_scheme

    def statistics(self, outcome: Outcome) -> np.ndarray:
        return np.vstack([self.plain.statistics(outcome), outcome.weights])

    def over_rows(self, statistics: int, constant: tuple[bool, ...]) -> Likelihood:
        return _weighted(self.plain.over_rows(statistics - 1, constant))

    def edge_curvature(self, statistics: np.ndarray, eta: np.ndarray) -> np.ndarray | None:
        curvature = self.plain.edge_curvature(statistics[:-1], eta)
        return None if curvature is None else curvature * statistics[-1]

    def log_likelihood(self, outcome: Outcome, eta: Predictors) -> np.ndarray:
        return outcome.weights * np.where(outcome.weights > 0, self.plain.log_likelihood(outcome, eta), 0.0)

    def survival(self, time: np.ndarray, eta: Predictors) -> np.ndarray:
        return self.plain.survival(time, eta)

    def response_variance(self, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return self.plain.response_variance(eta, trials)

    def pymc_log_density(self, value: Tensor, eta: Sequence[Tensor], outcome: Outcome) -> Tensor:
        import pytensor.tensor as pt

        log_p = self.plain.pymc_log_density(value, eta, outcome)
        return outcome.weights * (log_p if outcome.weights.all() else pt.switch(outcome.weights > 0, log_p, 0.0))
