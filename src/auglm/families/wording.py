"""Each augmentation in the lectures' notation, for `conditionals()`, the graph and `plot_latent`."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import erfcx, logsumexp

from auglm.notation import Line, equation

type Array = np.ndarray


def _zero(eta: Sequence[Array]) -> list[float]:
    return [0.0]


class Wording(NamedTuple):
    """The rows add X′ΩX to the coefficients' precision, and X′(κ − Ω offset) to their precision times their mean."""

    lines: tuple[Line, ...] = ()
    """The latent variable's conditional, and whatever defines the symbols below."""
    omega: str = "Ω"
    kappa: str = "κ"
    over: str = ""
    """A divisor of both."""
    law: str = ""
    """The latent variable's law in the augmented model, before y is seen."""
    place: Literal["score", "weight", "scale"] = "score"
    """In the graph, a score stands between the predictor and y, a weight hangs from the predictor, and a scale points
    to y."""
    parents: tuple[str, ...] = ()
    """The family's other parameters that point to it, and not to y."""
    response: str = ""
    """What y is given the latent variable, if that changes: a law after "~", or else a function."""
    expectation: Callable[[Array, Array, Sequence[Array], int], Array] | None = None
    """The latent variable's conditional mean, from y, the trials, each predictor, and the position of its own."""
    landmarks: Callable[[Sequence[Array]], Sequence[float]] = _zero
    """The latent variable's values that a picture marks, from each predictor."""
    with_trials: Wording | None = None
    """What to say instead if rows have several trials."""


def _probit_mean(y: Array, trials: Array, eta: Sequence[Array], m: int) -> Array:
    above, below = (np.sqrt(2 / np.pi) / erfcx(side * eta[m] / np.sqrt(2)) for side in (-1, 1))
    return trials * eta[m] + y * above - (trials - y) * below


def _ordinal_mean(y: Array, trials: Array, eta: Sequence[Array], m: int) -> Array:
    from scipy.stats import truncnorm

    ends = np.pad(np.array(eta[1:]) - eta[0], [(1, 1), (0, 0)], constant_values=(-np.inf, np.inf))
    k, rows = y.astype(int), np.arange(len(y))
    return eta[0] + truncnorm.mean(ends[k, rows], ends[k + 1, rows])


def _thresholds(eta: Sequence[Array]) -> list[float]:
    return [threshold.mean() for threshold in eta[1:]]


def _polya_gamma_mean(b: Array | float, c: Array) -> Array:
    c = np.maximum(np.abs(c), 1e-8)
    return b * np.tanh(c / 2) / (2 * c)


def _logit_mean(y: Array, trials: Array, eta: Sequence[Array], m: int) -> Array:
    return _polya_gamma_mean(trials, eta[m])


def _negative_binomial_mean(y: Array, trials: Array, eta: Sequence[Array], m: int) -> Array:
    return _polya_gamma_mean(y + np.exp(eta[1]), eta[m] - eta[1])


def _categorical_mean(y: Array, trials: Array, eta: Sequence[Array], m: int) -> Array:
    rest = logsumexp([np.zeros_like(eta[m]), *(x for k, x in enumerate(eta) if k != m)], axis=0)
    return _polya_gamma_mean(1.0, eta[m] - rest)


def _weights(shape: str, tilt: str, kappa: str, expectation: Callable[..., Array], remark: str = "") -> Wording:
    lines = equation(f"ω_i | · ~ PG({shape}, {tilt})", remark), equation(f"Ω = diag(ω_i),  κ_i = {kappa}")
    return Wording(lines, law=f"PG({shape}, {tilt})", place="weight", expectation=expectation)


NORMAL = Wording(omega="", kappa="y", over="/σ²")
"""With one sigma."""
UNEQUAL_NORMAL = Wording((equation("Ω = diag(1/s_i²),  κ = Ω y", "where s is each row's own sd"),))

PROBIT = Wording(
    (equation("v_i | · ~ N(η_i, 1),  cut to v_i > 0 if y_i = 1, and to v_i ≤ 0 otherwise"),),
    omega="",
    kappa="v",
    law="N(η_i, 1)",
    response="1 if v_i > 0, else 0",
    expectation=_probit_mean,
    with_trials=Wording(
        (
            equation("v_{it} | · ~ N(η_i, 1),  cut to v_{it} > 0 for a success, and to v_{it} ≤ 0 for a failure"),
            equation("Ω = diag(n_i),  v_i = ∑_t v_{it}", "over the n trials of each row"),
        ),
        kappa="v",
        law="N(η_i, 1), for each trial",
        response="how many are above 0",
        expectation=_probit_mean,
    ),
)
LOGIT = _weights("1", "η_i", "y_i − ½", _logit_mean)._replace(
    with_trials=_weights("n_i", "η_i", "y_i − n_i/2", _logit_mean, "for n trials")
)
NEGATIVE_BINOMIAL = _weights("y_i + φ", "η_i − log φ", "(y_i − φ)/2 + ω_i log φ", _negative_binomial_mean)
CATEGORICAL = _weights(
    "1",
    "η_i − c_i",
    "[y_i is this class] − ½ + ω_i c_i",
    _categorical_mean,
    "for each class but the first in turn, with its own weights and coefficients; "
    "c is the log of the sum of exp(predictor) over the other classes",
)
ORDINAL = Wording(
    (
        equation(
            "v_i | · ~ N(η_i, 1),  cut to t_{k−1} < v_i ≤ t_k if y_i is class k",
            "where t are the thresholds. A sweep gives X an intercept, which stands in for one of them",
        ),
    ),
    omega="",
    kappa="v",
    law="N(η_i, 1)",
    response="k if t_{k−1} < v_i ≤ t_k",
    expectation=_ordinal_mean,
    landmarks=_thresholds,
)
STUDENT = Wording(
    (
        equation("λ_i | · ~ Gamma(shape (ν + 1)/2, rate (ν + (y_i − η_i)²/s_i²)/2)", "where s is the row's scale"),
        equation("Ω = diag(λ_i/s_i²),  κ = Ω y"),
    ),
    law="Gamma(ν/2, ν/2)",
    place="scale",
    parents=("nu",),
    response="~ N(η_i, σ²/λ_i)",
)
CENSORED = Wording(
    (
        equation("v_i | · ~ N(η_i, s_i²),  cut to the range that a censored row gives", "any other row has v = y"),
        equation("Ω = diag(1/s_i²),  κ = Ω v", "where s is the row's sd; for a log-normal, v is on the log scale"),
    ),
    law="N(η_i, σ²)",
    parents=("sigma",),
    response="v_i, or its range if censored",
)
TRUE_VALUES = Wording(
    (
        equation("v_i | · ~ N(y_i + B_i (η_i − y_i), B_i σ²),  B_i = se_i²/(σ² + se_i²)", "each row's true value"),
        equation("Ω = diag(1/(σ² + se_i²)),  κ = Ω y", "the coefficients are drawn with v integrated out"),
    ),
    law="N(η_i, σ²)",
    parents=("sigma",),
    response="~ N(v_i, se_i²)",
)
