"""Any of PyMC's continuous distributions is either understood or refused with the reason."""

import numpy as np
import pytest
from monte_carlo import simulated

from auglm import Model, Prior


@pytest.mark.parametrize(
    ("name", "unnamed", "parameters", "message"),
    [
        ("Normal", (0, 5), {}, r"Prior\('Normal', mu=0, sigma=5\)"),
        ("Uniform", (), {"lower": 0, "upper": float("inf")}, "upper of a Uniform prior must be finite.*HalfFlat"),
        ("Weibull", (), {}, "alpha"),
        ("Weibull", (), {"alpha": -1, "beta": 1}, "PyMC refuses"),
    ],
)
def test_a_prior_that_cannot_be_is_refused_with_the_remedy(name, unnamed, parameters, message):
    with pytest.raises(ValueError, match=message):
        Prior(name, *unnamed, **parameters)


@pytest.mark.parametrize(
    ("name", "parameters", "support"),
    [
        ("LogitNormal", {}, "unit"),
        ("Gumbel", {"mu": 5, "beta": 0.001}, "real"),
        ("Weibull", {"alpha": 50, "beta": 0.5}, "positive"),
        ("Uniform", {"lower": 0.1, "upper": 0.9}, "unit"),
        ("Uniform", {"lower": -1e-12, "upper": 2}, "real"),
        ("TruncatedNormal", {"mu": 1, "sigma": 1, "lower": 0, "upper": float("inf")}, "positive"),
        ("Pareto", {"alpha": 2, "m": 3}, "positive"),
        ("HalfFlat", {}, "positive"),
    ],
)
def test_the_support_is_where_the_law_can_be_and_not_where_it_is_large(name, parameters, support):
    assert Prior(name, **parameters).support == support


def test_a_narrow_law_on_the_whole_line_is_no_prior_for_a_scale():
    with pytest.raises(ValueError, match="'sigma' must be a distribution on positive values"):
        Model("y ~ x", simulated("gaussian")[1], priors={"sigma": Prior("Gumbel", mu=5, beta=0.001)})


def test_a_logit_normal_serves_a_probability():
    model = Model(
        "y ~ x", simulated("zero_inflated_poisson")[1], "zero_inflated_poisson", priors={"zi": Prior("LogitNormal")}
    )
    zi = model.prior_predictive(200, random_seed=0).prior["zi"]
    assert 0 < zi.min() < 0.3 and 0.7 < zi.max() < 1
    assert 0.1 < model.fit(random_seed=0).draws().zi.mean() < 0.5
    assert np.isfinite(list((pymc := model.to_pymc()).point_logps().values())).all()
    assert "zi_logodds__" in pymc.initial_point()
