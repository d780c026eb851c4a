from dataclasses import replace

import numpy as np
import pytest
from posterior.examples import QUIET, example, simulated

import auglm
from auglm import Fit, Model, SamplerComparison


def test_gibbs_beside_nuts():
    model = Model("y ~ x + (1 | g)", simulated("bernoulli"), "bernoulli")
    comparison = model.compare_samplers(target_accept=0.95, keep_latent=True, cores=1, **QUIET)
    gibbs, nuts = comparison.fits.values()
    assert (gibbs.sampler, nuts.sampler) == ("gibbs", "nuts") and comparison.agree and "agree:" in repr(comparison)
    for group in ("posterior", "observed_data"):
        a, b = gibbs.idata[group].to_dataset(), nuts.idata[group].to_dataset()
        assert a.coords.equals(b.coords) and [(k, v.dims) for k, v in a.items()] == [(k, v.dims) for k, v in b.items()]
    for name, row in comparison.table.iterrows():
        summary = comparison.fits[name].summary(group_effects=True)
        least = summary[["ess_bulk", "ess_tail"]].min().min()
        assert (row.ess_bulk, row.r_hat) == (summary.ess_bulk.min(), summary.r_hat.max())
        assert row.ess_per_draw == least / 4000 and row.ess_per_second == least / (row.warmup_s + row.sampling_s)


@pytest.mark.parametrize(("shift", "stretch", "column"), [(0.25, 1, "mean_gap"), (0, 1.2, "sd_gap")])
def test_a_wrong_posterior_is_caught(shift, stretch, column):
    model = Model("y ~ x", simulated("gaussian"))
    comparison = model.compare_samplers({"gibbs": {}, "split_hmc": {"draws": 1500}}, **QUIET)
    assert comparison.agree and len(comparison.fits["split_hmc"].draws()) == 6000
    run = comparison.fits["gibbs"]._run
    sigma = run.posterior["sigma"]
    wrong = sigma.mean() + stretch * (sigma - sigma.mean()) + shift * sigma.std()
    broken = SamplerComparison(
        comparison.fits | {"gibbs": Fit(model, replace(run, posterior=run.posterior | {"sigma": wrong}))}
    )
    assert not broken.agree and "disagree" in repr(broken) and "sigma" in broken._repr_html_()
    assert list(np.flatnonzero(broken.agreement[column] > broken.tolerance)) == [2]


def test_a_warning_names_its_sampler():
    model = Model("y ~ z + I(z**2)", auglm.datasets.load("quadratic_probit"), "bernoulli", "probit")
    with pytest.warns(auglm.ConvergenceWarning, match="sampler='gibbs'"):
        model.compare_samplers(["gibbs", "auto"], **QUIET)


@pytest.mark.parametrize(
    ("samplers", "options", "message"),
    [
        (("nuts", "gibbs"), {}, "no Gibbs augmentation"),
        ("nuts", {}, "two or more"),
        (["nuts", "nuts"], {}, "two or more"),
        (["auto", "nutz"], {}, "Did you mean 'nuts'"),
        (["auto", "nuts"], {"draw": 5}, "Did you mean 'draws'"),
    ],
)
def test_refusals(samplers, options, message):
    with pytest.raises(ValueError, match=message):
        example("poisson")[0].model.compare_samplers(samplers, **options)
