"""Bayesian R², conditional on the groups and marginal over them. A row counts once for each trial."""

import numpy as np

from auglm.posterior.distinct import Distinct
from auglm.posterior.population import expectation
from auglm.posterior.predict import thinned
from auglm.posterior.predictors import LinearPredictors
from auglm.posterior.tables import Table, tails
from auglm.specification.specification import Posterior, Specification

_MOST_ROWS = 256


def r2(specification: Specification, posterior: Posterior, prob: float) -> Table:
    tails(prob)
    design, counts = specification.design, specification.outcome.counts
    uses = design.uses
    read = dict.fromkeys(uses.fixed + uses.offsets + uses.slopes + uses.groups + uses.known)
    distinct = Distinct.of(len(counts), design.frame[list(read)]).by_group(design, design.frame)
    weights = distinct.totals(counts)
    rows = distinct.rows if weights.all() else distinct.first[weights > 0]
    specification, weights = specification.take(rows), weights[weights > 0]
    one = min(1, counts[counts > 0].mean())  # what one row counts for, if the weights are small
    found = {"R2": _share_explained(specification, posterior, weights, one, frozenset())}
    family = specification.family
    if (factors := frozenset(term.factor for term in specification.terms if term.factor)) and not family.is_bounded:
        rows, weights = _representatives(specification, posterior, weights, factors)
        found["marginal R2"] = _share_explained(specification.take(rows), posterior, weights, one, factors)
    shape = next(iter(posterior.values())).shape[:2]
    return Table.describing(np.reshape(list(found.values()), (-1, *shape)), list(found), prob)


@np.errstate(over="ignore", invalid="ignore")
def _share_explained(
    specification: Specification, posterior: Posterior, weights: np.ndarray, one: float, averaged: frozenset[str]
) -> np.ndarray:
    """In each draw, the variance of the rows' means, over that plus the mean of their variances.

    Gelman, Goodrich, Gabry and Vehtari (2019). What the `averaged` factors add to the variance counts as unexplained,
    as in Nakagawa and Schielzeth (2013).
    """
    family, predictors = (
        specification.family,
        LinearPredictors(specification, posterior, specification.rows, 0, averaged),
    )
    origin = np.atleast_3d(family.mean(predictors.at(slice(1))))  # measured from here, the squares cannot cancel

    def moments(eta: list[np.ndarray], _: object) -> np.ndarray:
        """The origin comes last among the predictors, so that it keeps to the same draws."""
        mean = np.atleast_3d(family.mean(eta[:-1])) - eta[-1]
        return np.stack([mean, mean**2 + np.atleast_3d(family.variance(eta[:-1]))], axis=-1)

    totals = np.zeros((3, origin.shape[2], predictors.size))
    for rows, eta in predictors:
        if sds := predictors.sds(rows):
            mean, square = np.moveaxis(expectation(moments, [*eta, origin], sds), -1, 0)
            variance = square - mean**2
        else:
            mean, variance = np.atleast_3d(family.mean(eta)) - origin, np.atleast_3d(family.variance(eta))
        for total, values in zip(totals, (mean, mean * mean, variance), strict=True):
            for k, own in enumerate(total):
                own += values[..., k] @ weights[rows]
    (sums, squares, noise), n = totals, weights.sum()
    explained = np.maximum(squares - sums**2 / n, 0).sum(axis=0) / max(n - one, 1e-300)
    return explained / (explained + noise.sum(axis=0) / n)


def _representatives(
    specification: Specification, posterior: Posterior, weights: np.ndarray, factors: frozenset[str]
) -> tuple[np.ndarray, np.ndarray]:
    """A few rows with weights that stand for all, since integrating over groups costs dozens of predictions a row.

    They are a systematic sample along the typical group's mean, denser where that lies far from its average.
    """
    if len(weights) <= _MOST_ROWS:
        return np.arange(len(weights)), weights
    means = {name: values.mean(axis=(0, 1), keepdims=True) for name, values in thinned(posterior, 50).items()}
    eta = LinearPredictors(specification, means, specification.rows, 0, factors).at(slice(None))
    pilot = np.atleast_3d(specification.family.mean(eta))[0, :, -1]
    squares = (pilot - np.average(pilot, weights=weights)) ** 2
    order, sizes = np.argsort(pilot), 1 + squares / (np.average(squares, weights=weights) or 1)
    reach = np.cumsum((weights * sizes)[order])
    rows = order[np.searchsorted(reach, (np.arange(_MOST_ROWS) + 0.5) / _MOST_ROWS * reach[-1])]
    return rows, weights.sum() / sizes[rows] / (1 / sizes[rows]).sum()
