"""What every family provides. A new family subclasses `Family` in a file of its own and joins the registry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from auglm.families.augmentations import Scheme
from auglm.families.likelihood import Likelihood, Numbers, compile_likelihood, likelihood_of_rows
from auglm.families.links import Link, Log, PymcLaw, Tensor
from auglm.families.probabilities import inverse_link
from auglm.formula.arrays import Response, Rows
from auglm.messages import listing, offending_rows, unknown
from auglm.notation import Formula, with_symbols
from auglm.priors.prior import Prior

type Predictors = Sequence[np.ndarray]
"""One array for each of the family's parameters, on its link's scale, with rows on the last axis. That of a parameter
with no formula may have length 1 there."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """A response that its family has accepted."""

    y: np.ndarray
    """Floats: the values, the successes, or each row's position in `classes`."""
    trials: np.ndarray
    """Ones, except for a binomial."""
    classes: tuple[str, ...] | None = None
    """The labels of a two-level or categorical response, the reference first."""

    def take(self, rows: np.ndarray | slice) -> Outcome:
        return replace(self, y=self.y[rows], trials=self.trials[rows])


class Parameter(NamedTuple):
    """One parameter of a family. On its link's scale it is a linear predictor: without a formula, a constant."""

    name: str
    link: Link
    centre: float
    width: float = 2.5
    """With a formula, the default prior on the predictor's average is normal with this centre and sd."""
    prior: Prior | None = None
    """Without a formula, the default prior on the parameter itself. None if the first formula models it."""
    label: str = ""
    """Tells apart several parameters that the first formula models, such as one for each class."""
    square: str | None = None
    """The prior key for its square, if that is customary."""
    has_limit: bool = False
    """Whether the family tends to a simpler one at an end of its range, so that no data bound it there."""

    @property
    def is_main(self) -> bool:
        return self.prior is None

    @property
    def prefix(self) -> str:
        """What stands before the labels and prior keys of its formula."""
        text = self.label if self.is_main else self.name
        return f"{text}_" if text else ""


def shape_parameter(name: str, has_limit: bool = False) -> Parameter:
    """Shapes and precisions in the hundreds are common, and an exponential prior would pull them far down."""
    return Parameter(name, Log(), 1.0, 3.0, Prior("LogNormal", mu=1, sigma=3), has_limit=has_limit)


@lru_cache(16)
def _likelihood(family: Family, statistics: int, predictors: int) -> Likelihood:
    """Finding the compiled function takes longer than running it on a few rows' draws."""
    return family.likelihood(statistics, (False,) * predictors)


