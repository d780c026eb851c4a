"""The grammar of formulas: labels, group terms, functions, errors and limits."""

import contextlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from auglm.formula import build_design, canonical

FRAME = pd.read_csv(Path(__file__).parent / "r_cases" / "frame.csv")


def mean(right, data=FRAME):
    return build_design(f"y ~ {right}", data).rows.mean


@pytest.mark.parametrize(
    ("right", "columns"),
    [
        ("z + I(z ** 2)", ["z", "I(z**2)"]),
        ("{z^2} + I(x / u)", ["I(z^2)", "I(x/u)"]),
        ("x * b", ["x", "b[trt]", "x:b[trt]"]),
        ("C(k)", ["C(k)[2]", "C(k)[5]", "C(k)[10]"]),
        ("flag + `body mass` + log(`body mass`)", ["flag[True]", "body mass", "log(`body mass`)"]),
        ("poly(z, 2) + poly(x, 1)", ["poly(z, 2)[1]", "poly(z, 2)[2]", "poly(x, 1)"]),
        ("C(a, Sum)", ["C(a, Sum)[hi]", "C(a, Sum)[lo]"]),
        ("factor(b, levels=['trt', 'ctl'])", ["factor(b, levels=['trt', 'ctl'])[ctl]"]),
        ("log(u) + np.log(u) + I(z^2) + I(z**2)", ["log(u)", "I(z^2)"]),
        ("scale(x, center=1) + scale(x, center=T)", ["scale(x, center=1)", "scale(x, center=T)"]),
    ],
)
def test_labels(right, columns):
    assert mean(right).columns == ("Intercept", *columns)


def test_terms_give_the_positions_of_their_columns():
    assert mean("a * x").terms == {"Intercept": (0,), "a": (1, 2), "x": (3,), "a:x": (4, 5)}
    assert mean("0 + (1 | g)").X.shape == (60, 0)


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("(x | g)", [("g", ("Intercept", "x"), (2,))]),
        ("(x || g)", [("g", ("Intercept", "x"), (1, 1))]),
        ("(1 | g) + (1 | h) + (0 + x | g)", [("g", ("Intercept", "x"), (1, 1)), ("h", ("Intercept",), (1,))]),
        ("(x | g) + (w | g)", [("g", ("Intercept", "x"), (2,)), ("g.1", ("Intercept", "w"), (2,))]),
        ("(1 | g/h)", [("g", ("Intercept",), (1,)), ("g:h", ("Intercept",), (1,))]),
        ("(1 | g:h) + (0 + x | h:g)", [("g:h", ("Intercept", "x"), (1, 1))]),
        ("(1 | C(gid))", [("gid", ("Intercept",), (1,))]),
    ],
)
def test_group_terms(right, expected):
    assert [(term.name, term.columns, term.blocks) for term in mean(right).groups] == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("I(2**3**2 * x)", 512 * FRAME.x),
        ("I(-k %% 3 + k // 2)", -FRAME.k % 3 + FRAME.k // 2),
        ("I(0 < x < 1)", (FRAME.x > 0) & (FRAME.x < 1)),
        ("I(not flag and x > 0 or z > 3)", ~FRAME.flag & (FRAME.x > 0) | (FRAME.z > 3)),
        ("I(flag + flag)", 2 * FRAME.flag),
        ("I(k %in% c(1, 10))", FRAME.k.isin([1, 10])),
        ("sin(2 * pi * x)", np.sin(2 * np.pi * FRAME.x)),
        ("ifelse(x > 0, log(x), 0)", np.log(FRAME.x.where(FRAME.x > 0, 1))),
        ("I((x - median(x)) / sd(x))", (FRAME.x - FRAME.x.median()) / FRAME.x.std()),
        ("I(x / np.std(x))", FRAME.x / FRAME.x.std(ddof=0)),
        ("I(scale(x)^2)", ((FRAME.x - FRAME.x.mean()) / FRAME.x.std()) ** 2),
        ("pmax(x, z, 0)", FRAME[["x", "z"]].max(axis=1).clip(lower=0)),
        ("ifelse(x > 0, 'up', 'down')", FRAME.x > 0),
    ],
)
def test_expressions(expression, expected):
    assert_allclose(mean(expression).X[:, 1], expected)


def test_orthogonal_polynomials_of_a_calendar_year_are_accurate():
    X = mean("0 + poly(year, 8)", FRAME.assign(year=np.arange(1960, 2020))).X
    assert_allclose(X.T @ X, np.eye(8), atol=1e-12)


@pytest.mark.parametrize("spline", ["bs(t, df=5)", "ns(t, df=3)"])
def test_knots_tied_with_the_boundary_leave_no_empty_column(spline):
    X = mean(spline, FRAME.assign(t=FRAME.x.clip(lower=0))).X
    assert np.linalg.matrix_rank(X) == X.shape[1]


