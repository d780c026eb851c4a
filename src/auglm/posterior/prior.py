"""Independent draws from a specification's prior."""

from collections.abc import Callable

import numpy as np

from auglm.formula import GroupTerm
from auglm.messages import require_count
from auglm.posterior.predictors import population
from auglm.priors.prior import Prior
from auglm.specification.specification import Posterior, Specification
from auglm.terms.coefficient_priors import CoefficientPrior

type Rng = np.random.Generator

_DRAW: dict[str, Callable[..., np.ndarray]] = {
    "StudentT": lambda rng, size, nu, mu, sigma: mu + sigma * rng.standard_t(nu, size),
    "Cauchy": lambda rng, size, alpha, beta: alpha + beta * rng.standard_cauchy(size),
    "Exponential": lambda rng, size, lam: rng.exponential(1 / lam, size),
    "HalfNormal": lambda rng, size, sigma: sigma * abs(rng.standard_normal(size)),
    "HalfStudentT": lambda rng, size, nu, sigma: sigma * abs(rng.standard_t(nu, size)),
    "HalfCauchy": lambda rng, size, beta: beta * abs(rng.standard_cauchy(size)),
    "Gamma": lambda rng, size, alpha, beta: rng.gamma(alpha, 1 / beta, size),
    "InverseGamma": lambda rng, size, alpha, beta: beta / rng.standard_gamma(alpha, size),
    "LogNormal": lambda rng, size, mu, sigma: rng.lognormal(mu, sigma, size),
    "Beta": lambda rng, size, alpha, beta: rng.beta(alpha, beta, size),
}


def draw_prior(specification: Specification, draws: int, rng: Rng) -> Posterior:
    """One chain of `draws`, with the variables of the posterior."""
    require_count("draws", draws)
    found = {}
    if (name := specification.auxiliary_name) and (prior := specification.auxiliary_prior):
        # Gamma(0.001, 0.001) and its like put much of their mass beyond the range of a float.
        values = np.clip(_draw(prior, (draws,), rng), np.finfo(float).tiny, np.finfo(float).max / 2)
        found[name] = np.sqrt(values) if specification.prior_is_on_square else values
    for component in specification.components:
        found[component.name("coefficients")] = _coefficients(component.prior, draws, rng)
        for term, group in zip(component.predictor(specification.rows).groups, component.group_priors, strict=True):
            if not group.known:
                sd = np.column_stack([_draw(one, (draws,), rng) for one in group.sds])
                scales = group.own_scales(term, sd, _correlations(term, group.eta, draws, rng))
                found[component.name("sd", term)], found[component.name("cor", term)] = scales
            mean, root = population(component, term, group, found, draws)
            noise = rng.standard_normal((draws, len(term.levels), len(mean)))
            found[component.name("effects", term)] = mean + noise @ root.mT
    return {variable.name: found[variable.name][None] for variable in specification.variables}


def _draw(prior: Prior, size: tuple[int, ...], rng: Rng) -> np.ndarray:
    if prior.name in ("Flat", "HalfFlat"):
        raise ValueError(
            f"A {prior.name} prior is improper, so nothing can be drawn from it. "
            "Give those parameters a proper prior, or leave them to the default."
        )
    if prior.name in _DRAW:
        with np.errstate(divide="ignore", over="ignore"):
            return _DRAW[prior.name](rng, size, **prior.parameters)
    import pymc as pm

    return pm.draw(getattr(pm, prior.name).dist(**prior.parameters, size=size), random_seed=rng, mode="FAST_COMPILE")


def _coefficients(prior: CoefficientPrior, draws: int, rng: Rng) -> np.ndarray:
    """The others first, and then the Gaussian ones given those."""
    beta = np.zeros((draws, prior.root.shape[1]))
    for columns, other in prior.others:
        beta[:, columns] = _draw(other, (draws, len(columns)), rng)
    right = prior.shift + rng.standard_normal((draws, len(prior.gaussian))) - beta @ prior.root.T
    beta[:, prior.gaussian] = np.linalg.solve(prior.root[:, prior.gaussian], right.T).T
    return beta


def _correlations(term: GroupTerm, eta: float, draws: int, rng: Rng) -> np.ndarray:
    """LKJ(eta) is the law of the correlations of a Wishart with 2 eta + k - 1 degrees, here in Bartlett's form."""
    blocks = []
    for k in term.blocks:
        root = np.tril(rng.standard_normal((draws, k, k)), -1)
        root[:, *np.diag_indices(k)] = np.sqrt(rng.chisquare(2 * eta + k - 1 - np.arange(k), (draws, k)))
        root /= np.linalg.norm(root, axis=2, keepdims=True)
        blocks.append((root @ root.mT)[:, *np.tril_indices(k, -1)])
    return np.hstack(blocks)
