"""Shrinkage priors under every sampler: Geweke's test of each law, and the weights of two modes against quadrature."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from monte_carlo import TOLERANCE, by_chain, distance, standard_error
from scipy import stats
from scipy.special import log_expit, log_ndtr, logsumexp, softmax

from auglm import Model, Prior
from auglm.posterior.predictors import LinearPredictors
from auglm.sampling.core.pack import pack
from auglm.sampling.sampler import Sampler
from auglm.sampling.threads import Threads
from auglm.sampling.tuning.modes import find_modes
from auglm.sampling.tuning.warm_up import start_chains, warm_up

pytestmark = pytest.mark.filterwarnings("ignore::auglm.IdentificationWarning", "ignore::auglm.ConvergenceWarning")

STEPS = 2000
PRIORS = {
    "Intercept": Prior("Normal", mu=0.3, sigma=0.6),
    "slopes": Prior("Horseshoe", scale=0.2, slab=0.8),
    "x2": Prior("Laplace", mu=0.2, b=0.4),
    "x3": Prior("StudentT", nu=5, mu=-0.2, sigma=0.5),
    "x4": Prior("Normal", mu=0.1, sigma=Prior("HalfNormal", sigma=0.5)),
}


def by_definition(rng, size=200_000):
    tau, sd = 0.2 * abs(rng.standard_cauchy(size)), abs(rng.normal(0, 0.5, size))
    horseshoe = rng.normal(0, ((tau * rng.standard_cauchy((2, size))) ** -2 + 0.8**-2) ** -0.5)
    others = [rng.laplace(0.2, 0.4, size), -0.2 + 0.5 * rng.standard_t(5, size), rng.normal(0.1, sd)]
    return [rng.normal(0.3, 0.6, size), *horseshoe, *others, tau, sd, rng.lognormal(0, 0.4, size)]


@pytest.mark.parametrize("wide", [False, True], ids=["in the core", "wide"])
@pytest.mark.parametrize(("family", "use_gibbs"), [("gaussian", True), ("bernoulli", False)])
def test_a_transition_preserves_the_joint_distribution_under_every_law(family, use_gibbs, wide, monkeypatch):
    monkeypatch.setattr("auglm.sampling.core.shrunk._MOST_IN_CORE", 0 if wide else 200)
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(0.5, 1, (4, 5))).add_prefix("x").assign(y=[0, 1, 1, 0])
    priors = PRIORS | ({"sigma": Prior("LogNormal", sigma=0.4)} if family == "gaussian" else {})
    model = Model("y ~ .", data, family, priors=priors)._specification
    packed = pack(model, model.family.scheme if use_gibbs else None)
    modes = find_modes(sampler := Sampler(packed.system))
    assert bool(sampler.wide) == wide
    (chain,) = start_chains(sampler, modes[0], [np.random.SeedSequence(0)])
    with Threads(1, False) as threads:
        tuning = warm_up(sampler, modes, [chain], 200, threads)._replace(transitions_per_draw=1)

    positions = np.empty((1, STEPS, len(chain.position)))
    for step in range(STEPS):
        eta = LinearPredictors(model, packed.unpack(chain.position[None, None]), model.rows).at(slice(None))
        y = model.family.simulate(rng, eta, model.outcome.trials)[0].astype(float)
        packed.system.y[:] = model.family.statistics(replace(model.outcome, y=y))
        sampler.advance(chain, tuning, positions[0, step : step + 1], np.zeros(1, bool))

    found = packed.unpack(positions)
    scales = [found[name] for name in ("tau(slopes)", "sd(x4)", "sigma") if name in found]
    for x, law in zip([*np.moveaxis(found["coefficients"], 2, 0), *scales], by_definition(rng), strict=False):
        u = np.sort(law).searchsorted(x) / len(law)
        assert max(distance(u, 0.5), distance((u - 0.5) ** 2, 1 / 12)) < TOLERANCE


def assert_two_modes_have_their_weights(model, sampler, log_likelihood, cut):
    """`model` takes a prior for the slope, whose scale is chosen so that the two modes share the mass about evenly."""
    beta = 1e-5 * np.sinh(np.linspace(-11, 15, 1501))
    log_p = log_likelihood(beta) + np.log(np.gradient(beta))
    shares = {s: softmax(log_p + stats.t.logpdf(beta, 4, scale=s))[beta > cut].sum() for s in np.geomspace(2e-5, 1, 99)}
    scale = min(shares, key=lambda s: abs(shares[s] - 0.4))
    assert 0.2 < shares[scale] < 0.6
    assert scale < cut / 20
    fit = model(Prior("StudentT", nu=4, sigma=scale)).fit(400, sampler=sampler, random_seed=0, progressbar=False)
    hits = 1.0 * (by_chain(fit.draws(), "x") > cut)
    assert standard_error(hits) < 0.05
    assert distance(hits, shares[scale]) < TOLERANCE


@pytest.mark.parametrize(("link", "log_cdf", "slope"), [("probit", log_ndtr, 0.7), ("logit", log_expit, 1.2)])
def test_two_modes_under_augmentation(link, log_cdf, slope):
    x = np.linspace(-2, 2, 150)
    y = np.log(np.random.default_rng(0).random(150)) < log_cdf(slope * x)
    assert_two_modes_have_their_weights(
        lambda prior: Model("y ~ 0 + x", {"x": x, "y": y}, "bernoulli", link, {"x": prior}),
        "gibbs",
        lambda beta: log_cdf(np.outer(beta, (2 * y - 1) * x)).sum(-1),
        slope / 4,
    )


@pytest.mark.parametrize("sampler", ["gibbs", "split_hmc"])
def test_two_modes_that_differ_in_a_group_sd(sampler):
    """The column is constant within groups, and the errors are known."""
    x, noise = np.linalg.qr(np.random.default_rng(0).normal(size=(16, 2)))[0].T * 4
    means, g, log_sd = 8 * x + 2 * noise, np.arange(32) // 2, np.linspace(-3, 4, 200)[:, None]
    data, spread = {"x": x[g], "y": means[g], "g": g, "s": np.ones(32)}, np.exp(2 * log_sd) + 1 / 2
    assert_two_modes_have_their_weights(
        lambda prior: Model(
            "y | se(s) ~ 0 + x + (1 | g)", data, priors={"x": prior, "sd": Prior("LogNormal", sigma=3)}
        ),
        sampler,
        lambda beta: logsumexp(-8 * (np.log(spread) + (4 + (beta - 8) ** 2) / spread) - log_sd**2 / 18, axis=0),
        2,
    )


@pytest.mark.parametrize("sampler", ["gibbs", "split_hmc"])
def test_two_modes_that_differ_in_a_dispersion(sampler):
    x = np.linspace(-2, 2, 30)
    y, phi = np.random.default_rng(0).negative_binomial(8, 8 / (8 + np.exp(1.5 * x))), np.geomspace(0.02, 500, 40)

    def log_likelihood(beta):
        mu = np.exp(np.outer(beta, x))
        return logsumexp([stats.nbinom.logpmf(y, f, f / (f + mu)).sum(-1) - np.log(f) ** 2 / 4.5 for f in phi], axis=0)

    priors = {"phi": Prior("LogNormal", sigma=1.5)}
    assert_two_modes_have_their_weights(
        lambda prior: Model("y ~ 0 + x", {"x": x, "y": y}, "negative_binomial", priors=priors | {"x": prior}),
        sampler,
        log_likelihood,
        0.5,
    )
