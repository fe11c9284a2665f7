"""Run a function over a table's rows: at once for arrays in memory, lazily for Dask's."""

import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from isc_dask.backends.graphs import map_at_site
from isc_dask.backends.placement import active_client, site_resources
from isc_dask.backends.threads import compute, in_slices, is_one_task
from isc_dask.model.table import Table, is_dask
from isc_dask.summaries.encoding import naming_infinities


def _checked(function: Callable[..., np.ndarray], names: tuple[str, ...], block: Any) -> np.ndarray:
    with naming_infinities(names):
        return function(block)


def _on_only_block(function: Callable[..., np.ndarray], blocks: list[np.ndarray]) -> np.ndarray:
    return function(blocks[0])


def _map_blocks(
    values: Any,
    function: Callable[..., np.ndarray],
    dtype: type,
    width: int | None,
    client: Any,
    resource: str | None,
) -> Any:
    import dask.array as da

    chunks = (values.chunks[0],) if width is None else (values.chunks[0], (width,))
    meta: np.ndarray = np.empty((0,) * len(chunks), dtype)
    name = f"assign-{uuid.uuid4().hex}"
    if resource is not None:
        # Dask drops a lazy array's placement when it is computed, so start it now.
        futures = map_at_site(client, resource, "assign", function, values)
        blocks = {(name, at, 0)[: 1 + meta.ndim]: f for at, f in enumerate(futures)}
        return da.Array(blocks, name, chunks, meta=meta)
    # Unlike `map_blocks` with `drop_axis`, this does not copy each block.
    axes, new = ("i", {}) if width is None else ("ik", {"k": width})
    only = partial(_on_only_block, function)
    return da.blockwise(only, axes, values, "ij", name=name, new_axes=new, meta=meta)


def map_rows(
    table: Table,
    function: Callable[[np.ndarray], np.ndarray],
    dtype: type,
    width: int | None = None,
) -> Any:
    """One result per row, in order; `width` is the length of each, if it is a vector."""
    function = partial(_checked, function, table.columns)
    results: list[Any] = []
    client = active_client() if table.lazy else None
    pins = site_resources(client, [part.site for part in table.parts])
    for part in table.parts:
        values = part.values
        if is_dask(values):
            resource = None if part.site is None else pins.get(part.site)
            results.append(_map_blocks(values, function, dtype, width, client, resource))
        elif is_one_task(values):
            results.append(function(values))
        else:
            results += compute(in_slices("assign", function, values))
    # NumPy hands lazy results on to Dask.
    return results[0] if len(results) == 1 else np.concatenate(results)


def like_table(table: Table, labels: np.ndarray) -> Any:
    """Labels that are already known, as a Dask array with the table's blocks if it has any."""
    if not table.lazy:
        return labels
    import dask.array as da

    chunks = [
        n
        for part in table.parts
        for n in getattr(part.values, "chunks", [part.values.shape[:1]])[0]
    ]
    return da.from_array(labels, chunks=(tuple(chunks),), name=f"labels-{uuid.uuid4().hex}")
