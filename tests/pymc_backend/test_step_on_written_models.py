"""The step on models that a user wrote."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc_examples import assert_same_law, frame, sample, walk
from scipy import special, stats

from auglm import AugmentedGibbs
from auglm.pymc_backend.graphs import initial_point
from auglm.pymc_backend.step import selection
from auglm.pymc_backend.step.graphs import Expression

DATA = frame(120)
X, G = np.column_stack([np.ones(120), DATA.x, DATA.w]), np.arange(120) % 6
BINARY, REAL, COUNT = DATA.binary.values, DATA.real.values, DATA["count"].values


@pytest.fixture
def uncompiled(monkeypatch):
    """For tests that take few steps, compiling would be most of the time."""
    monkeypatch.setattr(pm.Model, "initial_point", lambda model, random_seed=None: initial_point(model))
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def taken(step):
    return sorted(value.name for value in step.vars)


def assert_agree(found, expected, names):
    for name in names:
        assert_same_law(found[name].values, expected[name].values, name)


def test_a_plain_probit_agrees_with_nuts_before_and_after_its_data_change():
    with pm.Model() as model:
        design, y = pm.Data("X", X), pm.Data("y", BINARY)
        beta = pm.Normal("beta", 0.5, pm.Data("width", 2.0), shape=3)
        pm.Bernoulli("binary", pm.math.invprobit(design @ beta), observed=y, shape=y.shape)
        step = AugmentedGibbs([beta])
    before = sample(model, step)
    assert_agree(before, sample(model), ["beta"])
    pm.set_data({"X": X[:50, ::-1], "y": 1 * (REAL[:50] > 2.3), "width": 0.3}, model=model)
    after = sample(model, step)
    assert_agree(after, sample(model), ["beta"])
    with pytest.raises(AssertionError, match="is off by"):
        assert_agree(after, before, ["beta"])


def test_a_logit_with_a_horseshoe_prior_agrees_with_nuts():
    with pm.Model() as model:
        scales = pm.HalfCauchy("tau", 0.5) * pm.HalfCauchy("local", 1, shape=2)
        beta = pm.Deterministic("beta", pm.Normal("z", shape=2) * scales)
        pm.Bernoulli("y", logit_p=pm.Normal("a", 0, 2) + X[:, 1:] @ beta, observed=BINARY)
        step = AugmentedGibbs()
    assert taken(step) == ["a", "z"]
    assert_agree(sample(model, step), sample(model, target_accept=0.95), ["a", "beta", "z"])


def hierarchical_logit(centred):
    with pm.Model() as model:
        mu, sd = pm.Normal("mu", 0, 2), pm.Gamma("sd", 3, 4)
        u = pm.Normal("u", mu, sd, shape=6) if centred else pm.Deterministic("u", mu + sd * pm.Normal("z", shape=6))
        p = pm.math.invlogit(u[G] + pm.Normal("slope", 0, 2) * DATA.x.values)
        pm.Binomial("y", DATA.trials.values, p, observed=DATA.wins.values)
    return model


def test_centred_and_non_centred_hierarchical_logits_agree_with_nuts():
    expected = sample(hierarchical_logit(centred=False), target_accept=0.9)
    for centred, names in ((True, ["slope", "u"]), (False, ["mu", "slope", "z"])):
        model = hierarchical_logit(centred)
        step = AugmentedGibbs(model=model)
        assert taken(step) == names
        assert_agree(sample(model, step, 2000), expected, ["mu", "sd", "u", "slope"])


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_beside_nuts_a_seed_gives_the_same_draws_in_other_processes(method):
    with hierarchical_logit(centred=False) as model:
        alone = sample(model, AugmentedGibbs(), 20, 20)
        assert sample(model, AugmentedGibbs(), 20, 20, cores=2, mp_ctx=method).equals(alone)


@pytest.mark.usefixtures("uncompiled")
class TestOneCoefficient:
    """Each way to write a likelihood, against quadrature."""

    x = DATA.x.values[:30]
    y, counts, exposure = BINARY[:30], COUNT[:30], np.linspace(1, 3, 30)

    def check(self, observe, log_likelihood):
        with pm.Model() as model:
            observe(pm.Normal("b", 0.2, 1.5) * self.x)
        found = walk(AugmentedGibbs(model=model, rng=1), initial_point(model), 1500)["b"]
        grid = np.linspace(-6, 6, 6001)
        weights = special.softmax(
            log_likelihood(np.outer(grid, self.x)).sum(axis=1) + stats.norm.logpdf(grid, 0.2, 1.5)
        )
        assert_same_law(found, np.random.default_rng(0).choice(grid, (1, 20000), p=weights))

    @pytest.mark.parametrize(
        ("written", "exact"),
        [
            (lambda eta: pm.Deterministic("p", pm.math.sigmoid(eta)), special.expit),
            (lambda eta: 1 / (1 + pt.exp(-eta)), special.expit),
            (lambda eta: pt.exp(eta) / (1 + pt.exp(eta)), special.expit),
            (lambda eta: pm.math.invlogit(eta[::-1])[np.arange(30)[::-1]], special.expit),
            (lambda eta: 1 - pm.math.invprobit(eta), lambda eta: special.ndtr(-eta)),
            (lambda eta: 0.5 + 0.5 * pt.erf(eta / np.sqrt(2)), special.ndtr),
            (lambda eta: pt.exp(pm.logcdf(pm.Normal.dist(), eta)), special.ndtr),
            (
                lambda eta: pt.sigmoid(pm.logcdf(pm.Normal.dist(), eta) - pm.logcdf(pm.Normal.dist(), -eta)),
                special.ndtr,
            ),
        ],
    )
    def test_links(self, written, exact):
        self.check(
            lambda eta: pm.Bernoulli("y", written(eta), observed=self.y),
            lambda eta: stats.bernoulli.logpmf(self.y, exact(eta)),
        )

    def test_negative_binomial_with_an_exposure(self):
        self.check(
            lambda eta: pm.NegativeBinomial("y", mu=self.exposure * pt.exp(eta), alpha=2.5, observed=self.counts),
            lambda eta: stats.nbinom.logpmf(self.counts, 2.5, 2.5 / (2.5 + self.exposure * np.exp(eta))),
        )

    def test_negative_binomial_by_its_probability(self):
        self.check(
            lambda eta: pm.NegativeBinomial("y", n=3, p=pt.sigmoid(eta), observed=self.counts),
            lambda eta: stats.nbinom.logpmf(self.counts, 3, special.expit(eta)),
        )

    def test_lognormal_with_a_scale_for_each_row(self):
        self.check(
            lambda eta: pm.LogNormal("y", eta, self.exposure, observed=self.counts + 1.0),
            lambda eta: stats.norm.logpdf(np.log1p(self.counts), eta, self.exposure),
        )


def assert_exact_gaussian_draws(model, step, point, names):
    """With a Normal likelihood, the conditional is the Gaussian that the model's own logp describes."""
    inputs = [model.rvs_to_values[model[name]] for name in names]
    slope = model.compile_fn(
        model.dlogp([model[name] for name in names]), inputs=model.value_vars, on_unused_input="ignore"
    )
    ends = np.cumsum([point[name].size for name in names])

    def slope_at(flat):
        parts = zip(inputs, np.split(flat, ends[:-1]), strict=True)
        return slope(point | {x.name: part.reshape(point[x.name].shape) for x, part in parts})

    at_zero = slope_at(np.zeros(ends[-1]))
    precision = np.array([at_zero - slope_at(unit) for unit in np.eye(ends[-1])])
    draws = walk(step, point, 1000)
    flat = np.hstack([draws[name].reshape(1000, -1) for name in names])
    whitened = (flat - np.linalg.solve(precision, at_zero)) @ np.linalg.cholesky(precision)
    assert np.abs(whitened.mean(axis=0)).max() < 4.5 / np.sqrt(1000)
    assert np.abs(np.cov(whitened.T) - np.eye(ends[-1])).max() < 5 * np.sqrt(2 / 1000)


