"""Match the rows that two cross-validations scored, or say why their scores cannot be compared."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from auglm.families.base import Outcome
from auglm.specification.specification import Specification


class Scored(NamedTuple):
    """What a result's pointwise values are about."""

    predictors: pd.DataFrame
    outcome: Outcome
    discrete: bool
    out_of_trials: bool

    @classmethod
    def of(cls, specification: Specification) -> Scored:
        design, family = specification.design, specification.family
        predictors = design.frame.drop(columns=list(design.uses.response))
        return cls(
            predictors,
            specification.outcome,
            family.discrete,
            family.mean_is_probability,
        )


def by_label(first: pd.Index, second: pd.Index) -> np.ndarray | None:
    """The position in `second` of each label of `first`, if they are the same distinct labels."""
    if not (first.is_unique and second.is_unique and first.nlevels == second.nlevels):
        return None
    order = second.get_indexer(first)
    return order if (order >= 0).all() else None


def pair_rows(a: Scored, b: Scored, both: str) -> np.ndarray:
    """The position in `b` of each row of `a`. `both` names the two models.

    Labels are believed where the rows' values agree with them. A shuffle that renumbered the rows is undone by the
    values themselves.
    """
    if a.discrete != b.discrete:
        raise ValueError(
            f"Of {both}, one gives the response a probability and the other a density, which cannot be compared. "
            "Use families that are both discrete or both continuous."
        )
    responses = _codes(a.outcome.y, _coded_as(b.outcome, a.outcome))
    trials = _codes(a.outcome.trials, b.outcome.trials) * (a.out_of_trials and b.out_of_trials)
    outcomes = contents = _combined(responses, trials)
    shared = a.predictors.columns.intersection(b.predictors.columns)
    for name in shared:
        contents = _combined(contents, _codes(a.predictors[name].to_numpy(), b.predictors[name].to_numpy()))

    labelled, in_place = by_label(a.predictors.index, b.predictors.index), np.arange(len(a.outcome.y))
    if a.predictors.index.equals(b.predictors.index):
        labelled = in_place
    for order in (labelled, in_place):
        if order is not None and _agree(contents, order):
            return order
    if _agree(contents, order := _by_value(contents)):
        # Rows with the same values can be swapped if one of the models cannot tell them apart.
        if _are_distinct(contents) or len(shared) == min(a.predictors.shape[1], b.predictors.shape[1]):
            return order
    elif labelled is not None and _agree(outcomes, labelled):  # a predictor was recoded
        return labelled
    elif _are_distinct(outcomes) and _agree(outcomes, order := _by_value(outcomes)):
        return order

    if not _agree(responses, _by_value(responses)):
        raise ValueError(
            f"{both} do not have the same response in the same rows, so their densities cannot be compared. "
            "For a model of log(y), use y with family='lognormal'."
        )
    if not _agree(outcomes, _by_value(outcomes)):
        raise ValueError(f"{both} do not have the same trials, so their probabilities are of different events.")
    raise ValueError(f"The rows of {both} cannot be paired. Fit both to the same rows, with the same index.")


def _coded_as(outcome: Outcome, other: Outcome) -> np.ndarray:
    if outcome.classes and other.classes and set(outcome.classes) == set(other.classes):
        return np.array([other.classes.index(label) for label in outcome.classes], float)[outcome.y.astype(int)]
    return outcome.y


def _codes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Shaped (model, row), and equal where the values are."""
    return pd.factorize(np.concatenate([first, second]))[0].reshape(2, -1)


def _combined(codes: np.ndarray, more: np.ndarray) -> np.ndarray:
    return _codes(*(codes * (more.max() + 1) + more))


def _by_value(codes: np.ndarray) -> np.ndarray:
    first, second = np.argsort(codes, axis=1, kind="stable")
    return second[np.argsort(first)]


def _agree(codes: np.ndarray, order: np.ndarray) -> bool:
    return np.array_equal(codes[0], codes[1, order])


def _are_distinct(codes: np.ndarray) -> bool:
    return len(np.unique(codes[0])) == codes.shape[1]
