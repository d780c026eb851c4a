"""Increasing thresholds as a PyMC variable."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform

from auglm.families.links import Tensor
from auglm.priors.prior import Prior
from auglm.terms.gaussian import OrderedGaussian
from auglm.terms.thresholds import draw_in_order


class LogGaps(Transform):
    """NUTS moves the middle threshold's distance from x̄·β, and the logs of the gaps, each from a guess and in units of
    about its posterior sd. The variable's first parameter is x̄·β."""

    name, ndim_supp = "log_gaps", 1

    def __init__(self, gaussian: OrderedGaussian, guess: np.ndarray) -> None:
        """`guess` is for the thresholds less x̄·β."""
        self.anchor, self.unit = gaussian.anchor, np.eye(len(guess))
        self.middle, self.middle_sd = guess[self.anchor], min(3 / np.sqrt(gaussian.counts.sum()), 1)
        self.log_gaps, self.sds = np.log(np.diff(guess)), (gaussian.counts[1:-1] + 1) ** -0.5
        gaps_below = np.tri(len(guess), len(guess) - 1, -1)
        self.spans = gaps_below - gaps_below[self.anchor]
        """The gaps that lie between the anchor and each threshold, with their signs."""

    def standardised(self, centred: Any) -> Any:
        """From thresholds less x̄·β, as arrays or as tensors."""
        middle = (centred[..., self.anchor, None] - self.middle) / self.middle_sd
        log_gaps = (np.log(centred[..., 1:] - centred[..., :-1]) - self.log_gaps) / self.sds
        return middle * self.unit[0] + log_gaps @ self.unit[1:]

    def centred(self, value: Any) -> Any:
        gaps = np.exp(self.log_gaps + self.sds * value[..., 1:])
        return self.middle + self.middle_sd * value[..., :1] + gaps @ self.spans.T

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self.standardised(value - inputs[2])

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self.centred(value) + inputs[2]

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return np.log(self.middle_sd) + (self.log_gaps + np.log(self.sds) + self.sds * value[..., 1:]).sum(axis=-1)


def add_thresholds(
    gaussian: OrderedGaussian, prior: Prior, is_centred: bool, guess: np.ndarray, dims: tuple[str, ...]
) -> Tensor:
    """Add them to the model in context, which has the slopes. The density leaves out the chance of being in order."""
    level = (
        gaussian.means @ pm.modelcontext(None)[gaussian.slopes] if len(gaussian.means) else pt.constant(np.zeros(()))
    )

    def log_density(value: Tensor, level: Tensor, start: Tensor) -> Tensor:
        log_p = pm.logp(prior.in_pymc(guess.shape), value - level if is_centred else value).sum()
        return pt.switch(pt.all(value[1:] > value[:-1]), log_p, -np.inf)

    def draw(level: np.ndarray, start: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
        return draw_in_order(prior, (1, len(guess)), rng)[0] + level * is_centred

    return pm.CustomDist(
        gaussian.name,
        level,
        guess,
        logp=log_density,
        random=draw,
        support_point=lambda rv, size, level, start: start + level,
        signature="(),(k)->(k)",
        class_name="Ordered",
        default_transform=LogGaps(gaussian, guess),
        dims=dims,
    )
