"""Which rows of a table are which site."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.system
import dask.array as da
import numpy as np

from isc_dask.model.table import Table
from isc_dask.search.sample import InfiniteValueError

MOST_UNNAMED_SITES = 16  # further blocks join their neighbours: each site costs a local search
BLOCK_CELLS = 2**22  # a task of this many cells outweighs its scheduling a hundredfold
SMALLEST_BLOCK_CELLS = 2**18


class SiteError(RuntimeError):
    """A site could not be read, or has no worker."""


@contextmanager
def blaming(site: str | None) -> Iterator[None]:
    """Put a named site's name on whatever goes wrong while it is read."""
    try:
        yield
    except Exception as error:
        if site is None or isinstance(error, InfiniteValueError):
            raise
        raise SiteError(f"Site {site!r} could not be read: {error}") from error


@dataclass(frozen=True)
class SiteRows:
    """A site's rows: a NumPy array, or these `blocks` of a Dask array with known chunks."""

    name: str
    values: Any
    named: bool
    blocks: range = range(0)

    @property
    def lazy(self) -> bool:
        return isinstance(self.values, da.Array)

    @property
    def n_rows(self) -> int:
        if not self.lazy:
            return len(self.values)
        return int(sum(self.values.chunks[0][self.blocks.start : self.blocks.stop]))


def n_threads() -> int:
    return int(dask.config.get("num_workers", None) or dask.system.CPU_COUNT)


def rows_per_task(n_rows: int, n_columns: int) -> int:
    """Enough tasks to keep every thread busy, and none so small that it is mostly overhead."""
    cells = np.clip(
        n_rows * n_columns // (2 * n_threads()) + n_columns, SMALLEST_BLOCK_CELLS, BLOCK_CELLS
    )
    return max(int(cells) // n_columns, 1)


def with_known_chunks(table: Table) -> Table:
    """Counting the rows of unknown chunks takes one pass over them."""
    parts = []
    for part in table.parts:
        values = part.values
        if np.isnan(values.shape[0]):
            with blaming(part.site):
                values = values.copy().compute_chunk_sizes()
        if not values.shape[0]:
            raise ValueError(
                f"{'The table' if part.site is None else f'Site {part.site!r}'} has no rows."
            )
        parts.append(replace(part, values=values))
    return replace(table, parts=tuple(parts))


def lay_out(table: Table, most_sites: int = MOST_UNNAMED_SITES) -> list[SiteRows]:
    """Named parts are sites. Otherwise the row blocks of a Dask array are."""
    sites = []
    for part in table.parts:
        values = part.values
        if part.site is not None:
            sites.append(
                SiteRows(part.site, values, True, range(getattr(values, "numblocks", [0])[0]))
            )
        elif not isinstance(values, da.Array):
            sites.append(SiteRows("table", values, False))
        else:
            for blocks in np.array_split(
                range(values.numblocks[0]), min(values.numblocks[0], most_sites)
            ):
                first, last = blocks[0], blocks[-1]
                name = f"block {first}" if first == last else f"blocks {first}-{last}"
                sites.append(SiteRows(name, values, False, range(first, last + 1)))
    return sites
