import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from monte_carlo import TOLERANCE
from scipy import stats

import auglm


def assert_mean(x, expected):
    assert abs(x.mean() - expected) < TOLERANCE * x.std() / np.sqrt(len(x))


def cumulants(b, z, terms=1_000_000):
    """From the defining sum of gammas, by brute force."""
    weights = 1 / (2 * np.pi**2 * (np.arange(terms) + 0.5) ** 2 + z**2 / 2)
    return b * (weights.sum() + 1 / (2 * np.pi**2 * terms)), b * (weights**2).sum(), 2 * b * (weights**3).sum()


@pytest.mark.parametrize("b", [0.3, 1, 2.7, 3, 6, 60, 5000])
@pytest.mark.parametrize("z", [0, 0.05, 1, 2.8, 3, -8, 39, 50, 200, 1000])
def test_polya_gamma_has_the_exact_mean_variance_and_skewness(b, z):
    mean, variance, third = cumulants(b, z)
    x = auglm.polya_gamma(b, z, size=200_000, random_seed=[int(10 * b), int(100 * abs(z))]) - mean
    assert_mean(x, 0)
    assert_mean(x**2, variance)
    assert_mean(x**3, third)


@pytest.mark.parametrize("z", [0, 1.5, 2.87, 2.89, 10])
def test_unit_polya_gamma_has_the_exact_distribution(z):
    def cdf(x):
        n = np.arange(200)[:, None]
        rate = 2 * np.pi**2 * (n + 0.5) ** 2 + z**2 / 2
        return 1 - np.cosh(z / 2) * ((-1.0) ** n * 4 * np.pi * (n + 0.5) / rate * np.exp(-rate * x)).sum(axis=0)

    edges = np.quantile(auglm.polya_gamma(1, z, 20_000, random_seed=0), np.linspace(0.001, 0.999, 60))
    counts = np.bincount(np.searchsorted(edges, auglm.polya_gamma(1, z, 2_000_000, random_seed=1)))
    assert stats.chisquare(counts, 2_000_000 * np.diff(cdf(edges), prepend=0, append=1)).pvalue > 1e-4


@pytest.mark.parametrize("b", [0.3, 1, 7.5])
def test_polya_gamma_satisfies_the_identity_behind_the_sampler(b):
    omega = auglm.polya_gamma(b, 0, 400_000, random_seed=2)
    for psi in (0.5, 2, 4):
        assert_mean(np.exp(-omega * psi**2 / 2), np.cosh(psi / 2) ** -b)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.floats(1e-6, 1e12), st.floats(-1e12, 1e12))
def test_polya_gamma_always_returns(b, z):
    x = auglm.polya_gamma(b, z, 20, random_seed=0)
    assert np.isfinite(x).all() and (x >= 0).all()


def test_polya_gamma_at_the_edges():
    assert (auglm.polya_gamma(0, [0, 3, 1000]) == 0).all()
    assert np.isnan(auglm.polya_gamma([np.nan, 1, 2.5], [1, np.nan, np.nan])).all()
    with pytest.raises(ValueError, match="negative"):
        auglm.polya_gamma(-1, 0)


@pytest.mark.parametrize(
    ("lower", "upper"),
    [(-np.inf, np.inf), (-2, np.inf), (0.3, np.inf), (0.7, np.inf), (40, np.inf), (-np.inf, -1000), (-0.2, 0.5),
     (-1, 3), (1, 2), (8, 8.05), (-30.5, -30)],
)  # fmt: skip
def test_truncated_normal_has_the_exact_distribution(lower, upper):
    x = auglm.truncated_normal(1, 2, 1 + 2 * lower, 1 + 2 * upper, size=50_000, random_seed=3)
    assert stats.kstest(x, stats.truncnorm(lower, upper, 1, 2).cdf).pvalue > 1e-4


def test_truncated_normal_keeps_its_digits_at_an_absurd_distance():
    assert_mean(1e12 * auglm.truncated_normal(-1e12, lower=0, size=10_000, random_seed=4), 1)
    assert np.isnan(auglm.truncated_normal([np.nan, np.nan], lower=0, upper=[0.1, np.inf])).all()


def test_a_generator_advances_and_a_seed_repeats():
    rng = np.random.default_rng(0)
    assert auglm.polya_gamma(random_seed=rng) != auglm.polya_gamma(random_seed=rng)
    assert auglm.truncated_normal(random_seed=5) == auglm.truncated_normal(random_seed=5)


def test_the_normal_is_exact_in_every_layer_and_in_the_tail():
    edges = np.linspace(-4.5, 4.5, 901)
    counts = np.bincount(np.searchsorted(edges, auglm.truncated_normal(size=8_000_000, random_seed=6)))
    expected = 8_000_000 * np.diff(stats.norm.cdf(edges), prepend=0, append=1)
    assert stats.chisquare(counts, expected).pvalue > 1e-4
    assert abs(counts[:80].sum() / expected[:80].sum() - 1) < TOLERANCE / np.sqrt(expected[:80].sum())
