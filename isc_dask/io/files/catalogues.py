"""Read astronomers' FITS tables and VOTables."""

import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
from fsspec.core import OpenFile

from isc_dask.extras import require
from isc_dask.io.astronomy import astropy_frame
from isc_dask.io.files.columnar import table_source
from isc_dask.io.files.source import Options, Source, choose_sheet, contents


def read_fits(file: OpenFile, options: Options) -> Source:
    return _read(_fits_table, file, options)


def read_votable(file: OpenFile, options: Options) -> Source:
    return _read(_votable, file, options)


def _read(open_table: Callable[[Any, Options], Any], file: OpenFile, options: Options) -> Source:
    require("astropy", "astro")
    from astropy.io.fits import VerifyError
    from astropy.utils.exceptions import AstropyWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)  # about units and keywords that we ignore
        warnings.filterwarnings("error", "File may have been truncated")
        try:
            frame = astropy_frame(open_table(contents(file), options))
        except (AstropyWarning, VerifyError) as error:
            raise ValueError(f"The file is damaged or cut short: {error}") from error
    source = table_source(pa.table({name: _arrow(column) for name, column in frame.items()}))
    return replace(source, decimal=".")


def _arrow(column: Any) -> pa.Array:
    try:
        return pa.array(column)
    except pa.ArrowException:  # arrays of varying length, or complex numbers
        return pa.array(column.astype(str))


def _fits_table(stream: Any, options: Options) -> Any:
    from astropy.io import fits
    from astropy.table import Table

    try:
        units = fits.open(stream)
    except OSError as error:  # its own words name astropy's options
        raise ValueError("This is not a FITS file, or its header is damaged.") from error
    tables = [unit for unit in units if type(unit) in (fits.BinTableHDU, fits.TableHDU)]
    if not tables:
        raise ValueError("This FITS file holds no table, only images or headers.")
    names = [unit.name or str(number) for number, unit in enumerate(tables, start=1)]
    chosen = tables[choose_sheet(names, options, "table")]
    table = Table.read(chosen, format="fits")
    for column in chosen.columns:
        # Astropy looks for TNULL among the scaled values, though it is a stored one.
        if isinstance(column.null, Integral) and column.bscale not in (None, 1):
            stored = np.asarray(chosen.data)[column.name]
            table[column.name] = np.ma.masked_where(stored == column.null, chosen.data[column.name])
    return table


def _votable(stream: Any, options: Options) -> Any:
    from astropy.io import votable

    if re.search(rb"STREAM\s[^>]*href", stream.getvalue()):  # astropy would fetch it
        raise ValueError("This VOTable only links to its rows. Save it with the rows inside.")
    try:
        tables = list(votable.parse(stream, verify="ignore").iter_tables())
    except ValueError as error:
        raise ValueError(f"This is not a readable VOTable: {error}") from error
    if not tables:
        raise ValueError("This VOTable holds no table.")
    names = [table.name or str(number) for number, table in enumerate(tables, start=1)]
    return tables[choose_sheet(names, options, "table")].to_table(use_names_over_ids=True)
