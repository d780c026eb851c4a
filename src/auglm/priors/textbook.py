"""A prior as a textbook writes it. A normal shows its variance, as the square of the sd that code gives it."""

from typing import Any

import numpy as np

from auglm.priors.prior import Prior

_FORMS = {
    **dict.fromkeys(["Normal", "LogNormal", "LogitNormal"], "{mu}, {sigma}²"),
    "Gamma": "shape {alpha}, rate {beta}",
    "HalfNormal": "0, {sigma}²",
    "MvNormal": "{mu}, {cov}",
    "StudentT": "df {nu}, centre {mu}, scale {sigma}",
    "HalfStudentT": "df {nu}, scale {sigma}",
    "Cauchy": "centre {alpha}, scale {beta}",
    "HalfCauchy": "scale {beta}",
    "Laplace": "centre {mu}, scale {b}",
    "Exponential": "rate {lam}",
    "InverseGamma": "shape {alpha}, scale {beta}",
    "Beta": "{alpha}, {beta}",
    "LKJ": "{eta}",
}
_MOST_NUMBERS = 16


def textbook(prior: Prior) -> str:
    return written(prior.name, **prior.parameters)


def written(name: str, **parameters: Any) -> str:
    """From the distribution's standard parameters, each a number, an array or a name."""
    texts = {key: _numbers(value) for key, value in parameters.items()}
    if "sigma" in texts and "e" in texts["sigma"] and not isinstance(parameters["sigma"], str):
        texts["sigma"] = f"({texts['sigma']})"  # or the square would seem to be the exponent's
    form = _FORMS.get(name) or ", ".join(f"{key} {{{key}}}" for key in texts)
    return f"{name}({form.format(**texts)})" if form else name


def _numbers(value: Any) -> str:
    if isinstance(value, str):
        return value
    array = np.asarray(value, float)
    if array.ndim == 2 and np.array_equal(array, array[0, 0] * np.eye(len(array))):
        return f"{array[0, 0]:.4g}·I"
    if array.ndim < 2 and not np.ptp(array):
        return f"{array.flat[0]:.4g}"
    style: dict[str, Any] = {"formatter": {"float": "{:.4g}".format}, "separator": ", ", "threshold": _MOST_NUMBERS}
    return " ".join(np.array2string(array, **style).split())
