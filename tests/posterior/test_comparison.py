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
        assert row.ess == least and row.ess_per_second == least / (row.warmup_s + row.sampling_s)
        thin = comparison.fits[name].idata["posterior"].attrs["transitions_per_draw"]
        assert (row.ess_per_draw, row.ess_per_transition) == (least / 4000, least / (4000 * thin))
    table = comparison.table
    assert table.ess_per_gradient["nuts"] == table.ess["nuts"] / nuts.idata["sample_stats"]["n_steps"].sum()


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


PROBIT = Model("y ~ z + I(z**2)", auglm.datasets.load("quadratic_probit"), "bernoulli", "probit")


@pytest.mark.filterwarnings("error")
def test_a_slow_sampler_runs_until_it_has_converged():
    first, again = (PROBIT.compare_samplers(["gibbs", "auto"], **QUIET) for _ in range(2))
    assert first.agree and first.table.converged.all() and first.table.r_hat.max() < 1.01
    assert 0.01 < first.table.ess_per_transition["gibbs"] < 0.03
    assert first.fits["gibbs"].draws().equals(again.fits["gibbs"].draws())


@pytest.mark.parametrize("limit", [{"draws": 1000}, {"thin": 1}, {"max_seconds": 0}])
def test_there_is_no_verdict_without_convergence(limit):
    with pytest.warns(auglm.ConvergenceWarning, match="sampler='gibbs'"):
        comparison = PROBIT.compare_samplers(["gibbs", "auto"], **limit, **QUIET)
    assert comparison.table.transitions["gibbs"] == 4000 and list(comparison.table.converged) == [False, True]
    assert not comparison.agree and "No verdict: 'gibbs' has not converged (R-hat" in repr(comparison)


def test_divergences_lead_to_shorter_steps_and_ctrl_c_stops_the_race(monkeypatch):
    good, targets = PROBIT.fit(**QUIET)._run, []

    def diverge_at_first(specification, sampler, settings):
        targets.append(settings.target_accept)
        return replace(good, stats={"diverging": np.full((4, 1000), sampler == "nuts" and not targets[-1])})

    monkeypatch.setattr(auglm.plan, "run", diverge_at_first)
    assert PROBIT.compare_samplers().agree and targets[-2:] == [None, 0.95]
    with pytest.raises(KeyboardInterrupt):
        PROBIT.compare_samplers(chains=5)  # four come back, as after Ctrl-C


@pytest.mark.parametrize(
    ("samplers", "options", "message"),
    [
        (("nuts", "gibbs"), {}, "no Gibbs augmentation"),
        ("nuts", {}, "two or more"),
        (["nuts", "nuts"], {}, "two or more"),
        (["auto", "nutz"], {}, "Did you mean 'nuts'"),
        (["auto", "nuts"], {"draw": 5}, "Did you mean 'draws'"),
        (["auto", "nuts"], {"max_seconds": -1}, "max_seconds must be"),
    ],
)
def test_refusals(samplers, options, message):
    with pytest.raises(ValueError, match=message):
        example("poisson")[0].model.compare_samplers(samplers, **options)
