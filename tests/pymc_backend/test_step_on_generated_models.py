"""The step on models from `to_pymc()`, as they come and once extended or altered."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from arviz_stats.base import array_stats
from pymc_examples import EVERY_LINK, assert_same_law, example, frame, sample, walk

from auglm import AugmentedGibbs, Prior
from auglm.families import get_family
from auglm.pymc_backend.graphs import constrain, initial_point

pytestmark = pytest.mark.filterwarnings("ignore::auglm.ConvergenceWarning")
AUGMENTED = [case for case in EVERY_LINK if get_family(*case).scheme]


@pytest.fixture(autouse=True)
def uncompiled_start(monkeypatch):
    """Compiling each model's start would take most of this file's time."""
    monkeypatch.setattr(pm.Model, "initial_point", lambda model, random_seed=None: initial_point(model))


def assert_as_fit(model, pymc_model, draws):
    step = AugmentedGibbs(model=pymc_model, rng=1)
    assert set(step.vars) == set(pymc_model.value_vars)
    points = {name: x[0, 50:] for name, x in walk(step, initial_point(pymc_model), draws).items()}
    expected = model.fit(draws, chains=2, sampler="split_hmc", random_seed=1)._run.posterior
    for name, found in constrain(pymc_model, list(expected), points).items():
        assert_same_law(found[None], expected[name], name)


@pytest.mark.parametrize(("family", "link"), AUGMENTED)
def test_every_augmentation_updates_every_variable_and_agrees_with_split_hmc(family, link):
    model = example(family, link, "x + w + (x | g)", {"w": Prior("StudentT", nu=4, sigma=0.3)})
    assert_as_fit(model, model.to_pymc(), 3000)


def test_known_effects_a_prior_on_the_variance_and_a_formula_for_sigma_are_taken():
    priors = {"effects(g)": Prior("Normal", mu=1, sigma=5), "sigma2": Prior("InverseGamma", alpha=2, beta=1)}
    for model in (example("gaussian", priors=priors), example("gaussian", others=["sigma ~ w"])):
        assert_as_fit(model, model.to_pymc(), 2000)


def test_the_sd_of_well_informed_groups_mixes():
    data = frame(3000)
    data["real"] += 5 * data.g.str[1:].astype(int)
    model = example("gaussian", data=data).to_pymc()
    sd = walk(AugmentedGibbs(model=model, rng=1), initial_point(model), 1000)["sd(g)_log__"]
    assert array_stats.ess(sd[..., 0]) > 300


def test_a_seed_gives_the_same_draws_in_one_process_under_fork_and_under_spawn():
    """One part is untouched, and the other is added by hand."""
    data = frame()
    with example("bernoulli", "probit").to_pymc() as model:
        b = pm.Normal("b", shape=6)
        pm.Normal("real", b[np.arange(60) % 6], 1, observed=pm.Data("values", data.real))
        pm.Deterministic("ratio", model["coefficients"][0] / model["coefficients"][1])
        step = AugmentedGibbs()
    assert set(step.vars) == set(model.value_vars)
    alone = sample(model, step, 50, 50)
    assert not np.isin(alone["ratio"][0], alone["ratio"][1]).any()
    for method in ("fork", "spawn"):
        assert sample(model, step, 50, 50, cores=2, mp_ctx=method).equals(alone)


def test_the_step_goes_on_from_the_point_that_it_is_given():
    model = example("bernoulli", "probit", "x", data=frame(2000)).to_pymc()
    step, point = AugmentedGibbs(model=model, rng=1), initial_point(model)
    (name,) = point
    walk(step, point, 20)
    assert step.step({name: np.array([300.0, 0])})[0][name][0] > 50


def test_an_extension_that_informs_the_sd_leaves_it_to_nuts():
    """The added datum turns the sd's LogNormal(0, 1) prior into LogNormal(0.5, √½)."""
    with example("bernoulli", priors={"sd(g)": Prior("LogNormal", mu=0, sigma=1)}).to_pymc() as model:
        pm.Normal("earlier_study", pm.math.log(model["sd(g)"][0]), 1, observed=1.0)
        step = AugmentedGibbs()
    assert list(step.left_out) == ["sd(g)"]
    same = example("bernoulli", priors={"sd(g)": Prior("LogNormal", mu=0.5, sigma=0.5**0.5)}).fit(random_seed=1)
    found = sample(model, step, 1500)
    for name, expected in same._run.posterior.items():
        assert_same_law(found[name].values, expected, name)


