"""The sparse factor, with its sums to zero, against dense linear algebra."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.linalg import null_space
from scipy.sparse.csgraph import connected_components, laplacian

from auglm.numerics.cholesky import factorise
from auglm.numerics.elimination import TooMuchFillError, cholesky, eliminate, inverse_diagonal
from auglm.numerics.jit import entry
from auglm.numerics.sparse_cholesky import SparsePattern
from auglm.sampling.core.gaussian import unwhiten, whiten


@entry
def log_det_of_factor(pattern, L):
    return factorise(pattern, L)


def random_graph(rng, n):
    upper = sparse.triu(sparse.random_array((n, n), density=min(1, rng.choice([1.5, 4, 30]) / n), rng=rng), 1)
    return sparse.csr_array(upper + upper.T)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 60), st.integers(0, 6), st.booleans(), st.integers(0, 2**32))
def test_draws_have_the_conditioned_covariance(n, dense, intrinsic, seed):
    """An intrinsic prior's parts sum to zero, and those with no rows leave Q singular."""
    rng = np.random.default_rng(seed)
    W, size = random_graph(rng, n), n + dense
    part = connected_components(W)[1]
    sums = [np.flatnonzero(part == p) for p in np.flatnonzero(np.bincount(part) > 1)] * intrinsic
    is_free = ~np.isin(np.arange(size), np.concatenate([[], *sums]))
    rows = np.hstack([np.eye(n)[rng.integers(n, size=n // 2)], rng.normal(size=(n // 2, dense))])
    Q = rows.T @ rows + np.diag(1.0 * is_free) + np.pad(laplacian(W).toarray(), (0, dense))

    pattern, (j, k) = SparsePattern.of(eliminate(W, dense), dense, sums), np.nonzero(np.triu(Q))
    L = np.zeros(pattern.entries)
    L[pattern.places(j, k)] = Q[j, k]
    log_det, root, zeros = log_det_of_factor(pattern, L), np.empty((size, size)), np.zeros(size)
    for u, b in zip(np.eye(size), root, strict=True):
        unwhiten(pattern, L, zeros, u, b)

    N = null_space([zeros, *(np.isin(np.arange(size), members) for members in sums)])
    np.testing.assert_allclose(root.T @ root, N @ np.linalg.inv(N.T @ Q @ N) @ N.T, rtol=1e-6, atol=1e-8)
    corner = np.zeros((dense, dense))
    corner[np.triu_indices(dense)] = L[len(L) - dense * (dense + 1) // 2 :]
    np.fill_diagonal(corner, 1 / corner.diagonal())
    corner = pattern.corrected_corner(L, corner)
    np.testing.assert_allclose(np.linalg.inv(corner.T @ corner), (root.T @ root)[n:, n:], atol=1e-8)
    expected = np.linalg.slogdet(N.T @ Q @ N)[1] + sum(np.log(len(members)) for members in sums)
    assert 2 * log_det == pytest.approx(expected, abs=1e-7)
    whiten(pattern, L, zeros, b := N @ rng.normal(size=N.shape[1]), u := np.empty(size))
    np.testing.assert_allclose(u @ root, b, atol=1e-7)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 80), st.integers(0, 2**32))
def test_the_inverse_diagonal_matches_the_dense_one(n, seed):
    Q = laplacian(random_graph(np.random.default_rng(seed), n)) + 0.1 * sparse.eye_array(n)
    elimination = eliminate(Q)
    expected = np.linalg.inv(Q.toarray()).diagonal()[elimination.order]
    np.testing.assert_allclose(inverse_diagonal(cholesky(Q, elimination), elimination), expected)


def test_the_order_keeps_a_grid_sparse_and_too_much_fill_is_refused():
    path = sparse.eye_array(50, k=1)
    grid = sparse.kronsum(path, path)
    assert len(eliminate(grid).rows) < 2500 * 50 / 3  # row by row, every column would have 50
    with pytest.raises(TooMuchFillError, match="limit"):
        eliminate(grid, most=1e5)
