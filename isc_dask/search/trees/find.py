"""Grow a tree in each view, and say which columns make each of its groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from isc_dask.labelling.owners import descend_tree
from isc_dask.model.assigner import Tree
from isc_dask.search.density.scope import Scope
from isc_dask.search.nodes import Node
from isc_dask.search.trees.gates import add_gates
from isc_dask.search.trees.grow import Division, divide
from isc_dask.search.trees.space import View, reduced, scaled_view
from isc_dask.summaries import sample
from isc_dask.summaries.points import FIGURE_COLUMNS, place_in_each
from isc_dask.summaries.rows import Rows, together
from isc_dask.summaries.winners import Won

LONE = 0.1  # of a peak: groups with less between them lie in empty space
DISTINCT = 0.3  # Kuiper's distance between two bells 0.8 deviations apart
Grow = Callable[..., list[Division | None]]  # does as `grow_trees` does


@dataclass(frozen=True)
class Grouping:
    """A tree, and nodes for its groups followed by nodes for the gates above them.

    `shared[g, b]` is the rows of group g that box b wins, and `full` is as in `Division`.
    """

    tree: Tree
    nodes: list[Node]
    shared: np.ndarray
    full: bool


def _once_each(shard: Won, n_views: int) -> list[sample.Sample]:
    return [shard.sample] * n_views


def _placed(shard: Won, spaces: Sequence) -> list:
    return place_in_each(shard.sample, spaces)


def _count_groups(shard: Won, trees: Sequence[Tree], n_boxes: int) -> tuple:
    """For each tree: histograms in its columns by group, the rows in none last; and `shared`."""
    answers, own = [], shard.sample
    for tree in trees:
        n = len(tree.nodes) + 1
        groups = descend_tree(own.codes, tree)[0] % n
        narrow = sample.Sample(own.codes.take(tree.space.columns, axis=1), own.hashes, own.missing)
        cells = groups * (n_boxes + 1) + shard.winners % (n_boxes + 1)
        shared = np.bincount(cells, minlength=n * (n_boxes + 1)).reshape(n, -1)
        answers.append((sample.count_groups(narrow, groups, n), shared[:-1, :-1]))
    return tuple(answers)


def grow_trees(
    won: Rows, histograms: np.ndarray, views: list, scope: Scope, n_groups: int | None, noisy: bool
) -> list[Division | None]:
    n_rows = histograms[0].sum()
    scaled = [reduced(scaled_view(view, histograms, scope.bins), n_rows) for view in views]
    spaces = together(won.derive(_once_each, len(views)), scaled)
    return divide_each(won, histograms, spaces, scope, n_groups, noisy)


def divide_each(
    won: Rows,
    histograms: np.ndarray,
    spaces: Sequence[View],
    scope: Scope,
    n_groups: int | None,
    noisy: bool,
) -> list[Division | None]:
    least_rows = max(scope.least_rows, scope.settings.least_rows(1).min() * scope.rate)
    placed = won.derive(_placed, [view.space for view in spaces])
    return together(placed, [divide(v, histograms, least_rows, n_groups, noisy) for v in spaces])


def find_groups(
    won: Rows,
    histograms: np.ndarray,
    views: Sequence[np.ndarray],
    scope: Scope,
    n_boxes: int,
    n_groups: int | None = None,
    noisy: bool = True,
    grow: Grow = grow_trees,
) -> list[Grouping]:
    """The views share their rounds. Those without groups are left out.

    Only `noisy` rows may have a background.
    """
    # The order of the table's columns must not matter, and random starts would notice it.
    views = [view for view in views if len(view)]
    signatures = scope.bins.signatures(histograms)
    views = [view[signatures[view].argsort(kind="stable")] for view in views]
    found = grow(won, histograms, views, scope, n_groups, noisy)
    return as_groupings(won, found, scope, n_boxes)


def as_groupings(
    won: Rows, found: Sequence[Division | None], scope: Scope, n_boxes: int
) -> list[Grouping]:
    if not (divisions := [division for division in found if division]):
        return []
    groupings = []
    answers = won.ask(_count_groups, [division.tree for division in divisions], n_boxes)
    for division, (counts, shared) in zip(divisions, answers, strict=True):
        view = division.tree.space.columns
        firsts = np.sort(np.unique(view, return_index=True)[1])  # a category is there once a level
        figure, view, counts = len(view) <= FIGURE_COLUMNS, view[firsts], counts[:, firsts]
        wordy = scope.settings.n_levels[view] > 0
        nodes = [
            Node(
                columns,
                1 - float(valley),
                float(size),
                separated=bool(separated),
                stability=float(stable),
            )
            for columns, valley, size, separated, stable in zip(
                _telling_columns(counts, view, wordy, figure),
                division.valleys,
                counts[:-1, 0].sum(axis=1),
                division.separated,
                division.stability,
                strict=True,
            )
        ]
        # In a figure a parent would have its children's columns, and lone blobs need none.
        if not figure and not wordy.any() and division.valleys.max() > LONE:
            add_gates(nodes, counts[:-1], np.arange(len(nodes)), view, scope.bins, None)
        groupings.append(Grouping(division.tree, nodes, shared, division.full))
    return groupings


def kuiper_distances(histograms: np.ndarray, everyone: np.ndarray) -> np.ndarray:
    """By column, from 0 to 1: how far some rows' values are from those of all the others."""
    own = histograms[:, :-1].cumsum(axis=1)
    rest = everyone[:, :-1].cumsum(axis=1) - own
    lead = own / np.maximum(own[:, -1:], 1) - rest / np.maximum(rest[:, -1:], 1)
    return np.ptp(lead, axis=1) * (own[:, -1] > 0) * (rest[:, -1] > 0)


def _telling_columns(
    counts: np.ndarray, view: np.ndarray, wordy: np.ndarray, figure: bool
) -> list[tuple[int, ...]]:
    """For each group, the columns in which it differs from the other rows, most telling first.

    A shape needs all of its figure's columns.
    """
    everyone, telling = counts.sum(axis=0), []
    for group in counts[:-1]:
        distances = kuiper_distances(group, everyone)
        if wordy.any():  # levels have no order, so the group's favourites are put first
            shares = (group / np.maximum(everyone, 1))[wordy, :-1]
            order = np.pad(shares.argsort(axis=1), ((0, 0), (0, 1)), constant_values=-1)
            both = (np.take_along_axis(one[wordy], order, axis=1) for one in (group, everyone))
            distances[wordy] = kuiper_distances(*both)
        order = np.argsort(-distances, kind="stable")
        if not figure:
            order = order[
                : np.sum(
                    distances >= np.median([DISTINCT, *distances.max() * np.array([0.5, 0.75])])
                )
            ]
        telling.append(tuple(view[order].tolist()))
    return telling
