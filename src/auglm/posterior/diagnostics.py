"""The check that follows every fit."""

import numpy as np

from auglm.messages import listing
from auglm.numerics.convergence import LEAST_DRAWS, convergence, effective_size, split
from auglm.specification.run import Run
from auglm.specification.specification import Specification

LARGEST_R_HAT = 1.01
LEAST_ESS = 400
_SCREENED, _CHECKED = 16, 2
"""Of each group term's effects, some evenly spaced ones get a quick look, and the slowest of those the full check.
Checking thousands would cost more than the fit, and some would fail by chance."""


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


def convergence_problems(specification: Specification, run: Run) -> str | None:
    """What is wrong with the chains, for which parameters, and what to do; None if nothing is."""
    if run.converged:
        return None
    labels, columns = [], []
    for variable in specification.variables:
        draws = run.posterior[variable.name]
        draws = np.moveaxis(draws.reshape(*draws.shape[:2], -1), 2, 0)
        checked = _slowest(draws) if variable.role == "effects" else np.arange(len(draws))
        names = variable.labels
        labels += [names[j] for j in checked]
        columns.append(draws[checked])
    ess_bulk, ess_tail, r_hat = convergence(np.concatenate(columns))
    ess = np.nan_to_num(np.minimum(ess_bulk, ess_tail))

    problems = []
    if high := [f"{labels[j]} ({r_hat[j]:.3f})" for j in np.argsort(-r_hat) if r_hat[j] > LARGEST_R_HAT]:
        problems.append(f"R-hat is over {LARGEST_R_HAT} for {listing(high, 5)}.")
    if low := [f"{labels[j]} ({ess[j]:.0f})" for j in np.argsort(ess) if ess[j] < LEAST_ESS]:
        problems.append(f"The effective sample size is under {LEAST_ESS} for {listing(low, 5)}.")
    if problems:
        problems.append("Run longer chains, with more draws= or with thin=, and leave tune= at its default.")
        if run.sampler == "gibbs" and specification.family.scheme and specification.family.scheme.latent:
            problems.append("Augmentation mixes slowly when events are rare or classes separate; try sampler='auto'.")
    if divergences := int(np.sum(run.stats.get("diverging", 0))):
        problems.append(f"NUTS had {divergences} divergences. Raise target_accept, to 0.95 or 0.99.")
    return " ".join(problems) or None


def _slowest(effects: np.ndarray) -> np.ndarray:
    screened = np.unique(np.linspace(0, len(effects) - 1, _SCREENED).astype(int))
    if effects.shape[2] < LEAST_DRAWS:
        return screened[:_CHECKED]
    return screened[np.argsort(effective_size(split(effects[screened])))[:_CHECKED]]
