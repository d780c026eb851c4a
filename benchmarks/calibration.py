"""Simulation-based calibration of the default fit (Talts, Betancourt, Simpson, Vehtari and Gelman, 2018).

Parameters are drawn from the prior and data from the model, with NumPy alone. If the sampler is right, the rank of
each true value among the posterior draws is uniform.

    python benchmarks/calibration.py [--replicates 500] [--dask ADDRESS] [--figure PATH] [family ...]
"""

import argparse
import warnings
from collections.abc import Iterable
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from auglm import Model, Prior
from auglm.families import FAMILIES
from auglm.families.base import Outcome

ROWS, GROUPS, KEPT, BINS = 48, 8, 99, 10
CLASSES = ("0", "1", "2", "3")
OTHERS = {
    "sigma": (Prior("LogNormal", mu=0, sigma=0.5), stats.lognorm(0.5)),
    "phi": (Prior("LogNormal", mu=3, sigma=0.5), stats.lognorm(0.5, scale=np.exp(3))),
    "shape": (Prior("Gamma", alpha=6, beta=1), stats.gamma(6)),
    "variance": (Prior("LogNormal", mu=-3, sigma=0.4), stats.lognorm(0.4, scale=np.exp(-3))),
    "nu": (Prior("Gamma", alpha=4, beta=1), stats.gamma(4)),
    **dict.fromkeys(["zi", "hu", "zoi", "coi"], (Prior("Beta", alpha=2, beta=4), stats.beta(2, 4))),
}


def ranks(name: str, grouped: bool, seed: int) -> dict[str, int]:
    """One replicate."""
    rng, family = np.random.default_rng([seed, grouped, *name.encode()]), FAMILIES[name]()
    x, g = np.linspace(-1, 1, ROWS), np.arange(ROWS) % GROUPS
    priors, truth, eta = {"coefficients": Prior("Normal", sigma=0.5)}, {}, []
    if grouped:
        priors |= {"sd(g)": Prior("HalfNormal", sigma=0.4), "cor(g)": Prior("LKJ", eta=2)}
    for prefix in ("1_", "2_") if name == "categorical" else ("",):
        beta, sd, cor = rng.normal(0, 0.5, 2), np.abs(rng.normal(0, 0.4, 2)), 2 * rng.beta(2, 2) - 1
        effects = rng.multivariate_normal([0, 0], [[1, cor], [cor, 1]], GROUPS) * sd * grouped
        eta.append(beta[0] + effects[g, 0] + (beta[1] + effects[g, 1]) * x)
        found = {"Intercept": beta[0], "x": beta[1]}
        if grouped:
            found |= {"sd(Intercept|g)": sd[0], "sd(x|g)": sd[1], "cor(Intercept,x|g)": cor, "x|g[0]": effects[0, 1]}
        truth |= {prefix + label: value for label, value in found.items()}
    for other in family.other_parameters(Outcome(np.array([0.2, 0.4]), np.ones(2), CLASSES), size=1.0):
        if other.thresholds:  # they stand in for the intercept
            priors[other.name], values = Prior("Normal", sigma=1.5), np.sort(rng.normal(0, 1.5, len(other.thresholds)))
            truth |= {f"{other.name}[{label}]": value for label, value in zip(other.thresholds, values, strict=True)}
            eta = [eta[0] - truth.pop("Intercept"), *values[:, None]]
            continue
        priors[other.name], law = OTHERS[other.name]
        truth[other.name] = value = law.rvs(random_state=rng)
        eta.append(np.full(ROWS, other.link.forward(value)))
    y = family.simulate(rng, eta, np.full(ROWS, 5 if family.has_trials else 1))

    formula = f"{'p(y, 5)' if family.has_trials else 'y'} ~ x{' + (x | g)' * grouped}"
    with warnings.catch_warnings(action="ignore"):
        try:
            model = Model(formula, pd.DataFrame({"y": y, "x": x, "g": g}), name, priors=priors)
        except ValueError:  # a value that rounded to the edge of the support; choosing by the data keeps ranks uniform
            return {}
        return ranks_of(model, truth, rng)


def ranks_of(model: Model, truth: dict[str, float], rng: np.random.Generator) -> dict[str, int]:
    draws = model.fit(250, random_seed=rng, progressbar=False, cores=1).draws().iloc[5::10].iloc[:KEPT]
    complete = truth.keys() <= set(draws)  # a class can be absent from the data
    return {label: int((draws[label] < value).sum()) for label, value in truth.items() if complete}


def histogram(replicates: Iterable[dict[str, int]]) -> pd.DataFrame:
    """Counts of ranks, with a row for each bin and a column for each parameter."""
    found = pd.DataFrame(list(replicates)).dropna().astype(int)
    return found.apply(lambda column: np.bincount(column * BINS // (KEPT + 1), minlength=BINS))


def executor_at(dask: str | None) -> Executor:
    if not dask:
        return ProcessPoolExecutor()
    from distributed import Client

    return Client(dask).get_executor()


def calibrate(executor: Executor, families: list[str], replicates: int) -> dict[tuple[str, bool], pd.DataFrame]:
    cases = [(name, grouped) for name in families for grouped in (False, True)]
    tasks = {case: [executor.submit(ranks, *case, seed) for seed in range(replicates)] for case in cases}
    return {case: histogram(task.result() for task in tasks[case]) for case in cases}


def draw(counts: dict[tuple[str, bool], pd.DataFrame], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, grid = plt.subplots(
        rows := -(-len(counts) // 6), 6, figsize=(14, 1.6 * rows), sharex=True, sharey=True, layout="constrained"
    )
    for axes, ((name, grouped), table) in zip(grid.flat, counts.items(), strict=False):
        n = table.sum().iloc[0]
        axes.axhspan(*np.array(stats.binom.interval(0.99, n, 1 / BINS)) * BINS / n, color="0.88")
        axes.plot((np.arange(BINS) + 0.5) / BINS, table * BINS / n, linewidth=0.9)
        axes.set_title(name + "\nwith groups" * grouped, fontsize=9)
        axes.set_ylim(0, 2)
    for axes in grid.flat[len(counts) :]:
        axes.remove()
    figure.supxlabel("Rank of the true value among the draws (a line for each parameter; the band holds 99% by chance)")
    figure.supylabel("Frequency, relative to uniform")
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--replicates", type=int, default=500)
    parser.add_argument("--dask", metavar="ADDRESS", help="a Dask scheduler; by default, local processes")
    parser.add_argument("--figure", type=Path)
    options = parser.parse_args()
    with executor_at(options.dask) as executor:
        counts = calibrate(executor, options.families, options.replicates)
    p_values = {case: stats.chisquare(table).pvalue for case, table in counts.items()}
    print("| Family | Least p, no groups | Least p, with groups |\n| --- | ---: | ---: |")
    for name in options.families:
        print(f"| {name} | {p_values[name, False].min():.3f} | {p_values[name, True].min():.3f} |")
    pooled = np.concatenate(list(p_values.values()))
    print(f"\n{len(pooled)} tests, least p {pooled.min():.4f}, {np.mean(pooled < 0.05):.1%} below 0.05")
    print(f"Fewest usable replicates: {min(table.sum().iloc[0] for table in counts.values())}")
    if options.figure:
        draw(counts, options.figure)


if __name__ == "__main__":
    main()
