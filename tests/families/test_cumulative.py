"""The cumulative family, against SciPy's laws, importance sampling from its prior, and maximum likelihood."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from monte_carlo import TOLERANCE, by_chain, distance
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

from auglm import IdentificationWarning, Model, Prior, load
from auglm.families import get_family
from auglm.families.base import Outcome
from auglm.posterior.predictors import LinearPredictors
from auglm.sampling.core.pack import pack
from auglm.sampling.gibbs import cowles
from auglm.sampling.sampler import Sampler
from auglm.sampling.threads import Threads
from auglm.sampling.tuning.modes import find_modes
from auglm.sampling.tuning.warm_up import start_chains, warm_up

NOISE = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
QUIET = {"random_seed": 1, "progressbar": False}
every_link = pytest.mark.parametrize("link", NOISE)


def ratings(n, link="logit", slope=1.0, cuts=(-1.0, 0.2, 0.6, 1.5)):
    rng = np.random.default_rng(n)
    x = rng.normal(size=n)
    y = np.digitize(slope * x + NOISE[link].rvs(size=n, random_state=rng), cuts)
    return pd.DataFrame({"x": x, "y": y, "g": np.arange(n) % 3, "f": rng.choice(["a", "b"], n)})


def log_probability(link, y, eta, thresholds):
    """For y shaped (row,), eta (..., row) and thresholds (..., threshold)."""
    edges = np.pad(thresholds, [(0, 0)] * (thresholds.ndim - 1) + [(1, 1)], constant_values=(-np.inf, np.inf))
    lower, upper, law = edges[..., y] - eta, edges[..., y + 1] - eta, NOISE[link]
    larger = np.where(lower > 0, law.logsf(lower), law.logcdf(upper))
    smaller = np.where(lower > 0, law.logsf(upper), law.logcdf(lower))
    return larger + np.log(-np.expm1(smaller - larger))


@every_link
def test_the_law_and_its_scores_hold_forty_sds_out(link):
    family, thresholds = get_family("cumulative", link), np.array([-1.0, 0.3, 0.301])
    y, eta = (grid.ravel() for grid in np.meshgrid(np.arange(4), [-40.0, -9, -0.7, 0, 2, 9, 40]))
    outcome, predictors = Outcome(y * 1.0, np.ones(len(y)), tuple("abcd")), [eta, *thresholds[:, None]]
    expected = log_probability(link, y, eta, thresholds)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(family.log_likelihood(outcome, predictors), expected, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(family.mean(predictors)[range(len(y)), y], np.exp(expected), rtol=1e-8, atol=1e-300)
    z = np.append(thresholds, np.inf)[y] - eta
    np.testing.assert_allclose(family.log_tails(y, predictors, None), [NOISE[link].logcdf(z), NOISE[link].logsf(z)])

    def compiled(rows):
        log_p, score = np.empty(len(y)), np.empty_like(rows)
        family.likelihood(2, (False,) * 3)(family.statistics(outcome), 0, len(y), rows, log_p, score)
        return log_p, score

    rows = np.array([eta, thresholds.take(y - 1, mode="clip"), thresholds.take(y, mode="clip")])
    for score, nudge in zip(compiled(rows)[1], 1e-6 * np.eye(3)[:, :, None], strict=True):
        slope = (compiled(rows + nudge)[0] - compiled(rows - nudge)[0]) / 2e-6
        assert (np.abs(score - slope) < 1e-5 * (1 + np.abs(slope)) + 1e-8 * np.abs(expected)).all()


def assert_is_importance_sampled(model, sampler, x, y, mean, sd, is_centred):
    """The model has a standard normal slope, and normal thresholds restricted to their order."""
    rng, draws = np.random.default_rng(0), model.fit(3000, sampler=sampler, **QUIET).draws()
    slope, thresholds = rng.normal(size=(150_000, 1)), rng.normal(mean, sd, (150_000, draws.shape[1] - 1))
    thresholds = (thresholds if np.ndim(mean) else np.sort(thresholds)) + is_centred * slope * x.mean()
    in_order = (np.diff(thresholds) > 0).all(axis=1)
    slope, thresholds = slope[in_order], thresholds[in_order]
    weights = np.exp(log_probability(model.link, y, slope * x, thresholds).sum(axis=1))
    weights /= weights.sum()
    for label, values in zip(draws, np.hstack([slope, thresholds]).T, strict=True):
        found, centre = by_chain(draws, label), weights @ values
        for ours, theirs in ((found, values), (np.abs(found - centre), np.abs(values - centre))):
            expected = weights @ theirs
            assert distance(ours, expected, np.linalg.norm(weights * (theirs - expected))) < TOLERANCE, label


@pytest.mark.parametrize(
    ("link", "sampler", "mean"),
    [("logit", "auto", None), ("cloglog", "auto", 0.5), ("probit", "gibbs", [-1, 0, 2]), ("probit", "gibbs", None)],
)
def test_the_posterior_with_rare_classes_is_the_importance_sampled_one(link, sampler, mean):
    x, y = np.array([1.0, 2.5, 1.5, 2, 3, 0.5]), np.array([0, 1, 2, 3, 2, 2])
    priors = {"x": Prior("Normal")} | ({"threshold": Prior("Normal", mu=mean, sigma=1.5)} if mean else {})
    model = Model("y ~ x", {"x": x, "y": y}, "cumulative", link, priors)
    assert_is_importance_sampled(model, sampler, x, y, mean or 0, 1.5 if mean else 5, is_centred=not mean)


@pytest.mark.parametrize(("link", "sampler"), [("logit", "auto"), ("probit", "gibbs")])
def test_declared_classes_with_no_rows_keep_their_thresholds(link, sampler, tmp_path):
    x, y = np.array([1.0, 2.5, 1.5, 2, 3]), np.array([1, 3, 1, 3, 4])
    frame = pd.DataFrame({"x": x, "y": pd.Categorical.from_codes(y, list("abcde"), ordered=True)})
    priors = {"x": Prior("Normal"), "threshold": Prior("Normal", sigma=1.5)}
    with pytest.warns(IdentificationWarning, match="No row is in the class 'a', 'c'"):
        model = Model("y ~ x", frame, "cumulative", link, priors)
    assert_is_importance_sampled(model, sampler, x, y, 0, 1.5, is_centred=False)

    model.fit(**QUIET).save(tmp_path / "fit.nc")
    fit, new = load(tmp_path / "fit.nc"), pd.DataFrame({"x": [1.0, 1.0], "y": ["c", "a"]})
    np.testing.assert_allclose(np.exp(fit.log_likelihood(new)), fit.predict(new).to_numpy()[:, :, 0, [2, 0]])


def geweke_distance(steps=5000):
    """Drawing data given the parameters, and then making one sweep given those data, must keep the prior."""
    priors = {"x": Prior("Normal", sigma=0.5), "threshold": Prior("Normal"), "sd": Prior("Gamma", alpha=3, beta=6)}
    frame = ratings(8).assign(y=np.arange(8) % 5, x=lambda frame: frame.x + 1)
    specification = Model("y ~ x + (1 | g)", frame, "cumulative", "probit", priors)._specification
    family, outcome = specification.family, specification.outcome
    system = (packed := pack(specification, family.scheme)).system
    modes = find_modes(sampler := Sampler(system))
    (chain,) = start_chains(sampler, modes[0], [np.random.SeedSequence(0)])
    with Threads(1, False) as threads:
        tuning = warm_up(sampler, modes, [chain], 300, threads)

    rng, positions = np.random.default_rng(1), np.empty((1, steps, len(chain.position)))
    for step in range(steps):
        now = LinearPredictors(specification, packed.unpack(chain.position[None, None]), specification.rows)
        y = family.simulate(rng, now.at(slice(None)), outcome.trials)[0][packed.row_order]
        system.y[:], system.order.classes[:] = family.statistics(replace(outcome, y=y)), y
        system.values[-2:], system.codes[-2:] = system.order.look_ups()
        sampler.advance(chain, tuning, positions[0, step : step + 1], np.zeros(1, bool))

    found = packed.unpack(positions)
    uniforms = [stats.norm.cdf(found["coefficients"][..., 0] / 0.5), stats.gamma.cdf(6 * found["sd(g)"][..., 0], 3)]
    uniforms += [stats.beta.cdf(stats.norm.cdf(found["threshold"][..., k]), k + 1, 4 - k) for k in range(4)]
    return max(max(distance(u, 0.5), distance((u - 0.5) ** 2, 1 / 12)) for u in uniforms)


def test_a_gibbs_sweep_preserves_the_joint_distribution():
    assert geweke_distance() < TOLERANCE


def test_thresholds_that_forget_their_prior_are_caught(monkeypatch):
    def without_prior(rng, likelihood, data, state):
        cowles.draw_thresholds(rng, likelihood, data, state._replace(prior=0.5 * state.prior))

    monkeypatch.setattr("auglm.sampling.gibbs.ordered_block.draw_thresholds", without_prior)
    assert geweke_distance(2000) > TOLERANCE


def test_each_latent_lies_between_the_thresholds_of_its_class():
    frame = ratings(60, "probit").assign(x=lambda frame: frame.x + 2000)
    fit = Model("y ~ x", frame, "cumulative", "probit").fit(sampler="gibbs", keep_latent=True, **QUIET)
    v, thresholds = fit.idata["latent"]["v"].to_numpy(), fit.idata["posterior"]["threshold"].to_numpy()
    assert ((v[..., None] > thresholds[:, :, None]).sum(axis=-1) == frame.y.to_numpy()).all()


def test_a_sweep_starts_where_it_is_told_and_shows_the_slopes_conditional():
    frame, init = ratings(40, "probit").assign(x=lambda frame: frame.x + 3), {"x": 0.0, "threshold[0]": -9.0}
    priors = {"x": Prior("Flat"), "threshold": Prior("Flat")}
    sweeps = Model("y ~ x", frame, "cumulative", "probit", priors).sweeps(init, random_seed=1)
    np.testing.assert_allclose(sweeps.start[list(init)], list(init.values()), atol=1e-6)
    sweep = next(sweeps)  # the thresholds' common level is drawn with the slope, as an intercept would be
    np.testing.assert_allclose(sweep.mean.x, np.polyfit(frame.x, sweep.latent, 1)[0])
    np.testing.assert_allclose(sweep.covariance.x.x, 1 / (40 * frame.x.var(ddof=0)))


@pytest.mark.filterwarnings("error::auglm.ConvergenceWarning")
@pytest.mark.parametrize(("link", "slope"), [("logit", 1), ("probit", 1), ("cloglog", 1), ("logit", 12)])
def test_the_defaults_land_on_maximum_likelihood(link, slope):
    frame = ratings(3000, link, slope, slope * np.array([-1.0, 0.2, 0.6, 1.5]))
    draws = Model("y ~ x", frame, "cumulative", link).fit(**QUIET).draws().to_numpy()
    draws = np.column_stack([draws[:, :2], np.log(np.diff(draws[:, 1:]))])  # as statsmodels has them
    fit = OrderedModel(frame.y, frame[["x"]], distr=NOISE[link]).fit(draws[0], method="newton", disp=False)
    assert (np.abs(np.median(draws, axis=0) - fit.params) < 0.25 * fit.bse).all()
    np.testing.assert_allclose(draws.std(axis=0), fit.bse, rtol=0.08)


@pytest.mark.filterwarnings("error::auglm.ConvergenceWarning")
def test_a_class_for_nearly_every_row_converges():
    frame = ratings(150, cuts=np.linspace(-4, 4, 150))
    draws = Model("y ~ x + (1 | g)", frame, "cumulative").fit(**QUIET).draws()
    assert (np.diff(draws.filter(like="threshold")) > 0).all() and abs(draws.x.mean() - 1) < 3 * draws.x.std()


def test_whole_weights_are_repeated_rows_under_gibbs():
    x, y, w = np.array([1.0, 2.5, 1.5, 2]), np.array([0, 1, 2, 1]), np.array([2, 1, 3, 0])
    priors = {"x": Prior("Normal"), "threshold": Prior("Normal", sigma=1.5)}
    model = Model("y | weights(w) ~ x", {"x": x, "y": y, "w": w}, "cumulative", "probit", priors)
    assert_is_importance_sampled(model, "gibbs", x.repeat(w), y.repeat(w), 0, 1.5, is_centred=False)


@pytest.mark.parametrize(
    ("link", "left", "prior"),
    [("logit", "y", None), ("probit", "y | weights(g)", Prior("StudentT", nu=3)), ("cloglog", "y", Prior("Flat"))],
)
def test_pymc_has_the_same_posterior_far_into_the_tails(link, left, prior):
    from auglm.pymc_backend.graphs import REWRITTEN

    frame = ratings(40, link).assign(x=lambda frame: frame.x + 1, o=np.append([-40.0, 40], np.zeros(38)))
    frame["o"] *= link != "cloglog"  # one such row would swamp the others there
    priors = {"x": Prior("Normal")} | ({"threshold": prior} if prior else {})
    model = (ours := Model(f"{left} ~ x + offset(o)", frame, "cumulative", link, priors)).to_pymc()
    outputs = [model.logp(), model.dlogp(), *model.replace_rvs_by_values([model["coefficients"], model["threshold"]])]
    evaluate = model.compile_fn(outputs, inputs=model.value_vars, mode=REWRITTEN)
    rng, sd, differences = np.random.default_rng(0), ours._specification.terms[-1].prior.parameters.get("sigma"), []
    for _ in range(3):
        point = {value.name: rng.normal(size=size) for value, size in zip(model.value_vars, (1, 4), strict=True)}
        log_p, gradient, slope, t = evaluate(point)
        rows = log_probability(link, frame.y.to_numpy(), (slope * frame.x + frame.o).to_numpy(), t)
        expected = rows @ (frame.g if "weights" in left else np.ones(40)) + stats.norm.logpdf(slope[0])
        if not prior:
            expected += stats.norm.logpdf(t - slope * frame.x.mean(), scale=sd).sum()
        elif prior.name == "StudentT":
            expected += stats.t.logpdf(t, 3).sum()
        differences.append(log_p - expected - np.log(np.diff(t)).sum())
        assert np.isfinite(gradient).all()
    assert np.ptp(differences) < 1e-6


def test_prior_draws_are_sorted_normals_about_the_predictor_at_the_means():
    frame = ratings(40).assign(x=lambda frame: frame.x + 2000)
    prior = Model("y ~ x", frame, "cumulative").prior_predictive(4000, random_seed=0)["prior"]
    centred = prior["threshold"].to_numpy()[0] - prior["coefficients"].to_numpy()[0] * frame.x.mean()
    for k in range(4):
        assert stats.kstest(stats.norm.cdf(centred[:, k] / 5), stats.beta(k + 1, 4 - k).cdf).pvalue > 1e-4


@pytest.mark.parametrize(("link", "name"), [("logit", "cumulative odds ratio"), ("cloglog", "hazard ratio")])
def test_a_ratio_is_the_one_between_predictions_at_every_threshold(link, name):
    fit = Model("y ~ x + f", ratings(200, link), "cumulative", link).fit(**QUIET)
    above = 1 - fit.predict({"x": [0, 1], "f": ["a", "a"]}).to_numpy().cumsum(axis=-1)[..., :-1]
    measure, table = above / (1 - above) if link == "logit" else -np.log(above), fit.ratios()
    assert table.columns.name == name
    np.testing.assert_allclose((measure[:, :, 1] / measure[:, :, 0]).mean(axis=(0, 1)), table.loc["x", "mean"], 1e-5)


def test_answers_follow_from_the_draws():
    frame = ratings(90)
    fit = Model("y ~ x + f + (1 | g)", frame, "cumulative").fit(200, **QUIET)
    draws = fit.draws()
    eta = draws[["x", "f[b]"]].to_numpy() @ [frame.x, frame.f == "b"]
    eta += draws[[f"Intercept|g[{g}]" for g in frame.g]].to_numpy()
    thresholds = draws.filter(like="threshold").to_numpy()
    np.testing.assert_allclose(fit.predict(kind="linear").to_numpy().reshape(eta.shape), eta, atol=1e-12)
    expected = log_probability("logit", frame.y.to_numpy(), eta, thresholds)
    np.testing.assert_allclose(fit.log_likelihood().to_numpy().reshape(eta.shape), expected)
    np.testing.assert_allclose(fit.log_likelihood(frame[:2]).to_numpy().reshape(-1, 2), expected[:, :2])
    on_highest = draws.x * stats.logistic.pdf(thresholds[:, -1:] - eta).mean(axis=1)
    np.testing.assert_allclose(fit.marginal_effects("x").loc[("x", "4"), "mean"], on_highest.mean(), rtol=1e-6)


@pytest.mark.parametrize(("x", "by"), [("x", None), ("f", None), ("f", "g")])
def test_a_curve_stacks_the_classes_to_one(x, by):
    ax = Model("y ~ x + f + (1 | g)", ratings(90), "cumulative").fit(200, **QUIET).plot_curve(x, by)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list("43210")
    if x == "f":
        heights = np.array([bar.get_height() for bar in ax.patches]).reshape(-1, 5, 2)
        np.testing.assert_allclose(heights.sum(axis=1), 1)
    else:
        assert ax.collections[4].get_paths()[0].vertices[:, 1].max() == pytest.approx(1)


def test_every_spelling_of_the_classes_gives_the_same_draws():
    frame, words = ratings(50), ["none", "mild", "bad", "worse", "awful"]
    spellings = [frame.y, 5.0 * frame.y - 8, (frame.y + 8).astype(str), pd.Categorical.from_codes(frame.y, words, True)]
    draws = [Model("y ~ x", frame.assign(y=y), "cumulative").fit(200, **QUIET).draws() for y in spellings]
    assert list(draws[-1]) == ["x", *(f"threshold[{word}]" for word in words[:-1])]
    for other in draws[1:]:
        np.testing.assert_array_equal(other, draws[0])


@pytest.mark.parametrize(
    ("formula", "y", "priors", "message"),
    [
        ("y ~ x", ["low", "high", "medium"], {}, r"Categorical\(data\['y'\], \['high', 'low', 'medium'\], ordered="),
        ("y ~ x", pd.Categorical(["low", "high", "medium"]), {}, "order of the classes"),
        ("y ~ x", [2, 2, 2], {}, "2 to 200 classes, but y has 1"),
        ("y ~ x", [1, 2.5, 3], {}, r"row 1 \(2.5\).*whole numbers"),
        (["y ~ x", "threshold ~ x"], [1, 2, 3], {}, "cannot have a formula"),
        ("y | trunc(lb=1) ~ x", [1, 2, 3], {}, "cannot be censored or truncated"),
        ("y ~ x", [1, 2, 3], {"Intercept": Prior("Normal")}, "Unknown prior key"),
        ("y ~ x", [1, 2, 3], {"threshold": Prior("Normal", mu=[1, 2, 3])}, "covers 2 parameters"),
        ("y ~ x", [1, 2, 3], {"threshold": Prior("Flat"), "x": Prior("Flat")}, "improper"),
    ],
)
def test_bad_input_is_refused(formula, y, priors, message):
    with pytest.raises(ValueError, match=message):
        Model(formula, {"y": y, "x": [0.0, 1, 2]}, "cumulative", priors=priors)


@pytest.mark.filterwarnings("error::auglm.ConvergenceWarning")
def test_only_classes_that_separate_at_every_threshold_get_a_note(recwarn):
    frame = ratings(60)
    Model("y ~ x", frame.assign(y=np.where(frame.x > 0, 2 + frame.g % 2, frame.g % 2)), "cumulative")
    assert not recwarn
    with pytest.warns(IdentificationWarning, match="do not bound x"):
        model = Model("y ~ x", frame.assign(y=np.digitize(frame.x, [-0.5, 0, 0.5])), "cumulative")
    assert 5 < model.fit(**QUIET).draws().x.mean() < 50


def test_the_picture_of_the_latent_scores_marks_the_thresholds():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": (x := rng.normal(size=80)), "y": np.digitize(x + rng.normal(size=80), [-1, 0.5])})
    fit = Model("y ~ x", data, "cumulative", "probit").fit(sampler="gibbs", thin=5, keep_latent=True, random_seed=0)
    fit = pickle.loads(pickle.dumps(fit))
    heights = [line.get_ydata()[0] for line in fit.plot_latent().lines if line.get_linestyle() == "--"]
    np.testing.assert_allclose(heights, fit.draws().filter(like="threshold").mean(), rtol=1e-6)
