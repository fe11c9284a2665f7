"""Turn whatever a user passes to `fit` or `predict` into a `Table`."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from isc_dask.io import levels, verdicts
from isc_dask.io.annotated import from_anndata, is_anndata
from isc_dask.io.arrays import from_array, is_instance, is_sparse
from isc_dask.io.astronomy import astropy_frame
from isc_dask.io.columns import join_sites, match_columns
from isc_dask.io.frames import Wanted, from_dask_frame, from_pandas
from isc_dask.io.labelled_arrays import from_xarray, from_zarr
from isc_dask.io.placeholders import without_placeholders
from isc_dask.io.scales import in_units, on_search_scale
from isc_dask.model.fitted import Fitted
from isc_dask.model.reading import Reading
from isc_dask.model.table import Table


def as_table(
    X: Any,
    *,
    columns: Sequence[str] | None = None,
    named: bool = True,
    reading: Reading | None = None,
    categories: bool = True,
    learning: bool = False,
    describe: Sequence[str] = (),
) -> Table:
    """Return the columns of `X` on the scale of the search. Of lazy input, only text is computed.

    `X` is a list, a NumPy, SciPy, Dask or Zarr array, a pandas, Polars, Arrow or Dask frame, an
    xarray object, an AnnData, an astropy table, a `Table`, or a mapping from site names to any
    of those. Floats are not copied.

    To predict, pass the model's `columns` and `reading`, and `named=False` if the columns are
    only x0, x1, ... They are matched by name when both sides have names, and by count otherwise.
    A level that the model lacks is missing, unless it is `learning` and there is room for it.
    The columns in `describe` are left out.
    """
    if isinstance(X, Table) and X.scaled and not describe and reading in (None, X.reading):
        return match_columns(X, columns, named)
    texts = tuple(reading.levels) if reading else None if categories and columns is None else ()
    site_table = partial(
        _site_table, columns=columns, named=named, reading=reading, texts=texts, learning=learning
    )
    if isinstance(X, Mapping) and not (is_instance(X, "xarray", "Dataset") or is_sparse(X)):
        table = join_sites(_convert_sites(X, site_table))
    else:
        table = site_table(X)
    if texts is None and not isinstance(X, Table):  # read_table has judged a file's columns
        table = levels.only_categories(table)
    spared = [name for name in describe if name in table.columns]
    table = levels.without(table, dict.fromkeys(spared, verdicts.DESCRIBED.reason))
    table = match_columns(table, columns, named)
    if reading is not None and not set(reading.missing) <= set(table.reading.missing):
        table = without_placeholders(table, reading.placeholders)
    if reading is None:
        reading = levels.with_levels(replace(table.reading, levels={}), table.spellings)
    elif learning:
        known = {name: own for name, own in table.spellings.items() if name in reading.levels}
        reading = levels.with_levels(reading, known)
    return on_search_scale(table, reading)


def as_fitted_table(fitted: Fitted, X: Any, learning: bool = False) -> Table:
    return as_table(
        X, columns=fitted.columns, named=fitted.named, reading=fitted.reading, learning=learning
    )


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
    X: Any,
    columns: Sequence[str] | None,
    named: bool,
    reading: Reading | None,
    texts: Wanted,
    learning: bool,
) -> Table:
    """In the user's units, and read as the model's files were."""
    wanted = None if columns is None else set(columns if named else ())
    if is_anndata(X):
        return from_anndata(X, reading or Reading(), wanted)
    if not isinstance(X, Table):
        return convert(X, wanted, texts, texts is None or learning)
    if X.reread is None or reading is None or columns is None or not named:
        X = in_units(X)
    elif X.reading.choices != reading.choices or not set(columns) <= set(X.columns):
        X = X.reread(reading, columns)
    return X if texts is None else levels.without_text(X, texts)


def convert(X: Any, wanted: Wanted = None, texts: Wanted = (), counted: bool = True) -> Table:
    """The table of an array or a frame. `texts` and `counted` are as in `from_dask_frame`."""
    if isinstance(X, str | os.PathLike):
        raise ValueError(f"Expected a table, got the text {str(X)!r}. Read files with read_table.")
    if is_instance(X, "pandas", "DataFrame"):
        return from_pandas(X, wanted, texts)
    if is_instance(X, "dask.dataframe", "DataFrame"):
        return from_dask_frame(X, wanted, texts, counted)
    if is_instance(X, "polars", "DataFrame", "LazyFrame"):
        return from_pandas(X.lazy().collect().to_pandas(), wanted, texts)
    if is_instance(X, "pyarrow", "Table", "RecordBatch"):
        return from_pandas(X.to_pandas(), wanted, texts)
    if is_instance(X, "astropy.table", "Table") or is_instance(X, "astropy.io.fits", "FITS_rec"):
        return from_pandas(astropy_frame(X), wanted, texts)
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1:
        import pandas as pd

        return from_pandas(pd.DataFrame(X), wanted, texts)
    if is_instance(X, "xarray", "DataArray", "Dataset"):
        return from_xarray(X, wanted)
    if is_instance(X, "zarr", "Array"):
        return from_zarr(X)
    if is_instance(X, "dask.dataframe", "Series"):
        raise ValueError("Expected a 2D table, got a Series. Use .to_frame() for one column.")
    return from_array(X)
