"""Which box and which groups hold a row, from its codes."""

from collections.abc import Sequence

import numpy as np

from isc_dask.kernels import assign, grouping, pieces
from isc_dask.model.assigner import Tree
from isc_dask.summaries import boxes
from isc_dask.summaries.points import FIGURE_COLUMNS, filled, place
from isc_dask.summaries.sample import Sample
from isc_dask.summaries.winners import BoxPicker

CELL_ROWS = 16  # in a cell, were all as full; most are empty, and the rest fill a batch or so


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


def _scored_leaves(points: np.ndarray, tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    assert tree.scores is not None
    best = grouping.best_two(grouping.multiply(tree.scores.weights, points), tree.scores.offsets)
    firsts = tree.groups.searchsorted(np.arange(len(tree.nodes) + 1))
    return grouping.nearest_in_group(points, best[0][0], firsts, tree.centres)


def _figure_leaves(
    codes: np.ndarray, points: np.ndarray, tree: Tree
) -> tuple[np.ndarray, np.ndarray]:
    """Rows in one cell of a coarse grid over the codes have few pieces to choose from."""
    side = int((len(codes) / CELL_ROWS) ** (1 / len(points))) + 1
    n_codes = tree.space.coordinates.shape[1]
    steps = np.arange(n_codes) * side // n_codes * side ** np.arange(len(points))[:, None]
    cells = grouping.look_up(codes, tree.space.columns, steps.astype(np.float32)).sum(axis=0)
    return grouping.nearest_by_cell(
        points, cells.astype(np.int32), side ** len(points), tree.centres
    )


def _find_leaves(
    codes: np.ndarray, points: np.ndarray, tree: Tree
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's leaf, or -1 if it has none of the columns, and its squared distance from that."""
    if tree.scores is not None:
        leaves, distances = _scored_leaves(points, tree)
    elif len(tree.space.columns) <= FIGURE_COLUMNS and tree.space.projection is None:
        leaves, distances = _figure_leaves(codes, points, tree)
    else:
        return pieces.nearest_pieces(points, tree.centres)
    if leaves.min(initial=0) < 0:  # the quick ways leave out the rows that lack a value
        rows = np.flatnonzero(leaves < 0)
        lacking = points.take(rows, axis=1)
        leaves[rows], distances[rows] = (
            pieces.nearest_pieces(lacking, tree.centres)
            if tree.scores is None
            else _scored_leaves(filled(lacking, tree.centres), tree)
        )
    return leaves, distances


def descend_tree(
    codes: np.ndarray, tree: Tree, points: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group, or -1, and its leaf. `points` spares placing the rows again."""
    points = place(codes, tree.space) if points is None else points
    leaves, distances = _find_leaves(codes, points, tree)
    groups = np.empty_like(leaves)
    assign.settle(leaves, distances, tree.reaches, tree.groups, groups)
    return groups if tree.borders is None else _across_borders(points, groups, tree), leaves


def renamed(numbers: np.ndarray, names: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """`names[numbers]`, in which -1 stays -1."""
    out = np.empty(numbers.shape, np.int32) if out is None else out
    assign.rename(numbers.reshape(-1), np.append(names, -1).astype(np.int32), out.reshape(-1))
    return out


def find_owners(
    codes: np.ndarray, picker: BoxPicker, trees: Sequence[Tree]
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that hold each row directly, as (slots, rows) padded with -1, and its leaf.

    The leaf is that of the first tree, or -1.
    """
    tables, winners = picker.tables, picker(codes)
    overlapping = np.flatnonzero(tables.overlaps.any(axis=0)).tolist()
    owners = np.full((1 + len(overlapping) + len(trees), len(codes)), -1, np.int32)
    owners[0], first_leaves = winners, np.full(len(codes), -1, np.int16)
    sample = Sample(codes, np.empty(0), tables.scores.shape[1] - 1)
    for slot, box in enumerate(overlapping, 1):
        shared = np.append(tables.overlaps[:, box], False)[winners]
        owners[slot] = np.where(shared & boxes.inside(sample, tables.box(box)), box, -1)
    for slot, tree in enumerate(trees, 1 + len(overlapping)):
        rows: np.ndarray | slice = slice(None)
        if tree.parent >= 0:
            rows = np.flatnonzero((owners[:slot] == tree.parent).any(axis=0))
        elif tree.outside:
            rows = np.flatnonzero(~np.isin(winners, tree.outside))
        own = codes if isinstance(rows, slice) else codes.take(rows, axis=0)
        groups, leaves = descend_tree(own, tree)
        owners[slot, rows] = renamed(groups, tree.nodes)
        if tree is trees[0]:
            first_leaves[rows] = leaves
    return owners, first_leaves
