"""Coarser and finer labels than the fit's, and their dendrogram. Only stored counts are read."""

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import DisjointSet, linkage
from scipy.spatial.distance import squareform

from isc_dask.model.fitted import Fitted
from isc_dask.model.table import is_dask

METHODS = ("tree", "single", "complete", "average")
SHARES = np.linspace(0.01, 0.99, 50).tolist()  # the middles of 50 equal parts of a cluster


def _counts(fitted: Fitted, label: int, columns: np.ndarray) -> np.ndarray:
    """(columns, codes) of the rows with this label.

    Where none of them was sampled with a value, all members stand in, or else all rows.
    """
    counts = fitted.histograms[columns]
    own = columns.searchsorted(fitted.clusters[label].dimensions)
    labelled = fitted.summary.histograms[label, columns]
    for places, better in ((own, fitted.profiles[label]), (slice(None), labelled)):
        counts[places] = np.where(better[:, :-1].any(axis=1, keepdims=True), better, counts[places])
    return counts


def subspace_distances(fitted: Fitted) -> np.ndarray:
    """The Subspace Distance between every two of `fitted.clusters`, as a square matrix.

    In one column it is the earth mover's distance between the rows with either label: the mean
    gap between their quantiles, in units of the column's range from 5% to 95%. Past about 1 it
    grows only logarithmically (arcsinh), or one heavy-tailed column would decide every merge.
    In a category it is the share of rows that would have to change their level.
    These add as squares over the columns that either cluster uses. Others play no part.
    """
    n = len(fitted.clusters)
    columns = np.unique([column for one in fitted.clusters for column in one.dimensions])
    distances = np.zeros((n, n))
    if n:
        uses = np.array([np.isin(columns, cluster.dimensions) for cluster in fitted.clusters])
        counts = [_counts(fitted, label, columns) for label in range(n)]
        quantiles = np.array([fitted.bins.values_at(columns, own, SHARES) for own in counts])
        wordy = fitted.reading.are_categories(fitted.columns)[columns]
        shares = np.array([own[wordy, :-1] for own in counts], float)
        shares /= shares.sum(axis=2, keepdims=True).clip(1e-9)
        spreads = fitted.scales[columns]
        for label in range(n):
            gaps = np.abs(quantiles - quantiles[label]).mean(axis=2) / spreads
            gaps[:, wordy] = np.abs(shares - shares[label]).sum(axis=2) / 2
            distances[label] = np.linalg.norm(np.arcsinh(gaps) * (uses | uses[label]), axis=1)
    return distances


@dataclass(frozen=True)
class Hierarchy:
    """Units are the clusters, and then the leaves of the model's first tree.

    Unit `i` has `sizes[i]` labelled rows. Each of `joins` is two units and a height, and joins two
    sets that both have rows. `start` is each unit's set before the first: one without rows is
    already with its nearest.
    """

    sizes: np.ndarray
    start: np.ndarray
    joins: list[tuple[int, int, float]]

    def labels(self, n_clusters: int) -> np.ndarray:
        """Each unit's label among so many, largest first."""
        most = len(self.joins) + 1
        if not isinstance(n_clusters, Integral) or not 1 <= n_clusters <= most:
            raise ValueError(
                f"n_clusters must be a whole number from 1 to {most}, the finest that this model "
                f"can be cut; got {n_clusters!r}. For more, fit again with n_clusters."
            )
        sets = self.start.copy()
        for a, b, _ in self.joins[: most - n_clusters]:  # a cut by height cannot part ties
            sets[sets == sets[b]] = sets[a]
        _, firsts, groups = np.unique(sets, return_index=True, return_inverse=True)
        return np.lexsort((firsts, -np.bincount(groups, self.sizes))).argsort()[groups]


def _label_joins(
    fitted: Fitted, distances: np.ndarray, method: str
) -> list[tuple[int, int, float]]:
    """The joins of the labels. With "tree", those of one tree follow it; else average link."""
    n, by_leaf = fitted.n_labels, fitted.assigner.leaf_labels
    if method == "tree" and set(range(n)) <= set(by_leaf.tolist()):
        pairs, sets = by_leaf[fitted.assigner.trees[0].joins], np.arange(len(distances))
        joins: list[tuple[int, int, float]] = []
        for a, b in pairs[(pairs >= 0).all(axis=1)].tolist():
            first, second = (np.flatnonzero(sets[:n] == sets[one]) for one in (a, b))
            if sets[a] != sets[b] and len(first) and len(second):
                height = distances[np.ix_(first, second)].mean()
                joins.append((a, b, max(height, 1.01 * joins[-1][2] if joins else 0)))
            sets[sets == sets[b]] = sets[a]
        if len(joins) == n - 1:
            return joins
    if n < 2:
        return []
    links = linkage(squareform(distances[:n, :n]), "average" if method == "tree" else method)
    firsts = list(range(n))
    for a in links[:, 0].astype(int):
        firsts.append(firsts[a])
    return [(firsts[int(a)], firsts[int(b)], height) for a, b, height, _ in links]


