"""The exercises of Corradin's and Talluto's lectures, with their numbers.

`cases/` holds each model with Stan's posterior. Data that this project may not carry are read from `../shared`.
"""

import json
import re
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import expit, log_ndtr, ndtr

import auglm
from auglm import Model, Prior
from auglm.display.graph import model_graph
from auglm.display.markup import plain

TESTS = Path(__file__).resolve().parent
SHARED = TESTS.parent.parent / "shared" / "reference" / "data"
TOLERANCE = 4.5
TURNING_POINT = "-z / (2 * `I(z**2)`)"
pytestmark = pytest.mark.filterwarnings("ignore:Dropped", "ignore:Pareto k")


@pytest.fixture(autouse=True)
def _no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@cache
def case(name):
    found = json.loads((TESTS / "cases" / f"{name}.json").read_text(encoding="utf-8"))
    if (stem := found["data"].removesuffix(".csv")) in auglm.datasets.DESCRIPTIONS:
        data = auglm.datasets.load(stem)
    elif (SHARED / found["data"]).exists():
        data = pd.read_csv(SHARED / found["data"], sep=";" if stem == "Howell1" else ",")
    else:
        pytest.skip(f"{found['data']} is not part of this project")
    data = data.query(found["query"]) if found["query"] else data
    priors = {key: Prior(law, **values) for key, (law, values) in found["priors"].items()}
    return Model(found["formula"], data, found["family"], found["link"], priors), data, found["posterior"]


def quietly(model, **options):
    return model.fit(random_seed=1, progressbar=False, **options)


def assert_mean(draws, expected, error=0.0):
    """Of draws shaped (chain, draw), within Monte Carlo error."""
    x = np.asarray(draws, dtype=float)
    assert abs(x.mean() - expected) <= TOLERANCE * np.hypot(x.std() / np.sqrt(array_stats.ess(x, method="mean")), error)


def checked(name, **options):
    """The case's fit and data, once its means and variances have matched Stan's."""
    model, data, posterior = case(name)
    fit = quietly(model, **options)
    labels = {re.sub(r"[\s\[\]]", "", label).replace("**", "^"): label for label in fit.draws()}
    for label, stan in posterior.items():
        z = (fit.derive(f"`{labels[re.sub(r'[\s\[\]]', '', label)]}`").to_numpy() - stan["mean"]) / stan["sd"]
        assert_mean(z, 0, stan["ess"] ** -0.5)
        assert_mean(z**2, 1, np.std(z**2) * stan["ess"] ** -0.5)
    return fit, data


def quadrature(name, log_cdf):
    """The quadratic models' posterior on Sobol points, as coefficients shaped (3, point) and weights."""
    model, data, posterior = case(name)
    proposal = stats.logistic(*np.array([[[s["mean"]], [s["sd"]]] for s in posterior.values()]).swapaxes(0, 1))
    beta = proposal.ppf(stats.qmc.Sobol(3, seed=0).random(2**17).T)
    signs = 2 * data.y.to_numpy()[:, None] - 1
    log_p = log_cdf(signs * np.vander(data.z, 3, increasing=True) @ beta).sum(axis=0) - (beta**2).sum(axis=0) / 2000
    weights = np.exp(log_p - log_p.max()) / proposal.pdf(beta).prod(axis=0)
    return beta, weights / weights.sum()


# Corradin


def test_probit_by_albert_chib():
    model, data, _ = case("probit_quadratic")
    lecture = Model(
        model.formula, data, "bernoulli", "probit", {"coefficients": Prior("MvNormal", cov=1000 * np.eye(3))}
    )
    with pytest.warns(auglm.ConvergenceWarning):  # the lecture's run is too short for this sampler
        short = quietly(lecture, sampler="gibbs", draws=1000, tune=200)
    assert_mean(short.derive("Intercept"), case("probit_quadratic")[2]["Intercept"]["mean"])

    fit, _ = checked("probit_quadratic", sampler="gibbs", thin=50)
    beta, weights = quadrature("probit_quadratic", log_ndtr)
    assert [ax.get_title() for ax in fit.plot_marginals().axes] == ["Intercept", "z", "I(z**2)"]
    assert fit.hypothesis("z > 0")["probability"].item() == pytest.approx(weights @ (beta[1] > 0), abs=1e-3)
    assert_mean(fit.predict({"z": [2.0]})[..., 0], weights @ ndtr([1, 2, 4] @ beta))


