"""A forked child has its parent's thread pools, but not their threads."""

import multiprocessing

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from isc_dask import ISC
from isc_dask.datasets import make_subspace_clusters

pytestmark = [
    pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork:DeprecationWarning"),
]
X = make_subspace_clusters(40_000, 10, n_clusters=2, random_state=0)[0]
TABLES = {
    "array": lambda: X,
    "unknown chunks": lambda: (lazy := da.from_array(X, (15_000, -1)))[lazy[:, 0] < np.inf],
}


def fit_and_predict(form):
    model = ISC().fit(TABLES[form]())
    return model.predict(X)


@pytest.mark.parametrize("settings", [{}, {"num_workers": 2}], ids=["default", "two threads"])
@pytest.mark.parametrize("form", TABLES)
def test_a_child_fits_and_predicts_after_its_parent(form, settings):
    with dask.config.set(settings):
        da.ones(8, chunks=1).sum().compute()  # the user's own work leaves Dask's pool behind
        expected = fit_and_predict(form)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert_array_equal(pool.apply(fit_and_predict, (form,)), expected)
    assert expected.max() >= 1
