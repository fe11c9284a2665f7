"""Check column names, and line up the columns of several tables."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import median

import numpy as np

from isc_dask.io.verdicts import COUNTER, EMPTY, FREE_TEXT
from isc_dask.model.reading import Reading
from isc_dask.model.table import Table, changed
from isc_dask.model.text import first_few, listing

MAX_COLUMNS = 20_000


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
            "The table has no numeric column or category"
            + (f" ({listing(reasons)})." if reasons else ".")
        )


def require_columns(table: Table, columns: Sequence[str]) -> None:
    present = set(table.columns)
    absent = [name for name in columns if name not in present]
    for name in absent:
        if name in table.skipped:
            raise ValueError(
                f"Column {name!r} is needed, but is not numeric: {table.skipped[name]}. "
                "If it does hold numbers, give read_table the model's `columns`."
            )
    if absent:
        raise ValueError(
            f"Missing columns: {listing(absent)}. "
            f"The input has {listing([*table.columns, *table.skipped]) or 'none of those needed'}."
        )


def match_columns(table: Table, columns: Sequence[str] | None, named: bool) -> Table:
    """Give the table a model's columns: by name if both sides have names, or else by count."""
    if columns is not None and named and table.named:
        require_columns(table, columns)
        return select(table, columns)
    require_numeric(table)
    if columns is None:
        return table
    if len(table.columns) != len(columns):
        raise ValueError(
            f"X has {len(table.columns)} features, "
            f"but ISC is expecting {len(columns)} features as input."
        )
    return replace(table, columns=tuple(columns), named=named)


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
    # A column that counts one site's rows is an id at all, though some are too short to show it.
    skipped = {
        name: reason
        for table in sites.values()
        for name, reason in table.skipped.items()
        if reason in (COUNTER.reason, FREE_TEXT.reason)
    }
    columns = {name: None for name in columns if name not in skipped}
    check_width(len(columns))
    for site, table in sites.items():
        own = [name for name in table.columns if name in columns]
        if table.named != first.named or (not table.named and own != list(columns)):
            raise ValueError(
                f"The columns of sites {first_site!r} and {site!r} cannot be matched: "
                "name the columns at every site, or give every site the same columns."
            )
        if len(table.parts) > 1:
            raise ValueError(f"Site {site!r} holds sites of its own; sites cannot be nested.")
        for name, reason in table.skipped.items():
            if name in columns and reason != EMPTY.reason:
                raise ValueError(
                    f"Column {name!r} is numeric at some sites but not at {site!r} ({reason}). "
                    "Correct it there, or leave it out."
                )
            if name not in columns:
                skipped.setdefault(name, reason)
        if columns and not own:
            raise ValueError(f"Site {site!r} has no numeric column in common with the others.")
    parts = tuple(
        replace(select(table, tuple(columns)).parts[0], site=site) for site, table in sites.items()
    )
    notes = _notes(sites, columns)
    same_ids = all(table.id_columns == first.id_columns for table in sites.values())
    if not same_ids:
        notes += ("The sites have different id columns, so labels get none. Name one with --id.",)
    ids = first.id_columns if same_ids else ()
    reading = _joint_reading(list(sites.values()))
    joined = Table(tuple(columns), parts, first.named, skipped, ids, notes, reading)
    dated = {site: table.dates for site, table in sites.items() if table.dates}
    dates = join_sites(dated) if len(dated) == len(sites) else None
    return replace(joined, spellings=_joint_spellings(sites, columns), dates=dates)


def _joint_spellings(sites: Mapping[str, Table], columns: Iterable[str]) -> dict[str, Counter[str]]:
    texts = {name for table in sites.values() for name in table.spellings}
    joint = {name: Counter[str]() for name in columns if name in texts}
    for table in sites.values():
        for name in joint.keys() & set(table.columns):
            if name in table.spellings:
                joint[name].update(table.spellings[name])
            elif _has_numbers(table, name):
                first = next(other for other in sites if name in sites[other].spellings)
                raise ValueError(
                    f"Column {name!r} is numeric at some sites but not at {first!r} (text). "
                    "Correct it there, or leave it out."
                )
    return joint


def _has_numbers(table: Table, name: str) -> bool:
    """Pandas gives an empty column the type of numbers."""
    return not bool(np.isnan(select(table, [name]).parts[0].values).all())


def _notes(sites: Mapping[str, Table], columns: Iterable[str]) -> tuple[str, ...]:
    """Each note once, with the sites that it is about."""
    about = defaultdict(list)
    for site, table in sites.items():
        for note in table.notes:
            about[note].append(site)
        present = set(table.columns)
        if absent := [name for name in columns if name not in present]:
            about[f"no values for {listing(absent)}; they count as missing."].append(site)
    return tuple(f"{first_few(names, 3)}: {note}" for note, names in about.items())


def _joint_reading(tables: Sequence[Table]) -> Reading:
    """One scale for each column, and as missing what was missing at every site."""
    readings = [table.reading for table in tables]
    detectors = {name: one for reading in readings for name, one in reading.detectors.items()}
    cofactors = defaultdict(list)
    for reading in readings:
        for name, cofactor in reading.cofactors.items():
            cofactors[name].append(cofactor)
    chosen = next((table.reading for table in tables if table.reread), readings[0])
    return replace(
        chosen,
        missing=tuple(text for text in chosen.missing if all(text in r.missing for r in readings)),
        cofactors={name: float(median(each)) for name, each in cofactors.items()},
        detectors=detectors,
    )
