"""What a model remembers: it does not drift, stays bounded, and holds no row."""

import numpy as np
import pytest
from figures import agreement, planted
from scipy.stats import ks_2samp
from sklearn.datasets import make_blobs, make_moons

from isc_dask import ISC
from isc_dask.describing import cells, strata, summary
from isc_dask.describing.past import Past


def bell(rng, n_rows, n_columns):
    return rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1))


def label_ids(model):
    return sorted(cluster.id for cluster in model.clusters_ if cluster.n_labelled)


def streamed(batches):
    model = ISC()
    for batch in batches:
        model.partial_fit(batch)
    return model


@pytest.mark.parametrize(
    ("n_columns", "n_batches", "change"),
    [(4, 24, np.asarray), (4, 8, np.exp), (300, 3, np.asarray)],
)
def test_batches_from_one_bell_give_no_clusters(n_columns, n_batches, change):
    rng, model = np.random.default_rng(0), ISC()
    for _ in range(n_batches):
        assert model.partial_fit(change(bell(rng, 500, n_columns))).clusters_ == []


def test_blobs_keep_their_ids():
    X, y = make_blobs(6000, 6, centers=4, center_box=(-20, 20), random_state=0)
    model = ISC()
    for batch in np.array_split(X, 20):
        assert label_ids(model.partial_fit(batch)) == [0, 1, 2, 3]
    assert agreement(model.predict(X), y) > 0.99


def test_clusters_join_when_their_valley_fills_and_part_when_one_opens():
    rng = np.random.default_rng(0)

    def band(low, high, n_rows):
        return np.c_[rng.uniform(low, high, n_rows), rng.uniform(0, 2, n_rows)]

    far = rng.normal([5, 12], 0.5, (600, 2))
    model = ISC().fit(np.r_[band(0, 5, 500), band(7, 10, 300), far])
    left, right, other = (model.clusters_[i].id for i in model.predict([[2, 1], [9, 1], [5, 12]]))
    assert len({left, right, other}) == 3
    assert label_ids(model.partial_fit(band(5, 7, 200))) == sorted([left, other])
    model.partial_fit(np.r_[band(0, 5, 3000), band(7, 10, 1800), far, far + 0.01])
    ids = [model.clusters_[i].id for i in model.predict([[2, 1], [9, 1], [5, 12]])]
    assert ids[::2] == [left, other] and ids[1] not in (left, right, other)


def test_boxes_that_share_rows_leave_no_ghosts():
    rng = np.random.default_rng(0)
    X, (first, second) = rng.random((12_000, 6)), rng.random((2, 12_000)) < 0.3
    X[first, :2] = rng.normal(0.3, 0.015, (first.sum(), 2))
    X[second, 2:4] = rng.normal(0.6, 0.015, (second.sum(), 2))
    models = streamed([X[:11_000], X[11_000:]]), ISC().fit(X)
    sizes, whole = ({c.dimensions: c.size for c in model.clusters_} for model in models)
    assert set(whole) == {(0, 1), (2, 3)}
    assert sizes == pytest.approx(whole, rel=0.02)


def test_two_views_each_keep_their_shapes():
    (a, y), (b, z) = (make_moons(3000, noise=0.05, random_state=seed) for seed in (0, 1))
    members = streamed(np.array_split(np.c_[a, b], 3)).membership(np.c_[a, b]).T
    for truth in y, z:
        assert max(agreement(one, truth) for one in members) > 0.99


def test_many_small_batches_neither_blur_nor_grow_the_summary(monkeypatch):
    monkeypatch.setattr(cells, "MOST_CELLS", 100)
    monkeypatch.setattr(strata, "MOST_EDGES", 0)
    X = bell(np.random.default_rng(0), 3000, 4)
    X[::4, 0], X[::7, 1] = 0, np.nan
    model = streamed(np.array_split(X, 50))
    kept = model.fitted_.summary
    assert kept.strata.edges.shape[1] <= 2 * model.fitted_.bins.missing
    assert all(len(one.keys) <= 100 + len(kept.strata.keys) for one in kept.cells)
    past = Past(model.fitted_).replay(1.0)
    assert past.shape == X.shape
    assert (past[:, 0] == 0).sum() == pytest.approx(750, abs=5)
    assert np.isnan(past[:, 1]).sum() == pytest.approx(429, abs=5)
    chance = 0.87 / np.sqrt(len(X))  # the mean distance of a sample from its source
    assert ks_2samp(past, X, nan_policy="omit", method="asymp").statistic.max() < chance / 2
    np.testing.assert_allclose(*(np.corrcoef(v[:, 2:].T) for v in (past, X)), atol=0.03)


