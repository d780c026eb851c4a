"""Structured effects against their dense covariances, written out from the definitions."""

import itertools

import numpy as np
import pandas as pd
import pytest
from monte_carlo import TOLERANCE, assert_same_posterior, by_chain, distance
from scipy import sparse

import auglm
from auglm import Model, Prior

RNG = np.random.default_rng(0)
NAMES = [f"s{j}" for j in range(9)]
PAIRS = pd.DataFrame([(0, 1), (1, 2), (2, 0), (2, 3), (3, 8), (4, 5), (5, 6), (7, 7)]).map(NAMES.__getitem__)
"""Two parts and an island. The data lack the last level."""
W = pd.crosstab(PAIRS[0], PAIRS[1]).reindex(index=NAMES, columns=NAMES, fill_value=0).to_numpy()
W = (W + W.T) * (1 - np.eye(9))
_CLADES = {(0, 1, 2, 3, 8): 0.3, (0, 1): 0.7, (2, 3, 8): 0.2, (3, 8): 0.4, (4, 5, 6): 0.5}
TREE = sum(length * np.outer(*[np.isin(range(9), clade)] * 2) for clade, length in _CLADES.items())
np.fill_diagonal(TREE, [1, 1, 1, 1.2, 1, 1, 0.8, 1, 1])  # the first two are clones
LOW_RANK = (lambda F: F @ F.T)(RNG.normal(size=(9, 4))[[0, 0, 2, 3, 4, 5, 6, 7, 8]] / 2)
PRECISION = np.diag(W.sum(axis=1) + 0.5) - W
MATRICES = {"W": W, "tree": TREE, "low_rank": LOW_RANK, "Q": PRECISION}

DATA = pd.DataFrame({"g": np.tile(NAMES[:8], 3), "t": np.tile([1, 2, 3, 6, 7, 7, 11, 12], 3), "id": [*"aab"] * 8})
DATA["x"] = RNG.normal(size=24)
DATA["y"] = np.sin(DATA.t / 2) + RNG.normal(0, 0.5, 24)
NEW = pd.DataFrame({"g": ["s8", "s0", "s7"] * 2, "t": [4, 5, 13, 17, -2, 0], "id": [*"aaaacc"], "x": 1.5})
BOTH = pd.concat([DATA, NEW], ignore_index=True)
G, T = BOTH.g.map(NAMES.index).to_numpy(), BOTH.t.to_numpy()
GAPS = np.abs(T[:, None] - T)
PRIORS = {
    "coefficients": Prior("Normal", sigma=2),
    "sd": Prior("HalfNormal", sigma=1),
    "sigma": Prior("LogNormal", mu=np.log(0.5), sigma=1e-4),
}


def labelled(matrix):
    return pd.DataFrame(matrix, NAMES, NAMES)


def model(term, data=DATA, family="gaussian", priors=PRIORS, **given):
    matrices = {name: labelled(matrix) for name, matrix in MATRICES.items() if f"{name})" in term} | given
    return Model(f"y ~ {term}", data, family, priors=priors, matrices=matrices)


def icar():
    C = np.linalg.pinv(np.diag(W.sum(axis=1)) - W)
    C[7, 7] = 1
    for part in [0, 1, 2, 3, 8], [4, 5, 6]:
        C[np.ix_(part, part)] /= np.exp(np.log(C.diagonal()[part]).mean())
    return C


def walk():
    """Brownian motion, less its mean over the fitted times."""
    fitted = np.unique(DATA.t, return_index=True)[1]
    centring = np.eye(len(T)) - np.isin(range(len(T)), fitted) / len(fitted)
    C = centring @ -GAPS @ centring.T
    return C / np.exp(np.log(C.diagonal()[fitted]).mean())


def in_rows(C):
    return C[np.ix_(G, G)]


COVARIANCES = {
    "(1 | gr(g, cov=tree))": lambda rho: in_rows(TREE),
    "(1 | gr(g, cov=low_rank))": lambda rho: in_rows(LOW_RANK),
    "(0 + x | gr(g, prec=Q))": lambda rho: in_rows(np.linalg.inv(PRECISION)) * np.outer(BOTH.x, BOTH.x),
    "(1 | rw1(t))": lambda rho, C=walk(): C,  # noqa: B008
    "(1 | ar1(t, by=id))": lambda rho: rho**GAPS * np.equal.outer(*[BOTH.id.to_numpy()] * 2),
    "(1 | icar(g, W))": lambda rho, C=icar(): in_rows(C),  # noqa: B008
    "(1 | bym2(g, W))": lambda rho, C=icar(): in_rows(rho * C + (1 - rho) * np.eye(9)),  # noqa: B008
}


