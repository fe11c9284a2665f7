"""The estimator's contract."""

import pickle
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from figures import agreement, correlated_groups, planted
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from isc_dask import ISC
from isc_dask.backends import threads

X, Y, SUBSPACES = planted()
FRAME = pd.DataFrame(X, columns=[f"c{column}" for column in range(X.shape[1])])


@pytest.fixture(scope="module")
def model():
    return ISC().fit(FRAME)


# These take whatever has `predict_proba` for a classifier; test_scores.py stands in for them.
CLASSIFIERS_ONLY = {
    f"check_estimator_sparse_{kind}": "no classifier" for kind in ("array", "matrix")
}


@parametrize_with_checks([ISC()], expected_failed_checks=lambda _: CLASSIFIERS_ONLY)
def test_scikit_learn_accepts_it(estimator, check):
    check(estimator)


def test_it_works_in_a_pipeline():
    assert agreement(make_pipeline(StandardScaler(), ISC()).fit_predict(X), Y) > 0.98


def test_labels_membership_and_sizes_agree(model):
    members = model.membership(FRAME)
    assert [cluster.size for cluster in model.clusters_] == members.sum(axis=0).tolist()
    assert [c.n_labelled for c in model.clusters_] == np.bincount(model.labels_ + 1)[1:].tolist()
    assert (np.diff([cluster.size for cluster in model.clusters_]) <= 0).all()
    np.testing.assert_array_equal(model.predict(FRAME), model.labels_)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(FRAME), model.labels_)
    placed = np.flatnonzero(model.labels_ >= 0)
    assert members[placed, model.labels_[placed]].all()


def test_bounds_are_in_the_users_units_and_hold_the_members(model):
    for cluster, members in zip(model.clusters_, model.membership(FRAME).T, strict=True):
        assert set(cluster.bounds) == set(cluster.columns)
        for name, (low, high) in cluster.bounds.items():
            assert FRAME.loc[members, name].between(low, high).mean() >= 0.99
            assert high - low < 0.12
            assert f"{name} in [" in str(cluster)
        assert f"{cluster.size:,}" in str(model)


def test_ranking_and_levels_follow_the_clusters(model):
    used = set().union(*SUBSPACES)
    assert set(model.ranking_[: len(used)]) == used
    assert [level.level for level in model.levels_] == [*range(1, max(map(len, SUBSPACES)) + 1)]
    assert model.levels_[0].quality < model.levels_[2].quality
    assert all(0 <= level.jitter < 0.3 for level in model.levels_)


def test_columns_are_matched_by_name(model):
    np.testing.assert_array_equal(model.predict(FRAME.iloc[:, ::-1]), model.labels_)
    with pytest.raises(ValueError, match="c3"):
        model.predict(FRAME.drop(columns="c3"))
    with pytest.raises(ValueError, match="expecting 16"):
        model.predict(X[:, :5])


def test_noise_can_be_placed_at_the_nearest_cluster(model):
    placed, noise = model.predict(FRAME, noise="nearest"), model.labels_ < 0
    np.testing.assert_array_equal(placed[~noise], model.labels_[~noise])
    assert noise.any() and (placed >= 0).all()
    near = FRAME[model.labels_ == 2].head(20) + 0.06
    assert (model.predict(near) == -1).mean() > 0.5
    assert (model.predict(near, noise="nearest") == 2).all()


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
def test_an_infinity_is_refused_by_column(model, lazy, infinity):
    broken = X.copy()
    broken[4321, 7] = infinity
    table = da.from_array(broken, chunks=(2000, -1)) if lazy else broken
    with pytest.raises(ValueError, match="'x7' contains infinity"):
        ISC().fit(table)
    with pytest.raises(ValueError, match="7' contains infinity"):
        np.asarray(model.predict(table))


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (np.ones((500, 3)), "constant"),
        (np.full((50, 2), np.nan), "constant"),
        (X[:1], "constant"),
        (X[:7], "7 rows"),
        (np.random.default_rng(0).random((900, 4)), "one bell explains"),
    ],
)
def test_a_table_without_clusters_says_why(table, reason):
    model = ISC().fit(table)
    assert model.clusters_ == []
    assert model.labels_.tolist() == [-1] * len(table)
    assert model.membership(table).shape == (len(table), 0)
    assert reason in str(model)


