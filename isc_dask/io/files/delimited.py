"""Read CSV, TSV and tables whose columns are set apart by spaces."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from fsspec.core import OpenFile

from isc_dask.io.files.cells import classify
from isc_dask.io.files.dialect import (
    WHITESPACE,
    find_separator,
    is_comment,
    split_at_spaces,
    usual_width,
)
from isc_dask.io.files.header import HEAD_ROWS, find_header
from isc_dask.io.files.quotes import refuse_late_quotes, swallowed_rows
from isc_dask.io.files.source import Options, Source, batches_of, text_lines

_BLOCK_BYTES = 2 * 2**20  # holds the longest line allowed
_HEAD_CHARACTERS = 2**20
_LEAST_HEAD_LINES = 10
_REMARK = r"^\s*#+(\s|$)"  # unlike #12 or #ff0000, hardly a cell of data


def read_delimited(file: OpenFile, options: Options) -> Source:
    skipped = options.skip_rows or 0
    lines = _head(file, options)
    separator = options.separator or find_separator(lines)
    rows = _head_rows(lines, separator, skipped)
    header = find_header([row for row, _ in rows], options)
    if header.n_rows >= len(rows):
        raise ValueError("The table has no rows.")
    skipped += rows[header.n_rows - 1][1] if header.n_rows else 0
    body = _Body(file, options.encoding, separator, len(header.names), skipped, [*header.notes])
    return Source(
        header.names,
        body.batches(),
        notes=body.notes,
        point_may_group=separator == ";",
        has_blank_rows=True,
    )


def _head(file: OpenFile, options: Options) -> list[str]:
    lines: list[str] = []
    size = n_rows = 0
    for line in islice(text_lines(file, options.encoding), options.skip_rows, None):
        lines.append(line)
        size += len(line)
        n_rows += not re.match(_REMARK, line)
        if n_rows == HEAD_ROWS or (size > _HEAD_CHARACTERS and len(lines) >= _LEAST_HEAD_LINES):
            break
    return lines


def _head_rows(lines: list[str], separator: str, skipped: int) -> list[tuple[list[str], int]]:
    """Each row with its last line. A comment is left empty, unless it may hold the names."""
    if separator == WHITESPACE:
        rows = [(_spaced_head_row(line), number) for number, line in enumerate(lines, start=1)]
    else:
        refuse_late_quotes([line for line in lines if not is_comment(line)], separator)
        reader = csv.reader(lines, delimiter=separator)
        try:
            rows = [(row, reader.line_num) for row in reader]
        except csv.Error as error:
            line = skipped + reader.line_num
            raise ValueError(f"Line {line} cannot be read: {error}.") from error
    filled = [row for row, _ in rows if any(map(str.strip, row))]
    if not any(is_comment(row[0]) for row in filled):
        return rows
    width = usual_width([row for row in filled if not is_comment(row[0])] or filled)
    for row in filled:
        if re.match(_REMARK, row[0]):
            cells = pa.array([row[0].lstrip("# "), *row[1:]])
            if len(row) != width or classify(cells, ())[0].any() or not re.search(r"\w", str(row)):
                row.clear()
        elif is_comment(row[0]) and len(row) != width:
            row.clear()
    return rows


def _spaced_head_row(line: str) -> list[str]:
    if not is_comment(line):
        return split_at_spaces(line)
    first, *others = split_at_spaces(line.lstrip().lstrip("#")) or [""]
    return [f"# {first}", *others]


class _Body:
    """The rows below the header, without the comments."""

    def __init__(
        self,
        file: OpenFile,
        encoding: str,
        separator: str,
        width: int,
        skipped: int,
        notes: list[str],
    ) -> None:
        self.file, self.encoding, self.separator = file, encoding, separator
        self.width, self.skipped, self.notes = width, skipped, notes
        self.n_comments = 0
        self.ragged: pa.csv.InvalidRow | None = None

    def batches(self) -> Iterator[list[pa.Array]]:
        if self.separator == WHITESPACE:
            yield from batches_of(self._spaced_rows(), self.width)
        else:
            for batch in self._parsed():
                if (start := swallowed_rows(batch.columns, self.separator)) is not None:
                    raise self._open_quote(start)
                yield self._without_remarks(batch).columns
        if self.n_comments:
            self.notes.append(f"Passed over {self.n_comments:,} comment line(s).")

    def _lines(self) -> Iterable[tuple[int, str]]:
        return islice(enumerate(text_lines(self.file, self.encoding), 1), self.skipped, None)

    def _spaced_rows(self) -> Iterator[list[str]]:
        for number, line in self._lines():
            if "#" in line and is_comment(line):
                self.n_comments += 1
            elif len(row := split_at_spaces(line)) == self.width:
                yield row
            elif row:
                raise self._uneven(number, len(row), line.strip())

    def _parsed(self) -> Iterator[pa.RecordBatch]:
        names = [str(position) for position in range(self.width)]
        with self.file as stream:
            try:
                yield from pa.csv.open_csv(
                    stream,
                    pa.csv.ReadOptions(
                        use_threads=False,  # or errors have no row number
                        block_size=_BLOCK_BYTES,
                        skip_rows=self.skipped,
                        column_names=names,
                        encoding=self.encoding,
                    ),
                    pa.csv.ParseOptions(
                        delimiter=self.separator,
                        newlines_in_values=True,
                        invalid_row_handler=self._on_ragged_row,
                    ),
                    pa.csv.ConvertOptions(
                        column_types=dict.fromkeys(names, pa.string()),
                        null_values=[""],
                        strings_can_be_null=True,
                    ),
                )
            except pa.ArrowInvalid as error:
                raise self._explain(error) from error

    def _on_ragged_row(self, row: pa.csv.InvalidRow) -> str:
        if not row.text.replace(self.separator, "").strip():
            return "skip"
        like_a_row = re.match(rf"#\w+{re.escape(self.separator)}", row.text)
        if is_comment(row.text) and not like_a_row and len(row.text.splitlines()) == 1:
            self.n_comments += 1
            return "skip"
        self.ragged = row
        return "error"

    def _without_remarks(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Drop the comments that happen to have as many fields as a row, and hold no number."""
        if not pc.any(pc.starts_with(batch[0], "#")).as_py():
            return batch
        marked = pc.match_substring_regex(batch[0], _REMARK).fill_null(False)
        remarks = marked.to_numpy(zero_copy_only=False)
        rest = batch.filter(marked).columns[1:]
        remarks[remarks] = ~np.any([classify(column, ())[0] for column in rest], axis=0)
        self.n_comments += int(remarks.sum())
        return batch.filter(~remarks)

    def _explain(self, error: pa.ArrowInvalid) -> ValueError:
        if row := self.ragged:
            first, *others = row.text.splitlines()
            if first.count('"') % 2 and _has_row(others, self.separator, self.width):
                return self._open_quote(first.rpartition('"')[2])
            return self._uneven(row.number, row.actual_columns, row.text)
        if "UTF8" in str(error):
            return UnicodeError()
        if "straddl" in str(error):
            return ValueError("A line is too long, or a quote is never closed.")
        return ValueError(str(error))

    def _uneven(self, number: int, n_fields: int, text: str) -> ValueError:
        return ValueError(
            f"Row {number} has {n_fields} field(s), not {self.width}: {text[:60]!r}. "
            "Correct it, or give --separator or --skip-rows."
        )

    def _open_quote(self, start: str) -> ValueError:
        ending = self.separator + '"' + start.replace('"', '""') + "\n"
        lines = (at for at, line in self._lines() if (self.separator + line).endswith(ending))
        return ValueError(
            f"The quote before {start[:40]!r} in line {next(lines, '?')} is never closed in its "
            "row, and swallows the next rows. Remove it or close it."
        )


def _has_row(lines: Sequence[str], separator: str, width: int) -> bool:
    return any(line.count(separator) == width - 1 for line in lines)