def rhos(term):
    middles = (np.arange(60) + 0.5) / 60
    return 2 * middles - 1 if "ar1" in term else middles if "bym2" in term else [0.0]


def exact_moments(term):
    """By quadrature: the means of the sd and rho, and the first two moments of the predictor in the new rows."""
    n, (sd, rho) = len(DATA), np.array(list(itertools.product((np.arange(80) + 0.5) / 20, rhos(term)))).T
    K = 4 + sd[:, None, None] ** 2 * np.array(list(map(COVARIANCES[term], rho)))
    inverse = np.linalg.inv(K[:, :n, :n] + 0.25 * np.eye(n))
    weights = np.exp((np.linalg.slogdet(inverse)[1] - inverse @ DATA.y.to_numpy() @ DATA.y.to_numpy() - sd**2) / 2)
    mean = K[:, n:, :n] @ inverse @ DATA.y.to_numpy()
    squares = K[:, n:, n:] - K[:, n:, :n] @ inverse @ K[:, :n, n:] + mean[:, :, None] * mean[:, None]
    return [np.average(x, axis=0, weights=weights) for x in (sd, rho, mean, squares)]


@pytest.mark.parametrize("sampler", ["gibbs", "split_hmc"])
@pytest.mark.parametrize("term", COVARIANCES)
def test_the_posterior_and_joint_predictions_are_exact(term, sampler):
    fit = model(term).fit(2000, sampler=sampler, random_seed=1)
    (sd, rho, mean, squares), draws = exact_moments(term), fit.draws()
    for label in draws.filter(regex=r"^(sd|rho)\("):
        assert distance(by_chain(draws, label), sd if "sd" in label else rho) < TOLERANCE, label
    eta = fit.predict(NEW, kind="linear", random_seed=2).to_numpy()
    for i in range(len(NEW)):
        assert distance(eta[..., i], mean[i]) < TOLERANCE
        for j in range(i):
            expected = squares[i, i] + squares[j, j] - 2 * squares[i, j]
            if expected > 1e-9:
                assert distance((eta[..., i] - eta[..., j]) ** 2, expected) < TOLERANCE, (i, j)
        assert distance(eta[..., i] ** 2, squares[i, i]) < TOLERANCE


@pytest.mark.parametrize("term", COVARIANCES)
def test_prior_draws_have_the_covariance(term):
    prior = model(term).prior_predictive(20_000, random_seed=0)["prior"]
    ((name, effects),) = [(name, values) for name, values in prior.items() if name.startswith("effects")]
    levels = effects[effects.dims[2]].to_numpy().tolist()
    labels = DATA.id + ":" + DATA.t.astype(str) if "by=" in term else DATA[name[8:-1]].astype(str)
    unit = effects[0, :, :, 0].to_numpy() / prior[name.replace("effects", "sd")][0].to_numpy()
    unit = unit[:, list(map(levels.index, labels))] * (DATA.x.to_numpy() if "x |" in term else 1)
    expected = np.mean(list(map(COVARIANCES[term], rhos(term))), axis=0)[: len(DATA), : len(DATA)]
    error = np.sqrt(2 * np.outer(expected.diagonal(), expected.diagonal()) / len(unit))
    assert (np.abs(unit.T @ unit / len(unit) - expected) < TOLERANCE * error).all()


def test_gibbs_and_split_hmc_agree_on_several_terms_at_once():
    data = pd.concat([DATA] * 3, ignore_index=True).assign(y=np.random.default_rng(3).integers(2, size=72))
    terms = "x + (1 | icar(g, W)) + (1 | rw1(t)) + (0 + x | rw1(t)) + (x | id)"
    logit = model(terms, data, "bernoulli", {"sd": Prior("HalfNormal", sigma=1)})
    first, second = (logit.fit(sampler=name, random_seed=1).draws() for name in ("gibbs", "split_hmc"))
    assert_same_posterior(first, second)
    assert {"sd(Intercept|t)", "sd(x|t)"} <= set(first)
    for part in r"^x\|t\[", r"\|g\[s[456]":
        np.testing.assert_allclose(second.filter(regex=part).sum(axis=1), 0, atol=1e-9)


