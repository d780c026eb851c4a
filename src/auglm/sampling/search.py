"""The search for a model's modes, which serves both the check of its default priors and the start of its chains."""

import time
from functools import cached_property

from auglm.families.augmentations import Scheme
from auglm.numerics.jit import Kernel
from auglm.sampling.core.pack import Packed, pack
from auglm.sampling.jumps import Mode
from auglm.sampling.refusals import refuse_too_many_curvatures
from auglm.sampling.sampler import Sampler
from auglm.sampling.tuning.modes import find_modes
from auglm.specification.specification import Specification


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
        return find_modes(self.sampler)
