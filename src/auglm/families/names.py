"""The names that R, brms, glmmTMB, statsmodels and Bambi give to families and links, and what to write here."""

import re
from collections.abc import Mapping

from auglm.families.base import Family
from auglm.messages import listing, unknown

_FAMILY_SYNONYMS = {
    "gaussian": "normal gauss linear ols lm",
    "bernoulli": "binary",
    "binomial": "binom",
    "poisson": "pois",
    "negative_binomial": "nbinom2 nbinom negbinomial negbinom negbin nb nb2 glmnb",
    "zero_inflated_poisson": "zip zipoisson",
    "zero_inflated_negative_binomial": "zinb zeroinflatednegbinomial",
    "hurdle_negative_binomial": "hurdlenegbinomial",
    "zero_inflated_binomial": "zib",
    "beta_binomial": "betabinom",
    "zero_one_inflated_beta": "zoib zeroinflatedbeta",
    "beta": "betafamily betareg betar betamodel",
    "lognormal": "lnorm",
    "categorical": "multinomial multinom mnlogit softmax",
    "student_t": "t student tfamily scat",
    "cumulative": "ordinal polr ocat orderedmodel",
}
_LINK_SYNONYMS = {"logistic": "logit", "inversepower": "inverse", "reciprocal": "inverse", "id": "identity"}
_LINK_SYNONYMS |= {"complementaryloglog": "cloglog", "probitapprox": "probit", "linear": "identity"}
_OVERDISPERSED = "For overdispersed counts, write family='negative_binomial', whose variance is mu + mu²/phi."
_NEAREST_MODEL = {
    **dict.fromkeys(["quasipoisson", "nbinom1", "genpois", "generalizedpoisson"], _OVERDISPERSED),
    "quasibinomial": "Write family='beta_binomial' for counts out of trials, or 'beta' for proportions.",
    "exponential": "It is family='gamma' with a shape of 1.",
    **dict.fromkeys(["cox", "coxph"], "family='weibull' has proportional hazards, with a parametric baseline."),
    "tobit": "Write y | cens(c) with family='gaussian'.",
    "truncatedpoisson": "Write y | trunc(lb=1) with family='poisson', or family='hurdle_poisson' if there are zeros.",
    "truncatednbinom2": "Write y | trunc(lb=1), or family='hurdle_negative_binomial' if there are zeros.",
    "geometric": "It is family='negative_binomial' with a phi of 1.",
    **dict.fromkeys(["inversegaussian", "wald"], "For a positive, skewed response there are 'gamma' and 'lognormal'."),
}


def _plain(name: object) -> str:
    """A name, or the class of a statsmodels object, without its case, package and punctuation."""
    text = name if isinstance(name, str) else getattr(name, "__name__", type(name).__name__)
    return re.sub(r"^\w+::|^.*\b(families|links)\.|\(.*|[\W_]", "", text.lower())


def unknown_family(name: object, families: Mapping[str, type[Family]]) -> ValueError:
    """The error for a family that has another name here, is a link, or does not exist."""
    plain = _plain(name)
    synonyms = {word: ours for ours, words in _FAMILY_SYNONYMS.items() for word in words.split() if ours in families}
    if meant := (synonyms | {_plain(ours): ours for ours in families}).get(plain):
        remedy = f"Did you mean {meant!r}?"
        inside = re.search(r"""\(\s*(?:link\s*=\s*)?['"]?([\w.]+)""", name) if isinstance(name, str) else None
        if link := inside[1] if inside else getattr(name, "link", None):
            remedy += f" The link is an argument of its own: link={_link_name(link)!r}."
        elif meant == "gamma":
            remedy += " Its link is log, unless link='inverse' asks for the default of R's glm."
    elif users := [ours for ours, family in families.items() if _link_name(name) in [k.name for k in family.links]]:
        remedy = f"That is a link: write, for instance, family={users[0]!r}, link={_link_name(name)!r}."
    else:
        remedy = _NEAREST_MODEL.get(plain, "")
    return unknown("family", name, families, remedy)


def _link_name(link: object) -> str:
    return _LINK_SYNONYMS.get(_plain(link), _plain(link))


def unknown_link(link: object, family: type[Family]) -> ValueError:
    """The error for a link that has another name here, or that the family lacks."""
    meant, links = _link_name(link), [each.name for each in family.links]
    if meant in links:
        remedy = f"Did you mean {meant!r}?"
    elif meant == "loglog" and "cloglog" in links:
        remedy = "Swap successes and failures and write link='cloglog'; the coefficients change sign."
    elif meant in ("log", "logit", "loglog", "logc", "probit", "cloglog"):
        return ValueError(f"Unknown {family.name} link {link!r}. This family has only: {listing(links)}.")
    else:
        remedy = ""
    return unknown(f"{family.name} link", link, links, remedy)
