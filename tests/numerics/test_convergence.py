"""R-hat and effective sample sizes against ArviZ's, and against theory."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from auglm.numerics.convergence import autocorrelation, convergence, effective_size, split


def autoregression(rng, shape, rho):
    return lfilter([1], [1, -rho], rng.standard_normal(shape))


def assert_as_arviz(x):
    ours = convergence(x)
    np.testing.assert_allclose(ours.ess_bulk, array_stats.ess(x, method="bulk"), rtol=1e-8)
    np.testing.assert_allclose(ours.ess_tail, array_stats.ess(x, method="tail", prob=(0.05, 0.95)), rtol=1e-8)
    np.testing.assert_allclose(effective_size(split(x)), array_stats.ess(x, method="mean"), rtol=1e-8)
    if x.shape[1] > 1:
        np.testing.assert_allclose(ours.r_hat, array_stats.rhat(x), rtol=1e-8)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    chains=st.integers(1, 5),
    draws=st.integers(20, 700),
    rho=st.sampled_from([-0.8, 0.0, 0.5, 0.9, 0.995]),
    change=st.sampled_from([np.asarray, np.exp, np.round, lambda x: 1e9 + x, lambda x: x**3]),
)
def test_agrees_with_arviz(chains, draws, rho, change):
    assert_as_arviz(change(autoregression(np.random.default_rng(draws), (3, chains, draws), rho)))


def test_agrees_with_arviz_over_many_blocks_with_rejections_and_stuck_chains():
    rng = np.random.default_rng(0)
    x = autoregression(rng, (21, 4, 1000), 0.3)
    kept = np.maximum.accumulate(np.arange(1000) * (rng.random(x.shape) < 0.7), axis=2)
    x = np.take_along_axis(x, kept, axis=2)
    x[3, 0] += 2
    x[7, 1] *= 5
    assert_as_arviz(x)
    assert list(np.flatnonzero(convergence(x).r_hat > 1.05)) == [3, 7]


@pytest.mark.parametrize("rho", [0.0, 0.6, 0.9])
def test_an_autoregression_has_its_known_size_and_correlations(rho):
    x = autoregression(np.random.default_rng(1), (20, 4, 5000), rho)
    np.testing.assert_allclose(convergence(x).ess_bulk.mean(), 20_000 * (1 - rho) / (1 + rho), rtol=0.06)
    np.testing.assert_allclose(autocorrelation(x).mean(axis=0)[:5], rho ** np.arange(5), atol=0.01)


def test_one_chain_that_drifts_is_caught():
    x = np.random.default_rng(2).standard_normal((1, 1, 1000)) + np.linspace(0, 2, 1000)
    assert convergence(x).r_hat[0] > 1.1


def test_chains_stuck_at_different_points_are_caught():
    found = convergence(np.arange(4.0).repeat(100).reshape(1, 4, 100))
    assert found.r_hat[0] > 10 and found.ess_bulk[0] < 10


def test_too_few_draws_give_nan():
    assert np.isnan(convergence(np.random.default_rng(3).random((2, 4, 3)))).all()
