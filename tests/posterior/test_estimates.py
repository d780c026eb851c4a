"""Averages, means, pairs and coefficients, against emmeans and closed forms; and the tables that hold them."""

import pickle
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from monte_carlo import TOLERANCE, distance
from posterior.examples import QUIET, example, fit_briefly, flat, simulated
from scipy.integrate import quad
from scipy.special import expit, ndtr, softmax
from scipy.stats import norm

import auglm
from auglm import Model, Prior
from auglm.posterior.population import expectation

close = np.testing.assert_allclose


@cache
def penguins(formula):
    data = auglm.datasets.load("penguins").dropna()
    return Model(formula, data, priors={"coefficients": Prior("Flat")}).fit(**QUIET)


def assert_matches(table, estimates, errors):
    for (_, draws), estimate, error in zip(table.draws.items(), estimates, errors, strict=True):
        by_chain = draws.to_numpy().reshape(4, -1)
        assert abs(distance(by_chain, estimate)) < TOLERANCE
        assert abs(distance((by_chain - estimate) ** 2, error**2)) < TOLERANCE


def test_means_pairs_and_slopes_agree_with_emmeans():
    """Its figures are from lm(), with weights = "proportional", and from emtrends()."""
    fit = penguins("body_mass_g ~ species * sex + flipper_length_mm")
    assert_matches(fit.means("species"), [3931.34, 3839.56, 4754.11], [38.6483, 37.6833, 52.5817])
    assert list(fit.pairs("species").index) == ["Chinstrap - Adelie", "Gentoo - Adelie", "Gentoo - Chinstrap"]
    assert_matches(fit.pairs("species"), [-91.785, 822.764, 914.550], [45.1606, 83.8532, 74.0993])
    assert_matches(fit.pairs("sex", by="species"), [580.085, 244.261, 624.119], [49.2957, 73.3761, 58.2482])
    slopes = penguins("bill_depth_mm ~ species * bill_length_mm").marginal_effects("bill_length_mm", by="species")
    assert_matches(slopes, [0.176683, 0.222212, 0.207612], [0.0298056, 0.0349624, 0.0283223])


@pytest.mark.parametrize("family", ["bernoulli", "categorical", "zero_inflated_poisson"])
def test_an_average_weighs_the_predictions_in_each_cell(family):
    fit, data = example(family)
    data = data.assign(x=data.x.round(), wave=data.n % 3 * 5, w=data.n - 1.0)
    table, predicted = fit.average(data, ["wave", "f"], "w"), flat(fit.predict(data))
    cells = data.reset_index().groupby(["wave", "f"]).indices
    assert list(dict.fromkeys(key[:2] for key in table.index)) == sorted(cells)
    expected = [np.average(predicted[:, cells[key]], 1, data.w.iloc[cells[key]]) for key in sorted(cells)]
    close(table.draws, np.stack(expected, axis=1).reshape(len(predicted), -1))


@pytest.mark.parametrize("kind", ["mean", "linear"])
@pytest.mark.parametrize(
    ("family", "right"), [("gaussian", "x + f"), ("categorical", "x + f"), ("poisson", "x + f + s(x, by=f, k=4)")]
)
def test_means_set_every_row_to_each_level(family, right, kind):
    fit, data = example(family, right)
    expected = [fit.average(data.assign(f=level), kind=kind).draws for level in "abc"]
    close(fit.means("f", kind=kind).draws, np.hstack(expected), atol=1e-12)
    close(fit.pairs("f", kind=kind)["probability"].iloc[-1], (expected[2] > expected[1]).mean().iloc[-1])


def test_the_average_over_groups_has_its_closed_forms():
    data = simulated("bernoulli")
    fit = fit_briefly(Model("y ~ x + (x | g)", data, "bernoulli", "probit"))
    d, new = fit.draws(), pd.DataFrame({"x": [-1.0, 2.0]})

    def probit(x):
        a, b = d["sd(Intercept|g)"], d["sd(x|g)"] * x
        return ndtr((d.Intercept + d.x * x) / np.sqrt(1 + a**2 + b**2 + 2 * a * b * d["cor(Intercept,x|g)"]))

    close(fit.average(new, "x", groups="average").draws, np.transpose([probit(-1), probit(2)]), atol=1e-6)
    slopes = [(probit(x + 1e-5) - probit(x - 1e-5)) / 2e-5 for x in new.x]
    close(fit.marginal_effects("x", new, by="x", groups="average").draws, np.transpose(slopes), atol=1e-5)

    fit, data = example("poisson", "x + (1 | g/f)")
    d, mixed = fit.draws(), {"f": "average", "g": "known"}
    inner = next(label for label in d if label.startswith("sd(") and ":" in label)
    expected = np.exp(d.Intercept + d.x + d["Intercept|g[g2]"] + d[inner] ** 2 / 2)
    close(flat(fit.predict({"x": 1, "g": "g2"}, groups=mixed))[:, 0], expected, rtol=1e-6)
    responses = fit.predict({"x": np.ones(200), "g": "g2"}, "response", groups=mixed, random_seed=1)
    assert abs(distance(responses.mean("row").to_numpy() - expected.to_numpy().reshape(2, -1), 0)) < TOLERANCE


