"""The clusters of a table: boxes where they explain their columns, and a tree for each view left.

Both are found on all rows, and neither takes rows from the other.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress

import numpy as np

from isc_dask.labelling.owners import BoxPicker
from isc_dask.model.region import Region
from isc_dask.search.boxes import nesting, standing
from isc_dask.search.boxes.odds import box_tables
from isc_dask.search.density.scope import Scope
from isc_dask.search.nodes import Candidates, Node, joined
from isc_dask.search.trees.find import Grouping, find_groups
from isc_dask.search.trees.pieces import MOST_PIECES
from isc_dask.search.views import find_views, valley_columns, varied_columns
from isc_dask.summaries import winners
from isc_dask.summaries.points import FIGURE_COLUMNS
from isc_dask.summaries.rows import Rows

LARGE = 0.25  # share of the rows: a tree does not pass over such a cluster
RARE = 0.02  # share of the rows: a tree in many columns may pass over a smaller cluster
MOST_VIEWS = 16


class _Boxes:
    """Some boxes, and the rows of the `thinned` sample that each of them wins."""

    def __init__(self, rows: Rows, thinned: Rows, scope: Scope, regions: Sequence[Region]) -> None:
        self.rows, self.thinned, self.scope, self.regions = rows, thinned, scope, list(regions)
        shared = nesting.shared_rows(rows, regions)
        overlaps = nesting.overlaps(regions, shared, scope.marginals.n_rows)
        self.tables = box_tables(rows, scope, regions, overlaps)
        self.won = thinned.derive(winners.pick_winners, BoxPicker(self.tables))

    @cached_property
    def histograms(self) -> np.ndarray:
        return self.won.ask(winners.count_by_winner, len(self.regions))

    @cached_property
    def sound(self) -> np.ndarray:
        sound = standing.on_background(self.regions, self.histograms, self.scope)
        n_columns = len(_all_columns(self.histograms.sum(axis=0), self.scope))
        if 0 < n_columns <= FIGURE_COLUMNS:  # a tree can draw it
            sound &= np.array([len(r.windows) < n_columns for r in self.regions], bool)
        return sound

    def only(self, kept: np.ndarray) -> "_Boxes":
        regions = list(compress(self.regions, kept))
        return self if kept.all() else _Boxes(self.rows, self.thinned, self.scope, regions)

    def touching(self, views: Sequence[np.ndarray]) -> np.ndarray:
        columns = {column for view in views for column in view.tolist()}
        return np.array([bool(region.columns & columns) for region in self.regions], bool)


def find_clusters(
    rows: Rows, thinned: Rows, scope: Scope, regions: Sequence[Region], own: Sequence[Region]
) -> Candidates:
    """`regions` are the boxes found in `rows`, and `own` those found without the user's windows,
    which decide the views. Trees grow in the `thinned` part of that sample.
    """
    boxes, n_clusters = _Boxes(rows, thinned, scope, regions), scope.settings.n_clusters
    histograms = boxes.histograms.sum(axis=0)
    fixed = np.array([region.steered for region in regions], bool)
    views = _views(boxes if own is regions else _Boxes(rows, thinned, scope, own))
    if n_clusters and (views or not regions):
        view = views[0] if views else _all_columns(histograms, scope)
        groupings = find_groups(boxes.won, histograms, [view], scope, len(regions), n_clusters)
        candidates = _candidates(boxes.only(fixed), groupings, views)
        return replace(candidates, yielding=tuple(range(fixed.sum())))
    if n_clusters:
        return _counted(boxes.only(fixed | boxes.sound), n_clusters)

    groupings = find_groups(boxes.won, histograms, views[:MOST_VIEWS], scope, len(regions))
    kept = boxes.sound & ~boxes.touching(views)
    if not kept.all():
        parted = any(node.separated for grouping in groupings for node in grouping.nodes)
        slices = fixed & parted & [not any(map(region.resembles, own)) for region in regions]
        alone = standing.distinct(rows, scope, regions, boxes.sound)
        kept |= alone & ~slices & ~_are_groups(boxes, groupings)
    candidates = _candidates(boxes.only(kept | fixed), groupings, views)
    # A box that stands only at the user's wish is reported, but takes no label from a tree.
    return replace(candidates, yielding=tuple(np.flatnonzero(~kept[kept | fixed] & any(groupings))))


def _counted(boxes: _Boxes, n_clusters: int) -> Candidates:
    """Boxes as so many labels: the nearest are joined, or else the rows that they leave divided.

    If they leave too few, the largest box is divided.
    """
    scope, n_boxes, sizes = boxes.scope, len(boxes.regions), boxes.histograms[:, 0].sum(axis=1)
    if (n_more := n_clusters - np.count_nonzero(sizes[:-1])) <= 0:
        candidates = _candidates(boxes, [], [])
        return replace(candidates, nodes=joined(candidates.nodes, boxes.histograms, n_clusters))
    parent = -1 if sizes[-1] * n_clusters >= sizes.max() else int(sizes.argmax())
    histograms, own = boxes.histograms[parent], boxes.won.derive(winners.won_by, parent)
    views = [_all_columns(histograms, scope)]
    groupings = find_groups(own, histograms, views, scope, n_boxes, n_more + (parent >= 0))
    place = {"parent": parent, "outside": tuple(range(n_boxes)) * (parent < 0)}
    groupings = [replace(one, tree=replace(one.tree, **place)) for one in groupings]
    return _candidates(boxes, groupings, views)


def _all_columns(histograms: np.ndarray, scope: Scope) -> np.ndarray:
    return np.flatnonzero(scope.settings.viewable() & varied_columns(histograms))


def _views(boxes: _Boxes) -> list[np.ndarray]:
    """The views that sound boxes leave unexplained, unless the user steers all their columns."""
    scope, histograms, sound = boxes.scope, boxes.histograms, boxes.sound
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
    return [view for view in views if scope.settings.seedable()[view].any()]


def _are_groups(boxes: _Boxes, groupings: Sequence[Grouping]) -> np.ndarray:
    """Which boxes are a tree's to describe.

    A figure's tree draws any cluster in its columns. In more columns it may pass over a rare
    one. Any other box must hide in only some of them, where no valley parts the tree's groups.
    """
    shares = np.array([region.size for region in boxes.regions]) / boxes.scope.marginals.n_rows
    found = np.zeros(len(shares), bool)
    for grouping in groupings:
        view, groups = set(grouping.tree.space.columns.tolist()), grouping.nodes[: len(grouping.shared)]
        inside = np.array([len(region.columns & view) for region in boxes.regions])
        separated = np.array([group.separated for group in groups])
        if len(view) <= FIGURE_COLUMNS:
            found |= separated.any() & (inside == [len(r.windows) for r in boxes.regions])
            continue
        sizes = np.array([group.size for group in groups]) / boxes.histograms[:, 0].sum()
        home = grouping.shared.argmax(axis=0)
        parted = separated[home] & ((shares > RARE) | (4 * shares > sizes[home]))
        broad = (4 * inside > 3 * len(view)) & (shares > RARE) & (inside > FIGURE_COLUMNS)
        found |= (inside > 0) & (parted | broad | (shares > LARGE))
    return found


def _candidates(
    boxes: _Boxes, groupings: Sequence[Grouping], views: Sequence[np.ndarray]
) -> Candidates:
    contains, deepest = nesting.containment(boxes.regions), boxes.scope.settings.max_dimensions
    nodes = [
        Node(
            tuple(window.column for window in region.windows),
            region.quality,
            region.mass,
            tuple(np.flatnonzero(contains[:, at]).tolist()),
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
