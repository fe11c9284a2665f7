"""Go through a file's batches once, and decide which columns are numbers or categories."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from isc_dask.io import dates, levels, verdicts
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
    of_dates = Spill(options.memory // 4, options.spill_dir)
    try:
        columns = _Columns(source, options)
        # Three threads: one splits rows into cells, one reads the numbers, and this one writes.
        # They end here: left to the garbage collector after an error, their end can deadlock.
        with ThreadPoolExecutor(1) as splitter, ThreadPoolExecutor(1) as reader:
            batches = filter(
                None, map(columns.without_blank_rows, _ahead(source.batches, splitter))
            )
            numbers = (
                (*columns.read(batch), columns.ids(batch), columns.dates(batch))
                for batch in batches
            )
            for positions, values, ids, dated in _ahead(numbers, reader):
                spill.add(positions, values, ids)
                of_dates.add(*dated, None)
        return replace(columns.table(spill), dates=columns.table_of_dates(of_dates))
    except BaseException:
        spill.discard()
        of_dates.discard()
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
    return verdicts.DATES if pa.types.is_temporal(kind) else Verdict(f"of type {kind}")


def _coded(column: pa.Array) -> tuple[list[str], np.ndarray]:
    """A column's different texts, and each cell's place among them or -1."""
    if not pa.types.is_dictionary(column.type):
        column = (column.cast(pa.string()) if _is_text(column.type) else column).dictionary_encode()
    texts = ["" if one is None else str(one) for one in column.dictionary.to_pylist()]
    return texts, column.indices.cast(pa.int64()).fill_null(-1).to_numpy()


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
        self.categories = {
            position
            for position, name in enumerate(self.names)
            if name in options.categories
            or source.declared.get(name) == verdicts.CATEGORIES
            or source.declared.get(name) == verdicts.TEXT
        }
        self.spellings: dict[int, levels.Spellings | None] = {}
        self.dated: set[int] = set()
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
            declared = self.source.declared.get(name)
            return None if declared in (verdicts.CATEGORIES, verdicts.TEXT) else declared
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

    def dates(self, batch: Sequence[pa.Array]) -> tuple[np.ndarray, np.ndarray]:
        """Call this after `read`. The columns of dates, and their keys as (column, row)."""
        keys = {}
        for position in sorted(self.skipped.keys() | self.first_word.keys()):
            column, kind = batch[position], batch[position].type
            if self.skipped.get(position, verdicts.DATES) != verdicts.DATES:
                continue
            if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
                keys[position] = _floats(pc.month(column))
            elif _is_text(kind) and (position in self.skipped or self._is_dated(position)):
                days = pc.utf8_slice_codeunits(column.cast(pa.string()), 0, dates.LENGTH)
                keys[position] = dates.keys_of(*_coded(days))
        self.dated |= keys.keys()
        values = np.array([*keys.values()], np.float32).reshape(len(keys), len(batch[0]))
        return np.array([*keys], np.intp), values

    def _is_dated(self, position: int) -> bool:
        return verdicts.is_date(self.first_word.get(position, (0, ""))[1])

    def table_of_dates(self, spill: Spill) -> Table | None:
        if not (kept := sorted(self.dated)):
            return None
        part = Part(None, spill.values(kept, np.dtype(np.float32)))
        return Table(tuple(self.names[position] for position in kept), (part,))

    def _identifies(self, position: int) -> bool:
        name = self._heading(position)
        if verdicts.is_id_name(name):
            return not self.fractional[position]
        return verdicts.judge(name, self._contents(position)).kind == verdicts.ID.kind

    def read(self, batch: Sequence[pa.Array]) -> tuple[np.ndarray, np.ndarray]:
        """Return the columns that hold numbers or keys in this batch, as (column, row) too."""
        positions, values = self._read_numbers(batch)
        worded = sorted((self.categories | self.first_word.keys()) - self.skipped.keys())
        keys = {at: own for at in worded if (own := self._keys(at, batch[at])) is not None}
        if not keys:
            return positions, values
        self.double[list(keys)] = True
        rows = dict(zip(positions.tolist(), values, strict=True)) | keys
        return np.array(sorted(rows), np.intp), np.array([rows[at] for at in sorted(rows)], "f8")

    def _keys(self, position: int, column: pa.Array) -> np.ndarray | None:
        """Count a column's texts, until they are too many for a category."""
        counted = self.spellings.get(position, Counter())
        of_model = self.names[position] in self.options.categories
        if not of_model and (counted is None or self._is_dated(position)):
            return None
        coded = _coded(column)
        self.spellings[position] = levels.added([counted, levels.spellings_of(*coded)])
        return levels.keys_of(*coded) if self.spellings[position] is not None or of_model else None

    def _read_numbers(self, batch: Sequence[pa.Array]) -> tuple[np.ndarray, np.ndarray]:
        text, typed = [], []
        for position, column in enumerate(batch):
            if position in self.skipped:
                continue
            if position in self.categories or pa.types.is_dictionary(column.type):
                self.categories.add(position)
            elif _is_text(column.type):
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
        name = self.names[position]
        if self.wanted is not None and name not in self.wanted:
            return verdicts.NOT_ASKED_FOR
        verdict = verdicts.judge(self._heading(position), self._contents(position))
        if position in self.categories or verdict.kind == verdicts.TEXT.kind:
            if self.spellings[position] is not None or name in self.options.categories:
                return verdicts.CATEGORIES
            if self.wanted is None or position in self.categories:
                return verdicts.FREE_TEXT
        verdict = verdict if self.wanted is None else verdicts.NUMBER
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
        used = (verdicts.NUMBER, verdicts.CATEGORIES)
        kept = [at for at, verdict in enumerate(found.values()) if verdict in used]
        spellings = {
            name: self.spellings[at] or Counter()
            for at, (name, verdict) in enumerate(found.items())
            if verdict == verdicts.CATEGORIES
        }
        alone = self.source.has_blank_rows and len(self.names) == 1
        if alone and self.first_word and verdicts.NUMBER not in found.values():
            raise ValueError(
                f"The table has no numeric column, only text: {self.first_word[0][1][:60]!r}. "
                "If that is several fields, give --separator."
            )
        skipped = {name: one.reason for name, one in found.items() if one not in used}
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
        return Table(
            columns, (part,), self.named, skipped, ids, notes, reading, spellings=spellings
        )

    def _refuse_totals(self, values: Any) -> None:
        if self.n_rows > 2 and any(_TOTAL.fullmatch(str(cell).strip()) for cell in self.last_row):
            last, sums = np.asarray(values[-1]), np.asarray(np.nansum(values[:-1], axis=0))
            if (np.isclose(last, sums, rtol=1e-3) & (last != 0)).any():
                raise ValueError("The last row holds totals, not a sample: remove it.")
