"""One explanation of a table from both kinds of evidence: bumps on a background, and valleys.

Bumps are tried first, because they see few columns and few rows. They assume that the background
is independent from column to column. Where it is not, a bump must prove itself again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from isc_dask.model.assigner import BumpTables, Split
from isc_dask.model.region import Region
from isc_dask.search import boxes, density, nesting, sample
from isc_dask.search.assign import BumpPicker, split_groups
from isc_dask.search.groups import Grouping, Node, candidate_views, find_groups
from isc_dask.search.odds import bump_tables
from isc_dask.search.rows import Rows
from isc_dask.search.sample import Sample
from isc_dask.search.scope import Scope
from isc_dask.search.tune import T

NUDGE = 1.5  # the factor by which ε is widened to measure jitter
ISOLATED = 0.15  # most jitter of a bump that counts among groups: an arc or a slope gains far more
CLEAR = 0.75  # least quality of a bump on a correlated background
SAME_GROUP = 0.9  # a group that is this much one bump's rows is that bump, and knows its shape
BROAD = 0.3  # a window with this much of the other rows is a population's, not a bump's
TIGHT = 1e-4  # most share of the table that chance may put in a bump that outranks a group
NEXT_GROUP = 0.25  # share of the rows that is too large to be a group's noise
APART = 0.9  # least strength of groups within one bump: two bells five deviations apart
FEW_COLUMNS = 3
NO_BACKGROUND = 0.005  # a window with fewer of the other rows is parted from them by a valley


@dataclass(frozen=True)
class Explanation:
    """Nodes are the bumps, in the order of `regions`, and then each split's groups and gates."""

    regions: list[Region]
    tables: BumpTables
    splits: tuple[Split, ...]
    nodes: list[Node]
    dependent: list[int]  # columns that still depend on one another within a label


@dataclass(frozen=True)
class _Won:
    sample: Sample
    winners: np.ndarray


def _pick_winners(shard: Sample, picker: BumpPicker) -> _Won:
    return _Won(shard, picker(shard.codes))


def _count_rows(shard: _Won) -> int:
    return len(shard.winners)


def _won_by(shard: _Won, winners: Sequence[int]) -> Sample:
    return shard.sample.where(np.isin(shard.winners, winners))


def _count_cells(shard: _Won, splits: Sequence[Split], n_bumps: int) -> tuple:
    """Rows by bump (or none, last) and by their combination of groups."""
    cells = np.zeros(len(shard.winners), np.int64)
    for split in splits:
        cells = cells * (len(split.nodes) + 1) + split_groups(shard.sample.codes, split) + 1
    n_cells = int(np.prod([len(split.nodes) + 1 for split in splits]))
    places = shard.winners % (n_bumps + 1) * n_cells + cells
    return np.bincount(places, minlength=(n_bumps + 1) * n_cells).reshape(n_bumps + 1, -1)


class _Attempt:
    """A set of bumps, and the rows that they leave."""

    def __init__(self, rows: Rows, thinned: Rows, scope: Scope, regions: list[Region]) -> None:
        self.scope, self.regions = scope, regions
        shared = nesting.shared_rows(rows, regions)
        self.tables = bump_tables(rows, scope, regions, nesting.overlaps(regions, shared))
        self.won = thinned.derive(_pick_winners, BumpPicker(self.tables))
        self.whole = np.ones(scope.bins.n_columns, bool)
        self.whole[[c for r in regions if len(r.windows) <= 2 for c in r.columns]] = False
        settings = scope.settings
        self.left = self.look_into([-1], settings.automatic(1) & ~settings.included[0].any())

    def look_into(self, winners: list[int], usable: np.ndarray) -> "_Part":
        rows = self.won.derive(_won_by, winners)
        histograms = rows.ask(sample.count_all)
        views = candidate_views(rows, histograms, self.scope, usable, usable & self.whole)
        return _Part(rows, histograms, views, self.scope)


@dataclass
class _Part:
    rows: Rows
    histograms: np.ndarray
    views: list[np.ndarray]
    scope: Scope
    _groupings: list[Grouping] | None = None

    @property
    def groupings(self) -> list[Grouping]:
        if self._groupings is None:
            self._groupings = find_groups(self.rows, self.histograms, self.views, self.scope)
        return self._groupings


def jitters(rows: Rows, scope: Scope, regions: Sequence[Region]) -> np.ndarray:
    """The share of rows that each box gains when ε is nudged."""
    widened = []
    for region in regions:
        half = NUDGE * density.reach(len(region.windows))
        ends = [
            (w.column, *(scope.bins.code(w.column, w.mean + k * w.sd) for k in (-half, half)))
            for w in region.windows
        ]
        widened += [region.box, np.array(ends, np.int64)]
    sizes = rows.ask(boxes.count_inside, widened)
    return sizes[1::2] / np.maximum(sizes[::2], 1) - 1


