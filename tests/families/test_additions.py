"""Weights, known errors, censoring and truncation, alone and together, against SciPy's distributions."""

import re

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from laws import PLAIN, log_density, log_density_of
from monte_carlo import TOLERANCE, simulated
from scipy import stats

from auglm import Model
from auglm.pymc_backend.graphs import REWRITTEN

CASES = [
    ("gaussian", "se(s, sigma=TRUE) + cens(c, upper) + trunc(lb, ub) + weights(wt)"),
    ("gaussian", "se(s) + trunc(ub=ub)"),
    ("lognormal", "cens(c < 0)"),
    ("weibull", "cens(c, upper) + trunc(lb)"),
    ("student_t", "se(s, sigma=TRUE)"),
    ("poisson", "trunc(lb=lb, ub=Inf)"),
    ("negative_binomial", "trunc(lb=lb)"),
    ("student_t", "cens(c, upper) + trunc(lb)"),
    ("gamma", "cens(c, upper) + trunc(ub=ub)"),
    ("beta", "trunc(lb, ub)"),
    ("poisson", "cens(c, upper) + trunc(lb, ub)"),
    ("negative_binomial", "cens(c, upper)"),
]
every_case = pytest.mark.parametrize(("name", "additions"), CASES)


def setting(name, additions):
    """The family, the outcome, the parameters' predictors, the known ones, the data, and each row's plain law."""
    rng, (_, d) = np.random.default_rng(0), simulated(name, n=40)
    n, is_count = len(d), d.y.dtype.kind == "i"
    step = 1 if is_count else 0.3 * d.y.abs().min() if name == "beta" else 0.3
    d = d.assign(s=rng.uniform(0.2, 1, n), wt=rng.uniform(0, 2, n) * (d.g > 0), c=rng.choice([-1, 0, 1, 2], n))
    d["lb"], d["ub"] = (
        d.y - step * rng.integers(1, 4, n),
        np.where(d.g == 1, np.inf, d.y + step * rng.integers(2, 5, n)),
    )
    d["upper"] = np.where(d.c == 2, d.y + step, np.nan)
    specification = Model(f"y | {additions} ~ x", d, name)._specification
    eta = rng.uniform(0.1, 0.9, (len(specification.predictors), n))
    others = list(eta[1:])
    if "se(" in additions:
        others[:1] = [np.log(np.hypot(d.s, np.exp(eta[1])) if "sigma" in additions else d.s).to_numpy()]
    law = PLAIN[name](1, specification.family.link.inverse(eta[0]), *others)
    return specification.family, specification.outcome, eta, specification.rows.known, d, law


def by_scipy(additions, d, law):
    below = 1 if hasattr(law.dist, "pmf") else 0  # ranges are closed
    bounds = additions.partition("trunc")[2]
    lb, ub = d.lb - below if "lb" in bounds else -np.inf, d.ub if re.search(r"ub\)", bounds) else np.inf
    codes = d.c if "upper" in additions else (d.c < 0) * ("cens" in additions)
    low, high = np.where(codes == -1, lb, d.y - below), np.select([codes == 1, codes == 2], [ub, d.upper], d.y)
    with np.errstate(divide="ignore"):
        log_p = np.where(codes == 0, log_density_of(law, d.y), np.log(law.sf(low) - law.sf(high)))
    return (log_p - np.log(law.sf(lb) - law.sf(ub))) * (d.wt if "weights" in additions else 1)


def compiled(family, outcome, eta):
    y, log_p, score = np.ascontiguousarray(family.statistics(outcome)), np.empty(eta.shape[1]), np.empty_like(eta)
    family.likelihood(len(y), (False,) * len(eta))(y, 0, len(log_p), eta, log_p, score)
    return log_p, score


