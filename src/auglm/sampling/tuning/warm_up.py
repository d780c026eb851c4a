"""Warm-up: windows of growing length, after each of which all chains pool what they have learnt."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from auglm.sampling.core.block import Block, BlockTuning, Workspace
from auglm.sampling.jumps import Mode
from auglm.sampling.sampler import Chain, Sampler, Tuning
from auglm.sampling.split_hmc.block import HmcBlock, HmcTuning
from auglm.sampling.threads import Threads
from auglm.sampling.tuning import proposals, thresholds
from auglm.sampling.tuning.approximations import add_knots, match_spread
from auglm.sampling.tuning.local_scales import unbounded
from auglm.sampling.tuning.mixing import autocorrelation_time
from auglm.sampling.tuning.newton import approximations, scatter


def start_chains(sampler: Sampler, mode: Mode, seeds: list[np.random.SeedSequence]) -> list[Chain]:
    scatter(sampler, mode, chains := [Chain(np.random.SFC64(seed), mode.position.copy()) for seed in seeds])
    return chains


def warm_up(sampler: Sampler, modes: list[Mode], chains: list[Chain], tune: int | None, threads: Threads) -> Tuning:
    """Move `chains`, which start about the first mode, into the posterior, and return what they learnt on the way.

    With `tune`, each chain makes that many transitions in each mode.
    """
    *windows, trial = _schedule(sampler, tune, len(chains))
    learnt: list[Tuning] = []
    refined: list[Mode] = []
    ends = []
    for mode in modes:
        if learnt:
            scatter(sampler, mode, chains)
        tuning, draws = _first_guess(sampler, mode, windows[0][0] * len(chains)), np.empty((0, len(mode.position)))
        for length, rate in windows:
            if length:
                tuning, draws = _window(sampler, tuning, chains, length, rate, threads)
                tuning = _refit(sampler, tuning, draws := _settled(draws))
        tuning, draws = _try_out(
            sampler, tuning, draws, chains, trial, thresholds.MOST_TRIALS if tune is None else 1, threads
        )
        if len(modes) == 1:
            return tuning
        can_start = mode.log_mass > thresholds.STARTING_LOG_MASS
        # Local scales carry chains from one mode to another now and then, which would blur the draws' moments.
        if len(draws) >= thresholds.LEAST_DRAWS and not any(block.layout.has_local_scales for block in sampler.blocks):
            centre, sds = draws.mean(axis=0), draws.std(axis=0) + 1e-8
            if any((np.abs(other.position - centre) < thresholds.SAME_MODE * sds).all() for other in refined):
                continue  # the ordinary moves have carried the chains to a mode that is known
            mode = Mode(centre, approximations(sampler.exact_blocks, _sample(draws)), sds)
        learnt.append(tuning)
        refined.append(mode)
        if can_start:
            ends.append([chain.position.copy() for chain in chains])
    for c, chain in enumerate(chains):
        chain.position[:] = ends[c % len(ends)][c]
    blocks = tuple(block for tuning in learnt for block in tuning.blocks)
    transitions = max(tuning.transitions_per_draw for tuning in learnt)
    return Tuning(blocks, transitions, tuple(refined) if refined[1:] else (), learnt[0].wide)


def _schedule(sampler: Sampler, tune: int | None, chains: int) -> list[tuple[int, float]]:
    """Each window's length, and the rate at which step sizes adapt in it. The last is a trial of the mixing."""
    d = len(sampler.system.theta_priors)
    windows: tuple[tuple[int, float], ...]
    if sampler.has_latents or not (d or sampler.wide):
        windows = thresholds.WITH_LATENTS if sampler.has_latents else thresholds.WITHOUT_THETA
    elif d <= thresholds.SHORT_THETA and not sampler.wide:
        windows = thresholds.EARLY + thresholds.AFTER_EARLY_IF_SHORT
    else:
        middle, (length, rate) = thresholds.AFTER_EARLY_IF_LONG
        windows = (*thresholds.EARLY, middle, (max(length, thresholds.TRIAL_PER_ENTRY * d), rate))
    lengths, rates = zip(*windows, strict=True)
    ends = np.cumsum(lengths) * (max(1, thresholds.CHAINS / chains) if tune is None else tune / sum(lengths))
    return list(zip(np.diff(ends.round().astype(int), prepend=0).tolist(), rates, strict=True))


