"""The site pipeline: local ISC, merge, broadcast, refine, and a search on the summed counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from isc_dask.counting import sample
from isc_dask.counting.rows import Rows, add_up
from isc_dask.describing import describe, identity, levels
from isc_dask.describing.past import Past
from isc_dask.describing.summary import summarise
from isc_dask.labelling.labeller import Labeller
from isc_dask.model.assigner import Assigner
from isc_dask.model.cluster import SubspaceCluster
from isc_dask.model.fitted import Fitted
from isc_dask.model.settings import Settings
from isc_dask.model.table import Table
from isc_dask.search.bumps.find import find_bump_clusters
from isc_dask.search.density import peaks
from isc_dask.search.density.scope import Scope
from isc_dask.search.explaining import hierarchy
from isc_dask.search.explaining.explain import Explanation, explain
from isc_dask.sites import findings, local
from isc_dask.sites.backend import Backend, Shards
from isc_dask.sites.survey import Survey, scoped, survey

STAGES = ("counting columns", "local search", "refining", "labelling rows")
KEPT_LABELS = 2**24  # the labels of a larger Dask table are computed when they are asked for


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
    merge: bool,
    progress: Callable[[str], None] = lambda stage: None,
) -> Searched:
    progress(STAGES[1])
    start, fits, named = [], None, backend.sites[0].named
    if merge and (len(backend.sites) > 1 or named):
        fits = found.shards.at_sites(
            "local-isc", local.fit_locally, found.bins, settings, found.rate, named
        )
        start = fits.merge(local.proposals, local.merge_regions)
    progress(STAGES[2])
    sampled = found.rows()
    rows, scope = scoped(found, sampled, settings)
    regions = find_bump_clusters(rows, scope, found.table, found.seeds, start)
    thinned = rows.derive(sample.thin, found.base_rate) if found.base_rate < found.rate else rows
    return Searched(sampled, rows, scope, explain(rows, thinned, scope, regions), fits)


def _label_reader(assigner: Assigner, keep: bool) -> Callable[..., Any]:
    labeller = Labeller(assigner)

    def read(values: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        labels, counts = labeller.label_and_count(values)
        return [labels] if keep else [], counts

    return read


def _label_rows(
    backend: Backend, found: Survey, searched: Searched
) -> tuple[Assigner, np.ndarray, list[np.ndarray], np.ndarray, np.ndarray | None]:
    """Count every row's clusters, and put those that qualify in order.

    Returns the assigner, each cluster's node, each site's counts, their total, and the labels.
    """
    settings = searched.scope.settings
    everything, chosen = hierarchy.candidates(searched.explanation, found.bins, settings)
    n_lazy_rows = sum(site.n_rows for site in backend.sites if site.lazy)
    keep = backend.in_process and n_lazy_rows <= KEPT_LABELS
    while True:
        assigner = hierarchy.select(everything, chosen)
        shards = backend.sweep("assign", partial(_label_reader, assigner, keep), add_up)
        by_site = shards.each(itemgetter(1))
        counts = add_up(*by_site)
        if found.replayed is not None:
            past = Labeller(assigner).label_and_count(found.replayed)[1]
            counts = counts + np.rint(past / found.rate).astype(np.int64)
        large = counts[1] >= settings.min_cluster_size
        if large.all():
            break
        chosen = chosen[large]

    order = hierarchy.reporting_order(assigner, counts)
    labels = None
    if keep:
        renamed = np.append(order.argsort(), -1).astype(np.int32)
        labels = np.concatenate([renamed.take(block) for block in shards.ask(itemgetter(0))])
    by_site = [own[:, order] for own in by_site]
    return hierarchy.select(assigner, order), chosen[order], by_site, counts[:, order], labels


def describe_nodes(
    searched: Searched, assigner: Assigner, nodes: Sequence[int]
) -> tuple[Rows, list[describe.Description]]:
    explanation = searched.explanation
    labelled = searched.sampled.derive(describe.label, assigner)
    subspaces = [explanation.nodes[node].columns for node in nodes]
    regions = explanation.regions
    windows = [regions[node].windows if node < len(regions) else () for node in nodes]
    return labelled, describe.describe(labelled, subspaces, windows, assigner.bins)


def fit_table(
    backend: Backend,
    table: Table,
    settings: Settings,
    merge: bool,
    previous: Fitted | None,
    progress: Callable[[str], None],
) -> tuple[Fitted, np.ndarray | None]:
    """The model, and the labels of the table's rows if they were cheap to keep."""
    names = table.columns
    past = Past(previous.summary, previous.assigner.bins, previous.histograms) if previous else None
    progress(STAGES[0])
    found = survey(backend, len(names), settings, past)
    searched = search(backend, found, settings, merge, progress)
    progress(STAGES[3])
    assigner, nodes, by_site, counts, labels = _label_rows(backend, found, searched)
    labelled, described = describe_nodes(searched, assigner, nodes.tolist())

    ids = list(range(len(nodes)))
    if previous is not None and found.replayed is not None:
        ids = identity.carry_over(previous, assigner, found.replayed)
    clusters, profiles = [], []
    for label, one in enumerate(described):
        order = one.box[:, 0].argsort()
        dimensions = tuple(one.box[order, 0].tolist())
        profiles.append(one.profile[order])
        clusters.append(
            SubspaceCluster(
                id=ids[label],
                dimensions=dimensions,
                columns=tuple(names[column] for column in dimensions),
                bounds=describe.ranges(one.box, found.bins, names),
                size=int(counts[1, label]),
                n_labelled=int(counts[0, label]),
                parents=tuple(ids[p] for p in hierarchy.direct_parents(assigner.within, label)),
                strength=float(searched.explanation.nodes[nodes[label]].strength),
                rule_precision=one.precision,
                rule_recall=one.recall,
            )
        )

    boxes = [one.box for one in described]
    steps = levels.account_for_levels(
        searched.rows, searched.scope, found.table, found.seeds, boxes, names
    )
    summary = summarise(labelled, found.bins, searched.explanation.dependent)
    sites = findings.report_sites(
        backend, found, searched.local_fits, assigner, clusters, by_site, names
    )
    fitted = Fitted(
        columns=names,
        named=table.named,
        n_rows=int(found.table[0].sum()),
        clusters=tuple(clusters),
        assigner=assigner,
        histograms=found.table,
        profiles=tuple(profiles),
        preferences=levels.rank_columns(searched.scope, found.table, steps, names),
        levels=steps,
        summary=summary,
        next_id=max(max(ids, default=-1) + 1, previous.next_id if previous else 0),
        sites=sites,
        traffic=backend.traffic(),
        alignment=None,
        skipped=dict(table.skipped),
        notes=(),
    )
    peaks.forget_windows()
    notes = findings.notes(
        fitted, settings, len(searched.explanation.nodes), backend.sites[0].named
    )
    return replace(fitted, notes=(*table.notes, *notes)), labels
