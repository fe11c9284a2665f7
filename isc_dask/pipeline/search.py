"""The search across sites: local ISC, merge, broadcast, and refinement on the summed counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from isc_dask.backends.backend import Backend, Shards
from isc_dask.describing import describe
from isc_dask.model.assigner import Assigner
from isc_dask.model.settings import Settings
from isc_dask.pipeline import local
from isc_dask.pipeline.sampling import Survey, scoped
from isc_dask.search.boxes.find import find_bump_clusters
from isc_dask.search.density.scope import Scope
from isc_dask.search.explaining.explain import Explanation, explain
from isc_dask.summaries import sample
from isc_dask.summaries.rows import Rows


@dataclass(frozen=True)
class Searched:
    """The outcome of the search on the sample, before any row is labelled.

    `rows` is `sampled` with copies discounted.
    """

    sampled: Rows
    rows: Rows
    scope: Scope
    explanation: Explanation
    local_fits: Shards | None


def search(
    backend: Backend,
    found: Survey,
    settings: Settings,
    on_merged: Callable[[], object] = lambda: None,
) -> Searched:
    start, fits, named = [], None, backend.sites[0].named
    if settings.merge and (len(backend.sites) > 1 or named):
        fits = found.shards.at_sites(
            "local-isc", local.fit_locally, found.bins, settings, found.rate, named
        )
        start = fits.merge(local.proposals, local.merge_regions)
    on_merged()
    sampled = found.rows()
    rows, scope = scoped(found, sampled, settings)
    regions = find_bump_clusters(rows, scope, found.table, found.seeds, start)
    thinned = rows.derive(sample.thin, found.base_rate) if found.base_rate < found.rate else rows
    return Searched(sampled, rows, scope, explain(rows, thinned, scope, regions), fits)


def describe_nodes(
    searched: Searched, assigner: Assigner, nodes: Sequence[int]
) -> tuple[Rows, list[describe.Description]]:
    explanation = searched.explanation
    labelled = searched.sampled.derive(describe.label, assigner)
    subspaces = [explanation.nodes[node].columns for node in nodes]
    regions = explanation.regions
    windows = [regions[node].windows if node < len(regions) else () for node in nodes]
    return labelled, describe.describe(labelled, subspaces, windows, assigner.bins)
