"""Whether a box stands on a background, or stands alone.

The fit of a bell on a plateau also finds blobs among blobs, the cores of populations and the arcs
of shapes, which a tree describes better.
"""

from collections.abc import Sequence

import numpy as np

from isc_dask.kernels.bell import FOOT
from isc_dask.model.region import Region, Window
from isc_dask.search.density.marginals import reach
from isc_dask.search.density.peaks import rows_between
from isc_dask.search.density.scope import Scope
from isc_dask.summaries.boxes import count_inside
from isc_dask.summaries.rows import Rows

SPARSE = 0.05  # of an even spread's rows, that a background has on either side of a window
NUDGE = 1.5  # the factor by which ε is widened to measure jitter
STILL = 0.3  # most jitter of a box that stands alone; an arc or a slope gains far more
CLEAR = 0.6  # its least quality
TIGHT = 0.2  # most share of the other rows in its typical window


def _has_flanks(window: Window, free: np.ndarray, scope: Scope) -> bool:
    """Whether the `free` rows of its column run on past a window, wherever there is room."""
    edges, span = scope.bins.edges[window.column], scope.marginals.spans[window.column]
    even = free.sum() / max(span, 1e-300)
    width = max(FOOT * window.sd, 10 / max(even, 1e-300))  # enough for chance not to empty it
    if width > span:
        return False
    steps = window.mean + FOOT * window.sd * np.array([-1, -1, 1, 1]) + [-width, 0, 0, width]
    room = np.diff(steps.clip(edges[0], edges[-1]))[::2]
    rows, seen = rows_between(free, edges, steps)[::2], room > width / 2
    return bool(seen.any() and (rows >= np.maximum(SPARSE * even * room, 2))[seen].all())


def on_background(regions: Sequence[Region], by_winner: np.ndarray, scope: Scope) -> np.ndarray:
    """Which boxes have, in most of their columns, flanks of rows that no box there wins."""
    uses = np.zeros(by_winner.shape[:2], bool)
    for at, region in enumerate(regions):
        uses[at, list(region.columns)] = True
    free = scope.bins.level_spikes(by_winner.sum(axis=0, where=~uses[..., None]))
    shares = [np.mean([_has_flanks(w, free[w.column], scope) for w in r.windows]) for r in regions]
    return np.array(shares) > 0.5


def standing_alone(rows: Rows, scope: Scope, regions: Sequence[Region]) -> np.ndarray:
    """Which boxes are clear and tight, and gain few rows beyond chance when ε is nudged."""
    nudged, chance = [], []
    for region in regions:
        half = NUDGE * reach(len(region.windows))
        wider = [(w.column, *scope.marginals.bins_around(w, half)) for w in region.windows]
        for box in (region.box, np.array(wider, np.int64)):
            chance.append(scope.marginals.by_chance(box, region.size))
            nudged.append(box)
    sizes = rows.ask(count_inside, nudged)
    beyond_chance = sizes - chance
    jitter = (beyond_chance[1::2] - beyond_chance[::2]) / np.maximum(sizes[::2], 1)
    tight = np.array([np.median([window.share for window in r.windows]) < TIGHT for r in regions])
    return (jitter <= STILL) & tight & [region.quality >= CLEAR for region in regions]
