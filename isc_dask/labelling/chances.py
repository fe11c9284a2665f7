"""The chance that a row has each label.

The boxes together, and each tree, share a row out among their nodes. Those verdicts count as
independent, and the label is the first in precedence, as it is for `Labeller`.
"""

from functools import cached_property

import numpy as np
import scipy

from isc_dask.kernels import grouping, pieces
from isc_dask.kernels.scores import box_odds
from isc_dask.labelling.labeller import Labeller
from isc_dask.labelling.owners import descend_tree
from isc_dask.model.assigner import MISS, BoxTables, Tree
from isc_dask.model.fitted import Fitted
from isc_dask.summaries.boxes import inside
from isc_dask.summaries.encoding import tiles
from isc_dask.summaries.points import filled, place
from isc_dask.summaries.sample import Sample

DEEPEST_VALLEY = 1e-4  # of a peak; an empty valley is taken to be this deep
UNDERFLOW = -60.0  # log odds that count as none; lower ones are slow to multiply

Verdict = dict[int, np.ndarray]  # by node, each row's chance; what is left of 1 is no node


def _softmax(odds: np.ndarray) -> np.ndarray:
    """Over the first axis, in place."""
    odds -= odds.max(axis=0)
    possible = odds > UNDERFLOW
    np.exp(np.maximum(odds, UNDERFLOW, out=odds), out=odds)
    odds *= possible
    odds /= sum(odds)  # row by row: NumPy's own order of adding depends on the shape
    return odds


def box_chances(codes: np.ndarray, tables: BoxTables) -> np.ndarray:
    """(boxes and then none, rows)"""
    columns = tables.windows[:, 0].copy()
    return _softmax(box_odds(codes, tables.starts, columns, tables.scores, tables.priors, MISS))


def _slopes(tree: Tree, strengths: np.ndarray) -> np.ndarray:
    """For each group of any shape, and last for a background: log odds per unit from its border.

    They are those of two bells with a valley as deep as the group's, as far from their border as
    the group's typical piece is.
    """
    slopes = np.zeros(len(strengths) + 1, np.float32)
    for group, strength in enumerate(strengths):
        own = tree.groups == group
        if own.any() and not own.all():
            depth = np.median(
                scipy.spatial.distance.cdist(tree.centres[own], tree.centres[~own]).min(axis=1)
            )
            slopes[group] = 4 * np.log(2 / max(1 - strength, DEEPEST_VALLEY)) / max(depth, 1e-9)
    return slopes


