"""A prior as plain data: the name of a PyMC distribution and its parameters."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from auglm.messages import listing, unknown


class _Known(NamedTuple):
    """A distribution that is understood without importing PyMC."""

    support: str
    defaults: dict[str, float | None]
    """The standard parameters, with None for a required one."""
    alternatives: dict[tuple[str, ...], Callable[..., dict[str, Any]]] = {}
    """PyMC's other parameterisations, each with its map to standard parameters."""


def _beta_from_moments(mu: float, sigma: float) -> dict[str, float]:
    total = mu * (1 - mu) / sigma**2 - 1
    return {"alpha": mu * total, "beta": (1 - mu) * total}


_TAU: dict = {("tau",): lambda tau: {"sigma": tau**-0.5}}
_LAM: dict = {("lam",): lambda lam: {"sigma": lam**-0.5}}
_ALPHA_BETA: dict = {"alpha": None, "beta": None}
_KNOWN = {
    "Normal": _Known("real", {"mu": 0, "sigma": 1}, _TAU),
    "StudentT": _Known("real", {"nu": None, "mu": 0, "sigma": 1}, _LAM),
    "Cauchy": _Known("real", _ALPHA_BETA),
    "Flat": _Known("real", {}),
    "MvNormal": _Known(
        "vector",
        {"mu": 0, "cov": None},
        {("tau",): lambda tau: {"cov": np.linalg.inv(tau)}, ("chol",): lambda chol: {"cov": chol @ chol.T}},
    ),
    "Exponential": _Known("positive", {"lam": 1}, {("scale",): lambda scale: {"lam": 1 / scale}}),
    "HalfNormal": _Known("positive", {"sigma": 1}, _TAU),
    "HalfStudentT": _Known("positive", {"nu": None, "sigma": 1}, _LAM),
    "HalfCauchy": _Known("positive", {"beta": None}),
    "Gamma": _Known(
        "positive", _ALPHA_BETA, {("mu", "sigma"): lambda mu, sd: {"alpha": (mu / sd) ** 2, "beta": mu / sd**2}}
    ),
    "InverseGamma": _Known(
        "positive",
        {"alpha": None, "beta": 1},
        {("mu", "sigma"): lambda mu, sd: {"alpha": 2 + (mu / sd) ** 2, "beta": mu * (1 + (mu / sd) ** 2)}},
    ),
    "LogNormal": _Known("positive", {"mu": 0, "sigma": 1}, _TAU),
    "Beta": _Known(
        "unit",
        _ALPHA_BETA,
        {("mu", "sigma"): _beta_from_moments, ("mu", "nu"): lambda mu, nu: {"alpha": mu * nu, "beta": (1 - mu) * nu}},
    ),
    "LKJ": _Known("correlation", {"eta": None}),
}


class Prior:
    """A prior distribution, by PyMC's names: `Prior("Normal", mu=0, sigma=10)`.

    Parameters are numbers, or arrays with one entry for each coefficient that the prior's key covers.
    `Prior("LKJ", eta=2)` is the prior for correlations.
    """

    def __init__(self, name: str, **parameters: Any) -> None:
        self._name = name
        self._given = {key: _numbers(name, key, value) for key, value in parameters.items()}
        known = _KNOWN.get(name) if isinstance(name, str) else None
        self._standard = _standardise(name, known, self._given) if known else self._given
        self._support = known.support if known else _support_in_pymc(name, self._given)

    @property
    def name(self) -> str:
        """The distribution's name."""
        return self._name

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters as floats or arrays, in the distribution's first parameterisation, defaults filled in."""
        return {key: value[()] for key, value in self._standard.items()}

    @property
    def given(self) -> dict[str, Any]:
        """The parameters as they were given, as numbers and lists."""
        return {key: value.tolist() for key, value in self._given.items()}

    @property
    def support(self) -> str:
        """One of "real", "positive", "unit", "vector" and "correlation"."""
        return self._support

    def select(self, key: str, size: int, chosen: np.ndarray | int) -> Prior:
        """The marginal prior of the `chosen` among the `size` parameters that `key` covers."""
        picked = {}
        for name, value in self._standard.items():
            if value.shape not in ([(size, size)] if name == "cov" else [(), (size,)]):
                raise ValueError(f"The prior for {key!r} covers {size} parameters, but its {name} is {value.shape}.")
            picked[name] = value if value.ndim == 0 else value[chosen][:, chosen] if name == "cov" else value[chosen]
        return Prior(self._name, **picked) if any(value.ndim for value in self._standard.values()) else self

    def __repr__(self) -> str:
        return f"Prior({', '.join([repr(self._name), *(f'{k}={v}' for k, v in self.given.items())])})"

    def __str__(self) -> str:
        style: dict[str, Any] = {"formatter": {"float": "{:.4g}".format}, "separator": ", ", "threshold": 16}
        shown = (f"{key}={' '.join(np.array2string(value, **style).split())}" for key, value in self._given.items())
        return f"{self._name}({', '.join(shown)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))


