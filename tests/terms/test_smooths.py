"""`s()` has mgcv's basis and penalty, on one scale, and works wherever a term can."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from monte_carlo import assert_follows, assert_same_posterior, by_chain
from scipy import stats

import auglm
from auglm import Model, Prior
from auglm.formula import build_design, splines

MGCV = Path(__file__).with_name("mgcv")
ROWS = pd.read_csv(MGCV / "rows.csv").join(pd.read_csv(MGCV / "fit.csv"))
ROWS["f"] = np.array(list("abc"))[np.arange(300) % 3]
ROWS["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(ROWS.dose, "D")


def columns(right, data=ROWS, new=None):
    """The fixed and the penalised columns."""
    design = build_design(f"z ~ {right}", data)
    arrays = (design.rows if new is None else design.new_rows(new)).mean
    return arrays.X, np.hstack([part.X for part in arrays.penalised])


@pytest.mark.parametrize(
    ("name", "term"),
    [("curve", "s(x)"), ("ties", "s(dose, k=7)"), ("surface", "s(x, y, k=20)"), ("cycle", "s(month, period=12, k=9)")],
)
def test_the_span_and_the_penalty_are_mgcvs(name, term):
    numbers = ROWS[["x", "y", "month", "dose"]]
    theirs, penalty = np.split(np.loadtxt(MGCV / f"{name}.csv", delimiter=","), [40])
    X, Z = columns(term, new=pd.concat([numbers[:35], numbers[:5] * 3 - 2]))
    ours = np.hstack([X, Z])
    change = np.linalg.lstsq(theirs, ours)[0]
    assert ours.shape == theirs.shape and np.linalg.matrix_rank(change) == len(change)
    np.testing.assert_allclose(theirs @ change, ours, atol=1e-5)
    ours_penalty = change.T @ penalty @ change
    expected = np.diag(np.arange(len(change)) >= X.shape[1]).astype(float)
    np.testing.assert_allclose(ours_penalty / ours_penalty[-1, -1], expected, atol=1e-4)


@pytest.mark.parametrize("term", ["s(x)", "s(x, y)", "s(month, period=12)"])
def test_the_penalised_part_is_orthogonal_to_the_rest_and_on_one_scale(term):
    X, Z = columns(term)
    np.testing.assert_allclose(X.T @ Z, 0, atol=1e-8)
    np.testing.assert_allclose([X[:, 1:].mean(axis=0), X[:, 1:].std(axis=0, ddof=1) - 1], 0, atol=1e-12)
    assert np.log(np.sum(Z**2, axis=1)).mean() == pytest.approx(0, abs=1e-9)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(-9, 9), st.floats(-1e3, 1e3), st.sampled_from([40, 300, 2500]), st.integers(3, 25))
def test_a_curve_ignores_the_units_of_x_and_the_order_of_the_rows(power, shift, n, k):
    rng = np.random.default_rng(n)
    data, order = pd.DataFrame({"x": rng.normal(size=n), "z": 1.0}), rng.permutation(n)
    moved = data.assign(x=(data.x + shift) * 10.0**power).iloc[order]
    for before, after in zip(columns(f"s(x, k={k})", data), columns(f"s(x, k={k})", moved), strict=True):
        np.testing.assert_allclose(after, before[order], atol=1e-5)


@pytest.mark.parametrize("term", ["s(x, y, k=12)", "s(x, y, k=13)", "s(x)", "s(x, period=15)"])
def test_the_columns_do_not_depend_on_how_eigenvectors_come_out(term, monkeypatch):
    """A saved fit builds its basis again, perhaps on another machine. A square grid has tied eigenvalues."""
    grid = pd.DataFrame(np.indices((15, 15)).reshape(2, -1).T, columns=["x", "y"]).assign(z=1.0)
    before, eigenvectors = columns(term, grid)[1], splines._leading_eigenvectors

    def differently(times_E, size, k):
        noise = np.random.default_rng(0).normal(size=(size, size))
        return -eigenvectors((times_E(np.eye(size)) * (1 + 1e-16 * (noise + noise.T))).__matmul__, size, k)[:, ::-1]

    monkeypatch.setattr(splines, "_leading_eigenvectors", differently)
    np.testing.assert_allclose(columns(term, grid)[1], before, atol=1e-4)


def test_by_multiplies_one_basis_and_no_line_comes_twice():
    Z = columns("s(x, k=5)")[1]
    np.testing.assert_allclose(columns("s(x, k=5, by=f)")[1], np.hstack([Z * (ROWS[["f"]] == a).values for a in "abc"]))
    np.testing.assert_allclose(columns("s(x, k=5, by=y)")[1], Z * ROWS[["y"]].values)
    for right, labels in {
        "s(x, by=y)": ["s(x)[constant]:y", "s(x)[linear]:y"],
        "y + s(x, by=y)": ["y", "s(x)[linear]:y"],
        "x + s(x) + s(x, y)": ["x", "s(x,y)[y]"],
        "s(x) + s(x, by=f)": ["s(x)[linear]", "s(x)[linear]:f[a]", "s(x)[linear]:f[b]"],
    }.items():
        assert list(Model(f"z ~ {right}", ROWS).design_matrix(ROWS[:2])) == ["Intercept", *labels]


def test_the_most_specific_key_gives_each_sd_its_prior():
    keys = {"sd": 1, "sd(s(x))": 2, "sd(s(x):f[b])": 3, "sd(s(x, y))": 4, "sigma_sd": 5, "sd(s(y).1)": 6}
    priors = {key: Prior("HalfNormal", sigma=sigma) for key, sigma in keys.items()}
    printed = str(Model(["z ~ s(x, by=f) + s(x, y) + s(y) + s(y, period=2)", "sigma ~ s(x)"], ROWS, priors=priors))
    labels = {" sd(s(y))": 1, "sd(s(x):f[a])": 2, "sd(s(x):f[b])": 3, "sd(s(x,y))": 4, "sigma_sd(s(x))": 5}
    for label, sigma in (labels | {"sd(s(y).1)": 6}).items():
        assert f"{label} ~ HalfNormal(0, {sigma}²)" in printed


def test_few_values_get_a_smaller_basis():
    assert columns("s(round(y))")[1].shape[1] == 6 - 2
    assert columns("s(round(month), period=12, k=13)")[1].shape[1] == 11


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("s(round(y), k=10)", "only 6 distinct values, so k can be at most 6"),
        ("s(I(x > 1))", "too few for a curve"),
        ("s(I(0 * x))", "constant"),
        ("s(f)", "'f' holds labels"),
        ("s(x, 10)", "k=20"),
        ("s(x, k=2.5)", "whole number from 3"),
        ("s(month, bs='cc')", "December for January"),
        ("s(month, period=0)", "above zero"),
        ("s(x, y, period=2)", "one variable"),
        ("s(x, I(2 * x))", "one straight line"),
        ("s(x, y, month)", "too many positional"),
        ("s(dose, by=C(dose))", "does not vary in the level"),
        ("s(x, by=C(dose), k=100)", "the limit is 1,000"),
        ("s(x):f", "can only be added"),
        ("te(x, y)", r"write s\(scale"),
    ],
)
def test_bad_input_is_refused_with_its_cause(term, message):
    with pytest.raises(ValueError, match=message):
        Model(f"z ~ {term}", ROWS)


def test_a_surface_over_unlike_units_warns():
    with pytest.warns(UserWarning, match=r"write s\(scale\(x\), scale\(dose\)\)"):
        Model("z ~ s(x, dose)", ROWS)


def test_the_fit_and_its_degrees_of_freedom_are_near_mgcvs():
    fit = Model("z ~ s(x) + s(y, k=15)", ROWS).fit(random_seed=0)
    intervals, edf = fit.predict_intervals(), fit.summary().edf.dropna()
    assert np.mean(((intervals["mean"] - ROWS.fitted) / intervals.sd) ** 2) < 0.3**2
    # The trace of the smoother matrix, averaged over the draws of the sds and sigma.
    X, Z = columns("s(x) + s(y, k=15)")
    gram, traces = np.hstack([X, Z]).T @ np.hstack([X, Z]), []
    for sigma, *sds in fit.draws()[["sigma", *edf.index]].to_numpy()[::10]:
        shares = np.linalg.solve(gram + np.diag(np.repeat([0, *(sigma / np.array(sds)) ** 2], [3, 8, 13])), gram)
        traces.append([1 + shares.diagonal()[own].sum() for own in (slice(3, 11), slice(11, None))])
    np.testing.assert_allclose(edf, np.mean(traces, axis=0), atol=0.35)


@pytest.mark.filterwarnings("ignore::auglm.ConvergenceWarning")
@pytest.mark.parametrize(("cycles", "enough"), [(5, 30), (20, 80)])
def test_a_fit_says_when_k_is_too_small(cycles, enough):
    x = np.linspace(0, 1, 600)
    data = {"x": x, "y": np.sin(2 * np.pi * cycles * x) + np.random.default_rng(0).normal(0, 0.5, 600)}
    with pytest.warns(UserWarning, match=r"k=10 looks too small for s\(x\)"):
        assert "looks too small" in str(Model("y ~ s(x)", data).fit(200, random_seed=0))
    assert "looks too small" not in str(Model(f"y ~ s(x, k={enough})", data).fit(200, random_seed=0))


@pytest.fixture(scope="module")
def every_kind():
    right = "f + s(date, by=f, k=5) + s(x, log(y), k=8) + s(month, period=12, k=5, by=x) + s(sqrt(x), k=4)"
    return Model(f"z ~ {right} + (1 | round(month))", ROWS).fit(random_seed=0)


def test_new_rows_keep_the_basis_even_after_loading(every_kind, tmp_path):
    every_kind.save(tmp_path / "fit.nc")
    as_text = ROWS[7:9].assign(date=ROWS.date.astype(str))
    for fit, new in ((every_kind, ROWS[7:9]), (auglm.load(tmp_path / "fit.nc"), as_text)):
        np.testing.assert_allclose(fit.predict(new), every_kind.predict()[..., 7:9], atol=1e-9)
    with pytest.raises(ValueError, match="must hold dates"):
        every_kind.predict(as_text.assign(date="31/01/2020"))


@pytest.mark.parametrize("name", ["x", "y", "month", "date"])
def test_slopes_agree_with_differences_within_the_data_and_beyond(every_kind, name):
    new = ROWS[:6].assign(x=[0.1, 0.5, 1, 2, 3, 12], date=ROWS.date + pd.Timedelta(days=700))
    step = pd.Timedelta(days=1e-5) if name == "date" else 1e-5
    above, below = (every_kind.predict(new.assign(**{name: new[name] + s}), groups="none") for s in (step, -step))
    found = every_kind.marginal_effects(name, new, groups="none").loc[name, "mean"]
    assert found == pytest.approx(float((above - below).mean()) / 2e-5, rel=1e-4)


def test_the_picture_shows_each_smooths_part_of_the_predictor(every_kind):
    titles = [ax.get_title() for ax in every_kind.plot_smooths().axes if ax.get_title()]
    assert titles[2:4] == ["s(date):f[c]", "s(x,log(y)): median"] and len(titles) == 7
    fit = Model("z ~ s(y)", ROWS).fit(random_seed=0)
    y, drawn = fit.plot_smooths().axes[0].lines[1].get_data()
    np.testing.assert_allclose(drawn, (fit.predict({"y": y}) - fit.derive("Intercept")).median(["chain", "draw"]))
    plt.close("all")


def test_prior_draws_have_the_scale_of_their_sd_and_cross_validation_agrees_with_loo():
    priors = {"coefficients": Prior("Normal", sigma=1e-6), "sd": Prior("LogNormal", mu=np.log(30), sigma=1e-3)}
    simulated = Model("z ~ s(y)", ROWS, priors=priors).prior_predictive(random_seed=0)["prior_predictive"]["z"]
    assert np.exp(np.log(simulated.std("draw")).mean()) == pytest.approx(30, rel=0.06)
    model = Model("z ~ x + s(y)", ROWS)
    assert model.kfold(10, random_seed=0).elpd == pytest.approx(model.fit(random_seed=0).loo().elpd, abs=6)


def test_on_tall_data_the_joint_proposal_has_the_posterior_that_quadrature_gives():
    """With one penalised column and none other, the posterior has two dimensions."""
    x = np.linspace(-1, 1, 200)
    data = pd.DataFrame({"x": x, "z": np.random.default_rng(0).poisson(np.exp(x**2 - 2.5)), "known": -2.0})
    priors = {"coefficients": Prior("Normal", sigma=1e-6), "sd": Prior("HalfNormal")}
    draws = Model("z ~ offset(known) + s(x, k=3)", data, "poisson", priors=priors).fit(8000, random_seed=0).draws()
    b, sd = np.linspace(-3, 3, 3000), np.linspace(0.002, 5, 2500)
    of_rows = stats.poisson.logpmf(data.z, np.exp(b[:, None] * columns("s(x, k=3)", data)[1].T - 2)).sum(axis=1)
    joint = np.exp(of_rows) * stats.norm.pdf(b, 0, sd[:, None]) * stats.halfnorm.pdf(sd[:, None])
    assert_follows(by_chain(draws, "sd(s(x))"), sd, np.log(joint.sum(axis=1)))
    assert_follows(by_chain(draws, "s(x)[1]"), b, np.log(joint.sum(axis=0) + 1e-300))


@pytest.mark.filterwarnings("error")  # stretches with no events must not make k look too small
def test_gibbs_and_split_hmc_agree_on_a_logit_beside_a_group_term():
    model = Model("I(z > 0.5) ~ s(y) + (1 | dose)", ROWS, "bernoulli")
    gibbs, hmc = (model.fit(sampler=name, random_seed=0).draws().iloc[:, :8] for name in ("gibbs", "split_hmc"))
    assert_same_posterior(gibbs, hmc)
