import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from monte_carlo import TOLERANCE, assert_same_posterior, by_chain, distance, simulated

from auglm import IdentificationWarning, Model, Prior

_, FRAME = simulated("gaussian", n=60)
FRAME["f"] = np.array(list("abc"))[np.arange(60) // 20]


def gaussian_prior(model):
    prior = model._specification.terms[0].prior
    factor = np.linalg.inv(prior.root)
    return factor @ prior.shift, factor @ factor.T


def test_defaults_are_as_documented():
    model = Model("y ~ x + (w | g)", FRAME)
    mean, covariance = gaussian_prior(model)
    s, at_means = FRAME.y.std(), np.array([1, FRAME.x.mean()])
    np.testing.assert_allclose([at_means @ mean, mean[1]], [FRAME.y.mean(), 0], atol=1e-12)
    np.testing.assert_allclose(
        np.sqrt([at_means @ covariance @ at_means, covariance[1, 1]]), 2.5 * s / [1, FRAME.x.std()]
    )
    _, group, sigma = (term.prior for term in model._specification.terms)
    rates = [prior.parameters["lam"] for prior in (sigma, *group.sds)]
    np.testing.assert_allclose(rates, np.array([1, 1, np.sqrt(np.mean(FRAME.w**2))]) / s)
    assert group.eta == 2


def test_the_most_specific_key_wins_whatever_the_spacing():
    priors = {
        "f[c]": Prior("Normal", mu=4, sigma=4),
        "I(x ^ 2)": Prior("Normal", mu=5, tau=1 / 25),
        "coefficients": Prior("Normal", mu=1, sigma=1),
        "f": Prior("Normal", mu=[3, 0], sigma=3),
        "slopes": Prior("Normal", mu=2, sigma=2),
    }
    model = Model("y ~ x + f + I(x**2)", FRAME, priors=priors)
    mean, covariance = gaussian_prior(model)
    np.testing.assert_allclose(mean, [1, 2, 3, 4, 5])
    np.testing.assert_allclose(covariance, np.diag(mean**2), atol=1e-12)


@pytest.mark.parametrize("formula", ["y ~ x + I(x + w) + f", "y ~ 0 + x + I(x + w) + f"])
def test_a_named_prior_is_the_marginal_whatever_the_defaults_around_it(formula):
    model = Model(formula, FRAME.assign(x=FRAME.x + 100), priors={"x": Prior("Normal", mu=7, sigma=30)})
    (mean, covariance), j = gaussian_prior(model), list(model.design_matrix()).index("x")
    np.testing.assert_allclose([mean[j], covariance[j, j]], [7, 900])


def test_a_group_prior_with_mean_five_is_used_as_written():
    cov = np.array([[2, 0.5], [0.5, 1]])
    priors = {"effects(g)": Prior("MvNormal", mu=[5, -1], cov=cov), "sigma": Prior("LogNormal", mu=12, sigma=1e-3)}
    draws = Model("y ~ 0 + (x | g)", FRAME, priors=priors).fit(random_seed=0).draws()  # so much noise: the prior
    a, b = by_chain(draws, "Intercept|g[0]") - 5, by_chain(draws, "x|g[0]") + 1
    for x, expected in ((a, 0), (b, 0), (a * a, 2), (a * b, 0.5), (b * b, 1)):
        assert distance(x, expected) < TOLERANCE


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Prior("Normal", sd=10), "Did you mean 'sigma'"),
        (lambda: Prior("Normal", sigma=-1), "above zero"),
        (lambda: Prior("Normal", sigma=1, tau=1), "not both"),
        (lambda: Prior("Normal", mu="0"), "must be a number"),
        (lambda: Prior("Normel"), "Did you mean 'Normal'"),
        (lambda: Prior("Poisson", mu=1), "continuous distribution"),
        (lambda: Prior("Gamma", alpha=1), "needs its parameters"),
        (lambda: Prior("MvNormal", cov=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: Prior("Logistic", mu=0, scale=1), "Unknown Logistic parameter"),
        (lambda: Prior("Logistic", mu=0, s=-1), "refuses"),
    ],
)
def test_a_bad_prior_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"slope": Prior("Normal")}, "Did you mean 'slopes'"),
        ({"sd(gg)": Prior("HalfNormal")}, r"Did you mean 'sd\(g\)'"),
        ({"cor(g)": Prior("LKJ", eta=1)}, "Unknown prior key"),
        ({"phi": Prior("HalfNormal")}, "Unknown prior key"),
        ({"sigma": Prior("Normal")}, "positive values"),
        ({"sigma": Prior("Laplace", mu=0, b=1)}, "positive values"),
        ({"sigma": Prior("HalfNormal"), "sigma2": Prior("HalfNormal")}, "not for both"),
        ({"coefficients": Prior("MvNormal", cov=np.eye(3))}, "covers 2 parameters"),
        ({"effects(g)": Prior("Normal"), "sd(g)": Prior("HalfNormal")}, "no sd or cor prior"),
        ({"effects(g)": Prior("Cauchy", alpha=0, beta=1)}, "Normal or an MvNormal"),
        ({"x": "Normal"}, "auglm.Prior"),
    ],
)
def test_a_prior_that_fits_nothing_is_refused(priors, message):
    with pytest.raises(ValueError, match=message):
        Model("y ~ x + (1 | g)", FRAME, priors=priors)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.sampled_from([1e-6, 1.0, 1e6]), st.sampled_from([0.0, 5.0, 2000.0]), st.permutations("abc"), st.booleans())
