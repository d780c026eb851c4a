"""From a specification to the samplers' arrays, and from their positions back to named parameters."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from auglm.families.augmentations import Scheme
from auglm.formula.arrays import GroupTerm
from auglm.sampling.core.scalar_priors import partial_correlation_priors, scalar_prior, table
from auglm.sampling.core.system import Coefficients, Effects, System
from auglm.specification.specification import Component, Posterior, Specification
from auglm.specification.start import conditioning_root, known_offset, starting_coefficients
from auglm.terms.coefficient_priors import gaussian_root
from auglm.terms.group_priors import GroupPrior


class _Basis(NamedTuple):
    """coefficients = origin + T @ position[first:first + p]."""

    name: str
    first: int
    origin: np.ndarray
    T: np.ndarray


class _Term(NamedTuple):
    component: Component
    term: GroupTerm
    blocks: list[Effects]
    prior: GroupPrior


@dataclass(frozen=True, eq=False)
class Packed:
    specification: Specification
    system: System
    bases: list[_Basis]
    terms: list[_Term]
    auxiliary: int | None
    row_order: np.ndarray | slice
    """The specification's rows, as the system orders them."""

    def unpack(self, positions: np.ndarray) -> Posterior:
        """Positions on the last axis, to the specification's variables. Effects are views where they can be."""
        found = {b.name: b.origin + positions[..., b.first : b.first + len(b.T)] @ b.T.T for b in self.bases}
        name, auxiliary = self.specification.auxiliary_name, self.specification.family.auxiliary
        if name and auxiliary:
            found[name] = auxiliary.link.inverse(positions[..., self.auxiliary])
        theta = positions[..., self.system.first_theta :]
        for component, term, blocks, prior in self.terms:
            shape = (len(term.levels), len(term.columns))
            effects = positions[..., blocks[0].first :][..., : np.prod(shape)].reshape(*positions.shape[:-1], *shape)
            if prior.known:
                found[component.name("effects", term)] = effects + gaussian_root(prior.known, shape[1])[0]
                continue
            found[component.name("effects", term)] = effects if prior.basis is None else effects @ prior.basis.T
            own = [(theta[..., block.theta :][..., : block.theta_size], block.k) for block in blocks]
            sd = np.exp(np.concatenate([x[..., :k] for x, k in own], axis=-1))
            cor = np.concatenate([_correlations(x, k) for x, k in own], axis=-1)
            found[component.name("sd", term)], found[component.name("cor", term)] = prior.own_scales(term, sd, cor)
        return {variable.name: found[variable.name] for variable in self.specification.variables}


def covariance_factor(theta: np.ndarray, k: int) -> np.ndarray:
    """The Cholesky factor of a block's covariance, from its entries of theta on the last axis."""
    x = np.zeros((*theta.shape[:-1], k, k))
    x[..., *np.tril_indices(k, -1)] = theta[..., k:]
    lengths = np.exp(theta[..., :k, None]) * np.cosh(x) / np.cumprod(np.cosh(x), axis=-1)
    return (np.tanh(x) + np.eye(k)) * lengths


def _correlations(theta: np.ndarray, k: int) -> np.ndarray:
    """Those below the diagonal, row by row, from a block's entries of theta."""
    R, (rows, columns) = covariance_factor(theta, k) * np.exp(-theta[..., :k, None]), np.tril_indices(k, -1)
    return np.vecdot(R[..., rows, :], R[..., columns, :])


def pack(specification: Specification, scheme: Scheme | None) -> Packed:
    """With the conjugate scheme, sigma joins theta; else a scalar auxiliary parameter is a predictor of its own."""
    return _Packer(specification, specification.is_conjugate and scheme is not None).finish()


