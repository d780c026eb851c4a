"""What every structure provides. Its answers are for an sd of one, unless they take the sd."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve_triangular

from auglm.formula.arrays import RelatedLevels
from auglm.numerics.elimination import TooMuchFillError, cholesky, eliminate, inverse_diagonal
from auglm.terms.precision import Precision

type Noise = Callable[..., np.ndarray]
"""A standard normal for each draw: the same whenever the arguments are."""


class Root(NamedTuple):
    """A square root of a covariance. Pad standard normals with zeros to z, solve T x = z, and take x[chosen]."""

    T: sparse.csr_array
    """Lower triangular."""
    normals: int
    chosen: np.ndarray

    @classmethod
    def of_precision(cls, Q: sparse.sparray) -> tuple[Root, np.ndarray]:
        """With the variances. Reversed, the transposed Cholesky factor is lower triangular."""
        elimination = eliminate(Q)
        L, step = cholesky(Q, elimination), np.argsort(elimination.order)
        root = cls(sparse.csr_array(L.T)[::-1, ::-1], len(step), len(step) - 1 - step)
        return root, inverse_diagonal(L, elimination)[step]

    def times(self, z: np.ndarray) -> np.ndarray:
        """For z shaped (draw, normal)."""
        padded = np.pad(z.T, [(0, self.T.shape[0] - self.normals), (0, 0)])
        return spsolve_triangular(self.T, padded)[self.chosen].T


class Fitted(NamedTuple):
    """A term's draws, each on the first axis."""

    effects: np.ndarray
    sd: np.ndarray
    rho: np.ndarray | None


class Structure(ABC):
    rho_range: ClassVar[tuple[float, float] | None] = None
    law: ClassVar[str]
    """As the printed model shows it, with {sd}, {rho} and {matrix} to be filled in."""
    precision: Precision
    unknowns: np.ndarray
    """Which of the precision's unknowns is each level's effect."""
    normals: int
    """How many `from_normals` takes."""
    variance: float = 1.0
    """Of a typical level, and so of a new one about which nothing is known."""

    def __init__(self, levels: tuple[str, ...], related: RelatedLevels) -> None:
        self.levels, self.related, self.unknowns = levels, related, np.arange(len(levels))
        try:
            self.build()
        except TooMuchFillError as error:
            raise ValueError(
                f"The levels have too many ties: {error}. Use fewer levels, or a sparser matrix."
            ) from None

    @abstractmethod
    def build(self) -> None:
        """Set `precision` and `normals`, or refuse the levels or the matrix."""

    @abstractmethod
    def from_normals(self, z: Any, rho: Any, times: Callable[[Root, Any], Any]) -> Any:
        """The levels' effects from standard normals on the last axis: arrays or tensors, as `times` multiplies."""

    def unseen(self, label: str, series: str, fitted: Fitted, noise: Noise) -> np.ndarray:
        """The effect, in each draw, of a level that the fit lacks."""
        raise ValueError(
            f"The matrix {self.related.relation.matrix!r} lacks the level {label!r}. Fit the model with a matrix "
            'that has it, or pass groups="new" for a level that is related to no other.'
        )


class ScaledStructure(Structure):
    """One whose covariance is known up to the sd."""

    root: Root

    def from_normals(self, z: Any, rho: None, times: Callable[[Root, Any], Any]) -> Any:
        return times(self.root, z)
