"""The pictures of checks, priors and estimates, and the options of a curve."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from posterior.examples import example, fit_briefly, flat, simulated
from scipy import stats

from auglm import Model, Prior

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error:::auglm", "error:::matplotlib")
close = np.testing.assert_allclose


@pytest.fixture(autouse=True)
def _no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def test_the_band_of_new_responses_is_the_predictive_quantile():
    fit, _ = example("gaussian", "x + f")
    ax = fit.plot_curve("x", at={"f": "a"}, kind="response", x_range=(-5, 9), points="none")
    x, upper = ax.collections[0].get_paths()[0].vertices[102:202].T
    assert (x.min(), x.max(), len(ax.lines)) == (-5, 9, 1) and np.abs(np.diff(upper, 2)).max() < 1e-3
    means = flat(fit.predict({"x": x, "f": "a"}))
    close(stats.norm.cdf(upper, means, fit.draws()[["sigma"]]).mean(axis=0), 0.975, atol=0.003)


def test_rare_events_are_binned_and_one_large_count_flattens_nothing():
    rng = np.random.default_rng(0)
    data = {"x": rng.standard_normal(2000), "y": rng.random(2000) < 0.04, "c": np.append(500, rng.poisson(3, 1999))}
    ax = fit_briefly(Model("y ~ x", data, "bernoulli")).plot_curve()
    assert ax.get_ylim()[1] < 0.15 and ax.lines[1].get_ydata().mean() == pytest.approx(data["y"].mean(), 0.01)
    ax = fit_briefly(Model("c ~ x", data, "poisson")).plot_curve()
    assert ax.get_ylim()[1] < 20 and "off the scale" in ax.get_title()
    assert example("categorical")[0].plot_curve().get_ylim()[1] < 1.1


def test_facets_and_log_scales():
    fit, _ = example("poisson")
    figure = fit.plot_curve("x", facet="f", log=True)
    assert [(ax.get_title(), ax.get_yscale()) for ax in figure.axes] == [(f"f = {level}", "log") for level in "abc"]
    x, y = figure.axes[2].lines[0].get_data()
    close(y, fit.predict_intervals({"x": x, "f": "c"}, groups="none")["median"])


def test_a_statistic_shows_what_the_model_misses():
    data = simulated("zero_inflated_poisson", 600)
    fit = fit_briefly(Model("y ~ x", data, "poisson"))
    ax = fit.plot_check("zeros")
    assert ax.lines[0].get_xdata()[0] == (data.y == 0).mean() and " 0.0% are" in ax.get_legend().texts[1].get_text()
    ax = fit.plot_check(np.ptp, by=data.g.sample(frac=1, random_state=0))
    close(ax.lines[0].get_ydata(), data.groupby("g").y.agg(np.ptp))
    assert ticks(fit.plot_residuals(by=data.f).axes[1].xaxis) == list("abc")
    assert ticks(example("bernoulli")[0].model.plot_check().xaxis) == ["0", "1"]


def test_forests():
    fit, other = example("poisson")[0], example("poisson", "x")[0]
    ax = fit.plot_forest(["x", "f"], beside={"other": other})
    assert ticks(ax.yaxis) == ["x", "f[b]", "f[c]"]
    close(ax.collections[1].get_segments()[0][:, 0], other.summary("x")[["q2.5", "q97.5"]].iloc[0])
    close(fit.plot_forest(fit.ratios(), log=True).lines[0].get_xdata(), fit.ratios()["median"])


def test_priors_lie_under_their_posteriors():
    priors = {"Intercept": Prior("Flat"), "x": Prior("Normal", mu=0.2, sigma=0.1)}
    flat_one, x, _ = fit_briefly(Model("y ~ x", simulated("gaussian"), priors=priors)).plot_priors().axes
    assert "improper" in flat_one.get_xlabel()
    places, heights = x.lines[1].get_data()
    close(heights, stats.norm.pdf(places, 0.2, 0.1), atol=0.3)


def test_effects_keep_their_labels_and_marks_show_on_a_dark_style():
    fit = fit_briefly(Model("y ~ (1 | h)", simulated("gaussian").assign(h=np.arange(120) % 51)))
    with plt.style.context("dark_background"):
        (ax,) = fit.plot_effects().axes
    assert sorted(map(int, ticks(ax.yaxis))) == list(range(51)) and min(to_rgb(ax.lines[-1].get_color())) > 0.9


def test_a_figure_that_a_notebook_shows_as_a_result_is_not_shown_again():
    from IPython.core.formatters import DisplayFormatter

    plt.switch_backend("module://matplotlib_inline.backend_inline")
    figure = example("gaussian")[0].plot_effects()
    assert plt.get_fignums()
    DisplayFormatter().format(figure)
    assert not plt.get_fignums()
    plt.switch_backend("agg")


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("plot_curve", {"x_range": (2, 1)}, "rising"),
        ("plot_curve", {"log": "x"}, "above zero"),
        ("plot_curve", {"points": "all"}, "Unknown value"),
        ("plot_check", {"stat": "zero"}, "Unknown statistic"),
        ("plot_check", {"stat": np.sort}, "one number"),
        ("plot_residuals", {"by": "n"}, r"by=data\['n'\]"),
        ("plot_forest", {"beside": {"a": 3}}, "must be a Fit"),
    ],
)
def test_refusals(method, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(example("gaussian")[0], method)(**options)
    assert not plt.get_fignums()
