"""Parameter expansion for Albert-Chib (Liu and Wu, 1999): one more move in the sweep, which rescales every v at once.

Given v, the coefficients can hardly grow or shrink, and given the coefficients, neither can v. But y says only which
side of zero each v is on, so g v fits the data as well as v does, for any g > 0.
"""

import math

import numpy as np

from auglm.numerics.cholesky import solve
from auglm.numerics.jit import kernel
from auglm.numerics.variates import Rng, exponential, gamma, normal
from auglm.numerics.vectors import add_scaled, dot, set_scaled
from auglm.sampling.core.columns import add_transposed
from auglm.sampling.core.gaussian import Conditional, Core, Data


@kernel
def rescale(
    rng: Rng,
    data: Data,
    m: int,
    core: Core,
    given: Conditional,
    latent: np.ndarray,
    trials: np.ndarray,
    kappa: np.ndarray,
    room: np.ndarray,
) -> None:
    """v ← g v, for a g that is drawn with b integrated out. On entry `latent` has each row's Σ v², and `kappa` its Σ v.

    With b integrated out, log p(v) = -½ |v - offset|² + ½ c'c, where c = d + e, d = L⁻¹ W'v, and e does not depend on
    v. Drawing g from p(g v) g^(n - 1), for n latent variables, leaves p(v) as it is (Liu and Sabatti, 2000). That is

        p(g) ∝ g^(n - 1) exp(-½ (v'v - d'd) g² + (v'offset + d'e) g).

    With no offset and a prior mean of zero, the last term vanishes, and g² ~ Gamma(n/2, rate (v'v - d'd)/2).
    """
    v, Wv, d, size = kappa[0], room[0], room[1], len(given.c)
    for j in range(size):
        Wv[j] = 0.0
    add_transposed(data.W, kappa, 0, len(v), Wv)
    set_scaled(1.0, Wv, d, size)
    solve(core.pattern, given.L, d)

    n = squares = 0.0
    for i in range(len(v)):
        n, squares = n + trials[i], squares + latent[i]
    explained = dot(d, d, size)
    pull = dot(v, data.offset[m], len(v)) + dot(d, given.c, size) - explained
    g = draw_factor(rng, n, squares - explained, pull) if squares > explained else 1.0

    set_scaled(g, v, latent, len(v))
    add_scaled(g - 1, Wv, core.h, size)
    add_scaled(g - 1, d, given.c, size)


@kernel
def draw_factor(rng: Rng, n: float, a: float, b: float) -> float:
    """g > 0 from p(g) ∝ g^(n - 1) exp(-a g²/2 + b g), by rejection. Most proposals are accepted.

    Both log g and -g² lie below their tangents. Replacing the first by its tangent near the mode gives a normal
    envelope, and replacing the second gives a gamma one.
    """
    root = math.sqrt(b * b + 4 * a * n)
    if not root < np.inf:
        return 1.0
    near = (root + b) / (2 * a) if b > 0 else 2 * n / (root - b)
    while True:
        if b > 0:
            g = (b + (n - 1) / near) / a + normal(rng) / math.sqrt(a)
            gap = (n - 1) * (g / near - 1 - math.log(g / near)) if g > 0 else np.inf
        else:
            g = gamma(rng, n) * near / n
            gap = a * (g - near) ** 2 / 2
        if not gap > exponential(rng):
            return g
