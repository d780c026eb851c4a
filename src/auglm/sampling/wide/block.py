"""One formula's shrunk coefficients when they outnumber the rows, for any family. They stay out of the Gaussian core.

A transition moves each local scale with its coefficient, in O(n) each. Then the coefficients whose prior leaves them
room to matter, and the formula's other coefficients, move together as in `conditional.py`: first with the global
scales and a conjugate model's sigma, and then alone. Every test uses the true likelihood.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from auglm.families.likelihood import Likelihood, compile_likelihood
from auglm.numerics.variates import Rng
from auglm.priors.density import log_density
from auglm.sampling.core.columns import predict
from auglm.sampling.core.gaussian import NO_PRECISION, Data
from auglm.sampling.core.layout import columns_of
from auglm.sampling.core.prior import KNOWN
from auglm.sampling.core.system import Coefficients, System
from auglm.sampling.split_hmc.expansion import expand
from auglm.sampling.split_hmc.local_scales import (
    Rows,
    draw_given_coefficients,
    draw_with_coefficients,
    total_log_likelihood,
)
from auglm.sampling.wide.conditional import WideConditional

_WALKS, _SLICES = 3, 2
"""In each transition: moves of theta, and of the whitened coefficients."""
_LEAST_STEP = 0.1
_FLAT = 1e-9
"""A direction with less prior precision than this is left to the core."""
_GIVEN_COEFFICIENTS = 0.1
"""The share of transitions that also draw λ | z, where a global scale keeps most priors narrow."""
_SELDOM = 0.2
"""The share of transitions that visit a negligible coefficient."""
_NO_PRIOR = np.empty((0, 1))


class WideTuning(NamedTuple):
    omega: np.ndarray
    kappa: np.ndarray
    """The Gaussian that stands in for each row; in a conjugate model, the row itself when sigma is 1."""
    curvature: np.ndarray
    """What they give for each coefficient."""
    theta: np.ndarray
    """Typical values."""
    steps: np.ndarray


class _Point(NamedTuple):
    given: WideConditional
    X: np.ndarray
    """The columns that move together, times their prior sds."""
    rest: np.ndarray
    """The predictor without those."""


def _normal_rows(y: np.ndarray, first: int, size: int, eta: np.ndarray, log_p: np.ndarray, score: np.ndarray) -> None:
    """The statistics are a response and its precision."""
    for i in range(size):
        residual = y[0, first + i] - eta[0, i]
        score[0, i] = y[1, first + i] * residual
        log_p[i] = -0.5 * score[0, i] * residual


@cache
def _normal_likelihood() -> Likelihood:
    return compile_likelihood(_normal_rows)


class WideBlock:
    def __init__(self, system: System, plain: Coefficients, wide: Coefficients) -> None:
        self.system, self.plain, self.wide, self.m = system, plain, wide, wide.predictor
        self.shrunk = shrunk = wide.shrunk.copy()
        shrunk["values"], shrunk["predictor"] = shrunk["values"] + wide.values, self.m
        self.X = system.values[wide.values :][: wide.size]
        self.W = columns_of(system, system.effects, system.coefficients)
        self.log_scale, self.slab_precision, self.centre, self.global_entry = (
            shrunk[field].copy() for field in ("log_scale", "slab_precision", "centre", "theta")
        )
        shared = self.global_entry[self.global_entry != KNOWN]
        self.has_global_scale = bool(len(shared))
        self.entries = np.union1d(shared, [system.sigma] * (system.sigma is not None)).astype(int)
        """Those of theta that it moves."""
        # The other coefficients are mean + root @ (standard normals), but for directions with a flat prior.
        precisions, directions = np.linalg.eigh(plain.gaussian[:, :-1])
        self.root = directions[:, precisions > _FLAT] / np.sqrt(precisions[precisions > _FLAT])
        self.plain_X = self.root.T @ system.values[plain.values :][: plain.size]

    def tuned(self, draws: np.ndarray) -> WideTuning:
        """From positions shaped (draw, parameter)."""
        system, theta = self.system, draws[:, self.system.first_theta :]
        if system.conjugate:
            omega, kappa = np.ones(system.y.shape[1]), system.y[0]
        else:
            expansion = expand(system, np.ascontiguousarray(draws[:: -(-len(draws) // 32)]))
            omega = np.abs(expansion.omega[self.m, self.m])
            omega += 1e-6 * omega.mean() + NO_PRECISION
            kappa = expansion.score[self.m] + omega * expansion.eta[self.m]
        steps = np.maximum(theta.std(axis=0), _LEAST_STEP)[self.entries]
        return WideTuning(omega, kappa, self.X**2 @ omega + NO_PRECISION, np.median(theta, axis=0), steps)

    @property
    def cost(self) -> float:
        """Of one transition, roughly in multiplications."""
        return self.X.size * (40 + 0.1 * _WALKS * self.X.shape[1]) + 3000 * len(self.X)


class WideUpdate:
    """One chain's transitions of a block."""

    def __init__(self, block: WideBlock, tuning: WideTuning, rng: Rng, position: np.ndarray) -> None:
        system, wide = block.system, block.wide
        self.block, self.tuning, self.position = block, tuning, position
        self.bits, self.rng, self.rows = rng, np.random.Generator(rng), Rows.like(system.offset)
        self.b, self.local = position[wide.places], position[wide.local :][: wide.size]
        self.theta = position[system.first_theta :]
        self.likelihood = _normal_likelihood() if system.conjugate else system.likelihood
        self.y = np.stack([system.y[0], np.ones_like(system.y[0])]) if system.conjugate else system.y

    @np.errstate(all="ignore")
    def run(self) -> None:
        block, system, rows = self.block, self.block.system, self.rows
        predict(block.W, self.position, system.offset, 0, len(rows.log_p), rows.eta)
        if self.rng.random() < _GIVEN_COEFFICIENTS or not block.has_global_scale:
            draw_given_coefficients(self.bits, block.shrunk, self.theta, self.local, self.b)
        data, curvature = Data(self.y, system.offset, block.W), self.tuning.curvature * self._set_noise(self.theta)
        draw_with_coefficients(
            self.bits,
            self.likelihood,
            data,
            block.shrunk,
            _NO_PRIOR,
            curvature,
            self.theta,
            self.local,
            self.b,
            rows,
            _SELDOM,
        )
        self._move_together()

    def _noise_precision(self, theta: np.ndarray) -> float:
        return 1.0 if (sigma := self.block.system.sigma) is None else np.exp(-2 * theta[sigma])

    def _set_noise(self, theta: np.ndarray) -> float:
        precision = self._noise_precision(theta)
        if self.block.system.conjugate:
            self.y[1] = precision
        return precision

    def _log_density(self, theta: np.ndarray, point: _Point, w: np.ndarray) -> float:
        """Of theta and the whitened coefficients, from the standardised ones w."""
        system = self.block.system
        self._set_noise(theta)
        self.rows.eta[self.block.m] = point.rest + w @ point.X
        total = total_log_likelihood(self.likelihood, self.y, self.rows, self.rows.score)
        total += sum(log_density(system.theta_priors[j], theta[j])[0] for j in self.block.entries)
        if system.sigma is not None:
            total -= system.observations * theta[system.sigma]
        return total - w @ w / 2 - point.given.log_det_L

    def _move_together(self) -> None:
        """theta given the whitened coefficients that matter and the standardised others; then the first given theta."""
        block, tuning, rng, theta, plain = self.block, self.tuning, self.rng, self.theta.copy(), self.block.plain
        precision = np.exp(-2 * (block.log_scale + self.local))

        def sds_at(theta: np.ndarray) -> np.ndarray:
            of_global = np.append(np.exp(-2 * theta), 1.0)  # the last is for `KNOWN`
            return 1 / np.sqrt(precision * of_global[block.global_entry] + block.slab_precision)

        # Which coefficients matter is judged at a fixed theta, so that no move below changes it. Each of the others
        # adds under 1/p of the noise's variance to a row.
        room = sds_at(tuning.theta) ** 2 * tuning.curvature * self._noise_precision(tuning.theta)
        active, centre = np.flatnonzero(room > len(tuning.omega) / len(room)), block.centre
        z, others = self.b - centre, self.position[plain.places]
        w_plain = block.root.T @ (plain.gaussian[:, :-1] @ others - plain.gaussian[:, -1])
        base = self.rows.eta[block.m] - z @ block.X - w_plain @ block.plain_X
        standardised = z / sds_at(theta)
        w, X = np.append(standardised[active], w_plain), np.vstack([block.X[active], block.plain_X])
        standardised[active] = 0

        def point_at(theta: np.ndarray) -> _Point:
            sds, root = sds_at(theta), np.sqrt(tuning.omega * self._noise_precision(theta))
            scaled = X * np.append(sds[active], np.ones(len(w_plain)))[:, None]
            rest = base + (standardised * sds) @ block.X
            return _Point(WideConditional(scaled * root, root * (tuning.kappa / tuning.omega - rest)), scaled, rest)

        point = point_at(theta)
        u, log_p = point.given.whiten(w), self._log_density(theta, point, w)
        if not np.isfinite(log_p):
            return
        for _ in range(_WALKS * bool(len(block.entries))):
            new_theta = theta.copy()
            new_theta[block.entries] += 1.6 * rng.random() * tuning.steps * rng.standard_normal(len(tuning.steps))
            new = point_at(new_theta)
            new_log_p = self._log_density(new_theta, new, new_w := new.given.mean + new.given.spread(u))
            if -rng.standard_exponential() < new_log_p - log_p < np.inf:
                theta, point, w, log_p = new_theta, new, new_w, new_log_p
        for _ in range(_SLICES):
            u, w, log_p = self._slice(theta, point, u, w, log_p)

        standardised[active] = w[: len(active)]
        self.theta[:], self.b[:] = theta, centre + standardised * sds_at(theta)
        others += block.root @ (w[len(active) :] - w_plain)

    def _slice(
        self, theta: np.ndarray, point: _Point, u: np.ndarray, w: np.ndarray, log_p: float
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """u | theta, by elliptical slice sampling (Murray, Adams and MacKay, 2010)."""
        rng, mean = self.rng, point.given.mean
        other, level = rng.standard_normal(len(u)), log_p + u @ u / 2 - rng.standard_exponential()
        across, angle = point.given.spread(other), rng.uniform(0, 2 * math.pi)
        low, high = angle - 2 * math.pi, angle
        while high - low > 1e-9:
            cos, sin = math.cos(angle), math.sin(angle)
            new_u, new_w = cos * u + sin * other, mean + cos * (w - mean) + sin * across
            if level < (new_log_p := self._log_density(theta, point, new_w)) + new_u @ new_u / 2 < np.inf:
                return new_u, new_w, new_log_p
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = rng.uniform(low, high)
        return u, w, log_p
