"""The terms that add up to a linear predictor, with their priors."""

from importlib import import_module
from pkgutil import iter_modules


def register_all() -> None:
    """Import every file here, so that each term that a formula may call has registered itself."""
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
