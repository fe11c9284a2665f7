"""Read blocks of values a tile at a time, as bin codes and row hashes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np

from isc_dask.kernels import count, encode
from isc_dask.model.bins import Bins
from isc_dask.model.table import Deferred

TILE_CELLS = 2**18  # a tile stays in the cache between kernels, and outweighs the calls to them
FEWEST_TILE_ROWS = 512  # a frame is read column by column, at the cost of a call each
GUIDE_CELLS = 2**19  # at most, over all columns; those in use then fit a core's second cache
STRETCH = 256  # cells that are encoded at once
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
    step = step // 128 * 128 + 64  # whole cache lines for each column, but no power of two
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
    n_columns = tile.shape[1]
    salts = np.zeros(n_columns if n_columns < 6 else -(-n_columns // 8) * 8, np.uint64)
    salts[:n_columns] = _salts(n_columns)[order]
    if encode.hash_rows(tile.reshape(-1), n_columns, salts, hashes):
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


def _grids(bins: Bins) -> tuple[np.ndarray, np.ndarray]:
    """Even cells over the bulk of each column, about as wide as its narrowest bins.

    Returns their numbers, and the `grids` of the kernel `encode`.
    """
    every, trim = np.arange(bins.n_columns), bins.n_bins // 64
    low, high = bins.edges[every, trim], bins.edges[every, bins.n_bins - trim]
    origins = np.maximum(low - (high - low) / 4, bins.edges[:, 0])
    spans = np.maximum(np.minimum(high + (high - low) / 4, bins.edges[:, -1]) - origins, 1e-280)
    narrow = np.sort(np.where(bins.closed, bins.widths, np.inf))[every, trim // 2]
    most = np.clip(GUIDE_CELLS // bins.n_columns, 64, 2 ** (30 - encode.FRACTION_BITS))
    n_cells = (spans / np.maximum(narrow, spans / most)).astype(np.intp).clip(min=64)
    n_places = n_cells << encode.FRACTION_BITS
    return n_cells, np.array([origins, n_places / spans, n_places - 1])


def _guide(limits: np.ndarray, grids: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The `guide` of the kernel `encode`, in which each column has its own start."""
    origins, scales, tops = grids[:, :, None]
    with np.errstate(over="ignore"):
        places = ((limits - origins) * scales).clip(0, tops).astype(np.intp)
    cells = ((places >> encode.FRACTION_BITS) + starts[:, None]).ravel()
    # Code k runs from just past the cell of limit k - 1 through the cell of limit k.
    lengths = np.diff(cells, prepend=-1)
    guide = np.tile(np.arange(limits.shape[1], dtype=np.uint32) << 16, len(limits)).repeat(lengths)
    crowded = cells[lengths == 0]
    marked = guide[crowded] | encode.CROWDED
    guide[cells] += (encode.LEVEL - places.ravel() % 2**encode.FRACTION_BITS).astype(np.uint32)
    guide[crowded] = marked
    return guide


class Encoder:
    """Turns tiles of values into bin codes.

    With `lenient`, the outermost closed bins also take values a little beyond them, so that the
    open bins hold only values unlike any that were seen.
    """

    def __init__(self, bins: Bins, lenient: bool = False) -> None:
        self.missing, self.code_type = bins.missing, bins.code_type
        self.order = bins.signatures().argsort(kind="stable").argsort()
        limits, (n_cells, grids) = _limits(bins, lenient), _grids(bins)
        offsets = np.array([n_cells.cumsum() - n_cells, range(bins.n_columns)], np.uint32)
        n_rows = -(-STRETCH // bins.n_columns)
        n_rows += -n_rows % 8 if n_rows > 4 else 0  # whole vectors
        repeated = np.tile(grids, n_rows), np.tile(offsets, n_rows)
        self._tables = limits, _guide(limits, grids, offsets[0]), *repeated
        self._scratch_shape = 5, n_rows * bins.n_columns // 16 * 16 + 32

    def __call__(self, tile: np.ndarray) -> np.ndarray:
        codes, scratch = np.empty(tile.shape, self.code_type), np.empty(self._scratch_shape, "u4")
        if encode.encode(tile.reshape(-1), *self._tables, scratch, codes.reshape(-1)):
            refuse_infinity(tile)
        return codes
