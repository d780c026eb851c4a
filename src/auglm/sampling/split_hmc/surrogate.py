"""Proposing theta and u together, for penalised terms on data so tall that the Gaussian approximation is all but exact.

theta takes a few Metropolis moves under the approximation, with b integrated out, which visit no row. Then u is drawn
afresh, and one pass through the rows, with no gradient, tests both. The moves are reversible under the approximation,
so the test needs only the ratio of the true density to that (Liu, 2001, section 9.4.3).
"""

import numpy as np

from auglm.families.likelihood import Likelihood
from auglm.numerics.jit import entry, inline, section
from auglm.numerics.variates import Rng
from auglm.numerics.vectors import dot
from auglm.sampling.core.gaussian import Conditional, Core, Data, copy_conditional
from auglm.sampling.core.metropolis import Proposal, accepts, propose
from auglm.sampling.core.trace import Trace, load, store
from auglm.sampling.split_hmc.density import B
from auglm.sampling.split_hmc.independence import fill_queue, offer
from auglm.sampling.split_hmc.interpolation import approximate_conditional
from auglm.sampling.split_hmc.transition import HmcState, complete_point


@inline
def _log_marginal(given: Conditional) -> float:
    return given.log_weight[0] + 0.5 * dot(given.c, given.c, len(given.c))


@section
def propose_theta(rng: Rng, core: Core, proposal: Proposal, state: HmcState, step: Conditional) -> None:
    """Set `state.proposed` by moves from `state.current` that keep the approximate p(theta | y)."""
    copy_conditional(state.current, state.proposed)
    for _ in range(proposal.moves):
        log_proposal_ratio, move = propose(rng, proposal, state.proposed.theta, step.theta)
        approximate_conditional(state.interpolant, core, step)
        if accepts(rng, proposal, move, _log_marginal(step) - _log_marginal(state.proposed) + log_proposal_ratio):
            copy_conditional(step, state.proposed)


@entry
def run_surrogate(
    rng: Rng,
    likelihood: Likelihood,
    data: Data,
    core: Core,
    proposal: Proposal,
    step: Conditional,
    state: HmcState,
    trace: Trace,
) -> int:
    """Fill `trace.draws`, and return how many were finished."""
    load(trace, state.point[B], state.current.theta, core.local)
    log_p = complete_point(likelihood, data, core, state)
    for draw in range(len(trace.draws)):
        for _ in range(trace.transitions):
            if trace.stop[0]:
                return draw
            propose_theta(rng, core, proposal, state, step)
            fill_queue(rng, likelihood, data, core, state.proposed, state.tile, state.queue, np.int64(1))  # type: ignore[arg-type]
            expected = log_p + _log_marginal(state.proposed) - _log_marginal(state.current)
            if offer(rng, state.queue, 0, state.point, expected):
                copy_conditional(state.proposed, state.current)
                log_p = state.queue.densities[0]
        store(trace, state.point[B], state.current.theta, core.local, draw)
    return len(trace.draws)
