"""The prior on one group term's effects."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from auglm.formula.arrays import GroupArrays
from auglm.priors.keys import PriorKeys
from auglm.priors.prior import Prior
from auglm.terms.coefficient_priors import is_gaussian


@dataclass(frozen=True, eq=False)
class GroupPrior:
    """Either each level's effects are N(0, diag(sd) cor diag(sd)), with one `cor` per block, or they are `known`."""

    units: np.ndarray
    """For each column, the effect that moves the predictor by its natural size."""
    sds: tuple[Prior, ...] = ()
    """One for each column."""
    eta: float = 2.0
    """Each block's correlations are LKJ(eta)."""
    known: Prior | None = None
    basis: np.ndarray | None = None
    """If set, the columns are too nearly collinear for a default on their own sds and correlations to be weak, as an
    intercept and a calendar year are. The fields above are then for the effects on the orthogonal columns
    `Z @ basis`, and the model's own effects are `basis` times those."""
    named: frozenset[int | str] = frozenset()
    """The columns whose sds have a prior that the user gave, and "cor" if the correlations do."""

    @property
    def unnamed(self) -> list[int]:
        """The columns whose sds have the default."""
        return [j for j in range(len(self.sds)) if j not in self.named]

    def columns(self, term: GroupArrays) -> np.ndarray:
        """The columns whose effects the priors describe."""
        return term.Z if self.basis is None else term.Z @ self.basis

    def own_scales(self, term: GroupArrays, sd: Any, cor: Any) -> tuple[Any, Any]:
        """The sds and correlations of the model's own effects, from arrays or tensors of those that have the priors."""
        if (B := self.basis) is None:
            return sd, cor
        a, c = np.array(correlated_pairs(term)).T
        variances, covariances = sd**2, cor * sd[..., a] * sd[..., c]

        def own(i: np.ndarray, j: np.ndarray) -> Any:
            return variances @ (B[i] * B[j]).T + covariances @ (B[i][:, a] * B[j][:, c] + B[i][:, c] * B[j][:, a]).T

        own_sd = own(np.arange(len(B)), np.arange(len(B))) ** 0.5
        return own_sd, own(a, c) / (own_sd[..., a] * own_sd[..., c])


def exponential(mean: float) -> Prior:
    """The default for an sd."""
    return Prior("Exponential", lam=1 / mean)


def correlated_pairs(term: GroupArrays) -> list[tuple[int, int]]:
    """The pairs of columns that share a block, in the order of the term's `cor` variable."""
    return [(a, c) for block in _blocks(term) for c in range(block.start, block.stop) for a in range(block.start, c)]


def _orthogonal_basis(term: GroupArrays) -> tuple[np.ndarray, np.ndarray]:
    """Gram-Schmidt within each block in which earlier columns explain over nine tenths of a later one.

    Also, for each column, the least share that is left unexplained in its block if so, and otherwise one.
    """
    basis, left = np.eye(len(term.columns)), np.ones(len(term.columns))
    for block in _blocks(term):
        if 1 < block.stop - block.start <= len(term.Z):
            R = np.linalg.qr(term.Z[:, block], mode="r")
            if 1e-14 < (least := np.min(np.diag(R) ** 2 / (np.sum(R**2, axis=0) + 1e-300))) < 0.1:
                basis[block, block], left[block] = np.linalg.inv(R / np.diag(R)[:, None]), least
    return basis, left


def _blocks(term: GroupArrays) -> list[slice]:
    return [slice(end - k, end) for k, end in zip(term.blocks, accumulate(term.blocks), strict=True)]


def _units(Z: np.ndarray, size: float) -> np.ndarray:
    """A column that is mostly zero, as a rare level's is, is measured as if it were zero in half the rows."""
    rows = np.minimum(len(Z), 2 * np.count_nonzero(Z, axis=0))
    root_mean_squares = np.sqrt(np.einsum("ij,ij->j", Z, Z) / np.maximum(rows, 1))
    return size / (root_mean_squares + (root_mean_squares == 0))


def _default_scales(term: GroupArrays, has_named_sd: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray, float]:
    """The basis, the means of the sds in it, and LKJ's eta.

    A prior on the sd of an effect that the basis changes can hold only without the basis. The other sds then keep the
    size that they had with it, and the correlations get room near ±1, where collinear columns need them.
    """
    basis, left = _orthogonal_basis(term)
    units, eta = _units(term.Z @ basis if left.min() < 1 else term.Z, size), 2.0
    for block in _blocks(term):
        own = basis[block, block]
        if (has_named_sd[block] & np.triu(own, 1).any(axis=1)).any():
            units[block], eta = np.sqrt(own**2 @ units[block] ** 2), min(eta, -1 / np.log(left[block.start]))
            basis[block, block] = np.eye(len(own))
    return basis, units, eta


def resolve_group(
    term: GroupArrays, names: list[str], keys: PriorKeys, prefixes: tuple[str, ...], size: float
) -> GroupPrior:
    """`names` and `prefixes` are the ways in which a key may address this term, the most specific last."""

    def spellings(kind: str, inside: list[str] = names) -> list[str]:
        return [f"{prefix}{kind}({name})" for name in inside for prefix in prefixes]

    k = len(term.columns)
    covers = [(spellings("sd", [name]), range(k)) for name in names]
    covers += [(spellings("sd", [f"{column}|{term.name}"]), range(j, j + 1)) for j, column in enumerate(term.columns)]
    known_effects = keys.find(spellings("effects"), "real")
    every = [] if known_effects else keys.every_sd(prefixes)
    named_sds = keys.share_out([(every, range(k)), *covers], k, "positive")
    correlation = keys.find(spellings("cor"), "correlation") if max(term.blocks) > 1 else None

    if known_effects:
        key, known = known_effects
        if not is_gaussian(known):
            raise ValueError(f"The prior for {key!r} must be a Normal or an MvNormal, not {known}.")
        if named_sds or correlation:
            raise ValueError(f"{key!r} fixes the effects' covariance, so {term.name} takes no sd or cor prior as well.")
        return GroupPrior(_units(term.Z, size), known=known.select(key, k, np.arange(k)))

    named = frozenset[int | str]([*(int(j) for columns, _ in named_sds for j in columns), *["cor"] * bool(correlation)])
    basis, units, eta = _default_scales(term, np.array([j in named for j in range(k)]), size)
    sds = [exponential(unit) for unit in units]
    for columns, prior in named_sds:
        for position, j in enumerate(columns):
            sds[j] = prior.select(f"sd({term.name})", len(columns), position)
    if correlation:
        eta = correlation[1].select(correlation[0], 1, 0).parameters["eta"]
    return GroupPrior(units, tuple(sds), float(eta), basis=basis if np.triu(basis, 1).any() else None, named=named)
