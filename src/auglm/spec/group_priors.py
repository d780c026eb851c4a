"""The prior on one group term's effects."""

from dataclasses import dataclass

import numpy as np

from auglm.design.arrays import GroupTerm
from auglm.spec.coefficient_priors import is_gaussian
from auglm.spec.prior import Prior
from auglm.spec.prior_keys import PriorKeys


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


def resolve_group(
    term: GroupTerm, names: list[str], keys: PriorKeys, prefixes: tuple[str, ...], size: float
) -> GroupPrior:
    """`names` and `prefixes` are the ways in which a key may address this term, the most specific last."""

    def spellings(kind: str, inside: list[str] = names) -> list[str]:
        return [f"{prefix}{kind}({name})" for name in inside for prefix in prefixes]

    k = len(term.columns)
    root_mean_squares = np.sqrt(np.einsum("ij,ij->j", term.Z, term.Z) / len(term.Z))
    units = size / (root_mean_squares + (root_mean_squares == 0))
    covers = [(spellings("sd", [name]), range(k)) for name in names]
    covers += [(spellings("sd", [f"{column}|{term.name}"]), range(j, j + 1)) for j, column in enumerate(term.columns)]
    named_sds = keys.share_out(covers, k, "positive")
    correlation = keys.find(spellings("cor"), "correlation") if max(term.blocks) > 1 else None

    if found := keys.find(spellings("effects"), "real"):
        key, known = found
        if not is_gaussian(known):
            raise ValueError(f"The prior for {key!r} must be a Normal or an MvNormal, not {known}.")
        if named_sds or correlation:
            raise ValueError(f"{key!r} fixes the effects' covariance, so {term.name} takes no sd or cor prior as well.")
        return GroupPrior(units, known=known.select(key, k, np.arange(k)))

    sds = [Prior("Exponential", lam=1 / unit) for unit in units]
    for columns, prior in named_sds:
        for position, j in enumerate(columns):
            sds[j] = prior.select(f"sd({term.name})", len(columns), position)
    eta = correlation[1].select(correlation[0], 1, 0).parameters["eta"] if correlation else 2.0
    return GroupPrior(units, tuple(sds), float(eta))
