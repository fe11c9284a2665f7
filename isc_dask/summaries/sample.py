"""What a site keeps of its rows: the codes of a sample chosen by each row's own values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isc_dask.kernels import count
from isc_dask.summaries.encoding import Encoder, hash_rows, tiles


def drawn(hashes: np.ndarray, rate: float) -> np.ndarray:
    """Which rows a sample at this rate holds, whatever their order or site."""
    return hashes <= np.uint32(min(rate, 1.0) * (2**32 - 1))


@dataclass(frozen=True)
class Sample:
    """Codes of sampled rows, with the hashes that chose them."""

    codes: np.ndarray
    hashes: np.ndarray
    missing: int

    @property
    def n_columns(self) -> int:
        return self.codes.shape[1]

    @cached_property
    def columns(self) -> np.ndarray:
        columns = np.empty(self.codes.shape[::-1], self.codes.dtype)
        count.copy_in_strips(self.codes, columns.T)
        return columns

    def where(self, keep: np.ndarray) -> "Sample":
        rows = np.flatnonzero(keep)
        return Sample(self.codes.take(rows, axis=0), self.hashes.take(rows), self.missing)

    def split(self, n_parts: int) -> list["Sample"]:
        parts = zip(
            *(np.array_split(one, n_parts) for one in (self.codes, self.hashes)), strict=True
        )
        return [Sample(codes, hashes, self.missing) for codes, hashes in parts]

    @classmethod
    def join(cls, *samples: "Sample") -> "Sample":
        codes = np.concatenate([sample.codes for sample in samples])
        return cls(codes, np.concatenate([s.hashes for s in samples]), samples[0].missing)


def thin(sample: Sample, rate: float) -> Sample:
    return sample.where(drawn(sample.hashes, rate))


def count_groups(sample: Sample, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Histograms (groups, columns, codes) of rows by their group; -1 is left out."""
    histograms = np.zeros((n_groups, sample.n_columns, sample.missing + 1), np.int32)
    count.count_groups(sample.codes, groups.astype(np.int32, copy=False), histograms)
    return histograms


def count_all(sample: Sample) -> np.ndarray:
    return count_groups(sample, np.zeros(len(sample.codes), np.int32), 1)[0]


def draw_values(values: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a block that a sample at this rate holds, and their hashes."""
    kept = [(np.empty((0, values.shape[1]), values.dtype), np.empty(0, np.uint32))]
    for _, tile in tiles(values):
        hashes = hash_rows(tile)
        keep = np.flatnonzero(drawn(hashes, rate))
        kept.append((tile.take(keep, axis=0), hashes.take(keep)))
    return join_values(*kept)


def join_values(*parts: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    values, hashes = zip(*parts, strict=True)
    return np.concatenate(values), np.concatenate(hashes)


def draw_codes(values: np.ndarray, encoder: Encoder, rate: float) -> tuple[Sample, np.ndarray]:
    """A block's sample, and the histograms of all of its rows."""
    missing = encoder.missing
    histograms = np.zeros((1, values.shape[1], missing + 1), np.int32)
    no_codes = np.empty((0, values.shape[1]), encoder.code_type)
    kept = [Sample(no_codes, np.empty(0, np.uint32), missing)]
    for _, tile in tiles(values):
        hashes = hash_rows(tile, encoder.order)  # first, as its even pace fetches the tile best
        coded = Sample(encoder(tile), hashes, missing)
        count.count_groups(coded.codes, np.zeros(len(tile), np.int32), histograms)
        kept.append(thin(coded, rate))
    return Sample.join(*kept), histograms[0].astype(np.int64)
