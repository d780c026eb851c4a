"""A rough Gaussian approximation to the posterior, which sets the coordinates in which NUTS moves.

Newton's method moves each predictor in turn, and EM moves the scales. Errors here cost speed and never accuracy.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pymc as pm
from scipy import sparse
from scipy.sparse.linalg import cg

from auglm.formula.arrays import GroupTerm
from auglm.priors.prior import Prior
from auglm.pymc_backend.priors import ONCE, distribution
from auglm.specification.specification import Component, Specification
from auglm.specification.start import conditioning_root, known_offset, starting_coefficients
from auglm.terms.coefficient_priors import gaussian_root
from auglm.terms.group_priors import GroupPrior

_MOST_ROUNDS = 30
_WIDEST = 5  # in sizes of the predictor: how far a unit step may move a row, even where the data leave it open
_ONE_SIDED = 0.4  # the weight of a level whose likelihood has no peak: its effect's spread goes on growing with the sd
_GRID = np.linspace(-20, 20, 4001)


class Evidence(NamedTuple):
    """What the data say of one column's effects u, given the coefficients and the columns that it is nested in.

    Each level's log-likelihood is about `pull * u - information * u**2 / 2`. From `pull` go `by_coefficients` times
    the coefficients' distance from the mode, and each of `by_columns` times that column's effect.
    """

    information: np.ndarray
    pull: np.ndarray
    by_coefficients: np.ndarray
    by_columns: dict[Column, np.ndarray]


class Scale:
    """A positive parameter, or a probability, that moves on a grid of its link's scale, so that any prior will do."""

    def __init__(self, prior: Prior, start: float, inverse_link: Callable[[np.ndarray], np.ndarray]) -> None:
        self.grid, values = start + _GRID, inverse_link(start + _GRID)
        with np.errstate(all="ignore"):
            log_p = pm.logp(distribution(prior, len(values)), values).eval(mode=ONCE) + np.log(np.gradient(values))
        self.log_prior = np.fmax(log_p, -1e12)

    def best(self, log_likelihood: np.ndarray) -> float:
        return self.grid[np.argmax(log_likelihood + self.log_prior)]


@dataclass(eq=False)
class Column:
    """One column of a group term. Its effects are taken to be independent of the term's other columns."""

    term: str
    position: int
    codes: np.ndarray
    z: np.ndarray
    effects: np.ndarray
    sd: float
    scale: Scale | None
    parents: dict[Column, np.ndarray] = field(default_factory=dict)
    """The earlier columns that it is nested in, each with the level that holds each of its own."""

    def total(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes, rows, len(self.effects))

    def is_one_sided(self, escapes: list[np.ndarray]) -> np.ndarray:
        """For each level, whether all of its rows fit ever better as its effect goes one way."""
        turn = np.sign(self.z)
        agree = [np.abs(self.total(signs * turn)) == self.total(np.abs(turn)) for signs in escapes]
        return np.all(agree, axis=0) if escapes else np.zeros(len(self.effects), bool)


class Mode:
    """One predictor's approximation. Until `find_modes` moves it, it is at the start and knows nothing of the rows."""

    def __init__(self, specification: Specification, component: Component) -> None:
        self.design, self.component = component.predictor(specification.rows), component
        self.coefficients = starting_coefficients(specification, component)
        self.root = conditioning_root(specification, component)
        """R, where R'R is the coefficients' precision with the effects integrated out."""
        terms = zip(self.design.groups, component.group_priors, strict=True)
        self.terms = sorted(terms, key=lambda pair: len(pair[0].levels))
        """Each comes after any that it is nested in."""
        self.columns = _columns(self.terms)
        self.evidence: dict[Column, Evidence] = {}

    def columns_of(self, term: str) -> list[Column]:
        return [column for column in self.columns if column.term == term]


def _columns(terms: list[tuple[GroupTerm, GroupPrior]]) -> list[Column]:
    columns: list[Column] = []
    for term, prior in terms:
        for j, z in enumerate(prior.columns(term).T):
            if prior.known:
                sd, scale = np.linalg.norm(np.linalg.inv(gaussian_root(prior.known, len(term.columns))[1])[j]), None
            else:
                sd, scale = prior.units[j] / 2, Scale(prior.sds[j], np.log(prior.units[j]), np.exp)
            column = Column(term.name, j, term.codes, z, np.zeros(len(term.levels)), float(sd), scale)
            for earlier in columns:
                holder = np.zeros(len(term.levels), int)
                holder[term.codes] = earlier.codes
                if (holder[term.codes] == earlier.codes).all():
                    column.parents[earlier] = holder
            columns.append(column)
    return columns


