"""The search across sites: local ISC, merge, broadcast, and refinement on the summed counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from isc_dask.backends.backend import Backend, Shards
from isc_dask.describing import describe, levels
from isc_dask.model.assigner import Assigner
from isc_dask.model.settings import Settings
from isc_dask.pipeline import local
from isc_dask.pipeline.ahead import find_with_trees_ahead
from isc_dask.pipeline.sampling import Sampled, scoped
from isc_dask.search.boxes.find import find_boxes
from isc_dask.search.clusters import find_clusters
from isc_dask.search.density import peaks
from isc_dask.search.density.scope import Scope
from isc_dask.search.nodes import Candidates
from isc_dask.summaries import sample
from isc_dask.summaries.rows import Rows
from isc_dask.summaries.strands import side_by_side


@dataclass(frozen=True)
class Searched:
    """The outcome of the search on the sample, before any row is labelled.

    `rows` is `sampled` with copies discounted.
    """

    sampled: Rows
    rows: Rows
    scope: Scope
    candidates: Candidates
    local_fits: Shards | None


def search(
    backend: Backend,
    found: Sampled,
    settings: Settings,
    on_merged: Callable[[], object] = lambda: None,
) -> Searched:
    fits, named = None, backend.sites[0].named
    if settings.merge and (len(backend.sites) > 1 or named):
        fits = found.shards.at_sites(
            "local-isc", local.fit_locally, found.bins, settings, found.rate, named
        )
    sampled = found.rows()
    start, (rows, scope) = side_by_side(
        lambda: fits.merge(local.proposals, local.merge_regions) if fits else [],
        lambda: scoped(found, sampled, settings),
    )
    on_merged()
    thinned = rows.derive(sample.thin, found.base_rate) if found.base_rate < found.rate else rows

    def find_regions() -> tuple[list, list]:
        regions = own = find_boxes(rows, scope, found.table, found.seeds, start)
        if (settings.steers or (settings.min_samples > 0).any()) and settings.seedable().any():
            # A choice of windows must not decide which columns get a tree.
            unsteered = replace(scope, settings=settings.unsteered())
            own = find_boxes(rows, unsteered, found.table, found.seeds, start)
        peaks.forget_windows()
        return regions, own

    if len(backend.sites) == 1 and backend.in_process:  # where a round costs nothing
        candidates = find_clusters(rows, thinned, scope, *find_regions())
    else:
        candidates = find_with_trees_ahead(rows, thinned, scope, find_regions)
    return Searched(sampled, rows, scope, candidates, fits)


def describe_nodes(
    searched: Searched, assigner: Assigner, nodes: Sequence[int]
) -> tuple[Rows, list[describe.Description]]:
    candidates = searched.candidates
    labelled = searched.sampled.derive(describe.label, assigner)
    subspaces = [candidates.nodes[node].columns for node in nodes]
    regions = candidates.regions
    windows = [regions[node].windows if node < len(regions) else () for node in nodes]
    return labelled, describe.describe(labelled, subspaces, windows, assigner.bins)


def trace_levels(
    searched: Searched, found: Sampled, boxes: Sequence[np.ndarray], names: Sequence[str]
) -> list[levels.Measured]:
    """The dense regions of every level, on the way to the clusters that have these boxes."""
    regions = searched.candidates.regions
    return levels.dense_regions(
        searched.rows, searched.scope, found.table, found.seeds, regions, boxes, names
    )