class Family:
    """A response distribution together with one of its links."""

    name: ClassVar[str]
    links: ClassVar[tuple[Link, ...]]
    """The default first."""
    schemes: ClassVar[dict[str, Scheme]] = {}
    """The Gibbs augmentation for each link that has one."""
    law: ClassVar[str]
    """The distribution as it is printed."""
    symbol: ClassVar[str] = "mu"
    """What `law` calls the quantity under the link."""
    discrete: ClassVar[bool] = False
    has_trials: ClassVar[bool] = False
    support: ClassVar[str]
    """The values that `supports` accepts, and the remedy for others."""

    def __init__(self, link: str | None = None) -> None:
        by_name = {candidate.name: candidate for candidate in self.links}
        if link is not None and (not isinstance(link, str) or link not in by_name):
            raise unknown(f"{self.name} link", link, by_name)
        self.link = by_name[link] if link else self.links[0]

    # The response

    @property
    def mean_is_probability(self) -> bool:
        """Whether `mean` is the probability of success, or of each class."""
        return self.discrete and self.links[0].support == "unit"

    def observe(self, response: Response, index: pd.Index) -> Outcome:
        """Check that the response is one that this family can produce."""
        self.refuse_trials(response)
        outcome = Outcome(self.numbers(response), np.ones(len(index)))
        self.require(self.supports(outcome.y), response, index, outcome.y)
        return outcome

    def refuse_trials(self, response: Response) -> None:
        if response.trials is not None:
            raise ValueError(f"{response.name} gives successes and trials, which needs family='binomial'.")

    def numbers(self, response: Response) -> np.ndarray:
        if response.levels is None or response.levels == ("False", "True"):
            return response.values
        words_first = sorted(response.levels, key=lambda level: not np.isnan(pd.to_numeric(level, errors="coerce")))
        raise ValueError(
            f"The {self.name} family needs numbers, but {response.name} holds the labels "
            f"{listing(map(repr, words_first))}. "
            "Convert it with pandas.to_numeric, or use family='bernoulli' or 'categorical'."
        )

    def supports(self, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def require(self, valid: np.ndarray, response: Response, index: pd.Index, shown: np.ndarray) -> None:
        if not valid.all():
            where = offending_rows(~valid, index, shown)
            raise ValueError(f"{response.name} is not valid in {where}: the {self.name} family needs {self.support}.")

    def classes(self, outcome: Outcome) -> tuple[str, ...] | None:
        """The classes, if `mean` gives the probability of each."""
        return None

    def escapes(self, outcome: Outcome) -> list[np.ndarray]:
        """Ways in which the data may fail to bound the coefficients. Each holds +1 for a row that fits ever better
        as the predictor rises, -1 for one that does as it falls, and 0 for one that resists both."""
        return []

    # The parameters, in the order in which `row` takes them, with their default priors

    def typical(self, outcome: Outcome) -> np.ndarray:
        """The response on the scale of the inverse link."""
        return outcome.y

    def typical_mean(self, outcome: Outcome) -> float:
        return self.typical(outcome).mean()

    def size(self, outcome: Outcome, offset: np.ndarray) -> float:
        """The size of the main predictor, which scales the default priors."""
        return self.link.size(self.typical(outcome), offset)

    def least_size(self, rows: Rows) -> float:
        """What `size` must be at least, given what the later formulas say."""
        return 0.0

    def main_parameters(self, outcome: Outcome, offset: np.ndarray) -> list[Parameter]:
        """Those that the first formula models. Their widths are in units of `size`."""
        return [Parameter(self.symbol, self.link, self.link.net_of(self.typical_mean(outcome), offset))]

    def other_parameters(self, outcome: Outcome, size: float) -> list[Parameter]:
        """Those that are constants, unless a later formula models them."""
        return []

    def linked(self, parameter: Parameter, outcome: Outcome) -> Formula:
        """The left side of the equation for a parameter's predictor."""
        return with_symbols(parameter.link.template.format(parameter.name))

    # The likelihood

    @staticmethod
    def row(statistics: Numbers, mean: Any, others: Numbers) -> tuple[float, Numbers]:
        """One row's log-density less `log_constant`, and its derivative in each predictor. See `likelihood.Row`."""
        raise NotImplementedError

    @property
    def scheme(self) -> Scheme | None:
        return self.schemes.get(self.link.name)

    @property
    def bounds(self) -> tuple[float, float]:
        """The values that the main predictor may take."""
        return (0.0, np.inf) if self.link.bounded else (-np.inf, np.inf)

    @property
    def is_bounded(self) -> bool:
        return self.bounds[0] > -np.inf

    def statistics(self, outcome: Outcome) -> np.ndarray:
        """The numbers that `row` and the scheme read for each row, shaped (statistic, row)."""
        return outcome.y[None]

    def likelihood(self, statistics: int, constant: tuple[bool, ...]) -> Likelihood:
        """For this many statistics. `constant` says of each parameter whether all rows share its value."""
        return compile_likelihood(likelihood_of_rows(self.row, self.link.compiled, statistics, constant))

    def edge_curvature(self, statistics: np.ndarray, eta: np.ndarray) -> np.ndarray | None:
        """Fisher's information, if the posterior can press against a bound that the log-likelihood's own curvature
        gives no sign of."""
        return None

    def log_constant(self, outcome: Outcome) -> np.ndarray | float:
        """The part of each row's log-density that no parameter touches."""
        return 0.0

    def log_likelihood(self, outcome: Outcome, eta: Predictors) -> np.ndarray:
        """Each row's log-density, constants included, shaped like `eta[0]`."""
        shape = np.broadcast_shapes(*map(np.shape, eta))
        stacked = np.empty((len(eta), *shape[::-1]))  # row by row, as predictors lie in memory
        for part, values in zip(stacked, eta, strict=True):
            part.T[:] = values
        stacked, statistics = stacked.reshape(len(eta), -1), self.statistics(outcome)
        y = np.empty((len(statistics), shape[-1], stacked.shape[1] // shape[-1]))
        y[:], log_p = statistics[..., None], np.empty(stacked.shape[1])
        _likelihood(self, len(y), len(eta))(
            y.reshape(len(y), -1), 0, len(log_p), stacked, log_p, np.empty_like(stacked)
        )
        log_p[np.isnan(log_p)] = -np.inf
        return log_p.reshape(shape[::-1]).T + self.log_constant(outcome)

    def pymc_likelihood(self, name: str, eta: Sequence[Tensor], outcome: Outcome, **options: Any) -> Tensor:
        """Add the observed variable to the PyMC model in context."""
        import pymc as pm

        distribution, parameters = self.pymc_law(eta, outcome.trials)
        observed = outcome.y.astype(np.int64) if self.discrete else outcome.y
        make = getattr(pm, distribution) if isinstance(distribution, str) else distribution
        return make(name, **parameters, observed=observed, **options)

    def pymc_law(self, eta: Sequence[Tensor], trials: np.ndarray) -> PymcLaw:
        raise NotImplementedError

    # Prediction

    def linear(self, eta: Predictors) -> np.ndarray:
        """The main predictor; with classes on a new last axis if each has one."""
        return eta[0]

    def mean(self, eta: Predictors) -> np.ndarray:
        """The expected response; per trial for a binomial; with classes on a new last axis for a categorical."""
        return inverse_link(self.link, eta[0])

    def variance(self, eta: Predictors) -> np.ndarray:
        """The variance of the response, per trial or class like `mean`."""
        raise NotImplementedError

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        """New responses, coded as `Outcome.y` and shaped like `eta[0]`, which must lie within `bounds`."""
        raise NotImplementedError