def test_logit_by_polya_gamma():
    fit, _ = checked("logit_quadratic", sampler="gibbs", thin=10)
    beta, weights = quadrature("logit_quadratic", lambda eta: -np.logaddexp(0, -eta))
    assert_mean(fit.predict({"z": [2.0]})[..., 0], weights @ expit([1, 2, 4] @ beta))

    def mass_below(values, point):
        return weights @ (values < point)

    z, median = fit.plot_curve("z").lines[0].get_xydata()[60]
    assert mass_below(expit([1, z, z**2] @ beta), median) == pytest.approx(0.5, abs=0.04)
    turning = -beta[1] / (2 * beta[2])
    row = fit.summary(TURNING_POINT).iloc[0]
    for column, mass in {"q2.5": 0.025, "median": 0.5, "q97.5": 0.975}.items():
        assert abs(mass_below(turning, row[column]) - mass) < TOLERANCE * np.sqrt(mass * (1 - mass) / row.ess_tail)
    claim = fit.hypothesis(f"{TURNING_POINT} > 0.5")["probability"].item()
    assert claim == pytest.approx(1 - mass_below(turning, 0.5), abs=TOLERANCE * 0.5 / np.sqrt(row.ess_bulk))
    assert f"median {row['median']:.3f}" in fit.plot_derived(TURNING_POINT).get_title()


def test_poisson_by_hamiltonian_monte_carlo():
    fit, data = checked("poisson_counts", sampler="split_hmc", draws=1000, tune=1000)
    stan, ratios = case("poisson_counts")[2]["z2"], fit.ratios(prob=0.9)
    np.testing.assert_allclose(np.log(ratios.loc["z2", ["q5", "q95"]]), [stan["q05"], stan["q95"]], atol=stan["sd"] / 4)
    assert fit.contrast({"z2": 1}, {"z2": 0}).loc["ratio", "median"] == pytest.approx(ratios.loc["z2", "median"])
    assert fit.check_dispersion(random_seed=1).verdict == "consistent"

    power = quietly(Model("y ~ z1 + log(length)", data.assign(length=np.exp(data.z2)), "poisson"))
    doubling = power.predict({"z1": [0, 0], "length": [3, 6]})
    np.testing.assert_allclose(doubling[..., 1] / doubling[..., 0], power.derive("2 ** `log(length)`"))
    assert power.summary().loc["log(length)", "mean"] == pytest.approx(stan["mean"], abs=stan["sd"] / 4)


def test_zero_inflation_and_overdispersion():
    inflated, data = checked("zip_articles")
    fits = {family: quietly(Model(inflated.model.formula, data, family)) for family in ("poisson", "negative_binomial")}
    assert fits["poisson"].check_dispersion(random_seed=1).verdict == "overdispersed"
    zeros = [(fit.predict(kind="response", random_seed=1) == 0).mean() for fit in (fits["poisson"], inflated)]
    assert zeros[0] + 0.05 < zeros[1] == pytest.approx((data.art == 0).mean(), abs=0.02)
    assert list(auglm.compare(fits | {"inflated": inflated}).index) == ["negative_binomial", "inflated", "poisson"]


