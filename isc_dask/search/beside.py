"""Where boxes and a tree describe the same columns: which of each is reported."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from isc_dask.kernels.bell import PURE
from isc_dask.search.boxes.winning import Boxes
from isc_dask.search.density.marginals import MOST_OTHERS
from isc_dask.search.trees.find import Grouping, kuiper_distances
from isc_dask.summaries.points import FIGURE_COLUMNS

RARE, LARGE = 0.02, 0.25  # shares of the rows that a tree may pass over, and that it will not
UNLIKE = 0.4  # Kuiper's distance between two bells a deviation apart


def _unlikeness(boxes: Boxes, box: int, view: np.ndarray) -> list[float]:
    """How far a box's rows are from the others in the rest of a view: in the median column, and
    in all but a quarter of the columns, where the rows in no box may stand for the others.
    """
    narrow = [window.column for window in boxes.regions[box].windows if window.share < MOST_OTHERS]
    others = view[~np.isin(view, narrow)]
    own, rest = boxes.histograms[box, others], boxes.histograms[-1, others]
    if 3 * len(others) < len(view) or not (own.any() and rest.any()):
        return [1.0, 1.0]
    distances = [kuiper_distances(own, one) for one in (boxes.everyone[others], own + rest)]
    return [np.median(distances[0]), np.quantile(distances, 0.75, axis=1).min()]


def staying(
    boxes: Boxes, groupings: Sequence[Grouping], distinct: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which boxes stay: the `distinct` ones that no tree describes better, and the well hidden.
    And which of those are lumps, that leave their rows the tree's labels.

    A figure's tree draws any cluster in its columns. In more columns, a box stays if it is too
    rare for the tree, or hides in some of them and is like the other rows in the rest. One that
    hardly hides is a lump if it has no background, or if most boxes there do not stay.
    """
    shares = np.array([region.size for region in boxes.regions]) / boxes.scope.marginals.n_rows
    left, plain, lumps = np.zeros((3, len(shares)), bool)
    for grouping in groupings:
        view, groups = grouping.tree.space.columns, grouping.nodes[: len(grouping.shared)]
        inside, separated = boxes.columns_in(view), np.array([one.separated for one in groups])
        if len(view) <= FIGURE_COLUMNS:
            left |= separated.any() & (inside == [len(r.windows) for r in boxes.regions])
            continue
        home = grouping.shared.argmax(axis=0)
        sizes = np.array([one.size for one in groups]) / boxes.everyone[0].sum()
        parted = separated[home] & ((shares > RARE) | (shares > LARGE * sizes[home]))
        unlike, mostly = np.array([_unlikeness(boxes, box, view) for box in range(len(home))]).T
        rare = (shares <= RARE) & (inside <= 2 * FIGURE_COLUMNS) & ~parted
        hidden = (unlike < UNLIKE / (1 + parted)) & (shares < LARGE)
        hidden |= (same := mostly < UNLIKE / 4)
        pure = np.array([region.quality >= PURE for region in boxes.regions])
        plain |= same & (inside > 0) & pure & (shares < 2 * LARGE)
        left |= (inside > 0) & ~rare & ~hidden
        outnumbered = 2 * np.sum((inside > 0) & (left | ~distinct)) > np.count_nonzero(inside)
        lumps |= (inside > 0) & ~rare & ~plain & (outnumbered | ~boxes.on_background)
    return (distinct | (plain & boxes.on_background)) & ~left, lumps


def without_boxes(grouping: Grouping, kept: np.ndarray) -> Grouping | None:
    """Less the groups that are mostly these boxes' rows. One large one left is their background."""
    nodes, n_groups = list(grouping.nodes), len(grouping.shared)
    sizes = np.array([node.size for node in nodes[:n_groups]])
    taken = 2 * grouping.shared[:, kept].sum(axis=1) > sizes
    if taken.all() or (taken.sum() == n_groups - 1 > 0 and sizes[~taken][0] > LARGE * sizes.sum()):
        return None
    for group in np.flatnonzero(taken):
        nodes[group] = replace(nodes[group], reported=False)
    return replace(grouping, nodes=nodes)
