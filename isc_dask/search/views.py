"""Views: the sets of columns that depend on one another in a way that no box explains."""

from functools import reduce

import numpy as np
from scipy.ndimage import grey_opening
from scipy.special import chdtri

from isc_dask.kernels.connect import components
from isc_dask.model.bins import Bins
from isc_dask.search.density import peaks
from isc_dask.search.density.scope import Scope
from isc_dask.search.density.significance import FALSE_ALARMS, strict_z, valley_z
from isc_dask.summaries.points import FIGURE_COLUMNS
from isc_dask.summaries.rows import Rows
from isc_dask.summaries.winners import FeatureSums, sum_features

LEAST_CORRELATION = 0.1  # two groups three deviations apart in both columns give far more
ECHO = 0.1  # a link with less of either column's strongest is only an echo of that one
UNEXPLAINED = 0.25  # share of a view's dependence that boxes must leave for it to need a tree
TESTED_COLUMNS = 512  # the table of products grows with the square of this
ENOUGH_ROWS = 8192  # show the least correlation at nine times its error
FEWEST_UNUSUAL = 10  # rows without a column's commonest value, and values for it to have a valley


def _features(histograms: np.ndarray, n_orders: int) -> np.ndarray:
    """(columns, codes, orders): cosines of each value's rank, which see curved dependence too."""
    counts = histograms[:, :-1]
    total = np.maximum(counts.sum(axis=1, keepdims=True), 1)
    angles = (np.pi * (counts.cumsum(axis=1) - counts / 2) / total).astype(np.float32)
    features = np.empty((*histograms.shape, n_orders), np.int8)
    for order in range(n_orders):
        wave = np.rint(15 * np.cos((order + 1) * angles))
        features[:, :-1, order] = wave
        features[:, -1, order] = np.rint((wave * counts).sum(axis=1) / total[:, 0])
    return features


def _dependence(products: np.ndarray, means: np.ndarray, n_orders: int) -> np.ndarray:
    """Each pair of columns' squared correlations, over all orders; 0 if chance explains them.

    `means` has the features' sums in each set of rows whose own mean is taken out.
    """
    n_rows = max(products[-1, -1], 1)
    squares = (products - means.T / np.maximum(means[:, -1], 1) @ means)[:-1, :-1]
    scales = 1 / np.sqrt(np.maximum(squares.diagonal(), 1))
    squares = np.square(squares * scales * scales[:, None], dtype=np.float32)
    blocks = [squares[a::n_orders, b::n_orders] for a, b in np.ndindex(n_orders, n_orders)]
    z, total = strict_z(squares.size), reduce(np.add, blocks)
    linked = reduce(np.maximum, blocks) > max(LEAST_CORRELATION**2, z * z / (n_rows + z * z / 2))
    # Dependence may also be spread thinly over all orders, each of which has some by chance.
    linked |= (
        total > chdtri(n_orders**2, FALSE_ALARMS / squares.size) / n_rows + LEAST_CORRELATION**2
    )
    np.fill_diagonal(linked, False)
    return np.where(linked, np.minimum(total, 1), 0)


def _dependent_sets(sums: FeatureSums, n_orders: int) -> list[np.ndarray]:
    """By their place among the tested columns, the most dependent first."""
    whole = sums.products[-1:].astype(np.float64)
    left = _dependence(sums.products, np.r_[sums.by_box, whole - sums.by_box.sum(axis=0)], n_orders)
    if not left.any():
        return []
    overall = _dependence(sums.products, whole, n_orders) if len(sums.by_box) else left
    strongest = left.max(axis=1)
    linked = left > ECHO * np.maximum(strongest, strongest[:, None])
    sets = components(linked)
    views = [np.flatnonzero(sets == one) for one in np.flatnonzero(np.bincount(sets) > 1)]
    views = [view for view in views if left[view].sum() > UNEXPLAINED * overall[view].sum()]
    return sorted(views, key=lambda view: -strongest[view].sum())


def valley_columns(
    histograms: np.ndarray, usable: np.ndarray, bins: Bins, depth: float = peaks.VALLEY_DEPTH
) -> np.ndarray:
    """The usable columns that have a valley of their own, clearest first."""
    columns = np.flatnonzero(usable)
    columns = columns[(histograms[columns, :-1] > 0).sum(axis=1) >= FEWEST_UNUSUAL]
    own = bins.only(columns)
    counts, widths = own.level_spikes(histograms[columns]), own.widths
    # A heap of one value, such as a round price or a sensor's error code, is no peak.
    beside = grey_opening(counts / np.maximum(widths, 1e-300), (1, 3)) * widths
    counts = np.where(own.single & (counts > 1), np.minimum(counts, beside), counts)
    z = peaks.find_valleys(counts, own.edges, own.n_bins, depth, valley_z(bins.n_columns))[:, 0]
    return columns[np.argsort(-z, kind="stable")[: np.count_nonzero(z)]]


def varied_columns(histograms: np.ndarray, least_rows: float = 1) -> np.ndarray:
    """Which columns have this many rows without their commonest value."""
    counts = histograms[:, :-1]
    return counts.sum(axis=1) - counts.max(axis=1) >= least_rows


def find_views(
    won: Rows, histograms: np.ndarray, boxes: np.ndarray, lone: np.ndarray, scope: Scope
) -> list[np.ndarray]:
    """The views of all rows, given these boxes, the most dependent first.

    The `lone` columns show groups by themselves. A few that are in no view are one together, so
    that blobs on a grid are blobs. Of a very wide table only some columns are tested, the lone
    ones first, and a view that holds many of those is taken to hold all.
    """
    n_rows, viewable = histograms[0].sum(), scope.settings.viewable()
    rate = 1.0 if n_rows <= ENOUGH_ROWS else scope.base_rate * ENOUGH_ROWS / n_rows
    # Two rare values that meet in a row or two correlate strongly, and by chance.
    fewest = FEWEST_UNUSUAL * max(n_rows / ENOUGH_ROWS, 1)
    usable = np.flatnonzero(viewable & varied_columns(histograms, fewest))
    order = np.lexsort((scope.bins.signatures(histograms)[usable], ~np.isin(usable, lone)))
    tested, views = usable[order[:TESTED_COLUMNS]], []
    if len(tested) > 1:
        n_orders = int(np.clip(TESTED_COLUMNS // 2 // len(tested), 2, 8))
        features = _features(histograms[tested], n_orders)
        sums = won.ask(sum_features, rate, tested, features, boxes)
        views = [tested[view] for view in _dependent_sets(sums, n_orders)]
    if min(len(tested), n_rows) < len(usable) and views and 8 * len(views[0]) > len(tested):
        return [usable]
    lone = lone[~np.isin(lone, np.concatenate([[], *views]))]
    return views + ([lone] if 0 < len(lone) <= FIGURE_COLUMNS else list(lone[:, None]))
