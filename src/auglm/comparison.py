"""Several samplers on one model, side by side."""

import copy
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from html import escape
from numbers import Real
from typing import TYPE_CHECKING, Any

import pandas as pd

from auglm import plan
from auglm.fit import Fit, Specified, generator
from auglm.messages import listing, require_count
from auglm.posterior.agreement import agreement, efficiency, tolerance
from auglm.posterior.diagnostics import LEAST_ESS, ConvergenceWarning, convergence_problems, count, unmixed
from auglm.posterior.parameters import Names
from auglm.posterior.tables import NO_MATHJAX, Table
from auglm.settings import Settings, seed_sequence
from auglm.specification.run import Run
from auglm.specification.specification import Specification

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Samplers = Sequence[str] | Mapping[str, Mapping[str, Any]]

_AIMED_ESS = 4 * LEAST_ESS  # enough for R-hat to pass too
_COMPILED = ("gibbs", "split_hmc")
_REHEARSAL = {"draws": 1, "tune": 10, "chains": 1, "random_seed": 0, "progressbar": False}
_MOST_RUNS = 6
_MOST_GROWTH = 32
_CAUTIOUS_TARGETS = (0.95, 0.99)


class SamplerComparison[M: Specified]:
    """The result of `Model.compare_samplers()`."""

    fits: dict[str, Fit[M]]
    """Each sampler's fit."""
    table: pd.DataFrame
    """A row for each sampler: seconds, ESS and its rates, whether it converged, and its largest gap from another."""
    agreement: pd.DataFrame
    """A row for each parameter: the samplers' means, and their gaps in Monte Carlo standard errors."""
    tolerance: float
    """The largest gap that is put down to chance."""

    def __init__(self, fits: dict[str, Fit[M]], settings: Mapping[str, Settings] | None = None) -> None:
        self.fits, self._settings = fits, settings or {}
        specification, runs = next(iter(fits.values()))._specification, {name: fit._run for name, fit in fits.items()}
        self.agreement, gaps = agreement(specification, runs)
        self.tolerance = tolerance(len(self.agreement), len(fits))
        self.table = Table([efficiency(specification, run) for run in runs.values()], pd.Index(runs, name="sampler"))
        self._failures = {name: why for name, run in runs.items() if (why := _failure(specification, run))}
        self.table["converged"] = [name not in self._failures for name in runs]
        self.table["gap"], self.table["agrees"] = gaps, (gaps <= self.tolerance) & (not self._failures)

    @property
    def agree(self) -> bool:
        """Whether all samplers converged, and to the same means and sds within Monte Carlo error."""
        return bool(self.table["agrees"].all())

    def plot(self, parameters: Names = None) -> "Figure":
        """Densities, traces and autocorrelations of the first few parameters, or those named, and rates of ESS."""
        from auglm.plots.samplers import plot_samplers

        sources = {name: fit._parameters for name, fit in self.fits.items()}
        return plot_samplers(sources, parameters, self.table, self._verdict())

    def plot_paths(self, parameters: Names = None, steps: int = 50) -> "Figure":
        """Each sampler's path through the posterior of two parameters, by default the last two coefficients."""
        from auglm.plots.paths import plot_paths

        require_count("steps", steps)
        paths = {}
        for name, fit in self.fits.items():
            run, settings = fit._run, self._settings.get(name)
            if settings and run.transitions_per_draw > 1:  # a thinned path would flatter its sampler
                short = replace(settings, draws=steps + 1, thin=1, chains=1, seed=copy.deepcopy(settings.seed))
                run = plan.run(fit._specification, fit.sampler, short)
            paths[name] = run
        best = self.fits[self.table["ess"].fillna(0).idxmax()]
        return plot_paths(best._parameters, paths, parameters, steps)

    def _verdict(self) -> str:
        if self._failures:
            reasons = (f"{name!r} has not converged ({why})" for name, why in self._failures.items())
            return f"No verdict: {'; '.join(reasons)}."
        gaps = self.agreement[["mean_gap", "sd_gap"]].max(axis=1, skipna=False).fillna(float("inf"))
        if self.agree:
            return f"The posteriors agree: means and sds are within {gaps.max():.1f} Monte Carlo standard errors."
        far = gaps[gaps > self.tolerance].sort_values(ascending=False)
        return (
            f"The posteriors disagree, by more than {self.tolerance:.1f} Monte Carlo standard errors, on "
            f"{listing((f'{label} ({gap:.1f})' for label, gap in far.items()), 5)}."
        )

    def _texts(self) -> pd.DataFrame:
        """The table on its side, which fits a screen."""
        texts = self.table.map(_text)
        texts["r_hat"] = self.table["r_hat"].map("{:.3f}".format)
        texts.insert(0, "method", [fit._run.method for fit in self.fits.values()])
        return texts.T

    def __repr__(self) -> str:
        return f"{self._texts().to_string()}\n\n{self._verdict()}"

    def _repr_html_(self) -> str:
        return f'<div class="{NO_MATHJAX}">{self._texts().to_html(border=0)}<p>{escape(self._verdict())}</p></div>'


