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
from auglm.families.normal_schemes import LogScale
from auglm.families.probabilities import inverse_link
from auglm.families.tails import Tails, log_between
from auglm.formula.additions import EXACT, INTERVAL, LEFT, RIGHT, Additions, are_whole, half_open
from auglm.formula.arrays import Response, Rows
from auglm.messages import listing, offending_rows, unknown
from auglm.notation import Formula, with_symbols
from auglm.priors.prior import Prior

type Predictors = Sequence[np.ndarray]
"""One array for each of the family's parameters, on its link's scale, with rows on the last axis. That of a parameter
with no formula may have length 1 there. A known error and the bounds of a truncation come last, on their own scale."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """A response that its family has accepted."""

    y: np.ndarray
    """Floats: the values, the successes, or each row's position in `classes`."""
    trials: np.ndarray
    """Ones, except for a binomial."""
    classes: tuple[str, ...] | None = None
    """The labels of a two-level or categorical response, the reference first."""
    additions: Additions = Additions()

    def take(self, rows: np.ndarray | slice) -> Outcome:
        return replace(self, y=self.y[rows], trials=self.trials[rows], additions=self.additions.take(rows))

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self.y)) if self.additions.weights is None else self.additions.weights

    @property
    def counts(self) -> np.ndarray:
        """How many times each row counts in an average: once for each trial, times its weight."""
        return self.trials if self.additions.weights is None else self.trials * self.additions.weights

    @property
    def copies(self) -> np.ndarray:
        """How many observations each row stands for: its weight, if all weights are whole numbers."""
        return self.weights if are_whole(self.weights) else np.ones(len(self.y))

    def with_weights(self, weights: np.ndarray | None) -> Outcome:
        return replace(self, additions=replace(self.additions, weights=weights))

    def one_copy(self) -> Outcome:
        """With the weight that one of each row's copies has. Cross-validation leaves out a copy at a time."""
        return self if self.additions.weights is None else self.with_weights(self.weights / np.maximum(self.copies, 1))

    @property
    def is_censored(self) -> np.ndarray:
        return np.zeros(len(self.y), bool) if self.additions.censoring is None else self.additions.censoring != EXACT

    def interval(self, discrete: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each row says that low < y ≤ high. The ends are equal for a continuous response that is not censored."""
        given, low, high = self.additions, self.y, self.y
        if (codes := given.censoring) is not None:
            low = np.where(codes == LEFT, -np.inf if given.lb is None else given.lb, low)
            high = np.where(
                codes == RIGHT, np.inf, high if given.upper is None else np.where(codes == INTERVAL, given.upper, high)
            )
        return half_open(low, high if given.ub is None else np.minimum(high, given.ub), discrete)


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
    has_intercept: bool = True
    """False if thresholds stand in for its formula's intercept."""
    thresholds: tuple[str, ...] = ()
    """If it is a vector of increasing thresholds, the class below each. Each is an array of its own in `Predictors`."""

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

    name: str
    links: ClassVar[tuple[Link, ...]]
    """The default first."""
    schemes: ClassVar[dict[str, Scheme]] = {}
    """The Gibbs augmentation for each link that has one."""
    law: str
    """The distribution as it is printed."""
    symbol: ClassVar[str] = "mu"
    """What `law` calls the quantity under the link."""
    discrete: ClassVar[bool] = False
    has_trials: ClassVar[bool] = False
    support: str
    """The values that `supports` accepts, and the remedy for others."""
    lowest: ClassVar[float] = -np.inf
    highest: ClassVar[float] = np.inf
    """The ends of the response's range."""
    has_extra_zeros: ClassVar[bool] = False
    takes_errors: ClassVar[bool] = False
    """Whether its second parameter is the response's scale, which `se()` can give."""
    without_ranges: ClassVar[str | None] = None
    """Why it cannot be censored or truncated, if so."""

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

    def notes(self, outcome: Outcome) -> list[str]:
        """What else these data cannot tell."""
        return []

    def completed(self, outcome: Outcome) -> Outcome:
        """With likely values in place of censored ones, for the default priors."""
        return outcome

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

    @property
    def ratio(self) -> str | None:
        """What exp(coefficient) multiplies, if that has a plain meaning."""
        return "mean" if self.link.ratio == "rate" and not self.discrete else self.link.ratio

    def log_hazard_ratio(self, log_time_ratio: np.ndarray, constants: Sequence[np.ndarray]) -> np.ndarray:
        """Given the draws of the other parameters, if hazards are proportional."""
        raise ValueError(f"The {self.name} family has no hazard ratio that holds at all times. Use family='weibull'.")

    # The likelihood

    @staticmethod
    def row(statistics: Numbers, mean: Any, others: Numbers) -> tuple[float, Numbers]:
        """One row's log-density less `log_constant`, and its derivative in each predictor. See `likelihood.Row`."""
        raise NotImplementedError

    cut: Any = None
    """Its `likelihood.Cut`, if censoring and truncation are compiled."""
    at_zero: Any = None
    """For counts, compiled: from the last two arguments of `row` to log P(y = 0) and its scores."""
    log_scale: LogScale
    """For a family that is normal given its latent variables: see `normal_schemes.py`."""

    def cut_at(self, y: np.ndarray) -> np.ndarray:
        """Values on the scale on which `cut` takes them."""
        return y

    @property
    def only_for_nuts(self) -> str | None:
        """What `row` leaves out, if anything. It then serves only to find coordinates for NUTS."""
        return None

    @property
    def scheme(self) -> Scheme | None:
        return self.schemes.get(self.link.name)

    @property
    def without_scheme(self) -> str:
        """What it is that has no Gibbs augmentation."""
        return f"The {self.name} family with the {self.link.name} link"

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
        return compile_likelihood(self.over_rows(statistics, constant))

    def over_rows(self, statistics: int, constant: tuple[bool, ...]) -> Likelihood:
        """`likelihood` before it is compiled."""
        return likelihood_of_rows(self.row, self.link.compiled, statistics, constant)

    def given_outliers(self, sd: float) -> tuple[float, ...] | None:
        """If its tails are heavy, the other predictors that suit rows with this sd among many far outliers."""
        return None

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
        by_row = [np.broadcast_to(values, shape).T for values in eta]  # as predictors lie in memory
        stacked = np.require(by_row if len(eta) > 1 else np.transpose(eta[0]), float, ["C", "W"]).reshape(len(eta), -1)
        statistics = self.statistics(outcome)
        y = np.empty((len(statistics), shape[-1], stacked.shape[1] // shape[-1]))
        y[:] = statistics[..., None]
        log_p: np.ndarray = np.empty(stacked.shape[1])
        _likelihood(self, len(y), len(eta))(
            y.reshape(len(y), -1), 0, len(log_p), stacked, log_p, np.empty_like(stacked)
        )
        log_p = np.fmax(log_p, -np.inf, out=log_p).reshape(shape[::-1]).T  # NaN is no density
        if np.any(constant := self.log_constant(outcome)):
            log_p += constant
        return log_p

    def pymc_likelihood(self, name: str, eta: Sequence[Tensor], outcome: Outcome, **options: Any) -> Tensor:
        """Add the observed variable to the PyMC model in context."""
        import pymc as pm

        distribution, parameters = self.pymc_law(eta, outcome.trials)
        observed = outcome.y.astype(np.int64) if self.discrete else outcome.y
        make = getattr(pm, distribution) if isinstance(distribution, str) else distribution
        return make(name, **parameters, observed=observed, **options)

    def pymc_law(self, eta: Sequence[Tensor], trials: np.ndarray) -> PymcLaw:
        raise NotImplementedError

    def pymc_log_density(self, value: Tensor, eta: Sequence[Tensor], outcome: Outcome) -> Tensor:
        import pymc as pm

        distribution, parameters = self.pymc_law(eta, outcome.trials)
        make: Any = getattr(pm, distribution) if isinstance(distribution, str) else distribution
        return pm.logp(make.dist(**parameters), value, warn_rvs=False)

    def pymc_log_tails(self, y: np.ndarray, eta: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """As `log_tails`, for values inside the response's range."""
        raise NotImplementedError

    def pymc_log_zero(self, eta: Sequence[Tensor]) -> Tensor:
        """For counts, log P(y = 0)."""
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

    def response_variance(self, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        """The variance of a row's response, over all its trials."""
        return trials * self.variance(eta) if self.has_trials else self.variance(eta)

    def log_tails(self, y: np.ndarray, eta: Predictors, trials: np.ndarray) -> Tails:
        """log P(Y ≤ y) and log P(Y > y), for any y at all."""
        return self.log_partial_moments(0, y, eta)

    def log_partial_moments(self, k: int, y: np.ndarray, eta: Predictors) -> Tails:
        """The logs of E[Y^k; Y ≤ y] and E[Y^k; Y > y], for k up to 2. For counts, Y(Y - 1) stands for Y²."""
        raise NotImplementedError

    @np.errstate(invalid="ignore", over="ignore")
    def moments_between(self, low: np.ndarray, high: np.ndarray, eta: Predictors) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance given low < y ≤ high."""
        mass, *sums = (log_between(*(self.log_partial_moments(k, y, eta) for y in (low, high))) for k in range(3))
        mean, square = (np.exp(total - mass) for total in sums)
        return mean, square + mean * self.discrete - mean**2

    def survival(self, time: np.ndarray, eta: Predictors) -> np.ndarray:
        """P(y > time), in the population from which any truncated sample was drawn."""
        return np.exp(self.log_tails(time, eta, np.ones(1))[1])

    def simulate(self, rng: np.random.Generator, eta: Predictors, trials: np.ndarray) -> np.ndarray:
        """New responses, coded as `Outcome.y` and shaped like `eta[0]`, which must lie within `bounds`."""
        raise NotImplementedError
