"""How far out a value must lie to be wild: a slip of the hand or a faulty sensor, not a tail."""

import numpy as np

from isc_dask.model.bins import Bins
from isc_dask.model.settings import Settings
from isc_dask.search.nodes import Candidates
from isc_dask.summaries.points import FIGURE_COLUMNS

GAP = 3.0  # times the range of a column's other values must lie between those and a wild one
MOST_WILD = 0.01  # of the fitted rows; if there would be more, such gaps are usual in this table


def _gaps(means: np.ndarray, counts: np.ndarray, n_outer: float) -> np.ndarray:
    """For each bin among the highest rows: the widest gap below it, over the range below that."""
    running = counts.cumsum(axis=1)
    start = np.where(running > n_outer, means, np.inf).min(axis=1, keepdims=True)
    reached = np.maximum.accumulate(np.where(counts > 0, means, -np.inf), axis=1)
    spans = reached[:, :-1] - start
    outer = (running[:, -1:] - running[:, :-1] <= n_outer) & (spans > 0)
    with np.errstate(invalid="ignore", over="ignore"):
        ratios = np.divide(np.diff(reached), spans, out=np.zeros_like(spans), where=outer)
    return np.maximum.accumulate(np.c_[np.zeros(len(means)), ratios], axis=1)


def usual_ranges(
    bins: Bins, histograms: np.ndarray, most_wild: float = np.inf
) -> tuple[np.ndarray, float]:
    """(2, columns): the ends of all but the wild values; and the gap that makes a value wild."""
    counts, n_rows = histograms[:, :-1], histograms[0].sum()
    n_outer = max(n_rows * MOST_WILD / 2, 1)
    below = _gaps(-bins.means[:, ::-1], counts[:, ::-1], n_outer)[:, ::-1]
    gaps = np.maximum(_gaps(bins.means, counts, n_outer), below)
    far = gaps > GAP
    order = np.argsort(-gaps[far])
    too_many = counts[far][order].cumsum() > min(2 * n_outer, most_wild)
    gap = float(gaps[far][order][too_many].max(initial=GAP))
    usual = (gaps <= gap) & (counts > 0)
    low = np.where(usual, bins.edges[:, :-1], bins.edges[:, -1:]).min(axis=1)
    high = np.where(usual, bins.edges[:, 1:], low[:, None]).max(axis=1)
    return np.array([low, high]), gap


def find_fences(
    bins: Bins, histograms: np.ndarray, candidates: Candidates, settings: Settings
) -> np.ndarray:
    """(2, columns), infinite in the columns that no cluster looks at. No cluster is fenced out."""
    fences = np.repeat([[-np.inf], [np.inf]], bins.n_columns, axis=1)
    windows, trees = candidates.tables.windows, candidates.trees
    used = np.unique(np.concatenate([windows[:, 0], *(tree.space.columns for tree in trees)]))
    if not len(used):
        return fences
    # Only a figure can make a group of far rows: in more columns their values are clipped.
    kept = [t for t in trees if settings.n_clusters or len(t.space.columns) <= FIGURE_COLUMNS]
    smallest = min((candidates.nodes[n].size for t in kept for n in t.nodes), default=np.inf)
    spare = max(smallest - settings.min_cluster_size, 0)
    ends, gap = usual_ranges(bins.only(used), histograms[used], spare)
    with np.errstate(over="ignore"):
        fences[:, used] = ends + np.outer([-gap, gap], ends[1] - ends[0])
    np.minimum.at(fences[0], windows[:, 0], bins.edges[windows[:, 0], windows[:, 1]])
    np.maximum.at(fences[1], windows[:, 0], bins.edges[windows[:, 0], windows[:, 2] + 1])
    return fences
