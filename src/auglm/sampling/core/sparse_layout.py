"""The pattern and the prior of a block with structured effects, whose ties form no tree."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy import sparse

from auglm.numerics.elimination import TooMuchFillError, eliminate
from auglm.numerics.sparse_cholesky import SparsePattern
from auglm.sampling.core.structures import TIE, WEIGHT, Structures
from auglm.sampling.core.system import Effects, System


def sparse_pattern(system: System, effects: Sequence[Effects], unknowns: int, most: float) -> SparsePattern:
    """b holds these effects, column by column, and then the rest of its `unknowns`, which are tied to all.

    Two effects are tied if a row has both, or if their prior ties them.
    """
    size, in_rows, sums = 0, [], []
    pairs: list[tuple[np.ndarray, np.ndarray]] = []
    for e in effects:
        levels = system.levels[e.factor]
        firsts = size + levels * np.arange(e.k)
        in_rows += [first + system.codes[e.factor] for first in firsts]
        pairs += combinations(firsts[:, None] + np.arange(levels), 2)
        if e.structure:
            pairs.append((size + e.structure.row, size + e.structure.column))
            sums += [size + members for members in e.structure.sums]
        size += e.k * levels
    ties, dense = sparse.csr_array((size, size), dtype=bool), unknowns - size
    for pair in (*pairs, *combinations(in_rows, 2)):
        ties += sparse.csr_array((np.ones(len(pair[0]), bool), pair), ties.shape)
    try:
        return SparsePattern.of(eliminate(ties, dense, most), dense, sums)
    except TooMuchFillError as error:
        raise TooMuchFillError(
            f"The model has too many ties among {size:,} group effects and {dense:,} coefficients: {error}. "
            "Use fewer levels or columns."
        ) from None


def structures_of(effects: Sequence[Effects], pattern: SparsePattern) -> Structures:
    """`effects` have their places in a block's b and theta."""
    weights: list[np.ndarray] = []
    ties: list[np.ndarray] = []
    for e in effects:
        if Q := e.structure:
            own, entries = np.zeros(len(Q.rank), WEIGHT), np.zeros(len(Q.value), TIE)
            own["sd"], own["rho"] = e.theta, e.theta + e.theta_size - 1
            own["a"], own["b"], own["rank"], (own["low"], own["high"]) = Q.a, Q.b, Q.rank, Q.rho_range or (0, 0)
            entries["row"], entries["column"], entries["value"] = e.first + Q.row, e.first + Q.column, Q.value
            entries["place"] = pattern.places(entries["row"], entries["column"])
            entries["weight"] = Q.weight + sum(map(len, weights))
            weights.append(own)
            ties.append(entries)
    return Structures(np.concatenate(weights, dtype=WEIGHT), np.concatenate(ties, dtype=TIE))
