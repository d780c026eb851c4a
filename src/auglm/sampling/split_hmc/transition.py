"""Split Hamiltonian Monte Carlo (Shahbaba, Lan, Johnson and Neal, 2014) on the Gaussian core, for any likelihood.

The core holds a fixed Gaussian approximation to the rows, and the chain moves in (theta, u), where b = L⁻ᵀ(c + u).
Were the approximation exact, u would be standard normal whatever theta is. It only shapes the proposals: every
Metropolis test uses the true likelihood.
"""

import math
from typing import NamedTuple

import numpy as np

from auglm.families.likelihood import Likelihood
from auglm.numerics.jit import entry, section
from auglm.numerics.variates import Rng, normal, uniform
from auglm.numerics.vectors import add_scaled, dot
from auglm.sampling.core.columns import predict
from auglm.sampling.core.gaps import lift_order
from auglm.sampling.core.gaussian import Conditional, Core, Data, copy_conditional, whiten
from auglm.sampling.core.metropolis import Proposal, acceptance, accepts, propose
from auglm.sampling.core.trace import Trace, load, store
from auglm.sampling.split_hmc.density import FORCE, B, Tile, U, copy_point, log_joint, reflect
from auglm.sampling.split_hmc.independence import Queue, fill_queue, offer
from auglm.sampling.split_hmc.interpolation import Interpolant, approximate_conditional
from auglm.sampling.split_hmc.local_scales import (
    LocalScales,
    draw_given_coefficients,
    draw_non_centred,
    draw_with_coefficients,
)

MOST_STEPS = 64


class HmcState(NamedTuple):
    interpolant: Interpolant
    current: Conditional
    """The chain's theta, with the approximate conditional of b given it."""
    proposed: Conditional
    point: np.ndarray
    trial: np.ndarray
    momentum: np.ndarray
    normal: np.ndarray | None
    """To the edge of a bounded link, if it has one."""
    tile: Tile
    step: np.ndarray
    angle: float
    """How far a trajectory turns. A quarter turn gives an independent draw from a standard normal."""
    target: float
    """The acceptance rate that the step adapts towards."""
    queue: Queue
    """Empty, unless independent proposals take the place of trajectories."""


@section
def move_u(
    rng: Rng, likelihood: Likelihood, data: Data, core: Core, state: HmcState, log_p: float, rate: float
) -> float:
    """u | theta: rotate (u, momentum) exactly, with kicks from the force in between. Returns the new `log_joint`."""
    trial, v, size = state.trial, state.momentum, len(state.momentum)
    u, force = trial[U], trial[FORCE]
    copy_point(state.point, trial)
    for j in range(size):
        v[j] = normal(rng)
    energy = 0.5 * dot(v, v, size) - log_p

    # Now and then the steps are much shorter, so that the chain cannot stick where the density is stiff.
    longest = state.step[0] * math.sqrt(math.sqrt(1 - uniform(rng)))
    angle = state.angle * (0.85 + 0.3 * uniform(rng))
    steps = int(min(angle / longest + 1, MOST_STEPS))
    step = min(angle / steps, longest, 2.0)
    cos, sin = math.cos(step), math.sin(step)
    kick = sin / (1 + cos)  # tan(step/2) rather than step/2: a constant force is then integrated exactly

    log_p_new = log_p
    add_scaled(kick, force, v, size)
    for made in range(1, steps + 1):
        for j in range(size):
            u[j], v[j] = cos * u[j] + sin * v[j], cos * v[j] - sin * u[j]
        log_p_new = log_joint(likelihood, data, core, state.current, state.tile, trial)
        if log_p_new > -np.inf:
            add_scaled(kick if made == steps else 2 * kick, force, v, size)  # this step's end and the next one's start
        elif not reflect(likelihood, data, core, state.current, state.tile, trial[B], state.normal, v):
            break
    chance = acceptance(energy + log_p_new - 0.5 * dot(v, v, size))
    state.step[0] = min(state.step[0] * math.exp(rate * (chance - state.target)), 4 * state.angle)
    if uniform(rng) < chance:
        copy_point(trial, state.point)
        return log_p_new
    return log_p


@section
def move_local_scales(
    rng: Rng, likelihood: Likelihood, data: Data, core: Core, scales: LocalScales, state: HmcState
) -> None:
    """λ | theta: given its coefficient, together with it, and in a heavy tail, given its standardised coefficient."""
    shrunk, theta, b, rows = core.priors.shrunk, state.current.theta, state.point[B], scales.rows
    draw_given_coefficients(rng, shrunk, theta, core.local, b)
    predict(data.W, b, data.offset, 0, len(rows.log_p), rows.eta)
    draw_with_coefficients(rng, likelihood, data, shrunk, core.P, scales.curvature, theta, core.local, b, rows, 1.0)
    if len(scales.unbounded):
        trial = state.trial
        draw_non_centred(rng, likelihood, data, core, scales, theta, state.current.Lambda, b, trial[B], trial[FORCE])


@section
def move_theta(
    rng: Rng, likelihood: Likelihood, data: Data, core: Core, proposal: Proposal, state: HmcState, log_p: float
) -> float:
    """theta | u by Metropolis moves. b follows theta, as it would if it were integrated out."""
    copy_point(state.point, state.trial)
    for _ in range(proposal.moves):
        log_proposal_ratio, move = propose(rng, proposal, state.current.theta, state.proposed.theta)
        approximate_conditional(state.interpolant, core, state.proposed)
        log_p_new = state.proposed.log_weight[0]
        if log_p_new > -np.inf:
            log_p_new = log_joint(likelihood, data, core, state.proposed, state.tile, state.trial)
        if accepts(rng, proposal, move, log_p_new - log_p + log_proposal_ratio):
            copy_conditional(state.proposed, state.current)
            copy_point(state.trial, state.point)
            log_p = log_p_new
    return log_p


@section
def complete_point(likelihood: Likelihood, data: Data, core: Core, state: HmcState) -> float:
    """From its b and theta, find the current conditional and u. Returns `log_joint`."""
    point = state.point
    approximate_conditional(state.interpolant, core, state.current)
    lift_order(core.gaps, point[B])
    whiten(core.pattern, state.current.L, state.current.c, point[B], point[U])
    return log_joint(likelihood, data, core, state.current, state.tile, point)


@entry
def run_split_hmc(
    rng: Rng,
    likelihood: Likelihood,
    data: Data,
    core: Core,
    proposal: Proposal,
    scales: LocalScales | None,
    state: HmcState,
    trace: Trace,
) -> int:
    """Fill `trace.draws`, and return how many were finished."""
    point, theta = state.point, state.current.theta
    load(trace, point[B], theta, core.local)
    log_p, queued = 0.0, len(state.queue.points)
    for draw in range(len(trace.draws)):
        for made in range(draw * trace.transitions, (draw + 1) * trace.transitions):
            if trace.stop[0]:
                return draw
            if scales is not None:
                move_local_scales(rng, likelihood, data, core, scales, state)
            if not made or scales is not None:
                log_p = complete_point(likelihood, data, core, state)
            if queued:
                if made % queued == 0:
                    length = min(queued, len(trace.draws) * trace.transitions - made)
                    fill_queue(rng, likelihood, data, core, state.current, state.tile, state.queue, length)
                if offer(rng, state.queue, made % queued, point, log_p):
                    log_p = state.queue.densities[made % queued]
            else:
                log_p = move_u(rng, likelihood, data, core, state, log_p, proposal.rate)
                log_p = move_theta(rng, likelihood, data, core, proposal, state, log_p)
        store(trace, point[B], theta, core.local, draw)
    return len(trace.draws)
