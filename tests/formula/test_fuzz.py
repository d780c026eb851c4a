from formula_fuzz import builds


def test_a_random_formula_builds_or_is_refused_with_a_value_error():
    assert 50 < sum(map(builds, range(800))) < 750
