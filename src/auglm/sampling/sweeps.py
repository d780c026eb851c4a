"""One chain of the Gibbs sampler, a sweep at a time, with the conditional that each sweep drew from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from auglm.families.augmentations import Scheme
from auglm.numerics.blas import single_threaded_blas
from auglm.sampling.core.gaussian import Conditional, unwhiten
from auglm.sampling.core.pack import Packed
from auglm.sampling.gibbs.block import GibbsBlock
from auglm.sampling.gibbs.linear_regression import can_draw_directly, draw_directly
from auglm.sampling.run import begin
from auglm.sampling.sampler import Chain, Sampler, Tuning
from auglm.sampling.search import Search
from auglm.sampling.threads import Threads
from auglm.sampling.tuning.warm_up import start_chains, warm_up
from auglm.settings import Settings
from auglm.specification.specification import Specification


@dataclass(frozen=True, eq=False)
class Sweep:
    """One pass of the Gibbs sampler: it drew `latent`, and then the coefficients from N(`mean`, `covariance`)."""

    latent: pd.Series | pd.DataFrame | None
    """For each row. A categorical response has a column for each class but the first, and a Gaussian one has None."""
    mean: pd.Series
    """Of the main formula's coefficients, given the latent variables and the scales. Effects are integrated out."""
    covariance: pd.DataFrame
    draw: pd.Series
    """Every parameter after the sweep, labelled as in `fit.draws()`."""

    def __repr__(self) -> str:
        sds = np.sqrt(np.diag(self.covariance))
        table = pd.DataFrame({"conditional mean": self.mean, "conditional sd": sds, "draw": self.draw[self.mean.index]})
        return table.to_string(float_format="{:.4g}".format, max_rows=40)


class _Drawn(NamedTuple):
    """What a sweep leaves behind for one predictor."""

    block: GibbsBlock
    given: Conditional
    latent: np.ndarray


class Sweeps(Iterator[Sweep]):
    """The result of `Model.sweeps()`. It never ends."""

    @single_threaded_blas()
    def __init__(self, specification: Specification, scheme: Scheme, settings: Settings) -> None:
        search = Search(specification, scheme)
        if search.packed.system.is_wide:
            raise ValueError(
                "With so many shrunk columns, the sampler never forms the coefficients' joint conditional, so a sweep "
                "has none to show. Step through a model with fewer columns."
            )
        self._packed, self._scheme, self._sampler = search.packed, scheme, search.sampler
        sampler, modes, (self._chain,) = search.sampler, search.modes, begin(search, settings)
        if sampler.wide:
            raise ValueError("sweeps() cannot show a shrinkage prior on more columns than rows. Use fewer columns.")
        self._tuning = Tuning(())
        if not can_draw_directly(sampler.system):
            # Other chains learn the Metropolis proposals, so that this one is still at its start.
            others = start_chains(sampler, modes[0], settings.seed.spawn(Settings.chains))
            with Threads(cores=1, progressbar=False) as threads:
                self._tuning = warm_up(sampler, modes, others, None, threads)._replace(transitions_per_draw=1)
        self._labels = pd.Index([label for variable in specification.variables for label in variable.labels])
        self.start = self._labelled(self._chain.position)
        """Every parameter before the first sweep."""

    def _labelled(self, position: np.ndarray) -> pd.Series:
        return pd.Series(np.concatenate([np.ravel(x) for x in self._packed.unpack(position).values()]), self._labels)

    def __next__(self) -> Sweep:
        drawn = _advance(self._sampler, self._tuning, self._chain)
        labels, means, covariances = zip(*(_conditional(self._packed, one) for one in drawn), strict=True)
        index = pd.Index([label for own in labels for label in own])
        return Sweep(
            latent=self._latent(drawn),
            mean=pd.Series(np.concatenate(means), index),
            covariance=pd.DataFrame(block_diag(*covariances), index, index),
            draw=self._labelled(self._chain.position),
        )

    def _latent(self, drawn: list[_Drawn]) -> pd.Series | pd.DataFrame | None:
        if not self._scheme.latent:
            return None
        specification = self._packed.specification
        names = [specification.predictors[one.block.m].parameter.prefix + self._scheme.latent for one in drawn]
        values = np.empty((len(specification.rows), len(drawn)))
        values[self._packed.row_order] = np.column_stack([one.latent for one in drawn])
        return pd.DataFrame(values, specification.rows.index, names).squeeze(axis="columns")


def _advance(sampler: Sampler, tuning: Tuning, chain: Chain) -> list[_Drawn]:
    """One transition of `fit(sampler="gibbs")`. If a predictor's coefficients move several times, the last counts."""
    if can_draw_directly(sampler.system):
        (block,) = sampler.gibbs
        draw_directly(sampler.system, np.random.Generator(chain.rng), chain.position[None, None])
        return [_Drawn(block, block.whitened(None, chain.position).given, np.empty(0))]
    workspaces = sampler.advance(chain, tuning, np.empty((1, len(chain.position))), np.zeros(1, bool)).workspaces
    last = zip(sampler.gibbs, workspaces[-len(sampler.blocks) :], strict=False)
    return list({block.m: _Drawn(block, own.state.current, own.state.latent) for block, own in last}.values())


def _conditional(packed: Packed, drawn: _Drawn) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The coefficients' labels, mean and covariance, turned from the sampler's basis to the user's own columns."""
    layout, terms = drawn.block.layout, packed.specification.predictors[drawn.block.m].terms
    for place in packed.places:
        for variable in place.term.variables:
            if variable.role == "coefficients" and place.term in terms:
                position, b = np.zeros(len(packed.system.start)), np.empty(layout.size)
                unwhiten(layout.pattern, drawn.given.L, drawn.given.c, np.zeros(layout.size), b)
                position[layout.b_index] = b
                inverse = np.linalg.inv(layout.coefficient_root(drawn.given))
                own = np.isin(layout.b_index[-len(inverse) :], np.arange(len(position))[place.b])
                root = (place.T @ inverse[own]).T
                return variable.labels, place.read(position)[0], root.T @ root
    return [], np.empty(0), np.empty((0, 0))
