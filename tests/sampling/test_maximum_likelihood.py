"""With default priors and informative data, a default fit lands on statsmodels' estimates and standard errors."""

import numpy as np
import pytest
import statsmodels.api as sm
from laws import log_density
from monte_carlo import FAMILY_LINKS, other_parameters, simulated
from scipy import stats
from statsmodels.base.model import GenericLikelihoodModel
from statsmodels.othermod.betareg import BetaModel

from auglm import Model

links = sm.families.links
LINKS = {
    "identity": links.Identity, "log": links.Log, "inverse": links.InversePower,
    "logit": links.Logit, "probit": links.Probit, "cloglog": links.CLogLog,
}  # fmt: skip
TRUE_OTHER = {"gamma": 150, "beta": 400}


def with_dispersion(log_density, y, X, link, family):
    """statsmodels' GLM gives no standard error for the dispersion, so its general optimiser finishes the job."""
    glm = sm.GLM(y, X, family=family(link)).fit()

    class Likelihood(GenericLikelihoodModel):
        def loglikeobs(self, values):
            return log_density(link.inverse(X @ values[:2]), np.exp(values[2]))

    start = min(np.linspace(-6, 6, 49), key=lambda a: -log_density(glm.mu, np.exp(a)).sum())
    return Likelihood(y, X, extra_params_names=["a"]).fit([*glm.params, start], method="newton", disp=False)


def by_scipy(name, link, frame, X, start):
    """For a family that statsmodels lacks. Newton's method finds the maximum from any start that is near."""
    y, n = frame.y.to_numpy(), frame.n.to_numpy()

    class Likelihood(GenericLikelihoodModel):
        def loglikeobs(self, values):
            return log_density(name, y, n, link.inverse(X @ values[:2]), *values[2:])

    names = [other.name for other in other_parameters(name)]
    return Likelihood(y, X, extra_params_names=names).fit(start, method="newton", tol=1e-5, disp=False)


def maximum_likelihood(name, link, frame, start):
    """Estimates and standard errors, the other parameter's on its link's scale."""
    y, X, link = frame.y.to_numpy(), sm.add_constant(frame.x.to_numpy()), LINKS[link]()
    match name:
        case "gaussian" | "lognormal":
            y = np.log(y) if name == "lognormal" else y
            fit = with_dispersion(lambda mu, a: stats.norm.logpdf(y, mu, a), y, X, link, sm.families.Gaussian)
        case "gamma":
            fit = with_dispersion(lambda mu, a: stats.gamma.logpdf(y, a, scale=mu / a), y, X, link, sm.families.Gamma)
        case "gamma_constant_variance":
            fit = with_dispersion(
                lambda mu, a: stats.gamma.logpdf(y, mu**2 / a, scale=a / mu), y, X, link, sm.families.Gamma
            )
        case "bernoulli" | "binomial":
            fit = sm.GLM(np.c_[y, frame.n - y], X, family=sm.families.Binomial(link)).fit()
        case "poisson":
            fit = sm.GLM(y, X, family=sm.families.Poisson(link)).fit()
        case "negative_binomial":
            fit = sm.NegativeBinomial(y, X).fit(disp=False)
            return np.r_[fit.params[:2], -np.log(fit.params[2])], fit.bse / [1, 1, fit.params[2]]
        case "zero_inflated_poisson":
            fit = sm.ZeroInflatedPoisson(y, X).fit(disp=False)
            gradients = fit.model.score_obs(fit.params)  # its Hessian leaves out the cross terms
            return np.roll(fit.params, -1), np.roll(np.sqrt(np.diag(np.linalg.inv(gradients.T @ gradients))), -1)
        case "beta":
            fit = BetaModel(y, X, link=link).fit(disp=False)
        case "categorical":
            fit = sm.MNLogit(y, X).fit(disp=False)
        case _:
            fit = by_scipy(name, link, frame, X, start)
    return np.ravel(fit.params, order="F"), np.ravel(fit.bse, order="F")


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning", "error::auglm.ConvergenceWarning")
@pytest.mark.parametrize(("name", "link"), FAMILY_LINKS)
def test_lands_on_maximum_likelihood(name, link):
    left, frame = simulated(name, link, n=3000, other=TRUE_OTHER.get(name))
    model = Model(f"{left} ~ x", frame, name, link)
    draws = model.fit(random_seed=0, progressbar=False).draws()
    for other in other_parameters(name):
        draws[other.name] = other.link.forward(draws[other.name])
    estimates, errors = maximum_likelihood(name, link, frame, start=draws.iloc[0].to_numpy())
    assert (np.abs(draws.median() - estimates) < 0.2 * errors).all()
    np.testing.assert_allclose(draws.std(), errors, rtol=0.08)
