"""Which box and which groups hold a row, from its codes."""

from collections.abc import Sequence

import numpy as np

from isc_dask.kernels import assign, pieces
from isc_dask.model.assigner import MISS, BoxTables, Space, Tree
from isc_dask.summaries import boxes
from isc_dask.summaries.sample import Sample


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


def place(codes: np.ndarray, space: Space) -> np.ndarray:
    """Rows as points (columns, rows). A row with none of the columns is NaN throughout."""
    points = pieces.look_up(codes, space.columns, space.coordinates)
    if space.projection is None:
        return points
    projected = pieces.multiply(np.ascontiguousarray(space.projection.T), points)
    projected[:, np.isnan(points).all(axis=0)] = np.nan
    return projected


def filled(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The points, each with the values that it lacks taken from its nearest centre."""
    if not np.isnan(points.sum()):
        return points
    rows, points = np.flatnonzero(np.isnan(points).any(axis=0)), points.copy()
    lacking = points.take(rows, axis=1)
    nearest, _ = pieces.nearest_pieces(lacking, centres)
    points[:, rows] = np.where(np.isnan(lacking) & (nearest >= 0), centres[nearest].T, lacking)
    return points


def _across_borders(points: np.ndarray, groups: np.ndarray, tree: Tree) -> np.ndarray:
    """Each row's group, or the next nearest one if the row lies past their border."""
    assert tree.borders is not None
    settled = groups.copy()
    for group in np.flatnonzero(np.isfinite(tree.borders.cuts).any(axis=1)):
        own, foreign = np.flatnonzero(groups == group), tree.groups != group
        values = points.take(own, axis=1)
        rivals = tree.groups[foreign][pieces.nearest_pieces(values, tree.centres[foreign])[0]]
        places = sum(map(np.multiply, tree.borders.axes[group, rivals].T, values))
        past = (rivals >= 0) & (places > tree.borders.cuts[group, rivals])
        settled[own[past]] = rivals[past]
    return settled


def descend_tree(codes: np.ndarray, tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group, or -1, and its leaf."""
    points = place(codes, tree.space)
    if tree.scores is None:
        leaves, distances = pieces.nearest_pieces(points, tree.centres)
        placed = leaves >= 0
    else:
        points = filled(points, tree.centres)
        scores = pieces.multiply(tree.scores.weights, points)
        best = pieces.best_two(scores, tree.scores.offsets)[0][0]
        starts = tree.groups.searchsorted(np.arange(len(tree.nodes) + 1))
        leaves, distances = pieces.nearest_in_group(points, best, starts, tree.centres)
        placed = ~np.isnan(points[0])
    groups = np.where(placed & (distances <= tree.reaches[leaves]), tree.groups[leaves], -1)
    return groups if tree.borders is None else _across_borders(points, groups, tree), leaves


def find_owners(
    codes: np.ndarray, picker: BoxPicker, trees: Sequence[Tree]
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that hold each row directly, as (slots, rows) padded with -1, and its leaf.

    The leaf is that of the first tree, or -1.
    """
    tables, winners = picker.tables, picker(codes)
    owners, first_leaves = [winners], np.full(len(codes), -1, np.int16)
    if tables.overlaps.any():
        sample = Sample(codes, np.empty(0), tables.scores.shape[1] - 1)
        for box in np.flatnonzero(tables.overlaps.any(axis=0)).tolist():
            shared = np.append(tables.overlaps[:, box], False)[winners]
            owners.append(np.where(shared & boxes.inside(sample, tables.box(box)), box, -1))
    for tree in trees:
        rows: np.ndarray | slice = slice(None)
        if tree.parent >= 0:
            rows = np.flatnonzero(np.any([slot == tree.parent for slot in owners], axis=0))
        elif tree.outside:
            rows = np.flatnonzero(~np.isin(winners, tree.outside))
        groups, leaves = descend_tree(codes[rows], tree)
        owners.append(np.full(len(codes), -1))
        owners[-1][rows] = np.append(tree.nodes, -1)[groups]
        if tree is trees[0]:
            first_leaves[rows] = leaves
    return np.array(owners, np.int32), first_leaves
