"""Simulation-based calibration of each kind of term and prior, by the method of calibration.py.

A case draws parameters from its prior and data from its model with NumPy alone, and returns them with the `Model`.

    python benchmarks/calibration_terms.py [--replicates 500] [--dask ADDRESS] [case ...]
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from calibration import executor_at, histogram, ranks_of
from scipy import stats
from scipy.special import expit

from auglm import Model, Prior
from auglm.formula import build_design

type Truth = dict[str, float]
type Case = Callable[[np.random.Generator], tuple[Model, Truth]]

ROWS = 60
RESPONSES = {
    "gaussian": lambda rng, eta, sigma: rng.normal(eta, sigma),
    "bernoulli": lambda rng, eta, sigma: rng.binomial(1, expit(eta)),
    "poisson": lambda rng, eta, sigma: rng.poisson(np.exp(eta)),
}


def smooth(right: str, family: str, rng: np.random.Generator, of_sigma: str | None = None) -> tuple[Model, Truth]:
    """The columns are the package's own: the tests compare those with mgcv's."""
    fixed = np.random.default_rng(0)
    data = pd.DataFrame({"x": fixed.random(ROWS), "w": fixed.random(ROWS), "f": np.arange(ROWS) % 2 == 1, "y": 0.0})
    formulas = [f"y ~ {right}", *[f"sigma ~ {of_sigma}"] * bool(of_sigma)]
    rows, truth, priors, eta = build_design(formulas, data).rows, {}, {}, []
    for prefix, arrays in {"": rows.mean, **{f"{name}_": own for name, own in rows.others.items()}}.items():
        priors |= {f"{prefix}coefficients": Prior("Normal", sigma=0.5), f"{prefix}sd": Prior("HalfNormal", sigma=0.5)}
        eta.append(arrays.X @ (beta := rng.normal(0, 0.5, len(arrays.columns))))
        truth |= {prefix + label: value for label, value in zip(arrays.columns, beta, strict=True)}
        for part in arrays.penalised:
            b = rng.normal(0, sd := abs(rng.normal(0, 0.5)), part.X.shape[1])
            eta[-1] += part.X @ b
            truth |= {f"{prefix}sd({part.label})": sd, f"{prefix}{part.label}[1]": b[0]}
    sigma = np.exp(eta[1]) if of_sigma else rng.lognormal(-1, 0.5)
    if family == "gaussian" and not of_sigma:
        priors["sigma"], truth["sigma"] = Prior("LogNormal", mu=-1, sigma=0.5), sigma
    return Model(formulas, data.assign(y=RESPONSES[family](rng, eta[0], sigma)), family, priors=priors), truth


LEVELS = 20
TIMES = np.cumsum([1, 1, 2, 1, 3] * 4)
GAPS = np.abs(np.subtract.outer(TIMES, TIMES))
NEIGHBOURS = 1.0 * (GAPS < 4) * np.equal.outer(*[TIMES < 14] * 2) * np.outer(*[TIMES < 32] * 2)
"""Two connected parts and an island."""
TREE = sum(np.equal.outer(*[np.arange(LEVELS) // size] * 2) for size in (1, 2, 6, 12)) / 4
KERNEL = np.exp(-((GAPS / 6) ** 2))


def scaled(C: np.ndarray) -> np.ndarray:
    return C / np.exp(np.log(C.diagonal()).mean())


def icar() -> np.ndarray:
    C = np.eye(LEVELS)
    for part in np.ix_(*[TIMES < 14] * 2), np.ix_(*[(TIMES >= 14) & (TIMES < 32)] * 2):
        C[part] = scaled(np.linalg.pinv(np.diag(NEIGHBOURS[part].sum(axis=1)) - NEIGHBOURS[part]))
    return C


def structured(
    call: str, family: str, covariance: Callable[[float], np.ndarray], M: np.ndarray | None, rng: np.random.Generator
) -> tuple[Model, Truth]:
    """`covariance` takes rho, and `M` is the call's matrix."""
    x, level, beta = np.linspace(-1, 1, ROWS), np.arange(ROWS) % LEVELS, rng.normal(0, 0.5, 2)
    sd, rho, sigma = abs(rng.normal()), rng.uniform(-1 if "ar1" in call else 0, 1), rng.lognormal(-1, 0.5)
    effects = sd * rng.multivariate_normal(np.zeros(LEVELS), covariance(rho), method="eigh")
    priors = {"coefficients": Prior("Normal", sigma=0.5), "sd": Prior("HalfNormal", sigma=1)}
    truth = {"Intercept": beta[0], "x": beta[1], "sd(Intercept|t)": sd}
    truth |= {f"Intercept|t[{TIMES[j]}]": effects[j] for j in (0, -1)}
    if call.startswith(("ar1", "bym2")):
        truth["rho(t)"] = rho
    if family == "gaussian":
        priors["sigma"], truth["sigma"] = Prior("LogNormal", mu=-1, sigma=0.5), sigma
    data = {"x": x, "t": TIMES[level], "y": RESPONSES[family](rng, beta[0] + beta[1] * x + effects[level], sigma)}
    matrices = {} if M is None else {"M": (M, TIMES)}
    return Model(f"y ~ x + (1 | {call})", data, family, priors=priors, matrices=matrices), truth


