import json
import os
import pickle
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from posterior.examples import FAMILIES, example, fit_briefly, simulated

import auglm
from auglm import Fit, Model, Prior

VERSION_1 = Path(__file__).with_name("saved") / "version_1.nc"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


def round_trip(fit, path):
    fit.save(path)
    loaded = auglm.load(path)
    assert loaded.idata.identical(fit.idata) and repr(loaded) == repr(fit) and repr(loaded.model) == repr(fit.model)
    for kind in ("mean", "response"):
        assert loaded.predict(kind=kind, random_seed=1).identical(fit.predict(kind=kind, random_seed=1))
    return loaded


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family(family, path):
    round_trip(example(family, modelled=family in ("beta", "zero_inflated_poisson"))[0], path)


@pytest.mark.parametrize("right", ["poly(x, 3) + bs(n, df=4)", "scale(x) * f + I(x/n)", "C(n) + (f | g)", "(1 | g/f)"])
def test_new_rows_are_coded_as_before(right, path):
    fit, data = example("gaussian", right)
    new = data.iloc[[7, 3]].assign(g=["g1", "unseen"])
    assert round_trip(fit, path).predict(new, random_seed=2).identical(fit.predict(new, random_seed=2))


def test_a_new_process_predicts_the_same_and_arviz_opens_the_file(path):
    fit, _ = example("poisson")
    fit.save(path)
    code = "import sys, auglm; auglm.load(sys.argv[1]).predict(groups='new', random_seed=3).data.tofile(sys.argv[2])"
    subprocess.run([sys.executable, "-c", code, path, out := path.with_suffix(".bin")], check=True)
    np.testing.assert_array_equal(np.fromfile(out), fit.predict(groups="new", random_seed=3).data.ravel())
    pd.testing.assert_frame_equal(az.summary(az.from_netcdf(path)), az.summary(fit.idata))


def test_odd_names_priors_and_the_whole_run(path):
    data = simulated("categorical").rename(columns={"y": "draw", "x": "é/[a]:b", "g": "k/g", "n": "sigma"})
    data["draw"], data["k/g"] = data["draw"] + "/ü", data["k/g"] + '"\\/'
    data["flag"] = data["sigma"] > 5
    priors = {"flag": Prior("Normal", tau=4), "effects(k/g)": Prior("MvNormal", mu=[1], cov=[[2]])}
    model = Model("draw ~ `é/[a]:b` + flag + (1 | `k/g`)", data, "categorical", priors=priors)
    run = fit_briefly(model, sampler="gibbs", keep_latent=True, draws=30, thin=2)._run
    stats = {"diverging": np.eye(2, 30, dtype=bool), "tree_depth": np.ones((2, 30), int)}
    fit = Fit(model, run := replace(run, stats=stats))
    fit.extend_idata("posterior_predictive", "prior_predictive", "log_likelihood", random_seed=1)
    fit.idata["mine"] = xr.Dataset({"notes": ("row", [1.0, 2.0])}, {"row": ["a", "b"]})
    loaded = round_trip(fit, path)
    assert loaded._specification.priors == priors
    np.testing.assert_equal(vars(loaded._run), vars(run))
    with xr.open_dataset(path, group="auglm") as group:
        assert "Normal(0, 0.5²)" in " ".join(json.loads(group.attrs["record"])["resolved_priors"])
    round_trip(pickle.loads(pickle.dumps(loaded)), path)


