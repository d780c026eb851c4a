import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from posterior.examples import (
    EVERY_LAW,
    FAMILIES,
    WITH_TRIALS,
    example,
    fit_briefly,
    flat,
    law_by_hand,
    linear_by_hand,
    simulated,
)
from scipy import stats
from scipy.special import softmax

import auglm
from auglm import Model, Prior, families


def test_the_examples_cover_the_registry():
    assert set(FAMILIES) == set(families.FAMILIES)


@pytest.mark.parametrize(("family", "modelled"), EVERY_LAW)
def test_each_kind_follows_the_law(family, modelled):
    fit, data = example(family, modelled=modelled)
    law, trials = law_by_hand(family, fit, data), data.n.to_numpy() if family in WITH_TRIALS else 1
    np.testing.assert_allclose(flat(fit.predict(kind="linear")), linear_by_hand(fit.draws(), data), atol=1e-12)
    np.testing.assert_allclose(flat(fit.predict()) * trials, law.mean(), rtol=1e-9, atol=1e-12)
    z = (flat(fit.predict(data, "response", random_seed=2)) - law.mean()) / np.sqrt(law.var())
    assert abs(z.mean()) < 4.5 / np.sqrt(z.size)
    assert abs((z**2).mean() - 1) < 4.5 * (z**2).std() / np.sqrt(z.size)


def test_classes():
    fit, data = example("categorical")
    eta = np.stack([linear_by_hand(fit.draws(), data, prefix) for prefix in ("bee_", "cat_")], axis=-1)
    expected = softmax(np.pad(eta, [(0, 0), (0, 0), (1, 0)]), axis=-1)
    mean = fit.predict()
    assert mean.dims == ("chain", "draw", "row", "class") and list(mean["class"]) == ["ant", "bee", "cat"]
    np.testing.assert_allclose(flat(mean), expected)
    np.testing.assert_allclose(softmax(flat(fit.predict(kind="linear")), axis=-1), expected)
    responses = fit.predict(kind="response", random_seed=1)
    assert responses.attrs["classes"] == ["ant", "bee", "cat"]
    shares = (flat(responses)[..., None] == np.arange(3)).mean(axis=(0, 1))
    np.testing.assert_allclose(shares, expected.mean(axis=(0, 1)), atol=4.5 * 0.5 / np.sqrt(responses.size))
    table = fit.predict_intervals()
    assert table.loc[(data.index[5], "cat"), "mean"] == pytest.approx(expected[:, 5, 2].mean())


def test_the_other_parameter_is_a_kind():
    fit, data = example("gaussian", modelled=True)
    np.testing.assert_allclose(flat(fit.predict(kind="sigma")), law_by_hand("gaussian", fit, data).std())


@pytest.mark.parametrize("kind", ["linear", "mean", "response"])
def test_intervals_are_the_quantiles_of_the_draws(kind):
    fit, data = example("poisson")
    draws, table = (
        flat(fit.predict(kind=kind, random_seed=3)),
        fit.predict_intervals(None, kind, prob=0.8, random_seed=3),
    )
    assert table.index.equals(data.index) and list(table) == ["mean", "sd", "median", "q10", "q90"]
    expected = [draws.mean(axis=0), draws.std(axis=0, ddof=1), *np.quantile(draws, [0.5, 0.1, 0.9], axis=0)]
    np.testing.assert_allclose(table, np.transpose(expected))


@pytest.mark.parametrize("right", ["poly(x, 3)", "scale(x) * f", "bs(x, df=5)", "f / x", "x + (f | g)", "(1 | g/f)"])
def test_a_training_row_as_new_data(right):
    fit, data = example("gaussian", right)
    for rows in ([17], [90, 3, 3]):
        found = fit.predict(data.iloc[rows].drop(columns="y"))
        np.testing.assert_allclose(found, fit.predict().isel(row=rows), atol=1e-10)
        assert list(found.row) == list(data.index[rows])


