"""Which bump and which groups hold a row, from its codes."""

from collections.abc import Sequence

import numpy as np

from isc_dask.kernels import assign, pieces
from isc_dask.model.assigner import MISS, BumpTables, Split
from isc_dask.summaries import boxes
from isc_dask.summaries.sample import Sample

_NONE = np.zeros(0, np.int64)


class BumpPicker:
    """Gives each row the bump with the best odds, or -1."""

    def __init__(self, tables: BumpTables) -> None:
        self.tables = tables
        self.columns = tables.windows[:, 0].copy()
        self.used, places = np.unique(self.columns, return_inverse=True)
        n_words = -(-len(tables.priors) // 64)
        self.misses = np.zeros((n_words, len(self.used), tables.scores.shape[1]), np.uint64)
        bumps = np.repeat(np.arange(len(tables.priors)), np.diff(tables.starts))
        bits = (tables.scores < MISS).astype(np.uint64) << (bumps % 64).astype(np.uint64)[:, None]
        for bump, place, row in zip(bumps, places, bits, strict=True):
            self.misses[bump // 64, place] |= row

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        tables, winners = self.tables, np.full(len(codes), -1, np.int32)
        assign.best_bump(
            codes, self.used, self.misses, tables.starts, self.columns, tables.scores,
            tables.priors, winners,
        )  # fmt: skip
        return winners


def nearest_piece(
    points: np.ndarray, centres: np.ndarray, groups: np.ndarray = _NONE, barred: np.ndarray = _NONE
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest centre outside its `barred` group, and its squared distance from it."""
    closest, distances = np.empty(len(points), np.int32), np.empty(len(points), np.float32)
    by_column = np.ascontiguousarray(centres.T)
    pieces.nearest_pieces(points, by_column, groups, barred, closest, distances)
    return closest, distances


def split_groups(codes: np.ndarray, split: Split) -> np.ndarray:
    """Each row's group in a split, or -1."""
    points = pieces.look_up(codes, split.columns, split.coordinates)
    closest, distances = nearest_piece(points, split.centres)
    groups = np.where(
        (closest >= 0) & (distances <= split.reaches[closest]), split.groups[closest], -1
    )
    if np.isfinite(split.cuts).any():
        foreign, _ = nearest_piece(points, split.centres, split.groups, groups)
        rivals = np.append(split.groups, -1)[foreign]
        pieces.settle_borders(points, rivals, split.axes, split.cuts, groups)
    return groups


def combined_groups(codes: np.ndarray, splits: Sequence[Split]) -> np.ndarray:
    """Each row's groups in all splits as one number, which is 0 if it is in none."""
    cells = np.zeros(len(codes), np.int64)
    for split in splits:
        cells = cells * (len(split.nodes) + 1) + split_groups(codes, split) + 1
    return cells


def find_owners(codes: np.ndarray, picker: BumpPicker, splits: Sequence[Split]) -> np.ndarray:
    """(slots, rows): the nodes that hold each row directly, padded with -1."""
    tables, winners = picker.tables, picker(codes)
    owners = [winners]
    if tables.overlaps.any():
        sample = Sample(codes, np.empty(0), tables.scores.shape[1] - 1)
        for bump in np.flatnonzero(tables.overlaps.any(axis=0)).tolist():
            shared = np.append(tables.overlaps[:, bump], False)[winners]
            owners.append(np.where(shared & boxes.inside(sample, tables.box(bump)), bump, -1))
    for split in splits:
        if split.parent < 0:
            rows = np.flatnonzero(~np.isin(winners, split.outside))
        else:
            rows = np.flatnonzero(np.any([slot == split.parent for slot in owners], axis=0))
        owners.append(np.full(len(codes), -1))
        owners[-1][rows] = np.append(split.nodes, -1)[split_groups(codes[rows], split)]
    return np.array(owners, np.int32)
