"""ISC at one site, and the merging of what sites find."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from isc_dask.describing import describe
from isc_dask.model.bins import Bins
from isc_dask.model.region import Region
from isc_dask.model.settings import Settings
from isc_dask.search import hierarchy
from isc_dask.search.boxes.find import find_boxes, significant_seeds
from isc_dask.search.clusters import find_clusters
from isc_dask.search.density.marginals import Marginals
from isc_dask.search.density.scope import Scope
from isc_dask.summaries.boxes import inside
from isc_dask.summaries.rows import LocalRows
from isc_dask.summaries.sample import Sample, count_all


@dataclass(frozen=True)
class LocalFit:
    """A site's bumps, to be merged, and the boxes and sampled members of all of its clusters."""

    regions: list[Region]
    boxes: list[np.ndarray]
    members: np.ndarray


def fit_locally(
    shard: tuple[Sample, np.ndarray], bins: Bins, settings: Settings, rate: float, groups: bool
) -> LocalFit:
    """The same search as on summed counts. Groups are sought only to be shown, if at all:
    their pieces differ from site to site, so they are always found again on summed counts. Faint
    seeds are left to those too, where they are clearer.
    """
    sample, table = shard
    if len(sample.codes) < 2 * settings.min_cluster_size * rate + 1:
        return LocalFit([], [], np.zeros((0, len(sample.codes)), bool))
    rows = LocalRows([sample])
    scope = Scope(settings, Marginals(bins, count_all(sample)), rate, rate)
    regions = find_boxes(rows, scope, table, significant_seeds(Marginals(bins, table)), faint=False)
    if not groups:
        boxes = [region.box for region in regions]
        members = np.array([inside(sample, box) for box in boxes], bool)
        return LocalFit(regions, boxes, members.reshape(len(boxes), len(sample.codes)))
    candidates = find_clusters(rows, rows, scope, regions, regions)
    labelled = describe.label(sample, hierarchy.node_assigner(candidates, bins))
    subspaces = [node.columns for node in candidates.nodes]
    described = describe.describe(LocalRows([labelled]), subspaces, [()] * len(subspaces), bins)
    return LocalFit(candidates.regions, [one.box for one in described], labelled.members)


def proposals(fit: LocalFit) -> list[Region]:
    """What a site sends up the tree. Windows that the user fixed are counted afresh instead."""
    return [region for region in fit.regions if not region.steered]


def merge_regions(*found: Sequence[Region]) -> list[Region]:
    """Pool the regions that several sites found alike, and keep the others with their subspaces."""
    merged: list[Region] = []
    for region in (region for regions in found for region in regions):
        twin = next((at for at, other in enumerate(merged) if region.resembles(other)), None)
        if twin is None:
            merged.append(region)
        else:
            merged[twin] = merged[twin].pooled(region)
    return merged


def compare(fit: LocalFit, labelled: describe.Labelled) -> list[tuple[np.ndarray, int, int]]:
    """Each local cluster's box, sampled rows, and the global cluster most like it, or -1."""
    local, final = fit.members.astype(np.float32), labelled.members.astype(np.float32)
    shared, sizes = local @ final.T, local.sum(axis=1)
    likeness = shared / np.maximum(sizes[:, None] + final.sum(axis=1) - shared, 1)
    likeness[shared < sizes[:, None] / 4] = 0  # a few stray rows do not make it that cluster
    became = np.c_[np.full(len(local), 1e-9), likeness].argmax(axis=1) - 1
    return list(zip(fit.boxes, sizes.astype(int).tolist(), became.tolist(), strict=True))
