"""The tree over a view's pieces, and its levels."""

from dataclasses import dataclass

import numpy as np

from isc_dask.kernels import tree
from isc_dask.kernels.connect import groups_of
from isc_dask.search.trees.pieces import FEWEST_ROWS, Graph
from isc_dask.summaries.points import FIGURE_COLUMNS

EVIDENCE = 3.3  # for a valley, that will do among many others
RARITY = 0.25  # a table has room for many small groups, so chance makes more of those
WIDE = 2.0  # radii that it must span in many columns, where real classes are full of lumps
PIECE_ROWS = 8  # a piece of more rows is no more evidence
DENSITY_POWER = 0.5  # in a figure's affinities, so that cores form first
SIZE_POWER = 0.8  # of the sizes that divide an affinity; in a figure it is 1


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


def link(
    graph: Graph,
    figure: bool,
    least_rows: float = np.inf,
    groups: np.ndarray | None = None,
    evidence: float = EVIDENCE,
    redraw: int = 0,
) -> Linkage:
    """The tree in which these `groups` join last, as do any of `least_rows` that a valley parts.

    Any seed but 0 in `redraw` gives links such as other rows from the same source might make.
    """
    pieces, (a, b, weights) = graph.pieces, graph.linked
    n, of_sizes = len(pieces.sizes), 1.0 if figure else SIZE_POWER
    kinds = np.zeros(n, np.int64) if groups is None else groups.astype(np.int64)
    # In large pieces, how they happen to lie is a greater error than chance in their counts.
    scale = min(PIECE_ROWS / pieces.sizes.mean(), 1.0)
    weights = scale * weights
    if redraw:
        weights *= np.random.default_rng(redraw).gamma(2, 0.5, len(a))
    links = np.zeros((len(a), tree.AFFINITY + 1))
    links[:, tree.WEIGHT], links[:, tree.APART] = weights, np.where(kinds[a] != kinds[b], np.inf, 0)
    links[:, tree.DENSITY] = weights * (DENSITY_POWER * graph.link_densities if figure else 0)
    links[:, tree.CURRENT] = weights / graph.lengths
    sizes, scatters = scale * pieces.sizes, pieces.scatters
    areas = scatters ** (min(pieces.centres.shape[1], FIGURE_COLUMNS) / 2)
    necks = scale * graph.links.diagonal() / 4, 2 * np.sqrt(scatters)
    own = np.column_stack([sizes, np.log(sizes), scatters, areas, *necks, np.full(n, -1)])
    shapes = sizes, *map(np.ascontiguousarray, (pieces.centres, pieces.variances)), pieces.gaps
    joins, evidences = tree.join_pieces(
        graph.places.copy(), links, own, shapes[1].copy(), kinds, shapes, of_sizes, evidence,
        RARITY, scale * max(least_rows, FEWEST_ROWS), 0.0 if figure else WIDE,
    )  # fmt: skip
    return Linkage(
        joins[:, :2].astype(np.int64),
        joins[:, 2] / scale,
        -joins[:, 3],
        joins[:, 4],
        evidences[evidences > 0],
    )