HOURS = pd.date_range("2021-03-27", periods=120, freq="h", name="when")
CENTURIES = pd.DatetimeIndex(np.array(["1659-01-01", "2020-02-29", "9999-12-30"] * 40, "datetime64[s]"))


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(120),
        pd.Index([3, 1] * 60, name="id"),
        pd.Index(np.linspace(0, 1, 120)),
        pd.Index([f"é/{i}" for i in range(119)] + [None]),
        pd.Index([1, "a", 2.5] * 40),
        pd.Index([*range(119), None], dtype="Int64"),
        pd.CategoricalIndex(["a", "b"] * 60),
        HOURS,
        HOURS - HOURS[0],
        CENTURIES,
        CENTURIES.as_unit("us") + pd.Timedelta(1, "us"),
        CENTURIES - CENTURIES[0],
        CENTURIES.tz_localize("UTC").tz_convert("Europe/Vienna"),
        pd.CategoricalIndex(CENTURIES),
        CENTURIES.to_period("D"),
        CENTURIES[1:].insert(5, pd.NaT),
        HOURS.tz_localize("UTC").tz_convert("Europe/Vienna"),
        HOURS.to_period("h"),
        pd.MultiIndex.from_arrays([["a", "b"] * 60, HOURS], names=["chain", None]),
    ],
    ids=lambda index: f"{type(index).__name__}-{index.dtype}",
)
def test_the_index_survives(index, path):
    loaded = round_trip(fit_briefly(Model("y ~ x", simulated("gaussian").set_axis(index)), draws=20), path)
    found = loaded.predict_intervals().index
    assert found.equals(index) and found.names == index.names and found.dtype == index.dtype
    assert az.from_netcdf(path).load().observed_data.sizes["row"] == len(index)


@pytest.mark.parametrize("index", [pd.interval_range(0, 120), pd.Index(HOURS.date)])
def test_an_unusual_index_comes_back_as_text(index, path):
    fit_briefly(Model("y ~ x", simulated("gaussian").set_axis(index)), draws=20).save(path)
    assert list(auglm.load(path).predict().row) == [str(label) for label in index]


def test_a_failed_save_leaves_the_earlier_file(path):
    fit = fit_briefly(example("gaussian")[0].model)
    fit.save(path)
    before = path.read_bytes()
    fit.idata["mine"] = xr.Dataset({"unwritable": ("i", [object()])})
    with pytest.raises(ValueError):
        fit.save(path)
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]


