"""The model that users build."""

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from itertools import islice
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from auglm import plan
from auglm.comparison import SamplerComparison, Samplers, compare_samplers
from auglm.display import notebooks
from auglm.display.conditionals import Conditionals
from auglm.display.equations import Description, describe_model
from auglm.display.graph import model_graph
from auglm.display.markup import as_html, as_latex, as_text
from auglm.families import get_family
from auglm.fit import Fit, generator
from auglm.formula import checked_design
from auglm.marking import DrawsCheck, read_draws, reference_length
from auglm.numerics.blas import single_threaded_blas
from auglm.posterior.diagnostics import ConvergenceWarning, convergence_problems
from auglm.posterior.parameters import Names
from auglm.posterior.smooths import small_bases
from auglm.posterior.statistics import Statistic
from auglm.priors.prior import Prior
from auglm.sampling.core.pack import pack
from auglm.sampling.gibbs.linear_regression import can_draw_directly
from auglm.sampling.search import Search
from auglm.sampling.sweeps import Sweeps
from auglm.settings import Init, Seed, Settings, Values, seed_sequence
from auglm.specification.build import specify
from auglm.specification.identification import IdentificationWarning
from auglm.specification.specification import Specification
from auglm.widening import with_widened_defaults

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOOKFold
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from auglm.plots.animation import SweepAnimation

notebooks.shorten_refusals()


