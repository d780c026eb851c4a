"""Each picture is drawn, and what it shows is read back from the axes."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.patches import FancyBboxPatch
from matplotlib.text import Text
from posterior.examples import FAMILIES, QUIET, example, fit_briefly, simulated

from auglm import Model

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error:::auglm", "error:::matplotlib")


@pytest.fixture(autouse=True)
def _no_windows():
    plt.switch_backend("agg")
    before = dict(plt.rcParams)
    yield
    plt.close("all")
    assert dict(plt.rcParams) == before


def shown(picture):
    """Every text as it is drawn, none of which may be read as mathematics."""
    picture.figure.draw_without_rendering()
    texts = [text._preprocess_math(text.get_text()) for text in picture.figure.findobj(Text)]
    plt.close(picture.figure)
    assert not [text for text, is_math in texts if is_math]
    return "\n".join(text for text, _ in texts)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_draws(family):
    fit, data = example(family)
    assert "at f = " in shown(fit.plot_curve(kind="response"))
    assert "g7" in shown(fit.plot_curve("f", by="g", kind="linear")) or family == "categorical"
    assert "posterior predictive check" in shown(fit.plot_check())
    assert "prior predictive check" in shown(fit.plot_check(prior=True))
    assert f"row {data.index[1]}" in shown(fit.plot_predictive(data.head(2)))
    assert "g7" in shown(fit.plot_effects())
    assert "consistent" in shown(fit.plot_dispersion())
    assert "|g)" in shown(fit.model.graph())


def curves(ax):
    return [line.get_data() for line in ax.lines if line.get_linestyle() == "-"]


def test_the_curve_and_its_band_are_predictions():
    fit, data = example("poisson")
    ax = fit.plot_curve("x", at={"f": "b"}, prob=0.8)
    ((x, y),) = curves(ax)
    table = fit.predict_intervals({"x": x, "f": "b"}, groups="none", prob=0.8)
    np.testing.assert_allclose(y, table["median"])
    band = pd.DataFrame(ax.collections[0].get_paths()[0].vertices).groupby(0)[1]
    np.testing.assert_allclose([band.min(), band.max()], [table["q10"], table["q90"]])
    np.testing.assert_array_equal(ax.lines[1].get_xydata(), data[["x", "y"]])


def test_a_curve_has_the_effects_of_its_own_groups_only():
    fit, _ = example("gaussian", "x + (1 | g/f)")
    x, y = curves(fit.plot_curve("x", by="g"))[3]
    d = fit.draws()
    level = (d["Intercept"] + d["Intercept|g[g3]"]).to_numpy()
    np.testing.assert_allclose(y, np.median(level[:, None] + np.outer(d["x"], x), axis=0))


def test_curves_by_a_number_and_for_the_other_parameter():
    assert len(curves(example("gaussian", "x * n")[0].plot_curve("x", by="n"))) == 3
    fit, _ = example("gaussian", modelled=True)
    ((x, y),) = curves(fit.plot_curve(kind="sigma"))
    np.testing.assert_allclose(y, fit.predict_intervals({"x": x, "f": "a"}, "sigma", groups="none")["median"])


def test_marginals_and_traces():
    fit, _ = example("gaussian")
    assert [ax.get_title() for ax in fit.plot_marginals(["f", "x / sigma"]).axes] == ["f[b]", "f[c]", "x / sigma"]
    (ax,) = fit.plot_trace("sigma").axes
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], fit.derive("sigma"))


def test_a_heavy_tail_does_not_flatten_a_derived_quantity():
    fit, _ = example("gaussian")
    draws = fit.derive("1 / f[c]").to_numpy()
    x, height = fit.plot_derived("1 / f[c]").lines[0].get_data()
    assert np.ptp(x) < np.ptp(draws) / 3
    assert np.trapezoid(height, x) == pytest.approx(((draws > x[0]) & (draws < x[-1])).mean(), abs=0.01)


def test_the_bars_of_a_check_count_every_row_and_keep_zero_apart():
    for data in (
        simulated("zero_inflated_poisson"),
        simulated("zero_inflated_poisson").eval("y = 50 * y + n * (y > 0)"),
    ):
        heights = [bar.get_height() for bar in fit_briefly(Model("y ~ x", data, "poisson")).plot_check().patches]
        assert sum(heights) == len(data) and heights[0] == (data.y == 0).sum()


def test_predictive_distributions_add_up_on_one_axes():
    fit, data = example("gaussian")
    ax = fit.plot_predictive(data.head(1), label="known")
    fit.plot_predictive(data.head(1), groups="new", label="_new", ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["known", "_new"]
    assert len({line.get_color() for line in ax.lines}) == 2 and ax.get_ylim()[1] > ax.dataLim.y1


@pytest.mark.parametrize("right", ["1", "0 + x", "x * f * n + offset(log(n)) + (x | g) + (1 | g:f) + (1 | n)"])
def test_the_nodes_of_a_graph_do_not_overlap(right):
    ax = Model([f"y ~ {right}", "sigma ~ x + (x | f)"], simulated("gaussian")).graph()
    boxes = [patch.get_window_extent() for patch in ax.patches if isinstance(patch, FancyBboxPatch) and patch.fill]
    assert len(boxes) > 8 and all(box.count_overlaps(boxes) == 1 for box in boxes)
    for text in filter(Text.get_text, ax.texts):
        corners = text.get_window_extent().corners()  # a label is inside its node, and a caption outside them all
        assert all(box.count_contains(corners) in (0, 4) for box in boxes) and ax.bbox.count_contains(corners) == 4


@pytest.mark.filterwarnings("ignore::auglm.ConvergenceWarning")
def test_names_come_out_literally():
    x, y, g, level = r"$\x_1$<", "$y^$", "_$g$", r"_$\$a$"
    data = simulated("bernoulli").replace({"g": {"g1": level}}).rename(columns={"x": x, "y": y, "g": g})
    model = Model(f"`{y}` ~ `{x}` + (1 | `{g}`)", data, "bernoulli")
    comparison = model.compare_samplers(["gibbs", "split_hmc"], draws=200, keep_latent=True, **QUIET)
    fit = comparison.fits["gibbs"]
    for picture, names in [
        (fit.plot_marginals(), [x, g]),
        (fit.plot_trace(), [x, g]),
        (fit.plot_derived(f"2 * `{x}`"), [x]),
        (fit.plot_curve(by=g), [x, y, g, level]),
        (fit.plot_curve(g), [x, level]),
        (fit.plot_effects(), [g, level]),
        (fit.plot_latent(), [y]),
        (fit.plot_check(), [y]),
        (fit.plot_predictive(data.head(2).set_axis([level, x])), [level, x, y]),
        (model.graph(), [x, y, g]),
        (comparison.plot(), [x, g, "gibbs", "split_hmc", "autocorrelation"]),
    ]:
        text = shown(picture)
        assert all(name in text for name in names)


def test_arviz_draws_from_idata():
    idata = fit_briefly(example("gaussian")[0].model).extend_idata(random_seed=1)
    for plot in (az.plot_trace_dist, az.plot_forest):
        assert plot(idata, var_names=["coefficients", "sd(g)"]).viz["figure"].item().axes
    assert az.plot_ppc_dist(idata).viz["figure"].item().axes[0].lines


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("plot_curve", ["z"], "Unknown predictor"),
        ("plot_curve", ["x", "x"], "both"),
        ("plot_effects", ["h"], "Unknown group"),
        ("plot_latent", [], "keep_latent"),
        ("plot_predictive", [None], "at most 10 rows"),
        ("plot_marginals", [["effects(g)"] * 5], "at most 36"),
    ],
)
def test_refusals(method, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(example("gaussian")[0], method)(*arguments)
    assert not plt.get_fignums()


def test_dots_are_brought_to_the_exposure_of_the_curve():
    frame = pd.DataFrame({"x": np.linspace(0, 1, 20), "u": np.tile([1.0, 9.0], 10)}).assign(y=lambda d: 10 * d.u)
    ax = Model("y ~ x + offset(log(u))", frame, "poisson").fit(random_seed=0).plot_curve("x")
    drawn = [line.get_ydata() for line in ax.lines] + [dots.get_offsets()[:, 1] for dots in ax.collections]
    assert any(len(y) == 20 and np.allclose(y, 50) for y in drawn)
    assert "scaled" in ax.get_title()
