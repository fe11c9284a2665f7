"""The one form that every input takes before it is fitted or predicted."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Part:
    """The rows of one named site, or of a whole table that names no sites.

    `values` is a two-dimensional NumPy or Dask array of float32 or float64, with NaN for
    missing. A Dask array has one chunk across its columns; its row chunks may be unknown.
    `index` is the index of a pandas input. `ids` is a file's id column, as a chunked Arrow array.
    """

    site: str | None
    values: Any
    index: Any = None
    ids: Any = None


@dataclass(frozen=True)
class Table:
    """Numeric columns that all parts share, in the same order.

    `columns` is x0, x1, ... when the input has no names, and `named` is then false.
    `skipped` gives the reason for each column of the input that is left out.
    `id_column` names the parts' `ids`. `notes` are sentences to show to the user.
    """

    columns: tuple[str, ...]
    parts: tuple[Part, ...]
    named: bool = True
    skipped: Mapping[str, str] = field(default_factory=dict)
    id_column: str | None = None
    notes: tuple[str, ...] = ()
