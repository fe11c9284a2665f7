"""Read a sheet of an Excel or OpenDocument workbook."""

from typing import Any

import pyarrow as pa
from fsspec.core import OpenFile

from isc_dask.extras import require
from isc_dask.io.files.cells import classify
from isc_dask.io.files.header import HEAD_ROWS, find_header
from isc_dask.io.files.source import Options, Source, batches_of, contents
from isc_dask.model.text import listing


def read_excel(file: OpenFile, options: Options) -> Source:
    calamine = require("python_calamine", "excel")
    try:
        book = calamine.CalamineWorkbook.from_filelike(contents(file))
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
    except calamine.CalamineError as error:
        raise ValueError(f"This is not a readable workbook: {error}.") from error
    filled = [name for name, sheet in sheets.items() if sheet.start is not None]
    if not filled:
        raise ValueError("The table has no rows.")
    tables = [name for name in filled if _has_numbers(sheets[name])] or filled
    chosen = tables[0] if options.sheet is None and len(tables) == 1 else options.sheet
    if chosen not in filled:
        raise ValueError(f"Choose a sheet with --sheet: {listing(filled)}.")
    decimal = options.decimal or "."
    cells = sheets[chosen].to_python(skip_empty_area=False)[options.skip_rows :]
    rows = [[_as_text(cell, decimal) for cell in row] for row in cells]
    header = find_header(rows[:HEAD_ROWS], options)
    batches = batches_of(rows[header.n_rows :], len(header.names))
    return Source(header.names, batches, notes=header.notes, decimal=decimal, has_blank_rows=True)


def _has_numbers(sheet: Any) -> bool:
    cells = [str(cell) for row in sheet.to_python(nrows=HEAD_ROWS) for cell in row]
    return bool(classify(pa.array(cells, pa.string()), ())[0].any())


def _as_text(cell: Any, decimal: str) -> str:
    """Write a cell as text, as a column of a sheet may mix numbers with words."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(cell)
