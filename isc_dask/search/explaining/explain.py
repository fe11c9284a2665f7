"""One explanation of a table from both kinds of evidence: bumps on a background, and valleys."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from isc_dask.labelling.owners import split_groups
from isc_dask.model.assigner import BumpTables, Split
from isc_dask.model.region import Region
from isc_dask.search.density.scope import Scope
from isc_dask.search.explaining.attempt import Attempt
from isc_dask.search.explaining.contest import CLEAR, settle
from isc_dask.search.groups.dependence import count_products, plan_tests
from isc_dask.search.groups.find import find_groups, with_lone_columns
from isc_dask.search.groups.nodes import Grouping, Node
from isc_dask.summaries.rows import Rows
from isc_dask.summaries.sample import Sample, count_all

APART = 0.9  # least strength of groups in one cluster's own columns: bells five deviations apart
FEW_COLUMNS = 3  # in more, even the lumps of one cluster have empty space between them


@dataclass(frozen=True)
class Explanation:
    """Nodes are the bumps, in the order of `regions`, and then each split's groups and gates.

    `dependent` has the columns that still depend on one another within a label.
    """

    regions: list[Region]
    tables: BumpTables
    splits: tuple[Split, ...]
    nodes: list[Node]
    dependent: list[int]


def _in_group(shard: Sample, split: Split, group: int) -> Sample:
    return shard.where(split_groups(shard.codes, split) == group)


class _Tree:
    """Nodes and splits as they are added, parents first."""

    def __init__(self, attempt: Attempt) -> None:
        self.regions, self.scope = attempt.regions, attempt.scope
        self.splits: list[Split] = []
        self.nodes = [
            Node(
                tuple(window.column for window in region.windows),
                region.quality,
                region.mass,
                tuple(np.flatnonzero(attempt.contains[:, at]).tolist()),
            )
            for at, region in enumerate(self.regions)
        ]

    def adopt(self, grouping: Grouping, parent: int) -> int:
        """Add groups below a node, or below none if that is -1; return the first one's node."""
        first, split = len(self.nodes), grouping.split
        above, parents = (self.nodes[parent].columns, (parent,)) if parent >= 0 else ((), ())
        deepest = self.scope.settings.max_dimensions
        for node in grouping.nodes:
            columns = tuple(dict.fromkeys(above + node.columns))[:deepest]
            gates = tuple(first + gate for gate in node.parents)
            self.nodes.append(replace(node, columns=columns, parents=parents + gates))
        view = set(split.columns.tolist())
        outside = np.array([at for at, r in enumerate(self.regions) if r.columns & view], np.int64)
        self.splits.append(
            replace(split, parent=parent, outside=outside, nodes=first + split.nodes)
        )
        return first

    def take_apart(self, node: int, rows: Rows, histograms: np.ndarray) -> None:
        """Replace a cluster by its parts, if empty space divides it within its own columns."""
        own = np.zeros(len(histograms), bool)
        own[list(self.nodes[node].columns)] = True
        tests = plan_tests(rows, histograms, own & (own.sum() <= FEW_COLUMNS), self.scope)
        views = [view for test in tests for view in test.views(rows.ask(count_products, test))]
        views = with_lone_columns(views, histograms, own, self.scope.bins, 1 - APART)
        for grouping in _at_least(APART, find_groups(rows, histograms, views[:1], self.scope)):
            self.adopt(grouping, node)
            self.nodes[node] = replace(self.nodes[node], reported=False)


def _at_least(strength: float, groupings: Sequence[Grouping]) -> list[Grouping]:
    """Every cluster is looked into, so a shallow valley in one of them is likely to be chance."""
    return [
        g for g in groupings if len(g.nodes) > 1 and min(n.strength for n in g.nodes) >= strength
    ]


def explain(rows: Rows, thinned: Rows, scope: Scope, regions: Sequence[Region]) -> Explanation:
    """`thinned` is the part of the sample in which groups are sought."""
    attempt = settle(rows, thinned, scope, regions)
    tree, left = _Tree(attempt), attempt.left
    for grouping in left.groupings:
        first = tree.adopt(grouping, -1)
        for group in grouping.specks:
            own = left.rows.derive(_in_group, grouping.split, group)
            tree.take_apart(first + group, own, own.ask(count_all))

    explained = [column for split in tree.splits for column in split.columns]
    for at, (region, inner) in enumerate(zip(attempt.regions, attempt.inner, strict=True)):
        # What divides the whole table is a view of its own, and no reason to divide each bump.
        views = [view for view in inner.views if not np.isin(view, explained).any()]
        groupings = _at_least(CLEAR, find_groups(inner.rows, inner.histograms, views, scope))
        for grouping in groupings:
            unbounded = np.full(len(grouping.split.reaches), np.inf)  # the bump has shed its noise
            tree.adopt(replace(grouping, split=replace(grouping.split, reaches=unbounded)), at)
        if not (groupings or region.steered or len(attempt.related(at))):
            tree.take_apart(at, inner.rows, inner.histograms)

    dependent = {c for part in (left, *attempt.inner) for view in part.views for c in view.tolist()}
    for at, region in enumerate(attempt.regions):  # its rows may carry another view's labels
        crossed = any(split.parent < 0 and at not in split.outside for split in tree.splits)
        if crossed or attempt.tables.overlaps[at].any():
            dependent |= region.columns
    if dependent & {c for region in attempt.regions for c in region.columns}:
        dependent.update(explained)
    return Explanation(
        attempt.regions, attempt.tables, tuple(tree.splits), tree.nodes, sorted(dependent)
    )
