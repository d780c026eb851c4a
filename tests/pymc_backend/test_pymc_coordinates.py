"""The coordinates in which NUTS moves: they leave the posterior alone, and make it close to a standard normal."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc_examples import example, frame, uncompiled
from scipy import stats

from auglm import Model, Prior
from auglm.pymc_backend.graphs import constrain, initial_point


def informative(n=240):
    """Groups that differ by far more than the noise, with `part` nested in `g`."""
    data, rng = frame(n), np.random.default_rng(1)
    g, part = np.arange(n) % 6, np.arange(n) % 24
    shift = rng.normal(size=6)[g] + rng.normal(size=24)[part] + rng.normal(size=6)[g] * data.x
    return data.assign(part=part, real=data.real + 10 * shift, count=rng.poisson(np.exp(5 + shift / 2)))


def around(point, names, length):
    """The point, then a step forwards in each entry of these values, then a step backwards, along a first axis."""
    ends = np.cumsum([point[name].size for name in names])
    steps = length * np.vstack([np.zeros(ends[-1]), np.eye(ends[-1]), -np.eye(ends[-1])])
    points = {name: np.repeat(x[None], len(steps), axis=0) for name, x in point.items()}
    for name, step in zip(names, np.split(steps, ends[:-1], axis=1), strict=True):
        points[name] = points[name] + step.reshape(points[name].shape)
    return points


def slopes(values, length):
    forwards, backwards = np.split(values[1:], 2)
    return (forwards - backwards) / (2 * length)


def test_the_density_is_the_hierarchical_models_times_the_jacobian():
    priors = {
        "coefficients": Prior("Normal", mu=0, sigma=3),
        "sd(g)": Prior("HalfNormal", sigma=2),
        "sd(part)": Prior("Exponential", lam=1),
    }
    data, rng = informative(48), np.random.default_rng(0)
    model = example("poisson", None, "x + (1 | part) + (x | g)", priors, data=data).to_pymc()
    point = {name: x + rng.uniform(-1, 1, x.shape) for name, x in initial_point(model).items()}
    names = ["coefficients", "sd(g)", "cor(g)", "sd(part)", "effects(g)", "effects(part)"]
    found = constrain(model, names, around(point, list(point), 1e-5))
    jacobian = slopes(np.hstack([x.reshape(len(x), -1) for x in found.values()]), 1e-5)
    beta, sd, (r,), (sd_part,), u, v = (x[0] for x in found.values())
    g, part = np.arange(48) % 6, np.argsort([int(level) for level in model.coords["level(part)"]])[data.part]
    expected = (
        stats.norm.logpdf(beta, 0, 3).sum()
        + stats.halfnorm.logpdf(sd, 0, 2).sum()
        + stats.beta.logpdf(r, 2, 2, -1, 2)
        + stats.expon.logpdf(sd_part)
        + stats.multivariate_normal.logpdf(u, cov=np.outer(sd, sd) * [[1, r], [r, 1]]).sum()
        + stats.norm.logpdf(v, 0, sd_part).sum()
        + stats.poisson.logpmf(
            data["count"], np.exp(beta[0] + u[g, 0] + v[part, 0] + (beta[1] + u[g, 1]) * data.x)
        ).sum()
    )
    assert uncompiled(model, model.logp())(point) == pytest.approx(expected + np.linalg.slogdet(jacobian)[1], abs=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize(
    ("right", "priors"),
    [("x + (x | g) + (1 | part)", {}), ("x + (x | part)", {"effects(part)": Prior("Normal", sigma=9)})],
)
def test_given_the_scales_nested_effects_and_coefficients_start_as_standard_normals(family, right, priors):
    """Non-centred, the curvatures of these models span a factor of thousands."""
    model = example(family, None, right, priors, data=informative()).to_pymc()
    point = initial_point(model)
    names = [name for name in point if name.startswith(("coefficients", "raw_effects"))]
    gradient = uncompiled(model, model.dlogp([model.values_to_rvs[x] for x in model.value_vars if x.name in names]))
    points = around(point, names, 1e-3)
    found = np.array([gradient(dict(zip(points, each, strict=True))) for each in zip(*points.values(), strict=True)])
    assert np.abs(found[0]).max() < 1
    np.testing.assert_allclose(np.linalg.eigvalsh(-slopes(found, 1e-3)), 1, atol=0.25)


def test_a_level_with_no_events_is_centred_less():
    """Its likelihood has no peak, so its effect must go on spreading as the sd grows."""
    y = np.concatenate([np.zeros(6), np.ones(6), np.arange(60) % 6 < np.arange(60) // 6 % 5 + 1])
    data = pd.DataFrame({"y": y, "g": np.arange(72) // 6})
    model = Model("y ~ (1 | g)", data, "bernoulli").to_pymc()
    information = model.rvs_to_transforms[model["raw_effects(g)"]].information.ravel()
    assert information[:2].max() < information[2:].min() / 2


def test_raw_effects_are_standard_normals_whatever_the_variables_that_their_transform_reads():
    model = example("gaussian", right="x + (x | g)", data=informative()).to_pymc()
    altered = pm.do(model, {"sd(g)": np.array([50.0, 0.0]), "coefficients": np.array([9.0, 9.0])})
    raw = altered["raw_effects(g)"]
    draws = pm.draw(raw, 200, random_seed=0, mode="FAST_COMPILE")
    assert stats.kstest(draws.ravel(), stats.norm.cdf).pvalue > 1e-3
    np.testing.assert_allclose(pm.logp(raw, draws[0]).eval(mode="FAST_COMPILE"), stats.norm.logpdf(draws[0]))
    assert np.isfinite(uncompiled(altered, altered.logp())(initial_point(altered)))
    assert "raw_effects(g) ~ Normal(" in model.str_repr()
