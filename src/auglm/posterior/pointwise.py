"""Each row's log-likelihood, and leave-one-out cross-validation from it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from auglm.families.base import Family, Outcome
from auglm.families.observation import observe
from auglm.formula import Rows
from auglm.messages import offending_rows
from auglm.numerics.convergence import effective_size, split
from auglm.numerics.psis import log_mean_exp, smoothed_loo
from auglm.posterior.distinct import Distinct
from auglm.posterior.limits import room_for
from auglm.posterior.parameters import Parameters
from auglm.posterior.predict import outside_bounds
from auglm.posterior.predictors import LinearPredictors
from auglm.specification.specification import Specification


def new_outcome(specification: Specification, frame: pd.DataFrame, rows: Rows) -> Outcome:
    """The response in new rows, coded as in the fit."""
    design, trained = specification.design, specification.outcome
    response = design.new_response(frame)
    if trained.classes and response.levels is None:  # numbers as classes, of which new rows may have only some
        numbers = np.array(trained.classes, dtype=float)
        if not (known := np.isin(response.values, numbers)).all():
            where = offending_rows(~known, rows.index, response.values)
            raise ValueError(f"{response.name} has a class that the fit has not seen, in {where}.")
        return Outcome(
            np.searchsorted(numbers, response.values).astype(float),
            np.ones(len(known)),
            trained.classes,
            response.additions,
        )
    outcome = observe(specification.family, response, rows.index)
    if unseen := set(outcome.classes or ()) - set(trained.classes or outcome.classes or ()):
        raise ValueError(f"{response.name} has a class that the fit has not seen: {min(unseen)!r}.")
    return outcome


def log_likelihood_chunks(
    family: Family, predictors: LinearPredictors, outcome: Outcome
) -> Iterator[tuple[slice, np.ndarray]]:
    """Shaped (draw, row). A row has no density in a draw that puts it outside the link's range."""
    for rows, eta in predictors:
        log_p = family.log_likelihood(part := outcome.take(rows), eta)
        if (outside := outside_bounds(family, eta[0])) is not None:
            log_p[outside & (part.counts > 0)] = -np.inf
        yield rows, log_p


def log_likelihood(family: Family, predictors: LinearPredictors, outcome: Outcome) -> np.ndarray:
    """Shaped (chain, draw, row)."""
    out = room_for(predictors.size, len(predictors.rows))
    for rows, log_p in log_likelihood_chunks(family, predictors, outcome):
        out[:, rows] = log_p
    return out.reshape(*predictors.shape, -1)


def log_predictive_density(family: Family, predictors: LinearPredictors, outcome: Outcome) -> np.ndarray:
    """The log of each row's density, averaged over the draws."""
    return np.concatenate([log_mean_exp(log_p.T) for _, log_p in log_likelihood_chunks(family, predictors, outcome)])


def leave_one_out(parameters: Parameters) -> np.ndarray:
    """Each row's log predictive density without it and with it, and its Pareto k; shaped (3, row)."""
    design = parameters.specification.design
    distinct = Distinct.of(len(design.frame), design.frame).by_group(design, design.frame)
    specification = parameters.specification.take(distinct.rows)
    predictors = LinearPredictors(specification, parameters.posterior, specification.rows)
    if predictors.size < 25 or predictors.shape[1] < 4:
        raise ValueError(f"loo() needs at least 25 draws, and 4 in each chain, but the fit has {predictors.size}.")
    efficiency = 1.0
    if predictors.shape[0] > 1:  # as ArviZ does
        sizes = [effective_size(split(block.draws)) for block in parameters.blocks(group_effects=True)]
        efficiency = np.concatenate(sizes).mean() / predictors.size
    outcome = parameters.specification.outcome.one_copy().take(distinct.rows)
    chunks = log_likelihood_chunks(specification.family, predictors, outcome)
    return smoothed_loo((log_p.T for _, log_p in chunks), efficiency)[:, distinct.kinds]