def test_times_that_are_all_even_leave_the_sign_of_rho_open():
    data = pd.DataFrame({"t": 2 * np.arange(150), "y": np.sin(np.arange(150) / 5) + RNG.normal(0, 0.2, 150)})
    rho = by_chain(Model("y ~ (1 | ar1(t))", data).fit(random_seed=1).draws(), "rho(t)")
    assert np.abs(rho).min() > 0.8
    assert distance(1.0 * (rho > 0), 0.5) < TOLERANCE


def test_a_forecast_is_one_path_whichever_times_are_asked_for():
    fit = model("(1 | rw1(t))").fit(random_seed=1)
    together = fit.predict({"t": [4.3, 20, 21.7]}, kind="linear", random_seed=2)
    for j, t in enumerate([4.3, 20, 21.7]):
        np.testing.assert_allclose(fit.predict({"t": [t]}, kind="linear", random_seed=2)[..., 0], together[..., j])


def test_every_form_of_a_matrix_gives_the_same_draws_and_survives_saving(tmp_path):
    term, order = "(1 | bym2(g, W))", RNG.permutation(9)
    expected = model(term).fit(random_seed=1)
    pair = sparse.csr_matrix(W[order][:, order]), np.array(NAMES)[order]
    for given in labelled(W > 0).iloc[order, ::-1], pair, PAIRS:
        fit = model(term, W=given).fit(random_seed=1)
        pd.testing.assert_frame_equal(fit.draws(), expected.draws())
    fit.save(tmp_path / "fit.nc")
    loaded = auglm.load(tmp_path / "fit.nc")
    assert repr(loaded.model) == repr(fit.model)
    assert "BYM2(W, sd(Intercept|g), rho(g))" in repr(fit.model)
    np.testing.assert_array_equal(*(one.predict(NEW, kind="mean") for one in (loaded, expected)))
    with pytest.raises(ValueError, match="'W' lacks the level 'far'"):
        fit.predict({"g": ["far"]})
    with pytest.warns(UserWarning, match="'s7', which are taken to be islands"):
        model(term, W=PAIRS[:-1])


def changed(matrix, value, *entries):
    frame = labelled(matrix.astype(float))
    for entry in entries:
        frame.iloc[entry] = value
    return frame


@pytest.mark.parametrize(
    ("term", "A", "message"),
    [
        ("1 | gr(g, cov=A)", labelled(TREE).iloc[1:, 1:], "lacks the level 's0'"),
        ("1 | gr(g, cov=A)", TREE, "has no labels"),
        ("1 | gr(g, cov=A)", labelled(TREE).reset_index(), "index_col=0"),
        ("1 | gr(g, cov=A)", changed(TREE, 0.9, (2, 4)), r"not symmetric: it has 0.9 at \['s2', 's4'\]"),
        ("1 | gr(g, cov=A)", changed(TREE, np.nan, (2, 4)), r"nan at \['s2', 's4'\]"),
        ("1 | gr(g, cov=A)", changed(TREE, 3, (2, 4), (4, 2)), "negative eigenvalue.*'s[24]' and 's[24]'"),
        ("1 | gr(g, cov=A)", (TREE, ["s0"] * 9), "'s0' more than once"),
        ("1 | gr(g, cov=B)", labelled(TREE), "Unknown matrix 'B'"),
        ("1 | gr(g, prec=A)", labelled(PRECISION - np.eye(9) / 2), "not positive definite"),
        ("1 | gr(g, cov=A, prec=A)", labelled(TREE), "not both"),
        ("x | gr(g, cov=A)", labelled(TREE), "takes one"),
        ("1 | icar(g, A)", labelled(PRECISION), r"has -1 at \['s0', 's1'\]"),
        ("1 | icar(g, A):id", labelled(W), "must stand alone"),
        ("1 | g", labelled(W), "No term uses the matrix 'A'"),
        ("1 | ar1(x)", None, "whole numbers"),
        ("1 | rw1(g)", None, "numbers or dates, not 's0'"),
        ("1 | ar1(t, by=x)", None, "No series has two times"),
        ("ar1(t)", None, r"as in \(1 \| ar1\(t\)\)"),
    ],
)
def test_bad_input_is_named(term, A, message):
    with pytest.raises(ValueError, match=message):
        Model(f"y ~ ({term})", DATA, matrices=None if A is None else {"A": A})


def test_a_large_covariance_that_is_no_tree_is_refused():
    n = 2_001
    band = sparse.diags_array([0.3, 1, 0.3], offsets=[-1, 0, 1], shape=(n, n))
    with pytest.raises(ValueError, match="limit is 2,000"):
        Model("y ~ (1 | gr(t, cov=A))", DATA, matrices={"A": (band, range(n))})
