"""Effects whose covariance is sd² times a given matrix, as for a phylogeny or a pedigree.

The samplers need a sparse precision. A phylogeny has one once its ancestors are unknowns too, and a pedigree has one
as it is (Hadfield and Nakagawa, 2010). Both are recognised from the covariance.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from auglm.terms.precision import Precision
from auglm.terms.structures.base import Root, ScaledStructure

MOST_DENSE = 2_000
"""Related levels, in a covariance that is no tree's."""
_ROUNDING = 1e-6  # relative to the largest entry or eigenvalue: what a text file may have lost
_LEAST_VARIANCE = 1e-8  # relative to the mean: a direction with less gets this, so that there is a precision
_NEGLIGIBLE = 1e-10  # of a precision between standardised levels


class KnownPrecision(ScaledStructure):
    law = "MvNormal(0, {sd}² {matrix}⁻¹)"

    def build(self) -> None:
        try:
            self.use(self.related.matrix)
        except np.linalg.LinAlgError as error:
            raise ValueError(
                f"The precision is not positive definite, as shows at the level {self.levels[error.args[0]]!r}. "
                "For an intrinsic autoregression, write icar(g, W) with the matrix of neighbours."
            ) from None

    def use(self, Q: sparse.sparray) -> None:
        root, variances = Root.of_precision(Q)
        self.precision = Precision.of([(Q, 0, 0, Q.shape[0])])
        self.root, self.normals = root._replace(chosen=root.chosen[self.unknowns]), root.normals
        self.variance = float(variances[self.unknowns].mean())


class KnownCovariance(KnownPrecision):
    law = "MvNormal(0, {sd}² {matrix})"

    def build(self) -> None:
        """Unrelated families are inverted apart."""
        A, family = self.related.matrix, connected_components(self.related.matrix, directed=False)[1]
        assert A is not None
        if (variances := A.diagonal()).min() < 0 or not variances.any():
            level = self.levels[variances.argmin()]
            raise ValueError(
                f"The matrix is no covariance: the level {level!r} has the variance {variances.min():g}. "
                "Distances must be turned into covariances first."
            )
        order, ends, least = np.argsort(family, kind="stable"), np.bincount(family).cumsum(), variances.mean()
        A, blocks, size = A[order][:, order], [], 0
        for first, end in zip([0, *ends], ends, strict=False):
            own, members = A[first:end, first:end], order[first:end]
            found = _as_tree(own, _LEAST_VARIANCE * least) or self._inverted(own, members, _LEAST_VARIANCE * least)
            blocks.append(found[0])
            self.unknowns[members] = size + found[1]
            size += found[0].shape[0]
        self.use(sparse.csr_array(sparse.block_diag(blocks)))

    def _inverted(self, A: sparse.csr_array, members: np.ndarray, least: float) -> tuple[sparse.sparray, np.ndarray]:
        """The precision, and each level's unknown. Clones share one."""
        if len(members) > MOST_DENSE:
            raise ValueError(
                f"The covariance relates {len(members):,} levels and is not that of a tree, for which the limit is "
                f"{MOST_DENSE:,}. Give its sparse inverse with prec=, or leave out levels that the data lack."
            )
        dense = A.toarray()
        _, distinct, unknowns = np.unique(dense, axis=0, return_index=True, return_inverse=True)
        dense = dense[np.ix_(distinct, distinct)]
        values, vectors = np.linalg.eigh(dense)
        if values[0] < -_ROUNDING * max(values[-1], len(values) * dense.max()):
            worst = [self.levels[j] for j in members[distinct[np.argsort(-np.abs(vectors[:, 0]))[:2]]]]
            raise ValueError(
                f"The matrix is no covariance: it has the negative eigenvalue {values[0]:.3g}, most of all through "
                f"the levels {worst[0]!r} and {worst[1]!r}. Check their entries."
            )
        Q, sds = vectors / np.maximum(values, least) @ vectors.T, np.sqrt(dense.diagonal() + least)
        return sparse.coo_array((Q + Q.T) / 2 * (np.abs(Q + Q.T) * np.outer(sds, sds) > _NEGLIGIBLE)), unknowns


def _as_tree(A: sparse.csr_array, least: float) -> tuple[sparse.sparray, np.ndarray] | None:
    """If each covariance is the depth of the two levels' last common ancestor in some tree: the precision of Brownian
    motion at its nodes, and each level's node. A branch shorter than `least` is left out, so that clones are one node.
    """
    from scipy.cluster.hierarchy import cophenet, linkage
    from scipy.spatial.distance import squareform

    n, top = A.shape[0], A.data.max(initial=0)
    if A.nnz < n**2 or A.data.min() < 0:
        return None
    depth, parent = A.diagonal(), np.full(2 * n - 1, 2 * n - 2)
    if n > 1:
        distances = top - squareform(A.toarray(), checks=False)
        merges = linkage(distances, "single")
        if np.abs(cophenet(merges) - distances).max() > _ROUNDING * top:
            return None
        depth = np.append(depth, top - merges[:, 2])
        parent[merges[:, :2].astype(int)] = n + np.arange(n - 1)[:, None]
    if (depth[parent] - depth).max() > _ROUNDING * top:
        return None
    node, depths, above = np.zeros(2 * n - 1, int), [depth[-1]], []
    for j in reversed(range(2 * n - 2)):
        node[j] = node[parent[j]]
        if depth[j] - depths[node[j]] > least:
            above.append(node[j])
            node[j] = len(depths)
            depths.append(depth[j])
    m = len(depths)
    steps = sparse.eye_array(m) - sparse.csr_array((np.ones(m - 1), (np.arange(1, m), above)), (m, m))
    return steps.T / np.maximum(steps @ np.array(depths), least) @ steps, node[:n]
