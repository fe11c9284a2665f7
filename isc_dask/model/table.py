"""The one form that every input takes before it is fitted or predicted."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from isc_dask.model.reading import Reading, usual_reading


@dataclass(frozen=True)
class Deferred:
    """Rows in this process that become floats only as they are read, so that none is copied whole.

    Slicing the rows costs nothing, and `np.asarray` calls `read` with that slice.
    """

    read: Callable[[slice], np.ndarray]
    rows: range
    n_columns: int
    dtype: np.dtype

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.n_columns

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> "Deferred":
        return replace(self, rows=self.rows[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.read(slice(self.rows.start, self.rows.stop, self.rows.step)), dtype)


def is_dask(values: Any) -> bool:
    return hasattr(values, "map_blocks")


def _read_changed(change: Callable[..., np.ndarray], values: Any, rows: slice) -> np.ndarray:
    return change(np.asarray(values[rows]))


def changed(values: Any, change: Callable[..., np.ndarray], n_columns: int, dtype: Any) -> Any:
    """A part's values with `change` applied to each block as it is read."""
    if is_dask(values):
        chunks = (values.chunks[0], (n_columns,))
        return values.map_blocks(change, chunks=chunks, meta=np.empty((0, 0), dtype))
    read = partial(_read_changed, change, values)
    return Deferred(read, range(len(values)), n_columns, np.dtype(dtype))


@dataclass(frozen=True)
class Part:
    """The rows of one named site, or of a whole table that names no sites.

    `values` is a two-dimensional NumPy, `Deferred` or Dask array of float32 or float64, with NaN
    for missing. A Dask array has one chunk across its columns; its row chunks may be unknown.
    `ids` has a file's id columns, as an Arrow table. `in_place` says that the rows are still in
    their store, which only their site may read, so that nobody has looked for placeholders yet.
    """

    site: str | None
    values: Any
    ids: Any = None
    in_place: bool = False


@dataclass(frozen=True)
class Table:
    """Numeric columns that all parts share, in the same order.

    `columns` is x0, x1, ... when the input has no names, and `named` is then false.
    `skipped` gives the reason for each column of the input that is left out.
    `id_columns` names the parts' `ids`. `notes` are sentences to show to the user.

    Values are in the user's units until `as_table` has `scaled` them as `reading` says.
    `reread` gives a model's columns by the model's reading, where a format leaves choices.
    `spellings` counts the texts in each text column. Until it is scaled, that holds their keys.
    Of files, `dates` has the date columns as keys, and `more` reads other columns of the same rows.
    """

    columns: tuple[str, ...]
    parts: tuple[Part, ...]
    named: bool = True
    skipped: Mapping[str, str] = field(default_factory=dict)
    id_columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    reading: Reading = field(default_factory=usual_reading)
    scaled: bool = False
    reread: Callable[[Reading, Sequence[str]], "Table"] | None = field(default=None, repr=False)
    spellings: Mapping[str, Counter[str]] = field(default_factory=dict, repr=False)
    dates: "Table | None" = field(default=None, repr=False)
    more: Callable[[Sequence[str]], "Table"] | None = field(default=None, repr=False)

    @property
    def lazy(self) -> bool:
        return any(is_dask(part.values) for part in self.parts)
