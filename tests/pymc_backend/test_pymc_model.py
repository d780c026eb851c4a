"""`to_pymc()` has the compiled samplers' posterior, stable tails, a valid start and the priors as given."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from monte_carlo import FAMILY_LINKS, other_parameters
from pymc_examples import example, frame, uncompiled
from scipy import special, stats

from auglm import Model, Prior
from auglm.families import FAMILIES
from auglm.families.pymc_binomial import LogitBinomial, ProbitBinomial
from auglm.pymc_backend.graphs import constrain, initial_point
from auglm.pymc_backend.step.coordinates import Coordinates
from auglm.sampling.core.layout import Factors, lay_out
from auglm.sampling.core.pack import pack
from auglm.sampling.gibbs.block import GibbsBlock
from auglm.sampling.split_hmc.block import HmcBlock
from auglm.sampling.split_hmc.expansion import expand


def compiled_density(system, position):
    """log p(b, theta | y) as the samplers compute it, from their density of (theta, u) and its Jacobian."""
    layout = lay_out(system, list(range(len(system.offset))), Factors([], list(range(len(system.levels)))))
    if system.conjugate:
        space = GibbsBlock(system, layout, 0).whitened(None, position)
    else:
        block = HmcBlock(system, layout)
        space = block.whitened(block.approximation(expand(system, system.start[None]).concave(), position), position)
    u, units = space.u_of(position), position + np.eye(len(position))[layout.b_index]
    log_det = np.linalg.slogdet([space.u_of(moved) - u for moved in units])[1]
    # PyMC has the local scales of a t prior integrated out, so their part is exchanged for the t density.
    shrunk, x = layout.priors.shrunk, position[layout.local_index]
    z, nu = (position[layout.index[shrunk["at"]]] - shrunk["centre"]) / np.exp(shrunk["log_scale"]), 2 * shrunk["a"]
    mixed = stats.norm.logpdf(z, scale=np.exp(x)) + stats.gamma.logpdf(np.exp(-2 * x), nu / 2, scale=2 / nu) - 2 * x
    return space.log_density(u) + log_det + np.sum(stats.t.logpdf(z, nu) - mixed)


def log_det_of_standardising(coordinates, point):
    """Given the other variables, the raw effects are affine in their values, so unit steps give the Jacobian."""
    if not (names := coordinates.to_raw.names):
        return 0.0
    ends = np.cumsum([point[name].size for name in names])
    steps = np.split(np.eye(ends[-1] + 1, ends[-1]), ends[:-1], axis=1)
    moved = {name: np.repeat(x[None], ends[-1] + 1, axis=0) for name, x in point.items()}
    moved |= {name: moved[name] + step.reshape(moved[name].shape) for name, step in zip(names, steps, strict=True)}
    raw = np.hstack([x.reshape(len(x), -1) for x in map(coordinates.to_raw(moved).get, names)])
    return np.linalg.slogdet(raw[:-1] - raw[-1])[1]


def pymc_density(model, packed, positions):
    """PyMC's log-density, moved to the compiled samplers' coordinates."""
    pymc_model = model.to_pymc()
    coordinates, log_p = Coordinates(pymc_model, packed), uncompiled(pymc_model, pymc_model.logp())
    points, expected = coordinates.points(positions), packed.unpack(positions)
    for name, values in constrain(pymc_model, list(expected), points).items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-6, atol=1e-12, err_msg=name)
    found = []
    for j, position in enumerate(positions):
        point = {name: np.array(values[j]) for name, values in points.items()}
        for name, value in packed.unpack(coordinates.position(point)).items():
            np.testing.assert_allclose(value, expected[name][j], atol=1e-6)
        log_det = sum(
            place.gaussian.levels * np.linalg.slogdet(coordinates.factor(position, place, known))[1]
            for _, place, known in coordinates.effects
        )
        found.append(log_p(point) - log_det - log_det_of_standardising(coordinates, point))
    return np.array(found)


def scattered(system, effects_sd):
    positions = system.start + np.random.default_rng(1).normal(0, 0.5, (4, len(system.start)))
    for e in system.effects:
        index = e.first + e.stride * np.arange(system.levels[e.factor])[:, None] + np.arange(e.k)
        positions[:, index] *= effects_sd
    return positions


def assert_same_posterior(model, scheme=None):
    packed = pack(model._specification, scheme)
    positions = scattered(packed.system, 0.02 if model._specification.family.link.bounded else 0.5)
    compiled = np.array([compiled_density(packed.system, position) for position in positions])
    assert np.ptp(compiled) > 0.1
    assert np.ptp(pymc_density(model, packed, positions) - compiled) < 1e-6


@pytest.mark.parametrize(("family", "link"), FAMILY_LINKS)
def test_every_family_has_the_compiled_density(family, link):
    assert_same_posterior(example(family, link, "x + offset(o) + (1 | g)"))


@pytest.mark.parametrize("family", [name for name in FAMILIES if other_parameters(name)])
def test_a_formula_for_the_other_parameter_has_the_compiled_density(family):
    assert_same_posterior(
        example(family, right="x", others=[f"{one.name} ~ w + (1 | h)" for one in other_parameters(family)])
    )


COVARIANCE = [[2, 0.5], [0.5, 1]]
PRIORS = {
    "default, correlated": ("x + (x + w | g) + (1 | h)", {}),
    "several blocks": ("x + (x | g) + (0 + w + z | g) + (x || h)", {"cor(g)": Prior("LKJ", eta=0.7)}),
    "nested, the finer first": ("x + (w | g:h) + (x | g) + (1 | h)", {}),
    "no coefficients": ("0 + (1 | g)", {"sigma": Prior("HalfCauchy", beta=2)}),
    "mixed": (
        "x + w + z + h",
        {
            "x": Prior("StudentT", nu=3, mu=1, sigma=0.3),
            "w": Prior("Flat"),
            "z": Prior("Normal", mu=-1, sigma=0.2),
            "h": Prior("Cauchy", alpha=0, beta=[1, 2, 3]),
            "sigma2": Prior("InverseGamma", alpha=2, beta=1),
        },
    ),
    "known effects": (
        "x + (x | g) + (1 | h)",
        {
            "coefficients": Prior("MvNormal", mu=[1, -1], cov=COVARIANCE),
            "effects(g)": Prior("MvNormal", mu=[5, 0], cov=COVARIANCE),
            "effects(h)": Prior("Normal", mu=1, sigma=30),
            "sigma": Prior("LogNormal", mu=0, sigma=2),
        },
    ),
    "a prior for each sd": (
        "x + (x + w | g)",
        {
            "sd(Intercept|g)": Prior("HalfNormal", sigma=2),
            "sd(x|g)": Prior("Gamma", alpha=2, beta=3),
            "sd(w|g)": Prior("HalfStudentT", nu=4, sigma=1),
        },
    ),
    "cubic in the year": ("year + I(year**2) + I(year**3)", {}),
}


@pytest.mark.parametrize("kind", PRIORS)
def test_every_kind_of_prior_has_the_compiled_density(kind):
    assert_same_posterior(example("gaussian", None, *PRIORS[kind]))


@pytest.mark.parametrize("family", ["gaussian", "lognormal"])
def test_the_conjugate_marginal_is_pymcs_density_with_b_integrated_out(family):
    model = example(family, right="x + (x | g)", priors={"sigma2": Prior("InverseGamma", alpha=2, beta=1)})
    assert_same_posterior(model, model._specification.family.scheme)


def test_other_distributions_apply_to_exactly_the_parameters_that_they_name():
    priors = {
        "Intercept": Prior("Logistic", mu=1, s=2),
        "year": Prior("HalfNormal", sigma=3),
        "x": Prior("Uniform", lower=2, upper=5),
        "w": Prior("Normal", mu=0, sigma=2),
        "sigma": Prior("Uniform", lower=4, upper=100),
    }
    data = frame()
    model = example("gaussian", right="year + x + w", priors=priors).to_pymc()
    log_p, start = uncompiled(model, model.logp()), initial_point(model)
    sizes = np.cumsum([value.size for value in start.values()])[:-1]

    def split(q):
        parts = zip(start.items(), np.split(q, sizes, axis=-1), strict=True)
        return {
            name: part.reshape(*q.shape[:-1], *value.shape) if q.ndim > 1 else part.reshape(value.shape)
            for (name, value), part in parts
        }

    for q in np.concatenate([x.ravel() for x in start.values()]) + np.random.default_rng(0).uniform(-1, 1, (3, 5)):
        found = constrain(
            model, ["coefficients", "sigma"], split(q + 1e-4 * np.vstack([np.zeros(5), np.eye(5), -np.eye(5)]))
        )
        x = np.column_stack(list(found.values()))
        (a, b, c, d, sigma), jacobian = x[0], (x[1:6] - x[6:]) / 2e-4
        expected = (
            stats.logistic.logpdf(a, 1, 2)
            + stats.halfnorm.logpdf(b, 0, 3)
            + stats.uniform.logpdf(c, 2, 3)
            + stats.norm.logpdf(d, 0, 2)
            + stats.uniform.logpdf(sigma, 4, 96)
            + stats.norm.logpdf(data.real, a + b * data.year + c * data.x + d * data.w, sigma).sum()
        )
        assert log_p(split(q)) == pytest.approx(expected + np.linalg.slogdet(jacobian)[1], abs=1e-5)


def test_prior_draws_follow_the_priors():
    priors = {"x": Prior("Gamma", alpha=3, beta=2), "w": Prior("Normal", mu=5, sigma=2)}
    model = example("gaussian", right="x + w + year + (x + w | g)", priors=priors)
    drawn = pm.sample_prior_predictive(1000, model=model.to_pymc(), random_seed=1)
    beta, prior = drawn.prior["coefficients"].values[0], model._specification.terms[0].prior
    assert stats.kstest(beta[:, 1], stats.gamma(3, scale=0.5).cdf).pvalue > 1e-3
    assert stats.kstest(beta[:, 2], stats.norm(5, 2).cdf).pvalue > 1e-3
    assert stats.kstest((beta @ prior.root.T - prior.shift).ravel(), stats.norm.cdf).pvalue > 1e-3
    assert stats.kstest(drawn.prior["cor(g)"].values[0, :, 2], stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 1e-3
    assert drawn.prior_predictive["real"].dims == ("chain", "draw", "row")


def test_variables_have_the_specifications_names_and_dims_and_nothing_is_kept_per_row():
    data = frame().rename(columns={"real": "sigma2"})
    priors = {"sigma2": Prior("InverseGamma", alpha=2, beta=1)}
    model = Model("sigma2 ~ I(x/w) + (x | g/h)", data, priors=priors)
    with pm.Model() as outer:
        pymc_model = model.to_pymc()
    assert not outer.named_vars
    for variable in model._specification.variables:
        assert tuple(pymc_model.named_vars_to_dims.get(variable.name, ())) == variable.dims
        assert all(pymc_model.coords[dim] == values for dim, values in variable.coords.items())
    assert [name for name, dims in pymc_model.named_vars_to_dims.items() if "row" in dims] == ["sigma2"]
    assert "sigma2" not in {rv.name for rv in pm.do(pymc_model, {"sigma": 1.0}, prune_vars=True).free_RVs}


@pytest.mark.parametrize(("law", "log_cdf"), [(ProbitBinomial, special.log_ndtr), (LogitBinomial, special.log_expit)])
def test_the_logit_and_probit_likelihoods_are_binomials_in_density_and_in_draws(law, log_cdf):
    eta, trials = np.array([-1e3, -35.01, -34.99, -2, 0, 0.5, 36]), 4
    expected = np.log(4) + log_cdf(eta) + 3 * log_cdf(-eta)
    np.testing.assert_allclose(pm.logp(law.dist(trials, eta), 1).eval(mode="FAST_COMPILE"), expected, rtol=1e-12)
    draws = pm.draw(law.dist(trials, eta, shape=(4000, 7)), random_seed=1, mode="FAST_COMPILE")
    np.testing.assert_allclose(draws.mean(axis=0), trials * np.exp(log_cdf(eta)), atol=4.5 / np.sqrt(4000))


def density_and_slope(model, intercept):
    """Of the likelihood, through the functions that NUTS would compile."""
    pymc_model = model.to_pymc()
    transform = pymc_model.rvs_to_transforms[pymc_model["coefficients"]]
    density = pymc_model.logp_dlogp_function(ravel_inputs=True, initial_point=initial_point(pymc_model))
    found = [density([np.array([x - transform.origin[0]]) / transform.T[0]], extra_vars={}) for x in intercept]
    return np.array([(log_p, slope[0] / transform.T[0, 0]) for log_p, slope in found]).T


@pytest.mark.parametrize("family", ["bernoulli", "binomial"])
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_rows_far_on_the_wrong_side_keep_their_density_and_gradient(family, link):
    data = pd.DataFrame({"y": [0, 1, 1, 0, 1], "o": [40.0 if link != "cloglog" else 8, -40, 40, -40, 0]})
    model = Model("y ~ 1 + offset(o)", data, family, link, {"Intercept": Prior("Flat")})
    specification, at = model._specification, np.array([0, -1e-5, 1e-5, 0.7])
    expected = specification.family.log_likelihood(specification.outcome, [at[:, None] + data.o.values]).sum(axis=1)
    log_p, slope = density_and_slope(model, at)
    np.testing.assert_allclose(log_p - log_p[0], expected - expected[0], atol=1e-9)
    assert slope[0] == pytest.approx((expected[2] - expected[1]) / 2e-5, abs=1e-6, rel=1e-7)


@pytest.mark.parametrize(
    ("family", "link", "response", "outside"),
    [
        ("binomial", "identity", "p(y, n)", [-1e-3, 1.001]),
        ("poisson", "identity", "I(0 * y)", [-1e-3]),
        ("gamma", "inverse", "I(y + 1)", [-1e-3]),
        ("gamma_constant_variance", "inverse", "I(y + 1)", [-1e-3]),
    ],
)
def test_a_bounded_link_has_no_density_outside_its_range_but_ignores_rows_with_no_trials(
    family, link, response, outside
):
    data = pd.DataFrame({"y": [0, 0, 0], "n": [3, 2, 0], "o": [0, 0, 7]})
    model = Model(f"{response} ~ 1 + offset(o)", data, family, link).to_pymc()
    transform, point = model.rvs_to_transforms[model["coefficients"]], initial_point(model)
    density = model.logp_dlogp_function(ravel_inputs=True, initial_point=point)

    def at(intercept):
        q = np.append((intercept - transform.origin) / transform.T[0], np.zeros(len(point) - 1))
        return density([q], extra_vars={})

    assert np.isfinite(np.append(*at(1e-9))).all()
    assert [at(x)[0] for x in outside] == [-np.inf] * len(outside)


WIDE = {"coefficients": Prior("Normal", mu=0, sigma=1e4), "sd(g)": Prior("HalfNormal", sigma=1e3)}


@pytest.mark.parametrize(
    ("family", "link", "right", "priors"),
    [
        ("binomial", "identity", "year + x + (x | g)", WIDE),
        ("gamma", "inverse", "year + (year | g)", WIDE),
        (
            "poisson",
            "identity",
            "x + (1 | g)",
            {"x": Prior("Uniform", lower=3, upper=4), "effects(g)": Prior("Normal", mu=-9, sigma=9)},
        ),
        ("poisson", "log", "I(year**2) + year + (1 | g)", WIDE | {"year": Prior("HalfCauchy", beta=100)}),
        (
            "poisson",
            "log",
            "I(year**2) + year",
            {"slopes": Prior("HalfFlat"), "Intercept": Prior("Gumbel", mu=0, beta=99)},
        ),
    ],
)
def test_pymcs_jitter_leaves_a_valid_start(family, link, right, priors):
    model = example(family, link, right, priors).to_pymc()
    log_p, start, rng = uncompiled(model, model.logp()), initial_point(model), np.random.default_rng(0)
    for _ in range(20):
        assert log_p({name: x + rng.choice([-1, 1], x.shape) for name, x in start.items()}) > -1e6


@pytest.mark.parametrize(
    ("family", "link", "others"),
    [("gaussian", None, ["sigma ~ s(w, k=4)"]), ("categorical", None, []), ("poisson", "identity", [])],
)
def test_smooths_have_the_compiled_density(family, link, others):
    assert_same_posterior(example(family, link, "s(x, k=5) + s(w, period=2, k=4) + (1 | g)", others=others))
