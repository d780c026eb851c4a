import re
from html import unescape

import numpy as np
import pytest
from matplotlib.mathtext import MathTextParser
from posterior.examples import FAMILIES, example, fit_briefly, simulated

import auglm
from auglm import Model, Prior

ODD = r"<b>$a_1$\x%&"


def words(model):
    return " ".join(str(model).split())


def test_equations_and_priors():
    data = simulated("bernoulli").assign(y=lambda frame: frame.y.map({0: "no", 1: "yes"}))
    priors = {"x": Prior("StudentT", nu=4), "sd(x|g)": Prior("HalfNormal", sigma=3), "cor(g)": Prior("LKJ", eta=5)}
    text = words(Model("y ~ x + f + offset(n) + (x | g)", data, "bernoulli", "probit", priors))
    for expected in [
        "y[i] ~ Bernoulli(p[i]) (the success is 'yes', against 'no')",
        "probit(p[i]) = b[Intercept] + b[x]·x[i] + b[f[b]]·f[b][i] + b[f[c]]·f[c][i] + u[Intercept|g[i]]",
        "+ u[x|g[i]]·x[i] + offset[i]",
        "b[x] ~ StudentT(df 4, centre 0, scale 1)",
        "b[f[b]], b[f[c]] ~ Normal(0, 5²) (default",
        "sd(Intercept|g) ~ Exponential(rate 1)",
        "sd(x|g) ~ HalfNormal(0, 3²)",
        "cor(g) ~ LKJ(5)",
        "fit() runs sampler='split_hmc'",
    ]:
        assert expected in text


def test_the_printed_default_is_the_one_in_use():
    model = Model("y ~ x + n", simulated("gaussian"))
    printed = re.findall(r"b\[[xn]\] ~ Normal\(0, ([\d.]+)", words(model))
    slopes = model.prior_predictive(20_000, random_seed=1).prior["coefficients"][0, :, 1:]
    np.testing.assert_allclose(np.array(printed, float), slopes.std("draw"), rtol=0.03)


def test_notes_and_the_reason_for_nuts():
    data = simulated("gaussian").assign(w=lambda frame: 2 * frame.x)
    with pytest.warns(auglm.IdentificationWarning) as caught:
        model = Model("y ~ x + w", data, priors={"sigma2": Prior("Weibull", alpha=1, beta=2)})
    assert str(caught[0].message) in words(model) and "sigma² ~ Weibull" in words(model)
    assert "sampler='nuts': the compiled samplers do not take the prior Weibull" in words(model)


def test_a_wide_model_prints_briefly():
    data = simulated("gaussian", 900).assign(f=[f"level{i % 300}" for i in range(900)])
    assert len(str(Model("y ~ f", data)).splitlines()) < 25


def assert_valid_latex(model):
    for line in model.to_latex().splitlines()[1:-1]:
        MathTextParser("path").parse("$" + re.sub(r"(?<!\\)&|\\\\$|\\scriptstyle|\\(?=&)", "", line).strip() + "$")


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_in_every_markup(family):
    fit, _ = example(family)
    for shown in (fit, fit.model):
        assert f"{family} family" in str(shown) and f"{family} family" in shown._repr_html_()
    assert_valid_latex(fit.model)


def test_names_come_out_literally():
    data = simulated("bernoulli").rename(columns={"x": ODD}).assign(y=lambda frame: frame.y.map({0: "!", 1: ODD}))
    fit = fit_briefly(Model(f"y ~ `{ODD}`", data, "bernoulli"))
    for shown in (fit, fit.model, fit.summary()):
        html = shown._repr_html_()
        assert ODD in str(shown) and ODD in unescape(html) and "<b>" not in html and "mathjax_ignore" in html
    assert r"{<}b{>}\$a\_1\${\backslash}x\%\&" in fit.model.to_latex()
    assert_valid_latex(fit.model)
