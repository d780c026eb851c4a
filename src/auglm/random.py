"""The two random variates behind the augmented samplers, for writing such samplers by hand."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from auglm.numerics.polya_gamma import fill_polya_gamma
from auglm.numerics.truncated_normal import fill_truncated_normal
from auglm.settings import Seed

type Size = int | tuple[int, ...] | None


def polya_gamma(b: ArrayLike = 1.0, z: ArrayLike = 0.0, size: Size = None, random_seed: Seed = None) -> np.ndarray:
    """Draw from PG(b, z), with shape b ≥ 0 and tilt z broadcast against each other or to `size`.

    Whole shapes up to 4 are drawn exactly. Any other shape has the exact mean, variance and skewness, at a cost
    that does not grow with it. NaN gives NaN. `random_seed` is a number or a NumPy `Generator`.
    """
    if np.any(np.less(b, 0)):
        raise ValueError("The shape b of a Pólya-gamma distribution cannot be negative.")
    return _draw(fill_polya_gamma, (b, z), size, random_seed)


def truncated_normal(
    mean: ArrayLike = 0.0,
    sd: ArrayLike = 1.0,
    lower: ArrayLike = -np.inf,
    upper: ArrayLike = np.inf,
    size: Size = None,
    random_seed: Seed = None,
) -> np.ndarray:
    """Draw from N(mean, sd²) cut to (lower, upper), exactly, however far into the tail that lies.

    The arguments broadcast against each other or to `size`. `random_seed` is a number or a NumPy `Generator`.
    """
    if not (np.all(np.greater(sd, 0) & np.isfinite(sd)) and np.all(np.less(lower, upper))):
        raise ValueError("A truncated normal needs a positive, finite sd and lower < upper.")
    return _draw(fill_truncated_normal, (mean, sd, lower, upper), size, random_seed)


def _draw(fill: Callable[..., None], parameters: tuple[ArrayLike, ...], size: Size, random_seed: Seed) -> np.ndarray:
    out = np.empty(np.broadcast_shapes(*map(np.shape, parameters)) if size is None else size)
    flat = [np.array(np.broadcast_to(values, out.shape), dtype=float, order="C").ravel() for values in parameters]
    bits = np.random.default_rng(random_seed).bit_generator
    with bits.lock:
        fill(bits, *flat, out.reshape(-1))
    return out[()]
