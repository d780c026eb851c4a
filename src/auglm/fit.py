"""A fitted model. Its methods only pass the draws on, and import xarray, ArviZ and matplotlib when first needed."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from auglm.display.fits import fit_as_html, fit_as_text
from auglm.messages import unknown
from auglm.posterior import checks, pointwise
from auglm.posterior.averages import Averages
from auglm.posterior.claims import evaluate
from auglm.posterior.coefficients import level_coefficients
from auglm.posterior.curves import View
from auglm.posterior.estimability import PRIOR_DECIDES, warn_of_prior
from auglm.posterior.groups import GroupChoice, Treatments
from auglm.posterior.parameters import Names, Parameters
from auglm.posterior.predict import Prediction, intervals, new_target, read_rows, target, thinned
from auglm.posterior.predictors import LinearPredictors
from auglm.posterior.r2 import r2
from auglm.posterior.ratios import ratios
from auglm.posterior.residuals import one_draw, quantile_residuals
from auglm.posterior.statistics import Statistic
from auglm.posterior.summary import summarise, weigh_claims
from auglm.posterior.survival import survival, survival_prediction
from auglm.settings import Seed, seed_sequence
from auglm.specification.run import Run
from auglm.specification.specification import ROW, Specification

if TYPE_CHECKING:
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOO
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type Columns = str | Sequence[str] | None


def generator(random_seed: Seed) -> np.random.Generator:
    return np.random.default_rng(seed_sequence(random_seed))


class Specified(Protocol):
    """All that a fit needs of its `Model`."""

    _specification: Specification


class Fit[M: Specified]:
    """Posterior draws from `Model.fit()` or `auglm.load()`, and the questions that they answer.

    Intervals are equal-tailed and hold `prob` of the posterior. Wherever `groups` appears, "known" reads each row's
    groups and draws any unseen one from the fitted population, "new" puts all rows in one unseen group, "none"
    leaves the group effects out, and "average" integrates over their population. A dict gives each factor its own.

    Each table of estimates has `.draws`, with a column for each of its rows. Wherever rows are averaged, `by` and
    `weights` name columns of `data`, and `kind` is as for `predict`.
    """

    _has_warned = False
    """Whether a notebook has shown its convergence warning, which its display then does not repeat."""

    def __init__(self, model: M, run: Run) -> None:
        self._model, self._specification, self._run = model, model._specification, run
        self._parameters = Parameters(self._specification, run.posterior)

    @property
    def model(self) -> M:
        """The model that was fitted."""
        return self._model

    @property
    def sampler(self) -> str:
        """The sampler that ran: "gibbs", "split_hmc", "nuts" or "nutpie"."""
        return self._run.sampler

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The draws as ArviZ takes them, with the same variables, dims and coords from every sampler."""
        from auglm.posterior.datatree import build_idata

        return build_idata(self._specification, self._run)

    def extend_idata(self, *groups: str, random_seed: Seed = None) -> "xr.DataTree":
        """Add "posterior_predictive", "log_likelihood" or "prior_predictive" (with "prior") to `idata`, and return it.

        Each has a value for every draw and row. With no names, it adds the first two.
        """
        from auglm.posterior.extra_groups import ON_REQUEST

        rng = generator(random_seed)
        found: dict[str, xr.Dataset] = {}
        for group in groups or ("posterior_predictive", "log_likelihood"):
            if not isinstance(group, str) or group not in ON_REQUEST:
                raise unknown("group", group, ON_REQUEST)
            found |= ON_REQUEST[group](self._specification, self._run.posterior, rng)
        for name, dataset in found.items():
            self.idata[name] = dataset
        return self.idata

    # Parameters

    def draws(self) -> pd.DataFrame:
        """One column for each scalar parameter, group effects included, indexed by (chain, draw)."""
        return self._parameters.frame()

    def summary(self, parameters: Names = None, *, group_effects: bool = False, prob: float = 0.95) -> pd.DataFrame:
        """Mean, sd, median, interval, bulk and tail ESS, and R-hat.

        `parameters` picks labels, terms, variables of `idata`, or expressions as `derive` takes them; a dict gives
        expressions names. Without it, there is a row for every parameter but the individual group effects, which
        `group_effects` adds. A smooth's effective degrees of freedom, `edf`, stand beside its sd.
        """
        return summarise(self._parameters, parameters, group_effects, prob)

    def hypothesis(self, claims: str | Sequence[str], *, prob: float = 0.95) -> pd.DataFrame:
        """The probability and odds of each claim, such as `"z > 0"` or `"0 < z < 1 & sigma > 2"`.

        For a single comparison, `estimate` and the interval are the median and quantiles of left minus right.
        """
        return weigh_claims(self._parameters, claims, prob)

    def derive(self, expression: str) -> "xr.DataArray":
        """A function of the parameters in each draw, such as ``"-z / (2 * `I(z**2)`)"``, with dims (chain, draw)."""
        from auglm.posterior.datatree import labelled

        return labelled(evaluate(expression, self._parameters), expression)

    def ratios(self, kind: str | None = None, *, prob: float = 0.95) -> pd.DataFrame:
        """exp(slope): odds ratios under a logit link, rate ratios under a log link, hazard ratios under cloglog.

        Levels with no intercept are set against their first. A rate ratio is one of means, extra zeros included.
        Survival times have time ratios, and for a Weibull, `kind="hazard"` gives hazard ratios.
        """
        return ratios(self._specification, self._run.posterior, prob, kind)

    def coef(self, group: str | None = None, *, prob: float = 0.95) -> pd.DataFrame:
        """Each level's coefficients, fixed plus its own, for one grouping factor; by default the first."""
        return level_coefficients(self._specification, self._run.posterior, group, prob)

    # Predictions

    def predict(
        self,
        data: Any = None,
        kind: str = "mean",
        *,
        groups: GroupChoice = "known",
        draws: int | None = None,
        random_seed: Seed = None,
    ) -> "xr.DataArray":
        """Predictions with dims (chain, draw, row), where `row` has the index of `data`.

        Parameters
        ----------
        data
            New rows; by default the training rows.
        kind
            "linear" for the linear predictor, "mean" for the expected response (a probability, for a binomial),
            "response" for new responses, or the name of the family's other parameter. For a categorical response
            the first two have a `class` dim, and responses are positions in the attribute `classes`.
        groups
            "known", "new", "none" or "average", or a dict of those by grouping factor.
        draws
            Use only this many draws from each chain.
        random_seed
            For new responses and the effects of unseen groups.
        """
        from auglm.posterior.datatree import labelled, responses, spaced

        prediction = self._prediction(data, kind, groups, draws, random_seed)
        values, index = prediction.whole(), prediction.rows.index
        if kind == "response":
            array = responses(values, self._specification, index)
        else:
            array = labelled(values, kind, index, prediction.classes)
        if (undecided := prediction.prior_decides()).any():
            array = array.assign_coords({PRIOR_DECIDES: (ROW, undecided)})
            warn_of_prior(f"row {label}" for label in index[undecided])
        return spaced(array, self._parameters.shape[1])

    def predict_intervals(
        self,
        data: Any = None,
        kind: str = "mean",
        *,
        groups: GroupChoice = "known",
        prob: float = 0.95,
        draws: int | None = None,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """The mean, sd, median and interval of `predict` for each row. It holds only a few rows' draws at a time."""
        posterior = thinned(self._run.posterior, draws)
        return intervals(self._specification, posterior, data, kind, groups, prob, generator(random_seed))

    def _prediction(
        self, data: Any, kind: str, groups: GroupChoice, draws: int | None, random_seed: Seed
    ) -> Prediction:
        where = target(self._specification, data, groups, with_trials=kind == "response")
        return Prediction(self._specification, thinned(self._run.posterior, draws), where, kind, generator(random_seed))

    # Averages

    def average(
        self,
        data: Any = None,
        by: Columns = None,
        weights: str | None = None,
        kind: str = "mean",
        groups: GroupChoice = "known",
        *,
        prob: float = 0.95,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """The mean prediction over the rows, for each value of `by` in sorted order.

        With a census as `data` and its counts as `weights`, this is poststratification.
        """
        return self._averages(random_seed, data, by, weights, kind, groups).average(prob)

    def means(
        self,
        factor: str,
        by: Columns = None,
        *,
        data: Any = None,
        weights: str | None = None,
        kind: str = "mean",
        groups: GroupChoice = "known",
        prob: float = 0.95,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """The `average` with every row set to each level of `factor` in turn."""
        return self._averages(random_seed, data, by, weights, kind, groups).means(factor, prob)

    def pairs(
        self,
        factor: str,
        by: Columns = None,
        *,
        data: Any = None,
        weights: str | None = None,
        kind: str = "mean",
        groups: GroupChoice = "known",
        prob: float = 0.95,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """All differences between the `means`, each level less an earlier one."""
        return self._averages(random_seed, data, by, weights, kind, groups).pairs(factor, prob)

    def survival(
        self,
        times: Any,
        data: Any = None,
        *,
        groups: GroupChoice = "known",
        prob: float = 0.95,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """P(y > time) for each row and each of `times`. It is the population's, so delayed entry plays no part."""
        rng = generator(random_seed)
        return survival(survival_prediction(self._specification, self._run.posterior, data, groups, rng), times, prob)

    def marginal_effects(
        self,
        columns: Columns = None,
        data: Any = None,
        *,
        by: Columns = None,
        weights: str | None = None,
        kind: str = "mean",
        groups: GroupChoice = "known",
        prob: float = 0.95,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """How the mean response changes with each data column, through all its terms, averaged over the rows.

        A number gets its slope. A factor, or a column of 0s and 1s, gets each level's difference from the reference.
        A binomial row counts once for each of its trials.
        """
        return self._averages(random_seed, data, by, weights, kind, groups).marginal_effects(columns, prob)

    def contrast(
        self,
        first: Mapping[str, Any],
        second: Mapping[str, Any],
        data: Any = None,
        *,
        by: Columns = None,
        weights: str | None = None,
        kind: str = "mean",
        groups: GroupChoice = "known",
        prob: float = 0.95,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """The average response with every row set to `first` and to `second`, their difference and their ratio.

        Each sets some columns, as in `fit.contrast({"dose": 2}, {"dose": 0})`. The rest keep their values.
        """
        return self._averages(random_seed, data, by, weights, kind, groups).contrast(first, second, prob)

    def _averages(self, random_seed: Seed, *arguments: Any) -> Averages:
        return Averages(self._specification, self._run.posterior, generator(random_seed), *arguments)

    # Checks

    def log_likelihood(
        self, data: Any = None, *, groups: GroupChoice = "known", draws: int | None = None, random_seed: Seed = None
    ) -> "xr.DataArray":
        """The log-density of each training row, or of each row of `data`, with dims (chain, draw, row)."""
        from auglm.posterior.datatree import labelled, spaced

        specification, treatments = self._specification, Treatments(self._specification.design, groups)
        if treatments.factors("average"):
            raise ValueError("A row's density is not averaged over groups. Use groups='new', which draws one.")
        frame = read_rows(treatments, data, specification.design.uses.response)
        rows, key = new_target(treatments, frame).rows, int(generator(random_seed).integers(2**63))
        predictors = LinearPredictors(specification, thinned(self._run.posterior, draws), rows, key)
        outcome = specification.outcome if data is None else pointwise.new_outcome(specification, frame, rows)
        values = pointwise.log_likelihood(specification.family, predictors, outcome)
        return spaced(labelled(values, specification.response_name, rows.index), self._parameters.shape[1])

    def loo(self) -> "ELPDDataLOO":
        """Leave-one-out cross-validation by Pareto smoothed importance sampling, as ArviZ's own result."""
        from auglm.posterior.elpd import loo, warn_of_pareto_k

        warn_of_pareto_k(result := loo(self._parameters))
        return result

    def r2(self, *, prob: float = 0.95) -> pd.DataFrame:
        """Bayesian R²: the variance of the fitted means, as a share of that plus the model's residual variance.

        A mixed model has a second row, "marginal R2", in which the variance between groups counts as unexplained.
        """
        return r2(self._specification, self._run.posterior, prob)

    def residuals(self, random_seed: Seed = None) -> pd.Series:
        """Randomised quantile residuals, one for each row: independent standard normals if the model is right.

        They take the parameters from one posterior draw, so another seed gives others that are as valid.
        """
        specification, rng = self._specification, generator(random_seed)
        found = quantile_residuals(specification, one_draw(specification, self._run.posterior, rng), rng)
        return pd.Series(found, specification.rows.index.copy(), name="residual")

    def prior_sensitivity(self, parameters: Names = None) -> pd.DataFrame:
        """How far each parameter moves as the prior, or the likelihood, is raised to a power near 1.

        A `prior` of 0.05 or more gets a `diagnosis`. `parameters` is as for `summary`.
        """
        from auglm.posterior.sensitivity import prior_sensitivity

        return prior_sensitivity(self._parameters, parameters)

    def check_dispersion(self, *, draws: int | None = 250, random_seed: Seed = None) -> checks.Dispersion:
        """Whether the data vary more or less than data simulated from `draws` of each chain.

        The result has `ratio`, `probability` and `verdict`.
        """
        return checks.dispersion(self._specification, thinned(self._run.posterior, draws), generator(random_seed))

    # Pictures. One that takes `ax` returns its axes, and the others return their figure.

    def plot_marginals(self, parameters: Names = None, *, prob: float = 0.95) -> "Figure":
        """Each parameter's density, median and interval. `parameters` is as for `summary`."""
        from auglm.plots.parameters import plot_marginals

        return plot_marginals(self._parameters, parameters, prob)

    def plot_priors(self, parameters: Names = None, *, random_seed: Seed = 0) -> "Figure":
        """Each parameter's prior under its posterior. `parameters` is as for `summary`."""
        from auglm.plots.parameters import plot_priors

        return plot_priors(self._parameters, parameters, generator(random_seed))

    def plot_forest(
        self,
        parameters: Names | pd.DataFrame = None,
        *,
        beside: Mapping[str, Any] | None = None,
        label: str = "this fit",
        reference: float | None = 0,
        log: bool = False,
        prob: float = 0.95,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Medians and intervals, one to a line.

        Parameters
        ----------
        parameters
            As for `summary`, or any table of estimates, such as `fit.ratios()`. By default, the slopes.
        beside
            Other fits or tables by name, whose rows share a line with those of the same label. This one is `label`.
        reference
            Where to draw a line. On a `log` scale, 0 stands for a ratio of 1.
        """
        from auglm.plots.forest import plot_forest, summaries

        if not isinstance(beside, Mapping | None) or label in (beside or {}):
            raise ValueError(f"beside must be a dict, as in {{'other': fit2}}, with names other than {label!r}.")
        names, own = (None, parameters) if isinstance(parameters, pd.DataFrame) else (parameters, self)
        given = {label: own, **(beside or {})}
        found = summaries({name: one._parameters for name, one in given.items() if isinstance(one, Fit)}, names, prob)
        tables = {
            name: found.get(name, one) for name, one in given.items() if name in found or not isinstance(one, Fit)
        }
        return plot_forest(tables, 1 if log and reference == 0 else reference, log, ax)

    def plot_trace(self, parameters: Names = None) -> "Figure":
        """Each parameter's draws in order, a line for each chain. `parameters` is as for `summary`."""
        from auglm.plots.parameters import plot_trace

        return plot_trace(self._parameters, parameters)

    def plot_derived(self, expression: str, *, prob: float = 0.95, ax: "Axes | None" = None) -> "Axes":
        """The density of `derive(expression)`, with its median and interval. Heavy tails are cut from the view."""
        from auglm.plots.parameters import plot_derived

        return plot_derived(self._parameters, expression, prob, ax)

    def plot_effects(self, group: str | None = None, *, prob: float = 0.95) -> "Figure":
        """Each level's effects side by side, for one grouping factor; by default the first."""
        from auglm.plots.parameters import plot_effects

        return plot_effects(self._parameters, group, prob)

    def plot_smooths(self, *, prob: float = 0.95) -> "Figure":
        """Each smooth's part of its linear predictor: a curve with its band, or for `s(x, y)` a map."""
        from auglm.plots.smooths import plot_smooths

        return plot_smooths(self._specification, self._run.posterior, prob)

    def plot_latent(self, name: str | None = None, *, prob: float = 0.95, ax: "Axes | None" = None) -> "Axes":
        """Each row's truncated normal or Pólya-gamma weight against its linear predictor. Needs `keep_latent`."""
        from auglm.plots.parameters import plot_latent

        return plot_latent(self._parameters, self._run, name, prob, ax)

    def plot_curve(
        self,
        x: str | None = None,
        by: str | None = None,
        *,
        facet: str | None = None,
        at: Mapping[str, Any] | None = None,
        x_range: tuple[Any, Any] | None = None,
        log: bool | str = False,
        points: str | bool = "auto",
        kind: str = "mean",
        prob: float = 0.95,
        random_seed: Seed = 0,
        ax: "Axes | None" = None,
    ) -> "Axes | Figure":
        """The fitted curve along the column `x`, with its band, over the data; one for each level of `by`.

        Other numbers are held at their means and other factors at their commonest level, unless `at` sets them.
        Group effects are left out, but for the groups that `x`, `by`, `facet` or `at` name.

        Parameters
        ----------
        facet
            A column with a panel for each of its levels. The result is then the figure, and not its axes.
        x_range
            The ends of the curve, within the data or beyond them.
        log
            The axes with a log scale: "x", "y" or "xy". True means "y".
        points
            "raw" for every row, "binned" for means in bins, or "none". By default, 0/1 data and classes are binned.
        kind
            As for `predict`.
        """
        from auglm.plots.curves import log_axes, plot_curve

        view = View(x, by, facet, at, x_range, "x" in (logs := log_axes(log)))
        return plot_curve(
            self._specification, self._run.posterior, view, kind, logs, points, prob, generator(random_seed), ax
        )

    def plot_survival(
        self,
        data: Any = None,
        by: str | None = None,
        *,
        groups: GroupChoice = "known",
        prob: float = 0.95,
        random_seed: Seed = 0,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Survival curves with their bands, over the Kaplan-Meier estimate.

        There is one for each row of `data`. Without it, the training rows are averaged, for each value of `by`.
        """
        from auglm.plots.survival import plot_survival

        rng = generator(random_seed)
        return plot_survival(self._specification, self._run.posterior, data, by, groups, prob, rng, ax)

    def plot_predictive(
        self,
        data: Any,
        kind: str = "response",
        *,
        groups: GroupChoice = "known",
        label: str | None = None,
        random_seed: Seed = 0,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """The distribution of `predict` for each of a few rows. Later calls on the same `ax` add to it."""
        from auglm.plots.predictions import plot_predictive

        return plot_predictive(self._specification, self._prediction(data, kind, groups, None, random_seed), label, ax)

    def plot_check(
        self,
        stat: Statistic | None = None,
        by: Any = None,
        *,
        prior: bool = False,
        prob: float = 0.95,
        random_seed: Seed = 0,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """The response beside data sets simulated from the posterior, or with `prior`, from the prior.

        Parameters
        ----------
        stat
            Compare only this statistic: "zeros", "mean", "median", "sd", "min", "max", or any function of an array.
        by
            Compare it, or else the mean, at each value of a model's column, or of a Series such as `data["site"]`.
        """
        from auglm.plots.checks import plot_check

        posterior = None if prior else self._run.posterior
        return plot_check(self._specification, posterior, stat, by, prob, generator(random_seed), ax)

    def plot_residuals(self, by: Any = None, *, prob: float = 0.95, random_seed: Seed = 0) -> "Figure":
        """The `residuals` against the normal, and against the fitted mean or `by`, which is as for `plot_check`."""
        from auglm.plots.residuals import plot_residuals

        return plot_residuals(self._specification, self._run.posterior, by, prob, generator(random_seed))

    def plot_dispersion(self, *, random_seed: Seed = 0, ax: "Axes | None" = None) -> "Axes":
        """The statistic of `check_dispersion`, for the data and for simulated data."""
        from auglm.plots.checks import plot_dispersion

        return plot_dispersion(self.check_dispersion(random_seed=random_seed), ax)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit, with its training rows and all of `idata`, to one netCDF file for `auglm.load` or ArviZ."""
        from auglm.storage import save

        save(path, self._specification, self._run, self.idata)

    def __repr__(self) -> str:
        return fit_as_text(self._specification, self._run, self.summary(), self._has_warned)

    def _repr_html_(self) -> str:
        return fit_as_html(self._specification, self._run, self.summary(), self._has_warned)


def compare(fits: Mapping[str, Any], method: str = "stacking") -> pd.DataFrame:
    """Rank models of the same rows by expected log predictive density, in ArviZ's table.

    Each value of `fits` is a `Fit`, or a result of `fit.loo()` or `model.kfold()`. `method` is that of the weights.
    """
    from auglm.posterior.elpd import compare_results, loo

    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise ValueError("Give two or more fits by name, as in compare({'line': fit1, 'curve': fit2}).")
    results = {name: loo(fit._parameters) if isinstance(fit, Fit) else fit for name, fit in fits.items()}
    return compare_results(results, method)
