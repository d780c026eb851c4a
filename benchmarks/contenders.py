"""Each way to fit a workload, as a function from (chains, seed) to draws and the CPU seconds that count.

`python contenders.py WORKLOAD CONTENDER SEEDS` measures one and prints JSON. compare.py runs each in a process of
its own, so that a stuck peer can be stopped.
"""

import json
import logging
import re
import resource
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from workloads import WORKLOADS, Workload

import auglm

DRAWS = 1000
LONGEST_CHAIN = 15
STAN_MODELS = Path(tempfile.gettempdir(), "auglm-stan-models")
type Fitter = Callable[[int, int], tuple[np.ndarray | None, float]]
"""Draws are shaped (chain, draw, parameter), and leave out the individual group effects. lme4 has none."""


def cpu_seconds() -> float:
    """Under a limit on CPU time, Linux moves `time.process_time` in ticks of 4 ms, which is longer than some fits."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_utime + usage.ru_stime


def with_auglm(workload: Workload, data: pd.DataFrame, sampler: str = "auto") -> Fitter:
    def fit(chains: int, seed: int) -> tuple[np.ndarray, float]:
        start = cpu_seconds()
        model = auglm.Model(workload.formula, data, workload.family, workload.link)
        result = model.fit(chains=chains, sampler=sampler, random_seed=seed, progressbar=False, cores=cores)
        draws = result.draws()
        seconds = cpu_seconds() - start
        if sampler == "nuts":  # like the peers' NUTS, less its compilation
            seconds *= 1 - result._run.seconds["compile"] / sum(result._run.seconds.values())
        return draws.loc[:, ~draws.columns.str.contains(r"\|.*\]$")].to_numpy().reshape(chains, DRAWS, -1), seconds

    cores = 1 if sampler == "nuts" else None
    model = auglm.Model(workload.formula, data, workload.family, workload.link)
    model.fit(draws=4, tune=4, chains=1, sampler=sampler, progressbar=False)  # fills the caches
    return fit


def with_auglm_nuts(workload: Workload, data: pd.DataFrame) -> Fitter:
    """On the same model as Bambi's, which has no correlations between group effects."""
    return with_auglm(workload._replace(formula=re.sub(r"(?<!\(1) \| ", " || ", workload.formula)), data, "nuts")


def bambi_model(workload: Workload, data: pd.DataFrame):
    import bambi

    formulas, family = workload.bambi or ((workload.formula,), workload.family.replace("_", ""))
    model = bambi.Model(bambi.Formula(*formulas), data, family=family, link=workload.link)
    model.build()
    return model


def population_draws(posterior) -> np.ndarray:
    names = [n for n in posterior.data_vars if ("|" not in n or n.endswith("_sigma")) and not n.endswith("__")]
    arrays = [posterior[name].to_numpy() for name in names if "__obs__" not in posterior[name].dims]
    return np.concatenate([array.reshape(*array.shape[:2], -1) for array in arrays], axis=2)


def with_nutpie(workload: Workload, data: pd.DataFrame, adaptation: str) -> Fitter:
    import nutpie

    model = bambi_model(workload, data).backend.model
    compiled = nutpie.compile_pymc_model(model, var_names=[variable.name for variable in model.free_RVs])

    def fit(chains: int, seed: int) -> tuple[np.ndarray, float]:
        start = cpu_seconds()
        trace = nutpie.sample(
            compiled,
            draws=DRAWS,
            chains=chains,
            seed=seed,
            progress_bar=False,
            adaptation=adaptation,
            save_warmup=False,
        )
        seconds = cpu_seconds() - start
        return population_draws(trace.posterior), seconds

    return fit


def with_pymc(workload: Workload, data: pd.DataFrame) -> Fitter:
    import pymc as pm

    model = bambi_model(workload, data).backend.model

    def fit(chains: int, seed: int) -> tuple[np.ndarray, float]:
        clock = []
        trace = pm.sample(
            DRAWS, chains=chains, cores=1, random_seed=seed, nuts_sampler="pymc", model=model, progressbar=False,
            var_names=[variable.name for variable in model.free_RVs], compute_convergence_checks=False,
            callback=lambda **_: clock.append(cpu_seconds()),
        )  # fmt: skip
        return population_draws(trace.posterior), clock[-1] - clock[0]

    return fit


