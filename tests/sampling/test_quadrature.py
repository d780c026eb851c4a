"""Awkward posteriors, each against numerical integration of a density written out here."""

import numpy as np
import pandas as pd
import pytest
from monte_carlo import TOLERANCE, assert_follows, by_chain, distance, standard_error
from scipy import stats
from scipy.special import log_expit, log_ndtr, logsumexp, softmax, xlog1py, xlogy

from auglm import Model, Prior

pytestmark = pytest.mark.filterwarnings("ignore::auglm.IdentificationWarning")

X = np.linspace(-1, 1, 20)
NORMAL = {"coefficients": Prior("Normal", sigma=10)}


def draws_of(formula, data, family, link=None, priors=None, **options):
    model = Model(formula, pd.DataFrame(data), family, link, priors)
    return model.fit(**{"draws": 2000, "random_seed": 0, "progressbar": False} | options).draws()


def assert_margins(draws, labels, grids, log_density):
    """`log_density` takes the two grids, each with a spare last axis for the rows."""
    a, b = grids
    joint = log_density(a[:, None, None], b[None, :, None])
    assert_follows(by_chain(draws, labels[0]), a, logsumexp(joint, axis=1, b=np.gradient(b)[None]))
    assert_follows(by_chain(draws, labels[1]), b, logsumexp(joint, axis=0, b=np.gradient(a)[:, None]))


@pytest.mark.parametrize(("link", "log_p"), [("logit", log_expit), ("probit", log_ndtr)])
@pytest.mark.parametrize("y", [X > 0.2, X > 9], ids=["separation", "no events"])
def test_data_that_do_not_bound_the_coefficients(link, log_p, y):
    draws = draws_of("y ~ x", {"x": X, "y": y}, "bernoulli", link, NORMAL)
    grid = np.linspace(-50, 50, 601)
    assert_margins(
        draws,
        ["Intercept", "x"],
        [grid, grid],
        lambda a, b: log_p((2 * y - 1) * (a + b * X)).sum(-1) - (a**2 + b**2)[..., 0] / 200,
    )


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        (Prior("Cauchy", alpha=0, beta=2.5), stats.cauchy(0, 2.5)),
        (Prior("StudentT", nu=3, mu=1, sigma=2), stats.t(3, 1, 2)),
    ],
)
def test_separation_under_a_heavy_tailed_prior(prior, law):
    draws = draws_of("y ~ 0 + x", {"x": X, "y": X > 0}, "bernoulli", priors={"x": prior})
    grid = np.sinh(np.linspace(-4, 16, 4001))
    assert_follows(by_chain(draws, "x"), grid, log_expit(grid[:, None] * np.abs(X)).sum(-1) + law.logpdf(grid))


@pytest.mark.parametrize("sampler", ["gibbs", "split_hmc", "nuts"])
def test_a_probit_row_far_on_the_wrong_side(sampler):
    y, offset = np.arange(20) % 2, np.r_[40, -40, np.zeros(18)]
    draws = draws_of("y ~ 1 + offset(o)", {"y": y, "o": offset}, "bernoulli", "probit", NORMAL, sampler=sampler)
    grid = np.linspace(-3, 3, 2001)
    assert_follows(
        by_chain(draws, "Intercept"), grid, log_ndtr((2 * y - 1) * (grid[:, None] + offset)).sum(-1) - grid**2 / 200
    )


def test_an_all_zero_cell_against_the_edge_of_the_identity_link():
    flat, cells = {"coefficients": Prior("Flat")}, {"f": ["a", "b", "c"], "y": [0, 7, 30], "n": 30}
    draws = draws_of("p(y, n) ~ f", cells, "binomial", "identity", flat)
    grid = np.linspace(0, 1, 20001)[1:-1]
    for effect, y in ((0, 0), (by_chain(draws, "f[b]"), 7), (by_chain(draws, "f[c]"), 30)):
        assert_follows(by_chain(draws, "Intercept") + effect, grid, xlogy(y, grid) + xlog1py(30 - y, -grid))
    draws = draws_of("y ~ 0 + f", cells, "poisson", "identity", flat)
    for label, y in (("f[a]", 0), ("f[b]", 7)):
        assert_follows(by_chain(draws, label), 40 * grid, stats.gamma.logpdf(40 * grid, y + 1))


SCALE_PRIORS = [
    (Prior("Exponential", scale=2), stats.expon(scale=2)),
    (Prior("HalfNormal", sigma=0.7), stats.halfnorm(scale=0.7)),
    (Prior("HalfStudentT", nu=3, sigma=0.5), stats.t(3, scale=0.5)),
    (Prior("HalfCauchy", beta=0.3), stats.halfcauchy(scale=0.3)),
    (Prior("Gamma", mu=2, sigma=1), stats.gamma(4, scale=0.5)),
    (Prior("InverseGamma", alpha=2, beta=3), stats.invgamma(2, scale=3)),
    (Prior("LogNormal", mu=1, sigma=0.5), stats.lognorm(0.5, scale=np.e)),
]


