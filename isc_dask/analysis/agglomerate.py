"""Join clusters, nearest first, by their Subspace Distance. Only stored counts are read."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from isc_dask.model.fitted import Fitted
from isc_dask.model.table import is_dask

METHODS = ("single", "complete", "average")
SHARES = np.linspace(0.01, 0.99, 50).tolist()  # the middles of 50 equal parts of a cluster


def _quantiles(fitted: Fitted, label: int, columns: np.ndarray) -> np.ndarray:
    """(columns, SHARES) of the rows with this label.

    Where none of them was sampled with a value, all members stand in, or else all rows.
    """
    counts = fitted.histograms[columns]
    own = columns.searchsorted(fitted.clusters[label].dimensions)
    labelled = fitted.summary.histograms[label, columns]
    for places, better in ((own, fitted.profiles[label]), (slice(None), labelled)):
        counts[places] = np.where(better[:, :-1].any(axis=1, keepdims=True), better, counts[places])
    return fitted.bins.values_at(columns, counts, SHARES)


def subspace_distances(fitted: Fitted) -> np.ndarray:
    """The Subspace Distance between every two of `fitted.clusters`, as a square matrix.

    In one column it is the earth mover's distance between the rows with either label: the mean
    gap between their quantiles, in units of the column's range from 5% to 95%. Past about 1 it
    grows only logarithmically (arcsinh), or one heavy-tailed column would decide every merge.
    These add as squares over the columns that either cluster uses. Others play no part.
    """
    n = len(fitted.clusters)
    columns = np.unique([column for one in fitted.clusters for column in one.dimensions])
    distances = np.zeros((n, n))
    if n:
        uses = np.array([np.isin(columns, cluster.dimensions) for cluster in fitted.clusters])
        quantiles = np.array([_quantiles(fitted, label, columns) for label in range(n)])
        spreads = fitted.scales[columns]
        for label in range(n):
            gaps = np.abs(quantiles - quantiles[label]).mean(axis=2) / spreads
            distances[label] = np.linalg.norm(np.arcsinh(gaps) * (uses | uses[label]), axis=1)
    return distances


def _link(distances: np.ndarray, method: str) -> np.ndarray:
    if method not in METHODS:
        raise ValueError(f"method must be 'single', 'complete' or 'average'; got {method!r}.")
    return linkage(squareform(distances), method) if len(distances) > 1 else np.empty((0, 4))


def linkage_matrix(fitted: Fitted, method: str) -> np.ndarray:
    """SciPy's linkage matrix over the clusters that own a label. Leaf `i` is cluster `i`."""
    n = fitted.n_labels
    if n < 2:
        raise ValueError(f"A linkage needs two clusters or more that own a label; there are {n}.")
    return _link(subspace_distances(fitted)[:n, :n], method)


def cut_labels(fitted: Fitted, labels: Any, n_clusters: int, method: str) -> Any:
    """NumPy or Dask `labels` with the clusters joined into exactly `n_clusters`, largest first.

    Noise stays -1. A new row may carry a label that no fitted row had: it goes with the nearest
    cluster that owns one.
    """
    n = fitted.n_labels
    if not n:
        raise ValueError("The model has no clusters to join.")
    if not isinstance(n_clusters, Integral) or not 1 <= n_clusters <= n:
        raise ValueError(
            f"n_clusters must be a whole number from 1 to {n}, the number of clusters that own a "
            f"label; got {n_clusters!r}."
        )
    distances, nodes = subspace_distances(fitted), np.arange(n)
    # Merge by merge, since a cut by height cannot part merges that tie.
    for step, pair in enumerate(_link(distances[:n, :n], method)[: n - n_clusters, :2]):
        nodes[np.isin(nodes, pair)] = n + step
    _, firsts, groups = np.unique(nodes, return_index=True, return_inverse=True)
    sizes = np.bincount(groups, [cluster.n_labelled for cluster in fitted.clusters[:n]])
    coarse = np.lexsort((firsts, -sizes)).argsort()[groups]
    lookup = np.r_[coarse, coarse[distances[n:, :n].argmin(axis=1)], -1].astype(np.int32)
    if is_dask(labels):
        return labels.map_blocks(lookup.take, meta=np.empty(0, np.int32))
    return lookup.take(labels)
