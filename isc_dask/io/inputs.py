"""Turn whatever a user passes to `fit` or `predict` into a `Table`."""

import os
import sys
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from isc_dask.io.columns import (
    CATEGORIES,
    DATES,
    EMPTY,
    TEXT,
    check_unique,
    check_width,
    default_names,
    join_sites,
    require_columns,
    require_numeric,
    select,
)
from isc_dask.model.table import Part, Table

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_FLOAT32_EXACT = 2**24  # every integer up to here is a float32
_NUMBER_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}
_DATE_OBJECTS = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}


def as_table(X: Any, *, columns: Sequence[str] | None = None, named: bool = True) -> Table:
    """Return the numeric columns of `X`, without copying floats or computing lazy input.

    `X` is a list, a NumPy, Dask or Zarr array, a pandas, Polars, Arrow or Dask frame, an xarray
    object, a `Table`, or a mapping from site names to any of those.

    To predict, pass the model's `columns`, and `named=False` if those are only x0, x1, ...
    Columns are matched by name when both sides have names, and by count otherwise.
    """
    wanted = set(columns) if columns is not None and named else None
    if isinstance(X, Mapping) and not (_is(X, "xarray", "Dataset") or issparse(X)):
        table = join_sites(_convert_sites(X, wanted))
    else:
        table = _convert(X, wanted)
    if columns is not None and named and table.named:
        require_columns(table, columns)
        return select(table, columns)
    require_numeric(table)
    if columns is None:
        return table
    if len(table.columns) != len(columns):
        raise ValueError(
            f"X has {len(table.columns)} features, "
            f"but ISC is expecting {len(columns)} features as input."
        )
    return replace(table, columns=tuple(columns), named=named)


def _is(X: Any, module: str, *classes: str) -> bool:
    """Test the type without importing its library: an instance implies the import."""
    library = sys.modules.get(module)
    return any(isinstance(X, getattr(library, name, ())) for name in classes)


def _convert_sites(sites: Mapping[Any, Any], wanted: Collection[str] | None) -> dict[str, Table]:
    tables = {}
    for site, rows in sites.items():
        if str(site) in tables:
            raise ValueError(f"Two sites are named {str(site)!r}.")
        try:
            tables[str(site)] = _convert(rows, wanted)
        except ValueError as error:
            raise ValueError(f"Site {str(site)!r}: {error}") from error
    return tables


def _convert(X: Any, wanted: Collection[str] | None) -> Table:
    if isinstance(X, Table):
        return X
    if isinstance(X, str | os.PathLike):
        raise ValueError(f"Expected a table, got the text {str(X)!r}. Read files with read_table.")
    if _is(X, "pandas", "DataFrame"):
        return _from_pandas(X, wanted)
    if _is(X, "dask.dataframe", "DataFrame"):
        return _from_dask_frame(X, wanted)
    if _is(X, "polars", "DataFrame", "LazyFrame"):
        return _from_pandas(X.lazy().collect().to_pandas(), wanted, keep_index=False)
    if _is(X, "pyarrow", "Table", "RecordBatch"):
        return _from_pandas(X.to_pandas(), wanted, keep_index=False)
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1:
        import pandas as pd

        return _from_pandas(pd.DataFrame(X), wanted, keep_index=False)
    if _is(X, "xarray", "DataArray", "Dataset"):
        return _from_xarray(X, wanted)
    if _is(X, "zarr", "Array"):
        return _from_zarr(X)
    if _is(X, "dask.dataframe", "Series"):
        raise ValueError("Expected a 2D table, got a Series. Use .to_frame() for one column.")
    return _from_array(X)


def _from_array(X: Any, labels: Sequence[Any] | None = None) -> Table:
    values = _lazy_floats(X) if _is(X, "dask.array", "Array") else _floats(X)
    if labels is None:
        return Table(default_names(values.shape[1]), (Part(None, values),), named=False)
    if len(labels) != values.shape[1]:
        raise ValueError(f"There are {len(labels)} column names for {values.shape[1]} columns.")
    names, named = _names(labels)
    return Table(names, (Part(None, values),), named)


def _names(labels: Sequence[Any]) -> tuple[tuple[str, ...], bool]:
    """Return column names as text, and whether they are more than positions."""
    if all(isinstance(label, int) and label == i for i, label in enumerate(labels)):
        return default_names(len(labels)), False
    names = tuple(map(str, labels))
    check_unique(names)
    return names, True


