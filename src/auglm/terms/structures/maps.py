"""Effects of the areas of a map, each like those of its neighbours."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from auglm.terms.precision import Precision
from auglm.terms.structures.base import Root, ScaledStructure, Structure
from auglm.terms.structures.intrinsic import Intrinsic


def _field(structure: Structure) -> Intrinsic:
    W, levels = sparse.coo_array(structure.related.matrix), structure.levels
    if (W.data < 0).any():
        i, j = (levels[index[W.data.argmin()]] for index in W.coords)
        raise ValueError(
            f"The matrix has {W.data.min():g} at [{i!r}, {j!r}], but needs 1, or a positive weight, for neighbours "
            "and 0 elsewhere. For a precision matrix, write gr(g, prec=Q)."
        )
    upper = sparse.triu(W, 1, format="csr")
    if not upper.count_nonzero():
        raise ValueError("No level has a neighbour. For independent effects, write (1 | g).")
    return Intrinsic.of(upper + upper.T)


class Icar(ScaledStructure):
    """Besag's intrinsic conditional autoregression: given the rest, an area is normal about its neighbours' mean."""

    law = "ICAR({matrix}, {sd})"

    def build(self) -> None:
        field = _field(self)
        self.precision, self.root = Precision.of([(field.Q, 0, 0, field.rank)], field.sums), field.root
        self.normals = self.root.normals


class Bym2(Structure):
    """sd (√rho icar + √(1 - rho) independent) (Riebler, Sørbye, Simpson and Rue, 2016).

    The unknowns are the effects, and then their spatial parts, about which the effects have variance sd² (1 - rho).
    """

    rho_range = (0.0, 1.0)
    law = "BYM2({matrix}, {sd}, {rho})"

    def build(self) -> None:
        field, n = _field(self), len(self.levels)
        spatial = sparse.block_diag([sparse.csr_array((n, n)), field.Q])
        independent = sparse.kron(np.array([[1, -1], [-1, 1]]), sparse.eye_array(n), format="csr")
        parts = [(spatial, -1, 0, field.rank), (independent, 0, 1, n)]
        self.precision = Precision.of(parts, [n + nodes for nodes in field.sums])
        self.root, self.normals = field.root, 2 * n

    def from_normals(self, z: Any, rho: Any, times: Callable[[Root, Any], Any]) -> Any:
        n = len(self.levels)
        return rho**0.5 * times(self.root, z[..., :n]) + (1 - rho) ** 0.5 * z[..., n:]
