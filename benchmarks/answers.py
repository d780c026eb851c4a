"""Time what users do with a fit, on a small one and on one with 100,000 rows and 5,000 groups.

    python benchmarks/answers.py [the src folder of an earlier release]

Times are CPU seconds with BLAS on one thread. Each call on the large fit runs in a new process that first loads the
fit, and its memory is that process's peak resident size: the interpreter, the libraries and the draws included.
With an earlier release, that makes the large fit, and the slow calls are timed on both in turn.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import auglm

ROWS, GROUPS = 100_000, 5_000
QUIET = {"random_seed": 1, "progressbar": False}


def drawn(picture):
    picture.figure.canvas.draw()
    plt.close("all")


SLOW = {
    "`summary(group_effects=True)`": lambda fit, path: fit.summary(group_effects=True),
    "`predict_intervals()`": lambda fit, path: fit.predict_intervals(),
    '`predict_intervals(kind="response")`': lambda fit, path: fit.predict_intervals(kind="response"),
    "`loo()`": lambda fit, path: fit.loo(),
    "`r2()`": lambda fit, path: fit.r2(),
    "`check_dispersion()`": lambda fit, path: fit.check_dispersion(),
    "`marginal_effects()`": lambda fit, path: fit.marginal_effects(),
}
BOTH = SLOW | {
    "`summary()`": lambda fit, path: fit.summary(),
    "`residuals()`": lambda fit, path: fit.residuals(),
    "`save()`": lambda fit, path: fit.save(path),
    "`load()`": lambda fit, path: auglm.load(path),
}
SMALL_ONLY = {
    "`hypothesis()`": lambda fit, path: fit.hypothesis("z > 0"),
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


def seconds(call, *arguments):
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        start = time.process_time()
        call(*arguments)
        return time.process_time() - start


def peak_mib():
    """From Linux's own record, which unlike `ru_maxrss` does not inherit the parent's peak."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def measure_large(name, path):
    fit = auglm.load(path)
    fit.log_likelihood({"y": False, "z": 0.0, "g": 0})  # loads the compiled likelihood
    if name == "`loo()`":
        import arviz_stats  # noqa: F401
    print(seconds(BOTH[name], fit, Path(path).with_name("copy.nc") if "save" in name else path), peak_mib())


def in_new_process(source, *arguments):
    environment = os.environ | ({"PYTHONPATH": source} if source else {})
    command = [sys.executable, __file__, *map(str, arguments)]
    return list(map(float, subprocess.check_output(command, env=environment, text=True).split()))


def large_fit():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"z": rng.standard_normal(ROWS), "g": np.arange(ROWS) % GROUPS})
    data["y"] = rng.logistic(size=ROWS) < data.z - 0.3 * data.z**2 + rng.standard_normal(GROUPS)[data.g]
    return auglm.Model("y ~ z + I(z**2) + (1 | g)", data, "bernoulli").fit(**QUIET)


def growth():
    """How the time of an effect follows the columns, the levels and the distinct rows."""
    rng = np.random.default_rng(0)

    def report(text, formula, data, family, call):
        with warnings.catch_warnings(action="ignore"):
            fit = auglm.Model(formula, data, family).fit(**QUIET)
        print(f"| {text} | {min(seconds(call, fit) for _ in range(2)):.2f} |", flush=True)

    print("\n| Call | s |\n|---|--:|")
    for columns in (50, 100):
        data = pd.DataFrame(rng.standard_normal((5000, columns))).add_prefix("x").assign(y=rng.random(5000) < 0.5)
        text = f"`marginal_effects()`, logit, 5,000 rows, {columns} columns"
        report(text, "y ~ .", data, "bernoulli", auglm.Fit.marginal_effects)
    for family, levels in product(("gaussian", "poisson"), (150, 300)):
        data = {"y": rng.poisson(3, 3000), "x": rng.standard_normal(3000), "f": np.arange(3000) % levels}
        text = f"`marginal_effects()`, {family}, 3,000 rows, a number and {levels} levels"
        report(text, "y ~ x + C(f)", data, family, auglm.Fit.marginal_effects)
    data = {"y": rng.random(10**6), "arm": rng.integers(2, size=10**6), "device": rng.integers(3, size=10**6)}
    text = "`contrast()`, 1,000,000 rows of which 6 are distinct"
    report(text, "y ~ arm * C(device)", data, "gaussian", lambda fit: fit.contrast({"arm": 1}, {"arm": 0}))


def main(earlier=None):
    plt.switch_backend("agg")
    small = auglm.Model("y ~ z + I(z**2)", auglm.datasets.load("quadratic_logit"), "bernoulli").fit(**QUIET)
    print("| Call | Small, ms | Large, s | Peak MiB | Earlier, s | Its peak MiB | Times as quick |\n|---|" + "--:|" * 6)
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(earlier, "--fit", large := Path(folder, "large.nc"))
        for name, call in (BOTH | SMALL_ONLY).items():
            quick = np.median([seconds(call, small, Path(folder, "small.nc")) for _ in range(4)][1:])
            cells = [f"{1000 * quick:.1f}"]
            if name in BOTH:
                now, peak = in_new_process(None, "--measure", name, large)
                cells += [f"{now:.2f}", f"{peak:.0f}"]
            if name in SLOW and earlier:
                before, peak = in_new_process(earlier, "--measure", name, large)
                cells += [f"{before:.2f}", f"{peak:.0f}", f"{before / now:.1f}"]
            print(f"| {name} | {' | '.join(cells + [''] * (6 - len(cells)))} |", flush=True)
    growth()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--fit", path]:
            large_fit().save(path)
        case ["--measure", name, path]:
            measure_large(name, path)
        case arguments:
            main(*arguments)
