"""Loops over rows as points in a view: nearest pieces, links and their sums.

Points are (columns, rows), with NaN for a missing value. They lie on a binary grid and weights
are whole numbers, so sums come out the same in any order of the rows.
"""

import numpy as np

from isc_dask.kernels.jit import kernel

BLOCK = 256  # rows whose points and distances stay in a core's first cache
WHOLE = 32  # a row's weights are whole numbers that add up to about this
PIECE_BITS = 11  # a piece's number rides in the last bits of its distance


@kernel
def _square(step: np.float32) -> np.float32:
    return step * step if step == step else np.float32(0)


@kernel
def _measure(points: np.ndarray, first: int, centre: np.ndarray, distances: np.ndarray) -> None:
    """Squared distances of the rows from `first` on, over the columns that each has."""
    for row in range(len(distances)):
        distances[row] = 0
    n_fours = len(points) // 4 * 4
    for at in range(0, n_fours, 4):  # four columns for each load and store of a distance
        a, b = points[at, first:], points[at + 1, first:]
        c, d = points[at + 2, first:], points[at + 3, first:]
        p, q, r, s = centre[at], centre[at + 1], centre[at + 2], centre[at + 3]
        for row in range(len(distances)):
            total = distances[row] + _square(a[row] - p) + _square(b[row] - q)
            distances[row] = total + _square(c[row] - r) + _square(d[row] - s)
    for at in range(n_fours, len(points)):
        a, p = points[at, first:], centre[at]
        for row in range(len(distances)):
            distances[row] += _square(a[row] - p)


@kernel
def nearest_pieces(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest centre, or -1 if it has none of the columns, and its squared distance.

    Ties go to the first.
    """
    pieces, nearest = np.empty(points.shape[1], np.int32), np.empty(points.shape[1], np.float32)
    scratch = np.empty(BLOCK, np.float32)
    for first in range(0, points.shape[1], BLOCK):
        best, which = nearest[first : first + BLOCK], pieces[first : first + BLOCK]
        distances = scratch[: len(best)]
        for row in range(len(best)):
            best[row], which[row] = 0, -1
        for at in range(len(points)):
            values = points[at, first:]
            for row in range(len(best)):
                best[row] = np.inf if values[row] == values[row] else best[row]
        for piece in range(len(centres)):
            _measure(points, first, centres[piece], distances)
            for row in range(len(best)):
                closer = distances[row] < best[row]
                which[row] = np.int32(piece) if closer else which[row]
                best[row] = distances[row] if closer else best[row]
    return pieces, nearest


@kernel
def sum_moments(points: np.ndarray, pieces: np.ndarray, moments: np.ndarray) -> None:
    """Add up (columns, pieces, [count, sum, sum of squares]) over the present values."""
    for at in range(len(points)):
        values, sums = points[at], moments[at]
        for row in range(len(pieces)):
            value, piece = np.float64(values[row]), pieces[row]
            if piece >= 0 and value == value:
                sums[piece, 0] += 1
                sums[piece, 1] += value
                sums[piece, 2] += value * value


@kernel
def link_pieces(
    points: np.ndarray,
    centres: np.ndarray,
    blurs: np.ndarray,
    says: np.ndarray,
    n_links: int,
    links: np.ndarray,
) -> np.ndarray:
    """Add to `links[a, b]` each row's weight on piece a times that on b; return its nearest.

    A row weighs each of its `n_links` nearest pieces by how much nearer it is than the next,
    whose squared distance is taken to be greater by the nearest piece's entry in `blurs`.
    It counts as often as that piece's entry in `says`.
    """
    mask, pieces = np.int32(2**PIECE_BITS - 1), np.empty(points.shape[1], np.int32)
    scratch, ranked = np.empty(BLOCK, np.float32), np.empty((n_links + 1, BLOCK), np.int32)
    gains, weights = np.empty(n_links), np.empty(n_links, np.int64)
    for first in range(0, points.shape[1], BLOCK):
        distances = scratch[: min(BLOCK, points.shape[1] - first)]
        keys = distances.view(np.int32)  # which sort as their floats do
        for rank in range(n_links + 1):
            for row in range(BLOCK):
                ranked[rank, row] = 2**31 - 1
        for piece in range(len(centres)):
            _measure(points, first, centres[piece], distances)
            for row in range(len(keys)):
                keys[row] = keys[row] & ~mask | np.int32(piece)
            for rank in range(n_links + 1):
                held = ranked[rank]
                for row in range(len(keys)):
                    held[row], keys[row] = min(held[row], keys[row]), max(held[row], keys[row])
        for row in range(len(keys)):
            pieces[first + row] = ranked[0, row] & mask
            limit = np.int32(ranked[n_links, row] | mask).view(np.float32)
            total = 0.0
            for a in range(n_links):
                distance = np.int32(ranked[a, row] & ~mask).view(np.float32)
                gains[a] = limit + blurs[ranked[0, row] & mask] - distance
                total += gains[a]
            for a in range(n_links):
                weights[a] = int(WHOLE * gains[a] / total + 0.5)
            for a in range(n_links):
                weight = says[ranked[0, row] & mask] * weights[a]
                for b in range(n_links):
                    links[ranked[a, row] & mask, ranked[b, row] & mask] += weight * weights[b]
    return pieces


@kernel
def sum_shares(
    points: np.ndarray, scores: np.ndarray, offsets: np.ndarray, best: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Share each row among the groups by its odds; return their weights and weighted sums."""
    weights, sums = np.zeros(len(scores)), np.zeros((len(scores), len(points)))
    odds = np.empty(len(scores))
    for row in range(points.shape[1]):
        total = 0.0
        for group in range(len(scores)):
            behind = scores[group, row] + offsets[group] - best[row]
            odds[group] = np.exp(behind) if behind > -5 else 0.0  # less would round to no weight
            total += odds[group]
        for group in range(len(scores)):
            if odds[group] > 0:
                weight = np.rint(WHOLE * odds[group] / total)
                weights[group] += weight
                for at in range(len(points)):
                    sums[group, at] += weight * points[at, row]
    return weights, sums
