"""The Gibbs sweep that `fit(sampler="gibbs")` runs, for every augmentation and for the linear mixed model.

`core/gaussian.py` gives the notation, `families/augmentations.py` the latent variables, and docs/samplers.md the
bibliography. To step through a sweep in a debugger, set NUMBA_DISABLE_JIT=1 before importing auglm. The numbers there
are not in your own units: `core/pack.py` shifts and rescales X and β, and may reorder the rows. `Model.sweeps()` gives
them in yours.
"""

import math
from typing import NamedTuple

import numpy as np

from auglm.families.augmentations import Augment
from auglm.numerics.jit import entry, inline, section
from auglm.numerics.variates import Rng, normal
from auglm.numerics.vectors import dot
from auglm.sampling.core.columns import gram, predict
from auglm.sampling.core.gaussian import (
    Conditional,
    Core,
    Data,
    condition,
    copy_conditional,
    evidence_for,
    linear_term,
    solve_for_mean,
    unwhiten,
)
from auglm.sampling.core.local_scales import draw_local_scale, log_unit, variance
from auglm.sampling.core.metropolis import Proposal, accepts, propose
from auglm.sampling.core.trace import Trace, load, store
from auglm.sampling.gibbs.expansion import rescale

MOST_SQUARES = 1e15
"""The largest Σ (y - offset)²/sigma². Beyond it, rounding would decide `log_marginal`, so that sigma is rejected."""
NO_SIGMA = -1


class Noise(NamedTuple):
    """What a Gaussian response with one sigma adds to the density of theta."""

    sigma: int
    """The entry of theta that is log sigma, or `NO_SIGMA` for any other response."""
    n: float
    """The number of rows, or the sum of their weights."""
    squares: np.ndarray
    """One number: Σ (y - offset)²."""


class GibbsState(NamedTuple):
    b: np.ndarray
    current: Conditional
    """The chain's theta, with the conditional of b given it."""
    proposed: Conditional
    u: np.ndarray
    """The standard normals of the last draw of b."""
    m: int
    """Which of the family's predictors b belongs to."""
    eta: np.ndarray
    """(predictor, row)."""
    latent: np.ndarray
    """Each row's latent variable, such as v. A Pólya-gamma ω is also the row's omega."""
    omega: np.ndarray
    """(1, 1, row), since split HMC has a matrix over the predictors for each row."""
    kappa: np.ndarray
    """(1, row)."""
    omega_varies: bool
    """False where W'ΩW is the same in every sweep, as for Albert-Chib and for a Gaussian response."""
    noise: Noise
    work: np.ndarray
    """Room for one tile of rows."""


@section
def sweep(
    rng: Rng,
    augment: Augment | None,
    data: Data,
    core: Core,
    proposal: Proposal,
    shrunk: np.ndarray | None,
    expansion: np.ndarray | None,
    state: GibbsState,
) -> None:
    """One pass over the conditionals.

    A logit takes five steps: draw the latents ω; form the precision; factorise it, in `condition`; draw the scales
    theta; draw the coefficients. theta is drawn with b integrated out, so the last two steps draw both jointly.

    An argument is None if the model lacks that part: `shrunk` is for shrinkage priors, and `expansion` for
    `expand=True`. A Gaussian response with one sigma has no `augment`, so its sweep visits no row.
    """
    if augment is not None:
        draw_latents(rng, augment, data, state)
        form_precision(data, core, state)
    if shrunk is not None:
        draw_local_scales(rng, shrunk, core, state)
    if state.omega_varies or shrunk is not None:
        condition(core, noise_precision(state.noise, state.current), state.current)
    elif augment is not None:  # only h has changed, so the factor L stands
        solve_for_mean(core, 1.0, state.current)
    if expansion is not None:  # multiply every latent v by one random number
        rescale(rng, data, state.m, core, state.current, state.latent, state.omega[0, 0], state.kappa, expansion)
    draw_scales(rng, core, proposal, state)
    draw_coefficients(rng, core, state)


@section
def draw_latents(rng: Rng, augment: Augment, data: Data, state: GibbsState) -> None:
    """v or ω | b, y, independently for each row, given eta = offset + W b. The scheme also sets omega and kappa.

    Probit: v_i ~ N(eta_i, 1), cut at zero on the side that y_i says (Albert and Chib, 1993).
    Logit: ω_i ~ PG(trials_i, eta_i) (Polson and others, 2013).
    For these, `augment` is `albert_chib` and `polya_gamma_binomial` of `families/augmentations.py`.
    """
    own = slice(state.m, state.m + 1)
    predict(data.W, state.b, data.offset[own], 0, len(state.latent), state.eta[own])
    augment(rng, data.y, state.eta, state.m, state.latent, state.omega[0, 0], state.kappa[0])


