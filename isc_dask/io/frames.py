"""The numeric columns of pandas and Dask frames."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from isc_dask.io.arrays import check_kind, check_rows, float_type, text_names
from isc_dask.io.columns import (
    CATEGORIES,
    DATES,
    EMPTY,
    TEXT,
    check_width,
)
from isc_dask.model.table import Deferred, Part, Table

_NUMBER_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}
_DATE_OBJECTS = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}


def _skip_reason(frame: Any, position: int, dtype: Any) -> str | None:
    import pandas as pd

    if dtype.kind == "c":
        check_kind(dtype)
    if pd.api.types.is_numeric_dtype(dtype) or pd.api.types.is_bool_dtype(dtype):
        return CATEGORIES if isinstance(dtype, pd.CategoricalDtype) else None
    column = frame.iloc[:, position]
    if len(column) and column.isna().all():
        return EMPTY
    content = pd.api.types.infer_dtype(column, skipna=True)
    if content in _NUMBER_OBJECTS:
        return None
    if content in _DATE_OBJECTS:
        return DATES
    return {"categorical": CATEGORIES, "string": TEXT}.get(content, "not all numbers")


def _plan_frame(frame: Any, wanted: Collection[str] | None) -> tuple[Table, list[int], np.dtype]:
    """Return a table without parts, the positions of its columns, and their common float type."""
    names, named = text_names(frame.columns.tolist())
    kept, skipped, floats = [], {}, set()
    for position, (name, dtype) in enumerate(zip(names, frame.dtypes, strict=True)):
        if named and wanted is not None and name not in wanted:
            continue
        if reason := _skip_reason(frame, position, dtype):
            skipped[name] = reason
        else:
            kept.append(position)
            plain = getattr(dtype, "numpy_dtype", dtype)
            floats.add(float_type(plain) if isinstance(plain, np.dtype) else np.dtype(np.float64))
    check_width(len(kept))
    table = Table(tuple(names[position] for position in kept), (), named, skipped)
    return table, kept, np.result_type(np.float32, *floats)


def _cells(column: Any) -> Any:
    """A NumPy array if the column is one of numbers; otherwise pandas must find its gaps."""
    plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
    return column.to_numpy() if plain else column.array


def _stack(columns: Sequence[Any], n_rows: int, dtype: np.dtype, rows: slice) -> np.ndarray:
    """Column-major, which one call copies without strides."""
    pieces = [
        cells if isinstance(cells, np.ndarray) else cells.to_numpy(dtype, na_value=np.nan)
        for cells in (column[rows] for column in columns)
    ]
    values = np.concatenate(pieces or [[]], dtype=dtype)
    return values.reshape(len(columns), len(range(n_rows)[rows])).T


def _frame_values(frame: Any, kept: list[int], dtype: np.dtype) -> np.ndarray | Deferred:
    """The frame's own array if it has one; otherwise its columns, put together as they are read."""
    if len(kept) == frame.shape[1] > 0 and all(own == dtype for own in frame.dtypes):
        first_row, first_column = frame.iloc[:1].to_numpy(), frame.iloc[:, 0].to_numpy()
        if np.may_share_memory(first_row, first_column):
            return frame.to_numpy()
    columns = [_cells(column) for _, column in frame.items()]
    read = partial(_stack, [columns[position] for position in kept], len(frame), dtype)
    return Deferred(read, range(len(frame)), len(kept), dtype)


def _partition_values(frame: Any, dtype: np.dtype) -> np.ndarray:
    return np.asarray(_frame_values(frame, list(range(frame.shape[1])), dtype))


def from_pandas(frame: Any, wanted: Collection[str] | None) -> Table:
    check_rows(len(frame))
    table, kept, dtype = _plan_frame(frame, wanted)
    return replace(table, parts=(Part(None, _frame_values(frame, kept, dtype)),))


def from_dask_frame(frame: Any, wanted: Collection[str] | None) -> Table:
    import dask.array as da
    import pandas as pd
    from dask import delayed

    empty = pd.DataFrame({i: pd.Series(dtype=dtype) for i, dtype in enumerate(frame.dtypes)})
    table, kept, dtype = _plan_frame(empty.set_axis(frame.columns, axis=1), wanted)
    # Selecting first lets Dask read only these columns from its source.
    partitions = frame[[frame.columns[position] for position in kept]].to_delayed()
    convert = delayed(_partition_values, pure=True)
    blocks = [
        da.from_delayed(convert(partition, dtype), (np.nan, len(kept)), dtype)
        for partition in partitions
    ]
    return replace(table, parts=(Part(None, da.concatenate(blocks)),))
