"""Every formula in r_cases/ gives what R and lme4 give; make_cases.R describes the format."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from auglm.formula import build_design

FOLDER = Path(__file__).parent / "r_cases"
CASES = json.loads((FOLDER / "cases.json").read_text(encoding="utf-8"))
FRAME, NEW = pd.read_csv(FOLDER / "frame.csv"), pd.read_csv(FOLDER / "new.csv")
each_case = pytest.mark.parametrize("case", CASES, ids=[case["formula"] for case in CASES])


def close(ours, theirs):
    return np.shape(ours) == np.shape(theirs) and np.allclose(ours, theirs, rtol=1e-8, atol=1e-9)


def stacked(case, key):
    return np.vstack([case[key], case[f"{key}_new"]])


def blocks(rows, new):
    """The codes and the matrix of each covariance block, the new rows below the training rows."""
    for term, new_term in zip(rows.mean.groups, new.mean.groups, strict=True):
        assert new_term.levels == term.levels
        for Z in np.split(np.vstack([term.Z, new_term.Z]), np.cumsum(term.blocks)[:-1], axis=1):
            yield len(term.levels), np.concatenate([term.codes, new_term.codes]), Z


def assert_matches_r(case):
    design = build_design(case["formula"], FRAME)
    rows, new = design.rows, design.new_rows(NEW)
    # R's very columns in R's order, even where the case asks only for their span.
    assert_allclose(np.vstack([rows.mean.X, new.mean.X]), stacked(case, "X"), rtol=1e-8, atol=1e-9)
    assert close(design.response.values, case["y"])
    assert design.response.trials is None if case["trials"] is None else close(design.response.trials, case["trials"])
    assert close(rows.mean.offset, case["offset"] or np.zeros(len(FRAME)))
    assert close(new.mean.offset, case["offset_new"] or np.zeros(len(NEW)))
    ours = list(blocks(rows, new))
    assert len(ours) == len(case["groups"])
    for group in case["groups"]:
        partition = pd.factorize(np.array(group["index"] + group["index_new"]))[0]
        same = [
            i
            for i, (levels, codes, Z) in enumerate(ours)
            if levels == group["n_levels"]
            and close(pd.factorize(codes)[0], partition)
            and close(Z, stacked(group, "U"))
        ]
        assert same, f"no block for {group['columns']} | {group['factor']}"
        del ours[same[0]]


def assert_same_rows(ours, theirs):
    assert ours.index.equals(theirs.index)
    assert (ours.mean.columns, ours.mean.terms) == (theirs.mean.columns, theirs.mean.terms)
    assert_array_equal(ours.mean.X, theirs.mean.X)
    assert_array_equal(ours.mean.offset, theirs.mean.offset)
    for a, b in zip(ours.mean.groups, theirs.mean.groups, strict=True):
        assert (a.name, a.columns, a.blocks, a.levels) == (b.name, b.columns, b.blocks, b.levels)
        assert_array_equal(a.codes, b.codes)
        assert_array_equal(a.Z, b.Z)


def test_all_cases_are_there():
    assert len(CASES) == 167


@each_case
def test_matches_r(case):
    assert_matches_r(case)


@each_case
def test_survives_rebuilding_and_pickling(case):
    design = build_design(case["formula"], FRAME)
    for copy in build_design(design.formulas, design.frame), pickle.loads(pickle.dumps(design)):
        assert copy.formulas == design.formulas
        pd.testing.assert_frame_equal(copy.frame, design.frame)
        assert_same_rows(copy.rows, design.rows)
        assert_same_rows(copy.new_rows(NEW), design.new_rows(NEW))
        assert copy.response.levels == design.response.levels
        assert_array_equal(copy.response.values, design.response.values)


@each_case
def test_one_training_row_as_new_data_is_coded_as_in_training(case):
    design = build_design(case["formula"], FRAME)
    for data in FRAME.iloc[[7]], design.frame.iloc[[7]]:
        assert_same_rows(design.new_rows(data), design.rows.take(slice(7, 8)))
        assert_array_equal(design.new_response(data).values, design.response.values[7:8])
