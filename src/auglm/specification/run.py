"""What every sampler returns."""

from dataclasses import dataclass, field

import numpy as np

from auglm.specification.specification import Posterior


@dataclass(frozen=True, eq=False)
class Run:
    posterior: Posterior
    sampler: str
    """As `fit(sampler=...)` names it; never "auto"."""
    method: str
    """The sampler in words, such as "Gibbs (Albert-Chib)"."""
    seconds: dict[str, float]
    """Wall time under "compile", "warmup" and "sampling"."""
    transitions_per_draw: int = 1
    stats: dict[str, np.ndarray] = field(default_factory=dict)
    """Per-draw statistics, shaped (chain, draw). NUTS gives "diverging"."""
    latent: dict[str, np.ndarray] = field(default_factory=dict)
    """On request, the augmentation's variables, shaped (chain, draw, row): "v" or "omega", after a class's prefix."""
