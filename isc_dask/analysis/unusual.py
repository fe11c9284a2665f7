"""How unusual a row is, as a sum of what each of its columns adds.

A value can lie in its column's tail, or far beyond it; it can be at odds with the row's other
values; and the row can lie away from the clusters. The tails and the odds each add about 1 for
a usual row, however many columns there are.
"""

import numpy as np

from isc_dask.describing.fences import usual_ranges
from isc_dask.kernels import grouping
from isc_dask.kernels.scores import add_squares
from isc_dask.labelling.chances import Chances
from isc_dask.labelling.limits import Limits
from isc_dask.labelling.owners import descend_tree
from isc_dask.model.assigner import Tree
from isc_dask.model.fitted import Fitted
from isc_dask.search.trees.leaves import REACH
from isc_dask.search.trees.space import scaled_view
from isc_dask.summaries.encoding import Encoder, tiles
from isc_dask.summaries.points import place

RIDGE = 0.1  # times the mean variance is added to each, so that no direction counts without end
BEYOND = 4.0  # what a value adds for each factor of e by which it widens its column's range
APART = 1.0  # what lying in no box adds, or one factor of e in squared distance from a tree


def _tails(histograms: np.ndarray) -> np.ndarray:
    """(columns, codes): minus the log of the share of rows that are at least as far out."""
    counts = histograms[:, :-1]
    n_rows, below = counts.sum(axis=1, keepdims=True), counts.cumsum(axis=1)
    further = np.minimum(below, n_rows - below + counts)
    tails = np.log((n_rows + 1) / (further + 1))
    tails /= max(((tails * counts).sum(axis=1) / np.maximum(n_rows[:, 0], 1)).sum(), 1)
    return np.pad(tails, ((0, 0), (0, 1))).astype(np.float32)


class Surprise:
    """Scores blocks of values."""

    def __init__(self, fitted: Fitted) -> None:
        bins, histograms, bell = fitted.bins, fitted.histograms, fitted.bell
        self.columns, self.encoder = np.arange(bins.n_columns), Encoder(bins, lenient=True)
        self.chances, self.tails = Chances(fitted), _tails(histograms)
        self.ends = usual_ranges(bins, histograms)[0]
        self.limits = Limits(self.ends)
        self.space = bell.space if bell else scaled_view(self.columns, histograms, bins).space
        self.whitening = None
        if bell:
            variances, axes = np.linalg.eigh(bell.covariance)
            ridged = variances + RIDGE * variances.mean() + 1e-9
            self.whitening = ((axes / np.sqrt(ridged)) @ axes.T).astype(np.float32)
            usual = (variances / ridged).sum()
        else:
            usual = np.nansum(self.space.coordinates**2 * histograms) / fitted.n_rows
        self.weight = 1 / max(float(usual), 1e-9)

    def _from_tree(self, codes: np.ndarray, tree: Tree, parts: np.ndarray) -> np.ndarray:
        """Add each column's part of the distance from a row's leaf; return who is in no group."""
        offsets = place(codes, tree.space)
        groups, leaves = descend_tree(codes, tree, offsets)
        offsets -= np.ascontiguousarray(tree.centres.T).take(leaves, 1)
        if (projection := tree.space.projection) is not None:
            offsets = grouping.multiply(projection, offsets)
        usual = float(np.median(tree.reaches)) / REACH**2 + 1e-12
        squares = np.zeros((1, len(codes)), np.float32)
        add_squares(offsets, 1 / usual, np.zeros(len(offsets), np.int64), squares)
        offsets *= np.sqrt(np.log1p(squares) / (squares + 1e-12))
        weight = APART / usual / len(self.chances.assigner.trees)
        add_squares(offsets, weight, tree.space.columns, parts)
        return groups < 0

    def _parts(self, tile: np.ndarray) -> np.ndarray:
        """(columns, rows)"""
        rows, (low, high) = self.limits.rows_beyond(tile), self.ends
        codes, assigner = self.encoder(tile), self.chances.assigner
        parts, points = grouping.look_up(codes, self.columns, self.tails), place(codes, self.space)
        if self.whitening is not None:
            points = grouping.multiply(self.whitening, points)
        add_squares(points, self.weight, self.columns, parts)
        apart = np.full(len(tile), APART * bool(len(assigner.within)), np.float32)
        for tree in assigner.trees:
            apart *= self._from_tree(codes, tree, parts)
        if len(assigner.boxes.priors):
            apart *= self.chances.picker(codes) < 0
        parts += apart / len(parts)  # which no one column is to blame for
        far = tile[rows].astype(np.float64).clip(-1e150, 1e150)
        excess = np.fmax(np.fmax(low - far, far - high), 0) / np.maximum(high - low, 1e-150)
        parts[:, rows] += BEYOND * np.log1p(excess).T
        return parts

    def by_column(self, values: np.ndarray) -> np.ndarray:
        parts = np.empty(values.shape)
        for rows, tile in tiles(values):
            parts[rows] = self._parts(tile).T
        return parts

    def scores(self, values: np.ndarray) -> np.ndarray:
        scores = np.empty(len(values))
        for rows, tile in tiles(values):
            scores[rows] = -sum(self._parts(tile))  # in one order, whatever the tile's shape
        return scores
