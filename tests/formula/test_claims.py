"""The grammar of `Fit.hypothesis` and `Fit.derive`."""

import contextlib
from collections.abc import Mapping

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from auglm.posterior.claims import evaluate, evaluate_claim

LABELS = ["z", "w", "I(z**2)", "species[Gentoo]", "z:species[Gentoo]", "sd(Intercept|group)", "z|group[g01]"]
LABELS += ["cor(Intercept,z|group)", "log(speed)", "C(period)[2]", "body mass", "I(`body mass`/10)", "phi_w", "âge"]
LABELS += ["Intercept|batch:cask[A:a]", "age[(0, 10]]", "poly(z, 2)[1]", "I(a == 'lo')[True]", "Intercept|g.1[s 1]"]
LABELS += ["exp(w)", "log(u, base=2)", "phi_log(u)", "sd(Intercept|site id)", "Intercept|site id[s 1]"]
VALUES = dict(zip(LABELS, np.random.default_rng(0).normal(size=(len(LABELS), 2, 50)), strict=True))
z, w, z2 = VALUES["z"], VALUES["w"], VALUES["I(z**2)"]


@pytest.mark.parametrize("label", [label for label in LABELS if label != "exp(w)"])
def test_every_label_works_bare_and_in_backticks(label):
    for text in label, f"`{label.replace('`', '')}`":
        assert_array_equal(evaluate(text, VALUES), VALUES[label])
        assert_array_equal(evaluate(f"sin({text})-{text}", VALUES), np.sin(VALUES[label]) - VALUES[label])
        assert_array_equal(evaluate_claim(f"0<{text} and w>0", VALUES)[0], (VALUES[label] > 0) & (w > 0))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-z / (2 * `I(z**2)`)", -z / (2 * z2)),
        ("I(z ^ 2) + `I(z^2)`", 2 * z2),
        ("-z^2 + 2**-1", 0.5 - z**2),
        ("species[Gentoo] : z", VALUES["z:species[Gentoo]"]),
        ("sd(Intercept | group)", VALUES["sd(Intercept|group)"]),
        ("np.log(speed)", VALUES["log(speed)"]),
        ("plogis(z) - pnorm(w) * pi", special.expit(z) - special.ndtr(w) * np.pi),
        ("log(abs(z), base=2)", np.log2(abs(z))),
        ("ifelse(z > 0, sqrt(z), 0)", np.sqrt(z.clip(0))),
        ("(z > 0) + (w > 0)", 1.0 * (z > 0) + (w > 0)),
        ("exp((w)) + exp(`w`)", 2 * np.exp(w)),
        ("`exp(w)`", VALUES["exp(w)"]),
    ],
)
def test_expressions(text, expected):
    assert_allclose(evaluate(text, VALUES), expected)


@pytest.mark.parametrize(
    ("text", "holds", "contrast"),
    [
        ("z > 0", z > 0, z),
        ("(2 * z <= w + 1)", 2 * z <= w + 1, 2 * z - (w + 1)),
        ("0 < z < 1", (z > 0) & (z < 1), None),
        ("z > 0 & `I(z**2)` < 1", (z > 0) & (z2 < 1), None),
        ("0<z|w>1&z<-1", (z > 0) | ((w > 1) & (z < -1)), None),
        ("0<z|species[Gentoo]>1", (z > 0) | (VALUES["species[Gentoo]"] > 1), None),
        ("not z > 0 or !(w > 0)", (z <= 0) | (w <= 0), None),
        ("sign(z) == sign(w)", np.sign(z) == np.sign(w), np.sign(z) - np.sign(w)),
    ],
)
def test_claims(text, holds, contrast):
    result = evaluate_claim(text, VALUES)
    assert result[0].dtype == bool
    assert_array_equal(result[0], holds)
    assert_array_equal(result[1], contrast)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("z == 0", "probability zero"),
        ("z = 0", "probability zero"),
        ("z != w", "probability zero"),
        ("z + w", "not a claim"),
        ("z & w > 0", "z is a quantity"),
        ("1 > 0", "names no parameter"),
        ("species[Gento] > 0", r"Did you mean 'species\[Gentoo\]'"),
        ("z|group[g99] > 0", r"Did you mean 'z\|group\[g01\]'"),
        ("I(z**3) > 0", r"Did you mean 'I\(z\*\*2\)'"),
        ("exp(w) > 1", "could be the coefficient"),
        ("log(z) > 0", r"log\(z\) is undefined in \d+ of 100 draws"),
        ("os.getcwd() > z", "Unknown parameter"),
        ("z > > 0", "at character 5"),
        ("`z > 0", "never closed"),
        pytest.param("exp(" * 2000 + "z", "limit", id="deep"),
        pytest.param("z + " * 5000 + "z > 0", "limit", id="long"),
        (None, "must be a string"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(ValueError, match=message):
        evaluate_claim(text, VALUES)


def test_labels_that_start_with_a_digit():
    values = {"2nd": z, "5ht[a]": w, "z:2nd": z2, "2_Intercept": -z, "2020": -w, "18-24_x": -z2, "ns(x, 2)[1]": 2 * z}
    assert_array_equal(evaluate("2*2nd-5ht[a] + 1e-3*z:2nd + 2_Intercept", values), 2 * z - w + 1e-3 * z2 - z)
    assert_array_equal(evaluate("`2020` + 2020", values), 2020 - w)
    assert_array_equal(evaluate("Q('2020') + splines::ns(x, 2)[1]", values), 2 * z - w)
    for text, label in ("2020 > 2nd", "2020"), ("18-24_x > 0", "18-24_x"):
        with pytest.raises(ValueError, match=f"`{label}` in backticks"):
            evaluate_claim(text, values)


class Lazy(Mapping):
    def __init__(self):
        self.labels, self.fetched = ["z", *(f"Intercept|g[{i}]" for i in range(20_000))], []

    def __getitem__(self, label):
        self.fetched.append(label)
        return z

    def __iter__(self):
        return iter(self.labels)

    def __len__(self):
        return len(self.labels)


def test_only_the_parameters_used_are_fetched():
    evaluate_claim("exp(z) + z > Intercept | g[17]", values := Lazy())
    assert values.fetched == ["z", "Intercept|g[17]"]


def test_the_result_is_not_the_draws_themselves():
    assert not np.shares_memory(evaluate("z", VALUES), z)


PIECES = [*LABELS[:12], *"()()[]{}`'.,:~=<>&|!+-*/^ 012", " and ", " not ", "==", "%in%", "exp(", "ifelse(", "round("]


@settings(max_examples=1000, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join) | st.text(max_size=20))
def test_any_text_gives_a_value_for_each_draw_or_a_value_error(text):
    with contextlib.suppress(ValueError):
        values = evaluate(text, VALUES)
        assert values.shape == z.shape and not np.isnan(values).any()
    with contextlib.suppress(ValueError):
        assert evaluate_claim(f"{text} > w", VALUES)[0].shape == z.shape
