"""Run a fit on a `distributed` cluster, with each site's rows staying on its workers.

Nothing is scattered, so whatever a lost worker held can be computed again from the source.
"""

import uuid
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import dask.array as da
import numpy as np
from dask.sizeof import sizeof
from dask.task_spec import TaskRef
from distributed import Client, Future, futures_of

from isc_dask.counting.rows import add_up
from isc_dask.counting.sample import Sample
from isc_dask.model.sites import Traffic
from isc_dask.sites.backend import FAN_IN
from isc_dask.sites.graphs import Blocks, Plan
from isc_dask.sites.layout import SiteRows, rows_per_task
from isc_dask.sites.placement import blaming, finish, site_resources
from isc_dask.sites.wire import pack, unpack

MOST_AT_CLIENT = 32  # adding up so many answers is quicker than one more level of tasks

Answer = tuple[bytes, list[int]]  # packed, and the bytes that each shard below it sent


@sizeof.register(Sample)
def _sample_bytes(sample: Sample) -> int:
    """Unless it knows their size, the scheduler takes samples to be free to move and to keep."""
    return sample.codes.nbytes + sample.hashes.nbytes


def _apply(packed: bytes, *shards: Any) -> Any:
    function, arguments = unpack(packed)
    return function(*shards, *arguments)


def _answer(packed: bytes, *shards: Any) -> Answer:
    answer = pack(_apply(packed, *shards))
    return answer, [len(answer)]


def _combine(combine: Callable[..., Any], *answers: Answer) -> Answer:
    combined = pack(combine(*(unpack(packed) for packed, _ in answers)))
    return combined, [size for _, sizes in answers for size in sizes]


def _reduce(
    plan: Plan, place: str | None, tasks: list[TaskRef], until: int, *call: Any
) -> list[TaskRef]:
    """Combine tasks in the same order as on threads, until few enough are left."""
    while len(tasks) > until:
        starts = range(0, len(tasks), FAN_IN)
        tasks = [plan.add(place, *call, *tasks[at : at + FAN_IN]) for at in starts]
    return tasks


@dataclass(frozen=True)
class ClusterShards:
    """`futures[i]` holds the rows of the sites whose indices are `members[i]`."""

    backend: "ClusterBackend"
    futures: Sequence[Future]
    members: Sequence[list[int]]
    phase: str

    def ask(self, question: Callable[..., Any], *arguments: Any) -> Any:
        plan, answers = self._broadcast(self.phase, _answer, question, arguments)
        answers = _reduce(plan, None, answers, MOST_AT_CLIENT, _combine, add_up)
        return add_up(*self._receive(plan, answers))

    def merge(self, question: Callable[..., Any], combine: Callable[..., Any]) -> Any:
        plan, answers = self._broadcast("merge", _answer, question, ())
        return self._receive(plan, _reduce(plan, None, answers, 1, _combine, combine))[0]

    def derive(self, change: Callable[..., Any], *arguments: Any) -> "ClusterShards":
        return self.at_sites(self.phase, change, *arguments)

    def at_sites(self, phase: str, work: Callable[..., Any], *arguments: Any) -> "ClusterShards":
        futures = self.backend.submit(*self._broadcast(phase, _apply, work, arguments))
        return replace(self, futures=futures, phase=phase)

    def each(self, question: Callable[..., Any], *others: Any) -> list[Any]:
        return self._receive(*self._broadcast(self.phase, _answer, question, (), *others))

    def pooled(self, join: Callable[..., Any]) -> "ClusterShards":
        """Unnamed sites on one worker answer as one, which saves tasks and bytes in every round."""
        backend = self.backend
        if backend.sites[0].named:
            return replace(self, phase="refine")
        finish(backend.client, self.futures, backend.pins)
        holders = backend.holders(self.futures)
        by_worker = defaultdict(list)
        for site, future in enumerate(self.futures):
            by_worker[holders.get(future.key)].append(site)
        plan, members = backend.plan("refine"), list(by_worker.values())
        pools = [plan.add(None, join, *(self._ref(site) for site in own)) for own in members]
        return ClusterShards(backend, backend.submit(plan, pools), members, "refine")

    def _ref(self, shard: int) -> TaskRef:
        return TaskRef(self.futures[shard].key)

    def _broadcast(
        self,
        phase: str,
        task: Callable[..., Any],
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        *others: "ClusterShards",
    ) -> tuple[Plan, list[TaskRef]]:
        backend, packed = self.backend, pack((function, arguments))
        plan, tasks = backend.plan(phase), []
        for shard, sites in enumerate(self.members):
            backend.received[sites] += len(packed) / len(sites)
            place = backend.pins.get(backend.sites[sites[0]].name)
            tasks.append(plan.add(place, task, packed, *(s._ref(shard) for s in (self, *others))))
        return plan, tasks

    def _receive(self, plan: Plan, tasks: Sequence[TaskRef]) -> list[Any]:
        backend = self.backend
        futures = backend.submit(plan, tasks)
        if backend.pins:
            finish(backend.client, futures, backend.pins)
        answers = backend.client.gather(futures)
        backend.rounds += 1
        sizes = (size for _, below in answers for size in below)
        for sites, size in zip(self.members, sizes, strict=True):
            backend.sent[sites] += size / len(sites)
        return [unpack(packed) for packed, _ in answers]


