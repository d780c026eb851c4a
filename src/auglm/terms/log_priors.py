"""The log-density of a prior at some draws, on the parameter's own scale and less its constant."""

import numpy as np
from scipy.special import logit

from auglm.priors.density import log_density
from auglm.priors.prior import Prior


def log_prior_of(prior: Prior, values: np.ndarray) -> np.ndarray:
    """For each draw, which is on the first axis, summed over any parameters that the prior covers."""
    if prior.is_flat:
        log_p = np.zeros_like(values)
    elif prior.support == "positive" and prior.has_density("positive"):
        log_p = log_density(prior.density("positive"), np.log(values))[0] - np.log(values)
    elif prior.support == "unit" and prior.has_density("unit"):
        log_p = log_density(prior.density("unit"), logit(values))[0] - np.log(values * (1 - values))
    else:
        import pymc as pm

        log_p = pm.logp(prior.in_pymc(values.shape[1:]), values).eval(mode="FAST_COMPILE")
    return log_p.reshape(len(values), -1).sum(axis=1)
