"""Trees: everyday tables, overlapping classes, a given number of clusters, and finer cuts."""

import dask.array as da
import numpy as np
import pytest
from figures import (
    agreement,
    among_uniform,
    blobs,
    correlated_groups,
    grid,
    planted,
    subspaces,
    towns,
)
from scipy.cluster.hierarchy import fcluster, is_valid_linkage
from sklearn import datasets

from isc_dask import ISC
from isc_dask.search import clusters
from isc_dask.search.trees import pieces


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def copies(rng):
    X, y = blobs(rng, 20 * np.eye(5), 400)
    return np.r_[X, np.tile(X[0], (5000, 1))], np.r_[y, np.zeros(5000, int)]


def bursts(rng):
    y = np.repeat(np.arange(8), 200)
    return (1.7e9 + 9000 * y + rng.uniform(0, 0.5, len(y)))[:, None], y


def band(rng):
    X = rng.random((500, 3))
    X[:150, 0] = rng.normal(0.5, 0.001, 150)
    return X, np.repeat([0, -1], [150, 350])


def band_in_a_band(rng):
    X = rng.random((550, 4))
    X[:480, 0], X[:240, 1] = rng.normal(0.4, 0.001, 480), rng.normal(0.6, 0.001, 240)
    return X, np.repeat([0, 1, -1], [240, 240, 70])


EVERYDAY = {
    "five blobs": lambda rng: blobs(rng, [[0, 0], [9, 1], [1, 10], [10, 9], [18, 4]], 200),
    "2 x 2 grid": lambda rng: blobs(rng, grid(2), 1250),
    "5 x 5 grid": lambda rng: blobs(rng, grid(5), 200),
    "blobs that share coordinates": lambda rng: blobs(rng, 8 * np.eye(5), 400),
    "300 blobs": lambda rng: blobs(rng, rng.uniform(0, 100, (300, 10)), 40),
    "wide blobs": lambda rng: blobs(rng, rng.normal(size=(20, 384)), 30, 0.3),
    "many rows in one column": lambda rng: blobs(rng, [[0], [10]], 100_000),
    "one large, two small": lambda rng: blobs(rng, [[0, 0], [25, 3], [4, 20]], [10_000, 100, 100]),
    "three widths": lambda rng: blobs(rng, [[-9, -9], [0, 0], [11, 1]], 3000, [1, 2, 0.5]),
    "thirty rows": lambda rng: blobs(rng, [[0, 0], [50, 50], [100, 100]], 10, [0.05, 1, 5]),
    "long series": lambda rng: blobs(rng, rng.normal(size=(3, 300)).cumsum(axis=1), 8),
    **{make.__name__: make for make in (copies, bursts, towns, band, band_in_a_band)},
}


@pytest.mark.parametrize("name", EVERYDAY)
def test_each_class_gets_one_label_and_there_is_no_other(name, rng):
    X, y = EVERYDAY[name](rng)
    model = ISC().fit(X)
    assert model.labels_.max() == y.max()
    assert agreement(model.labels_, y) > 0.95
    assert all(cluster.separated for cluster in model.clusters_)


def test_a_rare_cluster_stands_beside_columns_that_are_computed_from_its_own(rng):
    field = np.c_[rng.random((8000, 2)), rng.standard_t(3, (8000, 2)) + np.array([-1.5, -0.5])]
    X = np.r_[rng.normal([0.5, 0.5, -2.7, -1.1], [0.08, 0.08, 0.1, 0.1], (300, 4)), field]
    X = np.c_[X, np.hypot(X[:, 2], X[:, 3])]
    members = ISC().fit(X).membership(X)
    assert (2 * members[:300].sum(axis=0) / (members.sum(axis=0) + 300)).max() > 0.7


