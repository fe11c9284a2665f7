"""Choose where a fit runs, by Dask's own settings."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import dask

from isc_dask.backends.backend import Backend
from isc_dask.backends.layout import MOST_UNNAMED_SITES, lay_out
from isc_dask.backends.placement import active_client
from isc_dask.backends.threads import ThreadBackend
from isc_dask.kernels.threads import n_threads
from isc_dask.model.table import Table


def _client(stack: ExitStack) -> Any:
    if dask.config.get("scheduler", None) not in ("processes", "multiprocessing"):
        return active_client()
    # Dask's process pool returns every result to this process; workers can keep their rows.
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=n_threads(),
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )
    return stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))


@contextmanager
def connect(table: Table) -> Iterator[Backend]:
    """A cluster if there is one, unless the table is one array that is already in this process."""
    with ExitStack() as stack:
        spread = table.lazy or table.parts[0].site is not None
        client = _client(stack) if spread else None
        if client is None:
            yield stack.enter_context(closing(ThreadBackend(lay_out(table))))
        else:
            from isc_dask.backends.cluster import ClusterBackend
            from isc_dask.backends.rounds import Link

            sites = lay_out(table, max(MOST_UNNAMED_SITES, len(client.nthreads())))
            yield ClusterBackend(sites, stack.enter_context(closing(Link(sites, client))))
