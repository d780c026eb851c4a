"""Default priors against flat ones, where a predictor is log-normal: `python benchmarks/default_priors.py [repeats]`.

For each model it prints the largest distance between the two posterior means, in the flat posterior's sds, among
coefficients that are three or more of those from zero; and how often the 95% interval of x covers its true value.
"""

import sys
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from auglm import ConvergenceWarning, IdentificationWarning, Model, Prior

ROWS, GROUPS, LOG_SDS = 200, 20, (0.5, 1, 2, 3)

type Simulate = Callable[[np.random.Generator, np.ndarray], np.ndarray]


def _classes(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return (np.column_stack([0 * eta, eta, 0 * eta]) + rng.gumbel(size=(len(eta), 3))).argmax(axis=1)


def _counts(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return rng.poisson(np.exp(eta))


# The formulas, family, link, the label of the slope, and the response given eta = 1.5 - x + w/2 (+ a group's effect).
MODELS: dict[str, tuple[list[str], str, str | None, str, Simulate]] = {
    "logit": (["y ~ x + w"], "bernoulli", None, "x", lambda rng, eta: rng.random(ROWS) < expit(eta)),
    "probit": (["y ~ x + w"], "bernoulli", "probit", "x", lambda rng, eta: rng.random(ROWS) < ndtr(eta)),
    "logit, groups": (["y ~ x + w + (1 | g)"], "bernoulli", None, "x", lambda rng, eta: rng.random(ROWS) < expit(eta)),
    "poisson": (["y ~ x + w"], "poisson", None, "x", _counts),
    "poisson, groups": (["y ~ x + w + (1 | g)"], "poisson", None, "x", _counts),
    "negative binomial": (
        ["y ~ x + w"],
        "negative_binomial",
        None,
        "x",
        lambda rng, eta: rng.poisson(np.exp(eta) * rng.gamma(2, 1 / 2, ROWS)),
    ),
    "zero-inflated": (
        ["y ~ x + w"],
        "zero_inflated_poisson",
        None,
        "x",
        lambda rng, eta: _counts(rng, eta) * (rng.random(ROWS) < 0.7),
    ),
    "formula for zi": (
        ["y ~ 1", "zi ~ x + w"],
        "zero_inflated_poisson",
        None,
        "zi_x",
        lambda rng, eta: rng.poisson(8, ROWS) * (rng.random(ROWS) > expit(eta)),
    ),
    "categorical": (["y ~ x + w"], "categorical", None, "1_x", _classes),
    "gaussian, log link": (["y ~ x + w"], "gaussian", "log", "x", lambda rng, eta: rng.normal(np.exp(eta), 0.5)),
    "gaussian, groups": (["y ~ x + w + (1 | g)"], "gaussian", None, "x", lambda rng, eta: rng.normal(eta)),
}


def compare(name: str, log_sd: float, seed: int) -> tuple[float, bool]:
    formulas, family, link, slope, simulate = MODELS[name]
    rng, g = np.random.default_rng([seed, int(10 * log_sd)]), np.arange(ROWS) % GROUPS
    x, w = rng.lognormal(0, log_sd, ROWS), rng.standard_normal(ROWS)
    eta = 1.5 - x + w / 2 + ("| g" in formulas[0]) * 0.7 * rng.standard_normal(GROUPS)[g]
    data = pd.DataFrame({"x": x, "w": w, "g": g, "y": simulate(rng, eta)})
    # Flat priors are refused for zi, so it gets very wide ones.
    wide = {"zi_coefficients": Prior("Normal", sigma=100)} if len(formulas) > 1 else {}
    default, flat = (
        Model(formulas, data, family, link, priors).fit(random_seed=seed, cores=1).draws()
        for priors in ({}, {"coefficients": Prior("Flat")} | wide)
    )
    labels = [label for label in flat if label.split("_")[-1] in ("Intercept", "x", "w")]
    mean, sd = flat[labels].mean(), flat[labels].std()
    distances = ((default[labels].mean() - mean).abs() / sd)[mean.abs() > 3 * sd]
    return max(distances, default=0.0), default[slope].quantile(0.025) < -1 < default[slope].quantile(0.975)


if __name__ == "__main__":
    warnings.simplefilter("ignore", IdentificationWarning)
    warnings.simplefilter("always", ConvergenceWarning)
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 10
    for name in sys.argv[2:] or MODELS:
        found = np.array([[compare(name, log_sd, seed) for seed in range(repeats)] for log_sd in LOG_SDS])
        print(
            f"{name:20} distance {found[..., 0].max(axis=1).round(2)}  covered {found[..., 1].mean():.0%}", flush=True
        )
