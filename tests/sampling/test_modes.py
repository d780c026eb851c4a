"""Posteriors with two modes: every seed finds the mass, and modes that share it get their right weights."""

import numpy as np
import pandas as pd
import pytest
from monte_carlo import TOLERANCE, by_chain, distance, standard_error
from scipy.special import logsumexp

from auglm import Model, Prior

pytestmark = pytest.mark.filterwarnings("error::auglm.ConvergenceWarning")
FLAT = {"Intercept": Prior("Flat"), "x": Prior("Flat")}


def between_and_within(groups, size, seed=0):
    """The slope is 1 between the groups and 0.05 within them."""
    rng, g = np.random.default_rng(seed), np.arange(groups * size) // size
    between, within = rng.normal(0, 20, groups)[g], rng.normal(size=len(g))
    return pd.DataFrame({"g": g, "x": between + within, "y": between + 0.05 * within + rng.normal(size=len(g))})


def share_with_a_large_sd(data, size):
    """By quadrature over (sd, sigma), with flat priors on the coefficients and LogNormal(0, 3) on both."""
    means = data.groupby("g").transform("mean")
    A = np.column_stack([np.ones(len(data)), data.x, data.y])
    B = np.column_stack([np.ones(len(data)), means.x, means.y])
    log_sd, log_sigma = np.meshgrid(np.linspace(-14, 5, 500), np.linspace(-0.6, 1, 300), indexing="ij")
    within, between = np.exp(2 * log_sigma), np.exp(2 * log_sigma) + size * np.exp(2 * log_sd)
    S = (A - B).T @ (A - B) / within[..., None, None] + B.T @ B / between[..., None, None]
    log_det, groups = np.linalg.slogdet(S[..., :2, :2])[1], len(data) // size
    log_p = (
        groups * (np.log(between) + (size - 1) * np.log(within)) + log_det + np.exp(np.linalg.slogdet(S)[1] - log_det)
    )
    log_p = -(log_p + (log_sd**2 + log_sigma**2) / 9) / 2
    return np.exp(logsumexp(log_p[log_sd > np.log(3)]) - logsumexp(log_p))


@pytest.mark.parametrize("seed", range(8))
def test_every_seed_finds_the_slope_between_groups(seed):
    slope = Model("y ~ x + (1 | g)", between_and_within(200, 10)).fit(300, random_seed=seed).draws().x
    assert slope.between(0.98, 1.01).all()


@pytest.mark.parametrize("sampler", ["gibbs", "split_hmc"])
@pytest.mark.parametrize("size", [10, 20])
def test_and_the_slope_within_them_once_that_holds_the_mass(sampler, size):
    data, priors = between_and_within(30, size), FLAT | dict.fromkeys(["sd(g)", "sigma"], Prior("LogNormal", sigma=3))
    draws = Model("y ~ x + (1 | g)", data, priors=priors).fit(sampler=sampler, random_seed=0).draws()
    assert (draws["sd(Intercept|g)"] > 3).mean() == pytest.approx(share_with_a_large_sd(data, size), abs=1e-3)


@pytest.mark.parametrize("sampler", ["gibbs", "split_hmc"])
def test_a_small_and_a_large_sd_that_share_the_mass(sampler):
    shares = {seed: share_with_a_large_sd(between_and_within(12, 12, seed), 12) for seed in range(12)}
    seed = min(shares, key=lambda seed: abs(shares[seed] - 0.3))
    assert 0.05 < shares[seed] < 0.95
    priors = FLAT | dict.fromkeys(["sd(g)", "sigma"], Prior("LogNormal", sigma=3))
    fit = Model("y ~ x + (1 | g)", between_and_within(12, 12, seed), priors=priors).fit(sampler=sampler, random_seed=0)
    large = 1.0 * (by_chain(fit.draws(), "sd(Intercept|g)") > 3)
    assert standard_error(large) < 0.02
    assert distance(large, shares[seed]) < TOLERANCE


def two_arms(sizes, means, sds):
    rng = np.random.default_rng(0)
    y = [rng.normal(mean, sd, size) for size, mean, sd in zip(sizes, means, sds, strict=True)]
    return pd.DataFrame({"y": np.concatenate(y), "f": np.repeat(list("abc")[: len(sizes)], sizes)})


@pytest.mark.parametrize("sampler", ["auto", "gibbs"])
@pytest.mark.parametrize("order", [1, -1])
def test_the_mean_follows_the_precise_arm(sampler, order):
    data = two_arms([30, 20][::order], [0, 10][::order], [1, 0.1][::order])
    draws = Model(["y ~ 1", "sigma ~ f"], data).fit(sampler=sampler, random_seed=0).draws()
    assert draws.Intercept.between(9.8, 10.2).all()


@pytest.mark.parametrize("sampler", ["auto", "gibbs"])
def test_three_arms_that_share_the_mass(sampler):
    """With flat priors on the log sigmas, each arm's sigma integrates to a power of its sum of squares."""
    data = two_arms([12, 12, 12], [0, 10, -10], [1, 1, 1])
    z = data.groupby("f").y.transform(lambda y: (y - y.mean()) / y.std())
    data["y"] = data.f.map({"a": 0, "b": 10, "c": -10}) + z * data.f.map({"a": 1, "b": 0.5, "c": 0.45})
    grid = np.linspace(-20, 20, 8001)
    log_p = sum(-6 * np.log(((y.to_numpy()[:, None] - grid) ** 2).sum(axis=0)) for _, y in data.groupby("f").y)
    priors = {"Intercept": Prior("Flat"), "sigma_coefficients": Prior("Flat")}
    mean = by_chain(
        Model(["y ~ 1", "sigma ~ f"], data, priors=priors).fit(sampler=sampler, random_seed=0).draws(), "Intercept"
    )
    for cut in (-5, 5):
        assert distance(1.0 * (mean < cut), np.exp(logsumexp(log_p[grid < cut]) - logsumexp(log_p))) < TOLERANCE
        assert 0.02 < np.mean(mean < cut) < 0.98
