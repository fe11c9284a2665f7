"""Which cluster is in use, and which of its workers serve which named site."""

import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import dask

from isc_dask.summaries.encoding import InfiniteValueError

if TYPE_CHECKING:
    from distributed import Client, Future

PREFIX = "site-"
GRACE_SECONDS = 60  # for a site's last worker to be restarted


class SiteError(RuntimeError):
    """A site could not be read, or has no worker."""


@contextmanager
def blaming(site: str | None) -> Iterator[None]:
    """Put a named site's name on whatever goes wrong while it is read."""
    try:
        yield
    except Exception as error:
        if site is None or isinstance(error, InfiniteValueError | SiteError):
            raise
        raise SiteError(f"Site {site!r} could not be read: {error}") from error


def chosen_client() -> "Client | None":
    """The client that the `scheduler` setting holds, itself or as its `get` method."""
    if "distributed" not in sys.modules:
        return None
    from distributed import Client

    chosen = dask.config.get("scheduler", None)
    owner = getattr(chosen, "__self__", chosen)
    return owner if isinstance(owner, Client) else None


def active_client() -> "Client | None":
    """The client that `compute` would use, if any."""
    chosen = dask.config.get("scheduler", None)
    if "distributed" in sys.modules and chosen in (None, "distributed", "dask.distributed"):
        from distributed import get_client

        with suppress(ValueError):
            return get_client()
    return chosen_client()


def _offered(client: "Client") -> set[str]:
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return {resource for worker in workers for resource in worker["resources"]}


def _require_workers(pins: Mapping[str, str], offered: set[str]) -> None:
    if absent := [site for site, resource in pins.items() if resource not in offered]:
        raise SiteError(
            f"No worker serves site {', '.join(map(repr, absent))}. "
            f"Start one with: dask worker SCHEDULER --resources {pins[absent[0]]}=THREADS"
        )


def site_resources(client: "Client | None", sites: Sequence[str | None]) -> dict[str, str]:
    """Each named site's worker resource, or nothing on a cluster that knows of no sites.

    A bare name will do, but only the prefix shows that a worker belongs to some other site.
    """
    names = [site for site in sites if site is not None]
    if client is None or not names:
        return {}
    offered = _offered(client)
    if not any(resource in names or resource.startswith(PREFIX) for resource in offered):
        return {}
    pins = {name: name if name in offered else PREFIX + name for name in names}
    _require_workers(pins, offered)
    return pins


def _wait(futures: Sequence["Future"], seconds: float) -> None:
    """`distributed.wait` works only on the default client; a future knows its own."""
    deadline = time.monotonic() + seconds
    for future in futures:
        if not future.done():
            future.exception(timeout=max(deadline - time.monotonic(), 0.01))
        if future.cancelled():
            future.result()  # raises, with the reason


def finish(client: "Client", futures: Sequence["Future"], pins: Mapping[str, str]) -> None:
    """Wait until all are done or one has failed. Dask would wait for a lost site for ever."""
    deadline = time.monotonic() + GRACE_SECONDS
    while not any(future.status == "error" for future in futures):
        with suppress(TimeoutError):
            _wait(futures, 1)
            return
        try:
            _require_workers(pins, _offered(client) if pins else set())
            deadline = time.monotonic() + GRACE_SECONDS
        except SiteError:
            if time.monotonic() > deadline:
                raise
