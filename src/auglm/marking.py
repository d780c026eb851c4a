"""Draws from somebody's own sampler, set against the posterior."""

from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr

from auglm.messages import listing, offending_rows, unknown
from auglm.numerics.convergence import effective_size, split
from auglm.posterior.agreement import tolerance
from auglm.posterior.parameters import Names, Parameters
from auglm.posterior.tables import NO_MATHJAX, Table
from auglm.specification.specification import Specification

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEAST_DRAWS, LEAST_ESS = 100, 5
_REFERENCE_DRAWS, _REFERENCE_CELLS = (1000, 10_000), 5e6


def read_draws(specification: Specification, draws: Any) -> dict[str, np.ndarray]:
    """Each column, shaped (chain, draw). Chains are told apart by a level of the index, or a column, named "chain"."""
    labels = [label for variable in specification.variables for label in variable.labels]
    if not isinstance(draws, pd.DataFrame):
        raise ValueError(
            f"draws must be a pandas DataFrame with a row for each draw, not {type(draws).__name__}. "
            f"Name its columns after the parameters: {listing(map(repr, labels))}."
        )
    draws = draws.set_index([name for name in ("chain", "draw") if name in draws and name not in labels], append=True)
    for name in draws.columns.difference(labels, sort=False):
        raise unknown("parameter", name, labels)
    if draws.columns.has_duplicates or draws.columns.empty:
        raise ValueError(f"draws needs one column for each parameter to check, but has {list(draws.columns)}.")
    for name, column in draws.items():
        if (bad := ~np.isfinite(pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan))).any():
            raise ValueError(f"The draws of {name} are not finite numbers in {offending_rows(bad, draws.index)}.")
    chains = [one for _, one in draws.groupby(level="chain")] if "chain" in draws.index.names else [draws]
    if (length := min(map(len, chains), default=0)) < LEAST_DRAWS:
        raise ValueError(f"Checking a sampler takes at least {LEAST_DRAWS} draws in each chain, not {length}.")
    return {name: np.array([chain[name].iloc[-length:] for chain in chains], float) for name in draws}


def reference_length(specification: Specification, draws: dict[str, np.ndarray]) -> int:
    """Draws for each of four chains: enough that most of the Monte Carlo error is the checked sampler's own."""
    least, most = _REFERENCE_DRAWS
    room = _REFERENCE_CELLS // sum(np.prod(variable.shape) for variable in specification.variables)
    return int(max(least, min(most, room, next(iter(draws.values())).size)))


class DrawsCheck:
    """The result of `Model.check_draws()`."""

    table: pd.DataFrame
    """A row for each parameter: the draws' mean and sd beside the posterior's, their ESS, and the gaps."""
    tolerance: float
    """The largest gap, in Monte Carlo standard errors, that is put down to chance."""

    def __init__(self, draws: dict[str, np.ndarray], posterior: Parameters) -> None:
        self._draws, self._posterior, self.tolerance = draws, posterior, tolerance(len(draws), 2)
        self.table = Table([_compared(own, posterior[label]) for label, own in draws.items()], list(draws))
        self._gaps = self.table[["mean_gap", "sd_gap"]].abs().max(axis=1).sort_values(ascending=False)
        self.table["agrees"] = (self._gaps <= self.tolerance) & (self.table["ess"] >= LEAST_ESS)

    @property
    def agree(self) -> bool:
        """Whether every parameter has the posterior's centre and spread, within Monte Carlo error."""
        return bool(self.table["agrees"].all())

    @property
    def verdict(self) -> str:
        """In words: which parameters are off, and how."""
        ess = self.table["ess"]
        if len(far := self._gaps.index[self._gaps > self.tolerance]):
            return f"These draws are not from the posterior: {'; '.join(map(self._fault, far[:4]))}" + (
                f"; and {listing(far[4:])} too." if len(far) > 4 else "."
            )
        if ess.min() < LEAST_ESS:
            return (
                f"No verdict: the draws of {ess.idxmin()} are worth only {ess.min():.0f} independent ones. "
                "Leave out the warm-up, and run the sampler for much longer."
            )
        return (
            f"These draws agree with the posterior. Their least ESS is {ess.min():,.0f}, so a mean that is off by less "
            f"than about {self.tolerance / np.sqrt(ess.min()):.2g} posterior sds could go unseen."
        )

    def _fault(self, label: str) -> str:
        row, faults = self.table.loc[label], []
        if abs(row["mean_gap"]) > self.tolerance:
            side = "high" if row["mean_gap"] > 0 else "low"
            faults.append(f"too {side} (mean {row['mean']:.3g}, not {row['posterior_mean']:.3g})")
        if abs(row["sd_gap"]) > self.tolerance:
            side = "wide" if row["sd_gap"] > 0 else "narrow"
            faults.append(f"too {side} (sd {row['sd']:.3g}, not {row['posterior_sd']:.3g})")
        return f"{label} is {' and '.join(faults)}"

    def plot(self, parameters: Names = None) -> "Figure":
        """The draws over the posterior, and their trace: for the labels given, or else the worst few parameters."""
        from auglm.plots.marking import plot_marking

        labels = [parameters] if isinstance(parameters, str) else list(parameters or self._gaps.index[:4])
        for label in labels:
            if label not in self._draws:
                raise unknown("parameter", label, self._draws)
        shown = {label: (self._draws[label], self._posterior[label]) for label in labels}
        return plot_marking(shown, self.table["agrees"], self.verdict)

    def __bool__(self) -> bool:
        return self.agree

    def __repr__(self) -> str:
        return f"{self.table!r}\n\n{self.verdict}"

    def _repr_html_(self) -> str:
        return f'<div class="{NO_MATHJAX}">{self.table._repr_html_()}<p>{escape(self.verdict)}</p></div>'


def _scores(x: np.ndarray, among: np.ndarray) -> np.ndarray:
    return ndtri((np.searchsorted(np.sort(among, axis=None), x) + 0.5) / (among.size + 1))


def _ess(draws: np.ndarray) -> np.ndarray:
    """For the centre and for the spread."""
    z = _scores(draws, draws)
    return effective_size(split(np.array([z, (z - z.mean()) ** 2]))) if np.ptp(z) else np.full(2, float(z.size))


def _compared(own: np.ndarray, posterior: np.ndarray) -> dict[str, float]:
    """Centres and spreads are compared on ranks, as normal scores, so a heavy tail can neither hide nor fake a gap.

    If the sampler is right, both sets of scores are standard normal.
    """
    scores, error = _scores(own, posterior), np.sqrt(1 / (ess := _ess(own)) + 1 / _ess(posterior))
    # Draws that lie mostly beyond one end of the posterior have the same score, whatever their spread.
    is_outside = not posterior.min() <= np.median(own) <= posterior.max()
    spread = 0.0 if is_outside else np.log(max(scores.var(), 1e-6))
    gaps = np.array([scores.mean(), spread / np.sqrt(2)]) / error
    # A small ESS is itself a rough estimate, which gives the gaps a t distribution's tails.
    with np.errstate(divide="ignore"):
        corrected = np.fmin(-ndtri(stdtr(np.maximum(ess, 4), -np.abs(gaps))), np.abs(gaps))
    mean_gap, sd_gap = np.sign(gaps) * corrected
    return {
        "mean": own.mean(),
        "posterior_mean": posterior.mean(),
        "sd": own.std(),
        "posterior_sd": posterior.std(),
        "ess": ess[0],
        "mean_gap": mean_gap,
        "sd_gap": sd_gap,
    }
