"""Everything needed to give a row its clusters, as plain arrays.

Clusters are numbered as nodes here: boxes first, then the groups of each tree.
"""

from dataclasses import dataclass

import numpy as np

from isc_dask.model.bins import Bins

STRAY = 1e-4  # the chance that a member's value in one of its columns is wild
MISS = float(np.log(2 * STRAY))  # a score under this says that the value is far from the bell


@dataclass(frozen=True, eq=False)
class BoxTables:
    """Box `b` has the windows `starts[b]` up to `starts[b + 1]`.

    A row of `windows` is (column, lowest code, highest code), and the same row of `scores` has
    the log odds against noise that each code adds to the box's `priors` entry. A row won by
    box `a` also belongs to `b` if `overlaps[a, b]` and it lies in b's windows.
    """

    starts: np.ndarray
    windows: np.ndarray
    scores: np.ndarray
    priors: np.ndarray
    overlaps: np.ndarray

    def box(self, box: int) -> np.ndarray:
        return self.windows[self.starts[box] : self.starts[box + 1]]


@dataclass(frozen=True, eq=False)
class Space:
    """A view's rows as points: `coordinates[i, code]` places a row along `columns[i]`.

    If there is a `projection`, of shape (columns, components), the points are multiplied by it.
    """

    columns: np.ndarray
    coordinates: np.ndarray
    projection: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Scores:
    """A point belongs to the group `g` with the highest `weights[g] @ point + offsets[g]`."""

    weights: np.ndarray
    offsets: np.ndarray


@dataclass(frozen=True, eq=False)
class Borders:
    """A point of group `g` goes to the next nearest, `h`, if `axes[g, h] @ point > cuts[g, h]`."""

    axes: np.ndarray
    cuts: np.ndarray


@dataclass(frozen=True, eq=False)
class Tree:
    """Divides the rows of the earlier node `parent` into groups, and each group into leaves.

    If `parent` is -1 it divides the table, less the rows won by a box in `outside`. A row's leaf
    is the nearest of `centres`, among those of the group that `scores` picks if there are any.
    It is noise if its squared distance exceeds that leaf's entry in `reaches`. Leaf `i` is in
    group `groups[i]`, which is node `nodes[groups[i]]`, or is background if that is -1.

    `joins` has pairs of leaves, from the first join to the last; those between groups come last.
    Only a tree from a store of version 1 has `borders`, and it has no joins.
    """

    space: Space
    centres: np.ndarray
    reaches: np.ndarray
    groups: np.ndarray
    nodes: np.ndarray
    joins: np.ndarray
    scores: Scores | None = None
    borders: Borders | None = None
    parent: int = -1
    outside: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Assigner:
    """Node `n` is reported as cluster `clusters[n]`, or as noise if that is -1.

    `within[a, b]` is true if cluster `a` is `b` or lies inside it. A row's label is the one of
    its clusters with the lowest `precedence`. The first tree is the one that can be cut finer.
    A row with a value outside `fences`, of shape (2, columns), is noise.
    """

    bins: Bins
    boxes: BoxTables
    trees: tuple[Tree, ...]
    clusters: np.ndarray
    within: np.ndarray
    precedence: np.ndarray
    fences: np.ndarray | None = None

    @property
    def leaf_labels(self) -> np.ndarray:
        """The cluster of each leaf of the first tree, or -1; none if that tree has no joins."""
        if not (self.trees and len(self.trees[0].joins)):
            return np.zeros(0, np.int64)
        return np.append(self.clusters[self.trees[0].nodes], -1)[self.trees[0].groups]
