"""Keep parsed rows in memory, or in a temporary folder once they are many."""

import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

_BLOCK_BYTES = 32 * 2**20


class _Folder:
    """Removed when the last array that reads it is gone, or at exit. Copies do not own it."""

    def __init__(self, parent: str | None) -> None:
        self.path = os.path.abspath(tempfile.mkdtemp(prefix="isc-dask-", dir=parent))
        self.remove = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    @property
    def rows(self) -> str:
        return os.path.join(self.path, "rows")

    def __getstate__(self) -> dict[str, str]:
        return {"path": self.path}


@dataclass
class _Piece:
    """Some rows of the `columns` that hold any number in them, or their offset in the file."""

    columns: np.ndarray
    n_rows: int
    dtype: np.dtype
    values: np.ndarray | int


@dataclass(frozen=True, eq=False)
class _Block:
    """A task that puts pieces together."""

    folder: _Folder | None
    pieces: Sequence[_Piece]
    columns: np.ndarray
    dtype: np.dtype

    @property
    def n_rows(self) -> int:
        return sum(piece.n_rows for piece in self.pieces)

    def __call__(self) -> np.ndarray:
        alike = (
            p.dtype == self.dtype and np.array_equal(p.columns, self.columns) for p in self.pieces
        )
        if self.folder and all(alike):
            # These pieces lie end to end as the block, so a pass over the table copies nothing.
            return self._rows(self.pieces[0], self.n_rows)
        block = np.empty((self.n_rows, len(self.columns)), self.dtype)
        start = 0
        for piece in self.pieces:
            rows, values = block[start : start + piece.n_rows], self._rows(piece, piece.n_rows)
            held = np.isin(self.columns, piece.columns)
            sources = np.searchsorted(piece.columns, self.columns[held])
            if held.all():
                rows[:] = values[:, sources]
            else:
                rows[:, ~held] = np.nan
                rows[:, held] = values[:, sources]
            start += piece.n_rows
        return block

    def _rows(self, first: _Piece, n_rows: int) -> np.ndarray:
        if isinstance(first.values, np.ndarray):
            return first.values
        assert self.folder
        shape = n_rows, len(first.columns)
        if not len(first.columns):
            return np.empty(shape)
        try:
            # Copy-on-write: a read-only array would compile the kernels a second time.
            return np.asarray(np.memmap(self.folder.rows, first.dtype, "c", first.values, shape))
        except FileNotFoundError as error:
            raise OSError(
                f"The parsed rows in {self.folder.path} cannot be reached. If workers run on "
                "other machines, give --spill-dir a folder that they share."
            ) from error


class Spill:
    """Collects a file's values and ids, batch by batch."""

    def __init__(self, memory: int, parent: str | None) -> None:
        self._room = memory
        self._parent = parent
        self._folder: _Folder | None = None
        self._pieces: list[_Piece] = []
        self._ids: list[pa.RecordBatch | str] = []
        self._written = 0

    def add(self, columns: np.ndarray, values: np.ndarray, ids: pa.RecordBatch | None) -> None:
        """Take values of shape (column, row) for the sorted positions `columns`."""
        self._pieces.append(_Piece(columns, values.shape[1], values.dtype, values.T))
        self._room -= values.nbytes
        if ids is not None:
            self._ids.append(ids)
            self._room -= ids.nbytes
        if self._room < 0:
            self._write()

    def _write(self) -> None:
        self._folder = self._folder or _Folder(self._parent)
        for number, piece in enumerate(self._pieces[self._written :], self._written):
            stem = os.path.join(self._folder.path, str(number))
            with open(self._folder.rows, "ab") as file:
                rows, piece.values = np.ascontiguousarray(piece.values), file.tell()
                file.write(rows.data)
            if self._ids:
                batch = self._ids[number]
                assert not isinstance(batch, str)
                with pa.ipc.new_file(f"{stem}.arrow", batch.schema) as writer:
                    writer.write(batch)
                self._ids[number] = f"{stem}.arrow"
        self._written = len(self._pieces)

    def discard(self) -> None:
        if self._folder:
            self._folder.remove()

    def ids(self) -> pa.Table:
        """Return the ids; those on disk are mapped, and take no memory until they are read."""
        batches = (_map(ids) if isinstance(ids, str) else ids for ids in self._ids)
        return pa.concat_tables(map(pa.table, batches), promote_options="permissive")

    def values(self, columns: Sequence[int], dtype: np.dtype) -> Any:
        """Return these columns: NumPy if the rows stayed in memory, and Dask if not."""
        positions = np.array(columns, np.intp)
        if not self._folder:
            return _Block(None, self._pieces, positions, dtype)()
        import dask.array as da

        rows_per_piece = max(piece.n_rows for piece in self._pieces)
        step = max(1, _BLOCK_BYTES // (rows_per_piece * max(1, len(columns)) * dtype.itemsize))
        blocks = [
            _Block(self._folder, self._pieces[start : start + step], positions, dtype)
            for start in range(0, len(self._pieces), step)
        ]
        name = f"read-table-{uuid.uuid4().hex}"
        graph = {(name, number, 0): (block,) for number, block in enumerate(blocks)}
        chunks = (tuple(block.n_rows for block in blocks), (len(columns),))
        return da.Array(graph, name, chunks, dtype=dtype)


def _map(path: str) -> pa.RecordBatch:
    with pa.memory_map(path) as mapped:
        return pa.ipc.open_file(mapped).get_batch(0)
