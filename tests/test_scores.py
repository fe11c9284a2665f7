"""A row's chances and its score."""

import runpy
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from figures import among_uniform, correlated_groups, planted
from scipy import sparse
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from isc_dask import ISC
from isc_dask.describing.fences import GAP, usual_ranges
from isc_dask.labelling.limits import Limits

STORES = Path(__file__).parent / "stores"
RNG = np.random.default_rng(0)
GROUPS, CLASSES = correlated_groups(RNG)
RINGS = among_uniform(RNG, make_circles(2000, noise=0.03, factor=0.5, random_state=0)[0], 2)
BOXES = planted(4000, 10, 3)[0]
CASES = {
    "boxes": (BOXES, "auto"),
    "groups": (GROUPS, "auto"),
    "rings": (RINGS, "auto"),
    "two views": (np.c_[GROUPS[:2000], RINGS], "auto"),
    "joined boxes": (BOXES, 2),
    "boxes and their rest": (BOXES, 5),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    X, n_clusters = CASES[request.param]
    return ISC(n_clusters=n_clusters).fit(X), X


def assert_chances_follow_labels(features, labels):
    assert (features >= 0).all()
    np.testing.assert_allclose(features.sum(axis=1), 1)
    assert np.mean(features.argmax(axis=1) == labels % features.shape[1]) > 0.995


def test_the_likeliest_label_is_the_rows_own(case):
    model, X = case
    features = model.transform(X)
    assert_chances_follow_labels(features, model.labels_)
    np.testing.assert_array_equal(features[:, :-1], model.predict_proba(X))
    assert features.shape[1] == len(model.get_feature_names_out()) == model.labels_.max() + 2
    assert model.transform(X[:1] * np.nan)[0, -1] == 1


def test_scores_are_lazy_and_the_same_in_any_blocks(case):
    model, X = case
    methods = model.predict_proba, model.transform, model.score_samples, model.surprise
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        lazy = [method(da.from_array(X, ((1, 998, len(X) - 999), -1))) for method in methods]
    for method, result in zip(methods, lazy, strict=True):
        np.testing.assert_array_equal(result.compute(), method(X))
    np.testing.assert_allclose(-model.surprise(X).sum(axis=1), model.score_samples(X), rtol=1e-5)


def test_a_saved_model_scores_alike(case, tmp_path):
    model, X = case
    model.save(tmp_path / "model")
    loaded = ISC.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(loaded.score_samples(X), model.score_samples(X))
    assert loaded.clusters_ == model.clusters_


@pytest.mark.parametrize("spread", [0.05, 0.065])
def test_chances_are_calibrated_where_clusters_overlap_their_background(spread):
    rng = np.random.default_rng(0)
    X, y = rng.random((150_000, 10)), rng.choice([0, 1, -1], 150_000, p=[0.1, 0.08, 0.82])
    for label, columns in enumerate([slice(0, 3), slice(4, 8)]):
        X[y == label, columns] = rng.normal(0.4 + 0.2 * label, spread, X[y == label, columns].shape)
    model = ISC().fit(X)
    assert [cluster.dimensions for cluster in model.clusters_] == [(0, 1, 2), (4, 5, 6, 7)]
    stated, true = model.predict_proba(X).ravel(), (y[:, None] == [0, 1]).ravel()
    fifths = np.minimum(5 * stated, 4).astype(int)
    assert np.bincount(fifths).min() > 1000
    assert np.abs(np.bincount(fifths, true - stated) / np.bincount(fifths)).max() <= 0.05


@pytest.mark.parametrize("wild", [1e9, -300])
@pytest.mark.parametrize("in_fit", [False, True])
def test_a_wild_value_is_noise_and_is_blamed(wild, in_fit):
    X = GROUPS.copy()
    X[7, 2] = wild
    model = ISC().fit(X if in_fit else GROUPS)
    assert np.flatnonzero(model.predict(X) < 0).tolist() == [7]
    assert (model.labels_[7] < 0) == in_fit
    assert not model.membership(X)[7].any() and not model.predict_proba(X)[7].any()
    assert model.predict(X, noise="nearest")[7] >= 0
    assert model.score_samples(X).argmin() == 7 and model.surprise(X)[7].argmax() == 2


def test_heavy_tails_in_many_columns_are_not_wild():
    X = np.random.default_rng(0).standard_cauchy((300, 200))
    fitted = ISC().fit(X).fitted_
    (low, high), gap = usual_ranges(fitted.bins, fitted.histograms)
    assert gap > GAP and 0 < ((low > X) | (high < X)).any(axis=1).mean() <= 0.01


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_limits_match_plain_comparisons(dtype):
    rng = np.random.default_rng(0)
    ends = np.array([[-0.3, -np.inf, -0.2], [0.3, 0.1, 1e300]])
    values = rng.choice([-0.3, -0.2, 0, 0.1, 0.3, np.nan], (999, 3)).astype(dtype)
    expected = np.flatnonzero(((values < ends[0]) | (values > ends[1])).any(axis=1))
    np.testing.assert_array_equal(Limits(ends).rows_beyond(values), expected)


def test_a_row_at_odds_with_itself_is_unusual_without_any_cluster():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 6))
    X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
    model, odd = ISC().fit(X), np.array([[1.5, -1.5, 0, 0, 0, 0]])
    assert model.clusters_ == [] and model.predict_proba(odd).shape == (1, 0)
    assert model.score_samples(odd)[0] < np.quantile(model.score_samples(X), 0.01)
    assert set(model.surprise(odd)[0].argsort()[-2:]) == {0, 1}
    assert model.score(X) == pytest.approx(0)


