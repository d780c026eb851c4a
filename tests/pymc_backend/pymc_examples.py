"""Data, models and comparisons that the PyMC tests share."""

import numpy as np
import pandas as pd
import pymc as pm
from arviz_stats.base import array_stats

from auglm import Model
from auglm.families import FAMILIES
from auglm.pymc_backend.graphs import REWRITTEN

EVERY_LINK = [(name, link.name) for name, family in FAMILIES.items() for link in family.links]


def frame(n=60, seed=0):
    """A valid response for every family, with predictors and factors."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.normal(size=n) for name in "xwz"})
    data["g"], data["h"] = np.arange(n) % 6, rng.integers(4, size=n)
    data["g"], data["h"] = "g" + data.g.astype(str), "h" + data.h.astype(str)
    eta = 0.3 * data.x + rng.normal(0, 0.3, 6)[np.arange(n) % 6]
    data["year"], data["o"] = rng.integers(1990, 2021, n), rng.uniform(0, 0.02, n)
    data["real"] = 2 + eta + rng.normal(0, 0.5, n)
    data["positive"] = rng.gamma(4, np.exp(eta) / 4)
    data["count"] = rng.negative_binomial(3, 3 / (3 + 3 * np.exp(eta)))
    data["trials"] = rng.integers(0, 6, n)
    data["wins"] = rng.binomial(data.trials, 1 / (1 + np.exp(-eta)))
    data["binary"] = rng.binomial(1, 1 / (1 + np.exp(-eta)))
    data["share"] = rng.beta(3 * np.exp(eta), 3)
    data["kind"] = rng.choice(list("abc"), n)
    return data


RESPONSES = {
    "gaussian": "real",
    "bernoulli": "binary",
    "binomial": "p(wins, trials)",
    "beta_binomial": "p(wins, trials)",
    "zero_inflated_binomial": "p(wins, trials)",
    "hurdle_gamma": "I(positive * binary)",
    "hurdle_lognormal": "I(positive * binary)",
    "zero_one_inflated_beta": "ifelse(count > 2, share, binary)",
    "beta": "share",
    "categorical": "kind",
    "cumulative": "wins",
}


def example(family, link=None, right="x + (1 | g)", priors=None, others=(), data=None):
    response = RESPONSES.get(family, "count" if FAMILIES[family]().discrete else "positive")
    return Model([f"{response} ~ {right}", *others], frame() if data is None else data, family, link, priors)


def uncompiled(model, outputs):
    """A function of a point. It is rewritten for stability as PyMC's samplers do, but runs in Python."""
    return model.compile_fn(outputs, inputs=model.value_vars, on_unused_input="ignore", mode=REWRITTEN)


def assert_same_law(first, second, label=""):
    """Means and sds of draws shaped (chain, draw, ...) agree within 4.5 Monte Carlo standard errors."""
    first, second = (np.moveaxis(np.reshape(x, (*np.shape(x)[:2], -1)), -1, 0) for x in (first, second))
    centre = second.mean(axis=(1, 2), keepdims=True)
    for a, b in ((first, second), (np.abs(first - centre), np.abs(second - centre))):
        sizes = [array_stats.ess(x, method="mean") for x in (a, b)]
        assert min(size.min() for size in sizes) > 50, f"{label} mixes too slowly to compare: {sizes}"
        error = np.sqrt(sum(x.var(axis=(1, 2)) / size for x, size in zip((a, b), sizes, strict=True)))
        distance = np.abs(a.mean(axis=(1, 2)) - b.mean(axis=(1, 2))) / error
        assert distance.max() < 4.5, f"{label} is off by {distance} standard errors"


def sample(model, step=None, draws=1000, tune=500, **options):
    """The posterior from `pm.sample`, by PyMC's own NUTS wherever `step` does not reach."""
    options = {"chains": 2, "cores": 1, "random_seed": 1, "nuts_sampler": "pymc"} | options
    found = pm.sample(draws, tune=tune, step=step, model=model, quiet=True, compute_convergence_checks=False, **options)
    return found.posterior.to_dataset()


def walk(step, point, draws):
    """Draws by calling the step itself, shaped (1, draw, ...). The model's other variables stay as they are."""
    points = [point := step.step(point)[0] for _ in range(draws)]
    return {name: np.array([[point[name] for point in points]]) for name in point}
