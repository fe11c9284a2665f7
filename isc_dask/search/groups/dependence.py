"""Views: the sets of columns that depend on one another, and not on the rest."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtri

from isc_dask.kernels.count import gather_features
from isc_dask.model.bins import Bins
from isc_dask.search.density.scope import Scope
from isc_dask.search.density.significance import FALSE_ALARMS, strict_z
from isc_dask.summaries.encoding import TILE_CELLS
from isc_dask.summaries.rows import Rows
from isc_dask.summaries.sample import Sample, thin

LEAST_CORRELATION = 0.1  # two groups three deviations apart in both columns give far more
COPY = 0.999  # columns whose ranks agree this well are copies of one another
MOST_FEATURES = 1024  # the table of products grows with the square of this
MOST_ORDERS = 8  # follows a figure that turns four times across a column
SCREENED = 128  # columns kept of a wider table than MOST_FEATURES allows
AMPLITUDE = 15  # features are whole numbers up to this, so float32 sums of a tile are exact
ENOUGH_ROWS = 8192  # show the least correlation at nine times its error
FEWEST_ROWS = 16  # two groups of the smallest size
FEWEST_UNUSUAL = 10  # rows without a column's commonest value
TILE = 4096


def _features(histograms: np.ndarray, n_orders: int) -> np.ndarray:
    """(columns, codes, orders): cosines of each value's rank, which see curved dependence too."""
    counts = histograms[:, :-1]
    total = np.maximum(counts.sum(axis=1, keepdims=True), 1)
    angles = (np.pi * (counts.cumsum(axis=1) - counts / 2) / total).astype(np.float32)
    features = np.empty((*histograms.shape, n_orders), np.int8)
    for order in range(n_orders):
        wave = np.rint(AMPLITUDE * np.cos((order + 1) * angles))
        features[:, :-1, order] = wave
        features[:, -1, order] = np.rint((wave * counts).sum(axis=1) / total[:, 0])
    return features


@dataclass(frozen=True)
class DependenceTest:
    """A test of these columns for dependence, by their `features`, on rows drawn at this rate."""

    rate: float
    columns: np.ndarray
    features: np.ndarray

    @property
    def n_features(self) -> int:
        """With the constant."""
        return len(self.columns) * self.features.shape[2] + 1

    def views(self, products: np.ndarray) -> list[np.ndarray]:
        """The sets of dependent columns, largest first. Of copies, only the first is kept."""
        n_orders, n_rows = self.features.shape[2], max(int(products[-1, -1]), 1)
        sums = products[-1, :-1].astype(np.float64)
        squares = (products[:-1, :-1] - np.outer(sums, sums / n_rows)).astype(np.float32)
        scales = 1 / np.sqrt(np.maximum(squares.diagonal(), 1))
        squares = np.square(squares * scales * scales[:, None])  # of the correlations
        blocks = [squares[a::n_orders, b::n_orders] for a, b in np.ndindex(n_orders, n_orders)]
        z = strict_z(squares.size)
        least = max(LEAST_CORRELATION**2, z * z / (n_rows + z * z / 2))
        linked = reduce(np.maximum, blocks) > least
        # Dependence may also be spread thinly over all orders, each of which has some by chance.
        by_chance = chdtri(n_orders**2, FALSE_ALARMS / squares.size) / n_rows
        linked |= reduce(np.add, blocks) > by_chance + LEAST_CORRELATION**2
        np.fill_diagonal(linked, False)
        if not linked.any():
            return []
        original = ~np.triu(blocks[0] > COPY**2, 1).any(axis=0)
        _, sets = connected_components(linked & np.outer(original, original), directed=False)
        views = [self.columns[sets == view] for view in np.flatnonzero(np.bincount(sets) > 1)]
        return sorted(views, key=lambda view: -len(view))


def _feature_tiles(sample: Sample, test: DependenceTest, n_rows: int) -> Iterator[np.ndarray]:
    codes = thin(sample, test.rate).codes if test.rate < 1 else sample.codes
    for start in range(0, len(codes), n_rows):
        yield gather_features(codes[start : start + n_rows], test.columns, test.features)


def count_products(sample: Sample, test: DependenceTest) -> np.ndarray:
    """The table of summed products of the test's features and a constant 1."""
    total = np.zeros((test.n_features, test.n_features))
    for tile in _feature_tiles(sample, test, TILE):
        total += tile.T @ tile
    return total.astype(np.int64)


def probe_products(sample: Sample, test: DependenceTest, probes: np.ndarray) -> np.ndarray:
    """`count_products` times whole-numbered probes, without making its table."""
    total = np.zeros(probes.T.shape)
    for tile in _feature_tiles(sample, test, TILE_CELLS // test.n_features):
        exact = tile.astype(np.float64)  # these sums outgrow float32
        total += (exact @ probes).T @ exact
    return total.T.astype(np.int64)


def _screen(rows: Rows, rate: float, histograms: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The columns that weigh most in the leading principal components, in linear time."""
    test = DependenceTest(rate, columns, _features(histograms[columns], 1))
    probes = np.random.default_rng(0).normal(size=(len(columns) + 1, 4))
    for _ in range(4):
        products = rows.ask(probe_products, test, np.rint(probes * (100 / np.abs(probes).max())))
        probes = np.linalg.qr(products)[0]
    weights = (products[:-1].astype(np.float64) ** 2).sum(axis=1)
    return np.sort(columns[np.argsort(-weights, kind="stable")[:SCREENED]])


def _lopsided(histograms: np.ndarray, columns: np.ndarray, bins: Bins, wanted: int) -> np.ndarray:
    """The columns in which a minority of the rows lies furthest to one side."""
    low, middle, high = bins.values_at(columns, histograms[columns], [0.05, 0.5, 0.95]).T
    skews = np.abs(high + low - 2 * middle) / np.maximum(high - low, 1e-300)
    skews *= (low < middle) & (middle < high)
    return np.sort(columns[np.argsort(-skews, kind="stable")[:wanted]])


def plan_tests(
    rows: Rows, histograms: np.ndarray, usable: np.ndarray, scope: Scope, thorough: bool = False
) -> list[DependenceTest]:
    """The tests that find the views among the usable columns; `thorough` ones see winding figures.

    A very wide table is screened in two ways, whose views may share columns. Its leading
    components often follow one trend in all columns, which would hide markers of a few rows.
    """
    n_rows, counts = int(histograms[0].sum()), histograms[:, :-1]
    if n_rows < FEWEST_ROWS:
        return []
    rate = 1.0 if n_rows <= ENOUGH_ROWS else scope.base_rate * ENOUGH_ROWS / n_rows
    # Two rare values that meet in a row or two correlate strongly, and by chance.
    unusual = (counts.sum(axis=1) - counts.max(axis=1)) * min(ENOUGH_ROWS / n_rows, 1)
    columns = np.flatnonzero(usable & (unusual >= FEWEST_UNUSUAL))
    sets, n_orders = [columns], 2
    if 2 * len(columns) > MOST_FEATURES:  # too many to test every pair
        wanted = int(np.clip(n_rows // 2, 2, SCREENED))  # two rows to learn each column
        sets = [
            _lopsided(histograms, columns, scope.bins, wanted),
            _screen(rows, rate, histograms, columns),
        ]
    elif thorough:
        n_orders = int(np.clip(MOST_FEATURES // 4 // max(len(columns), 1), 2, MOST_ORDERS))
    elif len(columns) > SCREENED:
        n_orders = 1
    return [
        DependenceTest(rate, one, _features(histograms[one], n_orders))
        for one in sets
        if len(one) > 1
    ]
