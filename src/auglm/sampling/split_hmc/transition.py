"""Split Hamiltonian Monte Carlo (Shahbaba, Lan, Johnson and Neal, 2014) on the Gaussian core, for any likelihood.

The core holds a fixed Gaussian approximation to the rows, and the chain moves in (theta, u), where b = L⁻ᵀ(c + u).
Were the approximation exact, u would be standard normal whatever theta is. It only guides the proposals: every
Metropolis test uses the true likelihood.
"""

import math
from typing import NamedTuple

import numpy as np

from auglm.families.likelihood import Likelihood, Tile
from auglm.numerics.jit import entry, section
from auglm.numerics.variates import Rng, normal, uniform
from auglm.numerics.vectors import add_scaled, dot
from auglm.sampling.core.gaussian import Core, Rows, condition
from auglm.sampling.core.metropolis import Proposal, acceptance, judge, propose
from auglm.sampling.core.student import Tails, draw_weights, propose_leap, set_coefficient_prior
from auglm.sampling.core.trace import Trace, load, store
from auglm.sampling.split_hmc.density import FORCE, B, U, copy_point, log_joint, whiten
from auglm.sampling.split_hmc.guide import Guide, condition_guided
from auglm.sampling.split_hmc.independence import Queue, fill_queue, offer

MOST_STEPS = 64


class HmcState(NamedTuple):
    guide: Guide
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
    queue: Queue
    """Empty, unless independent proposals take the place of trajectories."""


@section
def move_u(
    rng: Rng, likelihood: Likelihood, rows: Rows, core: Core, state: HmcState, current: float, rate: float
) -> float:
    """u | theta: rotate (u, momentum) exactly, with kicks from the force in between. Returns the new `log_joint`."""
    trial, v, size = state.trial, state.momentum, len(state.momentum)
    u, force = trial[U], trial[FORCE]
    copy_point(state.point, trial)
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
        proposed = log_joint(likelihood, rows, core, state.tile, trial)
        if proposed > -np.inf:
            push = 2 * kick  # the end of this step and the start of the next
        elif state.bounded:  # outside, the force is the normal to the edge, and the momentum is reflected in it
            push = -2 * dot(v, force, size) / dot(force, force, size)
        else:
            break
    add_scaled(kick, force, v, size)

    chance = acceptance(energy + proposed - 0.5 * dot(v, v, size))
    state.step[0] = min(state.step[0] * math.exp(rate * (chance - state.target)), 4 * state.angle)
    if uniform(rng) < chance:
        copy_point(trial, state.point)
        return proposed
    return current


@section
def stretch(
    rng: Rng, likelihood: Likelihood, rows: Rows, core: Core, tails: Tails, state: HmcState, current: float
) -> float:
    """A random walk in log |z|, which crosses a heavy tail in far fewer steps than trajectories of a fixed length.

    Each such coefficient is stretched alone, and then all together, since separation can let them grow only in step.
    """
    p, k, b = len(core.P), len(tails.stretches), state.trial[B]
    for turn in range(k + (k > 1)):
        copy_point(state.point, state.trial)
        log_factor, log_jacobian = 1.5 * normal(rng), 0.0
        for j in range(k):
            if turn == j or turn == k:  # noqa: SIM109
                r, direction = tails.stretches[j, 0], tails.stretches[j, 1]
                change = (dot(r, b[len(b) - p :], p) - r[p]) * math.expm1(log_factor)
                log_jacobian += log_factor
                add_scaled(change, direction, b[len(b) - p :], p)
        whiten(core.pattern, core.L, core.c, state.trial)
        proposed = log_joint(likelihood, rows, core, state.tile, state.trial)
        if uniform(rng) < acceptance(proposed - current + log_jacobian):
            current = proposed
            copy_point(state.trial, state.point)
    return current


@section
def leap(
    rng: Rng, likelihood: Likelihood, rows: Rows, core: Core, tails: Tails, state: HmcState, current: float
) -> float:
    """lambda | theta, u, by a Metropolis move between modes. b follows lambda."""
    copy_point(state.point, state.trial)
    log_ratio = propose_leap(rng, core.priors, tails, core.P)[0]
    condition(core, state.theta, 1.0)
    proposed = log_joint(likelihood, rows, core, state.tile, state.trial)
    if uniform(rng) < acceptance(proposed - current + log_ratio):
        copy_point(state.trial, state.point)
        return proposed
    set_coefficient_prior(core.priors.gaussian, core.priors.student, tails.weights, core.P)
    condition(core, state.theta, 1.0)
    return current


@section
def move_theta(
    rng: Rng, likelihood: Likelihood, rows: Rows, core: Core, proposal: Proposal, state: HmcState, current: float
) -> float:
    """theta | u by Metropolis moves. b follows theta, as it would if it were integrated out."""
    copy_point(state.point, state.trial)
    accepted = True
    for _ in range(proposal.moves):
        log_ratio, move = propose(rng, proposal, state.theta)
        proposed = condition_guided(state.guide, core, proposal.candidate)
        if proposed > -np.inf:
            proposed = log_joint(likelihood, rows, core, state.tile, state.trial)
        accepted = judge(rng, proposal, move, proposed - current + log_ratio, state.theta, state.tally)
        if accepted:
            current = proposed
            copy_point(state.trial, state.point)
    if not accepted:
        condition_guided(state.guide, core, state.theta)
    return current


@entry
def run_split_hmc(
    rng: Rng,
    likelihood: Likelihood,
    rows: Rows,
    core: Core,
    proposal: Proposal,
    tails: Tails | None,
    state: HmcState,
    trace: Trace,
) -> int:
    """Fill `trace.draws`, and return how many were finished."""
    point, theta = state.point, state.theta
    load(trace, point[B], theta)
    current, queued = 0.0, len(state.queue.points)
    for draw in range(len(trace.draws)):
        for made in range(draw * trace.repeats, (draw + 1) * trace.repeats):
            if trace.stop[0]:
                return draw
            if tails is not None:
                draw_weights(rng, core.priors, point[B], tails, core.P)
            if not made or tails is not None:
                condition_guided(state.guide, core, theta)
                whiten(core.pattern, core.L, core.c, point)
                current = log_joint(likelihood, rows, core, state.tile, point)
            if tails is not None:
                if len(tails.leaps):
                    current = leap(rng, likelihood, rows, core, tails, state, current)
                current = stretch(rng, likelihood, rows, core, tails, state, current)
            if queued:
                if made % queued == 0:
                    length = min(queued, len(trace.draws) * trace.repeats - made)
                    fill_queue(rng, likelihood, rows, core, state.tile, state.queue, length)
                current = offer(rng, state.queue, made % queued, point, current, state.tally)
            else:
                current = move_u(rng, likelihood, rows, core, state, current, proposal.rate)
                current = move_theta(rng, likelihood, rows, core, proposal, state, current)
        store(trace, point[B], theta, draw)
    return len(trace.draws)
