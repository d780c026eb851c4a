"""Comparisons in Monte Carlo standard errors, and data to run them on."""

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from auglm.families import FAMILIES
from auglm.families.base import Outcome

TOLERANCE = 4.5
FAMILY_LINKS = [(name, link.name) for name, family in FAMILIES.items() for link in family.links if name != "cumulative"]
"""The number of the cumulative family's parameters depends on the data, so it has these checks in a file of its own."""


def other_parameters(name):
    if name == "cumulative":  # its thresholds cannot have a formula
        return []
    return FAMILIES[name]().other_parameters(Outcome(np.array([0.2, 0.4]), np.ones(2)), 1.0)


def by_chain(draws, label):
    return draws[label].to_numpy().reshape(draws.index.levshape)


def standard_error(x):
    """Of the mean of draws shaped (chain, draw)."""
    return x.std() / np.sqrt(array_stats.ess(x, method="mean"))


def distance(x, expected, expected_error=0.0):
    return abs(x.mean() - expected) / np.hypot(standard_error(x), expected_error)


def assert_follows(x, grid, log_density):
    """The draws put the right mass below the 5%, 50% and 95% points of a density known on a fine grid."""
    weights = np.exp(log_density - np.max(log_density)) * np.gradient(grid)
    below = (np.cumsum(weights) - weights / 2) / weights.sum()
    assert array_stats.ess(x, method="bulk") > 400
    for mass in (0.05, 0.5, 0.95):
        hits = 1.0 * (x < np.interp(mass, below, grid))
        error = np.sqrt(mass * (1 - mass) / array_stats.ess(hits, method="mean"))  # the true mass is known
        assert abs(hits.mean() - mass) < TOLERANCE * error, mass


def assert_same_posterior(first, second):
    """Two frames of draws agree, parameter by parameter, in location and in spread."""
    assert list(first) == list(second)
    for label in first:
        a, b = by_chain(first, label), by_chain(second, label)
        assert min(array_stats.ess(a, method="bulk"), array_stats.ess(b, method="bulk")) > 100, label
        centre = np.median(np.append(a, b))
        for x, y in ((a, b), (np.abs(a - centre), np.abs(b - centre))):
            assert distance(x, y.mean(), standard_error(y)) < TOLERANCE, label


def simulated(name, link=None, n=80, seed=0, other=None, groups=6, sd=0.0):
    """A formula's left side, and a frame with x, w, g and a response from this family."""
    rng, family = np.random.default_rng(seed), FAMILIES[name](link)
    frame = pd.DataFrame({"x": rng.uniform(-1, 1, n), "w": rng.uniform(-1, 1, n), "g": np.arange(n) % groups})
    unit = 0.6 * frame.x.to_numpy() + rng.normal(0, sd, groups)[frame.g]
    is_probability = family.symbol == "p" or family.highest == 1
    eta = [
        family.link.forward(0.45 if is_probability else 3.0) * (1 + 0.4 * unit) if family.link.bounded else 0.5 + unit
    ]
    for parameter in other_parameters(name):
        value = other or (
            0.3 if parameter.link.support == "unit" else 0.5 if parameter.name in ("sigma", "variance") else 5.0
        )
        eta.append(np.full(n, parameter.link.forward(value)))
    if name == "categorical":
        eta.append(-0.5 * eta[0])
    frame["n"] = rng.integers(1, 9, n) if family.has_trials else 1
    frame["y"] = family.simulate(rng, eta, frame.n.to_numpy())
    return "p(y, n)" if family.has_trials else "y", frame