def test_gamma_has_a_constant_coefficient_of_variation():
    fit, data = checked("gamma_positive")
    relative = fit.predict(kind="response", random_seed=1) / fit.predict()
    for half in (data.z1 < 0, data.z1 >= 0):
        assert_mean(((relative.isel(row=half.to_numpy()) - 1) ** 2).mean("row") * fit.derive("shape"), 1)
    lognormal = quietly(Model(fit.model.formula, data, "lognormal"))
    assert abs(auglm.compare({"gamma": fit, "lognormal": lognormal})["elpd_diff"]).max() < 10
    np.testing.assert_allclose(lognormal.ratios()["median"], fit.ratios()["median"], rtol=0.05)


def test_computer_prices():
    fit, data = checked("gamma_computers")
    assert fit.ratios().loc["premium[yes]", "median"] == pytest.approx(np.exp(-0.237), abs=0.002)
    assert fit.predict_intervals()["mean"].mean() == pytest.approx(data.price.mean(), rel=0.002)


def test_the_lognormal_mean_includes_half_the_variance():
    fit, data = checked("lognormal_food")
    np.testing.assert_allclose(fit.predict(), np.exp(fit.predict(kind="linear") + fit.derive("sigma**2 / 2")))


def test_linear_mixed_model_by_gibbs():
    fit, _ = checked("gaussian_two_groups", sampler="gibbs")
    summary = fit.summary(group_effects=True)
    assert summary.ess_bulk.min() > 2000 and summary.r_hat.max() < 1.01
    drawn = [ax.lines[-1].get_xdata()[::-1] for ax in fit.plot_effects().axes]
    np.testing.assert_allclose(drawn, [[2, -2], [4, -4]], atol=0.15)

    row = {"z1": 2.2, "z2": -1.1, "z3": 1.4, "z4": -0.7}
    known = fit.predict_intervals(pd.DataFrame(row | {"group": [1, 2]}), "response", random_seed=1)
    np.testing.assert_allclose(known["mean"], [-7.98, -7.83], atol=0.1)
    np.testing.assert_allclose(known["sd"], 1.05, atol=0.06)
    new = fit.predict_intervals(pd.DataFrame([row]), "response", groups="new", random_seed=1)
    assert new["sd"].item() == pytest.approx(49.5, abs=TOLERANCE * 49.5 / np.sqrt(2 * 4000))


@pytest.mark.parametrize("name", ["logit_card", "gaussian_nested", "poisson_ticks"])
def test_mixed_glms(name):
    checked(name)


def test_more_than_two_classes():
    from statsmodels.api import MNLogit

    data = auglm.datasets.load("penguins").dropna()
    model = Model("species ~ bill_length_mm", data, "categorical", priors={"coefficients": Prior("Flat")})
    summary = quietly(model).summary()
    likeliest = MNLogit(data.species.astype("category").cat.codes, model.design_matrix()).fit(disp=False)
    assert list(summary.index[::2]) == ["Chinstrap_Intercept", "Gentoo_Intercept"]
    errors = likeliest.bse.to_numpy().T.ravel()
    np.testing.assert_array_less(np.abs(summary["median"] - likeliest.params.to_numpy().T.ravel()), errors / 2)
    np.testing.assert_allclose(summary["sd"], errors, rtol=0.1)


# Talluto


def test_linear_regression():
    fit, _ = checked("gaussian_gentoo")
    for label, by_quadrature in {"Intercept": 5.063, "bill_length_mm": 0.2088, "sigma": 0.7569}.items():
        assert_mean(fit.derive(label), by_quadrature, by_quadrature * 1e-4)
    assert_mean(fit.derive("(Intercept - 5.063)**2"), 1.066**2)


def test_the_model_as_a_graph():
    model = case("gaussian_gentoo")[0]
    graph = model_graph(model._specification)
    (branch,) = graph.branches
    nodes = [graph.response, *graph.constants, branch.linked, branch.predictor, *branch.parameters, *branch.columns]
    assert {plain(node.label): (node.known, node.stochastic, plain(node.caption)) for node in nodes} == {
        "bill_depth_mm[i]": (True, True, "~ Normal(mu[i], sigma²)"),
        "sigma": (False, True, "~ Exponential(rate 0.1)"),
        "mu[i]": (False, False, "mu[i] = eta[i]"),
        "eta[i]": (False, False, ""),
        "b[Intercept]": (False, True, "~ Normal(0, 10²)"),
        "b[bill_length_mm]": (False, True, "~ Normal(0, 5²)"),
        "bill_length_mm[i]": (True, False, ""),
    }
    assert len(model.graph().get_legend().get_texts()) == 4


