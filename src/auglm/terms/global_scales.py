"""Priors whose coefficients share an unknown scale τ: the horseshoe, and any with a `Prior` for its scale."""

from typing import Any, NamedTuple

import numpy as np

from auglm.formula.arrays import FormulaArrays
from auglm.notation import Formula, Line
from auglm.priors.mixtures import ScaleMixture
from auglm.priors.prior import Prior
from auglm.priors.textbook import textbook, written
from auglm.terms.default_coefficients import WIDTH
from auglm.terms.span import Span

_NONZERO = 0.1
"""By default a horseshoe expects this share of its coefficients, or of the rows if those are fewer, to be nonzero."""


class GlobalScale(NamedTuple):
    label: str
    """Of τ, without the formula's prefix: `tau(slopes)`, or `sd(slopes)` for a normal."""
    columns: np.ndarray
    given: Prior
    """Of the coefficients, as the user wrote it."""
    prior: Prior
    """Of τ."""
    scale: Any = 1.0
    slab: Any = np.inf
    """As in `ScaleMixture`."""

    @classmethod
    def resolve(
        cls, key: str, columns: np.ndarray, given: Prior, design: FormulaArrays, span: Span, size: float
    ) -> GlobalScale:
        """A horseshoe's numbers, if they are left out, are for standardised columns (Piironen and Vehtari, 2017)."""
        label = f"{'sd' if given.name == 'Normal' else 'tau'}({key})"
        if given.name != "Horseshoe":
            return cls(label, columns, given, given.scale_prior)
        X, n, p, numbers = design.X[:, columns], len(design.X), len(columns), given.parameters
        low, high = X.min(axis=0), X.max(axis=0)
        # The step between two values counts as two sds, so that a rare level's prior is no wider than a common one's.
        is_step = ((low == X) | (high == X)).all(axis=0) & (low < high)
        sds = np.where(is_step, (high - low) / 2, span.scales[columns])
        slab = numbers.get("slab", WIDTH * size / sds)
        if "scale" in numbers:
            return cls(label, columns, given, Prior("HalfCauchy", beta=numbers["scale"]), 1.0, slab)
        nonzero = _NONZERO * min(n, p)
        return cls(
            label, columns, given, Prior("HalfCauchy", beta=nonzero / (p - nonzero) * size / n**0.5), 1 / sds, slab
        )

    @property
    def defaults(self) -> dict[str, Any]:
        is_horseshoe = self.given.name == "Horseshoe"
        return {"prior": self.prior, "scale": self.scale, "slab": self.slab} if is_horseshoe else {}

    @property
    def mixture(self) -> ScaleMixture:
        mixture = self.given.mixture
        assert mixture
        return mixture._replace(scale=self.scale, shared=self.prior.density("positive"), slab=self.slab)

    def laws(self, prefix: str, coefficients: Formula) -> list[Line]:
        tau = prefix + self.label
        law, remark = (
            written(
                self.given.name, **{k: tau if isinstance(v, Prior) else v for k, v in self.given.parameters.items()}
            ),
            "",
        )
        if self.given.name == "Horseshoe":
            slab = f"{np.min(self.slab):.4g}" + f" to {np.max(self.slab):.4g}" * bool(np.ptp(self.slab))
            law, remark = f"Horseshoe({tau}, slab {slab})", "each with a half-Cauchy local scale"
            remark += f"; {tau} is for standardised columns" * ("scale" not in self.given.parameters)
        return [Line(coefficients, "~", [law], remark), Line([tau], "~", [textbook(self.prior)])]
