"""Geweke's (2004) joint-distribution test.

Drawing data given the parameters, then making one transition given those data, must leave the prior invariant.
"""

import numpy as np
import pytest
from monte_carlo import TOLERANCE, distance, simulated
from scipy import stats

from auglm import Model, Prior
from auglm.families.base import Outcome
from auglm.sampling import sampler
from auglm.sampling.core.columns import predict
from auglm.sampling.core.layout import Factors, columns_of
from auglm.sampling.core.pack import pack
from auglm.sampling.core.prior import SCALAR_PRIOR
from auglm.sampling.sampler import Sampler
from auglm.sampling.threads import Threads
from auglm.sampling.tuning.warm_up import warm_up

pytestmark = pytest.mark.filterwarnings("ignore::auglm.IdentificationWarning")

ROWS, STEPS = 8, 8000
PRIORS = {
    "Intercept": Prior("Normal", mu=0.3, sigma=0.6),
    "x": Prior("StudentT", nu=5, mu=-0.2, sigma=0.5),
    "sd(g)": Prior("Gamma", alpha=3, beta=6),
    "cor(g)": Prior("LKJ", eta=2),
    "sd(h)": Prior("Gamma", alpha=3, beta=6),
}
LAWS = {
    "sd": stats.gamma(3, scale=1 / 6),
    "cor": stats.beta(2, 2, loc=-1, scale=2),
    "sigma": stats.lognorm(0.4),
    "phi": stats.lognorm(0.4),
    "shape": stats.lognorm(0.4),
}


def worst_distance(name, link, use_gibbs, sabotage=None, anchored=False):
    left, frame = simulated(name, link, n=ROWS, groups=3, seed=3)
    frame = frame.assign(h=np.arange(ROWS) % 2, n=2 if name == "binomial" else 1)
    frame["y"] = np.arange(ROWS) % (2 if name == "bernoulli" else 3) + (name == "gamma")
    auxiliary = {"gaussian": "sigma", "negative_binomial": "phi", "gamma": "shape"}.get(name)
    priors = PRIORS | ({auxiliary: Prior("LogNormal", sigma=0.4)} if auxiliary else {})
    specification = Model(f"{left} ~ x + (w | g) + (1 | h)", frame, name, link, priors)._specification
    family = specification.family
    scheme = family.scheme if use_gibbs else None
    packed = pack(specification, scheme)
    system, chain_sampler = packed.system, Sampler(packed.system, scheme)
    (chain,) = chains = chain_sampler.start([np.random.SeedSequence(0)])
    chain_sampler.anchored = anchored
    with Threads(1, False) as threads:
        warm_up(chain_sampler, chains, 600, threads)
    chain_sampler.repeats = 1
    assert not anchored or len(chain_sampler.blocks[0].guide.anchors) == 6

    W, eta = columns_of(system, list(system.effects), list(system.coefficients)), np.empty_like(system.offset)
    rng, positions = np.random.default_rng(1), np.empty((1, STEPS, len(chain.position)))
    trials = specification.outcome.trials
    for step in range(STEPS):
        predict(W, chain.position, system.offset, 0, ROWS, eta)
        if system.conjugate:
            eta[1] = chain.position[-1]
        y = family.simulate(rng, eta, trials).astype(float)
        system.y[:] = family.statistics(Outcome(np.maximum(y, 1e-300) if name == "gamma" else y, trials))
        if sabotage:
            sabotage(chain_sampler, first=step == 0)
        chain_sampler.advance(chain, positions[0, step : step + 1], np.zeros(1, bool))

    posterior, uniforms = packed.unpack(positions), []
    for variable in specification.variables:
        x = posterior[variable.name]
        if variable.role == "coefficients":
            uniforms += [stats.norm.cdf(x[..., 0], 0.3, 0.6), stats.t.cdf(x[..., 1], 5, -0.2, 0.5)]
        elif variable.role == "effects":
            sd = posterior[variable.name.replace("effects", "sd")]
            uniforms += list(np.moveaxis(stats.norm.cdf(x[:, :, 0] / sd), -1, 0))
        else:
            law = LAWS.get(variable.role) or LAWS[variable.name]
            uniforms += list(np.moveaxis(law.cdf(x.reshape(1, STEPS, -1)), -1, 0))
    return max(max(distance(u, 0.5), distance((u - 0.5) ** 2, 1 / 12)) for u in uniforms)


@pytest.mark.parametrize(
    ("name", "link", "use_gibbs"),
    [
        ("binomial", "probit", True),
        ("binomial", "logit", True),
        ("gaussian", "identity", True),
        ("negative_binomial", "log", True),
        ("categorical", "logit", True),
        ("bernoulli", "cloglog", False),
        ("gamma", "log", False),
    ],
)
def test_a_transition_preserves_the_joint_distribution(name, link, use_gibbs):
    assert worst_distance(name, link, use_gibbs) < TOLERANCE


@pytest.mark.parametrize(("name", "use_gibbs"), [("gaussian", True), ("binomial", True), ("binomial", False)])
def test_so_does_a_transition_one_factor_at_a_time(name, use_gibbs, monkeypatch):
    monkeypatch.setattr(sampler, "partition", lambda system, predictors: [Factors([0], []), Factors([1], [])])
    assert worst_distance(name, None, use_gibbs) < TOLERANCE


@pytest.mark.parametrize(("name", "link"), [("bernoulli", "logit"), ("gamma", "log")])
def test_so_does_one_whose_approximation_follows_the_sds(name, link):
    assert worst_distance(name, link, use_gibbs=False, anchored=True) < TOLERANCE


def too_precise_coefficients(chain_sampler, first):
    if first:
        chain_sampler.blocks[0].A *= 1.3


def wrong_polya_gamma_shape(chain_sampler, first):
    chain_sampler.system.y[:] += [[0.5], [1.0]]  # one more trial for omega, and the same kappa


def forgotten_jacobian(chain_sampler, first):
    if first:
        chain_sampler.blocks[0].layout.priors.theta[0, SCALAR_PRIOR.index("a")] -= 1


@pytest.mark.parametrize(
    ("name", "link", "use_gibbs", "sabotage"),
    [
        ("binomial", "probit", True, too_precise_coefficients),
        ("binomial", "logit", True, wrong_polya_gamma_shape),
        ("gaussian", "identity", True, forgotten_jacobian),
        ("bernoulli", "cloglog", False, forgotten_jacobian),
    ],
)
def test_a_broken_conditional_is_caught(name, link, use_gibbs, sabotage):
    assert worst_distance(name, link, use_gibbs, sabotage) > TOLERANCE
