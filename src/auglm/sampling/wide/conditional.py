"""The Gaussian conditional of many coefficients given few rows, through a matrix of the rows' size.

Let w ~ N(0, I) and r ~ N(Φ'w, I), where Φ has a row for each coefficient. With I + Φ'Φ = L L',

    w | r ~ N(Φ (L L')⁻¹ r, R R'),  where R = I - Φ L⁻ᵀ (L + I)⁻¹ Φ'  and  det R = 1/det L.

This takes O(n²p), as in Bhattacharya, Chakraborty and Mallick (2016). The square root R (Andrews, 1968) can also be
inverted, so w has whitened coordinates u = R⁻¹(w - mean), like those of the Gaussian core.
"""

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf


class WideConditional:
    def __init__(self, Phi: np.ndarray, r: np.ndarray) -> None:
        identity = np.eye(len(r), order="F")
        self.Phi, (self.L, failed) = Phi, dpotrf(identity + Phi.T @ Phi, lower=True, overwrite_a=True)
        self.L_plus_one = self.L + identity
        self.log_det_L = np.nan if failed else np.log(self.L.diagonal()).sum()
        self.mean = Phi @ dtrsv(self.L, dtrsv(self.L, r, lower=True), lower=True, trans=1)

    def spread(self, u: np.ndarray) -> np.ndarray:
        """R u."""
        return u - self.Phi @ dtrsv(self.L, dtrsv(self.L_plus_one, u @ self.Phi, lower=True), lower=True, trans=1)

    def whiten(self, w: np.ndarray) -> np.ndarray:
        """R⁻¹(w - mean), where R⁻¹ = I + Φ (L + I)⁻ᵀ Φ'."""
        d = w - self.mean
        return d + self.Phi @ dtrsv(self.L_plus_one, d @ self.Phi, lower=True, trans=1)
