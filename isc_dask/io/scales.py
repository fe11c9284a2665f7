"""Move a table between the user's units and the scale of the search."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from isc_dask.model.reading import Reading
from isc_dask.model.table import Table, changed

_Move = Callable[[str, np.ndarray], np.ndarray]


def on_search_scale(table: Table, reading: Reading) -> Table:
    """Take a table in the user's units to the scale of `reading`, which becomes its own."""
    moved = _moved(table, reading, reading.to_search)
    return replace(moved, reading=reading, scaled=True, reread=None)


def in_units(table: Table) -> Table:
    if not table.scaled:
        return table
    return replace(_moved(table, table.reading, table.reading.to_units), scaled=False)


def _moved(table: Table, reading: Reading, move: _Move) -> Table:
    names = {at: name for at, name in enumerate(table.columns) if name in reading.cofactors}
    if not names:
        return table
    change, width = partial(_move_block, move=move, names=names), len(table.columns)
    parts = (
        replace(part, values=changed(part.values, change, width, np.float64))
        for part in table.parts
    )
    return replace(table, parts=tuple(parts))


def _move_block(values: np.ndarray, move: _Move, names: Mapping[int, str]) -> np.ndarray:
    # Always in float64, so that a row's label does not depend on the type that it came in.
    moved = np.array(values, np.float64, order="F")
    for position, name in names.items():
        moved[:, position] = move(name, moved[:, position])
    return moved
