"""The PyMC step method."""

from auglm.step.method import AugmentedGibbs

__all__ = ["AugmentedGibbs"]
