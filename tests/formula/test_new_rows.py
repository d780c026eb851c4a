"""New data are coded with what the training rows settled."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from auglm.formula import build_design

DATA = pd.DataFrame(
    {
        "s": [0, 1, 2, 3, 1, 0],
        "n": [3, 4, 5, 6, 7, 8],
        "f": [3, 3, 3, 3, 6, 8],
        "x": [0.5, 1, 2, 3, 5, 8],
        "a": ["lo", "hi", "mid"] * 2,
        "flag": [True, False] * 3,
        "g": [308, 308, 9, 9, 40, 40],
        "h": ["p", "q", "p", "p", "q", "q"],
    }
)


def group(formula, new, data=DATA, **options):
    return build_design(formula, data).new_rows(new, **options).mean.groups[-1]


def test_the_offset_follows_the_new_exposure_and_needs_its_column():
    design = build_design("s ~ x + offset(log(n)) + (1 | g)", DATA)
    assert_allclose(design.new_rows(DATA.assign(n=2 * DATA.n)).mean.offset, np.log(2 * DATA.n))
    with pytest.raises(ValueError, match="lack the column 'n'"):
        design.new_rows(DATA.drop(columns="n"))


def test_unseen_groups_follow_the_training_levels_in_sorted_order():
    term = group("s ~ (1 | g)", {"g": ["n2", "n1", "n1", "40"]})
    assert (term.levels, term.codes.tolist()) == (("9", "40", "308", "n1", "n2"), [4, 3, 3, 1])


def test_an_unseen_combination_of_known_labels_is_a_new_group():
    term = group("s ~ (1 | g/h)", {"g": [9, 9, 7, 9, 308], "h": ["q", "p", "p", "q", "q"]})
    assert term.levels == ("9:p", "40:q", "308:p", "308:q", "7:p", "9:q")
    assert term.codes.tolist() == [5, 0, 4, 5, 3]


@pytest.mark.parametrize("trained", [int, float, str, "category"])
@pytest.mark.parametrize("ids", [[308, 9], [308.0, 9.0], ["308", "9"], ["308.0", "9.0"], pd.Categorical([308.0, 9.0])])
def test_ids_match_as_integers_floats_or_text(trained, ids):
    term = group("s ~ (1 | g)", {"g": ids}, DATA.astype({"g": trained}))
    assert len(term.levels) == 3 and [term.levels[code] for code in term.codes] == ["308", "9"]


def test_a_number_finds_its_padded_label():
    data = DATA.assign(g=["007", "1.10"] * 3)
    assert group("s ~ (1 | g)", {"g": [7, 1.1]}, data).codes.tolist() == [0, 1]


DAYS = pd.to_datetime(["2024-01-01", "2024-01-02"])


@pytest.mark.parametrize("right", ["(1 | g)", "(1 | a:g)", "C(g)"])
@pytest.mark.parametrize(
    ("trained", "new"),
    [
        (["a", "b"], ["a ", "\u00a0b\u200b"]),
        (["a ", "b c"], ["a", "b  c"]),
        (["Côte", "Rhône"], ["Co\u0302te", "Rhône"]),
        ([0.1, 0.7], pd.array([0.1, 0.7], "Float32")),
        (pd.array([0.1, 0.7], "float[pyarrow]"), [0.1, 0.7]),
        (pd.Categorical(np.float32([0.1, 0.7])), [0.1, 0.7]),
        (["0.10000000149011612", "0.699999988079071"], pd.array([0.1, 0.7], "Float32")),
        ([0.3, 0.7], [0.1 + 0.2, 0.7]),
        (DAYS, ["2024-01-01T00:00:00", "2024-01-02 00:00"]),
        (DAYS.tz_localize("UTC"), DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")),
    ],
)
def test_another_spelling_of_a_level_is_that_level(right, trained, new):
    design = build_design(f"s ~ {right}", {"s": [1, 2], "a": "k", "g": trained})
    ours, expected = design.new_rows({"a": "k", "g": new}).mean, design.rows.mean
    assert_allclose(ours.X, expected.X)
    assert [term.codes.tolist() for term in ours.groups] == [term.codes.tolist() for term in expected.groups]


@pytest.mark.parametrize(
    ("trained", "new"),
    [
        (["a", "b"], "A"),
        (["007", "008"], "7"),
        ([7, 8], "007"),
        (["S07", "S08"], "S7"),
        (["1.10", "2"], "1.1"),
        ([1.5, 2], "1,5"),
        (["Côte", "b"], "Cote"),
        (DAYS, "1/2/2024"),
        (DAYS, 45292),
        (["1/1/2024", "1/2/2024"], DAYS[0]),
        (DAYS, DAYS.tz_localize("UTC")[0]),
    ],
)
def test_a_label_that_may_mean_a_level_is_no_new_group(trained, new):
    with pytest.raises(ValueError, match="'g'.*(looks like|to_datetime)"):
        group("s ~ (1 | g)", {"g": [new]}, {"s": [1, 2], "g": trained})


@pytest.mark.parametrize(("trained", "new"), [(DAYS, "2024-01-03"), (DAYS, "new"), (["1/1/24", "1/2/24"], "12/25/24")])
def test_another_date_is_a_new_group(trained, new):
    assert group("s ~ (1 | g)", {"g": [new]}, {"s": [1, 2], "g": trained}).codes.tolist() == [2]


def test_a_number_that_is_also_a_group_matches_across_precisions():
    data = DATA.assign(g=np.float32([0.1, 0.7] * 3))
    assert group("s ~ g + (1 | g)", {"g": [0.7, 0.1, 0.1000001]}, data).codes.tolist() == [1, 0, 2]


def test_a_float_matches_a_large_id_only_if_it_can_mean_no_other():
    data = DATA.assign(g=[2**53, 2**53 + 1, 2**60 + 1] * 2)
    assert group("s ~ (1 | g)", {"g": [float(2**60 + 1)]}, data).codes.tolist() == [2]
    with pytest.raises(ValueError, match="'g'.*could be"):
        group("s ~ (1 | g)", {"g": [2.0**53]}, data)


def test_without_the_group_column_there_are_two_choices():
    design = build_design("s ~ a + (x | g)", DATA)
    with pytest.raises(ValueError, match="""'g'.*groups="new".*groups="none\""""):
        design.new_rows(DATA[["a", "x"]])
    (term,) = design.new_rows(DATA[["a", "x"]], groups="new").mean.groups
    assert (term.levels, term.codes.tolist()) == (("9", "40", "308", "new"), [3] * 6)
    assert_allclose(term.Z[:, 1], DATA.x)
    assert design.new_rows(DATA[["a"]], groups="none").mean.groups == ()
    with pytest.raises(ValueError, match="Did you mean 'none'"):
        design.new_rows(DATA, groups="None")


