"""A whole fit: survey the sites, search, count every row, and describe what was found."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from isc_dask.backends import apply
from isc_dask.backends.backend import Backend
from isc_dask.backends.connect import connect
from isc_dask.backends.layout import with_known_chunks
from isc_dask.backends.threads import one_blas_thread
from isc_dask.describing import describe, identity, levels
from isc_dask.describing.past import Past
from isc_dask.describing.summary import summarise
from isc_dask.labelling.labeller import Labeller
from isc_dask.model.cluster import SubspaceCluster
from isc_dask.model.fitted import Fitted
from isc_dask.model.settings import Settings
from isc_dask.model.table import Table
from isc_dask.pipeline import align, findings
from isc_dask.pipeline.sampling import survey
from isc_dask.pipeline.search import describe_nodes, search
from isc_dask.pipeline.totals import Census, take_census
from isc_dask.search.density import peaks
from isc_dask.search.explaining import hierarchy
from isc_dask.search.explaining.explain import Explanation
from isc_dask.summaries.encoding import naming_infinities

STAGES = COUNTING, LOCAL_SEARCH, REFINING, LABELLING = (
    "counting columns",
    "local search",
    "refining",
    "labelling rows",
)


def fit_table(
    table: Table, settings: Settings, previous: Fitted | None, progress: Callable[[str], object]
) -> tuple[Fitted, Any]:
    """The model of this table and of the `previous` batches, and this table's labels."""
    table = with_known_chunks(table)
    with naming_infinities(table.columns), one_blas_thread():
        alignment = align.estimate(table, previous) if settings.align_sites else None
        table = align.aligned(table, alignment)
        with connect(table) as backend:
            try:
                fitted, labels = _fit_sites(backend, table, settings, previous, progress)
            finally:
                peaks.forget_windows()
    fitted = replace(fitted, alignment=alignment)
    if labels is None:
        return fitted, apply.map_rows(table, Labeller(fitted.assigner).labels, np.int32)
    return fitted, apply.like_table(table, labels)


def _fit_sites(
    backend: Backend,
    table: Table,
    settings: Settings,
    previous: Fitted | None,
    progress: Callable[[str], object],
) -> tuple[Fitted, np.ndarray | None]:
    names = table.columns
    past = Past(previous.summary, previous.bins, previous.histograms) if previous else None
    progress(COUNTING)
    found = survey(backend, settings, past)
    progress(LOCAL_SEARCH)
    searched = search(backend, found, settings, lambda: progress(REFINING))
    progress(LABELLING)
    census, explanation = take_census(backend, found, searched), searched.explanation
    labelled, described = describe_nodes(searched, census.assigner, census.nodes)
    ids = list(range(len(described)))
    if previous is not None and found.replayed is not None:
        ids = identity.carry_over(previous, census.assigner, found.replayed)
    clusters = _clusters(census, explanation, described, ids, names)
    boxes = [one.box for one in described]
    steps = levels.account_for_levels(
        searched.rows, searched.scope, found.table, found.seeds, boxes, names
    )
    fitted = Fitted(
        columns=names,
        named=previous.named if previous else table.named,
        n_rows=int(found.table[0].sum()),
        clusters=clusters,
        assigner=census.assigner,
        histograms=found.table,
        profiles=tuple(one.profile[one.box[:, 0].argsort()] for one in described),
        preferences=levels.rank_columns(searched.scope, found.table, steps, names),
        levels=steps,
        summary=summarise(labelled, found.bins, explanation.dependent),
        next_id=max(max(ids, default=-1) + 1, previous.next_id if previous else 0),
        sites=findings.report_sites(backend, found, searched.local_fits, census, clusters, names),
        traffic=backend.traffic(),
        alignment=None,
        skipped=dict(table.skipped),
        notes=(),
        reading=table.reading,
    )
    notes = findings.notes(fitted, settings, len(explanation.nodes), backend.sites[0].named)
    return replace(fitted, notes=(*table.notes, *notes)), census.labels


def _clusters(
    census: Census,
    explanation: Explanation,
    described: Sequence[describe.Description],
    ids: Sequence[int],
    names: Sequence[str],
) -> tuple[SubspaceCluster, ...]:
    assigner, clusters = census.assigner, []
    for label, one in enumerate(described):
        dimensions = tuple(sorted(one.box[:, 0].tolist()))
        clusters.append(
            SubspaceCluster(
                id=ids[label],
                dimensions=dimensions,
                columns=tuple(names[column] for column in dimensions),
                bounds=describe.ranges(one.box, assigner.bins, names),
                size=int(census.total[1, label]),
                n_labelled=int(census.total[0, label]),
                parents=tuple(ids[p] for p in hierarchy.direct_parents(assigner.within, label)),
                strength=float(explanation.nodes[census.nodes[label]].strength),
                rule_precision=one.precision,
                rule_recall=one.recall,
            )
        )
    return tuple(clusters)
