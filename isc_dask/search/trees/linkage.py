"""The tree over a view's pieces, and its levels."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from isc_dask.kernels import tree
from isc_dask.search.trees.pieces import FEWEST_ROWS, Graph

EVIDENCE = 4.5  # for a valley; about 1 in 50 figures without one reaches it
DEPTH = 0.9  # of the lower peak, that a valley must be under; half as much in many columns
LEAD = 0.5  # the power of the density in an affinity, so that cores form first; half in many


@dataclass(frozen=True)
class Linkage:
    """Joins of two pieces each, from first to last; cutting any of them leaves connected groups.

    By join, `sizes` has the smaller side's rows, and `heights` falls as affinity grows. The last
    `n_parted - 1` are across valleys, the shallowest of which has `valleys` of the lower peak.
    """

    joins: np.ndarray
    sizes: np.ndarray
    heights: np.ndarray
    valleys: np.ndarray

    @property
    def n_parted(self) -> int:
        return 1 + int(np.count_nonzero(self.heights > -tree.PARTED / 2))

    def groups(self, n_groups: int) -> np.ndarray:
        return groups_of(self.joins[: len(self.joins) + 1 - n_groups], len(self.joins) + 1)

    def without_twigs(self, least_rows: float, parted_too: bool = False) -> "Linkage":
        """Joins of fewer rows come first, so that they are cut last. So do none across a valley,
        unless `parted_too`.
        """
        parted = (self.heights > -tree.PARTED / 2) & (not parted_too)
        order = np.argsort((self.sizes >= least_rows) | parted, kind="stable")
        return Linkage(
            self.joins[order], self.sizes[order], self.heights[order], self.valleys[order]
        )


def groups_of(joins: np.ndarray, n_pieces: int) -> np.ndarray:
    """Each piece's group after these joins, numbered in the order of their first pieces."""
    edges = coo_array((np.ones(len(joins)), tuple(joins.T)), (n_pieces, n_pieces))
    return connected_components(edges, directed=False)[1]


def link(
    graph: Graph, figure: bool, least_rows: float = np.inf, groups: np.ndarray | None = None
) -> Linkage:
    """The tree in which these `groups` join last, as do any of `least_rows` that a valley parts."""
    pieces, links, densities = graph.pieces, graph.links, graph.densities
    pairs = np.zeros((*links.shape, 5), np.float32)
    a, b = np.nonzero(links)
    pairs[a, b, :3] = links[a, b, None] * np.column_stack(
        [np.ones(len(a)), (densities[a] + densities[b]) / 2, 1 / pieces.gaps[a, b]]
    )
    pairs[..., 3] = pieces.gaps
    if groups is not None:
        pairs[..., 4] = groups[:, None] != groups
    necks = np.column_stack([links.diagonal() / 4, 2 * np.sqrt(pieces.scatters)])
    share = 1 if figure else 0.5
    joins = tree.join_pieces(
        pairs, *map(np.ascontiguousarray, (pieces.sizes, pieces.centres, pieces.variances)),
        pieces.gaps, necks, LEAD * share, DEPTH * share, EVIDENCE,
        float(max(least_rows, FEWEST_ROWS)),
    )  # fmt: skip
    return Linkage(joins[:, :2].astype(np.int32), joins[:, 2], -joins[:, 3], joins[:, 4])
