import pickle
import subprocess
import sys
from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
from posterior.examples import FAMILIES, QUIET, example, fit_briefly, simulated

import auglm
from auglm import Model
from auglm.posterior.diagnostics import convergence_problems


@pytest.mark.parametrize("family", FAMILIES)
def test_summary_agrees_with_arviz(family):
    fit, _ = example(family)
    ours, theirs = fit.summary(group_effects=True), az.summary(fit.idata, ci_prob=0.95, round_to="none")
    assert list(ours.index) == list(fit.draws())
    same = ["mean", "sd", "ess_bulk", "r_hat"]
    np.testing.assert_allclose(ours[[*same, "q2.5", "q97.5"]], theirs[[*same, "eti95_lb", "eti95_ub"]], rtol=1e-8)
    tail = az.ess(fit.idata, method="tail", prob=(0.05, 0.95))
    np.testing.assert_allclose(ours["ess_tail"], np.concatenate([tail[name].data.ravel() for name in tail.data_vars]))


def test_draws_and_idata_hold_the_same_numbers():
    fit, data = example("gaussian", "x + (x | g)")
    draws, posterior = fit.draws(), fit.idata.posterior
    assert draws.index.names == ["chain", "draw"] and len(draws) == 600
    effect = posterior["effects(g)"].sel({"level(g)": "g3", "column(g)": "x", "chain": 1, "draw": 7})
    assert draws.loc[(1, 7), "x|g[g3]"] == effect
    assert fit.idata.observed_data["y"].to_series().equals(data.y.rename_axis("row"))
    assert fit.sampler == posterior.attrs["sampler"] == "gibbs" and fit.idata is fit.idata
    draws.iloc[:] = 0
    assert fit.draws().to_numpy().all()


