"""Choose a file's reader, and name the file in whatever goes wrong."""

import lzma
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from fsspec.core import OpenFile

from isc_dask.io import verdicts
from isc_dask.io.columns import select
from isc_dask.io.files import catalogues, columnar, matrices
from isc_dask.io.files.arff import read_arff
from isc_dask.io.files.cytometry.fcs import read_fcs
from isc_dask.io.files.delimited import read_delimited
from isc_dask.io.files.fetching import downloaded, unzipped
from isc_dask.io.files.locations import file_name, is_web, uncompressed
from isc_dask.io.files.scan import scan
from isc_dask.io.files.source import Options, Source, requested
from isc_dask.io.files.workbooks import read_excel
from isc_dask.io.placeholders import without_placeholders
from isc_dask.model.table import Table

Reader = Callable[[OpenFile, Options], Source | list[Source] | Table]

_READERS: dict[str, Reader] = {
    ".arff": read_arff,
    ".h5ad": matrices.read_h5ad,
    **dict.fromkeys((".fcs", ".lmd"), read_fcs),
    **dict.fromkeys((".npy", ".npz"), matrices.read_numpy),
    **dict.fromkeys(columnar.PARQUET, columnar.read_parquet),
    **dict.fromkeys((".feather", ".arrow", ".ipc"), columnar.read_feather),
    **dict.fromkeys((".fits", ".fit", ".fts"), catalogues.read_fits),
    **dict.fromkeys((".vot", ".votable", ".xml"), catalogues.read_votable),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_excel),
}
_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".ecsv", ".arff")
_WITH_CHOICES = (".fcs", ".lmd", ".h5ad", ".zarr")
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def read_file(file: OpenFile, options: Options) -> list[Table]:
    """The file's samples, of which only an FCS file may have several."""
    name = file_name(file.path)
    try:
        if not is_web(file.path) or _is_web_zarr(file):
            return _tables(file, options)
        with downloaded(file, options.spill_dir) as copy:
            return _tables(copy, options, is_copy=True)
    except UnicodeError as error:
        raise ValueError(_not_text(file, options.encoding)) from error
    except _DAMAGE as error:
        raise ValueError(f"{name} is damaged or cut short: {error}") from error
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error
    except OSError as error:
        if error.filename:
            raise
        kind = FileNotFoundError if isinstance(error, FileNotFoundError) else OSError
        raise kind(f"{name}: {error}") from error


def _not_text(file: OpenFile, encoding: str) -> str:
    name, cure = file_name(file.path), "--encoding cp1252 for a Windows export or --encoding utf-16"
    if uncompressed(file).suffix.lower() in _TEXT or file.compression == "zip":
        return f"{name} is not {encoding} text. Give its encoding, such as {cure}."
    return (
        f"{name} is not {encoding} text, and its extension is of no other format that is read. "
        f"Export it as CSV or Parquet. If it is text, give {cure}."
    )


def _is_web_zarr(file: OpenFile) -> bool:
    known = uncompressed(file).suffix.lower() in (*_READERS, *_TEXT) or file.compression
    return not known and "?" not in file.path and matrices.is_zarr(file)


def has_choices(file: OpenFile) -> bool:
    """Whether the choices of a `Reading` may change what this file gives."""
    return file.compression == "zip" or uncompressed(file).suffix.lower() in _WITH_CHOICES


def _reader(file: OpenFile) -> Reader:
    if is_web(file.path):
        return matrices.read_zarr
    if file.fs.isdir(file.path):
        return matrices.read_zarr if matrices.is_zarr(file) else columnar.read_parquet
    return _READERS.get(uncompressed(file).suffix.lower(), read_delimited)


def _tables(file: OpenFile, options: Options, is_copy: bool = False) -> list[Table]:
    file = unzipped(file) if file.compression == "zip" else file
    content = _reader(file)(file, options)
    if isinstance(content, Table):
        return [trim(_loaded(content) if is_copy else content, options)]
    sources = content if isinstance(content, list) else [content]
    share = replace(options, memory=options.memory // len(sources))
    return [scan(source, share) for source in sources]


def _loaded(table: Table) -> Table:
    """Take into memory what would read a download after its removal."""
    (part,) = table.parts
    if part.in_place or isinstance(part.values, np.ndarray):
        return replace(table, parts=(replace(part, values=np.array(part.values), in_place=False),))
    return table


def trim(table: Table, options: Options) -> Table:
    """Apply the options to a matrix that was opened whole."""
    if options.id and not table.id_columns:
        raise ValueError("A NumPy or Zarr array has no id column.")
    wanted = requested(table.columns, table.named, options)
    excluded = {n: verdicts.EXCLUDED.reason for n in table.columns if n in options.exclude}
    kept = [n for n in table.columns if n not in excluded and (wanted is None or n in wanted)]
    table = without_placeholders(select(table, kept), options.reading.placeholders)
    return replace(table, skipped={**table.skipped, **excluded}, reading=options.reading)
