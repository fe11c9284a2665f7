"""Run a fit in this process, on Dask's threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import islice
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed
from threadpoolctl import ThreadpoolController

from isc_dask.backends import pool
from isc_dask.backends.backend import SiteRows, read_blocks, tree
from isc_dask.backends.layout import rows_per_task
from isc_dask.backends.placement import blaming, chosen_client
from isc_dask.kernels.threads import n_threads
from isc_dask.model.sites import Traffic
from isc_dask.summaries.rows import add_up
from isc_dask.summaries.sample import Sample
from isc_dask.summaries.strands import answer

THREAD_ROWS = 2**13  # of the sample: fewer take less time than a thread needs to wake
HELD_BYTES = 2**27  # a Dask table of up to this size is computed once, not once for each pass


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Our matrices are small, and idle BLAS threads spin on the cores that Dask's threads need."""
    return _thread_pools().limit(limits=1, user_api="blas")


def _scheduler() -> Any:
    """Threads, even beside a cluster: the rows are here. A user's own local scheduler holds."""
    chosen = dask.config.get("scheduler", None)
    elsewhere = chosen in (None, "processes", "multiprocessing", "distributed", "dask.distributed")
    return "threads" if elsewhere or chosen_client() is not None else chosen


def compute(tasks: Sequence[Any]) -> tuple[Any, ...]:
    return pool.compute(*tasks, scheduler=_scheduler(), optimize_graph=False, traverse=False)


def call_later(name: str, function: Callable[..., Any], *arguments: Any) -> Delayed:
    """A task whose arguments Dask neither hashes nor searches."""
    return dask.delayed(partial(function, *arguments), name=name, pure=False)()


def in_slices(
    name: str, read: Callable[..., Any], values: np.ndarray, step: int = 0
) -> list[Delayed]:
    step = step or rows_per_task(*values.shape)
    return [
        call_later(name, read, values[at : at + step]) for at in range(0, len(values) or 1, step)
    ]


def is_one_task(values: np.ndarray) -> bool:
    return len(values) <= rows_per_task(*values.shape)


def _read_tasks(
    phase: str, read: Callable[..., Any], site: SiteRows, blocks: Sequence[Any]
) -> list[Delayed]:
    """Small blocks share a task, and a large one that is in memory is cut into several."""
    most = rows_per_task(*site.values.shape)
    step = max(most * len(blocks) // max(site.n_rows, 1), 1)
    batches = [blocks[at : at + step] for at in range(0, len(blocks), step)]
    if isinstance(blocks[0], Delayed):
        task = dask.delayed(partial(read_blocks, read), name=phase, pure=False)
        return [task(*batch) for batch in batches]
    if len(batches) < len(blocks):
        return [call_later(phase, read_blocks, read, *batch) for batch in batches]
    return [task for block in blocks for task in in_slices(phase, read, block, most)]


@dataclass(frozen=True)
class ThreadShards:
    """With `side_by_side`, the shards are large enough for each to be worth a thread."""

    shards: Sequence[Any]
    backend: "ThreadBackend"
    side_by_side: bool = False

    def _map(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> list[Any]:
        if not self.side_by_side:
            return [function(shard, *arguments) for shard in self.shards]
        # A question takes about a millisecond, which a Dask graph would double.
        others = [self.backend.pool.submit(function, one, *arguments) for one in self.shards[1:]]
        return [function(self.shards[0], *arguments), *(other.result() for other in others)]

    def ask(self, question: Callable[..., Any], *arguments: Any) -> Any:
        return answer(self.backend, lambda: add_up(*self._map(question, arguments)))

    def derive(self, change: Callable[..., Any], *arguments: Any) -> "ThreadShards":
        return replace(self, shards=self._map(change, arguments))

    def at_sites(self, phase: str, work: Callable[..., Any], *arguments: Any) -> "ThreadShards":
        tasks = [call_later(phase, work, shard, *arguments) for shard in self.shards]
        return ThreadShards(compute(tasks), self.backend)

    def merge(self, question: Callable[..., Any], combine: Callable[..., Any]) -> Any:
        answers = [call_later("merge", question, shard) for shard in self.shards]
        return answer(self.backend, partial(compute, [tree("merge", combine, answers)]))[0]

    def each(self, question: Callable[..., Any], *others: Any) -> list[Any]:
        answers = map(question, self.shards, *(other.shards for other in others))
        return answer(self.backend, partial(list, answers))

    def pooled(self) -> "ThreadShards":
        sample = Sample.join(*self.shards) if len(self.shards) > 1 else self.shards[0]
        n_parts = min(
            n_threads() if _scheduler() == "threads" else 1, len(sample.codes) // THREAD_ROWS
        )
        return ThreadShards(sample.split(max(n_parts, 1)), self.backend, n_parts > 1)


class ThreadBackend:
    in_process = True

    def __init__(self, sites: Sequence[SiteRows]) -> None:
        self.sites = sites
        self.rounds = 0
        self.pool = ThreadPoolExecutor(n_threads())

    def carry(self, questions: Sequence[Callable[[], Any]]) -> list[Any]:
        self.rounds += 1
        return [question() for question in questions]

    def close(self) -> None:
        self.pool.shutdown()

    @cached_property
    def _blocks(self) -> list[Sequence[Any]]:
        """Each site's blocks: Dask's tasks, or the blocks themselves if the table is small."""
        arrays = {site.values.name: site.values for site in self.sites if site.lazy}
        tasks = {name: array.to_delayed().ravel().tolist() for name, array in arrays.items()}
        blocks = [
            tasks[site.values.name][site.blocks.start : site.blocks.stop]
            if site.lazy
            else [site.values]
            for site in self.sites
        ]
        small = 0 < sum(array.nbytes for array in arrays.values()) <= HELD_BYTES
        return self._compute(blocks) if small else blocks

    def _compute(self, tasks: Sequence[Sequence[Any]]) -> list[Sequence[Any]]:
        """The results of each site's tasks. What is no task is its own result."""
        try:
            results = iter(compute([task for own in tasks for task in own]))
        except Exception:
            # One graph does not say whose task failed, so each named site is tried alone.
            for site, own in zip(self.sites, tasks, strict=True):
                with blaming(site.name):
                    compute(own if site.named else [])
            raise
        return [list(islice(results, len(own))) for own in tasks]

    def sweep(
        self, phase: str, reader: Callable[[], Callable[..., Any]], join: Callable[..., Any]
    ) -> ThreadShards:
        read, first = reader(), self.sites[0]
        if len(self.sites) == 1 and not first.lazy and is_one_task(first.values):
            return ThreadShards([read(first.values)], self)
        tasks = [
            [tree(phase, join, _read_tasks(phase, read, site, blocks))]
            for site, blocks in zip(self.sites, self._blocks, strict=True)
        ]
        return ThreadShards([shard for (shard,) in self._compute(tasks)], self)

    def traffic(self) -> dict[str, Traffic]:
        return {site.name: Traffic(rounds=self.rounds) for site in self.sites}