@pytest.mark.parametrize("right", ["a", "C(a, Sum)", "(a | g)"])
def test_an_unseen_level_of_a_fixed_factor_is_an_error(right):
    with pytest.raises(ValueError, match=r"not fitted on, in row 1 \(top\). Use one of: hi, lo, mid"):
        build_design(f"s ~ {right}", DATA).new_rows({"a": ["lo", "top"], "g": 9})


def test_new_categories_may_have_another_order_and_unused_levels():
    new = {"a": pd.Categorical(["lo", "hi"], ["top", "lo", "hi"])}
    assert build_design("s ~ a", DATA).new_rows(new).mean.X.tolist() == [[1, 1, 0], [1, 0, 0]]


@pytest.mark.parametrize("flags", [[True, False], [1, 0], [1.0, 0.0], ["TRUE", "FALSE"]])
def test_truth_values_in_any_form(flags):
    assert build_design("s ~ flag", DATA).new_rows({"flag": flags}).mean.X[:, 1].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"x": ["1.5"], "flag": True}, "'x' held numbers in the fit"),
        ({"x": [1], "flag": 2}, "'flag' must be True or False"),
        ({"x": [0], "flag": True}, "infinite or undefined in row 0"),
        ({"x": [np.inf], "flag": True}, "'x' is infinite"),
    ],
)
def test_refusals(new, message):
    with pytest.raises(ValueError, match=message):
        build_design("s ~ log(x) + flag", DATA).new_rows(new)


def test_rows_with_missing_values_are_dropped_and_everything_stays_aligned():
    design = build_design("p(s, n) ~ x + (1 | g)", DATA)
    new = DATA.assign(x=DATA.x.mask(DATA.index == 1), g=DATA.g.mask(DATA.index == 4))
    for groups, kept in ("known", [0, 2, 3, 5]), ("none", [0, 2, 3, 4, 5]):
        with pytest.warns(UserWarning, match="x: 1"):
            assert design.new_rows(new, groups).index.tolist() == kept
        assert design.new_trials(new, groups).tolist() == DATA.n[kept].tolist()
        assert design.new_response(new, groups).values.tolist() == DATA.s[kept].tolist()
    with pytest.raises(ValueError, match="'n' is missing in row 2"):
        design.new_trials(new.assign(n=DATA.n.mask(DATA.index == 2)))


@pytest.mark.parametrize(
    ("left", "trials"),
    [
        ("p(s, n)", 50),
        ("cbind(s, n - s)", 50),
        ("cbind(n - f, f)", 50),
        ("cbind(s, I(2 * n - (s)))", 100),
        ("p(s, 20)", 20),
    ],
)
def test_trials_are_known_without_the_successes(left, trials):
    assert build_design(f"{left} ~ x", DATA).new_trials({"x": [1], "n": [50]}).tolist() == [trials]


def test_trials_that_need_both_counts_or_do_not_exist():
    design = build_design("cbind(s, f) ~ x", DATA)
    assert design.new_trials(DATA).tolist() == DATA.n.tolist()
    with pytest.raises(ValueError, match="cannot be known.*'s'"):
        design.new_trials(DATA.drop(columns="s"))
    assert build_design("s ~ x", DATA).new_trials(DATA) is None


def test_a_new_response_keeps_the_training_levels():
    design = build_design("a ~ x", DATA)
    response = design.new_response({"a": ["mid"], "x": [1]})
    assert (response.levels, response.values.tolist()) == (("hi", "lo", "mid"), [2])
    with pytest.raises(ValueError, match="not fitted on"):
        design.new_response({"a": ["top"], "x": [1]})


def test_the_fixed_matrix_needs_only_its_own_columns():
    design = build_design(["s ~ center(x) + offset(n) + (flag | g)", "phi ~ a"], DATA)
    expected = pd.DataFrame({"Intercept": 1.0, "center(x)": 10 - DATA.x.mean()}, ["row"])
    pd.testing.assert_frame_equal(design.new_matrix(pd.DataFrame({"x": 10}, ["row"])), expected)


def test_a_dict_of_single_values_is_one_row():
    assert build_design("s ~ x + a", DATA).new_rows({"x": 2, "a": "lo"}).mean.X.tolist() == [[1, 2, 1, 0]]
