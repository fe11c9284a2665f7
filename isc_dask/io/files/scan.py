"""Go through a file's batches once, and decide which columns are numbers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from isc_dask.io.columns import CATEGORIES, DATES, EMPTY, EXCLUDED, ID, TEXT
from isc_dask.io.files.cells import Notation, resemble_numbers
from isc_dask.io.files.placeholders import blank_out
from isc_dask.io.files.source import Options, Source, column_names, requested
from isc_dask.io.files.spill import Spill
from isc_dask.model.table import Part, Table

_ID_NAME = re.compile(r"(?i:(^|[\W_])id$|^id_|^unnamed: 0$|^__index_level_\d+__$)|[a-z](ID|Id)$")
_LONG_INTEGER = re.compile(r"\d{16,}")  # more digits than a float64 is sure to keep
_DATE_OR_TIME = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}([ T].*)?|\d{1,2}:\d\d.*")
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)
_SINGLE = pa.float32()
_Batch = TypeVar("_Batch")


def scan(source: Source, options: Options) -> Table:
    spill = Spill(options.memory, options.spill_dir)
    try:
        columns = _Columns(source, options)
        # Three threads: one splits rows into cells, one reads the numbers, and this one writes.
        batches = filter(None, map(columns.without_blank_rows, _ahead(source.batches)))
        for positions, values, ids in _ahead((*columns.read(b), columns.ids(b)) for b in batches):
            spill.add(positions, values, ids)
        return columns.table(spill)
    except BaseException:
        spill.discard()
        raise


def _ahead(batches: Iterable[_Batch]) -> Iterator[_Batch]:
    """Make the next batch on another thread while this one is used."""
    batches = iter(batches)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _type_reason(kind: pa.DataType) -> str | None:
    """Say why a column of this type holds no numbers, unless it may."""
    numeric = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    if _is_text(kind) or pa.types.is_null(kind) or any(test(kind) for test in numeric):
        return None
    if pa.types.is_dictionary(kind):
        return CATEGORIES
    return DATES if pa.types.is_temporal(kind) else f"of type {kind}"


def _floats(column: pa.Array) -> np.ndarray:
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string())  # the direct cast does not round correctly
    if not pa.types.is_floating(column.type):
        column = column.cast(pa.float64(), safe=False)
    return column.to_numpy(zero_copy_only=False)


def _joined(batch: Sequence[pa.Array], positions: Iterable[int]) -> pa.Array:
    """Lay text columns end to end, so that a wide table costs no more calls than a narrow one."""
    columns = [batch[position] for position in positions]
    texts = [each if each.type == pa.string() else each.cast(pa.string()) for each in columns]
    return pa.concat_arrays(texts or [pa.array([], pa.string())])


class _Columns:
    """Counts what each column holds, so that the verdict rests on every row."""

    def __init__(self, source: Source, options: Options) -> None:
        self.source, self.options = source, options
        self.names = column_names(source.names)
        self.named = any(name.strip() for name in source.names)
        self.wanted = requested(self.names, self.named, options)
        self.id = self._find_id()
        self.skipped = {
            position: reason
            for position, name in enumerate(self.names)
            if (reason := self._reason_in_advance(name))
        }
        width = len(self.names)
        self.n_rows = self.n_blank = 0
        self.numbers, self.words, self.lookalikes = np.zeros((3, width), np.int64)
        self.fractional, self.double, self.long_integer = np.zeros((3, width), bool)
        self.first_word: dict[int, tuple[int, str]] = {}
        self.last_row: list[Any] = []
        self.notation: Notation | None = None

    def _has_id_name(self, position: int) -> bool:
        unnamed_index = self.named and position == 0 and not self.source.names[0].strip()
        return unnamed_index or bool(_ID_NAME.search(self.names[position]))

    def _find_id(self) -> int | None:
        if self.options.id is not None:
            return self.names.index(self.options.id)
        return next(filter(self._has_id_name, range(len(self.names))), None)

    def _reason_in_advance(self, name: str) -> str | None:
        if name in self.options.exclude:
            return EXCLUDED
        if self.wanted is not None and name in self.wanted:
            return None
        if name == self.options.id:
            return ID
        return self.source.declared.get(name) if self.wanted is None else "not asked for"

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

    def ids(self, batch: Sequence[pa.Array]) -> pa.Array | None:
        return None if self.id is None else batch[self.id]

    def read(self, batch: Sequence[pa.Array]) -> tuple[np.ndarray, np.ndarray]:
        """Return the columns that hold numbers in this batch, and their values as (column, row)."""
        text, typed = [], []
        for position, column in enumerate(batch):
            if position in self.skipped:
                continue
            if _is_text(column.type):
                text.append(position)
            elif reason := _type_reason(column.type):
                self.skipped[position] = reason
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
        blank_out(values, notation.missing_values())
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
        by_column = unreadable.reshape(len(group), -1)
        self.words[group] += by_column.sum(axis=1)
        for member in np.flatnonzero(by_column.any(axis=1)).tolist():
            row = int(by_column[member].argmax())
            word = cells[member * by_column.shape[1] + row].as_py().strip()
            self.first_word.setdefault(group[member], (self.n_rows + row + 1, word))

    def _count_numbers(
        self, batch: Sequence[pa.Array], positions: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        present = ~np.isnan(values)
        counts = np.count_nonzero(present, axis=1)
        self.numbers[positions] += counts
        for member in np.flatnonzero(~self.fractional[positions] & (counts > 0)):
            position, column = positions[member], values[member]
            self.fractional[position] = (np.floor(column) < column).any()
            if np.fmax.reduce(column) > 2**53:
                cell = batch[position][int(np.nanargmax(column))].as_py()
                self.long_integer[position] |= bool(_LONG_INTEGER.fullmatch(str(cell).strip()))
        return counts

    def _verdict(self, position: int) -> str | None:
        """Return why a column is skipped, if it is. Refuse a numeric one with unreadable cells."""
        if position in self.skipped:
            return self.skipped[position]
        numbers, words = self.numbers[position], self.words[position]
        whole = numbers > 0 and not self.fractional[position]
        is_id = whole and (self._has_id_name(position) or self.long_integer[position])
        if self.wanted is None and is_id:
            return ID
        if not words:
            return None if numbers or self.wanted is not None else EMPTY
        row, word = self.first_word[position]
        lookalikes = self.lookalikes[position]
        if self.wanted is None and numbers + lookalikes < words - lookalikes:
            if _DATE_OR_TIME.fullmatch(word):
                return DATES
            some_numbers = f", with {numbers:,} number(s)" if numbers else ""
            return f"{TEXT}, such as {word[:20]!r}{some_numbers}"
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
        verdicts = [self._verdict(position) for position in range(len(self.names))]
        kept = [position for position, reason in enumerate(verdicts) if reason is None]
        if not kept and self.source.has_blank_rows and len(self.names) == 1 and self.first_word:
            raise ValueError(
                f"The table has no numeric column, only text: {self.first_word[0][1][:60]!r}. "
                "If that is several fields, give --separator."
            )
        skipped = {name: why for name, why in zip(self.names, verdicts, strict=True) if why}
        values = spill.values(kept, self._float_type(kept))
        self._refuse_totals(values)
        notes = self.source.notes
        if self.n_blank:
            notes += (f"Passed over {self.n_blank:,} row(s) of empty cells.",)
        columns = tuple(self.names[position] for position in kept)
        table = Table(columns, (Part(None, values),), self.named, skipped, notes=notes)
        if self.id is None or (self.options.id is None and self.fractional[self.id]):
            return table
        part = Part(None, values, ids=spill.ids())
        return replace(table, parts=(part,), id_column=self.names[self.id])

    def _refuse_totals(self, values: Any) -> None:
        if self.n_rows > 2 and any(_TOTAL.fullmatch(str(cell).strip()) for cell in self.last_row):
            last, sums = np.asarray(values[-1]), np.asarray(np.nansum(values[:-1], axis=0))
            if (np.isclose(last, sums, rtol=1e-3) & (last != 0)).any():
                raise ValueError("The last row holds totals, not a sample: remove it.")
