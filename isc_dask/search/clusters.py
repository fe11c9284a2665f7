"""The clusters of a table: boxes where they explain their columns, and a tree for each view left.

Both are found on all rows, and neither takes rows from the other.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from isc_dask.model.region import Region
from isc_dask.search import beside
from isc_dask.search.boxes import nesting, standing
from isc_dask.search.boxes.winning import Boxes
from isc_dask.search.density.scope import Scope
from isc_dask.search.mixed import with_categories
from isc_dask.search.nodes import Candidates, Node, joined
from isc_dask.search.trees.find import LONE, Grouping, Grow, find_groups, grow_trees
from isc_dask.search.trees.pieces import MOST_PIECES
from isc_dask.search.views import find_views, valley_columns, varied_columns
from isc_dask.summaries import winners
from isc_dask.summaries.points import FIGURE_COLUMNS
from isc_dask.summaries.rows import Rows
from isc_dask.summaries.strands import side_by_side

MOST_VIEWS = 16


def find_clusters(
    rows: Rows,
    thinned: Rows,
    scope: Scope,
    regions: Sequence[Region],
    own: Sequence[Region],
    grow: Grow = grow_trees,
) -> Candidates:
    """`regions` are the boxes found in `rows`, and `own` those found without the user's windows,
    which decide the views. Trees grow in the `thinned` part of that sample.
    """
    boxes, n_clusters = Boxes(rows, thinned, scope, regions), scope.settings.n_clusters
    histograms, sound = boxes.everyone, _sound(boxes)
    fixed = np.array([region.steered for region in regions], bool)
    views = _views(boxes if own is regions else Boxes(rows, thinned, scope, own))
    grouped = partial(find_groups, boxes.won, histograms, grow=grow)
    boxless = not regions or (scope.settings.categories().any() and not sound.any())
    if n_clusters and (views or boxless):
        view = views[0] if views else _all_columns(histograms, scope)
        groupings = grouped([view], scope, len(regions), n_clusters)
        groupings = with_categories(boxes, sound, groupings, views, 1)
        candidates = _candidates(boxes.only(fixed), groupings, views)
        return replace(candidates, yielding=tuple(range(fixed.sum())))
    if n_clusters:
        return _counted(boxes.only(fixed | sound), n_clusters)

    kept = sound & (boxes.columns_in(np.concatenate([[], *views])) == 0)
    groupings, alone = side_by_side(
        lambda: grouped(views[:MOST_VIEWS], scope, len(regions)),
        lambda: kept.all() or standing.distinct(rows, scope, regions, boxes.on_background),
    )
    groupings = with_categories(boxes, sound, groupings, views, MOST_VIEWS)
    shown = fixed.copy()
    if not (explaining := kept.copy()).all():
        parted = any(node.separated for grouping in groupings for node in grouping.nodes)
        slices = fixed & parted & [not any(map(region.resembles, own)) for region in regions]
        staying, lumps = beside.staying(boxes, groupings, alone)
        kept, shown = kept | (staying & ~lumps & ~slices), shown | staying
        left = (beside.without_boxes(one, kept & ~fixed & ~explaining) for one in groupings)
        groupings = [one for one in left if one]
    boxes = boxes.only(shown := shown | kept)
    candidates = _candidates(boxes, groupings + _taken_apart(boxes, views), views)
    # A lump, or a box that stands only at the user's wish, takes no label from a tree.
    return replace(candidates, yielding=tuple(np.flatnonzero(~kept[shown] & any(groupings))))


def _counted(boxes: Boxes, n_clusters: int) -> Candidates:
    """Boxes as so many labels: the nearest are joined, or else the rows that they leave divided.

    If they leave too few, the largest box is divided.
    """
    scope, n_boxes, sizes = boxes.scope, len(boxes.regions), boxes.histograms[:, 0].sum(axis=1)
    if (n_more := n_clusters - int(np.count_nonzero(sizes[:-1]))) <= 0:
        candidates = _candidates(boxes, [], [])
        return replace(candidates, nodes=joined(candidates.nodes, boxes.histograms, n_clusters))
    parent = -1 if sizes[-1] * n_clusters >= sizes.max() else int(sizes.argmax())
    histograms, own = boxes.histograms[parent], boxes.won.derive(winners.won_by, parent)
    views = [_all_columns(histograms, scope)]
    groupings = find_groups(own, histograms, views, scope, n_boxes, n_more + (parent >= 0))
    outside = tuple(range(n_boxes)) * (parent < 0)
    groupings = [
        replace(g, tree=replace(g.tree, parent=parent, outside=outside)) for g in groupings
    ]
    return _candidates(boxes, groupings, views)


def _taken_apart(boxes: Boxes, views: Sequence[np.ndarray]) -> list[Grouping]:
    """Trees inside the boxes that empty space divides in their own columns, outside any view."""
    scope, steps = boxes.scope, []

    def divided(at: int, region: Region, view: np.ndarray) -> list[Grouping]:
        rows = boxes.won.derive(winners.won_by, at)
        columns = tuple(dict.fromkeys([*view.tolist(), *(w.column for w in region.windows)]))
        found = find_groups(
            rows, boxes.histograms[at], [view], scope, len(boxes.regions), None, False
        )
        for one in found:
            one.nodes[:] = [replace(node, columns=columns) for node in one.nodes]
        return [replace(one, tree=replace(one.tree, parent=at)) for one in found]

    for at, region in enumerate(boxes.regions):
        own = np.isin(np.arange(scope.bins.n_columns), list(region.columns)) & (not region.steered)
        own[np.concatenate([[], *views]).astype(int)] = False
        if len(lone := valley_columns(boxes.histograms[at], own, scope.bins, LONE)):
            steps.append(partial(divided, at, region, lone[:FIGURE_COLUMNS]))
    return [one for found in side_by_side(*steps) for one in found]


def _all_columns(histograms: np.ndarray, scope: Scope) -> np.ndarray:
    return np.flatnonzero(scope.settings.viewable(len(histograms)) & varied_columns(histograms))


def _sound(boxes: Boxes) -> np.ndarray:
    """Which boxes can explain their columns. One in all of a figure's is for a tree to draw."""
    everything = _all_columns(boxes.everyone, boxes.scope)
    whole = boxes.columns_in(everything) == len(everything)
    return boxes.on_background & ~(whole & (0 < len(everything) <= FIGURE_COLUMNS))


