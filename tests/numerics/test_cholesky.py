"""The tree-shaped factor against NumPy's dense one."""

import numba
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from auglm.numerics.cholesky import Pattern, factorise, multiply_transposed, solve, solve_transposed


@numba.njit
def apply_all(pattern, L, x):
    log_det = factorise(pattern, L)
    solve(pattern, L, x[0])
    solve_transposed(pattern, L, x[1])
    multiply_transposed(pattern, L, x[2].copy(), x[2])
    return log_det


def random_tree(rng, widths, trunk):
    """The pattern, and for each leaf, the unknowns on its path to the root."""
    levels = sorted(rng.integers(1, 40, len(widths)), reverse=True)
    holders = [[np.arange(n)] for n in levels]
    for f in range(1, len(levels)):
        step = rng.permutation(levels[f - 1]) % levels[f]
        for below in holders[:f]:
            below.append(step[below[-1]])
    paths, first = [], 0
    for f, width in enumerate(widths):
        paths += [first + a * levels[f] + holders[0][f] for a in range(width)]
        first += width * levels[f]
    paths += [np.full(levels[0] if levels else 1, first + j) for j in range(trunk)]
    return Pattern.of_tree(widths, holders, trunk), np.transpose(paths)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 3), max_size=3), st.integers(0, 20), st.integers(0, 2**32))
def test_factor_and_solves_match_the_dense_ones(widths, trunk, seed):
    rng = np.random.default_rng(seed)
    pattern, paths = random_tree(rng, widths, trunk if widths else trunk + 1)
    Q, L = np.eye(len(pattern.tier)), np.full(pattern.entries, np.nan)
    for path in paths:
        rows = rng.normal(size=(3, len(path)))
        Q[np.ix_(path, path)] += rows.T @ rows
    sizes = np.bincount(pattern.tier)
    for path in paths:
        j, k = path[np.array(np.triu_indices(len(path)))]
        L[pattern.origin[j] + pattern.tier[k] * sizes[pattern.tier[j]]] = Q[j, k]

    x, dense = rng.normal(size=(3, len(Q))), np.linalg.cholesky(Q)
    expected = [np.linalg.solve(dense, x[0]), np.linalg.solve(dense.T, x[1]), dense.T @ x[2]]
    np.testing.assert_allclose(apply_all(pattern, L, x), np.log(dense.diagonal()).sum())
    np.testing.assert_allclose(x, expected, atol=1e-9)
