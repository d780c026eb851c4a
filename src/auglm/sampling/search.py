"""The search for a model's modes, which serves both the check of its default priors and the start of its chains."""

import time
from functools import cached_property

import numpy as np

from auglm.families.augmentations import Scheme
from auglm.numerics.jit import Kernel
from auglm.sampling.core.pack import Packed, pack
from auglm.sampling.jumps import Mode
from auglm.sampling.refusals import refuse_too_many_curvatures
from auglm.sampling.sampler import Sampler
from auglm.sampling.tuning.modes import find_modes
from auglm.sampling.tuning.newton import climb
from auglm.specification.specification import Specification

_SETTLED, _MOST_CLIMBS = 0.3, 60
"""In units of the predictor's size. A step that only tames a far row changes its predictor by about one."""


class Search:
    """Each part is made when it is first needed, and kept."""

    def __init__(self, specification: Specification, scheme: Scheme | None) -> None:
        self.specification, self.scheme = specification, scheme
        self.begun = time.perf_counter(), Kernel.seconds_compiling

    @classmethod
    def without_latents(cls, specification: Specification) -> Search:
        """As the default sampler needs it."""
        return cls(specification, specification.family.scheme if specification.is_conjugate else None)

    @cached_property
    def packed(self) -> Packed:
        return pack(self.specification, self.scheme)

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self.packed.system)

    @cached_property
    def modes(self) -> list[Mode]:
        """The heaviest first."""
        if not self.sampler.has_latents:
            refuse_too_many_curvatures(self.sampler.system)
        first, *others = find_modes(self.sampler)
        return [settle(self.sampler, first), *others]


def settle(sampler: Sampler, mode: Mode) -> Mode:
    """Climb on until no row's predictor changes; the same mode, if that is so already.

    Where a few far rows hold all the curvature, many steps gain almost nothing before the other rows are heard.
    """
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
