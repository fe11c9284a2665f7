"""The numeric columns and categories of pandas and Dask frames."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from isc_dask.io import levels, verdicts
from isc_dask.io.arrays import check_kind, check_rows, float_type, text_names
from isc_dask.io.columns import check_width
from isc_dask.io.verdicts import Contents, Verdict
from isc_dask.model.table import Deferred, Part, Table

# A model's columns: None when fitting, and none when they are matched by count.
Wanted = Collection[str] | None

_NUMBER_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}
_DATE_OBJECTS = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}
_SAMPLE_ROWS = 64
_TEXT_ROWS = 2**16


def _by_type(frame: Any, position: int, dtype: Any) -> Verdict:
    import pandas as pd

    if dtype.kind == "c":
        check_kind(dtype)
    if pd.api.types.is_numeric_dtype(dtype) or pd.api.types.is_bool_dtype(dtype):
        return verdicts.CATEGORIES if isinstance(dtype, pd.CategoricalDtype) else verdicts.NUMBER
    column = frame.iloc[:, position]
    if len(column) and column.isna().all():
        return verdicts.EMPTY
    content = pd.api.types.infer_dtype(column, skipna=True)
    if content in _NUMBER_OBJECTS:
        return verdicts.NUMBER
    if content in _DATE_OBJECTS:
        return verdicts.DATES
    if content == "string" and len(column):
        first = column.iloc[int(column.notna().argmax())]
        return verdicts.DATES if verdicts.is_date(first) else verdicts.TEXT
    # A Dask frame shows only its types, so its objects are "empty".
    known = {"categorical": verdicts.CATEGORIES, "string": verdicts.TEXT, "empty": verdicts.TEXT}
    return known.get(content, Verdict("not all numbers"))


def _contents(column: Any) -> Contents:
    if not len(column):  # a Dask frame shows only its types
        return Contents(numbers=1, whole=column.dtype.kind in "iu")
    values = column.to_numpy(np.float64, na_value=np.nan)
    return Contents(
        numbers=int(np.count_nonzero(~np.isnan(values))),
        whole=not (np.floor(values) < values).any(),
        long_integers=column.dtype.kind != "f" and bool((abs(values) > verdicts.EXACT).any()),
        counting=bool((np.diff(values) == 1).all()),
    )


def _ids(frame: Any, names: dict[int, str]) -> dict[int, Verdict]:
    """The ids among numeric columns. A sample of rows clears most, and the rest are read whole.

    An empty column stays, as its type says that a later batch may fill it.
    """
    step = max(1, len(frame) // _SAMPLE_ROWS)
    sample = frame.iloc[::step].iloc[:, list(names)]
    if np.dtype(object) in set(
        sample.dtypes
    ):  # decimals or numbers among pandas' own mark for missing
        sample = sample.astype(object).where(sample.notna(), np.nan)
    values = sample.to_numpy(np.float64, na_value=np.nan)
    doubtful = (abs(values) > verdicts.EXACT).any(axis=0)
    with np.errstate(invalid="ignore"):
        doubtful |= (np.diff(values, axis=0) == step).all(axis=0)
        judged = {
            position: verdicts.judge(name, _contents(frame.iloc[:, position]))
            for (position, name), doubt in zip(names.items(), doubtful, strict=True)
            if doubt or verdicts.is_id_name(name)
        }
    return {position: one for position, one in judged.items() if one.kind == verdicts.ID.kind}


def _coded(column: Any) -> tuple[list[str], np.ndarray]:
    """A column's different texts, and each cell's place among them or -1."""
    places, distinct = column.factorize()
    return [str(one) for one in distinct], places


def _count_texts(frame: Any) -> list[levels.Spellings | None]:
    """By column. Block by block, so that free text is given up before it fills memory."""
    starts = range(0, len(frame), _TEXT_ROWS)
    return [
        levels.added(
            levels.spellings_of(*_coded(column.iloc[at : at + _TEXT_ROWS])) for at in starts
        )
        for _, column in frame.items()
    ]


def _count_partition(frame: Any) -> list[levels.Spellings | Verdict | None]:
    kinds = [_by_type(frame, at, dtype) for at, dtype in enumerate(frame.dtypes)]
    counts = zip(kinds, _count_texts(frame), strict=True)
    return [kind if kind == verdicts.DATES else own for kind, own in counts]


def _count_lazy_texts(frame: Any) -> list[levels.Spellings | Verdict | None]:
    """Only each partition's counts travel, or that it holds dates."""
    from dask import compute, delayed

    counts = compute(*map(delayed(_count_partition, pure=True), frame.to_delayed()))
    return [
        verdicts.DATES if verdicts.DATES in own else levels.added(own)
        for own in zip(*counts, strict=True)
    ]


def _with_keys(frame: Any, texts: Sequence[int]) -> Any:
    """The frame with these columns as keys."""
    frame = frame.copy(deep=False) if texts else frame
    for position in texts:
        frame.isetitem(position, levels.keys_of(*_coded(frame.iloc[:, position])))
    return frame