def _text(value: float) -> str:
    if isinstance(value, bool):
        return str(value)
    return "-" if pd.isna(value) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _failure(specification: Specification, run: Run) -> str | None:
    """In a few words, why these draws cannot be trusted."""
    r_hat, ess = unmixed(specification, run)
    reasons = [f"R-hat {max(r_hat.values()):.3f}"] if r_hat else []
    reasons += [f"ESS {min(ess.values()):.0f}"] if ess else []
    reasons += [f"{divergences} divergences"] if (divergences := count(run, "diverging")) else []
    return ", ".join(reasons) or None


def compare_samplers[M: Specified](
    model: M, samplers: Samplers, max_seconds: float, shared: dict[str, Any]
) -> SamplerComparison[M]:
    """Every sampler is checked before any runs."""
    own = dict(samplers) if isinstance(samplers, Mapping) else {name: {} for name in samplers}
    if isinstance(samplers, str) or len(own) < 2:
        raise ValueError(f"Name two or more different samplers, as in ['gibbs', 'nuts'], not {samplers!r}.")
    if not isinstance(max_seconds, Real) or not max_seconds >= 0:
        raise ValueError(f"max_seconds must be a number from 0 up, not {max_seconds!r}.")
    specification, rng, jobs = model._specification, generator(shared.get("random_seed")), {}
    for name, options in own.items():
        sampler = (options := dict(options)).pop("sampler", name)
        chosen = plan.choose(specification)[0] if sampler == "auto" else sampler
        foreign = {"keep_latent": chosen != "gibbs", "expand": chosen != "gibbs", "target_accept": chosen in _COMPILED}
        common = {key: value for key, value in shared.items() if not foreign.get(key)}
        given = {"cores": 1} | common | {"random_seed": rng} | options
        settings, budget = Settings.of(given), 0 if given.keys() & {"draws", "thin"} else max_seconds
        jobs[name] = plan.check(specification, sampler, settings), settings, budget
    fits = {}
    for name, (sampler, settings, budget) in jobs.items():
        fits[name] = Fit(model, run := _run_until_converged(specification, sampler, settings, budget))
        if settings.were_cut_short(run.posterior) and len(fits) < len(jobs):
            raise KeyboardInterrupt  # the sampler kept what it had, but the user wants the whole job to stop
        if problems := convergence_problems(specification, run):
            limit = f" Its budget was max_seconds={budget:g}." if budget else ""
            warnings.warn(f"sampler={name!r}: {problems}{limit}", ConvergenceWarning, stacklevel=3)
    return SamplerComparison(fits, {name: settings for name, (_, settings, _) in jobs.items()})


def _run_until_converged(specification: Specification, sampler: str, settings: Settings, budget: float) -> Run:
    """Run afresh with more thinning, which takes no more memory, or after divergences with shorter steps.

    The last run is returned, with the time that all of them spent on start-up and compiling.
    """
    targets, started = list(_CAUTIOUS_TARGETS) if settings.target_accept is None else [], time.perf_counter()
    if sampler in _COMPILED:  # its first run in a process has start-up costs, which it would count as warm-up
        plan.run(specification, sampler, Settings.of(_REHEARSAL | {"expand": settings.expand}))
    overhead = time.perf_counter() - started
    for _ in range(_MOST_RUNS):
        started = time.perf_counter()
        run = plan.run(specification, sampler, settings)
        warmup, sampling = run.seconds["warmup"], run.seconds["sampling"]
        overhead += max(time.perf_counter() - started - warmup - sampling, 0)
        budget -= warmup + sampling
        affordable = (budget - warmup) / max(sampling, 1e-6)
        if affordable < 1 or settings.were_cut_short(run.posterior):
            break
        r_hat, ess = unmixed(specification, run)
        if count(run, "diverging") and targets:
            settings = replace(settings, target_accept=targets.pop(0))
        elif (r_hat or ess) and affordable >= 2:
            wanted = max(2, _AIMED_ESS / max(min(ess.values(), default=_AIMED_ESS), 1))
            settings = replace(settings, thin=int(settings.thin * min(wanted, affordable, _MOST_GROWTH)))
        else:
            break
        settings = replace(settings, seed=seed_sequence(settings.seed))
    return replace(run, seconds=run.seconds | {"compile": overhead})
