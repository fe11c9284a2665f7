"""The exact nearest rows within one block, and how two blocks' answers combine."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.neighbors import KDTree

from isc_dask.summaries.encoding import InfiniteValueError

# Where a tree overtakes the scan, as measured by benchmarks/neighbor_crossover.py.
MOST_TREE_DIMENSIONS, FEWEST_TREE_QUERIES = 8, 256
PAIRS_AT_ONCE = 2**20  # of a query and a row
SLACK = 1e-9  # far above the rounding of a distance, so that a shortlist loses no tied row

Shortlist = Callable[[np.ndarray, np.ndarray, int], Iterator[np.ndarray]]


@dataclass(frozen=True)
class Probe:
    """`queries` that are measured in the same `columns`, each divided by its entry in `scales`.

    `n_levels` has the places among those of any categories, with their numbers of levels.
    """

    columns: np.ndarray
    scales: np.ndarray
    queries: np.ndarray
    n_levels: dict[int, int] = field(default_factory=dict)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """With a column for each level, so that any two levels are 1 apart."""
        if not self.n_levels:
            return values
        flags = [values[:, [at]] == np.arange(n) for at, n in self.n_levels.items()]
        return np.hstack([np.delete(values, list(self.n_levels), axis=1), *flags])

    def of_numbers(self) -> "Probe":
        """The same probe for `spread` values."""
        scales = np.delete(self.scales, list(self.n_levels))
        scales = np.r_[scales, np.full(sum(self.n_levels.values()), np.sqrt(2))]
        return Probe(np.arange(len(scales)), scales, self.spread(self.queries))


@dataclass(frozen=True)
class Nearest:
    """Each query's nearest of `n_rows` rows, as positions among them and squared distances.

    `totals` sums each query's squared distances to the `n_compared` rows that have every column.
    """

    indices: np.ndarray
    squares: np.ndarray
    totals: np.ndarray
    n_compared: int
    n_rows: int


def _batches(queries: np.ndarray, n_points: int) -> list[np.ndarray]:
    step = max(PAIRS_AT_ONCE // n_points, 1)
    return [queries[at : at + step] for at in range(0, len(queries), step)]


def _widened(radii: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return radii + SLACK * (radii + np.linalg.norm(queries, axis=1))


def by_tree(points: np.ndarray, queries: np.ndarray, k: int) -> Iterator[np.ndarray]:
    """Per query, the sorted positions of its k nearest points and of any that may tie with them."""
    tree = KDTree(points)
    radii = _widened(tree.query(queries, k)[0][:, -1], queries)
    for batch, reach in zip(*(_batches(one, len(points)) for one in (queries, radii)), strict=True):
        yield from map(np.sort, tree.query_radius(batch, reach))


def by_scan(points: np.ndarray, queries: np.ndarray, k: int) -> Iterator[np.ndarray]:
    """What `by_tree` gives, from the distance to every point."""
    for batch in _batches(queries, len(points)):
        squares = cdist(batch, points, "sqeuclidean")
        radii = _widened(np.sqrt(np.partition(squares, k - 1)[:, k - 1]), batch)
        yield from map(np.flatnonzero, squares <= radii[:, None] ** 2)


def choose_search(n_dimensions: int, n_queries: int) -> Shortlist:
    """A tree prunes well only in few dimensions, and only many queries repay building it."""
    worthwhile = n_dimensions <= MOST_TREE_DIMENSIONS and n_queries >= FEWEST_TREE_QUERIES
    return by_tree if worthwhile else by_scan


def search_block(block: np.ndarray, probe: Probe, n_neighbors: int) -> Nearest:
    values = block[:, probe.columns].astype(np.float64, order="C")
    if (infinite := np.isinf(values)).any():
        raise InfiniteValueError(int(probe.columns[infinite.any(axis=0).argmax()]))
    complete = np.flatnonzero(~np.isnan(values).any(axis=1))
    values, k = values[complete], min(n_neighbors, len(complete))
    values, probe = probe.spread(values), probe.of_numbers()
    indices = np.empty((len(probe.queries), k), np.int64)
    squares, totals = np.empty(indices.shape), np.zeros(len(indices))
    if k:
        points, queries = (
            (one - probe.queries[0]) / probe.scales for one in (values, probe.queries)
        )
        search = choose_search(len(probe.columns), len(queries))
        for at, rows in enumerate(search(points, queries, k)):
            # One formula has the last word, so ties fall alike for any search and any blocks.
            exact = (((values[rows] - probe.queries[at]) / probe.scales) ** 2).sum(axis=1)
            best = exact.argsort(kind="stable")[:k]
            indices[at], squares[at] = complete[rows[best]], exact[best]
        centre = points.mean(axis=0)
        scatter, offsets = ((points - centre) ** 2).sum(), ((queries - centre) ** 2).sum(axis=1)
        totals = scatter + len(points) * offsets
    return Nearest(indices, squares, totals, len(complete), len(block))


def combine(answers: tuple[Nearest, ...], n_neighbors: int) -> Nearest:
    """The answer for consecutive blocks. Of rows that tie, the earlier comes first."""
    starts = np.cumsum([0, *(answer.n_rows for answer in answers)])
    indices = np.hstack([one.indices + start for one, start in zip(answers, starts, strict=False)])
    squares = np.hstack([answer.squares for answer in answers])
    best = squares.argsort(kind="stable")[:, :n_neighbors]
    return Nearest(
        np.take_along_axis(indices, best, axis=1),
        np.take_along_axis(squares, best, axis=1),
        np.sum([answer.totals for answer in answers], axis=0),
        sum(answer.n_compared for answer in answers),
        int(starts[-1]),
    )
