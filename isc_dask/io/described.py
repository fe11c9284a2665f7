"""Read the columns that describe clusters without being searched."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from isc_dask.io import dates, levels, verdicts
from isc_dask.io.arrays import is_instance
from isc_dask.io.columns import join_sites, select
from isc_dask.io.inputs import convert
from isc_dask.io.scales import in_units, on_search_scale
from isc_dask.model.reading import Reading
from isc_dask.model.table import Table
from isc_dask.model.text import listing


def _sites(X: Any) -> Mapping[Any, Any] | None:
    return X if isinstance(X, dict) else None


def _only(table: Table, names: Sequence[str]) -> Table:
    names = [name for name in names if name in table.columns]
    spellings = {name: table.spellings[name] for name in names if name in table.spellings}
    return replace(select(table, names), spellings=spellings, skipped={})


def _as_frame(X: Any, names: Sequence[str]) -> Any:
    """Those of these columns that a frame has, in pandas or Dask; None if it is no frame."""
    if is_instance(X, "polars", "DataFrame", "LazyFrame"):
        own = [name for name in X.collect_schema().names() if name in names]
        return X.lazy().select(own).collect().to_pandas()
    if is_instance(X, "pyarrow", "Table", "RecordBatch"):
        return X.select([name for name in X.schema.names if name in names]).to_pandas()
    if is_instance(X, "pandas", "DataFrame") or is_instance(X, "dask.dataframe", "DataFrame"):
        return X[[name for name in X.columns if name in names]]
    return None


def _dates(X: Any, names: Sequence[str]) -> Table | None:
    if (sites := _sites(X)) is not None:
        tables = {str(site): _dates(rows, names) for site, rows in sites.items()}
        filled = {site: table for site, table in tables.items() if table is not None}
        return join_sites(filled) if len(filled) == len(tables) else None
    if isinstance(X, Table):
        return X.dates
    if (frame := _as_frame(X, names)) is None or not len(frame.columns):
        return None
    if hasattr(frame, "map_partitions"):
        types = dict.fromkeys(frame.columns, np.float32)
        return convert(frame.map_partitions(dates.frame_of_keys, meta=types), names)
    return convert(dates.frame_of_keys(frame), names)


def _column(X: Any, name: str) -> Table:
    if (sites := _sites(X)) is not None:
        return join_sites({str(site): _column(rows, name) for site, rows in sites.items()})
    if isinstance(X, Table):
        return _only(in_units(X) if name in X.columns or not X.more else X.more([name]), [name])
    frame = _as_frame(X, [name])
    return _only(convert(X if frame is None else frame, [name], None), [name])


def described_tables(X: Any, table: Table, names: Sequence[str]) -> Iterator[tuple[Table, bool]]:
    """Tables with the rows of `X`: those of `names`, and its dates. And which are the dates.

    `table` is what the search gets of `X`.
    """
    dated = [name for name, reason in table.skipped.items() if reason == verdicts.DATES.reason]
    found = _dates(X, dated) if dated else None
    if found is not None and (found := _only(found, dated)).columns:
        yield found, True
    for name in names:
        if found is not None and name in found.columns:
            continue
        own = _column(X, name)
        if not own.columns or name in levels.only_categories(own, [name]).skipped:
            why = table.skipped.get(name, f"the columns are {listing([*table.columns])}")
            raise ValueError(f"describe names {name!r}, which is no number or category: {why}.")
        reading = levels.with_levels(Reading(own.reading.missing), own.spellings)
        yield on_search_scale(own, reading), False
