"""Survival times, latent variables, and what else the new kinds of response must do from end to end."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from laws import PLAIN
from monte_carlo import assert_follows, by_chain, simulated
from scipy import stats

import auglm
from auglm import Model, Prior
from auglm.posterior.survival import kaplan_meier, turnbull


@pytest.fixture(scope="module")
def followed():
    """With delayed entry."""
    _, data = simulated("weibull", n=200, other=1.5, sd=0.3)
    data = data.assign(entry=0.3 * (data.w > 0), event=data.y < 2.5, y=data.y.clip(upper=2.5), arm=1 * (data.x > 0))
    data = data[data.y > data.entry]
    return Model("Surv(entry, y, event) ~ arm + (1 | g)", data, "weibull").fit(500, random_seed=0), data


def test_survival_and_ratios_are_the_weibulls(followed):
    fit, _ = followed
    draws, table = fit.draws(), fit.survival([0, 1, 2.5], {"arm": [0, 1]}, groups="none")
    for arm, time in table.index:
        law = PLAIN["weibull"](1, np.exp(draws.Intercept + arm * draws.arm), np.log(draws["shape"]))
        np.testing.assert_allclose(table.draws[arm, time], law.sf(time))
    assert fit.ratios().columns.name == "time ratio" and fit.ratios("hazard").columns.name == "hazard ratio"
    np.testing.assert_allclose(fit.ratios("hazard").draws["arm"], np.log(table.draws[1, 1]) / np.log(table.draws[0, 1]))
    with pytest.raises(ValueError, match=r"column that trunc\(\) reads"):
        fit.predict({"arm": [0]}, groups="none")


def test_every_answer_and_picture_works_after_loading(followed, tmp_path):
    fit, data = followed
    fit.save(tmp_path / "fit.nc")
    loaded = pickle.loads(pickle.dumps(auglm.load(tmp_path / "fit.nc")))
    np.testing.assert_allclose(loaded.log_likelihood(data), fit.log_likelihood())
    assert loaded.average(data)["mean"].item() == pytest.approx(fit.predict().mean().item())
    assert loaded.check_dispersion(random_seed=0).verdict == "consistent"
    assert loaded.marginal_effects(groups="average")["q2.5"].item() > 0
    for ax in (loaded.plot_survival(by="arm"), loaded.plot_survival({"arm": [0, 1]}, groups="average")):
        assert [line.get_drawstyle() for line in ax.lines] == ["default"] * 2 + ["steps-post"] * 2
        for curve, steps in zip(ax.lines[:2], ax.lines[2:], strict=True):
            assert np.abs(np.interp(steps.get_xdata(), *curve.get_data()) - steps.get_ydata()).max() < 0.15
    assert "Kaplan-Meier" in loaded.plot_check().get_legend().get_texts()[0].get_text()
    loaded.plot_curve(), loaded.model.graph()
    plt.close("all")


def test_the_estimates_from_data_alone_are_scipys():
    rng = np.random.default_rng(0)
    time, event, k = rng.integers(1, 15, 60) * 1.0, rng.random(60) < 0.7, rng.integers(1, 4, 60)
    expected = stats.ecdf(stats.CensoredData.right_censored(time.repeat(k), ~event.repeat(k))).sf
    times, above = kaplan_meier(time, event, np.zeros(60), k)
    np.testing.assert_allclose(above, expected.evaluate(times))
    times, above = turnbull(time - 0.5 * event, np.where(event, time, np.inf), k)
    np.testing.assert_allclose(above, expected.evaluate(times), atol=1e-4)
    late = kaplan_meier(np.array([1.0, 2, 3, 4]), np.ones(4, bool), np.array([0, 0, 1.0, 2.5]), np.ones(4))[1]
    np.testing.assert_allclose(late, [1 / 2, 1 / 4, 1 / 8, 0])


def test_default_priors_suit_heavy_censoring():
    """Nearly all the recorded times are equal, and far below the typical time."""
    rng = np.random.default_rng(0)
    log_time = rng.normal(4, 2, 4000)
    data = pd.DataFrame({"time": np.exp(log_time.clip(max=0)), "event": log_time < 0})
    draws = Model("Surv(time, event) ~ 1", data, "lognormal").fit(300, random_seed=0).draws()
    best = stats.norm.fit(stats.CensoredData.right_censored(np.log(data.time), ~data.event))
    assert (np.abs(draws.median() - list(best)) < 0.3 * draws.std()).all()


def test_latent_variables_say_what_they_should():
    _, data = simulated("gaussian", n=40)
    data = data.assign(c=-1 * (data.y < 2.7), floored=data.y.clip(2.7), wild=data.y + 20 * (data.index == 5), s=1e-3)

    def latent(left, family="gaussian"):
        fit = Model(f"{left} ~ x", data, family).fit(500, sampler="gibbs", keep_latent=True, random_seed=0)
        plt.close(fit.plot_latent().figure)
        return fit.idata["latent"]

    v = latent("floored | cens(c)")["v"].to_numpy()
    assert (v[..., data.c < 0] < 2.7).all() and (v == data.y.to_numpy())[..., data.c == 0].all()
    weights = latent("wild", "student_t")["lambda"].mean(["chain", "draw"]).to_numpy()
    assert weights[5] < 0.01 < 0.1 < np.delete(weights, 5).min()
    assert np.abs(latent("y | se(s, sigma=TRUE)")["v"] - data.y.to_numpy()).max() < 0.01


@pytest.mark.parametrize(("sizes", "apart"), [((10, 10), 30), ((16, 15), 200), ((27, 3), 1e4)])
def test_a_t_gives_each_cluster_its_mass(sizes, apart):
    y = np.repeat([0, apart], sizes) + np.random.default_rng(1).normal(size=sum(sizes))
    priors = {
        "Intercept": Prior("Normal", sigma=300),
        "sigma": Prior("LogNormal", sigma=0.5),
        "nu": Prior("LogNormal", mu=-0.5, sigma=0.3),
    }
    draws = Model("y ~ 1", {"y": y}, "student_t", priors=priors).fit(random_seed=0).draws()
    grid = np.union1d(np.linspace(-4, 4, 100) + np.c_[[0, apart]], np.linspace(-apart, 2 * apart, 100))
    log_sigma, log_nu = np.ix_(np.linspace(-2.5, 4, 25), np.linspace(-2, 1, 15))
    of_rows = stats.t.logpdf(y[:, None, None, None], np.exp(log_nu), grid[:, None, None], np.exp(log_sigma)).sum(axis=0)
    joint = of_rows + stats.norm.logpdf(log_sigma, 0, 0.5) + stats.norm.logpdf(log_nu, -0.5, 0.3)
    log_density = np.logaddexp.reduce(joint.reshape(len(grid), -1), axis=1) + stats.norm.logpdf(grid, 0, 300)
    assert_follows(by_chain(draws, "Intercept"), grid, log_density)


@pytest.mark.parametrize(
    ("left", "family", "note"),
    [
        ("y", "hurdle_poisson", "no zeros"),
        ("I(0 * y)", "hurdle_gamma", "all zeros"),
        ("I(0 * y)", "zero_inflated_poisson", "all zeros"),
        ("I(y / 10)", "zero_one_inflated_beta", "no 0s or 1s"),
        ("Surv(y, 0)", "weibull", "Every row is censored"),
    ],
)
def test_data_that_leave_a_part_to_the_prior_get_a_note_and_a_fit(left, family, note):
    with pytest.warns(auglm.IdentificationWarning) as caught:
        model = Model(f"{left} ~ 1", {"y": [1, 2, 3, 4, 5, 6, 2, 3]}, family)
    assert any(note in str(warning.message) for warning in caught)
    draws = model.fit(random_seed=0).draws()
    if "hu" in draws:  # Beta(1, 1) is conjugate
        grid, zeros = np.linspace(0, 1, 2001), 8 * ("0 *" in left)
        assert_follows(by_chain(draws, "hu"), grid, stats.beta.logpdf(grid, 1 + zeros, 9 - zeros))
