import dask.array as da
import numpy as np
import pandas as pd
import pytest
from figures import agreement
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from isc_dask import ISC, rank_dimensions
from isc_dask.datasets import make_subspace_clusters


@pytest.fixture(scope="module")
def table():
    return make_subspace_clusters(6000, 20, n_clusters=3, random_state=0)


def lumpy_column(seed):
    rng = np.random.default_rng(seed)
    lumps = [rng.normal(rng.uniform(0, 10), rng.uniform(0.05, 0.4), 200) for _ in range(4)]
    return np.concatenate([*lumps, rng.uniform(0, 10, 300)]) * 10.0 ** (seed % 5 - 2)


def dbscan(column, eps, min_samples):
    return DBSCAN(eps=eps, min_samples=min_samples).fit(column[:, None])


def level_labels(level, name, column):
    labels = np.full(len(column), -1)
    for label, region in enumerate(level.clusters):
        if name in region.bounds:
            low, high = region.bounds[name]
            labels[(low <= column) & (column < high)] = label
    return labels


def assert_between_dbscans(labels, column, eps, min_samples):
    """At least what DBSCAN joins with ε less an eighth, and at most what it joins with one more."""
    tight, loose = (dbscan(column, eps * scale, min_samples) for scale in (7 / 8, 9 / 8))
    assert tight.labels_.max() >= 0
    assert (labels[tight.labels_ >= 0] >= 0).all()
    assert (labels[loose.labels_ < 0] < 0).all()
    cores = tight.core_sample_indices_
    for finer, coarser in ((tight.labels_, labels), (labels, loose.labels_)):
        assert len(set(zip(finer[cores], coarser[cores], strict=True))) == len(set(finer[cores]))


@pytest.mark.parametrize("seed", range(10))
def test_one_column_is_dbscan(seed):
    column = lumpy_column(seed)
    eps, min_samples = np.ptp(column) / (60 + 25 * seed), 20 - seed
    model = ISC(eps=eps, min_samples=min_samples, min_cluster_size=1).fit(column[:, None])
    assert_between_dbscans(model.labels_, column, eps, min_samples)


@pytest.mark.parametrize("eps", [0.5, 0.95, 1, 1.99, 2, 3])
@pytest.mark.parametrize("offset", [0, 1_000_003])
def test_one_integer_column_is_dbscan_exactly(eps, offset):
    column = np.rint(lumpy_column(2) * 12)
    min_samples = 12 * (2 * int(eps) + 1)
    model = ISC(eps=eps, min_samples=min_samples).fit(column[:, None] + offset)
    expected = dbscan(column, eps, min_samples)
    cores = expected.core_sample_indices_
    np.testing.assert_array_equal(model.labels_ < 0, expected.labels_ < 0)
    assert adjusted_rand_score(model.labels_[cores], expected.labels_[cores]) == 1


@pytest.mark.parametrize("wrap", [np.asarray, lambda X: da.from_array(X, chunks=(300, -1))])
def test_level_one_is_dbscan_in_each_column(wrap):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.permutation(lumpy_column(seed)) for seed in (1, 2, 3)])
    eps, min_samples = {0: 0.01, 1: 0.08, 2: 1.5}, {0: 20, 1: 15, 2: 30}
    level = ISC(eps=[eps], min_samples=[min_samples]).fit(wrap(X)).levels_[0]
    for at, column in enumerate(X.T):
        assert (level.eps[f"x{at}"], level.min_samples[f"x{at}"]) == (eps[at], min_samples[at])
        labels = level_labels(level, f"x{at}", column)
        assert_between_dbscans(labels, column, eps[at], min_samples[at])


@pytest.mark.parametrize(
    "params",
    [
        {"eps": 0.01},
        {"eps": 0.01, "min_samples": 200},
        {"eps": [0.01]},
        {"eps": ["auto", 0.01]},
        {"eps": {"x15": 0.01}},
        {"min_samples": 200},
    ],
    ids=str,
)
def test_sound_values_find_the_planted_clusters(table, params):
    X, y, planted = table
    model = ISC(**params).fit(X)
    assert sorted(c.dimensions for c in model.clusters_) == sorted(p.dimensions for p in planted)
    assert agreement(model.labels_, y) > 0.9


def test_each_level_has_its_own_values(table):
    X = table[0]
    model = ISC(eps=[0.01, 0.02, 0.005], min_samples=[250, 200, 150]).fit(X)
    for level, eps, min_samples in zip(model.levels_, (0.01, 0.02, 0.005), (250, 200, 150)):  # noqa: B905
        assert {(r.eps, r.min_samples) for r in level.clusters} == {(eps, min_samples)}
    for region in model.levels_[1].clusters:
        (low, high), _ = region.bounds.values()
        first, second = X[:, region.dimensions].T
        column = second[(low <= first) & (first < high)]
        ends = list(region.bounds.values())[1]
        labels = np.where((ends[0] <= column) & (column < ends[1]), 0, -1)
        assert_between_dbscans(labels, column, 0.02, 200)


