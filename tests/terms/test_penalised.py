"""A term in a file of its own, `tests/ridge.py`, works throughout."""

import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_follows, by_chain
from scipy import stats

import auglm
from auglm import Model, Prior
from auglm.formula.terms import BASES

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(30, 4)), columns=list("abce")).assign(y=lambda d: d.a - d.b / 2 + d.e)
PRIORS = {"Intercept": Prior("Normal", sigma=2), "sd": Prior("HalfNormal"), "sigma": Prior("LogNormal", sigma=0.5)}


@pytest.fixture(autouse=True)
def registered():
    import ridge

    BASES["ridge"] = ridge.Standardised
    yield
    del BASES["ridge"]


@pytest.mark.parametrize("sampler", ["gibbs", "split_hmc"])
def test_the_sd_has_the_posterior_that_quadrature_gives(sampler):
    draws = Model("y ~ ridge(a, b, c)", FRAME, priors=PRIORS).fit(sampler=sampler, random_seed=0).draws()
    Z, sds, sigmas = stats.zscore(FRAME[list("abc")].to_numpy()), np.linspace(0, 4, 400), np.linspace(0.3, 3, 200)
    values, vectors = np.linalg.eigh(Z @ Z.T + 1e3)  # the centred columns are orthogonal to the intercept's
    is_level = np.abs(vectors.sum(axis=0)) > 1
    variances = np.where(is_level, 4 * len(Z), values * sds[:, None, None] ** 2) + sigmas[:, None] ** 2
    log_p = stats.norm.logpdf(FRAME.y.to_numpy() @ vectors, 0, np.sqrt(variances)).sum(axis=2)
    density = np.exp(log_p) @ stats.lognorm.pdf(sigmas, 0.5) * stats.halfnorm.pdf(sds)
    assert_follows(by_chain(draws, "sd(ridge(a, b, c))"), sds, np.log(density))


def test_it_predicts_has_slopes_prints_and_is_saved(tmp_path):
    fit = Model("y ~ ridge(a, b, c)", FRAME).fit(random_seed=0)
    fit.save(tmp_path / "fit.nc")
    loaded = auglm.load(tmp_path / "fit.nc")
    np.testing.assert_allclose(loaded.predict(FRAME[3:5]), fit.predict()[..., 3:5])
    slope = fit.draws()["ridge(a, b, c)[2]"].mean() / FRAME.b.std(ddof=0)
    assert fit.marginal_effects("b").loc["b", "mean"] == pytest.approx(slope)
    assert list(fit.summary().index) == ["Intercept", "sigma", "sd(ridge(a, b, c))"]
    assert "for each column, standardised" in str(fit.model)


@pytest.mark.parametrize("right", ["a:ridge(b, c)", "a - ridge(b)", "log(ridge(a))", "(ridge(a) | C(b > 0))"])
def test_it_can_only_be_added(right):
    with pytest.raises(ValueError, match="can only be added"):
        Model(f"y ~ {right}", FRAME)
