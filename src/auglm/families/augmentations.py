"""Data augmentation: latent variables given which each row's likelihood is Gaussian in its linear predictor.

Each scheme draws its latent variables and writes `omega` and `kappa`, so that row i contributes
kappa_i eta_i - omega_i eta_i²/2 to the log-density. `eta[0]` is the predictor being updated, which is the model's
m-th; the other rows of `eta` are its other predictors, held fixed.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import types

from auglm.families.likelihood import MATRIX, VECTOR
from auglm.numerics.jit import pointer
from auglm.numerics.polya_gamma import fill_polya_gamma
from auglm.numerics.special import exp
from auglm.numerics.truncated_normal import draw_positive_normal
from auglm.numerics.variates import RNG_TYPE, Rng

type Augment = Callable[[Rng, np.ndarray, np.ndarray, int, np.ndarray, np.ndarray], None]


def albert_chib(rng: Rng, y: np.ndarray, eta: np.ndarray, m: int, omega: np.ndarray, kappa: np.ndarray) -> None:
    """Probit: v ~ N(eta, 1) for each trial, cut to v > 0 for a success and v < 0 for a failure.

    Albert and Chib (1993). omega is the number of trials, and kappa the sum of their v.
    """
    successes, trials = y[0], y[1]
    for i in range(len(kappa)):
        total = 0.0
        for trial in range(int(trials[i])):
            side = 1.0 if trial < successes[i] else -1.0
            total += side * draw_positive_normal(rng, side * eta[0, i])
        omega[i], kappa[i] = trials[i], total


def polya_gamma_binomial(
    rng: Rng, y: np.ndarray, eta: np.ndarray, m: int, omega: np.ndarray, kappa: np.ndarray
) -> None:
    """Logit: omega ~ PG(trials, eta) and kappa = successes - trials/2 (Polson, Scott and Windle, 2013)."""
    successes, trials = y[0], y[1]
    fill_polya_gamma(rng, trials, eta[0], omega)
    for i in range(len(kappa)):
        kappa[i] = successes[i] - trials[i] / 2


def polya_gamma_negative_binomial(
    rng: Rng, y: np.ndarray, eta: np.ndarray, m: int, omega: np.ndarray, kappa: np.ndarray
) -> None:
    """A negative binomial count is like y successes in y + phi trials with log-odds psi = eta - log phi.

    So omega ~ PG(y + phi, psi), and the linear term (y - phi)/2 in psi gains omega log phi in eta.
    """
    count, log_phi = y[0], eta[1]
    for i in range(len(kappa)):
        omega[i], kappa[i] = count[i] + exp(log_phi[i]), eta[0, i] - log_phi[i]
    fill_polya_gamma(rng, omega, kappa, omega)
    for i in range(len(kappa)):
        kappa[i] = (count[i] - exp(log_phi[i])) / 2 + omega[i] * log_phi[i]


def polya_gamma_categorical(
    rng: Rng, y: np.ndarray, eta: np.ndarray, m: int, omega: np.ndarray, kappa: np.ndarray
) -> None:
    """Class m against the rest is a logit with log-odds psi = eta_m - c, where c = log(1 + Σ_{k≠m} exp eta_k).

    So omega ~ PG(1, psi) and kappa = [y is class m] - ½ + omega c.
    """
    for i in range(len(kappa)):
        c = 0.0
        for k in range(1, len(eta)):
            c = max(c, eta[k, i]) + math.log1p(exp(-abs(c - eta[k, i])))
        omega[i], kappa[i] = 1.0, eta[0, i] - c
    fill_polya_gamma(rng, omega, kappa, omega)
    for i in range(len(kappa)):
        kappa[i] = (y[0, i] == m + 1) - 0.5 + omega[i] * (eta[0, i] - kappa[i])


def normal_rows(rng: Rng, y: np.ndarray, eta: np.ndarray, m: int, omega: np.ndarray, kappa: np.ndarray) -> None:
    """A Gaussian response needs no latent variable: omega = 1/sigma² and kappa = y/sigma², with log sigma = eta[1]."""
    for i in range(len(kappa)):
        omega[i] = exp(-2 * eta[1, i])
        kappa[i] = omega[i] * y[0, i]


class Scheme(NamedTuple):
    """One way to make a likelihood conditionally Gaussian."""

    name: str
    draw: Augment
    latent: str | None
    """The latent variable's symbol: "v", which kappa sums, or "omega"; None if there is none."""
    fixed_omega: bool = False
    """Whether omega is the same in every sweep, so that W'ΩW is built once."""

    @property
    def compiled(self) -> Augment:
        return _compile(self.draw)


@cache
def _compile(draw: Augment) -> Augment:
    return pointer(draw, (RNG_TYPE, MATRIX, MATRIX, types.int64, VECTOR, VECTOR))


ALBERT_CHIB = Scheme("Albert-Chib", albert_chib, "v", fixed_omega=True)
POLYA_GAMMA_BINOMIAL = Scheme("Pólya-gamma", polya_gamma_binomial, "omega")
POLYA_GAMMA_NEGATIVE_BINOMIAL = Scheme("Pólya-gamma", polya_gamma_negative_binomial, "omega")
POLYA_GAMMA_CATEGORICAL = Scheme("Pólya-gamma", polya_gamma_categorical, "omega")
CONJUGATE = Scheme("conjugate", normal_rows, None)
