"""Find the groups that valleys part, view by view, and say which columns make each of them."""

from collections.abc import Sequence

import numpy as np
from scipy.special import entr

from isc_dask.labelling.owners import combined_groups, split_groups
from isc_dask.model.assigner import Split
from isc_dask.model.bins import Bins
from isc_dask.search.density import peaks
from isc_dask.search.density.scope import Scope
from isc_dask.search.density.significance import valley_z
from isc_dask.search.groups.divide import divide
from isc_dask.search.groups.gates import add_gates
from isc_dask.search.groups.nodes import Grouping, Node
from isc_dask.summaries import sample
from isc_dask.summaries.rows import Rows, Tally
from isc_dask.summaries.sample import Sample

MOST_VIEWS = 16
MOST_LONE = 6
FEWEST_VALUES = 8  # the levels of a flag or a short scale are no peaks
DISTINCT = 0.3  # Kuiper's distance between two bells 0.8 deviations apart
GATED_COLUMNS = 4  # in fewer columns, a parent would have nearly all of its children's


def with_lone_columns(
    views: list[np.ndarray],
    histograms: np.ndarray,
    usable: np.ndarray,
    bins: Bins,
    depth: float = peaks.VALLEY_DEPTH,
) -> list[np.ndarray]:
    """These views, then each other usable column that has a valley of this depth."""
    counts = bins.level_spikes(histograms)
    lone = usable & ((counts > 0).sum(axis=1) >= FEWEST_VALUES)
    for view in views:
        lone[view] = False
    columns = np.flatnonzero(lone)
    counts, least_z = _unheaped(counts, bins, columns), valley_z(bins.n_columns)
    z = peaks.find_valleys(counts, bins.edges[columns], bins.n_bins[columns], depth, least_z)[:, 0]
    best = np.argsort(-z, kind="stable")[: np.count_nonzero(z)]
    return [*views, *columns[best, None]][:MOST_VIEWS]


def _unheaped(counts: np.ndarray, bins: Bins, columns: np.ndarray) -> np.ndarray:
    """These columns' counts, with no single value above both of its neighbours.

    People round to fives and tens, and the dips between such heaps are no valleys.
    """
    counts, widths = counts[columns], bins.widths[columns]
    densities = np.pad(counts / np.maximum(widths, 1e-300), ((0, 0), (1, 1)))
    beside = np.maximum(densities[:, :-2], densities[:, 2:]) * widths
    return np.where(bins.single[columns] & (counts > 1), np.minimum(counts, beside), counts)


def count_split(shard: Sample, split: Split) -> np.ndarray:
    """Histograms in the split's columns of each group, and last of the rows in none."""
    groups = split_groups(shard.codes, split)
    n = len(split.nodes)
    narrow = Sample(shard.codes.take(split.columns, axis=1), shard.hashes, shard.missing)
    return sample.count_groups(narrow, np.where(groups < 0, n, groups), n + 1)


def find_groups(
    rows: Rows, histograms: np.ndarray, views: list[np.ndarray], scope: Scope
) -> list[Grouping]:
    groupings: list[Grouping] = []
    least_rows = max(scope.least_rows, scope.settings.least_rows(1).max() * scope.rate)
    for view in views:
        if any(np.isin(view, found.split.columns).any() for found in groupings):
            continue
        if division := divide(rows, histograms, view, scope.bins, least_rows):
            counts = rows.ask(count_split, division.split)
            nodes = [
                Node(_telling_columns(counts, at, view, needed), strength, counts[at, 0].sum())
                for at, (strength, needed) in enumerate(
                    zip(division.strengths, division.needed, strict=True)
                )
            ]
            if len(view) >= GATED_COLUMNS:
                add_gates(nodes, counts[:-1], np.arange(len(nodes)), view, scope.bins, None)
            groupings.append(Grouping(division.split, nodes, division.specks))
    # Columns can be independent in every pair and still not as a whole.
    lone = [g for g in groupings if len(g.split.columns) == 1][:MOST_LONE]
    if len(lone) > 2 and _share_information(rows, lone):
        view = np.sort([grouping.split.columns[0] for grouping in lone])
        if together := find_groups(rows, histograms, [view], scope):
            return [g for g in groupings if not any(g is other for other in lone)] + together
    return groupings


def _count_combinations(shard: Sample, splits: list[Split]) -> Tally:
    placed = np.all([split_groups(shard.codes, split) >= 0 for split in splits], axis=0)
    return Tally.of(combined_groups(shard.codes[placed], splits))


def _entropy(counts: Sequence[float]) -> float:
    return float(entr(np.divide(counts, np.sum(counts))).sum())


def _share_information(rows: Rows, groupings: list[Grouping]) -> bool:
    """Whether the groups of these splits occur in far fewer combinations than chance would make."""
    counts = rows.ask(_count_combinations, [grouping.split for grouping in groupings]).counts
    apart = sum(_entropy([node.size for node in grouping.nodes]) for grouping in groupings)
    # Each combination that is seen lowers the observed entropy a little, even by chance.
    return bool(apart - _entropy(counts) - len(counts) / counts.sum() > np.log(2) / 2)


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