def test_boxes_on_a_correlated_background_stay_and_the_background_is_noise(rng):
    X, y, truth = planted(10_000, 20, 4, shares=[0.1] * 4)
    background = 0.5 + 0.13 * (rng.normal(size=X.shape) + rng.normal(size=(len(X), 1)))
    for label in range(4):
        tight = X[y == label].std(axis=0) < 0.1
        background[np.ix_(y == label, tight)] = X[np.ix_(y == label, tight)]
    model = ISC().fit(background)
    assert subspaces(model) == sorted(truth)
    assert agreement(model.labels_, y) > 0.95


def test_faint_echoes_of_a_column_stay_out_of_its_view(rng):
    X, _ = correlated_groups(rng, 8000)
    echoes = 0.2 * X[:, :1] / X[:, 0].std() + rng.normal(size=(len(X), 8))
    trees = ISC().fit(np.c_[X, echoes]).fitted_.assigner.trees
    assert sorted(trees[0].space.columns) == list(range(6))


@pytest.mark.parametrize("n_columns", [1, 3])
@pytest.mark.parametrize("endings", [[0.49, 0.95, 0.99], [0, 0.49, 0.95, 0.95, *[0.99] * 6]])
def test_prices_are_no_clusters(endings, n_columns, rng):
    whole = np.floor(rng.lognormal(2, 0.6, (20_000, n_columns)))
    assert ISC().fit(whole + rng.choice(endings, whole.shape)).clusters_ == []


@pytest.mark.parametrize("n_columns", [2, 6])
def test_classes_without_a_valley_are_divided_and_called_overlapping(n_columns, rng):
    y = rng.integers(2, size=4000)
    shared, own = rng.normal(size=(4000, 1)), rng.normal(size=(4000, n_columns))
    signs = (-1) ** np.arange(n_columns)
    model = ISC().fit(np.where(y[:, None], shared + 0.4 * own, shared * signs + own + 1.2))
    assert len(model.clusters_) >= 2
    assert not all(cluster.separated for cluster in model.clusters_)
    assert "overlapping" in str(model) and not model.summary().separated.all()


def test_one_bell_gets_no_clusters_and_says_so(rng):
    model = ISC().fit(np.exp(rng.normal(size=(5000, 6)) @ rng.normal(0, 0.3, (6, 6))))
    assert model.clusters_ == [] and "one bell explains" in model.notes_[0]


def test_clear_clusters_are_more_stable_than_a_forced_division(rng):
    clear = ISC().fit(correlated_groups(rng, distance=12)[0])
    forced = ISC(n_clusters=6).fit(rng.normal(size=(3000, 6)))
    assert min(c.stability for c in clear.clusters_) > 0.95
    assert np.mean([c.stability for c in forced.clusters_[:6]]) < 0.7


@pytest.mark.parametrize("n_clusters", [1, 2, 4, 5, 11])
@pytest.mark.parametrize("kind", ["boxes", "groups", "figure", "one bell", "only boxes"])
def test_n_clusters_gives_exactly_that_many_labels(kind, n_clusters, rng):
    X = {
        "boxes": lambda: planted()[0],
        "only boxes": lambda: planted(shares=[0.25] * 4)[0],
        "groups": lambda: correlated_groups(rng, n_groups=4)[0],
        "figure": lambda: among_uniform(
            rng, datasets.make_moons(800, noise=0.05, random_state=0)[0]
        ),
        "one bell": lambda: rng.normal(size=(500, 5)),
    }[kind]()
    model = ISC(n_clusters=n_clusters).fit(X)
    assert np.unique(model.labels_[model.labels_ >= 0]).tolist() == list(range(n_clusters))
    np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_more_clusters_than_the_rows_allow_are_refused(rng):
    with pytest.raises(ValueError, match="n_clusters=15 cannot be met"):
        ISC(n_clusters=15).fit(rng.normal(size=(20, 2)))
    with pytest.raises(ValueError, match="n_clusters must be a positive"):
        ISC(n_clusters=0).fit(rng.normal(size=(20, 2)))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("n_columns", [3, 8])