def test_rows_away_from_the_clusters_are_less_usual():
    model = ISC().fit(RINGS[:, :2])
    assert model.score_samples([[0, 0]])[0] < np.quantile(model.score_samples(RINGS[:, :2]), 0.05)
    model = ISC().fit(BOXES)
    assert roc_auc_score(model.labels_ >= 0, model.score_samples(BOXES)) > 0.8


def test_it_works_inside_a_pipeline_and_a_grid_search():
    frame = pd.DataFrame(GROUPS).add_prefix("x")
    pipeline = make_pipeline(ISC(), LogisticRegression()).set_output(transform="pandas")
    assert pipeline.fit(frame, CLASSES).score(frame, CLASSES) > 0.99
    assert pipeline[-1].feature_names_in_.tolist() == [
        "cluster_0",
        "cluster_1",
        "cluster_2",
        "noise",
    ]
    search = GridSearchCV(ISC(), {"n_clusters": [1, 2, 3]}, cv=2).fit(frame)
    assert search.best_params_ == {"n_clusters": 3}


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr"])
def test_sparse_rows_are_answered_as_dense_ones(kind, layout):
    dense = np.where(np.abs(GROUPS[:200]) > 1, GROUPS[:200], 0)
    X = kind(dense).asformat(layout)
    model = ISC(n_clusters=3).fit(X)
    np.testing.assert_array_equal(model.predict(X), model.predict(dense))
    np.testing.assert_array_equal(model.predict_proba(X), model.predict_proba(dense))


def test_chances_follow_the_borders_and_nested_trees_of_the_first_release():
    model = ISC.load(STORES / "version_1_trees.zarr")
    rows = runpy.run_path(str(STORES / "write_version_1_trees.py"))["make_rows"](1)
    assert_chances_follow_labels(model.transform(rows), model.predict(rows))
    assert np.isfinite(model.score_samples(rows)).all()


def test_a_model_of_the_first_release_answers_from_what_it_has():
    model = ISC.load(STORES / "version_1.zarr")
    sites = runpy.run_path(str(STORES / "write_version_1.py"))["make_sites"]()
    assert_chances_follow_labels(model.transform(sites), model.labels_)
    assert np.isfinite(model.score_samples(sites)).all() and model.score(sites) > 0
    assert model.profile()["rows"].iloc[:-1].sum() == len(model.labels_)
    for cluster, members in zip(model.clusters_, model.membership(sites).T, strict=True):
        rows = np.concatenate([cluster.rule.selects(own, site=name) for name, own in sites.items()])
        assert rows[members].mean() == pytest.approx(cluster.rule_recall, abs=0.01)
