"""The slope of the mean response in each row and draw."""

from dataclasses import replace
from functools import reduce

import numpy as np

from auglm.formula import FormulaArrays, Rows
from auglm.posterior.predict import Prediction, Target
from auglm.posterior.predictors import LinearPredictors
from auglm.specification.specification import Posterior, Specification

_STEP = 1e-5


class Slopes(Prediction):
    """The predictors are linear in the design, so its derivative gives theirs exactly.

    Only the family's mean is differenced, on the scale of the link, where a column's units play no part.
    """

    def __init__(
        self, specification: Specification, posterior: Posterior, rows: Rows, derivative: Rows, rng: np.random.Generator
    ) -> None:
        super().__init__(specification, posterior, Target(rows), "mean", rng)
        self.changes = LinearPredictors(specification, posterior, derivative, self.key)
        # A parameter with no formula keeps its value even in a row of zeros, and that is no change.
        self.constants = LinearPredictors(specification, posterior, _row_of_zeros(rows), self.key).at(slice(1))

    def _mean(self, rows: slice, eta: list[np.ndarray]) -> np.ndarray:
        changes = [change - constant for change, constant in zip(self.changes.at(rows), self.constants, strict=True)]
        floors = [0 if self.family.is_bounded else 1] + [1] * (len(eta) - 1)  # a step must not cross a bound at 0
        speeds = (np.abs(d) / np.maximum(np.abs(e), floor) for d, e, floor in zip(changes, eta, floors, strict=True))
        step = _STEP / np.maximum(reduce(np.maximum, speeds), 1e-300)
        moves = [step * change for change in changes]
        above, below = (self.family.mean(list(map(side, eta, moves, strict=True))) for side in (np.add, np.subtract))
        return ((above - below).T / (2 * step.T)).T


def _row_of_zeros(rows: Rows) -> Rows:
    def zeros(one: FormulaArrays) -> FormulaArrays:
        groups = tuple(replace(term, Z=0 * term.Z) for term in one.groups)
        penalised = tuple(replace(part, X=0 * part.X) for part in one.penalised)
        return replace(one, X=0 * one.X, offset=0 * one.offset, groups=groups, penalised=penalised)

    first = rows.take(slice(1))
    return replace(first, mean=zeros(first.mean), others={name: zeros(one) for name, one in first.others.items()})
