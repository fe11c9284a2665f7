"""Fit bells on plateaus to histograms, and place windows around them.

`counts` is a region's histograms and `running` the running total of one of them. `edges` and
`means` are the bins, and `table` is the running totals of the whole table's histograms.
"""

import math

import numpy as np

from isc_dask.kernels.jit import brief_kernel, kernel

SURROUNDINGS = 7.0  # deviations either side over which a bell is fitted, to see the plateau too
FOOT = 3.3  # deviations within which all but a thousandth of a bell lies
CORE = 2.0  # a bell's core is this many deviations on either side...
CORE_MASS = math.erf(CORE / 2**0.5)  # ...and holds this share of it
ENRICHED = 1.5  # large tables make any trifle significant, so a difference must be this large too
PURE = 0.9  # a bell with this share of the rows describes them, whatever its tails
SKIRT = 0.2  # share of the rows outside a bell that a background may put beneath its core
QUARTILE = 0.67  # half of a bell lies within this many deviations
HOLLOW = 0.2  # a bell's middle holds twice as much as either side, not a fifth


@kernel
def _below(ordered: np.ndarray, value: float) -> int:
    """How many of the values are less than this one."""
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return low


@kernel
def _interpolate(value: float, known: np.ndarray, results: np.ndarray) -> float:
    at = _below(known, value)
    if at == 0 or at == len(known):
        return results[min(at, len(known) - 1)]
    share = (value - known[at - 1]) / (known[at] - known[at - 1])
    return results[at - 1] + share * (results[at] - results[at - 1])


@brief_kernel
def running_total(counts: np.ndarray) -> np.ndarray:
    running, total = np.zeros(len(counts) + 1), 0.0
    for at in range(len(counts)):
        total += counts[at]
        running[at + 1] = total
    return running


@kernel
def _erf(x: float) -> float:
    """To within 3e-7, by formula 7.1.28 of Abramowitz and Stegun, which can be vectorised."""
    a = abs(x)
    base = 0.0092705272 + a * (0.0001520143 + a * (0.0002765672 + a * 0.0000430638))
    base = 1 + a * (0.0705230784 + a * (0.0422820123 + a * base))
    return math.copysign(1 - 1 / base**16, x)


@kernel
def _plateau(running: np.ndarray, edges: np.ndarray, mean: float, sd: float) -> tuple[float, float]:
    """The rows per deviation on a bell's flanks, and those that stand above that between them."""
    low = max(-SURROUNDINGS, (edges[0] - mean) / sd)
    high = min(SURROUNDINGS, (edges[-1] - mean) / sd)
    lower = _interpolate(mean - FOOT * sd, edges, running)
    upper = _interpolate(mean + FOOT * sd, edges, running)
    left = lower - _interpolate(mean - SURROUNDINGS * sd, edges, running)
    right = _interpolate(mean + SURROUNDINGS * sd, edges, running) - upper
    foot = min(high, FOOT) - max(low, -FOOT)
    level = (left + right + 0.5) / max(high - low - foot, 1.0)
    if min(-low, high) > FOOT + 1:  # one flank may hold a neighbour and not the plateau
        level = min(level, 3 * (left + 1) / (-low - FOOT), 3 * (right + 1) / (high - FOOT))
    return level, upper - lower - level * foot


@kernel
def fit_bell(
    running: np.ndarray, edges: np.ndarray, mean: float, sd: float
) -> tuple[float, float, float, float]:
    """Fit a bell on a flat plateau near a first guess.

    The plateau is read off the flanks, and the rows are then shared between it and the bell.
    Returns the mean, the standard deviation, the rows in the bell and the plateau's density.
    """
    mass = plateau = 0.0
    places, shares, weights = np.empty(len(edges)), np.empty(len(edges)), np.empty(len(edges))
    for _ in range(12):
        level, mass = _plateau(running, edges, mean, sd)
        plateau = level / sd
        if not mass >= 1:
            return mean, sd, 0.0, plateau
        first = max(_below(edges, mean - SURROUNDINGS * sd) - 1, 0)
        stop = _below(edges, mean + SURROUNDINGS * sd) + 1
        near, rows = edges[first:stop], running[first:stop]
        for at in range(len(near)):
            places[at] = min(max((near[at] - mean) / sd, -SURROUNDINGS), SURROUNDINGS)
            shares[at] = _erf(places[at] / 2**0.5) / 2
        for at in range(len(near) - 1):
            bell, width = mass * (shares[at + 1] - shares[at]), places[at + 1] - places[at]
            density = (rows[at + 1] - rows[at]) * sd / (near[at + 1] - near[at])
            weights[at] = density * width * bell / (bell + level * width) if width > 0 else 0.0
        total = moment = square = widest = 0.0
        for at in range(len(near) - 1):
            start, end = places[at], places[at + 1]
            total += weights[at]
            moment += weights[at] * (start + end) / 2
            square += weights[at] * (start + end) ** 2 / 4
            widest = end - start if start <= 0 < end else widest
        shift = moment / max(total, 1e-300)
        # Tied rows are still spread over the width of their bin.
        stretch = math.sqrt(max(square / max(total, 1e-300) - shift**2, widest**2 / 12, 0.1))
        mean, sd = mean + shift * sd, sd * stretch
        if abs(shift) + abs(stretch - 1) < 0.01:
            break
    return mean, sd, mass, plateau