def _row_order(codes: np.ndarray) -> np.ndarray | slice:
    """Sums into one level's entry wait for each other, so rows that come group by group are dealt out in turn."""
    n = codes.shape[1]
    if not ((codes[:, 1:] == codes[:, :-1]).sum(axis=1) > n / 2).any():
        return slice(None)
    dealt = np.arange(-(-n // 8) * 8).reshape(8, -1).T.ravel()
    return dealt[dealt < n]


def _columns_key(component: Component) -> tuple:
    return component.parameter, *(prior.basis is None for prior in component.group_priors)


class _Packer:
    """Lays the parameters out one after another, with theta last."""

    def __init__(self, specification: Specification, conjugate: bool) -> None:
        self.specification, self.conjugate = specification, conjugate
        self.y = np.ascontiguousarray(specification.family.statistics(specification.outcome), dtype=float)
        components, rows = specification.components, specification.rows
        self.offset = np.zeros((len(components) + bool(specification.auxiliary_name), len(rows)))
        designs = {_columns_key(component): component.predictor(rows) for component in components}
        width = sum(len(d.columns) + sum(len(term.columns) for term in d.groups) for d in designs.values())
        self.values = np.ones((width + 1, len(rows)))  # the last stays ones, for a scalar auxiliary parameter
        self.filled = self.size = 0
        self.codes: list[np.ndarray] = []
        self.levels: list[int] = []
        self.coefficients: list[Coefficients] = []
        self.theta_priors: list[dict[str, float]] = []
        self.starts: list[tuple[int, np.ndarray]] = []
        self.theta_start: list[float] = []
        self.bases: list[_Basis] = []
        self.terms: list[_Term] = []

        shared: dict[tuple, tuple[np.ndarray, int]] = {}  # the classes of a categorical share their columns
        for m, component in enumerate(components):
            design = designs[key := _columns_key(component)]
            if key not in shared:
                shared[key] = self.add_columns(component)
            T, row = shared[key]
            self.offset[m] = known_offset(design, component)
            self.add_coefficients(m, component, T, row)
            row += len(T)
            for term, prior in zip(design.groups, component.group_priors, strict=True):
                self.add_effects(m, component, term, prior, row)
                row += len(term.columns)

    def add_columns(self, component: Component) -> tuple[np.ndarray, int]:
        design, first = component.predictor(self.specification.rows), self.filled
        T = np.linalg.inv(conditioning_root(self.specification, component))
        np.matmul(T.T, design.X.T, out=self.values[first : first + len(T)])
        self.filled += len(T)
        for term, prior in zip(design.groups, component.group_priors, strict=True):
            self.values[self.filled : self.filled + len(term.columns)] = prior.columns(term).T
            self.filled += len(term.columns)
        return T, first

    def add_coefficients(self, m: int, component: Component, T: np.ndarray, row: int) -> None:
        X, prior, p = component.predictor(self.specification.rows).X, component.prior, len(T)
        origin = starting_coefficients(self.specification, component)
        # Measured from near the posterior, sums of squares cannot cancel.
        pull = (prior.root @ T).T @ (prior.shift - prior.root @ origin)
        if self.conjugate:
            pull += self.values[row : row + p] @ (self.y[0] - self.offset[m] - X @ origin) / component.size**2
        else:  # there the likelihood may not be finite
            self.starts.append((self.size, -pull))
        origin = origin + T @ pull
        self.offset[m] += X @ origin
        root, student = prior.root @ T, prior.student_rows
        gaussian = root.T @ np.column_stack([root, prior.shift - prior.root @ origin])
        student = np.column_stack([student[:, :p] @ T, student[:, p] - student[:, :p] @ origin, student[:, p + 1]])
        self.coefficients.append(Coefficients(m, row, self.size, gaussian, student, T))
        self.bases.append(_Basis(component.name("coefficients"), self.size, origin, T))
        self.size += p

    def add_effects(self, m: int, component: Component, term: GroupTerm, prior: GroupPrior, row: int) -> None:
        factor, width = self.factor_of(term), len(term.columns)
        blocks, column = [], 0
        if prior.known:
            root = gaussian_root(prior.known, width)[1]
            blocks.append(Effects(m, row, factor, self.size, width, width, -1, root.T @ root))
        for k in () if prior.known else term.blocks:
            blocks.append(Effects(m, row + column, factor, self.size + column, width, k, len(self.theta_priors)))
            self.theta_priors += [scalar_prior(sd) for sd in prior.sds[column : column + k]]
            self.theta_priors += partial_correlation_priors(k, prior.eta)
            self.theta_start += [*np.log(0.5 * prior.units[column : column + k]), *[0.0] * (k * (k - 1) // 2)]
            column += k
        self.terms.append(_Term(component, term, blocks, prior))
        self.size += width * len(term.levels)

    def factor_of(self, term: GroupTerm) -> int:
        for factor, codes in enumerate(self.codes):
            if self.levels[factor] == len(term.levels) and np.array_equal(codes, term.codes):
                return factor
        self.codes.append(term.codes)
        self.levels.append(len(term.levels))
        return len(self.codes) - 1

    def finish(self) -> Packed:
        specification, family = self.specification, self.specification.family
        start, auxiliary_priors, auxiliary_at = np.zeros(self.size), [], None
        for first, values in self.starts:
            start[first : first + len(values)] = values
        if family.auxiliary and specification.auxiliary_prior:
            link, on_square = family.auxiliary.link.name, specification.prior_is_on_square
            prior = scalar_prior(specification.auxiliary_prior, link, on_square)
            centre = family.auxiliary_centre(specification.outcome)[0]
            if self.conjugate:
                self.theta_priors.append(prior)
                residual_sd = np.std(self.y[0] - self.offset[0]) + 1e-6 * np.exp(centre)
                self.theta_start.append(np.log(residual_sd) if self.y.shape[1] > 2 * len(self.bases[0].T) else centre)
                auxiliary_at = -1
            else:
                no_prior = np.zeros((1, 2)), np.empty((0, 3))
                self.coefficients.append(Coefficients(len(self.offset) - 1, self.filled, self.size, *no_prior))
                start, auxiliary_priors, auxiliary_at = np.append(start, centre), [prior], self.size
        sizes = [component.size for component in specification.components] + [1.0]
        codes = np.array(self.codes, np.uint32).reshape(len(self.codes), self.y.shape[1])
        order = _row_order(codes)
        for row in () if isinstance(order, slice) else (*self.y, *self.offset, *self.values, *codes):
            row[:] = row[order]
        system = System(
            family=family,
            y=self.y,
            offset=self.offset,
            values=self.values,
            codes=codes,
            levels=tuple(self.levels),
            coefficients=tuple(self.coefficients),
            effects=tuple(block for term in self.terms for block in term.blocks),
            auxiliary_prior=table(auxiliary_priors),
            theta_priors=table(self.theta_priors),
            conjugate=self.conjugate,
            start=np.append(start, self.theta_start),
            sizes=tuple(sizes[: len(self.offset)]),
        )
        return Packed(specification, system, self.bases, self.terms, auxiliary_at, order)
