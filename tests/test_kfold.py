"""K-fold cross-validation, and fits on executors: threads, and a Dask cluster on loopback."""

import os
import pickle
import warnings
from concurrent.futures import Executor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from posterior.examples import QUIET, simulated
from scipy import stats
from threadpoolctl import threadpool_info

import auglm
from auglm import Model, Prior
from auglm.numerics.blas import single_threaded_blas

pytestmark = pytest.mark.filterwarnings("ignore::auglm.ConvergenceWarning")


@pytest.mark.parametrize("family", ["gaussian", "poisson", "categorical"])
def test_agrees_with_loo(family):
    model = Model("y ~ x + f", simulated(family, 300), family)
    folded, loo = model.kfold(20, **QUIET), model.fit(**QUIET).loo()
    difference = (folded.elpd_i - loo.elpd_i).to_numpy()
    assert abs(difference.sum()) < 4 * difference.std() * np.sqrt(300) < loo.se / 2
    assert folded.elpd + folded.p == pytest.approx(loo.elpd + loo.p, abs=0.2)
    with pytest.warns(UserWarning, match="LOO-CV to K-fold"):
        assert abs(auglm.compare({"loo": loo, "kfold": folded})["elpd_diff"]).max() == pytest.approx(
            abs(difference.sum())
        )


@pytest.mark.parametrize("groups", [None, "g"])
@pytest.mark.parametrize("sampler", ["gibbs", "split_hmc"])
def test_matches_the_exact_gaussian_answer(groups, sampler):
    """With every variance known, a held-out row is normal given the others, and a held-out group is a new one."""
    data = simulated("gaussian", 48)
    priors = {
        "coefficients": Prior("Normal", sigma=2),
        "effects(g)": Prior("Normal", sigma=0.6),
        "sigma": Prior("LogNormal", mu=0, sigma=1e-4),
    }
    found = Model("y ~ x + (1 | g)", data, priors=priors).kfold(4, groups, sampler=sampler, draws=5000, **QUIET)
    x, y, g, folds = data.x.to_numpy(), data.y.to_numpy(), data.g.to_numpy(), found.elpd_i.fold.to_numpy()
    covariance = 4 * (1 + np.outer(x, x)) + 0.36 * (g[:, None] == g) + np.eye(48)
    for i in range(48):
        rest = folds != folds[i]
        weights = np.linalg.solve(covariance[np.ix_(rest, rest)], covariance[rest, i])
        sd = np.sqrt(covariance[i, i] - weights @ covariance[rest, i])
        assert found.elpd_i[i] == pytest.approx(stats.norm.logpdf(y[i], weights @ y[rest], sd), abs=0.04)
    assert list(np.bincount(folds)) == [12] * 4 and (pd.Series(folds).groupby(g).nunique() == 1).all() == bool(groups)


def test_groups_from_a_column_that_the_model_lacks():
    data = simulated("gaussian").assign(site=lambda frame: frame.n // 2)
    data.iloc[0, 0] = np.nan
    with pytest.warns(UserWarning, match="Dropped 1"):
        model = Model("y ~ x", data)
    folds = model.kfold(3, data.site, draws=50, **QUIET).elpd_i.fold.to_series()
    assert (folds.groupby(data.site).nunique() == 1).all() and folds.nunique() == 3
    for k, groups, message in [
        (3, "site", r"groups=data\['site'\]"),
        (3, list(data.site), "119 rows"),
        (3, data.site.iloc[:50], "no label for rows"),
        (9, data.site, "only 6 groups"),
        (1, None, "from 2 up"),
        (2.5, None, "whole number"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.kfold(k, groups)


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson"])
def test_a_level_that_only_the_held_out_rows_have(family):
    data = simulated(family)
    data.iloc[0, data.columns.get_loc("f")] = "rare"
    assert np.isfinite(Model("y ~ f + (x | g)", data, family).kfold(3, "g", draws=200, **QUIET).elpd_i).all()


def test_one_warning_for_all_the_folds():
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert Model("y ~ x", simulated("gaussian")).kfold(3, draws=20, **QUIET).warning
    assert [str(warning.message)[:35] for warning in caught] == ["4 of the 4 fits have not converged."]


MIXED = ("y ~ x + (1 | g)", simulated("bernoulli"), "bernoulli")


def test_threads_give_the_local_answer():
    with ThreadPoolExecutor(2) as executor:
        threaded = Model(*MIXED).kfold(3, executor=executor, **QUIET)
    assert threaded.elpd_i.identical(Model(*MIXED).kfold(3, **QUIET).elpd_i)


def test_blas_gets_its_threads_back_from_whichever_thread_ends_last():
    def threads():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    before, first, second = threads(), single_threaded_blas(), single_threaded_blas()
    with ThreadPoolExecutor(1) as executor:
        executor.submit(first.__enter__).result()
        with second:
            executor.submit(first.__exit__, None, None, None).result()
            assert threads() == {1}
        assert threads() == before


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    Model(*MIXED).fit(**QUIET)  # so that the workers find the compiled code in the cache
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options, silence_logs=100) as cluster, distributed.Client(cluster) as connected:
        yield connected


class LosingAWorker(Executor):
    """The first worker to finish the task with this number dies."""

    def __init__(self, executor, marker, number):
        self.executor, self.marker, self.number, self.count = executor, marker, number, 0

    def submit(self, function, *arguments):
        marker = self.marker

        def run_then_die_once(*arguments):  # local, so that it is sent by value: workers cannot import this file
            result = function(*arguments)
            if not marker.exists():
                marker.touch()
                os._exit(1)
            return result

        self.count += 1
        return self.executor.submit(run_then_die_once if self.count == self.number else function, *arguments)


@pytest.mark.parametrize("options", [{}, {"sampler": "gibbs", "keep_latent": True, "thin": 2}])
def test_a_fit_on_dask_gives_the_local_draws(client, options):
    local = Model(*MIXED).fit(**options, **QUIET)
    if local.sampler == "gibbs":  # given a result that it cannot pickle, Dask would wait for ever
        pickle.dumps(local._specification.family.scheme)
    assert Model(*MIXED).fit(executor=client.get_executor(), **options, **QUIET).idata.equals(local.idata)


def test_kfold_on_dask_gives_the_local_answer(client):
    remote = Model(*MIXED).kfold(4, "g", client.get_executor(), **QUIET)
    assert remote.elpd_i.identical(Model(*MIXED).kfold(4, "g", **QUIET).elpd_i)


def test_a_fit_survives_a_lost_worker(client, tmp_path):
    executor = LosingAWorker(client.get_executor(), tmp_path / "lost", number=3)
    remote = Model(*MIXED).fit(executor=executor, **QUIET)
    assert executor.marker.exists() and remote.draws().equals(Model(*MIXED).fit(**QUIET).draws())


def test_kfold_survives_a_lost_worker(client, tmp_path):
    executor = LosingAWorker(client.get_executor(), tmp_path / "lost", number=2)
    remote = Model(*MIXED).kfold(3, executor=executor, **QUIET)
    assert executor.marker.exists() and executor.count == 4
    assert remote.elpd_i.identical(Model(*MIXED).kfold(3, **QUIET).elpd_i)


@pytest.mark.filterwarnings("ignore::auglm.ConvergenceWarning")
def test_without_a_seed_any_two_models_share_their_folds():
    data = simulated("gaussian")
    first, second = (Model(f"y ~ {right}", data).kfold(3, draws=100, chains=1) for right in ("1", "x"))
    assert len(auglm.compare({"a": first, "b": second})) == 2
