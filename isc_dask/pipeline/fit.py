"""A whole fit: survey the sites, search, count every row, and describe what was found."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from isc_dask.backends import apply
from isc_dask.backends.backend import Backend
from isc_dask.backends.connect import connect
from isc_dask.backends.layout import ask_first_block, with_known_chunks
from isc_dask.backends.threads import one_blas_thread
from isc_dask.describing import describe, identity, level_sets, levels
from isc_dask.describing.past import Past
from isc_dask.describing.summary import summarise
from isc_dask.describing.thresholds import for_users_files
from isc_dask.io.placeholders import placeholder_notes, suspects
from isc_dask.labelling.labeller import Labeller
from isc_dask.model.cluster import SubspaceCluster
from isc_dask.model.fitted import Fitted
from isc_dask.model.settings import Settings
from isc_dask.model.table import Table
from isc_dask.pipeline import align, findings, rare
from isc_dask.pipeline.portrait import portray
from isc_dask.pipeline.sampling import draw_sample
from isc_dask.pipeline.search import search, trace_levels
from isc_dask.pipeline.totals import Totals, count_totals
from isc_dask.search import hierarchy
from isc_dask.search.density import peaks
from isc_dask.search.nodes import Candidates
from isc_dask.summaries.encoding import naming_infinities
from isc_dask.summaries.strands import side_by_side

STAGES = COUNTING, LOCAL_SEARCH, REFINING, LABELLING = (
    "counting columns",
    "local search",
    "refining",
    "labelling rows",
)


def fit_table(
    table: Table, settings: Settings, previous: Fitted | None, progress: Callable[[str], object]
) -> tuple[Fitted, Any, Any]:
    """The model of this table and of the `previous` batches, and this table's labels and leaves.

    The leaves are None if the model has no tree to cut finer.
    """
    table = with_known_chunks(table)
    seen = [ask_first_block(part, suspects) for part in table.parts if part.in_place]
    table = replace(table, notes=table.notes + placeholder_notes(table.columns, seen))
    with naming_infinities(table.columns), one_blas_thread():
        alignment = align.estimate(table, previous) if settings.align_sites else None
        table = align.aligned(table, alignment)
        with connect(table) as backend:
            try:
                fitted, totals = _fit_sites(backend, table, settings, previous, progress)
            finally:
                peaks.forget_windows()
    fitted = for_users_files(replace(fitted, alignment=alignment))
    labeller = Labeller(fitted.assigner)

    def by_row(kept: np.ndarray | None, find: Callable[..., np.ndarray], dtype: type) -> Any:
        return apply.map_rows(table, find, dtype) if kept is None else apply.like_table(table, kept)

    leaves = by_row(totals.leaves, labeller.leaves, np.int16) if len(fitted.leaf_sizes) else None
    return fitted, by_row(totals.labels, labeller.labels, np.int32), leaves


def _fit_sites(
    backend: Backend,
    table: Table,
    settings: Settings,
    previous: Fitted | None,
    progress: Callable[[str], object],
) -> tuple[Fitted, Totals]:
    names = table.columns
    past = Past(previous) if previous else None
    progress(COUNTING)
    found = draw_sample(backend, settings, past)
    progress(LOCAL_SEARCH)
    searched = search(backend, found, settings, lambda: progress(REFINING))
    if larger := rare.grown(found, searched.candidates):
        found, searched = larger, search(backend, larger, settings)
    progress(LABELLING)
    totals, candidates = count_totals(backend, found, searched), searched.candidates
    labelled, described = totals.labelled, totals.described
    ids = list(range(len(described)))
    if previous is not None and found.replayed is not None:
        ids = identity.carry_over(previous, totals.assigner, found.replayed)
    clusters = _clusters(totals, candidates, described, ids, table)
    profiles = [one.profile[one.box[:, 0].argsort()] for one in described]
    portrait, measured, (summary, stored_profiles) = side_by_side(
        lambda: portray(backend, found, searched, labelled, totals, described, clusters, table),
        lambda: trace_levels(searched, found, [one.box for one in described], names),
        lambda: summarise(
            labelled, found.batch, past, found.table, totals.assigner, clusters, profiles,
            candidates.dependent,
        ),
    )  # fmt: skip
    steps = levels.by_level(measured, names)
    fitted = Fitted(
        columns=names,
        named=previous.named if previous else table.named,
        n_rows=int(found.table[0].sum()),
        clusters=portrait.clusters,
        assigner=totals.assigner,
        histograms=found.table,
        profiles=stored_profiles,
        leaf_sizes=totals.leaf_sizes,
        preferences=levels.rank_columns(searched.scope, found.table, steps, names),
        levels=tuple(step.in_units(table.reading) for step in steps),
        summary=summary,
        next_id=max(max(ids, default=-1) + 1, previous.next_id if previous else 0),
        sites=findings.report_sites(backend, found, portrait.at_sites, totals, clusters, table),
        traffic=backend.traffic(),
        alignment=None,
        skipped=dict(table.skipped),
        notes=(),
        reading=table.reading,
        scatters=portrait.scatters,
        calibrated=portrait.calibrated,
        bell=portrait.bell,
        site_profiles=portrait.site_profiles,
    )
    findings.check_count(fitted, settings)
    notes = findings.notes(fitted, settings, len(candidates.nodes), backend.sites[0].named)
    return replace(fitted, notes=(*table.notes, *notes, *candidates.ceilings)), totals


def _clusters(
    totals: Totals,
    candidates: Candidates,
    described: Sequence[describe.Description],
    ids: Sequence[int],
    table: Table,
) -> tuple[SubspaceCluster, ...]:
    """With their bounds in place of the rules that are still to be found."""
    assigner, names, clusters = totals.assigner, table.columns, []
    for label, one in enumerate(described):
        dimensions = tuple(sorted(one.box[:, 0].tolist()))
        clusters.append(
            SubspaceCluster(
                id=ids[label],
                dimensions=dimensions,
                columns=tuple(names[column] for column in dimensions),
                bounds=table.reading.bounds_in_units(
                    describe.ranges(one.box, assigner.bins, names)
                ),
                size=int(totals.total[1, label]),
                n_labelled=int(totals.total[0, label]),
                parents=tuple(ids[p] for p in hierarchy.direct_parents(assigner.within, label)),
                strength=float(candidates.nodes[totals.nodes[label]].strength),
                separated=candidates.nodes[totals.nodes[label]].separated,
                stability=candidates.nodes[totals.nodes[label]].stability,
                rule_precision=0.0,
                rule_recall=0.0,
                usual_levels=level_sets.usual_levels(
                    one.box[:, 0], one.profile, assigner.bins, names, table.reading
                ),
            )
        )
    return tuple(clusters)
