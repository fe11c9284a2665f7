"""Run a fit in this process, on Dask's threads."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed
from threadpoolctl import ThreadpoolController

from isc_dask.counting.rows import LocalRows
from isc_dask.model.sites import Traffic
from isc_dask.sites.backend import tree
from isc_dask.sites.layout import SiteRows, blaming, rows_per_task


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Our matrices are small, and idle BLAS threads spin on the cores that Dask's threads need."""
    return _thread_pools().limit(limits=1, user_api="blas")


def compute(tasks: Sequence[Any]) -> tuple[Any, ...]:
    """On threads, even beside a cluster: the rows are here. A user's own local scheduler holds."""
    chosen = dask.config.get("scheduler", None)
    elsewhere = chosen in (None, "processes", "multiprocessing", "distributed", "dask.distributed")
    scheduler = "threads" if elsewhere or hasattr(chosen, "scheduler") else chosen
    return dask.compute(*tasks, scheduler=scheduler, optimize_graph=False)


def call_later(name: str, function: Callable[..., Any], *arguments: Any) -> Delayed:
    """A task whose arguments Dask neither hashes nor searches."""
    return dask.delayed(partial(function, *arguments), name=name, pure=False)()


def in_slices(name: str, read: Callable[..., Any], values: np.ndarray) -> list[Delayed]:
    step = rows_per_task(*values.shape)
    return [
        call_later(name, read, values[at : at + step]) for at in range(0, len(values) or 1, step)
    ]


def _read_blocks(read: Callable[..., Any], *blocks: Any) -> Any:
    return read(np.concatenate(blocks) if len(blocks) > 1 else np.asarray(blocks[0]))


@dataclass(frozen=True)
class ThreadShards(LocalRows):
    backend: "ThreadBackend"

    def ask(self, question: Callable[..., Any], *arguments: Any) -> Any:
        self.backend.rounds += 1
        return super().ask(question, *arguments)

    def derive(self, change: Callable[..., Any], *arguments: Any) -> "ThreadShards":
        return ThreadShards(super().derive(change, *arguments).shards, self.backend)

    def at_sites(self, phase: str, work: Callable[..., Any], *arguments: Any) -> "ThreadShards":
        tasks = [call_later(phase, work, shard, *arguments) for shard in self.shards]
        return ThreadShards(compute(tasks), self.backend)

    def merge(self, question: Callable[..., Any], combine: Callable[..., Any]) -> Any:
        self.backend.rounds += 1
        answers = [call_later("merge", question, shard) for shard in self.shards]
        return compute([tree("merge", combine, answers)])[0]

    def each(self, question: Callable[..., Any], *others: Any) -> list[Any]:
        self.backend.rounds += 1
        return list(map(question, self.shards, *(other.shards for other in others)))

    def pooled(self, join: Callable[..., Any]) -> "ThreadShards":
        return ThreadShards([join(*self.shards)], self.backend) if len(self.shards) > 1 else self


class ThreadBackend:
    in_process = True

    def __init__(self, sites: Sequence[SiteRows]) -> None:
        self.sites = sites
        self.rounds = 0

    @cached_property
    def _blocks(self) -> dict[str, np.ndarray]:
        arrays = {site.values.name: site.values for site in self.sites if site.lazy}
        return {name: array.to_delayed().ravel() for name, array in arrays.items()}

    def _tasks(self, site: SiteRows, phase: str, read: Callable[..., Any]) -> list[Delayed]:
        if not site.lazy:
            return in_slices(phase, read, site.values)
        blocks = self._blocks[site.values.name][site.blocks.start : site.blocks.stop]
        per_task = max(rows_per_task(*site.values.shape) * len(blocks) // max(site.n_rows, 1), 1)
        task = dask.delayed(partial(_read_blocks, read), name=phase, pure=False)
        return [task(*blocks[at : at + per_task]) for at in range(0, len(blocks), per_task)]

    def sweep(
        self, phase: str, reader: Callable[[], Callable[..., Any]], join: Callable[..., Any]
    ) -> ThreadShards:
        read, first = reader(), self.sites[0]
        if (
            len(self.sites) == 1
            and not first.lazy
            and first.n_rows <= rows_per_task(*first.values.shape)
        ):
            return ThreadShards([read(first.values)], self)
        tasks = [tree(phase, join, self._tasks(site, phase, read)) for site in self.sites]
        try:
            return ThreadShards(compute(tasks), self)
        except Exception:
            # One graph does not say whose task failed, so each named site is tried alone.
            for site, task in zip(self.sites, tasks, strict=True):
                with blaming(site.name):
                    compute([task] if site.named else [])
            raise

    def traffic(self) -> dict[str, Traffic]:
        return {site.name: Traffic(rounds=self.rounds) for site in self.sites}
