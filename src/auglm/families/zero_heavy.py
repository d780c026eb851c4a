"""The zero-inflated and hurdle families, each a plain family in a wrapper from `zeros.py`."""

from auglm.families.binomial import Binomial
from auglm.families.gamma import Gamma
from auglm.families.lognormal import LogNormal
from auglm.families.negative_binomial import NegativeBinomial
from auglm.families.poisson import Poisson
from auglm.families.zeros import Hurdle, ZeroInflated

_NOT_NEGATIVE = "zero or values above it"


class ZeroInflatedPoisson(ZeroInflated):
    name, law = "zero_inflated_poisson", "ZeroInflatedPoisson(mu, zi)"
    plain_family, links = Poisson, Poisson.links[:1]


class ZeroInflatedNegativeBinomial(ZeroInflated):
    name, law = "zero_inflated_negative_binomial", "ZeroInflatedNegativeBinomial(mu, phi, zi)"
    plain_family, links = NegativeBinomial, NegativeBinomial.links


class ZeroInflatedBinomial(ZeroInflated):
    name, law = "zero_inflated_binomial", "ZeroInflatedBinomial(trials, p, zi)"
    plain_family, links = Binomial, Binomial.links


class HurdlePoisson(Hurdle):
    name, law = "hurdle_poisson", "HurdlePoisson(mu, hu)"
    plain_family, links = Poisson, Poisson.links


class HurdleNegativeBinomial(Hurdle):
    name, law = "hurdle_negative_binomial", "HurdleNegativeBinomial(mu, phi, hu)"
    plain_family, links = NegativeBinomial, NegativeBinomial.links


class HurdleGamma(Hurdle):
    name, law = "hurdle_gamma", "HurdleGamma(shape, rate = shape/mu, hu)"
    plain_family, links, support = Gamma, Gamma.links, _NOT_NEGATIVE


class HurdleLogNormal(Hurdle):
    name, law = "hurdle_lognormal", "HurdleLogNormal(mu, sigma, hu)"
    plain_family, links, support = LogNormal, LogNormal.links, _NOT_NEGATIVE
