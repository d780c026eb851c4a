"""`fit(sampler="nuts")` and `"nutpie"` honour every setting."""

import _thread
import logging
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from pymc_examples import assert_same_law, frame

from auglm import ConvergenceWarning, Model, Prior
from auglm.progress import Bar
from auglm.pymc_backend import run as pymc_run
from auglm.pymc_backend.chains import PymcNuts

pytestmark = pytest.mark.filterwarnings("ignore::auglm.ConvergenceWarning")
SAMPLERS = ["nuts", pytest.param("nutpie", marks=pytest.mark.skipif(not find_spec("nutpie"), reason="optional"))]
PRIORS = {"coefficients": Prior("Flat"), "sigma2": Prior("InverseGamma", alpha=2, beta=1)}


def run(sampler, **settings):
    """A quadratic in the calendar year, under flat priors."""
    defaults = {"draws": 30, "tune": 40, "chains": 2, "cores": 1, "random_seed": 3, "progressbar": False}
    model = Model("real ~ year + I(year**2)", frame(), priors=PRIORS)
    return model.fit(sampler=sampler, **defaults | settings)._run


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_raw_scale_posterior_is_the_closed_form_and_nothing_is_said(sampler, capfd, caplog):
    with caplog.at_level(logging.INFO):
        found = run(sampler, draws=1000, tune=None)
    assert capfd.readouterr() == ("", "")
    assert not [record for record in caplog.records if record.name.startswith("pymc")]
    assert found.sampler == sampler
    assert list(found.seconds) == ["compile", "warmup", "sampling"]
    assert min(found.seconds.values()) > 0
    assert found.stats["diverging"].shape == (2, 1000)
    assert not found.stats["diverging"].any()
    assert found.stats["n_steps"].mean() < 8

    data, rng = frame(), np.random.default_rng(0)
    Q, R = np.linalg.qr(np.vander(data.year.astype(float), 3, increasing=True))
    squares = np.sum((data.real - Q @ (Q.T @ data.real)) ** 2)
    sigma = np.sqrt((1 + squares / 2) / rng.gamma(2 + (len(data) - 3) / 2, size=(2, 10000)))
    beta = (Q.T @ data.real.values + sigma[..., None] * rng.normal(size=(2, 10000, 3))) @ np.linalg.inv(R).T
    assert_same_law(found.posterior["coefficients"], beta)
    assert_same_law(found.posterior["sigma"], sigma)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_seed_gives_the_same_draws_on_any_cores_on_an_executor_and_when_thinned(sampler):
    sigma = run(sampler).posterior["sigma"]
    assert not np.isin(sigma[0], sigma[1]).any()
    np.testing.assert_array_equal(run(sampler, cores=2).posterior["sigma"], sigma)
    with ThreadPoolExecutor(2) as executor:
        np.testing.assert_array_equal(run(sampler, executor=executor).posterior["sigma"], sigma)
    np.testing.assert_array_equal(run(sampler, draws=10, thin=3).posterior["sigma"], sigma[:, 2::3])


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_higher_target_takes_shorter_steps(sampler):
    low, high = (run(sampler, tune=300, target_accept=target).stats["step_size"] for target in (0.6, 0.99))
    assert high.max() < low.min()


UNGUARDED = """
import multiprocessing, threading, auglm
from auglm.pymc_backend import chains, worker

print("started")
multiprocessing.set_start_method("spawn")
model = auglm.Model("y ~ z", auglm.datasets.load("quadratic_probit"), "bernoulli", "probit")
options = dict(draws=30, tune=40, chains=2, sampler="nuts", random_seed=1)
alone = model.fit(cores=1, **options).draws()

# The caller holds back its first chain, so that the second falls to the worker.
here, done, run, serve = [], threading.Event(), chains.PymcNuts.run, worker.Worker.run
chains.PymcNuts.run = lambda *arguments: (here.append(done.wait()), run(*arguments))
worker.Worker.run = lambda *arguments: (serve(*arguments), done.set())
print(model.fit(cores=2, **options).draws().equals(alone), len(here))
"""


