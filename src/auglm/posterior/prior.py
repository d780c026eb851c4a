"""Independent draws from a specification's prior."""

import numpy as np

from auglm.messages import require_count
from auglm.specification.specification import Posterior, Specification


def draw_prior(specification: Specification, draws: int, rng: np.random.Generator) -> Posterior:
    """One chain of `draws`, with the variables of the posterior."""
    require_count("draws", draws)
    found = {name: values for term in specification.terms for name, values in term.draw_prior(draws, rng).items()}
    for term in specification.terms:
        found |= term.complete_prior(found)
    return {variable.name: found[variable.name][None] for variable in specification.variables}
