"""Views: the sets of columns that depend on one another, and not on the rest."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtri

from isc_dask.model.bins import Bins
from isc_dask.search.density import FALSE_ALARMS, strict_z
from isc_dask.search.rows import Rows
from isc_dask.search.sample import Sample

LEAST_CORRELATION = 0.1  # two groups three deviations apart in both columns give far more
SAME = 0.999  # columns whose ranks agree this well are copies of one another
MOST_FEATURES = 1024  # the table of products grows with the square of this
MOST_ORDERS = 8  # follows a figure that turns four times across a column
SCREENED = 128  # columns kept of a wider table than MOST_FEATURES allows
AMPLITUDE = 15  # features are whole numbers up to this, so float32 sums of a tile are exact
TILE = 4096


def _features(histograms: np.ndarray, n_orders: int) -> np.ndarray:
    """(orders, columns, codes): cosines of each value's rank, which see curved dependence too."""
    counts = histograms[:, :-1]
    total = np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ranks = (counts.cumsum(axis=1) - counts / 2) / total
    waves = np.cos(np.pi * np.arange(1, n_orders + 1)[:, None, None] * ranks.astype(np.float32))
    features = np.empty((n_orders, *histograms.shape), np.float32)
    features[..., :-1] = np.rint(AMPLITUDE * waves)
    features[..., -1] = np.rint((features[..., :-1] * counts).sum(axis=2) / total[:, 0])
    return features


def sum_products(
    sample: Sample, columns: np.ndarray, features: np.ndarray, probes: np.ndarray | None = None
) -> np.ndarray:
    """The features' table of products, or its product with whole-numbered probes."""
    flat = features.reshape(len(features), -1)
    n_features = len(features) * len(columns)
    total = np.zeros((n_features, n_features if probes is None else probes.shape[1]), np.int64)
    offsets = np.arange(len(columns))[:, None] * features.shape[2]
    for start in range(0, len(sample.codes), TILE):
        places = sample.columns[columns, start : start + TILE] + offsets
        tile = flat.take(places, axis=1).reshape(n_features, -1)
        total += (tile @ (tile.T if probes is None else tile.T @ probes)).astype(np.int64)
    return total


def _screen(rows: Rows, histograms: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The columns that weigh most in the leading principal components, in linear time."""
    features = _features(histograms[columns], 1)
    probes = np.random.default_rng(0).normal(size=(len(columns), 4))
    for _ in range(4):
        whole = np.rint(probes * (100 / np.abs(probes).max()))
        products = rows.ask(sum_products, columns, features, whole)
        probes = np.linalg.qr(products)[0]
    weights = (products.astype(np.float64) ** 2).sum(axis=1)
    return np.sort(columns[np.argsort(-weights, kind="stable")[:SCREENED]])


def _lopsided(histograms: np.ndarray, columns: np.ndarray, bins: Bins, wanted: int) -> np.ndarray:
    """The columns in which a minority of the rows lies furthest to one side."""
    at = bins.quantiles(histograms[columns], [0.05, 0.5, 0.95])
    low, middle, high = np.take_along_axis(bins.means[columns], at, axis=1).T
    skews = (
        np.abs(high + low - 2 * middle)
        / np.maximum(high - low, 1e-300)
        * (low < middle)
        * (middle < high)
    )
    return np.sort(columns[np.argsort(-skews, kind="stable")[:wanted]])


def find_views(
    rows: Rows, histograms: np.ndarray, columns: np.ndarray, bins: Bins, thorough: bool
) -> list[np.ndarray]:
    """Sets of two or more dependent columns; `thorough` looks for winding figures too.

    A very wide table is screened in two ways, whose views may share columns. Its leading
    components often follow one trend in all columns, which would hide markers of a few rows.
    """
    columns = columns[(histograms[columns, :-1] > 0).sum(axis=1) > 1]
    if 2 * len(columns) <= MOST_FEATURES:
        n_orders = int(np.clip(MOST_FEATURES // 4 // max(len(columns), 1), 2, MOST_ORDERS))
        return _dependent_sets(rows, histograms, columns, n_orders if thorough else 2)
    wanted = int(np.clip(histograms[0].sum() // 2, 2, SCREENED))  # two rows to learn each column
    screens = _lopsided(histograms, columns, bins, wanted), _screen(rows, histograms, columns)
    return [view for screen in screens for view in _dependent_sets(rows, histograms, screen, 2)]


def _dependent_sets(
    rows: Rows, histograms: np.ndarray, columns: np.ndarray, n_orders: int
) -> list[np.ndarray]:
    """Largest first. Of columns that are copies, only the first is kept."""
    if len(columns) < 2:
        return []
    n_rows = int(histograms[0].sum())
    features = _features(histograms[columns], n_orders)
    sums = (features.astype(np.float64) * histograms[columns]).sum(axis=2).ravel()
    covariance = rows.ask(sum_products, columns, features) - np.outer(sums, sums) / n_rows
    spreads = np.sqrt(np.maximum(covariance.diagonal(), 1e-9))
    correlation = np.abs(covariance / np.outer(spreads, spreads))
    correlation = correlation.reshape(n_orders, len(columns), n_orders, len(columns))

    original = ~np.triu(correlation[0, :, 0] > SAME, 1).any(axis=0)
    # Two rare values that meet in a row or two correlate strongly, and by chance.
    common = n_rows - histograms[columns].max(axis=1) >= 10
    z = strict_z(covariance.size)
    least = max(LEAST_CORRELATION, z / np.sqrt(n_rows + z * z / 2))
    # Dependence may also be spread thinly over all orders; chance adds one unit to each.
    spread_out = n_rows * (correlation**2).sum(axis=(0, 2))
    by_chance = chdtri(n_orders**2, FALSE_ALARMS / covariance.size)
    linked = spread_out > by_chance + n_rows * LEAST_CORRELATION**2
    linked |= correlation.max(axis=(0, 2)) > least
    linked &= np.outer(original & common, original & common)
    np.fill_diagonal(linked, False)
    if not linked.any():
        return []
    _, components = connected_components(linked, directed=False)
    views = [columns[components == view] for view in np.flatnonzero(np.bincount(components) > 1)]
    return sorted(views, key=lambda view: -len(view))
