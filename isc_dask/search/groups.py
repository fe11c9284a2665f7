"""Find the groups that valleys part, view by view, and say which columns make each of them."""

from dataclasses import dataclass, replace

import numpy as np

from isc_dask.model.assigner import Split
from isc_dask.model.bins import Bins
from isc_dask.search import density, sample
from isc_dask.search.assign import split_groups
from isc_dask.search.divide import divide
from isc_dask.search.rows import Rows
from isc_dask.search.sample import Sample
from isc_dask.search.scope import Scope
from isc_dask.search.views import find_views

MOST_VIEWS = 16
FEWEST_ROWS = 16  # two groups of the smallest size
FEWEST_VALUES = 8  # the levels of a flag or a short scale are no peaks
DISTINCT = 0.3  # Kuiper's distance between two bells 0.8 deviations apart
WITHIN_GATE = 0.8  # of a group's rows must lie between two valleys for it to belong there
GATED_COLUMNS = 4  # in fewer columns, a parent would have nearly all of its children's


@dataclass(frozen=True)
class Node:
    """A cluster before it is reported: its columns, most telling first, and its parent nodes."""

    columns: tuple[int, ...]
    strength: float
    size: float
    parents: tuple[int, ...] = ()
    reported: bool = True


@dataclass(frozen=True)
class Grouping:
    """A split, and nodes for its groups followed by nodes for the gates above them."""

    split: Split
    nodes: list[Node]


def candidate_views(
    rows: Rows,
    histograms: np.ndarray,
    scope: Scope,
    jointly: np.ndarray,
    alone: np.ndarray,
    depth: float = density.VALLEY_DEPTH,
) -> list[np.ndarray]:
    """Sets of dependent columns, then each other column that has a valley of this depth.

    `jointly` and `alone` mark the columns that may be used in either way.
    """
    if histograms[0].sum() < FEWEST_ROWS or not (jointly | alone).any():
        return []
    bins, views = scope.bins, find_views(rows, histograms, np.flatnonzero(jointly))
    counts = bins.level_spikes(histograms)
    lone = alone & ((counts > 0).sum(axis=1) >= FEWEST_VALUES)
    for view in views:
        lone[view] = False
    columns = np.flatnonzero(lone)
    z = density.find_valleys(counts[columns], bins.edges[columns], bins.n_bins[columns], depth)[:, 0]
    best = np.argsort(-z, kind="stable")[: np.count_nonzero(z > density.valley_z(bins.n_columns))]
    return [*views, *columns[best, None]][:MOST_VIEWS]


def count_split(shard: Sample, split: Split) -> np.ndarray:
    """Histograms in the split's columns of each group, and last of the rows in none."""
    groups = split_groups(shard.codes, split)
    n = len(split.nodes)
    narrow = Sample(shard.codes.take(split.columns, axis=1), shard.hashes, shard.missing)
    return sample.count_groups(narrow, np.where(groups < 0, n, groups), n + 1)


def find_groups(
    rows: Rows, histograms: np.ndarray, views: list[np.ndarray], scope: Scope
) -> list[Grouping]:
    groupings = []
    least_rows = max(scope.least_rows, scope.settings.least_rows(1).max() * scope.rate)
    for view in views:
        if division := divide(rows, histograms, view, scope.bins, least_rows):
            counts = rows.ask(count_split, division.split)
            nodes = [
                Node(
                    _telling_columns(counts, group, view, needed), strength, counts[group, 0].sum()
                )
                for group, (strength, needed) in enumerate(
                    zip(division.strengths, division.needed, strict=True)
                )
            ]
            if len(view) >= GATED_COLUMNS:
                _add_gates(nodes, counts[:-1], np.arange(len(nodes)), view, scope.bins, None)
            groupings.append(Grouping(division.split, nodes))
    return groupings


def _telling_columns(
    counts: np.ndarray, group: int, view: np.ndarray, needed: frozenset[int]
) -> tuple[int, ...]:
    """The columns in which a group differs from the other rows, alone or jointly."""
    own = counts[group, :, :-1].cumsum(axis=1)
    rest = counts[:, :, :-1].sum(axis=0).cumsum(axis=1) - own
    lead = own / np.maximum(own[:, -1:], 1) - rest / np.maximum(rest[:, -1:], 1)
    distances = np.ptp(lead, axis=1) * (own[:, -1] > 0) * (rest[:, -1] > 0)
    telling = (distances >= max(DISTINCT, distances.max() / 2)) | np.isin(view, list(needed))
    telling[distances.argmax()] = True
    order = np.argsort(-distances, kind="stable")
    return tuple(view[order[telling[order]]].tolist())


def _add_gates(
    nodes: list[Node],
    counts: np.ndarray,
    groups: np.ndarray,
    view: np.ndarray,
    bins: Bins,
    parent: int | None,
) -> None:
    """Put broad parents above the groups, as a gate on the clearest valley in one column does."""
    if parent is not None:
        gate = nodes[parent]
        for group in groups:
            columns = tuple(dict.fromkeys(gate.columns + nodes[group].columns))
            nodes[group] = replace(nodes[group], columns=columns, parents=(parent,))
    if len(groups) < 3:
        return
    histograms = np.zeros((bins.n_columns, bins.missing + 1))
    histograms[view] = counts[groups].sum(axis=0)
    levelled = bins.level_spikes(histograms)[view]
    valleys = density.find_valleys(levelled, bins.edges[view], bins.n_bins[view])
    least_z = density.valley_z(len(view))
    for at in np.argsort(-valleys[:, 0], kind="stable")[
        : np.count_nonzero(valleys[:, 0] > least_z)
    ]:
        _, start, stop, depth = valleys[at]
        own = counts[groups, at, :-1]
        below = own[:, : int(start + stop) // 2].sum(axis=1) / np.maximum(own.sum(axis=1), 1)
        sides = [groups[below >= WITHIN_GATE], groups[below <= 1 - WITHIN_GATE]]
        gated = sum(counts[side, at].sum() for side in sides) / counts[groups, at].sum()
        if not all(map(len, sides)) or gated < WITHIN_GATE:
            continue
        above, parents = ((), ()) if parent is None else (nodes[parent].columns, (parent,))
        for side in sides:
            if (
                len(side) > 1
                and view[at] not in above
                and _has_one_peak(counts[side, at], bins, view[at], least_z)
            ):
                nodes.append(Node((*above, int(view[at])), 1 - float(depth), 0.0, parents))
                _add_gates(nodes, counts, side, view, bins, len(nodes) - 1)
            else:
                _add_gates(nodes, counts, side, view, bins, parent)
        return


def _has_one_peak(counts: np.ndarray, bins: Bins, column: int, least_z: float) -> bool:
    histograms = np.zeros((bins.n_columns, bins.missing + 1))
    histograms[column] = counts.sum(axis=0)
    only = [column]
    levelled = bins.level_spikes(histograms)[only]
    return bool(density.find_valleys(levelled, bins.edges[only], bins.n_bins[only])[0, 0] < least_z)