@pytest.mark.parametrize("seed", range(8))
def test_exact_labels_ignore_partitions_row_order_and_scheduler(seed):
    rng = np.random.default_rng(seed)
    n_rows = rng.choice([400, 5000, 50_000])
    table = planted(n_rows, 8, 3, seed)[0] if seed % 2 else correlated_groups(rng, n_rows)[0]
    table = np.where(rng.random(table.shape) < 0.02, np.nan, np.round(table, seed % 3 + 2))
    whole = ISC(strategy="exact").fit(table)
    assert len(whole.clusters_) >= 3
    order = rng.permutation(n_rows)
    cuts = np.sort(np.r_[0, 0, rng.integers(n_rows, size=rng.integers(1, 25)), n_rows])
    with dask.config.set(scheduler=["sync", "threads"][seed // 2 % 2]):
        spread = ISC(strategy="exact").fit(da.from_array(table[order], (tuple(np.diff(cuts)), 3)))
    np.testing.assert_array_equal(spread.labels_, whole.labels_[order])
    assert spread.clusters_ == whole.clusters_


@pytest.mark.parametrize("n_sites", [4, 40])
@pytest.mark.parametrize("by_class", [False, True])
def test_merged_sites_agree_with_the_pooled_fit(model, n_sites, by_class):
    order = np.argsort(Y, kind="stable") if by_class else np.arange(len(Y))
    merged = ISC().fit(da.from_array(X[order], chunks=(len(X) // n_sites, -1)))
    assert isinstance(merged.labels_, da.Array)
    assert agreement(merged.labels_, model.labels_[order]) > 0.99


@pytest.mark.parametrize(("held_bytes", "n_passes"), [(X.nbytes, 1), (X.nbytes - 1, 3)])
def test_a_lazy_table_is_read_once_if_small_and_else_three_times(monkeypatch, held_bytes, n_passes):
    monkeypatch.setattr(threads, "HELD_BYTES", held_bytes)
    reads = []

    def read(block):
        reads.append(len(block))
        return block

    ISC().fit(da.from_array(X, chunks=(2000, -1)).map_blocks(read, meta=X[:0]))
    assert sum(reads) == n_passes * len(X)


@pytest.mark.parametrize("order", ["C", "F"])
def test_the_input_is_not_copied(model, order):
    table = np.asarray(planted(400_000, 30)[0], order=order)
    tracemalloc.start()
    ISC().fit(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes / 2


@pytest.mark.parametrize("shift", [-1000, 1000])
@pytest.mark.parametrize("kind", ["blobs", "groups"])
def test_rows_far_from_all_that_were_seen_are_noise(kind, shift):
    rng = np.random.default_rng(0)
    table = rng.normal(10 * rng.integers(3, size=(3000, 1)), 1, (3000, 3))
    table = table if kind == "blobs" else correlated_groups(rng)[0]
    model = ISC().fit(table[:1500])
    assert (model.predict(table[1500:]) >= 0).mean() > 0.98
    assert (model.predict(table + shift) == -1).all()


@pytest.mark.parametrize(
    "form",
    [
        lambda X: np.round(1000 * X).astype(int),
        lambda X: pd.DataFrame(X).add_prefix("x").astype({"x0": "f4"}).assign(town="Oslo"),
    ],
    ids=["whole numbers", "a mixed frame"],
)
def test_what_must_be_converted_is_not_copied_whole(model, form):
    X, y, _ = planted(1_000_000, 20)
    table = form(X)
    tracemalloc.start()
    labels = ISC().fit(table).labels_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert agreement(labels, y) > 0.98


def test_the_number_of_threads_does_not_change_the_labels():
    X = correlated_groups(np.random.default_rng(0), 50_000)[0]
    found = []
    for n_threads in (1, 3):
        with dask.config.set(num_workers=n_threads):
            found.append(ISC().fit(X).labels_)
    assert found[0].max() == 2
    np.testing.assert_array_equal(*found)


def test_columns_that_no_cluster_uses_change_no_label_but_are_still_checked():
    X, y, truth = planted(3000, 120, 2)
    model, unused = ISC().fit(X), sorted(set(range(120)).difference(*truth))
    assert agreement(model.labels_, y) > 0.98
    X[:, unused] = np.nan
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    X[7, unused[-1]] = np.inf
    with pytest.raises(ValueError, match=f"x{unused[-1]}"):
        model.predict(X)
