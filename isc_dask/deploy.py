"""Start or join the cluster that a TOML file describes."""

import logging
import os
import shlex
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Client, LocalCluster, Security
from distributed.comm import get_address_host
from distributed.exceptions import WorkerStartTimeoutError

from isc_dask.extras import require

LOOPBACK = "127.0.0.1:0"  # dashboards have no login, even beside TLS
CONNECT_SECONDS = 10
_QUEUES = {"slurm": "SLURMCluster", "pbs": "PBSCluster"}
_KINDS = ("local", *_QUEUES, "mpi", "running")


@dataclass(frozen=True)
class _Config:
    """`options` go to the library that starts the cluster; a running one has `address`, `tls`."""

    kind: str = ""
    workers: int = 0
    wait: str = "10 minutes"
    address: str = ""
    options: dict = field(default_factory=dict)
    tls: dict = field(default_factory=dict)


def _read(path: Path) -> _Config:
    given = tomllib.loads(path.read_text(encoding="utf-8"))
    types: dict[str, Any] = {one.name: one.type for one in fields(_Config)}
    for key, value in given.items():
        if key not in types:
            raise ValueError(f"unknown key {key!r}; the keys are {', '.join(types)}")
        if type(value) is not types[key]:
            raise ValueError(f"{key} must be of type {types[key].__name__}; got {value!r}")
    config = _Config(**given)
    if config.kind not in _KINDS:
        raise ValueError(f"kind must be one of {', '.join(_KINDS)}; got {config.kind!r}")
    if config.kind != "running" and (config.address or config.tls):
        raise ValueError('address and [tls] are only for kind = "running"')
    if config.kind == "running" and not config.address:
        raise ValueError('kind = "running" needs the address of the scheduler')
    if config.tls and set(config.tls) != {"ca", "certificate", "key"}:
        raise ValueError("[tls] needs exactly ca, certificate and key")
    if config.workers < 0:
        raise ValueError("workers must not be negative")
    if not config.wait[:1].isdigit():
        raise ValueError(f'wait must be a time such as "10 minutes"; got {config.wait!r}')
    security = config.options.get("security", False)
    if not isinstance(security, bool):
        raise ValueError(f"security must be true or false; got {security!r}")
    return config


def _without_false_security(options: dict[str, Any]) -> dict[str, Any]:
    """Dask's clusters take None for no TLS, which TOML cannot say."""
    return options | {"security": options.get("security") or None}


def _start_local(config: _Config) -> LocalCluster:
    defaults = {
        "n_workers": config.workers or None,
        "host": "127.0.0.1",
        "dashboard_address": LOOPBACK,
        "worker_dashboard_address": LOOPBACK,
    }
    return LocalCluster(**defaults | _without_false_security(config.options))


class _JobSecurity(Security):
    """dask-jobqueue writes the workers' paths into a shell script without quoting them."""

    def get_tls_config_for_role(self, role: str) -> dict[str, Any]:
        tls = super().get_tls_config_for_role(role)
        if role == "worker":
            tls |= {part: shlex.quote(tls[part]) for part in ("ca_file", "cert", "key")}
        return tls


def _key_for_this_run(shared: str, stack: ExitStack) -> Security:
    """In a private folder that goes with the cluster: dask-jobqueue's own files can outlast it."""
    parent = Path(os.path.expandvars(shared)).expanduser().resolve()
    if not parent.is_dir():
        raise ValueError(f"shared_temp_directory is {parent}, which is no folder")
    folder = TemporaryDirectory(prefix=".isc-dask-", dir=parent)
    made, file = Security.temporary(), Path(stack.enter_context(folder), "key.pem")
    file.write_text(made.tls_worker_key + made.tls_worker_cert)
    roles = (f"tls_{role}_cert" for role in ("client", "scheduler", "worker"))
    files = dict.fromkeys([*roles, "tls_ca_file", "tls_worker_key"], str(file))
    return _JobSecurity(require_encryption=True, **files)


