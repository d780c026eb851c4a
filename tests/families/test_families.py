"""Checks that every family and link in the registry must pass."""

import numpy as np
import pandas as pd
import pytest
from laws import log_density
from monte_carlo import FAMILY_LINKS, TOLERANCE, assert_same_posterior, simulated
from scipy import stats
from scipy.integrate import tanhsinh

from auglm import Model

every_link = pytest.mark.parametrize(("name", "link"), FAMILY_LINKS)


def setting(name, link):
    left, frame = simulated(name, link)
    specification = Model(f"{left} ~ x", frame, name, link)._specification
    family, rng = specification.family, np.random.default_rng(1)
    eta = [rng.uniform(0.1, 0.9, len(frame))]
    for predictor in specification.predictors[1:]:  # fourth moments must stay moderate
        limits = (-1, 0) if predictor.parameter.name == "sigma" and name != "gaussian" else (-2, 3)
        eta.append(
            rng.uniform(
                *{"student_t nu": (2.5, 4), "weibull shape": (-0.5, 2)}.get(
                    f"{name} {predictor.parameter.name}", limits
                ),
                len(frame),
            )
        )
    return family, specification.outcome, np.array(eta)


@every_link
def test_log_likelihood_is_scipys(name, link):
    family, outcome, eta = setting(name, link)
    expected = log_density(name, outcome.y, outcome.trials, family.link.inverse(eta[0]), *eta[1:])
    np.testing.assert_allclose(family.log_likelihood(outcome, eta), expected, rtol=1e-10, atol=1e-10)


@every_link
def test_score_is_the_derivative(name, link):
    family, outcome, eta = setting(name, link)
    score, n = np.empty_like(eta), eta.shape[1]
    y = family.statistics(outcome)
    family.likelihood(len(y), (False,) * len(eta))(y, 0, n, eta, np.empty(n), score)
    for m, nudge in enumerate(1e-6 * np.eye(len(eta))[:, :, None]):
        difference = family.log_likelihood(outcome, eta + nudge) - family.log_likelihood(outcome, eta - nudge)
        np.testing.assert_allclose(score[m], difference / 2e-6, rtol=1e-5, atol=1e-6)


@every_link
def test_simulation_has_the_stated_mean_and_variance(name, link):
    family, outcome, eta = setting(name, link)
    eta, trials = np.repeat(eta[:, :1], 100_000, axis=1), outcome.trials[0]
    y = family.simulate(np.random.default_rng(2), eta, np.full(100_000, trials))
    mean, variance = trials * family.mean(eta)[0], family.response_variance(eta, np.full(1, trials))[0]
    y = y[:, None] == np.arange(len(mean)) if np.ndim(mean) else y
    for x, expected in ((y, mean), ((y - mean) ** 2, variance)):
        assert (np.abs(x.mean(axis=0) - expected) < TOLERANCE * x.std(axis=0) / np.sqrt(len(x))).all()


@every_link
def test_the_tails_are_the_sums_or_integrals_of_the_density(name, link):
    family, outcome, eta = setting(name, link)
    if family.classes(outcome):
        return
    eta, trials = eta[:, 0], outcome.trials[0]
    y = np.array([-np.inf, -1, 0, 0.2, 0.6, 1, 1.5, 3, np.inf])
    lower, upper = np.exp(family.log_tails(y, eta, trials))
    np.testing.assert_allclose([*(lower + upper), lower[0], upper[-1]], [1] * len(y) + [0, 0], atol=1e-12)

    def density(x):
        return np.exp(log_density(name, x, trials, family.link.inverse(eta[0]), *eta[1:]))

    for low, high, found in zip(y[1:-2], y[2:-1], np.diff(lower)[1:-1], strict=True):
        atoms = range(4) if family.discrete else [0, 1][: 1 + (family.highest == 1)] if family.has_extra_zeros else []
        expected = sum(density(np.array([k]))[0] for k in atoms if low < k <= high)
        expected += 0 if family.discrete else tanhsinh(density, low + 1e-300, high - 1e-15).integral
        assert found == pytest.approx(expected, abs=1e-6)