def test_a_curve():
    fit, data = checked("gaussian_howell_curve")
    assert_mean(
        fit.derive(f"weight + 2 * {data.weight.mean()} * `I(weight**2)`"), fit.marginal_effects()["mean"].item()
    )
    weight, height = fit.plot_curve("weight").lines[0].get_data()
    stan = [case("gaussian_howell_curve")[2][label]["mean"] for label in ("I(weight^2)", "weight", "Intercept")]
    np.testing.assert_allclose(height, np.polyval(stan, weight), atol=0.3)


def test_an_interaction():
    fit, data = checked("gaussian_howell_interaction")
    young, old = (fit.marginal_effects("weight", data.assign(age=age))["mean"].item() for age in (5, 45))
    assert (old - young) / 40 == pytest.approx(fit.draws()["weight:age"].mean())


def test_dummy_coding():
    fit, data = checked("gaussian_species")
    matrix = fit.model.design_matrix()
    assert matrix["species[Gentoo]"].equals(1.0 * (data.species == "Gentoo")[matrix.index])
    lines = [line for line in fit.plot_curve("bill_length_mm", by="species").lines if line.get_linestyle() == "-"]
    slopes = [np.polyfit(*line.get_data(), 1)[0] for line in lines]
    np.testing.assert_allclose(slopes, [0.193, 0.215, 0.197], atol=0.004)


@pytest.mark.parametrize("link", ["identity", "logit"])
def test_hemlock_deaths_are_overdispersed(link):
    fit, data = checked(f"{link}_tsuga")
    p = fit.predict_intervals()["mean"]
    assert p.between(0, 1, "neither").all() and fit.hypothesis("tot_annual_pp < 0")["probability"].item() > 0.99
    pearson = ((data.died - data.n * p) ** 2 / (data.n * p * (1 - p))).mean()
    check = fit.check_dispersion(random_seed=1)
    assert check.verdict == "overdispersed" and check.probability == 0 and check.ratio == pytest.approx(pearson, 0.02)


def test_poisson_with_exposure():
    fit, data = checked("poisson_exposure")
    totals = data.groupby("District")[["Claims", "Holders"]].sum()
    rates = fit.predict_intervals({"District": totals.index, "Holders": 1})
    np.testing.assert_allclose(rates["mean"], totals.Claims / totals.Holders, rtol=0.005)


def test_negative_binomial_variance():
    fit, _ = checked("negbin_quine")
    mu, y = fit.predict(), fit.predict(kind="response", random_seed=1)
    assert_mean(((y - mu) ** 2 / (mu + mu**2 / fit.derive("phi"))).mean("row"), 1)


@pytest.mark.parametrize("name", ["beta_gasoline", "beta_food_precision"])
def test_beta(name):
    fit, _ = checked(name, draws=4000)
    mu, phi, y = fit.predict(), fit.predict(kind="phi"), fit.predict(kind="response", random_seed=1)
    assert stats.kstest(stats.beta.cdf(y, mu * phi, (1 - mu) * phi).ravel(), "uniform").pvalue > 1e-3


def test_gamma_with_the_inverse_link():
    fit, _ = checked("gamma_inverse")
    np.testing.assert_allclose(fit.predict() * fit.predict(kind="linear"), 1)


def test_gamma_with_a_constant_variance():
    fit, data = checked("gamma_constant_variance")
    squares = (fit.predict(kind="response", random_seed=1) - fit.predict()) ** 2 / fit.derive("variance")
    for row in (data.income.argmin(), data.income.argmax()):
        assert_mean(squares.isel(row=row), 1)
