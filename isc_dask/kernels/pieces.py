"""Loops over rows as points in a subspace: nearest pieces, moments and projections.

Coordinates lie on a grid of 1/256, so their sums and products add up exactly in any order.
NaN is a missing value.
"""

import numpy as np

from isc_dask.kernels.jit import kernel

# A row that lacks more of an axis than this would land between the groups and blur their valley.
MOST_MISSING = 0.25


@kernel
def look_up(codes: np.ndarray, columns: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    points = np.empty((len(codes), len(columns)), np.float32)
    for row in range(len(codes)):
        for at in range(len(columns)):
            points[row, at] = coordinates[at, codes[row, columns[at]]]
    return points


@kernel
def nearest_pieces(
    points: np.ndarray,
    centres: np.ndarray,
    groups: np.ndarray,
    barred: np.ndarray,
    pieces: np.ndarray,
    nearest: np.ndarray,
) -> None:
    """Each point's nearest of centres (columns, pieces), or -1 if it has none of the columns.

    If `barred` is not empty, a point passes over the pieces whose group is its entry there.
    """
    block = 256
    values = np.empty((points.shape[1], block), np.float32)
    distances = np.empty(block, np.float32)
    for first in range(0, len(points), block):
        n = min(block, len(points) - first)
        best, which, own = nearest[first : first + n], pieces[first : first + n], barred[first:]
        for row in range(n):
            best[row], which[row] = 0, -1
            for at in range(points.shape[1]):
                values[at, row] = points[first + row, at]
                best[row] = np.inf if values[at, row] == values[at, row] else best[row]
        for piece in range(centres.shape[1]):
            for row in range(n):
                distances[row] = 0
            for row in range(min(n, len(own))):
                distances[row] = np.float32(np.inf) if own[row] == groups[piece] else np.float32(0)
            for at in range(points.shape[1]):
                centre = centres[at, piece]
                for row in range(n):
                    step = values[at, row] - centre
                    distances[row] += step * step if step == step else np.float32(0)
            for row in range(n):
                closer = distances[row] < best[row]
                which[row] = np.int32(piece) if closer else which[row]
                best[row] = distances[row] if closer else best[row]


@kernel
def sum_moments(points: np.ndarray, pieces: np.ndarray, moments: np.ndarray) -> None:
    """Add up (pieces, [count, sum, sum of squares], columns) over the present values."""
    for row in range(len(points)):
        if pieces[row] >= 0:
            piece = np.uint64(pieces[row])
            for at in range(points.shape[1]):
                value = np.float64(points[row, at])
                if value == value:
                    moments[piece, 0, at] += 1
                    moments[piece, 1, at] += value
                    moments[piece, 2, at] += value * value


@kernel
def _project(point: np.ndarray, axis: np.ndarray, fill: np.ndarray) -> float:
    """The point's place along the axis, with `fill` for what it lacks; NaN if that is too much."""
    place = lacking = whole = 0.0
    for at in range(len(point)):
        weight = axis[at] * axis[at]
        whole += weight
        if point[at] == point[at]:
            place += axis[at] * point[at]
        else:
            place += axis[at] * fill[at]
            lacking += weight
    return place if lacking <= MOST_MISSING * whole else np.nan


@kernel
def count_projections(
    points: np.ndarray,
    groups: np.ndarray,
    starts: np.ndarray,
    lines: np.ndarray,
    offsets: np.ndarray,
    axes: np.ndarray,
    fills: np.ndarray,
    histograms: np.ndarray,
) -> None:
    """Count the rows of group `g` along each of `lines[starts[g]:starts[g + 1]]`.

    A row falls in bin `axes[line] @ row + offset`, and is left out if there is no such bin.
    """
    for row in range(len(points)):
        if groups[row] >= 0:
            complete = True
            for column in range(points.shape[1]):
                complete &= points[row, column] == points[row, column]
            for at in range(starts[groups[row]], starts[groups[row] + 1]):
                line, place = np.uint64(lines[at]), 0.0
                if complete:
                    for column in range(points.shape[1]):
                        place += axes[line, column] * points[row, column]
                else:
                    place = _project(points[row], axes[line], fills[line])
                place += offsets[at]
                if 0 <= place < histograms.shape[1]:
                    histograms[line, int(place)] += 1


@kernel
def count_balls(
    points: np.ndarray,
    centres: np.ndarray,
    pairs: np.ndarray,
    lengths: np.ndarray,
    radius: float,
    counts: np.ndarray,
) -> None:
    """Count complete rows in balls spaced evenly from one of a pair of centres to the other.

    `centres` is (columns, pieces). `lengths` and `radius` are squared.
    """
    n_pieces, spacing = centres.shape[1], 1 / (counts.shape[1] - 1)
    links, n_links = np.empty((n_pieces, len(pairs)), np.uint32), np.zeros(n_pieces, np.uint32)
    reaches, distances = np.zeros(n_pieces), np.empty(n_pieces, np.float32)
    for link in range(len(pairs)):
        for piece in pairs[link]:
            links[piece, n_links[piece]] = link
            n_links[piece] += 1
            reaches[piece] = max(reaches[piece], radius + lengths[link] / 4)
    for row in range(len(points)):
        for piece in range(n_pieces):
            distances[piece] = 0
        for at in range(points.shape[1]):
            for piece in range(n_pieces):
                distances[piece] += (points[row, at] - centres[at, piece]) ** 2
        for piece in range(n_pieces):
            for at in range(n_links[piece] if distances[piece] < reaches[piece] else 0):
                link = links[piece, at]
                first, second = distances[pairs[link, 0]], distances[pairs[link, 1]]
                if pairs[link, int(second < first)] == piece:  # once, from the nearer end
                    for ball in range(counts.shape[1]):
                        t = ball * spacing
                        squared = (1 - t) * first + t * second - t * (1 - t) * lengths[link]
                        counts[link, ball] += squared < radius


@kernel
def settle_borders(
    points: np.ndarray, rivals: np.ndarray, axes: np.ndarray, cuts: np.ndarray, groups: np.ndarray
) -> None:
    """Move a row to its rival group if it lies past their valley."""
    for row in range(len(points)):
        own, rival = groups[row], rivals[row]
        if own >= 0 and rival >= 0:
            place = 0.0
            for at in range(points.shape[1]):
                place += axes[own, rival, at] * points[row, at]
            if place > cuts[own, rival]:  # false for a row with missing values
                groups[row] = rival
