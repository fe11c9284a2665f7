"""What a file reader is given, and what it hands back."""

import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import pyarrow as pa
from fsspec.core import OpenFile

from isc_dask.io.columns import check_unique, check_width
from isc_dask.model.text import listing

BATCH_CELLS = 500_000
MAX_LINE = 2_000_000


@dataclass(frozen=True)
class Options:
    """The options of `read_table`, and the bytes of one file's values that may stay in memory."""

    columns: tuple[str, ...] | None
    exclude: tuple[str, ...]
    id: str | None
    missing: tuple[str, ...]
    separator: str | None
    decimal: str | None
    header: int | None
    skip_rows: int | None
    encoding: str
    sheet: str | None
    spill_dir: str | None
    memory: int


@dataclass(frozen=True)
class Source:
    """A file as a stream of batches, each a list of Arrow columns.

    A blank name is an unnamed column. `declared` gives the columns that the file itself says
    are not numeric, with the reason. `decimal` is the format's decimal mark, if it has one, and
    `point_may_group` says that 1.234 alone does not show it. Rows without any cell are dropped
    if `has_blank_rows`.
    """

    names: Sequence[str]
    batches: Iterable[Sequence[pa.Array]]
    declared: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    decimal: str | None = None
    point_may_group: bool = False
    has_blank_rows: bool = False


def clean_name(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def column_names(labels: Sequence[str]) -> list[str]:
    """Tidy a file's column names, and call unnamed columns by their position."""
    check_width(len(labels))
    names = [clean_name(label) or f"x{position}" for position, label in enumerate(labels)]
    check_unique(names)
    return names


def requested(names: Sequence[str], named: bool, options: Options) -> set[str] | None:
    """Return the columns to read by name, or None if all numeric ones are needed.

    A model and a file of which only one has names are matched by count, as in `as_table`.
    """
    if options.id is not None and options.id not in names:
        raise ValueError(f"There is no id column {options.id!r}. The file has {listing(names)}.")
    if options.columns is None:
        return None
    wanted = set(options.columns)
    if not named:
        return wanted if wanted <= set(names) else None
    positions = all(re.fullmatch(r"x\d+", name) for name in wanted)
    return None if positions and wanted.isdisjoint(names) else wanted


def batches_of(rows: Iterable[Sequence[str]], width: int) -> Iterator[list[pa.Array]]:
    """Turn rows of text into batches."""
    rows = iter(rows)
    while batch := list(islice(rows, BATCH_CELLS // width)):
        yield [pa.array(column, pa.string()) for column in zip(*batch, strict=True)]


def text_lines(file: OpenFile, encoding: str) -> Iterator[str]:
    """Yield a file's lines, and refuse an endless one without reading it all."""
    with file as stream:
        text = io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding)
        while line := text.readline(MAX_LINE + 1):
            if len(line) > MAX_LINE:
                raise ValueError(f"A line is longer than the limit of {MAX_LINE:,} characters.")
            yield line
