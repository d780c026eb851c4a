"""Effective draws per CPU second of `pm.sample(step=AugmentedGibbs())`, beside PyMC's NUTS and nutpie.

    python benchmarks/step.py [part of a model's name ...]

The figure is the least of bulk and tail ESS over the listed parameters, from 4 chains of 1,000 draws run one after
another. Time counts tuning and sampling, and leaves out compiling.
"""

import sys
import time
import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pymc as pm
from arviz_stats.base import array_stats
from threadpoolctl import threadpool_limits

import auglm

CHAINS, DRAWS, TUNE = 4, 1000, 1000


def probit_data(rows, columns, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(rows), rng.normal(size=(rows, columns - 1))])
    return X, 1 * (X @ rng.normal(0, 0.3, columns) + rng.normal(size=rows) > 0)


def probit(data_changes=False):
    X, y = probit_data(1000, 10, seed=0)
    with pm.Model() as model:
        X, y = (pm.Data("X", X), pm.Data("y", y)) if data_changes else (X, y)
        pm.Bernoulli("seen", pm.math.invprobit(X @ pm.Normal("beta", 0, 5, shape=10)), observed=y, shape=y.shape)
        step = auglm.AugmentedGibbs()
        if data_changes:
            pm.set_data(dict(zip("Xy", probit_data(3000, 10, seed=1), strict=True)))
    return model, step, ["beta"]


def horseshoe():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 20))
    y = rng.logistic(X[:, :3] @ [1.5, -1, 0.7]) > 0
    with pm.Model() as model:
        scales = pm.HalfCauchy("tau", 0.1) * pm.HalfCauchy("local", 1, shape=20)
        beta = pm.Deterministic("beta", pm.Normal("z", shape=20) * scales)
        pm.Bernoulli("y", logit_p=pm.Normal("a", 0, 2) + X @ beta, observed=y)
        return model, auglm.AugmentedGibbs(), ["a", "beta", "tau"]


def grouped(rows_per_group):
    rng = np.random.default_rng(0)
    g = np.arange(50 * rows_per_group) % 50
    x = rng.normal(size=len(g))
    return pd.DataFrame({"g": g, "x": x, "y": 1 * (rng.logistic(0.5 * x + rng.normal(size=50)[g]) > 0)})


def hierarchical(rows_per_group, centred):
    data = grouped(rows_per_group)
    with pm.Model() as model:
        mu, sd = pm.Normal("mu", 0, 2), pm.Exponential("sd", 1)
        u = pm.Normal("u", mu, sd, shape=50) if centred else mu + sd * pm.Normal("z", shape=50)
        pm.Bernoulli("y", logit_p=u[data.g.values] + pm.Normal("slope", 0, 2) * data.x.values, observed=data.y)
        return model, auglm.AugmentedGibbs(), ["mu", "sd", "slope"]


def generated(rows_per_group):
    with auglm.Model("y ~ x + (1 | g)", grouped(rows_per_group), "bernoulli").to_pymc() as model:
        return model, auglm.AugmentedGibbs(), ["coefficients", "sd(g)"]


MODELS = {
    "Probit, 1,000 × 10": probit,
    "The same step after `pm.set_data`, 3,000 × 10": partial(probit, data_changes=True),
    "Logit with a non-centred horseshoe, 300 × 20": horseshoe,
    "Centred logit, 50 groups of 60": partial(hierarchical, 60, centred=True),
    "Non-centred logit, 50 groups of 60": partial(hierarchical, 60, centred=False),
    "`to_pymc()` logit, 50 groups of 60": partial(generated, 60),
    "Centred logit, 50 groups of 5": partial(hierarchical, 5, centred=True),
    "Non-centred logit, 50 groups of 5": partial(hierarchical, 5, centred=False),
    "`to_pymc()` logit, 50 groups of 5": partial(generated, 5),
}


def least_ess(posterior, names):
    x = np.concatenate([posterior[name].values.reshape(CHAINS, DRAWS, -1) for name in names], axis=-1)
    x = np.moveaxis(x, -1, 0)
    return min(array_stats.ess(x, method="bulk").min(), array_stats.ess(x, method="tail", prob=(0.05, 0.95)).min())


def by_pymc(model, step, names):
    """One more chain runs first and is not counted, so that the clock starts after all compiling."""
    ends = {}

    def mark(trace, draw):
        ends[draw.chain] = time.process_time()

    options = {"nuts_sampler": "pymc", "quiet": True, "compute_convergence_checks": False, "callback": mark}
    found = pm.sample(DRAWS, tune=TUNE, chains=CHAINS + 1, cores=1, step=step, model=model, random_seed=1, **options)
    return least_ess(found.posterior.isel(chain=slice(1, None)), names), ends[CHAINS] - ends[0]


def by_nutpie(model, names):
    import nutpie

    run = partial(nutpie.sample, nutpie.compile_pymc_model(model), cores=1, seed=1, progress_bar=False)
    run(draws=10, tune=10, chains=1)
    start = time.process_time()
    found = run(draws=DRAWS, chains=CHAINS)
    seconds = time.process_time() - start
    return least_ess(found.posterior, names), seconds


def main():
    warnings.simplefilter("ignore")
    print("| Model | The step | PyMC's NUTS | nutpie | Step ÷ PyMC's NUTS |\n|---|--:|--:|--:|--:|")
    for title, build in MODELS.items():
        if sys.argv[1:] and not any(part in title for part in sys.argv[1:]):
            continue
        model, step, names = build()
        runs = [by_pymc(model, step, names), by_pymc(model, None, names)]
        runs.append(by_nutpie(model, names) if find_spec("nutpie") else (np.nan, np.nan))
        cells = [f"{ess / seconds:,.0f} ({ess:,.0f})" for ess, seconds in runs]
        ratio = runs[0][0] / runs[0][1] / (runs[1][0] / runs[1][1])
        print(f"| {title} | {' | '.join(cells)} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