def _first_guess(sampler: Sampler, mode: Mode, first_draws: int) -> Tuning:
    system, at_mode = sampler.system, mode.approximations
    if sampler.exact_blocks is not sampler.blocks:
        at_mode = approximations(sampler.blocks, mode.position[None]) if sampler.hmc else (None,) * len(sampler.blocks)
    found: list[BlockTuning] = []
    for block, approximation in zip(sampler.blocks, at_mode, strict=True):
        layout = block.layout
        proposal = proposals.random_walk(len(layout.theta_index))
        if not approximation:
            found.append(BlockTuning(proposal))
            continue
        target = thresholds.TARGET_WITH_THETA if len(layout.theta_index) else thresholds.TARGET
        target = thresholds.TARGET_IF_BOUNDED if system.family.is_bounded else target
        queue = _queue_length(block, first_draws)
        found.append(HmcTuning(proposal, approximation, 1.0, thresholds.ANGLE, target, queue))
    return Tuning(tuple(found), wide=tuple(block.tuned(mode.position[None]) for block in sampler.wide))


def _queue_length(block: Block, first_draws: int) -> int:
    """Zero unless independent proposals are worth a try. With theta, each starts from the last, so none can wait."""
    system, layout, n = block.system, block.layout, block.system.y.shape[1]
    if not layout.is_alone or len(layout.priors.shrunk) or system.family.is_bounded:
        return 0
    if layout.has_effects:
        is_dense = not system.levels
        is_tall = layout.size <= n / thresholds.ROWS_PER_PENALISED_COLUMN
        return int(is_dense and is_tall and first_draws >= thresholds.LEAST_OFFERS)
    is_tall = thresholds.LEAST_COLUMNS <= layout.size <= n / thresholds.ROWS_PER_COLUMN
    return thresholds.QUEUE * (is_tall and first_draws >= thresholds.LEAST_DRAWS)


def _window(
    sampler: Sampler, tuning: Tuning, chains: list[Chain], length: int, rate: float, threads: Threads
) -> tuple[Tuning, np.ndarray]:
    """The tuning with the chains' step sizes pooled, and their draws."""
    draws = np.empty((len(chains), length, len(sampler.system.start)))

    def advance(c: int) -> list[Workspace]:
        return sampler.advance(chains[c], tuning, draws[c], threads.stop, rate).workspaces

    by_block = zip(*threads.map(advance, range(len(chains)), length * sampler.cost(tuning)), strict=True)
    threads.bar.update(length * len(chains))
    return tuning._replace(blocks=tuple(map(_pool, sampler.blocks, tuning.blocks, by_block, strict=True))), draws


def _pool(block: Block, tuning: BlockTuning, used: tuple[Workspace, ...]) -> BlockTuning:
    is_cheap = block.system.conjugate
    if isinstance(tuning, HmcTuning):
        is_cheap, queue = tuning.step > thresholds.CHEAP_STEP * tuning.angle, tuning.queue_length
        accepted, offered = np.sum([one.state.queue.tally for one in used], axis=0)
        least = thresholds.QUEUE_ACCEPTANCE if offered > thresholds.FEW_OFFERS else thresholds.EARLY_ACCEPTANCE
        if accepted < least * offered:
            queue = 0
        step = math.exp(sum(math.log(one.state.step[0]) for one in used) / len(used))
        tuning = replace(tuning, step=max(step, 1e-8), queue_length=queue)
    proposal = proposals.pool([one.proposal for one in used], is_cheap and block.layout.is_alone)
    return replace(tuning, proposal=proposal)


