"""Read Weka's ARFF. SciPy's reader refuses string attributes and holds the whole file."""

import re
from collections.abc import Iterator

import pyarrow as pa
from fsspec.core import OpenFile

from isc_dask.io.files.cells import classify
from isc_dask.io.files.source import Options, Source, batches_of, clean_name, text_lines
from isc_dask.io.verdicts import ANSWER_NAMES, CATEGORIES, DATES, TEXT
from isc_dask.model.text import listing

# Converters often declare whole numbers nominal; a list of codes is rarely longer than this.
_MOST_CATEGORIES = 30
_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_WEIGHT = re.compile(r"\s*\{[^{}]*\}")
_UNWEIGHTED = "The file gives rows weights, which are not used: every row counts once."
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[,\t]|[^,\t%'\"]+|.")


def read_arff(file: OpenFile, options: Options) -> Source:
    stripped = enumerate(map(str.strip, text_lines(file, options.encoding)), start=1)
    lines = ((number, line) for number, line in stripped if line and not line.startswith("%"))
    names, declared, retyped = [], {}, []
    for number, line in lines:
        if line.lower().startswith("@data"):
            break
        if line.lower().startswith("@relation"):
            continue
        if not (attribute := _ATTRIBUTE.match(line)):
            raise ValueError(f"Line {number} is not an ARFF declaration: {line[:60]!r}.")
        name, kind = clean_name(_unquote(attribute[1])), attribute[2]
        names.append(name)
        if kind.startswith("{"):
            levels = _split(kind[1:].rpartition("}")[0])
            numbers = classify(pa.array(levels), ())[0].sum()
            if numbers > _MOST_CATEGORIES and name.lower() not in ANSWER_NAMES:
                retyped.append(name)
            else:
                declared[name] = CATEGORIES
        elif kind.lower().startswith(("string", "relational")):
            declared[name] = TEXT
        elif kind.lower().startswith("date"):
            declared[name] = DATES
    if not names:
        raise ValueError("The table has no rows and no @attribute lines.")
    note = f"Declared nominal, but read as numbers for their many levels: {listing(retyped)}."
    notes = [note] if retyped else []
    batches = batches_of(_rows(lines, len(names), notes), len(names))
    return Source(names, batches, declared, notes, decimal=".")


def _rows(lines: Iterator[tuple[int, str]], width: int, notes: list[str]) -> Iterator[list[str]]:
    for number, line in lines:
        if line.startswith("{"):
            raise ValueError(f"Line {number} is in the sparse form of ARFF: save the file dense.")
        row = _split(line)
        if len(row) == width + 1 and _WEIGHT.fullmatch(row[-1]):
            row.pop()
            if _UNWEIGHTED not in notes:
                notes.append(_UNWEIGHTED)
        if len(row) != width:
            raise ValueError(f"Line {number} has {len(row)} value(s) for {width} attributes.")
        yield row


def _split(line: str) -> list[str]:
    if not any(mark in line for mark in "'\"%\t"):
        return line.split(",")
    tokens = _TOKEN.findall(line)
    separator = "," if "," in tokens else "\t"
    cells = [""]
    for token in tokens:
        if token == separator:
            cells.append("")
        elif not token.startswith("%"):
            cells[-1] += token
    return [_unquote(cell.strip()) for cell in cells]


def _unquote(cell: str) -> str:
    return re.sub(r"\\(.)", r"\1", cell[1:-1]) if re.fullmatch(_QUOTED, cell) else cell
