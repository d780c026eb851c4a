"""Fitting the proposal for theta to warm-up draws."""

from dataclasses import dataclass, replace

import numpy as np

from auglm.sampling.core.metropolis import ENTRY, Proposal

_POWERS = np.linspace(-0.95, 0.95, 20)  # zero is left out, since the map divides by the power
_LOGISTIC_SCALE = 0.66  # 0.55 would match the sd; a chain sticks where the proposal is too thin
_WALK = 0.08
_LEAST_DRAWS = 40


@dataclass(frozen=True, eq=False)
class ProposalTuning:
    entries: np.ndarray
    root: np.ndarray
    moves: int
    walk: float = 1.0
    share: float = 1.0

    @classmethod
    def random_walk(cls, d: int) -> ProposalTuning:
        entries = np.zeros(d, ENTRY)
        entries["step"] = 0.5
        return cls(entries, np.eye(d), moves=2 * d)

    def open(self, rate: float, repeats: int) -> Proposal:
        """One chain's own copy. Between kept draws, an even number of crossings would undo each other."""
        entries, candidate = self.entries.copy(), np.zeros(len(self.root))
        crossing = bool(self.moves == 1 and repeats % 2)
        return Proposal(entries, self.root, candidate, self.moves, self.walk, self.share, crossing, rate)

    def learn(self, used: list[Proposal], jumps: float, tried: float, rest_is_cheap: bool) -> ProposalTuning:
        """Pool the chains' steps, and make enough moves to redraw each entry about twice a transition.

        One good move will do if the rest of the transition costs no more than a second one would.
        """
        d, entries = len(self.root), self.entries.copy()
        entries["step"] = np.exp(np.mean([np.log(proposal.entries["step"]) for proposal in used], axis=0))
        if not tried:
            return replace(self, entries=entries)
        accepted = max(jumps / tried, 0.01)
        redrawn = (1 + (d - 1) * self.share) / d
        moves = min(round(1.8 / (accepted * redrawn)), 4 * d + 4)
        moves = 1 if d == 1 and accepted > 0.72 and rest_is_cheap else moves
        return replace(self, entries=entries, moves=moves, share=min(1.0, self.share * np.clip(accepted / 0.3, 0.5, 2)))

    def fit(self, theta: np.ndarray) -> ProposalTuning:
        """Fit the independent proposal to draws shaped (draw, entry)."""
        n, d = theta.shape
        if not d or n < _LEAST_DRAWS:
            return self
        entries = self.entries.copy()
        entries["centre"] = theta.mean(axis=0)
        candidates = np.expm1(np.multiply.outer(_POWERS, (theta - entries["centre"]).T)) / _POWERS[:, None, None]
        # For centred draws the map's Jacobian averages out, so the most normal result is the narrowest.
        best = candidates.var(axis=2).argmin(axis=0)
        w = candidates[best, np.arange(d)]
        entries["power"], entries["mean"] = _POWERS[best], w.mean(axis=1)
        covariance = np.atleast_2d(np.cov(w))
        doubt = d / (d + n / 2)
        covariance = (1 - doubt) * covariance + np.diag(doubt * np.diag(covariance) + (0.02 * entries["step"]) ** 2)
        root = np.ascontiguousarray(_LOGISTIC_SCALE * np.linalg.cholesky(covariance))
        return replace(self, entries=entries, root=root, walk=_WALK)
