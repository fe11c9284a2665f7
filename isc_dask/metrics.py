"""Compare two subspace clusterings by their cells: a cluster covers its rows in its columns.

A clustering is an iterable of (rows, dimensions). `rows` is a boolean mask or row positions, and
`dimensions` is column positions. Clusters may overlap, noise is in none, and empty clusters are
ignored. All three measures are symmetric.

Examples
--------
>>> true = [([0, 1, 2, 3], [0, 1])]
>>> halves = [([0, 1], [0, 1]), ([2, 3], [0, 1])]
>>> clustering_error(true, halves), rnia(true, halves), round(e4sc(true, halves), 2)
(0.5, 0.0, 0.67)
"""

import warnings
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

__all__ = ["class_ari", "clustering_error", "e4sc", "rnia"]

Clustering = Iterable[tuple[ArrayLike, ArrayLike]]


def _positions(chosen: ArrayLike, what: str) -> np.ndarray:
    array = np.asarray(list(chosen) if isinstance(chosen, set | frozenset) else chosen)
    if array.ndim != 1 or (array.size and (array.dtype.kind not in "biu" or array.min() < 0)):
        raise ValueError(f"A cluster's {what} must be a boolean mask, or positions from 0.")
    if array.dtype == bool:
        return np.flatnonzero(array)
    positions = np.unique(array).astype(np.int64)
    if len(positions) < len(array):  # labels, or a mask of 0 and 1, would be scored as nonsense
        raise ValueError(f"A cluster's {what} repeat a position. A mask must have the type bool.")
    return positions


def _incidence(sets: list[np.ndarray]) -> csr_array:
    """(sets, distinct members), with a 1 where the set has the member."""
    members, places = np.unique(np.concatenate([np.empty(0, np.int64), *sets]), return_inverse=True)
    starts = np.cumsum([0, *map(len, sets)])
    return csr_array((np.ones(len(places), np.int64), places, starts), (len(sets), len(members)))


class _Cells:
    """Both clusterings as one list of clusters, the `n_true` true ones first."""

    def __init__(self, true: Clustering, found: Clustering) -> None:
        first, second = (self._read(clustering) for clustering in (true, found))
        self.n_true = len(first)
        self.rows = _incidence([rows for rows, _ in first + second])
        self.columns = _incidence([columns for _, columns in first + second])
        self.sizes = np.diff(self.rows.indptr).astype(np.int64) * np.diff(self.columns.indptr)

    @staticmethod
    def _read(clustering: Clustering) -> list[tuple[np.ndarray, np.ndarray]]:
        pairs = ((_positions(r, "rows"), _positions(d, "dimensions")) for r, d in clustering)
        return [(rows, columns) for rows, columns in pairs if len(rows) and len(columns)]

    def shared(self) -> np.ndarray:
        """(true, found): the cells that each two clusters have in common."""
        n = self.n_true
        rows, columns = ((one[:n] @ one[n:].T).toarray() for one in (self.rows, self.columns))
        return rows * columns

    def union(self) -> int:
        """A cell counts as often as the clustering that covers it more often does."""
        n, total = self.n_true, 0
        true, found = self.rows[:n], self.rows[n:]
        patterns, repeats = np.unique(self.columns.toarray().T, axis=0, return_counts=True)
        for users, n_columns in zip(patterns, repeats, strict=True):
            total += n_columns * np.maximum(true.T @ users[:n], found.T @ users[n:]).sum()
        return int(total)


def clustering_error(true: Clustering, found: Clustering) -> float:
    """CE: the share of covered cells left over by the best one-to-one matching of clusters.

    0 is best and 1 worst. Splitting or merging clusters counts against a result.
    """
    cells = _Cells(true, found)
    shared, union = cells.shared(), cells.union()
    matched = shared[linear_sum_assignment(shared, maximize=True)].sum()
    return float(union - matched) / max(union, 1)


def rnia(true: Clustering, found: Clustering) -> float:
    """Relative non-intersecting area: the share of covered cells that only one side covers.

    0 is best and 1 worst. It does not notice split or merged clusters.
    """
    cells = _Cells(true, found)
    union = cells.union()
    intersection = cells.sizes.sum() - union
    return float(union - intersection) / max(union, 1)


def e4sc(true: Clustering, found: Clustering) -> float:
    """The harmonic mean of two averages: of each true cluster's best F1 over cells with a found
    one, and of each found cluster's with a true one.

    1 is best and 0 worst. Every cluster counts alike, whatever its size.
    """
    cells = _Cells(true, found)
    shared, n = cells.shared(), cells.n_true
    if not shared.any():
        return float(not len(cells.sizes))
    f1 = 2 * shared / np.add.outer(cells.sizes[:n], cells.sizes[n:])
    recall, precision = f1.max(axis=1).mean(), f1.max(axis=0).mean()
    return float(2 * recall * precision / (recall + precision))


def class_ari(classes: np.ndarray, labels: np.ndarray) -> float:
    """The adjusted Rand index over the rows whose class is known, with each noise row alone.

    As one more cluster, noise would let a class that was lost score as found.

    Parameters
    ----------
    classes, labels : array of shape (n_rows,)
        The known answer and the one found. Below zero is unknown in one, and noise in the other.

    Examples
    --------
    >>> class_ari([0, 0, 1, 1, -1], [1, 1, 0, 0, 0]), class_ari([0, 0, 1, 1], [0, 0, -1, -1]) < 0.6
    (1.0, True)
    """
    from sklearn.metrics import adjusted_rand_score

    classes, labels = np.asarray(classes, np.int64), np.asarray(labels, np.int64)
    labels = np.where(labels < 0, labels.max() + 1 + np.arange(len(labels)), labels)
    with warnings.catch_warnings():  # that so many different labels may be measurements
        warnings.simplefilter("ignore", UserWarning)
        return float(adjusted_rand_score(classes[classes >= 0], labels[classes >= 0]))