class Model:
    """A Bayesian GLM or mixed model. It is immutable, and never changes `data`.

    Parameters
    ----------
    formula
        As in R and lme4: `"y ~ x + (1 | group)"`. In a list, later entries model the family's other parameter:
        `["y ~ x", "phi ~ w"]`.
    data
        A pandas or polars DataFrame.
    family, link
        The response's distribution and its link; by default the family's first link.
    priors
        A `Prior` for any term, coefficient or parameter. The rest get weak defaults, which `print(model)` shows.
    matrices
        Those that `gr`, `icar` and `bym2` name: each a square DataFrame labelled with the levels, or a pair (SciPy
        sparse matrix, labels). Neighbours may also be a DataFrame with a row for each pair.
    """

    __slots__ = ("_as_written", "_resolved")

    def __init__(
        self,
        formula: str | Sequence[str],
        data: Any,
        family: str = "gaussian",
        link: str | None = None,
        priors: Mapping[str, Prior] | None = None,
        *,
        matrices: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(priors, Mapping | None):
            raise ValueError(f"priors must be a dict, as in {{'slopes': Prior(...)}}, not {priors!r}.")
        chosen = get_family(family, link)
        with single_threaded_blas():
            self._as_written = specify(checked_design(formula, data, matrices), chosen, priors or {})
        self._resolved: Specification | None = None
        for note in self._as_written.notes:
            warnings.warn(note, IdentificationWarning, stacklevel=2)

    @property
    def _specification(self) -> Specification:
        """With its default priors checked against the data. That may compile the family, so it waits until needed."""
        return self._resolved or self._resolve(Search.without_latents(self._as_written))

    @_specification.setter
    def _specification(self, resolved: Specification) -> None:
        self._as_written = self._resolved = resolved

    def _resolve(self, search: Search) -> Specification:
        if self._resolved is None:
            self._resolved = with_widened_defaults(search)
        return self._resolved

    @property
    def formula(self) -> str | tuple[str, ...]:
        """The formula, or all of them if there are several."""
        formulas = self._as_written.design.formulas
        return formulas if len(formulas) > 1 else formulas[0]

    @property
    def family(self) -> str:
        """The family's name."""
        return self._as_written.family.name

    @property
    def link(self) -> str:
        """The link's name."""
        return self._as_written.family.link.name

    def design_matrix(self, data: Any = None) -> pd.DataFrame:
        """The main formula's fixed-effects matrix, like R's `model.matrix`, for the training rows or for `data`."""
        if data is not None:
            return self._as_written.design.new_matrix(data)
        rows = self._as_written.rows
        return pd.DataFrame(rows.mean.X, rows.index.copy(), list(rows.mean.columns), copy=True)

    def fit(
        self,
        draws: int = Settings.draws,
        tune: int | None = None,
        chains: int = Settings.chains,
        sampler: str = "auto",
        random_seed: Seed = None,
        progressbar: bool = True,
        cores: int | None = None,
        *,
        thin: int = 1,
        keep_latent: bool = False,
        target_accept: float | None = None,
        executor: Executor | None = None,
        init: Init = None,
        expand: bool = False,
    ) -> Fit[Self]:
        """Draw from the posterior. Warns, naming the parameters, if the chains have not converged.

        Parameters
        ----------
        draws, chains
            How many draws to keep from each of how many chains.
        tune
            Warm-up transitions for each chain. By default, as many as the sampler needs.
        sampler
            "auto", "gibbs", "split_hmc", "nuts" or "nutpie".
        random_seed
            The same seed gives the same draws, on any number of cores and on an executor.
        progressbar
            Shown in a terminal or a notebook, once a fit has run for a second. Ctrl-C keeps the finished draws.
        cores
            The most chains that run at once; by default one on each core.
        thin
            Keep one draw in this many; `draws` still counts the kept ones.
        keep_latent
            With "gibbs", keep each row's truncated normal or Pólya-gamma weight in `idata["latent"]`.
        target_accept
            For "nuts" and "nutpie".
        executor
            Any `concurrent.futures.Executor` to run the chains on, such as Dask's `client.get_executor()`.
        init
            Values from which warm-up starts, by label, as in `{"z": 3}`. A list gives each chain its own.
        expand
            With "gibbs" on a probit, add parameter expansion to Albert-Chib, which then mixes faster.
        """
        seed = seed_sequence(random_seed)
        settings = Settings(
            draws, tune, chains, seed, progressbar, cores, thin, keep_latent, target_accept, executor, init, expand
        )
        search = Search.without_latents(self._as_written)
        run = plan.run(self._resolve(search), sampler, settings, search)
        fit = Fit(self, run)
        if problems := convergence_problems(self._specification, run):
            fit._has_warned = notebooks.warn(problems, ConvergenceWarning)
        for note in small_bases(self._specification, run.posterior):
            warnings.warn(note, stacklevel=2)
        return fit

    def sweeps(self, init: Values | None = None, random_seed: Seed = None, *, expand: bool = False) -> Sweeps:
        """An endless iterator over the sweeps of `fit(sampler="gibbs")`, from one chain's start.

        Each has the `latent` variables that it drew, the `mean` and `covariance` of the coefficients given those, and
        the `draw` of every parameter. The arguments are as for `fit()`.
        """
        settings = Settings(chains=1, seed=seed_sequence(random_seed), init=init, expand=expand)
        return Sweeps(self._specification, plan.gibbs_scheme(self._specification, settings), settings)

    def conditionals(self) -> Conditionals:
        """This model's full conditionals, typeset in a notebook, with what the Gibbs sweep does about each."""
        scheme = plan.gibbs_scheme(self._specification, Settings())
        return Conditionals(self._specification, can_draw_directly(pack(self._specification, scheme).system))

    def animate_sweeps(
        self,
        parameters: Sequence[str] | None = None,
        sweeps: int = 40,
        *,
        init: Values | None = None,
        expand: bool = False,
        random_seed: Seed = None,
    ) -> "SweepAnimation":
        """A film of `sweeps()`: the latent variables, and two coefficients' conditional inside their posterior.

        It plays in a notebook, and `.save("sweeps.gif")` writes it. By default it shows the last two coefficients.
        """
        from auglm.plots.animation import animate

        chain = self.sweeps(init, rng := generator(random_seed), expand=expand)
        return animate(chain, sweeps, self.fit(random_seed=rng, progressbar=False)._parameters, parameters)

    def plot_mixing(self, parameters: Names = None, *, random_seed: Seed = None) -> "Figure":
        """Why Gibbs is slow or fast: each coefficient's conditional beside its posterior, and the autocorrelation that
        their widths predict beside the one that a run shows."""
        from auglm.plots.mixing import CONDITIONALS, DRAWS, plot_mixing

        options: dict[str, Any] = {"random_seed": generator(random_seed), "progressbar": False}
        chain, posterior = self.sweeps(random_seed=options["random_seed"]), self.fit(DRAWS, **options)._parameters
        run = plan.run(self._specification, "gibbs", Settings.of(options | {"draws": DRAWS}))
        return plot_mixing(list(islice(chain, CONDITIONALS)), posterior, run, parameters)

    def check_draws(self, draws: pd.DataFrame, random_seed: Seed = None) -> DrawsCheck:
        """Set draws from a sampler of your own against the posterior. The result has `agree`, `table` and `plot()`.

        `draws` has a column for each parameter to check, labelled as in `fit.draws()`, and the draws after warm-up in
        their order. Several chains are told apart by an index level or a column named "chain".
        """
        own = read_draws(self._specification, draws)
        reference = self.fit(reference_length(self._specification, own), random_seed=random_seed, progressbar=False)
        return DrawsCheck(own, reference._parameters)

    def to_pymc(self) -> "pm.Model":
        """A fresh PyMC model with exactly this posterior, with dims and coords, ready to extend."""
        from auglm.pymc_backend.model import build_pymc_model

        return build_pymc_model(self._specification)

    def prior_predictive(self, draws: int = 1000, random_seed: Seed = None) -> "xr.DataTree":
        """Parameters drawn from the priors, and responses from those, as ArviZ takes them.

        The groups are `prior`, `prior_predictive` and `observed_data`. An improper prior is an error.
        """
        import xarray as xr

        from auglm.posterior.datatree import observed_group
        from auglm.posterior.extra_groups import prior_groups

        groups = prior_groups(self._specification, draws, generator(random_seed))
        return xr.DataTree.from_dict(groups | {"observed_data": observed_group(self._specification)})

    def plot_check(
        self,
        stat: Statistic | None = None,
        by: Any = None,
        *,
        prob: float = 0.95,
        random_seed: Seed = 0,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """The response beside data sets simulated from the prior. The arguments are those of `Fit.plot_check`."""
        from auglm.plots.checks import plot_check

        return plot_check(self._specification, None, stat, by, prob, generator(random_seed), ax)

    def compare_samplers(
        self, samplers: Samplers = ("gibbs", "nuts"), *, max_seconds: float = 60, **options: Any
    ) -> SamplerComparison[Self]:
        """Run each sampler until it has converged, and say how fast each is and whether their posteriors agree.

        Parameters
        ----------
        samplers
            Their names. A dict gives each options of its own, as in `{"gibbs": {"draws": 20_000}, "nuts": {}}`.
            With a "sampler" among its options, an entry may have any name:
            `{"gibbs": {}, "expanded": {"sampler": "gibbs", "expand": True}}`.
        max_seconds
            Each sampler's budget. One that has not converged runs again, for longer, while its total time of warm-up
            and sampling should stay within this. A sampler that is given `draws` or `thin` runs once, as asked.
        options
            Those of `fit()`; `target_accept`, `keep_latent` and `expand` reach only the samplers that take them.
            `cores` is 1 by default, so that every sampler has the same means.
        """
        return compare_samplers(self, samplers, max_seconds, options)

    def kfold(
        self,
        k: int = 10,
        groups: Any = None,
        executor: Executor | None = None,
        *,
        sampler: str = "auto",
        **options: Any,
    ) -> "ELPDDataLOOKFold":
        """K-fold cross-validation, as ArviZ's own result, which `auglm.compare` takes as it takes `fit.loo()`.

        Parameters
        ----------
        k
            How many folds. Each refit keeps this model's columns, levels and priors.
        groups
            Hold out whole groups: the name of a column or grouping factor, or a label for each row.
        executor
            Any `concurrent.futures.Executor`; each fold is one task on it.
        sampler, options
            As for `fit()`. Any models of the same rows have the same folds, given the same `random_seed` or none.
        """
        from auglm.kfold import cross_validate

        settings = Settings.of(options | {"executor": executor})
        return cross_validate(self._specification, k, groups, sampler, settings, options.get("random_seed") is not None)

    def graph(self, *, augmented: bool = False) -> "Axes":
        """Draw the model as a directed graph with plates. `augmented` adds the Gibbs sampler's latent variables."""
        from auglm.plots.graph import draw_graph

        return draw_graph(model_graph(self._specification, augmented))

    def to_latex(self) -> str:
        """The equations and priors as an `aligned` environment."""
        return as_latex(describe_model(self._specification))

    def _description(self) -> Description:
        description, (sampler, reason) = describe_model(self._specification), plan.choose(self._specification)
        return description._replace(notes=[*description.notes, f"fit() runs sampler={sampler!r}: {reason}."])

    def __repr__(self) -> str:
        return as_text(self._description())

    def _repr_html_(self) -> str:
        return as_html(self._description())

    def _repr_latex_(self) -> str:
        return f"$${self.to_latex()}$$"


def load(path: str | PathLike[str]) -> Fit[Model]:
    """Read a fit that `Fit.save` wrote. Nothing in the file is run as code."""
    from auglm import storage

    model = object.__new__(Model)
    with single_threaded_blas():
        model._specification, run, idata = storage.load(path)
    fit = Fit(model, run)
    fit.idata = idata
    return fit