def test_negative_binomial_becomes_poisson_without_cancelling():
    family, outcome, eta = setting("negative_binomial", "log")
    for log_phi in (30.0, 60.0, 300.0):
        found = family.log_likelihood(outcome, [eta[0], np.array([log_phi])])
        np.testing.assert_allclose(found, stats.poisson.logpmf(outcome.y, np.exp(eta[0])), atol=1e-9)


@pytest.mark.parametrize(
    ("name", "bad"),
    [("poisson", 2.5), ("poisson", -1), ("negative_binomial", 0.5), ("zero_inflated_poisson", -2), ("gamma", 0),
     ("gamma_constant_variance", -1), ("lognormal", 0), ("beta", 0), ("beta", 1), ("bernoulli", 2), ("bernoulli", 0.5),
     ("binomial", 99), ("binomial", -1), ("binomial", 0.5), ("categorical", 0.5), ("weibull", 0), ("beta_binomial", 99),
     ("hurdle_gamma", -1), ("hurdle_poisson", 0.5), ("zero_one_inflated_beta", 1.5)],
)  # fmt: skip
def test_a_value_outside_the_support_is_named_with_its_row(name, bad):
    left, frame = simulated(name)
    frame = frame.astype({"y": float}).set_axis(frame.index + 100)
    frame.loc[107, "y"] = bad
    with pytest.raises(ValueError, match=rf"y.* row 107 \({float(bad)}\).*needs"):
        Model(f"{left} ~ x", frame, name)


@pytest.mark.parametrize("spelling", [("no", "yes"), (False, True), ("0", "1"), (0.0, 1.0)])
def test_every_spelling_of_a_binary_response_gives_the_same_draws(spelling):
    _, frame = simulated("bernoulli")
    spelt = frame.assign(y=[spelling[value] for value in frame.y])
    fits = [Model("y ~ x", data, "bernoulli").fit(random_seed=0) for data in (frame, spelt)]
    pd.testing.assert_frame_equal(fits[0].draws(), fits[1].draws())


def test_a_response_of_the_wrong_kind_is_refused():
    frame = pd.DataFrame({"y": ["Yes", "yes", "no", "no"], "z": ["1", "2", "#DIV/0!", "4"], "s": [0, 1, 2, 1]})
    with pytest.raises(ValueError, match="two levels, but y has 3"):
        Model("y ~ 1", frame, "bernoulli")
    with pytest.raises(ValueError, match="'#DIV/0!'"):
        Model("z ~ 1", frame)
    with pytest.raises(ValueError, match="family='binomial'"):
        Model("p(s, 2) ~ 1", frame, "bernoulli")


@pytest.mark.parametrize(("link", "sampler"), [("logit", "gibbs"), ("probit", "gibbs"), ("identity", "split_hmc")])
def test_rows_with_no_trials_add_nothing(link, sampler):
    left, frame = simulated("binomial", link, n=20)
    padded = pd.concat([frame, frame.assign(y=0, n=0, x=50 * frame.x)])
    fits = [
        Model(f"{left} ~ x", d, "binomial", link).fit(3000, sampler=sampler, random_seed=len(d))
        for d in (frame, padded)
    ]
    assert_same_posterior(fits[0].draws(), fits[1].draws())


def test_misspelt_names_get_the_nearest_valid_one():
    _, frame = simulated("beta")
    with pytest.raises(ValueError, match="Did you mean 'negative_binomial'"):
        Model("y ~ x", frame, "negativebinomial")
    with pytest.raises(ValueError, match="Did you mean 'probit'"):
        Model("y ~ x", frame, "beta", "probti")
    with pytest.raises(ValueError, match="Did you mean 'phi'"):
        Model(["y ~ x", "pih ~ w"], frame, "beta")
