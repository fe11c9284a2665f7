"""Decide which cells of text are numbers, and read them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

FORMULA_ERRORS = (
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
    *("#NV", "#WERT!", "#ZAHL!", "#BEZUG!"),
)
MISSING = (
    *FORMULA_ERRORS,
    *("", "?", "-", ".", "NA", "na", "N/A", "n/a", "<NA>", "NaN", "nan", "NAN"),
    *("NULL", "Null", "null", "None", "none", "\\N"),
)
_NO_TEXT = pa.scalar(None, pa.string())
_GROUP_SPACES = " \u00a0\u202f'\u2019"
_OTHER_MARK = {".": ",", ",": "."}
# Numbers as accountants and word processors write them: refused, not passed over as text.
_NEARLY_NUMBER = (
    r"^(\([\d.,]+\)|[\d.,]+-|\x{2013}[\d.,]+|-?[\d,]+\.\d+|[\x{FF0D}\x{FF0E}\x{FF10}-\x{FF19}]+)$"
)


def _number_pattern(decimal: str, grouped: bool) -> str:
    groups = _GROUP_SPACES + (_OTHER_MARK[decimal] if grouped else "")
    whole = rf"(\d+|[1-9]\d{{0,2}}([{groups}]\d{{3}})+)"
    return rf"(?i)^[-+]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?|inf|infinity)$"


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _present(cells: pa.Array) -> np.ndarray:
    return cells.is_valid().to_numpy(zero_copy_only=False)


def _trim(cells: pa.Array, missing: Sequence[str]) -> pa.Array:
    """Remove the spaces around cells, and make the missing ones null."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, pa.array([*MISSING, *missing])), _NO_TEXT, cells)


def _fit_each_mark(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    return _matches(cells, _number_pattern(".", True)), _matches(cells, _number_pattern(",", True))


def classify(cells: pa.Array, missing: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return which cells are numbers under either decimal mark, and which are words."""
    cells = _trim(cells, missing)
    numbers = np.logical_or(*_fit_each_mark(pc.replace_substring(cells, "\u2212", "-")))
    return numbers, _present(cells) & ~numbers


@dataclass(frozen=True)
class Notation:
    """How a file writes numbers. If `grouped`, the other mark may separate thousands."""

    decimal: str
    grouped: bool
    missing: tuple[str, ...] = ()

    @classmethod
    def shown_by(
        cls, cells: pa.Array, missing: tuple[str, ...], point_may_group: bool
    ) -> "Notation":
        """Take the decimal mark from the cells that only one mark explains."""
        cells = _trim(cells, missing)
        point, comma = _fit_each_mark(cells)
        for_point, for_comma = np.sum(point & ~comma), np.sum(comma & ~point)
        if for_point or for_comma:
            return cls("." if for_point >= for_comma else ",", True, missing)
        if point_may_group and (doubtful := point & _matches(cells, r"\.")).any():
            raise ValueError(
                f"{cells[doubtful.argmax()].as_py()!r} may have a decimal point or a thousands "
                "point. Give the decimal mark: --decimal . or --decimal ,"
            )
        return cls(".", False, missing)

    def read(self, cells: pa.Array) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the values, with NaN for missing, and which cells are unreadable, if any is."""
        with suppress(pa.ArrowInvalid):
            return self._read_plain(cells), None
        cells = _trim(cells, self.missing)
        with suppress(pa.ArrowInvalid):
            return self._read_plain(cells), None
        return self.read_mixed(cells)

    def _read_plain(self, cells: pa.Array) -> np.ndarray:
        if self.decimal == ",":
            # A point must fail here: it separates thousands, or is a mistake.
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)

    def read_mixed(self, cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Do as `read`, by the slower way that suits columns with words."""
        cells = pc.replace_substring(_trim(cells, self.missing), "\u2212", "-")
        readable = _matches(cells, _number_pattern(self.decimal, self.grouped))
        groups = f"[{_GROUP_SPACES}{_OTHER_MARK[self.decimal]}]"
        values = np.full(len(cells), np.nan)
        plain = pc.replace_substring_regex(cells.filter(readable), groups, "")
        values[readable] = self._read_plain(plain)
        values[_matches(cells, "(?i)^true$")] = 1
        values[_matches(cells, "(?i)^false$")] = 0
        return values, _present(cells) & np.isnan(values)


def resemble_numbers(cells: pa.Array) -> np.ndarray:
    """Return which unreadable cells are numbers in some other notation."""
    cells = pc.utf8_trim_whitespace(cells)
    return np.logical_or(*_fit_each_mark(cells)) | _matches(cells, _NEARLY_NUMBER)
