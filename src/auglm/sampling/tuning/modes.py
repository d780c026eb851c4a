"""Finding the posterior's modes, and weighing them. Chains that start together could not reveal a second one.

Four kinds arise. A group sd can be small with a slope explaining the groups' differences, or large with the slope left
to the differences within them, so each sd is scanned over its whole range. When the noise has a formula, the mean
can fit some rows closely and call the rest noisy, so Newton's method starts from each such choice. And a narrow
shrinkage prior can hold a coefficient that the data would free, so coefficients are switched from one to the other.
Last, a heavy-tailed response can follow either of two clusters of rows, which `outliers.py` looks for.
"""

from collections.abc import Iterator

import numpy as np

from auglm.sampling.core.block import Whitened
from auglm.sampling.core.local_scales import log_local_prior
from auglm.sampling.jumps import Mode
from auglm.sampling.sampler import Sampler
from auglm.sampling.split_hmc.expansion import expand
from auglm.sampling.tuning import thresholds
from auglm.sampling.tuning.local_scales import Evidence, climb_local_scales, evidence
from auglm.sampling.tuning.newton import climb, climb_block, settle
from auglm.sampling.tuning.outliers import trimmed_starts

_GRID = np.arange(-thresholds.SCAN_REACH, thresholds.SCAN_REACH + 1e-9, thresholds.SCAN_STEP)
_PATH = np.linspace(0, 1, 12)
_NUDGE = 0.05


def find_modes(sampler: Sampler) -> list[Mode]:
    """Those that may hold some of the mass, the heaviest first."""
    mode = climb(sampler, sampler.system.start)
    rivals: list[np.ndarray] = []
    for _ in range(2 * bool(len(sampler.system.theta_priors))):  # the second scan has the noise that the first found
        best, others = _scan(sampler, mode)
        mode, rivals = climb(sampler, best), rivals + others
    mode, *switched = _switched(sampler, mode)
    if trimmed := [*trimmed_starts(sampler.system, mode.position)]:
        # Between two like clusters, Newton's method can stop on the saddle, so the heaviest goes first.
        weighed = [_weigh(sampler, _ascend(sampler, start, rounds=1)) for start in (mode.position, *trimmed)]
        mode, *lighter = sorted(weighed, key=lambda one: -one.log_mass)
        mode, switched = mode._replace(log_mass=0.0, sds=None), switched + lighter
    found = [mode := settle(sampler, mode)]
    for start in (*(one.position for one in switched), *rivals, *_tilted(sampler, mode.position)):
        rival = _ascend(sampler, start, rounds=1)
        if all(_are_apart(sampler, other, rival) for other in found):
            found.append(rival)
    if len(found) == 1:
        return found
    weighed = sorted(
        (_weigh(sampler, _ascend(sampler, one.position, rounds=5)) for one in found), key=lambda one: -one.log_mass
    )
    kept: list[Mode] = []
    for one in weighed:
        log_mass = one.log_mass - weighed[0].log_mass
        if not kept or (log_mass > thresholds.NEGLIGIBLE_LOG_MASS and all(_are_apart(sampler, k, one) for k in kept)):
            kept.append(one._replace(log_mass=log_mass))
    return kept


def _spaces(sampler: Sampler, mode: Mode, position: np.ndarray) -> Iterator[Whitened]:
    for block, approximation in zip(sampler.exact_blocks, mode.approximations, strict=True):
        yield block.whitened(approximation, position)


def _along(space: Whitened, theta: np.ndarray, entry: int, steps: np.ndarray) -> np.ndarray:
    """The log-density of theta with b integrated out, as one entry moves."""
    thetas = np.tile(theta, (len(steps), 1))
    thetas[:, entry] += steps
    return np.nan_to_num([space.log_marginal(one) for one in thetas], nan=-np.inf, posinf=-np.inf, neginf=-np.inf)


