"""Read users' files into a `Table`."""

import codecs
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

import numpy as np
from fsspec.core import OpenFile

from isc_dask.io.columns import EXCLUDED, check_unique, join_sites, select
from isc_dask.io.files import binary
from isc_dask.io.files.arff import read_arff
from isc_dask.io.files.cells import Notation
from isc_dask.io.files.delimited import read_delimited
from isc_dask.io.files.locations import expand, file_name, site_names, uncompressed
from isc_dask.io.files.placeholders import blank_out, placeholder_notes
from isc_dask.io.files.scan import scan
from isc_dask.io.files.source import Options, Source, clean_name, requested
from isc_dask.io.inputs import as_table
from isc_dask.io.outputs import Location
from isc_dask.model.table import Table, changed
from isc_dask.model.text import listing

IN_MEMORY_BYTES = 128 * 2**20

Reader = Callable[[OpenFile, Options], Source | Table]

_READERS: dict[str, Reader] = {
    ".arff": read_arff,
    ".fcs": binary.read_fcs,
    **dict.fromkeys((".npy", ".npz"), binary.read_numpy),
    **dict.fromkeys((".parquet", ".pq"), binary.read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), binary.read_excel),
}
_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def read_table(
    paths: Location | Iterable[Location],
    *,
    columns: Iterable[str] | None = None,
    exclude: Iterable[str] = (),
    id: str | None = None,
    missing: str | float | Iterable[str | float] = (),
    separator: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    skip_rows: int | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    spill_dir: Location | None = None,
) -> Table:
    """Read the numeric columns of one file, or of several files as named sites.

    Reads CSV and TSV (compressed too), Parquet, Zarr, NumPy, ARFF, Excel and FCS. Values stay
    in this process, or are Dask's for Zarr and above 128 MiB. `skipped` and `notes` of the result
    say what was left out and what deserves a look.

    Parameters
    ----------
    paths : paths, globs or fsspec URLs.
    columns : the columns to use, in this order. To predict, pass the model's.
    exclude : columns to leave out.
    id : the column that identifies rows; by default the first with a name like an id's.
    missing : more texts or numbers that stand for a missing value.
    separator, decimal : the field separator and the decimal mark, where a file is ambiguous.
    header : the number of header rows, of which the first has the names; 0 for none.
    skip_rows : the number of lines above the header.
    encoding : the encoding of a text file.
    sheet : the sheet of a workbook that has several.
    spill_dir : where a large file's parsed rows are kept; all workers must see it.
    """
    files = expand([paths] if isinstance(paths, str | os.PathLike) else list(paths))
    options = Options(
        columns=None if columns is None else _names(columns),
        exclude=_names(exclude),
        id=None if id is None else clean_name(id),
        missing=tuple(
            str(value).strip()
            for value in ([missing] if isinstance(missing, str | int | float) else missing)
        ),
        separator="\t" if separator in ("tab", r"\t") else separator,
        decimal=decimal,
        header=header,
        skip_rows=skip_rows,
        encoding=_codec(encoding),
        sheet=sheet,
        spill_dir=None if spill_dir is None else os.fspath(spill_dir),
        memory=IN_MEMORY_BYTES // len(files),
    )
    _check(options)
    tables = [_read(file, options) for file in files]
    if len(files) == 1:
        table = tables[0]
    else:
        table = join_sites(dict(zip(site_names(files), tables, strict=True)))
    if unknown := [name for name in options.exclude if name not in table.skipped]:
        known = listing([*table.columns, *table.skipped])
        raise ValueError(f"Cannot exclude {listing(unknown)}: the columns are {known}.")
    table = _arrange(table, options)
    return replace(table, notes=table.notes + placeholder_notes(table))


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(clean_name, [names] if isinstance(names, str) else names))


def _codec(encoding: str) -> str:
    try:
        return codecs.lookup(encoding).name
    except LookupError as error:
        raise ValueError(f"Unknown encoding {encoding!r}.") from error