class ClusterBackend:
    in_process = False

    def __init__(self, sites: Sequence[SiteRows], client: Client) -> None:
        self.sites, self.client = sites, client
        self.rounds = 0
        self.sent, self.received = np.zeros((2, len(sites)))
        self.live: weakref.WeakSet[Future] = weakref.WeakSet()
        self.pins = site_resources(client, [site.name for site in sites if site.named])
        if sites[0].named:
            self.sources = [Blocks(self._on_cluster(site)) for site in sites]
        else:
            self.sources = [Blocks(sites[0].values)] * len(sites)

    def close(self) -> None:
        """Free the cluster's memory, even while a traceback still refers to the futures."""
        for future in list(self.live):
            future.release()

    def _on_cluster(self, site: SiteRows) -> da.Array:
        if site.lazy:
            return site.values
        chunks = (rows_per_task(*site.values.shape), -1)
        array = da.from_array(
            np.asarray(site.values), chunks=chunks, name=f"rows-{uuid.uuid4().hex}"
        )
        array = self.client.persist(array, resources=self.pins and {self.pins[site.name]: 1})
        self.live.update(futures_of(array))
        return array

    def plan(self, phase: str) -> Plan:
        return Plan(self.client, phase, bool(self.pins))

    def submit(self, plan: Plan, results: Sequence[TaskRef]) -> list[Future]:
        futures = plan.submit(results)
        self.live.update(futures)
        return futures

    def holders(self, futures: Sequence[Future]) -> dict[Any, str]:
        """A worker that holds each key, for those that are in memory."""
        known = self.client.who_has(futures) if futures else {}
        return {key: min(workers) for key, workers in known.items() if workers}

    def _places(self) -> Iterator[list[tuple[str | None, int]]]:
        """For each site, where to read which block: where it is, or else in equal runs of rows."""
        persisted = [f for source in set(self.sources) for f in futures_of(source.array)]
        finish(self.client, persisted, self.pins)
        holders = self.holders(persisted)
        threads = [worker for worker, n in sorted(self.client.nthreads().items()) for _ in range(n)]
        n_rows, passed = sum(site.n_rows for site in self.sites), 0
        for site, source in zip(self.sites, self.sources, strict=True):
            places = []
            for block in site.blocks or range(source.array.npartitions):
                size, place = source.array.chunks[0][block], None
                if inputs := source.inputs(block):
                    place = holders.get(inputs[0])
                elif threads:
                    place = threads[(passed + size // 2) * len(threads) // (n_rows + 1)]
                places.append((self.pins.get(site.name, place), block))
                passed += size
            yield places

    def sweep(
        self, phase: str, reader: Callable[[], Callable[..., Any]], join: Callable[..., Any]
    ) -> ClusterShards:
        plan, packed, shards = self.plan(phase), pack(reader), []
        for at, (source, places) in enumerate(zip(self.sources, self._places(), strict=True)):
            reads, n_readers = [], len(plan.readers)
            for place, run in groupby(sorted(places, key=lambda p: p[0] or ""), lambda p: p[0]):
                batches = _batches(source, [block for _, block in run])
                reads += [plan.read(place, packed, source, batch) for batch in batches]
            self.received[at] += len(packed) * (len(plan.readers) - n_readers)
            shards += _reduce(plan, self.pins.get(self.sites[at].name), reads, 1, join)
        futures = self.submit(plan, shards)
        finish(self.client, futures, self.pins)
        for site, future in zip(self.sites, futures, strict=True):
            if future.status == "error":
                with blaming(site.name):
                    future.result()
        return ClusterShards(self, futures, [[at] for at in range(len(futures))], phase)

    def traffic(self) -> dict[str, Traffic]:
        totals = zip(self.sites, self.sent.tolist(), self.received.tolist(), strict=True)
        return {
            site.name: Traffic(round(up), round(down), self.rounds) for site, up, down in totals
        }


def _batches(source: Blocks, blocks: list[int]) -> Iterator[list[int]]:
    """Small blocks share a task, unless they wait for other tasks, which may run anywhere."""
    sizes, most = source.array.chunks[0], rows_per_task(*source.array.shape)
    batch: list[int] = []
    n_rows = 0
    for block in blocks:
        waits = any(key in source.graph for key in source.inputs(block))
        if batch and (waits or n_rows + sizes[block] > most):
            yield batch
            batch, n_rows = [], 0
        batch.append(block)
        n_rows += sizes[block]
    yield batch