def hierarchy_of(fitted: Fitted, method: str) -> Hierarchy:
    if method not in METHODS:
        raise ValueError(
            f"method must be 'tree', 'single', 'complete' or 'average'; got {method!r}."
        )
    n, n_clusters, by_leaf = fitted.n_labels, len(fitted.clusters), fitted.assigner.leaf_labels
    if not n:
        raise ValueError("The model has no clusters to cut. Fit again with n_clusters.")
    distances = subspace_distances(fitted)
    sizes = np.r_[[cluster.n_labelled for cluster in fitted.clusters], fitted.leaf_sizes]
    sizes[:n_clusters] -= np.bincount(by_leaf + 1, fitted.leaf_sizes, n_clusters + 1)[1:].astype(
        int
    )
    owners = np.r_[np.arange(n_clusters), by_leaf.clip(min=0)]
    inner = fitted.assigner.trees[0].joins + n_clusters if len(by_leaf) else np.zeros((0, 2), int)
    pairs = [
        *inner[owners[inner[:, 0]] == owners[inner[:, 1]]].tolist(),
        *enumerate(owners.tolist()),
        *enumerate(distances[n:, :n].argmin(axis=1).tolist(), n),
    ]
    sets, start, held = DisjointSet(range(len(sizes))), DisjointSet(range(len(sizes))), sizes > 0
    fine = []
    for a, b in pairs:
        if not sets.connected(a, b):
            both = held[sets[a]], held[sets[b]]
            fine.append((a, b)) if all(both) else start.merge(a, b)
            sets.merge(a, b)
            held[sets[a]] = any(both)
    coarse = _label_joins(fitted, distances, method)
    # Below the labels only the order is known, so those joins are spaced evenly.
    heights = np.linspace(0, coarse[0][2] if coarse else 1, len(fine) + 2)[1:-1].tolist()
    joins = [(a, b, height) for (a, b), height in zip(fine, heights, strict=True)] + coarse
    return Hierarchy(sizes, np.array([start[unit] for unit in range(len(sizes))]), joins)


def linkage_matrix(fitted: Fitted, method: str, n_clusters: int | None = None) -> np.ndarray:
    """SciPy's linkage matrix over the labels of the fit, or those of a cut into `n_clusters`."""
    n = fitted.n_labels if n_clusters is None else n_clusters
    if fitted.n_labels < 1 or n == 1:
        raise ValueError(f"A linkage needs two clusters or more that own a label; there are {n}.")
    hierarchy = hierarchy_of(fitted, method)
    nodes = hierarchy.labels(n)
    if n_clusters is None:  # the fit's own order of labels goes by members
        nodes = nodes[:n].argsort()[nodes]
    links, counts = [], [1] * n
    for a, b, height in hierarchy.joins[1 - n :]:
        pair = sorted([nodes[a], nodes[b]])
        counts.append(counts[pair[0]] + counts[pair[1]])
        links.append([*pair, height, counts[-1]])
        nodes[np.isin(nodes, pair)] = len(counts) - 1
    return np.array(links, float)


def _relabel(labels: np.ndarray, leaves: Any, lookup: np.ndarray, n_clusters: int) -> np.ndarray:
    if leaves is None:
        return lookup.take(labels)
    return lookup.take(np.where(leaves >= 0, leaves.astype(np.int32) + n_clusters, labels))


def cut_labels(fitted: Fitted, labels: Any, leaves: Any, n_clusters: int, method: str) -> Any:
    """NumPy or Dask `labels` as exactly `n_clusters`, largest first. Noise stays -1.

    `leaves` is the same rows' leaves, and is needed only to go finer than the fit.
    """
    lookup = np.append(hierarchy_of(fitted, method).labels(n_clusters), -1).astype(np.int32)
    relabel = partial(_relabel, lookup=lookup, n_clusters=len(fitted.clusters))
    leaves = leaves if n_clusters > fitted.n_labels else None
    if is_dask(labels):
        return labels.map_blocks(relabel, leaves, meta=np.empty(0, np.int32))
    return relabel(labels, leaves)
