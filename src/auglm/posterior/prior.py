"""Independent draws from a specification's prior."""

from contextlib import suppress

import numpy as np

from auglm.messages import require_count
from auglm.specification.specification import Posterior, Specification

_MOST_CELLS = 2**23


def draw_proper_priors(specification: Specification, draws: int, rng: np.random.Generator) -> Posterior:
    """As `draw_prior`, but NaN for a term with an improper prior, and with fewer draws if there are many effects."""
    draws = max(500, min(draws, _MOST_CELLS // sum(int(np.prod(v.shape)) for v in specification.variables)))
    found = {v.name: np.full((draws, *v.shape), np.nan) for v in specification.variables}
    for term in specification.terms:
        with suppress(ValueError):
            found |= term.draw_prior(draws, rng)
    return {name: values[None] for name, values in found.items()}


def draw_prior(specification: Specification, draws: int, rng: np.random.Generator) -> Posterior:
    """One chain of `draws`, with the variables of the posterior."""
    require_count("draws", draws)
    found = {name: values for term in specification.terms for name, values in term.draw_prior(draws, rng).items()}
    for term in specification.terms:
        found |= term.complete_prior(found)
    return {variable.name: found[variable.name][None] for variable in specification.variables}