@pytest.mark.usefixtures("uncompiled")
def test_priors_offset_design_levels_and_scale_all_follow_the_other_variables():
    x, h, cov = DATA.x.values, np.arange(120) // 30, np.array([[1, 0.6], [0.6, 2]])
    with pm.Model() as model:
        s, m, c = pm.HalfNormal("s"), pm.Laplace("m", 0, 1), pm.Categorical("c", [0.5, 0.5], shape=120)
        beta = pm.MvNormal("beta", m * np.ones(2), s * cov)
        u = pm.MvNormal("u", np.arange(6)[:, None] * pt.stack([m, 1]), chol=s * np.linalg.cholesky(cov), shape=(6, 2))
        v, w = pm.Normal("v", 1, [[1], [2]], shape=(2, 4)), pm.Normal("w", shape=2)
        eta = pt.einsum("ij,ij->i", X[:, :2], u[G]) + X[:, 1:] @ (beta * s) + v[0, h] + v[1][h] * pt.tanh(m * x) + w[c]
        pm.Normal("y", eta + m**2, s * np.linspace(1, 2, 120), observed=REAL)
        step = AugmentedGibbs(rng=1)
    assert taken(step) == ["beta", "u", "v", "w"]
    start = initial_point(model)
    step.step(start)
    for change in ({"m": np.array(0.7)}, {"m": np.array(-1.0), "s_log__": np.array(-0.8), "c": BINARY}):
        assert_exact_gaussian_draws(model, step, start | change, taken(step))
    assert [term.name for term in step._parts[0].linear.terms if term.is_dense] == ["beta"]


