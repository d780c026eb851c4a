"""NumPy's basic variates, drawn in compiled code straight from a bit generator.

A `Generator` would need reference counting, which the kernels do without.
"""

from numba import typeof
from numba.np.random.distributions import random_standard_exponential as exponential
from numba.np.random.distributions import random_standard_gamma as gamma
from numba.np.random.distributions import random_standard_normal as normal
from numba.np.random.generator_core import next_double as uniform
from numpy.random import SFC64
from numpy.random import BitGenerator as Rng

RNG_TYPE = typeof(SFC64(0))

__all__ = ["RNG_TYPE", "Rng", "exponential", "gamma", "normal", "uniform"]
