import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from isc_dask.datasets import make_subspace_clusters


@pytest.mark.parametrize("chunks", [None, 6000])
def test_rows_match_the_planted_truth(chunks):
    X, y, planted = make_subspace_clusters(
        20_000, 10, shares=[0.5, 0.2], spread=0.01, dtype="float32", chunks=chunks, random_state=0
    )
    X, y = dask.compute(X, y)
    assert (X.shape, X.dtype) == ((20_000, 10), np.float32)
    assert_allclose(np.bincount(y + 1) / len(y), [0.3, 0.5, 0.2], atol=0.02)
    for label, cluster in enumerate(planted):
        rows = X[y == label]
        assert tuple(np.flatnonzero(rows.std(axis=0) < 0.011)) == cluster.dimensions
        assert_allclose(rows[:, cluster.dimensions].mean(axis=0), cluster.center, atol=0.001)
    assert_allclose(X[y == -1].std(axis=0), 12**-0.5, atol=0.01)


def test_a_seed_fixes_the_table():
    first, again, other = (make_subspace_clusters(50, random_state=seed) for seed in (1, 1, 2))
    assert_array_equal(first[0], again[0])
    assert not np.array_equal(first[0], other[0])


def test_one_block_of_a_huge_table_is_made_alone():
    X, y, planted = make_subspace_clusters(10**7, 4, chunks=10**4, random_state=0)
    assert X.chunks[0] == y.chunks[0]
    assert not np.array_equal(X.blocks[998].compute(), X.blocks[999].compute())
    assert planted == make_subspace_clusters(1, 4, random_state=0)[2]


def test_centres_in_one_column_lie_apart():
    planted = make_subspace_clusters(1, 1, n_clusters=4, spread=0.01, random_state=0)[2]
    assert np.diff(sorted(cluster.center[0] for cluster in planted)).min() >= 0.08


def test_no_clusters_is_all_noise():
    assert set(make_subspace_clusters(20, n_clusters=0, random_state=0)[1]) == {-1}


@pytest.mark.parametrize(
    "option",
    [
        {"n_samples": 0},
        {"noise": 2},
        {"shares": [0.7, 0.7]},
        {"n_dimensions": 0},
        {"spread": 0},
        {"dtype": int},
        {"chunks": 0},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        make_subspace_clusters(**option)
