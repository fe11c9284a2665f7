"""The shipped cluster files. Slurm, PBS and MPI themselves are not needed."""

import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from distributed import Client, LocalCluster, Security
from numpy.testing import assert_array_equal

from isc_dask import ISC, deploy
from isc_dask.datasets import make_subspace_clusters
from isc_dask.deploy import open_cluster

CONFIGS = Path(__file__).parents[1] / "cluster_configs"


def test_the_laptop_cluster_binds_loopback_and_stops_afterwards():
    with open_cluster(CONFIGS / "laptop.toml") as client:
        assert len(client.nthreads()) == 2
        addresses = [client.scheduler.address, client.dashboard_link, *client.nthreads()]
        assert all("://127.0.0.1:" in address for address in addresses)
    assert client.status == "closed"


@pytest.mark.parametrize("kind, directive", [("slurm", "#SBATCH"), ("pbs", "#PBS")])
def test_jobs_use_tls_and_loopback(tmp_path, monkeypatch, kind, directive):
    monkeypatch.chdir(tmp_path)
    config = deploy._read(CONFIGS / f"{kind}.toml")
    config.options["n_workers"] = 0
    with ExitStack() as stack, deploy._start_queue(config, stack) as cluster:
        script = cluster.job_script()
        assert "://127.0.0.1:" in cluster.dashboard_link
    for expected in (directive, "tls://127.0.0.1:", "--dashboard-address 127.0.0.1:0"):
        assert expected in script
    assert not list(tmp_path.iterdir()), "the run's key is removed"


def test_mpi_ranks_other_than_the_client_yield_none(monkeypatch):
    given = {}
    rank = SimpleNamespace(initialize=lambda **options: given.update(options))
    monkeypatch.setitem(sys.modules, "dask_mpi", rank)
    with open_cluster(CONFIGS / "mpi.toml") as client:
        assert client is None
    assert given["dashboard_address"] == given["worker_options"]["dashboard_address"]
    assert (given["interface"], given["dashboard_address"]) == ("lo", "127.0.0.1:0")


def make_certificates(folder):
    script = CONFIGS / "make_certificates.sh"
    subprocess.run(["bash", script, folder / "certificates", "client", "server"], check=True)
    return folder / "certificates"


@pytest.fixture(scope="module")
def over_tls(tmp_path_factory):
    """The multi-site file, pointed at a running scheduler."""
    folder = tmp_path_factory.mktemp("tls")
    made = make_certificates(folder)
    files = {
        f"tls_{role}_{part}": str(made / f"server.{suffix}")
        for role in ("scheduler", "worker", "client")
        for part, suffix in (("cert", "pem"), ("key", "key"))
    }
    with LocalCluster(
        n_workers=2,
        processes=False,
        protocol="tls://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        security=Security(tls_ca_file=str(made / "ca.pem"), **files),
        resources={"site-a": 1, "site-b": 1},
    ) as cluster:
        text = (CONFIGS / "multi_site.toml").read_text()
        path = folder / "cluster.toml"
        path.write_text(text.replace("tls://127.0.0.1:8786", cluster.scheduler_address))
        yield path


def test_a_fit_runs_over_tls(over_tls):
    X = make_subspace_clusters(4000, 6, n_clusters=2, random_state=0)[0]
    with open_cluster(over_tls) as client:
        assert isinstance(client, Client)
        model = ISC(strategy="exact").fit({"a": X[:1500], "b": X[1500:]})
    assert model.traffic_["a"].bytes_sent > 0
    assert_array_equal(model.labels_, ISC(strategy="exact").fit(X).labels_)


def test_a_certificate_from_another_authority_is_refused(over_tls, tmp_path):
    shutil.copy(over_tls.parent / "certificates/ca.pem", make_certificates(tmp_path))
    path = tmp_path / "cluster.toml"
    path.write_text(over_tls.read_text() + "[options]\ntimeout = 1")
    with pytest.raises(OSError), open_cluster(path):
        pass


def test_waiting_for_workers_ends_with_a_count(over_tls):
    path = over_tls.with_name("three.toml")
    path.write_text(
        re.sub(r"workers = .*\nwait = .*", 'workers = 3\nwait = "0.2s"', over_tls.read_text())
    )
    with pytest.raises(TimeoutError, match="2 of 3 workers"), open_cluster(path):
        pass


@pytest.mark.parametrize(
    "text, cause",
    [
        ("kind: local", "line 1"),
        ("", "kind must be one of local, slurm"),
        ('kind = "local"\nworker = 2', "unknown key 'worker'"),
        ('kind = "local"\nworkers = "2"', "workers must be of type int"),
        ('kind = "local"\nwait = "soon"', "wait must be a time"),
        ('kind = "local"\nwait = "5 moons"', "moons"),
        ('kind = "local"\n[tls]\nca = "ca.pem"', "only for kind"),
        ('kind = "running"', "needs the address"),
        ('kind = "slurm"\n[options]\nmemory = "1GB"', "cores"),
        ((CONFIGS / "multi_site.toml").read_text(), "do not exist: .*ca.pem"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, text, cause):
    path = tmp_path / "bad.toml"
    path.write_text(text)
    with pytest.raises(ValueError, match=f"bad.toml: .*{cause}"), open_cluster(path):
        pass