@pytest.mark.parametrize("sampler", ["gibbs", "split_hmc"])
@pytest.mark.parametrize("key", ["sigma", "sigma2"])
@pytest.mark.parametrize(("prior", "law"), SCALE_PRIORS, ids=[prior.name for prior, _ in SCALE_PRIORS])
def test_every_prior_on_a_scale(prior, law, key, sampler):
    y = np.array([0.3, 1.9, -0.8, 1.1, 0.2])
    draws = draws_of("y ~ 1", {"y": y}, "gaussian", priors={key: prior, "Intercept": Prior("Flat")}, sampler=sampler)
    sigma = np.geomspace(0.05, 100, 3000)
    log_prior = law.logpdf(sigma) if key == "sigma" else law.logpdf(sigma**2) + np.log(sigma)
    assert_follows(by_chain(draws, "sigma"), sigma, log_prior - 4 * np.log(sigma) - 5 * y.var() / (2 * sigma**2))


@pytest.mark.parametrize("sampler", ["gibbs", "split_hmc"])
@pytest.mark.parametrize(
    ("groups", "sd"), [(2, 1.0), (10, 0.0), (20, 1.0)], ids=["two groups", "no sd", "one row each"]
)
def test_a_linear_mixed_model_that_the_data_barely_inform(groups, sd, sampler):
    rng, g = np.random.default_rng(groups), np.arange(20) % groups
    y = rng.normal(0, sd, groups)[g] + rng.normal(size=20)
    priors = NORMAL | {"sigma": Prior("Gamma", alpha=3, beta=3), "sd(g)": Prior("HalfCauchy", beta=1)}
    draws = draws_of("y ~ 1 + (1 | g)", {"y": y, "g": g}, "gaussian", priors=priors, sampler=sampler)
    m, means = 20 // groups, np.bincount(g, y) / np.bincount(g)

    def log_density(sigma, tau):
        sigma, tau = sigma[..., 0], tau[..., 0]
        between = sigma**2 / m + tau**2
        overall = between / groups + 100
        within = -(20 - groups) * np.log(sigma) - np.sum((y - means[g]) ** 2) / (2 * sigma**2)
        spread = -(groups - 1) / 2 * np.log(between) - groups * means.var() / (2 * between)
        level = -np.log(overall) / 2 - means.mean() ** 2 / (2 * overall)
        return within + spread + level + 2 * np.log(sigma) - 3 * sigma - np.log1p(tau**2)

    grids = [np.geomspace(1e-3, 8, 900), np.geomspace(1e-5, 1e3, 1500)]
    assert_margins(draws, ["sigma", "sd(Intercept|g)"], grids, log_density)


