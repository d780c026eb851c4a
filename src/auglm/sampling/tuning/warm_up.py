"""Warm-up: windows of growing length, after each of which all chains pool what they have learnt."""

import math

import numpy as np

from auglm.sampling.sampler import Chain, Sampler
from auglm.sampling.threads import Threads
from auglm.sampling.tuning.mixing import measure_mixing

_AIMED_TIME = 2.0
"""Kept draws per effective draw."""
MOST_REPEATS = 64


def warm_up(sampler: Sampler, chains: list[Chain], tune: int | None, threads: Threads) -> None:
    """Tune `sampler` and move `chains` into the posterior. With `tune`, each chain makes that many transitions."""
    *adapting, trial = _scaled(_schedule(sampler), tune, len(chains))
    earlier = np.empty((0, len(sampler.system.start)))
    for block in sampler.hmc if adapting[0][0] * len(chains) >= 40 else ():
        block.try_independence()
    for length, rate in adapting:
        if length:
            sampler.refit(earlier := _settled(_window(sampler, chains, length, rate, threads)))
    for attempts_left in reversed(range(6 if tune is None else 1) if trial[0] else ()):
        draws = _window(sampler, chains, *trial, threads)
        if sampler.has_latents:  # the textbook samplers keep every sweep
            return
        excess = measure_mixing(sampler.system, draws, _AIMED_TIME).time / _AIMED_TIME
        sampler.refit_proposals(both := np.concatenate([earlier, earlier := draws.reshape(-1, draws.shape[2])]))
        if attempts_left and sampler.needs_anchors(slow=excess > 1):
            sampler.anchored, trial = True, (2 * trial[0], trial[1])
            sampler.refit(both)
            continue
        # A short trial cannot measure slow mixing, which may also mean that the chains are still on their way.
        if excess < 2.5 or sampler.repeats == MOST_REPEATS or not attempts_left:
            sampler.repeats = min(math.ceil(sampler.repeats * min(excess, 8)), MOST_REPEATS)
            return
        sampler.refit(earlier)
        sampler.repeats = min(sampler.repeats * min(round(excess / 1.5), 3), MOST_REPEATS)


def _schedule(sampler: Sampler) -> list[tuple[int, float]]:
    """Each window's length for one of four chains, and the rate at which step sizes adapt in it."""
    d = len(sampler.system.theta_priors)
    if sampler.has_latents:
        return [(50, 1.0), (100, 0.3), (250, 0.1), (600, 0.05)]
    if not d:
        return [(50, 0.6), (30, 0.2)]
    early = [(8, 1.0), (12, 1.0), (20, 0.5), (40, 0.3)]
    return [*early, (60, 0.1)] if d <= 2 else [*early, (80, 0.2), (max(100, 10 * d), 0.05)]


def _scaled(windows: list[tuple[int, float]], tune: int | None, chains: int) -> list[tuple[int, float]]:
    lengths, rates = zip(*windows, strict=True)
    ends = np.cumsum(lengths) * (max(1, 4 / chains) if tune is None else tune / sum(lengths))
    return list(zip(np.diff(ends.round().astype(int), prepend=0).tolist(), rates, strict=True))


def _window(sampler: Sampler, chains: list[Chain], length: int, rate: float, threads: Threads) -> np.ndarray:
    draws = np.empty((len(chains), length, len(sampler.system.start)))
    cost = length * sampler.repeats * sampler.cost
    results = threads.map(lambda c: sampler.advance(chains[c], draws[c], threads.stop, rate), range(len(chains)), cost)
    threads.bar.update(length * len(chains))
    for j, block in enumerate(sampler.blocks):
        block.learn([result.visits[j] for result in results])
    return draws


def _settled(draws: np.ndarray) -> np.ndarray:
    """The chains' draws in one list, less the first few of each."""
    return draws[:, draws.shape[1] // (2 if draws.shape[1] < 25 else 4) :].reshape(-1, draws.shape[2])