def _views(boxes: Boxes) -> list[np.ndarray]:
    """The views that sound boxes leave unexplained, unless the user steers all their columns."""
    scope, histograms, sound = boxes.scope, boxes.histograms, _sound(boxes)
    whole, usable = histograms.sum(axis=0), scope.settings.viewable()
    free = whole.copy()
    for at in np.flatnonzero(sound):
        columns = list(boxes.regions[at].columns)
        free[columns] -= histograms[at, columns]
        # A box in so few columns cuts a hole there that would pass for a valley.
        usable[columns] &= len(columns) >= FIGURE_COLUMNS
    lone = valley_columns(free, usable, scope.bins)
    views = find_views(boxes.won, whole, np.flatnonzero(sound), lone, scope)
    everything = _all_columns(whole, scope)
    if not views and not sound.any() and 0 < len(everything) <= FIGURE_COLUMNS:
        return [everything]  # a few dozen rows show no dependence, but may show a gap
    views = [view[scope.settings.viewable(len(view))[view]] for view in views]
    return [view for view in views if scope.settings.seedable()[view].any()]


def _stability(region: Region, scope: Scope) -> float:
    """The chance that a box's typical window passes again, less for a plateau that blurs it."""
    z = np.sqrt(2 * region.evidence / len(region.windows))
    return 1.0 if region.fixed else float(ndtr(z - scope.strict_z) * (1 + region.quality) / 2)


def _candidates(
    boxes: Boxes, groupings: Sequence[Grouping], views: Sequence[np.ndarray]
) -> Candidates:
    contains, deepest = nesting.containment(boxes.regions), boxes.scope.settings.max_dimensions
    nodes = [
        Node(
            tuple(window.column for window in region.windows),
            region.quality,
            region.mass,
            tuple(np.flatnonzero(contains[:, at]).tolist()),
            stability=_stability(region, boxes.scope),
        )
        for at, region in enumerate(boxes.regions)
    ]
    trees = []
    for grouping in groupings:
        first, parent = len(nodes), grouping.tree.parent
        for node in grouping.nodes:
            parents = tuple(first + gate for gate in node.parents) + (parent,) * (parent >= 0)
            nodes.append(replace(node, columns=node.columns[:deepest], parents=parents))
        if parent >= 0:  # its rows are all in its groups
            nodes[parent] = replace(nodes[parent], reported=False)
        trees.append(replace(grouping.tree, nodes=first + grouping.tree.nodes))

    dependent = {column for view in views for column in view.tolist()}
    for at, region in enumerate(boxes.regions):  # its rows may carry another cluster's label
        if trees or boxes.tables.overlaps[at].any():
            dependent |= region.columns
    ceilings = [
        f"Only the {MOST_VIEWS} clearest of {len(views)} independent sets of columns were searched."
    ] * (len(views) > MOST_VIEWS)
    if any(grouping.full for grouping in groupings):
        ceilings.append(
            f"There may be more clusters than the search's {MOST_PIECES:,} pieces can tell apart; "
            "fit a cluster's rows alone to divide it further."
        )
    return Candidates(
        boxes.regions, boxes.tables, tuple(trees), nodes, sorted(dependent), tuple(ceilings)
    )
