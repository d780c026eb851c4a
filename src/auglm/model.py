"""The model that users build."""

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

from auglm.design import build_design
from auglm.engines import plan
from auglm.engines.settings import Seed, Settings, seed_sequence
from auglm.fit import Fit
from auglm.numerics.blas import single_threaded_blas
from auglm.posterior.diagnostics import ConvergenceWarning, convergence_problems
from auglm.spec.families import get_family
from auglm.spec.identification import IdentificationWarning
from auglm.spec.prior import Prior
from auglm.spec.specification import specify

if TYPE_CHECKING:
    import pymc as pm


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
    """

    def __init__(
        self,
        formula: str | Sequence[str],
        data: Any,
        family: str = "gaussian",
        link: str | None = None,
        priors: Mapping[str, Prior] | None = None,
    ) -> None:
        if not isinstance(priors, Mapping | None):
            raise ValueError(f"priors must be a dict, as in {{'slopes': Prior(...)}}, not {priors!r}.")
        chosen = get_family(family, link)
        with single_threaded_blas():
            self._specification = specify(build_design(formula, data), chosen, priors or {})
        for note in self._specification.notes:
            warnings.warn(note, IdentificationWarning, stacklevel=2)

    def fit(
        self,
        draws: int = 1000,
        tune: int | None = None,
        chains: int = 4,
        sampler: str = "auto",
        random_seed: Seed = None,
        progressbar: bool = True,
        cores: int | None = None,
        *,
        thin: int = 1,
        keep_latent: bool = False,
        target_accept: float | None = None,
        executor: Executor | None = None,
    ) -> Fit:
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
            Shown once a fit has run for a second. Ctrl-C keeps the finished draws.
        cores
            How many chains run at once; by default one on each core.
        thin
            Keep one draw in this many; `draws` still counts the kept ones.
        keep_latent
            With "gibbs", keep each row's truncated normal or Pólya-gamma weight in `idata["latent"]`.
        target_accept
            For "nuts" and "nutpie".
        executor
            Any `concurrent.futures.Executor` to run the chains on, such as Dask's `client.get_executor()`.
        """
        seed = seed_sequence(random_seed)
        settings = Settings(draws, tune, chains, seed, progressbar, cores, thin, keep_latent, target_accept, executor)
        run = plan.run(self._specification, sampler, settings)
        if problems := convergence_problems(self._specification, run):
            warnings.warn(problems, ConvergenceWarning, stacklevel=2)
        return Fit(self._specification, run)

    def to_pymc(self) -> "pm.Model":
        """A fresh PyMC model with exactly this posterior, with dims and coords, ready to extend."""
        from auglm.engines.pymc_model import build_pymc_model

        return build_pymc_model(self._specification)
