import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from isc_dask import ISC, preference_vectors, rank_dimensions
from isc_dask.datasets import make_subspace_clusters


def brute_force(X, eps, min_samples):
    X = np.asarray(X, np.float64)
    return (np.abs(X[:, None] - X[None]) <= eps).sum(axis=1) >= min_samples


def awkward_case(seed):
    """Smooth, tied, decimal, constant, far-off and empty columns, with missing values."""
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 150)
    columns = [
        rng.normal(size=n),
        rng.integers(-9, 9, n),
        rng.integers(0, 40, n) / 10,
        np.full(n, -0.0),
        1e9 + rng.exponential(size=n),
        np.full(n, np.nan),
    ]
    X = rng.permutation(columns).T.astype(rng.choice(["f4", "f8"]))
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, rng.choice([0.1, 0.3, 0.99, 1.0, 2.0], 6), rng.integers(1, 20, 6), rng


def in_random_blocks(X, rng):
    cuts = np.sort(rng.integers(0, len(X) + 1, 3))
    return da.from_array(X, chunks=(tuple(np.diff([0, *cuts, len(X)]).tolist()), 4))


@pytest.mark.parametrize("seed", range(40))
def test_in_memory_equals_brute_force(seed):
    X, eps, min_samples, _ = awkward_case(seed)
    expected = brute_force(X, eps, min_samples)
    by_column = dict(enumerate(eps)), dict(enumerate(min_samples))
    np.testing.assert_array_equal(preference_vectors(X, *by_column), expected)
    order = np.argsort(-expected.sum(axis=0), kind="stable")
    np.testing.assert_array_equal(rank_dimensions(X, *by_column), order)


@pytest.mark.parametrize("seed", range(15))
def test_lazy_is_within_its_resolution_for_any_blocks(seed):
    X, eps, min_samples, rng = awkward_case(seed)
    by_column = dict(enumerate(eps)), dict(enumerate(min_samples))
    lazy = preference_vectors(in_random_blocks(X, rng), *by_column)
    assert isinstance(lazy, da.Array)
    found = lazy.compute()
    assert (brute_force(X, eps * (1 - 1 / 128), min_samples) <= found).all()
    assert (found <= brute_force(X, eps * (1 + 1 / 128), min_samples)).all()
    np.testing.assert_array_equal(preference_vectors(da.from_array(X), *by_column), found)
    order = np.argsort(-found.sum(axis=0), kind="stable")
    np.testing.assert_array_equal(rank_dimensions(in_random_blocks(X, rng), *by_column), order)


@pytest.mark.parametrize("eps", [1, 3, 7, 100])
def test_lazy_is_exact_for_whole_numbers(eps):
    X = np.random.default_rng(eps).integers(0, 30 * eps, (200, 3))
    found = preference_vectors(da.from_array(X, chunks=70), eps, 15)
    np.testing.assert_array_equal(found, brute_force(X, eps, 15))


def test_named_sites_count_together_on_a_cluster_too():
    X = np.random.default_rng(0).integers(0, 40, (200, 3))
    expected = brute_force(X, 1, 15)
    np.testing.assert_array_equal(preference_vectors({"a": X[:80], "b": X[80:]}, 1, 15), expected)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with LocalCluster(n_workers=2, processes=False, **loopback) as cluster, Client(cluster):
        sites = {"a": da.from_array(X[:80]), "b": da.from_array(X[80:], chunks=50)}
        np.testing.assert_array_equal(preference_vectors(sites, 1, 15), expected)


def test_auto_uses_the_thresholds_of_a_fit():
    X, _, planted = make_subspace_clusters(1500, 8, n_clusters=1, noise=0.6, random_state=0)
    model = ISC().fit(X)
    eps, min_samples = np.array(
        sorted((p.dimension, p.eps, p.min_samples) for p in model.preferences_)
    ).T[1:]
    found = preference_vectors(X)
    np.testing.assert_array_equal(found, brute_force(X, eps, min_samples))
    assert tuple(np.flatnonzero(found.any(axis=0))) == planted[0].dimensions
    np.testing.assert_array_equal(rank_dimensions(X), model.ranking_)


def test_columns_go_by_name():
    frame = pd.DataFrame({"a": [0, 1, 9], "b": [0, 10, 90]})
    found = preference_vectors(frame, {"b": 10, "a": 0.5}, 2)
    assert found.tolist() == [[False, True], [False, True], [False, False]]


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_infinity_is_refused_by_column(wrap):
    with pytest.raises(ValueError, match="'x1' contains infinity"):
        rank_dimensions(wrap(np.array([[0, 1], [1, np.inf]])), 1, 1)
