"""Seeds, settings, warnings, interruption and compilation."""

import _thread
import gc
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_same_posterior, by_chain, simulated

import auglm
from auglm import ConvergenceWarning, Model, Prior
from auglm.numerics.jit import Kernel
from auglm.sampling import draws as draws_module
from auglm.sampling import threads
from auglm.sampling.core.pack import pack
from auglm.sampling.sampler import Sampler, Tuning
from auglm.sampling.tuning.modes import find_modes
from auglm.sampling.tuning.warm_up import start_chains, warm_up

CARD = Model("y ~ z + (z3 | group)", auglm.datasets.load("card"), "bernoulli")
PROBIT = Model("y ~ z + I(z**2)", auglm.datasets.load("quadratic_probit"), "bernoulli", "probit")
quiet = pytest.mark.filterwarnings("ignore::auglm.ConvergenceWarning")


@quiet
@pytest.mark.parametrize("sampler", ["gibbs", "split_hmc"])
def test_a_seed_gives_the_same_draws_however_the_chains_are_run(sampler):
    with ThreadPoolExecutor(3) as executor:
        ways = [{"cores": 1}, {"cores": 2}, {"executor": executor}]
        first, *others = (CARD.fit(300, sampler=sampler, random_seed=5, **way).draws() for way in ways)
    for other in others:
        pd.testing.assert_frame_equal(first, other, check_exact=True)
    assert len(set(by_chain(first, "z")[:, -1])) == 4
    assert not first.equals(CARD.fit(300, sampler=sampler, random_seed=6).draws())


@quiet
def test_thinning_keeps_every_kth_sweep():
    every, third = (PROBIT.fit(n, sampler="gibbs", thin=k, random_seed=0).draws() for n, k in ((60, 1), (20, 3)))
    np.testing.assert_allclose(by_chain(every, "z")[:, 2::3], by_chain(third, "z"))


@quiet
def test_latent_variables_stay_with_their_rows():
    data = auglm.datasets.load("card")  # sorted by group, so the sampler reorders its rows
    fit = Model("y ~ z + (1 | group)", data, "bernoulli", "probit").fit(20, sampler="gibbs", keep_latent=True)
    assert ((fit.idata["latent"]["v"].to_numpy() > 0) == (data.y == 1).to_numpy()).all()


def test_slow_mixing_is_reported_with_names_and_advice():
    with pytest.warns(ConvergenceWarning, match=r"under 400 for .*I\(z\*\*2\).*sampler='auto'"):
        PROBIT.fit(sampler="gibbs", random_seed=0)


@quiet
@pytest.mark.parametrize("settings", [{"tune": 0}, {"tune": 3, "chains": 1}, {"draws": 1}, {"chains": 7, "draws": 201}])
@pytest.mark.parametrize("sampler", ["gibbs", "split_hmc"])
def test_odd_sizes_run(settings, sampler):
    settings = {"draws": 10, "chains": 4} | settings
    draws = CARD.fit(sampler=sampler, random_seed=0, **settings).draws()
    assert draws.index.levshape == (settings["chains"], settings["draws"]) and np.isfinite(draws).all().all()