def test_later_formulas():
    design = build_design(["log(y) ~ x + offset(v) + (z | g)", "phi ~ w + (1 | h)"], FRAME)
    assert design.rows.others["phi"].columns == ("Intercept", "w")
    assert design.rows.others["phi"].groups[0].name == "h"
    uses = design.uses
    assert (uses.response, uses.fixed, uses.offsets) == (("y",), ("x", "w"), ("v",))
    assert (uses.slopes, uses.groups) == (("z",), ("g", "h"))
    assert (design.uses_of().fixed, design.uses_of("phi").fixed) == (("x",), ("w",))
    assert set(design.frame) == set("yxvzgwh")


def test_a_removed_column_is_not_read_and_not_needed_again():
    data = FRAME[["y", "x", "a"]].assign(day=pd.NaT)
    design = build_design("y ~ . - day", data)
    assert (design.formulas, list(design.frame), len(design.rows)) == (("y ~ x + a",), ["y", "x", "a"], 60)


@pytest.mark.parametrize(
    ("formula", "place"),
    [
        ("y ~ x + z w + a", "w + a"),
        ("y ~ x) + z", ") + z"),
        ("y ~ log(x + z", ""),
        ("y ~ x + * z", "* z"),
        ("y ~ x + `body mass", "`body mass"),
        ("y ~ I(a == 'lo)", "'lo)"),
        ("y ~ data$x", "$x"),
        ("y ~ x ~ z", "~ z"),
        ("y = x", "= x"),
        ("y ~", ""),
    ],
)
def test_a_syntax_error_points_at_its_place(formula, place):
    with pytest.raises(ValueError, match="Cannot read the formula") as error:
        build_design(formula, FRAME)
    *_, text, pointer = str(error.value).split("\n")
    assert text[pointer.index("^") :] == place


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x + z", "needs a response"),
        (None, "must be a string"),
        ([], "must be a string"),
        (["y ~ x", "log(phi) ~ w"], "parameter's name"),
        (["y ~ x", "phi ~ w", "phi ~ z"], "more than one formula"),
        ("y ~ Sepal.Lenght", "Did you mean 'Sepal.Length'"),
        ("y ~ . - plto", "Did you mean 'plot'"),
        ("y ~ lgo(u)", "Unknown function 'lgo'. Did you mean 'log'"),
        ("y ~ 2 * x", "inside I"),
        ("y ~ x^0.5", "inside I"),
        ("y ~ 'x'", "backticks"),
        ("y ~ y + x", "also on the right side"),
        ("1 ~ x", "uses no column"),
        ("y ~ x:offset(u)", "only be added"),
        ("y ~ x - offset(u)", "only be added"),
        ("y ~ x:(1 | g)", "only be added"),
        ("y ~ (0 | g)", "no effects"),
        ("y ~ (x | 1)", "grouping column"),
        ("y ~ exp(x, z)", "arguments of exp"),
        ("y ~ max(x, 0)", "pmax"),
        ("y ~ poly(x, z)", "varies from row to row"),
        ("y ~ poly(k, 4)", "distinct values"),
        ("y ~ bs(x, dof=4)", "df, knots"),
        ("y ~ log(poly(x, 2))", "several columns"),
        ("y ~ log(a)", "not numeric"),
        ("y ~ I(a > 'lo')", "tested for a level"),
        ("y ~ I(a %in% b)", "list of values"),
        ("y ~ relevel(a, 'med')", "Did you mean 'mid'"),
        ("y ~ factor(a, levels=c('lo', 'hi'))", "'mid'"),
        ("y ~ C(a, Summ)", "Did you mean 'Sum'"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(ValueError, match=message):
        build_design(formula, FRAME)


def test_a_formula_sees_nothing_of_the_caller(tmp_path):
    p = C = scale = c = outside = np.arange(60.0)  # noqa: F841
    design = build_design("p(s, n) ~ scale(x) + C(k) + I(k %in% c(1, 2))", FRAME)
    assert_array_equal(design.response.trials, FRAME.n)
    folder = (tmp_path / "made").as_posix()
    for right in "outside", f"os.mkdir('{folder}')", f"np.save('{folder}', x)", "I.__builtins__", "x.__class__()":
        with pytest.raises(ValueError, match="Unknown"):
            mean(right)
    assert not list(tmp_path.iterdir())


WIDE = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 3000))).add_prefix("x").assign(y=1.0)


@pytest.mark.parametrize(
    "right",
    [
        pytest.param("(" * 5000 + "x0" + ")" * 5000, id="parentheses"),
        pytest.param("-" * 5000 + "x0", id="signs"),
        pytest.param("I(" + "!" * 5000 + "x0)", id="negations"),
        pytest.param("I(x0" + "^2" * 5000 + ")", id="powers"),
        pytest.param("*".join(f"x{i}" for i in range(60)), id="crossing"),
        pytest.param(".^1000000000", id="order"),
        pytest.param("x0 + " * 50_000 + "x0", id="length"),
        pytest.param("(. || x0)", id="blocks"),
    ],
)
def test_limits(right):
    with pytest.raises(ValueError, match="limit"):
        mean(right, WIDE)