def _arguments(name: str, given: Any) -> list[Any]:
    if not isinstance(given, list | tuple):
        raise ValueError(f"{name} must be a list; got {given!r}")
    return list(given)


def _start_queue(config: _Config, stack: ExitStack) -> Any:
    start = getattr(require("dask_jobqueue", "cluster"), _QUEUES[config.kind])
    options: dict[str, Any] = {"interface": "lo", "n_workers": config.workers or 1}
    options |= _without_false_security(config.options)
    section = f"jobqueue.{options.get('config_name') or config.kind}"

    def setting(name: str) -> Any:
        return dask.config.get(f"{section}.{name}", None)

    if options["security"]:
        shared = options.get("shared_temp_directory") or setting("shared-temp-directory") or "."
        options["security"] = _key_for_this_run(shared, stack)
    # Once it is given any arguments, dask-jobqueue ignores the site's. "extra" is their old name.
    site = setting("worker-extra-args") or setting("extra") or []
    options["worker_extra_args"] = [
        *_arguments(f"{section}.worker-extra-args", site),
        *("--dashboard-address", LOOPBACK),
        *_arguments("worker_extra_args", options.get("worker_extra_args", [])),
    ]
    scheduler = {"dashboard_address": LOOPBACK} | options.pop("scheduler_options", {})
    return start(scheduler_options=scheduler, **options)


def _start_ranks(config: _Config, stack: ExitStack) -> Client | None:
    options: dict[str, Any] = {"interface": "lo", "dashboard_address": LOOPBACK} | config.options
    workers = {"dashboard_address": LOOPBACK} | options.pop("worker_options", {})
    logging.getLogger("distributed").setLevel(logging.WARNING)  # all ranks share one terminal
    # dask-mpi's own way out, an exit hook, hangs on Python 3.12.
    if not require("dask_mpi", "mpi").initialize(exit=False, worker_options=workers, **options):
        return None
    client = Client()
    stack.callback(client.shutdown)
    return client


def join_scheduler(address: str, **options: Any) -> Client:
    """The default client of a running scheduler."""
    get_address_host(address)  # a Client that fails on a malformed address stays the default
    return Client(address, **{"timeout": CONNECT_SECONDS} | options)


def _join(config: _Config, folder: Path) -> Client:
    security = None
    if config.tls:
        files = {role: folder / Path(name).expanduser() for role, name in config.tls.items()}
        if absent := [str(file) for file in files.values() if not file.is_file()]:
            raise ValueError(f"[tls] names files that do not exist: {', '.join(absent)}")
        security = Security(
            tls_ca_file=str(files["ca"]),
            tls_client_cert=str(files["certificate"]),
            tls_client_key=str(files["key"]),
            require_encryption=True,
        )
    return join_scheduler(config.address, security=security, **config.options)


def _open(config: _Config, folder: Path, stack: ExitStack) -> Client | None:
    if config.kind == "mpi":
        return _start_ranks(config, stack)
    if config.kind == "running":
        return stack.enter_context(_join(config, folder))
    cluster = _start_local(config) if config.kind == "local" else _start_queue(config, stack)
    return stack.enter_context(Client(stack.enter_context(cluster)))


@contextmanager
def open_cluster(path: str | os.PathLike[str]) -> Iterator[Client | None]:
    """Yield a client of the cluster in this file, once its workers are there, and stop it after.

    Fits inside the block run on it. A cluster that was already running is left running.
    Under MPI, every rank but the client's yields None when the work is over, and should just exit.
    """
    path = Path(path)
    with ExitStack() as stack:
        try:
            config = _read(path)
            seconds = parse_timedelta(config.wait)
            client = _open(config, path.parent, stack)
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path}: {error}") from error
        if client is not None:
            try:
                client.wait_for_workers(config.workers or 1, timeout=seconds)
            except WorkerStartTimeoutError as error:
                raise TimeoutError(
                    f"{path}: {error.available_workers} of {error.expected_workers} workers came "
                    f"within {config.wait}. Check that they have started, and that they can reach "
                    f"{client.scheduler_info()['address']}."
                ) from None
        yield client
