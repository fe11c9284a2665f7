"""DBSCAN in one column, with a user's ε, on a histogram."""

import math

import numpy as np

from isc_dask.kernels import scan
from isc_dask.kernels.bell import running_total
from isc_dask.model.bins import Bins
from isc_dask.search.density.marginals import Marginals
from isc_dask.search.density.significance import N_WINDOWS, strict_z


def neighbours(histogram: np.ndarray, bins: Bins, column: int, eps: float) -> np.ndarray:
    """For each bin, the rows within ε of its typical value. A bin of several is evenly filled."""
    n = bins.n_bins[column]
    counts, values, edges = histogram[:n], bins.means[column, :n], bins.edges[column, : n + 1]
    below = running_total(spread := np.multiply(counts, bins.filled[column, :n], dtype=float))
    near = np.interp(values + eps, edges, below) - np.interp(values - eps, edges, below)
    return near + scan.neighbour_counts(values, counts - spread, eps * (1 + 1e-9))


def dense_threshold(histogram: np.ndarray, marginals: Marginals, column: int, eps: float) -> float:
    """An automatic μ for a given ε: clearly more rows than a typical ε-neighbourhood holds."""
    bins, table = marginals.bins, marginals.counts[column]
    total, median = max(table.sum(), 1.0), 0.0
    # Clusters in this column lower the table's median, but not that of a region outside them.
    for counts in (table, histogram[:-1]):
        near = neighbours(counts, bins, column, eps) / max(counts.sum(), 1.0)
        middle = counts[order := near.argsort()].cumsum().searchsorted(counts.sum() / 2)
        median = max(median, near[order[min(middle, len(order) - 1)]])
    low, high = np.interp(total * np.r_[0.01, 0.99], marginals.running[column], bins.edges[column])
    # A bell's median row sees 1.5 times the even share, and its peak 1.25 times that. The median
    # of a column that is mostly clusters is no background, so it is capped near the former.
    share = min(median, 1.6 * 2 * eps / max(high - low, 1e-300))
    typical = 1.3 * share * histogram[:-1].sum()
    least_z = strict_z(N_WINDOWS * bins.n_columns)
    return float(math.ceil(typical + least_z * math.sqrt(typical + 1) + 1))


def dbscan(
    histogram: np.ndarray, bins: Bins, column: int, eps: float, min_samples: float
) -> tuple[list[tuple[int, int]], int]:
    """DBSCAN's clusters as (lowest, highest) bins, and the number of core rows.

    A border value that two clusters reach goes to the lower one.
    """
    n, radius = bins.n_bins[column], eps * (1 + 1e-9)
    values, edges = bins.means[column, :n], bins.edges[column, : n + 1]
    occupied = np.flatnonzero(histogram[:n])
    cores = occupied[neighbours(histogram, bins, column, eps)[occupied] >= min_samples]
    if not len(cores):
        return [], 0
    lowest, highest = np.where(bins.filled[column, :n], [edges[:-1], edges[1:]], values)
    breaks = np.flatnonzero(lowest[cores[1:]] - highest[cores[:-1]] > radius)
    first = values[occupied].searchsorted(values[cores[np.r_[0, breaks + 1]]] - radius)
    last = values[occupied].searchsorted(values[cores[np.r_[breaks, -1]]] + radius, "right") - 1
    first[1:] = np.maximum(first[1:], last[:-1] + 1)
    runs = zip(occupied[first].tolist(), occupied[last].tolist(), strict=True)
    return list(runs), int(histogram[cores].sum())