def _float_type(dtype: np.dtype) -> np.dtype:
    """Return the narrowest float that holds every value of this type."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def _check_kind(dtype: np.dtype) -> None:
    if dtype.kind == "c":
        raise ValueError("Complex data not supported: use real and imaginary parts as columns.")
    if dtype.kind not in "biufO":
        raise ValueError(f"The table has no numeric column: its type is {dtype}.")


def _check_rows(n_rows: float) -> None:
    if n_rows == 0:
        raise ValueError("The table has no rows: found 0 sample(s), while 1 is the minimum.")


def _floats(X: Any) -> np.ndarray:
    from sklearn.utils import check_array  # a second's import, which reading a file does not need

    if isinstance(X, np.ma.MaskedArray):
        X = _fill_masked(X)
    # Asking for no type leaves integers as they are, to be narrowed below.
    values = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=0)
    _check_kind(values.dtype)
    _check_rows(len(values))
    check_width(values.shape[1])
    if values.dtype in _FLOATS:
        return values
    if values.dtype.kind in "iu" and max(-int(values.min()), int(values.max())) <= _FLOAT32_EXACT:
        return values.astype(np.float32)
    return values.astype(_float_type(values.dtype))


def _fill_masked(block: np.ma.MaskedArray) -> np.ndarray:
    _check_kind(block.dtype)
    return np.ma.filled(block.astype(_float_type(block.dtype), copy=False), np.nan)


def _lazy_floats(X: Any) -> Any:
    from dask.array.utils import meta_from_array

    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array of rows and columns, got a {X.ndim}D array.")
    _check_kind(X.dtype)
    _check_rows(X.shape[0])
    if np.isnan(X.shape[1]):
        raise ValueError("The number of columns is unknown: call X.compute_chunk_sizes() first.")
    check_width(X.shape[1])
    dtype = _float_type(X.dtype)
    block = meta_from_array(X)
    if isinstance(block, np.ma.MaskedArray):
        X = X.map_blocks(_fill_masked, meta=np.empty((0, 0), dtype))
    elif not isinstance(block, np.ndarray):
        raise ValueError(
            f"Blocks must be dense NumPy arrays, not sparse or {type(block).__name__}: "
            "convert them with X.map_blocks."
        )
    X = X.astype(dtype)
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def _from_zarr(X: Any) -> Table:
    import dask.array as da

    # Dask's own key would stay the same after the store is rewritten.
    values = da.from_zarr(X, name=f"zarr-{uuid.uuid4().hex}")
    return _from_array(values, X.attrs.get("columns"))


def _from_xarray(X: Any, wanted: Collection[str] | None) -> Table:
    if _is(X, "xarray", "Dataset"):
        variables = list(X.data_vars.values())
        if len(variables) == 1 and variables[0].ndim == 2:
            return _from_xarray(variables[0], wanted)
        if len({variable.dims for variable in variables}) != 1 or variables[0].ndim != 1:
            raise ValueError(
                "A Dataset must hold one 2D variable, or 1D variables along one dimension."
            )
        X = X[list(X.data_vars)]  # drops coordinates along other dimensions
        if any(variable.chunks for variable in variables):
            return _from_dask_frame(X.to_dask_dataframe()[list(X.data_vars)], wanted)
        return _from_pandas(X.to_dataframe()[list(X.data_vars)], wanted)
    labels = X.indexes.get(X.dims[1]) if X.ndim == 2 else None
    return _from_array(X.data, None if labels is None else labels.tolist())


def _skip_reason(frame: Any, position: int, dtype: Any) -> str | None:
    import pandas as pd

    if dtype.kind == "c":
        _check_kind(dtype)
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
    names, named = _names(frame.columns.tolist())
    kept, skipped, floats = [], {}, set()
    for position, (name, dtype) in enumerate(zip(names, frame.dtypes, strict=True)):
        if named and wanted is not None and name not in wanted:
            continue
        if reason := _skip_reason(frame, position, dtype):
            skipped[name] = reason
        else:
            kept.append(position)
            plain = getattr(dtype, "numpy_dtype", dtype)
            floats.add(_float_type(plain) if isinstance(plain, np.dtype) else _FLOATS[0])
    check_width(len(kept))
    table = Table(tuple(names[position] for position in kept), (), named, skipped)
    return table, kept, np.result_type(np.float32, *floats)


def _frame_values(frame: Any, kept: list[int], dtype: np.dtype) -> np.ndarray:
    if len(kept) == frame.shape[1] and all(own == dtype for own in frame.dtypes):
        return frame.to_numpy()
    # Column by column, so that a mixed frame is copied once and never as objects.
    values = np.empty((len(frame), len(kept)), dtype)
    for target, position in enumerate(kept):
        values[:, target] = frame.iloc[:, position].to_numpy(dtype, na_value=np.nan)
    return values


def _from_pandas(frame: Any, wanted: Collection[str] | None, keep_index: bool = True) -> Table:
    _check_rows(len(frame))
    table, kept, dtype = _plan_frame(frame, wanted)
    part = Part(None, _frame_values(frame, kept, dtype), frame.index if keep_index else None)
    return replace(table, parts=(part,))


def _from_dask_frame(frame: Any, wanted: Collection[str] | None) -> Table:
    import dask.array as da
    import pandas as pd
    from dask import delayed

    empty = pd.DataFrame({i: pd.Series(dtype=dtype) for i, dtype in enumerate(frame.dtypes)})
    table, kept, dtype = _plan_frame(empty.set_axis(frame.columns, axis=1), wanted)
    # Selecting first lets Dask read only these columns from its source.
    partitions = frame[[frame.columns[position] for position in kept]].to_delayed()
    convert = delayed(_frame_values, pure=True)
    every = list(range(len(kept)))
    blocks = [
        da.from_delayed(convert(partition, every, dtype), (np.nan, len(kept)), dtype)
        for partition in partitions
    ]
    return replace(table, parts=(Part(None, da.concatenate(blocks)),))