def test_the_default_prior_on_the_predictor_depends_only_on_the_span(scale, shift, levels, intercept):
    def on_predictor(model):
        prior = model._specification.terms[0].prior
        factor = np.linalg.solve(prior.root.T, model.design_matrix().to_numpy().T).T
        return factor @ prior.shift, factor @ factor.T

    recoded = FRAME.assign(x=scale * (10 * FRAME.x + shift), f=pd.Categorical(FRAME.f, levels))
    found = on_predictor(Model(f"y ~ {int(intercept)} + f + x + I(x**2)", recoded))
    for a, b in zip(found, on_predictor(Model("y ~ f + x + I(x**2)", FRAME)), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-6)


@settings(derandomize=True, deadline=None, max_examples=12)
@given(
    st.sampled_from(["gaussian", "bernoulli", "poisson", "gamma"]),
    st.sampled_from([1e-6, 1e6]),
    st.sampled_from([0.0, 2000.0]),
    st.permutations("abc"),
    st.integers(0, 100),
)
def test_predictions_survive_rescaling_recoding_reordering_and_renaming(family, scale, shift, levels, seed):
    frame = simulated(family, n=60, sd=0.5)[1].assign(f=FRAME.f)
    changed = frame.sample(frac=1, random_state=seed).assign(
        x=lambda d: scale * (10 * d.x + shift),
        w=lambda d: d.w / scale,
        f=lambda d: pd.Categorical(d.f, levels),
        g=lambda d: "site " + (9 - d.g).astype(str),
    )

    def predictions(data, seed):
        fit = Model("y ~ f + x + I(x**2) + (w | g)", data, family).fit(random_seed=seed)
        linear = fit.predict(data.loc[[0, 25, 50]], kind="linear").to_numpy()
        return pd.DataFrame(linear.reshape(-1, 3), fit.draws().index)

    assert_same_posterior(predictions(frame, seed), predictions(changed, seed + 1))