FAILING_SAVES = """
import errno, os, resource, signal, sys, auglm
fit = auglm.load(path := sys.argv[1])
unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
for limit in (100, os.path.getsize(path) // 2):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, unlimited[1]))
    try:
        fit.save(path)
    except OSError as error:
        print(errno.errorcode[error.errno], *os.listdir(os.path.dirname(path)), flush=True)
resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
fit.save(path)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_write_error_is_an_os_error_and_a_killed_save_is_cleared_up(path):
    fit, _ = example("gaussian")
    fit.save(path)
    before = path.read_bytes()
    done = subprocess.run([sys.executable, "-c", FAILING_SAVES, path], capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr, done.returncode) == ("EFBIG fit.nc\n" * 2, "", -signal.SIGKILL)
    assert path.read_bytes() == before and len(os.listdir(path.parent)) > 1
    fit.save(path.with_name("other.nc"))
    assert sorted(os.listdir(path.parent)) == ["fit.nc", "other.nc"]


def test_a_save_leaves_one_in_progress_alone(path, monkeypatch):
    fit, _ = example("gaussian")

    def save_meanwhile(_):
        monkeypatch.undo()
        fit.save(path)

    monkeypatch.setattr(os, "fsync", save_meanwhile)
    round_trip(fit, path)
    assert os.listdir(path.parent) == [path.name]


def test_damage_to_any_array_or_text_is_found(path):
    example("gaussian")[0].save(path)
    whole = path.read_bytes()
    with h5py.File(path) as file:
        arrays = [array for group in file.values() for array in group.values() if array.chunks and array[()].any()]
        assert {"/posterior/sigma", "/auglm/column_0"} <= {array.name for array in arrays}
        chunks = [array.id.get_chunk_info(0) for array in arrays]
    damaged = [whole[: c.byte_offset] + bytes(c.size) + whole[c.byte_offset + c.size :] for c in chunks]
    damaged += [whole.replace(b"y ~ ", b"y  ~"), whole.replace(b'"sampling"', b'"sampeing"')]
    damaged.append(whole[: (heap := whole.rindex(b"GCOL") + 16)] + bytes(64) + whole[heap + 64 :])
    for content in damaged:
        assert content != whole
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            auglm.load(path)
    path.write_bytes(whole)
    xr.Dataset({"note": ("i", [1.0])}).to_netcdf(path, mode="a", group="mine")
    assert "mine" in auglm.load(path).idata


def test_a_changed_posterior_is_not_saved(path):
    fit = fit_briefly(example("gaussian")[0].model)
    fit.idata["posterior"]["twice"] = 2 * fit.idata.posterior["sigma"]
    assert "twice" in round_trip(fit, path).idata.posterior
    fit.idata["posterior"] = fit.idata.posterior.isel(draw=slice(10))
    with pytest.raises(ValueError, match="del fit.idata"):
        fit.save(path)
    del fit.idata
    round_trip(fit, path)


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.999])
def test_a_truncated_file(kept, path):
    example("gaussian")[0].save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ValueError, match="truncated"):
        auglm.load(path)


def test_foreign_and_missing_files(path):
    with pytest.raises(FileNotFoundError):
        auglm.load(path)
    with pytest.raises(FileNotFoundError, match="folder"):
        example("gaussian")[0].save(path / "deeper.nc")
    path.write_bytes(pickle.dumps({"a": 1}))
    with pytest.raises(ValueError, match="not a netCDF"):
        auglm.load(path)
    example("gaussian")[0].idata.to_netcdf(path)
    with pytest.raises(ValueError, match=r"not one from fit.save\(\)"):
        auglm.load(path)


def test_a_newer_or_edited_file(path):
    example("gaussian")[0].save(path)
    with h5py.File(path, "r+") as file:
        del file["posterior/sigma"]
    with pytest.raises(ValueError, match="damaged"):
        auglm.load(path)
    with h5py.File(path, "r+") as file:
        file.attrs["auglm_format_version"] = 3
    with pytest.raises(ValueError, match="version 3.*Upgrade"):
        auglm.load(path)


def test_a_file_of_version_1():
    """Never write this file again: it stands for those that users hold. The JSON has what the fit gave when saved."""
    fit, then = auglm.load(VERSION_1), json.loads(VERSION_1.with_suffix(".json").read_text(encoding="utf-8"))
    assert fit.draws().mean().to_dict() == pytest.approx(then["means"], rel=1e-12)
    np.testing.assert_allclose(fit.predict(then["new_rows"]).mean(["chain", "draw"]), then["predictions"], rtol=1e-9)
    np.testing.assert_allclose(fit.log_likelihood(), fit.idata.log_likelihood["y"], rtol=1e-9)
    assert list(fit.predict().row) == then["index"] and fit.idata["latent"]["omega"].shape == (2, 10, 24)
    assert fit.sampler == "gibbs" and "the success is 'yes'" in str(fit.model) and "StudentT(df 4" in str(fit.model)


@pytest.mark.parametrize("name", ["known_noise", "no_intercept"])
def test_a_file_of_version_1_has_the_defaults_of_its_time(name, path):
    """The JSON has the priors of the models that wrote these files. Each differs from what it would be today."""
    then = json.loads(VERSION_1.with_name("version_1_priors.json").read_text(encoding="utf-8"))[name]
    fit = round_trip(auglm.load(VERSION_1.with_name(f"version_1_{name}.nc")), path)
    terms = {term.variables[-1].name: term for term in fit.model._specification.terms if term.variables}
    assert terms.keys() == then.keys()
    for key, expected in then.items():
        prior = terms[key].prior
        if "rates" in expected:
            np.testing.assert_allclose([sd.parameters["lam"] for sd in prior.sds], expected["rates"])
            np.testing.assert_allclose(0 if prior.basis is None else prior.basis, expected["basis"] or 0)
            assert prior.eta == expected["eta"]
        else:
            factor = np.linalg.inv(prior.root)
            np.testing.assert_allclose(factor @ prior.shift, expected["mean"], rtol=1e-6, atol=1e-9)
            np.testing.assert_allclose(factor @ factor.T, expected["covariance"], rtol=1e-6, atol=1e-12)


def test_a_fit_keeps_its_priors_when_the_defaults_change(path, monkeypatch):
    data = simulated("poisson").assign(x=lambda d: np.where(d.y == 0, 1000, d.x))
    fit = fit_briefly(Model("y ~ x + n + (n | g)", data, "poisson"))
    monkeypatch.setattr("auglm.terms.default_coefficients.WIDTH", 1.0)
    monkeypatch.setattr("auglm.terms.group_priors.exponential", lambda mean: Prior("HalfNormal"))
    monkeypatch.setattr("auglm.model.with_widened_defaults", None)
    loaded = round_trip(fit, path)
    assert loaded.model.prior_predictive(20, random_seed=0).identical(fit.model.prior_predictive(20, random_seed=0))
