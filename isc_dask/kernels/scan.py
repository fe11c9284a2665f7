"""Slide windows along histograms to find bumps, valleys and DBSCAN's dense runs.

Bins differ in width, so every comparison is between densities.
"""

import math

import numpy as np

from isc_dask.kernels.jit import kernel

# On a bell, a lognormal or an exponential peak, log density falls at least as fast from flank to
# outer flank as from centre to flank. A bump must fall this many times faster at first.
PLATEAU_STEP = 1.5
# Flanks under this share of the bump count as empty, however their own tail falls off.
NEGLIGIBLE = 0.05


@kernel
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
def _windows(n_bins: int) -> np.ndarray:
    """(start, stop) of windows that grow by about half and slide by a quarter of their width.

    Wide ones take smaller steps, since a cluster that holds most rows takes most bins too.
    """
    windows = np.empty((9 * n_bins + 600, 2), np.int64)
    count, width = 0, 1
    while width <= max(n_bins * 7 // 8, 1):
        stride = max(min((width + 2) // 4, n_bins // 24), 1)
        for start in range(0, n_bins - width + stride, stride):
            windows[count, 0] = min(start, n_bins - width)
            windows[count, 1] = windows[count, 0] + width
            count += 1
        width += max(min(int(width * 0.45), n_bins // 12), 1)
    return windows[:count]


@kernel
def flank_windows(edges: np.ndarray, n_bins: int) -> tuple[np.ndarray, np.ndarray]:
    """A column's windows, each with two flanks of its own width on either side.

    Rows of the first array: the bins in which the outer left, left, right and outer right flanks
    end, then start and stop. Rows of the second: the share of each of those four bins that lies
    below the end, then how far each end is from the window, in its widths.
    """
    windows = _windows(n_bins)
    places, shares = np.zeros((len(windows), 6), np.uint16), np.zeros((len(windows), 8), np.float32)
    count, ends = 0, np.zeros(4, np.int64)
    for w in range(len(windows)):
        start, stop = windows[w, 0], windows[w, 1]
        low, high = edges[start], edges[stop]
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
        places[count, 4], places[count, 5] = start, stop
        # Without room on both sides, a bump cannot be told from the top of a slope.
        left, right = shares[count, 5], shares[count, 6]
        count += left + right >= 1 and min(left, right) > 0.1
    return places[:count], shares[:count]


@kernel
def find_bumps(
    counts: np.ndarray,
    column: int,
    places: np.ndarray,
    shares: np.ndarray,
    least_z: float,
    found: np.ndarray,
) -> None:
    """Find a column's most significant windows that stand on a plateau and do not overlap.

    `counts` is (regions, columns, bins). `found` is (regions, columns, wanted, 5), zeroed, and
    gets z, start, stop, rows inside and rows expected from the plateau.
    """
    running, passed = np.zeros(counts.shape[2] + 1), np.zeros((len(places), 5))
    for region in range(counts.shape[0]):
        row, n_passed, total = counts[region, column], 0, 0.0
        for at in range(len(row)):
            total += row[at]
            running[at + 1] = total
        for w in range(len(places)):
            before, through = running[places[w, 4]], running[places[w, 5]]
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
                    near = right if side else left
                    outer = ((end - through if side else before - end) - near) / (
                        shares[w, 4 + side] - 1
                    )
                    fall *= (inside + floor) / (near + floor)
                    outer_fall *= (near + floor) / (outer + floor)
            if fall > max(outer_fall, 1.0) ** PLATEAU_STEP:
                passed[n_passed, 0] = excess_z(inside, 1.0, left + right, np.float64(span))
                passed[n_passed, 1], passed[n_passed, 2] = places[w, 4], places[w, 5]
                passed[n_passed, 3], passed[n_passed, 4] = inside, (left + right) / span
                n_passed += 1

        for pick in range(found.shape[2] if n_passed else 0):
            best = 0
            for w in range(n_passed):
                best = w if passed[w, 0] > passed[best, 0] else best
            if passed[best, 0] < least_z:
                break
            for item in range(5):
                found[region, column, pick, item] = passed[best, item]
            for w in range(n_passed):
                if passed[w, 1] < passed[best, 2] and passed[w, 2] > passed[best, 1]:
                    passed[w, 0] = 0.0


@kernel
def find_valleys(
    counts: np.ndarray, edges: np.ndarray, n_bins: np.ndarray, depth: float, found: np.ndarray
) -> None:
    """Find in each histogram the most significant window under `depth` of a peak on each side.

    `found` is (histograms, 4), zeroed, and gets z, start, stop and the density ratio.
    """
    for which in range(len(counts)):
        n, edge = n_bins[which], edges[which]
        windows = _windows(n)
        running = np.zeros(n + 1)
        for at in range(n):
            running[at + 1] = running[at] + counts[which, at]
        # The best peak wholly left and wholly right of each edge: a safe density, rows, width.
        peaks = np.zeros((2, n + 1, 3))
        for w in range(len(windows)):
            start, stop = windows[w, 0], windows[w, 1]
            rows, width = running[stop] - running[start], edge[stop] - edge[start]
            safe = (rows - 2.5 * math.sqrt(max(rows, 0.0))) / max(width, 1e-300)
            for side, at in ((0, stop), (1, start)):
                if width > 0 and safe > peaks[side, at, 0]:
                    peaks[side, at, 0], peaks[side, at, 1], peaks[side, at, 2] = safe, rows, width
        for step in range(n):
            for side, at, source in ((0, step + 1, step), (1, n - step - 1, n - step)):
                if peaks[side, source, 0] > peaks[side, at, 0]:
                    for item in range(3):
                        peaks[side, at, item] = peaks[side, source, item]
        for w in range(len(windows)):
            start, stop = windows[w, 0], windows[w, 1]
            rows, width = running[stop] - running[start], edge[stop] - edge[start]
            if width <= 0 or peaks[0, start, 0] <= 0 or peaks[1, stop, 0] <= 0:
                continue
            left, right = peaks[0, start], peaks[1, stop]
            ratio = rows / width / min(left[1] / left[2], right[1] / right[2])
            if ratio < depth:
                z = min(
                    excess_z(left[1], left[2], rows, width),
                    excess_z(right[1], right[2], rows, width),
                )
                if z > found[which, 0]:
                    found[which, 0], found[which, 1] = z, start
                    found[which, 2], found[which, 3] = stop, ratio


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


@kernel
def find_concentrations(
    counts: np.ndarray, table: np.ndarray, share: float, found: np.ndarray
) -> None:
    """Per column, the bins that hold `share` of a region with the least of the table's other rows.

    `table` is running totals. `found` is (columns, 3) and gets the others' share, start and stop.
    """
    for column in range(len(counts)):
        row, running = counts[column], table[column]
        total = 0.0
        for at in range(len(row)):
            total += row[at]
        least, start, inside = np.inf, 0, 0.0
        for at in range(len(row)):
            inside += row[at]
            while start < at and inside - row[start] >= share * total:
                inside -= row[start]
                start += 1
            others = running[at + 1] - running[start] - inside
            if inside >= share * total and others < least:
                least = others
                found[column, 1], found[column, 2] = start, at + 1
        found[column, 0] = (least + 1) / (running[-1] - total + 1) if total > 0 else 1.0