@pytest.mark.parametrize(
    ("family", "groups", "sd", "sampler"),
    [("poisson", 40, 0.7, "auto"), ("poisson", 2, 1, "auto"), ("bernoulli", 40, 1, "auto"), ("bernoulli", 8, 0, "auto"),
     ("bernoulli", 8, 2, "auto"), ("bernoulli", 8, 2, "gibbs")],
)  # fmt: skip
def test_a_generalised_mixed_model_with_its_effects_integrated_numerically(family, groups, sd, sampler):
    rng, g = np.random.default_rng(groups), np.arange(40) % groups
    eta = rng.normal(0, sd, groups)[g]
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.random(40) < 1 / (1 + np.exp(-eta))
    priors = {"Intercept": Prior("Normal", sigma=2), "sd(g)": Prior("HalfNormal", sigma=2)}
    draws = draws_of("y ~ 1 + (1 | g)", {"y": y, "g": g}, family, priors=priors, sampler=sampler)
    level = np.linspace(-40, 40, 8001)
    cumulant = np.exp(level) if family == "poisson" else np.logaddexp(0, level)
    likelihood = np.exp(np.outer(level, np.bincount(g, y)) - cumulant[:, None] * (40 // groups))

    def log_density(a, tau):
        a, tau = a.ravel(), tau.ravel()
        kernels = (np.exp(-0.5 * ((level - a[:, None]) / t) ** 2) for t in tau)
        joint = np.array([np.log(k @ likelihood / k.sum(1, keepdims=True) + 1e-300).sum(1) for k in kernels]).T
        return joint - a[:, None] ** 2 / 8 - tau**2 / 8

    grids = [level[3300:4701:5], np.sinh(np.linspace(0.02, 5, 70)) / 8]
    assert_margins(draws, ["Intercept", "sd(Intercept|g)"], grids, log_density)


@pytest.mark.parametrize("sampler", ["gibbs", "split_hmc"])
def test_three_classes(sampler):
    draws = draws_of("y ~ 1", {"y": list("abbbbbbccc")}, "categorical", priors=NORMAL, sampler=sampler, draws=5000)
    grid = np.linspace(-10, 25, 701)
    assert_margins(
        draws,
        ["b_Intercept", "c_Intercept"],
        [grid, grid],
        lambda b, c: (6 * b + 3 * c - 10 * np.log(1 + np.exp(b) + np.exp(c)) - (b**2 + c**2) / 200)[..., 0],
    )


@pytest.mark.parametrize("sampler", ["gibbs", "split_hmc"])
def test_a_negative_binomial_that_may_well_be_poisson(sampler):
    y = np.random.default_rng(0).negative_binomial(3, 0.5, 20)
    priors = NORMAL | {"phi": Prior("LogNormal", mu=1, sigma=1.5)}
    draws = draws_of("y ~ 1", {"y": y}, "negative_binomial", priors=priors, sampler=sampler)
    assert_margins(
        draws,
        ["Intercept", "phi"],
        [np.linspace(-1, 3.5, 300), np.geomspace(0.05, 1e4, 300)],
        lambda a, phi: (
            stats.nbinom.logpmf(y, phi, phi / (phi + np.exp(a))).sum(-1)
            + (stats.lognorm.logpdf(phi, 1.5, scale=np.e) - a**2 / 200)[..., 0]
        ),
    )


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    Z, y = rng.normal(size=(6, 15)), rng.normal(size=6)
    priors = {"coefficients": Prior("Normal", sigma=0.3), "sigma": Prior("Exponential", lam=1)}
    draws = draws_of("y ~ 0 + .", pd.DataFrame(Z).add_prefix("x").assign(y=y), "gaussian", priors=priors)
    sigma = np.geomspace(1e-4, 20, 1000)
    marginal = [stats.multivariate_normal.logpdf(y, cov=0.09 * Z @ Z.T + s**2 * np.eye(6)) for s in sigma]
    assert_follows(by_chain(draws, "sigma"), sigma, marginal - sigma)


@pytest.mark.parametrize(("rate", "tune"), [(2.0, None), (0.04, None), (0.04, 0)])
def test_tall_data_that_are_nearly_gaussian_or_far_from_it(rate, tune):
    """Under flat priors, each cell's rate has a gamma posterior."""
    cell = np.arange(2400) % 8
    y = np.random.default_rng(0).poisson(rate, 2400)
    draws = draws_of(
        "y ~ 0 + C(f)", {"f": cell, "y": y}, "poisson", priors={"coefficients": Prior("Flat")}, draws=9000, tune=tune
    )
    grid = np.linspace(-9, 2, 20001)
    for label, total in zip(draws, np.bincount(cell, y), strict=True):
        assert_follows(by_chain(draws, label), grid, total * grid - 300 * np.exp(grid))


def assert_share(hits, share):
    """The draws give a mode its known share, which is not a small one."""
    assert 0.05 < share < 0.95
    assert standard_error(1.0 * hits) < 0.025
    assert distance(1.0 * hits, share) < TOLERANCE


@pytest.mark.parametrize(("n", "slope"), [(120, 1.9), (20, 11.0)])
def test_a_narrow_student_prior_that_the_data_contradict(n, slope):
    rng = np.random.default_rng(n)
    x, noise = np.linalg.qr(rng.normal(size=(n, 2)))[0].T * np.sqrt(n)
    y, priors = slope * x + 3 * noise, {"x": Prior("StudentT", nu=4, sigma=0.01), "sigma": Prior("LogNormal", sigma=5)}
    draws = draws_of("y ~ 0 + x", {"x": x, "y": y}, "gaussian", priors=priors)
    beta, log_sigma = 0.01 * np.sinh(np.linspace(-7, 9, 3001)), np.linspace(0, 4, 801)[:, None]
    joint = -n * log_sigma - n * (9 + (beta - slope) ** 2) / (2 * np.exp(2 * log_sigma)) - log_sigma**2 / 50
    weights = softmax(logsumexp(joint, axis=0) + stats.t.logpdf(beta, 4, scale=0.01) + np.log(np.gradient(beta)))
    assert_share(by_chain(draws, "x") > 0.5, weights[beta > 0.5].sum())


def test_two_predictors_that_vie_to_escape_a_narrow_student_prior():
    rng = np.random.default_rng(0)
    common, apart, noise = np.linalg.qr(rng.normal(size=(200, 3)))[0].T * np.sqrt(200)
    data = {"a": common + 0.05 * apart, "b": common - 0.05 * apart, "y": 3 * common + noise}
    draws = draws_of("y ~ 0 + a + b", data, "gaussian", priors={"slopes": Prior("StudentT", nu=3, sigma=0.01)})
    assert_share(by_chain(draws, "a") > by_chain(draws, "b"), 0.5)  # by symmetry


def test_two_modes_of_a_logit():
    x = np.linspace(-2, 2, 400)
    y = np.random.default_rng(0).random(400) < 1 / (1 + np.exp(-0.52 * x))
    draws = draws_of("y ~ 0 + x", {"x": x, "y": y}, "bernoulli", priors={"x": Prior("StudentT", nu=4, sigma=0.002)})
    beta = 0.002 * np.sinh(np.linspace(-7, 9, 3001))
    log_density = log_expit(np.outer(beta, (2 * y - 1) * x)).sum(-1) + stats.t.logpdf(beta, 4, scale=0.002)
    assert_share(by_chain(draws, "x") > 0.1, softmax(log_density + np.log(np.gradient(beta)))[beta > 0.1].sum())
