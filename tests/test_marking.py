"""A student's Albert-Chib sampler, right and with the usual slips."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import auglm
from auglm import Model, Prior

DATA, B0, SIGMA0 = auglm.datasets.load("quadratic_probit"), np.array([0.0, -1.0, 0.5]), np.diag([4.0, 0.25, 0.25])
MODEL = Model("y ~ z + I(z**2)", DATA, "bernoulli", "probit", {"coefficients": Prior("MvNormal", mu=B0, cov=SIGMA0)})


def student(slip=None, sweeps=3000):
    X, y, rng = MODEL.design_matrix().to_numpy(), DATA["y"].to_numpy(), np.random.default_rng(0)
    P0 = SIGMA0 if slip == "variance for precision" else np.linalg.inv(SIGMA0)
    V = np.linalg.inv(P0 + X.T @ X)
    root, draws = V if slip == "no root" else np.linalg.cholesky(V), [np.zeros(3)]
    lower, upper = np.where(y, 0, -np.inf), np.where(y, np.inf, 0)
    for _ in range(sweeps):
        v = auglm.truncated_normal(X @ draws[-1], 1, lower, upper, random_seed=rng)
        draws.append(V @ (P0 @ B0 * (slip != "no prior mean") + X.T @ v) + root @ rng.standard_normal(3))
    return pd.DataFrame(draws[200:], columns=MODEL.design_matrix().columns)


def test_a_right_sampler_passes():
    check = MODEL.check_draws(student(), random_seed=1)
    assert check.agree and "agree" in repr(check) and "agree" in check._repr_html_()


@pytest.mark.parametrize("slip", ["no prior mean", "variance for precision", "no root"])
def test_a_slip_is_caught(slip):
    check = MODEL.check_draws(student(slip), random_seed=1)
    assert not check.agree and "is too" in check.verdict


def test_it_names_the_parameter_that_is_off():
    draws = MODEL.fit(random_seed=3).draws()
    check = MODEL.check_draws(draws.assign(z=draws["z"] + 0.1).reset_index(), random_seed=1)
    assert list(check.table.index[~check.table["agrees"]]) == ["z"] and "z is too high" in check.verdict
    assert check.plot().axes[0].get_ylabel() == "z"
    plt.close("all")
    for hopeless in (draws * 0, draws + 100, draws * 1000):
        assert "z is too" in MODEL.check_draws(hopeless, random_seed=1).verdict
    assert not MODEL.check_draws(draws.cumsum(), random_seed=1).agree


@pytest.mark.parametrize(
    ("draws", "message"),
    [
        (np.zeros((200, 3)), "must be a pandas DataFrame"),
        (pd.DataFrame(np.zeros((200, 3))), "Unknown parameter 0"),
        (pd.DataFrame({"z": [0.0] * 10}), "at least 100"),
        (pd.DataFrame({"z": [0.0] * 200 + [np.nan]}), "not finite numbers in row 200"),
    ],
)
def test_refusals(draws, message):
    with pytest.raises(ValueError, match=message):
        MODEL.check_draws(draws)