@every_case
def test_every_form_of_the_likelihood_is_scipys(name, additions):
    family, outcome, eta, known, d, law = setting(name, additions)
    expected = by_scipy(additions, d, law)
    np.testing.assert_allclose(family.log_likelihood(outcome, [*eta, *known]), expected, atol=1e-7)
    inputs = pt.matrix()
    tensors = [*(inputs[m] for m in range(len(eta))), *map(pt.constant, known)]
    in_pymc = family.pymc_log_density(pt.constant(d.y.to_numpy()), tensors, outcome)
    np.testing.assert_allclose(in_pymc.eval({inputs: eta}, mode=REWRITTEN), expected, atol=1e-5)
    if family.only_for_nuts:
        return
    (log_p, score), there = compiled(family, outcome, eta), [*eta + 0.3, *known]
    change = family.log_likelihood(outcome, there) - expected
    np.testing.assert_allclose(compiled(family, outcome, eta + 0.3)[0] - log_p, change, atol=1e-7)
    for m, nudge in enumerate(1e-6 * np.eye(len(eta))[:, :, None]):
        difference = compiled(family, outcome, eta + nudge)[0] - compiled(family, outcome, eta - nudge)[0]
        np.testing.assert_allclose(score[m], difference / 2e-6, rtol=1e-5, atol=1e-6)


@every_case
def test_new_responses_respect_truncation_and_ignore_censoring(name, additions):
    family, outcome, eta, known, d, law = setting(name, additions)
    eta[2:] += 3  # a t with a fourth moment
    eta, trials, rng = [*eta, *known], outcome.trials, np.random.default_rng(1)
    y = family.simulate(rng, [np.broadcast_to(eta[0], (1000, len(d))), *eta[1:]], trials)
    mean, variance = family.mean(eta), family.variance(eta)
    if "trunc" in additions:
        assert ((known[-2] <= y) & (y <= known[-1])).all()
    for x in ((y - mean) / np.sqrt(variance), (y - mean) ** 2 / variance - 1):
        assert abs(x.mean()) < TOLERANCE * x.std() / np.sqrt(x.size)
    lower, upper = (np.exp(family.log_tails(at, eta, trials)[0]) for at in (y - family.discrete, y))
    assert stats.kstest((lower + rng.random(y.shape) * (upper - lower)).ravel(), "uniform").pvalue > 1e-4


@pytest.mark.parametrize("side", [-1, 1])
def test_tails_stay_exact_forty_sds_out(side):
    family, outcome, eta, known, d, _ = setting(*CASES[0])
    sd = np.hypot(d.s, np.exp(eta[1])).to_numpy()
    eta[0] = d.y + side * 40 * sd
    law, rows = stats.truncnorm((d.lb - eta[0]) / sd, (d.ub - eta[0]) / sd, eta[0], sd), d.c < 2
    expected = d.wt * np.select([d.c == -1, d.c == 1], [law.logcdf(d.y), law.logsf(d.y)], law.logpdf(d.y))
    log_p, score = compiled(family, outcome, eta)
    np.testing.assert_allclose(
        (log_p + d.wt * (d.c == 0) * family.log_constant(outcome))[rows], expected[rows], atol=1e-6
    )
    np.testing.assert_allclose(family.log_likelihood(outcome, [*eta, *known])[rows], expected[rows], atol=1e-6)
    np.testing.assert_allclose(family.mean([*eta, *known]), law.mean(), atol=1e-6)
    y = family.simulate(np.random.default_rng(0), [np.broadcast_to(eta[0], (50, len(d))), eta[1], *known], np.ones(1))
    assert np.isfinite(score).all() and stats.kstest(law.cdf(y).ravel(), "uniform").pvalue > 1e-4


@pytest.mark.parametrize("name", ["poisson", "negative_binomial"])
def test_a_count_far_below_its_bound_is_nearly_sure_to_be_the_bound(name):
    family, outcome, eta, _, d, _ = setting(name, "trunc(lb=lb)")
    eta[0], lb = -40, d.lb.clip(0).to_numpy()
    log_p, score = compiled(family, outcome, eta)
    np.testing.assert_allclose(score[0], outcome.y - lb, atol=1e-9)
    if name == "poisson":  # SciPy's negative binomial rounds such a mean to zero
        expected = np.subtract(*(log_density(name, y, 1, np.exp(eta[0])) for y in (outcome.y, lb)))
        np.testing.assert_allclose(log_p + family.log_constant(outcome), expected, atol=1e-9)


