"""A rough Gaussian approximation to the posterior, which sets the coordinates in which NUTS moves.

It comes from a short pilot run of split HMC. Errors here cost speed and never accuracy.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from auglm.numerics.blas import single_threaded_blas
from auglm.sampling.core.pack import Place, pack
from auglm.sampling.refusals import has_room_for_curvatures
from auglm.sampling.sampler import Sampler
from auglm.sampling.split_hmc.expansion import expand
from auglm.sampling.threads import Threads
from auglm.sampling.tuning.modes import find_modes
from auglm.sampling.tuning.warm_up import start_chains, warm_up
from auglm.specification.exact_fits import exact_fit
from auglm.specification.specification import Specification
from auglm.terms.gaussian import DenseGaussian, GroupedGaussian, OrderedGaussian, PenalisedGaussian, holders, scales_of

_TUNE, _DRAWS = 120, 40
_WIDEST = 5  # in sizes of the predictor: how far a unit step may move a row, even where the data leave it open
_ONE_SIDED = 0.4  # the weight of a level whose likelihood has no peak: its effect's spread goes on growing with the sd


class Evidence(NamedTuple):
    """What the data say of one column's effects u, given the coefficients and the columns that it is nested in.

    Each level's log-likelihood is about `pull * u - information * u**2 / 2`. From `pull` go `by_coefficients` times
    the coefficients' distance from their guess, and each of `by_columns` times that column's effect.
    """

    information: np.ndarray
    pull: np.ndarray
    by_coefficients: np.ndarray
    by_columns: dict[GroupColumn, np.ndarray]


@dataclass(eq=False)
class GroupColumn:
    """One column of a group term. Its effects are taken to be independent of the term's other columns."""

    term: str
    position: int
    codes: np.ndarray
    z: np.ndarray
    effects: np.ndarray
    sd: float
    parents: dict[GroupColumn, np.ndarray] = field(default_factory=dict)
    """The earlier columns that it is nested in, each with the level that holds each of its own."""

    rotation: np.ndarray | None = None
    """If set, `effects` and the evidence are for `rotation.T` times the term's own effects."""

    def matrix(self, omega: np.ndarray) -> sparse.csr_array:
        """(row, level), for rows of this curvature."""
        return sparse.csr_array((self.z, (np.arange(len(omega)), self.codes)), (len(omega), len(self.effects)))

    def total(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes, rows, len(self.effects))

    def is_one_sided(self, escapes: list[np.ndarray]) -> np.ndarray:
        """For each level, whether all of its rows fit ever better as its effect goes one way."""
        turn = np.sign(self.z)
        agree = [np.abs(self.total(signs * turn)) == self.total(np.abs(turn)) for signs in escapes]
        return np.all(agree, axis=0) if escapes else np.zeros(len(self.effects), bool)


