"""Data augmentation: latent variables given which each row's likelihood is Gaussian in its linear predictor.

A scheme draws the latent variables for the predictor `eta[m]`, with the family's other predictors held fixed. It then
sets `omega` and `kappa` so that row i contributes kappa_i eta_i - omega_i eta_i²/2 to the log-density.
"""

import math
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numba import types

from auglm.families.likelihood import MATRIX, VECTOR
from auglm.families.wording import CATEGORICAL, LOGIT, NEGATIVE_BINOMIAL, PROBIT, UNEQUAL_NORMAL, Wording
from auglm.numerics.jit import pointer
from auglm.numerics.polya_gamma import draw_polya_gamma
from auglm.numerics.special import exp
from auglm.numerics.truncated_normal import draw_positive_normal
from auglm.numerics.variates import RNG_TYPE, Rng

type Array = np.ndarray
type Augment = Callable[[Rng, Array, Array, int, Array, Array, Array], None]


def albert_chib(rng: Rng, y: Array, eta: Array, m: int, v: Array, omega: Array, kappa: Array) -> None:
    """Probit: v_i | β, y ~ N(eta_i, 1), cut to v > 0 for a success and to v ≤ 0 for a failure (Albert and Chib, 1993).

    v is then a Gaussian response of unit variance. A binomial row has one for each trial, and keeps their sum.
    """
    successes, trials = y[0], y[1]
    for i in range(len(v)):
        total = 0.0
        for trial in range(int(trials[i])):
            side = 1.0 if trial < successes[i] else -1.0
            total += side * draw_positive_normal(rng, side * eta[m, i])
        v[i], omega[i], kappa[i] = total, trials[i], total


def albert_chib_for_expansion(
    rng: Rng, y: Array, eta: Array, m: int, squares: Array, omega: Array, kappa: Array
) -> None:
    """The same draws. Rescaling them takes each row's Σ v² too, which stands in for the latent variable until then."""
    successes, trials = y[0], y[1]
    for i in range(len(squares)):
        squares[i], omega[i], kappa[i] = 0.0, trials[i], 0.0
        for trial in range(int(trials[i])):
            side = 1.0 if trial < successes[i] else -1.0
            v = side * draw_positive_normal(rng, side * eta[m, i])
            squares[i] += v * v
            kappa[i] += v


def polya_gamma_binomial(rng: Rng, y: Array, eta: Array, m: int, latent: Array, omega: Array, kappa: Array) -> None:
    """Logit: ω_i | β ~ PG(trials_i, eta_i), and kappa_i = successes_i - trials_i/2 (Polson and others, 2013)."""
    successes, trials = y[0], y[1]
    for i in range(len(omega)):
        latent[i] = omega[i] = draw_polya_gamma(rng, trials[i], eta[m, i])
        kappa[i] = successes[i] - trials[i] / 2


def polya_gamma_negative_binomial(
    rng: Rng, y: Array, eta: Array, m: int, latent: Array, omega: Array, kappa: Array
) -> None:
    """A negative binomial count is like y successes in y + phi trials with log-odds psi = eta - log phi.

    So ω_i | β ~ PG(y_i + phi, psi_i), and the linear term (y - phi)/2 in psi gains ω log phi in eta.
    """
    count, log_phi = y[0], eta[1]
    for i in range(len(omega)):
        phi = exp(log_phi[i])
        latent[i] = omega[i] = draw_polya_gamma(rng, count[i] + phi, eta[m, i] - log_phi[i])
        kappa[i] = (count[i] - phi) / 2 + omega[i] * log_phi[i]


def polya_gamma_categorical(rng: Rng, y: Array, eta: Array, m: int, latent: Array, omega: Array, kappa: Array) -> None:
    """One class against the rest is a logit with log-odds psi = eta_m - c, where c = log(1 + Σ_{k≠m} exp eta_k).

    So ω_i | β ~ PG(1, psi_i), and kappa = [y is that class] - ½ + ω c.
    """
    for i in range(len(omega)):
        c = 0.0
        for k in range(len(eta)):
            if k != m:
                c = max(c, eta[k, i]) + math.log1p(exp(-abs(c - eta[k, i])))
        latent[i] = omega[i] = draw_polya_gamma(rng, 1.0, eta[m, i] - c)
        kappa[i] = (y[0, i] == m + 1) - 0.5 + omega[i] * c


def normal_rows(rng: Rng, y: Array, eta: Array, m: int, latent: Array, omega: Array, kappa: Array) -> None:
    """A Gaussian response needs no latent variable: omega = 1/sigma² and kappa = y/sigma², with log sigma = eta[1]."""
    for i in range(len(omega)):
        omega[i] = exp(-2 * eta[1, i])
        kappa[i] = omega[i] * y[0, i]


class Scheme(NamedTuple):
    """One way to make a likelihood conditionally Gaussian."""

    name: str
    draw: Augment | partial[Augment]
    """A function that is made from others is given as the call that makes it, which can be sent to another process."""
    latent: str | None
    """The latent variable's symbol, or None if there is none."""
    fixed_omega: Callable[[Array], Array] | None = None
    """Gives omega from the statistics, if it is the same in every sweep. W'ΩW is then built once."""
    for_expansion: Augment | None = None
    """What takes the place of the plain `draw` under parameter expansion, if the scheme allows that."""
    is_expanded: bool = False
    wording: Wording = UNEQUAL_NORMAL
    """Its conditional, in the lectures' notation."""

    def expanded(self) -> Scheme:
        assert self.for_expansion
        draw: Any = self.for_expansion
        if isinstance(self.draw, partial):  # weights wrap the plain function
            draw = partial(self.draw.func, draw)
        return self._replace(name=f"{self.name}, expanded", draw=draw, is_expanded=True)

    @property
    def compiled(self) -> Augment:
        return pointer(_made(self.draw), (RNG_TYPE, MATRIX, MATRIX, types.int64, VECTOR, VECTOR, VECTOR))


def _made(part: Any) -> Any:
    return part.func(*map(_made, part.args)) if isinstance(part, partial) else part


ALBERT_CHIB = Scheme(
    "Albert-Chib", albert_chib, "v", fixed_omega=itemgetter(1), for_expansion=albert_chib_for_expansion, wording=PROBIT
)
POLYA_GAMMA_BINOMIAL = Scheme("Pólya-gamma", polya_gamma_binomial, "omega", wording=LOGIT)
POLYA_GAMMA_NEGATIVE_BINOMIAL = Scheme("Pólya-gamma", polya_gamma_negative_binomial, "omega", wording=NEGATIVE_BINOMIAL)
POLYA_GAMMA_CATEGORICAL = Scheme("Pólya-gamma", polya_gamma_categorical, "omega", wording=CATEGORICAL)
CONJUGATE = Scheme("conjugate", normal_rows, None)
