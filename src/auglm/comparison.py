"""Several samplers on one model, side by side."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import pandas as pd

from auglm import plan
from auglm.fit import Fit, generator
from auglm.messages import listing, unknown
from auglm.posterior.agreement import agreement, efficiency, tolerance
from auglm.posterior.diagnostics import ConvergenceWarning, convergence_problems
from auglm.posterior.parameters import Names
from auglm.posterior.tables import NO_MATHJAX, Table
from auglm.settings import Settings, seed_sequence

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from auglm.model import Model

type Samplers = Sequence[str] | Mapping[str, Mapping[str, Any]]


class SamplerComparison:
    """The result of `Model.compare_samplers()`."""

    fits: dict[str, Fit]
    """Each sampler's fit."""
    table: pd.DataFrame
    """A row for each sampler: seconds, least ESS, largest R-hat, divergences, and its largest gap from another."""
    agreement: pd.DataFrame
    """A row for each parameter: the samplers' means, and their gaps in Monte Carlo standard errors."""
    tolerance: float
    """The largest gap that is put down to chance."""

    def __init__(self, fits: dict[str, Fit]) -> None:
        self.fits = fits
        specification, runs = next(iter(fits.values()))._specification, {name: fit._run for name, fit in fits.items()}
        self.agreement, gaps = agreement(specification, runs)
        self.tolerance = tolerance(len(self.agreement), len(fits))
        self.table = Table([efficiency(specification, run) for run in runs.values()], pd.Index(runs, name="sampler"))
        self.table["gap"], self.table["agrees"] = gaps, gaps <= self.tolerance

    @property
    def agree(self) -> bool:
        """Whether every parameter's mean and sd is the same from all samplers, within Monte Carlo error."""
        return bool(self.table["agrees"].all())

    def plot(self, parameters: Names = None) -> "Figure":
        """Densities, traces and autocorrelations of the first few parameters, or those named, and ESS per second."""
        from auglm.plots.samplers import plot_samplers

        sources = {name: fit._parameters for name, fit in self.fits.items()}
        return plot_samplers(sources, parameters, self.table["ess_per_second"], self._verdict())

    def _verdict(self) -> str:
        gaps = self.agreement[["mean_gap", "sd_gap"]].max(axis=1, skipna=False).fillna(float("inf"))
        if self.agree:
            return f"The posteriors agree: means and sds are within {gaps.max():.1f} Monte Carlo standard errors."
        far = gaps[gaps > self.tolerance].sort_values(ascending=False)
        return (
            f"The posteriors disagree, by more than {self.tolerance:.1f} Monte Carlo standard errors, on "
            f"{listing((f'{label} ({gap:.1f})' for label, gap in far.items()), 5)}. Run longer chains."
        )

    def __repr__(self) -> str:
        return f"{self.table!r}\n\n{self._verdict()}"

    def _repr_html_(self) -> str:
        return f'<div class="{NO_MATHJAX}">{self.table._repr_html_()}<p>{escape(self._verdict())}</p></div>'


def compare_samplers(model: "Model", samplers: Samplers, shared: dict[str, Any]) -> SamplerComparison:
    """Every sampler is checked before any runs."""
    own = dict(samplers) if isinstance(samplers, Mapping) else {name: {} for name in samplers}
    if isinstance(samplers, str) or len(own) < 2:
        raise ValueError(f"Name two or more different samplers, as in ['gibbs', 'nuts'], not {samplers!r}.")
    specification, rng, jobs = model._specification, generator(shared.get("random_seed")), {}
    for name, options in own.items():
        chosen = plan.choose(specification)[0] if name == "auto" else name
        foreign = {"keep_latent": chosen != "gibbs", "target_accept": chosen in ("gibbs", "split_hmc")}
        common = {key: value for key, value in shared.items() if not foreign.get(key)}
        settings = settings_from(model, common | {"random_seed": rng} | dict(options))
        jobs[name] = plan.check(specification, name, settings), settings
    fits = {}
    for name, (sampler, settings) in jobs.items():
        fits[name] = Fit(model, run := plan.run(specification, sampler, settings))
        if problems := convergence_problems(specification, run):
            warnings.warn(f"sampler={name!r}: {problems}", ConvergenceWarning, stacklevel=3)
    return SamplerComparison(fits)


def settings_from(model: "Model", options: dict[str, Any]) -> Settings:
    """Some of the arguments of `fit()`, with its defaults for the rest."""
    values = {name: one.default for name, one in inspect.signature(model.fit).parameters.items() if name != "sampler"}
    for name in options.keys() - values.keys():
        raise unknown("option", name, values)
    values |= options
    return Settings(seed=seed_sequence(values.pop("random_seed")), **values)
