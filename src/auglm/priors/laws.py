"""The distributions that are understood without importing PyMC, whose names and parameters they have."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from auglm.priors.density import LOG_GAMMA, LOGIT_BETA, NORMAL, Density
from auglm.priors.mixtures import ScaleMixture, horseshoe, laplace, normal, student_t


class Law(NamedTuple):
    support: str
    defaults: dict[str, float | None]
    """The standard parameters, with None for a required one."""
    alternatives: dict[tuple[str, ...], Callable[..., dict[str, Any]]] = {}
    """PyMC's other parameterisations, each with its map to standard parameters."""
    density: Callable[..., Density] | None = None
    """Of the log of a positive value, or of the logit of one between 0 and 1."""
    mixture: Callable[..., ScaleMixture] | None = None
    """If it is a scale mixture of normals."""
    scale: str | None = None
    """The parameter that may have a prior of its own."""
    optional: tuple[str, ...] = ()
    """Parameters whose defaults depend on the data."""


def _beta_from_moments(mu: float, sigma: float) -> dict[str, float]:
    total = mu * (1 - mu) / sigma**2 - 1
    return {"alpha": mu * total, "beta": (1 - mu) * total}


def _half_student(nu: float, sigma: float) -> Density:
    """value²/(nu sigma²) is the odds of a Beta(1/2, nu/2)."""
    return Density(LOGIT_BETA, np.log(sigma * np.sqrt(nu)), 0.5, 0.5, nu / 2)


_TAU: dict = {("tau",): lambda tau: {"sigma": tau**-0.5}}
_LAM: dict = {("lam",): lambda lam: {"sigma": lam**-0.5}}
_ALPHA_BETA: dict = {"alpha": None, "beta": None}

LAWS = {
    "Normal": Law("real", {"mu": 0, "sigma": 1}, _TAU, mixture=normal, scale="sigma"),
    "StudentT": Law("real", {"nu": None, "mu": 0, "sigma": 1}, _LAM, mixture=student_t, scale="sigma"),
    "Cauchy": Law("real", _ALPHA_BETA, mixture=lambda alpha, beta: student_t(1.0, alpha, beta), scale="beta"),
    "Laplace": Law("real", {"mu": 0, "b": None}, mixture=laplace, scale="b"),
    "Horseshoe": Law("coefficients", {}, mixture=horseshoe, optional=("scale", "slab")),
    "Flat": Law("real", {}),
    "MvNormal": Law(
        "vector",
        {"mu": 0, "cov": None},
        {("tau",): lambda tau: {"cov": np.linalg.inv(tau)}, ("chol",): lambda chol: {"cov": chol @ chol.T}},
    ),
    "Exponential": Law(
        "positive",
        {"lam": 1},
        {("scale",): lambda scale: {"lam": 1 / scale}},
        lambda lam: Density(LOG_GAMMA, -np.log(lam), a=1),
    ),
    "HalfNormal": Law(
        "positive", {"sigma": 1}, _TAU, lambda sigma: Density(LOG_GAMMA, np.log(sigma * np.sqrt(2)), 0.5, a=0.5)
    ),
    "HalfStudentT": Law("positive", {"nu": None, "sigma": 1}, _LAM, _half_student),
    "HalfCauchy": Law("positive", {"beta": None}, density=lambda beta: _half_student(1, beta)),
    "Gamma": Law(
        "positive",
        _ALPHA_BETA,
        {("mu", "sigma"): lambda mu, sd: {"alpha": (mu / sd) ** 2, "beta": mu / sd**2}},
        lambda alpha, beta: Density(LOG_GAMMA, -np.log(beta), a=alpha),
    ),
    "InverseGamma": Law(
        "positive",
        {"alpha": None, "beta": 1},
        {("mu", "sigma"): lambda mu, sd: {"alpha": 2 + (mu / sd) ** 2, "beta": mu * (1 + (mu / sd) ** 2)}},
        lambda alpha, beta: Density(LOG_GAMMA, np.log(beta), -1, a=alpha),
    ),
    "LogNormal": Law("positive", {"mu": 0, "sigma": 1}, _TAU, lambda mu, sigma: Density(NORMAL, mu, sigma)),
    "Beta": Law(
        "unit",
        _ALPHA_BETA,
        {("mu", "sigma"): _beta_from_moments, ("mu", "nu"): lambda mu, nu: {"alpha": mu * nu, "beta": (1 - mu) * nu}},
        lambda alpha, beta: Density(LOGIT_BETA, a=alpha, b=beta),
    ),
    "LogitNormal": Law("unit", {"mu": 0, "sigma": 1}, _TAU, lambda mu, sigma: Density(NORMAL, mu, sigma)),
    "LKJ": Law("correlation", {"eta": None}),
}
