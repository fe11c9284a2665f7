"""The rows most like a given row in a cluster's subspace, exactly, across all blocks and sites."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd

from isc_dask.analysis.block_search import Nearest, Probe, combine, search_block
from isc_dask.backends import backend, threads
from isc_dask.backends.graphs import map_at_site
from isc_dask.backends.placement import active_client, finish, site_resources
from isc_dask.io.inputs import as_table
from isc_dask.labelling.labeller import Labeller
from isc_dask.model.fitted import Fitted
from isc_dask.model.table import Table
from isc_dask.pipeline import align
from isc_dask.summaries.encoding import naming_infinities

CELLS_AT_ONCE = 2**20  # bounds the memory, whatever the blocks


@dataclass(frozen=True, eq=False)
class Neighbors:
    """For many queries, every attribute but `scales` gains a first axis with one entry for each.

    Attributes
    ----------
    indices : array of shape (n_neighbors,)
        Row positions, nearest first, counted through all sites as `labels_` is. Of rows that tie,
        the earlier comes first. A query that is in the table finds itself.
    distances : array of shape (n_neighbors,)
        Euclidean, over the cluster's columns that the query has, each divided by its scale.
    contrast : float
        The root mean square distance to all compared rows, over that to the last neighbour.
        Near 1, all rows are about as far, and "nearest" means little.
    cluster : int
        The label of the cluster whose subspace was used.
    n_compared : int
        The rows that have a value in all of those columns. No other row can be a neighbour.
    scales : array of shape (n_columns,)
        Each column's range from 5% to 95% in the fitted table.
    """

    indices: np.ndarray
    distances: np.ndarray
    contrast: Any
    cluster: Any
    n_compared: Any
    scales: np.ndarray


def _as_rows(query: Any) -> tuple[Any, bool]:
    """The query as a table, and whether it was given as one row."""
    if isinstance(query, Mapping):
        if any(np.ndim(value) for value in query.values()):
            sites = {site: _as_rows(rows) for site, rows in query.items()}
            alone = len(sites) == 1 and all(single for _, single in sites.values())
            return {site: rows for site, (rows, _) in sites.items()}, alone
        query = pd.Series(query)
    if isinstance(query, pd.Series):
        return pd.DataFrame([query.fillna(np.nan).tolist()], columns=query.index), True
    if np.isscalar(query):
        raise ValueError(
            f"query must hold a row's values, as X[0] or X.iloc[0] does; got {query!r}."
        )
    return (np.asarray(query)[None], True) if np.ndim(query) == 1 else (query, False)


def _query_values(fitted: Fitted, rows: Any) -> np.ndarray:
    table = as_table(rows, columns=fitted.columns, named=fitted.named, reading=fitted.reading)
    if fitted.alignment is not None and table.parts[0].site is None:
        raise ValueError(
            'This model\'s sites are aligned, so give the query as {"site name": row}.'
        )
    parts = align.aligned(table, fitted.alignment).parts
    return np.concatenate([np.asarray(part.values, np.float64) for part in parts])


def _check_clusters(fitted: Fitted, cluster: int | None) -> None:
    n = len(fitted.clusters)
    if not n:
        raise ValueError("The model has no clusters, so there is no subspace to measure in.")
    if cluster is not None and not (isinstance(cluster, Integral) and 0 <= cluster < n):
        raise ValueError(f"cluster must be a label from 0 to {n - 1}; got {cluster!r}.")


def _group_by_subspace(
    fitted: Fitted, queries: np.ndarray, labels: np.ndarray
) -> dict[tuple[int, ...], list[int]]:
    """The queries' positions, by the columns of their cluster in which they have a value."""
    groups: dict[tuple[int, ...], list[int]] = {}
    for at, (row, label) in enumerate(zip(queries, labels, strict=True)):
        if label < 0:
            raise ValueError(f"Query {at} is in no cluster. Choose a subspace with cluster=.")
        columns = tuple(c for c in fitted.clusters[label].dimensions if not np.isnan(row[c]))
        if not columns:
            raise ValueError(f"Query {at} has no value in any column of cluster {label}.")
        groups.setdefault(columns, []).append(at)
    return groups


