"""What users of other packages type is accepted, or refused with the real remedy."""

import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from auglm import Model
from auglm.families import get_family
from auglm.formula import build_design, checked_design

FOLDER = Path(__file__).parent / "r_cases"
R_FRAME = pd.read_csv(FOLDER / "frame.csv")
FRAME = R_FRAME.assign(r=["Yes", "yes", "no"] * 20, v=pd.Categorical(["Yes", "no"] * 30))


@pytest.mark.parametrize(
    ("formula", "remedy"),
    [
        ("y ~ z + z**2", "I(z**2)"),
        ("y ~ a:log(u)^3", "I(log(u)^3)"),
        ("y ~ (x - mean(x))^2", "I((x - mean(x))^2)"),
        ("y ~ z + (z^2 | g)", "I(z^2)"),
        (["y ~ x", "sigma ~ z^2"], "I(z^2)"),
        ("y ~ z * z", "I(z**2)"),
        ("y ~ z + a:z:z", "I(z**2)"),
        ("y ~ x / u", "I(x/u)"),
        ("y ~ x - z", "I(x - z)"),
        ("count ~ x + z | w", "['count ~ x + z', 'zi ~ w']"),
        ("y ~ (k | x)", "(x | g)"),
        ("r['yes'] ~ x", "'Yes' and 'yes'"),
        ("I(r == 'yes') ~ x", "'Yes' and 'yes'"),
        ("r ~ x", "'Yes' and 'yes'"),
        ("v ~ x", "y['Yes']"),
    ],
)
def test_a_likely_mistake_is_refused_but_a_saved_fit_of_it_can_be_rebuilt(formula, remedy):
    with pytest.raises(ValueError) as error:
        Model(formula, FRAME)
    assert remedy in str(error.value)
    design = build_design(formula, FRAME)
    assert build_design(design.formulas, design.frame).response.levels == design.response.levels


def test_a_saved_response_keeps_its_success():
    assert build_design("v ~ x", FRAME).response.levels == ("Yes", "no")


def test_of_the_r_cases_only_a_lone_power_is_refused():
    refused = set()
    for case in json.loads((FOLDER / "cases.json").read_text(encoding="utf-8")):
        try:
            checked_design(case["formula"], R_FRAME)
        except ValueError:
            refused.add(case["formula"])
    assert refused == {"y ~ z^2", "y ~ z + z^2", "y ~ z**2"}


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("Q('body mass') + log(Q(\"body mass\"))", "`body mass` + log(`body mass`)"),
        ("splines::ns(x, 3):stats::poly(z, 2)", "ns(x, 3):poly(z, 2)"),
        ("numpy.log(u) + math.sqrt(u) + scipy.special.expit(x)", "log(u) + sqrt(u) + plogis(x)"),
        ("T(a, 'mid') + S(b)", "relevel(a, 'mid') + C(b, Sum)"),
        ("C(a, Helmert()) + C(b, sum)", "C(a, Helmert) + C(b, Sum)"),
        ("np.arcsinh(x)", "log(x + sqrt(x^2 + 1))"),
        ("I(x - mean(x, na.rm=T))", "center(x)"),
        ("I(x / var(x) + np.var(x))", "I(x / sd(x)^2 + std(x)^2)"),
        ("(z^2 - x > 1)", "I(z * z > 1 + x)"),
        ("I(r %in% c('yes', 'Yes'))", "I(r != 'no')"),
    ],
)
def test_other_spellings(theirs, ours):
    assert_allclose(*(checked_design(f"y ~ {right}", FRAME).rows.mean.X for right in (theirs, ours)))


@pytest.mark.parametrize(
    ("right", "remedy"),
    [
        ("cut(x, c(-Inf, 0, Inf))", "pandas.cut"),
        ("lag(x)", ".shift()"),
        ("interaction(a, b)", "a:b"),
        ("diag(x | g)", "(x || g)"),
        ("I(x - x.mean())", "mean(...)"),
        ("I(flag == T)", "TRUE"),
        ("0 + Intercept + x", "Write 1"),
        ("(x | k | g)", "(x | g)"),
        ("data$x", "name alone"),
        *((f"{name}(x)", "beforehand") for name in ("exp2", "erf", "lgamma", "sinc", "cummax", "dnorm", "rnorm")),
    ],
)
def test_missing_functions_get_a_remedy_and_no_guess(right, remedy):
    with pytest.raises(ValueError) as error:
        checked_design(f"y ~ {right}", FRAME)
    assert remedy in str(error.value) and "Did you mean" not in str(error.value)


@pytest.mark.parametrize(
    ("family", "link", "remedy"),
    [
        ("nbinom2", None, "Did you mean 'negative_binomial'"),
        ("Gamma", None, "Did you mean 'gamma'.*link='inverse'"),
        ("binomial(link = 'probit')", None, "Did you mean 'binomial'.*link='probit'"),
        ("sm.families.NegativeBinomial()", None, "Did you mean 'negative_binomial'"),
        ("probit", None, "family='bernoulli', link='probit'"),
        ("logistic", None, "family='bernoulli', link='logit'"),
        ("quasipoisson", None, "family='negative_binomial'"),
        ("multinomial", None, "Did you mean 'categorical'"),
        ("poison", None, "Did you mean 'poisson'"),
        ("tweedie", None, r"'tweedie'\. The choices"),
        ("binomial", "loglog", "Swap successes"),
        ("binomial", "log", "has only: logit"),
        ("gamma", "InversePower", "Did you mean 'inverse'"),
    ],
)
def test_families_and_links_of_other_packages(family, link, remedy):
    with pytest.raises(ValueError, match=remedy):
        get_family(family, link)
