"""Choose the shared bins from counts over the leading bits of each column's values."""

from collections.abc import Mapping

import numpy as np

from isc_dask.kernels.encode import place_edges
from isc_dask.model.bins import Bins
from isc_dask.summaries.rows import Rows, Tally

N_BINS = 224  # with spikes, gaps and the open ends, a column has at most MAX_BINS
MAX_BINS = 255
MAX_FINE_BINS = 16_000  # each may be followed by a gap, and the encoder has 15 bits for a code
STRIP = 32  # columns whose values are sorted together, within the cache
CELLS_PER_EPS = 8
LARGEST = 1e150  # differences between values, and their squares, must not overflow

_DROPPED = np.uint64(28)  # leaves the sign, the exponent and 24 bits: about seven digits
_KEPT = np.uint64(64) - _DROPPED
_SIGN = np.uint64(1 << 63)

Values = tuple[np.ndarray, np.ndarray]  # a column's distinct values, sorted, and their counts


def count_leading_bits(shard: tuple[np.ndarray, np.ndarray], origins: np.ndarray) -> tuple:
    """Tally (column, rounded distance from that column's origin), for a few columns at a time."""
    return tuple(
        _tally_bits(shard[0][:, at : at + STRIP], origins[at : at + STRIP])
        for at in range(0, len(origins), STRIP)
    )


def _tally_bits(values: np.ndarray, origins: np.ndarray) -> Tally:
    """The keys sort by column and then by value."""
    values = np.clip(np.ascontiguousarray(values.T, np.float64), -LARGEST, LARGEST)
    values -= origins[:, None]
    present = ~np.isnan(values)
    bits = (values + 0.0).view(np.uint64)
    bits += np.uint64(1) << (_DROPPED - np.uint64(1))
    keys = np.where(bits >= _SIGN, ~bits, bits | _SIGN) >> _DROPPED
    keys |= np.arange(len(origins), dtype=np.uint64)[:, None] << _KEPT
    return Tally.of(keys[present])


def _read_bits(tally: Tally, origins: np.ndarray) -> list[Values]:
    bits = tally.keys << _DROPPED
    values = (np.where(bits >= _SIGN, bits ^ _SIGN, ~bits) >> _DROPPED << _DROPPED).view(np.float64)
    starts = tally.keys.searchsorted(np.arange(len(origins) + 1, dtype=np.uint64) << _KEPT)
    spans = zip(starts[:-1], starts[1:], origins, strict=True)
    return [(values[a:b] + origin, tally.counts[a:b]) for a, b, origin in spans]


def distinct_values(rows: Rows, n_columns: int) -> list[Values]:
    """Each column's values to about seven digits, measured from near its median if need be."""
    origins = np.zeros(n_columns)
    for _ in range(3):  # each round gains 24 of a float's 52 bits
        columns: list[Values] = []
        for tally in rows.ask(count_leading_bits, origins):
            columns += _read_bits(tally, origins[len(columns) :][:STRIP])
        moved = origins.copy()
        for column, (values, counts) in enumerate(columns):
            if len(values):
                median = values[counts.cumsum().searchsorted(counts.sum() / 2)]
                spread = values[len(values) * 3 // 4] - values[len(values) // 4]
                if abs(median - origins[column]) > 16 * spread:
                    moved[column] = median
        if np.array_equal(moved, origins):
            break
        origins = moved
    return columns


def fine_grids(columns: list[Values], eps: Mapping[int, float]) -> dict[int, tuple[float, float]]:
    """(origin, step) of a grid finer than both a given ε and the usual bins, by column."""
    grids = {}
    for column, radius in eps.items():
        values = columns[column][0]
        if len(values):
            bulk = values[len(values) * 9 // 10] - values[len(values) // 10]
            step = radius / CELLS_PER_EPS
            while step > bulk / N_BINS > 0:  # halving keeps ε a whole number of steps
                step /= 2
            if not (values % 1).any():  # whole numbers must not be rounded to within ε
                step = 2.0 ** np.floor(np.log2(step))
            grids[column] = (float(values[len(values) // 2]), step)
    return grids


def count_grid_cells(values: np.ndarray, grids: Mapping[int, tuple[float, float]]) -> tuple:
    tallies, values = [], np.asarray(values)
    for column, (origin, step) in grids.items():
        cells = np.rint((values[:, column].astype(np.float64) - origin) / step)
        tallies.append(Tally.of(cells[~np.isnan(cells)].clip(-(2.0**62), 2.0**62)))
    return tuple(tallies)


def make_bins(columns: list[Values], fine: Mapping[int, Values]) -> Bins:
    """Bins that follow the data; the columns in `fine` get one bin for each of their values."""
    most = min(max(2 * len(values) for values, _ in columns) + 6, MAX_BINS)
    most = max([most, *(2 * len(values) + 6 for values, _ in fine.values())])
    edges, means = np.zeros((len(columns), most + 1)), np.zeros((len(columns), most))
    single, spikes = np.zeros((2, *means.shape), bool)
    n_bins = np.zeros(len(columns), np.int64)
    for column, usual in enumerate(columns):
        values, counts = fine.get(column, usual)
        if not len(values):
            values, counts = np.zeros(1), np.ones(1, np.int64)
        wanted = len(values) if column in fine else min(N_BINS, len(values))
        n_bins[column] = place_edges(
            values, counts, wanted, edges[column], means[column], spikes[column], single[column]
        )
    most = int(n_bins.max())
    by_bin = (np.ascontiguousarray(array[:, :most]) for array in (means, single, spikes))
    return Bins(np.ascontiguousarray(edges[:, : most + 1]), *by_bin, n_bins=n_bins)  # type: ignore[misc]
