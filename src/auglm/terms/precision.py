"""A sparse prior precision that depends on an sd and perhaps on one more parameter, rho."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse


class Precision(NamedTuple):
    """Σ w_j S_j, for fixed symmetric S_j and the weights w_j = rho^a_j / (1 - rho^b_j) / sd², where b_j = 0 means that
    there is no denominator. Up to a constant, its log-determinant is Σ rank_j log w_j.

    theta has log sd, and then any rho as the logit of its place in `rho_range`.
    """

    size: int
    """How many unknowns it has. Some may be no level's effect, as a phylogeny's ancestors are not."""
    row: np.ndarray
    column: np.ndarray
    value: np.ndarray
    weight: np.ndarray
    """The entries of one triangle of every S_j, each with its j."""
    a: np.ndarray
    b: np.ndarray
    rank: np.ndarray
    sums: Sequence[np.ndarray] = ()
    """The sets of unknowns that sum to zero."""
    rho_range: tuple[float, float] | None = None

    @classmethod
    def of(cls, parts: Sequence[tuple[sparse.sparray, int, int, int]], sums: Sequence[np.ndarray] = ()) -> Precision:
        """From each (S, a, b, rank)."""
        matrices, *numbers = zip(*parts, strict=True)
        triangles = [sparse.triu(S, format="coo") for S in matrices]
        row, column, value = (np.concatenate(x) for x in zip(*((*S.coords, S.data) for S in triangles), strict=True))
        weight = np.arange(len(parts)).repeat([S.nnz for S in triangles])
        a, b, rank = np.array(numbers, float)
        return cls(matrices[0].shape[0], row, column, value, weight, a, b, rank, sums)
