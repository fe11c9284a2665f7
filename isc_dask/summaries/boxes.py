"""Questions that sites answer about boxes: windows in several columns at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from isc_dask.kernels import count
from isc_dask.summaries.rows import Rows
from isc_dask.summaries.sample import Sample
from isc_dask.summaries.strands import side_by_side


def inside(sample: Sample, box: np.ndarray) -> np.ndarray:
    misfits = np.empty(len(sample.codes), np.int16)
    count.find_misfits(sample.columns, box, sample.missing, misfits)
    return misfits == -1


@dataclass(frozen=True)
class Claimed:
    """A sample, and which of its cells no cluster explains yet.

    A column's free rows are `free[masks[column]]`. Columns that no box names share the first mask.
    """

    sample: Sample
    free: np.ndarray
    masks: np.ndarray


def claim(sample: Sample, boxes: Sequence[np.ndarray], whole_rows: bool = False) -> Claimed:
    """Each box claims its rows in its own columns or, with `whole_rows`, in all."""
    named = [] if whole_rows else sorted({column for box in boxes for column in box[:, 0]})
    masks = np.zeros(sample.n_columns, np.int64)
    masks[named] = np.arange(1, len(named) + 1)
    free = np.ones((len(named) + 1, len(sample.codes)), bool)
    for box in boxes:
        free[masks[box[:, 0]]] &= ~inside(sample, box)
    return Claimed(sample, free, masks)


def count_free(shard: Claimed) -> tuple[np.ndarray, int]:
    """Histograms of the unexplained cells, and the number of wholly unexplained rows."""
    histograms = np.zeros((shard.sample.n_columns, shard.sample.missing + 1), np.int32)
    count.count_free(shard.sample.columns, shard.free, shard.masks, histograms)
    return histograms, int(shard.free.all(axis=0).sum())


def count_boxes(shard: Claimed, boxes: Sequence[np.ndarray]) -> np.ndarray:
    """Histograms (boxes, columns, codes) of the rows in each box that are free in its first column.

    A box's own columns are each counted with their own window lifted, which shows what lies
    around the window.
    """
    sample = shard.sample
    histograms = np.zeros((len(boxes), sample.n_columns, sample.missing + 1), np.int32)
    starts = np.cumsum([0, *map(len, boxes)])
    conditions = np.concatenate([np.empty((0, 3), np.int64), *boxes])
    count.count_boxes(
        sample.codes, sample.columns, shard.free, shard.masks, starts, conditions, histograms
    )
    return histograms


def count_shared(sample: Sample, boxes: Sequence[np.ndarray]) -> np.ndarray:
    """How many rows each pair of boxes has in common."""
    members = np.packbits([inside(sample, box) for box in boxes], axis=1)
    return np.array([np.bitwise_count(members & row).sum(axis=1, dtype=int) for row in members])


def shared_and_free(rows: Rows, boxes: Sequence[np.ndarray], claims: Sequence[np.ndarray]) -> list:
    """In one round: `count_shared` of the boxes, and `count_free` outside the claims."""
    claimed = rows.derive(claim, claims)
    return side_by_side(lambda: rows.ask(count_shared, boxes), lambda: claimed.ask(count_free))


def count_chains(sample: Sample, boxes: Sequence[np.ndarray]) -> np.ndarray:
    """For each later window of each box, its column's histogram among rows in those before it."""
    histograms = []
    for (column, low, high), *later in (box.tolist() for box in boxes):
        rows = np.flatnonzero((sample.columns[column] >= low) & (sample.columns[column] <= high))
        for column, low, high in later:
            codes = sample.columns[column].take(rows)
            histograms.append(np.bincount(codes, minlength=sample.missing + 1))
            rows = rows.compress((codes >= low) & (codes <= high))
    return np.array(histograms, np.int32)


def count_inside(sample: Sample, boxes: Sequence[np.ndarray]) -> np.ndarray:
    return np.array([np.count_nonzero(inside(sample, box)) for box in boxes], np.int64)