def test_given_values_rank_by_preferring_rows():
    X = np.random.default_rng(0).integers(0, [90, 60, 75, 200], (1000, 4))
    model = ISC(eps=1, min_samples=45, max_dimensions=1).fit(X)
    np.testing.assert_array_equal(model.ranking_, rank_dimensions(X, 1, 45))
    assert model.ranking_.tolist() == [1, 2, 0, 3]


@pytest.mark.parametrize("eps", ["auto", 0.01])
def test_a_threshold_above_every_cluster_finds_none(table, eps):
    model = ISC(eps=eps, min_samples=4000).fit(table[0])
    assert model.clusters_ == []
    assert "min_samples" in model.notes_[0]


def test_an_excluded_column_is_in_no_cluster(table):
    X, y, planted = table
    banned = {p.dimensions[0] for p in planted}
    model = ISC(exclude={1: list(banned)}).fit(X)
    expected = [tuple(sorted(set(p.dimensions) - banned)) for p in planted]
    assert sorted(c.dimensions for c in model.clusters_) == sorted(expected)
    assert agreement(model.labels_, y) > 0.95


def test_exclusion_starts_at_its_level(table):
    model = ISC(exclude={2: ["x15", "x4"]}).fit(table[0])
    assert {15, 4} <= set(model.levels_[0].dimensions)
    assert not {15, 4} & {column for level in model.levels_[1:] for column in level.dimensions}


@pytest.mark.parametrize(
    ("level", "column"),
    [
        (1, 15),
        (3, 9),
    ],
)
def test_an_included_column_is_used_at_its_level(table, level, column):
    model = ISC(include={level: [column]}).fit(table[0])
    assert model.levels_[level - 1].dimensions == (column,)
    assert model.clusters_
    assert all(column in cluster.dimensions for cluster in model.clusters_)


@pytest.mark.parametrize("eps", ["auto", 0.01])
@pytest.mark.parametrize("most", [1, 2, 3])
def test_max_dimensions(table, eps, most):
    model = ISC(eps=eps, max_dimensions=most).fit(table[0])
    assert max(cluster.level for cluster in model.clusters_) == len(model.levels_) == most


def test_target_quality_drops_the_faint_cluster():
    rng = np.random.default_rng(0)
    X = rng.random((20_000, 6))
    X[:2000, :3] = rng.normal(0.3, 0.01, (2000, 3))
    X[2000:5000, 4] = rng.normal(0.6, 0.02, 3000)
    assert {c.dimensions for c in ISC().fit(X).clusters_} == {(0, 1, 2), (4,)}
    (kept,) = ISC(target_quality=0.8).fit(X).clusters_
    assert (kept.dimensions, kept.strength >= 0.8) == ((0, 1, 2), True)


@pytest.mark.parametrize("eps", ["auto", 0.01])
def test_min_cluster_size_drops_the_small_cluster(eps):
    X, _, planted = make_subspace_clusters(6000, 20, shares=[0.4, 0.1], random_state=1)
    assert len(ISC(eps=eps).fit(X).clusters_) == 2
    model = ISC(eps=eps, min_cluster_size=1000).fit(X)
    assert [cluster.dimensions for cluster in model.clusters_] == [planted[0].dimensions]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        *(({"eps": bad}, "eps must be") for bad in (0, -1, np.nan, np.inf, "wide", True, [[1]])),
        *(({"min_samples": bad}, "min_samples must be") for bad in (0, 2.5, {"a": "few"})),
        ({"eps": np.array(-1.0)}, "eps must be"),
        ({"eps": {"c": 1}}, "eps names the column 'c'"),
        ({"exclude": {1: [2]}}, "exclude names the column 2"),
        ({"include": ["a"]}, "include must be a dict from a level"),
        ({"exclude": {0: "a"}}, "exclude must be a dict from a level"),
        ({"include": {2: "a"}, "exclude": {1: "a"}}, "'a' at level 2, where exclude"),
        ({"include": {2: "a"}, "max_dimensions": 1}, "the deepest level is 1"),
        ({"include": {10**9: "a"}}, "level 1000000000.* only 2 columns"),
        ({"max_dimensions": 0}, "max_dimensions must be"),
        ({"min_cluster_size": 0.5}, "min_cluster_size must be"),
        ({"target_quality": 1.5}, "target_quality must be"),
        ({"strategy": "fast"}, "strategy must be"),
        ({"align_sites": "yes"}, "align_sites must be"),
    ],
    ids=str,
)
def test_invalid_parameters_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        ISC(**params).fit(pd.DataFrame({"a": [1, 2, 3], "b": [4, 5, 6]}))


