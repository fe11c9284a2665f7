import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_worker

from isc_dask import ISC
from isc_dask.analysis import block_search
from isc_dask.datasets import make_subspace_clusters


@pytest.fixture(scope="module")
def planted():
    X, _, _ = make_subspace_clusters(3000, 8, n_clusters=3, n_dimensions=(3, 5), random_state=0)
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    return frame, ISC().fit(frame)


def brute_force(X, query, dimensions, scales, k):
    columns = [column for column in dimensions if not np.isnan(query[column])]
    differences = X[:, columns].astype(float) - query[columns]
    squares = ((differences / scales[columns]) ** 2).sum(axis=1)
    best = sorted(np.flatnonzero(~np.isnan(squares)), key=lambda row: (squares[row], row))[:k]
    return best, np.sqrt(squares[best]), np.sqrt(np.nanmean(squares))


@pytest.mark.parametrize("search", [block_search.by_scan, block_search.by_tree])
@pytest.mark.parametrize("seed", range(24))
def test_any_blocks_ties_and_gaps_equal_brute_force(planted, monkeypatch, search, seed):
    monkeypatch.setattr(block_search, "choose_search", lambda *sizes: search)
    monkeypatch.setattr(block_search, "PAIRS_AT_ONCE", 200)
    model, rng = planted[1], np.random.default_rng(seed)
    label, k, n_rows = int(rng.integers(3)), int(rng.integers(1, 12)), int(rng.integers(60, 200))
    dimensions = model.clusters_[label].dimensions
    X = rng.random((n_rows + 6, 8)) if seed % 4 == 0 else rng.integers(3, size=(n_rows + 6, 8)) / 10
    X = (X + rng.choice([0, 1e6])).astype(rng.choice([np.float32, np.float64]))
    X[rng.random(X.shape) < 0.05] = np.nan
    X, queries = X[:n_rows], np.r_[X[n_rows:], X[:2]].astype(float)
    sizes = np.diff([0, *np.sort(rng.integers(n_rows, size=rng.integers(12))), n_rows])
    lazy = da.from_array(X, chunks=(tuple(sizes.tolist()), -1))
    table = [X, lazy, {"first": X[:20], "second": lazy[20:]}][seed % 3]

    found = model.neighbors(table, queries, cluster=label, n_neighbors=k)
    for at, query in enumerate(queries):
        indices, distances, far = brute_force(X, query, dimensions, found.scales, k)
        assert found.indices[at].tolist() == indices
        np.testing.assert_allclose(found.distances[at], distances, rtol=1e-12)
        assert found.contrast[at] == pytest.approx(far / distances[-1] if distances[-1] else np.inf)


def test_each_query_is_measured_in_its_own_cluster(planted):
    frame, model = planted
    rows = np.flatnonzero(model.labels_ >= 0)[:20]
    found = model.neighbors(dd.from_pandas(frame, npartitions=3), frame.iloc[rows])
    np.testing.assert_array_equal(found.cluster, model.labels_[rows])
    X = frame.to_numpy()
    for row, label, indices in zip(rows, found.cluster, found.indices, strict=True):
        dimensions = model.clusters_[label].dimensions
        assert indices.tolist() == brute_force(X, X[row], dimensions, found.scales, 5)[0]
    assert (found.contrast > 10).all()
    np.testing.assert_allclose(found.scales, frame.quantile(0.95) - frame.quantile(0.05), rtol=0.03)


def test_one_row_in_any_form(planted):
    frame, model = planted
    row = frame.assign(name="text").iloc[7]
    values = frame.iloc[7]
    for query in (row, row[::-1], row.to_dict(), values.to_numpy(), values.tolist()):
        found = model.neighbors(frame, query, cluster=0, n_neighbors=3)
        assert (found.indices.shape, found.indices[0], found.distances[0]) == ((3,), 7, 0)
        assert (found.cluster, found.n_compared) == (0, 3000)
    gap = values.to_dict() | {model.clusters_[0].columns[0]: None}
    assert model.neighbors(frame, gap, cluster=0).indices[0] == 7


def test_a_tree_is_for_many_queries_in_few_dimensions():
    assert block_search.choose_search(3, 1000) is block_search.by_tree
    assert block_search.choose_search(3, 1) is block_search.by_scan
    assert block_search.choose_search(30, 1000) is block_search.by_scan


def test_aligned_sites_need_the_querys_site(planted):
    frame, _ = planted
    sites = {"one": frame, "other": frame * 3 + 5}
    model = ISC(align_sites=True).fit(sites)
    found = model.neighbors(sites, {"other": sites["other"].iloc[4]}, cluster=0, n_neighbors=2)
    assert sorted(found.indices) == [4, 3004]
    with pytest.raises(ValueError, match="site name"):
        model.neighbors(sites, frame.iloc[4], cluster=0)


def test_a_site_is_read_only_by_its_own_workers(planted):
    frame, model = planted
    X = frame.to_numpy()

    def only_at(block, site):
        assert site in get_worker().state.total_resources
        return block

    halves = {"site-a": X[:2000], "site-b": X[2000:]}
    sites = {
        site[-1]: da.from_array(rows, (1000, -1)).map_blocks(only_at, site, meta=X[:0])
        for site, rows in halves.items()
    }
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, processes=False, **loopback) as cluster,
        Client(cluster) as client,
    ):
        for worker, site in zip(cluster.workers.values(), halves, strict=True):
            client.sync(worker.set_resources, **{site: 1})
        found = model.neighbors(sites, X[:9], cluster=1)
    np.testing.assert_array_equal(found.indices, model.neighbors(X, X[:9], cluster=1).indices)


def test_bad_input_names_its_cause(planted):
    frame, model = planted
    row, column = frame.iloc[0], model.clusters_[0].columns[0]
    cases = {
        "is in no cluster": (frame, frame[model.labels_ < 0].iloc[0], {}),
        "no value in any column": (frame, row * np.nan, {"cluster": 0}),
        "label from 0 to 2": (frame, row, {"cluster": -1}),
        "at least 1": (frame, row, {"n_neighbors": 0}),
        "only 3 rows": (frame[:3], row, {"cluster": 0}),
        "a row's values": (frame, 0, {}),
        "3 features": (frame, [1, 2, 3], {}),
        f"'{column}' contains infinity": (frame.assign(**{column: np.inf}), row, {"cluster": 0}),
        "'a' contains infinity": (frame, row * np.inf, {"cluster": 0}),
    }
    for cause, (table, query, options) in cases.items():
        with pytest.raises(ValueError, match=cause):
            model.neighbors(table, query, **options)