def _check(options: Options) -> None:
    if options.separator is not None and len(options.separator.encode()) != 1:
        raise ValueError(f"The separator must be one ASCII character, not {options.separator!r}.")
    if options.decimal not in (None, ".", ","):
        raise ValueError(f"The decimal mark must be '.' or ',', not {options.decimal!r}.")
    if (options.header or 0) < 0 or (options.skip_rows or 0) < 0:
        raise ValueError("header and skip_rows must not be negative.")
    if options.columns is not None:
        check_unique(options.columns)
        if not options.columns:
            raise ValueError("columns must name at least one column.")
        if both := [name for name in options.exclude if name in options.columns]:
            raise ValueError(f"Both asked for and excluded: {listing(both)}.")


def _reader(file: OpenFile) -> Reader:
    suffix = uncompressed(file).suffix.lower()
    # A web server calls every address a folder.
    if suffix == ".zarr" or ("://" not in file.path and file.fs.isdir(file.path)):
        is_zarr = any(file.fs.exists(f"{file.path}/{mark}") for mark in _ZARR_MARKS)
        return binary.read_zarr if is_zarr else binary.read_parquet
    if file.compression == "zip":
        with file.fs.open(file.path) as stream, zipfile.ZipFile(stream) as archive:
            if len(members := archive.namelist()) != 1:
                raise ValueError(
                    f"The archive holds {listing(members)}. Name one: 'zip://NAME::ARCHIVE.zip'."
                )
        suffix = PurePosixPath(members[0]).suffix.lower()
    return _READERS.get(suffix, read_delimited)


def _read(file: OpenFile, options: Options) -> Table:
    name = file_name(file.path)
    try:
        content = _reader(file)(file, options)
        return scan(content, options) if isinstance(content, Source) else _trim(content, options)
    except UnicodeError as error:
        raise ValueError(
            f"{name} is not {options.encoding} text. Give its encoding, such as --encoding cp1252 "
            "for a Windows export or --encoding utf-16, or the extension of its format."
        ) from error
    except _DAMAGE as error:
        raise ValueError(f"{name} is damaged or cut short: {error}") from error
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error
    except OSError as error:
        if error.filename:
            raise
        raise OSError(f"{name}: {error}") from error


def _blanked(values: np.ndarray, placeholders: np.ndarray) -> np.ndarray:
    return blank_out(values.copy(), placeholders)


def _trim(table: Table, options: Options) -> Table:
    """Apply the options to an array that was opened in place."""
    if options.id is not None:
        raise ValueError("A NumPy or Zarr array has no id column.")
    wanted = requested(table.columns, table.named, options)
    excluded = {name: EXCLUDED for name in table.columns if name in options.exclude}
    kept = [n for n in table.columns if n not in excluded and (wanted is None or n in wanted)]
    table = replace(select(table, kept), skipped={**table.skipped, **excluded})
    placeholders = Notation(".", False, options.missing).missing_values()
    if not len(placeholders):
        return table
    values = table.parts[0].values
    blanked = partial(_blanked, placeholders=placeholders)
    values = changed(values, blanked, len(kept), values.dtype)
    return replace(table, parts=(replace(table.parts[0], values=values),))


def _arrange(table: Table, options: Options) -> Table:
    """Put the requested columns in their order, or name those that are missing."""
    if options.columns is None:
        return as_table(table)
    if set(options.columns) == set(table.columns):
        return select(table, options.columns)
    by_name = requested([*table.columns, *table.skipped], table.named, replace(options, id=None))
    if by_name is None and len(table.columns) != len(options.columns):
        raise ValueError(
            f"Missing columns: {listing(options.columns)}. The input has {listing(table.columns)}."
        )
    arranged = as_table(table, columns=options.columns, named=by_name is not None)
    return replace(arranged, named=table.named)
