"""From one view's rows to its groups: pieces, links, the tree, the cut, and the leaves kept."""

from dataclasses import dataclass

import numpy as np

from isc_dask.model.assigner import Scores, Tree
from isc_dask.search.trees import cut, polish
from isc_dask.search.trees.background import without_background
from isc_dask.search.trees.bell import one_bell_explains
from isc_dask.search.trees.linkage import SURE, Linkage, groups_of, link, link_at_valleys
from isc_dask.search.trees.pieces import Graph, grow_pieces, link_pieces
from isc_dask.search.trees.space import View
from isc_dask.summaries.rows import Inquiry

LEAVES = 64  # are kept in many columns, or four to a group; a figure needs all of its pieces
REACH = 8.0  # a row further than this many radii from its leaf is noise
STRAIGHT = 0.05  # share of the links that straight borders may cut, beyond those across valleys


@dataclass(frozen=True)
class Division:
    """A tree, and by group the depth of its valley as a ratio and whether that parts it.

    `full` says that the view may have more groups than there could be pieces for.
    """

    tree: Tree
    valleys: np.ndarray
    separated: np.ndarray
    stability: np.ndarray
    full: bool


def divide(
    view: View, histograms: np.ndarray, least_rows: float, n_groups: int | None, noisy: bool
) -> Inquiry[Division | None]:
    """Exactly `n_groups` groups, or as many as there are; None if there are none or too few."""
    pieces, full = yield from grow_pieces(view, max(n_groups or 0, 2))
    if len(pieces.sizes) < max(n_groups or 0, 2):
        return None
    graph = yield from link_pieces(view, pieces, full)
    if len(graph.links) < max(n_groups or 0, 2):
        return None
    linkage = link_at_valleys(graph, view.is_figure, least_rows)
    if unsure := linkage.n_parted > 1 and not (linkage.sure or n_groups):
        linkage = link(graph, view.is_figure)
    elif not view.is_figure:  # beside large groups, real tables have many specks
        cores = np.bincount(linkage.groups(linkage.n_parted), graph.pieces.sizes)
        if cores.min() < (least := min(cut.TWIG * cores.sum(), cut.SMALL * cores.max())):
            linkage = link(graph, False, least)
    if n_groups:
        small = cut.SMALL * graph.pieces.sizes.sum() / n_groups
        groups = linkage.without_twigs(small, not view.is_figure).groups(n_groups)
    else:
        groups = linkage.groups(linkage.n_parted)
    if view.is_figure:
        division = _in_pieces(view, graph, linkage, groups, noisy and not n_groups)
    else:
        incomplete = bool(histograms[view.space.columns, -1].any())
        division = yield from _polished(
            view, graph, linkage, groups, n_groups, least_rows, incomplete
        )
    if n_groups or division.separated.any():
        return division
    if (yield from one_bell_explains(view.space.columns, histograms, unsure)):
        return None
    if view.is_figure:
        return _in_pieces(view, graph, linkage, cut.widest_gap(graph, linkage), False)
    return division if len(division.separated) > 1 else None


def _parted(linkage: Linkage, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By group, the ratio in the valley around it, and whether it holds all that lies within."""
    cores = linkage.groups(linkage.n_parted)
    cells = np.zeros((groups.max() + 1, linkage.n_parted), bool)
    cells[groups, cores] = True
    separated = ~(cells & (cells.sum(axis=0) > 1)).any(axis=1) & linkage.sure
    valleys = np.zeros(len(cells))
    np.maximum.at(valleys, groups[linkage.joins], linkage.valleys[:, None])
    return np.where(separated, valleys, 1.0), separated


def _in_pieces(
    view: View, graph: Graph, linkage: Linkage, groups: np.ndarray, noisy: bool
) -> Division:
    """Groups of any shape. If they may be `noisy`, a background is taken out of them."""
    valleys, separated = _parted(linkage, groups)
    if noisy:
        before, (groups, ratio) = groups, without_background(graph, groups)
        if ratio < 1:
            valleys = np.where(separated, valleys, ratio)[np.unique(before[groups >= 0])]
            # The background may have bridged a valley.
            inside = np.flatnonzero(groups >= 0)
            if len(inside) > len(valleys):
                again = link(graph.only(inside), True, 0, groups[inside], SURE)
                if again.n_parted > len(valleys):
                    groups[inside] = again.groups(again.n_parted)
                    valleys = np.full(again.n_parted, valleys.max())
            separated = np.ones(len(valleys), bool)
    stability = cut.stability(graph, groups, cut.redrawn_levels(graph, groups, view.is_figure))
    return Division(
        _kept_tree(view, graph, groups, None), valleys, separated, stability, graph.full
    )


def _polished(
    view: View,
    graph: Graph,
    linkage: Linkage,
    groups: np.ndarray,
    n_groups: int | None,
    least_rows: float,
    incomplete: bool,
) -> Inquiry[Division]:
    """Groups with straight borders, unless those would cut through shapes that valleys part."""
    centres, n_parted = graph.pieces.centres, linkage.n_parted
    mixture = polish.polish_pieces(graph, groups)
    straight = mixture.odds(centres).argmax(axis=1)
    curved = cut.inside_share(graph, straight) < cut.inside_share(graph, groups) - STRAIGHT
    if n_groups == 1 or (curved and groups.max() < n_parted):
        return _in_pieces(view, graph, linkage, groups, False)
    together = groups[:, None] == groups
    if max(n_parted, n_groups or 0) <= cut.MOST_OVERLAPPING:
        cores = linkage.groups(n_parted)
        together = cut.vote(graph, cores, n_groups)
        agreed = cut.majority(graph, together, cores, n_groups)
        if n_groups in (None, agreed.max() + 1):
            groups = agreed
    mixture = polish.polish_pieces(graph, groups, 1)
    polished = yield from polish.polish_rows(
        view, graph, mixture, least_rows, bool(n_groups), incomplete
    )
    if polished is None:
        return _in_pieces(view, graph, linkage, groups, False)
    mixture, sums = polished
    odds = mixture.odds(centres)
    groups = odds.argmax(axis=1)
    for lacking in np.setdiff1d(np.arange(odds.shape[1]), groups):  # each needs a leaf
        spare = np.bincount(groups)[groups] > 1
        groups[np.where(spare, odds[:, lacking] - odds.max(axis=1), -np.inf).argmax()] = lacking
    valleys, separated = polish.border_valleys(view, mixture, sums)
    separated |= _parted(linkage, groups)[1]
    tree, stability = (
        _kept_tree(view, graph, groups, mixture.scores),
        cut.stability(graph, groups, together),
    )
    return Division(tree, valleys, separated, stability, graph.full)


def _kept_tree(view: View, graph: Graph, groups: np.ndarray, scores: Scores | None) -> Tree:
    """The tree again, with these groups at its top, down to leaves that are sorted by group."""
    inside, n_groups = np.flatnonzero(groups >= 0), int(groups.max()) + 1
    pieces, joins = graph.pieces, np.zeros((0, 2), np.int32)
    if len(inside) > 1:
        linkage = link(
            graph.only(inside),
            view.is_figure,
            groups=groups[inside],
        )
        joins = inside[linkage.without_twigs(cut.TWIG * pieces.sizes.sum()).joins]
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