@brief_kernel
def bins_around(
    edges: np.ndarray, means: np.ndarray, centre: float, half: float
) -> tuple[int, int]:
    """The lowest and highest bin whose typical value is within `half` of the centre.

    If there is none, the bin that holds the centre. `means` has no padding.
    """
    low, stop = _below(means, centre - half), _below(means, centre + half)
    if stop > low:
        return low, stop - 1
    holding = min(max(_below(edges, centre) - 1, 0), len(means) - 1)
    return holding, holding


@kernel
def _others_share(
    edges: np.ndarray, table: np.ndarray, mean: float, sd: float, mass: float
) -> float:
    """The share of the rows outside a bell that lie in its core."""
    core = _interpolate(mean + CORE * sd, edges, table) - _interpolate(
        mean - CORE * sd, edges, table
    )
    return min((max(core - CORE_MASS * mass, 0.0) + 1) / (max(table[-1] - mass, 0.0) + 2), 1.0)


@kernel
def _deviance(rows: float, expected: float) -> float:
    return 2 * rows * math.log(rows / expected) if rows > 0 and expected > 0 else 0.0


@brief_kernel
def enrichment(
    running: np.ndarray, table: np.ndarray, start: int, stop: int, factor: float
) -> float:
    """The z for a region's rows crowding a run of bins `factor` times as much as the others do,
    or, where most of those are inside, being that many times less often outside.

    A bump that the other rows share is the column's own shape or an independent view.
    """
    inside, present = running[stop] - running[start], running[-1]
    all_others = table[-1] - present
    if present <= 0 or all_others <= 0:
        return 0.0
    others = min(max(table[stop] - table[start] - inside, 0.0), all_others)
    others = min(factor * others, all_others - (all_others - others) / factor)
    share = (inside + others) / table[-1]
    # A share is binomial: the rows that are missing outside the bins are evidence too.
    square = _deviance(inside, share * present) + _deviance(others, share * all_others)
    square += _deviance(present - inside, (1 - share) * present)
    square += _deviance(all_others - others, (1 - share) * all_others)
    return math.copysign(math.sqrt(max(square, 0.0)), inside - share * present)


@brief_kernel
def find_concentrations(
    counts: np.ndarray, table: np.ndarray, usable: np.ndarray, share: float, found: np.ndarray
) -> None:
    """Per column, the bins that hold `share` of a region with the least of the table's other rows.

    `found` is (columns, 3), zeroed, and gets z, start and stop if those others are few.
    """
    for column in range(len(counts)):
        if not usable[column]:
            continue
        running, whole = running_total(counts[column]), table[column]
        wanted, least, start = share * running[-1], np.inf, np.uint64(0)
        first = last = np.int64(0)
        for stop in range(np.uint64(1), np.uint64(len(running) if wanted > 0 else 0)):
            if running[stop] > running[stop - np.uint64(1)] and running[stop] >= wanted:
                while running[stop] - running[start + np.uint64(1)] >= wanted:
                    start += np.uint64(1)
                others = whole[stop] - whole[start] - (running[stop] - running[start])
                if others < least:
                    least, first, last = others, np.int64(start), np.int64(stop)
        if ENRICHED * (least + 1) / (whole[-1] - running[-1] + 1) < share:
            found[column, 0] = enrichment(running, whole, first, last, ENRICHED)
            found[column, 1], found[column, 2] = first, last


