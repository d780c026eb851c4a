"""successes ~ Binomial(trials, p)."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.special import betainc, gammaln

from auglm.families.augmentations import ALBERT_CHIB, POLYA_GAMMA_BINOMIAL
from auglm.families.base import Family, Outcome, Predictors
from auglm.families.likelihood import Numbers
from auglm.families.links import Cloglog, IdentityProbability, Link, Logit, Probability, Probit, PymcLaw, Tensor
from auglm.families.tails import Tails, logs
from auglm.formula.arrays import Response
from auglm.messages import listing
from auglm.numerics.jit import inline
from auglm.numerics.special import select

_SPELLINGS_OF_0_AND_1 = {"0": 0, "0.0": 0, "False": 0, "1": 1, "1.0": 1, "True": 1}


class Binomial(Family):
    name = "binomial"
    links: ClassVar[tuple[Link, ...]] = (Logit(), Probit(), Cloglog(), IdentityProbability())
    schemes = {"logit": POLYA_GAMMA_BINOMIAL, "probit": ALBERT_CHIB}
    law = "Binomial(trials, p)"
    symbol = "p"
    discrete = has_trials = True
    support = "whole successes from 0 to the number of trials, as cbind(successes, failures) or p(successes, trials)"
    without_ranges = "its range is set by each row's trials"

    @staticmethod
    @inline
    def row(statistics: Numbers, mean: Probability, others: Numbers) -> tuple[float, Numbers]:
        successes, trials = statistics
        failures = trials - successes
        log_p = successes * mean.log_p + failures * mean.log_q
        score = successes * mean.d_log_p + failures * mean.d_log_q
        return select(trials > 0, log_p, 0.0), (select(trials > 0, score, 0.0),)

    @property
    def bounds(self) -> tuple[float, float]:
        return (0.0, 1.0) if self.link.bounded else super().bounds

    def observe(self, response: Response, index: pd.Index) -> Outcome:
        y, classes = response.values, response.levels
        if classes is not None and set(classes) <= _SPELLINGS_OF_0_AND_1.keys() and len(classes) != 2:
            y, classes = np.array([_SPELLINGS_OF_0_AND_1[level] for level in classes], float)[y.astype(int)], None
        if classes is not None and len(classes) != 2:
            raise ValueError(
                f"The {self.name} family needs a response with two levels, but {response.name} has {len(classes)}: "
                f"{listing(map(repr, classes))}. Recode it, name the success as in {response.name}[{classes[-1]!r}], "
                "or use family='categorical'."
            )
        trials = np.ones(len(y)) if response.trials is None else response.trials
        valid = (y >= 0) & (y <= trials) & (y == np.floor(y)) & (trials == np.floor(trials))
        self.require(valid, response, index, y)
        return Outcome(y, trials, classes)

    def escapes(self, outcome: Outcome) -> list[np.ndarray]:
        return [] if self.link.bounded else [1.0 * (outcome.y == outcome.trials) - (outcome.y == 0)]

    def typical(self, outcome: Outcome) -> np.ndarray:
        return outcome.y / outcome.trials

    def typical_mean(self, outcome: Outcome) -> float:
        trials = outcome.trials.sum()
        return np.clip(outcome.y.sum(), 0.5, trials - 0.5) / trials  # its link is finite even with no events

    def statistics(self, outcome: Outcome) -> np.ndarray:
        return np.stack([outcome.y, outcome.trials])

    def edge_curvature(self, statistics: np.ndarray, eta: np.ndarray) -> np.ndarray | None:
        trials = statistics[1]
        return trials / np.where(trials > 0, eta * (1 - eta), 1) if self.link.bounded else None

    def log_constant(self, outcome: Outcome) -> np.ndarray:
        return gammaln(outcome.trials + 1) - gammaln(outcome.y + 1) - gammaln(outcome.trials - outcome.y + 1)

    def pymc_law(self, eta: Sequence[Tensor], trials: np.ndarray) -> PymcLaw:
        return self.link.pymc_binomial(eta[0], trials.astype(np.int64))

    def log_tails(self, y: np.ndarray, eta: Predictors, trials: np.ndarray) -> Tails:
        k, inside = np.floor(y), (y >= 0) & (y < trials)
        lower, upper = (
            betainc(trials - k, k + 1, self.link.complement(eta[0])),
            betainc(k + 1, trials - k, self.mean(eta)),
        )
        return logs(np.where(inside, lower, y >= 0), np.where(inside, upper, y < 0))

    def variance(self, eta: Predictors) -> np.ndarray:
        p = self.mean(eta)
        return p * (1 - p)

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return rng.binomial(trials.astype(np.int64), self.mean(eta))
