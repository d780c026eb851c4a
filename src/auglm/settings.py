"""The arguments of `fit()`, checked."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from auglm.messages import require_count, unknown

type Seed = int | np.random.Generator | np.random.SeedSequence | None
type Values = Mapping[str, float] | pd.Series
type Init = Values | Sequence[Values] | None


def seed_sequence(random_seed: Seed) -> np.random.SeedSequence:
    """A fresh sequence, so that spawning from it never changes the caller's."""
    try:
        return np.random.SeedSequence(np.random.default_rng(random_seed).integers(2**63, size=2).tolist())
    except TypeError, ValueError:
        raise ValueError(
            f"random_seed must be a whole number from 0 up, or a Generator, not {random_seed!r}."
        ) from None


@dataclass(frozen=True)
class Settings:
    draws: int = 1000
    tune: int | None = None
    chains: int = 4
    seed: np.random.SeedSequence = field(default_factory=np.random.SeedSequence)
    progressbar: bool = True
    cores: int | None = None
    thin: int = 1
    keep_latent: bool = False
    target_accept: float | None = None
    executor: Executor | None = None
    init: Init = None
    expand: bool = False

    def __post_init__(self) -> None:
        for name, least in {"draws": 1, "chains": 1, "thin": 1, "tune": 0, "cores": 1}.items():
            if getattr(self, name) is not None or name not in ("tune", "cores"):
                require_count(name, getattr(self, name), least)
        if self.target_accept is not None and not 0 < self.target_accept < 1:
            raise ValueError(f"target_accept must lie between 0 and 1, not {self.target_accept!r}.")
        if self.executor is not None and not isinstance(self.executor, Executor):
            raise ValueError("executor must be a concurrent.futures.Executor; for Dask, pass client.get_executor().")
        if not isinstance(self.expand, bool | np.bool_):
            raise ValueError(f"expand must be True or False, not {self.expand!r}.")

    @property
    def starts(self) -> list[dict[str, float]]:
        """From `init`, each chain's starting values by label; empty without it."""
        if self.init is None:
            return []
        starts: Any = self.init if isinstance(self.init, list | tuple) else [self.init] * self.chains
        for start in starts:
            if not isinstance(start, Mapping | pd.Series):
                raise ValueError("init must be a dict of values by label, as in {'z': 3}, or a list of such dicts.")
            for label, value in start.items():
                if not isinstance(value, Real) or not np.isfinite(float(value)):
                    raise ValueError(f"init[{label!r}] must be a finite number, not {value!r}.")
        if len(starts) != self.chains:
            raise ValueError(f"A list in init needs a start for each chain: {self.chains}, not {len(starts)}.")
        return [{label: float(value) for label, value in start.items()} for start in starts]

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """From some of the arguments of `fit()`, by name."""
        names, given = ["random_seed" if one.name == "seed" else one.name for one in fields(cls)], dict(options)
        for name in given.keys() - names:
            raise unknown("option", name, names)
        return cls(seed=seed_sequence(given.pop("random_seed", None)), **given)

    def were_cut_short(self, posterior: Mapping[str, np.ndarray]) -> bool:
        """Whether Ctrl-C left fewer chains or draws than these settings ask for."""
        return next(iter(posterior.values())).shape[:2] != (self.chains, self.draws)
