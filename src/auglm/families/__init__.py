"""The registry of families."""

from auglm.families.base import Family
from auglm.families.bernoulli import Bernoulli
from auglm.families.beta import Beta
from auglm.families.beta_binomial import BetaBinomial
from auglm.families.binomial import Binomial
from auglm.families.categorical import Categorical
from auglm.families.cumulative import Cumulative
from auglm.families.gamma import Gamma
from auglm.families.gamma_constant_variance import GammaConstantVariance
from auglm.families.gaussian import Gaussian
from auglm.families.lognormal import LogNormal
from auglm.families.names import unknown_family, unknown_link
from auglm.families.negative_binomial import NegativeBinomial
from auglm.families.poisson import Poisson
from auglm.families.student_t import StudentT
from auglm.families.weibull import Weibull
from auglm.families.zero_heavy import (
    HurdleGamma,
    HurdleLogNormal,
    HurdleNegativeBinomial,
    HurdlePoisson,
    ZeroInflatedBinomial,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
)
from auglm.families.zero_one_inflated_beta import ZeroOneInflatedBeta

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
        Cumulative,
        StudentT,
        Weibull,
        BetaBinomial,
        ZeroInflatedNegativeBinomial,
        ZeroInflatedBinomial,
        HurdlePoisson,
        HurdleNegativeBinomial,
        HurdleGamma,
        HurdleLogNormal,
        ZeroOneInflatedBeta,
    )
}


def get_family(name: str, link: str | None = None) -> Family:
    if not isinstance(name, str) or name not in FAMILIES:
        raise unknown_family(name, FAMILIES)
    if link is not None and link not in [each.name for each in FAMILIES[name].links]:
        raise unknown_link(link, FAMILIES[name])
    return FAMILIES[name](link)
