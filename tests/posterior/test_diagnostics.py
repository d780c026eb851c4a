"""The convergence check finds one bad effect among thousands, and is quiet when there is none."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from auglm import Model
from auglm.posterior.diagnostics import convergence_problems
from auglm.specification.run import Run

LEVELS = 2000


def autoregression(rng, shape, rho):
    return lfilter([1], [1, -rho], rng.standard_normal(shape), axis=1) * np.sqrt(1 - rho**2)


@cache
def well_mixed():
    """With two draws to each effective one, as the default sampler aims for."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(2 * LEVELS) // 2, "y": rng.normal(size=2 * LEVELS)})
    specification = Model("y ~ (1 | g)", data)._specification
    posterior = {v.name: autoregression(rng, (4, 1000, len(v.labels)), 1 / 3) for v in specification.variables}
    return specification, Run(posterior, "gibbs", "Gibbs", {"compile": 0.0, "warmup": 1.0, "sampling": 1.0})


def test_thousands_of_sound_effects_raise_no_alarm():
    assert convergence_problems(*well_mixed()) is None


FAULTS = {
    "slow": lambda x: autoregression(np.random.default_rng(1), x.shape, 0.9),
    "one chain apart": lambda x: x + np.array([[0.6], [0], [0], [0]]),
    "one chain narrow": lambda x: x * np.array([[0.4], [1], [1], [1]]),
    "drifting": lambda x: x + np.linspace(0, 1.2, 1000),
    "stuck for a while": lambda x: np.where((np.arange(4) == 2)[:, None] & (np.arange(1000) < 150), 2.0, x),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("name", "j", "warmup"), [("effects(g)", 1234, 1.0), ("sigma", 0, 0.0)])
def test_one_faulty_parameter_is_named(fault, name, j, warmup):
    specification, run = well_mixed()
    draws = run.posterior[name].copy()
    draws[:, :, j] = FAULTS[fault](draws[:, :, j])
    broken = replace(run, posterior=run.posterior | {name: draws}, seconds=run.seconds | {"warmup": warmup})
    label = next(v for v in specification.variables if v.name == name).labels[j]
    assert f"for {label} (" in convergence_problems(specification, broken)
