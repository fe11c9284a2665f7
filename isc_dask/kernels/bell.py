"""Fit bells on plateaus to histograms, and place windows around them.

`counts` is one column's histogram, `edges` and `means` are its bins, and `table` is the running
total of the whole table's histogram.
"""

import math

import numpy as np

from isc_dask.kernels.jit import kernel

SURROUNDINGS = 7.0  # deviations either side over which a bell is fitted, to see the plateau too
FOOT = 3.3  # deviations within which all but a thousandth of a bell lies
CORE = 2.0  # a bell's core is this many deviations on either side...
CORE_MASS = math.erf(CORE / 2**0.5)  # ...and holds this share of it
ENRICHED = 1.5  # large tables make any trifle significant, so a difference must be this large too
PURE = 0.9  # a bell with this share of the rows describes them, whatever its tails
SKIRT = 0.2  # share of the rows outside a bell that a background may put beneath its core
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
        first = max(_below(edges, mean + low * sd) - 1, 0)
        last = min(_below(edges, mean + high * sd), len(counts))
        left = right = under_bell = 0.0
        for at in range(first, last):
            start, stop = (edges[at] - mean) / sd, (edges[at + 1] - mean) / sd
            density = counts[at] / max(stop - start, 1e-300)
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
        for at in range(first, last):
            start, stop = (edges[at] - mean) / sd, (edges[at + 1] - mean) / sd
            density = counts[at] / max(stop - start, 1e-300)
            start, stop = max(start, low), min(stop, high)
            above = math.erf(stop / 2**0.5)
            bell, below = mass * (above - below) / 2, above
            weight = density * (stop - start) * bell / (bell + level * (stop - start) + 1e-300)
            total += weight
            moment += weight * (start + stop) / 2
            square += weight * (start + stop) ** 2 / 4
            widest = stop - start if start <= 0 < stop else widest
        shift = moment / max(total, 1e-300)
        # Tied rows are still spread over the width of their bin.
        stretch = math.sqrt(max(square / max(total, 1e-300) - shift**2, widest**2 / 12, 0.1))
        mean, sd = mean + shift * sd, sd * stretch
        if abs(shift) + abs(stretch - 1) < 0.01:
            break
    return mean, sd, mass, plateau


@kernel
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
def place_window(
    counts: np.ndarray,
    edges: np.ndarray,
    means: np.ndarray,
    table: np.ndarray,
    start: int,
    stop: int,
    reach: float,
) -> tuple[int, int, float, float, float]:
    """Lowest bin, highest bin, mean, deviation and others' share of the bell in a run of bins."""
    centre, half = (edges[start] + edges[stop]) / 2, (edges[stop] - edges[start]) / 2
    mean, sd, mass, _ = fit_bell(counts, edges, centre, half / CORE)
    if abs(mean - centre) > half or sd > 1.5 * half:  # the fit slid off onto a hill beneath
        mean, sd, mass = centre, half / CORE, 0.0
    low, high = bins_around(edges, means, mean, reach * sd)
    return low, high, mean, sd, _others_share(edges, table, mean, sd, mass)


@kernel
def retune_window(
    counts: np.ndarray,
    edges: np.ndarray,
    means: np.ndarray,
    table: np.ndarray,
    mean: float,
    sd: float,
    reach: float,
    alone: bool,
) -> tuple[int, int, float, float, float, float, float, float]:
    """A window refitted, as from `place_window`; then the rows in its bell, and those that the
    narrow fit gives the bell and, per deviation, the plateau.

    `alone` says that no other window chose these rows.
    """
    running = np.zeros(len(edges))
    for at in range(len(counts)):
        running[at + 1] = running[at] + counts[at]
    mean, sd, mass, plateau = fit_bell(counts, edges, mean, sd)
    # Half of a bell lies within 0.67 deviations. If that is hollow there are two: take the larger.
    lower = _interpolate(mean - 0.67 * sd, edges, running)
    upper = _interpolate(mean + 0.67 * sd, edges, running)
    left = lower - _interpolate(mean - CORE * sd, edges, running)
    right = _interpolate(mean + CORE * sd, edges, running) - upper
    if upper - lower < HOLLOW * min(left, right):
        mean, sd, mass, plateau = fit_bell(
            counts, edges, mean + (sd if right > left else -sd), sd / 3
        )
    rows, level, present = mass, plateau * sd, running[-1]
    share = _others_share(edges, table, mean, sd, mass)
    # What the bell leaves over should be spread like a background. If it is the bell's own skirt,
    # the cluster is lumpy or skewed, and ε must grow to take in all of it.
    skirt = 2 * CORE * level > max(SKIRT, ENRICHED * share) * (present - mass)
    if skirt and mass < PURE * present and not alone:
        first = _interpolate(0.05 * present, running, edges)
        last = _interpolate(0.95 * present, running, edges)
        mean, sd, rows = (first + last) / 2, (last - first) / 3.3, present
        share = _others_share(edges, table, mean, sd, rows)
    low, high = bins_around(edges, means, mean, reach * sd)
    return low, high, mean, sd, share, rows, mass, level


@kernel
def rows_in(counts: np.ndarray, start: int, stop: int) -> tuple[float, float]:
    """The rows in a run of bins, and in all bins."""
    inside = total = 0.0
    for at in range(len(counts)):
        inside += counts[at] if start <= at < stop else 0.0
        total += counts[at]
    return inside, total
