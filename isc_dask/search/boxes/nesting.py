"""Which regions contain or overlap which, and which of them say nothing new."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, compress, product

import numpy as np

from isc_dask.kernels.bell import CORE, CORE_MASS
from isc_dask.kernels.scan import excess_z
from isc_dask.model.region import Region, Window
from isc_dask.search.density.marginals import WHOLE, reach
from isc_dask.search.density.scope import Scope
from isc_dask.search.density.significance import strict_z
from isc_dask.summaries.boxes import count_shared, shared_and_free
from isc_dask.summaries.rows import Rows

LEAST_OWN = 0.1  # a parent with fewer rows of its own is only its children's fringe
OFFSET = 3.0  # times their summed deviations, two bells may differ in a column; half that overall
BEYOND_CHANCE = 2.0  # rows must meet this many times as often as independent columns make them


def _lies_in(inner: Mapping[int, Window], outer: Sequence[Window]) -> bool:
    """Whether windows, by column, are where the outer ones are."""
    squares = []
    for around in outer:
        window = inner[around.column]
        if not around.fixed:
            squares.append(((window.mean - around.mean) / (window.sd + around.sd)) ** 2)
        elif not around.low <= (window.low + window.high) / 2 <= around.high:
            return False
    # The outer bells were fitted without the inner rows, which may sit to one side in a column.
    return max(squares, default=0) <= OFFSET**2 and sum(squares) <= len(squares) * (OFFSET / 2) ** 2


def containment(regions: Sequence[Region]) -> np.ndarray:
    """[a, b] is true if b has all of a's columns and more, and lies where a does in them."""
    contains = np.zeros((len(regions), len(regions)), bool)
    for b, child in enumerate(regions):
        windows = {window.column: window for window in child.windows}
        for a, parent in enumerate(regions):
            if parent.columns < child.columns:
                contains[a, b] = _lies_in(windows, parent.windows)
    return contains


def is_fringe(region: Region, cluster: Region) -> bool:
    """Whether a region is only the few rows of a cluster that one of its windows left out."""
    windows = {window.column: window for window in cluster.windows}
    return (
        region.mass < LEAST_OWN * cluster.mass
        and region.columns <= cluster.columns
        and _lies_in(windows, [w for w in region.windows if not w.fixed])
    )


def _beyond_chance(rows: float, expected: float, n_tests: int) -> bool:
    known = 1e6  # the expectation is as good as exact
    return excess_z(float(rows), 1.0, known * BEYOND_CHANCE * expected, known) > strict_z(n_tests)


def _chance_share(first: Region, second: Region, n_second: float, n_rows: int) -> float:
    """The share of the first region's rows that would lie in the second's box by chance."""
    widening = reach(len(second.windows)) / CORE  # `share` was measured in a narrower core
    shares = [w.share * widening for w in second.windows if w.column not in first.columns]
    share = float(np.prod(np.minimum(shares, 1)))
    if first.columns & second.columns or second.steered:
        return share
    # Other clusters in the same columns raise those shares, but not the plateau under the box.
    plateau = max(1 - second.quality, LEAST_OWN) * n_second
    return min(share, plateau / max(n_rows - second.quality * n_second, 1))


def overlaps(regions: Sequence[Region], shared: np.ndarray, n_rows: int) -> np.ndarray:
    """[a, b] is true if far more of a's rows are in b than chance would put there."""
    contains = containment(regions)
    overlap = np.zeros(shared.shape, bool)
    for a, b in zip(*np.nonzero((shared > 0) & ~contains & ~contains.T), strict=True):
        first, second = regions[a], regions[b]
        if first.fixed and second.fixed:
            overlap[a, b] = a != b
            continue
        chance = _chance_share(first, second, shared[b, b], n_rows) * shared[a, a]
        overlap[a, b] = _beyond_chance(shared[a, b], chance, shared.size)
    return overlap & overlap.T


def _unite_twins(rows: Rows, regions: Sequence[Region]) -> list[Region]:
    """Regions that hold the same rows are one cluster, of which each lacks a column or two."""
    united, gone = list(regions), set()
    pairs = [
        (a, b)
        for a, b in combinations(range(len(regions)), 2)
        if not (regions[a].steered or regions[b].steered)
        and 2 * len(regions[a].columns & regions[b].columns)
        > len(regions[a].columns | regions[b].columns)
        and all(
            (v.low <= w.high and w.low <= v.high) or v.column != w.column
            for v, w in product(regions[a].windows, regions[b].windows)
        )
    ]
    shared = rows.ask(count_shared, [one.box for one in regions]) if pairs else np.zeros((0, 0))
    for a, b in pairs:
        if a not in gone and shared[a, b] >= WHOLE * max(shared[a, a], shared[b, b]):
            added = tuple(w for w in regions[b].windows if w.column not in united[a].columns)
            united[a] = replace(united[a], windows=united[a].windows + added)
            gone.add(b)
    return [region for at, region in enumerate(united) if at not in gone]


def prune(rows: Rows, scope: Scope, regions: Sequence[Region]) -> list[Region]:
    """Drop slices of a parent, mere intersections, and parents without rows of their own.

    Afterwards `mass` counts only the rows that are in none of a region's children.
    """
    # Uniting would put a column at a level where the user may have barred it.
    regions = list(regions) if scope.settings.steered_after(1) else _unite_twins(rows, regions)
    contains = containment(regions)
    if not contains.any():
        return regions
    outermost = [region.box for region in compress(regions, contains.sum(axis=0) == 0)]
    shared, (background, _) = shared_and_free(rows, [one.box for one in regions], outermost)
    alive = np.ones(len(regions), bool)
    totals = background[:, :-1].sum(axis=1)
    for parent, child in np.argwhere(contains).tolist():
        added = [w for w in regions[child].windows if w.column not in regions[parent].columns]
        size = shared[child, child]
        in_parent = shared[parent, parent] + size - shared[parent, child]
        in_cores, expected = size * CORE_MASS ** len(added), float(in_parent)
        for window in added:
            low, high = scope.marginals.bins_around(window, CORE)
            others = background[window.column, low : high + 1].sum() - CORE_MASS * size
            expected *= max(others, 0) / max(totals[window.column] - in_parent, 1)
        alive[child] &= regions[child].steered or in_cores > BEYOND_CHANCE * expected

    for at in sorted(np.flatnonzero(alive).tolist(), key=lambda at: -len(regions[at].windows)):
        region, inside = regions[at], contains[at] & alive
        children = inside & ~contains[inside].any(axis=0)
        if children.any() and not region.steered:
            with_children = min(region.mass + shared[at, children].sum(), shared[at, at])
            by_chance = scope.marginals.by_chance(region.box, with_children)
            passing = max(region.size - region.mass, by_chance)
            unexplained = shared[at, at] - shared[at, children].sum() - passing
            regions[at] = replace(region, mass=float(min(region.mass, unexplained)))
            alive[at] = regions[at].mass >= max(LEAST_OWN * shared[at, at], scope.least_rows)

    for at in np.flatnonzero(alive).tolist():
        region, parents = regions[at], np.flatnonzero(contains[:, at] & alive).tolist()
        spanned = frozenset[int]().union(*(regions[parent].columns for parent in parents))
        if region.columns == spanned and not region.steered:
            alive[at] = False
            for parent in parents:
                regions[parent] = regions[parent].pooled(region)
    return [regions[at] for at in np.flatnonzero(alive)]
