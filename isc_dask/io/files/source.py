"""What a file reader is given, and what it hands back."""

import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import pyarrow as pa
from fsspec.core import OpenFile

from isc_dask.io.columns import check_unique, check_width
from isc_dask.io.verdicts import Verdict
from isc_dask.model.reading import Reading
from isc_dask.model.text import listing

BATCH_CELLS = 500_000
MAX_LINE = 2_000_000


@dataclass(frozen=True)
class Options:
    """The options of `read_table`, and the bytes of one file's values that may stay in memory.

    `categories` are a model's, which are read as levels whatever they look like.
    """

    columns: tuple[str, ...] | None
    exclude: tuple[str, ...]
    id: tuple[str, ...]
    separator: str | None
    decimal: str | None
    header: int | None
    skip_rows: int | None
    encoding: str
    sheet: str | None
    keep_time: bool
    spill_dir: str | None
    memory: int
    reading: Reading
    categories: tuple[str, ...] = ()

    @property
    def missing(self) -> tuple[str, ...]:
        return self.reading.missing


@dataclass(frozen=True)
class Source:
    """A file as a stream of batches, each a list of Arrow columns.

    A blank name is an unnamed column. `declared` gives the columns that the file itself says
    are no measurements, and `ids` those that it says identify rows. `notes` may grow as the
    batches are read. `cofactors` and `detectors` are as in `Reading`.

    `decimal` is the format's decimal mark, if it has one, and `point_may_group` says that 1.234
    alone does not show it. Rows without any cell are dropped if `has_blank_rows`.
    """

    names: Sequence[str]
    batches: Iterable[Sequence[pa.Array]]
    declared: Mapping[str, Verdict] = field(default_factory=dict)
    notes: Sequence[str] = ()
    ids: Sequence[str] = ()
    cofactors: Mapping[str, float] = field(default_factory=dict)
    detectors: Mapping[str, str] = field(default_factory=dict)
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


def by_column(options: Options, reading: Reading, columns: Collection[str]) -> Options:
    """Turn the detectors that options name into the columns that they measured."""

    def meant(names: Iterable[str]) -> tuple[str, ...]:
        return tuple({one: 0 for name in names for one in reading.columns_called(name, columns)})

    if not reading.detectors:
        return options
    wanted = None if options.columns is None else meant(options.columns)
    return replace(options, columns=wanted, exclude=meant(options.exclude), id=meant(options.id))


def check_ids(names: Sequence[str], options: Options) -> None:
    if absent := [name for name in options.id if name not in names]:
        raise ValueError(f"There is no id column {listing(absent)}. The file has {listing(names)}.")


def requested(names: Sequence[str], named: bool, options: Options) -> set[str] | None:
    """Return the columns to read by name, or None if all numeric ones are needed.

    A model and a file of which only one has names are matched by count, as in `as_table`.
    """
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


def contents(file: OpenFile) -> io.BytesIO:
    with file as stream:
        return io.BytesIO(stream.read())


def choose_sheet(names: Sequence[str], options: Options, noun: str) -> int:
    """The position of the only table in a file, or of the one that was named or numbered."""
    if options.sheet is None and len(names) == 1:
        return 0
    for choices in (names, [str(number + 1) for number in range(len(names))]):
        if options.sheet in choices:
            return choices.index(options.sheet)
    raise ValueError(f"Choose a {noun} with --sheet: {listing(names)}.")


def text_lines(file: OpenFile, encoding: str) -> Iterator[str]:
    """Yield a file's lines, and refuse an endless one without reading it all."""
    with file as stream:
        text = io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding)
        while line := text.readline(MAX_LINE + 1):
            if len(line) > MAX_LINE:
                raise ValueError(f"A line is longer than the limit of {MAX_LINE:,} characters.")
            yield line
