"""Read users' files into a `Table`."""

import codecs
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

from fsspec.core import OpenFile

from isc_dask.io.annotated import is_anndata
from isc_dask.io.columns import check_unique, join_sites, match_columns, select
from isc_dask.io.files.dialect import WHITESPACE
from isc_dask.io.files.formats import has_choices, read_file, trim
from isc_dask.io.files.locations import expand, site_names
from isc_dask.io.files.matrices import read_anndata
from isc_dask.io.files.source import Options, by_column, clean_name, requested
from isc_dask.io.levels import only_categories, without
from isc_dask.io.outputs import Location
from isc_dask.io.placeholders import placeholder_notes, suspects
from isc_dask.io.verdicts import TEXT
from isc_dask.model.reading import Reading, usual_reading
from isc_dask.model.table import Table, is_dask
from isc_dask.model.text import first_few, listing

IN_MEMORY_BYTES = 128 * 2**20
Arcsinh = bool | float | Mapping[str, float]


def read_table(
    paths: Location | Iterable[Location] | Any,
    *,
    columns: Iterable[str] | None = None,
    exclude: Iterable[str] = (),
    id: str | Iterable[str] | None = None,
    missing: str | float | Iterable[str | float] = (),
    separator: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    skip_rows: int | None = None,
    encoding: str = "utf-8",
    sheet: str | int | None = None,
    layer: str | None = None,
    obsm: str | None = None,
    compensate: bool | None = None,
    markers: bool | None = None,
    keep_time: bool = False,
    arcsinh: Arcsinh = True,
    reading: Reading | None = None,
    spill_dir: Location | None = None,
) -> Table:
    """Read the numbers and categories of one file, or of several files as named sites.

    Reads text (compressed too), Parquet, Feather, Zarr, NumPy, ARFF, Excel, FCS, AnnData, FITS
    and VOTable. Values stay in this process, or are Dask's for Zarr and above 128 MiB. `skipped`
    and `notes` of the result say what was left out and what deserves a look.

    Parameters
    ----------
    paths : paths, globs or fsspec URLs; or an AnnData.
    columns : the columns to use, in this order. To predict, pass the model's.
    exclude : columns to leave out.
    id : the columns that identify rows; by default the first that looks like an id.
    missing : more texts or numbers that stand for a missing value.
    separator, decimal : the field separator and the decimal mark, where a file is ambiguous.
    header : the number of header rows, of which the first has the names; 0 for none.
    skip_rows : the number of lines above the header.
    encoding : the encoding of a text file.
    sheet : the sheet, table, array or data set of a file that has several.
    layer, obsm : the matrix of an AnnData, if not X.
    compensate, markers : apply an FCS file's spillover matrix, and name its columns by marker.
        Both are done unless the model that the table goes to was fitted without.
    keep_time : use an FCS file's time channel.
    arcsinh : the columns to search as arcsinh(value / cofactor). True is an FCS file's raw
        intensities and False none; a number is their cofactor, and a dict sets it by column.
    reading : a model's `fitted_.reading`, to read its way from the start; it sets the scales.
    spill_dir : where a large file's parsed rows are kept; all workers must see it.
    """
    texts = [missing] if isinstance(missing, str | int | float) else missing
    is_new, reading = reading is None, reading or usual_reading()
    choices = _choices(compensate, markers, layer, obsm)
    options = Options(
        columns=None if columns is None else _names(columns),
        exclude=_names(exclude),
        id=() if id is None else _names(id),
        separator="\t" if separator in ("tab", r"\t") else separator,
        decimal=decimal,
        header=header,
        skip_rows=skip_rows,
        encoding=_codec(encoding),
        sheet=None if sheet is None else str(sheet),
        keep_time=keep_time,
        spill_dir=None if spill_dir is None else os.fspath(spill_dir),
        memory=IN_MEMORY_BYTES,
        categories=tuple(reading.levels),
        reading=replace(
            reading.choices,
            missing=tuple(dict.fromkeys([*reading.missing, *(str(t).strip() for t in texts)])),
            **choices,
        ),
    )
    _check(options)
    _check_arcsinh(arcsinh)
    if is_anndata(paths):
        read, again = partial(_read_anndata, paths), True
    else:
        files = expand([paths] if isinstance(paths, str | os.PathLike) else list(paths))
        read, again = partial(_read_files, files), any(map(has_choices, files))
    table = _finish(read(options), options)
    table = _with_scales(table, arcsinh if is_new else False)
    # A store that is read in place belongs to its site, so the fit looks at those rows there.
    firsts = (_first_block(part.values) for part in table.parts if not part.in_place)
    notes = table.notes + placeholder_notes(table.columns, map(suspects, firsts))
    # A few rows of a category look like free text, or like one value.
    again |= any(reason.startswith(TEXT.kind) for reason in table.skipped.values())
    reread = partial(_reread, read, options, choices) if again else None
    more = partial(_reread, read, options, choices, replace(table.reading, levels={}))
    return replace(table, notes=notes, reread=reread, more=more)


def _choices(
    compensate: bool | None, markers: bool | None, layer: str | None, obsm: str | None
) -> dict[str, Any]:
    """The fields of `Reading` that the user has set, which hold against a model's too."""
    if layer is not None and obsm is not None:
        raise ValueError("Give layer or obsm, not both.")
    flags = {"compensate": compensate, "markers": markers}
    matrix = {} if layer is None and obsm is None else {"layer": layer, "obsm": obsm}
    return {**{name: bool(flag) for name, flag in flags.items() if flag is not None}, **matrix}


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(clean_name, [names] if isinstance(names, str) else names))


