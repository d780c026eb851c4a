"""Which parameters the prior moves, by power scaling (Kallioinen, Paananen, Bürkner and Vehtari, 2024)."""

import math

import numpy as np
from arviz_stats.base import array_stats

from auglm.posterior.distinct import Distinct
from auglm.posterior.parameters import Names, Parameters
from auglm.posterior.pointwise import log_likelihood_chunks
from auglm.posterior.predictors import LinearPredictors
from auglm.posterior.tables import Table

_POWERS = (0.99, 1.01)
_THRESHOLD = 0.05


def prior_sensitivity(parameters: Parameters, names: Names) -> Table:
    """Only top-level priors are scaled: the law of group effects given their sd is part of the model."""
    specification, size = parameters.specification, math.prod(parameters.shape)
    if size < 100:
        raise ValueError(f"prior_sensitivity() needs at least 100 draws, but the fit has {size}.")
    blocks = list(parameters.blocks(names))
    draws = np.concatenate([block.draws for block in blocks])
    pooled = {name: values.reshape(size, *values.shape[2:]) for name, values in parameters.posterior.items()}
    log_prior = sum((term.log_prior(pooled) for term in specification.terms), np.zeros(size))

    distinct = Distinct.of(len(specification.rows), specification.design.frame)
    some, repeats = specification.take(distinct.rows), np.bincount(distinct.kinds)
    chunks = log_likelihood_chunks(some.family, LinearPredictors(some, parameters.posterior, some.rows), some.outcome)
    log_likelihood = sum((log_p @ repeats[rows] for rows, log_p in chunks), np.zeros(size))

    prior, likelihood = (_sensitivity(draws, np.reshape(x, parameters.shape)) for x in (log_prior, log_likelihood))
    diagnosis = np.where(likelihood >= _THRESHOLD, "prior and data may conflict", "the prior decides")
    columns = {"prior": prior, "likelihood": likelihood, "diagnosis": np.where(prior >= _THRESHOLD, diagnosis, "")}
    return Table(columns, [label for block in blocks for label in block.labels])


def _sensitivity(draws: np.ndarray, log_density: np.ndarray) -> np.ndarray:
    if not np.ptp(log_density):  # a flat prior
        return np.zeros(len(draws))
    centred = log_density - log_density.mean()
    weights = [np.exp(array_stats.power_scale_lw(centred, alpha=power, axis=(0, 1))) for power in _POWERS]
    lower, upper = (np.broadcast_to(w.reshape(draws.shape[1:]) / w.sum(), draws.shape) for w in weights)
    return array_stats.power_scale_sense(draws, lower, upper, *_POWERS)
