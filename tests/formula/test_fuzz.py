import pytest
from formula_fuzz import DATA, builds

from auglm import Model


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("formula", ["tiny ~ x", "huge ~ x", "y ~ s(tiny)", "y ~ s(x, by=tiny)"])
def test_numbers_whose_squares_are_no_floats_are_refused(formula):
    with pytest.raises(ValueError, match="Change its units"):
        Model(formula, DATA)


def test_a_random_formula_builds_or_is_refused_with_a_value_error():
    assert 50 < sum(map(builds, range(800))) < 750


@pytest.mark.parametrize("term", ["gaps", "offset(gaps)", "ns(gaps, df=4)", "(gaps | g)"])
def test_the_gaps_in_a_column_of_upper_ends_do_not_reach_the_predictors(term):
    with pytest.raises(ValueError, match="infinite or undefined"):
        Model(f"y | cens(hit, gaps) ~ {term}", DATA)
