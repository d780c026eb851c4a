"""Effective draws per CPU second of auglm beside its peers. Prints a Markdown table.

python benchmarks/compare.py [--seeds 5] [--figure docs/images/speed.png] [workload ...]
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from contenders import CONTENDERS, applies
from workloads import WORKLOADS

PEERS = ["nutpie", "nutpie low-rank", "PyMC NUTS", "rstanarm", "brms", "MCMCpack"]
IN_R = ("rstanarm", "brms", "MCMCpack", "lme4")
# Idle BLAS threads spin, which would be charged to the peers. Bytecode makes their imports as fast as a user's.
ENVIRONMENT = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}


def measure(workload: str, contender: str, seeds: int, limit: int) -> dict:
    """The median over seeds. The outcome is "timed out" or "failed" if there is no figure."""
    script = str(Path(__file__).with_name("contenders.py"))
    command = ["bash", "-c", f'ulimit -t {limit}; exec "$@"', "-", sys.executable, script, workload, contender]
    done = subprocess.run([*command, str(seeds)], env=ENVIRONMENT, capture_output=True, text=True)
    result = {"workload": workload, "contender": contender, "rate": np.nan, "seconds": np.nan}
    if done.returncode == 0:
        runs = pd.DataFrame(json.loads(done.stdout.splitlines()[-1]))
        result |= {"rate": (runs.ess / runs.seconds).median(), "outcome": "ran", **runs.median(), "runs": len(runs)}
    elif done.returncode == -signal.SIGKILL or "SIGKILL" in done.stderr:
        result["outcome"] = "timed out"
    else:
        result |= {"outcome": "failed", "error": done.stderr[-300:]}
    print(json.dumps(result), file=sys.stderr, flush=True)
    return result


def tabulate(results: pd.DataFrame) -> pd.DataFrame:
    rates, seconds = (
        results.pivot(index="workload", columns="contender", values=measured).reindex(
            index=results.workload.unique(), columns=list(CONTENDERS)
        )
        for measured in ("rate", "seconds")
    )
    return rates.assign(
        **{
            "× best peer": rates["auglm"] / rates[PEERS].max(axis=1),
            "× Bambi, whole": rates["auglm"] / rates["Bambi, whole"],
            "nuts × PyMC NUTS": rates["auglm nuts"] / rates["PyMC NUTS"],
            "lme4's time ÷ auglm's": seconds["lme4"] / seconds["auglm"],
        }
    )


def markdown(table: pd.DataFrame, results: pd.DataFrame) -> str:
    def figure(x: float) -> str:
        return "" if np.isnan(x) else f"{float(f'{x:.3g}'):,.{0 if x >= 10 else 1}f}"

    cells = table.dropna(axis=1, how="all").map(figure)
    for row in results[results.outcome != "ran"].itertuples():
        cells.loc[row.workload, row.contender] = row.outcome
    rows = [["Workload", *cells.columns], ["---", *["---:"] * cells.shape[1]], *cells.fillna("").itertuples()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def draw(table: pd.DataFrame, path: Path) -> None:
    import matplotlib.pyplot as plt

    table = table.sort_values("× best peer")
    _, axes = plt.subplots(figsize=(8, 0.3 * len(table) + 1.4), layout="constrained")
    axes.hlines(table.index, table[PEERS].max(axis=1), table["auglm"], color="0.8", zorder=0)
    for name, marker in zip(["auglm", *PEERS], "osD^v*P", strict=True):
        axes.scatter(table[name], table.index, label=name, marker=marker, s=50 if name == "auglm" else 22)
    for name, row in table.iterrows():
        axes.annotate(f"{row['× best peer']:.0f}×", (row["auglm"], name), (7, -3), textcoords="offset points")
    axes.set(xscale="log", xlabel="Effective draws per CPU second", xlim=(None, 3 * table["auglm"].max()))
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.legend(loc="outside upper center", ncols=7, frameon=False, handletextpad=0, columnspacing=1)
    axes.figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--contenders", nargs="+", default=list(CONTENDERS), choices=list(CONTENDERS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--limit", type=int, default=120, help="CPU seconds for one contender on one workload")
    parser.add_argument("--jobs", type=int, default=1, help="measurements at once; no more than there are cores")
    parser.add_argument("--figure", type=Path)
    options = parser.parse_args()
    contenders = [c for c in options.contenders if shutil.which("Rscript") or c not in IN_R]
    pairs = [(w, c) for w, c in product(options.workloads, contenders) if applies(c, WORKLOADS[w])]
    with ThreadPoolExecutor(options.jobs) as pool:
        results = pd.DataFrame(pool.map(lambda pair: measure(*pair, options.seeds, options.limit), pairs))
    table = tabulate(results)
    print(markdown(table, results))
    ratios = table["× best peer"].dropna()
    print(f"\nAgainst the best peer: least {ratios.min():.1f}×, geometric mean {np.exp(np.log(ratios).mean()):.1f}×")
    if options.figure:
        draw(table, options.figure)


if __name__ == "__main__":
    main()