def _plan_frame(
    frame: Any, wanted: Wanted, texts: Wanted, count: Callable[[list[int]], Sequence[Any]]
) -> tuple[Table, list[int], np.dtype]:
    """Return a table without parts, the positions of its columns, and their common float type.

    `count` gives the spellings of the columns at some positions.
    """
    names, named = text_names(frame.columns.tolist())
    dtypes = frame.dtypes.tolist()
    found = {
        position: _by_type(frame, position, dtypes[position])
        for position, name in enumerate(names)
        if not named or not wanted or name in wanted
    }
    numeric = {at: names[at] for at, verdict in found.items() if verdict == verdicts.NUMBER}
    if named and wanted is None:  # without names, a frame is an array, and positions must hold
        found |= _ids(frame, numeric)
    if texts is None:
        worded = [at for at, one in found.items() if one in (verdicts.TEXT, verdicts.CATEGORIES)]
    else:
        worded = [at for at in found if names[at] in texts]
    spellings = {}
    for at, own in zip(worded, count(worded) if worded else (), strict=True):
        counted = isinstance(own, Counter)
        if texts is None and not counted:
            found[at] = own or verdicts.FREE_TEXT
        else:
            found[at], dtypes[at] = verdicts.NUMBER, None
            spellings[names[at]] = own if counted else Counter()
    kept = [position for position in found if found[position] == verdicts.NUMBER]
    check_width(len(kept))
    skipped = {names[at]: one.reason for at, one in found.items() if one != verdicts.NUMBER}
    plain = {getattr(dtypes[position], "numpy_dtype", dtypes[position]) for position in kept}
    floats = (float_type(one) if isinstance(one, np.dtype) else np.float64 for one in plain)
    table = Table(
        tuple(names[position] for position in kept), (), named, skipped, spellings=spellings
    )
    return table, kept, np.result_type(np.float32, *floats)


def _cells(column: Any) -> Any:
    """A NumPy array if the column is one of numbers; otherwise pandas must find its gaps."""
    plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
    return column.to_numpy() if plain else column.array


def _stack(columns: Sequence[Any], n_rows: int, dtype: np.dtype, rows: slice) -> np.ndarray:
    """Column-major, which one call copies without strides."""
    pieces = [
        cells if isinstance(cells, np.ndarray) else cells.to_numpy(dtype, na_value=np.nan)
        for cells in (column[rows] for column in columns)
    ]
    values = np.concatenate(pieces or [[]], dtype=dtype)
    return values.reshape(len(columns), len(range(n_rows)[rows])).T


def _frame_values(frame: Any, kept: list[int], dtype: np.dtype) -> np.ndarray | Deferred:
    """The frame's own array if it has one; otherwise its columns, put together as they are read."""
    if len(kept) == frame.shape[1] > 0 and all(own == dtype for own in frame.dtypes):
        first_row, first_column = frame.iloc[:1].to_numpy(), frame.iloc[:, 0].to_numpy()
        if np.may_share_memory(first_row, first_column):
            return frame.to_numpy()
    columns = [_cells(column) for _, column in frame.items()]
    read = partial(_stack, [columns[position] for position in kept], len(frame), dtype)
    return Deferred(read, range(len(frame)), len(kept), dtype)


def _partition_values(frame: Any, dtype: np.dtype, texts: Sequence[int]) -> np.ndarray:
    frame = _with_keys(frame, texts)
    return np.asarray(_frame_values(frame, list(range(frame.shape[1])), dtype))


def _text_places(table: Table) -> list[int]:
    return [at for at, name in enumerate(table.columns) if name in table.spellings]


def from_pandas(frame: Any, wanted: Wanted, texts: Wanted = ()) -> Table:
    """`texts` are the columns to read as levels, or None for all that may be categories."""
    check_rows(len(frame))
    table, kept, dtype = _plan_frame(
        frame, wanted, texts, lambda at: _count_texts(frame.iloc[:, at])
    )
    frame = _with_keys(frame, [kept[at] for at in _text_places(table)])
    return replace(table, parts=(Part(None, _frame_values(frame, kept, dtype)),))


def from_dask_frame(frame: Any, wanted: Wanted, texts: Wanted = (), counted: bool = True) -> Table:
    """As `from_pandas`. Text costs a pass over its columns, if it is to be `counted`."""
    import dask.array as da
    import pandas as pd
    from dask import delayed

    empty = pd.DataFrame({i: pd.Series(dtype=dtype) for i, dtype in enumerate(frame.dtypes)})

    def count(places: list[int]) -> Sequence[Any]:
        return (
            _count_lazy_texts(frame[list(frame.columns[places])]) if counted else [{}] * len(places)
        )

    table, kept, dtype = _plan_frame(empty.set_axis(frame.columns, axis=1), wanted, texts, count)
    # Selecting first lets Dask read only these columns from its source.
    partitions = frame[[frame.columns[position] for position in kept]].to_delayed()
    convert = delayed(_partition_values, pure=True)
    blocks = [
        da.from_delayed(convert(partition, dtype, _text_places(table)), (np.nan, len(kept)), dtype)
        for partition in partitions
    ]
    return replace(table, parts=(Part(None, da.concatenate(blocks)),))
