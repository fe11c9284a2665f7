"""Bumps on a plateau, and valleys between peaks, in the histograms of single columns."""

import math
from functools import lru_cache

import numpy as np

from isc_dask.kernels import scan
from isc_dask.kernels.bell import running_total
from isc_dask.kernels.threads import on_threads
from isc_dask.model.bins import Bins

VALLEY_DEPTH = 0.7  # two equal bells have a valley this deep when they are 3 deviations apart
COLUMNS_AT_ONCE = 64
REMEMBERED_COLUMNS = 8192  # a column's windows take 70 kB


@lru_cache(maxsize=1)
def _flanked(bins: Bins) -> dict[int, tuple[np.ndarray, ...]]:
    """The windows of the columns that have been scanned, for the latest bins."""
    return {}


def _strips(n_columns: int) -> list[slice]:
    return [slice(at, at + COLUMNS_AT_ONCE) for at in range(0, n_columns, COLUMNS_AT_ONCE)]


def forget_windows() -> None:
    _flanked.cache_clear()


def find_bumps(
    counts: np.ndarray,
    bins: Bins,
    least_z: float,
    wanted: int = 1,
    usable: np.ndarray | None = None,
    remember: bool = True,
) -> np.ndarray:
    """(regions, columns, wanted, [z, start, stop, rows, rows of the plateau]); z is 0 for none."""
    found, known = np.zeros((*counts.shape[:2], wanted, 5)), _flanked(bins)
    usable = np.ones(counts.shape[:2], bool) if usable is None else usable

    def scan_columns(some: slice) -> None:
        first = some.start
        windows = known.get(first) or scan.flank_windows(bins.edges[some], bins.n_bins[some])
        if remember and first < REMEMBERED_COLUMNS:
            known[first] = windows
        scan.find_bumps(counts, usable, first, *windows, least_z, found)

    on_threads(scan_columns, _strips(bins.n_columns))
    return found


def find_valleys(
    counts: np.ndarray,
    edges: np.ndarray,
    n_bins: np.ndarray,
    depth: float = VALLEY_DEPTH,
    least_z: float = 0.0,
) -> np.ndarray:
    """(histograms, [z, start, stop, depth]); z is 0 for none over `least_z`."""
    found, counts = np.zeros((len(counts), 4)), np.ascontiguousarray(counts, np.float32)
    on_threads(
        lambda at: scan.find_valleys(counts[at], edges[at], n_bins[at], depth, least_z, found[at]),
        _strips(len(counts)),
    )
    return found


def on_level_plateau(
    counts: np.ndarray, edges: np.ndarray, mean: float, sd: float, n_flanks: int = 3
) -> bool:
    """Whether the rows around a bell run on, about level, well past its sides.

    There are two flanks on either side, of which `n_flanks` must lie within the column's range.
    """
    others = counts * (np.abs(edges[1:] + edges[:-1] - 2 * mean) > 6 * sd)
    low, high = np.interp(np.array([0.1, 0.9]) * others.sum(), running_total(others), edges)
    # Beside a very narrow bell, flanks of its own width would be empty by chance.
    for width in (3 * sd, 8 * (high - low) / max(others.sum(), 1)):
        steps = mean + np.outer([-1, 1], 3 * sd + width * np.arange(3))
        steps = np.r_[steps[0, ::-1], steps[1]]
        seen = (steps[:-1] >= edges[0]) & (steps[1:] <= edges[-1]) & (np.arange(5) != 2)
        flanks = np.diff(np.interp(steps, edges, running_total(counts)))[seen]
        if len(flanks) >= n_flanks and flanks.sum() >= (10 if width == 3 * sd else 3) * n_flanks:
            # The nearer flank of a Cauchy tail, the heaviest in use, holds thrice the further one.
            slack = math.sqrt(flanks.sum()) * (1 if width == 3 * sd else 2)
            return bool(flanks.max() - 2 * flanks.min() < slack and width >= 3 * sd)
    return False
