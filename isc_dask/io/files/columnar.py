"""Read Parquet and Feather, with what pandas, Dask and Spark write beside the columns."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
from fsspec.core import OpenFile

from isc_dask.io import verdicts
from isc_dask.io.files.locations import natural_order
from isc_dask.io.files.source import BATCH_CELLS, Options, Source, clean_name, column_names

PARQUET = (".parquet", ".pq", ".parq")
# Their folders also hold the files of rows that were deleted or replaced.
_TABLE_FORMATS = {"_delta_log/*": "Delta Lake", ".hoodie/*": "Hudi", "*.metadata.json": "Iceberg"}
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


def read_feather(file: OpenFile, options: Options) -> Source:
    with file as stream:
        is_stream = stream.read(4) == b"\xff" * 4
        stream.seek(0)
        table = (
            pa.ipc.open_stream(stream).read_all() if is_stream else pa.feather.read_table(stream)
        )
    return table_source(table)


def table_source(table: pa.Table) -> Source:
    batches = table.to_batches(_batch_rows(table.column_names))
    source = _source(table.schema, (), (batch.columns for batch in batches))
    return _with_range_index(source, table.schema, len(table))


def read_parquet(file: OpenFile, options: Options) -> Source:
    """Read one file, or a folder of part files as one table."""
    if not file.fs.isdir(file.path):
        with file as stream:
            first = pa.parquet.ParquetFile(stream)
        schema = first.schema_arrow
        source = _source(schema, (), _batches({file: {}}, schema.names, ()))
        return _with_range_index(source, schema, first.metadata.num_rows)
    parts = _parts(file)
    with next(iter(parts)) as stream:
        schema = pa.parquet.read_schema(stream)
    keys = list({key: 0 for each in parts.values() for key in each if key not in schema.names})
    return _source(schema, keys, _batches(parts, schema.names, keys))


def _parts(folder: OpenFile) -> dict[OpenFile, dict[str, str | None]]:
    """The part files that Spark would read, each with the keys in its folders' names."""
    root, parts = folder.path.rstrip("/"), {}
    for path in sorted(folder.fs.find(root), key=natural_order):
        inner = PurePosixPath(path.removeprefix(root).lstrip("/"))
        for pattern, name in _TABLE_FORMATS.items():
            if inner.match(pattern):
                raise ValueError(
                    f"This is a table in {name}'s format, whose files also hold deleted rows. "
                    f"Export it to plain Parquet with {name}'s own library."
                )
        hidden = any(step.startswith(("_", ".")) and "=" not in step for step in inner.parts)
        part = OpenFile(folder.fs, path)
        if not hidden and (inner.suffix.lower() in PARQUET or _is_parquet(part)):
            pairs = (step.split("=", 1) for step in inner.parent.parts if "=" in step)
            parts[part] = {unquote(k): None if v == _NO_KEY else unquote(v) for k, v in pairs}
    if not parts:
        raise ValueError("This folder is no Zarr or Parquet store. Use a glob: 'FOLDER/*.csv'.")
    return parts


def _is_parquet(file: OpenFile) -> bool:
    return file.fs.cat_file(file.path, start=0, end=4) == b"PAR1"


def _batch_rows(names: Sequence[str]) -> int:
    return max(1000, BATCH_CELLS // max(len(names), 1))


def _batches(
    parts: dict[OpenFile, dict[str, str | None]], names: Sequence[str], keys: Sequence[str]
) -> Iterator[list[pa.Array]]:
    for file, values in parts.items():
        with file as stream:
            part = pa.parquet.ParquetFile(stream, pre_buffer=False)
            if sorted(part.schema_arrow.names) != sorted(names):
                raise ValueError(
                    f"{file.path} has other columns than {next(iter(parts)).path}. "
                    "To read files as sites, with columns matched by name, use a glob."
                )
            for batch in part.iter_batches(_batch_rows(names)):
                same = (pa.scalar(values.get(key), pa.string()) for key in keys)
                yield [*batch.select(names).columns, *(pa.repeat(one, len(batch)) for one in same)]


def _source(schema: pa.Schema, keys: Sequence[str], batches: Iterable[list[pa.Array]]) -> Source:
    """Pandas' metadata tells an index, periods and categories from plain integers."""
    pandas: dict[str, Any] = schema.pandas_metadata or {}
    declared, ids = {}, []
    for column in pandas.get("columns", ()):
        name = clean_name(str(column.get("field_name", column["name"])))
        if column.get("field_name") in pandas["index_columns"]:
            declared[name] = verdicts.ID
            ids += [name] * (not name.startswith("__"))
        elif str(column["numpy_type"]).startswith("period"):
            declared[name] = verdicts.DATES
        elif column["pandas_type"] == "categorical":
            declared[name] = verdicts.CATEGORIES
    names = [*schema.names, *keys]
    present = set(column_names(names))
    return Source(names, batches, declared, ids=[name for name in ids if name in present])


def _with_range_index(source: Source, schema: pa.Schema, n_rows: int) -> Source:
    """Pandas keeps an index of evenly spaced ids in the metadata alone."""
    index = next(iter((schema.pandas_metadata or {}).get("index_columns", ())), None)
    if not isinstance(index, dict) or not index["name"] or index["name"] in source.names:
        return source
    ids = range(index["start"], index["stop"], index["step"])
    if len(ids) != n_rows:
        return source

    def batches(rest: range) -> Iterator[list[pa.Array]]:
        for batch in source.batches:
            own, rest = rest[: len(batch[0])], rest[len(batch[0]) :]
            yield [*batch, pa.array(np.arange(own.start, own.stop, own.step))]

    name = clean_name(str(index["name"]))
    declared = {**source.declared, name: verdicts.ID}
    return Source([*source.names, name], batches(ids), declared, ids=[name])
