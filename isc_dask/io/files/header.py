"""Find the column names and the first row of data, from where the numbers begin."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from isc_dask.io.columns import check_width
from isc_dask.io.files.cells import Notation, classify
from isc_dask.io.files.dialect import usual_width
from isc_dask.io.files.source import Options

HEAD_ROWS = 200


@dataclass(frozen=True)
class Header:
    """Column names, blank where there are none, and how many rows come before the data."""

    names: list[str]
    n_rows: int
    notes: tuple[str, ...] = ()


def find_header(head: Sequence[Sequence[str]], options: Options) -> Header:
    """Look at the first rows that follow `skip_rows`. Only rows above names are passed over."""
    filled = [i for i, row in enumerate(head) if any(cell.strip() for cell in row)]
    if not filled:
        raise ValueError("The table has no rows.")
    rows = [head[i] for i in filled]
    width = usual_width(rows)
    check_width(width)
    if options.header == 0:
        return Header([""] * width, 0)

    cells = pa.array([cell for row in rows for cell in [*row, *[""] * width][:width]], pa.string())
    numbers, words = (mask.reshape(-1, width) for mask in classify(cells, options.missing))
    numeric = numbers.any(axis=0) & (numbers.sum(axis=0) + 1 >= words[len(rows) // 2 :].sum(axis=0))
    found = _row_of_names(rows, numbers[:, numeric], words[:, numeric], options)
    if found is None and options.header is None and not _names_are_numbers(cells, numeric):
        note = "No header was found, so columns are named x0, x1, ... (--header 1 if there is one)."
        return Header([""] * width, 0, (note,))
    found = found or 0
    below = {cell.strip() for row in rows[found + 1 : found + 2] for cell in row}
    if options.header is None and below - {""} == {"-"}:
        raise ValueError(
            "The row of dashes below the header may be units or a sample without values. "
            "Give --header 2 for units, or --header 1 for a sample."
        )
    names = list(rows[found])
    if len(names) == width - 1 > 1:
        # Either the rows end with a separator, or R wrote row names and gave them no heading.
        ends_empty = not (numbers[:, -1] | words[:, -1]).any()
        names.insert(width if ends_empty else 0, "")
    while len(names) > width and not names[-1].strip():
        names.pop()
    names[0] = names[0].removeprefix("# ")
    notes = (f"Passed over {found} row(s) above the header.",) if found else ()
    return Header(names, filled[found] + (options.header or 1), notes)


def _row_of_names(
    rows: Sequence[Sequence[str]], numbers: np.ndarray, words: np.ndarray, options: Options
) -> int | None:
    """Return the fullest row above the data that has words over most numeric columns."""
    half = numbers.shape[1] / 2
    if not half:
        return 0
    is_data = numbers.sum(axis=1) > half
    end = int(is_data.argmax()) if is_data.any() else len(rows)
    if options.skip_rows is not None:
        end = min(end, 1)
    candidates = [
        i
        for i in range(end)
        if words[i].sum() >= max(half, numbers[i].sum() + 1)
        and (len(rows[i]) > 1 or len(rows[-1]) == 1)
    ]
    candidates = [i for i in candidates if not rows[i][0].startswith("# ")] or candidates
    return max(candidates, key=lambda i: len({c.strip() for c in rows[i]} - {""}), default=None)


def _names_are_numbers(cells: pa.Array, numeric: np.ndarray) -> bool:
    """Tell years, wavelengths or positions in the first row from data, or refuse to guess."""
    notation = Notation.shown_by(cells, (), point_may_group=False)
    values = notation.read(cells)[0].reshape(-1, len(numeric))[:, numeric]
    values = values[:, np.isfinite(values[0])]
    with np.errstate(invalid="ignore"):
        rising = np.asarray((np.diff(values, axis=1) > 0).all(axis=1))
    if min(values.shape) < 2 or not rising[0]:
        return False
    first = [cell.strip() for cell in cells[: len(numeric)].to_pylist()]
    positions = [str(i) for i in range(len(first))]
    if first in (positions, ["", *positions[:-1]]) and (values[1:] % 1 > 0).any():
        return True
    only_whole_row = not (values[0] % 1).any() and (values[1:] % 1 > 0).any(axis=1).all()
    if rising[1:].any() and not only_whole_row:
        return False
    raise ValueError(
        f"The first row ({', '.join(first[:4])}) may be column names or data. "
        "Give --header 1 for names, or --header 0 for data."
    )
