"""Newton's method to the very end.

Where a few rows far out hold all the curvature, many steps gain almost nothing before the other rows are heard. So a
small gain does not show that the mode is near, but a small change in every row's predictor does.
"""

import numpy as np

from auglm.sampling.jumps import Mode
from auglm.sampling.sampler import Sampler
from auglm.sampling.tuning.newton import climb

_SETTLED, _MOST_CLIMBS = 0.3, 60
"""In units of the predictor's size. A step that only tames a far row changes its predictor by about one."""


def settle(sampler: Sampler, mode: Mode) -> Mode:
    """The same mode, if one more step would hardly move it."""
    system = sampler.system
    varying = [c for c in system.coefficients if c.basis is not None and not system.constant[c.predictor]]
    if system.effects:
        varying = [c for c in varying if c.predictor in system.main]  # the dispersion's joint mode can be a spike
    for _ in range(0 if system.conjugate else _MOST_CLIMBS):
        further = climb(sampler, mode.position)
        step = further.position - mode.position
        changes = (step[c.places] @ system.values[c.values :][: c.size] / system.sizes[c.predictor] for c in varying)
        if all(np.abs(change).max() < _SETTLED for change in changes):
            break
        mode = mode._replace(position=further.position, approximations=further.approximations)
    return mode
