"""The compiled forms for large tables give what the plain ones do."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from auglm.families.links import Cloglog, Logit, Probit
from auglm.families.probabilities import inverse_link
from auglm.numerics.convergence import convergence
from auglm.numerics.many_chains import convergence_of_many
from auglm.posterior.tables import describe, describe_many


def awkward_draws(seed, n):
    z = np.random.default_rng(seed).standard_normal((4, n))
    near_ties = 1 + np.spacing(1.0) * (300 * z).round()
    return np.array(
        [z, z.cumsum(axis=1), np.exp(9 * z), -np.exp(z), z.round(), 0 * z, z + [[0], [0], [0], [3]], near_ties]
    )


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.integers(4, 400), st.floats(0.001, 0.999))
def test_descriptions_and_diagnostics(seed, n, prob):
    x = awkward_draws(seed, n)
    np.testing.assert_allclose(convergence_of_many(x), convergence(x), rtol=1e-8)
    x = x.reshape(len(x), -1)
    for draws in (x[:-1], np.where(x > 3, np.nan, x)[:2], (40 * x[:2]).astype(int), x[:1] > 1):
        np.testing.assert_allclose(describe_many(draws, prob), describe(draws, prob), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("link", [Logit(), Probit(), Cloglog()])
def test_inverse_links(link):
    eta = np.linspace(-30, 30, 2**15).reshape(4, -1).T
    np.testing.assert_allclose(inverse_link(link, eta), link.inverse(eta), rtol=1e-11)