class Chances(Labeller):
    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted.assigner)
        self.n_labels, self.tables = fitted.n_labels, fitted.calibrated or fitted.assigner.boxes
        self.strengths = np.array([*(cluster.strength for cluster in fitted.clusters), 0.0])

    @cached_property
    def _tree_slopes(self) -> list[np.ndarray]:
        trees = self.assigner.trees
        return [_slopes(tree, self.strengths[self.clusters[tree.nodes]]) for tree in trees]

    @cached_property
    def _pitches(self) -> list[np.float32]:
        """How far apart each tree's pieces are."""
        gaps = (
            np.sort(scipy.spatial.distance.cdist(tree.centres, tree.centres))[:, :2]
            for tree in self.assigner.trees
        )
        return [np.float32(np.median(own[:, -1]) + 1e-9) for own in gaps]

    def _group_chances(self, codes: np.ndarray, at: int) -> np.ndarray:
        """(groups, rows) of one tree."""
        tree = self.assigner.trees[at]
        points, n_groups = place(codes, tree.space), len(tree.nodes)
        if tree.scores is not None:
            odds = grouping.multiply(tree.scores.weights, filled(points, tree.centres))
            odds += tree.scores.offsets[:, None]
            return _softmax(odds) * (descend_tree(codes, tree, points)[0] >= 0)
        squares = np.full((n_groups + 1, len(codes)), np.finfo(np.float32).max)
        reached = np.zeros(squares.shape, bool)
        for group in np.unique(tree.groups):
            own = np.flatnonzero(tree.groups == group)
            leaves, squares[group] = pieces.nearest_pieces(points, tree.centres[own])
            reached[group] = (leaves >= 0) & (squares[group] <= tree.reaches[own[leaves]])
        winners, rows = squares.argmin(axis=0), np.arange(len(codes))
        slopes, distances = self._tree_slopes[at], np.sqrt(squares)
        steepness = np.maximum(slopes[:, None], np.maximum(slopes[winners], 1e-9))
        # Next to a border, a step brings one piece nearer and takes the other further away.
        behind, pitch = distances - distances[winners, rows], self._pitches[at]
        odds = -behind * (1 - pitch / (behind + 2 * pitch)) * steepness
        chances = _softmax(odds)
        if tree.borders is not None:  # which may overrule the nearest piece
            groups = descend_tree(codes, tree, points)[0]
            moved = np.flatnonzero((groups != winners) & (groups >= 0))
            a, b = (groups[moved], moved), (winners[moved], moved)
            chances[a], chances[b] = chances[b], chances[a]
        return chances[:-1] * reached[winners, rows]

    def _ranks(self, nodes: list[int]) -> np.ndarray:
        """Precedence, with unreported nodes last."""
        return self.ranks[self.clusters[nodes]]

    def _verdicts(self, codes: np.ndarray) -> list[Verdict]:
        tables = self.tables
        boxes = dict(enumerate(box_chances(codes, tables)[:-1]))
        sample = Sample(codes, np.empty(0), self.assigner.bins.missing)
        for winner, box in np.argwhere(tables.overlaps).tolist():
            if np.less(*self._ranks([box, winner])):
                shared = boxes[winner] * inside(sample, tables.box(box))
                boxes[winner], boxes[box] = boxes[winner] - shared, boxes[box] + shared
        verdicts = [boxes]
        for at, tree in enumerate(self.assigner.trees):
            groups = dict(zip(tree.nodes.tolist(), self._group_chances(codes, at), strict=True))
            if tree.parent >= 0:
                above = next(verdict for verdict in verdicts if tree.parent in verdict)
                share = above[tree.parent]
                above[tree.parent] = share * (1 - sum(groups.values()))
                above |= {node: share * chances for node, chances in groups.items()}
                continue
            if tree.outside:
                share = 1 - sum(box_chances(codes, tables)[list(tree.outside)])
                groups = {node: share * chances for node, chances in groups.items()}
            if tree.outside and len(tree.outside) == len(tables.priors):
                boxes |= groups  # a row is in a box or in a group, never both
            else:
                verdicts.append(groups)
        return [verdict for verdict in verdicts if verdict]

    def chances(self, values: np.ndarray) -> np.ndarray:
        """(rows, labels)"""
        result = np.empty((len(values), self.n_labels))
        for rows, tile in tiles(values):
            wild, verdicts = self.wild(tile), self._verdicts(self.encode(tile))
            by_label = np.zeros((self.n_labels, len(tile)), np.float32)
            left = np.ones((len(verdicts), len(tile)), np.float32)
            claims = [(node, at) for at, own in enumerate(verdicts) for node in own]
            for claim in self._ranks([node for node, _ in claims]).argsort(kind="stable"):
                node, at = claims[claim]
                if (label := self.clusters[node]) < 0:
                    break
                chance = verdicts[at][node]
                left[at] -= chance
                for other in range(len(left)):
                    chance = chance if other == at else chance * left[other]
                if label < self.n_labels:
                    by_label[label] += chance
            by_label[:, wild] = 0
            np.maximum(by_label, 0, out=by_label)
            by_label /= np.maximum(sum(by_label) * np.float32(1 + 1e-5), 1)  # against rounding
            result[rows] = by_label.T
        return result

    def with_noise(self, values: np.ndarray) -> np.ndarray:
        """(rows, labels and then noise)"""
        chances = self.chances(values)
        return np.column_stack([chances, 1 - chances.sum(axis=1)])