def test_long_and_deep_formulas_within_the_limits():
    assert mean(" + ".join(WIDE.columns[:-1]), WIDE).X.shape == (5, 3001)
    assert_allclose(mean(f"I({' + '.join(WIDE.columns[:-1])})", WIDE).X[:, 1], WIDE.iloc[:, :-1].sum(axis=1))
    assert_allclose(mean("abs(" * 30 + "x" + ")" * 30).X[:, 1], FRAME.x.abs())


@pytest.mark.parametrize(
    "spellings",
    [
        ["I(z**2)", "I(z ** 2)", "I( z^2 )", "`I(z**2)`", "{z^2}", "I(z^2.0)"],
        ["log(`body mass`)", "np.log(body  mass)"],
        ["x:species[Gentoo]", "species[Gentoo] : x", "x:species['Gentoo']"],
        ["poly(z, 2, raw=True)[1]", "poly(z,2,raw = TRUE)[1]"],
        ['I(a == "lo")[True]', "I(a=='lo')[True]"],
        ["sd(Intercept|g:h)", "sd( Intercept | g : h )"],
    ],
)
def test_spellings_of_one_label(spellings):
    assert len({canonical(text) for text in spellings}) == 1


def test_different_labels_stay_different():
    labels = ["g[s 1]", "g[s1]", "g[01]", "g[1]", "g[1.0]", "body mass", "bodymass", "x1", "x01", "01", "1"]
    labels += ["I(a == 'x y')", "I(a == 'xy')", "x|g:h[1]", "h[1]:x|g", "g[a:b]", "g[b:a]", "np.x", "x"]
    assert len({canonical(text) for text in labels}) == len(labels)


ATOMS = [
    "x",
    "z",
    "u",
    "k",
    "a",
    "b",
    "flag",
    "g",
    ".",
    "0",
    "1",
    "2",
    "0.5",
    "1e400",
    "'lo'",
    "TRUE",
    "pi",
    "Sum",
    "`âge`",
]
OPERATORS = ["+", "+", "-", "*", ":", "/", "^", "|", "||", "&", "%in%", "%%", "==", ">", ","]
CALLS = [
    "I",
    "log",
    "C",
    "factor",
    "relevel",
    "scale",
    "poly",
    "bs",
    "ns",
    "c",
    "ifelse",
    "offset",
    "mean",
    "round",
    "pmax",
    "cbind",
    "p",
    "Treatment",
]
EXPRESSIONS = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.one_of(
        st.builds("{} {} {}".format, inner, st.sampled_from(OPERATORS), inner),
        st.builds("{}({})".format, st.sampled_from(["", "-", "!"]), inner),
        st.builds(lambda f, xs: f"{f}({', '.join(xs)})", st.sampled_from(CALLS), st.lists(inner, max_size=3)),
    ),
    max_leaves=6,
)
PIECES = st.sampled_from([*ATOMS, *OPERATORS, *CALLS, *"()()[]{}`'\"~=! \\"])
FORMULAS = st.one_of(
    st.builds("{} ~ {}".format, st.just("y") | EXPRESSIONS, EXPRESSIONS),
    st.lists(PIECES, max_size=12).map(lambda pieces: "y ~ " + "".join(pieces)),
    st.text(max_size=20),
    st.text(max_size=20).map("y ~ ".__add__),
)
SMALL = FRAME[["y", "x", "z", "u", "k", "a", "b", "flag", "g", "âge"]]


@settings(max_examples=1000, derandomize=True, deadline=None, database=None)
@given(FORMULAS)
def test_any_text_gives_a_sound_design_or_a_value_error(formula):
    assert isinstance(canonical(formula), str)
    design = None
    with contextlib.suppress(ValueError):
        design = build_design(formula, SMALL)
    if design is not None:
        X = design.rows.mean.X
        assert X.shape == (60, len(design.rows.mean.columns)) and np.isfinite(X).all()
        assert_array_equal(design.new_rows(SMALL[:3]).mean.X, X[:3])
        assert_array_equal(build_design(design.formulas, design.frame).rows.mean.X, X)


def term_sums(names):
    return st.recursive(
        st.sampled_from(names),
        lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "*", ":", "/", "%in%"]), inner),
        max_leaves=6,
    )


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from("01"), term_sums(["x", "z", "a", "b", "flag", "(u > 2)"]), term_sums(["x", "b", "a"]))
def test_a_written_out_formula_gives_the_same_design(intercept, fixed, effects):
    design = build_design(f"y ~ {intercept} + {fixed} - w + ({effects} | g/h)", FRAME)
    assert "w" not in design.formulas[0]
    ours, again = design.rows.mean, build_design(design.formulas, design.frame).rows.mean
    assert again.columns == ours.columns
    assert_array_equal(again.X, ours.X)
    for a, b in zip(again.groups, ours.groups, strict=True):
        assert (a.name, a.columns) == (b.name, b.columns)
        assert_array_equal(a.Z, b.Z)
