import numpy as np
import pandas as pd
import polars as pl
import pytest
from posterior.examples import example, fit_briefly, flat, simulated

from auglm import IdentificationWarning, Model
from auglm.formula import build_design
from auglm.formula.expressions import ELEMENTWISE
from auglm.formula.roles import differentiated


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


def test_a_column_that_acts_only_in_steps_has_no_slope():
    fit, _ = example("gaussian", "I(x > 0) + n + I(n > 4)")
    with pytest.raises(ValueError, match="in steps.*contrast"):
        fit.marginal_effects("x")
    with pytest.warns(UserWarning, match="in steps with 'x'"):
        table = fit.marginal_effects()
    assert list(table.index) == ["n"]
    assert_describes(table.loc["n"], fit.draws()["n"].to_numpy())


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_slopes_of_incomes_with_zeros_are_exact_in_any_unit(unit):
    data = simulated("gaussian").assign(x=lambda d: unit * np.exp(10 + 2 * d.x) * (d.n > 2))
    fit = fit_briefly(Model("y ~ x + I(x**2) + I(x > 0) + log1p(x)", data))
    d, x = fit.draws(), data.x.to_numpy()
    expected = d["x"] + 2 * d["I(x**2)"] * x.mean() + d["log1p(x)"] * (1 / (1 + x)).mean()
    assert_describes(fit.marginal_effects().loc["x"], expected.to_numpy())


def test_every_function_has_its_derivative():
    data = pd.DataFrame({"y": 0.0, "x": np.linspace(0.11, 0.93, 12), "f": list("abc") * 4})
    two = ["power", "pow", "pmin", "pmax", "minimum", "maximum"]
    arguments = (
        dict.fromkeys(two, "x, 1 - x/2") | {"clip": "x, 0.3, 0.7"} | dict.fromkeys(["acosh", "arccosh"], "x + 1")
    )
    terms = [f"I(x + {name}({arguments.get(name, 'x')}))" for name in ELEMENTWISE]
    terms += ["poly(x, 3):f", "poly(x, 2, raw=TRUE)", "ns(log(x), df=3)", "bs(x, df=5)", "scale(x):exp(-x)"]
    terms += ["ifelse(x > 0.5, log(x - 0.5), x)", "I((x - mean(x))**2 / (1 + x) % 0.7)", "log(2, base=x)"]
    design = build_design(f"y ~ {' + '.join(terms)} + offset(log(x)) + (sqrt(x) | f)", data)
    found = differentiated(design, data, "known", design.rows, "x").mean
    above, below = (design.new_rows(data.assign(x=data.x + step)).mean for step in (1e-7, -1e-7))
    for part in (lambda p: p.X, lambda p: p.offset, lambda p: p.groups[0].Z):
        np.testing.assert_allclose(part(found), (part(above) - part(below)) / 2e-7, rtol=1e-5, atol=1e-6)


def test_a_slope_goes_through_every_formula_and_refuses_an_infinite_one():
    fit, data = example("zero_inflated_poisson", modelled=True)
    expected = (average(fit, data.assign(x=data.x + 1e-5)) - average(fit, data.assign(x=data.x - 1e-5))) / 2e-5
    assert_describes(fit.marginal_effects("x").loc["x"], expected)
    with pytest.raises(ValueError, match="infinite in row.*contrast"):
        example("gaussian", "sqrt(n - 1)")[0].marginal_effects()


def test_a_binomial_row_counts_once_for_each_trial():
    fit, data = example("binomial")
    people = data.loc[data.index.repeat(data.n)].drop(columns="n")
    for given in (None, data):
        pd.testing.assert_frame_equal(fit.marginal_effects(data=given), fit.marginal_effects(data=people))
        pd.testing.assert_frame_equal(fit.contrast({"f": "b"}, {}, given), fit.contrast({"f": "b"}, {}, people))
    assert f"x = {people.x.mean():.4g}" in fit.plot_curve("f").get_title()


def test_differences_are_from_the_reference_of_the_formula():
    data = simulated("gaussian").assign(t=lambda d: d.x > 0)
    fit = fit_briefly(Model("y ~ relevel(f, 'c') + relevel(t, TRUE)", data))
    table = fit.marginal_effects(["f", "t"])
    assert list(table.index) == ["f: a - c", "f: b - c", "t: False - True"]
    np.testing.assert_allclose(table["mean"], fit.summary()["mean"].iloc[1:4])


