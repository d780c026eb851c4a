"""Geweke's (2004) joint-distribution test.

Drawing data given the parameters, then making one transition given those data, must leave the prior invariant.
"""

from dataclasses import replace

import numpy as np
import pytest
from monte_carlo import TOLERANCE, distance, other_parameters, simulated
from scipy import stats

from auglm import Model, Prior
from auglm.families.augmentations import ALBERT_CHIB, Scheme, albert_chib
from auglm.numerics.polya_gamma import draw_polya_gamma
from auglm.posterior.predictors import LinearPredictors
from auglm.sampling.core.pack import pack
from auglm.sampling.sampler import Sampler
from auglm.sampling.threads import Threads
from auglm.sampling.tuning import thresholds
from auglm.sampling.tuning.modes import find_modes
from auglm.sampling.tuning.warm_up import start_chains, warm_up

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
    "nu": stats.lognorm(0.4),
}


def as_drawn(outcome, y):
    return replace(outcome, y=y)


def censored(outcome, y):
    """Below 0, above 1.5, and to the interval from 0.5 to 1."""
    codes = np.select([y < 0, y > 1.5, (y > 0.5) & (y < 1)], [-1, 1, 2], 0)
    additions = replace(outcome.additions, censoring=codes, upper=np.ones(ROWS))
    return replace(outcome, y=np.where(codes == 2, 0.5, y.clip(0, 1.5)), additions=additions)


def tabulated(outcome, y):
    """The two halves of the rows are alike: one counts the successes in two trials, and the other the failures."""
    return outcome.with_weights(np.append(y[: ROWS // 2], 2 - y[: ROWS // 2]))


def worst_distance(name, link, use_gibbs, priors=PRIORS, scheme=None, tune=600, additions="", record=as_drawn):
    """The sampler runs with these `priors` and this `scheme`, and is judged against the right ones."""
    left, frame = simulated(name, link, n=ROWS, groups=3, seed=3)
    frame = frame.assign(h=np.arange(ROWS) % 2, n=2 if name == "binomial" else 1)
    frame["y"] = np.arange(ROWS) % (2 if name == "bernoulli" else 3) + (name == "gamma")
    priors = priors | {parameter.name: Prior("LogNormal", sigma=0.4) for parameter in other_parameters(name)}
    if record is tabulated:
        frame, left = frame.iloc[[*range(ROWS // 2)] * 2].assign(y=np.repeat([1, 0], ROWS // 2), k=1), "y"
    frame = frame.assign(s=np.linspace(0.5, 1.5, ROWS), c=np.resize([-1, 0, 1], ROWS))
    if additions == "| se(s)":
        del priors["sigma"]
    trials = np.full(ROWS, 2 if name == "binomial" else 1)
    specification = Model(f"{left} {additions} ~ x + (w | g) + (1 | h)", frame, name, link, priors)._specification
    family, outcome = specification.family, specification.outcome
    packed = pack(specification, scheme or family.scheme if use_gibbs else None)
    modes = find_modes(sampler := Sampler(packed.system))
    (chain,) = start_chains(sampler, modes[0], [np.random.SeedSequence(0)])
    with Threads(1, False) as threads:
        tuning = warm_up(sampler, modes, [chain], tune, threads)._replace(transitions_per_draw=1)

    rng, positions = np.random.default_rng(1), np.empty((1, STEPS, len(chain.position)))
    for step in range(STEPS):
        now = LinearPredictors(specification, packed.unpack(chain.position[None, None]), specification.rows)
        y = family.simulate(rng, now.at(slice(None)), trials)[0].astype(float)
        new = record(outcome, np.maximum(y, 1e-300) if name == "gamma" else y)
        packed.system.y[:] = family.statistics(new)[:, packed.row_order]
        if packed.system.has_known_noise:
            packed.system.y[0] /= outcome.additions.se[packed.row_order]
        sampler.advance(chain, tuning, positions[0, step : step + 1], np.zeros(1, bool))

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


@pytest.mark.parametrize(
    ("name", "link", "additions", "record"),
    [
        ("student_t", None, "", as_drawn),
        ("student_t", None, "| se(s)", as_drawn),
        ("gaussian", None, "| cens(c)", censored),
        ("gaussian", None, "| se(s)", as_drawn),
        ("gaussian", None, "| se(s, sigma=TRUE)", as_drawn),
        ("binomial", "probit", "| weights(k)", tabulated),
    ],
)
def test_so_do_the_schemes_for_outliers_censoring_known_errors_and_weights(name, link, additions, record):
    assert worst_distance(name, link, True, additions=additions, record=record) < TOLERANCE


@pytest.mark.parametrize(("name", "use_gibbs"), [("gaussian", True), ("binomial", True), ("binomial", False)])
def test_so_does_a_transition_one_factor_at_a_time(name, use_gibbs, monkeypatch):
    monkeypatch.setattr("auglm.sampling.core.layout._CHEAP", -np.inf)  # as if the factors were large
    assert worst_distance(name, None, use_gibbs) < TOLERANCE


@pytest.mark.parametrize(("name", "link"), [("bernoulli", "logit"), ("gamma", "log")])
def test_so_does_one_whose_approximation_follows_the_sds(name, link, monkeypatch):
    monkeypatch.setattr(thresholds, "POOR_STEP", np.inf)
    assert worst_distance(name, link, use_gibbs=False, tune=None) < TOLERANCE


def test_so_does_one_with_parameter_expansion():
    assert worst_distance("binomial", "probit", True, scheme=ALBERT_CHIB.expanded()) < TOLERANCE


def one_trial_too_many(rng, y, eta, m, latent, omega, kappa):
    for i in range(len(omega)):
        omega[i], kappa[i] = draw_polya_gamma(rng, y[1, i] + 1, eta[m, i]), y[0, i] - y[1, i] / 2


TOO_PRECISE = Scheme("wrong", albert_chib, "v", fixed_omega=lambda y: 1.3 * y[1])
NO_JACOBIAN = PRIORS | {"sd(g)": Prior("Gamma", alpha=2, beta=6)}


@pytest.mark.parametrize(
    ("name", "link", "use_gibbs", "fault"),
    [
        ("binomial", "probit", True, {"scheme": TOO_PRECISE}),
        ("binomial", "logit", True, {"scheme": Scheme("wrong", one_trial_too_many, "omega")}),
        ("gaussian", "identity", True, {"priors": NO_JACOBIAN}),
        ("bernoulli", "cloglog", False, {"priors": NO_JACOBIAN}),
    ],
)
def test_a_broken_conditional_is_caught(name, link, use_gibbs, fault):
    assert worst_distance(name, link, use_gibbs, **fault) > TOLERANCE
