"""Slide windows along histograms to find bumps, valleys and DBSCAN's dense runs.

Bins differ in width, so every comparison is between densities.
"""

import math

import numpy as np

from isc_dask.kernels.jit import brief_kernel, kernel

# On a bell, a lognormal or an exponential peak, log density falls at least as fast from flank to
# outer flank as from centre to flank. A bump must fall this many times faster at first.
PLATEAU_STEP = 1.5
# Flanks under this share of the bump count as empty, however their own tail falls off.
NEGLIGIBLE = 0.05


@brief_kernel
def excess_z(rows: float, width: float, other_rows: float, other_width: float) -> float:
    """Signed root of the Poisson likelihood ratio for two windows having one density."""
    if width <= 0 or other_width <= 0 or rows + other_rows <= 0:
        return 0.0
    density = (rows + other_rows) / (width + other_width)
    gain = 0.0
    if rows > 0:
        gain += rows * math.log(rows / (density * width))
    if other_rows > 0:
        gain += other_rows * math.log(other_rows / (density * other_width))
    z = math.sqrt(max(2 * gain, 0.0))
    return z if rows > density * width else -z


@kernel
def _windows(n_bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Starts and stops of windows that grow by about half and slide by a quarter of their width.

    Wide ones take smaller steps, since a cluster that holds most rows takes most bins too.
    """
    starts, stops = np.empty(9 * n_bins + 600, np.uint16), np.empty(9 * n_bins + 600, np.uint16)
    count, width = np.uint64(0), 1
    while width <= max(n_bins * 7 // 8, 1):
        stride = max(min((width + 2) // 4, n_bins // 24), 1)
        for start in range(0, n_bins - width + stride, stride):
            starts[count] = min(start, n_bins - width)
            stops[count] = min(start, n_bins - width) + width
            count += np.uint64(1)
        width += max(min(int(width * 0.45), n_bins // 12), 1)
    return starts[:count], stops[:count]


@kernel
def _flank(edges: np.ndarray, n_bins: int, places: np.ndarray, shares: np.ndarray) -> int:
    """Write one column's windows for `flank_windows`, and return their number."""
    starts, stops = _windows(n_bins)
    count, ends = 0, np.zeros(4, np.int64)
    for w in range(len(starts)):
        low, high = edges[starts[w]], edges[stops[w]]
        if high <= low:
            continue
        for side in range(4):
            steps = 2 if side == 0 or side == 3 else 1
            far = low - steps * (high - low) if side < 2 else high + steps * (high - low)
            far, at = min(max(far, edges[0]), edges[n_bins]), ends[side]
            while at > 0 and edges[at] > far:
                at -= 1
            while at < n_bins - 1 and edges[at + 1] <= far:
                at += 1
            places[count, side] = ends[side] = at
            shares[count, side] = (far - edges[at]) / max(edges[at + 1] - edges[at], 1e-300)
            shares[count, 4 + side] = (low - far if side < 2 else far - high) / (high - low)
        places[count, 4], places[count, 5] = starts[w], stops[w]
        # Without room on both sides, a bump cannot be told from the top of a slope.
        left, right = shares[count, 5], shares[count, 6]
        count += left + right >= 1 and min(left, right) > 0.1
    return count


@kernel
def flank_windows(
    edges: np.ndarray, n_bins: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each column's windows begin, and the windows, with two flanks of their width a side.

    Rows of `places`: the bins in which the outer left, left, right and outer right flanks end,
    then start and stop. Rows of `shares`: the share of each of those four bins that lies below
    the end, then how far each end is from the window, in its widths.
    """
    firsts, most = np.zeros(len(n_bins) + 1, np.int64), 0
    for column in range(len(n_bins)):
        most += len(_windows(n_bins[column])[0])
    places, shares = np.empty((most, 6), np.uint16), np.empty((most, 8), np.float32)
    for column in range(len(n_bins)):
        first = firsts[column]
        count = _flank(edges[column], n_bins[column], places[first:], shares[first:])
        firsts[column + 1] = first + count
    return firsts, places, shares


@kernel
def _standing_windows(
    row: np.ndarray,
    running: np.ndarray,
    places: np.ndarray,
    shares: np.ndarray,
    least_z: float,
    passed: np.ndarray,
) -> int:
    """List the windows that stand on a plateau, as in `find_bumps`, and return their number."""
    total, n_passed = running[-1], 0
    fewest = least_z**2 / (2 * math.log(3))  # rows that reach this z between empty flanks
    for w in range(len(places) if total >= fewest else 0):
        before, through = running[places[w, 4]], running[places[w, 5]]
        if through - before < fewest:
            continue
        left = before - running[places[w, 1]] - shares[w, 1] * row[places[w, 1]]
        right = running[places[w, 2]] + shares[w, 2] * row[places[w, 2]] - through
        inside, span = through - before, shares[w, 5] + shares[w, 6]
        excess = max(inside * span - left - right, 0.0)
        # The normal approximation overstates z, so it can rule windows out cheaply.
        if excess * excess <= least_z**2 * span * (left + right + inside / 2 + 1):
            continue
        # On a hillside one flank may be the higher, but only if the hill is seen to go on.
        slack = 2 if min(shares[w, 4], shares[w, 7]) > 1.25 else 1
        if slack * inside * shares[w, 5] < left or slack * inside * shares[w, 6] < right:
            continue
        # A window around the column's whole hill has no plateau, only the hill's tails.
        if 2 * inside > total and left + right > (total - inside) / 2:
            continue
        fall = outer_fall = 1.0
        floor = 1 + NEGLIGIBLE * inside
        for side in (0, 3):
            if shares[w, 4 + side] > 1.25:
                end = running[places[w, side]] + shares[w, side] * row[places[w, side]]
                near, both = (right, end - through) if side else (left, before - end)
                outer = (both - near) / (shares[w, 4 + side] - 1)
                fall *= (inside + floor) / (near + floor)
                outer_fall *= (near + floor) / (outer + floor)
        if fall > max(outer_fall, 1.0) ** PLATEAU_STEP:
            passed[n_passed, 0] = excess_z(inside, 1.0, left + right, np.float64(span))
            passed[n_passed, 1], passed[n_passed, 2] = places[w, 4], places[w, 5]
            passed[n_passed, 3], passed[n_passed, 4] = inside, (left + right) / span
            n_passed += 1
    return n_passed


@kernel
def _pick_best(passed: np.ndarray, least_z: float, found: np.ndarray) -> None:
    for pick in range(len(found) if len(passed) else 0):
        best = 0
        for w in range(len(passed)):
            best = w if passed[w, 0] > passed[best, 0] else best
        if passed[best, 0] < least_z:
            break
        for item in range(5):
            found[pick, item] = passed[best, item]
        for w in range(len(passed)):
            if passed[w, 1] < passed[best, 2] and passed[w, 2] > passed[best, 1]:
                passed[w, 0] = 0.0


@kernel
def find_bumps(
    counts: np.ndarray,
    usable: np.ndarray,
    first_column: int,
    firsts: np.ndarray,
    places: np.ndarray,
    shares: np.ndarray,
    least_z: float,
    found: np.ndarray,
) -> None:
    """Find each column's most significant windows that stand on a plateau and do not overlap.

    `counts` is (regions, columns, bins), and the windows are those of the columns from
    `first_column` on. `found` is (regions, columns, wanted, 5), zeroed, and where `usable` gets
    z, start, stop, rows inside and rows expected from the plateau.
    """
    running, passed = np.zeros(counts.shape[2] + 1), np.empty((9 * counts.shape[2] + 600, 5))
    for at in range(len(firsts) - 1):
        column, own = first_column + at, slice(firsts[at], firsts[at + 1])
        for region in range(len(counts)):
            if usable[region, column]:
                row, total = counts[region, column], 0.0
                for code in range(len(row)):
                    total += row[code]
                    running[code + 1] = total
                n_passed = _standing_windows(
                    row, running, places[own], shares[own], least_z, passed
                )
                _pick_best(passed[:n_passed], least_z, found[region, column])


@kernel
def _best_peaks(ends: np.ndarray, safe: np.ndarray, n_bins: int, direction: int) -> np.ndarray:
    """For each edge, the safest window that lies wholly before it in this direction, or -1."""
    best, heights = np.full(n_bins + 1, -1), np.zeros(n_bins + 1)
    for w in range(len(ends)):
        higher = safe[w] > heights[ends[w]]
        best[ends[w]] = w if higher else best[ends[w]]
        heights[ends[w]] = safe[w] if higher else heights[ends[w]]
    for step in range(1, n_bins + 1):
        at = step if direction > 0 else n_bins - step
        if heights[at - direction] > heights[at]:
            best[at], heights[at] = best[at - direction], heights[at - direction]
    return best


@kernel
def find_valleys(
    counts: np.ndarray,
    edges: np.ndarray,
    n_bins: np.ndarray,
    depth: float,
    least_z: float,
    found: np.ndarray,
) -> None:
    """Find in each histogram the most significant window under `depth` of a peak on each side.

    `found` is (histograms, 4), zeroed, and gets z, start, stop and the density ratio if that z
    is over `least_z`.
    """
    for which in range(len(counts)):
        n, edge = n_bins[which], edges[which]
        starts, stops = _windows(n)
        running = np.zeros(n + 1)
        for at in range(n):
            running[at + 1] = running[at] + counts[which, at]
        rows, widths = np.empty(len(starts)), np.empty(len(starts))
        for w in range(len(starts)):
            rows[w] = running[stops[w]] - running[starts[w]]
            widths[w] = edge[stops[w]] - edge[starts[w]]
        # A peak is chosen by a density that chance is unlikely to have raised.
        densities, safe = np.empty(len(starts)), np.empty(len(starts))
        for w in range(len(starts)):
            densities[w] = rows[w] / widths[w] if widths[w] > 0 else np.inf
            safe[w] = (rows[w] - 2.5 * math.sqrt(max(rows[w], 0.0))) / widths[w]
            safe[w] = safe[w] if widths[w] > 0 else 0.0
        lefts, rights = _best_peaks(stops, safe, n, 1), _best_peaks(starts, safe, n, -1)
        best = least_z
        for w in range(len(starts)):
            left, right = lefts[starts[w]], rights[stops[w]]
            if left < 0 or right < 0:
                continue
            lower = np.uint64(left if densities[left] < densities[right] else right)
            # Twice Pearson's statistic is above z squared, so it rules windows out cheaply.
            gap = (densities[lower] - densities[w]) * widths[w]
            pearson = gap * gap * (widths[lower] / widths[w]) / (rows[lower] + rows[w])
            ratio = densities[w] / densities[lower]
            if 2 * pearson > best * best and ratio < depth:
                z = min(
                    excess_z(rows[left], widths[left], rows[w], widths[w]),
                    excess_z(rows[right], widths[right], rows[w], widths[w]),
                )
                if z > best:
                    found[which, 0] = best = z
                    found[which, 1], found[which, 2], found[which, 3] = starts[w], stops[w], ratio


@kernel
def neighbour_counts(values: np.ndarray, counts: np.ndarray, eps: float) -> np.ndarray:
    """For each of the sorted values, the rows within `eps` of it, its own included."""
    near = np.zeros(len(values))
    low = high = 0
    rows = 0.0
    for at in range(len(values)):
        while high < len(values) and values[high] - values[at] <= eps:
            rows += counts[high]
            high += 1
        while values[at] - values[low] > eps:
            rows -= counts[low]
            low += 1
        near[at] = rows
    return near
