"""Independent draws from a specification's prior."""

import numpy as np

from auglm.messages import require_count
from auglm.specification.specification import Posterior, Specification

_MOST_CELLS = 2**23


def draw_proper_priors(specification: Specification, draws: int, rng: np.random.Generator) -> Posterior:
    """As `draw_prior`, but NaN for what is improper, and with fewer draws if there are many effects."""
    draws = max(500, min(draws, _MOST_CELLS // sum(int(np.prod(v.shape)) for v in specification.variables)))
    return _completed(specification, [term.draw_proper_prior(draws, rng) for term in specification.terms])


def draw_prior(specification: Specification, draws: int, rng: np.random.Generator) -> Posterior:
    """One chain of `draws`, with the variables of the posterior."""
    require_count("draws", draws)
    return _completed(specification, [term.draw_prior(draws, rng) for term in specification.terms])


def _completed(specification: Specification, by_term: list[Posterior]) -> Posterior:
    found = {name: values for own in by_term for name, values in own.items()}
    for term in specification.terms:
        found |= term.complete_prior(found)
    return {variable.name: found[variable.name][None] for variable in specification.variables}
