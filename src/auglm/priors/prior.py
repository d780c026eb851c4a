"""A prior as plain data: the name of a PyMC distribution and its parameters."""

import inspect
from typing import Any

import numpy as np
from scipy.special import expit, logit

from auglm.messages import listing, unknown
from auglm.priors.density import NORMAL, Density
from auglm.priors.laws import LAWS, Law
from auglm.priors.mixtures import ScaleMixture

_UNCONSTRAINED = {"real": np.positive, "positive": np.log, "unit": logit}
_CONSTRAINED = {"positive": np.exp, "unit": expit}


class Prior:
    """A prior distribution, by PyMC's names: `Prior("Normal", mu=0, sigma=10)`.

    Parameters are numbers, or arrays with one entry for each coefficient that the prior's key covers.
    `Prior("LKJ", eta=2)` is the prior for correlations. Coefficients may also share an unknown scale, by
    `Prior("Horseshoe")` or `Prior("Normal", sigma=Prior("HalfNormal", sigma=1))`.
    """

    def __init__(self, name: str, *unnamed: Any, **parameters: Any) -> None:
        if unnamed:
            names = [*LAWS[name].defaults, *LAWS[name].optional] if isinstance(name, str) and name in LAWS else ()
            example = "".join(f", {key}={value}" for key, value in zip(names, unnamed, strict=False))
            raise ValueError(f"Give a prior's parameters by PyMC's names, as in Prior({name!r}{example or ', mu=0'}).")
        self._name = name
        law = LAWS.get(name) if isinstance(name, str) else None
        self._nested = {
            key: _scale_prior(name, law, key, value) for key, value in parameters.items() if isinstance(value, Prior)
        }
        # Among the numbers, a scale that has a prior counts as one.
        self._given = {
            key: _numbers(name, key, 1 if key in self._nested else value) for key, value in parameters.items()
        }
        self._standard = _standardise(name, law, self._given) if law else self._given
        self._support = "coefficients" if self._nested else law.support if law else _support_in_pymc(name, self._given)

    @property
    def name(self) -> str:
        """The distribution's name."""
        return self._name

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters as floats or arrays, in the distribution's first parameterisation, defaults filled in."""
        return {key: value[()] for key, value in self._standard.items()} | self._nested

    @property
    def given(self) -> dict[str, Any]:
        """The parameters as they were given, as numbers, lists and priors."""
        return {key: value.tolist() for key, value in self._given.items()} | self._nested

    @property
    def support(self) -> str:
        """One of "real", "positive", "unit", "vector", "correlation" and, if it has a shared scale, "coefficients"."""
        return self._support

    def select(self, key: str, size: int, chosen: np.ndarray | int) -> Prior:
        """The marginal prior of the `chosen` among the `size` parameters that `key` covers."""
        picked = {}
        for name, value in self._standard.items():
            if value.shape not in ([(size, size)] if name == "cov" else [(), (size,)]):
                raise ValueError(f"The prior for {key!r} covers {size} parameters, but its {name} is {value.shape}.")
            picked[name] = value if value.ndim == 0 else value[chosen][:, chosen] if name == "cov" else value[chosen]
        has_arrays = any(value.ndim for value in self._standard.values())
        return Prior(self._name, **picked | self._nested) if has_arrays else self

    @property
    def is_flat(self) -> bool:
        """Whether it is improper."""
        return self._name in ("Flat", "HalfFlat")

    @property
    def mixture(self) -> ScaleMixture | None:
        """Its scales, if it is a shrinkage prior. A shared one is left at 1."""
        law = LAWS.get(self._name)
        if not law or not law.mixture or (self._name == "Normal" and not self._nested):
            return None
        return law.mixture(**{key: value[()] for key, value in self._standard.items()})

    @property
    def scale_prior(self) -> Prior:
        """The prior that it was given for its scale."""
        (prior,) = self._nested.values()
        return prior

    def has_density(self, support: str) -> bool:
        """Whether `density` is exact, so that the compiled samplers take this prior for such a parameter."""
        return self._support == support and self._name in LAWS and LAWS[self._name].density is not None

    def density(self, support: str) -> Density:
        """The law of the value's log if `support` is "positive", or of its logit if that is "unit".

        Without `has_density`, it is a normal with about the same quantiles, which serves to find a start for NUTS.
        """
        if self.has_density(support) and (density := LAWS[self._name].density):
            return density(**self.parameters)
        return Density(NORMAL, 0.0, 10.0) if self.is_flat else Density(NORMAL, *self.roughly_normal(support))

    def roughly_normal(self, support: str, size: tuple[int, ...] = ()) -> tuple[Any, Any]:
        """The mean and sd of such a normal, for values of this shape."""
        draws = _UNCONSTRAINED[support](self.draw(np.random.default_rng(0), (64, *size)))
        low, middle, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
        return middle, np.maximum((high - low) / 2, 1e-100)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        """Independent values."""
        if self.is_flat:
            raise ValueError(
                f"A {self._name} prior is improper, so nothing can be drawn from it. "
                "Give those parameters a proper prior, or leave them to the default."
            )
        if mixture := self.mixture:
            return mixture.draw(rng, size)
        if self._support in _CONSTRAINED and self._name in LAWS:
            # Gamma(0.001, 0.001) and its like put much of their mass beyond the range of a float.
            return _CONSTRAINED[self._support](self.density(self._support).draw(rng, size).clip(-708, 709))
        import pymc as pm

        return pm.draw(self.in_pymc(size), random_seed=rng, mode="FAST_COMPILE")

    def in_pymc(self, size: tuple[int, ...]) -> Any:
        """As an unnamed PyMC variable."""
        import pymc as pm

        # Given `shape`, some distributions forget their static size, so the parameters carry it.
        parameters: dict[str, Any] = {key: np.full(size, value) for key, value in self.parameters.items()}
        return getattr(pm, self._name).dist(**parameters or {"shape": size})

    def __repr__(self) -> str:
        return f"Prior({', '.join([repr(self._name), *(f'{k}={v!r}' for k, v in self.given.items())])})"

    def __str__(self) -> str:
        style: dict[str, Any] = {"formatter": {"float": "{:.4g}".format}, "separator": ", ", "threshold": 16}
        shown = {key: " ".join(np.array2string(value, **style).split()) for key, value in self._given.items()}
        return f"{self._name}({', '.join(f'{key}={value}' for key, value in (shown | self._nested).items())})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))