@pytest.mark.parametrize(
    ("formula", "family", "note"),
    [
        ("y ~ x + I(2 * x + 1) + w", "gaussian", r"Intercept, x, I\(2 \* x \+ 1\) are collinear"),
        ("I(x > 0) ~ x", "bernoulli", "do not bound .*x"),
        ("I(0 * g) ~ 1", "poisson", "do not bound Intercept"),
        ("I(g * (f != 'c')) ~ f + x", "poisson", r"do not bound f\[c\] \("),
        ("f ~ I(row)", "categorical", "do not bound"),
    ],
)
def test_what_the_data_cannot_tell_is_noted_and_refused_under_flat_priors(formula, family, note):
    frame = FRAME.assign(row=range(60))
    with pytest.warns(IdentificationWarning, match=note.replace(r"2 \* x \+ 1", ".*")):
        model = Model(formula, frame, family)
    assert "The prior decides" in " ".join(str(model).split())
    with pytest.raises(ValueError, match="improper"):
        Model(formula, frame, family, priors={"coefficients": Prior("Flat")})


@pytest.mark.filterwarnings("error")
def test_rare_events_and_a_near_miss_of_separation_are_not_noted():
    x = np.linspace(-1, 1, 20_000)
    for y in (np.isin(np.arange(20_000), [7, 9_001, 15_003]), (x > 0) ^ np.isin(np.arange(20_000), [9_950, 10_051])):
        assert not Model("y ~ x", pd.DataFrame({"x": x, "y": y}), "bernoulli")._specification.notes


