"""From a family and a response with additions, to the outcome and the wrapped family that describes it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from auglm.families.base import Family, Outcome
from auglm.families.censoring import Censored
from auglm.families.known_errors import KnownErrors
from auglm.families.truncation import Truncated
from auglm.families.weights import Weighted
from auglm.formula.additions import INTERVAL, LEFT, are_whole
from auglm.formula.arrays import Response
from auglm.messages import offending_rows


def observe(family: Family, response: Response, index: pd.Index) -> Outcome:
    """Check that the family can produce the response, and that the additions agree with it."""
    additions = response.additions
    if additions.se is not None and not family.takes_errors:
        raise ValueError(f"se() is for the gaussian and student_t families, not for {family.name}.")
    if (additions.censoring is not None or additions.lb is not None) and (reason := family.without_ranges):
        raise ValueError(f"The {family.name} family cannot be censored or truncated: {reason}.")
    if additions.upper is not None and not family.discrete:
        # An event before the first visit is written as an interval from zero, which is no time that could be seen.
        opens = (additions.censoring == INTERVAL) & (response.values == family.lowest)
        additions = replace(additions, censoring=np.where(opens, LEFT, additions.censoring))  # type: ignore[arg-type]
        response = replace(response, values=np.where(opens, additions.upper, response.values))  # type: ignore[arg-type]
    outcome = replace(family.observe(response, index), additions=additions)
    if additions.lb is not None:
        low, high = outcome.interval(family.discrete)
        outside = (outcome.y < additions.lb) | (outcome.y > additions.ub) | (outcome.is_censored & (low >= high))
        if outside.any():
            where = offending_rows(outside, index, outcome.y)
            raise ValueError(f"{response.name} lies outside its truncation in {where}. Correct it, or the bounds.")
        if family.has_extra_zeros and (additions.lb > 0).all():
            raise ValueError(f"No zero could be seen within these bounds, so use the plain family, not {family.name}.")
    return outcome


def with_additions(family: Family, outcome: Outcome) -> Family:
    """Each addition wraps the last, in the order in which they befall a response."""
    additions = outcome.additions
    if additions.se is not None:
        family = KnownErrors(family, additions.keeps_sigma)
    if additions.censoring is not None:
        family = Censored(family, outcome)
    if additions.lb is not None:
        family = Truncated(family, outcome)
    return family if additions.weights is None else Weighted(family, are_whole(additions.weights))