def test_finer_cuts_nest_follow_the_linkage_and_survive_a_save(n_columns, lazy, rng, tmp_path):
    X, _ = correlated_groups(rng, n_columns=n_columns)
    model = ISC().fit(da.from_array(X, chunks=(800, -1)) if lazy else X)
    model.save(tmp_path / "model.zarr")
    loaded, coarser = ISC.load(tmp_path / "model.zarr"), np.zeros(len(X), int)
    finest, links = np.asarray(model.cut(12)), model.linkage("tree", n_clusters=12)
    assert is_valid_linkage(links)
    for n in (2, 3, 7, 12):
        labels = np.asarray(model.cut(n))
        assert len(set(labels)) == len(set(zip(labels, coarser, strict=True))) == n
        assert agreement(labels, fcluster(links, n, "maxclust")[finest]) == 1
        np.testing.assert_array_equal(loaded.cut(n), labels)
        np.testing.assert_array_equal(loaded.cut(n, X=X), labels)
        coarser = labels


@pytest.mark.parametrize("name", ["wine", "digits", "breast_cancer"])
def test_the_order_of_columns_and_rows_does_not_matter(name, rng):
    X = getattr(datasets, f"load_{name}")().data
    rows = rng.permutation(len(X))
    turned = ISC().fit_predict(X[rows][:, ::-1])
    assert agreement(turned, ISC().fit_predict(X)[rows]) > 0.99


def test_very_many_clusters_list_fewer_levels_and_keep_all_their_columns(rng):
    model = ISC().fit(blobs(rng, rng.uniform(0, 100, (200, 30)), 25)[0])
    assert len(model.levels_) == 4096 // len(model.clusters_) == 20
    assert max(len(cluster.bounds) for cluster in model.clusters_) == 30


def test_a_ceiling_that_is_reached_is_said(rng, monkeypatch):
    monkeypatch.setattr(pieces, "MOST_PIECES", 64)
    assert "pieces" in ISC().fit(blobs(rng, rng.uniform(0, 100, (50, 10)), 40)[0]).notes_[-1]
    monkeypatch.undo()
    monkeypatch.setattr(clusters, "MOST_VIEWS", 2)
    lone = rng.normal(10 * rng.integers(2, size=(2000, 5)))
    assert "Only the 2 clearest of 5" in ISC().fit(lone).notes_[-1]


@pytest.mark.parametrize("n_rows", [300, 600, 2000])
def test_chance_gaps_in_one_column_part_nothing(n_rows, rng):
    invented = [bool(ISC().fit(rng.random((n_rows, 1))).clusters_) for _ in range(10)]
    assert sum(invented) <= 1


def test_a_box_that_half_hides_is_listed_before_the_overlapping_groups_around_it(rng):
    X = rng.normal(size=(7000, 6)) + rng.standard_t(3, (7000, 1))
    X[:3000, 3:] += np.array([2, -2, 2])
    X[-900:, :3] = rng.normal([0.3, -0.3, 0], 0.05, (900, 3))
    model = ISC().fit(X)
    first = int(str(model).splitlines()[2].split()[0])
    assert first > 0 and model.clusters_[first].dimensions == (0, 1, 2)
    assert (model.labels_[-900:] == first).mean() > 0.9


def test_a_box_among_more_that_do_not_stay_is_reported_but_takes_no_label():
    rng = np.random.default_rng(4)
    X, _ = correlated_groups(rng, 9000, distance=4)
    X[:1000, :3] = rng.normal(np.median(X[:, :3], axis=0), 0.05, (1000, 3))
    X[:1000, 3:] += 1.2
    for at in (1000, 2000):  # cores, which are tight in every column
        X[at : at + 1000] = rng.normal(X[at], 0.08, (1000, 6))
    boxes = [c for c in ISC().fit(X).clusters_ if c.dimensions == (0, 1, 2) and c.size < 1100]
    assert [(box.size > 900, box.n_labelled) for box in boxes] == [(True, 0)]