def test_doubling_the_exposure_doubles_the_mean():
    fit, data = example("poisson", "x + offset(log(n)) + (1 | g)")
    np.testing.assert_allclose(fit.predict(data.assign(n=2 * data.n)), 2 * fit.predict())
    with pytest.raises(ValueError, match="lack the column 'n'"):
        fit.predict(data.drop(columns="n"))


def test_new_trials_need_no_successes():
    fit, data = example("binomial")
    new = data.drop(columns="y").assign(n=10**6)
    np.testing.assert_allclose(fit.predict(new, "response", random_seed=1) / 10**6, fit.predict(), atol=0.003)
    assert fit.predict(new.drop(columns="n")).equals(fit.predict(new))
    with pytest.raises(ValueError, match="number of trials"):
        fit.predict(new.drop(columns="n"), "response")
    with pytest.raises(ValueError, match="whole numbers"):
        fit.predict(new.assign(n=2.5), "response")


def test_each_new_label_gets_one_draw():
    fit, _ = example("gaussian")
    new = pd.DataFrame({"x": 0.0, "f": "a", "g": ["n1", "n1", "n2", "g3"]})
    found = fit.predict(new, random_seed=5)
    np.testing.assert_array_equal(found[..., 0], found[..., 1])
    assert (found[..., 0] != found[..., 2].drop_vars("row")).all()
    np.testing.assert_allclose(flat(found)[:, 3], linear_by_hand(fit.draws(), new.iloc[3:])[:, 0])
    assert found.equals(fit.predict(new, random_seed=5)) and not found.equals(fit.predict(new, random_seed=6))
    np.testing.assert_array_equal(fit.predict(new.iloc[[2]], random_seed=5)[..., 0], found[..., 2])
    far_apart = fit.predict(pd.DataFrame({"x": 0.0, "f": "a", "g": ["n", *map(str, range(15_000)), "n"]}))
    np.testing.assert_array_equal(far_apart[..., 0], far_apart[..., -1])


def new_effects(fit, labels=40):
    """The intercepts and slopes of some new groups, shaped (draw, label)."""
    new = pd.DataFrame({"x": [0.0, 1.0] * labels, "g": np.repeat(np.arange(labels), 2)})
    u = flat(fit.predict(new, "linear", random_seed=1) - fit.predict(new, "linear", groups="none"))
    return u[:, ::2], u[:, 1::2] - u[:, ::2]


def assert_standard_pair(a, b, correlation):
    rest = (b - correlation * a) / np.sqrt(1 - correlation**2)
    assert stats.kstest(a.ravel(), "norm").pvalue > 1e-3 and stats.kstest(rest.ravel(), "norm").pvalue > 1e-3
    assert abs((a * rest).mean()) < 4.5 / np.sqrt(a.size)


def test_new_groups_come_from_the_fitted_population():
    fit, _ = example("gaussian", "x + (x | g)")
    sd_a, sd_b, correlation = fit.draws()[["sd(Intercept|g)", "sd(x|g)", "cor(Intercept,x|g)"]].to_numpy().T[..., None]
    a, b = new_effects(fit)
    assert_standard_pair(a / sd_a, b / sd_b, correlation)


def test_new_groups_come_from_a_known_population():
    priors = {"effects(g)": Prior("MvNormal", mu=[5, -1], cov=[[4, 1.2], [1.2, 1]])}
    a, b = new_effects(fit_briefly(Model("y ~ x + (x | g)", simulated("gaussian"), priors=priors)))
    assert_standard_pair((a - 5) / 2, b + 1, 0.6)


def test_the_choices_without_a_group_column():
    fit, data = example("gaussian")
    with pytest.raises(ValueError, match='groups="new".*groups="none"'):
        fit.predict(data.drop(columns="g"))
    without = fit.predict(data.drop(columns="g"), groups="none")
    np.testing.assert_allclose(flat(without), fit.draws().iloc[:, :4] @ fit.model.design_matrix().T, atol=1e-12)
    assert without.equals(fit.predict(groups="none"))
    shift = flat(fit.predict(groups="new") - without)
    assert np.ptp(shift, axis=1).max() < 1e-12 < shift.std()


