"""Log-likelihoods, leave-one-out, comparisons, R² and the check of dispersion."""

import warnings

import arviz as az
import numpy as np
import pytest
from arviz_stats.base import array_stats
from posterior.examples import EVERY_LAW, QUIET, WITH_TRIALS, example, fit_briefly, flat, law_by_hand, simulated
from scipy import stats
from scipy.special import logsumexp

import auglm
from auglm import Model, Prior
from auglm.numerics.psis import smoothed_loo

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k", "ignore:Estimated shape")


@pytest.mark.parametrize(("family", "modelled"), EVERY_LAW)
def test_log_likelihood_and_r2_follow_the_law(family, modelled):
    fit, data = example(family, modelled=modelled)
    law = law_by_hand(family, fit, data)
    expected = (law.logpmf if data.y.dtype.kind == "i" else law.logpdf)(data.y.to_numpy())
    np.testing.assert_allclose(flat(fit.log_likelihood()), expected, atol=1e-7)
    np.testing.assert_allclose(flat(fit.log_likelihood(data.iloc[3:5])), expected[:, 3:5], atol=1e-7)
    trials = data.n.to_numpy() if family in WITH_TRIALS else np.ones(len(data), int)
    means, variances = (np.repeat(moment / trials, trials, axis=1) for moment in (law.mean(), law.var()))
    variances = means * (1 - means) if family in WITH_TRIALS else variances  # of one trial, whatever its fellows do
    explained = means.var(axis=1, ddof=1)
    assert fit.r2().loc["R2", "mean"] == pytest.approx((explained / (explained + variances.mean(axis=1))).mean())


@pytest.mark.parametrize("labels", [{"ant": "ant", "bee": "bee", "cat": "cat"}, {"ant": 2, "bee": 5, "cat": 10}])
def test_log_likelihood_of_classes(labels):
    data = simulated("categorical")
    data["y"] = data.y.map(labels)
    fit = fit_briefly(Model("y ~ x", data, "categorical"))
    last = data[data.y == labels["cat"]]
    expected = np.log(fit.predict(last).isel({"class": 2}))
    np.testing.assert_allclose(fit.log_likelihood(last), expected)
    np.testing.assert_allclose(fit.log_likelihood().sel(row=last.index), expected)
    with pytest.raises(ValueError, match="seen|level"):
        fit.log_likelihood(last.assign(y=7))
    assert 0 < fit.r2()["mean"].item() < 1 and fit.check_dispersion(random_seed=1).verdict == "consistent"


@pytest.mark.parametrize(("family", "chains"), [("gaussian", 1), ("poisson", 4), ("bernoulli", 2), ("categorical", 2)])
def test_loo_agrees_with_arviz(family, chains):
    fit = fit_briefly(example(family)[0].model, chains=chains)
    ours, theirs = fit.loo(), az.loo(fit.extend_idata("log_likelihood"), pointwise=True)
    assert type(ours) is type(theirs) and str(ours) == str(theirs)
    for name in ("elpd", "se", "p", "elpd_i", "pareto_k", "good_k"):
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-7)


def test_smoothing_agrees_with_arviz_on_heavy_tails_and_survives_degenerate_rows():
    rng = np.random.default_rng(0)
    log_p = -np.geomspace(0.01, 30, 20)[:, None] * rng.standard_normal((20, 1000)) ** 2
    weights, k = array_stats.psislw(log_p, r_eff=0.7)
    found = smoothed_loo([log_p.copy()], 0.7)
    np.testing.assert_allclose(found[0], logsumexp(weights + log_p, axis=1))
    np.testing.assert_allclose(found[2], k)
    without, within, k = smoothed_loo([np.stack([np.zeros(1000), np.append(-2000, rng.random(999))])], 1.0)
    assert without[0] == pytest.approx(0) == within[0] and k[0] == 0
    assert without[1] == pytest.approx(-2000 + np.log(1000)) and k[1] == np.inf


def test_loo_matches_the_exact_answer():
    y = simulated("gaussian").y.to_numpy()
    priors = {"Intercept": Prior("Flat"), "sigma2": Prior("InverseGamma", alpha=2, beta=1)}
    found = Model("y ~ 1", {"y": y}, priors=priors).fit(draws=5000, **QUIET).loo()
    rest = np.array([np.delete(y, i) for i in range(len(y))])
    m = len(y) - 1
    shape, rate = 2 + (m - 1) / 2, 1 + m * rest.var(axis=1) / 2
    exact = stats.t.logpdf(y, 2 * shape, rest.mean(axis=1), np.sqrt(rate / shape * (1 + 1 / m)))
    np.testing.assert_allclose(found.elpd_i, exact, atol=0.02)


def test_loo_names_an_influential_row():
    data = simulated("gaussian")
    data.loc[150, ["x", "y"]] = [30, -30]
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="row 150 .*kfold"):
        Model("y ~ x", data).fit(**QUIET).loo()


def test_rows_with_no_trials_add_nothing():
    data = simulated("binomial")
    data.iloc[:10, data.columns.get_indexer(["y", "n"])] = 0
    fit = fit_briefly(Model("p(y, n) ~ x", data, "binomial"))
    np.testing.assert_allclose(fit.loo().elpd_i[:10], 0, atol=1e-12)
    assert (fit.loo().pareto_k[:10] == 0).all()
    assert np.isfinite([fit.check_dispersion().ratio, fit.r2()["mean"].item()]).all()


