"""Which sampler suits a model, and running it."""

import numpy as np

from auglm.families.augmentations import Scheme
from auglm.messages import unknown
from auglm.sampling.run import run_compiled
from auglm.sampling.search import Search
from auglm.settings import Settings
from auglm.specification.exact_fits import exact_fit
from auglm.specification.run import Run
from auglm.specification.specification import Specification

SAMPLERS = ("auto", "gibbs", "split_hmc", "nuts", "nutpie")


def choose(specification: Specification) -> tuple[str, str]:
    """The sampler that "auto" runs, and why."""
    if prior := next(iter(specification.priors_for_nuts), None):
        return "nuts", f"the compiled samplers do not take the prior {prior}"
    if feature := specification.family.only_for_nuts:
        return "nuts", f"the compiled samplers do not take {feature}"
    if specification.is_conjugate:
        return "gibbs", "the model is conjugate"
    return "split_hmc", "it mixes well where augmentation is slow or does not exist"


def check(specification: Specification, sampler: str, settings: Settings) -> str:
    """The sampler to run, once it is known to suit the model and the settings."""
    if sampler not in SAMPLERS:
        raise unknown("sampler", sampler, SAMPLERS)
    family, prior = specification.family, next(iter(specification.priors_for_nuts), None)
    if sampler == "auto":
        sampler = choose(specification)[0]
    if sampler == "gibbs" and not family.scheme:
        raise ValueError(
            f"{family.without_scheme} has no Gibbs augmentation. "
            f"The samplers that apply are {'' if prior or family.only_for_nuts else "'split_hmc', "}'nuts' and 'auto'."
        )
    compiled = sampler in ("gibbs", "split_hmc")
    if compiled and family.only_for_nuts:
        raise ValueError(f"sampler={sampler!r} does not take {family.only_for_nuts}. Use sampler='nuts' or 'auto'.")
    if compiled and prior:
        raise ValueError(f"sampler={sampler!r} does not take the prior {prior}. Use sampler='nuts' or 'auto'.")
    if compiled and settings.target_accept is not None:
        raise ValueError(f"target_accept is for sampler='nuts' or 'nutpie', but this fit would run {sampler!r}.")
    if (exact := exact_fit(specification)) and (exact.has_ties or sampler == "split_hmc"):
        others = "'gibbs'" if family.scheme else "'nuts'"
        raise ValueError(exact.message + f" To leave it to the prior, use sampler={others}." * (not exact.has_ties))
    if settings.keep_latent and not (sampler == "gibbs" and family.scheme and family.scheme.latent):
        raise ValueError("keep_latent needs sampler='gibbs' and a model whose augmentation has latent variables.")
    if settings.expand and not (sampler == "gibbs" and family.scheme and family.scheme.for_expansion):
        raise ValueError("expand=True needs sampler='gibbs' and a Bernoulli or binomial model with the probit link.")
    if starts := settings.starts:
        labels = dict.fromkeys(label for variable in specification.variables for label in variable.labels)
        for label in {label for start in starts for label in start} - labels.keys():
            raise unknown("parameter in init,", label, labels)
    return sampler


def gibbs_scheme(specification: Specification, settings: Settings) -> Scheme:
    """The augmentation that Gibbs sweeps use, or a refusal if there are none."""
    check(specification, "gibbs", settings)
    assert specification.family.scheme
    return specification.family.scheme.expanded() if settings.expand else specification.family.scheme


def run(specification: Specification, sampler: str, settings: Settings, search: Search | None = None) -> Run:
    sampler = check(specification, sampler, settings)
    if sampler in ("gibbs", "split_hmc"):
        done = run_compiled(
            specification, gibbs_scheme(specification, settings) if sampler == "gibbs" else None, settings, search
        )
    else:
        from auglm.pymc_backend.run import run_nuts

        done = run_nuts(specification, sampler, settings)
    for name, draws in done.posterior.items():
        if np.isnan(draws.sum()):
            raise ValueError(
                f"The draws of {name} left the range of floating-point numbers, so there is no fit. "
                "Rescale any column of extreme size, or give those parameters tighter priors."
            )
    return done
