"""Learning batch by batch, without the earlier rows."""

import numpy as np
import pytest
from figures import agreement, among_uniform, correlated_groups, planted, subspaces
from sklearn.datasets import make_moons

from isc_dask import ISC


def table(kind):
    rng = np.random.default_rng(0)
    if kind == "moons":
        X, y = make_moons(8000, noise=0.05, random_state=0)
        return among_uniform(rng, X, 4), y
    return planted(50_000)[:2] if kind == "bumps" else correlated_groups(rng, 8000, n_groups=4)


@pytest.mark.parametrize("by_class", [False, True])
@pytest.mark.parametrize("kind", ["bumps", "groups", "moons"])
def test_ten_batches_agree_with_one_fit(kind, by_class):
    X, y = table(kind)
    model = ISC()
    for batch in np.array_split(X[np.argsort(y, kind="stable")] if by_class else X, 10):
        model.partial_fit(batch)
    assert len(model.labels_) == len(batch)
    assert agreement(model.predict(X), ISC().fit_predict(X)) > 0.95
    sizes = [cluster.size for cluster in model.clusters_]
    assert sizes == pytest.approx(model.membership(X).sum(axis=0), rel=0.05)


def test_clusters_keep_their_ids_and_new_ones_get_new_ids():
    X, y, truth = planted(20_000)
    early = (y < 2) & (np.arange(len(y)) < 5000)
    model = ISC().fit(X[early])
    before = {cluster.dimensions: cluster.id for cluster in model.clusters_}
    after = {cluster.dimensions: cluster.id for cluster in model.partial_fit(X[~early]).clusters_}
    assert len(before) == 2 and set(after) == truth
    assert before.items() <= after.items()
    assert sorted(after.values()) == [0, 1, 2, 3]


def test_a_dimension_comes_with_a_site_that_measures_it():
    X, _, truth = planted(20_000, n_clusters=2)
    column = min(truth)[0]
    early = X[:4000].copy()
    early[:, column] = np.nan
    model = ISC().fit(early)
    ids = {cluster.id for cluster in model.clusters_}
    assert all(column not in dimensions for dimensions in subspaces(model))
    model.partial_fit(X[4000:])
    assert subspaces(model) == sorted(truth)
    assert {cluster.id for cluster in model.clusters_} == ids


def test_a_dimension_goes_when_later_rows_are_spread_in_it():
    rng = np.random.default_rng(0)
    X = rng.random((30_000, 8))
    X[::3, :3] = rng.normal(0.4, 0.015, (10_000, 3))
    X[:300:3, 3] = rng.normal(0.6, 0.015, 100)
    model = ISC().fit(X[:300])
    assert subspaces(model) == [(0, 1, 2, 3)]
    largest = model.partial_fit(X[300:]).clusters_[0]
    assert (largest.dimensions, largest.id) == ((0, 1, 2), 0)


def test_bins_widen_for_values_far_from_the_earlier_ones():
    X, y, _ = planted()
    model = ISC().fit(X).partial_fit(X[y == 0] + 1000)
    assert len(set(model.labels_[model.labels_ >= 0])) == 1
    assert agreement(model.predict(X), y) > 0.95


def test_a_failed_batch_leaves_the_model_as_it_was():
    X, _, _ = planted()
    model = ISC().fit(X)
    clusters = model.clusters_
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit(np.full_like(X, np.inf))
    assert model.clusters_ == clusters
    np.testing.assert_array_equal(model.predict(X), model.labels_)
