import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from scipy.stats import rankdata
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from isc_dask import ISC, Stepper
from isc_dask.backends import threads
from isc_dask.datasets import make_subspace_clusters

X, Y, PLANTED = make_subspace_clusters(6000, 20, n_clusters=3, random_state=0)


def walk(stepper):
    levels = [stepper.level]
    while stepper.can_step:
        levels.append(stepper.step())
    return [level for level in levels if level.clusters]


def blobs():
    rng = np.random.default_rng(0)
    return np.concatenate([rng.normal(centre, 1, (400, 3)) for centre in (0, 5, (0, 5, 10))])


@pytest.mark.parametrize(
    ("table", "params"),
    [
        (X, {}),
        (X, {"eps": 0.01, "max_dimensions": 3}),
        (blobs(), {}),
        (make_subspace_clusters(80_000, 8, shares=[0.3, 0.1], random_state=0)[0], {}),
        (da.from_array(X, chunks=(1500, -1)), {"strategy": "exact"}),
        ({"a": X[:3000], "b": X[3000:] + 1}, {"align_sites": True}),
        (np.random.default_rng(0).random((500, 3)), {}),
    ],
    ids=["planted", "steered", "blobs", "sampled", "lazy", "aligned", "null"],
)
def test_without_changes_stepping_is_fit(table, params):
    stepper, model = Stepper(table, **params), ISC(**params).fit(table)
    assert walk(stepper) == model.levels_
    assert stepper.params == params
    np.testing.assert_array_equal(stepper.finish().labels_, model.labels_)


def test_choices_replay_as_parameters():
    stepper = Stepper(X, min_cluster_size=50)
    stepper.rerun(eps={"x15": 0.012}, exclude=["x4"])
    stepper.rerun(min_samples={"x15": 300})
    stepper.step()
    stepper.step()
    stepper.rerun(eps=0.02)
    assert stepper.params == {
        "min_cluster_size": 50,
        "eps": [{"x15": 0.012}, "auto", 0.02],
        "min_samples": [{"x15": 300}],
        "exclude": {1: ["x4"]},
    }
    model = stepper.finish()
    assert model.get_params() == ISC(**stepper.params).get_params()
    np.testing.assert_array_equal(model.labels_, ISC(**stepper.params).fit(X).labels_)


def test_a_choice_overrides_a_starting_value_at_its_level_only():
    stepper = Stepper(X, eps=0.01, max_dimensions=3)
    stepper.step()
    assert set(stepper.rerun(eps=0.02).eps.values()) == {0.02}
    assert stepper.params["eps"] == [0.01, 0.02, 0.01]


@pytest.mark.parametrize(("eps", "min_samples"), [(0.02, 500), (0.01, 250), (0.001, 35)])
def test_a_rerun_of_level_one_is_what_fit_finds(eps, min_samples):
    choice = {"eps": {"x15": eps}, "min_samples": {"x15": min_samples}}
    stepper = Stepper(X)
    shown = stepper.rerun(**choice)
    fitted = stepper.finish().levels_[0]
    own, expected = (
        sorted(r.bounds["x15"] for r in level.clusters if r.dimensions == (15,))
        for level in (shown, fitted)
    )
    assert len(own) >= 2
    np.testing.assert_allclose(own, expected, atol=eps)
    assert set(shown.dimensions) == set(fitted.dimensions)
    assert sorted(stepper.density("x15").windows) == own


def test_a_deeper_rerun_counts_the_rows_in_its_ranges():
    stepper = Stepper(X)
    stepper.step()
    level = stepper.rerun(eps=0.015, min_samples=250)
    assert len(level.clusters) >= 3
    for region in level.clusters:
        low, high = np.array(list(region.bounds.values())).T
        values = X[:, region.dimensions]
        assert region.size == pytest.approx(((low <= values) & (values < high)).all(1).sum(), abs=5)
        assert (region.eps, region.min_samples) == (0.015, 250)


