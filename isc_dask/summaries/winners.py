"""Questions about rows that know which box wins each of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from isc_dask.kernels.count import gather_features
from isc_dask.labelling.owners import BoxPicker
from isc_dask.summaries.sample import Sample, count_groups, drawn

TILE = 4096  # rows whose products of small whole numbers are exact in float32


@dataclass(frozen=True)
class Won:
    """A sample, and the box that wins each row, or -1."""

    sample: Sample
    winners: np.ndarray


class FeatureSums(NamedTuple):
    """Summed products of features, the last of which is 1, and their sums by winning box."""

    products: np.ndarray
    by_box: np.ndarray


def pick_winners(sample: Sample, picker: BoxPicker) -> Won:
    return Won(sample, picker(sample.codes))


def won_by(shard: Won, winner: int) -> Won:
    kept = shard.winners == winner
    return Won(shard.sample.where(kept), shard.winners[kept])


def count_by_winner(shard: Won, n_boxes: int) -> np.ndarray:
    """Histograms (boxes, columns, codes), and last those of the rows that no box wins."""
    return count_groups(shard.sample, shard.winners % (n_boxes + 1), n_boxes + 1)


def sum_features(
    shard: Won, rate: float, columns: np.ndarray, features: np.ndarray, boxes: np.ndarray
) -> FeatureSums:
    """Over the rows drawn at this rate. `features` is (columns, codes, orders)."""
    rows, n = np.flatnonzero(drawn(shard.sample.hashes, rate)), features[:, 0].size + 1
    products, by_box = np.zeros((n, n)), np.zeros((len(boxes), n))
    for start in range(0, len(rows), TILE):
        some = rows[start : start + TILE]
        tile = gather_features(shard.sample.codes[some], columns, features)
        products += tile.T @ tile
        by_box += (shard.winners[some] == boxes[:, None]).astype(np.float32) @ tile
    return FeatureSums(products.astype(np.int64), by_box.astype(np.int64))
