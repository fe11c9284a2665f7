"""RANK: the columns that each row prefers, and the columns that most rows prefer."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from isc_dask import parameters
from isc_dask.backends import apply
from isc_dask.backends.backend import reader
from isc_dask.backends.connect import connect
from isc_dask.backends.layout import with_known_chunks
from isc_dask.estimator import ISC
from isc_dask.io.inputs import as_table
from isc_dask.kernels.scan import neighbour_counts
from isc_dask.model.table import Table
from isc_dask.summaries.encoding import InfiniteValueError, naming_infinities
from isc_dask.summaries.rows import Tally, add_up

STEPS_PER_EPS = 128  # lazy values are counted on a grid this fine, so that no row has to travel


def preference_vectors(X: Any, eps: Any = "auto", min_samples: Any = "auto") -> Any:
    """Whether `min_samples` rows lie within `eps` of each row, column by column.

    A distance equal to `eps` is inside, a row counts itself, and NaN prefers nothing.

    Parameters
    ----------
    X : table, or dict from site names to tables
        As in `ISC.fit`.
    eps, min_samples : "auto", number or dict by column
        DBSCAN's ε and μ. "auto" is what a fit's `preferences_` reports.

    Returns
    -------
    preferred : array of bool of shape (n_rows, n_columns)
        Exact for a table in memory. A Dask table is counted in one pass, with distances right to
        within `eps / 128`, and gives a lazy Dask array.

    Examples
    --------
    >>> preference_vectors([[0, 0], [1, 5], [9, 6]], eps=1, min_samples=2).astype(int)
    array([[1, 0],
           [1, 1],
           [0, 1]])
    """
    table = as_table(X, categories=False)
    thresholds = _given(table, eps, min_samples)
    if np.isnan(thresholds).any():
        model = ISC(eps=eps, min_samples=min_samples).fit(table)
        for preference in model.preferences_:
            thresholds[preference.dimension] = preference.eps, preference.min_samples
    steps, runs, _ = _dense_runs(table, thresholds)
    return apply.map_rows(table, partial(_prefer, steps, runs), bool, len(table.columns))


def rank_dimensions(X: Any, eps: Any = "auto", min_samples: Any = "auto") -> np.ndarray:
    """Column indices by how many rows prefer them, most first; ties go to the lower index.

    Parameters
    ----------
    X, eps, min_samples
        As in `preference_vectors`.

    Returns
    -------
    ranking : array of int of shape (n_columns,)
        Counts cannot be compared between columns whose thresholds are automatic, so with any
        "auto" this is a fit's `ranking_`.

    Examples
    --------
    >>> rank_dimensions([[0, 0], [5, 1], [9, 2]], eps=1, min_samples=2)
    array([1, 0])
    """
    table = as_table(X, categories=False)
    thresholds = _given(table, eps, min_samples)
    if np.isnan(thresholds).any():
        return ISC(eps=eps, min_samples=min_samples).fit(table).ranking_
    return np.argsort(-_dense_runs(table, thresholds)[2], kind="stable")


def _given(table: Table, eps: Any, min_samples: Any) -> np.ndarray:
    """Each column's (ε, μ) at level 1, with NaN for automatic."""
    settings = parameters.resolve(
        ISC(eps=eps, min_samples=min_samples).get_params(), table.columns, table.reading
    )
    return np.column_stack([settings.eps[0], settings.min_samples[0]])


def _keys(values: np.ndarray, column: int, step: float) -> np.ndarray:
    """A column as it is, or in whole steps if there is a step."""
    keys = values[:, column].astype(np.float64)
    if np.isinf(keys).any():
        raise InfiniteValueError(column)
    return np.rint(keys / step) if step else keys


def _tally(values: np.ndarray, column: int, step: float) -> Tally:
    keys = _keys(values, column, step)
    return Tally.of(keys[~np.isnan(keys)])


def _tally_block(block: np.ndarray, steps: Mapping[int, float]) -> tuple[Tally, ...]:
    values = np.asarray(block)
    return tuple(_tally(values, *grid) for grid in steps.items())


def _dense_runs(
    table: Table, thresholds: np.ndarray
) -> tuple[dict[int, float], dict[int, np.ndarray], np.ndarray]:
    """By column: the keys' step, the keys at which preference turns on or off, and its rows."""
    lazy = table.lazy
    columns = np.flatnonzero(thresholds[:, 0] > 0).tolist()
    steps = {c: float(thresholds[c, 0]) / STEPS_PER_EPS if lazy else 0.0 for c in columns}
    runs, n_preferring = {}, np.zeros(len(table.columns), np.int64)
    with naming_infinities(table.columns):
        if lazy:
            with connect(with_known_chunks(table)) as backend:
                tallies = backend.sweep("rank", reader(_tally_block, steps=steps), add_up).ask(
                    tuple
                )
        else:  # one column at a time, as a tally may be as long as the table
            parts = [np.asarray(part.values) for part in table.parts]
            tallies = (add_up(*(_tally(part, c, 0.0) for part in parts)) for c in columns)
        for column, tally in zip(columns, tallies, strict=True):
            eps, min_samples = thresholds[column]
            radius = float(STEPS_PER_EPS if lazy else eps)
            near = neighbour_counts(tally.keys, tally.counts.astype(np.float64), radius)
            dense = near >= min_samples
            runs[column] = tally.keys[np.diff(dense, prepend=False)]
            n_preferring[column] = tally.counts[dense].sum()
    return steps, runs, n_preferring


def _prefer(
    steps: Mapping[int, float], runs: Mapping[int, np.ndarray], values: np.ndarray
) -> np.ndarray:
    preferred, values = np.zeros(values.shape, bool), np.asarray(values)
    for column, step in steps.items():
        keys = _keys(values, column, step)
        preferred[:, column] = (runs[column].searchsorted(keys, "right") % 2 == 1) & ~np.isnan(keys)
    return preferred
