"""`fit(sampler="nuts")` and `"nutpie"` honour every setting."""

import _thread
import logging
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest
from pymc_examples import assert_same_law, frame

from auglm import Model, Prior
from auglm.progress import Bar
from auglm.pymc_backend import run as pymc_run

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


@pytest.mark.parametrize(
    ("sampler", "cores"), [("nuts", 1), ("nuts", 2), pytest.param("nutpie", 2, marks=SAMPLERS[1].marks)]
)
def test_ctrl_c_keeps_the_finished_draws(sampler, cores, monkeypatch):
    class Interrupted(Bar):
        def update(self, draws):
            super().update(draws)
            if self.count > 500:
                self.count = -np.inf
                _thread.interrupt_main()

    monkeypatch.setattr(pymc_run, "Bar", Interrupted)
    with pytest.warns(UserWarning, match="Interrupted"):
        found = run(sampler, draws=10**6, chains=3, cores=cores)
    sigma = found.posterior["sigma"]
    assert 100 < sigma.shape[1] < 10**6
    assert found.stats["diverging"].shape == sigma.shape
    # Which chains have got furthest, and so are kept, is up to the operating system.
    assert (sigma[0, :30] == run(sampler, chains=3).posterior["sigma"]).all(axis=1).sum() == 1


def test_a_missing_nutpie_is_explained(monkeypatch):
    monkeypatch.setattr(pymc_run, "find_spec", lambda name: None)
    with pytest.raises(ValueError, match=r"auglm\[nutpie\]"):
        run("nutpie")
