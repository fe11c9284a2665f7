"""The part of a tree that a model keeps, to label rows and to be cut again."""

import numpy as np

from isc_dask.kernels.connect import groups_of
from isc_dask.model.assigner import Scores, Tree
from isc_dask.search.trees.cut import TWIG
from isc_dask.search.trees.linkage import link
from isc_dask.search.trees.pieces import Graph
from isc_dask.search.trees.space import View

LEAVES = 64  # are kept in many columns, or four to a group; a figure needs all of its pieces
REACH = 8.0  # a row further than this many radii from its leaf is noise


def kept_tree(view: View, graph: Graph, groups: np.ndarray, scores: Scores | None) -> Tree:
    """The tree again, with these groups at its top, down to leaves that are sorted by group."""
    inside, n_groups = np.flatnonzero(groups >= 0), int(groups.max()) + 1
    pieces, joins = graph.pieces, np.zeros((0, 2), np.int32)
    if len(inside) > 1:
        linkage = link(
            graph.only(inside),
            view.is_figure,
            groups=groups[inside],
        )
        joins = inside[linkage.without_twigs(TWIG * pieces.sizes.sum()).joins]
    n_pooled = 0 if scores is None else max(len(groups) - max(LEAVES, 4 * n_groups), 0)
    leaves = groups_of(joins[:n_pooled], len(groups))
    leaves = np.unique(groups.astype(np.int64) * len(groups) + leaves, return_inverse=True)[1]
    sizes, sums = (
        np.bincount(leaves, pieces.sizes),
        np.zeros((leaves.max() + 1, pieces.centres.shape[1])),
    )
    np.add.at(sums, leaves, pieces.centres * pieces.sizes[:, None])
    centres = sums / sizes[:, None]
    offsets = ((pieces.centres - centres[leaves]) ** 2).sum(axis=1)
    scatters = np.bincount(leaves, pieces.sizes * (pieces.scatters + offsets)) / sizes
    owners = np.zeros(len(sizes), np.int64)
    owners[leaves] = groups
    widest = np.zeros(n_groups + 1)
    np.maximum.at(widest, owners, scatters)
    return Tree(
        space=view.space,
        centres=centres.astype(np.float32),
        reaches=REACH**2 * widest[owners],
        groups=owners,
        nodes=np.arange(n_groups),
        joins=leaves[joins[n_pooled:]].astype(np.int32),
        scores=scores,
    )
