"""Which character parts a text file's fields, and which lines are comments."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from isc_dask.io.columns import check_width
from isc_dask.io.files.cells import FORMULA_ERRORS, classify

WHITESPACE = "whitespace"  # any run of spaces and tabs
_SEPARATORS = ("\t", ";", "|", ",", WHITESPACE, " ")  # the first wins a tie
_LINES_READ = 8
_DECIMAL_COMMA = re.compile(r"(?<![\d,])\d+,\d+(?![\d,.])")
_SPACED_FIELD = re.compile(r'"((?:[^"\\]|\\.|"")*)"(?!\S)|(\S+)')


def is_comment(line: str) -> bool:
    """Whether a line may be a comment. Between commas, `#12` may also be a row's first cell."""
    return line.lstrip().startswith("#") and not line.lstrip().startswith(FORMULA_ERRORS)


def split_at_spaces(line: str) -> list[str]:
    if '"' not in line:
        return line.split()
    return [plain or quoted.replace('""', '"') for quoted, plain in _SPACED_FIELD.findall(line)]


def split(lines: Iterable[str], separator: str) -> list[list[str]]:
    if separator == WHITESPACE:
        return list(map(split_at_spaces, lines))
    return list(csv.reader(lines, delimiter=separator))


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """The most common number of fields, and in a tie that of the later rows."""
    return Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]


def find_separator(head: Sequence[str]) -> str:
    """Take the separator that gives numbers, and the most rows of one width.

    Sniffers stop there, and take the decimal comma of 1,5;2,5. Here a tie goes to a mark that
    is neither a space nor only ever inside numbers, and then to the one that reads most digits.
    """
    lines = [line for line in head if line.strip()]
    if not lines:
        raise ValueError("The table has no rows.")
    plain = [line for line in lines if not is_comment(line)]
    lines = plain if len(plain) > 1 else lines
    check_width(1 + max(map(lines[-1].count, ",;\t|")))
    text = "".join(lines)
    scores = {
        mark: score
        for mark in _SEPARATORS
        if (" " if mark == WHITESPACE else mark) in text and (score := _score(lines, mark))
    }
    return max(scores, key=scores.__getitem__, default=",")


def _score(lines: Sequence[str], separator: str) -> tuple[bool, int, bool, int] | None:
    try:
        rows = split(lines, separator)
    except csv.Error:
        return None
    if (width := usual_width(rows[len(rows) // 2 :])) < 2:
        return None
    even = [row for row in rows if len(row) == width]
    spaces = separator in (WHITESPACE, " ")
    if spaces and all(row[0].endswith((",", ";")) for row in even):
        return None  # the spaces merely follow the separators
    cells = [cell for row in even[-_LINES_READ:] for cell in row]
    numbers = np.flatnonzero(classify(pa.array(cells, pa.string()), ())[0])
    digits = sum(map(str.isdigit, "".join(cells[at] for at in numbers)))
    outside_numbers = separator in _DECIMAL_COMMA.sub("", "".join(lines))
    return digits > 0, len(even) - len(rows), outside_numbers and not spaces, digits