def test_an_eps_too_fine_to_count_is_refused():
    with pytest.raises(ValueError, match="eps is too small"):
        ISC(eps=1e-9).fit(np.random.default_rng(0).random((40_000, 1)))


def sparse_column(rng, n_rows):
    """Rows so far apart that DBSCAN finds many clusters of about min_samples rows each."""
    lump = rng.normal(rng.uniform(0, n_rows), n_rows / 50, n_rows // 4)
    return np.r_[rng.uniform(0, n_rows, n_rows), lump, -5.0 * n_rows]


def in_parts(X, seed):
    """The same table in memory, in Dask blocks, or at two sites."""
    half = len(X) // 2
    return [X, da.from_array(X, chunks=(half, -1)), {"a": X[:half], "b": X[half:]}][seed % 3]


@pytest.mark.parametrize("min_samples", [1, 2, 3, 4, 5, 8])
@pytest.mark.parametrize("seed", range(6))
def test_whole_numbers_give_even_the_smallest_of_dbscans_clusters(seed, min_samples):
    rng = np.random.default_rng([seed, min_samples])
    column = np.rint(sparse_column(rng, rng.choice([4, 30, 200])) * rng.uniform(1, 4))
    eps = rng.choice([0.5, 1, 2, 3.5, 7])
    model = ISC(eps=eps, min_samples=min_samples).fit(in_parts(column[:, None], seed))
    labels, expected = model.predict(column[:, None]), dbscan(column, eps, min_samples)
    np.testing.assert_array_equal(labels < 0, expected.labels_ < 0)
    assert len(model.clusters_) == expected.labels_.max() + 1
    cores = expected.core_sample_indices_
    assert adjusted_rand_score(labels[cores], expected.labels_[cores]) == 1


@pytest.mark.parametrize("min_samples", [1, 2, 3, 4, 5, 8])
@pytest.mark.parametrize("seed", range(6))
def test_measurements_give_even_the_smallest_of_dbscans_clusters(seed, min_samples):
    rng = np.random.default_rng([seed, min_samples])
    unit = 10.0 ** rng.integers(-4, 5)
    column = unit * sparse_column(rng, rng.choice([40, 200]))
    eps = unit * min_samples * rng.uniform(0.2, 0.6)
    model = ISC(eps=eps, min_samples=min_samples).fit(in_parts(column[:, None], seed))
    assert_between_dbscans(model.predict(column[:, None]), column, eps, min_samples)


@pytest.mark.parametrize("min_samples", [1, 2, 3, 60])
def test_a_large_table_keeps_a_cluster_of_min_samples_rows(min_samples):
    column = np.r_[np.random.default_rng(0).random(70_000), [5.0] * min_samples]
    model = ISC(eps=0.1, min_samples=min_samples).fit(column[:, None])
    assert [cluster.size for cluster in model.clusters_] == [70_000, min_samples]


@pytest.mark.parametrize("min_samples", [1, 2, 4])
@pytest.mark.parametrize("others", ["noise", "blobs"])
def test_dbscans_clusters_in_one_column_are_reported_beside_automatic_columns(others, min_samples):
    rng = np.random.default_rng(min_samples)
    column = np.rint(3 * sparse_column(rng, 160))
    rest = rng.normal(size=(len(column), 3))
    rest += (others == "blobs") * 8 * rng.integers(0, 2, (len(column), 1))
    X = np.column_stack([column, rest])
    model = ISC(eps={0: 3}, min_samples={0: min_samples}).fit(X)
    members = model.membership(X)[:, [cluster.dimensions == (0,) for cluster in model.clusters_]]
    expected = dbscan(column, 3, min_samples)
    assert members.shape[1] == expected.labels_.max() + 1
    np.testing.assert_array_equal(members.sum(axis=1), expected.labels_ >= 0)


@pytest.mark.parametrize("min_samples", [20, 150, 5000])
@pytest.mark.parametrize("eps", [0.1, 0.5, 3])
@pytest.mark.parametrize("n_clusters", ["auto", 4])
def test_a_choice_in_one_column_leaves_the_others_working(eps, min_samples, n_clusters):
    X, y = make_blobs(1200, centers=8 * np.eye(4), random_state=0)
    model = ISC(n_clusters=n_clusters, eps={0: eps}, min_samples={0: min_samples}).fit(X)
    assert agreement(model.labels_, y) > 0.95


def test_the_windows_of_an_included_column_decide_the_labels():
    X, y = make_blobs(1200, centers=8 * np.eye(4), random_state=0)
    params = {"eps": {0: 0.5}, "min_samples": {0: 5}, "max_dimensions": 1}
    model = ISC(include={1: [0]}, **params).fit(X)
    assert adjusted_rand_score(y == 0, model.labels_) > 0.95