def _peaks(heights: np.ndarray) -> list[int]:
    """The highest, and any other that a deep valley parts from all higher ground."""
    found, padded = [int(heights.argmax())], np.pad(heights, 1, constant_values=-np.inf)
    for j in np.flatnonzero((heights > padded[:-2]) & (heights >= padded[2:])):
        valleys = [heights[min(j, k) : max(j, k)].min() for k in np.flatnonzero(heights > heights[j])]
        if valleys and max(valleys) < heights[j] - thresholds.VALLEY_DEPTH:
            found.append(int(j))
    return found


def _scan(sampler: Sampler, mode: Mode) -> tuple[np.ndarray, list[np.ndarray]]:
    """The position with each sd or rho in turn moved to its highest peak, and a position at each lower peak."""
    best, rivals = mode.position.copy(), []
    for space in _spaces(sampler, mode, best):
        layout = space.layout
        sigma = [] if layout.sigma is None else [layout.sigma]
        for entry in layout.sds + layout.rhos + layout.global_scales + sigma:
            at, heights = layout.theta_index[entry], _along(space, best[layout.theta_index], entry, _GRID)
            if heights.max() == -np.inf:
                continue
            top, *others = _peaks(heights)
            for peak in others:
                rivals.append(best.copy())
                rivals[-1][at] += _GRID[peak]
            best[at] += _GRID[top]
    return best, rivals


def _tilted(sampler: Sampler, position: np.ndarray) -> Iterator[np.ndarray]:
    """Starts at which the mean fits only the rows that are like one row in the formula for the noise."""
    system, main = sampler.system, None
    for c in system.coefficients:
        if c.predictor not in system.others or c.is_wide or c.size < 2:
            continue
        main = main or sampler.hmc_blocks([*system.main])
        X = system.values[c.values : c.values + c.size]
        inverse = np.linalg.pinv(X @ X.T)
        distance = np.einsum("pn,pn->n", X, inverse @ X)
        information, sign = expand(system, position[None]).omega[0, 0], 0.0
        for _ in range(min(2 * c.size - 1, thresholds.MOST_TILTS)):
            if distance[row := distance.argmax()] <= 0:
                break
            direction = inverse @ X[:, row] / (X[:, row] @ inverse @ X[:, row])  # raises this row's predictor by one
            if not sign:  # does a higher predictor mean less noise?
                probe = position.copy()
                probe[c.places] += _NUDGE * direction
                sign = np.sign((expand(system, probe[None]).omega[0, 0] - information) @ (direction @ X))
            start = position.copy()
            start[c.places] += sign * thresholds.TILT * direction
            for block in main:
                climb_block(block, start)
            start[c.places] = position[c.places]
            for block in sampler.hmc_blocks([c.predictor]):
                climb_block(block, start)
            yield start
            apart = X - X[:, [row]]
            distance = np.minimum(distance, np.einsum("pn,pn->n", apart, inverse @ apart) - 1e-12)


def _switched(sampler: Sampler, mode: Mode) -> list[Mode]:
    """Modes that differ in which coefficients their shrinkage priors hold, the heaviest first.

    The search frees them all, and then switches one at a time, always where the gain in mass looks greatest.
    """

    def conflicts(mode: Mode) -> list[Evidence]:
        return [one for one in evidence(next(_spaces(sampler, mode, mode.position))) if one.is_in_conflict]

    def switch(position: np.ndarray, some: list[Evidence]) -> np.ndarray:
        position = position.copy()
        position[[one.at for one in some]] = [one.opposite for one in some]
        return position

    if not (every := conflicts(mode)):
        return [mode]
    starts, tried = [(np.inf, mode.position), (np.inf, switch(mode.position, every))], set()
    found: dict[frozenset[int], Mode] = {}
    for _ in range(thresholds.MOST_SWITCHES):
        if not starts:
            break
        start = starts.pop(np.argmax([promise for promise, _ in starts]))[1]
        mode = _weigh(sampler, _ascend(sampler, _scan(sampler, climb(sampler, start))[0], rounds=2))
        free = frozenset(one.at for one in conflicts(mode) if one.is_free)
        if free not in found or mode.log_mass > found[free].log_mass:
            found[free] = mode
        for one in conflicts(mode):
            stands_out = one.is_free or one.estimate**2 > thresholds.LEAST_SQUARED_SCORE * one.error
            if stands_out and (other := free ^ {one.at}) not in found and other not in tried:
                tried.add(other)
                starts.append((mode.log_mass + one.log_odds_of_opposite, switch(mode.position, [one])))
    best, *others = sorted(found.values(), key=lambda one: -one.log_mass)[: 1 + thresholds.MOST_RIVALS]
    return [best, *(one for one in others if one.log_mass > best.log_mass + thresholds.RIVAL_LOG_MASS)]