def explain(rows: Rows, thinned: Rows, scope: Scope, regions: list[Region]) -> Explanation:
    """`thinned` is the part of the sample in which groups are sought."""
    lone = np.array([len(r.windows) == 1 and not r.steered for r in regions], bool)
    attempt = _Attempt(rows, thinned, scope, list(compress(regions, ~lone)))
    # A bump in one column that depends on others is the shadow of a shape in several.
    shadows = lone & _touching(regions, [view for view in attempt.left.views if len(view) > 1])
    regions = list(compress(regions, ~shadows))
    if regions != attempt.regions:
        attempt = _Attempt(rows, thinned, scope, regions)
    doubtful = _touching(regions, attempt.left.views)
    # What is left may be no background at all, but the next group.
    n_rows = attempt.won.ask(_count_rows)
    bare = np.array([min(w.share for w in r.windows) < NO_BACKGROUND + 2 / n_rows for r in regions], bool)
    bare &= _touching(regions, [np.arange(scope.bins.n_columns)])
    bare &= attempt.left.histograms[0].sum() > NEXT_GROUP * n_rows
    if not (doubtful | bare).any():
        return _assemble(attempt)

    isolated = jitters(rows, scope, regions) <= ISOLATED
    clear = np.array([region.quality >= CLEAR for region in regions])
    keep = ~doubtful | isolated | clear
    broad = np.array([max(w.share for w in region.windows) > BROAD for region in regions])
    contested = bare | (doubtful & (doubtful & broad).any())
    if (doubtful & ~contested).any():
        contested |= _touching(regions, [g.split.columns for g in attempt.left.groupings])
    if T.get('v'): print([(len(r.windows),int(r.mass),round(r.quality,2),round(float(j),2),round(float(min(w.share for w in r.windows)),3)) for r,j in zip(regions,jitters(rows, scope, regions))],contested*1)
    rival = attempt
    if contested.any():
        rival = _Attempt(rows, thinned, scope, list(compress(regions, keep & ~contested)))
        splits = [grouping.split for grouping in rival.left.groupings[:3]]
        cells = attempt.won.ask(_count_cells, splits, len(regions))
        dominated = cells[:-1, 1:] >= T["cover"] * cells[:, 1:].sum(axis=0)
        same = (cells[:-1, 1:] * dominated).sum(axis=1) >= T["cover"] * cells[:-1].sum(axis=1)
        tight = np.array([np.prod([w.share for w in r.windows]) < T.get('vol', TIGHT) for r in regions])
        sizes = cells[:-1].sum(axis=1)
        missed = (sizes < T.get('rare', .03) * n_rows) | (sizes < cells.sum(axis=0)[cells[:-1].argmax(axis=1)] * T.get('minor', .5))
        keep = np.where(contested, isolated & clear & tight & missed & ~same, keep)
    kept = list(compress(regions, keep))
    if kept != regions:
        attempt = rival if kept == rival.regions else _Attempt(rows, thinned, scope, kept)
    return _assemble(attempt)


def _touching(regions: Sequence[Region], views: Sequence[np.ndarray]) -> np.ndarray:
    """Which regions have a column in these views. What the user fixed is never in question."""
    columns = {column for view in views for column in view.tolist()}
    return np.array([not r.steered and bool(r.columns & columns) for r in regions], bool)


def _parts(inner: _Part, region: Region) -> Grouping | None:
    """The groups that a bump really is, if empty space parts them within its own windows.

    In many columns even a cluster's lumps have space between them, so there it must show in one.
    """
    own = np.zeros(inner.scope.bins.n_columns, bool)
    own[list(region.columns)] = True
    few = len(region.windows) <= FEW_COLUMNS
    views = candidate_views(inner.rows, inner.histograms, inner.scope, own & few, own, 1 - APART)
    for grouping in find_groups(inner.rows, inner.histograms, views[:1], inner.scope):
        if len(grouping.nodes) > 1 and min(node.strength for node in grouping.nodes) >= APART:
            return grouping
    return None


def _assemble(attempt: _Attempt) -> Explanation:
    regions, settings = attempt.regions, attempt.scope.settings
    contains = nesting.containment(regions)
    nodes = [
        Node(
            tuple(window.column for window in region.windows),
            region.quality,
            region.mass,
            tuple(np.flatnonzero(contains[:, at]).tolist()),
        )
        for at, region in enumerate(regions)
    ]
    splits, views = [], list(attempt.left.views)

    def adopt(grouping: Grouping, parent: int) -> None:
        first, split = len(nodes), grouping.split
        above, parents = (nodes[parent].columns, (parent,)) if parent >= 0 else ((), ())
        for node in grouping.nodes:
            columns = tuple(dict.fromkeys(above + node.columns))[: settings.max_dimensions]
            gates = tuple(first + gate for gate in node.parents)
            nodes.append(replace(node, columns=columns, parents=parents + gates))
        rivals = [at for at, r in enumerate(regions) if r.columns & set(split.columns.tolist())]
        outside = np.array(rivals, np.int64)
        splits.append(replace(split, parent=parent, outside=outside, nodes=first + split.nodes))

    for grouping in attempt.left.groupings:
        adopt(grouping, -1)
    explained = [column for split in splits for column in split.columns]
    for at, region in enumerate(regions):
        usable = settings.automatic(len(region.windows) + 1)
        usable &= len(region.windows) < settings.max_dimensions
        usable[explained] = False
        related = np.flatnonzero(attempt.tables.overlaps[at] | contains[at])
        usable[[column for other in (at, *related) for column in regions[other].columns]] = False
        inner = attempt.look_into([at], usable)
        views += inner.views
        for grouping in inner.groupings:
            adopt(grouping, at)
        if not (inner.groupings or region.steered or len(related)) and (parts := _parts(inner, region)):
            adopt(parts, at)
            nodes[at] = replace(nodes[at], reported=False)
    dependent = {column for view in views for column in view.tolist()}
    for at in np.flatnonzero(attempt.tables.overlaps.any(axis=0)):
        dependent |= regions[at].columns
    return Explanation(regions, attempt.tables, tuple(splits), nodes, sorted(dependent))
