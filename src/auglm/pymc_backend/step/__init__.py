"""The PyMC step method."""

from auglm.pymc_backend.step.method import AugmentedGibbs

__all__ = ["AugmentedGibbs"]