def test_a_number_that_is_also_a_factor():
    data = simulated("gaussian").assign(time=lambda d: d.n % 3)
    fit = fit_briefly(Model("y ~ time + x + (0 + C(time) | g)", data))
    np.testing.assert_allclose(fit.marginal_effects()["mean"], fit.draws()[["time", "x"]].mean())
    assert "time = 1" in fit.plot_curve("x").get_title()
    assert list(fit.plot_curve("time", by="g").lines[0].get_xdata()) == [0, 1, 2]
    fit = fit_briefly(Model("y ~ C(time, Treatment(2)) + (0 + time | g)", data))
    table = fit.marginal_effects(groups="none")
    assert list(table.index) == ["time: 0 - 2", "time: 1 - 2"]
    np.testing.assert_allclose(table["mean"], fit.summary()["mean"].iloc[1:3])


def test_levels_with_no_intercept_are_set_against_the_first():
    data = simulated("bernoulli").assign(u=lambda d: 1 * (d.f == "a"), v=lambda d: 1 - d.u)
    for right, first, others in [("0 + f + x", "f[a]", ["f[b]", "f[c]"]), ("0 + u + v + x", "u", ["v"])]:
        fit = fit_briefly(Model(f"y ~ {right}", data, "bernoulli"))
        table, d = fit.ratios(), fit.draws()
        assert list(table.index) == [*(f"{label} / {first}" for label in others), "x"]
        assert_describes(table.iloc[0], np.exp(d[others[0]] - d[first]).to_numpy())
    assert example("beta")[0].ratios().columns.name == "odds ratio"


def test_a_rate_ratio_is_one_of_means():
    data = simulated("zero_inflated_poisson")
    fit = fit_briefly(Model(["y ~ f + x + log(n)", "zi ~ f + x + n"], data, "zero_inflated_poisson"))
    with pytest.warns(UserWarning, match=r"log\(n\): no one ratio"):
        table = fit.ratios()
    assert list(table.index) == ["f[b]", "f[c]", "x"]
    assert_describes(table.loc["f[c]"], average(fit, data.assign(f="c")) / average(fit, data.assign(f="a")))
    assert_describes(table.loc["x"], average(fit, data.assign(x=data.x + 1)) / average(fit, data))


@pytest.mark.filterwarnings("ignore::auglm.IdentificationWarning")
@pytest.mark.parametrize(("family", "unit"), [("gaussian", 1e9), ("poisson", 1)])
def test_what_only_the_prior_decides_is_marked(family, unit):
    data = simulated(family).assign(t=lambda d: np.where(d.n > 5, "new", "old"), y=lambda d: unit * d.y)
    fit = fit_briefly(Model("y ~ f * t + x", data.query("f != 'c' or t != 'old'"), family))
    new = pd.DataFrame({"f": ["a", "c", "c"], "t": ["old", "new", "old"], "x": 1.0})
    for kind in ("mean", "response"):
        with pytest.warns(IdentificationWarning, match="cannot tell"):
            assert list(fit.predict_intervals(new, kind).prior_decides) == [False, False, True]
    assert list(fit.predict(new).prior_decides) == [False, False, True]
    assert list(fit.marginal_effects().prior_decides) == [False, True, True, False]
    assert list(fit.contrast({"f": "c"}, {"f": "a"}).prior_decides) == [True, False, True, True]
    assert list(fit.hypothesis(["x > 0", "`f[c]:t[old]` > 0"]).prior_decides) == [False, True]
    assert "prior decides" in fit.plot_curve("x", at={"f": "c", "t": "old"}).get_title()
    assert "prior_decides" not in fit.predict_intervals()
    assert "prior_decides" not in fit.contrast({"f": "c", "t": "new"}, {"f": "a"})
    if family == "poisson":
        assert list(fit.ratios().query("prior_decides").index) == ["f[c]:t[old]"]
    else:  # neither average is estimable, but their difference is
        assert list(fit.contrast({"t": "old", "x": 1}, {"t": "old", "x": 0}).prior_decides) == [True, True, False, True]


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
