"""Wall time of a new process that imports, fits the probit example and prints its summary."""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from importlib.resources import files
from statistics import median

DATA = f"import pandas; data = pandas.read_csv({str(files('auglm.datasets') / 'quadratic_probit.csv')!r})"
MODEL = "Model('y ~ z + I(z**2)', data, family='bernoulli', link='probit')"
SCRIPTS = {
    "auglm": f"{DATA}; import auglm; print(auglm.{MODEL}.fit().summary())",
    "Bambi": f"{DATA}; import arviz, bambi; print(arviz.summary(bambi.{MODEL}.fit(chains=4)))",
}


def seconds(script: str, cache: str) -> float:
    caches = {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}", "PYTHONDONTWRITEBYTECODE": ""}
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", script], env=os.environ | caches, capture_output=True, check=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    cold, warm = defaultdict(list), defaultdict(list)
    for name, script in 3 * list(SCRIPTS.items()):  # in turns, so that a slow spell of the machine falls on both
        with tempfile.TemporaryDirectory() as cache:
            cold[name].append(seconds(script, cache))
            warm[name] += [seconds(script, cache) for _ in range(2)]
    print("| Package | Empty cache | Warm cache |\n| --- | ---: | ---: |")
    for name in SCRIPTS:
        print(f"| {name} | {median(cold[name]):.1f} s | {median(warm[name]):.2f} s |")
