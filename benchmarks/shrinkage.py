"""The default fit under shrinkage priors: CPU seconds once compiled, least ESS, and the process's peak memory.

python benchmarks/shrinkage.py [workload ...]
"""

import argparse
import resource
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from auglm import Model, Prior

NORMAL, CAUCHY = Prior("Normal", sigma=2.5), Prior("Cauchy", alpha=0, beta=2.5)


def sparse_regression(rows: int, columns: int, prior: Prior, family: str = "gaussian", spectra: bool = False) -> Model:
    """Five slopes are not zero. Spectra are smooth curves with a little noise: neighbours correlate at 0.99."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    if spectra:
        bumps = np.exp(-((np.subtract.outer(np.arange(columns), np.arange(columns)) / 8) ** 2))
        X = X @ (bumps / np.linalg.norm(bumps, axis=0)) + 0.02 * rng.normal(size=X.shape)
    eta = X[:, :: columns // 5] @ [2, -1.5, 1, 1, -1]
    y = rng.normal(eta) if family == "gaussian" else rng.binomial(1, expit(eta))
    return Model("y ~ .", pd.DataFrame(X).add_prefix("x").assign(y=y), family, priors={"slopes": prior})


WORKLOADS: dict[str, Callable[[], Model]] = {
    f"{law}_{columns}_{family}": partial(sparse_regression, 1000, 100, prior, family, columns == "spectra")
    for family in ("gaussian", "bernoulli")
    for columns in ("independent", "spectra")
    for law, prior in {"normal": NORMAL, "cauchy": CAUCHY}.items()
} | {"horseshoe_wide": partial(sparse_regression, 100, 5000, Prior("Horseshoe"))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", choices=WORKLOADS)
    print("| Workload | CPU s | Transitions per draw | Least ESS | Peak MiB | Warnings |\n|" + " --- |" * 6)
    for name in parser.parse_args().workloads or WORKLOADS:
        with warnings.catch_warnings(action="ignore"):
            WORKLOADS[name]().fit(draws=4, tune=4, progressbar=False)
        with warnings.catch_warnings(record=True, action="always") as caught:
            start = time.process_time()
            fit = WORKLOADS[name]().fit(random_seed=0, progressbar=False)
            seconds = time.process_time() - start
        ess, peak = fit.summary()[["ess_bulk", "ess_tail"]].min(axis=None), resource.getrusage(resource.RUSAGE_SELF)
        row = name, f"{seconds:.2f}", fit._run.transitions_per_draw, f"{ess:.0f}", peak.ru_maxrss // 1024, len(caught)
        print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
