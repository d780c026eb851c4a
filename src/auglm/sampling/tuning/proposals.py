"""Fitting the proposal for theta to warm-up draws."""

import numpy as np

from auglm.sampling.core.metropolis import ENTRY, Proposal
from auglm.sampling.tuning import thresholds

_POWERS = np.linspace(-0.95, 0.95, 20)  # zero is left out, since the map divides by the power


def random_walk(d: int) -> Proposal:
    entries = np.zeros(d, ENTRY)
    entries["step"] = thresholds.THETA_SCATTER
    return Proposal(entries, np.eye(d), moves=2 * d, walk=1.0, share=1.0, tally=np.zeros(2))


def pool(used: list[Proposal], rest_is_cheap: bool) -> Proposal:
    """Average the chains' step sizes, and choose the number of moves from how many they accepted."""
    proposal, d = used[0], len(used[0].entries)
    if not d:
        return proposal
    entries, (accepted, tried) = proposal.entries.copy(), np.sum([one.tally for one in used], axis=0)
    entries["step"] = np.exp(np.mean([np.log(one.entries["step"]) for one in used], axis=0))
    if not tried:
        return proposal._replace(entries=entries)
    acceptance, redrawn = max(accepted / tried, 0.01), (1 + (d - 1) * proposal.share) / d
    moves = min(round(thresholds.REDRAWS / (acceptance * redrawn)), 4 * d + 4)
    if d == 1 and acceptance > thresholds.GOOD_ACCEPTANCE and rest_is_cheap:
        moves = 1
    share = min(1.0, proposal.share * np.clip(acceptance / thresholds.PARTIAL_ACCEPTANCE, 0.5, 2))
    return proposal._replace(entries=entries, moves=moves, share=share)


def fit(proposal: Proposal, theta: np.ndarray) -> Proposal:
    """Fit the independent proposal to draws shaped (draw, entry)."""
    n, d = theta.shape
    if not d or n < thresholds.LEAST_DRAWS:
        return proposal
    entries = proposal.entries.copy()
    entries["centre"] = theta.mean(axis=0)
    candidates = np.expm1(np.multiply.outer(_POWERS, (theta - entries["centre"]).T)) / _POWERS[:, None, None]
    # For centred draws the map's Jacobian averages out, so the most normal result is the narrowest.
    best = candidates.var(axis=2).argmin(axis=0)
    w = candidates[best, np.arange(d)]
    entries["power"], entries["mean"] = _POWERS[best], w.mean(axis=1)
    covariance, shrinkage = np.atleast_2d(np.cov(w)), d / (d + n / 2)
    diagonal = shrinkage * np.diag(covariance) + (0.02 * entries["step"]) ** 2  # positive, even if no entry moved
    root = thresholds.LOGISTIC_SCALE * np.linalg.cholesky((1 - shrinkage) * covariance + np.diag(diagonal))
    return proposal._replace(entries=entries, root=np.ascontiguousarray(root), walk=thresholds.WALK_SHARE)
