"""From values to row hashes, bin edges and bin codes."""

import math

import numpy as np

from isc_dask.kernels.jit import kernel

# A gap this many times the spacing on either side is empty space, not part of a bin.
GAP = 4.0
# A value tied this many times as often as both its neighbours is a spike, not a density.
SPIKE = 4.0
# This share of the bins holds equal numbers of rows; the rest follows the root of the density.
QUANTILE_SHARE = 0.25

FRACTION_BITS = 15  # of a value's place within its cell of the guide
LEVEL = 0xFFFF  # the lower half of an entry, once the fraction of the cell's limit is added
CROWDED = 2**31  # marks the entry of a cell with several limits


@kernel
def hash_rows(cells: np.ndarray, n_columns: int, salts: np.ndarray, hashes: np.ndarray) -> int:
    """Hash each row of a flat table from its values alone; return 0 unless a cell is infinite.

    `salts` may be padded with zeros to a whole number of vectors: those cells add nothing.
    """
    n_infinite = 0
    for row in range(len(hashes)):
        total, first = np.uint64(0), row * n_columns
        for column in range(min(len(salts), len(cells) - first)):
            value = np.float64(cells[np.uint64(first + column)]) + 0.0  # turns -0.0 into 0.0
            n_infinite += abs(value) == np.inf
            bits = np.float64(value if value == value else np.inf).view(np.uint64)
            bits = bits + salts[column] if salts[column] else np.uint64(0)
            total += (bits >> np.uint64(32)) * np.uint64(np.uint32(bits))  # as UMAC's NH does
        total = (total ^ (total >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
        total = (total ^ (total >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
        hashes[row] = total >> np.uint64(32)
    return n_infinite


@kernel
def encode(
    values: np.ndarray,
    limits: np.ndarray,
    guide: np.ndarray,
    grids: np.ndarray,
    offsets: np.ndarray,
    scratch: np.ndarray,
    codes: np.ndarray,
) -> int:
    """Give each cell the number of `limits` at or below it; return the number of infinities.

    NaN gets the last code. `values` and `codes` are flat. `grids` has each column's origin, scale
    and highest place, and `offsets` its start in `guide` and its index. Both are repeated for
    several rows, so that loops are long enough to be vectorised.

    A value's place on an even grid is a cell and a fraction. The cell's entry in `guide` has its
    lowest code in the upper half, and the fraction carries into that if it is past the cell's
    limit. Only a value that is level with the limit, or in a CROWDED cell, needs comparisons.
    """
    missing, stretch, n_infinite = np.uint16(limits.shape[1]), grids.shape[1], 0
    entries, fractions, listed, words = scratch[0], scratch[1], scratch[2], scratch[3]
    unsure, eights = scratch[4].view(np.uint8), scratch[4].view(np.uint64)
    for first in range(0, len(values), stretch):
        n, start = min(stretch, len(values) - first), np.uint64(first)
        for at in range(n):
            place = (np.float64(values[start + np.uint64(at)]) - grids[0, at]) * grids[1, at]
            place = place if place > 0 else 0.0
            whole = np.int32(place if place < grids[2, at] else grids[2, at])
            entries[at] = (whole >> FRACTION_BITS) + offsets[0, at]
            fractions[at] = whole & (2**FRACTION_BITS - 1)
        for at in range(n):
            entries[at] = guide[entries[at]]
        for at in range(n):
            entry, value = np.uint32(entries[at] + fractions[at]), values[start + np.uint64(at)]
            lowest = np.uint16((entry >> 16) & 0x7FFF)
            codes[start + np.uint64(at)] = lowest if value == value else missing
            doubted = (entry >= CROWDED) | (entry & LEVEL == LEVEL) | (abs(value) == np.inf)
            unsure[at] = doubted & (value == value)
        n_words = n_listed = np.uint64(0)
        for word in range((n + 7) // 8):
            words[n_words] = 8 * word
            n_words += np.uint64(eights[word] != 0)
        for which in range(n_words):
            for step in range(8):
                listed[n_listed] = cell = np.uint32(words[which] + step)
                n_listed += np.uint64(unsure[cell] & (cell < n))
        for which in range(n_listed):
            cell = listed[which]
            exact, code = np.float64(values[start + cell]), np.uint64(codes[start + cell])
            n_infinite += abs(exact) == np.inf
            while limits[offsets[1, cell], code] <= exact < np.inf:
                code += np.uint64(1)
            codes[start + cell] = code
    return n_infinite


@kernel
def _spacing(values: np.ndarray, gap: int) -> float:
    """The mean of up to three gaps beside this one, on the side where they are smaller."""
    left, right = min(gap, 3), min(len(values) - 2 - gap, 3)
    spacing = np.inf
    if left > 0:
        spacing = (values[gap] - values[gap - left]) / left
    if right > 0:
        spacing = min(spacing, (values[gap + 1 + right] - values[gap + 1]) / right)
    return spacing


@kernel
def place_edges(
    values: np.ndarray,
    counts: np.ndarray,
    n_wanted: int,
    edges: np.ndarray,
    means: np.ndarray,
    spikes: np.ndarray,
    single: np.ndarray,
) -> int:
    """Cut one column into about `n_wanted` bins; return their number, the open two included.

    `values` are distinct and sorted. Edges fall midway between them, so tied values get their
    true widths. Spikes and empty gaps get bins of their own while there is room.
    """
    n = len(values)
    total = 0.0
    for at in range(n):
        total += counts[at]
    is_spike = np.zeros(n + 1, np.bool_)
    mass = np.zeros(n)
    plain = 0.0
    for at in range(n):
        beside = max(counts[at - 1] if at else 0, counts[at + 1] if at + 1 < n else 0)
        is_spike[at] = counts[at] > max(SPIKE * beside, total / n_wanted / 2)
        mass[at] = max(beside, 1) if is_spike[at] else counts[at]
        plain += mass[at]

    low = middle = high = values[0]
    seen = 0.0
    for at in range(n):
        low = values[at] if seen <= 0.1 * plain else low
        middle = values[at] if seen <= 0.5 * plain else middle
        high = values[at] if seen <= 0.9 * plain else high
        seen += mass[at]
    scale = high - low if high > low else 1.0

    # Distances grow only logarithmically far from the bulk, so outliers take few bins.
    weights = np.zeros(n)
    weight_sum = 0.0
    previous = math.asinh((values[0] - middle) / scale)
    for gap in range(n - 1):
        following = math.asinh((values[gap + 1] - middle) / scale)
        weights[gap] = math.sqrt(max(following - previous, 0.0) * (mass[gap] + mass[gap + 1]))
        weight_sum += weights[gap]
        previous = following

    margin = (values[min(1, n - 1)] - values[0]) / 2 if n > 1 else max(abs(values[0]), 1.0) / 2
    edges[0] = edges[1] = values[0] - (min(margin, _spacing(values, 0) / 2) if n > 1 else margin)
    means[0] = edges[0]
    code, share, rows, moment = 1, 0.0, 0.0, 0.0
    for gap in range(n):
        rows += counts[gap]
        moment += counts[gap] * (values[gap] - edges[code])
        if gap == n - 1:
            break
        step = (1 - QUANTILE_SHARE) * weights[gap] / max(weight_sum, 1e-300)
        step += QUANTILE_SHARE * mass[gap] / plain
        share += step * n_wanted
        width, spacing = values[gap + 1] - values[gap], _spacing(values, gap)
        margin = min(width, spacing) / 2
        due = share >= 1 or n <= n_wanted
        room = code + 4 + n_wanted * (n - gap) // n < len(means)
        if (due or (room and (is_spike[gap] or is_spike[gap + 1]))) and code + 4 < len(means):
            means[code] = edges[code] + moment / rows
            single[code] = rows == counts[gap]
            spikes[code] = is_spike[gap] and single[code]
            code += 1
            edges[code] = values[gap] + width / 2
            if width > GAP * spacing and room and (step * n_wanted >= 1 or n <= n_wanted):
                edges[code] = values[gap] + spacing / 2
                means[code] = values[gap] + width / 2
                code += 1
                edges[code] = values[gap + 1] - spacing / 2
            share, rows, moment = share % 1.0 if due else share, 0.0, 0.0
    means[code] = edges[code] + moment / rows
    single[code] = rows == counts[n - 1]
    spikes[code] = is_spike[n - 1] and single[code]
    for rest in range(code + 1, len(edges)):
        edges[rest] = values[n - 1] + margin
        means[min(rest, len(means) - 1)] = edges[rest]
    return code + 2
