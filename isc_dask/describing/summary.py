"""Summarise rows by label, and replay a summary as if its rows were still at a site."""

import numpy as np

from isc_dask.describing.describe import Labelled
from isc_dask.model.bins import Bins
from isc_dask.model.summary import Summary
from isc_dask.summaries import sample
from isc_dask.summaries.rows import Rows

FEWEST_ROWS = 8  # the mean of fewer would be too like a row to store
# A cell is drawn and summarised again with every batch. Its noise would grow into false lumps
# if it had fewer rows than this for each column.
ROWS_PER_COLUMN = 25
N_KINDS = 2**20  # each combination of clusters is hashed to one of these
MOST_COLUMNS = 128  # whose dependence is remembered; the rest count as independent in a label


def _count_labels(shard: Labelled) -> np.ndarray:
    n_labels = len(shard.members) + 1
    return sample.count_groups(shard.sample, shard.labels % n_labels, n_labels)


def summarise(labelled: Rows, bins: Bins, dependent: list[int]) -> Summary:
    histograms = labelled.ask(_count_labels)
    nothing = np.zeros(0, np.int64)
    return Summary(histograms, nothing, nothing, nothing, np.zeros((0, 0)), np.zeros((0, 0, 0)))
