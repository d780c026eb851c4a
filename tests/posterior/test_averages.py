import numpy as np
import polars as pl
import pytest
from posterior.examples import example, fit_briefly, flat, simulated

from auglm import Model


def assert_describes(row, draws):
    np.testing.assert_allclose(row[["mean", "sd", "median"]], [draws.mean(), draws.std(ddof=1), np.median(draws)], 1e-6)


def average(fit, data, **options):
    return flat(fit.predict(data, **options)).mean(axis=1)


def test_slopes_go_through_every_term():
    fit, data = example("bernoulli", "x + I(x**2) + f + (x | g)")
    d, p = fit.draws(), flat(fit.predict())
    slopes = d[["x"]].to_numpy() + 2 * d[["I(x**2)"]].to_numpy() * data.x.to_numpy()
    slopes += d[[f"x|g[{g}]" for g in data.g]].to_numpy()
    table = fit.marginal_effects()
    assert list(table.index) == ["x", "f: b - a", "f: c - a"]
    assert_describes(table.loc["x"], (slopes * p * (1 - p)).mean(axis=1))
    assert_describes(table.loc["f: c - a"], average(fit, data.assign(f="c")) - average(fit, data.assign(f="a")))


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
def test_the_slope_of_a_power_law(scale):
    data = simulated("poisson").assign(x=lambda frame: scale * np.exp(2 * frame.x))
    fit = fit_briefly(Model("y ~ log(x)", data, "poisson"))
    expected = fit.draws()["log(x)"].to_numpy() * (flat(fit.predict()) / data.x.to_numpy()).mean(axis=1)
    assert_describes(fit.marginal_effects().loc["x"], expected)


def test_a_column_that_also_labels_groups_keeps_them():
    fit, _ = example("gaussian", "n + (1 | n)")
    assert_describes(fit.marginal_effects().loc["n"], fit.draws()["n"].to_numpy())


def test_a_spline_has_a_slope_up_to_its_ends():
    fit, data = example("gaussian", "bs(x, df=5)")
    inner = data[data.x.abs() < 1]
    expected = (average(fit, inner.assign(x=inner.x + 1e-4)) - average(fit, inner.assign(x=inner.x - 1e-4))) / 2e-4
    assert_describes(fit.marginal_effects("x", inner).loc["x"], expected)
    assert fit.marginal_effects().loc["x", "q2.5"] > 0


def test_zeros_and_ones_get_a_difference():
    data = simulated("poisson").assign(t=lambda frame: 1 * (frame.f == "b"), flag=lambda frame: frame.x > 0)
    fit = fit_briefly(Model("y ~ t + flag", data, "poisson"))
    table = fit.marginal_effects()
    assert list(table.index) == ["t: 1 - 0", "flag: True - False"]
    assert_describes(table.iloc[0], average(fit, data.assign(t=1)) - average(fit, data.assign(t=0)))


def test_contrasts_share_their_new_groups():
    fit, data = example("poisson")
    table = fit.contrast({"x": 1, "f": "b"}, {"x": 0, "f": "a"}, pl.from_pandas(data[["g"]]), groups="new")
    assert_describes(table.loc["ratio"], np.exp(fit.draws().x + fit.draws()["f[b]"]).to_numpy())
    table = fit.contrast({"x": 1}, {})
    assert_describes(table.loc["difference"], average(fit, data.assign(x=1)) - average(fit, data))


def test_effects_on_classes_add_up_to_zero():
    fit, data = example("categorical")
    table = fit.marginal_effects()
    np.testing.assert_allclose(table["mean"].groupby(level=0).sum(), 0, atol=1e-8)
    slopes = (average(fit, data.assign(x=data.x + 1e-4)) - average(fit, data.assign(x=data.x - 1e-4))) / 2e-4
    assert_describes(table.loc[("x", "cat")], slopes[:, 2])


@pytest.mark.parametrize("right", ["I(x > 0)", "n + I(n > 4)"])
def test_a_step_has_no_slope(right):
    with pytest.raises(ValueError, match="in steps.*contrast"):
        example("gaussian", right)[0].marginal_effects()


def test_refusals():
    fit, _ = example("gaussian")
    with pytest.raises(ValueError, match="Unknown predictor 'z'"):
        fit.marginal_effects("z")
    for first, message in [
        ({"y": 1}, "Unknown predictor"),
        ({"x": [1, 2]}, "one value"),
        ("x", "dict"),
        ({"f": "z"}, "z"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.contrast(first, {})