def _refit_proposals(sampler: Sampler, tuning: Tuning, draws: np.ndarray) -> Tuning:
    blocks = [
        replace(own, proposal=proposals.fit(own.proposal, draws[:, block.layout.theta_index]))
        for block, own in zip(sampler.blocks, tuning.blocks, strict=True)
    ]
    return tuning._replace(blocks=tuple(blocks))


def _hmc(sampler: Sampler, tuning: Tuning) -> list[tuple[HmcBlock, Any]]:
    return list(zip(sampler.hmc, tuning.blocks[len(sampler.gibbs) :], strict=True))


def _refit(sampler: Sampler, tuning: Tuning, draws: np.ndarray, with_knots: bool = False) -> Tuning:
    """Fit the proposals and the approximations to draws shaped (draw, parameter)."""
    tuning = _refit_proposals(sampler, tuning, draws)._replace(wide=tuple(block.tuned(draws) for block in sampler.wide))
    pairs = _hmc(sampler, tuning)
    found = [replace(own, unbounded=unbounded(block.layout, draws)) for block, own in pairs]
    if any(
        sampler.system.effects or not (own.queue_length or own.step >= thresholds.NEARLY_GAUSSIAN_STEP) for own in found
    ):
        sample = _sample(draws)
        for j, (block, central) in enumerate(zip(sampler.hmc, approximations(sampler.hmc, sample), strict=True)):
            approximation = add_knots(block, central, draws, sample) if with_knots and block.layout.sds else central
            found[j] = match_spread(block, replace(found[j], approximation=approximation), draws)
    return tuning._replace(blocks=(*tuning.blocks[: len(sampler.gibbs)], *found))


def _try_out(
    sampler: Sampler,
    tuning: Tuning,
    earlier: np.ndarray,
    chains: list[Chain],
    window: tuple[int, float],
    trials: int,
    threads: Threads,
) -> tuple[Tuning, np.ndarray]:
    """Measure the mixing, and choose the transitions per draw. Also returns the last draws."""
    (length, rate), has_knots = window, False
    for trials_left in reversed(range(trials if length else 0)):
        tuning, draws = _window(sampler, tuning, chains, length, rate, threads)
        both = np.concatenate([earlier, earlier := draws.reshape(-1, draws.shape[2])])
        if sampler.has_latents:  # the textbook samplers keep every sweep
            break
        excess = autocorrelation_time(sampler.system, draws, thresholds.AIMED_TIME) / thresholds.AIMED_TIME
        transitions = tuning.transitions_per_draw
        # Short steps show that the effects are far from Gaussian, and do so more surely than a short trial can.
        needs_knots = any(
            block.layout.sds
            and not own.queue_length
            and (excess > 1 or (own.step < thresholds.POOR_STEP and len(block.layout.sds) <= thresholds.FEW_SDS))
            for block, own in _hmc(sampler, tuning)
        )
        if trials_left and needs_knots and not has_knots:
            tuning, length, has_knots = _refit(sampler, tuning, both, with_knots=True), 2 * length, True
        elif trials_left and excess >= thresholds.MEASURABLE_EXCESS and transitions < thresholds.MOST_TRANSITIONS:
            # The chains may also be still on their way, so the earlier draws are left out.
            tuning = _with_transitions(
                _refit(sampler, tuning, earlier, has_knots), min(round(excess / 1.5), thresholds.MOST_GROWTH)
            )
        else:
            return _with_transitions(_refit_proposals(sampler, tuning, both), min(excess, 8)), earlier
    return tuning, earlier


def _with_transitions(tuning: Tuning, factor: float) -> Tuning:
    transitions = min(math.ceil(tuning.transitions_per_draw * factor), thresholds.MOST_TRANSITIONS)
    return tuning._replace(transitions_per_draw=transitions)


def _settled(draws: np.ndarray) -> np.ndarray:
    """The chains' draws in one list, less the first few of each."""
    return draws[:, draws.shape[1] // (2 if draws.shape[1] < 25 else 4) :].reshape(-1, draws.shape[2])


def _sample(draws: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(draws[:: -(-len(draws) // thresholds.EXPANSIONS)])
