"""CPU time, least ESS and peak memory of default fits with structured effects, each in a process of its own.

python benchmarks/structures.py [--times 10] [--draws 1000] [--chains 4] [--sampler nutpie] [case ...]
"""

import argparse
import resource
import subprocess
import sys
import time
import warnings

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.spatial import Delaunay

import auglm


def areas(n: int, rng: np.random.Generator) -> auglm.Model:
    """Random points, each with about six neighbours, and about ten cases expected in each."""
    points = rng.random((n, 2))
    triangles = Delaunay(points).simplices
    pairs = pd.DataFrame({"a": triangles.ravel(), "b": np.roll(triangles, 1, axis=1).ravel()})
    frequencies = rng.standard_cauchy((2, 200)) * 4
    field = np.cos(points @ frequencies + rng.uniform(0, 2 * np.pi, 200)).sum(axis=1) / 10
    data = pd.DataFrame({"area": range(n), "x": rng.normal(size=n), "expected": rng.gamma(4, 2.5, n)})
    data["y"] = rng.poisson(data.expected * np.exp(0.3 * data.x + 0.4 * field + rng.normal(0, 0.2, n)))
    return auglm.Model("y ~ x + offset(log(expected)) + (1 | bym2(area, W))", data, "poisson", matrices={"W": pairs})


def series(n: int, rng: np.random.Generator, family: str) -> auglm.Model:
    x = rng.normal(size=n)
    eta = 1 + 0.3 * x + 0.6 * lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.normal(size=n))
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.normal(eta, 0.5)
    return auglm.Model("y ~ x + (1 | ar1(t))", pd.DataFrame({"y": y, "x": x, "t": range(n)}), family)


def related(A: np.ndarray, rng: np.random.Generator) -> auglm.Model:
    n = len(A)
    x, effects = rng.normal(size=n), rng.multivariate_normal(np.zeros(n), A, method="eigh")
    data = pd.DataFrame({"y": 0.5 * x + 0.8 * effects + rng.normal(0, 0.5, n), "x": x, "species": range(n)})
    return auglm.Model("y ~ x + (1 | gr(species, cov=A))", data, matrices={"A": pd.DataFrame(A)})


def phylogeny(n: int, rng: np.random.Generator) -> auglm.Model:
    """A pure-birth tree, as a dense covariance."""
    A = np.zeros((n, n))
    for born in range(1, n):
        parent = rng.integers(born)
        A[born, :born] = A[:born, born] = A[parent, :born]
        A[born, born] = A[parent, parent]
        A[range(born + 1), range(born + 1)] += rng.exponential(1 / (born + 1))
    return related(A / A[0, 0], rng)


def kinship(n: int, rng: np.random.Generator) -> auglm.Model:
    """From markers, so that neither it nor its inverse is sparse."""
    markers = rng.binomial(2, 0.3, (n, n // 2)) - 0.6
    return related(markers @ markers.T / markers.var() / (n // 2), rng)


CASES = {
    "bym2": (2_000, areas),
    "ar1": (5_000, lambda n, rng: series(n, rng, "gaussian")),
    "ar1_counts": (5_000, lambda n, rng: series(n, rng, "poisson")),
    "phylogeny": (1_000, phylogeny),
    "kinship": (1_000, kinship),
}


def measure(name: str, times: float, **options: object) -> None:
    size, make = CASES[name]
    with warnings.catch_warnings(action="ignore"):
        make(60, np.random.default_rng(0)).fit(50, chains=1, progressbar=False)  # loads the kernels
    start = time.process_time()
    model = make(size := round(size * times), np.random.default_rng(1))
    built = time.process_time()
    with warnings.catch_warnings(record=True) as warned:
        fit = model.fit(random_seed=1, progressbar=False, cores=1, **options)
    seconds, peak = time.process_time() - built, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    ess = np.min(fit.summary()[["ess_bulk", "ess_tail"]])
    cells = name, f"{size:,}", f"{built - start:.1f}", f"{seconds:.1f}", f"{ess:,.0f}", f"{peak:.2f}", len(warned)
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", choices=CASES)
    parser.add_argument("--times", type=float, default=1, help="a multiple of each case's size")
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--tune", type=int)
    parser.add_argument("--chains", type=int, default=4)
    parser.add_argument("--sampler", default="auto")
    options = vars(parser.parse_args())
    if len(cases := options.pop("cases")) == 1:
        measure(cases[0], **options)
        return
    print("| Case | Levels | Build, CPU s | Fit, CPU s | Least ESS | Peak GiB | Warnings |\n" + "| --- " * 7 + "|")
    flags = [f"--{key}={value}" for key, value in options.items() if value is not None]
    for name in cases or CASES:
        sys.stdout.flush()
        subprocess.run([sys.executable, __file__, name, *flags], check=True)


if __name__ == "__main__":
    main()
