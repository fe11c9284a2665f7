"""Rounds of questions to the sites of a cluster, and the shards that they are about."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from dask.sizeof import sizeof
from dask.task_spec import TaskRef
from distributed import Client, Future

from isc_dask.backends.backend import FAN_IN, SiteRows
from isc_dask.backends.graphs import Plan
from isc_dask.backends.placement import finish, site_resources
from isc_dask.backends.wire import pack, unpack
from isc_dask.model.sites import Traffic
from isc_dask.summaries.rows import add_up
from isc_dask.summaries.sample import Sample
from isc_dask.summaries.strands import answer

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
    own = pack(_apply(packed, *shards))
    return own, [len(own)]


def _combine(combine: Callable[..., Any], *answers: Answer) -> Answer:
    combined = pack(combine(*(unpack(packed) for packed, _ in answers)))
    return combined, [size for _, sizes in answers for size in sizes]


def reduce_tasks(
    plan: Plan, place: str | None, tasks: list[TaskRef], until: int, *call: Any
) -> list[TaskRef]:
    """Combine tasks in the same order as on threads, until few enough are left."""
    while len(tasks) > until:
        starts = range(0, len(tasks), FAN_IN)
        tasks = [plan.add(place, *call, *tasks[at : at + FAN_IN]) for at in starts]
    return tasks


@dataclass(frozen=True)
class _Question:
    """A packed question about `held`, whose answers are combined until `most` are left."""

    packed: bytes
    held: Sequence["ClusterShards"]
    combine: Callable[..., Any]
    most: int
    phase: str | None = None


class Link:
    """A fit's line to a cluster: where its sites are pinned, what it holds there, what it moved."""

    def __init__(self, sites: Sequence[SiteRows], client: Client) -> None:
        self.sites, self.client = sites, client
        self.pins = site_resources(client, [site.name for site in sites if site.named])
        self.live: weakref.WeakSet[Future] = weakref.WeakSet()
        self.answers: Sequence[Future] = ()
        self.rounds = 0
        self.sent, self.received = np.zeros((2, len(sites)))

    def plan(self, phase: str) -> Plan:
        return Plan(self.client, phase, bool(self.pins))

    def submit(self, plan: Plan, results: Sequence[TaskRef]) -> list[Future]:
        futures = plan.submit(results)
        self.live.update(futures)
        return futures

    def carry(self, questions: Sequence[_Question]) -> list[list[Any]]:
        """One round: all of these go to the scheduler as one graph."""
        step, tasks = _Round(self, questions[0].phase or questions[0].held[0].phase), []
        for one in questions:
            answers = step.broadcast(_answer, one.packed, *one.held)
            tasks.append(reduce_tasks(step.plan, None, answers, one.most, _combine, one.combine))
        # The last answers are released only now: Dask would hold this round behind that message.
        futures = self.answers = step.submit([task for own in tasks for task in own])
        if self.pins:
            finish(self.client, futures, self.pins)
        gathered, results = iter(self.client.gather(futures)), []
        self.rounds += 1
        for one, own in zip(questions, tasks, strict=True):
            received = list(islice(gathered, len(own)))
            sizes = (size for _, below in received for size in below)
            for sites, size in zip(one.held[0].members, sizes, strict=True):
                self.sent[sites] += size / len(sites)
            results.append([unpack(packed) for packed, _ in received])
        return results

    def holders(self, futures: Sequence[Future]) -> dict[Any, str]:
        """A worker that holds each key, for those that are in memory."""
        known = self.client.who_has(futures) if futures else {}
        return {key: min(workers) for key, workers in known.items() if workers}

    def traffic(self) -> dict[str, Traffic]:
        totals = zip(self.sites, self.sent.tolist(), self.received.tolist(), strict=True)
        return {
            site.name: Traffic(round(up), round(down), self.rounds) for site, up, down in totals
        }

    def close(self) -> None:
        """Free the cluster's memory, even while a traceback still refers to the futures."""
        for future in list(self.live):
            future.release()


@dataclass(eq=False)
class ClusterShards:
    """`futures[i]` holds the rows of the sites whose indices are `members[i]`.

    Derived shards wait as a `recipe` of their source and the packed change. They go to the
    scheduler with their first question, which saves a message, or never.
    """

    link: Link
    futures: Sequence[Future]
    members: Sequence[list[int]]
    phase: str
    recipe: tuple["ClusterShards", bytes] | None = None

    def ask(self, question: Callable[..., Any], *arguments: Any) -> Any:
        packed = pack((question, arguments))
        return add_up(*answer(self.link, _Question(packed, [self], add_up, MOST_AT_CLIENT)))

    def merge(self, question: Callable[..., Any], combine: Callable[..., Any]) -> Any:
        merging = _Question(pack((question, ())), [self], combine, 1, "merge")
        return answer(self.link, merging)[0]

    def each(self, question: Callable[..., Any], *others: Any) -> list[Any]:
        own = _Question(pack((question, ())), [self, *others], add_up, len(self.members))
        return answer(self.link, own)

    def derive(self, change: Callable[..., Any], *arguments: Any) -> "ClusterShards":
        return replace(self, futures=(), recipe=(self, pack((change, arguments))))

    def at_sites(self, phase: str, work: Callable[..., Any], *arguments: Any) -> "ClusterShards":
        step = _Round(self.link, phase)
        futures = step.submit(step.broadcast(_apply, pack((work, arguments)), self))
        return ClusterShards(self.link, futures, self.members, phase)

    def pooled(self) -> "ClusterShards":
        """Unnamed sites on one worker answer as one, which saves tasks and bytes in every round."""
        link = self.link
        if link.sites[0].named:
            return replace(self, phase="refine")
        started = self
        while started.recipe:  # a shard is derived where its source is
            started = started.recipe[0]
        holders, by_worker = link.holders(started.futures), defaultdict(list)
        for site, future in enumerate(started.futures):
            by_worker[holders.get(future.key)].append(site)
        step, members = _Round(link, "refine"), list(by_worker.values())
        shards = step.references(self)
        pools = [step.plan.add(None, Sample.join, *(shards[at] for at in own)) for own in members]
        return ClusterShards(link, step.submit(pools), members, "refine")


class _Round:
    """Tasks for the sites that go out together, and the count of their bytes."""

    def __init__(self, link: Link, phase: str) -> None:
        self.link, self.plan = link, link.plan(phase)
        self.derived: dict[ClusterShards, list[TaskRef]] = {}

    def references(self, shards: ClusterShards) -> list[TaskRef]:
        if shards.recipe is None:
            return [TaskRef(future.key) for future in shards.futures]
        if shards not in self.derived:
            source, change = shards.recipe
            self.derived[shards] = self.broadcast(_apply, change, source)
        return self.derived[shards]

    def broadcast(
        self, task: Callable[..., Any], packed: bytes, *held: ClusterShards
    ) -> list[TaskRef]:
        link, tasks = self.link, []
        for sites, *shards in zip(held[0].members, *map(self.references, held), strict=True):
            link.received[sites] += len(packed) / len(sites)
            place = link.pins.get(link.sites[sites[0]].name)
            tasks.append(self.plan.add(place, task, packed, *shards))
        return tasks

    def submit(self, results: Sequence[TaskRef]) -> list[Future]:
        kept = [task for tasks in self.derived.values() for task in tasks]
        futures = iter(self.link.submit(self.plan, [*kept, *results]))
        for shards, tasks in self.derived.items():
            shards.futures, shards.recipe = list(islice(futures, len(tasks))), None
        return list(futures)
