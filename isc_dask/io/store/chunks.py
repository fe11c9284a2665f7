"""One-dimensional Zarr arrays, written in parallel, with a checksum for every chunk.

Zarr reads a missing chunk as its fill value, and cannot tell an altered one; the checksums can.
"""

import uuid
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from isc_dask.io.outputs import read_whole, surviving

CHUNK_LENGTH = 2**20


class DamagedStoreError(ValueError):
    """A model store does not hold what was saved."""


def damaged(store: Path, cause: object) -> DamagedStoreError:
    return DamagedStoreError(f"The model {store} is damaged or was changed: {cause}.")


def _checksum(chunk: np.ndarray) -> int:
    little_endian = np.ascontiguousarray(chunk, chunk.dtype.newbyteorder("<"))
    return zlib.crc32(little_endian.data, zlib.crc32(chunk.dtype.name.encode()))


def write_array(group: zarr.Group, store: Path, name: str, values: Any, fill: int = 0) -> list[int]:
    """Write a NumPy or Dask array into the group at `store`, and return its checksums.

    A chunk that holds only `fill` gets no file, so an array to be read lazily must not hold it.
    """
    lazy = not isinstance(values, np.ndarray)
    if lazy and np.isnan(values.shape[0]):
        values = values.copy().compute_chunk_sizes()
    length = min(CHUNK_LENGTH, max(len(values), 1))
    group.create_array(
        name, shape=values.shape, chunks=(length,), dtype=values.dtype, fill_value=fill
    )
    path = store / name
    if lazy:
        # One task for each chunk: tasks that shared one would overwrite each other's rows.
        written = values.rechunk(length).map_blocks(
            _write_block,
            path,
            name=f"save-{uuid.uuid4().hex}",
            chunks=(1,),
            meta=np.empty(0, object),
        )
        return [
            result
            if isinstance(result, int)
            else _write_chunk(path, number, np.frombuffer(zlib.decompress(result), values.dtype))
            for number, result in enumerate(written.compute())
        ]
    chunks = [values[start : start + length] for start in range(0, len(values), length)]
    with ThreadPoolExecutor() as pool:
        return list(pool.map(partial(_write_chunk, path), range(len(chunks)), chunks))


def _write_chunk(path: Path, number: int, chunk: np.ndarray) -> int:
    array = zarr.open_array(path, mode="r+")
    array.blocks[number] = chunk
    return _checksum(chunk)


def _write_block(block: np.ndarray, path: Path, block_id: Sequence[int] = ()) -> np.ndarray:
    """A worker that does not share the store's disk sends its chunk back instead."""
    if path.is_dir():
        return np.array([_write_chunk(path, block_id[0], block)], object)
    return np.array([zlib.compress(block.tobytes(), 1)], object)


def read_array(store: Path, name: str, checksums: Sequence[int], lazy: bool = False) -> Any:
    array = zarr.open_array(surviving(store) / name, mode="r")
    n_values, length = array.shape[0], array.chunks[0]
    if -(-n_values // length) != len(checksums):
        raise damaged(store, f"{name} has another length")
    reads = [partial(_read_chunk, store, name, *numbered) for numbered in enumerate(checksums)]
    if not lazy or not reads:
        return np.concatenate([np.empty(0, array.dtype), *(read() for read in reads)])
    if array.nchunks_initialized != len(checksums):
        raise damaged(store, f"a chunk of {name} is missing")
    import dask.array as da

    key = f"stored-{name}-{uuid.uuid4().hex}"
    sizes = tuple(min(length, n_values - start) for start in range(0, n_values, length))
    graph = {
        (key, number): (partial(read_whole, store, read),) for number, read in enumerate(reads)
    }
    return da.Array(graph, key, (sizes,), dtype=array.dtype)


def _read_chunk(store: Path, name: str, number: int, checksum: int) -> np.ndarray:
    if not surviving(store).is_dir():
        raise FileNotFoundError(
            f"The {name} of {store} cannot be reached: it has moved, or a worker does not see it."
        )
    try:
        chunk = np.asarray(zarr.open_array(surviving(store) / name, mode="r").blocks[number])
    except (ValueError, RuntimeError, IndexError, FileNotFoundError) as error:
        raise damaged(store, f"chunk {number} of {name} is unreadable") from error
    if _checksum(chunk) != checksum:
        raise damaged(store, f"chunk {number} of {name} is missing or altered")
    return chunk