def test_other_frames_and_missing_values():
    fit, data = example("gaussian")
    np.testing.assert_allclose(fit.predict(pl.from_pandas(data)), fit.predict())
    with pytest.warns(UserWarning, match="Dropped 1 of 3"):
        table = fit.predict_intervals(data.head(3).assign(x=[0.0, np.nan, 1.0]))
    assert table.index.equals(data.index[[0, 2]])
    nested = data.head(2).set_axis(pd.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=["chain", "draw"]))
    assert fit.predict(nested).row.to_numpy().tolist() == [("a", 1), ("a", 2)]


def test_fewer_draws_keep_their_labels():
    fit, _ = example("gaussian")
    some = fit.predict(draws=7)
    assert some.sizes["draw"] == 7
    np.testing.assert_allclose(some, fit.predict().sel(draw=some.draw))
    assert fit.predict(draws=10**6).equals(fit.predict())


@pytest.mark.parametrize(("family", "link"), [("binomial", "identity"), ("poisson", "identity"), ("gamma", "inverse")])
@pytest.mark.parametrize("kind", ["mean", "response"])
def test_rows_outside_a_bounded_link_are_nan(family, link, kind):
    formula = f"{'p(y, n)' if family == 'binomial' else 'y'} ~ x + offset(shift)"
    fit = fit_briefly(Model(formula, simulated(family).assign(shift=0.0), family, link))
    new = pd.DataFrame({"x": np.linspace(-12, 12, 49), "n": 3, "shift": [-1e3] + [0] * 48})
    eta = fit.predict(new, "linear")
    outside = (eta <= 0) | ((eta >= 1) & (family == "binomial"))
    with pytest.warns(auglm.OutOfRangeWarning, match=f"{link} link"):
        found, table = fit.predict(new, kind, random_seed=1), fit.predict_intervals(new, kind, random_seed=1)
    np.testing.assert_array_equal(found.isnull(), outside)
    np.testing.assert_allclose(table["undefined"], outside.mean(["chain", "draw"]))
    assert table["undefined"].between(0, 1, "neither").any() and (table["undefined"] == 1).any()
    np.testing.assert_allclose(table["mean"], found.mean(["chain", "draw"]))
    np.testing.assert_allclose(table["median"], pd.DataFrame(flat(found)).median())
    np.testing.assert_allclose(table["sd"], pd.DataFrame(flat(found)).std(), atol=1e-12)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_absurd_rows_do_not_crash(family):
    fit, data = example(family)
    assert len(fit.predict_intervals(data.head(2).assign(x=[-1e4, 1e4]), "response")) in (2, 6, 8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "responses"}, "Did you mean 'response'"),
        ({"groups": "all"}, "known, new, none"),
        ({"draws": 0}, "draws must be"),
        ({"prob": 95}, "prob must lie"),
        ({"random_seed": -1}, "random_seed"),
        ({"data": {"x": [0], "f": ["d"], "g": ["g1"]}}, "not fitted on"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        example("gaussian")[0].predict_intervals(**options)


def test_an_array_too_large_is_refused():
    with pytest.raises(ValueError, match="predict_intervals"):
        example("gaussian", "x")[0].predict({"x": np.zeros(2_000_000)})


@pytest.mark.parametrize("call", ["predict_intervals", "loo", "r2", "check_dispersion", "marginal_effects"])
def test_no_array_of_draws_by_rows(call):
    getattr(example("gaussian")[0], call)()  # imports and compiles
    fit = fit_briefly(Model("y ~ x + (1 | g)", simulated("gaussian", 20_000)))
    tracemalloc.start()
    try:
        getattr(fit, call)()
        assert tracemalloc.get_traced_memory()[1] < 8 * 600 * 20_000 / 8
    finally:
        tracemalloc.stop()
