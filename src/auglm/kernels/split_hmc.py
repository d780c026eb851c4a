"""Split Hamiltonian Monte Carlo (Shahbaba, Lan, Johnson and Neal, 2014) on the Gaussian core, for any likelihood.

The core holds a fixed Gaussian approximation to the rows, and the chain moves in (theta, u), where b = L⁻ᵀ(c + u).
Were the approximation exact, u would be standard normal whatever theta is. It only guides the proposals: every
Metropolis test uses the true likelihood.
"""

import math
from typing import NamedTuple

import numpy as np

from auglm.kernels.columns import TILE, add_transposed, dot, predict
from auglm.kernels.core import Core, Rows, colour, condition
from auglm.kernels.likelihood import Likelihood
from auglm.kernels.prior import draw_student_weights, log_prior
from auglm.kernels.theta import Proposal, acceptance, judge, propose
from auglm.kernels.trace import Trace, load, store
from auglm.numerics.cholesky import multiply_transposed, solve
from auglm.numerics.jit import entry, inline, section
from auglm.numerics.variates import Rng, normal, uniform

MOST_STEPS = 64
U, B, FORCE = range(3)
"""The rows of a point: u, the b that it stands for, and the gradient in u of what the approximation leaves out."""


class Tile(NamedTuple):
    eta: np.ndarray
    log_p: np.ndarray
    score: np.ndarray


class HmcState(NamedTuple):
    point: np.ndarray
    trial: np.ndarray
    momentum: np.ndarray
    theta: np.ndarray
    tile: Tile
    tally: np.ndarray
    step: np.ndarray
    angle: float
    """How far a trajectory turns. A quarter turn gives an independent draw from a standard normal."""
    target: float
    """The acceptance rate that the step adapts towards."""
    bounded: bool
    stretches: np.ndarray
    """For each coefficient that roams the tail of a Student-t prior, two rows: that prior's [r | shift], and the
    direction that raises z = r·coefficients - shift by one and leaves the model's other coefficients alone."""


@entry
def log_joint(likelihood: Likelihood, rows: Rows, core: Core, tile: Tile, point: np.ndarray, with_force: bool) -> float:
    """log p(y | b) + log p(b | theta) at `point[U]`, less the terms that `condition` returns. Completes the point."""
    u, b, force = point[U], point[B], point[FORCE]
    colour(core, u, b)
    total, n = log_prior(core.priors, core.P, core.Lambda, b, force), rows.y.shape[1]
    for first in range(0, n, TILE):
        size = min(TILE, n - first)
        predict(rows.W, b, rows.offset, first, size, tile.eta)
        likelihood(rows.y, first, size, tile.eta, tile.log_p, tile.score)
        for i in range(size):
            total += tile.log_p[i]
        if with_force:
            add_transposed(rows.W, tile.score, first, size, force)
    if with_force:
        solve(core.pattern, core.L, force)
        for j in range(len(u)):
            force[j] += u[j]
    return total


@inline
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for row in range(3):
        for j in range(source.shape[1]):
            target[row, j] = source[row, j]


@section
def move_u(
    rng: Rng, likelihood: Likelihood, rows: Rows, core: Core, state: HmcState, current: float, rate: float
) -> float:
    """u | theta: rotate (u, momentum) exactly, with kicks from the force in between. Returns the new `log_joint`."""
    trial, v, size = state.trial, state.momentum, len(state.momentum)
    u, force = trial[U], trial[FORCE]
    _copy(state.point, trial)
    for j in range(size):
        v[j] = normal(rng)
    energy = 0.5 * dot(v, v, size) - current

    # Now and then the steps are much shorter, so that the chain cannot stick where the density is stiff.
    longest = state.step[0] * math.sqrt(math.sqrt(1 - uniform(rng)))
    angle = state.angle * (0.85 + 0.3 * uniform(rng))
    steps = int(min(angle / longest + 1, MOST_STEPS))
    step = min(angle / steps, longest, 2.0)
    cos, sin = math.cos(step), math.sin(step)
    kick = sin / (1 + cos)  # tan(step/2) rather than step/2: a constant force is then integrated exactly

    proposed, push = current, kick
    for _ in range(steps):
        for j in range(size):
            u_j, v_j = u[j], v[j] + push * force[j]
            u[j], v[j] = cos * u_j + sin * v_j, cos * v_j - sin * u_j
        proposed = log_joint(likelihood, rows, core, state.tile, trial, True)
        if proposed > -np.inf:
            push = 2 * kick  # the end of this step and the start of the next
        elif state.bounded:  # outside, the force is the normal to the edge, and the momentum is reflected in it
            push = -2 * dot(v, force, size) / dot(force, force, size)
        else:
            break
    for j in range(size):
        v[j] += kick * force[j]

    chance = acceptance(energy + proposed - 0.5 * dot(v, v, size))
    state.step[0] = min(state.step[0] * math.exp(rate * (chance - state.target)), 4 * state.angle)
    if uniform(rng) < chance:
        _copy(trial, state.point)
        return proposed
    return current


