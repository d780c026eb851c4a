"""A Gaussian response with one dense covariance, made as cheap as one with independent group effects.

Let b = F z for standard normal z, and let Z F = U S V' be the singular value decomposition. The entries of V'z are
independent too, and after rotating the rows by U each is seen in just one row (Kang and others, 2008).
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from auglm.sampling.core.system import System


def has_dense_structure(system: System) -> bool:
    """And no other grouping factor, whose levels a rotation would mix."""
    grouped = [e for e in system.effects if not e.columns]
    Q = grouped[0].structure if system.conjugate and len(grouped) == 1 else None
    return bool(Q and not (Q.rho_range or Q.sums) and len(Q.value) > Q.size**2 / 4)


def diagonalised(system: System) -> tuple[System, np.ndarray]:
    """The same posterior in rotated rows, and T: the model's own effects are T times the new system's."""
    (e,) = (e for e in system.effects if e.structure)
    assert (Q := e.structure)
    n, z, codes = system.y.shape[1], system.values[e.values], system.codes[e.factor]
    upper = sparse.coo_array((Q.value, (Q.row, Q.column)), (Q.size, Q.size)).toarray()
    F = solve_triangular(np.linalg.cholesky(upper, upper=True), np.eye(Q.size))

    norms = np.sqrt(np.bincount(codes, z**2, Q.size))
    seen = np.flatnonzero(norms)
    by_level = sparse.csr_array((z, (codes, np.arange(n))), (Q.size, n))[seen] / norms[seen, None]  # orthonormal rows
    U, S, Vt = np.linalg.svd(norms[seen, None] * F[seen])
    columns = np.vstack([system.y[0] - system.offset[0], system.values]).T
    between = by_level @ columns
    # Within levels the rows matter only through their cross-products, which a few rows can hold.
    scales = np.linalg.norm(columns, axis=0) + 1e-300
    _, lengths, directions = np.linalg.svd((columns - by_level.T @ between) / scales, full_matrices=False)
    rows = np.vstack([U.T @ between, lengths[:, None] * directions * scales])[:n]
    rotated = np.zeros((columns.shape[1], n))
    rotated[:, : len(rows)] = rows.T
    rotated[1 + e.values] = np.pad(S, (0, n - len(S)))

    return replace(
        system,
        y=np.vstack([rotated[:1], system.y[1:]]),
        offset=np.zeros_like(system.offset),
        values=rotated[1:],
        codes=np.minimum(np.arange(n), Q.size - 1).astype(np.uint32)[None],
        effects=tuple(other._replace(structure=None) for other in system.effects),
    ), F @ Vt.T
