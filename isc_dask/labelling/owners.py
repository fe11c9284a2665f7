"""Which box and which groups hold a row, from its codes."""

from collections.abc import Sequence

import numpy as np

from isc_dask.kernels import grouping, pieces
from isc_dask.model.assigner import Tree
from isc_dask.summaries import boxes
from isc_dask.summaries.points import filled, place
from isc_dask.summaries.sample import Sample
from isc_dask.summaries.winners import BoxPicker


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
        scores = grouping.multiply(tree.scores.weights, points)
        best = grouping.best_two(scores, tree.scores.offsets)[0][0]
        starts = tree.groups.searchsorted(np.arange(len(tree.nodes) + 1))
        leaves, distances = grouping.nearest_in_group(points, best, starts, tree.centres)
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
