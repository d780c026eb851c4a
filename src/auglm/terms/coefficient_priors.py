"""The joint prior on one predictor's coefficients: what the user named, and weak defaults for the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from auglm.formula.arrays import INTERCEPT, FormulaArrays
from auglm.priors.keys import PriorKeys
from auglm.priors.prior import Prior
from auglm.terms.default_coefficients import default_rows
from auglm.terms.global_scales import GlobalScale
from auglm.terms.span import Span


@dataclass(frozen=True, eq=False)
class CoefficientPrior:
    """The `gaussian` coefficients, given the others, have `root @ beta - shift ~ N(0, I)`.

    `root[:, gaussian]` is square and invertible. Each other coefficient has the independent prior in `others`.
    """

    gaussian: np.ndarray
    root: np.ndarray
    shift: np.ndarray
    others: tuple[tuple[np.ndarray, Prior], ...]
    named: tuple[tuple[np.ndarray, Prior], ...]
    """Every prior that the user gave, with its columns. The remaining columns have the default."""
    scales: tuple[GlobalScale, ...] = ()
    """One for each of the `others` whose coefficients share an unknown scale."""

    @property
    def independent(self) -> list[tuple[np.ndarray, Prior]]:
        """The rest of the `others`."""
        return [(columns, prior) for columns, prior in self.others if prior.support != "coefficients"]

    @property
    def unnamed(self) -> np.ndarray:
        """The columns that have the default."""
        is_unnamed = np.ones(self.root.shape[1], bool)
        for columns, _ in self.named:
            is_unnamed[columns] = False
        return np.flatnonzero(is_unnamed)

    @property
    def default_rows(self) -> np.ndarray:
        """The default's part of [root | shift], which is its last rows."""
        return np.column_stack([self.root, self.shift])[len(self.root) - len(self.unnamed) :]

    def with_default_rows(self, rows: np.ndarray) -> CoefficientPrior:
        joined = np.column_stack([self.root, self.shift])
        joined[len(joined) - len(self.unnamed) :] = rows
        return replace(self, root=joined[:, :-1], shift=joined[:, -1])


def gaussian_root(prior: Prior, size: int) -> tuple[np.ndarray, np.ndarray]:
    """(mean, R) of a Normal or MvNormal prior on `size` numbers, where R (x - mean) ~ N(0, I)."""
    parameters = prior.parameters
    if "cov" in parameters:
        root = np.linalg.inv(np.linalg.cholesky(parameters["cov"]))
    else:
        root = np.eye(size) / parameters["sigma"]
    return np.broadcast_to(parameters["mu"], size), root


def is_gaussian(prior: Prior) -> bool:
    return prior.name in ("Normal", "MvNormal") and not prior.mixture


def left_to_data(shape: tuple[int, int], priors: Sequence[tuple[np.ndarray, Prior]]) -> np.ndarray:
    """The columns that the data should tell apart. Where they outnumber the rows, a shrinkage prior is meant to."""
    n, p = shape
    return np.delete(np.arange(p), [j for columns, prior in priors if p > n and prior.mixture for j in columns])


def resolve_coefficients(
    design: FormulaArrays,
    span: Span,
    keys: PriorKeys,
    prefixes: tuple[str, ...],
    centre: tuple[float, float],
    size: float,
) -> CoefficientPrior:
    """`prefixes` are the ways in which a key may address this predictor, the most specific last."""
    p = len(design.columns)
    is_slope = np.array([label != INTERCEPT for label in design.columns], bool)
    covers = [("coefficients", range(p)), ("slopes", np.flatnonzero(is_slope).tolist()), *design.terms.items()]
    covers += [(label, (j,)) for j, label in enumerate(design.columns)]
    keys.refuse_ambiguous([prefixes[0] + key for key in ("coefficients", "slopes")], design.columns)
    spelt = [([prefix + key for prefix in prefixes], columns) for key, columns in covers]
    shares = keys.share_out_by_key(spelt, p, "coefficients")
    named = [(columns, prior) for _, columns, prior in shares]
    scales = [
        GlobalScale.resolve(key.removeprefix(prefixes[-1]), columns, prior, design, span, size)
        for key, columns, prior in shares
        if prior.support == "coefficients"
    ]

    is_default, has_gaussian_prior = np.ones(p, bool), np.ones(p, bool)
    roots, shifts = [], []
    for columns, prior in named:
        is_default[columns], has_gaussian_prior[columns] = False, is_gaussian(prior)
        if is_gaussian(prior):
            mean, root = gaussian_root(prior, len(columns))
            roots.append(np.zeros((len(columns), p)))
            roots[-1][:, columns] = root
            shifts.append(root @ mean)
    default = _default_among(left_to_data(design.X.shape, named), design, span, is_default, centre, size)
    return CoefficientPrior(
        gaussian=np.flatnonzero(has_gaussian_prior),
        root=np.vstack([*roots, default[:, :p]]),
        shift=np.concatenate([*shifts, default[:, p]]),
        others=tuple((columns, prior) for columns, prior in named if not is_gaussian(prior)),
        named=tuple(named),
        scales=tuple(scales),
    )


def _default_among(
    kept: np.ndarray,
    design: FormulaArrays,
    span: Span,
    is_default: np.ndarray,
    centre: tuple[float, float],
    size: float,
) -> np.ndarray:
    """The default's rows, as if there were only these columns. The rest still count in the predictor at the means."""
    if len(kept) == len(is_default):
        return default_rows(design, span, is_default, centre, size)
    place, labels = dict(zip(kept.tolist(), range(len(kept)), strict=True)), tuple(design.columns[j] for j in kept)
    terms = {
        term: own for term, columns in design.terms.items() if (own := tuple(place[j] for j in columns if j in place))
    }
    narrow = FormulaArrays(labels, terms, design.X[:, kept], design.offset, ())
    own_rows = default_rows(narrow, span.take(kept), is_default[kept], centre, size)
    on_intercept = own_rows[:, :-1] @ np.equal(labels, INTERCEPT) if labels else np.empty(0)
    rows = np.outer(on_intercept, np.append(span.means, 0))
    rows[:, np.append(kept, -1)] = own_rows
    return rows
