"""The check that follows every fit."""

import math
from typing import NamedTuple

import numpy as np

from auglm.messages import listing
from auglm.numerics.convergence import convergence, rough_convergence
from auglm.specification.run import Run
from auglm.specification.specification import Specification, Variable

LARGEST_R_HAT = 1.01
LEAST_ESS = 400
_MANY_EFFECTS = 100
_BLOCK = 16


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


class Unmixed(NamedTuple):
    """The parameters that fail each check, by label."""

    r_hat: dict[str, float]
    ess: dict[str, float]


def unmixed(specification: Specification, run: Run) -> Unmixed:
    """Among very many group effects, only the first few that fail are listed."""
    found = Unmixed({}, {})
    columns = [
        (v, run.posterior[v.name].reshape(*run.posterior[v.name].shape[:2], -1)) for v in specification.variables
    ]
    # The largest of many R-hats exceeds 1 by chance, by an amount that grows with the log of their number.
    effects = sum(draws.shape[2] for variable, draws in columns if variable.role == "effects")
    limit_for_effects = 1 + (LARGEST_R_HAT - 1) * math.log(max(effects, _MANY_EFFECTS), _MANY_EFFECTS)
    for variable, draws in columns:
        limit = limit_for_effects if variable.role == "effects" else LARGEST_R_HAT
        # The full check would cost more than the fit on every effect, or on exact draws, which have no warm-up.
        if variable.role == "effects" or not run.seconds["warmup"]:
            doubtful = _doubtful(draws, limit)
            for first in range(0, len(doubtful), _BLOCK):
                if _check(variable, draws, doubtful[first : first + _BLOCK], limit, found):
                    break
        else:
            _check(variable, draws, np.arange(draws.shape[2]), limit, found)
    return found


def _doubtful(draws: np.ndarray, largest_r_hat: float) -> np.ndarray:
    """The parameters that do not clear both limits by a factor of two at a first look, the worst first."""
    ess, r_hat = rough_convergence(np.moveaxis(draws, 2, 0))
    nearness = np.nan_to_num(np.maximum(LEAST_ESS / ess, (r_hat - 1) / (largest_r_hat - 1)), nan=np.inf)
    return np.argsort(-nearness)[: np.sum(nearness > 0.5)]


def _check(variable: Variable, draws: np.ndarray, chosen: np.ndarray, largest_r_hat: float, found: Unmixed) -> bool:
    """Add the chosen parameters that fail to `found`, and say whether any did."""
    ess_bulk, ess_tail, r_hat = convergence(np.moveaxis(draws, 2, 0)[chosen])
    ess = np.nan_to_num(np.minimum(ess_bulk, ess_tail))
    high, low = np.flatnonzero(r_hat > largest_r_hat), np.flatnonzero(ess < LEAST_ESS)
    if failed := bool(len(high) or len(low)):
        labels = variable.labels
        found.r_hat.update({labels[chosen[j]]: r_hat[j] for j in high})
        found.ess.update({labels[chosen[j]]: ess[j] for j in low})
    return failed


def count(run: Run, fault: str) -> int:
    """How many draws of NUTS were "diverging", or "reached_max_treedepth"."""
    return int(np.sum(run.stats.get(fault, 0)))


def convergence_problems(specification: Specification, run: Run) -> str | None:
    """What is wrong with the chains, for which parameters, and what to do; None if nothing is."""
    r_hat, ess = unmixed(specification, run)
    problems = []
    if high := [f"{label} ({r_hat[label]:.3f})" for label in sorted(r_hat, key=r_hat.__getitem__, reverse=True)]:
        problems.append(f"R-hat is over {LARGEST_R_HAT} for {listing(high, 5)}.")
    if low := [f"{label} ({ess[label]:.0f})" for label in sorted(ess, key=ess.__getitem__)]:
        problems.append(f"The effective sample size is under {LEAST_ESS} for {listing(low, 5)}.")
    if problems:
        problems.append("Run longer chains, with more draws= or with thin=, and leave tune= at its default.")
        if run.sampler == "gibbs" and specification.family.scheme and specification.family.scheme.latent:
            problems.append("Augmentation mixes slowly when events are rare or classes separate; try sampler='auto'.")
    if divergences := count(run, "diverging"):
        problems.append(f"NUTS had {divergences} divergences. Raise target_accept, to 0.95 or 0.99.")
    if cut_short := count(run, "reached_max_treedepth"):
        problems.append(
            f"NUTS reached its maximum tree depth in {cut_short} draws, so it explores slowly. "
            "Use a longer tune=, a lower target_accept or tighter priors."
        )
    return " ".join(problems) or None
