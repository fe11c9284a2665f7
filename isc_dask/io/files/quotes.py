"""Notice quotes that a CSV parser accepts, but that lose rows or shift columns."""

import csv
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from isc_dask.io.files.cells import classify


def refuse_late_quotes(lines: Sequence[str], separator: str) -> None:
    """Arrow splits `1, "a, b"` into three fields."""
    for line in lines:
        if separator != " " and f'{separator} "' in line and not line.count('"') % 2:
            read, meant = (
                next(csv.reader([line], delimiter=separator, skipinitialspace=skip))
                for skip in (False, True)
            )
            if len(read) != len(meant):
                raise ValueError(
                    f"The line {line.strip()[:40]!r} has a space before a quoted field that holds "
                    f"{separator!r}. Remove the spaces after separators."
                )


def swallowed_rows(columns: Sequence[pa.Array], separator: str) -> str | None:
    """Return the first line of a cell whose further lines are rows of the table, if one is.

    Two stray quotes, such as an opening one and an inch mark, make valid CSV.
    """
    for position, column in enumerate(columns):
        text = np.frombuffer(column.buffers()[2] or b"", np.uint8)
        if len(text) and text.min() <= ord("\r"):
            broken = column.filter(pc.match_substring_regex(column, r"[\r\n]"))
            for cell in broken.filter(pc.match_substring(broken, separator)).to_pylist():
                if _holds_rows(cell, separator, position, len(columns)):
                    return cell.splitlines()[0]
    return None


def _holds_rows(cell: str, separator: str, position: int, width: int) -> bool:
    first, *others = (line.split(separator) for line in cell.splitlines())
    others = [fields for fields in others if any(fields)]
    rows = [fields for fields in others if len(fields) == width]
    if others and len(others[-1]) == position + 1 < width and len(first) == width - position:
        rows += [first[1:] + others[-1]]  # the halves of the two rows that have the quotes
    if not rows or 2 * len(rows) < len(others):
        return False
    cells = pa.array([field for fields in rows for field in fields])
    return bool(classify(cells, ())[0].any())