def _numbers(name: str, key: str, value: Any) -> np.ndarray:
    array = np.array(value)
    if array.dtype.kind not in "iuf" or np.isnan(array).any():
        raise ValueError(f"{key} of a {name} prior must be a number or an array of numbers, not {value!r}.")
    array = array.astype(float)
    array.flags.writeable = False
    return array


def _check_names(name: str, given: dict[str, np.ndarray], valid: list[str]) -> None:
    for key in given.keys() - valid:
        if key in ("sd", "scale", "std") and "sigma" in valid:
            raise ValueError(f"Unknown {name} parameter {key!r}. Did you mean 'sigma'?")
        raise unknown(f"{name} parameter", key, valid)


def _standardise(name: str, known: _Known, given: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    _check_names(name, given, list(dict.fromkeys([*known.defaults, *(k for keys in known.alternatives for k in keys)])))
    _check_values(name, given)
    standard = dict(given)
    for keys, convert in known.alternatives.items():
        if standard.keys() >= set(keys):
            converted = convert(*(standard.pop(key) for key in keys))
            if converted.keys() & standard.keys():
                raise ValueError(f"A {name} prior takes {listing(keys)} or {listing(converted)}, not both.")
            standard |= converted
    complete = known.defaults | standard
    if complete.keys() != known.defaults.keys() or any(value is None for value in complete.values()):
        forms = [tuple(known.defaults), *known.alternatives]
        raise ValueError(f"A {name} prior needs its parameters: {' or '.join(f'({listing(f)})' for f in forms)}.")
    arrays = {key: np.asarray(value, dtype=float) for key, value in complete.items()}
    _check_values(name, arrays)
    return arrays


def _check_values(name: str, parameters: dict[str, np.ndarray]) -> None:
    for key, value in parameters.items():
        if not np.isfinite(value).all():
            raise ValueError(f"{key} of a {name} prior must be finite.")
        if name == "MvNormal" and key != "mu":
            square = value.ndim == 2 and value.shape[0] == value.shape[1]
            if not square or (key != "chol" and not _is_covariance(value)):
                raise ValueError(f"{key} of an MvNormal prior must be a symmetric, positive definite matrix.")
        elif key != "mu" and (name, key) != ("Cauchy", "alpha") and not (value > 0).all():
            raise ValueError(f"{key} of a {name} prior must be above zero, not {value}.")


def _is_covariance(matrix: np.ndarray) -> bool:
    if not (np.diag(matrix) > 0).all():
        return False
    correlation = matrix / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
    return np.allclose(correlation, correlation.T) and np.linalg.eigvalsh(correlation)[0] > 0


def _support_in_pymc(name: str, given: dict[str, np.ndarray]) -> str:
    """Check a prior against PyMC's own distribution, and find where it puts its mass."""
    import pymc as pm
    from pymc.distributions import continuous
    from pymc.logprob.utils import ParameterValueError

    names = [n for n in continuous.__all__ if n != "Interpolated"]
    if name not in names:
        raise unknown("continuous distribution", name, dict.fromkeys([*_KNOWN, *names]))
    make = getattr(pm, name).dist
    named = inspect.signature(make).parameters.values()
    _check_names(name, given, [p.name for p in named if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)])
    distances = np.geomspace(1e-9, 1e9, 400)
    probes = np.concatenate([-distances, 1 + distances])
    try:
        density = pm.logp(make(**given), probes[:, None]).eval(mode="FAST_COMPILE")
    except (TypeError, ValueError, ParameterValueError) as error:
        raise ValueError(f"PyMC refuses this {name} prior: {str(error).splitlines()[0]}.") from None
    limits = [given[key] for key in ("lower", "upper") if key in given]
    negative = np.isfinite(density[:400]).any() or any((limit < 0).any() for limit in limits)
    above_one = np.isfinite(density[400:]).any() or any((limit > 1).any() for limit in limits)
    return "real" if negative else "positive" if above_one else "unit"
