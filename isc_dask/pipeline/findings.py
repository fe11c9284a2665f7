"""Tell the user how the result relates to the sites, and why it is empty if it is."""

from collections.abc import Sequence

import numpy as np

from isc_dask.backends.backend import Backend
from isc_dask.describing import describe
from isc_dask.model.cluster import SubspaceCluster
from isc_dask.model.fitted import Fitted
from isc_dask.model.settings import Settings
from isc_dask.model.sites import LocalCluster, Site
from isc_dask.model.table import Table
from isc_dask.model.text import listing
from isc_dask.pipeline.portrait import SiteAnswer
from isc_dask.pipeline.sampling import Sampled
from isc_dask.pipeline.totals import Totals

ONE_SITE = 0.98  # a cluster with this share at one site has only strays elsewhere
FOLLOWS_SITES = 0.25  # share of clustered rows in clusters that most sites lack, to tell the user
MOST_OF_SITE = 0.5  # or that share at any one site
TELLING_ROWS = 20  # a site that is due fewer rows of a cluster may lack it by chance


def report_sites(
    backend: Backend,
    found: Sampled,
    at_sites: Sequence[SiteAnswer],
    totals: Totals,
    clusters: Sequence[SubspaceCluster],
    table: Table,
) -> tuple[Site, ...]:
    counts = totals.by_site
    compared = [answer.compared for answer in at_sites] or [[]] * len(counts)
    sites = []
    for site, own, (_, sizes) in zip(backend.sites, compared, counts, strict=True):
        found_here = []
        for box, n_sampled, label in own:
            bounds = table.reading.bounds_in_units(describe.ranges(box, found.bins, table.columns))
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


def check_count(fitted: Fitted, settings: Settings) -> None:
    if settings.n_clusters not in (None, fitted.n_labels):
        raise ValueError(
            f"n_clusters={settings.n_clusters} cannot be met: with n_samples={fitted.n_rows} and "
            f"the other parameters there are {fitted.n_labels} labels. Each needs about five "
            "distinct rows, and must pass min_cluster_size and target_quality."
        )


def notes(fitted: Fitted, settings: Settings, n_candidates: int, named_sites: bool) -> list[str]:
    if not fitted.clusters:
        return [f"No clusters: {_why_none(fitted, settings, n_candidates)}"]
    if not named_sites or len(fitted.sites) < 2:
        return []
    apart, clustered = _rows_apart(fitted)
    alone = [
        site.name
        for site, n_apart, n_rows in zip(fitted.sites, apart, clustered, strict=True)
        if n_apart > max(MOST_OF_SITE * n_rows, TELLING_ROWS)
    ]
    share = apart.sum() / max(clustered.sum(), 1)
    if share < FOLLOWS_SITES and not alone:
        return []
    most = f", as are most of those at {listing(alone)}"
    cure = (
        " Where sites measure the same mix of things with offsets of their own, align_sites=True "
        "removes those."
    )
    return [
        f"Clusters follow sites: {share:.0%} of the clustered rows are in clusters that half or "
        f"more of the sites lack{most * bool(alone)}.{cure * (not settings.align_sites)}"
    ]


def _rows_apart(fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
    """Each site's rows in clusters that half or more of the sites lack, and in any cluster."""
    sizes = np.array([site.sizes for site in fitted.sites])
    n_rows = np.array([[site.n_rows] for site in fitted.sites])
    expected = n_rows * (sizes / np.maximum(n_rows, TELLING_ROWS)).max(axis=0)
    telling = expected >= TELLING_ROWS
    lacking = (telling & (sizes < expected / 20)).sum(axis=0)
    labelled = sizes * [cluster.n_labelled / max(cluster.size, 1) for cluster in fitted.clusters]
    return labelled @ (2 * lacking >= np.maximum(telling.sum(axis=0), 1)), labelled.sum(axis=1)


def _why_none(fitted: Fitted, settings: Settings, n_candidates: int) -> str:
    if n_candidates:
        limits = "min_samples, " * bool(settings.least_rows(1).all()) + "min_cluster_size"
        return f"all {n_candidates} candidates fall short of {limits} or target_quality."
    if settings.given(1).any() or settings.least_rows(1).any():
        return "no column has min_samples rows within eps that stand out from the rest."
    if ((fitted.histograms[:, :-1] > 0).sum(axis=1) <= 1).all():
        return "every column is constant."
    reason = "one bell explains the table, allowing for skewed and correlated columns."
    if fitted.reading.levels:
        reason = "fewer than three columns agree with one another, or " + reason
    return reason + (
        f" With {fitted.n_rows} rows, only the clearest would show." * (fitted.n_rows < 100)
    )
