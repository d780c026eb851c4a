"""Whole-number weights give the answers of repeated rows."""

import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_same_posterior, simulated

import auglm
from auglm import Fit, Model

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k")


def both(name, link=None, right="x", others=()):
    _, data = simulated(name, link, n=30)
    data["k"] = np.arange(30) % 4
    data.loc[0, "x"] = 50  # of weight zero
    repeated = data.loc[data.index.repeat(data.k)].reset_index(drop=True)
    return (
        Model([f"y | weights(k) ~ {right}", *others], data, name, link),
        Model([f"y ~ {right}", *others], repeated, name, link),
    )


@pytest.mark.parametrize(
    ("name", "right", "others", "sampler"),
    [
        ("gaussian", "scale(x)", [], "gibbs"),
        ("gaussian", "x + (1 | g)", [], "gibbs"),
        ("gaussian", "x", ["sigma ~ w"], "gibbs"),
        ("bernoulli", "x", [], "gibbs"),
        ("categorical", "x", [], "auto"),
    ],
)
def test_the_priors_and_the_posterior_are_the_same(name, right, others, sampler):
    models = both(name, None, right, others)
    priors = [model.prior_predictive(5, random_seed=0).prior.to_dataset() for model in models]
    for variable in priors[0]:
        np.testing.assert_allclose(priors[0][variable], priors[1][variable], rtol=1e-9)
    assert_same_posterior(*(model.fit(sampler=sampler, random_seed=j).draws() for j, model in enumerate(models)))


def test_so_are_the_answers_from_the_same_draws():
    pairs = []
    for right in ("x", "1"):
        weighted, repeated = both("poisson", right=right)
        pairs.append((fit := weighted.fit(random_seed=0), Fit(repeated, fit._run)))
    first, second = pairs[0]
    for answer in (Fit.average, Fit.marginal_effects, Fit.r2):
        pd.testing.assert_frame_equal(answer(first), answer(second))
    np.testing.assert_allclose(*(fit.log_likelihood().sum("row") for fit in pairs[0]))
    np.testing.assert_allclose(*([loo.elpd, loo.se, loo.p] for loo in (first.loo(), second.loo())))
    assert first.check_dispersion(random_seed=0).probability == second.check_dispersion(random_seed=0).probability
    tables = [auglm.compare({"slope": a, "none": b}) for a, b in zip(*pairs, strict=True)]
    np.testing.assert_allclose(*(table[["elpd", "dse"]] for table in tables))
    with pytest.raises(ValueError, match="same weights"):
        auglm.compare({"weighted": first, "plain": Model("y ~ x", first._specification.design.frame, "poisson").fit()})


def test_kfold_deals_out_a_rows_copies():
    """Holding out a whole row of this table would leave one outcome unseen."""
    model = Model("y | weights(k) ~ 1", pd.DataFrame({"y": [0, 1], "k": [300, 100]}), "bernoulli")
    assert model.kfold(4, random_seed=0).elpd == pytest.approx(model.fit(random_seed=0).loo().elpd, abs=4)


def test_survey_weights_are_rescaled_and_a_gaussian_stays_conjugate():
    _, data = simulated("gaussian")
    data["k"] = 1000 * np.exp(data.w)
    fit = Model("y | weights(k, scale=TRUE) ~ x", data, priors={"coefficients": auglm.Prior("Flat")}).fit(random_seed=0)
    slope, sd = np.polyfit(data.x, data.y, 1, w=np.sqrt(data.k))[0], fit.draws().x.std()
    assert fit.sampler == "gibbs" and abs(fit.draws().x.mean() - slope) < 4.5 * sd / np.sqrt(4000) and sd > 0.05
    np.testing.assert_allclose(fit.log_likelihood(data.head(3)), fit.log_likelihood()[..., :3])
    with pytest.raises(ValueError, match="not a whole number has no Gibbs"):
        Model("y > 3 | weights(k, scale=TRUE) ~ x", data, "bernoulli").fit(sampler="gibbs")
