"""Turn whatever a user passes to `fit` or `predict` into a `Table`."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from isc_dask.io.arrays import (
    from_array,
    from_zarr,
    is_instance,
)
from isc_dask.io.columns import (
    join_sites,
    require_columns,
    require_numeric,
    select,
)
from isc_dask.io.frames import (
    from_dask_frame,
    from_pandas,
)
from isc_dask.model.reading import Reading
from isc_dask.model.table import Table


def as_table(
    X: Any,
    *,
    columns: Sequence[str] | None = None,
    named: bool = True,
    reading: Reading | None = None,
) -> Table:
    """Return the numeric columns of `X`, without copying floats or computing lazy input.

    `X` is a list, a NumPy, Dask or Zarr array, a pandas, Polars, Arrow or Dask frame, an xarray
    object, a `Table`, or a mapping from site names to any of those.

    To predict, pass the model's `columns`, and `named=False` if those are only x0, x1, ...
    Columns are matched by name when both sides have names, and by count otherwise.
    """
    wanted = set(columns) if columns is not None and named else None
    if isinstance(X, Mapping) and not (is_instance(X, "xarray", "Dataset") or issparse(X)):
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
    if is_instance(X, "pandas", "DataFrame"):
        return from_pandas(X, wanted)
    if is_instance(X, "dask.dataframe", "DataFrame"):
        return from_dask_frame(X, wanted)
    if is_instance(X, "polars", "DataFrame", "LazyFrame"):
        return from_pandas(X.lazy().collect().to_pandas(), wanted)
    if is_instance(X, "pyarrow", "Table", "RecordBatch"):
        return from_pandas(X.to_pandas(), wanted)
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1:
        import pandas as pd

        return from_pandas(pd.DataFrame(X), wanted)
    if is_instance(X, "xarray", "DataArray", "Dataset"):
        return _from_xarray(X, wanted)
    if is_instance(X, "zarr", "Array"):
        return from_zarr(X)
    if is_instance(X, "dask.dataframe", "Series"):
        raise ValueError("Expected a 2D table, got a Series. Use .to_frame() for one column.")
    return from_array(X)


def _from_xarray(X: Any, wanted: Collection[str] | None) -> Table:
    if is_instance(X, "xarray", "Dataset"):
        variables = list(X.data_vars.values())
        if len(variables) == 1 and variables[0].ndim == 2:
            return _from_xarray(variables[0], wanted)
        if len({variable.dims for variable in variables}) != 1 or variables[0].ndim != 1:
            raise ValueError(
                "A Dataset must hold one 2D variable, or 1D variables along one dimension."
            )
        X = X[list(X.data_vars)]  # drops coordinates along other dimensions
        if any(variable.chunks for variable in variables):
            return from_dask_frame(X.to_dask_dataframe()[list(X.data_vars)], wanted)
        return from_pandas(X.to_dataframe()[list(X.data_vars)], wanted)
    labels = X.indexes.get(X.dims[1]) if X.ndim == 2 else None
    return from_array(X.data, None if labels is None else labels.tolist())
