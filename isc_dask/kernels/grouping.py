"""From codes to points in a view, and from points to groups and leaves.

Points are (columns, rows), with NaN for a missing value.
"""

import numpy as np

from isc_dask.kernels.jit import kernel

BLOCK = 256  # rows whose points and distances stay in a core's first cache


@kernel
def look_up(codes: np.ndarray, columns: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    points = np.empty((len(columns), len(codes)), np.float32)
    for first in range(0, len(codes), BLOCK):
        some = codes[first : first + BLOCK]
        for at in range(len(columns)):
            column, table, placed = np.uint64(columns[at]), coordinates[at], points[at, first:]
            for row in range(len(some)):
                placed[row] = table[some[row, column]]
    return points


@kernel
def multiply(weights: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`weights @ points` with NaN as zero. BLAS might round a row by its place in the block."""
    products = np.zeros((len(weights), points.shape[1]), np.float32)
    for first in range(0, points.shape[1], BLOCK):
        for out in range(len(weights)):
            totals = products[out, first : first + BLOCK]
            for at in range(len(points)):
                weight, values = weights[out, at], points[at, first:]
                for row in range(len(totals)):
                    value = values[row]
                    totals[row] += weight * value if value == value else np.float32(0)
    return products


@kernel
def best_two(scores: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of `scores` (groups, rows) plus `offsets`, each row's best two groups and their scores."""
    groups = np.empty((2, scores.shape[1]), np.int32)
    best = np.empty((2, scores.shape[1]), np.float32)
    winner, rival, top, second = groups[0], groups[1], best[0], best[1]
    for row in range(scores.shape[1]):
        winner[row] = rival[row] = 0
        top[row] = second[row] = -np.inf
    for group in range(len(scores)):
        own, offset = scores[group], offsets[group]
        for row in range(len(own)):
            score = own[row] + offset
            wins, places = score > top[row], score > second[row]
            rival[row] = winner[row] if wins else np.int32(group) if places else rival[row]
            second[row] = max(second[row], min(score, top[row]))
            winner[row] = np.int32(group) if wins else winner[row]
            top[row] = max(score, top[row])
    return groups, best


@kernel
def nearest_in_group(
    points: np.ndarray, groups: np.ndarray, starts: np.ndarray, centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest of its group's centres, `starts[g]` up to `starts[g + 1]`."""
    leaves, nearest = np.empty(len(groups), np.int32), np.empty(len(groups), np.float32)
    rows = np.empty(len(groups) + 1, np.uint32)
    for group in range(len(starts) - 1):
        n_rows = 0
        for row in range(len(groups)):
            rows[n_rows] = row
            n_rows += groups[row] == group
        own = np.empty((len(points), n_rows), np.float32)
        for at in range(len(points)):
            values, gathered = points[at], own[at]
            for row in range(n_rows):
                gathered[row] = values[rows[row]]
        best, distances = np.full(n_rows, np.inf, np.float32), np.empty(n_rows, np.float32)
        which = np.full(n_rows, starts[group] - 1, np.int32)
        for leaf in range(starts[group], starts[group + 1]):
            distances[:] = 0
            for at in range(len(points)):
                values, centre = own[at], centres[leaf, at]
                for row in range(n_rows):
                    distances[row] += (values[row] - centre) * (values[row] - centre)
            for row in range(n_rows):
                closer = distances[row] < best[row]
                which[row] = np.int32(leaf) if closer else which[row]
                best[row] = distances[row] if closer else best[row]
        for row in range(n_rows):
            leaves[rows[row]], nearest[rows[row]] = which[row], best[row]
    return leaves, nearest
