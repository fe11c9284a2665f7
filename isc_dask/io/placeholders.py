"""Numbers that stand for missing: remove those that are given, and point out likely ones."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from isc_dask.model.table import Table, changed
from isc_dask.model.text import listing

_SAMPLE_CELLS = 1_000_000
_LEAST_REPEATS = 3
_LEAST_DISTINCT = 10  # fewer values are codes or flags, among which none is odd
_NINES = re.compile(r"-9+|99+")

Suspects = list[tuple[int, float]]


def blank_out(values: np.ndarray, placeholders: Sequence[float]) -> np.ndarray:
    """Set placeholders to NaN in place, whether they were stored as float32 or float64."""
    with np.errstate(over="ignore"):
        for placeholder in np.array(placeholders):
            values[(values == placeholder) | (values == np.float32(placeholder))] = np.nan
    return values


def _blanked(values: np.ndarray, placeholders: Sequence[float]) -> np.ndarray:
    return blank_out(values.copy(), placeholders)


def without_placeholders(table: Table, placeholders: Sequence[float]) -> Table:
    if not placeholders:
        return table
    blanked, width = partial(_blanked, placeholders=placeholders), len(table.columns)
    parts = (
        replace(part, values=changed(part.values, blanked, width, part.values.dtype))
        for part in table.parts
    )
    return replace(table, parts=tuple(parts))


def suspects(rows: Any) -> Suspects:
    """Look for a repeated whole number far from a column's other values, in a sample of rows.

    Only such numbers come back, each with its column, so a site can run this on its own rows.
    """
    ordered = np.sort(np.asarray(rows[:: 1 + math.prod(rows.shape) // _SAMPLE_CELLS]).T, axis=1)
    return [
        (position, value)
        for position, column in enumerate(ordered)
        for value in _suspects(column[np.isfinite(column)])
    ]


def placeholder_notes(columns: Sequence[str], findings: Iterable[Suspects]) -> tuple[str, ...]:
    """Put into words what `suspects` found in each part."""
    holders: dict[float, dict[str, None]] = defaultdict(dict)
    for position, value in chain.from_iterable(findings):
        holders[value][columns[position]] = None
    return tuple(
        f"{value:.0f} looks like a placeholder in {listing(names)}. "
        f"If it means missing, give --missing {value:.0f}."
        for value, names in holders.items()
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