def test_a_script_with_no_guard_runs_once_and_its_worker_gives_the_same_draws(tmp_path):
    (script := tmp_path / "script.py").write_text(UNGUARDED)
    done = subprocess.run([sys.executable, "-W", "ignore", script], capture_output=True, text=True, timeout=600)
    assert (done.stdout.split(), done.stderr) == (["started", "True", "1"], "")


def test_the_chain_of_a_lost_worker_is_run_again(monkeypatch):
    def take_a_chain_and_fail(worker, specification, settings, waiting):
        with worker.process:
            worker.process.kill()
        taken.append(next(waiting))

    def run_late(*arguments):
        while not taken:
            time.sleep(0.01)
        run_at_once(*arguments)

    taken, expected, run_at_once = [], run("nuts").posterior["sigma"], PymcNuts.run
    monkeypatch.setattr(pymc_run.Worker, "run", take_a_chain_and_fail)
    monkeypatch.setattr(PymcNuts, "run", run_late)
    np.testing.assert_array_equal(run("nuts", cores=2).posterior["sigma"], expected)


def test_a_short_run_starts_no_process_by_default(monkeypatch):
    monkeypatch.delattr(pymc_run, "Worker")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    assert run("nuts", cores=None).posterior["sigma"].shape == (2, 30)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_single_precision_changes_nothing_and_warm_up_may_be_left_out(sampler):
    with pytensor.config.change_flags(floatX="float32"):
        single = run(sampler, tune=0).posterior["sigma"]
    np.testing.assert_array_equal(single, run(sampler, tune=0).posterior["sigma"])


@pytest.mark.skipif(not find_spec("nutpie"), reason="optional")
def test_nutpie_takes_periods_and_dates_as_the_index():
    data = frame()
    days = pd.date_range("2020-01-01", periods=len(data))
    for index in (days.to_period(), days.date):
        fit = Model("real ~ 1", data.set_axis(index)).fit(5, 5, 1, "nutpie", random_seed=0)
        assert list(fit.idata["observed_data"].indexes["row"]) == list(index)


def test_the_maximum_tree_depth_is_reported(monkeypatch):
    nuts = pm.NUTS
    monkeypatch.setattr(pm, "NUTS", lambda **options: nuts(max_treedepth=1, **options))
    with pytest.warns(ConvergenceWarning, match="maximum tree depth"):
        fit = Model("real ~ year + I(year**2)", frame(), priors=PRIORS).fit(30, 40, 1, "nuts", 3, thin=2)
    stats = fit.idata["sample_stats"]
    assert stats["reached_max_treedepth"].any() and (stats["n_steps"] == 2).all()


@pytest.mark.parametrize(
    ("sampler", "where"),
    [("nuts", 1), ("nuts", 2), ("nuts", "threads"), pytest.param("nutpie", 2, marks=SAMPLERS[1].marks)],
)
def test_ctrl_c_keeps_the_finished_draws(sampler, where, monkeypatch):
    class Interrupted(Bar):
        def update(self, draws):
            super().update(draws)
            if self.count > 500:
                self.count = -np.inf
                _thread.interrupt_main()

    monkeypatch.setattr(pymc_run, "Bar", Interrupted)
    with pytest.warns(UserWarning, match="Interrupted"), ThreadPoolExecutor(1) as executor:
        found = run(
            sampler, draws=10**6, chains=3, **{"executor": executor} if where == "threads" else {"cores": where}
        )
    monkeypatch.undo()
    sigma = found.posterior["sigma"]
    assert 100 < sigma.shape[1] < 10**6
    assert found.stats["diverging"].shape == sigma.shape
    # Which chains have got furthest, and so are kept, is up to the operating system.
    assert (sigma[0, :30] == run(sampler, chains=3).posterior["sigma"]).all(axis=1).sum() == 1


def test_a_missing_nutpie_is_explained(monkeypatch):
    monkeypatch.setattr(pymc_run, "find_spec", lambda name: None)
    with pytest.raises(ValueError, match=r"auglm\[nutpie\]"):
        run("nutpie")