def test_columns_are_forced_in_and_out():
    stepper = Stepper(X)
    assert stepper.rerun(include=["x15"]).dimensions == (15,)
    assert 15 not in stepper.rerun(include=[], exclude=["x15"]).dimensions
    first = stepper.step()
    assert "x15" not in stepper.ranking()
    second = stepper.rerun(exclude=list(first.dimensions))
    assert second == stepper.finish().levels_[1]
    assert len(second.clusters) >= 3
    assert not set(first.dimensions) & set(second.dimensions)
    assert stepper.rerun(include=["x9"]).dimensions == (9,)
    assert stepper.choices["include"] == ["x9"]


def test_back_keeps_choices_and_reset_drops_them():
    stepper = Stepper(X)
    first, second = stepper.level, stepper.step()
    changed = stepper.rerun(eps=0.001)
    assert changed != second
    assert (stepper.back().level, stepper.params) == (1, {"eps": ["auto", 0.001]})
    assert stepper.step() == changed
    assert stepper.reset() == second
    assert (stepper.back(), stepper.params) == (first, {})


def test_ranking_within_a_stem_puts_its_clusters_columns_first():
    stepper = Stepper(X)
    assert list(stepper.ranking()) == [f"x{column}" for column in ISC().fit(X).ranking_]
    stepper.step()
    stepper.step()
    for at, stem in enumerate(stepper.stems):
        subspaces = ({f"x{column}" for column in p.dimensions} for p in PLANTED)
        rest = next(columns for columns in subspaces if columns > set(stem)) - set(stem)
        assert set(list(stepper.ranking(at))[: len(rest)]) == rest


def test_only_a_finer_eps_reads_the_table_again(monkeypatch):
    monkeypatch.setattr(threads, "HELD_BYTES", 0)
    reads = []

    def read(block):
        reads.append(len(block))
        return block

    stepper = Stepper(da.from_array(X, chunks=(3000, -1)).map_blocks(read, meta=X[:0]))
    reads.clear()
    stepper.rerun(eps=0.01, min_samples=250)
    stepper.step()
    stepper.rerun(exclude=["x4"], eps={"x0": 0.02})
    walk(stepper)
    assert reads == []
    stepper.rerun(eps={"x9": 0.001})
    assert reads
    reads.clear()
    stepper.rerun(eps={"x9": 0.0005})
    assert reads == []


def test_on_a_cluster_the_levels_are_the_same_and_moving_between_them_runs_no_task():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    lazy = da.from_array(X, chunks=(3000, -1))
    local = Stepper(lazy)
    with LocalCluster(n_workers=2, processes=False, **loopback) as cluster, Client(cluster):
        with Stepper(lazy) as stepper:
            assert stepper.step() == local.step()
            assert stepper.rerun(eps=0.02) == local.rerun(eps=0.02)
            assert stepper.rerun(eps=0.01, exclude=[0]) == local.rerun(eps=0.01, exclude=[0])
            n_tasks = cluster.scheduler.n_tasks
            assert (stepper.step(), stepper.back()) == (local.step(), local.back())
            assert cluster.scheduler.n_tasks == n_tasks
        with pytest.raises(ValueError, match="closed"):
            stepper.step()


