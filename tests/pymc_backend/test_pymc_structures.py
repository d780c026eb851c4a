"""In PyMC, structured effects are a linear map of raw normals, which must invert the compiled samplers' precision."""

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph import graph_replace
from scipy import sparse
from scipy.linalg import null_space

from auglm import Model

DATA = pd.DataFrame({"t": [1, 2, 4, 5, 9, 10], "y": [0, 2, 1, 4, 3, 1]})
W = pd.DataFrame({"a": [1, 2, 4, 9], "b": [2, 4, 5, 10]})
A = pd.DataFrame(np.minimum.outer(DATA.t.to_numpy(), DATA.t.to_numpy()), DATA.t, DATA.t)


@pytest.mark.parametrize(("call", "matrices"), [("ar1(t)", {}), ("bym2(t, W)", {"W": W}), ("gr(t, cov=A)", {"A": A})])
def test_the_effects_have_the_compiled_covariance(call, matrices):
    model = Model(f"y ~ (1 | {call})", DATA, "poisson", matrices=matrices)
    in_pymc, structure, rho = model.to_pymc(), model._specification.terms[1].structure, 0.6
    raw = pt.vector(shape=(structure.normals,))
    given = {"sd(t)": pt.constant([2.0], dtype=float), "rho(t)": pt.constant(rho, dtype=float), "raw_effects(t)": raw}
    effects = graph_replace(in_pymc["effects(t)"], {in_pymc[k]: v for k, v in given.items() if k in in_pymc})
    row = pytensor.function([raw, v := pt.vector()], [effects, pt.grad(effects[:, 0] @ v, raw)], mode="FAST_COMPILE")
    root = np.array([row(np.zeros(structure.normals), unit)[1] for unit in np.eye(6)])
    np.testing.assert_allclose(row(z := np.arange(1.0, structure.normals + 1), np.zeros(6))[0][:, 0], root @ z)

    Q = structure.precision
    weights = rho**Q.a / np.where(Q.b, 1 - rho**Q.b, 1) / 4
    half = sparse.coo_array((weights[Q.weight] * Q.value, (Q.row, Q.column)), (Q.size, Q.size)).toarray()
    N = null_space([np.zeros(Q.size), *(np.isin(range(Q.size), members) for members in Q.sums)])
    C = N @ np.linalg.inv(N.T @ (half + half.T - np.diag(half.diagonal())) @ N) @ N.T
    np.testing.assert_allclose(root @ root.T, C[np.ix_(structure.unknowns, structure.unknowns)], atol=1e-9)
