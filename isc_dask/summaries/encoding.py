"""Read blocks of values a tile at a time, as bin codes and row hashes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np

from isc_dask.kernels import count, encode
from isc_dask.model.bins import Bins
from isc_dask.model.table import Deferred

TILE_CELLS = 2**17  # a tile's values and codes stay in a core's cache between kernels
FEWEST_TILE_ROWS = 512  # a frame is read column by column, at the cost of a call each
GUIDE_CELLS = 2**20  # over all columns: about a core's second cache
MARGIN = 0.05  # of a column's range: the next row of even a small table is seldom further out


class InfiniteValueError(ValueError):
    """A cell is infinite. The argument is its column's index."""


@contextmanager
def naming_infinities(names: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except InfiniteValueError as error:
        raise ValueError(
            f"Column {names[error.args[0]]!r} contains infinity. Replace it with a number, or "
            "with NaN for a missing value."
        ) from None


def _read_only(values: np.ndarray) -> np.ndarray:
    view = values.view()
    view.flags.writeable = False
    return view


def as_tile(values: np.ndarray | Deferred) -> np.ndarray:
    """Row-major and read-only, so that a kernel compiles once for each dtype."""
    tile = np.asarray(values)
    if not tile.flags.c_contiguous:
        source, tile = _read_only(tile), np.empty(tile.shape, tile.dtype)
        count.copy_in_strips(source, tile)
    return _read_only(tile)


def tiles(values: np.ndarray | Deferred) -> Iterator[tuple[slice, np.ndarray]]:
    """Pieces of a block, each with the rows that it holds."""
    step = max(TILE_CELLS // values.shape[1], FEWEST_TILE_ROWS)
    for start in range(0, len(values), step):
        rows = slice(start, start + step)
        yield rows, as_tile(values[rows])


@cache
def _salts(n_columns: int) -> np.ndarray:
    return np.random.PCG64(0).random_raw(n_columns) | np.uint64(1)


def refuse_infinity(tile: np.ndarray) -> None:
    raise InfiniteValueError(int(np.isinf(tile).any(axis=0).argmax()))


def hash_rows(tile: np.ndarray, order: np.ndarray | slice = slice(None)) -> np.ndarray:
    """`order` is each column's place in an order that does not depend on the table's."""
    hashes = np.empty(len(tile), np.uint32)
    if encode.hash_rows(tile, _salts(tile.shape[1])[order], hashes):
        refuse_infinity(tile)
    return hashes


def _limits(bins: Bins, lenient: bool) -> np.ndarray:
    """(columns, codes): the value at which each bin ends."""
    closed = np.arange(1, bins.missing + 1) < bins.n_bins[:, None]
    limits = np.where(closed, bins.edges[:, 1:], np.inf)
    if lenient:
        every, last = np.arange(bins.n_columns), bins.n_bins - 2
        margin = MARGIN * np.ptp(bins.edges, axis=1)
        limits[:, 0] -= np.maximum(3 * bins.widths[:, 1], margin)
        limits[every, last] += np.maximum(3 * bins.widths[every, last], margin)
    return limits


def _grid(bins: Bins, n_cells: int) -> tuple[np.ndarray, np.ndarray]:
    """Origins and scales of even cells over the bulk of the bins; the rest are reached by steps."""
    every, trim = np.arange(bins.n_columns), bins.n_bins // 64
    low, high = bins.edges[every, trim], bins.edges[every, bins.n_bins - trim]
    origins = np.maximum(low - (high - low) / 4, bins.edges[:, 0])
    span = np.minimum(high + (high - low) / 4, bins.edges[:, -1]) - origins
    return origins, n_cells / np.maximum(span, 1e-280)


def _guide(cells: np.ndarray, n_cells: int) -> np.ndarray:
    """The guide of the kernel `encode`, from the cell in which each bin ends."""
    n_columns, n_codes = cells.shape
    # Code k runs from just past the cell of limit k - 1 through the cell of limit k.
    lengths = np.diff(cells, axis=1, prepend=-1)
    doubled = np.tile(2 * np.arange(n_codes, dtype=np.uint16), n_columns)
    guide = doubled.repeat(lengths.ravel()).reshape(n_columns, n_cells)
    guide[np.arange(n_columns)[:, None], cells] |= 1
    guide[:, 0] |= 1  # where NaN lands
    return guide


class Encoder:
    """Turns tiles of values into bin codes.

    With `lenient`, the outermost closed bins also take values a little beyond them, so that the
    open bins hold only values unlike any that were seen.
    """

    def __init__(self, bins: Bins, lenient: bool = False) -> None:
        n_cells = int(np.clip(GUIDE_CELLS // bins.n_columns, 64, min(32 * bins.missing, 2**16)))
        self.missing, self.code_type = bins.missing, bins.code_type
        self.order = bins.signatures().argsort(kind="stable").argsort()
        limits, (origins, scales) = _limits(bins, lenient), _grid(bins, n_cells)
        with np.errstate(over="ignore"):
            cells = ((limits - origins[:, None]) * scales[:, None]).clip(0, n_cells - 1)
        columns = np.tile(np.arange(bins.n_columns, dtype=np.uint32), max(512 // bins.n_columns, 1))
        guide = _guide(cells.astype(np.intp), n_cells)
        self._tables = limits, guide, columns, origins[columns], scales[columns]

    def __call__(self, tile: np.ndarray) -> np.ndarray:
        codes = np.empty(tile.shape, self.code_type)
        if encode.encode(tile, *self._tables, codes):
            refuse_infinity(tile)
        return codes