def test_a_refused_step_changes_nothing():
    stepper = Stepper(X, max_dimensions=1)
    level = stepper.level
    for action, message in [
        (stepper.back, "Level 1 is the first"),
        (stepper.step, "deepest allowed"),
        (lambda: stepper.rerun(eps=-1), "eps must be"),
        (lambda: stepper.rerun(include=["y"]), "include names the column 'y'"),
        (lambda: stepper.rerun(include=[1], exclude=[1]), "exclude rules it out"),
        (lambda: stepper.ranking(1), "stem must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            action()
    assert (stepper.level, stepper.params) == (level, {"max_dimensions": 1})


@pytest.mark.parametrize("table", [X, blobs()], ids=["boxes", "blobs"])
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_after_a_change_the_levels_are_still_those_of_fit(table, depth):
    stepper = Stepper(table)
    for _ in range(depth - 1):
        stepper.step()
    stepper.rerun(exclude=list(stepper.level.dimensions[:1]))
    for _ in range(depth - 1):
        stepper.back()
    assert walk(stepper) == stepper.finish().levels_


@pytest.mark.parametrize("table", [X, blobs()], ids=["boxes", "blobs"])
@pytest.mark.parametrize("scale", [None, 0.3, 1, 3])
def test_a_level_extends_only_regions_that_the_one_before_showed(table, scale):
    stepper = Stepper(table)
    if scale:
        name, eps = next(iter(stepper.level.eps.items()))
        stepper.rerun(eps={name: scale * eps})
    assert stepper.can_step
    while stepper.can_step:
        shown = [list(region.bounds.items()) for region in stepper.level.clusters]
        for region in stepper.step().clusters:
            assert list(region.bounds.items())[:-1] in shown
        assert sorted(list(stem.items()) for stem in stepper.stems) == sorted(shown)


def generated(kind, seed):
    if kind == "boxes":
        return make_subspace_clusters(3000, 10 + 4 * (seed % 3), n_clusters=3, random_state=seed)[0]
    table = make_blobs(
        1200, (2, 5, 8)[seed % 3], centers=4, center_box=(-15, 15), random_state=seed
    )[0]
    return np.rint(3 * table) if kind == "whole blobs" else table


@pytest.mark.parametrize("level", [1, 2])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["boxes", "blobs", "whole blobs"])
def test_a_small_change_has_a_small_effect(kind, seed, level):
    stepper = Stepper(generated(kind, seed))
    unchanged = stepper.finish().labels_
    assert unchanged.max() >= 2
    shown = stepper.level if level == 1 else stepper.step()
    for name in list(shown.eps)[:2]:
        for wider, denser in [(0.98, 1), (1.02, 1), (1, 0.98), (1, 1.02)]:
            eps, min_samples = wider * shown.eps[name], round(denser * shown.min_samples[name])
            stepper.rerun(eps={name: eps}, min_samples={name: min_samples})
            assert adjusted_rand_score(unchanged, stepper.finish().labels_) >= 0.9


def test_jitter_is_low_for_a_whole_bump_and_high_for_its_tip():
    rng = np.random.default_rng(0)
    stepper = Stepper(np.r_[rng.normal(0.5, 0.02, 5000), rng.random(5000)][:, None])
    (whole,) = stepper.level.clusters
    (tip,) = stepper.rerun(eps=0.005, min_samples=800).clusters
    assert whole.jitter < 0.02 < 0.1 < tip.jitter


@pytest.mark.parametrize("table", [X, blobs(), {"a": X[:3000], "b": X[3000:]}])
def test_cuts_describe_the_labels_of_the_models_cut(table):
    stepper = Stepper(table)
    stepper.rerun(eps={1: 2 * stepper.density(1).eps})  # the fit's bins are then finer
    model = stepper.finish()
    cuts, rows = stepper.cuts(model), X if isinstance(table, dict) else table
    for n in {1, 2, model.fitted_.n_labels, cuts.most}:
        labels = model.cut(n, X=rows)
        groups = cuts.groups(n)
        assert [group.size for group in groups] == np.bincount(labels[labels >= 0]).tolist()
        assert len({group.colour for group in groups}) == n
        (xs, ys), counts = cuts.grid("x0", "x1", n)
        for label, group in enumerate(groups):
            own = rows[labels == label]
            assert set(group.sources) == set(model.predict(own))
            expected = np.histogram2d(own[:, 0], own[:, 1], [xs, ys])[0]
            np.testing.assert_array_equal(counts[label], expected)
            for name, high, median in group.traits[:1]:
                column = rows[:, int(name[1:])]
                assert high == (rankdata(column)[labels == label].mean() > len(rows) / 2)
                assert median == pytest.approx(np.median(column[labels == label]), abs=0.2)
