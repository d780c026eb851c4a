"""The priors on scales, probabilities and correlations, as the kernels' one form of log-density."""

import math
from collections.abc import Callable

import numpy as np

from auglm.priors.prior import Prior
from auglm.sampling.core.prior import SCALAR_PRIOR


def _half_student(nu: float, sigma: float) -> dict[str, float]:
    return {"a": 1, "d": (nu + 1) / 2, "e": 2, "f": -math.log(nu * sigma**2)}


# The density of x = log(value), Jacobian included.
ON_LOG_SCALE: dict[str, Callable[..., dict[str, float]]] = {
    "Exponential": lambda lam: {"a": 1, "b": lam, "c": 1},
    "HalfNormal": lambda sigma: {"a": 1, "b": 0.5 / sigma**2, "c": 2},
    "HalfStudentT": _half_student,
    "HalfCauchy": lambda beta: _half_student(1, beta),
    "Gamma": lambda alpha, beta: {"a": alpha, "b": beta, "c": 1},
    "InverseGamma": lambda alpha, beta: {"a": -alpha, "b": beta, "c": -1},
    "LogNormal": lambda mu, sigma: {"centre": mu, "precision": sigma**-2},
}
ON_LOGIT_SCALE: dict[str, Callable[..., dict[str, float]]] = {
    "Beta": lambda alpha, beta: {"a": alpha, "d": alpha + beta, "e": 1},
}
BY_LINK = {"log": ON_LOG_SCALE, "logit": ON_LOGIT_SCALE}


def scalar_prior(prior: Prior, link: str = "log", on_square: bool = False) -> dict[str, float]:
    terms = BY_LINK[link][prior.name](**prior.parameters)
    doubling = {"a": 2, "c": 2, "e": 2, "centre": 0.5, "precision": 4} if on_square else {}
    return {name: value * doubling.get(name, 1) for name, value in terms.items()}


def partial_correlation_priors(k: int, eta: float) -> list[dict[str, float]]:
    """LKJ(eta) makes the partial correlations independent, each a symmetric beta on (-1, 1), here on the atanh scale.

    Lewandowski, Kurowicka and Joe (2009).
    """
    shapes = [eta + (k - 2 - a) / 2 for c in range(k) for a in range(c)]
    return [{"a": 2 * shape, "d": 2 * shape, "e": 2} for shape in shapes]


def table(priors: list[dict[str, float]]) -> np.ndarray:
    rows = [[terms.get(name, 0) for name in SCALAR_PRIOR] for terms in priors]
    return np.array(rows, float).reshape(-1, len(SCALAR_PRIOR))