@pytest.mark.usefixtures("uncompiled")
def test_effects_that_rows_or_the_prior_tie_together_are_dense():
    other = (G + 1 + np.arange(120) // 30) % 6
    with pm.Model() as model:
        ability = pm.Normal("ability", shape=6)
        smooth = pm.MvNormal("smooth", 0, np.exp(-np.abs(np.subtract.outer(range(4), range(4)))))
        pm.Normal("y", ability[G] - ability[other] + smooth[np.arange(120) % 4], 0.7, observed=REAL)
    assert_exact_gaussian_draws(model, AugmentedGibbs(model=model, rng=1), initial_point(model), ["ability", "smooth"])


@pytest.mark.usefixtures("uncompiled")
def test_ten_thousand_levels_stay_sparse_and_only_what_changed_is_read_again(monkeypatch):
    rng, calls = np.random.default_rng(0), []
    g, h, design = np.arange(30000) % 10000, rng.integers(3000, size=30000), rng.normal(size=(30000, 5))
    truth = rng.normal(size=10000)
    with pm.Model() as model:
        effects = pm.HalfNormal("sd") * pm.Normal("z", shape=10000)
        eta = effects[g] + pm.Normal("u", 0, pm.HalfNormal("tau"), shape=3000)[h] + design @ pm.Normal("b", shape=5)
        pm.Normal("y", eta, 0.1, observed=truth[g] + rng.normal(0, 0.1, 30000))
        step = AugmentedGibbs(rng=1)
    point = initial_point(model) | {"tau_log__": np.array(-4.0)}
    assert np.corrcoef(walk(step, point, 5)["z"][0, -1], truth)[0, 1] > 0.99
    linear = step._parts[0].linear
    assert linear.system.values.shape == (7, 30000)

    evaluate = Expression.__call__
    monkeypatch.setattr(Expression, "__call__", lambda self, values: calls.append(self) or evaluate(self, values))
    step.step(point)
    assert not calls
    step.step(point := point | {"tau_log__": np.array(-3.0)})
    assert len(calls) == 1
    step.step(point | {"sd_log__": np.array(0.1)})
    assert calls[1:] == [linear.predictor] * 3  # the offset, z's one column, and the check of its levels


def logit(eta, name="y"):
    return pm.Bernoulli(name, logit_p=eta, observed=BINARY)


def normal(**options):
    return pm.Normal("b", shape=3, **options)


REFUSED = {
    "not linear in it, because of tanh": lambda: logit(pt.tanh(X @ normal())),
    "not linear in it, because of floor": lambda: logit(X @ (b := normal()) + pt.floor(b[0] / 100)),
    "not linear in it, because of mul": lambda: logit((b := normal())[0] * (X @ b)),
    "not linear in it, because of clip": lambda: logit(pt.clip(X @ normal(), -50, 50)),
    "not Gaussian .* but Laplace": lambda: logit(X @ pm.Laplace("b", 0, 1, shape=3)),
    "not Gaussian under the transform 'ordered'": lambda: logit(
        X @ normal(mu=[0, 1, 2], transform=pm.distributions.transforms.ordered)
    ),
    "the potential wall uses it": lambda: (
        logit(X @ (b := normal())),
        pm.Potential("wall", pt.switch(b[0] < 9, 0, -np.inf)),
    ),
    "more than one likelihood uses it: y, again": lambda: (logit(X @ (b := normal())), logit(X @ b, "again")),
    "free variable child uses it": lambda: (logit(X @ (b := normal())), pm.Normal("child", b[0])),
    "no likelihood uses it": lambda: (normal(), logit(pm.Laplace("a", 0, 1))),
    "y is Poisson": lambda: pm.Poisson("y", pt.exp(X @ normal()), observed=COUNT),
    "link of y is neither": lambda: pm.Bernoulli("y", 1e-4 + (1 - 2e-4) * pt.sigmoid(X @ normal()), observed=BINARY),
    "is neither logit nor probit": lambda: pm.Bernoulli(
        "y", pt.clip(pt.sigmoid(X @ normal()), 1e-20, 1), observed=BINARY
    ),
    "enters the scale": lambda: pm.Normal("y", X @ (b := normal()), pt.exp(b[0]), observed=REAL),
    "not linear in it, because of Softplus": lambda: pm.NegativeBinomial(
        "y", mu=pt.softplus(X @ normal()), alpha=2, observed=COUNT
    ),
    "observed values are possible": lambda: pm.Bernoulli("y", logit_p=X @ normal(), observed=2 * BINARY),
    "dense design of 120 by 5,000": lambda: logit((b := pm.Normal("b", shape=5000))[G] - b.mean()),
}


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize("reason", REFUSED)
def test_a_refusal_gives_its_reason(reason):
    with pm.Model() as model:
        REFUSED[reason]()
        for chosen in ([model["b"]], None):
            with pytest.raises(ValueError, match=reason):
                AugmentedGibbs(chosen)


@pytest.mark.usefixtures("uncompiled")
def test_of_two_variables_that_multiply_each_other_the_larger_is_taken_and_both_are_refused():
    with pm.Model():
        scale, z = pm.Normal("scale", 1), pm.Normal("z", shape=6)
        logit(scale * z[G])
        assert taken(AugmentedGibbs()) == ["z"]
        assert taken(AugmentedGibbs(scale)) == ["scale"]
        with pytest.raises(ValueError, match="scale: the predictor is not linear"):
            AugmentedGibbs([scale, z])


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize(
    ("reader", "field", "part"), [("read_likelihood", "predictor", "rows"), ("_read_prior", "factor", "priors")]
)
def test_a_misreading_is_caught_by_the_models_own_logp(reader, field, part, monkeypatch):
    right = getattr(selection, reader)

    def wrong(*arguments):
        found = right(*arguments)
        return found._replace(**{field: 1.01 * getattr(found, field)})

    monkeypatch.setattr(selection, reader, wrong)
    with pm.Model():
        logit(X @ normal())
        with pytest.raises(ValueError, match=f"own logp of its {part}"):
            AugmentedGibbs()
