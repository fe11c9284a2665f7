"""Write one labelled row per input row, or the labels' profile, as CSV or Parquet."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from isc_dask.io.outputs import Location, check_output_file, replacing_file
from isc_dask.model.table import Table

_SEPARATORS = {".csv": ",", ".csv.gz": ",", ".tsv": "\t", ".tsv.gz": "\t"}
_PARQUET = (".parquet", ".pq")
_ROWS_AT_ONCE = 250_000
_BLOCKS_AT_ONCE = 16
_SCORES = ("probability", "score", "most_unusual")
_DECIMALS = 4
_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_NEGATIVE_NUMBER = r"^-\d+(\.\d+)?$"


def check_table_path(path: Location, what: str, *, overwrite: bool = False) -> None:
    """Raise what writing a table would about this path, so that a long fit is not wasted."""
    if not Path(path).name.lower().endswith((*_SEPARATORS, *_PARQUET)):
        raise ValueError(f"The {what} file must end in .csv, .tsv, .csv.gz or .parquet: {path}")
    check_output_file(path, overwrite=overwrite)


def write_labels(
    table: Table, labels: Any, path: Location, *, overwrite: bool = False, scores: Any = None
) -> None:
    """Write the table's id columns and site, where it has them, and `label`.

    `labels` is a NumPy or Dask array with one label per row of all parts, in order. It is
    computed a few blocks at a time. The file appears whole or not at all.

    `scores` is (rows, 3): the label's probability, the row's score, and the index of its most
    unusual column. It may be a Dask array too.
    """
    _write_table(_labelled_rows(table, labels, scores), path, "labels", overwrite)


def write_profile(profile: Any, path: Location, *, overwrite: bool = False) -> None:
    """Write a data frame in the same formats."""
    rows = pa.Table.from_pandas(profile, preserve_index=False)
    _write_table(iter([rows]), path, "profile", overwrite)


def _write_table(pieces: Iterator[pa.Table], path: Location, what: str, overwrite: bool) -> None:
    check_table_path(path, what, overwrite=overwrite)
    name = Path(path).name.lower()
    separator = next((mark for end, mark in _SEPARATORS.items() if name.endswith(end)), None)
    with replacing_file(path, overwrite=overwrite) as draft:
        _write(pieces, draft, separator, name.endswith(".gz"))


def _write(pieces: Iterator[pa.Table], path: Path, separator: str | None, gzip: bool) -> None:
    with ExitStack() as stack:
        sink = stack.enter_context(pa.output_stream(path, "gzip" if gzip else None))
        writer = None
        for piece in pieces if separator is None else map(_for_spreadsheets, pieces):
            if writer is None:
                writer = stack.enter_context(_writer(sink, piece.schema, separator))
            writer.write_table(piece)


def _writer(sink: pa.NativeFile, schema: pa.Schema, separator: str | None) -> Any:
    if separator is None:
        return pa.parquet.ParquetWriter(sink, schema)
    return pa.csv.CSVWriter(sink, schema, write_options=pa.csv.WriteOptions(delimiter=separator))


def _blocks(by_row: Any) -> Iterator[np.ndarray]:
    if not hasattr(by_row, "dask"):
        yield np.asarray(by_row)
        return
    for start in range(0, by_row.numblocks[0], _BLOCKS_AT_ONCE):
        yield by_row.blocks[start : start + _BLOCKS_AT_ONCE].compute()


def _n_rows(values: Any) -> int:
    unknown = np.isnan(values.shape[0])
    return len(values.copy().compute_chunk_sizes() if unknown else values)


def _ids(table: Table, name: str) -> pa.ChunkedArray:
    chunks = [chunk for part in table.parts for chunk in part.ids[name].chunks]
    kind = chunks[0].type
    if pa.types.is_dictionary(kind) or any(chunk.type != kind for chunk in chunks):
        chunks = [chunk.cast(pa.string()) for chunk in chunks]
    return pa.chunked_array(chunks)


def _score_columns(scores: np.ndarray, names: pa.Array) -> dict[str, Any]:
    probabilities, totals = scores[:, :2].round(_DECIMALS).T
    return dict(
        zip(_SCORES, (probabilities, totals, names.take(scores[:, 2].astype(int))), strict=True)
    )


def _labelled_rows(table: Table, labels: Any, scores: Any) -> Iterator[pa.Table]:
    ends = np.cumsum([_n_rows(part.values) for part in table.parts])
    sites = pa.array([part.site for part in table.parts], pa.string())
    ours = {"label"} if sites.null_count else {"label", "site"}
    ours |= set(() if scores is None else _SCORES)
    ids, names = {}, pa.array(table.columns, pa.string())
    for name in table.id_columns:
        heading = name
        while heading in ours or (heading != name and heading in table.id_columns):
            heading = f"input_{heading}"
        ids[heading] = _ids(table, name)
    done, scored, waiting = 0, _blocks(scores), np.zeros((0, len(_SCORES)))
    for block in _blocks(labels):
        if done + len(block) > ends[-1]:
            raise ValueError(f"There are more labels than the table's {ends[-1]:,} rows.")
        for start in range(0, len(block), _ROWS_AT_ONCE):
            piece = block[start : start + _ROWS_AT_ONCE]
            columns = {name: cells.slice(done, len(piece)) for name, cells in ids.items()}
            if not sites.null_count:
                rows = np.arange(done, done + len(piece))
                columns["site"] = sites.take(np.searchsorted(ends, rows, side="right"))
            columns["label"] = piece.astype(np.int64)
            if scores is not None:
                while len(waiting) < len(piece):  # their blocks need not be the labels'
                    waiting = np.concatenate([waiting, next(scored)])
                columns |= _score_columns(waiting[: len(piece)], names)
                waiting = waiting[len(piece) :]
            yield pa.table(columns)
            done += len(piece)
    if done != ends[-1]:
        raise ValueError(f"There are {done:,} labels for {ends[-1]:,} rows.")


def _for_spreadsheets(piece: pa.Table) -> pa.Table:
    columns = [
        column if pa.types.is_primitive(column.type) else _escape(column.cast(pa.string()))
        for column in piece.columns
    ]
    return pa.table(columns, _escape(pa.array(piece.column_names)).to_pylist())


def _escape(texts: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    runs = pc.and_not(
        pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NEGATIVE_NUMBER)
    )
    return pc.if_else(runs, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)
