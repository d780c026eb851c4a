"""y ~ Bernoulli(p): a binomial with one trial a row."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from auglm.families.base import Outcome, Predictors
from auglm.families.binomial import Binomial
from auglm.families.links import PymcLaw, Tensor
from auglm.formula.arrays import Response


class Bernoulli(Binomial):
    name = "bernoulli"
    law = "Bernoulli(p)"
    has_trials = False
    support = "0 or 1, or two levels; for counts out of several trials, use family='binomial'"

    def observe(self, response: Response, index: pd.Index) -> Outcome:
        self.refuse_trials(response)
        return super().observe(response, index)

    def pymc_law(self, eta: Sequence[Tensor], trials: np.ndarray) -> PymcLaw:
        return self.link.pymc_binomial(eta[0], None)

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return (rng.random(eta[0].shape) < self.mean(eta)).astype(np.int64)
