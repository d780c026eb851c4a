"""`AugmentedGibbs.sampling_state` holds all that the next draws depend on."""

import pickle

import numpy as np
import pymc as pm
import pytest
from pymc_examples import frame, walk

from auglm import AugmentedGibbs, Model
from auglm.pymc_backend.graphs import initial_point


def generated():
    return Model("binary ~ (1 | g)", frame(), "bernoulli").to_pymc()


def written():
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("b") * np.linspace(-1, 1, 20), observed=np.arange(20) % 2)
    return model


@pytest.mark.parametrize("build", [generated, written])
def test_restoring_the_state_repeats_the_draws(build):
    model = build()
    step, other = (AugmentedGibbs(model=model, rng=seed) for seed in (1, 2))
    point = initial_point(model)
    for _ in range(2):  # before the chain's first step, and within a batch of draws
        state = pickle.dumps(step.sampling_state)
        expected = walk(step, point, 20)
        for restored in (other, step):
            restored.sampling_state = pickle.loads(state)
            np.testing.assert_equal(walk(restored, point, 20), expected)
        point = {name: draws[0, -1] for name, draws in expected.items()}
