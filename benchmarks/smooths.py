"""Smooths, in CPU seconds: a three-smooth logit against mgcv and nutpie, and the time to build a basis.

python benchmarks/smooths.py [--rows 5000] [auto] [mgcv] [nutpie] [build]
"""

import argparse
import subprocess
import time

import numpy as np
import pandas as pd
from scipy.special import expit

from auglm import Model

FORMULA = "y ~ s(a) + s(b) + s(c)"
IN_R = f"""
data <- read.csv(file("stdin"))
fit <- function() system.time(mgcv::gam({FORMULA}, binomial, data, method = "REML"))[1:2]
invisible(fit())
cat(sum(fit()))
"""


def three_curves(n: int) -> pd.DataFrame:
    """An arch, a rise and two bumps, after Gu and Wahba's test functions."""
    rng = np.random.default_rng(n)
    a, b, c = rng.random((3, n))
    eta = 2 * np.sin(np.pi * a) + np.exp(2 * b) + 2e5 * c**11 * (1 - c) ** 6 + 1e4 * c**3 * (1 - c) ** 10
    return pd.DataFrame({"a": a, "b": b, "c": c, "y": rng.binomial(1, expit((eta - eta.mean()) / 3))})


def sample(data: pd.DataFrame, sampler: str, seed: int) -> None:
    """The default's time includes building the model. NUTS's is that of warm-up and sampling, without compiling."""
    start = time.process_time()
    fit = Model(FORMULA, data, "bernoulli").fit(sampler=sampler, random_seed=seed, cores=1, progressbar=False)
    seconds, summary = time.process_time() - start, fit.summary(group_effects=True)
    if sampler == "nutpie":
        seconds *= 1 - fit._run.seconds["compile"] / sum(fit._run.seconds.values())
    ess = summary[["ess_bulk", "ess_tail"]].min().min()
    print(f"{sampler}: {seconds:.2f} s, least ESS {ess:.0f}, {ess / seconds:.1f} a second", flush=True)


def build() -> None:
    for term in ("s(a)", "s(a, period=1)", "s(a, b)"):
        seconds = []
        for n in (1000, 100_000, 1_000_000):  # the first is for the imports
            data, start = three_curves(n), time.process_time()
            Model(f"y ~ {term}", data, "bernoulli")
            seconds.append(time.process_time() - start)
        print(f"{term}: {seconds[1]:.2f} s for 100,000 rows, {seconds[2]:.2f} s for 1,000,000", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=(parts := ["auto", "mgcv", "nutpie", "build"]))
    parser.add_argument("--rows", type=int, default=5000)
    options = parser.parse_args()
    data, chosen = three_curves(options.rows), options.parts or parts
    if "auto" in chosen:
        Model(FORMULA, data, "bernoulli").fit(progressbar=False)  # compiles, or loads the kernels
        for seed in range(3):
            sample(data, "auto", seed)
    if "mgcv" in chosen:
        found = subprocess.run(["Rscript", "-e", IN_R], input=data.to_csv(), capture_output=True, text=True, check=True)
        print(f"mgcv: {float(found.stdout):.2f} s")
    if "nutpie" in chosen:
        sample(data, "nutpie", 0)
    if "build" in chosen:
        build()


if __name__ == "__main__":
    main()
