"""Several classes, each with a predictor for its log-odds against the first."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import softmax

from auglm.families.augmentations import POLYA_GAMMA_CATEGORICAL
from auglm.families.base import Family, Outcome, Parameter, Predictors
from auglm.families.likelihood import Likelihood
from auglm.families.links import Logit, PymcLaw, Tensor
from auglm.formula.arrays import Response
from auglm.notation import Formula, Symbol
from auglm.numerics.special import exp, log, select

MOST_CLASSES = 50


def _likelihood(y: np.ndarray, first: int, size: int, eta: np.ndarray, log_p: np.ndarray, score: np.ndarray) -> None:
    """log p = eta_y - log(1 + Σ_m exp eta_m), with the largest eta taken out of the sum. Every loop runs along rows."""
    observed, largest, total = y[0, first:], log_p, score[0]
    for i in range(size):
        largest[i] = 0.0
    for m in range(len(eta)):
        for i in range(size):
            largest[i] = select(eta[m, i] > largest[i], eta[m, i], largest[i])
    for i in range(size):
        total[i] = exp(-largest[i])
    for m in range(len(eta)):
        for i in range(size):
            total[i] += exp(eta[m, i] - largest[i])
    for i in range(size):
        log_p[i] = -largest[i] - log(total[i])
    for m in range(len(eta)):
        for i in range(size):
            score[m, i] = select(observed[i] == m + 1, 1.0, 0.0) - exp(eta[m, i] + log_p[i])
    for m in range(len(eta)):
        for i in range(size):
            log_p[i] += select(observed[i] == m + 1, eta[m, i], 0.0)


class Categorical(Family):
    name = "categorical"
    links = (Logit(),)
    schemes = {"logit": POLYA_GAMMA_CATEGORICAL}
    law = "Categorical(p)"
    symbol = "p"
    discrete = True
    support = "labels or whole numbers"
    without_ranges = "its classes have no order"

    def observe(self, response: Response, index: pd.Index) -> Outcome:
        self.refuse_trials(response)
        y, classes = response.values, response.levels
        if classes is None:
            self.require(y == np.floor(y), response, index, y)
            numbers, y = np.unique(y, return_inverse=True)
            classes = tuple(f"{number:.0f}" for number in numbers)
        if not 2 <= len(classes) <= MOST_CLASSES:
            raise ValueError(
                f"The categorical family takes 2 to {MOST_CLASSES} classes, but {response.name} has {len(classes)}."
            )
        return Outcome(y.astype(float), np.ones(len(y)), classes)

    def classes(self, outcome: Outcome) -> tuple[str, ...]:
        return outcome.classes or ()

    def escapes(self, outcome: Outcome) -> list[np.ndarray]:
        """Every way to split a few classes in two; for many, each class against the rest."""
        count = len(self.classes(outcome))
        sides = range(1, 2 ** (count - 1)) if count <= 5 else [1 << k for k in range(count)]
        return [2.0 * (side >> outcome.y.astype(int) & 1) - 1 for side in sides]

    def main_parameters(self, outcome: Outcome, offset: np.ndarray) -> list[Parameter]:
        classes = self.classes(outcome)
        counts = np.maximum(np.bincount(outcome.y.astype(int), minlength=len(classes)), 0.5)
        centres = np.log(counts / counts[0]) - offset.mean()
        return [Parameter(self.symbol, self.link, centres[k], label=classes[k]) for k in range(1, len(classes))]

    def linked(self, parameter: Parameter, outcome: Outcome) -> Formula:
        return ["log(", Symbol(self.symbol, parameter.label), "/", Symbol(self.symbol, self.classes(outcome)[0]), ")"]

    def over_rows(self, statistics: int, constant: tuple[bool, ...]) -> Likelihood:
        """One function serves any number of classes, where a `row` would be compiled for each number."""
        return _likelihood

    def pymc_law(self, eta: Sequence[Tensor], trials: np.ndarray) -> PymcLaw:
        import pytensor.tensor as pt

        return "Categorical", {"logit_p": pt.stack([pt.zeros_like(eta[0]), *eta], axis=-1)}

    def linear(self, eta: Predictors) -> np.ndarray:
        return np.stack([np.zeros_like(eta[0]), *eta], axis=-1)

    def mean(self, eta: Predictors) -> np.ndarray:
        return softmax(self.linear(eta), axis=-1)

    def variance(self, eta: Predictors) -> np.ndarray:
        p = self.mean(eta)
        return p * (1 - p)

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        return (rng.random((*eta[0].shape, 1)) > self.mean(eta).cumsum(axis=-1)[..., :-1]).sum(axis=-1)
