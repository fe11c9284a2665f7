"""The kernels that join, connect and polish pieces, against plain brute force."""

from itertools import combinations

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax
from sklearn.isotonic import isotonic_regression

from isc_dask.kernels import mixture
from isc_dask.kernels.connect import components
from isc_dask.kernels.isotonic import pool_to_rise
from isc_dask.search.trees import linkage
from isc_dask.search.trees.pieces import Graph, Pieces

pytestmark = pytest.mark.parametrize("seed", range(6))


def test_components_are_those_of_scipy(seed):
    linked = np.random.default_rng(seed).random((40, 40)) < 0.02
    expected = connected_components(linked, directed=False)[1]
    np.testing.assert_array_equal(components(linked), expected)


def test_the_tree_joins_the_groups_of_highest_affinity(seed, monkeypatch):
    monkeypatch.setattr(linkage, "DENSITY_POWER", 0.0)
    rng, n = np.random.default_rng(seed), 14
    pieces = Pieces(rng.uniform(3, 9, n), rng.normal(size=(n, 2)), np.ones((n, 2)))
    links = rng.random((n, n)) * (rng.random((n, n)) < 0.3) + np.eye(n, k=1)
    links, sizes, gaps = links + links.T, pieces.sizes, pieces.gaps
    graph = Graph(pieces, links, np.eye(2), np.eye(2), False)
    groups = [[piece] for piece in range(n)]
    for a, b in linkage.link(graph, figure=True).joins:
        first, second = max(
            combinations(groups, 2),
            key=lambda g: (links / gaps)[np.ix_(*g)].sum() / sizes[g[0]].sum() / sizes[g[1]].sum(),
        )
        assert gaps[a, b] == gaps[np.ix_(first, second)].min()
        groups = [one for one in groups if one not in (first, second)] + [first + second]


def plain_bells(shares, sizes, centres, ridge):
    rows, n = shares.T @ sizes, centres.shape[1]
    means = (shares.T * sizes) @ centres / rows[:, None]
    within = (centres.T * sizes @ centres - means.T * rows @ means) / sizes.sum()
    within += np.eye(n) * (ridge + n / sizes.sum()) * within.trace() / n
    weights = np.linalg.solve(within, means.T).T
    return rows, means, weights, np.log(rows) - (weights * means).sum(axis=1) / 2


def test_the_polish_is_expectation_maximisation(seed):
    rng, n = np.random.default_rng(seed), 2 + seed
    groups, sizes = np.arange(90) % 4, rng.uniform(3, 9, 90)
    centres = rng.normal(size=(90, n)) + rng.normal(size=(4, n))[groups]
    shares = np.eye(4)[groups]
    for _ in range(3):
        expected = plain_bells(shares, sizes, centres, 0.1)
        odds = centres @ expected[2].T + expected[3]
        shares = softmax(np.where(odds > odds.max(1, keepdims=True) - 5, odds, -np.inf), axis=1)
    products = centres.T * sizes @ centres
    found = mixture.polish(sizes, centres, centres.T.copy(), products, groups, 4, 3, 0.1)
    for own, plain in zip(found, expected, strict=True):
        np.testing.assert_allclose(own, plain, rtol=1e-3, atol=1e-3)
    np.testing.assert_array_equal(groups, odds.argmax(axis=1))

    rows, means, weights, _ = expected
    squares = [
        (weights[a] - weights[b]) @ (means[a] - means[b]) - n / rows[a] - n / rows[b]
        for a, b in combinations(range(3), 2)
    ]
    nearest = mixture.nearest_bells(rows, means, weights, np.full(4, 2.0), np.array([0, 0, 0, 1]))
    assert nearest == pytest.approx(min(squares) / 2)
    scatters = np.bincount(groups, sizes * (((centres - means[groups]) ** 2).sum(axis=1) + 1), 4)
    own = mixture.sum_scatters(sizes, centres, np.ones(90), groups, means)
    np.testing.assert_allclose(own, scatters)


def test_pooled_densities_are_the_isotonic_regression(seed):
    rows, widths = np.random.default_rng(seed).uniform(0.1, 1, (2, 3, 40))
    for pooled, own, width in zip(pool_to_rise(rows, widths), rows, widths, strict=True):
        expected = isotonic_regression(own / width, sample_weight=width)
        np.testing.assert_allclose(pooled / width, expected)
