"""Which regions contain or overlap which, and which of them say nothing new."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from isc_dask.kernels.scan import excess_z
from isc_dask.model.region import Region
from isc_dask.search.boxes import count_shared
from isc_dask.search.density import CORE, reach, strict_z
from isc_dask.search.rows import Rows
from isc_dask.search.scope import Scope

CONTAINED = 0.8  # of a child's rows lie in its parent's box; the rest are tails and missing values
LEAST_OWN = 0.1  # a parent with fewer rows of its own is only its children's fringe


def shared_rows(rows: Rows, regions: Sequence[Region]) -> np.ndarray:
    if not regions:
        return np.zeros((0, 0), int)
    return rows.ask(count_shared, [region.box for region in regions])


def containment(regions: Sequence[Region], shared: np.ndarray) -> np.ndarray:
    """[a, b] is true if b has all of a's columns and more, and its rows are in a."""
    contains = shared >= CONTAINED * np.maximum(shared.diagonal(), 1)
    for a, b in zip(*np.nonzero(contains), strict=True):
        contains[a, b] = regions[a].columns < regions[b].columns
    return contains


def overlaps(regions: Sequence[Region], shared: np.ndarray) -> np.ndarray:
    """[a, b] is true if far more of a's rows are in b than chance would put there."""
    contains = containment(regions, shared)
    overlap = np.zeros(shared.shape, bool)
    for a, b in zip(*np.nonzero((shared > 0) & ~contains & ~contains.T), strict=True):
        first, second = regions[a], regions[b]
        if first.fixed and second.fixed:
            overlap[a, b] = a != b
            continue
        # A box is wider than the core in which `share` was measured.
        widening = reach(len(second.windows)) / CORE
        shares = [w.share * widening for w in second.windows if w.column not in first.columns]
        chance = float(np.prod(np.minimum(shares, 1))) * shared[a, a]
        z = excess_z(float(shared[a, b]), 1.0, 2e6 * chance, 1e6)
        overlap[a, b] = z > strict_z(shared.size)
    return overlap & overlap.T


def prune(rows: Rows, scope: Scope, regions: Sequence[Region]) -> list[Region]:
    """Drop mere intersections and parents without rows of their own; `mass` becomes own rows."""
    shared = shared_rows(rows, regions)
    contains = containment(regions, shared)
    alive = np.ones(len(regions), bool)
    own = np.array([region.mass for region in regions])
    for at in sorted(range(len(regions)), key=lambda at: -len(regions[at].windows)):
        region, inside = regions[at], contains[at] & alive
        children = inside & ~contains[inside].any(axis=0)
        if children.any() and not region.steered:
            unexplained = shared[at, at] - shared[at, children].sum() - region.size + region.mass
            own[at] = min(region.mass, unexplained)
            alive[at] = own[at] >= max(LEAST_OWN * shared[at, at], scope.least_rows)
    for at, region in enumerate(regions):
        parents = [regions[parent].columns for parent in np.flatnonzero(contains[:, at] & alive)]
        if (
            len(parents) > 1
            and not region.steered
            and region.columns == frozenset().union(*parents)
        ):
            alive[at] = False
    return [replace(regions[at], mass=float(own[at])) for at in np.flatnonzero(alive)]
