"""Starting a chain at values that the user gives by label."""

from collections.abc import Mapping

import numpy as np

from auglm.messages import listing
from auglm.sampling.core.pack import Packed, Place
from auglm.sampling.jumps import Mode
from auglm.sampling.sampler import Sampler
from auglm.terms.base import Posterior, Variable
from auglm.terms.gaussian import GroupedGaussian

_PRECISION = 1e-6


@np.errstate(all="ignore")
def start_at(packed: Packed, values: Mapping[str, float], position: np.ndarray) -> None:
    """Change `position` so that these parameters have these values. The others keep theirs."""
    before, is_free = position.copy(), np.ones(len(position), bool)
    for place in packed.places:
        variables = [v for v in place.term.variables if not values.keys().isdisjoint(v.labels)]
        # Thresholds also read the slopes' entries, and must make up for a change in those.
        entries = np.arange(len(position))[place.theta if len(position[place.theta]) else place.b]
        has_moved, entries = (position != before)[place.b].any(), entries[is_free[entries]]
        is_free[place.b] = False
        if not (variables or has_moved):
            continue
        aims = {name: np.array(now) for name, now in _reported(place, before).items()}
        for v in variables:
            aims[v.name].flat = [values.get(label, now) for label, now in zip(v.labels, aims[v.name].flat, strict=True)]
        if has_moved or any(v.role not in ("coefficients", "effects") for v in variables):
            _aim_transformed(place, entries, aims, position)
        for v in place.term.variables:
            if v.role == "coefficients":
                position[place.b] += np.linalg.solve(place.T, aims[v.name] - _reported(place, position)[v.name])
            elif v.role == "effects" and len(place.T):
                _aim_mixed_effects(place, v, aims[v.name], position)
            elif v.role == "effects":
                _aim_effects(place, v, aims[v.name], position)
        _require_reached(place, variables, values, position)


def _reported(place: Place, position: np.ndarray) -> Posterior:
    return place.term.report(*place.read(position))


def _aim_transformed(place: Place, entries: np.ndarray, aims: Posterior, position: np.ndarray) -> None:
    """Sds, correlations and the like are few, and each term transforms its own, so they are found by search."""
    from scipy.optimize import least_squares

    names = [v.name for v in place.term.variables if v.role not in ("coefficients", "effects")]

    def misses(x: np.ndarray) -> np.ndarray:
        position[entries] = x
        now = _reported(place, position)
        return np.concatenate([np.ravel(_log_like(now[n], aims[n]) - _log_like(aims[n], aims[n])) for n in names])

    position[entries] = least_squares(misses, position[entries], ftol=1e-14, xtol=1e-14, gtol=None).x


def _log_like(x: np.ndarray, aim: np.ndarray) -> np.ndarray:
    """Linear below the aim's size and logarithmic above it, so that the search takes values of any size alike."""
    return np.arcsinh(x / np.where(aim, np.abs(aim), 1.0))


def _aim_effects(place: Place, variable: Variable, aim: np.ndarray, position: np.ndarray) -> None:
    """Every level's effects are the same linear function of its own entries, which a probe of the first reveals."""
    b, theta = place.read(position)
    if isinstance(place.gaussian, GroupedGaussian) and place.gaussian.structure:  # each effect is one entry of b
        entries = place.term.report(np.arange(len(b))[:, None], theta)[variable.name]
        b[entries.ravel()] = aim
        position[place.b] = np.linalg.solve(place.T, b[:, 0]) if len(place.T) else b[:, 0]
        return

    def by_level() -> np.ndarray:
        return np.array(_reported(place, position)[variable.name]).reshape(len(b), -1)

    now, slopes = by_level(), []
    for column in range(b.shape[1]):
        b[0, column] += 1
        slopes.append(by_level()[0] - now[0])
        b[0, column] -= 1
    b += (aim.reshape(now.shape) - now) @ np.linalg.pinv(slopes)


def _aim_mixed_effects(place: Place, variable: Variable, aim: np.ndarray, position: np.ndarray) -> None:
    """In a basis of the sampler's own, each effect depends on every entry. There are few, so all are probed."""
    probes, now = np.tile(position, (place.T.shape[1], 1)), np.ravel(_reported(place, position)[variable.name])
    probes[:, place.b] += np.eye(len(probes))
    slopes = _reported(place, probes)[variable.name].reshape(len(probes), -1) - now
    position[place.b] += np.linalg.lstsq(slopes.T, aim.ravel() - now)[0]


def _require_reached(
    place: Place, variables: list[Variable], values: Mapping[str, float], position: np.ndarray
) -> None:
    reached = _reported(place, position)
    rounding = {v.name: _rounding(v, reached[v.name]) for v in variables}
    missed = {
        label: values[label]
        for v in variables
        for label, now in zip(v.labels, np.ravel(reached[v.name]), strict=True)
        if label in values and not np.isclose(now, values[label], _PRECISION, rounding[v.name])
    }
    if missed:
        raise unreachable(missed)


def unreachable(values: Mapping[str, float]) -> ValueError:
    return ValueError(
        f"A chain cannot start at {listing(f'{label} = {value:g}' for label, value in values.items())}. Scales must "
        "be positive, correlations inside (-1, 1) and thresholds in order, and each value within its prior's range."
    )


def _rounding(variable: Variable, values: np.ndarray) -> float:
    """How near to zero counts as zero. A scale or a probability can come as near as it likes without getting there."""
    is_positive = variable.role == "sd" or (variable.role == "constant" and not variable.shape)
    return 0.0 if is_positive else 1e-9 * (1 + np.abs(values).max())


@np.errstate(all="ignore")
def require_density(sampler: Sampler, mode: Mode, position: np.ndarray) -> None:
    for block, approximation in zip(sampler.exact_blocks, mode.approximations, strict=True):
        space = block.whitened(approximation, position)
        if not np.isfinite(space.log_density(space.u_of(position))):
            raise ValueError(
                "The posterior has no density at init: a mean is outside the link's range, or a value is too extreme "
                "to compute with. Start nearer to plausible values."
            )
