"""The groups that `idata` gets on request, each of which has a value for every draw and row."""

import numpy as np
import xarray as xr

from auglm.posterior.datatree import labelled, parameter_group, responses
from auglm.posterior.pointwise import log_likelihood
from auglm.posterior.predict import Prediction, target
from auglm.posterior.predictors import LinearPredictors
from auglm.posterior.prior import draw_prior
from auglm.specification.specification import Posterior, Specification

type Datasets = dict[str, xr.Dataset]


def _simulated(specification: Specification, draws: Posterior, rng: np.random.Generator) -> xr.Dataset:
    values = Prediction(specification, draws, target(specification, None, "known"), "response", rng).whole()
    return responses(values, specification, specification.rows.index).to_dataset()


def prior_groups(specification: Specification, draws: int, rng: np.random.Generator) -> Datasets:
    prior = draw_prior(specification, draws, rng)
    return {"prior": parameter_group(specification, prior), "prior_predictive": _simulated(specification, prior, rng)}


def _prior(specification: Specification, posterior: Posterior, rng: np.random.Generator) -> Datasets:
    return prior_groups(specification, next(iter(posterior.values())).shape[1], rng)


def _posterior_predictive(specification: Specification, posterior: Posterior, rng: np.random.Generator) -> Datasets:
    return {"posterior_predictive": _simulated(specification, posterior, rng)}


def _log_likelihood(specification: Specification, posterior: Posterior, rng: np.random.Generator) -> Datasets:
    predictors = LinearPredictors(specification, posterior, specification.rows)
    values = log_likelihood(specification.family, predictors, specification.outcome)
    return {"log_likelihood": labelled(values, specification.response_name, specification.rows.index).to_dataset()}


ON_REQUEST = {
    "posterior_predictive": _posterior_predictive,
    "log_likelihood": _log_likelihood,
    "prior_predictive": _prior,
}
