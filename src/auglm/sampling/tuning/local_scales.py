"""What warm-up needs to know of shrinkage priors' local scales. `core/local_scales.py` has the notation."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from auglm.sampling.core.block import Whitened
from auglm.sampling.core.layout import Layout
from auglm.sampling.core.local_scales import from_data, log_local_prior, log_posterior, log_unit, variance
from auglm.sampling.tuning import thresholds

_STEPS = np.linspace(-5, 5, 101)


class Evidence(NamedTuple):
    """What the Gaussian core says of one shrunk coefficient z, with every other coefficient integrated out."""

    at: int
    """Where its x = log λ lies in the position."""
    x: float
    prior: Any
    unit: float
    mean_square: float
    """Of z, in the posterior."""
    estimate: float
    error: float
    """The mean and variance that z would have under a flat prior."""

    @property
    def suited(self) -> float:
        """The x that would leave z to the data."""
        return max(from_data(self.unit, self.estimate, self.error)[0], self.prior.typical)

    @property
    def is_free(self) -> bool:
        return self.x > (self.prior.typical + self.suited) / 2

    @property
    def is_in_conflict(self) -> bool:
        """Whether that x lies so far into the prior's tail that the ordinary moves may not carry a chain to it."""
        cost = log_local_prior(self.prior, self.prior.typical) - log_local_prior(self.prior, self.suited)
        return cost > thresholds.DEEP_TAIL

    @property
    def opposite(self) -> float:
        """An x that holds a free coefficient at its prior's centre, or frees a held one."""
        return self.prior.typical if self.is_free else self.suited

    @property
    def log_odds_of_opposite(self) -> float:
        there, here = log_posterior(self.prior, self.unit, np.array([self.opposite, self.x]), self.estimate, self.error)
        return there - here


def evidence(space: Whitened) -> Iterator[Evidence]:
    layout = space.layout
    if not layout.has_local_scales or not np.isfinite(space.given.log_weight[0]):
        return
    space.log_density(np.zeros(layout.size))
    variances = np.sum(np.linalg.inv(layout.coefficient_root(space.given)) ** 2, axis=1)
    for at, x, prior in zip(layout.local_index, space.core.local, layout.priors.shrunk.view(np.recarray), strict=True):
        unit, mean, V = (
            log_unit(prior, space.given.theta),
            space.b[prior.at] - prior.centre,
            variances[prior.at - layout.size],
        )
        error = V / max(1 - V / variance(prior, unit + x), 1e-14)
        if prior.width:
            yield Evidence(at, x, prior, unit, mean**2 + V, mean * error / V, error)


@np.errstate(all="ignore")
def climb_local_scales(space: Whitened, position: np.ndarray) -> None:
    """Steps of the EM algorithm towards their nearest mode, with b integrated out."""
    for _ in range(thresholds.EM_STEPS):
        for one in evidence(space):
            heights = log_posterior(one.prior, one.unit, one.x + _STEPS, np.sqrt(one.mean_square), 0.0)
            position[one.at] += _STEPS[np.nan_to_num(heights, nan=-np.inf).argmax()]
        space.core.local[:] = position[space.layout.local_index]
        space.log_marginal(position[space.layout.theta_index])


def unbounded(layout: Layout, positions: np.ndarray) -> tuple[int, ...]:
    """The shrunk coefficients whose draws spread about as widely as their prior or more, the widest first."""
    shrunk = layout.priors.shrunk
    spread = positions[:, layout.index[shrunk["at"]]].std(axis=0) / np.exp(shrunk["log_scale"])
    spread[(shrunk["width"] == 0) | (shrunk["slab_precision"] > 0)] = 0  # these have no heavy tail
    widest = np.argsort(-spread)[: thresholds.MOST_UNBOUNDED]
    return tuple(widest[spread[widest] > thresholds.UNBOUNDED_SPREAD].tolist())
