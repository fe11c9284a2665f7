"""From codes to points in a view, and from points to groups and leaves.

Points are (columns, rows), with NaN for a missing value. Each row goes through the same sums in
the same order, so its result does not depend on the rows beside it. Slices and allocations are
slow to compile, so the loops have neither.
"""

import numpy as np

from isc_dask.kernels.jit import fused_kernel, kernel

BLOCK = 256  # rows whose points and distances stay in a core's first cache
BATCH = 64  # rows of one group that are measured together
SLACK = np.float32(1.0001)  # far more than rounding can add to a sum of squares
ZERO = np.float32(0)
LINE = 64  # bytes in a cache line


def _aligned(n_rows: int, n_columns: int) -> np.ndarray:
    """An empty array that starts on a cache line: a vector across two costs two loads."""
    spare = np.empty(n_rows * n_columns + LINE // 4, np.float32)
    first = -spare.__array_interface__["data"][0] % LINE // 4
    return spare[first : first + n_rows * n_columns].reshape(n_rows, n_columns)


@kernel
def _look_up(
    codes: np.ndarray, columns: np.ndarray, coordinates: np.ndarray, points: np.ndarray
) -> None:
    for first in range(0, len(codes), BLOCK):
        for at in range(len(columns)):
            column = np.uint64(columns[at])
            for row in range(np.uint64(first), np.uint64(min(first + BLOCK, len(codes)))):
                points[at, row] = coordinates[at, codes[row, column]]


def look_up(codes: np.ndarray, columns: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    points = _aligned(len(columns), len(codes))
    _look_up(codes, columns, coordinates, points)
    return points


@fused_kernel
def _multiply(weights: np.ndarray, points: np.ndarray, products: np.ndarray) -> None:
    """Four outputs and four inputs at a time make sixteen products for twelve loads and stores."""
    last, n_rows = len(points) - 1, points.shape[1]
    for first in range(0, n_rows, BLOCK):
        for out in range(len(weights)):
            p, q, r, s = products[out, 0], products[out, 1], products[out, 2], products[out, 3]
            for step in range(weights.shape[1]):
                at, w = 4 * step, weights[out, step]
                aa, bb = points[at], points[min(at + 1, last)]
                cc, dd = points[min(at + 2, last)], points[min(at + 3, last)]
                pa, pb, pc, pd, qa, qb, qc, qd = w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]
                ra, rb, rc, rd = w[8], w[9], w[10], w[11]
                sa, sb, sc, sd = w[12], w[13], w[14], w[15]
                for row in range(np.uint64(first), np.uint64(min(first + BLOCK, n_rows))):
                    a, b, c, d = aa[row], bb[row], cc[row], dd[row]
                    a, b = a if a == a else ZERO, b if b == b else ZERO
                    c, d = c if c == c else ZERO, d if d == d else ZERO
                    p[row] = p[row] + pa * a + pb * b + pc * c + pd * d
                    q[row] = q[row] + qa * a + qb * b + qc * c + qd * d
                    r[row] = r[row] + ra * a + rb * b + rc * c + rd * d
                    s[row] = s[row] + sa * a + sb * b + sc * c + sd * d


def multiply(weights: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`weights @ points` with NaN as zero. BLAS might round a row by its place in the block."""
    (n_out, n_in), n_rows = weights.shape, points.shape[1]
    outs, steps = -(-n_out // 4), -(-n_in // 4)
    padded = np.zeros((4 * outs, 4 * steps), np.float32)
    padded[:n_out, :n_in] = weights
    squares = padded.reshape(outs, 4, steps, 4).swapaxes(1, 2).copy().reshape(outs, steps, 16)
    products = _aligned(4 * outs, n_rows)
    products.fill(0)
    _multiply(squares, points, products.reshape(outs, 4, n_rows))
    return products[:n_out]


@kernel
def _best_two(
    scores: np.ndarray, offsets: np.ndarray, groups: np.ndarray, best: np.ndarray
) -> None:
    for group in range(len(scores)):
        offset, name = offsets[group], np.int32(group)
        for row in range(scores.shape[1]):  # with no conditional store, which is slow
            score, high, low = scores[group, row] + offset, best[0, row], best[1, row]
            first, second = np.int32(-(score > high)), np.int32(-(score > low))
            winner, rival = groups[0, row], groups[1, row]
            groups[0, row] = max(winner, np.int32(name & first))
            groups[1, row] = rival & ~second | name & second & ~first | winner & first
            best[0, row], best[1, row] = max(score, high), max(min(score, high), low)


def best_two(scores: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of `scores` (groups, rows) plus `offsets`, each row's best two groups and their scores."""
    groups, best = _aligned(2, scores.shape[1]).view(np.int32), _aligned(2, scores.shape[1])
    groups[:], best[:] = 0, -np.inf
    _best_two(scores, offsets, groups, best)
    return groups, best


@kernel
def _sort_rows(groups: np.ndarray, starts: np.ndarray, order: np.ndarray) -> None:
    for row in range(len(groups)):
        starts[np.uint32(groups[row] + 2)] += 1
    for place in range(2, len(starts)):
        starts[place] += starts[place - 1]
    for row in range(len(groups)):
        slot = np.uint32(groups[row] + 1)
        order[starts[slot]] = row
        starts[slot] += 1


def _sorted_rows(groups: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows by group, and where each group's start and the last one's end."""
    starts, order = np.zeros(n_groups + 2, np.uint32), np.empty(len(groups), np.uint32)
    _sort_rows(groups, starts, order)
    return order, starts[:-1]


@fused_kernel
def _list_candidates(
    points: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    axes: np.ndarray,
    gaps: np.ndarray,
    listed: np.ndarray,
    firsts: np.ndarray,
) -> None:
    """For each group, list the centres that may be nearest somewhere in the box around its rows.

    `axes` is the centres as (columns, centres).
    """
    n_listed = np.uint64(0)
    for group in range(len(starts) - 1):
        n_centres = axes.shape[1] if starts[group] < starts[group + 1] else 0
        for at in range(len(axes)):
            low, high = np.float32(np.inf), np.float32(-np.inf)
            for place in range(starts[group], starts[group + 1]):
                value = points[at, order[place]]
                low, high = value if value < low else low, value if value > high else high
            for leaf in range(n_centres):
                below, above = low - axes[at, leaf], axes[at, leaf] - high
                least, most = below if below > above else above, above if below > above else below
                least = least if least > 0 else ZERO
                gaps[0, leaf] = least * least + (gaps[0, leaf] if at else ZERO)
                gaps[1, leaf] = most * most + (gaps[1, leaf] if at else ZERO)
        bound = np.int32(2**31 - 1)
        for leaf in range(n_centres):
            bound = min(bound, np.float32(gaps[1, leaf]).view(np.int32))  # sorts as the float does
        reach = np.int32(bound).view(np.float32) * SLACK
        for leaf in range(n_centres):
            listed[n_listed] = leaf
            n_listed += np.uint64(gaps[0, leaf] <= reach)
        firsts[group + 1] = n_listed


@fused_kernel
def _nearest_listed(
    points: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    centres: np.ndarray,
    listed: np.ndarray,
    firsts: np.ndarray,
    own: np.ndarray,
    which: np.ndarray,
    leaves: np.ndarray,
    nearest: np.ndarray,
) -> None:
    """`own` and `centres` are padded with zeros to whole fours of columns."""
    distances, best = own[-1], own[-2]
    for group in range(len(starts) - 1):
        for first in range(starts[group], starts[group + 1], BATCH):
            n_rows = min(BATCH, starts[group + 1] - first)
            for at in range(len(points)):
                for row in range(n_rows):
                    own[at, row] = points[at, order[np.uint64(first + row)]]
            for row in range(BATCH):
                best[row], which[row] = np.inf, -1
            for place in range(firsts[group], firsts[group + 1]):
                leaf = listed[place]
                for step in range(centres.shape[1]):
                    at, centre = 4 * step, centres[leaf, step]
                    p, q, r, s = centre[0], centre[1], centre[2], centre[3]
                    for row in range(BATCH):
                        a, b = own[at, row] - p, own[at + 1, row] - q
                        c, d = own[at + 2, row] - r, own[at + 3, row] - s
                        total = distances[row] if step else ZERO
                        distances[row] = total + a * a + b * b + c * c + d * d
                for row in range(BATCH):
                    distance, least = distances[row], best[row]
                    closer = np.int32(np.int32(leaf + 1) * (distance < least) - 1)
                    which[row], best[row] = max(which[row], closer), min(least, distance)
            for row in range(n_rows):
                one = order[np.uint64(first + row)]
                leaves[one], nearest[one] = which[row], best[row]


def _nearest(
    points: np.ndarray,
    by_group: tuple[np.ndarray, np.ndarray],
    centres: np.ndarray,
    listed: np.ndarray,
    firsts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    (n_columns, n_rows), steps = points.shape, -(-len(points) // 4)
    padded = np.zeros((len(centres), steps, 4), np.float32)
    padded.reshape(len(centres), -1)[:, :n_columns] = centres
    own, which = _aligned(4 * steps + 2, BATCH), _aligned(1, BATCH)[0].view(np.int32)
    own.fill(0)
    leaves, nearest = np.empty(n_rows, np.int32), np.empty(n_rows, np.float32)
    _nearest_listed(points, *by_group, padded, listed, firsts, own, which, leaves, nearest)
    return leaves, nearest


def nearest_in_group(
    points: np.ndarray, groups: np.ndarray, firsts: np.ndarray, centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest centre from `firsts[g]` up to `firsts[g + 1]`, and its squared distance.

    Ties go to the first, and a row that lacks a value gets -1.
    """
    by_group, listed = _sorted_rows(groups, len(firsts) - 1), np.arange(len(centres), dtype="u2")
    return _nearest(points, by_group, centres, listed, firsts.astype(np.uint32))


def nearest_by_cell(
    points: np.ndarray, cells: np.ndarray, n_cells: int, centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same among all centres. Any `cells` will do; it is quick if their rows lie together."""
    by_cell = _sorted_rows(cells, n_cells)
    listed, firsts = np.empty(n_cells * len(centres) + 1, np.uint16), np.zeros(n_cells + 1, "u4")
    _list_candidates(points, *by_cell, centres.T.copy(), _aligned(2, len(centres)), listed, firsts)
    return _nearest(points, by_cell, centres, listed, firsts)