@brief_kernel
def place_windows(
    counts: np.ndarray,
    edges: np.ndarray,
    means: np.ndarray,
    n_bins: np.ndarray,
    table: np.ndarray,
    runs: np.ndarray,
    reach: float,
) -> np.ndarray:
    """For each (column, start, stop), the bell in that run of bins: its lowest and highest bin,
    mean and deviation, the share of the other rows in its core, and the region's rows there and
    in all.
    """
    windows = np.empty((len(runs), 7))
    for at in range(len(runs)):
        column, window = runs[at, 0], windows[at]
        edge = edges[column]
        start, stop = edge[runs[at, 1]], edge[runs[at, 2]]
        centre, half = (start + stop) / 2, (stop - start) / 2
        running, values = running_total(counts[column]), means[column, : n_bins[column]]
        mean, sd, mass, _ = fit_bell(running, edge, centre, half / CORE)
        if abs(mean - centre) > half or sd > 1.5 * half:  # the fit slid off onto a hill beneath
            mean, sd, mass = centre, half / CORE, 0.0
        window[0], window[1] = bins_around(edge, values, mean, reach * sd)
        window[2], window[3] = mean, sd
        window[4] = _others_share(edge, table[column], mean, sd, mass)
        low, high = bins_around(edge, values, mean, CORE * sd)
        window[5], window[6] = running[high + 1] - running[low], running[-1]
    return windows


@kernel
def _refit_bell(
    running: np.ndarray, edges: np.ndarray, mean: float, sd: float
) -> tuple[float, float, float, float]:
    """As `fit_bell`, but of two bells under one fit, the larger."""
    mean, sd, mass, plateau = fit_bell(running, edges, mean, sd)
    lower = _interpolate(mean - QUARTILE * sd, edges, running)
    upper = _interpolate(mean + QUARTILE * sd, edges, running)
    left = lower - _interpolate(mean - CORE * sd, edges, running)
    right = _interpolate(mean + CORE * sd, edges, running) - upper
    if upper - lower < HOLLOW * min(left, right):
        return fit_bell(running, edges, mean + (sd if right > left else -sd), sd / 3)
    return mean, sd, mass, plateau


@brief_kernel
def retune_windows(
    counts: np.ndarray,
    edges: np.ndarray,
    means: np.ndarray,
    n_bins: np.ndarray,
    table: np.ndarray,
    old: np.ndarray,
    reach: float,
) -> np.ndarray:
    """Refit each (column, lowest bin, highest bin, mean, deviation) of a region.

    A row of the result is as from `place_windows`, and then has the share of the old window's
    rows that are in the bell, the bell's enrichment, and the rows that the narrow fit gives the
    bell and, per deviation, the plateau.
    """
    windows = np.empty((len(old), 9))
    for at in range(len(old)):
        column, window = int(old[at, 0]), windows[at]
        edge, values, whole = edges[column], means[column, : n_bins[column]], table[column]
        running = running_total(counts[column])
        mean, sd, mass, plateau = _refit_bell(running, edge, old[at, 3], old[at, 4])
        rows, level, present = mass, plateau * sd, running[-1]
        share = _others_share(edge, whole, mean, sd, mass)
        # What the bell leaves over should be spread like a background. If it is the bell's own
        # skirt, the cluster is lumpy or skewed, and ε must grow to take in all of it.
        skirt = 2 * CORE * level > max(SKIRT, ENRICHED * share) * (present - mass)
        if skirt and mass < PURE * present and len(old) > 1:
            first = _interpolate(0.05 * present, running, edge)
            last = _interpolate(0.95 * present, running, edge)
            mean, sd, rows = (first + last) / 2, (last - first) / 3.3, present
            share = _others_share(edge, whole, mean, sd, rows)
        window[0], window[1] = bins_around(edge, values, mean, reach * sd)
        window[2], window[3], window[4] = mean, sd, share
        window[5] = rows / max(running[int(old[at, 2]) + 1] - running[int(old[at, 1])], 1.0)
        low, high = bins_around(edge, values, mean, CORE * sd)
        window[6] = enrichment(running, whole, low, high + 1, ENRICHED)
        if share > 0.5:  # most other rows are in the core too, so the core's own losses would tell
            window[6] = enrichment(running, whole, int(window[0]), int(window[1]) + 1, ENRICHED)
        window[7], window[8] = mass, level
    return windows
