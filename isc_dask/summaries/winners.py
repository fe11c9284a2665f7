"""Questions about rows that know which box wins each of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from isc_dask.kernels import assign
from isc_dask.kernels.count import gather_features
from isc_dask.model.assigner import MISS, BoxTables
from isc_dask.summaries.sample import Sample, count_groups, drawn

TILE = 1024  # rows, whose products of small whole numbers are exact in float32


class BoxPicker:
    """Gives each row the box with the best odds, or -1."""

    def __init__(self, tables: BoxTables) -> None:
        self.tables = tables
        self.columns = tables.windows[:, 0].copy()
        self.used, places = np.unique(self.columns, return_inverse=True)
        n_words = -(-len(tables.priors) // 64)
        self.misses = np.zeros((n_words, len(self.used), tables.scores.shape[1]), np.uint64)
        owners = np.repeat(np.arange(len(tables.priors)), np.diff(tables.starts))
        bits = (tables.scores < MISS).astype(np.uint64) << (owners % 64).astype(np.uint64)[:, None]
        for box, place, row in zip(owners, places, bits, strict=True):
            self.misses[box // 64, place] |= row

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        tables, winners = self.tables, np.full(len(codes), -1, np.int32)
        assign.best_box(
            codes, self.used, self.misses, tables.starts, self.columns, tables.scores,
            tables.priors, winners,
        )  # fmt: skip
        return winners


@dataclass(frozen=True)
class Won:
    """A sample, and the box that wins each row, or -1."""

    sample: Sample
    winners: np.ndarray


class FeatureSums(NamedTuple):
    """Summed products of features, the last of which is 1, and their sums by winning box."""

    products: np.ndarray
    by_box: np.ndarray


def pick_winners(sample: Sample, tables: BoxTables) -> Won:
    return Won(sample, BoxPicker(tables)(sample.codes))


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
