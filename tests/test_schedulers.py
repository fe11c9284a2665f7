"""Every way to name a scheduler works without a default client."""

from concurrent.futures import CancelledError, ThreadPoolExecutor
from threading import current_thread

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

from isc_dask import ISC
from isc_dask.backends import placement, threads
from isc_dask.datasets import make_subspace_clusters

X = make_subspace_clusters(4000, 6, n_clusters=2, random_state=0)[0]
LAZY = da.from_array(X, (2000, -1))
CHOICES = {
    "scheduler=client": lambda client: dask.config.set(scheduler=client),
    "scheduler=client.get": lambda client: dask.config.set(scheduler=client.get),
    "as_current": Client.as_current,
}


@pytest.fixture(scope="module")
def exact():
    return ISC(strategy="exact").fit(X).labels_


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    sites = {"site-a": 1, "site-b": 1}
    with (
        LocalCluster(n_workers=1, processes=False, resources=sites, **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_scheduler_processes_starts_workers_of_its_own(exact):
    with dask.config.set(scheduler="processes", num_workers=1):
        model = ISC(strategy="exact").fit(LAZY)
    assert_array_equal(model.labels_.compute(scheduler="sync"), exact)
    assert model.traffic_["block 0"].bytes_sent > 0


@pytest.mark.parametrize("choice", CHOICES)
def test_a_client_need_not_be_the_default(client, exact, choice):
    sites = {"a": X[:1500], "b": LAZY[LAZY[:, 0] < np.inf].blocks[1:]}
    rows = np.r_[X[:1500], X[2000:]]
    with CHOICES[choice](client):
        model, named = ISC(strategy="exact").fit(LAZY), ISC().fit(sites)
        assert_array_equal(model.labels_.compute(), exact)
        assert_array_equal(named.labels_.compute(), named.predict(rows))
        found = model.neighbors({"a": LAZY}, X[:3], cluster=0)
    assert_array_equal(found.indices, model.neighbors(X, X[:3], cluster=0).indices)
    assert model.traffic_["block 0"].bytes_sent > 0 and named.traffic_["b"].bytes_sent > 0


def test_a_cancelled_task_ends_the_wait(client):
    future = client.submit(int, resources={"site-c": 1})
    future.cancel()
    with pytest.raises(CancelledError):
        placement.finish(client, [future], {})


def test_threads_take_the_users_pool_and_context():
    def observe():
        return current_thread().name, np.geterr()["over"]

    with np.errstate(over="raise"):
        assert threads.compute([dask.delayed(observe)()])[0][1] == "raise"
    with ThreadPoolExecutor(1, "mine") as pool, dask.config.set(pool=pool):
        assert threads.compute([dask.delayed(observe)()])[0][0].startswith("mine")
