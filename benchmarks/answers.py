"""Time what users do with a fit, on a small one and on one with 100,000 rows and 5,000 groups.

    python benchmarks/answers.py

Times are CPU seconds with BLAS on one thread. Each call on the large fit runs in a new process that first loads the
fit, and its memory is that process's peak resident size: the interpreter, the libraries and the draws included.
"""

import multiprocessing
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import auglm
from auglm.numerics.blas import single_threaded_blas
from auglm.posterior.diagnostics import convergence_problems

ROWS, GROUPS = 100_000, 5_000
QUIET = {"random_seed": 1, "progressbar": False}


def drawn(picture):
    picture.figure.canvas.draw()
    plt.close("all")


BOTH = {
    "the full convergence check": lambda fit, path: convergence_problems(fit._specification, fit._run),
    "`summary()`": lambda fit, path: fit.summary(),
    "`summary(group_effects=True)`": lambda fit, path: fit.summary(group_effects=True),
    "`hypothesis()`": lambda fit, path: fit.hypothesis("z > 0"),
    "`predict_intervals()`": lambda fit, path: fit.predict_intervals(),
    '`predict_intervals(kind="response")`': lambda fit, path: fit.predict_intervals(kind="response"),
    "`loo()`": lambda fit, path: fit.loo(),
    "`r2()`": lambda fit, path: fit.r2(),
    "`check_dispersion()`": lambda fit, path: fit.check_dispersion(),
    "`marginal_effects()`": lambda fit, path: fit.marginal_effects(),
    "`save()`": lambda fit, path: fit.save(path),
    "`load()`": lambda fit, path: auglm.load(path),
}
SMALL_ONLY = {
    "`derive()`": lambda fit, path: fit.derive("-z / (2 * `I(z**2)`)"),
    "`ratios()`": lambda fit, path: fit.ratios(),
    "`contrast()`": lambda fit, path: fit.contrast({"z": 1}, {"z": 0}),
    "`predict()`": lambda fit, path: fit.predict(),
    "`log_likelihood()`": lambda fit, path: fit.log_likelihood(),
    "`compare()` of two fits": lambda fit, path: auglm.compare({"a": fit, "b": fit}),
    "`model.prior_predictive()`": lambda fit, path: fit.model.prior_predictive(),
    "`model.kfold(10)`": lambda fit, path: fit.model.kfold(10, **QUIET),
    "`model.graph()`, drawn": lambda fit, path: drawn(fit.model.graph()),
    "`plot_marginals()`, drawn": lambda fit, path: drawn(fit.plot_marginals()),
    "`plot_curve()`, drawn": lambda fit, path: drawn(fit.plot_curve()),
    "`plot_check()`, drawn": lambda fit, path: drawn(fit.plot_check()),
}


@single_threaded_blas()
def seconds(call, *arguments):
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        call(*arguments)
    return time.process_time() - start


def peak_mib():
    """From Linux's own record, which unlike `ru_maxrss` does not inherit the parent's peak."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def measure_large(name, path):
    fit = auglm.load(path)
    fit.log_likelihood(fit._specification.design.frame.head(1))  # loads the compiled likelihood
    return seconds(BOTH[name], fit, path), peak_mib()


def large_fit():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"z": rng.standard_normal(ROWS), "g": np.arange(ROWS) % GROUPS})
    data["y"] = rng.logistic(size=ROWS) < data.z - 0.3 * data.z**2 + rng.standard_normal(GROUPS)[data.g]
    return auglm.Model("y ~ z + I(z**2) + (1 | g)", data, "bernoulli").fit(**QUIET)


def beside_arviz(fit):
    results = {}
    ours = seconds(lambda: results.update(ours=fit.summary(group_effects=True)))
    theirs = seconds(lambda: results.update(theirs=az.summary(fit.idata, ci_prob=0.95, round_to="none")))
    same = {
        "mean": "mean",
        "sd": "sd",
        "q2.5": "eti95_lb",
        "q97.5": "eti95_ub",
        "ess_bulk": "ess_bulk",
        "r_hat": "r_hat",
    }
    a, b = results["ours"][list(same)].to_numpy(), results["theirs"][list(same.values())].to_numpy()
    print(
        f"\nOn {len(a):,} parameters, summary() takes {ours:.2f} s and arviz.summary {theirs:.1f} s: "
        f"{theirs / ours:.0f} times as long. The largest relative difference is {np.abs(a / b - 1).max():.0e}."
    )


def main():
    plt.switch_backend("agg")
    small = auglm.Model("y ~ z + I(z**2)", auglm.datasets.load("quadratic_logit"), "bernoulli").fit(**QUIET)
    large = large_fit()
    print("| Call | Small, ms | Large, s | Large, peak MiB |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        large.save(large_path := Path(folder, "large.nc"))
        for name, call in (BOTH | SMALL_ONLY).items():
            quick = np.median([seconds(call, small, Path(folder, "small.nc")) for _ in range(6)][1:])
            cells = " | "
            if name in BOTH:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    cells = "{:.3f} | {:.0f}".format(*process.submit(measure_large, name, large_path).result())
            print(f"| {name} | {1000 * quick:.1f} | {cells} |", flush=True)
    beside_arviz(large)


if __name__ == "__main__":
    main()
