"""One small fit for each family, with its law written out independently in SciPy."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from laws import log_density_of
from scipy import stats
from scipy.special import expit, gamma

from auglm import Model

QUIET = {"random_seed": 1, "progressbar": False}


class ZeroInflated:
    """A hurdle is the same with the plain law's own zeros taken out. `ones` is the share of the extras that are 1."""

    def __init__(self, plain, zi, hurdle=False, ones=0):
        self.plain, self.zi, self.ones = plain, zi, ones
        self.removed = plain.cdf(0) * hurdle
        self.factor, self.hurdle = (1 - zi) / (1 - self.removed), hurdle

    def logpmf(self, y):
        is_extra = (y == 0) | ((y == 1) & np.any(self.ones))
        plain = np.where(is_extra & self.hurdle, 0, np.exp(log_density_of(self.plain, y)))
        return np.log(self.zi * is_extra * np.where(y == 0, 1 - self.ones, self.ones) + self.factor * plain)

    logpdf = logpmf

    def mean(self):
        return self.factor * self.plain.mean() + self.zi * self.ones

    def var(self):
        return self.factor * (self.plain.var() + self.plain.mean() ** 2) + self.zi * self.ones - self.mean() ** 2

    def rvs(self, random_state):
        y = self.plain.ppf(random_state.uniform(self.removed, 1))
        y = np.where(random_state.random(y.shape) > self.zi, y, random_state.random(y.shape) < self.ones)
        return y.astype(int) if hasattr(self.plain.dist, "pmf") else y


def with_zeros(plain, further=None, hurdle=False):
    """The plain family's other parameter becomes a further one."""
    return lambda eta, a, n, **more: ZeroInflated(
        LAWS[plain][2](eta, more.get(further), n), a, hurdle, more.get("coi", 0)
    )


# Each family's other parameter, a value for it, and its law given (eta, that parameter, trials).
LAWS = {
    "gaussian": ("sigma", 0.7, lambda eta, a, n: stats.norm(eta, a)),
    "bernoulli": (None, None, lambda eta, a, n: stats.bernoulli(expit(eta))),
    "binomial": (None, None, lambda eta, a, n: stats.binom(n, expit(eta))),
    "poisson": (None, None, lambda eta, a, n: stats.poisson(np.exp(eta))),
    "negative_binomial": ("phi", 2.0, lambda eta, a, n: stats.nbinom(a, a / (a + np.exp(eta)))),
    "zero_inflated_poisson": ("zi", 0.3, with_zeros("poisson")),
    "gamma": ("shape", 5.0, lambda eta, a, n: stats.gamma(a, scale=np.exp(eta) / a)),
    "gamma_constant_variance": (
        "variance",
        0.3,
        lambda eta, a, n: stats.gamma(np.exp(2 * eta) / a, scale=a / np.exp(eta)),
    ),
    "lognormal": ("sigma", 0.4, lambda eta, a, n: stats.lognorm(a, scale=np.exp(eta))),
    "beta": ("phi", 20.0, lambda eta, a, n: stats.beta(expit(eta) * a, expit(-eta) * a)),
    "student_t": ("sigma", 0.7, lambda eta, a, n, nu: stats.t(nu, eta, a)),
    "weibull": ("shape", 2.0, lambda eta, a, n: stats.weibull_min(a, scale=np.exp(eta) / gamma(1 + 1 / a))),
    "beta_binomial": ("phi", 5.0, lambda eta, a, n: stats.betabinom(n, expit(eta) * a, expit(-eta) * a)),
    "zero_inflated_negative_binomial": ("zi", 0.3, with_zeros("negative_binomial", "phi")),
    "zero_inflated_binomial": ("zi", 0.3, with_zeros("binomial")),
    "hurdle_poisson": ("hu", 0.3, with_zeros("poisson", hurdle=True)),
    "hurdle_negative_binomial": ("hu", 0.3, with_zeros("negative_binomial", "phi", hurdle=True)),
    "hurdle_gamma": ("hu", 0.3, with_zeros("gamma", "shape", hurdle=True)),
    "hurdle_lognormal": ("hu", 0.3, with_zeros("lognormal", "sigma", hurdle=True)),
    "zero_one_inflated_beta": ("zoi", 0.3, with_zeros("beta", "phi", hurdle=True)),
}
# The values of any further parameters, which never have a formula here.
FURTHER = {
    "student_t": {"nu": 30.0},
    "zero_inflated_negative_binomial": {"phi": 4.0},
    "hurdle_negative_binomial": {"phi": 4.0},
    "hurdle_gamma": {"shape": 5.0},
    "hurdle_lognormal": {"sigma": 0.4},
    "zero_one_inflated_beta": {"phi": 20.0, "coi": 0.4},
}
WITH_TRIALS = ("binomial", "beta_binomial", "zero_inflated_binomial")
FAMILIES = [*LAWS, "categorical", "cumulative"]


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
    if family == "cumulative":
        codes = np.digitize(eta + rng.logistic(size=rows), [-0.5, 0.7, 2])
        return data.assign(y=pd.Categorical.from_codes(codes, ["none", "mild", "bad", "awful"], ordered=True))
    if family == "categorical":
        scores = np.column_stack([0 * eta, eta, -eta]) + rng.gumbel(size=(rows, 3))
        return data.assign(y=np.array(["ant", "bee", "cat"])[scores.argmax(axis=1)])
    _, value, law = LAWS[family]
    return data.assign(y=law(eta, value, data.n.to_numpy(), **FURTHER.get(family, {})).rvs(random_state=rng))


@cache
def example(family, right="x + f + (1 | g)", modelled=False):
    """With `modelled`, the other parameter has the formula `~ x`."""
    data = simulated(family)
    formulas = [f"{'p(y, n)' if family in WITH_TRIALS else 'y'} ~ {right}"]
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
        other = expit(predictor) if name in ("zi", "hu", "zoi") else np.exp(predictor)
    further = {name: draws[[name]].to_numpy() for name in FURTHER.get(family, ())}
    return law(linear_by_hand(draws, data), other, data.n.to_numpy(), **further)


def flat(array):
    """A DataArray with its chains end to end."""
    return array.to_numpy().reshape(-1, *array.shape[2:])


EVERY_LAW = [(family, False) for family in LAWS] + [
    (family, True) for family in LAWS if LAWS[family][0] and family not in FURTHER
]
