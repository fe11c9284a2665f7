"""Connected components, without the cost of a sparse matrix for each of many small graphs."""

import numpy as np

from isc_dask.kernels.jit import brief_kernel


@brief_kernel
def _connect(ends: np.ndarray, n_items: int) -> np.ndarray:
    roots, groups, n_groups = np.zeros(n_items, np.int64), np.zeros(n_items, np.int64), 0
    for item in range(n_items):
        roots[item] = item
    for pair in range(len(ends)):
        a, b = ends[pair, 0], ends[pair, 1]
        while roots[a] != a or roots[b] != b:
            roots[a], roots[b] = roots[roots[a]], roots[roots[b]]
            a, b = roots[a], roots[b]
        roots[max(a, b)] = min(a, b)
    for item in range(n_items):
        groups[item] = n_groups if roots[item] == item else groups[roots[item]]
        n_groups += roots[item] == item
    return groups


def groups_of(pairs: np.ndarray, n_items: int) -> np.ndarray:
    """Each item's group once these pairs are joined, numbered in the order of their first items."""
    return _connect(np.ascontiguousarray(pairs, np.int64), n_items)


def components(linked: np.ndarray) -> np.ndarray:
    """The same from a square matrix."""
    return groups_of(np.argwhere(linked), len(linked))