def test_quadrature_holds_for_large_sds_and_in_several_dimensions():
    sds = np.array([[0.0], [0.3], [3.0], [25.0]])
    exact = [quad(lambda z, sd=sd: expit(sd * z - 2) * norm.pdf(z), -9, 9, points=[0])[0] for sd in sds[:, 0]]
    close(expectation(lambda eta, _: expit(eta[0]), [np.full((4, 1), -2.0)], {0: sds})[:, 0], exact, atol=1e-6)
    for count in (2, 4):
        centres, ones = list(np.linspace(-1, 1, count)[:, None, None]), dict.fromkeys(range(count), np.ones((1, 1)))
        found = expectation(lambda eta, _: softmax(np.stack(eta, axis=-1), axis=-1), centres, ones)
        drawn = np.ravel(centres) + np.random.default_rng(0).standard_normal((200_000, count))
        close(found.ravel(), softmax(drawn, axis=1).mean(axis=0), atol=0.003)


def test_coefficients_and_named_expressions():
    fit, _ = example("gaussian", "x + f + (x | g)")
    d, table = fit.draws(), fit.coef("g")
    close(table.draws["g3", "x"], d.x + d["x|g[g3]"])
    close(table.draws["g3", "f[b]"], d["f[b]"])
    table = fit.summary({"ICC": "sd(Intercept|g)**2 / (sd(Intercept|g)**2 + sigma**2)"})
    close(table.draws["ICC"], 1 / (1 + (d.sigma / d["sd(Intercept|g)"]) ** 2))


def test_every_table_has_its_draws_and_keeps_them_when_rows_are_picked():
    fit, data = example("poisson")
    repeated, contrast = data.iloc[[0, 1, 0]], fit.contrast({"x": 1}, {"x": 0}, by="f")
    tables = [fit.summary(), fit.ratios(), fit.r2(), contrast, contrast.loc["difference"], contrast.sort_values("sd")]
    tables += [fit.predict_intervals(repeated, kind) for kind in ("mean", "response")]
    tables += [example("categorical")[0].predict_intervals(repeated, "response").tail(4)]
    for table in tables:
        assert table.draws.index.names == ["chain", "draw"] and table.draws.columns.equals(table.index)
        close(table.draws.mean(), table["mean"])
    close(fit.hypothesis("x > 0.1").draws.iloc[:, 0], fit.draws().x - 0.1)
    assert not hasattr(100 * contrast, "draws")
    assert pickle.loads(pickle.dumps(tables[-1])).equals(tables[-1])


def test_tables_keep_their_rounding():
    fit, data = example("gaussian")
    table = fit.summary()
    digits = repr(table).splitlines()[1].split()[1:]
    assert repr(table.head(1)).splitlines()[1].split()[1:] == digits
    assert " & ".join(digits) in table.to_latex()
    assert r"sd(Intercept\textbar{}g)" in table.to_latex() and r"ess\_bulk" in table.to_latex()
    assert f"{table.iloc[0, 0]:.5f}"[:-1] in repr(table.round(5))
    assert "e-" not in repr(auglm.compare({"a": fit, "b": fit_briefly(Model("y ~ 1", data))}))


def test_an_answer_too_large_for_the_memory_is_refused(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10**5))
    fit, _ = example("gaussian")
    for answer in (fit.predict, lambda: fit.average(by="x")):
        with pytest.raises(ValueError, match="memory is available"):
            answer()


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("average", {"by": "n"}, "pass data="),
        ("average", {"weights": "x"}, "negative"),
        ("average", {"weights": "f"}, "must be numbers"),
        ("average", {"weights": [1, 2]}, "column's name"),
        ("average", {"groups": {"h": "average"}}, "Unknown group"),
        ("average", {"groups": "mean"}, "Unknown value of groups"),
        ("means", {"factor": "x"}, "not a factor"),
        ("means", {"factor": "g", "groups": "none"}, "does not read"),
        ("marginal_effects", {"kind": "response"}, "no slope"),
        ("log_likelihood", {"groups": "average"}, "not averaged"),
    ],
)
def test_refusals(method, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(example("gaussian")[0], method)(**options)


def test_many_rows_are_taken_by_group_and_given_back_in_their_order():
    data = simulated("bernoulli", 2400).assign(g=np.arange(2400) * 7 % 150)
    fit = fit_briefly(Model("y ~ x + (x | g)", data, "bernoulli"), draws=60)
    new = pd.concat([data, data.head(9), data.head(3).assign(g=999)])
    table, predicted = fit.predict_intervals(new, random_seed=1), flat(fit.predict(new, random_seed=1))
    close(table[["mean", "q2.5"]].T, [predicted.mean(axis=0), np.quantile(predicted, 0.025, axis=0)])
    close(fit.average().draws["average"], predicted[:, :2400].mean(axis=1))
    assert np.corrcoef(fit.loo().elpd_i, fit.log_likelihood().mean(["chain", "draw"]))[0, 1] > 0.99