def with_bambi_whole(workload: Workload, data: pd.DataFrame) -> Fitter:
    """From formula to draws, as users feel it: compilation from a warm cache is counted."""

    def fit(chains: int, seed: int) -> tuple[np.ndarray, float]:
        start = cpu_seconds()
        model = bambi_model(workload, data)
        trace = model.fit(DRAWS, chains=chains, inference_method="nutpie", random_seed=seed, progressbar=False)
        return population_draws(trace.posterior), cpu_seconds() - start

    fit(1, 0)  # fills the caches
    return fit


def with_r(workload: Workload, data: pd.DataFrame, package: str) -> Fitter:
    family = workload.brms or workload.family
    formula = re.sub(r"^p\((\w+), (\w+)\)", r"cbind(\1, \2 - \1)", workload.formula).replace("**", "^")

    STAN_MODELS.mkdir(exist_ok=True)

    def fit(chains: int, seed: int) -> tuple[np.ndarray | None, float]:
        with tempfile.TemporaryDirectory() as folder:
            data.to_csv(Path(folder, "data.csv"), index=False)
            script = Path(__file__).with_name("peers.R")
            arguments = [package, formula, family, workload.link or "", str(chains), str(seed), str(STAN_MODELS)]
            done = subprocess.run(["Rscript", script, *arguments], cwd=folder, check=True, stdout=subprocess.PIPE)
            path = Path(folder, "draws.csv")
            draws = pd.read_csv(path).to_numpy().reshape(chains, DRAWS, -1) if path.exists() else None
        return draws, float(done.stdout.split()[-1])

    return fit


CONTENDERS: dict[str, Callable[[Workload, pd.DataFrame], Fitter]] = {
    "auglm": with_auglm,
    "auglm nuts": with_auglm_nuts,
    "nutpie": partial(with_nutpie, adaptation="diag"),
    "nutpie low-rank": partial(with_nutpie, adaptation="low_rank"),
    "PyMC NUTS": with_pymc,
    "rstanarm": partial(with_r, package="rstanarm"),
    "brms": partial(with_r, package="brms"),
    "MCMCpack": partial(with_r, package="MCMCpack"),
    "lme4": partial(with_r, package="lme4"),
    "Bambi, whole": with_bambi_whole,
}


def applies(contender: str, workload: Workload) -> bool:
    if contender == "brms" or (workload.brms and contender in ("rstanarm", "MCMCpack", "lme4")):
        return contender == "brms" and bool(workload.brms)
    if contender == "MCMCpack":
        families = ("gaussian", "bernoulli", "poisson", "negative_binomial", "categorical")
        return workload.family in families and "|" not in workload.formula
    if contender == "lme4":
        return "|" in workload.formula
    if contender == "Bambi, whole":
        return len(workload.data()) < 1000
    return contender != "rstanarm" or workload.family not in ("categorical", "beta")  # beta needs betareg


def least_ess(draws: np.ndarray) -> float:
    from arviz_stats.base import array_stats

    if (np.ptp(draws, axis=1) == 0).any():  # ArviZ gives a chain that never moved full marks
        return 0.0
    ess = partial(array_stats.ess, draws, chain_axis=0, draw_axis=1)
    return float(np.nan_to_num(np.minimum(ess(method="bulk"), ess(method="tail", prob=(0.05, 0.95)))).min())


def measure(fit: Fitter, seeds: int, patience: float) -> list[dict[str, float]]:
    """One chain first, which also warms the caches. Then four chains a seed, for as many seeds as patience allows.

    One seed may take longer than that. A contender too slow even so is judged by its single chain.
    """

    def run(chains: int, seed: int) -> dict[str, float]:
        draws, seconds = fit(chains, seed)
        return {"chains": chains, "ess": np.nan if draws is None else least_ess(draws), "seconds": seconds}

    pilot = run(1, 0)
    affordable = max(int(patience / (4 * pilot["seconds"])), pilot["seconds"] < LONGEST_CHAIN)
    return [run(4, seed) for seed in range(1, 1 + min(seeds, affordable))] or [pilot]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable()
    name, contender, seeds = sys.argv[1:]
    fitter = CONTENDERS[contender](WORKLOADS[name], WORKLOADS[name].data())
    print(json.dumps(measure(fitter, int(seeds), 600 if contender == "auglm" else 15)))