@dataclass(eq=False)
class PenalisedColumns(GroupColumn):
    """A penalised term's columns X, turned so that the rows inform each one's effect separately, like a level's."""

    X: np.ndarray = field(kw_only=True)

    def matrix(self, omega: np.ndarray) -> sparse.csr_array:
        self.rotation = np.linalg.eigh((self.X.T * omega) @ self.X)[1]
        self.X, self.effects = self.X @ self.rotation, self.effects @ self.rotation
        return sparse.csr_array(self.X)

    def total(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.X**2

    def is_one_sided(self, escapes: list[np.ndarray]) -> np.ndarray:
        return np.zeros(len(self.effects), bool)


def _prior_root(dense: DenseGaussian, size: float) -> np.ndarray:
    """A root of the coefficients' prior precision. Where a scale is unknown, the prior counts as much as one row."""
    rows, units = [dense.normal[:, :-1]], np.eye(dense.X.shape[1])
    for own, mixture in dense.mixtures:
        one_row = np.sqrt(np.mean(dense.X[:, own] ** 2, axis=0)) / size
        rows.append(units[own] * np.c_[np.where(one_row, one_row, 1) if mixture.shared else 1 / mixture.scale])
    return np.vstack(rows)


class Guess:
    """One predictor's approximation. Until it has weighed the rows, it knows only where its terms lie."""

    def __init__(self, places: list[Place], positions: np.ndarray, size: float) -> None:
        first, *groups = places
        dense = first.gaussian
        if isinstance(dense, OrderedGaussian):  # like coefficients with no rows, since only their values are guessed
            k = len(dense.counts)
            dense = DenseGaussian(dense.name, np.empty((0, k)), np.eye(k), np.zeros(k), dense.normal)
        assert isinstance(dense, DenseGaussian)
        self.places = [first, *sorted(groups, key=lambda place: place.read(positions)[0].shape[1])]
        """Each group term comes after any that it is nested in."""
        self.dense, self.coefficients = dense, first.read(positions)[0].mean(axis=0)
        self.prior_root = _prior_root(self.dense, size)
        self.global_scales = np.exp(first.read(positions)[1].mean(axis=0))
        self.root = (
            np.linalg.qr(np.vstack([self.dense.X / size, self.prior_root]), mode="r")
            if self.dense.mixtures
            else self.dense.conditioning
        )
        """R, where R'R is the coefficients' precision with the effects integrated out."""
        self.columns: list[GroupColumn] = []
        self.evidence: dict[GroupColumn, Evidence] = {}
        self.theta = {place.gaussian.name: place.read(positions)[1].mean(axis=0) for place in groups}
        for place in self.places[1:]:
            if isinstance(place.gaussian, PenalisedGaussian):
                self._add_penalised(place.gaussian, *place.read(positions))
            else:
                assert isinstance(place.gaussian, GroupedGaussian)
                if not place.gaussian.structure:  # NUTS moves those effects as their prior has them
                    self._add_columns(place.gaussian, *place.read(positions))

    def _add_penalised(self, gaussian: PenalisedGaussian, b: np.ndarray, theta: np.ndarray) -> None:
        no_codes, ones = np.empty(0, int), np.ones(len(gaussian.Z))
        effects, sd = b.mean(axis=0)[:, 0], float(np.exp(theta).mean())
        self.columns.append(PenalisedColumns(gaussian.name, 0, no_codes, ones, effects, sd, X=gaussian.Z))

    def _add_columns(self, gaussian: GroupedGaussian, b: np.ndarray, theta: np.ndarray) -> None:
        if gaussian.precision is None:
            sds = scales_of(theta, gaussian.blocks)[0].mean(axis=0)
        else:
            sds = np.sqrt(np.linalg.inv(gaussian.precision).diagonal())
        for j, (z, effects) in enumerate(zip(gaussian.Z.T, b.mean(axis=0).T, strict=True)):
            column = GroupColumn(gaussian.name, j, gaussian.codes, z, effects, float(sds[j]))
            for earlier in (other for other in self.columns if len(other.codes)):
                if (holder := holders(gaussian.codes, gaussian.levels, earlier.codes)) is not None:
                    column.parents[earlier] = holder
            self.columns.append(column)

    def weigh_rows(self, omega: np.ndarray, size: float, escapes: list[np.ndarray]) -> None:
        """Set `root` and `evidence` from each row's curvature. `escapes` are the family's, if they concern it."""
        (n, p), T, levels = self.dense.X.shape, np.linalg.inv(self.root), [len(c.effects) for c in self.columns]
        blocks = [column.matrix(omega) for column in self.columns]
        U, Z = self.dense.X @ T, sparse.hstack([sparse.csr_array((n, 0)), *blocks], format="csr")
        of_prior, weighted = np.repeat([c.sd**-2 for c in self.columns], levels), Z.T * omega
        Q, follow = (weighted @ Z + sparse.diags_array(of_prior)).tocsr(), weighted @ U
        # How the effects make up for a move in the coefficients. A factor of Q would be dense for crossed groups.
        for right in follow.T if self.columns else ():
            right[:] = cg(Q, right, rtol=1e-8, maxiter=200, M=sparse.diags_array(1 / Q.diagonal()))[0]
        rest, prior = U - Z @ follow, self.prior_root @ T
        precision = (rest.T * omega) @ rest + (follow.T * of_prior) @ follow + prior.T @ prior
        precision += (1e-4 / n + np.vecdot(rest, rest).max() / (_WIDEST * size) ** 2) * np.eye(p)
        follows = dict(zip(self.columns, np.split(follow @ self.root, np.cumsum(levels, dtype=int)), strict=False))
        self.root = np.linalg.cholesky(precision).T @ self.root

        left = {column: column.z for column in self.columns}
        for column in reversed(self.columns):  # each is integrated out in turn; columns that cross it count as known
            weighted = omega * column.z
            information = np.maximum(column.total(weighted * left[column]), 0)
            own = information + column.sd**-2
            pull, by_coefficients, couplings = own * column.effects, own[:, None] * follows[column], {}
            for parent, holder in column.parents.items():
                couplings[parent] = coupling = column.total(weighted * left[parent])
                left[parent] = left[parent] - left[column] * (coupling / own)[column.codes]
                pull += coupling * parent.effects[holder]
                by_coefficients += coupling[:, None] * follows[parent][holder]
            weight = np.where(column.is_one_sided(escapes), _ONE_SIDED, 1.0)
            couplings = {parent: weight * coupling for parent, coupling in couplings.items()}
            evidence = Evidence(weight * information, weight * pull, weight[:, None] * by_coefficients, couplings)
            self.evidence[column] = evidence


@single_threaded_blas()
def guess_posterior(specification: Specification) -> list[Guess]:
    """One guess for each predictor. There is no pilot run where the mode may lie on a bound or in a spike."""
    packed, family = pack(specification, scheme=None), specification.family
    system, omega = packed.system, None
    positions = system.start[None]
    if not family.is_bounded and has_room_for_curvatures(system) and not exact_fit(specification):
        sampler, positions = Sampler(system), np.empty((_DRAWS, len(system.start)))
        modes = find_modes(sampler)[:1]
        chains = start_chains(sampler, modes[0], [np.random.SeedSequence(0)])
        with Threads(cores=1, progressbar=False) as threads:
            sampler.advance(
                chains[0],
                warm_up(sampler, modes, chains, _TUNE, threads)._replace(transitions_per_draw=1),
                positions,
                threads.stop,
            )
        omega = np.empty_like(system.offset)
        omega[:, packed.row_order] = np.maximum(np.einsum("mmn->mn", expand(system, positions).omega), 0)
    guesses = []
    for m, predictor in enumerate(specification.predictors):
        guesses.append(
            Guess([place for place in packed.places if place.term in predictor.terms], positions, predictor.size)
        )
        if omega is not None and not predictor.is_constant:
            escapes = family.escapes(specification.outcome) if predictor.parameter.is_main else []
            guesses[m].weigh_rows(omega[m], predictor.size, escapes)
    return guesses
