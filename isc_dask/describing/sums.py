"""The sums that sites give for a model's summary."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from isc_dask.describing.cells import WHOLE_COLUMNS, probes
from isc_dask.describing.describe import Labelled
from isc_dask.kernels.pieces import PIECE_BITS, nearest_pieces
from isc_dask.model.assigner import Space
from isc_dask.model.summary import KIND_BITS
from isc_dask.summaries import points, sample
from isc_dask.summaries.points import place
from isc_dask.summaries.rows import Tally


class Cover(NamedTuple):
    """Rows are parted by the nearest of `centres` in `space`, if any, and summed in `scores`.

    `rate` draws those that take part.
    """

    view: np.ndarray
    space: Space | None
    centres: np.ndarray
    scores: Space
    rate: float


def _strata(shard: Labelled, ids: np.ndarray, n_trees: int) -> tuple[np.ndarray, np.ndarray]:
    """The keys of some strata, and each row's place among those."""
    names = np.append(ids, -1) + 1
    hashes, kinds = names**3 % 1_000_003 * 7919, np.zeros(len(shard.labels), np.int64)
    for boxes in shard.owners[: len(shard.owners) - n_trees]:
        others = np.flatnonzero((boxes != shard.labels) & (boxes >= 0))
        kinds[others] += hashes[boxes[others]]
    places, mixed = shard.labels % len(names), np.flatnonzero(kinds)
    own = names[places[mixed]] << KIND_BITS | kinds[mixed] % (2**KIND_BITS - 1) + 1
    more, found = np.unique(own, return_inverse=True)
    places[mixed] = len(names) + found
    keys, order = np.unique(np.r_[names << KIND_BITS, more], return_inverse=True)
    return keys, order.astype(np.int32).take(places)


def _sum_cells(rows: sample.Sample, keys: np.ndarray, cover: Cover) -> tuple[Tally, np.ndarray]:
    """By cell: its rows, then each column's count, sum and sum of squares. And all products."""
    keep = sample.drawn(rows.hashes, cover.rate)
    codes, keys = rows.codes[keep], keys[keep] << PIECE_BITS
    if cover.space is not None:
        keys += nearest_pieces(place(codes, cover.space), cover.centres)[0].clip(min=0)
    keys, cells, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    scores = place(codes, cover.scores)
    sums = points.sum_moments(scores, cells.astype(np.int32), len(keys))
    whole = (sums * float(points.GRID) ** np.arange(3)).transpose(1, 2, 0).astype(np.int64)
    exact = np.nan_to_num(scores).astype(np.float64)
    products = exact @ (exact.T if len(exact) <= WHOLE_COLUMNS else exact.T @ probes(len(exact)))
    return Tally(keys, np.c_[sizes, whole.reshape(len(keys), 3 * len(scores))]), products


def sum_strata(
    shard: Labelled, ids: np.ndarray, n_trees: int, covers: Sequence[Cover]
) -> tuple[Tally, tuple]:
    """Each stratum's histograms, and the sums of its cells in each cover."""
    keys, places = _strata(shard, ids, n_trees)
    histograms = Tally(keys, sample.count_groups(shard.sample, places, len(keys)))
    return histograms, tuple(_sum_cells(shard.sample, keys[places], cover) for cover in covers)
