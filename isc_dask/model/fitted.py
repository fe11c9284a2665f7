"""All that a fit leaves behind, apart from the labels."""

from dataclasses import dataclass

import numpy as np

from isc_dask.model.assigner import Assigner
from isc_dask.model.cluster import SubspaceCluster
from isc_dask.model.levels import Level, Preference
from isc_dask.model.sites import Site, Traffic
from isc_dask.model.text import counted, format_share


@dataclass(frozen=True, eq=False)
class Summary:
    """What is remembered of the rows, so that later batches can be fitted without them.

    `histograms` is (labels, columns, codes) over a sample, with noise last. Where `columns`
    depend on one another, cell `i` is a bell of `sizes[i]` sampled rows with label `labels[i]`.
    """

    histograms: np.ndarray
    columns: np.ndarray
    labels: np.ndarray
    sizes: np.ndarray
    means: np.ndarray
    covariances: np.ndarray


@dataclass(frozen=True, eq=False)
class Alignment:
    """A value of site `sites[i]` is fitted as `value * scales[i] + shifts[i]`."""

    sites: tuple[str, ...]
    scales: np.ndarray
    shifts: np.ndarray


@dataclass(frozen=True, eq=False)
class Fitted:
    """`histograms` is (columns, codes) over all rows, in the bins of `assigner`.

    `profiles[i]` is the histograms of cluster i's sampled members in its own `dimensions`.
    `notes` are sentences for the user, such as why there are no clusters.
    """

    columns: tuple[str, ...]
    named: bool
    n_rows: int
    clusters: tuple[SubspaceCluster, ...]
    assigner: Assigner
    histograms: np.ndarray
    profiles: tuple[np.ndarray, ...]
    preferences: tuple[Preference, ...]
    levels: tuple[Level, ...]
    summary: Summary
    next_id: int
    sites: tuple[Site, ...]
    traffic: dict[str, Traffic]
    alignment: Alignment | None
    skipped: dict[str, str]
    notes: tuple[str, ...]


def headline(fitted: Fitted) -> str:
    n_noise = max(fitted.n_rows - sum(cluster.n_labelled for cluster in fitted.clusters), 0)
    return (
        f"{counted(len(fitted.clusters), 'cluster')} in {counted(fitted.n_rows, 'row')} and "
        f"{counted(len(fitted.columns), 'column')}; "
        f"{format_share(n_noise / fitted.n_rows)} of the rows are noise"
    )
