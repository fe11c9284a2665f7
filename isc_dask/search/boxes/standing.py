"""Whether a box stands on a background, or stands alone.

The fit of a bell on a plateau also finds blobs among blobs, the cores of populations and the arcs
of shapes, which a tree describes better.
"""

from collections.abc import Sequence

import numpy as np

from isc_dask.kernels.bell import FOOT, PURE, running_total
from isc_dask.model.region import Region, Window
from isc_dask.search.density.marginals import reach
from isc_dask.search.density.scope import Scope
from isc_dask.summaries.boxes import count_inside
from isc_dask.summaries.points import FIGURE_COLUMNS
from isc_dask.summaries.rows import Rows

SPARSE = 0.05  # of an even spread's rows, that a background has on either side of a window
NUDGE = 1.5  # the factor by which ε is widened to measure jitter
STILL = 0.15  # most jitter of a box that stands alone; an arc or a slope gains far more
TIGHT = 5e-3  # most share of the table that chance would put in it


def _has_flanks(window: Window, free: np.ndarray, scope: Scope) -> bool:
    """Whether the `free` rows of its column run on past a window, wherever there is room."""
    edges, running = scope.bins.edges[window.column], running_total(free)
    low, high = np.interp([0.05 * running[-1], 0.95 * running[-1]], running, edges).tolist()
    even, foot = running[-1] / max(high - low, 1e-300), FOOT * window.sd
    width = max(foot, 10 / max(even, 1e-300))  # enough for chance not to empty it
    if max(width, 3 * foot) >= high - low:  # a neighbour, or a few strays
        return False
    steps = window.mean + np.array([[-foot - width, foot], [-foot, foot + width]])
    starts, stops = steps = steps.clip(edges[0], edges[-1])
    (before, through), room = np.interp(steps, edges, running), stops - starts
    enough, seen = through - before >= np.maximum(SPARSE * even * room, 2), room > width / 2
    return bool(seen.any() and enough[seen].all())


def is_flanked(region: Region, free: np.ndarray, scope: Scope) -> bool:
    """Whether most of a box's windows have flanks in these histograms."""
    flanks = [_has_flanks(window, free[window.column], scope) for window in region.windows]
    return 2 * sum(flanks) > len(flanks)


def on_background(regions: Sequence[Region], by_winner: np.ndarray, scope: Scope) -> np.ndarray:
    """Which boxes have flanks of rows that no box there wins."""
    uses = np.zeros(by_winner.shape[:2], bool)
    for at, region in enumerate(regions):
        uses[at, list(region.columns)] = True
    free = scope.bins.level_spikes(by_winner.sum(axis=0, where=~uses[..., None]))
    return np.array([is_flanked(region, free, scope) for region in regions], bool)


def jitter(rows: np.ndarray, nudged_rows: np.ndarray, gained_by_chance: np.ndarray) -> np.ndarray:
    """The share of rows that are gained beyond chance when ε is nudged."""
    return (nudged_rows - rows - gained_by_chance) / np.maximum(rows, 1)


def distinct(rows: Rows, scope: Scope, regions: Sequence[Region], sound: np.ndarray) -> np.ndarray:
    """Which boxes are clusters even though their columns depend on one another.

    One that is `sound`, on a background, must be tight in a few columns, with a plateau seen under
    it. Any other must be far tighter, and gain few rows beyond chance when ε is nudged.
    """
    nudged, chance = [], []
    for region in regions:
        half = NUDGE * reach(len(region.windows))
        wider = [(w.column, *scope.marginals.bins_around(w, half)) for w in region.windows]
        for box in (region.box, np.array(wider, np.int64)):
            chance.append(scope.marginals.by_chance(box, region.size))
            nudged.append(box)
    sizes = rows.ask(count_inside, nudged)
    moved = jitter(sizes[::2], sizes[1::2], np.diff(chance)[::2])
    shares = np.array([np.prod([window.share for window in r.windows]) for r in regions])
    pure, clear = (np.array([r.quality >= least for r in regions]) for least in (PURE, 0.5))
    few = np.array([len(region.windows) <= 2 * FIGURE_COLUMNS for region in regions])
    return np.where(
        pure, (moved <= STILL) & (shares < TIGHT / 5), sound & clear & few & (shares < TIGHT)
    )
