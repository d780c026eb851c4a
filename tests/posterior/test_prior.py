import numpy as np
import pytest
from posterior.examples import FAMILIES, example, simulated
from scipy import stats

import auglm
from auglm import Model, Prior

DATA = simulated("gaussian", 30)


def prior_of(formula, priors, family="gaussian", data=DATA, draws=4000):
    tree = Model(formula, data, family, priors=priors).prior_predictive(draws, random_seed=1)
    return {name: values.to_numpy()[0] for name, values in tree.prior.data_vars.items()}


def assert_follows(draws, law):
    assert stats.kstest(draws.ravel(), law.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        (Prior("Normal", mu=3, tau=4), stats.norm(3, 0.5)),
        (Prior("StudentT", nu=3, mu=1, sigma=2), stats.t(3, 1, 2)),
        (Prior("Cauchy", alpha=1, beta=2), stats.cauchy(1, 2)),
        (Prior("Exponential", lam=3), stats.expon(scale=1 / 3)),
        (Prior("HalfNormal", sigma=2), stats.halfnorm(scale=2)),
        (Prior("HalfStudentT", nu=1, sigma=2), stats.halfcauchy(scale=2)),
        (Prior("HalfCauchy", beta=3), stats.halfcauchy(scale=3)),
        (Prior("Gamma", alpha=2, beta=3), stats.gamma(2, scale=1 / 3)),
        (Prior("InverseGamma", alpha=2, beta=3), stats.invgamma(2, scale=3)),
        (Prior("LogNormal", mu=1, sigma=2), stats.lognorm(2, scale=np.e)),
        (Prior("Beta", alpha=2, beta=5), stats.beta(2, 5)),
        (Prior("Laplace", mu=1, b=2), stats.laplace(1, 2)),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_named_prior_is_drawn_as_written(prior, law):
    assert_follows(prior_of("y ~ x + f", {"f": prior})["coefficients"][:, 2:], law)


@pytest.mark.parametrize("priors", [{}, {"x": Prior("Cauchy", alpha=5, beta=1)}])
def test_the_default_is_on_the_predictor(priors):
    X = Model("y ~ x + n", DATA).design_matrix().to_numpy()
    eta, size = prior_of("y ~ x + n", priors)["coefficients"] @ X.T, 2.5 * DATA.y.std()
    assert_follows(eta.mean(axis=1), stats.norm(DATA.y.mean(), size))
    if not priors:
        assert_follows(eta.var(axis=1, ddof=1) / size**2, stats.chi2(2))


def test_a_prior_on_the_variance():
    drawn = prior_of("y ~ 1", {"sigma2": Prior("InverseGamma", alpha=2, beta=1)})
    assert_follows(drawn["sigma"] ** 2, stats.invgamma(2))


def test_group_priors():
    drawn = prior_of(
        "y ~ (x + n | g)",
        {"cor(g)": Prior("LKJ", eta=1.5), "sd(g)": Prior("HalfNormal", sigma=[1, 2, 3])},
        draws=40_000,
    )
    assert_follows(drawn["sd(g)"] / [1, 2, 3], stats.halfnorm())
    for pair in range(3):
        assert_follows(drawn["cor(g)"][:, pair], stats.beta(2, 2, loc=-1, scale=2))
    z, r = drawn["effects(g)"] / drawn["sd(g)"][:, None], drawn["cor(g)"][:, [1]]
    assert_follows((z[..., 2] - r * z[..., 0]) / np.sqrt(1 - r**2), stats.norm())


def test_responses_come_from_the_same_draws():
    model = Model("y ~ x", DATA)
    tree = model.prior_predictive(random_seed=2)
    mu = tree.prior["coefficients"].to_numpy() @ model.design_matrix().to_numpy().T
    assert_follows(((tree.prior_predictive["y"] - mu) / tree.prior["sigma"]).to_numpy(), stats.norm())
    assert tree.equals(model.prior_predictive(random_seed=2))


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_has_a_prior_predictive(family):
    (values,) = example(family)[0].model.prior_predictive(500, random_seed=1).prior_predictive.data_vars.values()
    assert values.shape == (1, 500, 120) and values.notnull().all()


@pytest.mark.parametrize(
    ("family", "other"),
    [("negative_binomial", "phi"), ("gamma", "shape"), ("gamma_constant_variance", "variance"), ("beta", "phi")],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_very_wide_priors_do_not_crash(family, other):
    priors = {"coefficients": Prior("Normal", sigma=1000), other: Prior("Gamma", alpha=0.001, beta=0.001)}
    tree = Model("y ~ x", simulated(family), family, priors=priors).prior_predictive(random_seed=1)
    assert (tree.prior_predictive["y"] >= 0).any()


def test_a_bounded_link_is_not_clipped():
    with pytest.warns(auglm.OutOfRangeWarning):
        tree = Model("y ~ 1", simulated("poisson"), "poisson", "identity").prior_predictive(random_seed=1)
    np.testing.assert_array_equal(tree.prior_predictive["y"][..., :1].isnull(), tree.prior["coefficients"] <= 0)


def test_a_flat_prior_is_refused():
    with pytest.raises(ValueError, match="Flat prior is improper"):
        prior_of("y ~ x", {"x": Prior("Flat")})
