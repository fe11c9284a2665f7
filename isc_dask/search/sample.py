"""What a site keeps of its rows: the codes of a sample chosen by each row's own values."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from isc_dask.kernels import count, encode
from isc_dask.model.bins import Bins

TILE_CELLS = 2**16  # a tile's values and codes stay in a core's cache between kernels
GUIDE_CELLS = 2**22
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


def tiles(values: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Row-major, read-only pieces of a block, so that each dtype compiles once."""
    step = max(TILE_CELLS // values.shape[1], 128)
    for start in range(0, len(values), step):
        tile = np.ascontiguousarray(values[start : start + step]).view()
        tile.flags.writeable = False
        yield slice(start, start + len(tile)), tile


@cache
def _salts(n_columns: int) -> np.ndarray:
    return np.random.PCG64(0).random_raw(n_columns) | np.uint64(1)


def _refuse_infinity(tile: np.ndarray) -> None:
    raise InfiniteValueError(int(np.isinf(tile).any(axis=0).argmax()))


def hash_rows(tile: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(tile), np.uint32)
    if encode.hash_rows(tile, _salts(tile.shape[1]), hashes):
        _refuse_infinity(tile)
    return hashes


def drawn(hashes: np.ndarray, rate: float) -> np.ndarray:
    """Which rows a sample at this rate holds, whatever their order or site."""
    return hashes <= np.uint32(min(rate, 1.0) * (2**32 - 1))


class Encoder:
    """Turns tiles of values into bin codes.

    With `lenient`, the outermost closed bins also take values a little beyond them, so that the
    open bins hold only values unlike any that were seen.
    """

    def __init__(self, bins: Bins, lenient: bool = False) -> None:
        n_columns = bins.n_columns
        closed = np.arange(1, bins.missing + 1) < bins.n_bins[:, None]
        self.limits = np.where(closed, bins.edges[:, 1:], np.inf)
        every = np.arange(n_columns)
        for end, sign, outer in (
            ((0, -1, 1), (bins.n_bins - 2, 1, bins.n_bins - 2)) if lenient else ()
        ):
            margin = np.maximum(3 * bins.widths[every, outer], MARGIN * np.ptp(bins.edges, axis=1))
            self.limits[every, end] += sign * margin
        # The guide spans the bulk of the bins and a margin; any beyond are reached by stepping.
        trim = bins.n_bins // 64
        low, high = bins.edges[every, trim], bins.edges[every, bins.n_bins - trim]
        origins = np.maximum(low - (high - low) / 4, bins.edges[:, 0])
        span = np.minimum(high + (high - low) / 4, bins.edges[:, -1]) - origins
        n_cells = int(np.clip(GUIDE_CELLS // n_columns, 64, min(32 * bins.missing, 2**16)))
        scales = n_cells / np.maximum(span, 1e-280)
        with np.errstate(over="ignore"):
            cells = (self.limits - origins[:, None]) * scales[:, None]
        cells = cells.clip(0, n_cells - 1).astype(np.intp)
        # Code k runs from just past the cell of limit k - 1 through the cell of limit k.
        lengths = np.diff(cells, axis=1, prepend=-1)
        doubled = np.tile(2 * np.arange(bins.missing, dtype=np.uint16), n_columns)
        self.guide = doubled.repeat(lengths.ravel()).reshape(n_columns, n_cells)
        self.guide[every[:, None], cells] |= 1
        self.guide[:, 0] |= 1  # where NaN lands
        self.origins, self.scales = (
            np.tile(a, max(512 // n_columns, 1)) for a in (origins, scales)
        )

    def __call__(self, tile: np.ndarray) -> np.ndarray:
        codes = np.empty(tile.shape, np.uint16)
        if encode.encode(tile, self.limits, self.guide, self.origins, self.scales, codes):
            _refuse_infinity(tile)
        return codes


@dataclass(frozen=True)
class Sample:
    """Codes of sampled rows, with the hashes that chose them."""

    codes: np.ndarray
    hashes: np.ndarray
    missing: int

    @cached_property
    def columns(self) -> np.ndarray:
        return np.ascontiguousarray(self.codes.T)

    def where(self, keep: np.ndarray) -> "Sample":
        return Sample(self.codes.compress(keep, axis=0), self.hashes[keep], self.missing)

    @classmethod
    def join(cls, *samples: "Sample") -> "Sample":
        codes = np.concatenate([sample.codes for sample in samples])
        return cls(codes, np.concatenate([s.hashes for s in samples]), samples[0].missing)


def thin(sample: Sample, rate: float) -> Sample:
    return sample.where(drawn(sample.hashes, rate))


def count_groups(sample: Sample, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Histograms (groups, columns, codes) of rows by their group; -1 is left out."""
    histograms = np.zeros((n_groups, sample.codes.shape[1], sample.missing + 1), np.int32)
    count.count_groups(sample.codes, groups.astype(np.int32, copy=False), histograms)
    return histograms


def count_all(sample: Sample) -> np.ndarray:
    return count_groups(sample, np.zeros(len(sample.codes), np.int32), 1)[0]


def draw_values(values: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a block that a sample at this rate holds, and their hashes."""
    hashes = np.empty(len(values), np.uint32)
    for rows, tile in tiles(values):
        hashes[rows] = hash_rows(tile)
    keep = np.flatnonzero(drawn(hashes, rate))
    return values[keep], hashes[keep]


def draw_codes(values: np.ndarray, encoder: Encoder, rate: float) -> tuple[Sample, np.ndarray]:
    """A block's sample, and the histograms of all of its rows."""
    missing = encoder.limits.shape[1]
    histograms = np.zeros((1, values.shape[1], missing + 1), np.int32)
    kept = [Sample(np.empty((0, values.shape[1]), np.uint16), np.empty(0, np.uint32), missing)]
    for _, tile in tiles(values):
        coded = Sample(encoder(tile), hash_rows(tile), missing)
        count.count_groups(coded.codes, np.zeros(len(tile), np.int32), histograms)
        kept.append(thin(coded, rate))
    return Sample.join(*kept), histograms[0].astype(np.int64)
