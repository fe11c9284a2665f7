"""Check column names, and line up the columns of several tables."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from isc_dask.model.table import Table, changed
from isc_dask.model.text import listing

MAX_COLUMNS = 20_000

# Reasons for which a column is skipped.
TEXT = "text"
DATES = "dates or times"
CATEGORIES = "categories"
EMPTY = "empty"
EXCLUDED = "excluded"
ID = "id"


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"The table has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}. "
            "Rows must be samples: transpose the table, or keep fewer columns."
        )


def check_unique(names: Sequence[str]) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"Duplicate column names: {listing(repeated)}. Rename them.")


def default_names(n_columns: int) -> tuple[str, ...]:
    return tuple(f"x{position}" for position in range(n_columns))


def require_numeric(table: Table) -> None:
    if not table.columns:
        reasons = [f"{name}: {reason}" for name, reason in table.skipped.items()]
        raise ValueError(
            "The table has no numeric column" + (f" ({listing(reasons)})." if reasons else ".")
        )


def require_columns(table: Table, columns: Sequence[str]) -> None:
    present = set(table.columns)
    absent = [name for name in columns if name not in present]
    for name in absent:
        if name in table.skipped:
            raise ValueError(
                f"Column {name!r} is needed, but is not numeric: {table.skipped[name]}."
            )
    if absent:
        raise ValueError(
            f"Missing columns: {listing(absent)}. "
            f"The input has {listing([*table.columns, *table.skipped]) or 'none of those needed'}."
        )


def select(table: Table, columns: Sequence[str]) -> Table:
    """Give the table exactly these columns; one that it lacks is all NaN."""
    columns = tuple(columns)
    if columns == table.columns:
        return table
    position = {name: i for i, name in enumerate(table.columns)}
    sources = np.array([position.get(name, -1) for name in columns], dtype=np.intp)
    take = partial(_take, sources=sources)
    parts = tuple(
        replace(part, values=changed(part.values, take, len(columns), part.values.dtype))
        for part in table.parts
    )
    return replace(table, columns=columns, parts=parts)


def _take(values: np.ndarray, sources: np.ndarray) -> np.ndarray:
    if not values.shape[1]:
        return np.full((len(values), len(sources)), np.nan, values.dtype)
    taken = values.take(sources, axis=1)
    taken[:, sources < 0] = np.nan
    return taken


def join_sites(sites: Mapping[str, Table]) -> Table:
    """Put tables side by side as sites, with columns matched by name."""
    if not sites:
        raise ValueError("There are no sites, so no rows.")
    first_site, first = next(iter(sites.items()))
    columns = dict.fromkeys(name for table in sites.values() for name in table.columns)
    check_width(len(columns))
    skipped: dict[str, str] = {}
    for site, table in sites.items():
        if table.named != first.named or (not table.named and table.columns != first.columns):
            raise ValueError(
                f"The columns of sites {first_site!r} and {site!r} cannot be matched: "
                "name the columns at every site, or give every site the same columns."
            )
        if len(table.parts) > 1:
            raise ValueError(f"Site {site!r} holds sites of its own; sites cannot be nested.")
        for name, reason in table.skipped.items():
            if name in columns and reason != EMPTY:
                raise ValueError(
                    f"Column {name!r} is numeric at some sites but not at {site!r} ({reason}). "
                    "Correct it there, or leave it out."
                )
            if name not in columns:
                skipped.setdefault(name, reason)
        if columns and not table.columns:
            raise ValueError(f"Site {site!r} has no numeric column in common with the others.")
    parts = tuple(
        replace(select(table, tuple(columns)).parts[0], site=site) for site, table in sites.items()
    )
    notes = tuple(note for site, table in sites.items() for note in _notes(site, table, columns))
    same_id = all(table.id_column == first.id_column for table in sites.values())
    id_column = first.id_column if same_id else None
    return Table(tuple(columns), parts, first.named, skipped, id_column, notes)


def _notes(site: str, table: Table, columns: Iterable[str]) -> list[str]:
    notes = [f"{site}: {note}" for note in table.notes]
    present = set(table.columns)
    if absent := [name for name in columns if name not in present]:
        notes.append(f"{site}: no values for {listing(absent)}; they count as missing.")
    return notes
