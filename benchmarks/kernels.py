"""The augmentation kernels beside MCMCpack's Albert-Chib sampler and the polyagamma package."""

import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from polyagamma import random_polyagamma
from workloads import WORKLOADS

import auglm

SWEEPS = 50_000


def seconds(function: Callable[[], object]) -> float:
    """The least CPU time of five calls."""
    times = []
    for _ in range(5):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def mcmcpack_seconds(formula: str, data: pd.DataFrame) -> float:
    script = f"""data <- read.csv("data.csv", stringsAsFactors = TRUE); data${formula.split()[0]} <- data$response
        run <- function(...) system.time(MCMCpack::MCMCprobit({formula.replace("**", "^")}, data, 0, {SWEEPS}))[[1]]
        cat(min(sapply(1:3, run)))"""
    with tempfile.TemporaryDirectory() as folder:
        response = data[formula.split()[0]].astype("category").cat.codes
        data.assign(response=response).to_csv(f"{folder}/data.csv", index=False)
        return float(subprocess.run(["Rscript", "-e", script], cwd=folder, capture_output=True, check=True).stdout)


def main() -> None:
    warnings.simplefilter("ignore")
    print("| Kernel | auglm | Peer | Ratio |\n| --- | ---: | ---: | ---: |")
    for name in ("probit_quadratic", "logit_pima") if shutil.which("Rscript") else ():
        formula, data = WORKLOADS[name].formula, WORKLOADS[name].data()
        model = auglm.Model(formula, data, "bernoulli", "probit")
        ours = seconds(
            partial(model.fit, SWEEPS // 100, thin=100, tune=0, chains=1, sampler="gibbs", progressbar=False)
        )
        ours, theirs = 1e6 * np.array([ours, mcmcpack_seconds(formula, data)]) / SWEEPS
        print(f"| Albert-Chib sweep, {len(data)} rows | {ours:.1f} µs | {theirs:.1f} µs | {theirs / ours:.1f} |")
    rng = np.random.default_rng(0)
    z = rng.normal(0, 1.5, 500_000)
    for b in (1, 2, 3.7, 10, 50, 200, 5000):
        ours = seconds(partial(auglm.polya_gamma, b, z, random_seed=rng)) / len(z) * 1e9
        theirs = seconds(partial(random_polyagamma, b, z, random_state=rng)) / len(z) * 1e9
        print(f"| PG({b}, z) draw | {ours:.0f} ns | {theirs:.0f} ns | {theirs / ours:.1f} |")


if __name__ == "__main__":
    main()
