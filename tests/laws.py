"""Each family's log-density, written out independently in SciPy."""

import numpy as np
from scipy import stats
from scipy.special import expit, gamma, log_softmax

# From the trials, the inverse link of the main predictor, and the other predictors.
PLAIN = {
    "gaussian": lambda n, mu, a: stats.norm(mu, np.exp(a)),
    "student_t": lambda n, mu, a, b: stats.t(np.exp(b), mu, np.exp(a)),
    "lognormal": lambda n, mu, a: stats.lognorm(np.exp(a), scale=np.exp(mu)),
    "weibull": lambda n, mu, a: stats.weibull_min(np.exp(a), scale=mu / gamma(1 + np.exp(-a))),
    "bernoulli": lambda n, mu: stats.bernoulli(mu),
    "binomial": lambda n, mu: stats.binom(n, mu),
    "beta_binomial": lambda n, mu, a: stats.betabinom(np.int64(n), mu * np.exp(a), (1 - mu) * np.exp(a)),
    "poisson": lambda n, mu: stats.poisson(mu),
    "negative_binomial": lambda n, mu, a: stats.nbinom(np.exp(a), expit(a - np.log(mu))),
    "gamma": lambda n, mu, a: stats.gamma(np.exp(a), scale=mu / np.exp(a)),
    "gamma_constant_variance": lambda n, mu, a: stats.gamma(mu**2 / np.exp(a), scale=np.exp(a) / mu),
    "beta": lambda n, mu, a: stats.beta(mu * np.exp(a), (1 - mu) * np.exp(a)),
}


def log_density_of(law, y):
    return law.logpmf(y) if hasattr(law.dist, "pmf") else law.logpdf(y)


@np.errstate(divide="ignore", invalid="ignore")
def log_density(name, y, n, mu, *others):
    if name in PLAIN:
        return log_density_of(PLAIN[name](n, mu, *others), y)
    if name == "categorical":
        return log_softmax([0 * mu, np.log(mu / (1 - mu)), *others], 0)[y.astype(int), range(len(y))]
    *others, p = *others[:-1], expit(others[-1])
    if name == "zero_one_inflated_beta":
        between, zoi = log_density("beta", y, n, mu, others[0]), expit(others[1])
        return np.select([y == 0, y == 1], [np.log(zoi * (1 - p)), np.log(zoi * p)], np.log(1 - zoi) + between)
    plain = PLAIN[name.removeprefix("zero_inflated_").removeprefix("hurdle_")](n, mu, *others)
    if name.startswith("hurdle"):
        return np.where(y == 0, np.log(p), np.log(1 - p) + log_density_of(plain, y) - plain.logsf(0))
    return np.log(p * (y == 0) + (1 - p) * plain.pmf(y))
