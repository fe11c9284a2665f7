"""Fits on worker processes: three named sites, of which "north" has two workers."""

import os
import signal
import time
from collections import Counter
from dataclasses import replace
from functools import partial
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from dask.utils import key_split
from distributed import Client, Nanny, Scheduler, SchedulerPlugin, SpecCluster
from figures import correlated_groups
from numpy.testing import assert_array_equal
from sklearn.datasets import load_wine, make_moons

from isc_dask import ISC, read_table
from isc_dask.backends import placement
from isc_dask.backends.placement import SiteError
from isc_dask.datasets import make_subspace_clusters

RESOURCES = {"north-1": "site-north", "north-2": "site-north", "south": "south"}
X = make_subspace_clusters(12_000, 8, n_clusters=3, random_state=0)[0]


class Recorder(SchedulerPlugin):
    name = "recorder"

    def __init__(self):
        self.ran = []

    def transition(self, key, start, finish, *args, **details):
        if (start, finish) == ("processing", "memory"):
            self.ran.append(key_split(key))


@pytest.fixture(scope="module")
def cluster():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    workers = {
        name: {"cls": Nanny, "options": {"nthreads": 1, "resources": {resource: 1}, **loopback}}
        for name, resource in RESOURCES.items()
    }
    scheduler = {"cls": Scheduler, "options": {"port": 0, "dashboard": False, **loopback}}
    with (
        dask.config.set({"distributed.admin.low-level-log-length": None}),
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1 hour"}),
        mock.patch.dict(os.environ),
        SpecCluster(workers, scheduler) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(len(RESOURCES))
        yield client


@pytest.fixture(scope="module")
def exact():
    return ISC(strategy="exact").fit(X).labels_


def eventually(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False


def blocks(rows, columns=-1):
    return da.from_array(X, chunks=(rows, columns))


def bytes_moved(client):
    """Serialised bytes that workers have sent since the last call, to peers and to the client."""

    def drain(dask_worker):
        log = list(dask_worker.transfer_outgoing_log)
        dask_worker.transfer_outgoing_log.clear()
        return [(entry["who"] is not None, entry["compressed"]) for entry in log]

    moved = Counter()
    for to_peer, size in (entry for log in client.run(drain).values() for entry in log):
        moved["peers" if to_peer else "client"] += size
    return moved


def guarded(site, rows, known=True):
    """Rows that only the site's own workers can load."""

    def load(block):
        from distributed import get_worker

        if not get_worker().name.startswith(site):
            raise PermissionError(f"{get_worker().name} read the rows of {site}")
        return block

    parts = np.array_split(rows, 3)
    shapes = [(len(part) if known else np.nan, rows.shape[1]) for part in parts]
    loads = map(dask.delayed(load), parts)
    return da.concatenate(list(map(partial(da.from_delayed, dtype=float), loads, shapes)))


TABLES = {
    "one block": lambda: blocks(-1),
    "12 sites": lambda: blocks(1000),
    "120 blocks": lambda: blocks(100),
    "empty blocks": lambda: blocks((0, 7000, 0, 0, 5000, 0)),
    "column chunks": lambda: blocks(600, 3),
    "unknown chunks": lambda: (lazy := blocks(3000))[lazy[:, 0] < np.inf],
    "frame": lambda: dd.from_pandas(pd.DataFrame(X), npartitions=5),
    "persisted": lambda: blocks(500).persist(),
    "rechunked": lambda: blocks(3000).persist().rechunk((1700, -1)),
    "named": lambda: {"north": X[:5000], "south": blocks(2000, 4)[5000:]},
}


@pytest.mark.parametrize("form", TABLES)
def test_exact_labels_are_those_of_threads(client, exact, form):
    model = ISC(strategy="exact").fit(TABLES[form]())
    assert_array_equal(model.labels_.compute(), exact)
    assert all(traffic.bytes_sent > 0 for traffic in model.traffic_.values())


@pytest.mark.parametrize("n_blocks", [4, 12])
def test_merge_gives_the_labels_and_site_reports_of_threads(client, n_blocks):
    table = blocks(len(X) // n_blocks)
    with dask.config.set(scheduler="threads"):
        local = ISC().fit(table)
    model = ISC().fit(table)
    assert_array_equal(model.labels_, local.labels_)
    assert model.sites_ == local.sites_


TREES = {
    "figure": lambda: make_moons(3000, noise=0.06, random_state=0)[0],
    "groups": lambda: correlated_groups(np.random.default_rng(0))[0],
    "wine": lambda: load_wine().data,
}


@pytest.mark.parametrize("kind", TREES)
def test_exact_trees_are_those_of_one_array(client, kind):
    table = TREES[kind]()
    pooled = ISC(strategy="exact").fit(table)
    assert pooled.fitted_.assigner.trees
    model = ISC(strategy="exact").fit(da.from_array(table, chunks=(len(table) // 5, -1)))
    assert_array_equal(model.labels_.compute(), pooled.labels_)
    assert model.clusters_ == pooled.clusters_


def test_trees_at_pinned_sites_take_the_rounds_that_threads_count(client):
    table = TREES["groups"]()
    with dask.config.set(scheduler="threads"):
        local = ISC().fit({"north": table[:1000], "south": table[1000:]})
    sites = {"north": guarded("north", table[:1000]), "south": guarded("south", table[1000:])}
    with mock.patch.object(client, "gather", wraps=client.gather) as gather:
        model = ISC().fit(sites)
    assert model.fitted_.assigner.trees
    assert_array_equal(model.labels_.compute(), local.labels_)
    assert model.sites_ == local.sites_
    assert model.traffic_["north"].rounds == local.traffic_["north"].rounds == gather.call_count


def test_a_zarr_site_looks_for_placeholders_in_its_own_rows(client, tmp_path):
    rows = np.r_[np.full((5, 8), -999.0), X[:3000]]
    zarr.create_array(tmp_path / "south.zarr", data=rows)
    table = read_table(tmp_path / "south.zarr")
    (part,) = table.parts
    table = replace(table, parts=(replace(part, values=guarded("south", rows)),))
    assert "-999 looks like a placeholder" in ISC().fit({"south": table}).notes_[0]


def test_many_named_sites_answer_through_a_tree(client, monkeypatch):
    monkeypatch.setattr(placement, "_offered", lambda client: set())
    sites = {f"lab {at}": rows for at, rows in enumerate(np.array_split(X, 34))}
    with dask.config.set(scheduler="sync"):
        local = ISC().fit(sites)
    model = ISC().fit(sites)
    assert_array_equal(model.labels_, local.labels_)
    assert list(model.traffic_) == list(sites)


def test_no_rows_move_and_traffic_counts_what_does(client):
    table = make_subspace_clusters(1_200_000, 10, chunks=200_000, random_state=1)[0]
    bytes_moved(client)
    model = ISC().fit({"north": table[:200_000], "south": table[200_000:]})
    moved = bytes_moved(client)
    sent = sum(traffic.bytes_sent for traffic in model.traffic_.values())
    assert sent <= moved["client"] <= 1.2 * sent
    # A task may go to either of north's workers, which then share the site's sample.
    assert moved.total() < table.nbytes / 50
    ISC().fit({"south": table})
    assert bytes_moved(client)["peers"] == 0


def test_persisted_blocks_are_read_where_they_are(client):
    table = make_subspace_clusters(1_200_000, 10, chunks=400_000, random_state=1)[0].persist()
    table.sum().compute()
    bytes_moved(client)
    ISC().fit(table)
    assert bytes_moved(client).total() < table.nbytes / 50


def test_every_pass_over_a_site_runs_on_its_workers(client, exact):
    sites = {"north": guarded("north", X[:5000], known=False), "south": guarded("south", X[5000:])}
    model = ISC(strategy="exact").fit(sites)
    assert_array_equal((model.labels_ + 1).compute(), exact + 1)
    assert_array_equal(model.predict(sites).compute(), exact)
    assert_array_equal(model.predict(sites["north"], site="north").compute(), exact[:5000])
    assert_array_equal(model.membership(sites).compute(), model.membership(X))
    aligned = ISC(align_sites=True).fit(sites)
    assert_array_equal(aligned.predict(sites["south"], site="south"), aligned.labels_[5000:])


@pytest.mark.parametrize("names", [["south", "west"], ["west"]])
def test_a_site_without_a_worker_is_refused_before_anything_is_read(client, names):
    sites = {name: guarded("nobody", X, known=False) for name in names}
    for call in (ISC().fit, ISC().fit(X).predict):
        with pytest.raises(SiteError, match=r"No worker serves site 'west'.*site-west=THREADS"):
            call(sites)


def test_a_site_that_loses_its_last_worker_ends_the_wait(client, monkeypatch):
    monkeypatch.setattr(placement, "GRACE_SECONDS", 0)
    stranded = client.submit(int, resources={"site-west": 1})
    with pytest.raises(SiteError, match="'west'"):
        placement.finish(client, [stranded], {"west": "site-west"})
    stranded.release()


@pytest.mark.parametrize("known", [True, False])
def test_an_unreadable_site_fails_by_name(client, known):
    with pytest.raises(SiteError, match=r"Site 'south' could not be read: south read"):
        ISC().fit({"north": X, "south": guarded("nobody", X, known)})


def test_infinity_is_reported_by_column(client):
    with pytest.raises(ValueError, match="'x0' contains infinity"):
        ISC().fit(blocks(4000) + np.r_[np.inf, np.zeros(7)])


@pytest.mark.parametrize("named", [False, True])
def test_tasks_are_named_for_their_phase_and_none_only_loads(client, named):
    """A block that is loaded inside the task that reads it cannot pile up in memory."""
    client.register_plugin(Recorder())
    table = blocks(3000, 3)
    ISC().fit({"south": table} if named else table)
    ran = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.plugins["recorder"].ran)
    client.unregister_scheduler_plugin("recorder")
    assert set(ran) == {"rank", "local-isc", "merge", "refine", "assign"}


@pytest.mark.parametrize("stage", ["local search", "refining", "labelling rows"])
def test_an_interrupted_fit_frees_the_workers(client, stage):
    def held():
        return {key for keys in client.has_what().values() for key in keys}

    def interrupt(reached):
        if reached == stage:
            assert held() - before
            raise KeyboardInterrupt

    before = held()
    with pytest.raises(KeyboardInterrupt) as kept_traceback:
        ISC().fit({"north": X[:5000], "south": X[5000:]}, progress=interrupt)
    assert eventually(lambda: held() <= before), kept_traceback


@pytest.mark.parametrize("named", [False, True])
def test_a_killed_worker_changes_nothing(client, exact, named):
    def kill(stage):
        if stage == "refining":
            processes = client.run(lambda dask_worker: (dask_worker.name, os.getpid())).values()
            os.kill(dict(processes)["south"], signal.SIGKILL)

    table = {"north": X[:5000], "south": blocks(2000)[5000:]} if named else blocks(2000)
    assert_array_equal(ISC(strategy="exact").fit(table, progress=kill).labels_, exact)
    client.wait_for_workers(len(RESOURCES), timeout=60)