def _solve(Q: sparse.csr_array, right: np.ndarray) -> np.ndarray:
    """By conjugate gradients, since a factor of Q would be dense for crossed groups."""
    return cg(Q, right, rtol=1e-8, maxiter=200, M=sparse.diags_array(1 / Q.diagonal()))[0]


class _Predictor:
    """eta = start + U x + Z u, where x is the coefficients' move in the basis of `mode.root`."""

    def __init__(self, mode: Mode) -> None:
        self.mode, self.size, design, prior = mode, mode.component.size, mode.design, mode.component.prior
        self.eta = known_offset(design, mode.component) + design.X @ mode.coefficients
        self.T, (n, p) = np.linalg.inv(mode.root), design.X.shape
        self.U, self.x, self.variance = design.X @ self.T, np.zeros(p), np.zeros(n)
        blocks = [sparse.csr_array((c.z, (np.arange(n), c.codes)), (n, len(c.effects))) for c in mode.columns]
        self.Z = sparse.hstack([sparse.csr_array((n, 0)), *blocks], format="csr")
        self.u, self.ends = np.zeros(self.Z.shape[1]), np.cumsum([len(c.effects) for c in mode.columns], dtype=int)
        root = np.vstack([prior.root, prior.student_rows[:, :p]])
        shift = np.append(prior.shift, prior.student_rows[:, p]) - root @ mode.coefficients
        root = root @ self.T
        self.precision, self.pull = root.T @ root + 1e-4 / n * np.eye(p), root.T @ shift  # a ridge for flat priors

    def _weigh(self, omega: np.ndarray) -> None:
        """The blocks of the precision of x and u."""
        self.omega, weighted = omega, self.Z.T * omega
        self.of_prior = np.repeat([c.sd**-2 for c in self.mode.columns], np.diff(self.ends, prepend=0))
        self.of_x, self.cross = (self.U.T * omega) @ self.U + self.precision, weighted @ self.U
        self.of_u = (weighted @ self.Z + sparse.diags_array(self.of_prior)).tocsr()

    def move(self, score: np.ndarray, omega: np.ndarray, fit: Callable[[np.ndarray], float]) -> bool:
        """A step of Newton's method, halved while it lowers `fit` plus the prior. Returns whether it was small."""
        self._weigh(omega)
        Q = sparse.block_array([[sparse.csr_array(self.of_x), self.cross.T], [self.cross, self.of_u]], format="csr")
        slope = np.append(
            self.U.T @ score + self.pull - self.precision @ self.x, self.Z.T @ score - self.of_prior * self.u
        )
        step = _solve(Q, slope)
        dx, du = np.split(step, [len(self.x)])
        change = self.U @ dx + self.Z @ du

        def height(length: float) -> float:
            x, u = self.x + length * dx, self.u + length * du
            return fit(self.eta + length * change) + (self.pull - self.precision @ x / 2) @ x - self.of_prior @ u**2 / 2

        floor = height(0) - 1
        if length := next((length for length in 0.5 ** np.arange(30) if height(length) > floor), 0):
            self.x, self.u, self.eta = self.x + length * dx, self.u + length * du, self.eta + length * change
        return self._move_scales() and step @ slope < 0.1 + 0.01 * len(self.u)

    def _move_scales(self) -> bool:
        """A step of EM for the sds, and each row's variance. Returns whether the sds have settled."""
        settled, self.variance = True, np.vecdot(self.U @ np.linalg.inv(self.of_x), self.U)
        eliminated = self._eliminate()
        for column, effects in zip(self.mode.columns, np.split(self.u, self.ends), strict=False):
            z, information, _ = eliminated[column]
            column.effects, variances = effects, 1 / (information + column.sd**-2)
            self.variance += z**2 * variances[column.codes]
            if scale := column.scale:
                squares = effects @ effects + variances.sum()
                sd = np.exp(scale.best(-len(effects) * scale.grid - squares * np.exp(-2 * scale.grid) / 2))
                settled, column.sd = settled and abs(sd / column.sd - 1) < 0.025, sd
        return settled

    def _eliminate(self) -> dict[Column, tuple[np.ndarray, np.ndarray, dict[Column, np.ndarray]]]:
        """Integrate the columns out, the last first. Each gives what is left of its z, its levels' information, and
        their coupling to its parents. Columns that cross it count as known."""
        left, found = {column: column.z for column in self.mode.columns}, {}
        for column in reversed(self.mode.columns):
            z, weighted = left[column], self.omega * column.z
            information = np.maximum(column.total(weighted * z), 0)
            couplings = {parent: column.total(weighted * left[parent]) for parent in column.parents}
            for parent, coupling in couplings.items():
                left[parent] = left[parent] - z * (coupling / (information + column.sd**-2))[column.codes]
            found[column] = z, information, couplings
        return found

    def finish(self, escapes: list[np.ndarray]) -> None:
        """Write the results into the mode. `escapes` are the family's, if they concern this predictor."""
        mode, follow = self.mode, np.zeros_like(self.cross)
        self._weigh(self.omega)
        for j, right in enumerate(self.cross.T if mode.columns else ()):
            follow[:, j] = _solve(self.of_u, right)  # how the effects make up for a move in x
        rest = self.U - self.Z @ follow
        precision = (rest.T * self.omega) @ rest + (follow.T * self.of_prior) @ follow + self.precision
        precision += np.vecdot(rest, rest).max() / (_WIDEST * self.size) ** 2 * np.eye(len(self.x))
        follows = dict(zip(mode.columns, np.split(follow @ mode.root, self.ends), strict=False))
        mode.coefficients, mode.root = mode.coefficients + self.T @ self.x, np.linalg.cholesky(precision).T @ mode.root
        for column, (_, information, couplings) in self._eliminate().items():
            own = information + column.sd**-2
            pull, by_coefficients = own * column.effects, own[:, None] * follows[column]
            for parent, holder in column.parents.items():
                pull += couplings[parent] * parent.effects[holder]
                by_coefficients += couplings[parent][:, None] * follows[parent][holder]
            weight = np.where(column.is_one_sided(escapes), _ONE_SIDED, 1.0)
            couplings = {parent: weight * coupling for parent, coupling in couplings.items()}
            evidence = Evidence(weight * information, weight * pull, weight[:, None] * by_coefficients, couplings)
            mode.evidence[column] = evidence


