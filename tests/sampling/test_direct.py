"""Independent draws for linear regression, and the table that sigma is drawn from."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from monte_carlo import TOLERANCE, by_chain, distance
from scipy import stats
from scipy.special import logsumexp, softmax

from auglm import Model, Prior
from auglm.sampling.gibbs.linear_regression import tabulate

PEAK = st.tuples(st.floats(-10, 10), st.floats(-1, 0), st.floats(-3, 3))


@settings(max_examples=100, deadline=None, derandomize=True)
@given(PEAK, PEAK, st.floats(-9, 0))
def test_the_table_holds_both_peaks_however_narrow(first, second, log_width):
    """The number of rows sets the width of both."""
    centres, log_sds, log_weights = np.transpose([first, second])
    centres, log_sds = np.add(centres, [-15, 15]), log_sds + log_width
    law, weights = stats.norm(centres, np.exp(log_sds)), softmax(log_weights)
    grid, below = tabulate(lambda x: logsumexp(law.logpdf(x[:, None]), axis=1, b=weights), np.arange(-40, 40, 0.5))
    x = (centres + np.exp(log_sds) * np.linspace(-4, 4, 101)[:, None]).ravel()
    np.testing.assert_allclose(np.interp(x, grid, below), law.cdf(x[:, None]) @ weights, atol=2e-4)


def test_a_prior_that_the_data_contradict_gives_sigma_two_modes():
    """Either the mean is near the data, or it is near zero and sigma is large."""
    n, y = 30, 20 + stats.zscore(np.arange(30.0))
    priors = {"Intercept": Prior("Normal", mu=0, sigma=1.52), "sigma": Prior("LogNormal", sigma=10)}
    draws = Model("y ~ 1", pd.DataFrame({"y": y}), priors=priors).fit(random_seed=0).draws()
    s = np.linspace(-1, 5, 6001)
    of_mean = stats.norm.logpdf(20, 0, np.sqrt(1.52**2 + np.exp(2 * s) / n))
    share = softmax(of_mean - (n - 1) * s - n * np.exp(-2 * s) / 2 - s**2 / 200)[s > 1.5].sum()
    assert 0.05 < share < 0.95
    assert distance(1.0 * (by_chain(draws, "sigma") > np.exp(1.5)), share) < TOLERANCE


def test_each_draw_is_independent_of_the_one_before():
    draws = Model("y ~ 1", pd.DataFrame({"y": np.arange(8.0)})).fit(random_seed=0).draws()
    for _, x in draws.items():
        assert abs(stats.spearmanr(x.iloc[1:], x.iloc[:-1]).statistic) * np.sqrt(len(x)) < TOLERANCE


def test_flat_priors_give_the_least_squares_t_distribution():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(2000, 3, 12), "w": rng.normal(size=12)})
    frame["y"] = 1e4 + frame.x + rng.normal(size=12)
    priors = {"coefficients": Prior("Flat"), "sigma": Prior("LogNormal", sigma=1e4)}
    model = Model("y ~ x + w", frame, priors=priors)
    X, draws = model.design_matrix().to_numpy(), model.fit(5000, random_seed=0).draws()
    estimate, (squares,), *_ = np.linalg.lstsq(X, frame.y)
    errors = np.linalg.norm(np.linalg.pinv(X), axis=1) * np.sqrt(squares / 9)
    for j, label in enumerate(["Intercept", "x", "w"]):
        assert stats.kstest(draws[label], stats.t(9, estimate[j], errors[j]).cdf).pvalue > 1e-4
    assert stats.kstest(squares / draws["sigma"] ** 2, stats.chi2(9).cdf).pvalue > 1e-4
