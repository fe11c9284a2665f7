"""From one view's rows to its groups: pieces, links, the tree, its cut, and the polish."""

from dataclasses import dataclass

import numpy as np

from isc_dask.model.assigner import Tree
from isc_dask.search.trees import cut, polish
from isc_dask.search.trees.axes import across_an_axis
from isc_dask.search.trees.background import BACKGROUND_Z, without_background
from isc_dask.search.trees.bell import one_bell_explains
from isc_dask.search.trees.lattice import blurred
from isc_dask.search.trees.leaves import kept_tree
from isc_dask.search.trees.linkage import Linkage, link
from isc_dask.search.trees.pieces import Graph, grow_pieces, link_pieces
from isc_dask.search.trees.space import View
from isc_dask.summaries.points import GroupSums
from isc_dask.summaries.rows import Inquiry

SURE = 4.3  # evidence for a valley that about 1 in 100 figures without one reaches
FEW = 7  # among so few groups, unless all are blobs, a valley that is not sure may be chance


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
    graph = blurred(view, graph) if view.has_levels else graph
    linkage, unsure = _parted_at_valleys(graph, view.is_figure, least_rows)
    if n_groups:
        small = cut.SMALL * graph.pieces.sizes.sum() / n_groups
        groups = linkage.without_twigs(small, not view.is_figure).groups(n_groups)
    else:
        groups = linkage.groups(linkage.n_parted)
    least_z = BACKGROUND_Z if noisy and view.is_figure and not n_groups else np.inf
    if view.is_figure or n_groups == 1:
        division = _in_pieces(view, graph, linkage, groups, least_z)
    else:
        groups, together = cut.choose(graph, linkage, groups, n_groups)
        mixture = polish.polish_pieces(graph, groups, 1)[0]
        polished = yield from polish.polish_rows(view, graph, mixture, least_rows, bool(n_groups))
        division = (
            _with_borders(view, graph, linkage, *polished, together)
            if polished
            else _in_pieces(view, graph, linkage, groups)
        )
    if n_groups or division.separated.any():
        return division
    if not (yield from one_bell_explains(view.columns, histograms, unsure)):
        if view.is_figure:
            if least_z < np.inf and without_background(graph, groups, least_z / 3)[1] < 1:
                return _in_pieces(view, graph, linkage, groups, least_z / 3)
            return _in_pieces(view, graph, linkage, cut.widest_gap(graph, linkage))
        return division if len(division.separated) > 1 else None
    if view.is_figure or not (gap := (yield from across_an_axis(graph))):
        return None
    if polished := (yield from polish.polish_rows(view, graph, gap, least_rows, True)):
        division = _with_borders(view, graph, linkage, *polished, None)
    return division if division.separated.all() else None


def _parted_at_valleys(graph: Graph, figure: bool, least_rows: float) -> tuple[Linkage, bool]:
    """The tree, parted where a valley can be believed, and whether it had only doubtful ones."""
    linkage = link(graph, figure, least_rows)
    doubtful = linkage.evidences < SURE
    unsure = bool(doubtful.any() and doubtful.all())
    if unsure or (doubtful.any() and linkage.n_parted <= FEW and not _all_blobs(graph, linkage)):
        linkage = link(graph, figure, least_rows, evidence=SURE)
    if not figure:  # beside large groups, real tables have many specks
        cores = np.bincount(linkage.groups(linkage.n_parted), graph.pieces.sizes)
        if cores.min() < (least := min(cut.TWIG * cores.sum(), cores.max() / 10)):
            linkage = link(graph, False, least)
    return linkage, unsure


def _all_blobs(graph: Graph, linkage: Linkage) -> bool:
    """Whether the parted groups lie in a plane and none is a curve, where chance gaps are common.

    A blob's variance is about that of its pieces together; the median piece discounts any noise.
    """
    pieces, groups = graph.pieces, linkage.groups(linkage.n_parted)
    return pieces.centres.shape[1] == 2 and all(
        np.trace(np.cov(pieces.centres[own].T, aweights=pieces.sizes[own], bias=True))
        < 2 * own.sum() * np.median(pieces.scatters[own])
        for own in groups == np.arange(linkage.n_parted)[:, None]
    )


def _parted(linkage: Linkage, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By group, the ratio in the valley around it, and whether it holds all that lies within."""
    cores = linkage.groups(linkage.n_parted)
    cells = np.zeros((groups.max() + 1, linkage.n_parted), bool)
    cells[groups, cores] = True
    separated = ~(cells & (cells.sum(axis=0) > 1)).any(axis=1) & (linkage.n_parted > 1)
    valleys = np.zeros(len(cells))
    np.maximum.at(valleys, groups[linkage.joins], linkage.valleys[:, None])
    return np.where(separated, valleys, 1.0), separated


def _parted_again(
    graph: Graph, groups: np.ndarray, valleys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The background may have bridged a valley. Without it, all true ones are plain."""
    inside, least = np.flatnonzero(groups >= 0), min(graph.pieces.sizes[groups < 0].sum() / 6, 20)
    if len(inside) > len(valleys):
        again = link(graph.only(inside), True, least, evidence=SURE)
        if again.n_parted > 1:
            groups, valleys = groups.copy(), np.full(again.n_parted, valleys.max())
            groups[inside] = again.groups(again.n_parted)
    return groups, valleys


def _in_pieces(
    view: View, graph: Graph, linkage: Linkage, groups: np.ndarray, least_z: float = np.inf
) -> Division:
    """Groups of any shape, less a background that passes `least_z`."""
    valleys, separated = _parted(linkage, groups)
    if least_z < np.inf:
        before, (groups, ratio) = groups, without_background(graph, groups, least_z)
        if ratio < 1:
            valleys = np.where(separated, valleys, ratio)[np.unique(before[groups >= 0])]
            groups, valleys = _parted_again(graph, groups, valleys)
            separated = np.ones(len(valleys), bool)
    stability = cut.stability(graph, groups, cut.redrawn_levels(graph, groups, view.is_figure))
    return Division(kept_tree(view, graph, groups, None), valleys, separated, stability, graph.full)


def _with_borders(
    view: View,
    graph: Graph,
    linkage: Linkage,
    mixture: polish.Mixture,
    sums: GroupSums,
    together: np.ndarray | None,
) -> Division:
    """Groups with straight borders. `together` is the vote that chose them, if any did."""
    odds = mixture.odds(graph.pieces.centres)
    groups = odds.argmax(axis=1)
    for lacking in np.setdiff1d(np.arange(odds.shape[1]), groups):  # each needs a leaf
        spare = np.bincount(groups)[groups] > 1
        groups[np.where(spare, odds[:, lacking] - odds.max(axis=1), -np.inf).argmax()] = lacking
    valleys, separated = polish.border_valleys(view, mixture, sums)
    separated |= _parted(linkage, groups)[1]
    stability = 1 - valleys if together is None else cut.stability(graph, groups, together)
    tree = kept_tree(view, graph, groups, mixture.scores)
    return Division(tree, valleys, separated, stability, graph.full)