def test_auto_says_which_sampler_ran():
    _, frame = simulated("gaussian")
    assert Model("y ~ x + (1 | g)", frame).fit(random_seed=0).sampler == "gibbs"
    assert PROBIT.fit(random_seed=0).sampler == "split_hmc"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sampler": "gibs"}, "Did you mean 'gibbs'"),
        ({"sampler": "gibbs"}, "no Gibbs augmentation.*'split_hmc', 'nuts'"),
        ({"draws": 0}, "draws must be"),
        ({"chains": 2.5}, "chains must be"),
        ({"random_seed": -1}, "random_seed"),
        ({"keep_latent": True}, "keep_latent needs"),
        ({"draws": 10**12}, "limit is 16 GiB"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Model("y ~ z1", auglm.datasets.load("counts"), "poisson").fit(**settings)


def test_a_prior_out_of_reach_is_refused_by_the_compiled_samplers():
    model = Model("y ~ x", simulated("gaussian")[1], priors={"x": Prior("Logistic", mu=0, s=1)})
    with pytest.raises(ValueError, match="Logistic.*sampler='nuts'"):
        model.fit(sampler="split_hmc")
    assert "nuts" in str(model).lower()


@quiet
def test_ctrl_c_keeps_the_finished_draws(monkeypatch):
    monkeypatch.setattr(draws_module, "_BATCH_COST", 2e7)
    whole = CARD.fit(sampler="gibbs", random_seed=0).draws()
    update = threads.Bar.update

    def interrupt_half_way(bar, draws):
        update(bar, draws)
        if bar.stage == "Sampling" and bar.count >= 2000:
            _thread.interrupt_main()

    monkeypatch.setattr(threads.Bar, "update", interrupt_half_way)
    with pytest.warns(UserWarning, match="Interrupted"):
        part = by_chain(CARD.fit(sampler="gibbs", random_seed=0).draws(), "z")
    assert 500 <= part.shape[1] < 1000
    np.testing.assert_allclose(part, by_chain(whole, "z")[:, : part.shape[1]])


@quiet
def test_a_new_formula_compiles_nothing():
    _, frame = simulated("bernoulli")
    compiled = set()
    for right in ("1", "0 + (1 | g)", "x * w", "x + (x + w | g)", "x + (x || g) + (1 | I(x > 0))"):
        for sampler in ("gibbs", "split_hmc"):
            Model(f"y ~ {right}", frame, "bernoulli").fit(5, 30, sampler=sampler)
        compiled.add(sum(len(x.signatures) for x in gc.get_objects() if type(x) is Kernel))
    assert len(compiled) == 1


def test_large_crossed_factors_take_turns_and_reach_the_same_posterior(monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": rng.integers(150, size=1500), "b": rng.integers(120, size=1500), "x": rng.normal(size=1500)}
    )
    frame["y"] = frame.x + rng.normal(size=150)[frame.a] + rng.normal(size=120)[frame.b] + rng.normal(size=1500)
    model = Model("y ~ x + (1 | a) + (1 | b) + (1 | I(b > 60))", frame)
    apart = model.fit(random_seed=0, progressbar=False).draws().iloc[:, :12]
    monkeypatch.setattr("auglm.sampling.core.layout._CHEAP", 1e12)  # now one factorisation holds them all
    assert_same_posterior(apart, model.fit(400, random_seed=1, progressbar=False).draws().iloc[:, :12])


def test_an_install_with_nowhere_to_cache_works_and_says_that_it_compiles(tmp_path):
    package = shutil.copytree(
        Path(auglm.__file__).parent, tmp_path / "auglm", ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()  # unlike permissions, a file in the way also stops root
    blocked = str(package / "__pycache__")
    environment = os.environ | {
        "PYTHONPATH": str(tmp_path),
        "HOME": blocked,
        "XDG_CACHE_HOME": blocked,
        "NUMBA_CACHE_DIR": "",
    }
    script = "import auglm; print(auglm.__file__, auglm.truncated_normal(lower=3) > 3)"
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.split() == [str(package / "__init__.py"), "True"]
    assert "compiling" in done.stderr


@pytest.mark.parametrize(
    ("response", "family"),
    [("I(2 * x + 1)", "gaussian"), ("I(0 * x)", "gaussian"), ("I(3 * g)", "gaussian"), ("I(0 * x + 2)", "gamma")],
)
def test_a_response_with_no_noise_is_refused(response, family):
    with pytest.raises(ValueError, match="reproduce the response"):
        Model(f"{response} ~ x + (1 | g)", simulated("gaussian")[1], family).fit(random_seed=0)


@pytest.mark.parametrize("response", ["I(2 * x + 1)", "I(0 * x)"])
def test_so_is_one_without_groups(response):
    with pytest.raises(ValueError, match="reproduce the response"):
        Model(f"{response} ~ x", simulated("gaussian")[1]).fit(random_seed=0)


@pytest.mark.parametrize(("name", "conjugate"), [("gaussian", True), ("negative_binomial", False), ("beta", False)])
def test_rounding_makes_no_absurd_point_look_likely(name, conjugate):
    """A chain that accepted such a point would never leave it."""
    priors = {"coefficients": Prior("Flat"), "sd(g)": Prior("HalfCauchy", beta=1), "cor(g)": Prior("LKJ", eta=1)}
    frame = simulated(name, n=12)[1]
    specification = Model("y ~ x + (x | g)", frame, name, priors=priors)._specification
    scheme = specification.family.scheme if conjugate else None
    packed = pack(specification, scheme)
    modes = find_modes(sampler := Sampler(packed.system))
    (chain,) = start_chains(sampler, modes[0], [np.random.SeedSequence(0)])
    (block,) = warm_up(sampler, modes[:1], [chain], 0, threads.Threads(1, False)).blocks
    block.proposal.entries["step"] = 30
    wild = Tuning((block if conjugate else replace(block, step=2.0, angle=20.0),))
    sampler.advance(chain, wild, positions := np.empty((20_000, len(chain.position))), np.zeros(1, bool))
    assert np.abs(positions[:, sampler.system.first_theta :]).max() < 16


@pytest.mark.parametrize("seed", range(4))
def test_groups_that_press_against_the_edge_of_the_identity_link(seed):
    """The mode lies on the edge, where the curvature is infinite."""
    rng, g = np.random.default_rng(seed), np.arange(200) % 20
    x = rng.normal(size=200)
    frame = pd.DataFrame({"x": x, "g": g, "y": rng.poisson(np.exp(1 + x / 2 + rng.normal(size=20)[g]))})
    summary = Model("y ~ x + (1 | g)", frame, "poisson", "identity").fit(random_seed=seed).summary()
    assert summary.ess_bulk.min() > 400


@pytest.mark.parametrize(
    ("family", "groups"), [("gaussian", ""), ("gaussian", "+ (1 | g)"), ("poisson", ""), ("poisson", "+ (1 | g)")]
)
def test_a_prior_that_pins_a_coefficient_acts_as_an_offset(family, groups):
    frame = simulated(family, sd=0.5)[1]
    priors = {"coefficients": Prior("Normal", sigma=3)} | ({"sd(g)": Prior("Exponential", lam=1)} if groups else {})
    priors |= {"sigma": Prior("Exponential", lam=1)} if family == "gaussian" else {}
    pinned = Model(f"y ~ w + x {groups}", frame, family, priors=priors | {"x": Prior("Normal", mu=2, sigma=1e-10)})
    offset = Model(f"y ~ w + offset(2 * x) {groups}", frame, family, priors=priors)
    assert_same_posterior(pinned.fit(random_seed=0).draws().drop(columns="x"), offset.fit(random_seed=1).draws())


def test_the_samplers_run_as_plain_python_for_a_student_to_step_through():
    script = """
import auglm, warnings
model = auglm.Model("y ~ z + (z3 | group)", auglm.datasets.load("card")[::10], "bernoulli")
with warnings.catch_warnings(action="ignore"):
    for sampler in ("gibbs", "split_hmc"):
        print(model.fit(3, tune=4, chains=1, sampler=sampler, random_seed=1).draws().z.iloc[-1])
"""
    plain, compiled = (
        subprocess.run(
            [sys.executable, "-c", script],
            env=os.environ | {"NUMBA_DISABLE_JIT": flag},
            capture_output=True,
            text=True,
            check=True,
        ).stdout
        for flag in "10"
    )
    np.testing.assert_allclose(*(np.array(text.split(), float) for text in (plain, compiled)), rtol=1e-4)
