"""The last pass: count every row's clusters, and put those that qualify in order."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from isc_dask.backends.backend import Backend
from isc_dask.describing.describe import Description, reorder
from isc_dask.describing.fences import find_fences
from isc_dask.labelling.labeller import Counts, Labeller
from isc_dask.labelling.owners import renamed
from isc_dask.model.assigner import Assigner
from isc_dask.pipeline.sampling import Sampled
from isc_dask.pipeline.search import Searched, describe_nodes
from isc_dask.search import hierarchy
from isc_dask.summaries.rows import Rows, add_up
from isc_dask.summaries.strands import side_by_side

KEPT_LABELS = 2**24  # the labels of a larger Dask table are computed when they are asked for


@dataclass(frozen=True)
class Totals:
    """Cluster `i` of `assigner` is node `nodes[i]`. Counts are ([labelled, members], clusters).

    `total` includes earlier batches. `labels` and `leaves`, by row, are None unless they were
    cheap to keep. `labelled` is the sample, from which the clusters are `described`.
    """

    assigner: Assigner
    nodes: list[int]
    labelled: Rows
    described: list[Description]
    by_site: list[np.ndarray]
    total: np.ndarray
    leaf_sizes: np.ndarray
    labels: np.ndarray | None
    leaves: np.ndarray | None


def _label_reader(assigner: Assigner, keep: bool) -> Callable[..., Any]:
    labeller = Labeller(assigner)

    def read(values: np.ndarray) -> tuple[list[np.ndarray], Counts, list[np.ndarray]]:
        labels, leaves, counts = labeller.label_and_count(values)
        return [labels] * keep, counts, [leaves] * keep

    return read


def _renamed(blocks: list[np.ndarray], order: np.ndarray) -> np.ndarray:
    labels, start = np.empty(sum(map(len, blocks)), np.int32), 0
    for block in blocks:
        renamed(block, order.argsort(), labels[start : start + len(block)])
        start += len(block)
    return labels


def count_totals(backend: Backend, found: Sampled, searched: Searched) -> Totals:
    settings = searched.scope.settings
    everything, chosen = hierarchy.eligible(searched.candidates, found.bins, settings)
    fences = find_fences(found.bins, found.table, searched.candidates, settings)
    everything = replace(everything, fences=fences)
    n_lazy_rows = sum(site.n_rows for site in backend.sites if site.lazy)
    keep = backend.in_process and n_lazy_rows <= KEPT_LABELS
    while True:
        assigner = hierarchy.select(everything, chosen)
        shards = backend.sweep("assign", partial(_label_reader, assigner, keep), add_up)
        answers, (labelled, described) = side_by_side(
            partial(shards.each, tuple),
            partial(describe_nodes, searched, assigner, chosen.tolist()),
        )
        by_site = [counts for _, counts, _ in answers]
        total, leaf_sizes = add_up(*by_site)
        if found.replayed is not None:
            past = Labeller(assigner).label_and_count(found.replayed)[2]
            total = total + np.rint(past.clusters / found.rate).astype(np.int64)
            leaf_sizes = leaf_sizes + np.rint(past.leaves / found.rate).astype(np.int64)
        large = total[1] >= settings.min_cluster_size
        if large.all():
            break
        chosen = chosen[large]
    order = hierarchy.reporting_order(assigner, total)
    labels, leaves = ([block for own in answers for block in own[at]] for at in (0, 2))
    return Totals(
        assigner=hierarchy.select(assigner, order),
        nodes=chosen[order].tolist(),
        labelled=labelled.derive(reorder, order),
        described=[described[at] for at in order],
        by_site=[own.clusters[:, order] for own in by_site],
        total=total[:, order],
        leaf_sizes=leaf_sizes,
        labels=_renamed(labels, order) if keep else None,
        leaves=np.concatenate(leaves) if keep else None,
    )