def _codec(encoding: str) -> str:
    try:
        return codecs.lookup(encoding).name
    except LookupError as error:
        raise ValueError(f"Unknown encoding {encoding!r}.") from error


def _check(options: Options) -> None:
    if options.separator not in (None, WHITESPACE) and len(str(options.separator).encode()) != 1:
        raise ValueError(
            "The separator must be one ASCII character, 'tab' or 'whitespace', "
            f"not {options.separator!r}."
        )
    if options.decimal not in (None, ".", ","):
        raise ValueError(f"The decimal mark must be '.' or ',', not {options.decimal!r}.")
    if (options.header or 0) < 0 or (options.skip_rows or 0) < 0:
        raise ValueError("header and skip_rows must not be negative.")
    check_unique(options.id)
    if options.columns is not None:
        check_unique(options.columns)
        if not options.columns:
            raise ValueError("columns must name at least one column.")
        if both := [name for name in options.exclude if name in options.columns]:
            raise ValueError(f"Both asked for and excluded: {listing(both)}.")


def _check_arcsinh(arcsinh: Arcsinh) -> None:
    for cofactor in (
        arcsinh.values() if isinstance(arcsinh, Mapping) else [arcsinh is False or arcsinh]
    ):
        if not isinstance(cofactor, Real) or not 0 < float(cofactor) < math.inf:
            raise ValueError(f"An arcsinh cofactor must be a positive number, not {cofactor!r}.")


def _read_anndata(data: Any, options: Options) -> Table:
    return trim(read_anndata(data, options), options)


def _read_files(files: Sequence[OpenFile], options: Options) -> Table:
    share = replace(options, memory=options.memory // len(files))
    sites = {}
    for name, file in zip(site_names(files), files, strict=True):
        tables = read_file(file, share)
        if len(files) == len(tables) == 1:
            return tables[0]
        for number, table in enumerate(tables, start=1):
            sites[f"{name} #{number}" if len(tables) > 1 else name] = table
    return join_sites(sites)


def _reread(
    read: Callable[[Options], Table],
    options: Options,
    choices: Mapping[str, Any],
    reading: Reading,
    columns: Sequence[str],
) -> Table:
    own = replace(reading.choices, missing=options.missing, **choices)
    options = replace(options, columns=tuple(columns), exclude=(), reading=own)
    options = replace(options, categories=tuple(reading.levels))
    return _finish(read(options), options)


def _finish(table: Table, options: Options) -> Table:
    known = [*table.columns, *table.skipped]
    options = by_column(options, table.reading, known)
    if unknown := [name for name in options.exclude if name not in table.skipped]:
        raise ValueError(f"Cannot exclude {listing(unknown)}: the columns are {listing(known)}.")
    judged = only_categories(table, options.columns or ()).skipped
    unfit = {n: judged[n] for n in table.spellings if n in judged and n not in options.categories}
    for name in unfit.keys() & set(options.columns or ()):
        raise ValueError(
            f"Column {name!r} is neither numbers nor a category: {unfit[name]}, "
            f"such as {next(iter(table.spellings[name]), '')[:40]!r}. Leave it out."
        )
    return _arrange(without(table, unfit), options)


def _first_block(values: Any) -> Any:
    return values.blocks[0].compute(scheduler="synchronous") if is_dask(values) else values


def _with_scales(table: Table, arcsinh: Arcsinh) -> Table:
    cofactors = table.reading.cofactors if arcsinh is not False else {}
    if isinstance(arcsinh, Mapping):
        for name, cofactor in arcsinh.items():
            meant = table.reading.columns_called(name, table.columns)
            if meant[0] not in table.columns:
                raise ValueError(
                    f"arcsinh names {name!r}; the columns are {listing(table.columns)}."
                )
            cofactors = cofactors | dict.fromkeys(meant, float(cofactor))
    elif not isinstance(arcsinh, bool):
        cofactors = dict.fromkeys(cofactors or table.columns, float(arcsinh))
    cofactors = {name: one for name, one in cofactors.items() if name not in table.spellings}
    by_cofactor = defaultdict(list)
    for name, cofactor in cofactors.items():
        by_cofactor[cofactor].append(name)
    scales = [f"{value:g} for {first_few(names, 3)}" for value, names in by_cofactor.items()]
    note = (
        f"The search sees arcsinh(value / cofactor), with {'; '.join(scales)}. "
        "Ranges are in the file's units (--arcsinh none for a linear search)."
    )
    reading = replace(table.reading, cofactors=cofactors)
    return replace(table, reading=reading, notes=table.notes + (note,) * bool(scales))


def _arrange(table: Table, options: Options) -> Table:
    """Put the requested columns in their order, or name those that are missing."""
    if options.columns is None:
        return match_columns(table, None, table.named)
    if set(options.columns) == set(table.columns):
        return select(table, options.columns)
    by_name = requested([*table.columns, *table.skipped], table.named, options)
    if by_name is None and len(table.columns) != len(options.columns):
        raise ValueError(
            f"Missing columns: {listing(options.columns)}. The input has {listing(table.columns)}."
        )
    arranged = match_columns(table, options.columns, by_name is not None)
    return replace(arranged, named=table.named)