CENTRING = np.eye(LEVELS) - 1 / LEVELS


def shrinkage(law: str, family: str, rng: np.random.Generator, p: int = 4) -> tuple[Model, Truth]:
    X, tau = np.random.default_rng(0).normal(0.3, 0.5, (ROWS, p)), 0.4 / p * abs(rng.standard_cauchy())
    horseshoe, sd = ((tau * rng.standard_cauchy(p)) ** -2 + 1) ** -0.5, abs(rng.normal(0, 0.5))
    prior, beta, truth = {
        "horseshoe": (Prior("Horseshoe", scale=0.4 / p, slab=1), rng.normal(0, horseshoe), {"tau(slopes)": tau}),
        "learned": (Prior("Normal", sigma=Prior("HalfNormal", sigma=0.5)), rng.normal(0, sd, p), {"sd(slopes)": sd}),
        "laplace": (Prior("Laplace", mu=0, b=0.3), rng.laplace(0, 0.3, p), {}),
        "student": (Prior("StudentT", nu=3, sigma=0.2), 0.2 * rng.standard_t(3, p), {}),
        "cauchy": (Prior("Cauchy", alpha=0, beta=0.3), 0.3 * rng.standard_cauchy(p), {}),
    }[law]
    priors, intercept, sigma = (
        {"Intercept": Prior("Normal", sigma=0.5), "slopes": prior},
        rng.normal(0, 0.5),
        rng.lognormal(0, 0.3),
    )
    truth |= {"Intercept": intercept, "x0": beta[0], "x1": beta[1]}
    if family == "gaussian":
        priors["sigma"], truth["sigma"] = Prior("LogNormal", sigma=0.3), sigma
    data = pd.DataFrame(X).add_prefix("x").assign(y=RESPONSES[family](rng, intercept + X @ beta, sigma))
    return Model("y ~ .", data, family, priors=priors), truth


CASES: dict[str, Case] = {
    "horseshoe": partial(shrinkage, "horseshoe", "bernoulli"),
    "wide_horseshoe": partial(shrinkage, "horseshoe", "gaussian", p=210),
    "learned_sd": partial(shrinkage, "learned", "poisson"),
    "laplace": partial(shrinkage, "laplace", "poisson"),
    "student_t": partial(shrinkage, "student", "gaussian"),
    "cauchy": partial(shrinkage, "cauchy", "bernoulli"),
    "curves": partial(smooth, "s(x) + s(w)", "bernoulli"),
    "surface": partial(smooth, "s(x, w, k=15)", "gaussian"),
    "cycle": partial(smooth, "s(x, period=1)", "poisson"),
    "by_factor": partial(smooth, "f + s(x, by=f, k=6)", "gaussian"),
    "by_number": partial(smooth, "s(x, by=w, k=6)", "poisson"),
    "curve_in_sigma": partial(smooth, "s(x, k=6)", "gaussian", of_sigma="s(w, k=5)"),
    "phylogeny": partial(structured, "gr(t, cov=M)", "bernoulli", lambda rho: TREE, TREE),
    "dense_covariance": partial(structured, "gr(t, cov=M)", "gaussian", lambda rho: KERNEL, KERNEL),
    "precision": partial(structured, "gr(t, prec=M)", "poisson", lambda rho: np.linalg.inv(TREE), TREE),
    "rw1": partial(structured, "rw1(t)", "bernoulli", lambda rho: scaled(CENTRING @ -GAPS @ CENTRING), None),
    "ar1": partial(structured, "ar1(t)", "poisson", lambda rho: rho**GAPS, None),
    "icar": partial(structured, "icar(t, M)", "gaussian", lambda rho: icar(), NEIGHBOURS),
    "bym2": partial(
        structured, "bym2(t, M)", "poisson", lambda rho: rho * icar() + (1 - rho) * np.eye(LEVELS), NEIGHBOURS
    ),
}


def ranks(name: str, seed: int) -> dict[str, int]:
    """One replicate."""
    rng = np.random.default_rng([seed, *name.encode()])
    with warnings.catch_warnings(action="ignore"):
        return ranks_of(*CASES[name](rng), rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", choices=CASES)
    parser.add_argument("--replicates", type=int, default=500)
    parser.add_argument("--dask", metavar="ADDRESS", help="a Dask scheduler; by default, local processes")
    options, pooled = parser.parse_args(), []
    print("| Case | Parameters | Least p | Of |\n| --- | ---: | ---: | --- |")
    with executor_at(options.dask) as executor:
        for name in options.cases or CASES:
            counts = histogram(executor.map(partial(ranks, name), range(options.replicates)))
            pooled += [*(p := stats.chisquare(counts).pvalue)]
            print(f"| {name} | {len(p)} | {p.min():.3f} | {counts.columns[p.argmin()]} |", flush=True)
    print(f"\n{len(pooled)} tests, least p {min(pooled):.4f}, {np.mean(np.less(pooled, 0.05)):.1%} below 0.05")


if __name__ == "__main__":
    main()
