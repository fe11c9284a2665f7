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
# A bell is fitted over this many standard deviations on either side, to see the plateau too.
SURROUNDINGS = 7.0
FOOT = 3.3  # deviations within which all but a thousandth of a bell lies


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
    """(start, stop) of windows that grow by about half and slide by a quarter of their width."""
    windows = np.empty((12 * n_bins + 64, 2), np.int64)
    count, width = 0, 1
    while width <= max(n_bins * 7 // 8, 1):
        stride = max(width // 4, 1)
        for start in range(0, n_bins - width + stride, stride):
            windows[count, 0] = min(start, n_bins - width)
            windows[count, 1] = windows[count, 0] + width
            count += 1
        width = max(width + 1, int(width * 1.45))
    return windows[:count]


@kernel
def find_bumps(
    counts: np.ndarray, edges: np.ndarray, n_bins: np.ndarray, least_z: float, found: np.ndarray
) -> None:
    """Find the most significant windows that stand on a plateau and do not overlap.

    `counts` is (regions, columns, bins). `found` is (regions, columns, wanted, 5), zeroed, and
    gets z, start, stop, rows inside and rows expected from the plateau.
    """
    running = np.zeros(counts.shape[2] + 2)
    for column in range(counts.shape[1]):
        n, edge = n_bins[column], edges[column]
        windows = _windows(n)
        # Where each window's outer flanks and flanks end: a bin, a share of it, and the width.
        ends = np.zeros((len(windows), 4), np.int64)
        parts, spans = np.zeros((len(windows), 4)), np.zeros((len(windows), 4))
        for side in range(4):
            at = 0
            for w in range(len(windows)):
                low, high = edge[windows[w, 0]], edge[windows[w, 1]]
                steps = 2 if side == 0 or side == 3 else 1
                far = low - steps * (high - low) if side < 2 else high + steps * (high - low)
                far = min(max(far, edge[0]), edge[n])
                while at > 0 and edge[at] > far:
                    at -= 1
                while at < n - 1 and edge[at + 1] <= far:
                    at += 1
                ends[w, side] = at
                parts[w, side] = (far - edge[at]) / max(edge[at + 1] - edge[at], 1e-300)
                spans[w, side] = (low - far if side < 2 else far - high) / max(high - low, 1e-300)
        # Bins follow the data, so bins that crowd at the column's very end mark a skewed slope.
        slopes = np.zeros(len(windows), np.bool_)
        for w in range(len(windows)):
            start, stop = windows[w, 0], windows[w, 1]
            middle = (edge[(start + stop) // 2] - edge[start]) / (edge[stop] - edge[start])
            slopes[w] = (spans[w, 1] < 0.1 and middle < 0.25) or (
                spans[w, 2] < 0.1 and middle > 0.75
            )
        scores, plateaus = np.zeros(len(windows)), np.zeros(len(windows))

        for region in range(counts.shape[0]):
            row = counts[region, column]
            for at in range(n):
                running[at + 1] = running[at] + row[at]
            any_found = False
            for w in range(len(windows)):
                scores[w] = 0.0
                before, through = running[windows[w, 0]], running[windows[w, 1]]
                inside = through - before
                if inside < 4 or slopes[w]:
                    continue
                left = before - running[ends[w, 1]] - parts[w, 1] * row[ends[w, 1]]
                right = running[ends[w, 2]] + parts[w, 2] * row[ends[w, 2]] - through
                span = spans[w, 1] + spans[w, 2]
                excess = inside * span - left - right
                if excess <= 0 or excess * excess < least_z * least_z * span * (left + right):
                    continue
                if span < 1 or inside * spans[w, 1] < left / 2 or inside * spans[w, 2] < right / 2:
                    continue
                # A window around the column's whole hill has no plateau, only the hill's tails.
                if 2 * inside > running[n] and left + right > (running[n] - inside) / 2:
                    continue
                far_left = before - running[ends[w, 0]] - parts[w, 0] * row[ends[w, 0]]
                far_right = running[ends[w, 3]] + parts[w, 3] * row[ends[w, 3]] - through
                fall, outer_fall = 0.0, 0.0
                for near, far, near_span, far_span in (
                    (left, far_left, spans[w, 1], spans[w, 0]),
                    (right, far_right, spans[w, 2], spans[w, 3]),
                ):
                    if far_span > 1.25:
                        floor = 1 + NEGLIGIBLE * inside
                        fall += math.log((inside + floor) / (near + floor))
                        outer = (far - near) / (far_span - near_span)
                        outer_fall += math.log((near + floor) / (outer + floor))
                if fall > PLATEAU_STEP * max(outer_fall, 0.0):
                    scores[w] = excess_z(inside, 1.0, left + right, span)
                    plateaus[w] = (left + right) / span
                    any_found = True

            for pick in range(found.shape[2] if any_found else 0):
                best = 0
                for w in range(len(windows)):
                    best = w if scores[w] > scores[best] else best
                if scores[best] < least_z:
                    break
                start, stop = windows[best, 0], windows[best, 1]
                found[region, column, pick, 0] = scores[best]
                found[region, column, pick, 1] = start
                found[region, column, pick, 2] = stop
                found[region, column, pick, 3] = running[stop] - running[start]
                found[region, column, pick, 4] = plateaus[best]
                for w in range(len(windows)):
                    if windows[w, 0] < stop and windows[w, 1] > start:
                        scores[w] = 0.0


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
def fit_bell(
    counts: np.ndarray, edges: np.ndarray, mean: float, sd: float
) -> tuple[float, float, float, float]:
    """Fit a bell on a flat plateau near a first guess.

    The plateau is read off the flanks, and the rows are then shared between it and the bell.
    Returns the mean, the standard deviation, the rows in the bell and the plateau's density.
    """
    mass = plateau = 0.0
    for _ in range(12):
        low = max(-SURROUNDINGS, (edges[0] - mean) / sd)
        high = min(SURROUNDINGS, (edges[-1] - mean) / sd)
        first, last = len(counts), 0
        left = right = under_bell = 0.0
        for at in range(len(counts)):
            start, stop = (edges[at] - mean) / sd, (edges[at + 1] - mean) / sd
            if start >= high:
                break
            if stop > low and stop > start:
                first, last = min(first, at), at
                density = counts[at] / (stop - start)
                left += density * max(min(stop, -FOOT) - max(start, low), 0.0)
                right += density * max(min(stop, high) - max(start, FOOT), 0.0)
                under_bell += density * max(min(stop, FOOT) - max(start, -FOOT), 0.0)
        foot = min(high, FOOT) - max(low, -FOOT)
        level = (left + right + 0.5) / max(high - low - foot, 1.0)
        if min(-low, high) > FOOT + 1:  # one flank may hold a neighbour and not the plateau
            level = min(level, 3 * (left + 1) / (-low - FOOT), 3 * (right + 1) / (high - FOOT))
        mass, plateau = under_bell - level * foot, level / sd
        if not mass >= 1:
            return mean, sd, 0.0, plateau

        total = moment = square = widest = 0.0
        below = math.erf(max((edges[first] - mean) / sd, low) / 2**0.5)
        for at in range(first, last + 1):
            start, stop = (edges[at] - mean) / sd, (edges[at + 1] - mean) / sd
            density = counts[at] / max(stop - start, 1e-300)
            start, stop = max(start, low), min(stop, high)
            above = math.erf(stop / 2**0.5)
            bell, below = mass * (above - below) / 2, above
            weight = density * (stop - start) * bell / (bell + level * (stop - start) + 1e-300)
            centre = (start + stop) / 2
            total += weight
            moment += weight * centre
            square += weight * centre**2
            widest = stop - start if start <= 0 < stop else widest
        shift = moment / max(total, 1e-300)
        # Tied rows are still spread over the width of their bin.
        stretch = math.sqrt(max(square / max(total, 1e-300) - shift**2, widest**2 / 12, 0.1))
        mean, sd = mean + shift * sd, sd * stretch
        if abs(shift) + abs(stretch - 1) < 0.005:
            break
    return mean, sd, mass, plateau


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
