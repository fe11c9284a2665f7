"""Which rows of a table are which site."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import dask
import numpy as np

from isc_dask.backends.backend import SiteRows
from isc_dask.backends.graphs import map_at_site
from isc_dask.backends.placement import active_client, blaming, finish, site_resources
from isc_dask.backends.pool import compute
from isc_dask.kernels.threads import n_threads
from isc_dask.model.table import Part, Table, is_dask

MOST_UNNAMED_SITES = 16  # further blocks join their neighbours: each site costs a local search
BLOCK_CELLS = 2**22  # a task of this many cells outweighs its scheduling a hundredfold
SMALLEST_BLOCK_CELLS = 2**18


def rows_per_task(n_rows: int, n_columns: int) -> int:
    """Enough tasks to keep every thread busy, and none so small that it is mostly overhead."""
    cells = np.clip(
        n_rows * n_columns // (2 * n_threads()) + n_columns, SMALLEST_BLOCK_CELLS, BLOCK_CELLS
    )
    return max(int(cells) // n_columns, 1)


def _n_rows(block: np.ndarray) -> np.ndarray:
    return np.array([[len(block)]])


def _count_rows(values: Any) -> list[int]:
    (counts,) = compute(values.map_blocks(_n_rows, chunks=(1, 1), meta=np.empty((0, 0), int)))
    return counts[:, 0].tolist()


def _ask_blocks(
    client: Any, site: str, resource: str, question: Callable[..., Any], values: Any
) -> list[Any]:
    futures = map_at_site(client, resource, "rank", question, values)
    try:
        finish(client, futures, {site: resource})
        return client.gather(futures)
    finally:
        for future in futures:
            future.release()


def with_known_chunks(table: Table) -> Table:
    """Counting the rows of unknown chunks takes one pass over them."""
    client = active_client()
    pins = site_resources(client, [part.site for part in table.parts])
    parts = []
    for part in table.parts:
        values = part.values
        if np.isnan(values.shape[0]):
            import dask.array as da

            with blaming(part.site):
                if part.site in pins:
                    counts = _ask_blocks(client, part.site, pins[part.site], len, values)
                else:
                    counts = _count_rows(values)
            chunks = tuple(counts), values.chunks[1]
            values = da.Array(values.dask, values.name, chunks, meta=values)
        if not values.shape[0]:
            owner = "The table" if part.site is None else f"Site {part.site!r}"
            raise ValueError(f"{owner} has no rows.")
        parts.append(replace(part, values=values))
    return replace(table, parts=tuple(parts))


def ask_first_block(part: Part, question: Callable[..., Any]) -> Any:
    """The answer about a part's first block, which is read at its site."""
    if not is_dask(part.values):
        return question(part.values)
    client, block = active_client(), part.values.blocks[:1]
    pins = site_resources(client, [part.site])
    with blaming(part.site):
        if part.site in pins:
            return _ask_blocks(client, part.site, pins[part.site], question, block)[0]
        return compute(dask.delayed(question, name="rank", pure=False)(block))[0]


def lay_out(table: Table, most_sites: int = MOST_UNNAMED_SITES) -> list[SiteRows]:
    """Named parts are sites. Otherwise the row blocks of a Dask array are."""
    sites = []
    for part in table.parts:
        values, n_blocks = part.values, part.values.numblocks[0] if is_dask(part.values) else 0
        if part.site is not None:
            sites.append(SiteRows(part.site, values, True, range(n_blocks)))
        elif not n_blocks:
            sites.append(SiteRows("table", values, False))
        else:
            for blocks in np.array_split(range(n_blocks), min(n_blocks, most_sites)):
                first, last = blocks[0], blocks[-1]
                name = f"block {first}" if first == last else f"blocks {first}-{last}"
                sites.append(SiteRows(name, values, False, range(first, last + 1)))
    return sites