def test_compare():
    data = simulated("lognormal")
    right, wrong = (fit_briefly(Model("y ~ x + f", data, family)) for family in ("lognormal", "gaussian"))
    table = auglm.compare({"wrong": wrong, "right": right.loo()})
    assert list(table.index) == ["right", "wrong"]
    assert table.loc["wrong", "elpd_diff"] == pytest.approx(wrong.loo().elpd - right.loo().elpd)
    for other, message in [
        (fit_briefly(Model("log(y) ~ x", data)), "same response"),
        (fit_briefly(Model("y ~ x", data.iloc[1:])), "120 rows and 'b' has 119"),
        (right.model, "must be a Fit"),
    ]:
        with pytest.raises(ValueError, match=message):
            auglm.compare({"a": right, "b": other})
    with pytest.raises(ValueError, match="by name"):
        auglm.compare([right, wrong])


def test_loo_blames_no_row_that_is_fitted_with_certainty():
    model = Model("y ~ z + I(z**2)", auglm.datasets.load("quadratic_probit"), "bernoulli", link="probit")
    found = model.fit(**QUIET).loo()
    assert not found.warning and (found.pareto_k <= 0.7).all()


def test_compare_pairs_rows_however_they_are_ordered():
    data = simulated("bernoulli")
    small = fit_briefly(Model("y ~ x", data, "bernoulli")).loo()
    by_outcome = data.copy()  # the same responses in each place, so that they give no sign of the shuffle
    by_outcome.loc[data.y == 1] = data[data.y == 1].iloc[::-1].set_axis(data.index[data.y == 1])
    for other in (data.sort_index(), data.sort_index().reset_index(drop=True), by_outcome):
        large = fit_briefly(Model("y ~ x + f", other, "bernoulli")).loo()
        gaps = small.elpd_i.values[np.argsort(data.x.values)] - large.elpd_i.values[np.argsort(other.x.values)]
        assert auglm.compare({"a": small, "b": large}).dse.max() == pytest.approx(np.sqrt(len(gaps)) * gaps.std())


@pytest.mark.filterwarnings("ignore::auglm.ConvergenceWarning", "ignore:Comparing")
def test_compare_refuses_scores_of_different_things():
    data = simulated("bernoulli")
    binary = fit_briefly(Model("y ~ x", data, "bernoulli"))
    folded = [binary.model.kfold(2, draws=100, chains=2, progressbar=False, random_seed=seed) for seed in (1, 2)]
    for a, b, message in [
        (binary, fit_briefly(Model("y ~ x", data)), "probability and the other a density"),
        (binary, fit_briefly(Model("p(y, n) ~ x", data, "binomial")), "same trials"),
        (*folded, "different folds"),
    ]:
        with pytest.raises(ValueError, match=message):
            auglm.compare({"a": a, "b": b})
    assert len(auglm.compare({"a": folded[0], "b": folded[0], "c": fit_briefly(Model("y ~ x", data, "poisson"))})) == 3


def test_compare_names_the_model_with_an_influential_row():
    data = simulated("gaussian")
    data.loc[150, ["x", "y"]] = [30, -30]
    with pytest.warns(UserWarning, match="row 150 .* of 'line'"):
        auglm.compare({"line": Model("y ~ x", data).fit(**QUIET), "flat": Model("y ~ 1", data).fit(**QUIET)})


def share_inside(ax):
    ends = np.array(ax.collections[0].get_segments())[:, :, 1]
    dots = ax.lines[-1].get_ydata()
    return np.mean((ends[:, 0] <= dots) & (dots <= ends[:, 1]))


def test_calibration_passes_a_right_mixed_model_and_fails_a_wrong_curve():
    rng = np.random.default_rng(0)
    x, g = rng.standard_normal(1200), np.arange(1200) // 4
    eta = 1.2 * rng.standard_normal(300)[g] + rng.logistic(size=1200)
    right = fit_briefly(Model("y ~ x + (1 | g)", {"y": eta + x > 0, "x": x, "g": g}, "bernoulli"))
    wrong = fit_briefly(Model("y ~ x + (1 | g)", {"y": eta + 2 * x + 2 * x**2 > 2, "x": x, "g": g}, "bernoulli"))
    assert share_inside(right.plot_check()) >= 0.9 > share_inside(wrong.plot_check())


@pytest.mark.parametrize(("family", "modelled"), EVERY_LAW)
def test_the_true_model_passes_the_check_of_dispersion(family, modelled):
    assert example(family, modelled=modelled)[0].check_dispersion(random_seed=1).verdict == "consistent"


def test_the_wrong_dispersion_is_flagged():
    over = fit_briefly(Model("y ~ x + f", simulated("negative_binomial", 400), "poisson")).check_dispersion()
    under = fit_briefly(Model("y ~ x + offset(log(n))", simulated("binomial", 400), "poisson")).check_dispersion()
    assert (over.verdict, under.verdict) == ("overdispersed", "underdispersed")
    assert under.ratio < 0.6 < 1.5 < over.ratio and "overdispersed" in repr(over)


def test_groups_are_added_to_idata_only_on_request():
    fit = fit_briefly(example("poisson")[0].model)
    fit.loo(), fit.predict(kind="response")
    assert list(fit.idata) == ["posterior", "sample_stats", "observed_data"]
    idata = fit.extend_idata("posterior_predictive", "prior_predictive", random_seed=4)
    assert idata is fit.idata and idata.posterior_predictive["y"].equals(fit.predict(kind="response", random_seed=4))
    assert list(idata.prior.data_vars) == list(idata.posterior.data_vars) and idata.prior_predictive["y"].ndim == 3
    with pytest.raises(ValueError, match="Did you mean 'log_likelihood'"):
        fit.extend_idata("loglikelihood")
