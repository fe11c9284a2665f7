"""Run a fit on a `distributed` cluster, with each site's rows staying on its workers.

Nothing is scattered, so whatever a lost worker held can be computed again from the source.
"""

import uuid
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import dask.array as da
import numpy as np
from distributed import futures_of

from isc_dask.backends.backend import SiteRows
from isc_dask.backends.graphs import Blocks
from isc_dask.backends.layout import rows_per_task
from isc_dask.backends.placement import blaming, finish
from isc_dask.backends.rounds import ClusterShards, Link, reduce_tasks
from isc_dask.backends.wire import pack
from isc_dask.model.sites import Traffic


class ClusterBackend:
    in_process = False

    def __init__(self, sites: Sequence[SiteRows], link: Link) -> None:
        self.sites, self.link = sites, link
        self.client, self.pins = link.client, link.pins
        if sites[0].named:
            self.sources = [Blocks(self._on_cluster(site)) for site in sites]
        else:
            self.sources = [Blocks(sites[0].values)] * len(sites)

    def _on_cluster(self, site: SiteRows) -> da.Array:
        if site.lazy:
            return site.values
        chunks = (rows_per_task(*site.values.shape), -1)
        array = da.from_array(
            np.asarray(site.values), chunks=chunks, name=f"rows-{uuid.uuid4().hex}"
        )
        array = self.client.persist(array, resources=self.pins and {self.pins[site.name]: 1})
        self.link.live.update(futures_of(array))
        return array

    def _places(self) -> Iterator[list[tuple[str | None, int]]]:
        """For each site, where to read which block: where it is, or else in equal runs of rows."""
        persisted = [f for source in set(self.sources) for f in futures_of(source.array)]
        finish(self.client, persisted, self.pins)
        holders = self.link.holders(persisted)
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
        plan, packed, shards = self.link.plan(phase), pack(reader), []
        for at, (source, places) in enumerate(zip(self.sources, self._places(), strict=True)):
            reads, n_readers = [], len(plan.readers)
            for place, run in groupby(sorted(places, key=lambda p: p[0] or ""), lambda p: p[0]):
                batches = _batches(source, [block for _, block in run])
                reads += [plan.read(place, packed, source, batch) for batch in batches]
            self.link.received[at] += len(packed) * (len(plan.readers) - n_readers)
            shards += reduce_tasks(plan, self.pins.get(self.sites[at].name), reads, 1, join)
        futures = self.link.submit(plan, shards)
        finish(self.client, futures, self.pins)
        for site, future in zip(self.sites, futures, strict=True):
            if future.status == "error":
                with blaming(site.name):
                    future.result()
        return ClusterShards(self.link, futures, [[at] for at in range(len(futures))], phase)

    def traffic(self) -> dict[str, Traffic]:
        return self.link.traffic()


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
