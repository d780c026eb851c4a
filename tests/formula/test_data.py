"""Data frames as people hold them give the design of clean data, or an error that names the cause."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from auglm.formula import build_design

rng = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "y": rng.normal(size=12),
        "x": np.arange(100.0, 112),
        "u": rng.uniform(1, 2, 12),
        "flag": [True, False, False] * 4,
        "a": ["mid", "lo", "hi", "lo"] * 3,
        "g": [10.0, 2, 308] * 4,
    }
)
FORMULA = "y ~ I(x**4) + x:flag + a + offset(x) + (x + flag | g)"


def assert_same(data, clean=CLEAN):
    ours, expected = build_design(FORMULA, data), build_design(FORMULA, clean)
    for rows in ours.rows, expected.new_rows(data), ours.new_rows(clean):
        assert rows.mean.columns == expected.rows.mean.columns
        assert_array_equal(rows.mean.X, expected.rows.mean.X)
        assert_array_equal(rows.mean.offset, expected.rows.mean.offset)
        assert rows.mean.groups[0].levels == ("2", "10", "308")
        assert_array_equal(rows.mean.groups[0].codes, expected.rows.mean.groups[0].codes)
        assert_array_equal(rows.mean.groups[0].Z, expected.rows.mean.groups[0].Z)
    pd.testing.assert_frame_equal(ours.frame.reset_index(drop=True), expected.frame.reset_index(drop=True))


DICTIONARY = pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))
DTYPES = [("x", t) for t in ("int8", "uint8", "float16", "float32", "Int8", "Float64", "int8[pyarrow]", object)]
DTYPES += [("x", t) for t in ("double[pyarrow]", "Sparse[float]", ">f8")]
DTYPES += [("flag", t) for t in ("boolean", "bool[pyarrow]", object)]
DTYPES += [("a", t) for t in (object, "string", "string[pyarrow]", "category", pd.ArrowDtype(pa.string()), DICTIONARY)]
DTYPES += [("g", t) for t in ("int16", "float32", "Int64", "int64[pyarrow]", object, "category", ">f8")]


@pytest.mark.parametrize(("column", "dtype"), DTYPES, ids=str)
def test_dtypes(column, dtype):
    assert_same(CLEAN.astype({column: dtype}))


@pytest.mark.parametrize(
    "convert",
    [
        lambda data: data.assign(x=[Decimal(x) for x in data.x], g=[Decimal(f"{g}0") for g in data.g]),
        lambda data: data.set_axis([3, 1, 1, 0] * 3),
        lambda data: data.set_index(["a", "g"], drop=False),
        lambda data: data.to_dict("list"),
        pl.from_pandas,
        lambda data: pl.from_pandas(data).cast({"a": pl.Categorical, "x": pl.Int8, "g": pl.Int32}),
        lambda data: pl.from_pandas(data).cast({"a": pl.Enum(["hi", "lo", "unused", "mid"]), "x": pl.Decimal(8, 2)}),
        pa.Table.from_pandas,
    ],
)
def test_containers(convert):
    assert_same(convert(CLEAN))


@pytest.mark.filterwarnings("ignore:Dropped 4 of 12")
@pytest.mark.parametrize(
    "convert",
    [
        lambda data: data,
        lambda data: data.convert_dtypes(),
        lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
        lambda data: data.astype(object),
        lambda data: data.fillna({"a": " "}),
        lambda data: data.astype({"a": DICTIONARY}),
        lambda data: pl.from_pandas(data.convert_dtypes()),
    ],
)
def test_missing_values_in_any_dtype(convert):
    data = CLEAN.astype({"flag": object})
    for row, column in enumerate(["x", "flag", "a", "g"]):
        data.loc[row, column] = None
    assert_same(convert(data), CLEAN[4:])


def test_missing_rows_are_dropped_once_for_all_formulas_before_transforms_learn():
    data = CLEAN.assign(unused=np.nan).set_axis(list("abcdefghijkl"))
    data.loc[["a", "b"], "y"] = data.loc[["b", "e"], "u"] = np.nan
    with pytest.warns(UserWarning, match=r"Dropped 3 of 12 rows with missing values \(y: 2, u: 2\)") as caught:
        design = build_design(["y ~ scale(x)", "sigma ~ u"], data)
    assert [warning.filename for warning in caught] == [__file__]
    assert list(design.rows.index) == list(design.frame.index) == list("cdfghijkl")
    x = data.x[design.rows.index]
    assert_allclose(design.rows.mean.X[:, 1], (x - x.mean()) / x.std())


def test_the_design_and_the_data_never_change_each_other():
    numbers = rng.normal(size=(12, 2))
    data = pd.DataFrame(numbers, np.arange(12), ["y", "x"], copy=False)
    design, before = build_design("y ~ 0 + x + offset(x)", data), data.copy(deep=True)
    pd.testing.assert_frame_equal(data, before)
    numbers[:] = 0
    data.index.name = "renamed"
    pd.testing.assert_frame_equal(design.frame, before)
    assert_array_equal(design.response.values, before.y)
    assert_array_equal(design.rows.mean.X[:, 0], before.x)


@pytest.mark.parametrize("ordered", [False, True])
def test_the_first_used_category_is_the_reference(ordered):
    a = pd.Categorical(CLEAN.a, ["none", "mid", "lo", "top", "hi"], ordered=ordered)
    assert build_design("y ~ a", CLEAN.assign(a=a)).rows.mean.columns == ("Intercept", "a[lo]", "a[hi]")


@pytest.mark.parametrize(
    ("left", "y", "levels", "values"),
    [
        ("y", ["yes", "no"], ("no", "yes"), [1, 0]),
        ("y", ["Yes", "no"], ("no", "Yes"), [1, 0]),
        ("y", [" yes", "no"], ("no", " yes"), [1, 0]),
        ("y", ["TRUE", "false"], ("false", "TRUE"), [1, 0]),
        ("y", [True, False], ("False", "True"), [1, 0]),
        ("y", ["1", "0"], ("0", "1"), [1, 0]),
        ("y", [1, 0], None, [1, 0]),
        ("y", ["yes", "yes"], ("yes",), [0, 0]),
        ("y", [False, False], ("False", "True"), [0, 0]),
        ("y", pd.Categorical(["a", "a"], ["b", "a"]), ("b", "a"), [1, 1]),
        ("y", pd.Categorical(["a", "c"], ["c", "b", "a"]), ("c", "a"), [1, 0]),
        ("y['no']", ["yes", "no"], ("not no", "no"), [0, 1]),
        ("y[2]", [2, 3], ("not 2", "2"), [1, 0]),
        ("C(y)", [10, 9], ("9", "10"), [1, 0]),
    ],
)
def test_responses(left, y, levels, values):
    design = build_design(f"{left} ~ 1", pd.DataFrame({"y": y}))
    for response in design.response, build_design(design.formulas, design.frame).response:
        assert (response.levels, response.values.tolist()) == (levels, values)


@pytest.mark.parametrize("left", ["p(s, n)", "cbind(s, n - s)", "cbind(dead = s, alive = n - s)"])
def test_impossible_counts_are_left_for_the_family_to_judge(left):
    response = build_design(f"{left} ~ 1", {"s": [5, 0, 1.5], "n": [3, 0, 2]}).response
    assert (response.values.tolist(), response.trials.tolist()) == ([5, 0, 1.5], [3, 0, 2])


DAYS = pd.date_range("2024-01-01", periods=12)


@pytest.mark.parametrize(
    ("formula", "t", "message"),
    [
        ("y ~ t", [1, np.inf, 2] * 4, r"'t' is infinite in rows 1 \(inf\), 4"),
        ("t ~ x", [1, -np.inf, 2] * 4, "'t' is infinite"),
        ("y ~ log(t)", [1, 2, 0] * 4, r"log\(t\) is infinite or undefined in rows 2 \(0.0\), 5"),
        ("y ~ I(log(t) > 0)", [-1, 2, 3] * 4, r"log\(t\) is infinite or undefined"),
        ("y ~ offset(log(t))", [1, 2, 0] * 4, r"log\(t\) is infinite"),
        ("y ~ t:I(2 * t)", [1e200, 2, 3] * 4, "is infinite in rows 0, 3"),
        ("y ~ t", ["1.5", "2", "3"] * 4, r"'t' holds numbers as text.*C\(t\)"),
        ("y ~ t", ["1,5", "2,25", "1 000,5"] * 4, "numbers as text"),
        ("y ~ t", ["12%", "3%", "n/a"] * 4, "numbers as text"),
        ("y ~ t", [1.5, 2.5, "<1"] * 4, "numbers as text.*'<1'"),
        ("y ~ t", ["0.04 kg", "1.2 kg", "300 g"] * 4, r"numbers with units.*C\(t\)"),
        ("y ~ t", ["36.6°C", "37°C", "n/a"] * 4, "numbers with units"),
        ("y ~ t", ["USD 1.50", "USD 2", "USD 3"] * 4, "numbers with units"),
        ("y ~ t", [f"{i}mg/dL" for i in range(12)], "numbers with units"),
        ("y ~ t", [f"1:{i + 10}:05" for i in range(12)], "dates or times"),
        ("y ~ as.numeric(t)", DAYS, r"\.dt\.days"),
        ("y ~ as.numeric(t)", pd.Categorical(["lo", "hi"] * 6), r"\.codes \+ 1"),
        ("y ~ t", ["a b", "a  b", "c"] * 4, "differ only in spaces"),
        ("y ~ x:I(t)", ["1", "2", "3"] * 4, "numbers as text"),
        ("y ~ (t | g)", ["1", "2", "3"] * 4, "numbers as text"),
        ("y ~ scale(t)", ["1", "2", "3"] * 4, "t is not numeric"),
        ("y ~ t", ["no", "yes", "yes "] * 4, "differ only in spaces"),
        ("y ~ (1 | t)", ["Côte", "Co\u0302te", "Rhône"] * 4, "Unicode form"),
        ("y ~ t", DAYS, "'t' holds dates"),
        ("y ~ t", DAYS.date, "'t' holds dates"),
        ("y ~ t", DAYS - DAYS[0], "'t' holds dates"),
        ("y ~ t", DAYS.to_period(), "'t' holds dates"),
        ("y ~ t", DAYS.strftime("%Y-%m-%d"), "'t' holds dates"),
        ("y ~ t", DAYS.strftime("%d.%m.%Y"), "'t' holds dates"),
        ("y ~ t", DAYS.strftime("%b %d, %Y"), "'t' holds dates"),
        ("t ~ x", DAYS, "'t' holds dates"),
        ("y ~ t", 3, "'t' is constant"),
        ("y ~ t", [0.3, 0.1 + 0.2] * 6, "'t' is constant"),
        ("y ~ scale(t)", 3, "constant"),
        ("y ~ t", "only", "'t' has only one level"),
        ("y ~ t", True, "'t' has only one level"),
        ("y ~ (1 | t)", 7, "'t' has only one level"),
        ("y ~ (1 | t)", [2.0**53, 2.0**60] * 6, "too large to be exact"),
        ("y ~ t", np.nan, r"Every row has a missing value \(t: 12\)"),
        ("y ~ t", [[1], [2]] * 6, "one number or label"),
        ("y ~ t", [1j, 2] * 6, "complex"),
        ("t['Yes'] ~ x", ["yes", "no"] * 6, "Did you mean 'yes'"),
    ],
)
def test_refusals(formula, t, message):
    with pytest.raises(ValueError, match=message):
        build_design(formula, CLEAN.assign(t=t))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CLEAN[:0], "no rows"),
        (CLEAN.to_numpy(), "not ndarray"),
        ("data.csv", "not str"),
        ({"y": [1, 2], "x": [1]}, "all as long"),
        (pl.from_pandas(CLEAN).lazy(), "Collect"),
        (CLEAN[["y", "x", "x"]], "more than one column named 'x'"),
        ({"y;x": ["1;2"]}, "wrong separator"),
        ({"y ": [1], " x": [1]}, "Did you mean 'y '"),
        (CLEAN.set_index("x"), "reset_index"),
    ],
)
def test_unusable_frames(data, message):
    with pytest.raises(ValueError, match=message):
        build_design("y ~ x", data)


@pytest.mark.parametrize(
    "t", [["1.5", "2", "3"] * 4, DAYS[:3].repeat(4), [datetime.date(2024, 1, d) for d in (1, 2, 3)] * 4]
)
def test_numbers_as_text_and_dates_may_be_declared_as_factors(t):
    data = CLEAN.assign(t=t)
    assert build_design("y ~ C(t)", data).rows.mean.X.shape == (12, 3)
    assert build_design("y ~ t", data.astype({"t": "category"})).rows.mean.X.shape == (12, 3)
    assert len(build_design("y ~ (1 | t)", data).rows.mean.groups[0].levels) == 3


def test_a_few_numbers_beside_a_word_are_a_factor():
    columns = build_design("y ~ t", CLEAN.assign(t=["0", "1", "2", "3+"] * 3)).rows.mean.columns
    assert columns == ("Intercept", "t[1]", "t[2]", "t[3+]")


@pytest.mark.parametrize(
    "t",
    [
        ["10 mg", "20 mg", "placebo"] * 4,
        ["1st", "2nd", "3rd", *(f"{i}th" for i in range(4, 13))],
        [f"{year}{stream}" for year in range(7, 13) for stream in "AB"],
        ["AA", "Aa", "aa"] * 4,
        ["8:00", "12:00"] * 6,
    ],
)
def test_doses_ranks_and_codes_are_factors(t):
    assert build_design("y ~ t", CLEAN.assign(t=t)).rows.mean.X.shape == (12, len(set(t)))


@pytest.mark.parametrize(
    ("formula", "t", "message"),
    [
        ("y ~ t", ["Male", "male", "female"], "'Male' and 'male'"),
        ("y ~ (1 | t)", ["Inc.", "Inc", "Ltd"], "'Inc' and 'Inc.'"),
        ("y ~ t", ["f", "m", "NA"], "'NA', which counts as a level"),
        ("t['yes'] ~ x", ["yes", "no", "n/a"], "'n/a', which counts as a level"),
    ],
)
def test_doubtful_levels_get_a_warning(formula, t, message):
    with pytest.warns(UserWarning, match=message):
        build_design(formula, CLEAN.assign(t=t * 4))


ORDERED = pd.Categorical(CLEAN.a, ["mid", "lo", "hi"], ordered=True)
ARROW = pa.table({"y": CLEAN.y, "a": ORDERED})


@pytest.mark.parametrize(
    "data",
    [
        ARROW,
        pa.concat_tables([ARROW[:5], ARROW[5:]]),
        ARROW.to_pandas(types_mapper=pd.ArrowDtype),
        {"y": CLEAN.y, "a": ARROW["a"]},
        {"y": CLEAN.y, "a": pa.array(ORDERED)},
        {"y": CLEAN.y, "a": pl.Series(CLEAN.a.tolist(), dtype=pl.Enum(["mid", "lo", "hi"]))},
    ],
)
def test_a_declared_order_is_kept_in_any_container(data):
    mean = build_design("y ~ a", data).rows.mean
    assert mean.columns == ("Intercept", "a[lo]", "a[hi]")
    assert_array_equal(mean.X[:, 1], CLEAN.a == "lo")


def test_collinear_columns_are_kept():
    assert build_design("y ~ x + I(2 * x)", CLEAN).rows.mean.X.shape == (12, 3)


@pytest.mark.parametrize(
    ("name", "right"), [("Intercept", "0 + Intercept"), ("a[lo]", "a + `a[lo]`"), ("x:a", "x:a + `x:a`")]
)
def test_a_clash_of_labels_is_named(name, right):
    with pytest.raises(ValueError, match="Rename") as error:
        build_design(f"y ~ {right}", CLEAN.assign(**{name: CLEAN.u}))
    assert repr(name) in str(error.value)


def test_unusual_names_and_levels():
    data = pd.DataFrame(
        {"y": CLEAN.y, "m/s": CLEAN.x, "it`s": CLEAN.u, 2020: CLEAN.g, "é:[": ["it's", "a/[b]"] * 6, "_id": 0}
    )
    design = build_design('y ~ . - _id + I(`é:[` == "it\'s"):`m/s`', data)
    assert design.rows.mean.columns[1:5] == ("m/s", "it`s", "2020", "é:[[it's]")
    assert build_design(design.formulas, design.frame).rows.mean.columns == design.rows.mean.columns


@pytest.mark.parametrize("dtype", ["int64", "uint64", "Int64", object])
@pytest.mark.parametrize("formula", ["y ~ (1 | id)", "y ~ I(id * x) + (1 | id)"])
def test_large_integer_ids_stay_distinct(dtype, formula):
    ids = [2**53, 2**53 + 1, 2**53 + 2]
    design = build_design(formula, CLEAN.assign(id=pd.Series(ids * 4, dtype=dtype)))
    for copy in design, build_design(design.formulas, design.frame):
        assert copy.rows.mean.groups[0].levels == tuple(map(str, ids))
        assert copy.new_rows({"id": ids[::-1], "x": 1}).mean.groups[0].codes.tolist() == [2, 1, 0]


def test_cells_with_colons_in_their_labels_stay_distinct():
    term = build_design("y ~ (1 | g:h)", CLEAN.assign(g=["a:b", "a"] * 6, h=["c", "b:c"] * 6)).rows.mean.groups[0]
    assert len(set(term.levels)) == len(set(term.codes)) == 2


@pytest.mark.parametrize(("right", "levels"), [("x + C(id)", 100_000), ("C(id):C(other)", 100), ("x + C(id)", 2_000)])
def test_a_design_too_large_for_memory_is_refused(right, levels):
    rows = np.arange(300_000)
    with pytest.raises(ValueError, match=r"'C\(id\).*The limit is 5,100 columns and 500,000,000 cells"):
        build_design(f"y ~ {right}", {"y": rows, "x": rows, "id": rows % levels, "other": rows % 99})


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.permutations(range(12)))
def test_reordering_the_rows_reorders_the_design(order):
    formula = "y ~ poly(x, 2) * a + ns(u, 2) + (flag | g/a)"
    expected, shuffled = build_design(formula, CLEAN).rows.take(order), build_design(formula, CLEAN.iloc[order]).rows
    assert shuffled.index.equals(expected.index)
    assert_allclose(shuffled.mean.X, expected.mean.X, atol=1e-12)
    for a, b in zip(shuffled.mean.groups, expected.mean.groups, strict=True):
        assert (a.levels, a.codes.tolist()) == (b.levels, b.codes.tolist())