@pytest.mark.parametrize(
    ("family", "link"), [case for case in AUGMENTED if case[0] not in ("categorical", "cumulative", "student_t")]
)
def test_a_copy_is_read_from_its_graph_and_keeps_its_groups_sparse(family, link):
    """Making the step checks what was read against the model's logp."""
    model = example(family, link, "year + offset(o) + (x | g) + (1 | h)", {"effects(h)": Prior("Normal", mu=1)})
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        step = AugmentedGibbs(model=model.to_pymc().copy())
    shapes = {term.name: term.index.shape for term in step._parts[0].linear.terms}
    assert shapes == {"coefficients": (1, 2), "raw_effects(g)": (6, 2), "raw_effects(h)": (4, 1)}


def test_a_step_on_the_coefficients_alone_leaves_the_effects_where_they_are():
    """Their standardised values are measured from the coefficients, so those must change."""
    model = example("gaussian").to_pymc()
    points = walk(AugmentedGibbs([model["coefficients"]], model=model, rng=1), initial_point(model), 5)
    found = constrain(model, ["coefficients", "effects(g)"], {name: x[0] for name, x in points.items()})
    assert np.ptp(found["coefficients"], axis=0).min() > 1e-3
    assert np.ptp(found["effects(g)"], axis=0).max() < 1e-12


def test_do_and_observe_are_noticed():
    priors = {"coefficients": Prior("Normal", mu=0, sigma=10)}
    data, right = frame(), "year + I(year**2) + I(year**3)"
    model = example("gaussian", right=right, priors=priors).to_pymc()
    altered = pm.observe(pm.do(model, {"sigma": 2.0}), {"real": data.positive.values})
    points = walk(AugmentedGibbs(model=altered, rng=1), initial_point(altered), 2000)
    found = constrain(altered, ["coefficients"], {name: x[0] for name, x in points.items()})["coefficients"]

    X = np.vander(data.year.astype(float), 4, increasing=True)
    Q, R = np.linalg.qr(np.vstack([X / 2, np.eye(4) / 10]))
    whitened = found @ R.T - Q[:60].T @ data.positive.values / 2
    assert_same_law(whitened[None], np.random.default_rng(0).normal(size=(1, 20000, 4)))


def test_changes_in_place_are_noticed():
    data = frame()
    model = example("bernoulli", right="1").to_pymc()
    model.rvs_to_values[model["binary"]] = pm.math.constant(np.ones(len(data), int))
    points = walk(AugmentedGibbs(model=model, rng=1), initial_point(model), 300)
    assert constrain(model, ["coefficients"], {name: x[0] for name, x in points.items()})["coefficients"].mean() > 3

    with example("bernoulli", right="x").to_pymc() as model:
        step = AugmentedGibbs()
        pm.Potential("penalty", -(model["coefficients"] ** 4).sum())
        with pytest.raises(ValueError, match="coefficients: the potential penalty uses it"):
            AugmentedGibbs()
    with pytest.raises(ValueError, match="changed since"):
        step.setup_chain(np.random.default_rng(), 1, 1)


@pytest.mark.parametrize(("family", "link"), [case for case in EVERY_LINK if case not in AUGMENTED])
def test_a_family_with_no_augmentation_is_refused(family, link):
    with pytest.raises(ValueError, match=f"{family} family with the {link} link has no Gibbs augmentation"):
        AugmentedGibbs(model=example(family, link).to_pymc())
