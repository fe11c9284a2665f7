"""Run a fit on a `distributed` cluster, with each site's rows staying on its workers.

Nothing is scattered, so whatever a lost worker held can be computed again from the source.
"""

import time
import uuid
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, Future, wait

from isc_dask.model.sites import Traffic
from isc_dask.search.rows import add_up
from isc_dask.sites.backend import FAN_IN, tree
from isc_dask.sites.layout import SiteError, SiteRows, blaming, rows_per_task
from isc_dask.sites.wire import pack, unpack

GRACE_SECONDS = 60  # for a site's last worker to be restarted

Answer = tuple[bytes, list[int]]  # packed, and the bytes that each site below it sent


@lru_cache(maxsize=2)
def _reader(packed: bytes) -> Callable[..., Any]:
    """A worker builds its look-up tables once per pass, not once per block."""
    return unpack(packed)()


def _read(block: np.ndarray, packed: bytes) -> Any:
    return _reader(packed)(np.asarray(block))


def _apply(packed: bytes, *shards: Any) -> Any:
    function, arguments = unpack(packed)
    return function(*shards, *arguments)


def _answer(packed: bytes, *shards: Any) -> Answer:
    answer = pack(_apply(packed, *shards))
    return answer, [len(answer)]


def _combine(combine: Callable[..., Any], *answers: Answer) -> Answer:
    combined = pack(combine(*(unpack(packed) for packed, _ in answers)))
    return combined, [size for _, sizes in answers for size in sizes]


@dataclass(frozen=True)
class ClusterShards:
    backend: "ClusterBackend"
    futures: Sequence[Future]
    phase: str

    def ask(self, question: Callable[..., Any], *arguments: Any) -> Any:
        return self._reduce(self.phase, question, arguments, add_up, FAN_IN)

    def merge(self, question: Callable[..., Any], combine: Callable[..., Any]) -> Any:
        return self._reduce("merge", question, (), combine, 1)

    def derive(self, change: Callable[..., Any], *arguments: Any) -> "ClusterShards":
        return self.at_sites(self.phase, change, *arguments)

    def at_sites(self, phase: str, work: Callable[..., Any], *arguments: Any) -> "ClusterShards":
        futures = self.backend.broadcast(phase, _apply, (work, arguments), self.futures)
        return ClusterShards(self.backend, futures, phase)

    def each(self, question: Callable[..., Any], *others: Any) -> list[Any]:
        shards = (other.futures for other in others)
        futures = self.backend.broadcast(self.phase, _answer, (question, ()), self.futures, *shards)
        return self.backend.receive(futures)

    def pooled(self, join: Callable[..., Any]) -> "ClusterShards":
        return ClusterShards(self.backend, self.futures, "refine")

    def _reduce(
        self,
        phase: str,
        question: Callable[..., Any],
        arguments: tuple[Any, ...],
        combine: Callable[..., Any],
        at_client: int,
    ) -> Any:
        """Workers combine answers along a tree, until the client has only a few left to do."""
        backend = self.backend
        futures = backend.broadcast(phase, _answer, (question, arguments), self.futures)
        while len(futures) > at_client:
            groups = (futures[at : at + FAN_IN] for at in range(0, len(futures), FAN_IN))
            futures = [backend.submit(phase, None, _combine, combine, *group) for group in groups]
        return combine(*backend.receive(futures))


