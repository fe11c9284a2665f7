"""All that a fit leaves behind, apart from the labels."""

from dataclasses import dataclass, field

import numpy as np

from isc_dask.model.assigner import Assigner, BoxTables, Space
from isc_dask.model.bins import Bins
from isc_dask.model.cluster import SubspaceCluster
from isc_dask.model.described import Described
from isc_dask.model.levels import Level, Preference
from isc_dask.model.reading import Reading
from isc_dask.model.scatter import Scatter
from isc_dask.model.sites import Site, Traffic
from isc_dask.model.summary import Summary


@dataclass(frozen=True, eq=False)
class Alignment:
    """A value of site `sites[i]` is fitted as `value * scales[i] + shifts[i]`."""

    sites: tuple[str, ...]
    scales: np.ndarray
    shifts: np.ndarray


@dataclass(frozen=True, eq=False)
class Bell:
    """The covariance of all rows as points in a space, whose origin is their mean."""

    space: Space
    covariance: np.ndarray


@dataclass(frozen=True, eq=False)
class SiteProfiles:
    """`sizes` is (sites, labels) and `quartiles` is (sites, labels, columns, 3), on the scale of
    the search. After the labels come noise and all rows.
    """

    sizes: np.ndarray
    quartiles: np.ndarray


@dataclass(frozen=True, eq=False)
class Fitted:
    """`histograms` is (columns, codes) over all rows, in the bins of `assigner`.

    `profiles[i]` is the histograms of cluster i's sampled members in its own `dimensions`.
    `leaf_sizes` is the labelled rows in each leaf of the first tree, if it can be cut finer.
    `notes` are sentences for the user, such as why there are no clusters.
    `site_profiles` is there for named sites, and `bell` unless the table is very wide.
    `calibrated` has the boxes' odds for chances, if those of `assigner` will not do.
    `sources` are the files that the command read. `described` covers the latest batch.
    """

    columns: tuple[str, ...]
    named: bool
    n_rows: int
    clusters: tuple[SubspaceCluster, ...]
    assigner: Assigner
    histograms: np.ndarray
    profiles: tuple[np.ndarray, ...]
    leaf_sizes: np.ndarray
    preferences: tuple[Preference, ...]
    levels: tuple[Level, ...]
    summary: Summary
    next_id: int
    sites: tuple[Site, ...]
    traffic: dict[str, Traffic]
    alignment: Alignment | None
    skipped: dict[str, str]
    notes: tuple[str, ...]
    reading: Reading = field(default_factory=Reading)
    scatters: tuple[Scatter, ...] = ()
    calibrated: BoxTables | None = None
    bell: Bell | None = None
    site_profiles: SiteProfiles | None = None
    sources: tuple[str, ...] = ()
    described: tuple[Described, ...] = ()

    @property
    def bins(self) -> Bins:
        return self.assigner.bins

    @property
    def labels_by_id(self) -> dict[int, int]:
        return {cluster.id: label for label, cluster in enumerate(self.clusters)}

    @property
    def n_labels(self) -> int:
        """The clusters that own a label, which come first."""
        return sum(cluster.n_labelled > 0 for cluster in self.clusters)

    @property
    def scales(self) -> np.ndarray:
        """Each column's range from 5% to 95%, or its whole range where that is zero."""
        low, high = self.bins.values_at(slice(None), self.histograms, [0.05, 0.95]).T
        return np.where(high > low, high - low, np.ptp(self.bins.edges, axis=1) + 1e-300)
