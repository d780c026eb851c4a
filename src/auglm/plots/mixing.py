"""Why a Gibbs sampler is slow: it steps by the conditional's width, and must cross the posterior's."""

import numpy as np
from matplotlib.figure import Figure

from auglm.messages import listing
from auglm.numerics.convergence import autocorrelation
from auglm.plots.parameters import chosen
from auglm.plots.style import COLOURS, GREY, density, density_axis, finish, grid, ink, legend
from auglm.posterior.parameters import Names, Parameters
from auglm.sampling.sweeps import Sweep
from auglm.specification.run import Run

DRAWS, CONDITIONALS = 10_000, 200
"""For each chain, and how many sweeps' conditional covariances are averaged."""
_ROWS, _LEAST_LAGS, _MOST_LAGS = 4, 10, 1000


def predicted_autocorrelation(conditional: np.ndarray, posterior: np.ndarray, lags: int) -> np.ndarray:
    """From the two covariances V and Σ, shaped (coefficient, lag). If the posterior is normal, the chain is an
    autoregression whose matrix is I - V Σ⁻¹, the fraction of missing information (Liu, Wong and Kong, 1994)."""
    root = np.linalg.cholesky(posterior)
    shares, directions = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, conditional).T))
    weights = (root @ directions) ** 2 / np.diag(posterior)[:, None]
    return weights @ (1 - shares.clip(0, 1))[:, None] ** np.arange(lags + 1)


def plot_mixing(sweeps: list[Sweep], posterior: Parameters, run: Run, names: Names) -> Figure:
    coefficients = list(sweeps[0].mean.index)
    labels = coefficients[:_ROWS] if names is None else list(chosen(posterior, names, _ROWS).labels)
    if not labels or not set(labels) <= set(coefficients):
        raise ValueError(f"plot_mixing shows coefficients of the main formula, from: {listing(coefficients)}.")
    V, draws = (
        np.mean([sweep.covariance for sweep in sweeps], axis=0),
        np.array([posterior[c].ravel() for c in coefficients]),
    )
    predicted = predicted_autocorrelation(V, np.atleast_2d(np.cov(draws)), _MOST_LAGS)
    chains = Parameters(posterior.specification, run.posterior)
    observed = autocorrelation(np.array([chains[label] for label in labels]))
    lags = np.clip(1.3 * np.append(observed.max(axis=0) < 0.05, True).argmax(), _LEAST_LAGS, _MOST_LAGS).astype(int)

    figure, axes = grid(len(labels), 2, (11, 2.2 * len(labels) + 1.6))
    for (left, right), label, seen in zip(axes, labels, observed, strict=True):
        j = coefficients.index(label)
        sd, z = np.sqrt(V[j, j]), np.linspace(-4, 4, 200)
        x, height = density(draws[j])
        wide = left.fill_between(x, height / height.max(), color=GREY, alpha=0.4, linewidth=0)
        (narrow,) = left.plot(np.median(draws[j]) + sd * z, np.exp(-(z**2) / 2), color=COLOURS[1], linewidth=2.5)
        legend(
            left,
            [(wide, f"posterior: sd {draws[j].std():.2g}"), (narrow, f"conditional: sd {sd:.2g}")],
            loc="upper right",
        )
        density_axis(finish(left, y=label, title="one step, and the distance to cross" * (label == labels[0])))
        left.set_ylim(0, 1.45)

        (line,) = right.plot(
            run.transitions_per_draw * np.arange(lags + 1), seen[: lags + 1], color=COLOURS[0], linewidth=2.5
        )
        (dashes,) = right.plot(predicted[j, : lags + 1], "--", color=ink(), linewidth=2)
        right.axhline(0, color=GREY, linewidth=0.8)
        entries = [(dashes, f"from the widths: {predicted[j, 1]:.2f} at lag 1"), (line, f"observed: {seen[1]:.2f}")]
        legend(right, entries, loc="upper right")
        finish(right, "lag, in sweeps" * (label == labels[-1]), title="autocorrelation" * (label == labels[0]))
        right.margins(x=0)
    return figure
