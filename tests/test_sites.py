"""Named sites within one process: reports, alignment, failures, and the format on the wire."""

from dataclasses import replace

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from figures import agreement, correlated_groups
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_moons

from isc_dask import ISC
from isc_dask.backends.placement import SiteError
from isc_dask.backends.wire import pack, unpack
from isc_dask.datasets import make_subspace_clusters
from isc_dask.pipeline import ahead

X, y, _ = make_subspace_clusters(15_000, 8, n_clusters=3, random_state=0)


def split(table, n_sites=5):
    return dict(zip("abcde", np.array_split(table, n_sites), strict=False))


def shifted(n_sites):
    """Five sites, of which the first few have a scale and an offset of their own."""
    sites = enumerate(split(X).items(), 1)
    return {
        name: rows * (1 + at / 9) + at / 5 if at <= n_sites else rows for at, (name, rows) in sites
    }


def follows_sites(model):
    return [note for note in model.notes_ if note.startswith("Clusters follow sites")]


@pytest.mark.parametrize("scheduler", ["threads", "sync"])
def test_exact_labels_ignore_the_sites(scheduler):
    pooled = ISC(strategy="exact").fit(X).labels_
    with dask.config.set(scheduler=scheduler):
        for table in (split(X), da.from_array(X, chunks=(400, 3))):
            assert_array_equal(ISC(strategy="exact").fit(table).labels_, pooled)


TREES = {
    "figure": lambda: make_moons(3000, noise=0.06, random_state=0)[0],
    "groups": lambda: correlated_groups(np.random.default_rng(0))[0],
    "digits": lambda: load_digits().data,
}


@pytest.mark.parametrize("kind", TREES)
def test_exact_trees_ignore_the_sites_and_take_few_rounds(kind):
    table = TREES[kind]()
    table = table[table[:, table.shape[1] // 2].argsort()]
    pooled, model = (ISC(strategy="exact").fit(one) for one in (table, split(table, 4)))
    assert pooled.fitted_.assigner.trees
    assert_array_equal(model.labels_, pooled.labels_)
    assert model.traffic_["a"].rounds <= 35
    assert ISC().fit(split(table, 4)).traffic_["a"].rounds <= 35


def test_planted_clusters_take_few_rounds_and_start_no_tree(monkeypatch):
    monkeypatch.setattr(ahead._Ahead, "_begin", lambda *_: pytest.fail("a tree was begun"))
    assert ISC().fit(split(X, 4)).traffic_["a"].rounds <= 15


def test_each_site_reports_what_became_of_its_clusters():
    elsewhere = X[y != 2]
    model = ISC().fit({"a": X[y == 2], "b": elsewhere[:5000], "c": elsewhere[5000:]})
    own = model.clusters_[np.bincount(model.predict(X[y == 2]) + 1).argmax() - 1]
    assert [site.only_here for site in model.sites_.values()] == [(own.id,), (), ()]
    others = {cluster.id for cluster in model.clusters_} - {own.id}
    assert {found.became for found in model.sites_["b"].local_clusters} == others
    sizes = np.sum([site.sizes for site in model.sites_.values()], axis=0)
    assert_array_equal(sizes, [cluster.size for cluster in model.clusters_])


def test_shifted_sites_are_noted_and_can_be_aligned():
    sites = shifted(5)
    assert follows_sites(ISC().fit(sites))
    model = ISC(align_sites=True).fit(sites)
    assert not follows_sites(model)
    assert agreement(model.labels_, y) > 0.95
    assert_array_equal(model.predict(sites["b"], site="b"), model.labels_[3000:6000])
    with pytest.raises(ValueError, match="one of 'a', 'b'"):
        model.predict(sites["b"])
    with pytest.raises(ValueError, match="site='a' for the rows of site 'b'"):
        model.predict({"b": sites["b"]}, site="a")


def test_one_shifted_site_among_five_is_named():
    (note,) = follows_sites(ISC().fit(shifted(1)))
    assert "those at 'a'." in note


@pytest.mark.parametrize(
    "sites",
    [split(X), {"large": X[3:], "tiny": X[:3]}, {"all": X[:9000], "most": X[9000:][y[9000:] != 0]}],
    ids=["alike", "a tiny site", "one of three clusters absent"],
)
def test_sites_that_share_most_clusters_are_not_noted(sites):
    model = ISC().fit(sites)
    assert len(model.clusters_) == 3
    assert not follows_sites(model)


def test_a_new_site_is_aligned_to_the_earlier_ones():
    sites = shifted(5)
    last = sites.pop("e")
    model = ISC(align_sites=True).fit(sites).partial_fit({"e": last})
    assert agreement(model.labels_, y[-3000:]) > 0.9
    assert set(model.fitted_.alignment.sites) == set("abcde")


def test_flags_and_absent_columns_are_not_aligned():
    rng = np.random.default_rng(0)
    sites = {
        name: pd.DataFrame(rows, columns=list("stuvwxyz")) for name, rows in split(X, 2).items()
    }
    for frame, share in zip(sites.values(), (0.2, 0.7), strict=True):
        frame["flag"] = rng.random(len(frame)) < share
    sites["b"]["z"] = np.nan
    alignment = ISC(align_sites=True).fit(sites).fitted_.alignment
    assert_allclose(alignment.scales[:, -2:], 1)
    assert_allclose(alignment.shifts[:, -2:], 0, atol=1e-12)


def test_alignment_needs_named_sites():
    with pytest.raises(ValueError, match="needs named sites"):
        ISC(align_sites=True).fit(X)


@pytest.mark.parametrize("n_rows", [100, np.nan])
def test_an_unreadable_site_fails_by_name(tmp_path, n_rows):
    lost = da.from_delayed(dask.delayed(np.load)(tmp_path / "lost.npy"), (n_rows, 8), float)
    with pytest.raises(SiteError, match=r"Site 'b' could not be read: .*lost\.npy"):
        ISC().fit({"a": X, "b": lost, "c": da.from_array(X)})


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i4", "i8", "u8", ">i4", "f4", "f8", "?"])
def test_arrays_cross_the_wire_unchanged(dtype):
    noise = np.frombuffer(np.random.default_rng(0).bytes(4800), dtype)[:600]
    small = (np.arange(600) % 7).astype(dtype)
    grid = noise.reshape(20, 30)
    arrays = [
        noise,
        np.sort(noise),
        small,
        np.sort(small),
        grid.T,
        grid[:, :20],
        np.where(np.tri(20), grid[:, :20], grid[:, :20].T),
        grid[::2, ::3],
        noise[::2],
        noise[:0],
    ]
    for before, after in zip(arrays, unpack(pack(arrays)), strict=True):
        assert after.dtype.name == before.dtype.name
        assert_array_equal(after, before)


def test_counts_travel_in_under_a_byte_each():
    counts = np.random.default_rng(0).poisson(20, (50, 256))
    assert len(pack(counts)) < counts.size


def test_cached_properties_stay_at_home():
    bins = replace(ISC().fit(X).fitted_.assigner.bins)
    size = len(pack(bins))
    widths = bins.widths
    assert len(pack(bins)) == size
    assert_array_equal(unpack(pack(bins)).widths, widths)
