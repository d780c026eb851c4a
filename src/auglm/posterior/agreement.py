"""Whether several runs on one model agree, in Monte Carlo standard errors, and how fast each one is."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from scipy.special import ndtri

from auglm.numerics.convergence import LEAST_DRAWS, convergence, effective_size, split
from auglm.posterior.diagnostics import count
from auglm.posterior.parameters import Parameters
from auglm.posterior.tables import Table
from auglm.specification.run import Run
from auglm.specification.specification import Specification

_FALSE_ALARMS = 0.001


def agreement(specification: Specification, runs: Mapping[str, Run]) -> tuple[Table, np.ndarray]:
    """For each parameter, the runs' means and how far apart their means and sds are; and each run's largest gap."""
    sources = [Parameters(specification, run.posterior) for run in runs.values()]
    if min(source.shape[1] for source in sources) < LEAST_DRAWS:
        raise ValueError(f"Comparing samplers needs at least {LEAST_DRAWS} draws in each chain.")
    labels: list[str] = []
    rows, largest = [], np.zeros(len(runs))
    for blocks in zip(*(source.blocks(group_effects=True) for source in sources), strict=True):
        estimates = [_moments(block.draws) for block in blocks]
        gaps = np.zeros_like(estimates[0][0])
        for a, b in combinations(range(len(runs)), 2):
            with np.errstate(all="ignore"):
                gap = np.abs(estimates[a][0] - estimates[b][0]) / np.sqrt(estimates[a][1] + estimates[b][1])
            gaps, largest[[a, b]] = np.maximum(gaps, gap), np.maximum(largest[[a, b]], gap.max())
        labels += blocks[0].labels
        rows.append(np.column_stack([*(values[0] for values, _ in estimates), *gaps]))
    return Table(np.vstack(rows), labels, [*(f"mean_{name}" for name in runs), "mean_gap", "sd_gap"]), largest


def _moments(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each parameter's mean and variance, stacked, and the squares of their Monte Carlo standard errors."""
    both = np.concatenate([draws, (draws - draws.mean(axis=(1, 2), keepdims=True)) ** 2])
    return both.mean(axis=(1, 2)).reshape(2, -1), (both.var(axis=(1, 2)) / effective_size(split(both))).reshape(2, -1)


def tolerance(parameters: int, runs: int) -> float:
    """The gap that runs on the same posterior exceed about once in a thousand comparisons; at least 4."""
    gaps = parameters * runs * (runs - 1)
    return max(4.0, float(-ndtri(_FALSE_ALARMS / (2 * gaps))))


def efficiency(specification: Specification, run: Run) -> dict[str, float]:
    """Every rate is of `ess`, the least bulk or tail ESS of any parameter, group effects included.

    The seconds count warm-up and sampling, but not compiling. Transitions and gradients count sampling alone.
    """
    parameters = Parameters(specification, run.posterior)
    bulk, tail, r_hat = np.hstack([convergence(block.draws) for block in parameters.blocks(group_effects=True)])
    ess, draws = min(bulk.min(), tail.min()), np.prod(parameters.shape)
    return {
        **{f"{stage}_s": run.seconds[stage] for stage in ("compile", "warmup", "sampling")},
        "transitions": draws * run.transitions_per_draw,
        "ess_bulk": bulk.min(),
        "ess_tail": tail.min(),
        "ess": ess,
        "ess_per_draw": ess / draws,
        "ess_per_transition": ess / (draws * run.transitions_per_draw),
        "ess_per_gradient": ess / np.sum(run.stats.get("n_steps", np.nan)),
        "ess_per_second": ess / (run.seconds["warmup"] + run.seconds["sampling"]),
        "r_hat": r_hat.max(),
        "divergences": count(run, "diverging"),
        "reached_max_treedepth": count(run, "reached_max_treedepth"),
    }
