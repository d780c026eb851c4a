"""The conditionals, the augmented graph, the teaching pictures, and what a notebook shows."""

import re
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.mathtext import MathTextParser
from monte_carlo import FAMILY_LINKS, simulated
from PIL import Image

import auglm
from auglm import Model, Prior
from auglm.display.graph import model_graph
from auglm.display.markup import plain
from auglm.families import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::auglm.ConvergenceWarning", "ignore::auglm.IdentificationWarning")

VAGUE = Prior("Normal", sigma=1000**0.5)
DATA = simulated("gaussian", sd=0.5)[1].assign(c=lambda frame: frame.y > 1, s=0.3, k=np.arange(80) % 3)
AUGMENTED = [
    (f"{'p(k, 3)' if name == 'binomial' else 'c' if name == 'bernoulli' else 'I(k + 1)'} ~ x", name, link)
    for name, link in FAMILY_LINKS
    if FAMILIES[name](link).scheme
] + [("y | cens(c) ~ x", "gaussian", None), ("y | se(s, sigma=TRUE) ~ x", "gaussian", None)]


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def probit():
    data = auglm.datasets.load("quadratic_probit")
    return Model("y ~ z + I(z**2)", data, "bernoulli", "probit", {"coefficients": VAGUE})


def words(shown):
    return " ".join(str(shown).split())


def test_the_conditionals_are_the_lectures():
    assert "β | · ~ N(V (P_0 b_0 + X′v), V) V = (P_0 + X′X)⁻¹" in words(probit().conditionals())
    priors = {"effects(group)": VAGUE, "sigma2": Prior("InverseGamma", alpha=2, beta=1)}
    mixed = Model("y ~ z1 + z2 + (0 + z3 + z4 | group)", auglm.datasets.load("two_groups"), priors=priors)
    for line in [
        "β | · ~ N(V (P_0 b_0 + X′(y − Z γ)/σ²), V)",
        "γ_j | · ~ N(Ψ_j (Ψ_0⁻¹ τ_0 + U_j′(y_j − X_j β)/σ²), Ψ_j) Ψ_j = (Ψ_0⁻¹ + U_j′U_j/σ²)⁻¹",
        "σ² | · ~ InverseGamma(2 + n/2, 1 + ‖y − X β − Z γ‖²/2)",
        "sigma by Metropolis",
    ]:
        assert line in words(mixed.conditionals())
    assert "draws are independent" in words(Model("y ~ x", DATA).conditionals())
    with pytest.raises(ValueError, match="no Gibbs augmentation"):
        Model("k ~ x", DATA, "poisson").conditionals()


@pytest.mark.parametrize(("formula", "family", "link"), AUGMENTED)
def test_every_augmentation_can_be_read_and_stepped_through(formula, family, link):
    model = Model(f"{formula} + offset(w)" if family != "categorical" else formula, DATA, family, link)
    sweep = next(model.sweeps(random_seed=0))
    assert np.isfinite(sweep.mean).all() and (np.linalg.eigvalsh(sweep.covariance) > 0).all()
    assert "β | · ~ N(" in str(model.conditionals())
    if sweep.latent is not None:
        name = pd.DataFrame(sweep.latent).columns[0].rpartition("_")[2]
        assert plain(model_graph(model._specification, augmented=True).latent.label) == f"{name}[i]"


def test_every_kind_of_term_is_valid_latex_with_no_keywords():
    priors = {"x": Prior("Laplace", mu=0, b=1)}
    model = Model("y ~ x + s(w, k=5) + (x | k) + (1 | ar1(g))", DATA, "student_t", priors=priors)
    assert not re.search(r"(lam|sigma|mu|eta)\W?=", words(model).split("Priors")[1])
    for line in model.conditionals().to_latex().splitlines()[1:-1]:
        MathTextParser("path").parse("$" + re.sub(r"(?<!\\)&|\\\\$|\\scriptstyle", "", line).strip() + "$")
    graph = model_graph(model._specification, augmented=True)
    assert [plain(node.label) for node in graph.of_latent] == ["nu"]
    assert "3 levels of k" in [node.plate for node in graph.branches[0].parameters]
    assert model.graph(augmented=True).texts


def test_the_widths_predict_the_autocorrelation():
    left, right = probit().plot_mixing("I(z**2)", random_seed=1).axes
    sds = [float(text.get_text().split()[-1]) for text in left.get_legend().get_texts()]
    np.testing.assert_allclose(sds, [0.441, 0.088], atol=0.011)  # Stan's, and the root of (P0 + X'X)⁻¹
    observed, predicted = (line.get_ydata()[:20] for line in right.lines[:2])
    np.testing.assert_allclose(observed, predicted, atol=0.07)


@pytest.mark.parametrize(("family", "link"), [("binomial", "probit"), ("binomial", "logit"), ("cumulative", "probit")])
def test_the_reference_curve_runs_through_the_latent_variables(family, link):
    data = pd.concat([DATA] * 5, ignore_index=True)
    model = Model("p(k, 2) ~ x" if family == "binomial" else "k ~ x", data, family, link)
    lines = model.fit(300, sampler="gibbs", keep_latent=True, random_seed=1).plot_latent().lines
    for dots, curve in zip(lines[:3], lines[3:6], strict=True):
        assert abs(np.mean(dots.get_ydata() - np.interp(dots.get_xdata(), *curve.get_data()))) < 0.02


def test_a_film_plays_and_saves(tmp_path):
    film = probit().animate_sweeps(sweeps=3, init={"z": 0}, random_seed=1)
    film.save(tmp_path / "sweeps.gif")
    with Image.open(tmp_path / "sweeps.gif") as saved:
        assert saved.n_frames == 3 and "image/gif" in film._repr_html_()
    assert film.figure.axes[1].lines[0].get_xdata()[0] == pytest.approx(0, abs=1e-8)


def test_paths_are_not_thinned():
    race = probit().compare_samplers(["gibbs", "split_hmc"], draws=200, thin=30, random_seed=1, progressbar=False)
    gibbs, hmc = (np.abs(np.diff(ax.lines[0].get_ydata())).mean() for ax in race.plot_paths().axes)
    assert gibbs < 0.15 < hmc


def test_claims_take_the_printed_names():
    fit = Model("y ~ x + C(k) + (1 | g)", DATA).fit(100, random_seed=1)
    printed = ["b[x] > β_Intercept", "b[C(k)[1]] > u[Intercept|g[2]]", "σ² < 0.25"]
    labelled = ["x > Intercept", "C(k)[1] > Intercept|g[2]", "sigma**2 < 0.25"]
    np.testing.assert_array_equal(fit.hypothesis(printed), fit.hypothesis(labelled))


def test_a_notebook_warns_once_and_hides_our_frames():
    script = """
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance(colors="nocolor")
shell.run_cell("import auglm; data = auglm.datasets.load('counts')")
shell.run_cell("auglm.Model('y ~ z1', data).fit(20, random_seed=1)")
shell.run_cell("auglm.Model('y ~ zz1', data)")
shell.run_cell("int('other errors are as ever')")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    shown = done.stdout + done.stderr
    assert shown.count("The effective sample size is under") == 1 and "have not converged" in shown
    assert "'zz1'" in shown and "auglm.Model('y ~ zz1'" in shown and not re.search(r"auglm/\w+[/.]", shown)
    assert "invalid literal" in shown