@pytest.mark.parametrize("name", ["hurdle_gamma", "zero_inflated_poisson"])
def test_extra_zeros_combine_with_a_ceiling(name):
    _, d = simulated(name, n=20)
    specification = Model("y | trunc(lb=0, ub=30) + cens(y > 2) ~ x", d, name)._as_written
    family, outcome, known = specification.family, specification.outcome, specification.rows.known
    eta = [np.full(len(d), value) for value in [3.0, 0.5, -1.0][: len(specification.predictors)]]
    eta[0][d.y < 5] = 1
    y, plain = d.y.to_numpy(), PLAIN[name.split("_")[-1]](1, np.exp(eta[0]), *eta[1:-1])
    share = 1 / (1 + np.exp(eta[-1]))
    of_range = np.log(share * (plain.sf(y - family.discrete) - plain.sf(30)))
    expected = np.where(y > 2, of_range, log_density(name, y, 1, np.exp(eta[0]), *eta[1:])) - np.log1p(
        -share * plain.sf(30)
    )
    np.testing.assert_allclose(family.log_likelihood(outcome, [*eta, *known]), expected)
    in_pymc = family.pymc_log_density(pt.constant(y), list(map(pt.constant, [*eta, *known])), outcome)
    np.testing.assert_allclose(in_pymc.eval(mode=REWRITTEN), expected)


def test_the_spellings_of_survival_agree():
    _, d = simulated("weibull")
    event = d.w > -0.5
    d = d.assign(
        e=event, e01=1 * event, e12=1 + event, text=(1 * event).astype(str), c=np.where(event, "none", "right")
    )
    lefts = [
        "Surv(y, e)",
        "Surv(y, e01)",
        "Surv(y, e12)",
        "Surv(y, text)",
        "Surv(y, event=e12 == 2)",
        "y | cens(c)",
        "y | cens(1 - e01)",
        "y | cens(!e)",
    ]
    for left in lefts:
        model = Model(f"{left} ~ x", d, "weibull")
        assert (model._as_written.outcome.is_censored == ~event).all()
    assert f"{event.sum()} events and {(~event).sum()} censored" in str(Model("Surv(y, e12) ~ x", d, "weibull"))


@pytest.mark.parametrize(
    ("left", "family", "message"),
    [
        ("y | weights(v - 1)", "gaussian", r"row 10 \(-1.0\).*negative"),
        ("y | weights(0 * v)", "gaussian", "Every weight"),
        ("y | weights(1 / v)", "gaussian", "infinite"),
        ("y | weights(v * 10.1)", "gaussian", "scale=TRUE"),
        ("y | weight(v)", "gaussian", "Did you mean 'weights'"),
        ("y | v", "gaussian", r"weights\(v\)"),
        ("y | se(v)", "gaussian", r"row 10 .*above zero"),
        ("y | se(y)", "gamma", "gaussian and student_t"),
        ("y | cens(word)", "gaussian", r"row 11 \(dead\).*'left'"),
        ("y | cens(v + 1)", "gaussian", "censoring code"),
        ("y | cens(v)", "gaussian", "upper end"),
        ("y | cens(v, y - 1)", "gaussian", "above y"),
        ("Surv(y, v)", "weibull", "the event is"),
        ("Surv(v, y > 1)", "weibull", r"row 10 .*above zero"),
        ("y | trunc(lb=2)", "gaussian", r"outside its truncation in row 10"),
        ("y | trunc(lb=9, ub=0)", "gaussian", "lb below ub"),
        ("v | trials(3) + trunc(lb=0)", "binomial", "cannot be censored or truncated"),
    ],
)
def test_bad_additions_are_refused(left, family, message):
    d = pd.DataFrame({"y": [1.0, 2, 3], "v": [0, 1, 2], "word": ["none", "dead", "right"]}, index=[10, 11, 12])
    with pytest.raises(ValueError, match=message):
        Model(f"{left} ~ 1", d, family)
