"""Turn whatever a user passes to `fit` or `predict` into a `Table`."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from isc_dask.io.annotated import from_anndata, is_anndata
from isc_dask.io.arrays import from_array, is_instance
from isc_dask.io.astronomy import astropy_frame
from isc_dask.io.columns import join_sites, match_columns
from isc_dask.io.frames import Wanted, from_dask_frame, from_pandas
from isc_dask.io.labelled_arrays import from_xarray, from_zarr
from isc_dask.io.placeholders import without_placeholders
from isc_dask.io.scales import in_units, on_search_scale
from isc_dask.model.reading import Reading
from isc_dask.model.table import Table


def as_table(
    X: Any,
    *,
    columns: Sequence[str] | None = None,
    named: bool = True,
    reading: Reading | None = None,
) -> Table:
    """Return the numeric columns of `X` on the scale of the search, without computing lazy input.

    `X` is a list, a NumPy, SciPy, Dask or Zarr array, a pandas, Polars, Arrow or Dask frame, an
    xarray object, an AnnData, an astropy table, a `Table`, or a mapping from site names to any
    of those. Floats are not copied.

    To predict, pass the model's `columns` and `reading`, and `named=False` if the columns are
    only x0, x1, ... They are matched by name when both sides have names, and by count otherwise.
    """
    if isinstance(X, Table) and X.scaled and reading in (None, X.reading):
        return match_columns(X, columns, named)
    site_table = partial(_site_table, columns=columns, named=named, reading=reading)
    if isinstance(X, Mapping) and not (is_instance(X, "xarray", "Dataset") or issparse(X)):
        table = join_sites(_convert_sites(X, site_table))
    else:
        table = site_table(X)
    table = match_columns(table, columns, named)
    if reading is not None and not set(reading.missing) <= set(table.reading.missing):
        table = without_placeholders(table, reading.placeholders)
    return on_search_scale(table, reading or table.reading)


def _convert_sites(sites: Mapping[Any, Any], table_of: Callable[[Any], Table]) -> dict[str, Table]:
    tables = {}
    for site, rows in sites.items():
        if str(site) in tables:
            raise ValueError(f"Two sites are named {str(site)!r}.")
        try:
            tables[str(site)] = table_of(rows)
        except ValueError as error:
            raise ValueError(f"Site {str(site)!r}: {error}") from error
    return tables


def _site_table(
    X: Any, columns: Sequence[str] | None, named: bool, reading: Reading | None
) -> Table:
    """In the user's units, and read as the model's files were."""
    wanted = None if columns is None else set(columns if named else ())
    if is_anndata(X):
        return from_anndata(X, reading or Reading(), wanted)
    if not isinstance(X, Table):
        return convert(X, wanted)
    if X.reread is None or reading is None or columns is None or not named:
        return in_units(X)
    alike = X.reading.choices == reading.choices and set(columns) <= set(X.columns)
    return X if alike else X.reread(reading, columns)


def convert(X: Any, wanted: Wanted = None) -> Table:
    """The table of an array or a frame."""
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
    if is_instance(X, "astropy.table", "Table") or is_instance(X, "astropy.io.fits", "FITS_rec"):
        return from_pandas(astropy_frame(X), wanted)
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1:
        import pandas as pd

        return from_pandas(pd.DataFrame(X), wanted)
    if is_instance(X, "xarray", "DataArray", "Dataset"):
        return from_xarray(X, wanted)
    if is_instance(X, "zarr", "Array"):
        return from_zarr(X)
    if is_instance(X, "dask.dataframe", "Series"):
        raise ValueError("Expected a 2D table, got a Series. Use .to_frame() for one column.")
    return from_array(X)