@section
def form_precision(data: Data, core: Core, state: GibbsState) -> None:
    """The rows' parts of V⁻¹ = P0 + A and of the mean V (P0 b0 + h): A = W'ΩW and h = W'(kappa - Ω offset).

    With no groups or offset, these are X'X and X'v for a probit, and X'ΩX and X'(y - ½) for a logit.
    """
    if state.omega_varies:
        gram(data.W, state.omega, core.pattern, state.work[0], core.A)
    linear_term(data.W, data.offset[state.m : state.m + 1], state.omega, state.kappa, state.work, core.h)


@section
def draw_local_scales(rng: Rng, shrunk: np.ndarray, core: Core, state: GibbsState) -> None:
    """(λ_j, β_j) | the rest, in turn for each coefficient with a shrinkage prior β_j ~ N(centre, v(λ_j)).

    Given the other coefficients, the rows say that β_j - centre is `estimate`, with variance `error`. So

        p(λ_j | the rest, but not β_j) ∝ p(λ_j) N(estimate; 0, v + error),  which takes Metropolis moves, and
        β_j - centre | λ_j, the rest ~ N(kept · estimate, kept · error),  where kept = v/(v + error).

    Drawn given β_j instead, a small λ_j and a small β_j would hold each other there.
    """
    b, local = state.b, core.local
    for j in range(len(shrunk)):
        prior = shrunk[j]
        estimate, error = evidence_for(prior.at, core, noise_precision(state.noise, state.current), b)
        estimate, unit = estimate - prior.centre, log_unit(prior, state.current.theta)
        if prior.width:
            local[j] = draw_local_scale(rng, prior, unit, local[j], estimate, error)
        kept = 1 / (1 + error / variance(prior, unit + local[j]))
        b[prior.at] = prior.centre + kept * estimate + math.sqrt(kept * error) * normal(rng)


@section
def draw_scales(rng: Rng, core: Core, proposal: Proposal, state: GibbsState) -> None:
    """theta | ω, y with b integrated out: the group sds and correlations, any global scale, and a Gaussian's sigma.

    p(theta | ω, y) ∝ p(theta) |P0|^½ |V|^½ exp(c'c/2 - b0'P0 b0/2), where P0, V and c depend on theta. That is no
    standard distribution, so theta takes Metropolis moves. Drawn given b instead, a small sd and small effects would
    hold each other there.
    """
    current, proposed, noise = state.current, state.proposed, state.noise
    log_p = log_marginal(noise, current)
    for _ in range(proposal.moves):
        log_proposal_ratio, move = propose(rng, proposal, current.theta, proposed.theta)
        condition(core, noise_precision(noise, proposed), proposed)
        log_p_proposed = log_marginal(noise, proposed)
        if accepts(rng, proposal, move, log_p_proposed - log_p + log_proposal_ratio):
            copy_conditional(proposed, current)
            log_p = log_p_proposed


@section
def draw_coefficients(rng: Rng, core: Core, state: GibbsState) -> None:
    """b | theta, ω, y ~ N(V (P0 b0 + h), V): the coefficients β and the group effects γ at once."""
    for j in range(len(state.u)):
        state.u[j] = normal(rng)
    unwhiten(core.pattern, state.current.L, state.current.c, state.u, state.b)


@inline
def noise_precision(noise: Noise, given: Conditional) -> float:
    """1/sigma², which multiplies A and h."""
    return 1.0 if noise.sigma == NO_SIGMA else math.exp(-2 * given.theta[noise.sigma])


@inline
def log_marginal(noise: Noise, given: Conditional) -> float:
    """log p(theta | ω, y), up to a constant. A Gaussian response adds -n log sigma - Σ (y - offset)²/(2 sigma²)."""
    total = given.log_weight[0] + 0.5 * dot(given.c, given.c, len(given.c))
    if noise.sigma == NO_SIGMA:
        return total
    squares = noise_precision(noise, given) * noise.squares[0]
    return total - noise.n * given.theta[noise.sigma] - 0.5 * squares if squares < MOST_SQUARES else np.nan


@entry
def move_to(core: Core, noise: Noise, given: Conditional) -> float:
    """Complete a conditional whose theta is set, and return `log_marginal`."""
    condition(core, noise_precision(noise, given), given)
    return log_marginal(noise, given)


@entry
def run_gibbs(
    rng: Rng,
    augment: Augment | None,
    data: Data,
    core: Core,
    proposal: Proposal,
    shrunk: np.ndarray | None,
    expansion: np.ndarray | None,
    state: GibbsState,
    trace: Trace,
) -> int:
    """Fill `trace.draws`, and return how many were finished."""
    load(trace, state.b, state.current.theta, core.local)
    if not state.omega_varies:
        condition(core, noise_precision(state.noise, state.current), state.current)
    for draw in range(len(trace.draws)):
        for _ in range(trace.transitions):
            if trace.stop[0]:
                return draw
            sweep(rng, augment, data, core, proposal, shrunk, expansion, state)
        store(trace, state.b, state.current.theta, core.local, draw)
    return len(trace.draws)
