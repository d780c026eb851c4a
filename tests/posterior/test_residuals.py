"""Residuals, calibration, marginal R² and the prior's part in a fit."""

import arviz as az
import numpy as np
import pytest
import xarray as xr
from posterior.examples import FAMILIES, example, fit_briefly, simulated
from scipy import stats

from auglm import Model, Prior
from auglm.posterior.residuals import Calibration, one_draw


@pytest.mark.parametrize("family", FAMILIES)
def test_residuals_of_a_right_model_are_standard_normal(family):
    fit, data = example(family)
    residuals = fit.residuals(random_seed=1)
    assert residuals.index.equals(data.index) and stats.kstest(residuals, "norm").pvalue > 0.001


def test_residuals_keep_their_variance_with_an_effect_for_every_two_rows():
    rng, g = np.random.default_rng(0), np.arange(2000) // 2
    y = 2 * rng.standard_normal(1000)[g] + rng.standard_normal(2000)
    residuals = fit_briefly(Model("y ~ (1 | g)", {"y": y, "g": g})).residuals(random_seed=1).to_numpy()
    # Those about the posterior mean would have a correlation near -0.8 within a group.
    assert abs(residuals.var() - 1) < 4 / np.sqrt(1000) > abs(np.corrcoef(residuals[::2], residuals[1::2])[0, 1])


def test_residuals_of_censored_rows_and_of_an_outlier():
    data = simulated("gaussian", 600).assign(c=lambda d: d.y > 1, y=lambda d: d.y.clip(upper=1))
    residuals = fit_briefly(Model("y | cens(c) ~ x + f", data)).residuals(random_seed=1)
    assert stats.kstest(residuals, "norm").pvalue > 0.001
    y = np.append(np.random.default_rng(0).standard_normal(599), 1e6)
    assert fit_briefly(Model("y ~ 1", {"y": y})).residuals(random_seed=1).iloc[-1] == pytest.approx(600**0.5, 0.15)


def test_one_dot_in_five_leaves_its_80_percent_band_in_a_binary_mixed_model():
    rng, g = np.random.default_rng(0), np.arange(3000) // 3
    x = rng.standard_normal(3000)
    y = x + 1.5 * rng.standard_normal(1000)[g] + rng.logistic(size=3000) > 0
    fit = fit_briefly(Model("y ~ x + (1 | g)", {"y": y, "x": x, "g": g}, "bernoulli"))
    specification, posterior = fit._specification, fit._run.posterior
    checks = [Calibration.of(specification, one_draw(specification, posterior, rng), (0.1, 0.9)) for _ in range(100)]
    _, dots, lower, upper = np.hstack(checks)
    assert 0.74 < np.mean((lower <= dots) & (dots <= upper)) < 0.9  # the ends of a discrete band add a little


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_marginal_r2_has_its_closed_form_on_many_rows(family):
    data = simulated(family, 900)
    fit = fit_briefly(Model("y ~ x + (1 | g)", data, family))
    d = fit.draws()
    eta, v = d[["Intercept"]].to_numpy() + np.outer(d.x, data.x), d["sd(Intercept|g)"].to_numpy() ** 2
    if family == "gaussian":
        means, noise = eta, v + d.sigma**2
    else:
        means = np.exp(eta + v[:, None] / 2)
        noise = means.mean(axis=1) + np.expm1(v) * (means**2).mean(axis=1)
    explained = means.var(axis=1, ddof=1)
    np.testing.assert_allclose(fit.r2().draws["marginal R2"], explained / (explained + noise), atol=0.003)


def test_prior_sensitivity_is_arviz_s_on_densities_written_by_hand():
    data = simulated("gaussian")
    priors = {
        "coefficients": Prior("Normal", mu=0, sigma=0.1),
        "sigma": Prior("Gamma", alpha=3, beta=2),
        "sd(g)": Prior("HalfNormal", sigma=0.3),
        "cor(g)": Prior("LKJ", eta=3),
    }
    fit = fit_briefly(Model("y ~ x + (x | g)", data, priors=priors))
    d, idata = fit.draws(), fit.extend_idata("log_likelihood")
    log_prior = stats.norm.logpdf(d[["Intercept", "x"]], 0, 0.1).sum(axis=1) + stats.gamma.logpdf(d.sigma, 3, scale=0.5)
    log_prior += stats.halfnorm.logpdf(d.filter(like="sd("), 0, 0.3).sum(axis=1)
    log_prior += 2 * np.log(1 - d["cor(Intercept,x|g)"].to_numpy() ** 2)
    idata["log_prior"] = xr.Dataset({"all": idata.posterior["sigma"].copy(data=log_prior.reshape(2, -1))})
    table = fit.prior_sensitivity()
    for group in ("prior", "likelihood"):
        theirs = az.psense(idata, var_names=["coefficients"], group=group)["coefficients"]
        np.testing.assert_allclose(table[group].iloc[:2], theirs, rtol=0.02)
    assert table.loc["x", "diagnosis"] == "the prior decides"  # the groups' own slopes take up what it leaves
    tight = fit_briefly(Model("y ~ x", data, priors={"x": priors["coefficients"]}))
    assert "conflict" in tight.prior_sensitivity().loc["x", "diagnosis"]
    assert not example("gaussian", "x + f")[0].prior_sensitivity()["diagnosis"].str.len().any()
