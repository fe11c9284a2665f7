from dataclasses import replace

import dask
import dask.array as da
import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, is_valid_linkage
from scipy.stats import wasserstein_distance
from sklearn.metrics import adjusted_rand_score

from isc_dask import ISC
from isc_dask.analysis.agglomerate import cut_labels, subspace_distances
from isc_dask.datasets import make_subspace_clusters

METHODS = ("single", "complete", "average")


@pytest.fixture(scope="module")
def planted():
    X, _, _ = make_subspace_clusters(6000, 12, n_clusters=5, random_state=0)
    X *= 10.0 ** np.arange(-6, 6)
    return X, ISC().fit(X)


def test_distance_matches_its_definition_on_the_rows(planted):
    X, model = planted
    scaled = X / np.ptp(np.quantile(X, [0.05, 0.95], axis=0), axis=0)
    distances = subspace_distances(model.fitted_)
    for a, b in np.ndindex(5, 5):
        columns = {*model.clusters_[a].dimensions, *model.clusters_[b].dimensions}
        one, other = (scaled[model.labels_ == label] for label in (a, b))
        gaps = [wasserstein_distance(one[:, column], other[:, column]) for column in columns]
        assert distances[a, b] == pytest.approx(np.linalg.norm(np.arcsinh(gaps)), rel=0.03)


@pytest.mark.parametrize("method", METHODS)
def test_cut_follows_the_linkage(planted, method):
    _, model = planted
    links, clustered = model.linkage(method), model.labels_ >= 0
    assert is_valid_linkage(links)
    assert links.shape == (4, 4)
    for n in range(1, 6):
        coarse = model.cut(n, method=method)
        expected = fcluster(links, n, "maxclust")[model.labels_[clustered]]
        assert adjusted_rand_score(expected, coarse[clustered]) == 1
        assert (coarse[~clustered] == -1).all()
        sizes = np.bincount(coarse[clustered]).tolist()
        assert len(sizes) == n
        assert sizes == sorted(sizes, reverse=True)


def test_methods_differ_in_the_last_merge(planted):
    single, complete, average = (planted[1].linkage(method)[-1, 2] for method in METHODS)
    assert single < average < complete == subspace_distances(planted[1].fitted_)[:5, :5].max()


def test_lazy_labels_stay_lazy(planted):
    X, model = planted
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        coarse = model.cut(2, X=da.from_array(X, chunks=(1000, -1)))
    np.testing.assert_array_equal(coarse.compute(), model.cut(2))


def test_a_label_that_no_fitted_row_had_goes_with_the_nearest(planted):
    fitted = planted[1].fitted_
    histograms = fitted.summary.histograms.copy()
    histograms[4] = 0
    fitted = replace(
        fitted,
        clusters=(*fitted.clusters[:4], replace(fitted.clusters[4], n_labelled=0)),
        summary=replace(fitted.summary, histograms=histograms),
    )
    assert fitted.n_labels == 4
    nearest = subspace_distances(planted[1].fitted_)[4, :4].argmin()
    assert cut_labels(fitted, np.array([4, -1, 3]), None, 4, "single").tolist() == [nearest, -1, 3]


def test_one_cluster_can_be_cut_but_not_linked():
    X, _, _ = make_subspace_clusters(2000, 6, shares=[0.3], random_state=0)
    model = ISC().fit(X)
    np.testing.assert_array_equal(model.cut(1), model.labels_)
    with pytest.raises(ValueError, match="two clusters or more"):
        model.linkage()


def test_bad_arguments(planted):
    _, model = planted
    for n in (0, 6, 2.5):
        with pytest.raises(ValueError, match="from 1 to 5"):
            model.cut(n)
    with pytest.raises(ValueError, match="'ward'"):
        model.linkage("ward")
    with pytest.raises(ValueError, match="no clusters"):
        ISC().fit(np.ones((50, 2))).cut(1)
