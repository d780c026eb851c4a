"""How the levels of a grouping factor are related. A new structure subclasses `Structure`, and is listed here."""

from auglm.terms.structures.base import Structure
from auglm.terms.structures.known import KnownCovariance, KnownPrecision
from auglm.terms.structures.maps import Bym2, Icar
from auglm.terms.structures.series import Autoregression, RandomWalk

STRUCTURES: dict[str, type[Structure]] = {
    "cov": KnownCovariance,
    "prec": KnownPrecision,
    "rw1": RandomWalk,
    "ar1": Autoregression,
    "icar": Icar,
    "bym2": Bym2,
}