def _ascend(sampler: Sampler, position: np.ndarray, rounds: int) -> Mode:
    """Newton's method on b and on each entry of theta, whose curvature gives its sd, and EM on the local scales."""
    mode, sds = climb(sampler, position), np.ones(len(position))
    has_scales = len(sampler.system.theta_priors) or any(block.layout.has_local_scales for block in sampler.blocks)
    for _ in range(rounds if has_scales else 0):
        position = mode.position.copy()
        for space in _spaces(sampler, mode, position):
            for entry, at in 3 * [*enumerate(index := space.layout.theta_index)]:
                below, here, above = _along(space, position[index], entry, _NUDGE * np.arange(-1, 2))
                if np.isfinite(below + here + above):
                    curvature = max((2 * here - below - above) / _NUDGE**2, 0.1)
                    step = (above - below) / (2 * _NUDGE) / curvature
                    position[at] += np.clip(step, -thresholds.SCAN_STEP / 2, thresholds.SCAN_STEP / 2)
                    sds[at] = curvature**-0.5
            if space.layout.has_local_scales:
                space.log_marginal(position[space.layout.theta_index])
                climb_local_scales(space, position)
        mode = climb(sampler, position)
    return mode._replace(sds=sds)


def _are_apart(sampler: Sampler, first: Mode, second: Mode) -> bool:
    """Whether a deep valley lies on the straight line between them in (theta, log λ, u), in some block."""
    for space, end in zip(
        _spaces(sampler, first, first.position), _spaces(sampler, first, second.position), strict=True
    ):
        u, theta = space.u_of(first.position), space.given.theta.copy()
        du, dtheta, heights = end.u_of(second.position) - u, end.given.theta - theta, []
        local, dlocal = space.core.local.copy(), end.core.local - space.core.local
        for t in _PATH if du @ du + dtheta @ dtheta + dlocal @ dlocal > 1 else ():
            space.core.local[:] = local + t * dlocal
            space.log_marginal(theta + t * dtheta)
            heights.append(space.log_density(u + t * du))
        if heights and not min(heights[0], heights[-1]) - np.min(heights) < thresholds.VALLEY_DEPTH:
            return True
    return False


def _weigh(sampler: Sampler, mode: Mode) -> Mode:
    """Laplace's approximation. The first block gives the likelihood, and the others add their own effects."""
    assert mode.sds is not None
    first, *others = _spaces(sampler, mode, mode.position)
    total = first.log_density(first.u_of(mode.position)) + np.log(mode.sds).sum()
    for space in others:
        shrunk = space.layout.priors.shrunk.view(np.recarray)  # the first block has counted their priors
        total += space.given.log_weight[0] - sum(map(log_local_prior, shrunk, space.core.local, strict=True))
        for block, Lambda in zip(space.layout.priors.effects, space.given.Lambda, strict=False):
            k, levels = block["k"], block["levels"]
            effects = space.b[block["first"] :][: k * levels].reshape(k, levels)
            total -= np.sum(effects * (Lambda[:k, :k] @ effects)) / 2
        if structures := space.layout.priors.structures:
            total -= structures.quadratic(space.given.Lambda, space.b) / 2
    return mode._replace(log_mass=total if np.isfinite(total) else -np.inf)
