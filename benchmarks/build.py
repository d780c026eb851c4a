"""Time and peak memory of building a model on a million rows.

    python benchmarks/build.py [--rows N]

Each case runs in a process of its own, so its peak is that of the whole process: the imports, the data and the model.
Needs Linux or macOS.
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import auglm

CASES = {
    "10,000-level group": "y ~ x0 + x1 + (1 | id)",
    "the same, text labels and a slope": "y ~ x0 + x1 + (x0 | name)",
    "g:h, 100 by 100": "y ~ x0 + x1 + (1 | g:h)",
    "20 predictors and the group": "y ~ " + " + ".join(f"x{i}" for i in range(20)) + " + (1 | id)",
}


def simulate(formula: str, rows: int) -> pd.DataFrame:
    """A frame with the predictors that the formula names."""
    rng = np.random.default_rng(0)
    ids = rng.integers(10_000, size=rows)
    names = np.array([f"site {i}" for i in range(10_000)], dtype=object)
    columns = {"y": rng.integers(2, size=rows), "id": ids, "name": names[ids], "g": ids // 100, "h": ids % 100}
    columns |= {f"x{i}": rng.normal(size=rows) for i in range(20) if f"x{i} " in formula}
    return pd.DataFrame(columns, copy=False)


def peak_mib() -> float:
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure(formula: str, rows: int) -> tuple[float, float, float]:
    """The seconds that `Model` takes, and the peak memory before and after it."""
    data = simulate(formula, rows)
    before, start = peak_mib(), time.perf_counter()
    auglm.Model(formula, data, family="bernoulli")
    return time.perf_counter() - start, before, peak_mib()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    print(f"| {rows:,} rows | Seconds | Peak before (MiB) | Peak with the model (MiB) |\n|---|--:|--:|--:|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name, formula in CASES.items():
            seconds, before, after = pool.submit(measure, formula, rows).result()
            print(f"| {name} | {seconds:.2f} | {before:.0f} | {after:.0f} |", flush=True)


if __name__ == "__main__":
    main()
