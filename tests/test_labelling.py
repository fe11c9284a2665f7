"""The loops that label rows, against plain brute force."""

import numpy as np
import pytest

from isc_dask.kernels import assign, grouping
from isc_dask.labelling.owners import descend_tree
from isc_dask.model.assigner import Scores, Space, Tree

SEEDS = range(4)
N_CODES = 40  # and one for a missing value


def random_tree(rng, n_columns, n_leaves, scored):
    """On whole numbers, so that sums are exact and ties are common."""
    coordinates = np.sort(rng.integers(-30, 30, (n_columns, N_CODES + 1))).astype("f4")
    coordinates[:, -1] = np.nan
    scores = Scores(*(rng.integers(-9, 9, shape).astype("f4") for shape in [(5, n_columns), 5]))
    return Tree(
        space=Space(rng.permutation(12)[:n_columns], coordinates),
        centres=rng.integers(-30, 30, (n_leaves, n_columns)).astype("f4"),
        reaches=rng.uniform(0, 300 * n_columns, n_leaves),
        groups=np.sort(np.r_[np.arange(5), rng.integers(5, size=n_leaves - 5)]),
        nodes=np.arange(5),
        joins=np.zeros((0, 2), np.int32),
        scores=scores if scored else None,
    )


@pytest.mark.parametrize("scored", [False, True])
@pytest.mark.parametrize("n_columns", [1, 2, 3, 4, 9])
def test_a_row_descends_to_its_nearest_leaf(n_columns, scored):
    rng = np.random.default_rng(n_columns)
    tree = random_tree(rng, n_columns, 150, scored)
    codes = rng.integers(N_CODES + 1, size=(3000, 12), dtype=np.uint8)
    codes[:3] = N_CODES
    points = tree.space.coordinates[np.arange(n_columns), codes[:, tree.space.columns]]
    unplaced = np.isnan(points).all(axis=1)
    squares = np.nansum((points[:, None] - tree.centres) ** 2, axis=2)
    if scored:
        points = np.where(np.isnan(points), tree.centres[squares.argmin(axis=1)], points)
        best = (points @ tree.scores.weights.T + tree.scores.offsets).argmax(axis=1)
        squares = ((points[:, None] - tree.centres) ** 2).sum(axis=2)
        squares[tree.groups != best[:, None]] = np.inf
    expected = np.where(unplaced, -1, squares.argmin(axis=1))
    reached = ~unplaced & (squares.min(axis=1) <= tree.reaches[expected])

    groups, leaves = descend_tree(codes, tree)
    np.testing.assert_array_equal(leaves, expected)
    np.testing.assert_array_equal(groups, np.where(reached, tree.groups[expected], -1))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_row_is_rounded_alike_wherever_it_is(seed):
    rng = np.random.default_rng(seed)
    points, weights = (rng.normal(size=s).astype("f4") for s in [(7 + seed, 333), (6, 7 + seed)])

    def results(rows):
        own, one_group = points.take(rows, axis=1), np.zeros(len(rows), np.int32)
        _, squares = grouping.nearest_in_group(own, one_group, np.array([0, 6]), weights)
        return np.vstack([grouping.multiply(weights, own), squares])

    alone = np.hstack([results([row]) for row in range(333)])
    np.testing.assert_array_equal(results(range(333)), alone)
    np.testing.assert_allclose(alone[:-1], weights @ points, atol=1e-4)


@pytest.mark.parametrize("n_slots", [1, 2, 4])
def test_members_are_counted_once_in_each_cluster_that_holds_them(n_slots):
    rng, n = np.random.default_rng(n_slots), 7
    within = np.linalg.matrix_power(np.tril(rng.random((n, n)) < 0.2) | np.eye(n, dtype=bool), n)
    owners = rng.integers(-n, n, (n_slots, 500), dtype=np.int32).clip(min=-1)
    ranks, starts = np.r_[rng.permutation(n), np.inf], np.r_[0, within.sum(axis=1).cumsum()]
    labels, counts = np.empty(500, np.int32), np.zeros((2, n), np.int64)
    assign.tally_owners(owners, starts, np.nonzero(within)[1].copy(), ranks, labels, counts)
    np.testing.assert_array_equal(labels, [min(own, key=ranks.__getitem__) for own in owners.T])
    np.testing.assert_array_equal(counts[0], np.bincount(labels + 1)[1:])
    members = (within[owners] & (owners >= 0)[..., None]).any(axis=0)
    np.testing.assert_array_equal(counts[1], members.sum(axis=0))


def test_a_leaf_holds_only_rows_with_its_label():
    rng, by_leaf = np.random.default_rng(0), np.array([0, 0, 1, -1, 2])
    leaves, labels = rng.integers(-1, 5, 300, np.int16), rng.integers(-1, 3, 300, np.int32)
    kept, sizes = np.empty_like(leaves), np.zeros(5, np.int64)
    assign.tally_leaves(leaves, labels, by_leaf, kept, sizes)
    expected = np.where((by_leaf[leaves] == labels) & (labels >= 0), leaves, -1)
    np.testing.assert_array_equal(kept, expected)
    np.testing.assert_array_equal(sizes, np.bincount(expected + 1)[1:])