@section
def stretch(rng: Rng, likelihood: Likelihood, rows: Rows, core: Core, state: HmcState, current: float) -> float:
    """A random walk in log |z|, which crosses a heavy tail in far fewer steps than trajectories of a fixed length.

    Each such coefficient is stretched alone, and then all together, since separation can let them grow only in step.
    """
    p, k, b = len(core.P), len(state.stretches), state.trial[B]
    for turn in range(k + (k > 1)):
        _copy(state.point, state.trial)
        log_factor, log_jacobian = 1.5 * normal(rng), 0.0
        for j in range(k):
            if turn == j or turn == k:  # noqa: SIM109
                r, direction = state.stretches[j, 0], state.stretches[j, 1]
                change = (dot(r, b[len(b) - p :], p) - r[p]) * math.expm1(log_factor)
                log_jacobian += log_factor
                for a in range(p):
                    b[len(b) - p + a] += change * direction[a]
        whiten(core, state.trial)
        proposed = log_joint(likelihood, rows, core, state.tile, state.trial, True)
        if uniform(rng) < acceptance(proposed - current + log_jacobian):
            current = proposed
            _copy(state.trial, state.point)
    return current


@section
def move_theta(
    rng: Rng, likelihood: Likelihood, rows: Rows, core: Core, proposal: Proposal, state: HmcState, current: float
) -> None:
    """theta | u by Metropolis moves. b follows theta, as it would if it were integrated out."""
    _copy(state.point, state.trial)
    for _ in range(proposal.moves):
        log_ratio, move = propose(rng, proposal, state.theta)
        proposed = condition(core, proposal.candidate, 1.0)
        if proposed > -np.inf:
            proposed += log_joint(likelihood, rows, core, state.tile, state.trial, False)
        if judge(rng, proposal, move, proposed - current + log_ratio, state.theta, state.tally):
            current = proposed
            _copy(state.trial, state.point)


@inline
def whiten(core: Core, point: np.ndarray) -> None:
    """u = Lᵀ b - c."""
    multiply_transposed(core.pattern, core.L, point[B], point[U])
    for j in range(point.shape[1]):
        point[U, j] -= core.c[j]


@entry
def run_split_hmc(
    rng: Rng, likelihood: Likelihood, rows: Rows, core: Core, proposal: Proposal, state: HmcState, trace: Trace
) -> int:
    """Fill `trace.draws`, and return how many were finished."""
    point, theta = state.point, state.theta
    load(trace, point[B], theta)
    stale, of_theta, of_b = True, 0.0, 0.0
    for draw in range(len(trace.draws)):
        for _ in range(trace.repeats):
            if trace.stop[0]:
                return draw
            if len(core.priors.student):
                draw_student_weights(rng, core.priors, point[B], core.P)
            if stale:
                of_theta = condition(core, theta, 1.0)
                whiten(core, point)
                of_b = log_joint(likelihood, rows, core, state.tile, point, True)
                stale = len(theta) > 0 or len(core.priors.student) > 0
            of_b = move_u(rng, likelihood, rows, core, state, of_b, proposal.rate)
            of_b = stretch(rng, likelihood, rows, core, state, of_b)
            move_theta(rng, likelihood, rows, core, proposal, state, of_theta + of_b)
        store(trace, point[B], theta, draw)
    return len(trace.draws)
