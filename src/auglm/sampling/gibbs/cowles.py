"""The thresholds of an ordinal probit, drawn with the latent variables integrated out (Cowles, 1996).

Given the latents, a threshold is uniform between the largest below it and the smallest above, which are only about 1/n
apart. So it takes a Metropolis move under the likelihood of the classes instead, and the latents are then drawn afresh.
"""

import math
from typing import NamedTuple

import numpy as np

from auglm.families.likelihood import Likelihood
from auglm.numerics.jit import entry, inline, kernel
from auglm.numerics.truncated_normal import fill_truncated_normal
from auglm.numerics.variates import Rng, uniform
from auglm.numerics.vectors import dot
from auglm.sampling.core.columns import predict
from auglm.sampling.core.gaussian import Data
from auglm.sampling.core.metropolis import acceptance


class CowlesState(NamedTuple):
    position: np.ndarray
    anchor: int
    """The threshold that is held at zero. The others are in the position from its second entry on."""
    classes: np.ndarray
    t: np.ndarray
    """Class k lies between t[k] and t[k + 1], so the first and last entries are infinite."""
    proposed: np.ndarray
    typical_steps: np.ndarray
    steps: np.ndarray
    by_class: np.ndarray
    """Each class's log-likelihood: a row for the chain's thresholds, and one for those proposed."""
    prior: np.ndarray
    """A row [r | shift] for each r·b - shift ~ N(0, 1), where b is the start of the position."""
    eta: np.ndarray
    log_p: np.ndarray
    score: np.ndarray


@entry
def draw_thresholds(rng: Rng, likelihood: Likelihood, data: Data, state: CowlesState) -> None:
    """t_k | the other thresholds, β, y, by proposing from N(t_k, step²) cut to between its neighbours.

    A threshold touches only the two classes beside it, so one pass through the rows tests all the odd thresholds, each
    on its own, and another all the even ones.
    """
    t, proposed, steps, position = state.t, state.proposed, state.steps, state.position
    now, then, fixed = state.by_class[0], state.by_class[1], state.anchor + 1
    predict(data.W, position, data.offset, 0, len(state.classes), state.eta)
    for k in range(1, len(t) - 1):
        t[k] = 0.0 if k == fixed else position[k - (k > fixed)]
        steps[k - 1] = state.typical_steps[k - 1] * 4 ** uniform(rng)
    _sum_by_class(likelihood, data, state, t, now)
    for parity in range(2):
        fill_truncated_normal(rng, t[1:-1], steps, t[:-2], t[2:], proposed[1:-1])
        for k in range(1, len(t) - 1):
            if k % 2 != parity or k == fixed:
                proposed[k] = t[k]
        _sum_by_class(likelihood, data, state, proposed, then)
        for k in range(2 - parity, len(t) - 1, 2):
            if k != fixed:
                entry, lower, upper, step = k - (k > fixed), t[k - 1], t[k + 1], steps[k - 1]
                log_ratio = (
                    then[k - 1] + then[k] - now[k - 1] - now[k] + _prior_change(state, entry, proposed[k] - t[k])
                )
                log_ratio += math.log(_mass(t[k], step, lower, upper) / _mass(proposed[k], step, lower, upper))
                if uniform(rng) < acceptance(log_ratio):
                    position[entry] = t[k] = proposed[k]
                    now[k - 1], now[k] = then[k - 1], then[k]


@kernel
def _sum_by_class(likelihood: Likelihood, data: Data, state: CowlesState, t: np.ndarray, sums: np.ndarray) -> None:
    classes, last = state.classes, len(t) - 2
    for i in range(len(classes)):
        state.eta[1, i], state.eta[2, i] = t[max(classes[i], 1)], t[min(classes[i] + 1, last)]
    likelihood(data.y, 0, len(classes), state.eta, state.log_p, state.score)
    for k in range(len(sums)):
        sums[k] = 0.0
    for i in range(len(classes)):
        sums[classes[i]] += state.log_p[i]


@inline
def _mass(mean: float, sd: float, lower: float, upper: float) -> float:
    """What N(mean, sd²) has between the bounds."""
    return (math.erf((upper - mean) / (sd * math.sqrt(2))) - math.erf((lower - mean) / (sd * math.sqrt(2)))) / 2


@inline
def _prior_change(state: CowlesState, entry: int, move: float) -> float:
    """Of the log-prior, if this entry of the position moved."""
    p, total = state.prior.shape[1] - 1, 0.0
    for j in range(len(state.prior)):
        r = state.prior[j]
        if r[entry]:
            z = dot(r, state.position, p) - r[p]
            total += (z**2 - (z + r[entry] * move) ** 2) / 2
    return total
