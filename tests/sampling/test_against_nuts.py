"""Models with no closed form and no reference case: the compiled samplers against PyMC's NUTS."""

import pytest
from monte_carlo import assert_same_posterior, simulated

from auglm import Model, Prior

HEAVY = {"slopes": Prior("Cauchy", alpha=0, beta=1), "Intercept": Prior("StudentT", nu=3, mu=1, sigma=2)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "link", "right", "other", "priors"),
    [
        ("categorical", "logit", "x + (1 | g)", None, {}),
        ("gaussian", "identity", "x + (1 | g)", "sigma ~ w + (1 | g)", HEAVY),
        ("gaussian", "log", "x", "sigma ~ w", {}),
        ("negative_binomial", "log", "x + (1 | g)", "phi ~ w", {"phi_coefficients": Prior("Normal", sigma=1)}),
        ("zero_inflated_poisson", "log", "x + (1 | g)", "zi ~ w", {"zi_coefficients": Prior("Normal", sigma=1)}),
        ("gamma_constant_variance", "inverse", "x", "variance ~ w", {"x": Prior("Flat")}),
        ("beta", "probit", "x + (x || g)", None, HEAVY),
    ],
)
def test_compiled_samplers_agree_with_nuts(name, link, right, other, priors):
    left, frame = simulated(name, link, n=90, sd=0.4)
    model = Model([f"{left} ~ {right}", *filter(None, [other])], frame, name, link, priors)
    options = {"random_seed": 0, "progressbar": False}
    nuts = model.fit(1500, 700, 2, "nuts", cores=1, target_accept=0.95, **options).draws()
    for sampler in ["split_hmc", "gibbs"][: 1 + bool(model._specification.family.scheme)]:
        assert_same_posterior(model.fit(2000, sampler=sampler, **options).draws(), nuts)
