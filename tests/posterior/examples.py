"""One small fit for each family, with its law written out independently in SciPy."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from auglm import Model

QUIET = {"random_seed": 1, "progressbar": False}


class ZeroInflated:
    def __init__(self, mu, zi):
        self.mu, self.zi = mu, zi

    def logpmf(self, y):
        return np.log(self.zi * (y == 0) + (1 - self.zi) * stats.poisson.pmf(y, self.mu))

    def mean(self):
        return (1 - self.zi) * self.mu

    def var(self):
        return (1 - self.zi) * (self.mu + self.mu**2) - self.mean() ** 2

    def rvs(self, random_state):
        return random_state.poisson(self.mu) * (random_state.random(self.mu.shape) > self.zi)


# Each family's other parameter, a value for it, and its law given (eta, that parameter, trials).
LAWS = {
    "gaussian": ("sigma", 0.7, lambda eta, a, n: stats.norm(eta, a)),
    "bernoulli": (None, None, lambda eta, a, n: stats.bernoulli(expit(eta))),
    "binomial": (None, None, lambda eta, a, n: stats.binom(n, expit(eta))),
    "poisson": (None, None, lambda eta, a, n: stats.poisson(np.exp(eta))),
    "negative_binomial": ("phi", 2.0, lambda eta, a, n: stats.nbinom(a, a / (a + np.exp(eta)))),
    "zero_inflated_poisson": ("zi", 0.3, lambda eta, a, n: ZeroInflated(np.exp(eta), a)),
    "gamma": ("shape", 5.0, lambda eta, a, n: stats.gamma(a, scale=np.exp(eta) / a)),
    "gamma_constant_variance": (
        "variance",
        0.3,
        lambda eta, a, n: stats.gamma(np.exp(2 * eta) / a, scale=a / np.exp(eta)),
    ),
    "lognormal": ("sigma", 0.4, lambda eta, a, n: stats.lognorm(a, scale=np.exp(eta))),
    "beta": ("phi", 20.0, lambda eta, a, n: stats.beta(expit(eta) * a, expit(-eta) * a)),
}
FAMILIES = [*LAWS, "categorical"]


def fit_briefly(model, **options):
    with warnings.catch_warnings(action="ignore"):
        return model.fit(**{"draws": 300, "chains": 2} | QUIET | options)


def simulated(family, rows=120):
    rng = np.random.default_rng(7)
    data = pd.DataFrame(
        {
            "x": rng.standard_normal(rows),
            "f": rng.choice(["a", "b", "c"], rows),
            "g": [f"g{i % 8}" for i in range(rows)],
            "n": rng.integers(1, 12, rows),
        },
        index=rng.permutation(rows) + 100,
    )
    eta = (0.6 + 0.5 * data.x + 0.3 * (data.f == "b") + np.resize(0.3 * rng.standard_normal(8), rows)).to_numpy()
    if family == "categorical":
        scores = np.column_stack([0 * eta, eta, -eta]) + rng.gumbel(size=(rows, 3))
        return data.assign(y=np.array(["ant", "bee", "cat"])[scores.argmax(axis=1)])
    _, value, law = LAWS[family]
    return data.assign(y=law(eta, value, data.n.to_numpy()).rvs(random_state=rng))


@cache
def example(family, right="x + f + (1 | g)", modelled=False):
    """With `modelled`, the other parameter has the formula `~ x`."""
    data = simulated(family)
    formulas = [f"{'p(y, n)' if family == 'binomial' else 'y'} ~ {right}"]
    formulas += [f"{LAWS[family][0]} ~ x"] if modelled else []
    return fit_briefly(Model(formulas, data, family)), data


def linear_by_hand(draws, data, prefix=""):
    """Of the default example, shaped (draw, row)."""
    columns = np.column_stack([np.ones(len(data)), data.x, data.f == "b", data.f == "c"])
    fixed = draws[[prefix + label for label in ("Intercept", "x", "f[b]", "f[c]")]].to_numpy() @ columns.T
    return fixed + draws[[f"{prefix}Intercept|g[{g}]" for g in data.g]].to_numpy()


def law_by_hand(family, fit, data):
    name, _, law = LAWS[family]
    draws, other = fit.draws(), None
    if name in draws:
        other = draws[[name]].to_numpy()
    elif name:
        predictor = draws[[f"{name}_Intercept"]].to_numpy() + draws[[f"{name}_x"]].to_numpy() * data.x.to_numpy()
        other = expit(predictor) if name == "zi" else np.exp(predictor)
    return law(linear_by_hand(draws, data), other, data.n.to_numpy())


def flat(array):
    """A DataArray with its chains end to end."""
    return array.to_numpy().reshape(-1, *array.shape[2:])


EVERY_LAW = [(family, False) for family in LAWS] + [(family, True) for family in LAWS if LAWS[family][0]]
