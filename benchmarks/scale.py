"""Wall time and peak memory of default fits to large data, each in a process of its own."""

import resource
import shutil
import subprocess
import sys
import time

import numpy as np
from workloads import binary, panel, real, simulated, sum_of

import auglm

INSTEVAL = "y ~ service + (1 | s) + (1 | d) + (1 | dept)"


def logit(n: int) -> tuple:
    return f"y ~ {sum_of(20)}", simulated(n, 20, -1, binary), "bernoulli"


def grouped(groups: int, family: str) -> tuple:
    return "y ~ x0 + x1 + (1 | g)", panel(groups, 100, sd=1), family


CASES = {
    "InstEval: 73,421 rows, 4,114 crossed levels": lambda: (INSTEVAL, real("lme4", "InstEval"), "gaussian"),
    "logit, 100,000 × 20": lambda: logit(100_000),
    "logit, 100,000 × 20, one core": lambda: logit(100_000),
    "logit, 1,000,000 × 20": lambda: logit(1_000_000),
    "gaussian, 100,000 rows, 1,000 groups": lambda: grouped(1_000, "gaussian"),
    "gaussian, 1,000,000 rows, 10,000 groups": lambda: grouped(10_000, "gaussian"),
    "logit, 100,000 rows, 1,000 groups": lambda: grouped(1_000, "bernoulli"),
    "logit, 1,000,000 rows, 10,000 groups": lambda: grouped(10_000, "bernoulli"),
}


def measure(name: str) -> None:
    formula, data, family = CASES[name]()
    auglm.Model(formula, data.sample(2000, random_state=0), family).fit(500, progressbar=False)  # loads the kernels
    start = time.perf_counter()
    fit = auglm.Model(formula, data, family).fit(random_seed=1, progressbar=False, cores=1 if "one core" in name else 2)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    ess = np.min(fit.summary()[["ess_bulk", "ess_tail"]])
    print(f"| {name} | {seconds:.1f} s | {peak:.2f} GiB | {ess:,.0f} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        sys.exit(measure(sys.argv[1]))
    print("| Model | Formula to draws | Peak memory | Least ESS |\n| --- | ---: | ---: | ---: |", flush=True)
    for name in CASES:
        subprocess.run([sys.executable, "-W", "ignore", __file__, name], check=True)
    if shutil.which("Rscript"):
        script = f"library(lme4); cat(system.time(lmer({INSTEVAL}, InstEval))[[3]])"
        seconds = float(subprocess.run(["Rscript", "-e", script], capture_output=True, check=True).stdout)
        print(f"| InstEval by lme4's `lmer`, a point estimate | {seconds:.1f} s | | |")
