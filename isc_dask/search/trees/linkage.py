"""The tree over a view's pieces, and its levels."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from isc_dask.kernels import tree
from isc_dask.search.trees.pieces import FEWEST_ROWS, Graph

SURE = 5.0  # evidence for a valley that about 1 in 50 figures without one reaches
EVIDENCE = 4.0  # will do for the others, once one valley is sure
DEPTH = 0.9  # of the lower peak, that a valley must be under
WIDE = 2.0  # radii that it must span in many columns, where real classes are full of lumps
PIECE_ROWS = 12  # a piece of more rows is no more evidence
# In an affinity: of the density, so that cores form first, and of the sizes that it is divided by.
FIGURE_POWERS, POWERS = (0.5, 1.0), (0.25, 0.75)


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
    evidences: np.ndarray

    @property
    def n_parted(self) -> int:
        return 1 + int(np.count_nonzero(self.heights > -tree.PARTED / 2))

    @property
    def sure(self) -> bool:
        return bool(self.evidences.max(initial=0) > SURE)

    def groups(self, n_groups: int) -> np.ndarray:
        return groups_of(self.joins[: len(self.joins) + 1 - n_groups], len(self.joins) + 1)

    def without_twigs(self, least_rows: float, parted_too: bool = False) -> "Linkage":
        """Joins of fewer rows come first, so that they are cut last. So do none across a valley,
        unless `parted_too`.
        """
        parted = (self.heights > -tree.PARTED / 2) & (not parted_too)
        order = np.argsort((self.sizes >= least_rows) | parted, kind="stable")
        return Linkage(
            self.joins[order],
            self.sizes[order],
            self.heights[order],
            self.valleys[order],
            self.evidences,
        )


def groups_of(joins: np.ndarray, n_pieces: int) -> np.ndarray:
    """Each piece's group after these joins, numbered in the order of their first pieces."""
    edges = coo_array((np.ones(len(joins)), tuple(joins.T)), (n_pieces, n_pieces))
    return connected_components(edges, directed=False)[1]


def link(
    graph: Graph,
    figure: bool,
    least_rows: float = np.inf,
    groups: np.ndarray | None = None,
    evidence: float | None = None,
) -> Linkage:
    """The tree in which these `groups` join last, as do any of `least_rows` that a valley parts."""
    pieces, densities, (a, b, weights) = graph.pieces, graph.densities, graph.linked
    # In large pieces, how they happen to lie is a greater error than chance in their counts.
    scale = min(PIECE_ROWS / pieces.sizes.mean(), 1.0)
    pairs = np.zeros((*graph.links.shape, 5), np.float32)
    pairs[a, b, :3] = (scale * weights)[:, None] * np.column_stack(
        [np.ones(len(a)), (densities[a] + densities[b]) / 2, 1 / pieces.gaps[a, b]]
    )
    pairs[..., 3] = pieces.gaps
    if groups is not None:
        pairs[..., 4] = groups[:, None] != groups
    necks = np.column_stack([scale * graph.links.diagonal() / 4, 2 * np.sqrt(pieces.scatters)])
    joins, evidences = tree.join_pieces(
        pairs, scale * pieces.sizes, *map(np.ascontiguousarray, (pieces.centres, pieces.variances)),
        pieces.gaps, necks, FIGURE_POWERS if figure else POWERS, DEPTH, float(evidence or EVIDENCE),
        scale * max(least_rows, FEWEST_ROWS), 0.0 if figure else WIDE,
    )  # fmt: skip
    return Linkage(
        joins[:, :2].astype(np.int32),
        joins[:, 2] / scale,
        -joins[:, 3],
        joins[:, 4],
        evidences[evidences > 0],
    )
