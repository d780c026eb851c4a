"""The fitted smooths, and whether each one's basis is large enough."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from auglm.posterior.predictors import LinearPredictors
from auglm.specification.specification import Posterior, Specification
from auglm.terms.base import Surface

_BINS_PER_FUNCTION = (2, 8)
"""Wide bins have the more power, and narrow ones see what wiggles too fast for those."""
_LEAST_ROWS_PER_BIN = 5
_FALSE_ALARM = 1e-4
_STEP = 1e-4


def _pooled(posterior: Posterior) -> Posterior:
    return {name: values.reshape(-1, *values.shape[2:]) for name, values in posterior.items()}


def surfaces(specification: Specification, posterior: Posterior) -> Iterator[tuple[int, Surface]]:
    """Each with the position of its predictor."""
    draws = _pooled(posterior)
    for m, predictor in enumerate(specification.predictors):
        for term in predictor.terms:
            if surface := term.surface(predictor.design(specification.rows), draws):
                yield m, surface


def degrees_of_freedom(specification: Specification, posterior: Posterior) -> dict[str, float]:
    """Each penalised term's effective number, by the label of its sd."""
    draws = _pooled(posterior)
    return {label: edf for term in specification.terms for label, edf in term.degrees_of_freedom(draws).items()}


def small_bases(specification: Specification, posterior: Posterior) -> list[str]:
    """A note for each smooth along which the rows still show a pattern."""
    notes, expansions = [], {}
    for m, surface in surfaces(specification, posterior):
        if m not in expansions:
            expansions[m] = _expansion(specification, posterior, m)
        if surface.can_grow and _has_pattern(surface, *expansions[m]):
            notes.append(
                f"k={surface.k} looks too small for {surface.label}: the residuals still follow "
                f"{' and '.join(axis.name for axis in surface.axes)}. Try a k that is twice as large or more. If the "
                "pattern stays, the rows may be correlated."
            )
    return notes


@np.errstate(all="ignore")
def _expansion(specification: Specification, posterior: Posterior, m: int) -> np.ndarray:
    """Each row's score and information in predictor m, at the posterior means. A score is a residual for any family."""
    means = {name: values.mean(axis=(0, 1), keepdims=True) for name, values in posterior.items()}
    eta = LinearPredictors(specification, means, specification.rows).at(slice(None))
    step = _STEP * specification.predictors[m].size
    above, here, below = (
        specification.family.log_likelihood(specification.outcome, [*eta[:m], eta[m] + side, *eta[m + 1 :]])[0]
        for side in (step, 0, -step)
    )
    return np.nan_to_num([(above - below) / (2 * step), (2 * here - above - below) / step**2], posinf=0, neginf=0)


def _has_pattern(surface: Surface, scores: np.ndarray, information: np.ndarray) -> bool:
    """A score test for adding a step function: in each bin, (Σ score)² over its variance is about chi-squared.

    That variance is the larger of Σ score², which allows for overdispersion, and the information, for rare events.
    """
    scores, information = scores * surface.multipliers, information * surface.multipliers**2
    points, scores, information = (x[scores != 0] for x in (surface.points, scores, information))
    if period := surface.axes[0].period:
        points = points % period
    for per_function in _BINS_PER_FUNCTION:
        wanted = min(per_function * surface.k, len(points) // _LEAST_ROWS_PER_BIN)
        if wanted < 2:
            break
        bins, each = np.zeros(len(points), int), round(wanted ** (1 / points.shape[1]))
        for x in points.T:
            bins = each * bins + np.quantile(x, np.arange(1, each) / each).searchsorted(x)
        sums, *variances = (np.bincount(bins, x) for x in (scores, scores**2, information))
        used = (variance := np.maximum(*variances)) > 0
        if chdtrc(used.sum(), np.sum(sums[used] ** 2 / variance[used])) < _FALSE_ALARM:
            return True
    return False
