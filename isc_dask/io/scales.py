"""Move a table between the user's units and the scale of the search."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from isc_dask.model.categories import Level, key
from isc_dask.model.reading import Reading
from isc_dask.model.table import Table, changed

_Move = Callable[[np.ndarray], np.ndarray]


def on_search_scale(table: Table, reading: Reading) -> Table:
    """Take a table in the user's units to the scale of `reading`, which becomes its own."""
    moves: dict[str, _Move] = {name: partial(reading.to_search, name) for name in reading.cofactors}
    moves |= {name: _looking_up(_places(own)) for name, own in reading.levels.items()}
    return replace(_moved(table, moves), reading=reading, scaled=True, reread=None)


def in_units(table: Table) -> Table:
    if not table.scaled:
        return table
    reading = table.reading
    moves: dict[str, _Move] = {name: partial(reading.to_units, name) for name in reading.cofactors}
    for name, levels in reading.levels.items():
        moves[name] = _looking_up({at: key(level[0]) for at, level in enumerate(levels)})
    return replace(_moved(table, moves), scaled=False)


def _places(levels: Sequence[Level]) -> dict[float, float]:
    return {key(text): at for at, level in enumerate(levels) for text in level}


def _looking_up(meanings: Mapping[float, float]) -> _Move:
    keys, values = np.array([*sorted(meanings.items()), (np.nan, np.nan)]).T
    return partial(_look_up, keys, values)


def _look_up(keys: np.ndarray, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """A cell that is none of the keys is missing."""
    places = keys[:-1].searchsorted(cells)
    return np.where(keys[places] == cells, values[places], np.nan)


def _moved(table: Table, moves: Mapping[str, _Move]) -> Table:
    placed = {at: moves[name] for at, name in enumerate(table.columns) if name in moves}
    if not placed:
        return table
    change, width = partial(_move_block, moves=placed), len(table.columns)
    parts = (
        replace(part, values=changed(part.values, change, width, np.float64))
        for part in table.parts
    )
    return replace(table, parts=tuple(parts))


def _move_block(values: np.ndarray, moves: Mapping[int, _Move]) -> np.ndarray:
    # Always in float64, so that a row's label does not depend on the type that it came in.
    moved = np.array(values, np.float64, order="F")
    for position, move in moves.items():
        moved[:, position] = move(moved[:, position])
    return moved