def test_choosing_parameters():
    fit, _ = example("gaussian")
    assert list(fit.summary().index) == ["Intercept", "x", "f[b]", "f[c]", "sigma", "sd(Intercept|g)"]
    assert list(fit.summary(["f", "sd(g)", "x / sigma"]).index) == ["f[b]", "f[c]", "sd(Intercept|g)", "x / sigma"]
    assert len(fit.summary("effects(g)")) == 8
    assert fit.summary("x / sigma")["median"].item() == pytest.approx((fit.draws().x / fit.draws().sigma).median())
    for bad, message in [
        ("sigmaa", "Did you mean 'sigma'"),
        ([], "list of labels"),
        (3, "list of labels"),
        ([3], "str"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.summary(bad)


def test_hypotheses_and_derived_quantities():
    fit, _ = example("gaussian")
    d = fit.draws()
    table = fit.hypothesis(["x > f[b]", "x > 0.45 & abs(f[c]) < 0.1", "sigma > 0"], prob=0.9)
    p = [(d.x > d["f[b]"]).mean(), ((d.x > 0.45) & (d["f[c]"].abs() < 0.1)).mean(), 1]
    np.testing.assert_allclose(table["probability"], p)
    np.testing.assert_allclose(table["odds"], [p[0] / (1 - p[0]), p[1] / (1 - p[1]), np.inf])
    np.testing.assert_allclose(table.iloc[0][["estimate", "q5", "q95"]], (d.x - d["f[b]"]).quantile([0.5, 0.05, 0.95]))
    assert table.iloc[1, 2:].isna().all()
    derived = fit.derive("exp(x) - `Intercept|g[g1]`")
    assert derived.dims == ("chain", "draw")
    np.testing.assert_allclose(derived.to_series(), np.exp(d.x) - d["Intercept|g[g1]"])


@pytest.mark.parametrize(
    ("family", "name"), [("binomial", "odds"), ("poisson", "rate"), ("gamma", "mean"), ("lognormal", "mean")]
)
def test_ratios(family, name):
    fit, _ = example(family)
    table = fit.ratios()
    assert table.columns.name == f"{name} ratio"
    pd.testing.assert_series_equal(table["median"], np.exp(fit.draws().iloc[:, 1:4]).median(), check_names=False)


def test_no_ratios_under_an_identity_link():
    with pytest.raises(ValueError, match="marginal_effects"):
        example("gaussian")[0].ratios()


def test_tables_print_the_digits_that_matter():
    data = simulated("gaussian")
    fit = fit_briefly(Model("y ~ x + w", data.assign(x=data.x * 1e9, w=data.n * 1e-9, y=data.y + 1e7)))
    summary = fit.summary()
    for line, (_, row) in zip(repr(summary).splitlines()[1:], summary.iterrows(), strict=True):
        assert float(line.split()[1]) == pytest.approx(row["mean"], abs=0.06 * row["sd"])
    long = fit.predict_intervals()
    assert repr(long).splitlines()[-3].split()[0] == str(long.index[-1]) and "[120 rows]" in repr(long)


@pytest.mark.parametrize("family", FAMILIES)
def test_fits_and_models_pickle(family):
    fit, _ = example(family)
    copy = pickle.loads(pickle.dumps(fit))
    assert copy.predict().equals(fit.predict()) and repr(copy) == repr(fit) and repr(copy.model) == repr(fit.model)


def test_a_model_cannot_be_changed():
    model = Model("y ~ x", data := simulated("gaussian"))
    for name in ("formula", "family", "link", "priors"):
        with pytest.raises(AttributeError):
            setattr(model, name, None)
    matrix = model.design_matrix()
    matrix.iloc[:] = 0
    pd.testing.assert_frame_equal(model.design_matrix(), data.assign(Intercept=1.0)[["Intercept", "x"]])


def test_latent_variables():
    data = simulated("bernoulli")
    latent = fit_briefly(Model("y ~ x", data, "bernoulli", "probit"), sampler="gibbs", keep_latent=True).idata["latent"]
    assert latent["v"].dims == ("chain", "draw", "row") and ((latent["v"] > 0) == (data.y == 1).to_numpy()).all()


def test_the_warning_names_parameters_and_a_remedy():
    model = Model("y ~ z + I(z**2)", auglm.datasets.load("quadratic_probit"), "bernoulli", "probit")
    with pytest.warns(auglm.ConvergenceWarning, match=r"under 400 for .*I\(z\*\*2\).*sampler='auto'"):
        fit = model.fit(sampler="gibbs", **QUIET)
    assert "Warning:" in repr(fit) and "Warning" not in repr(model.fit(**QUIET))


def test_the_check_finds_a_slow_group_effect_and_divergences():
    fit = Model("y ~ x + (1 | g)", simulated("gaussian")).fit(**QUIET)
    assert convergence_problems(fit._specification, fit._run) is None
    effects = fit._run.posterior["effects(g)"].copy()
    effects[0, :, 5] += 1
    run = replace(
        fit._run, posterior=fit._run.posterior | {"effects(g)": effects}, stats={"diverging": np.eye(4, 1000)}
    )
    problems = convergence_problems(fit._specification, run)
    assert "R-hat is over 1.01 for Intercept|g[g5]" in problems and "4 divergences" in problems


@pytest.mark.parametrize("draws", [1, 3, 5])
def test_very_short_chains_still_print(draws):
    fit = fit_briefly(example("gaussian")[0].model, draws=draws, chains=1)
    assert "Warning:" in repr(fit) and fit.predict_intervals()["mean"].notna().all()


def test_the_main_job_imports_nothing_heavy():
    code = """
import sys, auglm
model = auglm.Model("y ~ z", auglm.datasets.load("quadratic_logit"), "bernoulli")
fit = model.fit(progressbar=False)
print(model, fit, fit.summary(), fit.hypothesis("z > 0"), fit.predict_intervals(), fit.draws())
assert not (found := {"xarray", "arviz", "arviz_stats", "pymc", "matplotlib", "scipy.stats"} & set(sys.modules)), found
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
