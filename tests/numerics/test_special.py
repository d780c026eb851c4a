import numpy as np
import pytest
from numba import njit
from scipy import special as reference

from auglm.families import FAMILIES
from auglm.numerics import special

TINY, HUGE = np.geomspace(1e-300, 1, 300), np.geomspace(1, 1e300, 300)


def values(function, x):
    compiled = njit(lambda value: function(value))
    return np.array([compiled(value) for value in x])


@pytest.mark.parametrize(
    ("function", "expected", "x"),
    [
        (special.exp, np.exp, np.linspace(-700, 700, 2001)),
        (special.log, np.log, np.r_[TINY, HUGE, np.linspace(0.5, 2, 301)]),
        (special.log1p, np.log1p, np.r_[TINY, HUGE, -0.999 * TINY]),
        (special.log1p_of_fraction, np.log1p, np.r_[TINY, np.linspace(-0.5, 1, 301)]),
        (special.expm1, np.expm1, np.r_[TINY, -TINY, np.linspace(-40, 40, 801)]),
        (
            special.mills_ratio,
            lambda x: reference.erfcx(x / np.sqrt(2)) * np.sqrt(np.pi / 2),
            np.r_[np.linspace(0, 40, 801), HUGE],
        ),
    ],
)
def test_agrees_with_the_libraries_tails_included(function, expected, x):
    np.testing.assert_allclose(values(function, x), expected(x), rtol=1e-13)


def test_what_has_no_logarithm_is_nan():
    assert np.isnan(values(special.log, [0.0, -1.0, np.nan, np.inf])).all()
    assert np.isnan(values(special.exp, [np.nan])).all()


def test_stirling_error_gives_log_gamma_and_digamma():
    x = np.geomspace(1e-12, 1e6, 400)
    error, slope = values(special.stirling_error, x).T
    log_gamma = error + (x - 0.5) * np.log(x) - x + special.LOG_2PI / 2
    np.testing.assert_allclose(log_gamma, reference.gammaln(x), rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(slope + np.log(x) - 0.5 / x, reference.digamma(x), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    ("link", "log_p"),
    [
        ("logit", reference.log_expit),
        ("probit", reference.log_ndtr),
        ("cloglog", lambda x: np.log(-np.expm1(-np.exp(x)))),
    ],
)
def test_links_keep_their_digits_far_into_the_tail(link, log_p):
    eta = np.linspace(-100, 2, 400)
    found = values(FAMILIES["bernoulli"](link).link.compiled, eta)
    np.testing.assert_allclose(found[:, 2], log_p(eta), rtol=1e-11)
    np.testing.assert_allclose(found[:, 4], (log_p(eta + 1e-5) - log_p(eta - 1e-5)) / 2e-5, rtol=1e-6)
