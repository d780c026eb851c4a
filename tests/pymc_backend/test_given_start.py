import numpy as np
import pytest
from monte_carlo import simulated

from auglm import Model
from auglm.pymc_backend.given_start import point_with
from auglm.pymc_backend.graphs import constrain, initial_point


def test_nuts_can_start_at_any_values_in_range():
    model = Model("y ~ I(x + 5) + (1 | g)", simulated("gaussian")[1])
    written, specification = model.to_pymc(), model._specification
    values = {"Intercept": 0.0, "I(x + 5)": 3.0, "sigma": 20.0, "Intercept|g[2]": -1.0}
    point = point_with(written, specification, values, start := initial_point(written))
    found = constrain(written, ["coefficients", "sigma", "effects(g)"], {name: x[None] for name, x in point.items()})
    reached = [*found["coefficients"][0], found["sigma"][0], found["effects(g)"][0, 2, 0]]
    np.testing.assert_allclose(reached, list(values.values()), rtol=1e-3, atol=1e-3)
    with pytest.raises(ValueError, match="cannot start at sigma = -1"):
        point_with(written, specification, {"sigma": -1.0}, start)
