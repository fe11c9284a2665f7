"""Read CSV and TSV: DuckDB works out the separator, and Arrow splits the rows."""

import csv
import re
import tempfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.csv
from fsspec.core import OpenFile

from isc_dask.io.columns import check_width
from isc_dask.io.files.header import HEAD_ROWS, find_header
from isc_dask.io.files.source import Options, Source, text_lines

_BLOCK_BYTES = 2 * 2**20  # holds the longest line allowed
_HEAD_CHARACTERS = 2**20
_LEAST_HEAD_LINES = 10
_QUOTED = re.compile(r'"[^"]*"')
_DECIMAL_COMMA = re.compile(r"(?<![\d,])\d+,\d+(?![\d,])")


def read_delimited(file: OpenFile, options: Options) -> Source:
    skipped = options.skip_rows or 0
    lines = _head(file, options)
    separator = options.separator or _separator(lines)
    reader = csv.reader(lines, delimiter=separator)
    try:
        rows = [(row, reader.line_num) for row in reader]
    except csv.Error as error:
        raise ValueError(f"Line {skipped + reader.line_num} cannot be read: {error}.") from error
    if separator != " ":
        _refuse_late_quotes(rows, lines, separator, skipped)
    header = find_header([row for row, _ in rows], options)
    if header.n_rows >= len(rows):
        raise ValueError("The table has no rows.")
    skipped += rows[header.n_rows - 1][1] if header.n_rows else 0
    return Source(
        header.names,
        _batches(file, separator, len(header.names), skipped, options.encoding),
        notes=header.notes,
        point_may_group=separator == ";",
        has_blank_rows=True,
    )


def _refuse_late_quotes(
    rows: Sequence[tuple[list[str], int]], lines: Sequence[str], separator: str, skipped: int
) -> None:
    """Arrow splits `1, "a, b"` into three fields, which would shift the columns."""
    meant = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for (row, number), meant_row in zip(rows, meant, strict=False):
        if len(row) != len(meant_row):
            raise ValueError(
                f"Line {skipped + number} has a space before a quoted field that holds "
                f"{separator!r}. Remove the spaces after separators."
            )


def _head(file: OpenFile, options: Options) -> list[str]:
    lines: list[str] = []
    size = 0
    start = options.skip_rows or 0
    for line in islice(text_lines(file, options.encoding), start, start + HEAD_ROWS):
        lines.append(line)
        size += len(line)
        if size > _HEAD_CHARACTERS and len(lines) >= _LEAST_HEAD_LINES:
            break
    return lines


def _separator(lines: Sequence[str]) -> str:
    lines = [line for line in lines if line.strip()]
    if not lines:
        raise ValueError("The table has no rows.")
    check_width(1 + max(map(lines[-1].count, ",;\t|")))  # DuckDB is slow to refuse these
    # DuckDB takes the mark that gives most columns, which in 1,5;2,5 is the decimal comma.
    data = [_QUOTED.sub("", line) for line in lines[len(lines) // 2 :]]
    if not any("," in _DECIMAL_COMMA.sub("", line) for line in data):
        for mark in ";\t":
            if mark in data[0] and len({line.count(mark) for line in data}) == 1:
                return mark
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as connection:
        sample = Path(folder, "head.csv")
        sample.write_text("".join(lines), encoding="utf-8", newline="\n")
        try:
            return connection.execute(
                "SELECT Delimiter FROM sniff_csv(?, all_varchar = true, null_padding = true, "
                "strict_mode = false)",
                [str(sample)],
            ).fetchall()[0][0]
        except duckdb.Error as error:
            raise ValueError("The separator is unclear: give it with --separator.") from error


def _batches(
    file: OpenFile, separator: str, width: int, skipped: int, encoding: str
) -> Iterator[list[pa.Array]]:
    ragged = []

    def on_ragged_row(row: pa.csv.InvalidRow) -> str:
        if not row.text.replace(separator, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(position) for position in range(width)]
    last = ""
    with file as stream:
        try:
            reader = pa.csv.open_csv(
                stream,
                pa.csv.ReadOptions(
                    use_threads=False,  # or errors have no row number
                    block_size=_BLOCK_BYTES,
                    skip_rows=skipped,
                    column_names=names,
                    encoding=encoding,
                ),
                pa.csv.ParseOptions(
                    delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged_row
                ),
                pa.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
            for batch in reader:
                if len(batch):
                    last = batch.column(width - 1)[-1].as_py() or ""
                    yield batch.columns
        except pa.ArrowInvalid as error:
            raise _explain(error, ragged) from error
    # Arrow lets an open quote swallow the rest of the file.
    if last.endswith(("\n", "\r")) or ("\n" in last and last.count(separator) >= width - 1 > 0):
        raise ValueError(f"The quote before {last[:40]!r} is never closed.")


def _explain(error: pa.ArrowInvalid, ragged: Sequence[pa.csv.InvalidRow]) -> ValueError:
    if ragged:
        row = ragged[0]
        return ValueError(
            f"Row {row.number} has {row.actual_columns} field(s), not {row.expected_columns}: "
            f"{row.text[:60]!r}. Correct it, or give --separator or --skip-rows."
        )
    if "UTF8" in str(error):
        return UnicodeError()
    if "straddl" in str(error):
        return ValueError("A line is too long, or a quote is never closed.")
    return ValueError(str(error))
