"""Bayesian GLMs and mixed models from R-style formulas, by compiled Gibbs, split HMC or PyMC's NUTS."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from auglm import datasets
from auglm.comparison import SamplerComparison
from auglm.fit import Fit, compare
from auglm.model import Model, load
from auglm.posterior.diagnostics import ConvergenceWarning
from auglm.posterior.predict import OutOfRangeWarning
from auglm.priors.prior import Prior
from auglm.random import polya_gamma, truncated_normal
from auglm.specification.identification import IdentificationWarning

if TYPE_CHECKING:
    from auglm.pymc_backend.step import AugmentedGibbs

__version__ = "0.1.0"
__all__ = [
    "AugmentedGibbs",
    "ConvergenceWarning",
    "Fit",
    "IdentificationWarning",
    "Model",
    "OutOfRangeWarning",
    "Prior",
    "SamplerComparison",
    "compare",
    "datasets",
    "load",
    "polya_gamma",
    "truncated_normal",
]


def __getattr__(name: str) -> Any:
    if name == "AugmentedGibbs":  # PyMC takes longer to import than most models take to fit
        return import_module("auglm.pymc_backend.step").AugmentedGibbs
    raise AttributeError(f"module 'auglm' has no attribute {name!r}")
