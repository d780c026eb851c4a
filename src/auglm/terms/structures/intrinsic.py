"""The intrinsic autoregression on a weighted graph, which a map and a random walk both are."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.sparse.linalg import spsolve_triangular

from auglm.terms.structures.base import Root


class Intrinsic(NamedTuple):
    """Each connected part sums to zero, and the geometric mean of its variances is one (Sørbye and Rue, 2014).

    A node with no neighbour is a standard normal (Freni-Sterrantino, Ventrucci and Rue, 2018).
    """

    Q: sparse.sparray
    sums: list[np.ndarray]
    root: Root
    scales: np.ndarray
    """For each node, what its part's weights were multiplied by."""

    @property
    def rank(self) -> int:
        return self.Q.shape[0] - len(self.sums)

    @classmethod
    def of(cls, W: sparse.sparray) -> Intrinsic:
        """With one node of each part tied to zero the law is proper, and centring it gives the intrinsic one."""
        n, (count, part) = W.shape[0], connected_components(W, directed=False)
        sizes, Q = np.bincount(part), sparse.csr_array(laplacian(W))
        parts, is_alone = np.split(np.argsort(part, kind="stable"), sizes.cumsum()[:-1]), sizes[part] == 1
        tie, first = np.zeros(n), [nodes[0] for nodes in parts]
        tie[first] = np.where(is_alone, 1, Q.diagonal())[first]
        (T, _, chosen), variances = Root.of_precision(Q + sparse.diags_array(tie))

        share = ~is_alone / sizes[part]
        covariance_with_mean = _covariance_times(T, chosen, share)
        variances += np.bincount(part, share * covariance_with_mean)[part] - 2 * covariance_with_mean
        scales = np.exp(np.bincount(part, np.log(variances)) / sizes)[part]

        # T gains a row for each part's mean, and then one for each node less that mean.
        nodes = sparse.csr_array((np.ones(n), (np.arange(n), chosen)), (n, n))
        membership = sparse.csr_array((np.ones(n), (np.arange(n), part)), (n, count))
        blocks = [
            [T, None, None],
            [-(membership.T * share) @ nodes, sparse.eye_array(count), None],
            [-nodes, membership, sparse.diags_array(np.sqrt(scales))],
        ]
        root = Root(sparse.block_array(blocks, format="csr"), n, n + count + np.arange(n))
        return cls(Q * scales + sparse.diags_array(1.0 * is_alone), [p for p in parts if len(p) > 1], root, scales)


def _covariance_times(T: sparse.csr_array, chosen: np.ndarray, x: np.ndarray) -> np.ndarray:
    half = spsolve_triangular(sparse.csr_array(T.T), x[np.argsort(chosen)], lower=False)
    return spsolve_triangular(T, half)[chosen]
