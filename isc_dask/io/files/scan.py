"""Go through a file's batches once, and decide which columns are numbers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from isc_dask.io import verdicts
from isc_dask.io.files.cells import Notation, resemble_numbers
from isc_dask.io.files.source import (
    Options,
    Source,
    by_column,
    check_ids,
    column_names,
    requested,
)
from isc_dask.io.files.spill import Spill
from isc_dask.io.placeholders import blank_out
from isc_dask.io.verdicts import Contents, Verdict
from isc_dask.model.table import Part, Table

_LONG_INTEGER = re.compile(r"-?\d{16,}")  # more digits than a float64 is sure to keep
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)
_SINGLE = pa.float32()
_Batch = TypeVar("_Batch")


def scan(source: Source, options: Options) -> Table:
    spill = Spill(options.memory, options.spill_dir)
    try:
        columns = _Columns(source, options)
        # Three threads: one splits rows into cells, one reads the numbers, and this one writes.
        # They end here: left to the garbage collector after an error, their end can deadlock.
        with ThreadPoolExecutor(1) as splitter, ThreadPoolExecutor(1) as reader:
            batches = filter(
                None, map(columns.without_blank_rows, _ahead(source.batches, splitter))
            )
            numbers = ((*columns.read(batch), columns.ids(batch)) for batch in batches)
            for positions, values, ids in _ahead(numbers, reader):
                spill.add(positions, values, ids)
        return columns.table(spill)
    except BaseException:
        spill.discard()
        raise


def _ahead(batches: Iterable[_Batch], pool: ThreadPoolExecutor) -> Iterator[_Batch]:
    """Make the next batch on another thread while this one is used."""
    batches = iter(batches)
    coming = pool.submit(next, batches, None)
    while (batch := coming.result()) is not None:
        coming = pool.submit(next, batches, None)
        yield batch


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _by_type(kind: pa.DataType) -> Verdict | None:
    """Say why a column of this type holds no numbers, unless it may."""
    numeric = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    if _is_text(kind) or pa.types.is_null(kind) or any(test(kind) for test in numeric):
        return None
    if pa.types.is_dictionary(kind):
        return verdicts.CATEGORIES
    return verdicts.DATES if pa.types.is_temporal(kind) else Verdict(f"of type {kind}")


def _floats(column: pa.Array) -> np.ndarray:
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string())  # the direct cast does not round correctly
    if not pa.types.is_floating(column.type):
        column = column.cast(pa.float64(), safe=False)
    return column.to_numpy(zero_copy_only=False)


def _has_values(column: pa.Array) -> bool:
    if _is_text(column.type):
        return bool(pc.any(pc.not_equal(column.cast(pa.string()), "")).as_py())
    return column.null_count < len(column)


def _joined(batch: Sequence[pa.Array], positions: Iterable[int]) -> pa.Array:
    """Lay text columns end to end, so that a wide table costs no more calls than a narrow one."""
    columns = [batch[position] for position in positions]
    texts = [each if each.type == pa.string() else each.cast(pa.string()) for each in columns]
    return pa.concat_arrays(texts or [pa.array([], pa.string())])


class _Columns:
    """Counts what each column holds, so that the verdict rests on every row."""

    def __init__(self, source: Source, options: Options) -> None:
        self.source = source
        self.names = column_names(source.names)
        self.named = any(name.strip() for name in source.names)
        self.reading = replace(options.reading, detectors=dict(source.detectors))
        self.options = by_column(options, self.reading, self.names)
        check_ids(self.names, self.options)
        self.wanted = requested(self.names, self.named, self.options)
        self.id = [self.names.index(name) for name in self.options.id or source.ids]
        self.guesses_id = not self.id
        self.skipped = {
            position: verdict
            for position, name in enumerate(self.names)
            if (verdict := self._verdict_in_advance(name))
        }
        width = len(self.names)
        self.n_rows = self.n_blank = 0
        self.numbers, self.words, self.lookalikes = np.zeros((3, width), np.int64)
        self.fractional, self.double, self.long_integer = np.zeros((3, width), bool)
        self.counting, self.next_count = np.ones(width, bool), np.zeros(width)
        self.first_word: dict[int, tuple[int, str]] = {}
        self.last_row: list[Any] = []
        self.notation: Notation | None = None

    def _heading(self, position: int) -> str:
        """A first column without a name is an index, which pandas would call so."""
        unnamed_index = self.named and position == 0 and not self.source.names[0].strip()
        return "Unnamed: 0" if unnamed_index else self.names[position]

    def _verdict_in_advance(self, name: str) -> Verdict | None:
        if name in self.options.exclude:
            return verdicts.EXCLUDED
        if self.wanted is not None and name in self.wanted:
            return None
        if name in self.options.id:
            return verdicts.ID
        # The first column is read even if it is not asked for, as it may count the rows.
        if self.wanted is None or (name == self.names[0] and self.guesses_id):
            return self.source.declared.get(name)
        return verdicts.NOT_ASKED_FOR

    def without_blank_rows(self, batch: Sequence[pa.Array]) -> Sequence[pa.Array]:
        if self.source.has_blank_rows:
            blank = np.arange(len(batch[0]))
            for column in batch:
                cells = column if len(blank) == len(column) else column.take(blank)
                empty = pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True)
                blank = blank[empty.to_numpy(zero_copy_only=False)]
                if not len(blank):
                    return batch
            self.n_blank += len(blank)
            kept = pa.array(np.delete(np.arange(len(batch[0])), blank))
            batch = [column.take(kept) for column in batch]
        return batch if len(batch[0]) else []

    def ids(self, batch: Sequence[pa.Array]) -> pa.RecordBatch | None:
        """Call this after `read`: the first batch shows which column identifies rows."""
        if self.guesses_id and self.n_rows == len(batch[0]):
            named = (at for at in range(len(batch)) if verdicts.is_id_name(self._heading(at)))
            filled = (at for at in named if _has_values(batch[at]))
            unnamed = np.flatnonzero(self.counting | self.long_integer).tolist()
            self.id = list(islice(filter(self._identifies, chain(filled, unnamed)), 1))
        return pa.record_batch({self.names[at]: batch[at] for at in self.id}) if self.id else None

    def _identifies(self, position: int) -> bool:
        name = self._heading(position)
        if verdicts.is_id_name(name):
            return not self.fractional[position]
        return verdicts.judge(name, self._contents(position)).kind == verdicts.ID.kind

    def read(self, batch: Sequence[pa.Array]) -> tuple[np.ndarray, np.ndarray]:
        """Return the columns that hold numbers in this batch, and their values as (column, row)."""
        text, typed = [], []
        for position, column in enumerate(batch):
            if position in self.skipped:
                continue
            if _is_text(column.type):
                text.append(position)
            elif verdict := _by_type(column.type):
                self.skipped[position] = verdict
            else:
                typed.append(position)
        notation = self.notation = self.notation or self._find_notation(batch, text)
        positions = np.array(sorted(text + typed), np.intp)
        self.double[positions] |= np.array([batch[at].type != _SINGLE for at in positions], bool)
        values = np.empty((len(positions), len(batch[0])), self._float_type(positions))
        clean = [position for position in text if position not in self.first_word]
        wordy = [position for position in text if position in self.first_word]
        for group, read in ((clean, notation.read), (wordy, notation.read_mixed)):
            if group:
                cells = _joined(batch, group)
                numbers, unreadable = read(cells)
                values[np.searchsorted(positions, group)] = numbers.reshape(len(group), -1)
                if unreadable is not None:
                    self._count_words(group, cells, unreadable)
        for row, position in zip(positions.searchsorted(typed).tolist(), typed, strict=True):
            values[row] = _floats(batch[position])
        blank_out(values, self.reading.placeholders)
        counts = self._count_numbers(batch, positions, values)
        self.n_rows += values.shape[1]
        self.last_row = [column[-1] for column in batch[:3]]
        return (positions, values) if counts.all() else (positions[counts > 0], values[counts > 0])

    def _float_type(self, positions: Any) -> np.dtype:
        return np.dtype("f8" if self.double[positions].any() else "f4")

    def _find_notation(self, batch: Sequence[pa.Array], text: Sequence[int]) -> Notation:
        if decimal := self.source.decimal or self.options.decimal:
            return Notation(decimal, self.options.decimal is not None, self.options.missing)
        # Columns that are left out count too, so that choosing columns never changes a value.
        every = [position for position, column in enumerate(batch) if _is_text(column.type)]
        cells = _joined(batch, every if text else [])
        return Notation.shown_by(cells, self.options.missing, self.source.point_may_group)

    def _count_words(self, group: Sequence[int], cells: pa.Array, unreadable: np.ndarray) -> None:
        lookalikes = np.zeros(len(cells), bool)
        lookalikes[unreadable] = resemble_numbers(cells.filter(unreadable))
        self.lookalikes[group] += lookalikes.reshape(len(group), -1).sum(axis=1)
        unread = unreadable.reshape(len(group), -1)
        self.words[group] += unread.sum(axis=1)
        for member in np.flatnonzero(unread.any(axis=1)).tolist():
            row = int(unread[member].argmax())
            word = cells[member * unread.shape[1] + row].as_py().strip()
            self.first_word.setdefault(group[member], (self.n_rows + row + 1, word))

    def _count_numbers(
        self, batch: Sequence[pa.Array], positions: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        present = ~np.isnan(values)
        counts = np.count_nonzero(present, axis=1)
        self.numbers[positions] += counts
        for member in np.flatnonzero(self.counting[positions]):
            position, column = positions[member], values[member]
            first = self.next_count[position] if self.n_rows else float(column[0])
            self.counting[position] = (column == first + np.arange(len(column))).all()
            self.next_count[position] = first + len(column)
        for member in np.flatnonzero(~self.fractional[positions] & (counts > 0)):
            position, column = positions[member], values[member]
            self.fractional[position] = (np.floor(column) < column).any()
            if np.fmax.reduce(abs(column)) > verdicts.EXACT:
                cell = batch[position][int(np.nanargmax(abs(column)))].as_py()
                self.long_integer[position] |= bool(_LONG_INTEGER.fullmatch(str(cell).strip()))
        return counts

    def _contents(self, at: int) -> Contents:
        return Contents(
            numbers=self.numbers[at],
            whole=not self.fractional[at],
            long_integers=self.long_integer[at],
            counting=self.counting[at],
            words=self.words[at],
            lookalikes=self.lookalikes[at],
            first_word=self.first_word.get(at, (0, ""))[1],
        )

    def _verdict(self, position: int) -> Verdict:
        """Refuse a numeric column that has unreadable cells."""
        if position in self.skipped:
            return self.skipped[position]
        if self.wanted is None:
            verdict = verdicts.judge(self._heading(position), self._contents(position))
        else:
            asked = self.names[position] in self.wanted
            verdict = verdicts.NUMBER if asked else verdicts.NOT_ASKED_FOR
        if verdict != verdicts.NUMBER or not (words := self.words[position]):
            return verdict
        row, word = self.first_word[position]
        cure = "Correct it, give that text to --missing, or --exclude the column."
        if resemble_numbers(pa.array([word]))[0]:
            cure = "Give the decimal mark with --decimal, write numbers plainly, or --exclude it."
        elif row <= 3 and self.source.has_blank_rows:
            cure += " If that row is no data, see --skip-rows and --header (2 for a row of units)."
        raise ValueError(
            f"Column {self.names[position]!r} has {words:,} cell(s) unreadable as numbers, "
            f"first {word[:40]!r} in data row {row:,}. {cure}"
        )

    def table(self, spill: Spill) -> Table:
        if not self.n_rows:
            raise ValueError("The table has no rows.")
        found = {name: self._verdict(position) for position, name in enumerate(self.names)}
        kept = [at for at, verdict in enumerate(found.values()) if verdict == verdicts.NUMBER]
        if not kept and self.source.has_blank_rows and len(self.names) == 1 and self.first_word:
            raise ValueError(
                f"The table has no numeric column, only text: {self.first_word[0][1][:60]!r}. "
                "If that is several fields, give --separator."
            )
        skipped = {name: one.reason for name, one in found.items() if one != verdicts.NUMBER}
        values = spill.values(kept, self._float_type(kept))
        self._refuse_totals(values)
        notes = tuple(self.source.notes)
        if self.n_blank:
            notes += (f"Passed over {self.n_blank:,} row(s) of empty cells.",)
        columns = tuple(self.names[position] for position in kept)
        if self.guesses_id:
            self.id = list(filter(self._identifies, self.id))
        part = Part(None, values, ids=spill.ids() if self.id else None)
        ids = tuple(self.names[position] for position in self.id)
        cofactors = {name: one for name, one in self.source.cofactors.items() if name in columns}
        reading = replace(self.reading, cofactors=cofactors)
        return Table(columns, (part,), self.named, skipped, ids, notes, reading)

    def _refuse_totals(self, values: Any) -> None:
        if self.n_rows > 2 and any(_TOTAL.fullmatch(str(cell).strip()) for cell in self.last_row):
            last, sums = np.asarray(values[-1]), np.asarray(np.nansum(values[:-1], axis=0))
            if (np.isclose(last, sums, rtol=1e-3) & (last != 0)).any():
                raise ValueError("The last row holds totals, not a sample: remove it.")