def _search(probes: Sequence[Probe], n_neighbors: int, block: Any) -> list[Nearest]:
    step = max(CELLS_AT_ONCE // block.shape[1], 1)
    parts = (np.asarray(block[at : at + step]) for at in range(0, len(block) or 1, step))
    answers = ([search_block(part, probe, n_neighbors) for probe in probes] for part in parts)
    return _combine(n_neighbors, *answers)


def _combine(n_neighbors: int, *blocks: list[Nearest]) -> list[Nearest]:
    return [combine(answers, n_neighbors) for answers in zip(*blocks, strict=True)]


def _search_table(table: Table, probes: Sequence[Probe], n_neighbors: int) -> list[Nearest]:
    """One pass. Only positions and distances leave a block, at most `n_neighbors` per query."""
    search, join = partial(_search, probes, n_neighbors), partial(_combine, n_neighbors)
    client = active_client() if table.lazy else None
    pins = site_resources(client, [part.site for part in table.parts])
    answers: list[Any] = []
    started = []
    for part in table.parts:
        if not isinstance(part.values, da.Array):
            tasks = threads.in_slices("neighbors", search, part.values)
            answers += threads.compute([backend.tree("neighbors", join, tasks)])
        elif client is not None and part.site in pins:
            futures = map_at_site(client, pins[part.site], "neighbors", search, part.values)
            answers.append(dask.delayed(join)(backend.tree("neighbors", join, futures)))
            started += futures
        else:
            task = dask.delayed(search, name="neighbors", pure=False)
            tasks = [task(block) for block in part.values.to_delayed().ravel()]
            answers.append(backend.tree("neighbors", join, tasks))
    if client is not None and started:
        finish(client, started, pins)
    return join(*dask.compute(*answers, traverse=False))


def find_neighbors(
    fitted: Fitted, table: Table, query: Any, cluster: int | None, n_neighbors: int
) -> Neighbors:
    """The rows of `table` nearest to `query`, in the subspace of `cluster` or of the query's own.

    `query` is one row (a vector, Series or dict by column) or a table of them that fits in memory.
    """
    if not isinstance(n_neighbors, Integral) or n_neighbors < 1:
        raise ValueError(f"n_neighbors must be a whole number, at least 1; got {n_neighbors!r}.")
    _check_clusters(fitted, cluster)
    rows, single = _as_rows(query)
    queries, scales = _query_values(fitted, rows), fitted.scales
    sizes = [len(fitted.reading.levels.get(name, ())) for name in fitted.columns]
    scales = np.where(sizes, 1.0, scales)
    with naming_infinities(fitted.columns):
        own = Labeller(fitted.assigner).labels(queries)
        labels = own if cluster is None else np.full(len(queries), cluster)
        groups = _group_by_subspace(fitted, queries, labels)
        probes = [
            Probe(
                np.array(columns),
                scales[list(columns)],
                queries[np.ix_(places, columns)],
                {at: sizes[column] for at, column in enumerate(columns) if sizes[column]},
            )
            for columns, places in groups.items()
        ]
        answers = _search_table(table, probes, n_neighbors)
    for columns, answer in zip(groups, answers, strict=True):
        if answer.n_compared < n_neighbors:
            raise ValueError(
                f"n_neighbors is {n_neighbors}, but only {answer.n_compared} rows have a value in "
                f"each of {', '.join(fitted.columns[column] for column in columns)}."
            )

    order = np.concatenate(list(groups.values())).argsort()
    indices = np.concatenate([answer.indices for answer in answers])[order]
    distances = np.sqrt(np.concatenate([answer.squares for answer in answers]))[order]
    n_compared = np.concatenate([[one.n_compared] * len(one.totals) for one in answers])[order]
    far = np.sqrt(np.concatenate([answer.totals for answer in answers])[order] / n_compared)
    near = distances[:, -1]
    contrast = np.divide(far, near, out=np.where(far > 0, np.inf, 1.0), where=near > 0)
    if single:
        figures = float(contrast[0]), int(labels[0]), int(n_compared[0])
        return Neighbors(indices[0], distances[0], *figures, scales)
    return Neighbors(indices, distances, contrast, labels, n_compared, scales)
