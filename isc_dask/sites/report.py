"""Tell the user how the result relates to the sites, and why it is empty if it is."""

from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from isc_dask.model.assigner import Assigner
from isc_dask.model.cluster import SubspaceCluster
from isc_dask.model.fitted import Fitted
from isc_dask.model.settings import Settings
from isc_dask.model.sites import LocalCluster, Site
from isc_dask.search import describe, local
from isc_dask.sites.backend import Backend, Shards
from isc_dask.sites.survey import Survey

ONE_SITE = 0.98  # a cluster with this share at one site has only strays elsewhere
FOLLOWS_SITES = 0.25  # share of the rows in clusters that most sites lack, before the user is told


def report_sites(
    backend: Backend,
    found: Survey,
    fits: Shards | None,
    assigner: Assigner,
    clusters: Sequence[SubspaceCluster],
    counts: Sequence[np.ndarray],
    names: Sequence[str],
) -> tuple[Site, ...]:
    compared: list[list] = [[]] * len(counts)
    if fits is not None:
        labelled = found.shards.derive(itemgetter(0)).derive(describe.label, assigner)
        compared = fits.each(local.compare, labelled)
    sites = []
    for site, own, (_, sizes) in zip(backend.sites, compared, counts, strict=True):
        found_here = []
        for box, n_sampled, label in own:
            bounds = describe.ranges(box, found.bins, names)
            columns = clusters[label].columns if label >= 0 else tuple(bounds)
            found_here.append(
                LocalCluster(
                    bounds=bounds,
                    size=round(n_sampled / found.rate),
                    became=clusters[label].id if label >= 0 else None,
                    refined_size=int(sizes[label]) if label >= 0 else 0,
                    included=tuple(name for name in columns if name not in bounds),
                    excluded=tuple(name for name in bounds if name not in columns),
                )
            )
        several = len(counts) > 1 or found.replayed is not None
        only = (
            c.id for c, n in zip(clusters, sizes, strict=True) if several and n >= ONE_SITE * c.size
        )
        sites.append(
            Site(site.name, site.n_rows, tuple(sizes.tolist()), tuple(found_here), tuple(only))
        )
    return tuple(sites)


def notes(fitted: Fitted, settings: Settings, n_candidates: int, named_sites: bool) -> list[str]:
    if not fitted.clusters:
        return [f"No clusters: {_why_none(fitted, settings, n_candidates)}"]
    if not named_sites or len(fitted.sites) < 2:
        return []
    sizes = np.array([site.sizes for site in fitted.sites])
    shares = sizes / np.array([[site.n_rows] for site in fitted.sites])
    lacking = (shares < shares.max(axis=0) / 20).mean(axis=0) >= 0.5
    n_rows = sum(c.n_labelled for c, lacks in zip(fitted.clusters, lacking, strict=True) if lacks)
    if n_rows < FOLLOWS_SITES * fitted.n_rows:
        return []
    return [
        f"Clusters follow sites: {n_rows / fitted.n_rows:.0%} of the rows are in clusters that half "
        "or more of the sites lack. If the sites measure the same things with offsets of their "
        "own, fit with align_sites=True."
    ]


def _why_none(fitted: Fitted, settings: Settings, n_candidates: int) -> str:
    if n_candidates:
        return f"all {n_candidates} candidates fall short of min_cluster_size or target_quality."
    if settings.given(1).any() or settings.least_rows(1).any():
        return "no column has min_samples rows within eps that stand out from the rest."
    if ((fitted.histograms[:, :-1] > 0).sum(axis=1) <= 1).all():
        return "every column is constant."
    reason = "no column has a bump or a valley beyond chance, alone or together with others."
    return reason + (
        f" With {fitted.n_rows} rows, only the clearest would show." * (fitted.n_rows < 100)
    )
