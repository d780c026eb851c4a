"""Rows that have a dispersion of their own and that the mean can fit exactly, so that they show no noise."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from auglm.messages import listing
from auglm.specification.specification import Predictor, Specification
from auglm.terms.span import Span

_ROUNDING = 1e-9


class ExactFit(NamedTuple):
    message: str
    has_ties: bool
    """True if the rows agree exactly, and the dispersion vanishes. Otherwise any values would fit, as one row does."""


def exact_fit(specification: Specification) -> ExactFit | None:
    """The first such set of rows, if there is one."""
    main, family = specification.rows.mean, specification.family
    for predictor in specification.predictors:
        if predictor.is_constant or predictor.parameter.is_main or predictor.parameter.has_limit:
            continue
        with np.errstate(all="ignore"):
            target = family.link.forward(family.typical(specification.outcome)) - main.offset
        for rows in _arms(predictor.design(specification.rows).X):
            if not np.isfinite(y := target[rows]).all():
                continue
            X = main.X[rows] / (np.abs(main.X[rows]).max(axis=0, initial=0) + 1e-300)
            beta, _, rank, _ = np.linalg.lstsq(X, y)
            if np.abs(y - X @ beta).max() > _ROUNDING * np.abs(y).max():
                continue
            if len(rows) > rank or (_leverages(main.X, rows) > 1 - _ROUNDING).all():
                return ExactFit(no_noise(specification, predictor, rows), len(rows) > rank)
    return None


def no_noise(specification: Specification, predictor: Predictor, rows: np.ndarray) -> str:
    """The refusal, which names these rows by their values in the dispersion's formula."""
    name, index = predictor.parameter.name, specification.rows.index[rows]
    uses, frame = specification.design.uses_of(name), specification.design.frame
    first = frame.iloc[rows[0]] if len(frame) == len(specification.rows) else frame[frame.index == index[0]].iloc[0]
    values = (f"{first[c]:g}" if isinstance(first[c], float) else repr(first[c]) for c in uses.fixed + uses.groups)
    where = listing(f"{column} = {value}" for column, value in zip(uses.fixed + uses.groups, values, strict=True))
    return (
        f"The mean reproduces the response exactly where {where} (row{'s' * (len(rows) > 1)} {listing(index, 3)}), "
        f"so the data show no noise there from which to estimate {name}. "
        "Merge those rows with another level, or drop them."
    )


def _arms(X: np.ndarray) -> list[np.ndarray]:
    """The sets of equal rows that some coefficients move while leaving the rest alone; and then all the rows."""
    codes = pd.factorize(np.einsum("np,p->n", X, np.random.default_rng(0).random(X.shape[1])))[0]
    counts, examples = np.bincount(codes), np.zeros(codes.max() + 1, int)
    examples[codes] = np.arange(len(codes))
    alone = counts * _leverages(X, examples) > 1 - _ROUNDING
    return [np.flatnonzero(codes == code) for code in np.flatnonzero(alone)] + [np.arange(len(X))]


def _leverages(X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    span, n = Span.of(X), len(X)
    root = np.vstack([np.sqrt(n) * span.means, np.sqrt(n - 1) * span.centred]) / span.scales
    whitened = X[rows] / span.scales @ np.linalg.pinv(root, rtol=1e-10)
    return np.vecdot(whitened, whitened)
