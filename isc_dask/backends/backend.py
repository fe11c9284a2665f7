"""What a fit needs from whatever runs its tasks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import dask
import numpy as np
from dask.delayed import Delayed

from isc_dask.model.sites import Traffic
from isc_dask.model.table import is_dask
from isc_dask.summaries.rows import Rows

FAN_IN = 8


@dataclass(frozen=True)
class SiteRows:
    """An array in this process, or these `blocks` of a Dask array with known chunks."""

    name: str
    values: Any
    named: bool
    blocks: range = range(0)

    @property
    def lazy(self) -> bool:
        return is_dask(self.values)

    @property
    def n_rows(self) -> int:
        if not self.lazy:
            return len(self.values)
        return int(sum(self.values.chunks[0][self.blocks.start : self.blocks.stop]))


class Shards(Rows, Protocol):
    """Rows with one shard per site, in the order of the sites."""

    def derive(self, change: Callable[..., Any], *arguments: Any) -> "Shards": ...

    def at_sites(self, phase: str, work: Callable[..., Any], *arguments: Any) -> "Shards":
        """Like `derive`, for work that is long enough to be worth a task of its own."""

    def merge(self, question: Callable[..., Any], combine: Callable[..., Any]) -> Any:
        """The sites' answers, combined along a tree."""

    def each(self, question: Callable[..., Any], *others: "Shards") -> list[Any]:
        """Each site's own answer about its shards here and in `others`."""

    def pooled(self) -> Rows:
        """The same samples for summed questions only, in as few shards as keep all cores busy."""


class Backend(Protocol):
    sites: Sequence[SiteRows]
    in_process: bool

    def sweep(
        self, phase: str, reader: Callable[[], Callable[..., Any]], join: Callable[..., Any]
    ) -> Shards:
        """One pass over the table: `reader()(block)` on every block, joined within each site."""

    def traffic(self) -> dict[str, Traffic]: ...


def reader(read: Callable[..., Any], **options: Any) -> Callable[[], Callable[..., Any]]:
    """The reader for a sweep that has nothing to prepare at each worker."""
    return partial(partial, read, **options)


def read_blocks(read: Callable[..., Any], *blocks: Any) -> Any:
    return read(np.concatenate(blocks) if len(blocks) > 1 else np.asarray(blocks[0]))


def tree(name: str, combine: Callable[..., Any], leaves: Sequence[Any]) -> Delayed:
    """`combine(*leaves)` as a tree of tasks, which keeps the order of the leaves."""
    step = dask.delayed(combine, name=name, pure=False)
    leaves = list(leaves)
    while len(leaves) > 1:
        leaves = [step(*leaves[at : at + FAN_IN]) for at in range(0, len(leaves), FAN_IN)]
    return leaves[0]
