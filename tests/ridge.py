"""`ridge(a, b, c)`: slopes on standardised columns, shrunk by one learned sd."""

import numpy as np

from auglm.formula.penalised import Basis, SlopeOf
from auglm.formula.tree import Call
from auglm.formula.variables import Variables
from auglm.terms.penalised import PenalisedEffects, called


class Standardised(Basis):
    def __init__(self, call: Call, variables: Variables) -> None:
        if call.keywords or not call.arguments:
            raise ValueError(f"In {call}: list the columns, as in ridge(a, b, c).")
        self.name, self.nodes = str(call), call.arguments
        X = self._raw(variables)
        self.means, self.sds = X.mean(axis=0), X.std(axis=0)
        if not self.sds.all():
            raise ValueError(f"In {call}: a column is constant. Remove it.")

    def _raw(self, variables: Variables) -> np.ndarray:
        return np.column_stack([variables.vector(node) for node in self.nodes])

    def columns(self, variables: Variables) -> list[np.ndarray]:
        return [(self._raw(variables) - self.means) / self.sds]

    def slopes(self, variables: Variables, slope_of: SlopeOf) -> list[np.ndarray]:
        zeros = np.zeros(len(variables.index))
        slopes = [zeros if (slope := slope_of(node)) is None else slope for node in self.nodes]
        return [np.column_stack(slopes) / self.sds]


@called("ridge", Standardised)
class Ridge(PenalisedEffects):
    @property
    def meaning(self) -> str:
        return "for each column, standardised"
