"""Loops over rows as points in a view: nearest pieces, links and their sums.

Points are (columns, rows), with NaN for a missing value. They lie on a binary grid and weights
are whole numbers, so sums come out the same in any order of the rows.
"""

import numpy as np

from isc_dask.kernels.jit import fused_kernel, kernel

BLOCK = 256  # rows whose points and distances stay in a core's first cache
WHOLE = 32  # a row's weights are whole numbers that add up to about this
PIECE_BITS = 11  # a piece's number rides in the last bits of its distance
MOST_LINKS = 5  # of one row


@kernel
def _padded(centres: np.ndarray) -> np.ndarray:
    """With zeros up to a multiple of four, both ways."""
    padded = np.zeros(((len(centres) + 3) // 4 * 4, (centres.shape[1] + 3) // 4 * 4), np.float32)
    for piece in range(len(centres)):
        for at in range(centres.shape[1]):
            padded[piece, at] = centres[piece, at]
    return padded


@kernel
def _load(points: np.ndarray, first: int, block: np.ndarray) -> bool:
    """Copy the rows from `first` on into a flat block, and say whether any lacks a value."""
    lacking = False
    for at in range(len(points)):
        values, copies = points[at, first : first + BLOCK], block[at * BLOCK :]
        for row in range(len(values)):
            copies[row] = values[row]
            lacking |= values[row] != values[row]
    return lacking


@fused_kernel
def _add_squares(total: np.float32, values: tuple, centre: tuple, lacking: bool) -> np.float32:
    for at in range(4):
        step = values[at] - centre[at]
        step = np.float32(0) if lacking and step != step else step
        total += step * step
    return total


@fused_kernel
def _measure(block: np.ndarray, lacking: bool, centres: np.ndarray, squares: np.ndarray) -> None:
    """A block's squared distances from the first four centres, over the columns that a row has.

    Four columns of four centres stay in registers. Every block is full, so that a row is rounded
    alike wherever it lies.
    """
    for row in range(4 * BLOCK):
        squares[row] = 0
    for at in range(0, centres.shape[1], 4):
        x, c = block[at * BLOCK :], centres[:, at:]
        p, q = (c[0, 0], c[0, 1], c[0, 2], c[0, 3]), (c[1, 0], c[1, 1], c[1, 2], c[1, 3])
        r, s = (c[2, 0], c[2, 1], c[2, 2], c[2, 3]), (c[3, 0], c[3, 1], c[3, 2], c[3, 3])
        for row in range(BLOCK):
            values = x[row], x[row + BLOCK], x[row + 2 * BLOCK], x[row + 3 * BLOCK]
            squares[row] = _add_squares(squares[row], values, p, lacking)
            squares[row + BLOCK] = _add_squares(squares[row + BLOCK], values, q, lacking)
            squares[row + 2 * BLOCK] = _add_squares(squares[row + 2 * BLOCK], values, r, lacking)
            squares[row + 3 * BLOCK] = _add_squares(squares[row + 3 * BLOCK], values, s, lacking)


@kernel
def nearest_pieces(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest centre, or -1 if it has none of the columns, and its squared distance.

    Ties go to the first.
    """
    n_rows, padded = points.shape[1], _padded(centres)
    pieces, nearest = np.empty(n_rows + BLOCK, np.int32), np.empty(n_rows + BLOCK, np.float32)
    block, squares = np.zeros(padded.shape[1] * BLOCK, np.float32), np.empty(4 * BLOCK, np.float32)
    for first in range(0, n_rows, BLOCK):
        best, which, lacking = nearest[first:], pieces[first:], _load(points, first, block)
        for row in range(BLOCK):
            best[row], which[row] = 0 if lacking else np.inf, -1
        for cell in range(len(points) * BLOCK if lacking else 0):
            if block[cell] == block[cell]:
                best[cell % BLOCK] = np.inf
        for piece in range(len(centres)):
            if piece % 4 == 0:
                _measure(block, lacking, padded[piece:], squares)
            own = squares[piece % 4 * BLOCK :]
            for row in range(BLOCK):  # with no conditional store, which is slow
                closer = np.int32(np.int32(piece + 1) * (own[row] < best[row]) - 1)
                which[row], best[row] = max(which[row], closer), min(own[row], best[row])
    return pieces[:n_rows], nearest[:n_rows]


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
    """Add to `links[a, b]`, for a <= b, each row's weight on both; return its nearest piece.

    A row weighs each of its `n_links` nearest pieces by how much nearer it is than the next,
    whose squared distance is taken to be greater by the nearest piece's entry in `blurs`.
    It counts as often as that piece's entry in `says`.
    """
    mask, pieces = np.int32(2**PIECE_BITS - 1), np.empty(points.shape[1], np.int32)
    padded, ranked = _padded(centres), np.empty((MOST_LINKS + 1) * BLOCK, np.int32)
    block, squares = np.zeros(padded.shape[1] * BLOCK, np.float32), np.empty(4 * BLOCK, np.float32)
    keys = squares.view(np.int32)  # which sort as their floats do
    gains, weights = np.empty(n_links), np.empty(n_links, np.int64)
    for first in range(0, points.shape[1], BLOCK):
        lacking = _load(points, first, block)
        for at in range(len(ranked)):
            ranked[at] = 2**31 - 1
        for piece in range(len(centres)):
            if piece % 4 == 0:
                _measure(block, lacking, padded[piece:], squares)
            own = keys[piece % 4 * BLOCK :]
            for row in range(BLOCK):
                key = np.int32(own[row] & ~mask | piece)
                for rank in range(MOST_LINKS + 1):
                    held = ranked[rank * BLOCK + row]
                    ranked[rank * BLOCK + row], key = min(held, key), max(held, key)
        for row in range(min(BLOCK, points.shape[1] - first)):
            nearest = pieces[first + row] = ranked[row] & mask
            limit = np.int32(ranked[n_links * BLOCK + row] | mask).view(np.float32)
            total = 0.0
            for a in range(n_links):
                distance = np.int32(ranked[a * BLOCK + row] & ~mask).view(np.float32)
                gains[a] = limit + blurs[nearest] - distance
                total += gains[a]
            for a in range(n_links):
                weights[a] = int(WHOLE * gains[a] / total + 0.5)
                one = np.uint64(ranked[a * BLOCK + row] & mask)
                for b in range(a + 1):
                    other = np.uint64(ranked[b * BLOCK + row] & mask)
                    weight = says[nearest] * weights[a] * weights[b]
                    links[min(one, other), max(one, other)] += weight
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
            # Under -5 the odds would round to no weight.
            odds[group] = 1.0 if behind == 0 else np.exp(behind) if behind > -5 else 0.0
            total += odds[group]
        for group in range(len(scores)):
            if odds[group] > 0:
                weight = np.rint(WHOLE * odds[group] / total)
                weights[group] += weight
                for at in range(len(points)):
                    sums[group, at] += weight * points[at, row]
    return weights, sums