class _Auxiliary:
    """The family's other parameter, where it is a single number."""

    size, variance = 1.0, np.zeros(1)

    def __init__(self, specification: Specification, start: float) -> None:
        auxiliary, prior, power = (
            specification.family.auxiliary,
            specification.auxiliary_prior,
            1 + specification.prior_is_on_square,
        )
        assert auxiliary and prior
        self.eta, self.scale = np.array([start]), Scale(prior, start, lambda x: auxiliary.link.inverse(x) ** power)

    def move(self, score: np.ndarray, omega: np.ndarray, fit: Callable[[np.ndarray], float]) -> bool:
        """A step of Newton's method, damped so that the likelihood moves it by at most 1."""
        steps, slope, before = self.scale.grid - self.eta, score.sum(), self.eta
        self.eta = np.array([self.scale.best(slope * steps - (omega.sum() + abs(slope)) * steps**2 / 2)])
        return abs(self.eta - before)[0] < 0.025


def _visit(
    specification: Specification, predictors: list[_Predictor | _Auxiliary], own: _Predictor | _Auxiliary
) -> bool:
    """Move one predictor, by each row's slope and curvature averaged over the uncertainty of all of them.

    At a joint mode instead, the effects could fit every row while sigma vanished. The three-point Gauss-Hermite rule
    turns these averages into plain differences.
    """
    h = np.clip(np.sqrt(3 * own.variance), 1e-4 * own.size, 3 * own.size)
    sides = np.array([-1, 1] if any(other.variance.any() for other in predictors if other is not own) else [0])[
        :, None, None
    ]
    around = [other.eta + sides * np.minimum(np.sqrt(other.variance), 2 * other.size) for other in predictors]

    def log_likelihoods(eta: np.ndarray) -> np.ndarray:
        around[predictors.index(own)] = eta + np.array([[[-1], [0], [1]]]) * h
        return specification.family.log_likelihood(specification.outcome, around).mean(axis=0)

    below, at, above = log_likelihoods(own.eta)
    score, omega = np.nan_to_num([(above - below) / (2 * h), (2 * at - above - below) / h**2], posinf=0, neginf=0)
    return own.move(score, np.maximum(omega, 0), lambda eta: log_likelihoods(eta).sum(axis=1) @ [1, 4, 1] / 6)


def find_modes(specification: Specification) -> tuple[list[Mode], float]:
    """Each component's mode, and a scalar auxiliary parameter's on its link's scale."""
    modes = [Mode(specification, component) for component in specification.components]
    auxiliary = specification.family.auxiliary_centre(specification.outcome)[0]
    if specification.family.is_bounded:  # the mode may lie on the bound
        return modes, auxiliary
    fitted = [_Predictor(mode) for mode in modes]
    predictors: list[_Predictor | _Auxiliary]
    predictors = [*fitted, *([_Auxiliary(specification, auxiliary)] if specification.auxiliary_name else [])]
    with np.errstate(all="ignore"):
        for _ in range(_MOST_ROUNDS):
            settled = [_visit(specification, predictors, own) for own in predictors]
            if all(settled):
                break
    escapes = specification.family.escapes(specification.outcome)
    for predictor in fitted:
        predictor.finish([] if predictor.mode.component.parameter else escapes)
    return modes, predictors[-1].eta[0]