def test_strata_of_labels_that_have_gone_are_bounded(monkeypatch):
    monkeypatch.setattr(summary, "SPARE_STRATA", 0)
    X = make_blobs(2400, 4, centers=12, center_box=(-50, 50), random_state=0)[0]
    model = ISC(n_clusters=12).fit(X[:1200]).set_params(n_clusters=2).partial_fit(X[1200:])
    kept = model.fitted_.summary
    assert len(kept.strata.keys) <= 3 * len(model.clusters_) + 1 < 12
    assert kept.strata.counts[:, 0].sum() == pytest.approx(2400)
    assert kept.cells[0].sizes.sum() == pytest.approx(2400)


def test_a_small_batch_counts_in_full_after_many_rows():
    X, _, _ = planted(200_000, 6, n_clusters=2)
    model = ISC().fit(X).partial_fit(X[:50] + 10)
    assert (Past(model.fitted_).quantiles(1.0) > 5).sum(axis=0).tolist() == [50] * 6


def test_a_loaded_model_learns_on_as_the_saved_one(tmp_path):
    X = make_blobs(1500, 4, centers=3, random_state=0)[0]
    model = streamed([X[:500], X[500:1000]])
    model.save(tmp_path / "model.zarr")
    loaded = ISC.load(tmp_path / "model.zarr").partial_fit(X[1000:])
    assert loaded.clusters_ == model.partial_fit(X[1000:]).clusters_


@pytest.mark.parametrize("later", [False, True])
def test_no_set_that_is_stored_or_left_over_is_one_outlier(later):
    X = np.random.default_rng(0).random((900, 2)) + 10 * (np.arange(900) % 3)[:, None]
    X[-1] = 123.456, -234.567
    model = ISC(eps=0.5, min_samples=5)
    for batch in np.array_split(X, 1 + later):
        model.partial_fit(batch)
    fitted, kept = model.fitted_, model.fitted_.summary
    assert (model.labels_ < 0).sum() == 1
    left = fitted.histograms.copy()
    for cluster, profile in zip(fitted.clusters[: fitted.n_labels], fitted.profiles, strict=False):
        left[list(cluster.dimensions)] -= profile
    everywhere = set.intersection(*(set(c.dimensions) for c in fitted.clusters[: fitted.n_labels]))
    assert everywhere and not left[list(everywhere)].sum(axis=1).any()
    for counts in kept.histograms, kept.strata.counts:
        sizes = counts[:, 0].sum(axis=1)
        assert sizes.sum() == pytest.approx(900) and sizes[sizes > 0].min() >= 3


def test_no_cell_has_under_three_rows():
    X = make_blobs(600, 2, centers=4, cluster_std=1.5, random_state=0)[0]
    (kept,) = streamed([*np.array_split(X, 3), X[:1] + 50]).fitted_.summary.cells
    assert len(kept.sizes) > 50 and kept.sizes.min() >= 3
    assert kept.sizes.sum() == pytest.approx(601)


def test_a_cell_keeps_no_column_that_too_few_of_its_rows_have():
    X = make_blobs(900, 6, centers=3, random_state=0)[0]
    X[2:, 4:] = np.nan
    (kept,) = ISC().fit(X).fitted_.summary.cells
    assert np.isnan(kept.ranges[..., 4:]).all() and not np.isnan(kept.ranges[..., :4]).any()


@pytest.mark.parametrize("value", [np.nan, 0.0])
def test_a_batch_of_one_row_repeated_leaves_the_clusters(value):
    X = make_blobs(900, 4, centers=3, random_state=0)[0]
    model = ISC().fit(X)
    before = model.labels_
    assert agreement(model.partial_fit(np.full((300, 4), value)).predict(X), before) > 0.95