@pytest.mark.parametrize("seed", range(4))
def test_a_long_tail_neither_feigns_separation_nor_hides_it(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": np.append(rng.lognormal(0, 3, 2000), 1e7)})
    assert not Model("y ~ x", frame.assign(y=frame.x < rng.logistic(1.5, 1, 2001)), "bernoulli")._as_written.notes
    with pytest.warns(IdentificationWarning, match="do not bound"):
        Model("y ~ x", frame.assign(y=frame.x < 1), "bernoulli")


def test_columns_named_like_parameters():
    with pytest.raises(ValueError, match="both be labelled 'sigma'"):
        Model("y ~ sigma", FRAME.rename(columns={"x": "sigma"}))
    frame = FRAME.rename(columns={"x": "slopes", "w": "draw", "g": "chain", "y": "row"})
    with pytest.raises(ValueError, match="ambiguous"):
        Model("row ~ slopes", frame, priors={"slopes": Prior("Normal")})
    fit = Model("row ~ slopes + draw + (1 | chain)", frame).fit(random_seed=0)
    assert list(fit.summary().index) == ["Intercept", "slopes", "draw", "sigma", "sd(Intercept|chain)"]
    assert len(fit.idata.observed_data.data_vars) == 1


def assert_lands_on(draws, estimates):
    for label, estimate in estimates.items():
        assert abs(draws[label].median() - estimate) < 0.4 * draws[label].std(), label


def test_a_wide_prior_on_one_coefficient_does_not_pin_it_through_the_defaults_of_others():
    frame = FRAME.assign(year=2000 + 10 * FRAME.x, y=FRAME.y + 2 * FRAME.x**2)
    model = Model("y ~ year + I(year**2)", frame, priors={"I(year**2)": Prior("Flat")})
    assert_lands_on(model.fit(random_seed=0).draws(), {"I(year**2)": np.polyfit(frame.year, frame.y, 2)[0]})


@pytest.mark.parametrize("sampler", ["auto", "split_hmc", "nuts"])
def test_a_slope_by_group_on_a_calendar_year_fits_as_its_centred_form_does(sampler):
    frame = FRAME.assign(x=FRAME.x - FRAME.x.mean(), y=FRAME.y + (FRAME.g - 2.5) * FRAME.x / 3 + FRAME.g % 2)
    centred = Model("y ~ x + (x | g)", frame).fit(random_seed=0).draws()
    options = {"target_accept": 0.95, "cores": 1, "chains": 2} if sampler == "nuts" else {}
    fit = Model("y ~ x + (x | g)", frame.assign(x=frame.x + 1990)).fit(sampler=sampler, random_seed=1, **options)
    raw = fit.draws()
    sd, slope_sd, cor = raw["sd(Intercept|g)"], raw["sd(x|g)"], raw["cor(Intercept,x|g)"]
    raw["sd(Intercept|g)"] = np.sqrt(sd**2 + 2 * 1990 * cor * sd * slope_sd + (1990 * slope_sd) ** 2)
    raw["Intercept|g[0]"] += 1990 * raw["x|g[0]"]
    shared = ["x", "sigma", "sd(Intercept|g)", "sd(x|g)", "x|g[0]", "Intercept|g[0]"]
    assert_same_posterior(centred[shared], raw[shared])
    assert "orthogonal" in str(fit.model).split("sd(x|g) ~")[1]
    assert fit.predict(pd.DataFrame({"x": [1990.0]}), groups="new", random_seed=0).std() < 3


def test_the_inverse_link_default_stays_weak_when_the_mean_spans_decades():
    x = np.tile(np.geomspace(1, 1000, 10), 6)
    frame = pd.DataFrame({"x": x, "y": np.random.default_rng(0).gamma(50, 1 / 50, 60) / (1 + x)})
    draws = Model("y ~ x", frame, "gamma", "inverse").fit(random_seed=0).draws()
    assert abs(draws.x.mean() - 1) < 3 * draws.x.std() < 0.1


def test_scales_have_room_when_no_intercept_or_an_offset_leaves_them_a_large_job():
    frame = FRAME.assign(y=1000 + FRAME.y, x=FRAME.x - FRAME.x.mean())
    assert_lands_on(Model("y ~ 0 + x", frame).fit(random_seed=0).draws(), {"sigma": 1000})
    assert_lands_on(Model("y ~ 0 + (1 | g)", frame).fit(random_seed=0).draws(), {"sd(Intercept|g)": 1000})
    assert_lands_on(Model("y ~ offset(100 * x)", frame).fit(random_seed=0).draws(), {"sigma": 100 * frame.x.std()})


@pytest.mark.filterwarnings("error::auglm.ConvergenceWarning")
@pytest.mark.parametrize(("formula", "mu"), [("y ~ 1 + (1 | g)", -8), ("y ~ 0 + (1 | g)", 5)])
def test_known_effects_with_a_mean_start_inside_a_bounded_link(formula, mu):
    frame = simulated("poisson", "identity")[1]
    fit = Model(formula, frame, "poisson", "identity", {"effects(g)": Prior("Normal", mu=mu)}).fit(random_seed=0)
    assert abs(fit.predict().mean() - frame.y.mean()) < 0.6


def test_flat_priors_are_refused_where_the_likelihood_levels_off():
    with pytest.raises(ValueError, match="improper"):
        Model(["g ~ x", "zi ~ 1"], FRAME, "zero_inflated_poisson", priors={"zi_coefficients": Prior("Flat")})
    with pytest.raises(ValueError, match="improper"):
        Model("y ~ x", FRAME.assign(y=2 * (FRAME.x > 0) + FRAME.g % 2), "categorical", priors={"slopes": Prior("Flat")})


def test_the_key_sd_covers_every_sd_of_its_formula_that_has_no_prior_of_its_own():
    priors = {key: Prior("HalfNormal", sigma=s) for key, s in {"sd": 2, "sd(w|g)": 3, "sigma_sd": 4}.items()}
    formulas = ["y ~ (w | g) + (1 | f) + (0 + x | g:f)", "sigma ~ (1 | g)"]
    printed = str(Model(formulas, FRAME, priors=priors | {"effects(g:f)": Prior("Normal")}))
    for label, sigma in {" sd(Intercept|g)": 2, " sd(Intercept|f)": 2, "sd(w|g)": 3, "_sd(Intercept|g)": 4}.items():
        assert f"{label} ~ HalfNormal(0, {sigma}²)" in printed
    printed = str(Model("y ~ sd + (1 | g)", FRAME.assign(sd=FRAME.x), priors={"sd": Prior("Normal", sigma=7)}))
    assert "7²)" in printed and "sd(Intercept|g) ~ Exponential" in printed