def _scale_prior(name: str, law: Law | None, key: str, prior: Prior) -> Prior:
    if not law or key != law.scale:
        scales = (f"{own.scale} of a {other}" for other, own in LAWS.items() if own.scale)
        raise ValueError(f"{key} of a {name} prior must be a number. Only these may have a prior: {listing(scales)}.")
    if prior.support not in ("positive", "unit") or prior.is_flat or any(map(np.ndim, prior.parameters.values())):
        raise ValueError(
            f"The prior for {key} must be one proper distribution on positive values, such as HalfNormal, not {prior}."
        )
    return prior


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


def _standardise(name: str, law: Law, given: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    _check_names(
        name,
        given,
        list(dict.fromkeys([*law.defaults, *law.optional, *(k for keys in law.alternatives for k in keys)])),
    )
    _check_values(name, given)
    standard = dict(given)
    for keys, convert in law.alternatives.items():
        if standard.keys() >= set(keys):
            converted = convert(*(standard.pop(key) for key in keys))
            if converted.keys() & standard.keys():
                raise ValueError(f"A {name} prior takes {listing(keys)} or {listing(converted)}, not both.")
            standard |= converted
    complete = law.defaults | standard
    if complete.keys() - set(law.optional) != law.defaults.keys() or any(value is None for value in complete.values()):
        forms = [tuple(law.defaults), *law.alternatives]
        raise ValueError(f"A {name} prior needs its parameters: {' or '.join(f'({listing(f)})' for f in forms)}.")
    arrays = {key: np.asarray(value, dtype=float) for key, value in complete.items()}
    _check_values(name, arrays)
    return arrays


def _check_values(name: str, parameters: dict[str, np.ndarray]) -> None:
    for key, value in parameters.items():
        if not np.isfinite(value).all():
            raise ValueError(f"{key} of a {name} prior must be finite.")
        if (name, key) == ("Horseshoe", "scale") and value.ndim:
            raise ValueError("scale of a Horseshoe prior must be one number, since its coefficients share it.")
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
    import pytensor.tensor as pt
    from pymc.distributions import continuous
    from pymc.logprob.utils import ParameterValueError

    names = [n for n in continuous.__all__ if n != "Interpolated"]
    if name not in names:
        raise unknown("continuous distribution", name, dict.fromkeys([*LAWS, *names]))
    make = getattr(pm, name).dist
    named = inspect.signature(make).parameters.values()
    _check_names(name, given, [p.name for p in named if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)])
    for key, value in given.items():
        if np.isinf(value).any() and (name == "Uniform" or key not in ("lower", "upper")):
            remedy = " For no bound, use Prior('Flat') or Prior('HalfFlat')." * (name == "Uniform")
            raise ValueError(f"{key} of a {name} prior must be finite.{remedy}")
    try:
        law = make(**given)
        pm.logp(law, 0.5).eval(mode="FAST_COMPILE")
    except (TypeError, ValueError, ParameterValueError) as error:
        raise ValueError(f"PyMC refuses this {name} prior: {str(error).splitlines()[0]}.") from None
    # The transform that PyMC samples it through maps the real line onto its support.
    with pm.Model(model=None) as model:
        transform = model.rvs_to_transforms[model.register_rv(law, "value")]
    if transform is None:
        return "real"
    low, high = (pt.as_tensor(transform.backward(pt.constant(x), *law.owner.inputs)) for x in (-700.0, 700.0))
    ends = np.append(low.eval(mode="FAST_COMPILE"), high.eval(mode="FAST_COMPILE"))
    return "real" if ends.min() < 0 else "positive" if ends.max() > 1 else "unit"
