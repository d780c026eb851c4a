"""Shrinkage priors as a user meets them: their laws, names, refusals, defaults, files and PyMC form."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import auglm
from auglm import Model, Prior
from auglm.pymc_backend.graphs import constrain, initial_point

pytestmark = pytest.mark.filterwarnings("ignore::auglm.ConvergenceWarning")

QUIET = {"draws": 100, "random_seed": 0, "progressbar": False}
LEARNED = Prior("Normal", mu=0.5, sigma=Prior("HalfNormal", sigma=2))


def frame(n=30, p=4):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(1, 1, (n, p))).add_prefix("x")
    return data.assign(y=2 * data.x0 + rng.normal(size=n))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Prior("Horseshoe", scale=-1), "above zero"),
        (lambda: Prior("Horseshoe", scale=[1, 2]), "one number"),
        (lambda: Prior("Horseshoe", slabs=1), "Did you mean 'slab'"),
        (lambda: Prior("Normal", mu=Prior("Normal")), "Only these may have a prior: sigma of a Normal"),
        (lambda: Prior("Normal", sigma=Prior("Normal")), "on positive values"),
        (lambda: Prior("Normal", sigma=Prior("Exponential"), tau=1), "not both"),
        (lambda: Model("y ~ x0", frame(), priors={"sigma": Prior("Horseshoe")}), "only for coefficients"),
        (lambda: Model("y ~ (1 | g)", frame().assign(g=[0, 1] * 15), priors={"effects(g)": LEARNED}), "only for coef"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_the_default_horseshoe_ignores_the_units_of_columns_and_response():
    data, units = frame(), np.array([1e4, 1e-3, 1, 7])
    moved = (data * [*units, 100]).assign(x2=data.x2 + 2000)
    first, second = (
        Model("y ~ .", d, priors={"slopes": Prior("Horseshoe")}).prior_predictive(50, random_seed=0)
        for d in (data, moved)
    )
    np.testing.assert_allclose(second.prior.coefficients[..., 1:] * units / 100, first.prior.coefficients[..., 1:])


@pytest.mark.parametrize("p", [4, 40])
def test_a_fit_is_saved_with_its_priors_and_gives_every_answer(p, tmp_path):
    data, priors = (
        frame(p=p),
        {"slopes": Prior("Horseshoe"), "x1": LEARNED, "x2": Prior("Laplace", b=Prior("Exponential"))},
    )
    fit = Model("y ~ .", data, priors=priors).fit(**QUIET)
    assert {"tau(slopes)", "sd(x1)", "tau(x2)"} < set(fit.summary().index)
    assert "sd(x1)" in str(fit.model)
    fit.save(tmp_path / "fit.nc")
    loaded = auglm.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.draws(), fit.draws())
    assert str(loaded.model) == str(fit.model)
    np.testing.assert_allclose(loaded.predict(data.head(2) + 1), fit.predict(data.head(2) + 1))
    assert fit.marginal_effects().loc["x0", "mean"] == pytest.approx(fit.draws().x0.mean())


@pytest.mark.parametrize("key", ["x1", "Intercept"])
@pytest.mark.parametrize("sampler", ["gibbs", "split_hmc"])
def test_a_learned_scale_about_any_centre_matches_quadrature(key, sampler):
    """Given the two scales, y is normal with the coefficient integrated out."""
    data = frame()
    x, formula = (data.x1.to_numpy(), "y ~ 0 + x1") if key == "x1" else (np.ones(len(data)), "y ~ 1")
    model = Model(formula, data, priors={key: LEARNED, "sigma": Prior("Exponential", lam=1)})
    sd, sigma = np.meshgrid(np.arange(0.005, 12, 0.01), np.arange(1, 6, 0.01))
    r, along = data.y.to_numpy() - 0.5 * x, sigma**2 + sd**2 * (x @ x)
    squares = (r @ r - (r @ x) ** 2 / (x @ x)) / sigma**2 + (r @ x) ** 2 / (x @ x) / along
    log_p = -(len(x) - 1) * np.log(sigma) - (np.log(along) + squares) / 2 - sigma - sd**2 / 8
    for seed in range(4):
        found = model.fit(sampler=sampler, random_seed=seed).summary()
        for name, values in {f"sd({key})": sd, "sigma": sigma}.items():
            row, expected = found.loc[name], np.average(values, weights=np.exp(log_p - log_p.max()))
            assert abs(row["mean"] - expected) < 4.5 * row["sd"] / np.sqrt(row["ess_bulk"])
            assert row["r_hat"] < 1.01


def test_the_pymc_density_is_the_definition():
    """At random points of NUTS's own space, with the Jacobian found by differences."""
    priors = {"Intercept": Prior("Normal", sigma=3), "slopes": Prior("Horseshoe", scale=0.3, slab=2), "x1": LEARNED}
    data, priors = frame(), priors | {"x2": Prior("Laplace", mu=0, b=0.4), "sigma": Prior("Exponential", lam=1)}
    model = Model("y ~ .", data, priors=priors).to_pymc()
    start, log_p = initial_point(model), model.compile_logp(mode="FAST_COMPILE")
    ends, names = (
        np.cumsum([x.size for x in start.values()]),
        ["coefficients", "tau(slopes)", "tau(slopes)_local", "sd(x1)", "sigma"],
    )
    for q in np.concatenate([x.ravel() for x in start.values()]) + np.random.default_rng(0).normal(size=(3, ends[-1])):
        qs = q + 1e-5 * np.vstack([np.zeros(len(q)), np.eye(len(q)), -np.eye(len(q))])
        points = {k: x.reshape(-1, *start[k].shape) for k, x in zip(start, np.split(qs, ends[:-1], 1), strict=True)}
        values = constrain(model, names, points)
        flat = np.column_stack([values[name] for name in names])
        beta, tau, lam, sd, sigma = (values[name][0] for name in names)
        expected = (
            stats.norm.logpdf(data.y, beta[0] + data.drop(columns="y") @ beta[1:], sigma).sum()
            + stats.norm.logpdf(beta[[0, 2]], [0, 0.5], [3, sd]).sum()
            + stats.norm.logpdf(beta[[1, 4]], scale=((tau * lam) ** -2 + 1 / 4) ** -0.5).sum()
            + stats.halfcauchy.logpdf([tau, *lam], scale=[0.3, 1, 1]).sum()
            + stats.laplace.logpdf(beta[3], scale=0.4)
            + stats.halfnorm.logpdf(sd, scale=2)
            - sigma
            + np.linalg.slogdet((flat[1 : 1 + len(q)] - flat[1 + len(q) :]) / 2e-5)[1]
        )
        assert log_p({name: np.array(x[0]) for name, x in points.items()}) == pytest.approx(expected, abs=1e-4)
