"""Choose the pairs of columns that show the clusters best, and count the rows in them."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from isc_dask.describing.describe import Labelled
from isc_dask.kernels.scatter import count_cells, pool_cells
from isc_dask.model.bins import Bins
from isc_dask.model.cluster import SubspaceCluster
from isc_dask.model.scatter import SIDE, Scatter, steps
from isc_dask.model.sites import FEWEST_SHOWN
from isc_dask.summaries.rows import Tally

MOST_CLUSTERS = 60  # that get a pair of their own
COMMONEST = 3  # of the rules' columns, among which every pair is kept


class Pair(NamedTuple):
    """As in `Scatter`, with each column's number of bins."""

    x: int
    y: int
    only: int | None
    n_bins: tuple[int, int]


def best_pair(cluster: SubspaceCluster, names: Sequence[str], others: Sequence[str]) -> list[int]:
    """Its rule's first two columns; if that has only one, its own or else `others` fill in."""
    ordered = dict.fromkeys([*cluster.rule.columns, *cluster.telling, *others, *names[:2]])
    return [names.index(name) for name in list(ordered)[:2]]


def commonest_columns(clusters: Sequence[SubspaceCluster]) -> list[str]:
    uses = Counter(name for cluster in clusters for name in cluster.rule.columns[:2])
    return [name for name, _ in uses.most_common(COMMONEST)]


def choose_pairs(
    clusters: Sequence[SubspaceCluster], within: np.ndarray, bins: Bins, names: Sequence[str]
) -> list[Pair]:
    if len(names) < 2:
        return []
    commonest = commonest_columns(clusters)
    labelled = np.array([cluster.n_labelled for cluster in clusters]) @ within
    wanted: list[tuple[Sequence[int], int | None]] = [
        # Labels show a cluster unless some of its members carry that of one outside it.
        (best_pair(cluster, names, commonest), None if labelled[at] >= cluster.size else at)
        for at, cluster in enumerate(clusters[:MOST_CLUSTERS])
    ]
    wanted += [(pair, None) for pair in combinations(map(names.index, commonest), 2)]
    distinct, n_bins = {(min(p), max(p), only): 0 for p, only in wanted}, bins.n_bins.tolist()
    return [Pair(x, y, only, (n_bins[x], n_bins[y])) for x, y, only in distinct]


def count_pair(
    pair: Pair, xs: np.ndarray, ys: np.ndarray, labels: np.ndarray, missing: int
) -> Tally:
    counts = np.zeros((labels.max(initial=-1) + 2, SIDE, SIDE), np.int32)
    count_cells(xs, ys, np.array([steps(n, missing + 1) for n in pair.n_bins]), labels, counts)
    keys = np.flatnonzero(counts.ravel() > 0)
    return Tally(keys, counts.take(keys))


def count_pairs(shard: Labelled, pairs: Sequence[Pair]) -> tuple[Tally, ...]:
    tallies, columns = [], shard.sample.columns
    for pair in pairs:
        labels = shard.labels
        if pair.only is not None:
            labels = shard.members[pair.only] * np.int32(pair.only + 1) - 1
        tallies.append(
            count_pair(pair, columns[pair.x], columns[pair.y], labels, shard.sample.missing)
        )
    return tuple(tallies)


def scatter_of(x: int, y: int, only: int | None, tally: Tally) -> Scatter:
    counts = np.zeros((tally.keys.max(initial=0) // SIDE**2 + 1, SIDE, SIDE), np.int64)
    counts.ravel()[tally.keys] = tally.counts
    return Scatter(x, y, only, pool_cells(counts, FEWEST_SHOWN))
