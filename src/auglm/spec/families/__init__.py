"""The registry of families."""

from auglm.messages import unknown
from auglm.spec.families.base import Family
from auglm.spec.families.bernoulli import Bernoulli
from auglm.spec.families.beta import Beta
from auglm.spec.families.binomial import Binomial
from auglm.spec.families.categorical import Categorical
from auglm.spec.families.gamma import Gamma
from auglm.spec.families.gamma_constant_variance import GammaConstantVariance
from auglm.spec.families.gaussian import Gaussian
from auglm.spec.families.lognormal import LogNormal
from auglm.spec.families.negative_binomial import NegativeBinomial
from auglm.spec.families.poisson import Poisson
from auglm.spec.families.zero_inflated_poisson import ZeroInflatedPoisson

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Gaussian,
        Bernoulli,
        Binomial,
        Poisson,
        NegativeBinomial,
        ZeroInflatedPoisson,
        Gamma,
        GammaConstantVariance,
        LogNormal,
        Beta,
        Categorical,
    )
}


def get_family(name: str, link: str | None = None) -> Family:
    if not isinstance(name, str) or name not in FAMILIES:
        raise unknown("family", name, FAMILIES)
    return FAMILIES[name](link)
