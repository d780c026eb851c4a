"""Posteriors against Stan's, from the same data and priors."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from monte_carlo import TOLERANCE, by_chain, distance

from auglm import Model, Prior, datasets

CASES = {path.stem: json.loads(path.read_text()) for path in sorted(Path(__file__).parents[1].glob("cases/*.json"))}
CASES = {name: case for name, case in CASES.items() if case["data"].removesuffix(".csv") in datasets.DESCRIPTIONS}
RUNS = [(name, "split_hmc") for name in CASES]
RUNS += [(name, "gibbs") for name, case in CASES.items() if case["family"] in ("gaussian", "bernoulli")]


def plain(label):
    return re.sub(r"[\s\[\]]", "", label).replace("**", "^")


@pytest.mark.filterwarnings("ignore:Dropped", "error::auglm.ConvergenceWarning")
@pytest.mark.parametrize(("name", "sampler"), RUNS)
def test_matches_stan(name, sampler):
    case = CASES[name]
    data = datasets.load(case["data"].removesuffix(".csv"))
    priors = {key: Prior(law, **values) for key, (law, values) in case["priors"].items()}
    model = Model(
        case["formula"], data.query(case["query"]) if case["query"] else data, case["family"], case["link"], priors
    )
    thin = 20 if (sampler, case["family"]) == ("gibbs", "bernoulli") else 1
    draws = model.fit(2000, sampler=sampler, thin=thin, random_seed=1, progressbar=False).draws().rename(columns=plain)
    for label, stan in case["posterior"].items():
        x, error = by_chain(draws, plain(label)), stan["ess"] ** -0.5
        z = (x - stan["mean"]) / stan["sd"]
        assert distance(z, 0, error) < TOLERANCE, label
        assert distance(z**2, 1, np.std(z**2) * error) < TOLERANCE, label
        assert distance(1.0 * (x < stan["q05"]), 0.05, 0.218 * error) < TOLERANCE, label
        assert distance(1.0 * (x < stan["q95"]), 0.95, 0.218 * error) < TOLERANCE, label
