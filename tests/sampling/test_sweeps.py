"""Starting values, single sweeps and parameter expansion, against the conditionals written out in NumPy."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
from monte_carlo import TOLERANCE, assert_follows, by_chain, simulated
from scipy import stats

import auglm
from auglm import Model, Prior

pytestmark = pytest.mark.filterwarnings("ignore::auglm.ConvergenceWarning", "ignore::auglm.IdentificationWarning")

B0, SIGMA0 = np.array([0.5, -1.0]), np.array([[2.0, 0.6], [0.6, 1.0]])
PRIOR = {"coefficients": Prior("MvNormal", mu=B0, cov=SIGMA0)}


def lecture():
    priors = {"coefficients": Prior("Normal", sigma=1000**0.5)}
    return Model("y ~ z + I(z**2)", auglm.datasets.load("quadratic_probit"), "bernoulli", "probit", priors)


@pytest.mark.parametrize(
    ("name", "link", "expand"),
    [
        ("binomial", "probit", False),
        ("binomial", "probit", True),
        ("binomial", "logit", False),
        ("gaussian", None, False),
    ],
)
@pytest.mark.parametrize("grouped", [False, True])
def test_a_sweep_gives_the_conditional_of_the_textbook(name, link, expand, grouped):
    left, data = simulated(name, link, n=40, groups=3)
    data = data.sort_values("g").assign(x=lambda frame: 5 + 3 * frame.x)  # the sampler reorders and centres these
    model = Model(f"{left} ~ x + offset(w)" + " + (1 | g)" * grouped, data, name, link, PRIOR)
    W = np.column_stack([model.design_matrix(), np.eye(3)[data.g][:, : 3 * grouped]])
    for sweep in islice(model.sweeps(random_seed=1, expand=expand), 3):
        if name == "gaussian":
            omega, kappa = np.full(40, sweep.draw["sigma"] ** -2), data.y / sweep.draw["sigma"] ** 2
        else:
            assert sweep.latent.index.equals(data.index)
            omega, kappa = (data.n, sweep.latent) if link == "probit" else (sweep.latent, data.y - data.n / 2)
        P0 = np.eye(W.shape[1]) / sweep.draw.get("sd(Intercept|g)", 1) ** 2
        P0[:2, :2] = np.linalg.inv(SIGMA0)
        V = np.linalg.inv(P0 + W.T * np.asarray(omega) @ W)
        mean = V @ (P0[:, :2] @ B0 + W.T @ (kappa - omega * data.w))
        np.testing.assert_allclose(sweep.covariance, V[:2, :2], rtol=1e-7)
        np.testing.assert_allclose(sweep.mean[["Intercept", "x"]], mean[:2], rtol=1e-7)


@pytest.mark.parametrize("expand", [False, True])
def test_the_sweeps_are_those_of_a_fit(expand):
    model, options = lecture(), {"init": {"z": 3}, "random_seed": 4, "expand": expand}
    fit = model.fit(20, tune=0, chains=1, sampler="gibbs", **options)
    np.testing.assert_allclose([sweep.draw for sweep in islice(model.sweeps(**options), 20)], fit.draws(), rtol=1e-9)


def test_each_class_has_its_own_weights():
    _, data = simulated("categorical")
    model = Model("y ~ x", data, "categorical", priors={"coefficients": Prior("Normal", sigma=2)})
    sweep, X = next(model.sweeps(random_seed=0)), model.design_matrix().to_numpy()
    for k, omega in enumerate(sweep.latent.to_numpy().T):
        own = slice(2 * k, 2 * k + 2)
        np.testing.assert_allclose(sweep.covariance.iloc[own, own], np.linalg.inv(np.eye(2) / 4 + X.T * omega @ X))


@pytest.mark.parametrize("right", ["x", "x + (w | g)", "s(x, k=5) + (1 | ar1(g))", "x + (1 | rw1(g))"])
def test_any_draw_can_be_a_start_and_other_values_stay(right):
    model = Model(f"y ~ {right}", simulated("gaussian", sd=1.0)[1])
    draw = next(model.sweeps(random_seed=1)).draw
    np.testing.assert_allclose(model.sweeps(draw, random_seed=2).start, draw, rtol=1e-5, atol=1e-8)
    usual, some = model.sweeps(random_seed=3).start, {"Intercept": 0.0, "sigma": 250.0}
    np.testing.assert_allclose(model.sweeps(some, random_seed=3).start, pd.Series(dict(usual) | some), 1e-5, 1e-8)


def test_ordered_classes_and_weights():
    data = simulated("gaussian")[1].assign(y=lambda frame: pd.qcut(frame.y, 4, False), k=np.arange(80) % 3)
    model = Model("y ~ I(x + 3)", data, "cumulative", "probit")
    start = model.sweeps(random_seed=1).start + [0.5, 0, 0, 0.25]
    sweeps = model.sweeps(start.iloc[[0, 3]], random_seed=1)
    np.testing.assert_allclose(sweeps.start, start, rtol=1e-5)
    sweep = next(sweeps)
    np.testing.assert_array_equal(np.searchsorted(sweep.draw.iloc[1:], sweep.latent), data.y)
    np.testing.assert_allclose(sweep.covariance, 1 / (80 * data.x.var(ddof=0)), rtol=0.02)
    with pytest.raises(ValueError):
        model.sweeps({start.index[1]: 100})

    weighted = Model("I(y > 1) | weights(k) ~ x", data, "bernoulli", "probit")
    assert weighted.check_draws(weighted.fit(sampler="gibbs", expand=True, thin=3, random_seed=1).draws(), 2).agree


def test_each_chain_leaves_its_own_start():
    starts = [{"Intercept": 0, "z": 0, "I(z**2)": value} for value in (0, 60)]
    first = lecture().fit(1, tune=0, chains=2, sampler="gibbs", init=starts, random_seed=1).draws()["I(z**2)"]
    assert first[0, 0] < 1 < 10 < first[1, 0]


@pytest.mark.parametrize("far", [3, -40])
def test_the_default_sampler_forgets_a_far_start(far):
    model = lecture()
    assert model.check_draws(model.fit(init={"z": far}, random_seed=1).draws(), random_seed=2).agree


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"init": {"sigmaa": 1}}, "Did you mean 'sigma'"),
        ({"init": {"sigma": -1}}, "cannot start at sigma = -1"),
        ({"init": {"sd(Intercept|g)": 0}}, "cannot start at sd"),
        ({"init": {"x": np.nan}}, "finite number"),
        ({"init": [{"x": 1}]}, "each chain: 4, not 1"),
        ({"init": [1, 2, 3, 4]}, "dict of values"),
        ({"expand": True}, "probit"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        Model("y ~ x + (1 | g)", simulated("gaussian")[1]).fit(**options)


def test_sweeps_of_a_wide_model_are_refused():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 301))).add_prefix("x")
    with pytest.raises(ValueError, match="fewer columns"):
        Model(f"x0 ~ {' + '.join(data.columns[1:])}", data, priors={"slopes": Prior("Horseshoe")}).sweeps()


def test_a_start_outside_the_range_of_the_link_is_refused():
    with pytest.raises(ValueError, match="no density at init"):
        Model("y ~ x", simulated("poisson", "identity")[1], "poisson", "identity").fit(init={"x": 100})


@pytest.mark.parametrize(("mu", "offset", "rows"), [(2.0, 0.0, 6), (-2.0, 0.0, 6), (0.5, -3.0, 6), (1.0, 0.0, 1)])
def test_expansion_is_exact_whatever_the_prior_mean_and_offset(mu, offset, rows):
    data = pd.DataFrame({"y": [1, 0, 2, 1, 3, 1], "n": [1, 1, 3, 2, 3, 1], "o": offset * np.linspace(0, 1, 6)})[:rows]
    priors = {"Intercept": Prior("Normal", mu=mu, sigma=0.7)}
    model, grid = Model("p(y, n) ~ 1 + offset(o)", data, "binomial", "probit", priors), np.linspace(-6, 6, 4001)
    draws = model.fit(10_000, sampler="gibbs", expand=True, random_seed=1).draws()
    of_rows = stats.binom.logpmf(data.y, data.n, stats.norm.cdf(grid[:, None] + data.o.to_numpy())).sum(axis=1)
    assert_follows(by_chain(draws, "Intercept"), grid, of_rows + stats.norm.logpdf(grid, mu, 0.7))


def test_expansion_enters_a_comparison_and_mixes_faster():
    samplers = {"gibbs": {}, "expanded": {"sampler": "gibbs", "expand": True}}
    race = lecture().compare_samplers(samplers, draws=4000, thin=10, random_seed=1, progressbar=False)
    assert race.table["gap"].max() < TOLERANCE
    assert race.table.loc["expanded", "ess"] > 2.5 * race.table.loc["gibbs", "ess"]
