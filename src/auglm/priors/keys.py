"""Matching the keys of `priors=` to the parameters that they cover."""

from collections.abc import Mapping, Sequence

import numpy as np

from auglm.formula import canonical
from auglm.messages import unknown
from auglm.priors.prior import Prior

_NEEDS = {
    "positive": "a distribution on positive values, such as Exponential or HalfNormal",
    "unit": "a distribution between 0 and 1, such as Beta",
    "correlation": 'Prior("LKJ", eta=...)',
    "real": "a distribution for numbers, such as Normal",
    "coefficients": "a distribution for numbers, such as Normal",
}
_ACCEPTS = {
    "real": {"real", "positive", "unit", "vector"},
    "coefficients": {"real", "positive", "unit", "vector", "coefficients"},
    "positive": {"positive", "unit"},
    "unit": {"unit"},
    "correlation": {"correlation"},
}


class PriorKeys:
    """The user's priors. It remembers which keys the model asked for, so that any other is reported."""

    def __init__(self, priors: Mapping[str, Prior]) -> None:
        self._priors: dict[str, Prior] = {}
        self._spelling: dict[str, str] = {}
        self._offered: dict[str, str] = {}
        self._of_coefficients: set[str] = set()
        for key, prior in priors.items():
            if not isinstance(key, str) or not isinstance(prior, Prior):
                raise ValueError(f"priors must map names to auglm.Prior objects, but {key!r} maps to {prior!r}.")
            if (same := canonical(key)) in self._priors:
                raise ValueError(f"The prior keys {self._spelling[same]!r} and {key!r} name the same thing.")
            self._priors[same], self._spelling[same] = prior, key

    def __bool__(self) -> bool:
        return bool(self._priors)

    def find(self, keys: Sequence[str], support: str) -> tuple[str, Prior] | None:
        """The last of `keys` that the user gave, with its prior, which must suit a parameter with this support."""
        found = None
        for key in keys if self else ():
            self._offered[same := canonical(key)] = key
            if support == "coefficients":
                self._of_coefficients.add(key)
            if prior := self._priors.get(same):
                if prior.support == "coefficients" != support:
                    raise ValueError(f"{prior} is only for coefficients, and cannot be the prior for {key!r}.")
                if prior.support not in _ACCEPTS[support]:
                    raise ValueError(f"The prior for {key!r} must be {_NEEDS[support]}, not {prior}.")
                found = key, prior
        return found

    def every_sd(self, prefixes: Sequence[str]) -> list[str]:
        """The keys for all of a formula's sds. A coefficient that is labelled `sd` keeps its own key."""
        found = [key for prefix in prefixes if (key := f"{prefix}sd") not in self._of_coefficients]
        for key in found:
            if (prior := self._priors.get(canonical(key))) and any(map(np.ndim, prior.parameters.values())):
                raise ValueError(f"The prior for {key!r} covers every sd, so its parameters must be single numbers.")
        return found

    def share_out(
        self, covers: Sequence[tuple[Sequence[str], Sequence[int]]], size: int, support: str
    ) -> list[tuple[np.ndarray, Prior]]:
        """Give each of `size` parameters the prior of the last of `covers`, as (keys, parameters), that names it."""
        return [(chosen, prior) for _, chosen, prior in self.share_out_by_key(covers, size, support)]

    def share_out_by_key(
        self, covers: Sequence[tuple[Sequence[str], Sequence[int]]], size: int, support: str
    ) -> list[tuple[str, np.ndarray, Prior]]:
        """The same, each with the key that gave it."""
        taken = np.zeros(size, bool)
        shares = []
        for keys, covered in reversed(covers):
            if len(covered) and (found := self.find(keys, support)):
                key, prior = found
                chosen = np.flatnonzero(~taken[list(covered)])
                taken[list(covered)] = True
                if len(chosen):
                    shares.append((key, np.array(covered)[chosen], prior.select(key, len(covered), chosen)))
        return sorted(shares, key=lambda share: share[1][0])

    def refuse_ambiguous(self, reserved: Sequence[str], labels: Sequence[str]) -> None:
        for key in set(reserved) & set(labels):
            if canonical(key) in self._priors:
                raise ValueError(f"The prior key {key!r} is ambiguous: a column has that name too. Rename the column.")

    def refuse_unused(self) -> None:
        for same, key in self._spelling.items():
            if same not in self._offered:
                raise unknown("prior key", key, reversed(self._offered.values()))