class ClusterBackend:
    in_process = False

    def __init__(self, sites: Sequence[SiteRows], client: Client) -> None:
        self.sites, self.client = sites, client
        self.rounds = 0
        self.sent, self.received = np.zeros((2, len(sites)), np.int64)
        self.live: weakref.WeakSet[Future] = weakref.WeakSet()
        absent = self._sites_without_workers()
        self.pinned = sites[0].named and len(absent) < len(sites)
        if self.pinned and absent:
            raise _no_worker(absent)
        self.arrays = [self._on_cluster(site) for site in sites]

    def close(self) -> None:
        """Free the cluster's memory, even while a traceback still refers to the futures."""
        if self.client.status == "running":
            self.client.cancel(list(self.live))

    def _sites_without_workers(self) -> list[str]:
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        offered = {resource for worker in workers for resource in worker["resources"]}
        return [site.name for site in self.sites if site.name not in offered]

    def _resources(self, site: SiteRows | None) -> dict[str, int] | None:
        return {site.name: 1} if site is not None and self.pinned else None

    def _on_cluster(self, site: SiteRows) -> da.Array:
        if site.lazy:
            return site.values
        chunks = (rows_per_task(*site.values.shape), -1)
        array = da.from_array(site.values, chunks=chunks, name=f"rows-{uuid.uuid4().hex}")
        return self.client.persist(array, resources=self._resources(site))

    def submit(self, phase: str, site: SiteRows | None, *call: Any) -> Future:
        key = f"{phase}-{uuid.uuid4().hex}"
        future = self.client.submit(*call, key=key, resources=self._resources(site))
        self.live.add(future)
        return future

    def broadcast(
        self, phase: str, task: Callable[..., Any], message: Any, *shards: Sequence[Future]
    ) -> list[Future]:
        packed = pack(message)
        self.received += len(packed)
        own = zip(self.sites, *shards, strict=True)
        return [self.submit(phase, site, task, packed, *futures) for site, *futures in own]

    def receive(self, futures: Sequence[Future]) -> list[Any]:
        self._wait(futures)
        answers = self.client.gather(futures)
        self.rounds += 1
        self.sent += [size for _, sizes in answers for size in sizes]
        return [unpack(packed) for packed, _ in answers]

    def _wait(self, futures: Sequence[Future]) -> None:
        """A task pinned to a site without workers would wait for ever, so keep looking."""
        deadline = time.monotonic() + GRACE_SECONDS
        while self.pinned:
            try:
                wait(futures, timeout=1)
                return
            except TimeoutError:
                absent = self._sites_without_workers()
                if not absent:
                    deadline = time.monotonic() + GRACE_SECONDS
                elif time.monotonic() > deadline:
                    raise _no_worker(absent) from None

    def sweep(
        self, phase: str, reader: Callable[[], Callable[..., Any]], join: Callable[..., Any]
    ) -> ClusterShards:
        packed = pack(reader)
        self.received += len(packed)
        blocks: dict[Any, np.ndarray] = {}
        tasks = []
        for site, array in zip(self.sites, self.arrays, strict=True):
            shared = site.name if site.named else None  # unnamed sites are blocks of one array
            if shared not in blocks:
                message = dask.delayed(packed, name=f"broadcast-{uuid.uuid4().hex}")
                # As a blockwise step, reading is fused with loading, so blocks never move.
                name = f"{phase}-{uuid.uuid4().hex}"
                read = array.map_blocks(_read, message, name=name, meta=np.empty((0, 0), object))
                blocks[shared] = read.to_delayed().ravel()
            own = blocks[shared] if site.named else blocks[shared][site.blocks]
            tasks.append(tree(phase, join, own))
        send = partial(self.client.compute, optimize_graph=False)
        if self.pinned:
            futures = [
                send(t, resources=self._resources(s))
                for t, s in zip(tasks, self.sites, strict=True)
            ]
        else:
            futures = send(tasks)
        self.live.update(futures)
        self._wait(futures)
        for site, future in zip(self.sites, futures, strict=True):
            if (error := future.exception()) is not None:
                with blaming(site.name):
                    raise error
        return ClusterShards(self, futures, phase)

    def traffic(self) -> dict[str, Traffic]:
        totals = zip(self.sites, self.sent.tolist(), self.received.tolist(), strict=True)
        return {site.name: Traffic(sent, received, self.rounds) for site, sent, received in totals}


def _no_worker(names: Sequence[str]) -> SiteError:
    return SiteError(
        f"No worker serves site {', '.join(map(repr, names))}. "
        f"Start one with: dask worker SCHEDULER --resources '{names[0]}=THREADS'"
    )
