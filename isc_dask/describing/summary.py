"""Summarise rows by label, and replay a summary as if its rows were still at a site."""

import numpy as np

from isc_dask.describing.describe import Labelled
from isc_dask.model.bins import Bins
from isc_dask.model.fitted import Summary
from isc_dask.search.groups import pieces
from isc_dask.search.groups.frame import Frame, place
from isc_dask.search.groups.pieces import FIGURE_COLUMNS, Cut, Pieces
from isc_dask.summaries import sample
from isc_dask.summaries.rows import Rows, Tally

FEWEST_ROWS = 8  # the mean of fewer would be too like a row to store
# A cell is drawn and summarised again with every batch. Its noise would grow into false lumps
# if it had fewer rows than this for each column.
ROWS_PER_COLUMN = 25
N_KINDS = 2**20  # each combination of clusters is hashed to one of these
MOST_COLUMNS = 128  # whose dependence is remembered; the rest count as independent in a label


def _count_labels(shard: Labelled) -> np.ndarray:
    n_labels = len(shard.members) + 1
    return sample.count_groups(shard.sample, shard.labels % n_labels, n_labels)


def _place(shard: Labelled, frame: Frame) -> np.ndarray:
    return place(shard.sample, frame)


def _cells(shard: Labelled, frame: Frame, centres: np.ndarray) -> Cut:
    """Points by their cell: a label, the other clusters that hold them, and a piece."""
    cut = pieces.cut(_place(shard, frame), centres)
    labels = shard.labels % (len(shard.members) + 1)
    weights = np.random.default_rng(0).integers(N_KINDS, size=len(shard.owners))
    kinds = labels.astype(np.int64) * N_KINDS + weights @ shard.owners % N_KINDS
    return Cut(cut.points, kinds * len(centres) + np.maximum(cut.pieces, 0))


def _count_cells(shard: Cut) -> Tally:
    return Tally.of(shard.pieces)


def _sum_cells(shard: Cut, keys: np.ndarray, cells: np.ndarray, fills: np.ndarray) -> tuple:
    return pieces.sum_products(Cut(shard.points, cells[keys.searchsorted(shard.pieces)]), fills)


def summarise(labelled: Rows, bins: Bins, dependent: list[int]) -> Summary:
    histograms = labelled.ask(_count_labels)
    whole = histograms.sum(axis=0)
    columns = np.array(dependent[:MOST_COLUMNS], np.int64)
    columns = columns[(whole[columns, :-1] > 0).sum(axis=1) > 1]
    if not len(columns):
        nothing = np.zeros(0, np.int64)
        return Summary(histograms, columns, nothing, nothing, np.zeros((0, 0)), np.zeros((0, 0, 0)))

    frame = Frame.of(columns, whole, bins)
    centres = np.zeros((1, len(columns)), np.float32)
    if len(columns) <= FIGURE_COLUMNS:  # in more, one bell per label is the safer likeness
        centres = pieces.find_centres(
            labelled.derive(_place, frame),
            whole[0].sum(),
            len(columns),
            ROWS_PER_COLUMN * len(columns),
        )
    by_cell = labelled.derive(_cells, frame, centres)
    tally = by_cell.ask(_count_cells)
    # Thin cells whose rows are in the same clusters are pooled.
    kinds = tally.keys // len(centres)
    labels, pooled = kinds // N_KINDS, np.where(tally.counts >= FEWEST_ROWS, tally.keys, -1 - kinds)
    _, firsts, cells = np.unique(pooled, return_index=True, return_inverse=True)
    fills = centres[tally.keys[firsts] % len(centres)]
    parts = Pieces(*by_cell.ask(_sum_cells, tally.keys, cells, fills))
    kept = parts.sizes >= FEWEST_ROWS
    moments = (array[kept].astype(np.float32) for array in (parts.means, parts.covariances))
    sizes = parts.sizes[kept].astype(np.int64)
    return Summary(histograms, columns, labels[firsts][kept].astype(np.int64), sizes, *moments)
