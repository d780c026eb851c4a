"""From a specification to the samplers' arrays, and from their positions back to named parameters."""

from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from auglm.families.augmentations import Scheme
from auglm.priors.density import Density, as_rows
from auglm.sampling.core.eigenvectors import diagonalised, has_dense_structure
from auglm.sampling.core.pack_thresholds import with_thresholds
from auglm.sampling.core.shrunk import basis, is_wide, shrunk_origin, shrunk_records
from auglm.sampling.core.system import NO_FACTOR, Coefficients, Effects, System
from auglm.specification.specification import Predictor, Specification
from auglm.specification.start import known_offset, starting_coefficients
from auglm.terms.base import Posterior, Term
from auglm.terms.gaussian import AnyGaussian, DenseGaussian, GroupedGaussian, OrderedGaussian, PenalisedGaussian


class Place(NamedTuple):
    """Where a term lies in a position. Its b is `origin + T @ position[b]`; effects mostly need neither."""

    term: Term
    gaussian: AnyGaussian | OrderedGaussian
    b: slice
    theta: slice
    origin: np.ndarray = np.empty(0)
    T: np.ndarray = np.empty((0, 0))

    def read(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The term's b and theta, from positions on the last axis. Effects with no T are views."""
        b, theta = positions[..., self.b], positions[..., self.theta]
        if isinstance(self.gaussian, GroupedGaussian | PenalisedGaussian):
            b = b @ self.T.T if len(self.T) else b
            return b.reshape(*b.shape[:-1], self.gaussian.levels, sum(self.gaussian.blocks)), theta
        if isinstance(self.gaussian, DenseGaussian) and self.gaussian.mixtures:  # T is mostly the identity
            plain, values = self.gaussian.plain, np.empty(b.shape)
            values[..., plain], values[..., self.gaussian.shrunk] = b @ self.T[plain].T, b[..., len(plain) :]
            return np.add(values, self.origin, out=values), theta
        return self.origin + b @ self.T.T, theta


@dataclass(frozen=True, eq=False)
class Packed:
    specification: Specification
    system: System
    places: list[Place]
    row_order: np.ndarray | slice
    """The specification's rows, as the system orders them."""

    def unpack(self, positions: np.ndarray) -> Posterior:
        """From positions on the last axis to the specification's variables."""
        found: Posterior = {}
        for place in self.places:
            found |= place.term.report(*place.read(positions))
        return {variable.name: found[variable.name] for variable in self.specification.variables}


def pack(specification: Specification, scheme: Scheme | None) -> Packed:
    """For Gibbs sweeps with `scheme`, or for split HMC without one."""
    *rest, last = specification.predictors
    if not (size := len(last.parameter.thresholds)):
        return _Packer(specification, scheme).finish()
    packed, (term,) = _Packer(replace(specification, predictors=tuple(rest)), scheme, size).finish(), last.terms
    gaussian, slopes = term.gaussian(last.design(specification.rows)), packed.places[0]
    assert isinstance(gaussian, OrderedGaussian)
    classes = specification.outcome.y[packed.row_order].astype(np.int64)
    system, origin, T = with_thresholds(packed.system, gaussian, classes, slopes.origin, slopes.T)
    places = [*packed.places, Place(term, gaussian, slice(0, slopes.b.stop), slice(0), origin, T)]
    return Packed(specification, system, places, packed.row_order)


def _row_order(codes: np.ndarray) -> np.ndarray | slice:
    """Sums into one level's entry wait for each other, so rows that come group by group are dealt out in turn."""
    n = codes.shape[1]
    if not ((codes[:, 1:] == codes[:, :-1]).sum(axis=1) > n / 2).any():
        return slice(None)
    dealt = np.arange(-(-n // 8) * 8).reshape(8, -1).T.ravel()
    return dealt[dealt < n]


def _columns(gaussian: AnyGaussian) -> np.ndarray:
    return gaussian.X if isinstance(gaussian, DenseGaussian) else gaussian.Z


def _size(gaussian: AnyGaussian) -> int:
    """Of its b, and of its local scales, which follow."""
    if isinstance(gaussian, DenseGaussian):
        return gaussian.X.shape[1] + len(gaussian.shrunk)
    return sum(gaussian.blocks) * gaussian.levels


def _key(gaussian: AnyGaussian) -> int:
    """The same for the classes of a categorical response, if they can share their columns and their basis."""
    return id(gaussian if isinstance(gaussian, DenseGaussian) and gaussian.mixtures else _columns(gaussian))


class _Packer:
    """Lays the terms out one after another, after so many `reserved` entries of the position."""

    def __init__(self, specification: Specification, scheme: Scheme | None, reserved: int = 0) -> None:
        self.specification, self.scheme, rows = specification, scheme, specification.rows
        self.has_thresholds = bool(reserved)
        self.conjugate = bool(scheme) and specification.is_conjugate
        self.predictors = specification.predictors[:1] if self.conjugate else specification.predictors
        gaussians = [[cast(AnyGaussian, term.gaussian(c.design(rows))) for term in c.terms] for c in self.predictors]
        widths = {_key(g): _columns(g).shape[1] for own in gaussians for g in own}
        self.first_column = dict(zip(widths, np.cumsum([0, *widths.values()]).tolist(), strict=False))
        self.bases: dict[int, np.ndarray] = {}
        self.values = np.empty((sum(widths.values()), len(rows)))
        self.y = np.array(specification.family.statistics(specification.outcome), float, order="C")
        self.offset = np.empty((len(self.predictors), len(rows)))
        self.start, self.filled = np.zeros(reserved + sum(_size(g) for own in gaussians for g in own)), reserved
        self.codes: list[np.ndarray] = []
        self.levels: list[int] = []
        self.coefficients: list[Coefficients] = []
        self.effects: list[Effects] = []
        self.theta_priors: list[Density] = []
        self.theta_start: list[float] = []
        self.places: list[Place] = []
        for m, (predictor, own) in enumerate(zip(self.predictors, gaussians, strict=True)):
            self.offset[m] = known = known_offset(predictor.design(rows).offset, own)
            for term, gaussian in zip(predictor.terms, own, strict=True):
                if isinstance(gaussian, DenseGaussian):
                    self.add_coefficients(
                        m, term, gaussian, starting_coefficients(specification, predictor, gaussian, known)
                    )
                elif isinstance(gaussian, PenalisedGaussian):
                    self.add_penalised(m, term, gaussian)
                else:
                    self.add_effects(m, term, gaussian)
                self.filled += _size(gaussian)

    def add_coefficients(self, m: int, term: Term, gaussian: DenseGaussian, start: np.ndarray) -> None:
        """In a basis where posterior sds are near one, and from an origin so near that squares cannot cancel."""
        X, p, key, normal = gaussian.X, len(start), _key(gaussian), gaussian.normal
        column, own = self.first_column[key], slice(self.filled, self.filled + p)
        wide = is_wide(gaussian) and not self.has_thresholds  # their prior depends on every slope
        in_core = len(gaussian.plain) if wide else p
        if key not in self.bases:
            self.bases[key] = basis(gaussian, self.predictors[m].size, wide)
            np.matmul(self.bases[key].T, X.T, out=self.values[column : column + p])
        T = self.bases[key]
        root = normal[:, :p] @ T
        step = root.T @ (normal[:, p] - normal[:, :p] @ start)
        if self.conjugate:
            step += (
                self.values[column : column + p]
                @ ((self.y[0] - self.offset[m] - X @ start) * (w := self.specification.outcome.weights) / w.mean())
                / self.predictors[m].size ** 2
            )
        of_shrunk = shrunk_origin(gaussian, start)
        step[len(gaussian.plain) :] = of_shrunk - start[gaussian.shrunk]
        if not self.conjugate:  # at the origin, the likelihood may not be finite
            self.start[own] = -step
        origin = start + T @ step
        origin[gaussian.shrunk] = of_shrunk  # to the last digit
        self.offset[m] += X @ origin
        precision = root.T[:in_core] @ np.column_stack([root[:, :in_core], normal[:, p] - normal[:, :p] @ origin])
        densities = tuple(d.transformed(-origin[j] / T[j, j], 1 / T[j, j]) for j, d in enumerate(gaussian.densities))
        first_theta = len(self.start) + len(self.theta_priors)
        shrunk = shrunk_records(gaussian, origin, self.add_global_scale)
        self.start[own.stop : own.stop + len(shrunk)] = shrunk["typical"]
        if wide:
            shrunk["at"] = shrunk["values"] = np.arange(len(shrunk))
            first, no_prior = self.filled + in_core, np.empty((len(shrunk), 0))
            self.coefficients += [
                Coefficients(m, column, self.filled, precision, basis=T[gaussian.plain, :in_core]),
                Coefficients(m, column + in_core, first, no_prior, shrunk=shrunk, local=own.stop, is_wide=True),
            ]
        else:
            self.coefficients.append(Coefficients(m, column, self.filled, precision, densities, T, shrunk, own.stop))
        theta = slice(first_theta, len(self.start) + len(self.theta_priors))
        self.places.append(Place(term, gaussian, own, theta, origin, T))

    def add_global_scale(self, density: Density) -> int:
        """Returns its entry in theta."""
        self.add_theta((density,), (max(density.mean, density.location),))
        return len(self.theta_priors) - 1

    def add_effects(self, m: int, term: Term, gaussian: GroupedGaussian) -> None:
        factor, width, column = self.factor_of(gaussian), gaussian.Z.shape[1], self.first_column[_key(gaussian)]
        self.values[column : column + width] = gaussian.Z.T
        first, theta = self.filled, len(self.theta_priors)
        for k in gaussian.blocks:
            self.effects.append(
                Effects(m, column, factor, first, width, k, theta, gaussian.precision, structure=gaussian.structure)
            )
            column, first, theta = column + k, first + k, theta + self.effects[-1].theta_size
        own = slice(self.filled, self.filled + _size(gaussian))
        self.places.append(Place(term, gaussian, own, self.add_theta(gaussian.densities, gaussian.start)))

    def add_penalised(self, m: int, term: Term, gaussian: PenalisedGaussian) -> None:
        width, column, first = gaussian.levels, self.first_column[id(gaussian.Z)], self.filled
        self.values[column : column + width] = gaussian.Z.T
        self.effects.append(Effects(m, column, NO_FACTOR, first, 1, 1, len(self.theta_priors), columns=width))
        theta = self.add_theta(gaussian.densities, gaussian.start)
        self.places.append(Place(term, gaussian, slice(first, first + width), theta))

    def add_theta(self, densities: tuple[Density, ...], start: tuple[float, ...]) -> slice:
        first = len(self.start) + len(self.theta_priors)
        self.theta_priors += densities
        self.theta_start += start
        return slice(first, first + len(densities))

    def scale_rows(self) -> float | None:
        """Times √weight/se, every row has the same variance. Returns the sum of the weights, if there are any."""
        outcome = self.specification.outcome
        if (se := outcome.additions.se) is None and outcome.additions.weights is None:
            return None
        for array in (self.y[0], self.offset, self.values):
            array *= np.sqrt(outcome.weights) / (1 if se is None else se)
        return float(outcome.weights.sum())

    def add_sigma(self, noise: Predictor) -> int:
        """Returns its entry in theta."""
        (term,), centre = noise.terms, noise.parameter.centre
        gaussian = cast(DenseGaussian, term.gaussian(noise.design(self.specification.rows)))
        residual_sd = np.std(self.y[0] - self.offset[0]) / np.sqrt(
            self.specification.outcome.weights.mean()
        ) + 1e-6 * np.exp(centre)
        start = np.log(residual_sd) if self.y.shape[1] > 2 * sum(c.size for c in self.coefficients) else centre
        self.places.append(
            Place(term, gaussian, self.add_theta(gaussian.densities, (start,)), slice(0), np.zeros(1), np.eye(1))
        )
        return len(self.theta_priors) - 1

    def factor_of(self, gaussian: GroupedGaussian) -> int:
        for factor, codes in enumerate(self.codes):
            if self.levels[factor] == gaussian.levels and np.array_equal(codes, gaussian.codes):
                return factor
        self.codes.append(gaussian.codes)
        self.levels.append(gaussian.levels)
        return len(self.codes) - 1

    def finish(self) -> Packed:
        total_weight, noise = self.scale_rows() if self.conjugate else None, self.specification.predictors[1:]
        sigma = self.add_sigma(noise[0]) if self.conjugate and noise else None
        codes = np.array(self.codes, np.uint32).reshape(len(self.codes), self.y.shape[1])
        order = _row_order(codes)
        for row in () if isinstance(order, slice) else (*self.y, *self.offset, *self.values, *codes):
            row[:] = row[order]
        system = System(
            family=self.specification.family,
            scheme=self.scheme,
            y=self.y,
            offset=self.offset,
            values=self.values,
            codes=codes,
            levels=tuple(self.levels),
            coefficients=tuple(self.coefficients),
            effects=tuple(self.effects),
            theta_priors=as_rows(self.theta_priors),
            start=np.append(self.start, self.theta_start),
            sizes=tuple(predictor.size for predictor in self.predictors),
            constant=tuple(predictor.is_constant for predictor in self.predictors),
            main=tuple(m for m, predictor in enumerate(self.predictors) if predictor.parameter.is_main),
            sigma=sigma,
            has_known_noise=self.conjugate and not noise,
            total_weight=total_weight,
        )
        if has_dense_structure(system):
            system, T = diagonalised(system)
            self.places = [p._replace(T=T) if isinstance(p.gaussian, GroupedGaussian) else p for p in self.places]
        return Packed(self.specification, system, self.places, order)
