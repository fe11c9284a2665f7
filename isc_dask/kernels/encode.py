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


@kernel
def hash_rows(values: np.ndarray, salts: np.ndarray, hashes: np.ndarray) -> int:
    """Hash each row from its values alone; return the number of infinite cells."""
    n_infinite = 0
    for row in range(values.shape[0]):
        total = np.uint64(0)
        for column in range(values.shape[1]):
            value = np.float64(values[row, column]) + 0.0  # adding zero turns -0.0 into 0.0
            n_infinite += abs(value) == np.inf
            bits = np.float64(value if value == value else np.inf).view(np.uint64)
            bits = (bits ^ (bits >> np.uint64(32))) * salts[column]
            total += bits ^ (bits >> np.uint64(29))
        total = (total ^ (total >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
        total = (total ^ (total >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
        hashes[row] = total >> np.uint64(32)
    return n_infinite


@kernel
def encode(
    values: np.ndarray,
    limits: np.ndarray,
    guide: np.ndarray,
    columns: np.ndarray,
    origins: np.ndarray,
    scales: np.ndarray,
    codes: np.ndarray,
) -> int:
    """Give each cell the number of `limits` at or below it; return the number of infinities.

    `guide` holds the lowest code in each cell of an even grid, doubled, plus one if the cell has
    other codes too. Most values so need no comparison. NaN gets the last code. `columns`, `origins`
    and `scales` are repeated for several rows, so that loops are long enough to be vectorised.
    """
    missing, n_cells = limits.shape[1], np.int32(guide.shape[1])
    flat_values, flat_codes, flat_guide = values.reshape(-1), codes.reshape(-1), guide.reshape(-1)
    cells, unsure = np.empty(len(columns), np.uint32), np.empty(len(columns), np.uint32)
    n_infinite = 0
    for first in range(0, len(flat_values), len(columns)):
        some_values, some_codes = flat_values[first : first + len(columns)], flat_codes[first:]
        for at in range(len(some_values)):
            place = (np.float64(some_values[at]) - origins[at]) * scales[at]
            place = place if place > 0 else 0.0
            place = place if place < n_cells - 1.0 else n_cells - 1.0
            cells[at] = np.int32(place) + np.int32(columns[at]) * n_cells
        n_unsure = np.uint64(0)
        for at in range(len(some_values)):
            entry = flat_guide[cells[at]]
            some_codes[at], unsure[n_unsure] = entry >> 1, at
            n_unsure += np.uint64(entry & 1)
        for which in range(n_unsure):
            cell = unsure[which]
            value, code = np.float64(some_values[cell]), np.uint64(some_codes[cell])
            if abs(value) < np.inf:
                code += np.uint64(value >= limits[columns[cell], code])  # no branch to mispredict
                while value >= limits[columns[cell], code]:
                    code += np.uint64(1)
            else:
                n_infinite += value == value
                code = np.uint64(missing)
            some_codes[cell] = code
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
