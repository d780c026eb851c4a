"""Which answers only the prior decides.

Where the training design has a null space, as with an empty cell or collinear columns, moving the coefficients along
it leaves the likelihood as it was. An answer is estimable if it too stays as it was.
"""

import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from auglm.messages import listing
from auglm.posterior.tables import Table
from auglm.specification.identification import IdentificationWarning
from auglm.specification.specification import Posterior, Specification

PRIOR_DECIDES = "prior_decides"
_DRAWS = 8


def equally_likely(specification: Specification, posterior: Posterior) -> tuple[Posterior, Posterior] | None:
    """A few draws, and the same with their part in the null space times -2; None if there is no null space."""
    few = {name: values[:, :_DRAWS] for name, values in posterior.items()}
    moved = {name: values for term in specification.terms for name, values in term.equally_likely(few).items()}
    return (few, few | moved) if moved else None


@np.errstate(all="ignore")
def differs(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """By more than rounding, for each of some quantities shaped (quantity, draw)."""
    spread = np.nan_to_num(before.std(axis=1, keepdims=True), posinf=0)
    return ~np.isclose(after, before, rtol=1e-9, atol=1e-6 * spread, equal_nan=True).all(axis=1)


def prior_decides(
    specification: Specification, posterior: Posterior, answer: Callable[[Posterior], np.ndarray]
) -> np.ndarray:
    """For each quantity that `answer` gives, shaped (quantity, draw); or one False for all."""
    if (pair := equally_likely(specification, posterior)) is None:
        return np.array(False)
    with warnings.catch_warnings(action="ignore"):  # the answer itself has given them
        return differs(*map(answer, pair))


def warn_of_prior(labels: Iterable[object]) -> None:
    warnings.warn(
        f"The data cannot tell {listing(labels, 3)}: an empty cell or collinear columns leave that to the prior.",
        IdentificationWarning,
        skip_file_prefixes=(str(Path(__file__).parents[1]),),
        stacklevel=2,
    )


def marked(table: Table, undecided: np.ndarray) -> Table:
    """With one more column and a warning, if the prior decides any row."""
    if undecided.any():
        table[PRIOR_DECIDES] = undecided
        warn_of_prior(map(repr, table.index[undecided].tolist()))
    return table
