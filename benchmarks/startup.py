"""Wall time of a new process that imports, fits the probit example and prints its summary."""

import os
import subprocess
import sys
import tempfile
import time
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
    print("| Package | Empty cache | Warm cache |\n| --- | ---: | ---: |")
    for name, script in SCRIPTS.items():
        cold, warm = [], []
        for _ in range(3):
            with tempfile.TemporaryDirectory() as cache:
                cold.append(seconds(script, cache))
                warm += [seconds(script, cache) for _ in range(2)]
        print(f"| {name} | {median(cold):.1f} s | {median(warm):.2f} s |")
