"""The shipped cluster files. Slurm, PBS and MPI themselves are not needed."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import dask
import dask_jobqueue  # noqa: F401  (its defaults must be there before a test sets others)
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


@contextmanager
def queue(kind, **options):
    """The shipped file's cluster, without jobs. An option of None is left out."""
    config = deploy._read(CONFIGS / f"{kind}.toml")
    config.options.update(options, n_workers=0)
    for key in [key for key, value in options.items() if value is None]:
        del config.options[key]
    with ExitStack() as stack, deploy._start_queue(config, stack) as cluster:
        yield cluster


def worker_of_one_job(cluster):
    """Run the job's script as a node would, and return what the scheduler knows of its worker."""
    line = ["bash", "-c", cluster.job_script()]
    with subprocess.Popen(line, start_new_session=True) as job, Client(cluster) as client:
        try:
            while not (workers := client.scheduler_info()["workers"]):
                with pytest.raises(subprocess.TimeoutExpired):  # or the worker has given up
                    job.wait(0.1)
        finally:
            if job.poll() is None:
                os.killpg(job.pid, signal.SIGKILL)
    return next(iter(workers.items()))


@pytest.mark.parametrize("kind", ["slurm", "pbs"])
@pytest.mark.parametrize("section", [None, "my-site"])
def test_the_sites_worker_arguments_come_before_the_files(kind, section):
    site = dask.config.get(f"jobqueue.{kind}") | {"worker-extra-args": ["--resources", "site-a=1"]}
    options = {"security": None, "config_name": section, "worker_extra_args": ["--lifetime", "1h"]}
    with dask.config.set({f"jobqueue.{section or kind}": site}), queue(kind, **options) as cluster:
        script = cluster.job_script()
    assert "--resources site-a=1 --dashboard-address 127.0.0.1:0 --lifetime 1h" in script


@pytest.mark.skipif(sys.platform != "linux", reason="needs the interface lo")
def test_a_job_joins_from_a_key_folder_of_any_name(tmp_path, monkeypatch):
    shared = tmp_path / "Bob's keys; $(touch ran)"
    shared.mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SCRATCH", str(shared))
    with (
        dask.config.set({"jobqueue.slurm.worker-extra-args": ["--resources", "site-a=1"]}),
        queue("slurm", shared_temp_directory="$SCRATCH", nanny=False) as cluster,
    ):
        address, worker = worker_of_one_job(cluster)
    assert address.startswith("tls://127.0.0.1:") and worker["resources"] == {"site-a": 1}
    assert list(tmp_path.rglob("*")) == [shared]


def test_the_key_goes_to_the_sites_shared_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with (
        dask.config.set({"jobqueue.pbs.shared-temp-directory": "$TMPDIR"}),
        queue("pbs", shared_temp_directory=None) as cluster,
    ):
        (key,) = tmp_path.glob(".isc-dask-*/key.pem")
        assert str(key.resolve()) in shlex.split(cluster.job_script(), comments=True)


@pytest.mark.parametrize("kind", ["slurm", "pbs"])
def test_jobs_without_security_use_tcp(kind):
    with queue(kind, security=False) as cluster:
        script = cluster.job_script()
    assert "tcp://127.0.0.1:" in script and "tls" not in script


def test_a_local_cluster_without_security_uses_tcp(tmp_path):
    path = tmp_path / "plain.toml"
    options = 'security = false\nprocesses = false\nprotocol = "tcp://"'
    path.write_text(f'kind = "local"\nworkers = 1\n[options]\n{options}')
    with open_cluster(path) as client:
        assert client.scheduler.address.startswith("tcp://127.0.0.1:")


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
        ('kind = "running"\naddress = "nonsense://127.0.0.1:1"', "nonsense"),
        ('kind = "running"\naddress = "tcp://127.0.0.1:port"', "port"),
        ('kind = "slurm"\n[options]\nmemory = "1GB"', "cores"),
        ('kind = "slurm"\n[options]\nsecurity = "yes"', "security must be true or false"),
        ('kind = "slurm"\n[options]\nworker_extra_args = "--nanny"', "must be a list"),
        (
            'kind = "pbs"\n[options]\nsecurity = true\nshared_temp_directory = "$NOT_SET"',
            "NOT_SET, which is no folder",
        ),
        ((CONFIGS / "multi_site.toml").read_text(), "do not exist: .*ca.pem"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, text, cause):
    path = tmp_path / "bad.toml"
    path.write_text(text)
    with pytest.raises(ValueError, match=f"bad.toml: .*{cause}"), open_cluster(path):
        pass
