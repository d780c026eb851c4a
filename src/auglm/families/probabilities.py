"""The inverse of a link to a probability, on a large array by its compiled form, which is far quicker than SciPy."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from auglm.families.links import Link
from auglm.numerics.jit import entry

_LARGE = 2**12


@cache
def _over_array(link: Callable[[float], Any]) -> Callable[[np.ndarray, np.ndarray], None]:
    def fill(eta: np.ndarray, p: np.ndarray) -> None:
        for i in range(len(eta)):
            p[i] = link(eta[i]).p

    return entry(fill)


def inverse_link(link: Link, eta: np.ndarray) -> np.ndarray:
    if link.support != "unit" or np.size(eta) < _LARGE or not eta.flags.forc:
        return link.inverse(eta)
    p = np.empty_like(eta)
    _over_array(link.compiled)(eta.ravel("K"), p.ravel("K"))
    return p
