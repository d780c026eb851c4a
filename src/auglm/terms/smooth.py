"""`s(x)`: a curve or a surface of unknown shape, as in mgcv. It is a line or a plane, plus a penalised wiggly part."""

from dataclasses import dataclass

import numpy as np

from auglm.formula.arrays import FormulaArrays, PenalisedArrays
from auglm.formula.smooths import SmoothBasis
from auglm.terms.base import Posterior, Surface, storable
from auglm.terms.penalised import PenalisedEffects, called


@called("s", SmoothBasis)
@dataclass(frozen=True, eq=False)
class Smooth(PenalisedEffects):
    @staticmethod
    def reach(fitted: PenalisedArrays) -> float:
        return fitted.basis.reach

    @property
    def meaning(self) -> str:
        kind = "cyclic cubic" if self.fitted.basis.period else "thin-plate"
        return f"for each of {self.fitted.X.shape[1]} {kind} splines"

    def surface(self, design: FormulaArrays, draws: Posterior) -> Surface:
        basis: SmoothBasis = self.fitted.basis
        b, free = draws[self.name("effects")], np.zeros((len(draws[self.name("sd")]), len(basis.free)))
        for j, label in self.fitted.free.items():
            free[:, j] = draws[storable(f"{self.prefix}coefficients")][:, design.columns.index(label)]
        coefficients = np.hstack([free, b]).T
        return Surface(
            label=self.prefix + self.fitted.label,
            axes=basis.axes,
            points=basis.points,
            multipliers=basis.multipliers(basis.fitted_by)[basis.parts.index(self.fitted.suffix)],
            at=lambda points: basis.at(points) @ coefficients,
            k=basis.k,
            can_grow=basis.can_grow,
        )
