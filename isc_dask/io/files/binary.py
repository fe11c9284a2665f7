"""Read the formats that a library opens for us: Parquet, Excel, FCS, NumPy and Zarr."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from fsspec.core import OpenFile
from fsspec.implementations.local import LocalFileSystem

from isc_dask.extras import require
from isc_dask.io.files.cells import classify
from isc_dask.io.files.header import HEAD_ROWS, find_header
from isc_dask.io.files.locations import natural_order
from isc_dask.io.files.source import BATCH_CELLS, Options, Source, batches_of
from isc_dask.io.inputs import as_table
from isc_dask.model.table import Table
from isc_dask.model.text import listing


def _contents(file: OpenFile) -> io.BytesIO:
    with file as stream:
        return io.BytesIO(stream.read())


def read_parquet(file: OpenFile, options: Options) -> Source:
    """Read one file, or a folder of part files as one table."""
    paths = [file.path]
    if file.fs.isdir(file.path):
        found = (path for path in file.fs.find(file.path) if path.endswith((".parquet", ".pq")))
        paths = sorted(found, key=natural_order)
        if not paths:
            raise ValueError("This folder is no Zarr or Parquet store. Use a glob: 'FOLDER/*.csv'.")
    with file.fs.open(paths[0]) as stream:
        names = pa.parquet.read_schema(stream).names

    def batches() -> Iterator[list[pa.Array]]:
        for path in paths:
            with file.fs.open(path) as stream:
                part = pa.parquet.ParquetFile(stream, pre_buffer=False)
                if part.schema_arrow.names != names:
                    raise ValueError(f"{path} has other columns than {paths[0]}.")
                for batch in part.iter_batches(max(1000, BATCH_CELLS // len(names))):
                    yield batch.columns

    return Source(names, batches())


def read_excel(file: OpenFile, options: Options) -> Source:
    calamine = require("python_calamine", "excel")
    try:
        book = calamine.CalamineWorkbook.from_filelike(_contents(file))
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
    except calamine.CalamineError as error:
        raise ValueError(f"This is not a readable workbook: {error}.") from error
    filled = [name for name, sheet in sheets.items() if sheet.start is not None]
    if not filled:
        raise ValueError("The table has no rows.")
    tables = [name for name in filled if _has_numbers(sheets[name])] or filled
    chosen = tables[0] if options.sheet is None and len(tables) == 1 else options.sheet
    if chosen not in filled:
        raise ValueError(f"Choose a sheet with --sheet: {listing(filled)}.")
    decimal = options.decimal or "."
    cells = sheets[chosen].to_python(skip_empty_area=False)[options.skip_rows :]
    rows = [[_as_text(cell, decimal) for cell in row] for row in cells]
    header = find_header(rows[:HEAD_ROWS], options)
    batches = batches_of(rows[header.n_rows :], len(header.names))
    return Source(header.names, batches, notes=header.notes, decimal=decimal, has_blank_rows=True)


def _has_numbers(sheet: Any) -> bool:
    cells = [str(cell) for row in sheet.to_python(nrows=HEAD_ROWS) for cell in row]
    return bool(classify(pa.array(cells, pa.string()), ())[0].any())


def _as_text(cell: Any, decimal: str) -> str:
    """Write a cell as text, as a column of a sheet may mix numbers with words."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(cell)


def read_fcs(file: OpenFile, options: Options) -> Source:
    flowio = require("flowio", "fcs")
    contents = _contents(file)
    try:
        sample = flowio.FlowData(contents)
        events = sample.as_array()
    except Exception as error:  # a damaged file raises whatever its parser meets first
        raise ValueError(f"This is not a readable FCS file: {error}") from error
    return Source(sample.pnn_labels, [[pa.array(channel) for channel in events.T]])


def read_numpy(file: OpenFile, options: Options) -> Table:
    if isinstance(file.fs, LocalFileSystem) and not file.compression:
        loaded = np.load(file.path, mmap_mode="r")
    else:
        loaded = np.load(_contents(file))
    if isinstance(loaded, np.ndarray):
        return as_table(loaded)
    with loaded:
        return as_table(loaded[_only_array(loaded.files)])


def read_zarr(file: OpenFile, options: Options) -> Table:
    import zarr

    local = isinstance(file.fs, LocalFileSystem)
    node = zarr.open(file.path if local else file.full_name, mode="r")
    if isinstance(node, zarr.Group):
        return as_table(node[_only_array([key for key, array in node.arrays() if array.ndim == 2])])
    return as_table(node)


def _only_array(names: Sequence[str]) -> str:
    if len(names) != 1:
        raise ValueError(f"Expected one 2D array, found {listing(sorted(names)) or 'none'}.")
    return names[0]
