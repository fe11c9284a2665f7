"""Numbers that stand for missing: remove those that are given, and point out likely ones."""

import math
import re
from collections import defaultdict

import numpy as np

from isc_dask.model.table import Table, is_dask
from isc_dask.model.text import listing

_SAMPLE_CELLS = 1_000_000
_LEAST_REPEATS = 3
_LEAST_DISTINCT = 10  # fewer values are codes or flags, among which none is odd
_NINES = re.compile(r"-9+|99+")


def blank_out(values: np.ndarray, placeholders: np.ndarray) -> np.ndarray:
    """Set placeholders to NaN in place, whether they were stored as float32 or float64."""
    for placeholder in placeholders:
        values[(values == placeholder) | (values == np.float32(placeholder))] = np.nan
    return values


def placeholder_notes(table: Table) -> tuple[str, ...]:
    """Look for a repeated whole number far from a column's other values, in a sample of rows."""
    suspects: dict[float, dict[str, None]] = defaultdict(dict)
    for part in table.parts:
        rows = part.values
        if is_dask(rows):
            rows = rows.blocks[0].compute(scheduler="synchronous")
        ordered = np.sort(np.asarray(rows[:: 1 + math.prod(rows.shape) // _SAMPLE_CELLS]).T, axis=1)
        for name, column in zip(table.columns, ordered, strict=True):
            for value in _suspects(column[np.isfinite(column)]):
                suspects[value][name] = None
    return tuple(
        f"{value:.0f} looks like a placeholder in {listing(names)}. "
        f"If it means missing, give --missing {value:.0f}."
        for value, names in suspects.items()
    )


def _suspects(ordered: np.ndarray) -> list[float]:
    found = []
    for values in (ordered, ordered[::-1]) if len(ordered) > _LEAST_DISTINCT else ():
        extreme = float(values[0])
        if not extreme or not extreme.is_integer() or values[_LEAST_REPEATS - 1] != extreme:
            continue
        rest = np.unique(values[values != extreme]).astype(np.float64)
        if len(rest) < _LEAST_DISTINCT:
            continue
        gap, span = np.abs(rest - extreme).min(), rest[-1] - rest[0]
        nines = _NINES.fullmatch(f"{extreme:.0f}")
        if extreme < 0 <= rest[0] or gap > (span / 4 if nines else span):
            found.append(extreme)
    return found
